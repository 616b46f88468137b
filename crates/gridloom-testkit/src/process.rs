//! Child processes with a time limit.

use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// How a child process ended.
#[derive(Debug)]
pub struct Finished {
    /// The exit status; `None` after a signal.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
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
            return Finished {
                status: status.code(),
                stdout: text(&stdout),
                stderr: text(&stderr),
            };
        }
        sleep(Duration::from_millis(5));
    }
    // SAFETY: the child is not yet reaped, so the id is still its own. Unlike SIGKILL, this lets
    // a launcher stop its ranks.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    let _ = child.wait();
    panic!("{command:?} hung\n{}\n{}", text(&stdout), text(&stderr));
}
