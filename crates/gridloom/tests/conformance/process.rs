//! gridloom in its process: one pool of threads, forked children, and calls without a communicator.

use std::fs;

use gridloom::{Communicator, Complex64, Fft, GatherScatter, Halo, Layout, Operator, Options};

const SIDE: usize = 128;

fn plan() -> Fft<Complex64> {
    Fft::builder(&[SIDE, SIDE]).options(Options::new().threads(3)).build().unwrap()
}

/// A constant field has only its mean.
fn assert_transforms(fft: &mut Fft<Complex64>) {
    let mut spectrum = fft.output().zeros().unwrap();
    fft.forward(&vec![Complex64::ONE; SIDE * SIDE], &mut spectrum).unwrap();
    assert_eq!(spectrum[0].re, (SIDE * SIDE) as f64);
    assert!(spectrum[1..].iter().all(|mode| mode.norm() < 1e-9));
}

fn threads_of_process() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// In a process of its own.
pub fn pool_and_fork() {
    let mut plans: Vec<_> = (0..200).map(|_| plan()).collect();
    plans.iter_mut().for_each(assert_transforms);
    assert_eq!((plans[0].threads(), threads_of_process()), (3, 3));
    in_forked_child(|| {
        assert_transforms(&mut plans[0]);
        plans[0] = plan();
        assert_transforms(&mut plans[0]);
        plans.clear();
        assert_eq!(threads_of_process(), 3);
    });
    assert_transforms(&mut plans[0]);
    std::thread::scope(|scope| {
        for some in plans.chunks_mut(50) {
            scope.spawn(|| some.iter_mut().for_each(assert_transforms));
        }
    });
}

/// Runs `work` in a child, which then calls its exit handlers.
pub fn in_forked_child(work: impl FnOnce()) {
    // SAFETY: no other thread holds a lock, and the child never returns from here.
    unsafe {
        let (child, mut status) = (libc::fork(), 1);
        if child == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::exit(outcome.is_err().into());
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

/// A child that a rank forks is no rank. It must leave MPI and the ranks' shared memory alone.
pub fn forked_rank() {
    let world = Communicator::world().unwrap();
    let mut sums = Some(GatherScatter::builder(&[1]).comm(&world).build().unwrap());
    in_forked_child(|| {
        let error = sums.take().unwrap().apply(&mut [5.0], Operator::Add).unwrap_err();
        assert!(error.to_string().contains("a forked child is not a rank"), "{error}");
        assert_transforms(&mut plan());
    });
    let mut sums = sums.unwrap();
    let pending = sums.start(vec![1.0], Operator::Add).unwrap();
    in_forked_child(|| {
        // A run that is over already has nothing left to harm.
        let outcome = sums.finish().map_err(|error| error.to_string());
        assert!(outcome.err().is_none_or(|text| text.contains("a forked child is not a rank")));
    });
    assert_eq!(pending.finish().unwrap(), [2.0]);
}

pub fn a_forgotten_communicator_is_named(comm: &Communicator) {
    let slab = Layout::split(&[24], &[comm.size()], comm).unwrap();
    let errors =
        [GatherScatter::builder(&[1]).build().err(), Halo::<u8>::builder(&slab).build().err()];
    for error in errors.map(|error| error.map(|error| error.to_string())) {
        assert_eq!(error.is_some(), comm.size() > 1);
        assert!(error.iter().all(|text| text.contains("no `comm` was given")), "{error:?}");
    }
    GatherScatter::builder(&[1]).comm(&Communicator::solo()).build().unwrap();
    // Each rank's own FFT of a whole array is right without one.
    assert_transforms(&mut plan());
}
