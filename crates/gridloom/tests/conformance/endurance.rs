//! Long runs, huge arrays, and memory that runs out.

use std::env;
use std::fs;

use gridloom::{
    Communicator, Complex64, Dtype, ErrorKind, Fft, GatherScatter, Halo, Layout, Method, Operator,
    Options, Redistribute,
};
use gridloom_check::points;
use gridloom_testkit::{Missing, Mpi, long_test, run, test, with_small_folder};

use crate::agreement::assert_fails;
use crate::trial::{Answers, Trial};
use crate::{CHILD, again, launch, methods};

type Outcome = Result<(), Missing>;

const RUNS: usize = 100_000;
const PLANS: usize = 5_000;
/// Less than 100 bytes a plan, or 5 a run.
const SLACK_BYTES: usize = 480 << 10;

pub fn tests() -> Vec<gridloom_testkit::Trial> {
    let alone = |task| {
        move || {
            run(&mut again(task)).success();
            Ok(())
        }
    };
    let mut tests = vec![
        test("threads::memory_stays_flat", alone("endurance flat")),
        test("threads::shared_memory_runs_out", alone("endurance size limit")),
        test("threads::a_plan_too_large_for_the_node", alone("endurance too large")),
    ];
    for mpi in [Mpi::OpenMpi, Mpi::Mpich] {
        let on_two = |task| move || launch(mpi, 2, task).map(|ended| drop(ended.success()));
        tests.extend([
            test(format!("{mpi:?}::memory_stays_flat"), on_two("endurance flat"))
                .with_ignored_flag(mpi == Mpi::Mpich),
            long_test(format!("{mpi:?}::a_small_dev_shm"), move || a_small_dev_shm(mpi)),
        ]);
        for method in methods() {
            let task = format!("endurance huge {method}");
            tests.push(long_test(format!("{mpi:?}::huge::{method}"), move || {
                launch(mpi, 2, &task).map(|ended| drop(ended.success()))
            }));
        }
    }
    tests
}

pub fn child(task: &str) {
    let on_ranks = |ranks, body: fn(&Communicator)| match crate::ranks_are_processes() {
        true => body(&Communicator::world().unwrap()),
        false => drop(Communicator::threads(ranks, body).unwrap()),
    };
    match task.split_once(' ') {
        Some(("huge", method)) => huge_transpose(method.parse().unwrap()),
        Some(("too", _)) => too_large_for_the_node(),
        Some(("size", _)) => {
            limit_file_sizes();
            on_ranks(3, |comm| without_shared_memory(comm, &[16, 16, 32]));
        }
        Some(("small", _)) => on_ranks(2, |comm| {
            without_shared_memory(comm, &[200, 200, 256]);
            a_window_fits_or_is_refused(comm);
        }),
        _ => on_ranks(2, memory_stays_flat),
    }
}

/// The resident bytes, the mappings and the open files of this process.
fn held(comm: &Communicator) -> [usize; 3] {
    comm.barrier().unwrap();
    let read = |name| fs::read_to_string(format!("/proc/self/{name}")).unwrap();
    let kibibytes = field(&read("smaps_rollup"), "Anonymous:");
    let mappings = read("maps").lines().count();
    // Thread ranks would count each other's readings.
    comm.barrier().unwrap();
    let files = (comm.rank() == 0).then(|| fs::read_dir("/proc/self/fd").unwrap().count());
    [kibibytes << 10, mappings, comm.all_gather(files.unwrap_or(0)).unwrap()[0]]
}

fn field(text: &str, name: &str) -> usize {
    text.split_whitespace().skip_while(|&word| word != name).nth(1).unwrap().parse().unwrap()
}

/// The first fifth is for allocators and MPI to settle.
#[track_caller]
fn assert_flat(comm: &Communicator, rounds: usize, mut work: impl FnMut(usize)) {
    (0..rounds / 5).for_each(&mut work);
    let before = held(comm);
    (0..rounds).for_each(&mut work);
    let after = held(comm);
    let is_flat = after[0] < before[0] + SLACK_BYTES && after[1] < before[1] + 20;
    assert!(is_flat && after[2] <= before[2], "{before:?} grew to {after:?}");
}

/// One plan of each operation, as something to run.
fn small_plan(comm: &Communicator, number: usize) -> Box<dyn FnMut()> {
    let method = methods().nth(number % methods().count()).unwrap();
    let options = Options::new().method(method).threads(1);
    match number % 4 {
        0 => {
            let mut fft = Fft::<f64>::builder(&[4, 4]).comm(comm).options(options).build().unwrap();
            let mut both = fft.allocate_in_place().unwrap();
            Box::new(move || fft.forward_in_place(&mut both).unwrap())
        }
        1 => {
            let builder = Redistribute::<u8>::transpose(&[2, 2], 1, 0).comm(comm);
            let mut plan = builder.options(options).build().unwrap();
            Box::new(move || drop(plan.start(vec![1, 2], vec![0, 0]).unwrap().finish().unwrap()))
        }
        2 => {
            let layout = Layout::split(&[4], &[2], comm).unwrap().with_ghosts(&[(1, 1)]).unwrap();
            let builder = Halo::<f32>::builder(&layout).comm(comm);
            let mut halo = builder.options(options).build().unwrap();
            Box::new(move || halo.update(&mut [0.0; 4]).unwrap())
        }
        _ => {
            let builder = GatherScatter::builder(&[1]).comm(comm);
            let mut plan = builder.options(options).build().unwrap();
            Box::new(move || plan.apply(&mut [1.0], Operator::Add).unwrap())
        }
    }
}

