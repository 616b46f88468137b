//! C programs written for dtFFT, under each MPI, and the comparison with dtFFT itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gridloom_testkit::{
    Finished, Missing, Mpi, engines, nvidia_folders, on_stand_in, repository, run, stand_in, test,
};
use tempfile::TempDir;

type Outcome = Result<(), Missing>;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
/// The programs of this folder are written for this many.
const RANKS: usize = 4;

/// Where the library and its headers are installed, as a user would install them.
fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dtfft");
        let library = env::current_exe().unwrap().with_file_name("libgridloom_c.so");
        let mut install = Command::new(repository().join("scripts/install-c"));
        // C programs must find the package also where there is no Fortran compiler.
        run(install.arg(&prefix).arg(library).env("FC", "no-fortran")).success();
        prefix
    });
    &PREFIX
}

fn installed(path: &str) -> String {
    prefix().join(path).display().to_string()
}

fn main() {
    let mut tests = vec![test("on_a_gpu", on_a_gpu)];
    for mpi in [Mpi::OpenMpi, Mpi::Mpich] {
        tests.extend([
            test(format!("transforms_under_{mpi:?}"), move || transforms(mpi)),
            test(format!("transposes_under_{mpi:?}"), move || transposes(mpi)),
            test(format!("errors_under_{mpi:?}"), move || errors(mpi)),
        ]);
    }
    for mpi in Mpi::ABIS {
        tests.push(test(format!("example_under_{mpi:?}"), move || example(mpi)));
    }
    for (ranks, seeds) in [(1, 10), (3, 30), (4, 60), (6, 30)] {
        tests.push(test(format!("like_dtfft_on_{ranks}_ranks"), move || like_dtfft(ranks, seeds)));
    }
    gridloom_testkit::main(tests)
}

/// A C program in a folder of its own.
struct Program {
    mpi: Mpi,
    folder: TempDir,
}

impl Program {
    fn compile(mpi: Mpi, source: &Path, more: &[&str]) -> Result<Program, Missing> {
        let folder = tempfile::tempdir().unwrap();
        let mut ask = Command::new("pkg-config");
        ask.env("PKG_CONFIG_PATH", installed("lib/pkgconfig"));
        ask.args(["--cflags", "--libs", "gridloom-dtfft"]);
        ask.output().map_err(|_| Missing("pkg-config".into()))?;
        let found = run(&mut ask).success();
        let found: Vec<_> = found.split_whitespace().collect();
        let strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"];
        let arguments = [&strict[..], &[source.to_str().unwrap(), "-lm"], &found, more].concat();
        mpi.compile(&arguments, &folder.path().join("program"))?;
        Ok(Program { mpi, folder })
    }

    fn of_this_folder(mpi: Mpi, name: &str, more: &[&str]) -> Result<Program, Missing> {
        Program::compile(mpi, &Path::new(CRATE).join("tests").join(name), more)
    }

    fn launch(&self, ranks: usize) -> Result<Command, Missing> {
        self.mpi.launch(ranks, self.folder.path().join("program"))
    }
}

#[track_caller]
fn checked(command: &mut Command) -> Finished {
    let finished = run(command);
    let Finished { status, stdout, stderr } = &finished;
    assert!(*status == Some(0) && stdout.ends_with("checked\n"), "{status:?}\n{stdout}\n{stderr}");
    finished
}

/// Each backend's report must name all that stands for it.
fn require_reports(output: &str, backends: &[(&str, &[&str])]) {
    for (backend, words) in backends {
        let heading = format!("backend {backend}\n");
        let report = output.split("dtFFT plan").find(|report| report.contains(&heading));
        let report = report.unwrap_or_else(|| panic!("no report of {backend} in {output}"));
        assert!(words.iter().all(|word| report.contains(word)), "no {words:?} in {report}");
    }
}

fn example(mpi: Mpi) -> Outcome {
    let source = repository().join("examples/dtfft.c");
    let output = run(&mut Program::compile(mpi, &source, &[])?.launch(3)?).success();
    let error: f64 = output.trim().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(error < 1e-9, "{output}");

    // Open MPI's own C++ bindings do not pass these warnings.
    let as_cpp = ["-xc++", "-DOMPI_SKIP_MPICXX", "-fsyntax-only", "-Wall", "-Wextra", "-Werror"];
    let own = ["-I", &installed("include"), source.to_str().unwrap()];
    mpi.compile(&[&as_cpp[..], &own].concat(), Path::new("/dev/null"))
}

