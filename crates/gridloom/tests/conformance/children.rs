//! Starts this program again, as the ranks of an MPI job or to have a process of its own, and
//! performs the task that such a child is given.

use std::env;
use std::process::{Command, ExitCode};

use gridloom::Communicator;
use gridloom_testkit::{Finished, Missing, Mpi, run};

use crate::cases::{self, SLOW_SUITE, SUITE};
use crate::{
    differential, drafts, endurance, examples, exits, failures, foreign, fuzz, memory, mismatches,
    on_gpu, overlap, probe_late, process, redistribute, solvers, stages, watchdog,
};

/// The variable that holds a child's task.
pub const CHILD: &str = "GRIDLOOM_TEST_CHILD";

/// The command that performs `task` in a process of its own.
pub fn again(task: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(CHILD, task);
    command
}

/// Runs `task` under an MPI.
pub fn launch(mpi: Mpi, ranks: usize, task: &str) -> Result<Finished, Missing> {
    let mut command = mpi.launch(ranks, env::current_exe().unwrap())?;
    Ok(run(command.env(CHILD, task)))
}

/// The `main` of a child.
pub fn perform(task: &str) -> ExitCode {
    match task {
        "portable" => {
            probe_late();
            SUITE
                .iter()
                .chain(&SLOW_SUITE[..2])
                .for_each(|&case| cases::run_on_threads(case, &[3]));
        }
        "spectral elements" => examples::spectral_elements::main().unwrap(),
        "taylor green" => examples::taylor_green::main().unwrap(),
        "channel" => examples::channel::main().unwrap(),
        "engines" => {
            for ranks in [1, 3] {
                Communicator::threads(ranks, solvers::other_engines_give_the_same).unwrap();
            }
            solvers::patient_tuning_tries_the_allowed_engines();
        }
        "no MKL" => drop(Communicator::threads(2, solvers::a_missing_engine_is_named).unwrap()),
        "stages" => stages::child(),
        "drafts" => drafts::child(),
        "even datatypes" => {
            let world = Communicator::world().unwrap();
            redistribute::slabs_pencils_and_bricks(&world);
            redistribute::only_large_even_groups_leave_their_own_blocks_to_mpi(&world);
        }
        "many MPI plans" => memory::many_mpi_plans(),
        "foreign" => foreign::child(),
        "many plans" => memory::many_plans(),
        "variables" => fuzz::variables(),
        "unguarded" => differential::unguarded(),
        "fork" => process::forked_rank(),
        "progress" | "progress with messages" => {
            overlap::a_started_run_goes_on_in_the_programs_mpi_calls(task.ends_with("messages"))
        }
        "pool and fork" => process::pool_and_fork(),
        "watchdog" => watchdog::mpi_child(),
        "watchdog on threads" => watchdog::threads_child(),
        _ if task.starts_with("cases ") => {
            probe_late();
            cases::run_on_world(&cases::named(&task[6..], cases::all()));
        }
        _ if task.starts_with("differential ") => differential::child(task[13..].parse().unwrap()),
        _ if task.starts_with("endurance ") => endurance::child(&task[10..]),
        _ if task.starts_with("cuda ") => on_gpu::child(task),
        _ if task.starts_with("mismatches ") => mismatches::child(&task[11..]),
        _ if task.starts_with("exits ") => exits::child(&task[6..]),
        failure => return failures::child(failure),
    }
    ExitCode::SUCCESS
}
