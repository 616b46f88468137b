//! Which cores and which GPU a rank takes, and the ranks that a launcher has lost.

use std::ffi::c_int;
use std::process::Command;
use std::{env, fs, thread};

use gridloom::internal::Machine;
use gridloom::{Communicator, Compression, Device, Fft, Options};
use gridloom_testkit::{Missing, Mpi, on_stand_in, run, test};
use libloading::Library;

type Outcome = Result<(), Missing>;

/// The environment decides, so each case runs in a child.
const CHILD: &str = "GRIDLOOM_TEST_CHILD";
/// A library that the child opens first.
const LIBRARY: &str = "GRIDLOOM_TEST_LIBRARY";

fn main() {
    if let Ok(task) = env::var(CHILD) {
        return child(&task);
    }
    gridloom_testkit::main(vec![
        test("openmp_and_slurm_limit_the_threads", openmp_and_slurm_limit_the_threads),
        test("a_pinned_main_thread_keeps_all_cores", a_pinned_main_thread_keeps_all_cores),
        test("small_communicators_share_the_node", small_communicators_share_the_node),
        test("a_programs_own_world_is_checked", a_programs_own_world_is_checked),
        test("a_rank_that_dies_unseen_is_an_error", a_rank_that_dies_unseen_is_an_error),
        test("compression_takes_any_case_and_blanks", || {
            assert_eq!(" Rate : 16 ".parse(), Ok(Compression::Rate(16.0)));
            assert_eq!("LOSSLESS".parse(), Ok(Compression::Lossless));
            Ok(())
        }),
    ])
}

fn cores() -> usize {
    thread::available_parallelism().unwrap().get()
}

fn threads(comm: &Communicator) -> usize {
    Machine::detect(comm).unwrap().threads
}

fn gpu(comm: &Communicator) -> char {
    let builder = Fft::<f32>::builder(&[4]).comm(comm);
    let plan = builder.options(Options::new().device(Device::Cuda)).build().unwrap().to_string();
    plan.split_once("GPU ").unwrap().1.chars().next().unwrap()
}

fn child(task: &str) {
    // SAFETY: the libraries are OpenMP's runtime and `foreign.c`, whose initializers need nothing.
    let library = env::var_os(LIBRARY).map(|path| unsafe { Library::new(path) }.unwrap());
    let start = || {
        // SAFETY: `foreign.c` defines it so.
        unsafe { library.as_ref().unwrap().get::<extern "C" fn() -> c_int>("start") }.unwrap()()
    };
    match task {
        "threads" => println!("{} {}", threads(&Communicator::solo()), cores()),
        "world" => {
            start();
            println!("{}", Communicator::world().unwrap_err());
        }
        "die" => {
            let world = Communicator::world().unwrap();
            if world.rank() == 1 {
                // SAFETY: the call takes no pointers.
                unsafe { libc::raise(libc::SIGKILL) };
            }
            println!("{}", world.barrier().unwrap_err());
        }
        _ => {
            let (rank, library) = (start(), library.as_ref().unwrap());
            if task == "after the world" {
                Communicator::world().unwrap();
            }
            // SAFETY: `foreign.c` defines both so, and the communicator lives until MPI ends.
            unsafe {
                let split = library.get::<extern "C" fn(c_int) -> usize>("reversed").unwrap();
                let comm = match task {
                    "solo" => Communicator::solo(),
                    _ => Communicator::from_mpi(split(2)).unwrap(),
                };
                let (size, threads, gpu) = (comm.size(), threads(&comm), gpu(&comm));
                println!("rank {rank}: 1 of {size}, {threads} threads, GPU {gpu}");
                library.get::<extern "C" fn()>("finish").unwrap()();
            }
        }
    }
}

/// The default threads of a process alone, and the cores of its main thread.
fn threads_with(variables: &[(&str, &str)]) -> [usize; 2] {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env_clear().env(CHILD, "threads").envs(variables.iter().copied());
    let printed = run(&mut command).success();
    let (threads, cores) = printed.trim().split_once(' ').unwrap();
    [threads, cores].map(|number| number.parse().unwrap())
}