/// With dtFFT's defaults, a plan is gridloom's default one. Under MPICH a variable names the engine.
fn transforms(mpi: Mpi) -> Outcome {
    let program = Program::of_this_folder(mpi, "transforms.c", &[])?;
    let mut command = program.launch(RANKS)?;
    if mpi == Mpi::Mpich {
        command.env("GRIDLOOM_ENGINE_PATH", engines()?).env("GRIDLOOM_ENGINE", "fftw");
    }
    let log = checked(command.env("DTFFT_ENABLE_LOG", "1")).stdout;
    require_reports(&log, &[("ADAPTIVE", &["executor FFTW3", "by shared", "while unpacking"])]);
    assert!(log.contains("executor MKL") && !log.contains("engine mkl"), "{log}");
    assert_eq!(log.contains("engine fftw"), mpi == Mpi::Mpich, "{log}");
    Ok(())
}

fn transposes(mpi: Mpi) -> Outcome {
    let program = Program::of_this_folder(mpi, "transposes.c", &[])?;
    let Finished { stdout, stderr, .. } = checked(&mut program.launch(RANKS)?);
    let backends: [(_, &[_]); 12] = [
        ("MPI_DATATYPE", &["by datatype"]),
        ("MPI_A2A", &["by alltoall, plain", "while unpacking"]),
        ("MPI_P2P", &["by p2p, plain", "while packing"]),
        ("MPI_P2P_PIPELINED", &["by p2p, pipelined"]),
        ("MPI_P2P_SCHEDULED", &["by p2p, pairwise"]),
        ("MPI_P2P_FUSED", &["by p2p, fused"]),
        ("MPI_P2P_COMPRESSED", &["by p2p, fused", "compression lossless"]),
        ("MPI_RMA", &["by rma, plain"]),
        ("MPI_RMA_PIPELINED", &["by rma, pipelined"]),
        ("MPI_RMA_FUSED", &["by rma, fused"]),
        ("MPI_RMA_COMPRESSED", &["by rma, fused", "compression lossless"]),
        ("ADAPTIVE", &["by shared"]),
    ];
    require_reports(&stdout, &backends);
    assert!(stdout.contains("has sent:\n  XBricks to XPencils"), "{stdout}");
    assert_eq!(stderr.matches("DTFFT_BACKEND=\"pigeon\" is ignored").count(), 1, "{stderr}");
    Ok(())
}

fn errors(mpi: Mpi) -> Outcome {
    let program = Program::of_this_folder(mpi, "errors.c", &[])?;
    let messages = checked(&mut program.launch(RANKS)?).stderr;
    assert!(messages.contains("ranks 0 and 1 differ") && !messages.contains("panic"), "{messages}");
    Ok(())
}

fn on_a_gpu() -> Outcome {
    let driver = stand_in()?.join("libcuda.so.1").display().to_string();
    let headers = nvidia_folders("include")?.into_iter();
    let more: Vec<_> =
        headers.map(|at| format!("-isystem{}", at.display())).chain([driver]).collect();
    let more: Vec<_> = more.iter().map(String::as_str).collect();
    let program = Program::of_this_folder(Mpi::Mpich, "gpu.c", &more)?;
    let mut command = program.launch(RANKS)?;
    on_stand_in(&mut command)?.env("DTFFT_PLATFORM", "CUDA").env("DTFFT_ENABLE_LOG", "1");
    let backends: [(_, &[_]); 5] = [
        ("NCCL", &["by nccl, plain"]),
        ("NCCL_PIPELINED", &["by nccl, pipelined"]),
        ("NCCL_COMPRESSED", &["by p2p", "compression lossless", "staged through host memory"]),
        ("CUFFTMP", &["by nvshmem"]),
        ("CUFFTMP_PIPELINED", &["by nvshmem"]),
    ];
    require_reports(&checked(&mut command).stdout, &backends);
    Ok(())
}

/// `GRIDLOOM_TEST_TRIALS` makes it this many times as long.
fn like_dtfft(ranks: usize, seeds: usize) -> Outcome {
    let python = repository().join("target/dtfft-env/bin/python");
    if !python.exists() {
        return Err(Missing("dtFFT's Python package".into()));
    }
    let factor = env::var("GRIDLOOM_TEST_TRIALS").map_or(1, |factor| factor.parse().unwrap());
    let mut command = Mpi::OpenMpi.launch(ranks, python)?;
    // mpi4py as the main module ends the job when one rank fails.
    command.args(["-B", "-m", "mpi4py", "compare.py"]).arg(installed("lib/libgridloom.so"));
    command.arg((seeds * factor).to_string()).current_dir(Path::new(CRATE).join("tests/peer"));
    let Finished { status, stdout, stderr } = run(command.env("OPENBLAS_NUM_THREADS", "1"));
    // dtFFT prints each call that it refuses.
    let stderr: Vec<_> = stderr.lines().filter(|line| !line.starts_with("dtFFT ERROR")).collect();
    assert!(status == Some(0) && stdout.contains("compared on"), "{stdout}{}", stderr.join("\n"));
    print!("{stdout}");
    Ok(())
}
