//! Start, test and finish.

use gridloom::{Array, Communicator, Method, Options, Redistribute, Schedule};
use gridloom_check::points;

use crate::agreement::assert_fails;
use crate::foreign::Program;
use crate::methods;

/// A plan with more pieces than a ring holds, and a filled source.
pub struct Job {
    pub plan: Redistribute<u64>,
    pub source: Array<u64>,
    pub target: Array<u64>,
}

impl Job {
    pub fn builder(comm: &Communicator, options: Options) -> gridloom::RedistributeBuilder<u64> {
        let side = 400 * comm.size().min(4);
        Redistribute::transpose(&[side, side + 1], 1, 0).comm(comm).options(options.threads(1))
    }

    pub fn new(plan: Redistribute<u64>, salt: usize) -> Job {
        let (mut source, target) =
            (plan.allocate_source().unwrap(), plan.allocate_target().unwrap());
        points::fill(plan.source(), &mut source, salt);
        Job { plan, source, target }
    }

    fn by(comm: &Communicator, method: Method, salt: usize) -> Job {
        let options = Options::new().method(method).schedule(Schedule::Fused);
        Job::new(Job::builder(comm, options).build().unwrap(), salt)
    }
}

pub fn a_plan_is_in_flight_from_start_to_finish(comm: &Communicator) {
    let Job { mut plan, source, mut target } = Job::by(comm, Method::Auto, 0);
    assert!(!plan.is_in_flight());
    assert_fails(comm, plan.finish(), "not in flight");
    assert_fails(comm, plan.test(), "not in flight");

    // SAFETY: both arrays are left alone until the finish.
    unsafe { plan.start_raw(&source[..], &mut target[..]) }.unwrap();
    let refused = plan.start(vec![7], vec![8]).unwrap_err();
    assert_eq!(refused.arrays, (vec![7], vec![8]));
    assert_fails(comm, Err::<(), _>(refused.error), "in flight already");
    assert_fails(comm, plan.reverse(&[], &mut []), "in flight already");
    while !plan.test().unwrap() {
        std::thread::yield_now();
    }
    assert!(plan.is_in_flight() && plan.reversed().unwrap().is_in_flight());
    plan.finish().unwrap();
    assert!(!plan.is_in_flight());
    points::verify(plan.target(), &target, 0).unwrap();
    assert_fails(comm, plan.finish(), "not in flight");

    // Neither dropping nor leaking a pending value, nor dropping its plan, harms the next run.
    let spare = || (source.to_vec(), target.to_vec());
    drop(plan.start(spare().0, spare().1).unwrap());
    std::mem::forget(plan.start(spare().0, spare().1).unwrap());
    plan.finish().unwrap();
    let (layout, zeros) = (plan.target().clone(), plan.allocate_target().unwrap());
    let pending = plan.start(source, zeros).unwrap();
    drop(plan);
    points::verify(&layout, &pending.finish().unwrap().1, 0).unwrap();
}

/// Rank 0 must get through its start before any other rank begins one.
pub fn a_start_waits_for_no_other_rank(comm: &Communicator) {
    for method in methods() {
        let Job { mut plan, source, mut target } = Job::by(comm, method, 1);
        if comm.rank() == 0 {
            plan.overlap(&source, &mut target, |_| comm.barrier()).unwrap();
        } else {
            comm.barrier().unwrap();
            plan.run(&source, &mut target).unwrap();
        }
        points::verify(plan.target(), &target, 1).unwrap();
    }
}

/// Rank 0 blocks in the program's own barrier, which the others reach only after their runs.
pub fn a_started_run_goes_on_in_the_programs_mpi_calls(is_thread_multiple: bool) {
    let program = Program::start_with(is_thread_multiple);
    let comm = program.part(0);
    for method in methods().filter(|&method| is_thread_multiple || method == Method::Shared) {
        let Job { mut plan, source, mut target } = Job::by(&comm, method, 2);
        if comm.rank() == 0 {
            let blocks = |_: &_| {
                program.barrier();
                Ok(())
            };
            plan.overlap(&source, &mut target, blocks).unwrap();
        } else {
            plan.run(&source, &mut target).unwrap();
            program.barrier();
        }
        points::verify(plan.target(), &target, 2).unwrap();

        // This FFT has two exchanges, so the progress thread must also run the pass between them.
        let builder = gridloom::Fft::<f64>::builder(&[6, 6, 6]).output_like_input().comm(&comm);
        let mut fft = builder.options(Options::new().method(method)).build().unwrap();
        let pending =
            fft.start(vec![1.0; fft.input().len()], fft.allocate_output().unwrap()).unwrap();
        (comm.rank() == 0).then(|| program.barrier());
        let (_, spectrum) = pending.finish().unwrap();
        (comm.rank() != 0).then(|| program.barrier());
        assert_eq!(spectrum[0].re, if comm.rank() == 0 { 216.0 } else { 0.0 });
    }
    program.finish();
}

pub fn plans_in_flight_together_finish_in_any_order(comm: &Communicator) {
    finish_in_any_order(
        methods().chain([Method::Shared, Method::P2p]).map(|method| (comm, method)),
        comm.rank(),
    );
}

pub fn finish_in_any_order<'a>(
    plans: impl Iterator<Item = (&'a Communicator, Method)>,
    seed: usize,
) {
    let start = |(salt, (comm, method))| {
        let Job { mut plan, source, target } = Job::by(comm, method, salt);
        (salt, plan.start(source, target).unwrap(), plan)
    };
    let mut flights: Vec<_> = plans.enumerate().map(start).collect();
    fastrand::Rng::with_seed(seed as u64).shuffle(&mut flights);
    for (salt, pending, plan) in flights {
        points::verify(plan.target(), &pending.finish().unwrap().1, salt).unwrap();
    }
}