fn openmp_and_slurm_limit_the_threads() -> Outcome {
    for name in ["OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "SLURM_CPUS_PER_TASK"] {
        for (value, expected) in [("1", 1), (" 1, 4", 1), ("9999", cores()), ("0", cores())] {
            assert_eq!(threads_with(&[(name, value)])[0], expected, "{name}={value}");
        }
        assert_eq!(threads_with(&[(name, "1"), ("GRIDLOOM_THREADS", "3")])[0], 3);
    }
    Ok(())
}

fn a_pinned_main_thread_keeps_all_cores() -> Outcome {
    let runtime = (LIBRARY, "libgomp.so.1");
    let found = Command::new("cc").arg("-print-file-name=libgomp.so.1").output();
    found.ok().filter(|found| found.stdout.starts_with(b"/")).ok_or(Missing("GCC".into()))?;
    assert_eq!(threads_with(&[runtime, ("OMP_PROC_BIND", "true")]), [cores(), 1]);
    assert_eq!(threads_with(&[runtime, ("OMP_PLACES", "threads(1)")]), [1, 1]);
    Ok(())
}

/// Two ranks whose program starts MPI itself, behind a line of shell.
fn foreign(mpi: Mpi, launcher: Mpi, before: &str, task: &str) -> Result<String, Missing> {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/foreign.c");
    let library = folder.path().join("foreign.so");
    mpi.compile(&["-shared", "-fPIC", source], &library)?;
    // Each rank has a file of its own, since launchers mix their lines.
    let script = format!(r#"{before}; "$0" >"$1/out.$$"; true"#);
    let mut launch = launcher.launch(2, "sh")?;
    launch.args(["-c", &script]).arg(env::current_exe().unwrap()).arg(folder.path());
    launch.env(CHILD, task).env(LIBRARY, library).env("UCX_TLS", "self,sm");
    let finished = run(on_stand_in(launch.env_remove("OMP_NUM_THREADS"))?);
    let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    let outputs = files.filter(|path| path.file_stem().unwrap() == "out");
    let mut outputs: Vec<_> = outputs.map(|path| fs::read_to_string(path).unwrap()).collect();
    outputs.sort();
    assert!(outputs.iter().all(|output| !output.is_empty()), "{finished:?}");
    Ok(outputs.concat())
}

fn small_communicators_share_the_node() -> Outcome {
    let half = (cores() / 2).max(1);
    let expected = [0, 1].map(|i| format!("rank {i}: 1 of 1, {half} threads, GPU {i}\n")).concat();
    let silent = "unset OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_SIZE";
    for (mpi, before, task) in [
        (Mpi::OpenMpi, ":", "solo"),
        (Mpi::Mpich, ":", "split"),
        (Mpi::OpenMpi, silent, "after the world"),
    ] {
        assert_eq!(foreign(mpi, mpi, before, task)?, expected, "{task}");
    }
    Ok(())
}

fn a_programs_own_world_is_checked() -> Outcome {
    let errors = foreign(Mpi::Mpich, Mpi::OpenMpi, ":", "world")?;
    assert_eq!(errors.matches("the launcher belongs to another MPI").count(), 2, "{errors}");
    Ok(())
}

/// The shell outlives its killed rank, so the launcher does nothing, as `srun` would.
fn a_rank_that_dies_unseen_is_an_error() -> Outcome {
    let script = r#""$0"; [ "$PMI_RANK" = 0 ] || sleep 60"#;
    let mut launch = Mpi::Mpich.launch(2, "sh")?;
    let finished =
        run(launch.args(["-c", script]).arg(env::current_exe().unwrap()).env(CHILD, "die"));
    assert!(finished.stdout.contains("the process of rank 1 has ended"), "{finished:?}");
    Ok(())
}
