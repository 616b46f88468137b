//! One suite for every communicator: threads as ranks, and each real MPI.
//!
//! Under MPI the launcher starts this same program again, with `CHILD` naming what to run.

mod agreement;
mod failures;
mod fft;
mod files;
mod foreign;
mod memory;
mod reference;
mod trial;

use std::env;
use std::process::{Command, ExitCode};

use gridloom::Communicator;
use gridloom_testkit::{Finished, Missing, Mpi, run, test};

const CHILD: &str = "GRIDLOOM_TEST_CHILD";

type Case = (&'static str, fn(&Communicator));

/// Lists functions with their names.
macro_rules! cases {
    ($($function:path),* $(,)?) => { &[$((stringify!($function), $function)),*] };
}

/// Each case runs on any number of ranks.
const SUITE: &[Case] = cases![
    fft::known_failures_of_other_libraries,
    fft::random_plans_equal_the_direct_dft,
    fft::every_line_length,
    fft::arrays_larger_than_the_cache,
    fft::a_plane_wave_peaks_where_the_layout_says,
    fft::a_plan_takes_other_arrays_on_each_run,
    fft::a_derivative_comes_back_in_single_precision,
    agreement::collectives_deliver_in_rank_order,
    agreement::one_differing_rank_gives_one_error_on_all,
    agreement::bad_arguments_are_named,
    files::a_checkpoint_restarts_on_another_layout,
    files::failed_saves_leave_the_old_file,
    files::loads_refuse_what_does_not_fit,
    memory::a_run_allocates_nothing,
    memory::workspace_is_one_copy_for_slabs_and_two_for_pencils,
];

fn main() -> ExitCode {
    if let Ok(task) = env::var(CHILD) {
        return child(&task);
    }
    let mut tests = Vec::new();
    for &(name, case) in SUITE {
        tests.push(test(format!("threads::{name}"), move || {
            for ranks in (1..=7).chain([12]) {
                Communicator::threads(ranks, case).unwrap();
            }
            Ok(())
        }));
    }
    tests.push(test("threads::random_plans_on_64_ranks", || {
        Communicator::threads(64, fft::random_plans_equal_the_direct_dft).unwrap();
        Ok(())
    }));
    tests.push(test("threads::more_ranks_than_can_share_memory", || {
        let trial = trial::Trial::new(&[20, 30], gridloom::Dtype::Float32);
        Communicator::threads(300, |comm| trial.run(comm)).unwrap();
        Ok(())
    }));
    let launches = [
        (Mpi::OpenMpi, &[1, 2, 3, 4, 5, 6, 7][..]),
        (Mpi::Mpich, &[1, 2, 3, 4, 5, 6, 7]),
        (Mpi::StandardAbi, &[1, 4]),
        (Mpi::Mpich5, &[3]),
        (Mpi::OpenMpiTcp, &[4]),
    ];
    for (mpi, ranks) in launches.into_iter().flat_map(|(m, all)| all.iter().map(move |&n| (m, n))) {
        tests.push(test(format!("{mpi:?}::suite_on_{ranks}_ranks"), move || {
            let report = launch(mpi, ranks, "suite")?.success();
            assert_eq!(report, format!("{} cases on {ranks} ranks\n", SUITE.len()));
            Ok(())
        }));
    }
    for mpi in Mpi::ABIS {
        tests.push(test(format!("{mpi:?}::the_callers_communicator"), move || foreign::test(mpi)));
    }
    // Not MPICH 5, which leaves its own segments in /dev/shm whenever a job fails.
    for mpi in [Mpi::OpenMpi, Mpi::Mpich] {
        tests.push(test(format!("{mpi:?}::failures_end_the_job"), move || failures::on_mpi(mpi)));
    }
    tests.push(test("threads::failures_reach_every_rank", failures::on_threads));
    tests.push(test("threads::plans_leave_nothing_behind", memory::plans_leave_nothing_behind));
    tests.push(test("threads::shared_memory_runs_out", memory::shared_memory_runs_out));
    tests.push(test("threads::portable_kernels", || {
        run(again("portable").env("GRIDLOOM_SIMD", "portable")).success();
        Ok(())
    }));
    gridloom_testkit::main(tests)
}

/// This program, to do `task` in a process of its own.
fn again(task: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(CHILD, task);
    command
}

/// Runs `task` under an MPI.
fn launch(mpi: Mpi, ranks: usize, task: &str) -> Result<Finished, Missing> {
    let mut command = mpi.launch(ranks, env::current_exe().unwrap())?;
    Ok(run(command.env(CHILD, task)))
}

fn child(task: &str) -> ExitCode {
    let suite = |comm: &Communicator| SUITE.iter().for_each(|(_, case)| case(comm));
    match task {
        "suite" => {
            let world = Communicator::world().unwrap();
            suite(&world);
            if world.rank() == 0 {
                println!("{} cases on {} ranks", SUITE.len(), world.size());
            }
        }
        "portable" => drop(Communicator::threads(3, suite).unwrap()),
        "foreign" => foreign::child(),
        "many plans" => memory::many_plans(),
        "no shared memory" => memory::without_shared_memory(),
        failure => return failures::child(failure),
    }
    ExitCode::SUCCESS
}
