//! Child processes with a time limit.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::{Missing, times};

/// How a child process ended.
#[derive(Debug)]
pub struct Finished {
    /// The exit status; `None` after a signal.
    pub status: Option<i32>,
    /// All that the child wrote to standard output.
    pub stdout: String,
    /// All that the child wrote to standard error.
    pub stderr: String,
}

impl Finished {
    /// The standard output of a process that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// A valgrind command that fails on any fault in the use of memory. The caller adds the program.
pub fn valgrind() -> Result<Command, Missing> {
    Command::new("valgrind").arg("--version").output().map_err(|_| Missing("valgrind".into()))?;
    let mut command = Command::new("valgrind");
    command.args(["--quiet", "--error-exitcode=99", "--fair-sched=yes", "--partial-loads-ok=no"]);
    Ok(command)
}

/// Wraps `command` in a mount namespace, in which `folder` is an empty file system of `size`.
pub fn with_small_folder(folder: &Path, size: &str, command: &Command) -> Result<Command, Missing> {
    let isolated = || {
        let mut outer = Command::new("unshare");
        let script = format!(r#"mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@""#);
        outer.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(folder);
        outer
    };
    if !isolated().arg("true").output().is_ok_and(|output| output.status.success()) {
        return Err(Missing("user namespaces".into()));
    }
    let mut outer = isolated();
    outer.arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(outer)
}

/// Runs the command to its end, and panics if it hangs.
pub fn run(command: &mut Command) -> Finished {
    let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    let mut child = command
        .stdin(Stdio::null())
        .stdout(stdout.reopen().unwrap())
        .stderr(stderr.reopen().unwrap())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    let start = Instant::now();
    while start.elapsed() < crate::TIMEOUT {
        if let Some(status) = child.try_wait().unwrap() {
            let stderr = text(&stderr);
            times::pass_on(&stderr);
            return Finished { status: status.code(), stdout: text(&stdout), stderr };
        }
        sleep(Duration::from_millis(5));
    }
    // SAFETY: the child is not yet reaped, so the id is still its own. Unlike SIGKILL, this lets
    // a launcher stop its ranks.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    let _ = child.wait();
    panic!("{command:?} hung\n{}\n{}", text(&stdout), text(&stderr));
}
