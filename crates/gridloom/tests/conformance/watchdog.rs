//! Ranks that would wait for ever, with `GRIDLOOM_WATCHDOG_SECONDS` set.

use std::env;
use std::sync::Barrier;
use std::thread::sleep;
use std::time::Duration;

use gridloom::{Communicator, ErrorKind, Fft, Method, Options, Result};
use gridloom_testkit::{Missing, Mpi, run};

use crate::{CHILD, again, methods};

const VARIABLE: &str = "GRIDLOOM_WATCHDOG_SECONDS";
const IN_FFT: &str = "is in an FFT of shape [8, 8, 8] (plan 1, forward exchange 1), and has waited";

pub fn on_threads() -> std::result::Result<(), Missing> {
    run(&mut again("watchdog on threads")).success();
    Ok(())
}

pub fn on_mpi(mpi: Mpi) -> std::result::Result<(), Missing> {
    let mut command = mpi.launch(2, env::current_exe().unwrap())?;
    let finished = run(command.env(CHILD, "watchdog").env(VARIABLE, "5"));
    let expected = format!("watchdog: rank 0 {IN_FFT} over 5s for rank 1");
    assert!(finished.status != Some(0) && finished.stderr.contains(&expected), "{finished:?}");
    Ok(())
}

/// The last rank is `stuck` in work of its own, instead of joining the transform.
fn transform(comm: &Communicator, method: Method, stuck: impl Fn()) -> Result<()> {
    let builder = Fft::<f64>::builder(&[8, 8, 8]).comm(comm).grid(&[comm.size()]);
    let mut fft = builder.options(Options::new().method(method)).build()?;
    if comm.rank() + 1 == comm.size() {
        stuck();
    }
    fft.forward(&fft.input().zeros()?, &mut fft.output().zeros()?)
}

pub fn mpi_child() {
    let forever = || sleep(Duration::MAX);
    transform(&Communicator::world().unwrap(), Method::Auto, forever).unwrap();
}

pub fn threads_child() {
    // SAFETY: no other thread is running.
    unsafe { env::set_var(VARIABLE, "2") };
    std::thread::scope(|scope| {
        for method in methods() {
            scope.spawn(move || a_stuck_rank_is_named(method));
        }
        scope.spawn(a_missed_barrier_ends);
        scope.spawn(a_missed_exit_ends);
    });
}

fn a_stuck_rank_is_named(method: Method) {
    let given_up = Barrier::new(3);
    let errors = Communicator::threads(3, |comm| {
        let error = transform(comm, method, || _ = given_up.wait()).unwrap_err();
        if comm.rank() < 2 {
            given_up.wait();
        }
        error
    });
    for error in errors.unwrap() {
        let text = error.to_string();
        let (_, ranks) = text.split_once(IN_FFT).unwrap_or_else(|| panic!("{text}"));
        // The crystal router's data takes a way through other ranks.
        let is_named = ranks.split(';').next().unwrap().ends_with(" 2");
        assert!(is_named || method == Method::Crystal, "{method}: {text}");
        assert_eq!(error.kind(), ErrorKind::Poisoned);
    }
}

fn a_missed_exit_ends() {
    let outcomes = Communicator::threads(2, |comm| {
        (comm.rank() == 1).then(|| {
            sleep(Duration::from_secs(5));
            comm.barrier()
        })
    });
    assert!(
        format!("{outcomes:?}").contains("rank 0 has ended, and has waited over 2s"),
        "{outcomes:?}"
    );
}

fn a_missed_barrier_ends() {
    let given_up = Barrier::new(2);
    let outcomes = Communicator::threads(2, |comm| {
        let outcome = (comm.rank() == 0).then(|| comm.barrier());
        given_up.wait();
        outcome
    });
    let error = outcomes.unwrap().remove(0).unwrap().unwrap_err();
    assert!(
        error.to_string().ends_with("is in a barrier, and has waited over 2s for rank 1"),
        "{error}"
    );
}