fn memory_stays_flat(comm: &Communicator) {
    // A huge page would count two megabytes at once.
    // SAFETY: this only changes a setting of this process.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) };
    let count = 4 * methods().count();
    let mut plans: Vec<_> = (0..count).map(|number| small_plan(comm, number)).collect();
    assert_flat(comm, RUNS, |round| plans[round % count]());
    assert_flat(comm, PLANS, |round| small_plan(comm, round)());
}

/// Each rank's share would be granted on its own. In a process of its own, since the windows count
/// against all other plans there.
fn too_large_for_the_node() {
    let machine = fs::read_to_string("/proc/meminfo").unwrap();
    let bytes = (field(&machine, "MemTotal:") + field(&machine, "SwapTotal:")) << 10;
    let edge = (1.5 * bytes as f64 / 16.0).cbrt() as usize;
    let rank = |comm: &Communicator| {
        let plan = Fft::<Complex64>::builder(&[edge; 3]).comm(comm).build();
        assert_eq!(assert_fails(comm, plan, "on a node that has"), ErrorKind::Resources);
        // This plan's two windows and two inboxes would each fit.
        let side = (0.4 * bytes as f64 / 8.0).sqrt() as usize;
        let options = Options::new().method(Method::Rma).schedule(gridloom::Schedule::Plain);
        let builder = Redistribute::<u64>::transpose(&[side; 2], 1, 0).in_place();
        assert_fails(comm, builder.comm(comm).options(options).build(), "on a node that has");
        Trial::new(&[8, 8], Dtype::Float64).run(comm);
    };
    Communicator::threads(4, rank).unwrap();
}

/// This stands in for a small `/dev/shm`, and needs no privileges.
fn limit_file_sizes() {
    // SAFETY: both calls only change this process's settings.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 20_000, rlim_max: 20_000 });
    }
}

/// As in a container with the usual 64 MB.
fn a_small_dev_shm(mpi: Mpi) -> Outcome {
    let command = mpi.launch(2, env::current_exe().unwrap())?;
    let mut command = with_small_folder("/dev/shm".as_ref(), "64m", &command)?;
    run(command.env(CHILD, "endurance small shm")).success();
    Ok(())
}

fn without_shared_memory(comm: &Communicator, shape: &[usize]) {
    let trial = Trial::new(shape, Dtype::Complex128);
    let mut fft = trial.plan::<Complex64, Complex64>(comm);
    assert_eq!(fft.report().exchanges[0].method, Method::P2p);
    trial.check(&mut fft, &Answers::separable(&trial));
    let insisting = Options::new().method(Method::Shared);
    let result = Fft::<Complex64>::builder(shape).comm(comm).options(insisting).build();
    assert_eq!(assert_fails(comm, result, "bytes of shared memory"), ErrorKind::Resources);
}

/// Where a window lies is for MPI to say.
fn a_window_fits_or_is_refused(comm: &Communicator) {
    let options = Options::new().method(Method::Rma).schedule(gridloom::Schedule::Plain);
    let builder = Redistribute::<u64>::transpose(&[5000, 5000], 1, 0).comm(comm);
    match builder.options(options).build() {
        Ok(plan) => transpose_and_verify(plan),
        refusal => _ = assert_fails(comm, refusal, "bytes"),
    }
    let afterwards = Fft::<f64>::builder(&[100; 3]).comm(comm).build().unwrap();
    assert_eq!(afterwards.report().exchanges[0].method, Method::Shared);
}

fn transpose_and_verify<T: bytemuck::Pod>(mut plan: Redistribute<T>) {
    let (mut source, mut target) =
        (plan.allocate_source().unwrap(), plan.allocate_target().unwrap());
    points::fill(plan.source(), &mut source, 0);
    plan.run(&source, &mut target).unwrap();
    points::verify(plan.target(), &target, 0).unwrap();
}

/// Rank 0 has over 2³¹ elements before, rank 1 after, and as many travel from the one to the other.
fn huge_transpose(method: Method) {
    let (comm, edge) = (Communicator::world().unwrap(), 46_400);
    let (shape, rank) = ([edge + 9; 2], comm.rank());
    let rows = Layout::new(&shape, &[[0, edge][rank], 0], &[[edge, 9][rank], shape[1]]);
    let columns = Layout::new(&shape, &[0, [0, 9][rank]], &[shape[0], [9, edge][rank]]);
    let (rows, columns) = (rows.unwrap(), columns.unwrap().with_order(&[1, 0]).unwrap());
    let builder = Redistribute::<u8>::builder(&rows, &columns).comm(&comm);
    let plan = builder.options(Options::new().method(method)).build().unwrap();
    assert!(rank == 1 || plan.report().exchanges[0].bytes > 1 << 31);
    transpose_and_verify(plan);
}
