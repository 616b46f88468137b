//! What Slurm's variables say about the step that this process is in.

use std::fs::File;

use super::{HOW_TO_RUN_ALONE, Launcher};
use crate::environment::{is_set, number, text};

pub(crate) const SRUN: &str = "Slurm's srun";

/// `srun` as this process's launcher. `None` outside a step, as in a batch script, and where
/// another launcher runs inside the step.
pub(super) fn step() -> Option<Launcher> {
    let tasks = number("SLURM_STEP_NUM_TASKS")?;
    let is_nested = number("PMI_SIZE").is_some_and(|size| size != tasks)
        || text("PMIX_NAMESPACE").is_some_and(|name| !name.starts_with("slurm"))
        || is_set("PMI_PORT")
        || is_set("PALS_LOCAL_SIZE");
    let node_ranks = || tasks_on(&text("SLURM_STEP_TASKS_PER_NODE")?, number("SLURM_NODEID")?);
    let lone_shell = || {
        format!(
            "this command was typed in the shell of a Slurm step of {tasks} tasks, and MPI would \
             wait for the other tasks for ever; start it with srun or mpirun, or, \
             {HOW_TO_RUN_ALONE}"
        )
    };
    (!is_nested).then(|| Launcher {
        name: SRUN,
        rank: number("SLURM_PROCID"),
        ranks: Some(tasks),
        node_rank: number("SLURM_LOCALID"),
        node_ranks: node_ranks(),
        abi: None,
        obstacle: was_typed().then(lone_shell),
    })
}

/// Whether this command was typed into the shell of `srun --pty`, which only the first task has.
/// Unlike a script, an interactive shell puts each command in a process group of its own. Steps
/// that the shell starts inherit `SLURM_PTY_PORT`, but have no terminal.
fn was_typed() -> bool {
    let task = number("SLURM_TASK_PID").filter(|_| is_set("SLURM_PTY_PORT"));
    // SAFETY: the call takes no pointers, and gives -1 for a process that does not exist.
    let group = |process| unsafe { libc::getpgid(process) };
    task.is_some_and(|task| ![-1, group(0)].contains(&group(task as libc::pid_t)))
        && File::open("/dev/tty").is_ok()
}

/// A node's entry in a list such as `4(x2),3`, where the first two nodes have 4 tasks each.
fn tasks_on(list: &str, mut node: usize) -> Option<usize> {
    for entry in list.split(',') {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}
