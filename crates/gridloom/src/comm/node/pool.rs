//! The process's one pool of worker threads. A rank borrows workers for one job at a time, so the
//! number of threads does not grow with the number of plans.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{OnceLock, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use gridloom_mpi::fork;
use parking_lot::Mutex;

use super::cores::process_cores;
use crate::floats::Controls;
use crate::{ErrorKind, Result, memory};

/// How long a worker stays awake for the next job; waking it costs about as much.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// The address space of one thread: Rust's usual stack, its guard pages and the stack for signals.
const THREAD_BYTES: usize = 3 << 20;

pub(crate) struct Pool {
    /// The fork generation of the process that has these workers.
    fork_generation: usize,
    /// Workers live as long as the process, and sleep when idle.
    workers: Mutex<Vec<&'static Worker>>,
}

#[derive(Default)]
pub(super) struct Worker {
    /// A job that the worker has yet to take, or null.
    job: AtomicPtr<Job<'static>>,
    /// Which member of the job's team the worker is.
    member: AtomicUsize,
    is_borrowed: BorrowedFlag,
    thread: OnceLock<Thread>,
}

/// Whether a rank has borrowed a worker. It lies apart from the cache line that the worker polls.
#[derive(Default)]
#[repr(align(128))]
struct BorrowedFlag(AtomicBool);

/// One call of [`Job::run`], on its caller's stack.
pub(super) struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    /// The caller's floating-point controls, so that a task traps and rounds alike on any thread.
    controls: Controls,
    /// The number of workers that took the job and are done with it.
    finished: AtomicUsize,
    panicked: AtomicBool,
}

impl Pool {
    pub fn new() -> Pool {
        Pool { fork_generation: fork::generation(), workers: Mutex::default() }
    }

    /// The process's pool. A forked child has none of its parent's threads, and so gets a new pool.
    /// No lock guards the replacement, since the child could inherit it locked.
    pub fn of_process() -> &'static Pool {
        static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());
        loop {
            let known = POOL.load(Acquire);
            // SAFETY: every pool that is stored here has been leaked.
            if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.is_of_this_process()) {
                return pool;
            }
            let _ = POOL.compare_exchange(known, Box::leak(Box::new(Pool::new())), AcqRel, Acquire);
        }
    }

    pub fn is_of_this_process(&self) -> bool {
        self.fork_generation == fork::generation()
    }

    /// Starts threads until there are `count` workers.
    pub fn reserve(&self, count: usize) -> Result<()> {
        let mut workers = self.workers.lock();
        while workers.len() < count {
            start_worker(&mut workers)?;
        }
        Ok(())
    }

    /// Borrows an idle worker, or else starts one if the pool has fewer than `most`.
    pub(super) fn borrow(&self, most: usize) -> Option<&'static Worker> {
        let mut workers = self.workers.lock();
        let idle = workers.iter().copied().find(|worker| worker.try_borrow());
        if idle.is_some() || workers.len() >= most {
            return idle;
        }
        start_worker(&mut workers).ok().filter(|worker| worker.try_borrow())
    }
}

fn start_worker(workers: &mut Vec<&'static Worker>) -> Result<&'static Worker> {
    let _room = memory::set_aside(THREAD_BYTES)?;
    let worker: &'static Worker = Box::leak(Box::default());
    let builder = thread::Builder::new().name(format!("gridloom {}", workers.len() + 1));
    let (cores, (is_running, has_begun)) = (process_cores(), mpsc::channel::<()>());
    let started = builder.spawn(move || {
        drop(is_running);
        cores.bind_this_thread();
        worker.serve()
    });
    let started = started.map_err(|error| ErrorKind::Resources.error(error.to_string()))?;
    // A new thread maps a stack for signals and aborts if it cannot, so its room stays set aside until then.
    let _ = has_begun.recv();
    worker.thread.get_or_init(|| started.thread().clone());
    workers.push(worker);
    Ok(worker)
}

impl Worker {
    pub fn try_borrow(&self) -> bool {
        !self.is_borrowed.0.swap(true, Acquire)
    }

    /// The worker thread's main loop.
    fn serve(&self) -> ! {
        let mut last_busy = Instant::now();
        loop {
            // SAFETY: `Job::run` keeps a job alive until whoever took it has counted itself
            // finished.
            if let Some(job) = unsafe { self.job.swap(null_mut(), Acquire).as_ref() } {
                job.controls.adopt();
                job.perform(self.member.load(Relaxed));
                job.finished.fetch_add(1, Release);
                last_busy = Instant::now();
            } else if last_busy.elapsed() < SPIN_TIME {
                thread::yield_now();
            } else {
                thread::park();
            }
        }
    }
}

impl Job<'_> {
    /// Calls `work(0)` here, and `work(i + 1)` on each of the borrowed `workers[i]` that wakes in
    /// time. Then gives the workers back.
    pub fn run(workers: &[&'static Worker], work: &(dyn Fn(usize) + Sync)) {
        let job = Job {
            work,
            controls: Controls::current(),
            finished: AtomicUsize::new(0),
            panicked: AtomicBool::new(false),
        };
        for (index, worker) in workers.iter().enumerate() {
            worker.member.store(index + 1, Relaxed);
            worker.job.store((&raw const job).cast_mut().cast(), Release);
            worker.thread.get().into_iter().for_each(Thread::unpark);
        }
        job.perform(0);
        let took_it = |worker: &&&Worker| worker.job.swap(null_mut(), Relaxed).is_null();
        let joined = workers.iter().filter(took_it).count();
        while job.finished.load(Acquire) < joined {
            thread::yield_now();
        }
        workers.iter().for_each(|worker| worker.is_borrowed.0.store(false, Release));
        assert!(!job.panicked.into_inner(), "a thread of this rank panicked");
    }

    fn perform(&self, member: usize) {
        if catch_unwind(AssertUnwindSafe(|| (self.work)(member))).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }
}
