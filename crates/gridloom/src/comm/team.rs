//! The threads inside a rank. Unlike a general pool, a job allocates nothing and the calling
//! thread takes part, which small transforms need to gain from a second core.

use std::iter::from_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::floats::Controls;
use crate::{ErrorKind, Result, memory};

/// How long a helper stays awake for the next pass; waking it costs about as much.
const LINGER: Duration = Duration::from_micros(100);
/// Rust's usual stack, with its guard pages and the stack for signals.
const THREAD_BYTES: usize = 3 << 20;

#[derive(Default)]
pub(crate) struct Team {
    helpers: Vec<(Arc<Desk>, JoinHandle<()>)>,
    /// One for each member.
    shares: Vec<Share>,
}

/// The tasks that one member begins with. It has cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn take(&self) -> Option<usize> {
        let task = (self.next.load(Relaxed) < self.end).then(|| self.next.fetch_add(1, Relaxed));
        task.filter(|&task| task < self.end)
    }
}

/// The tasks that fall to one member.
pub(crate) type Tasks<'a> = &'a mut dyn Iterator<Item = usize>;

/// Where one helper finds its work.
#[derive(Default)]
struct Desk {
    job: AtomicPtr<Job<'static>>,
    dismissed: AtomicBool,
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    /// The caller's, so that a task traps and rounds alike on any thread.
    controls: Controls,
    finished: AtomicUsize,
    panicked: AtomicBool,
}

impl Job<'_> {
    fn perform(&self, member: usize) {
        if catch_unwind(AssertUnwindSafe(|| (self.work)(member))).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }
}

impl Team {
    /// Makes sure that the team has `members` members, the caller included.
    pub fn grow(&mut self, members: usize) -> Result<()> {
        for member in self.helpers.len() + 1..members {
            let _room = memory::set_aside(THREAD_BYTES)?;
            let desk = Arc::new(Desk::default());
            let own = desk.clone();
            let builder = thread::Builder::new().name(format!("gridloom {member}"));
            let helper = builder.spawn(move || serve(&own, member)).map_err(|error| {
                ErrorKind::Resources.error(format!("cannot start {members} threads: {error}"))
            })?;
            self.helpers.push((desk, helper));
        }
        self.shares.resize_with(self.helpers.len() + 1, Share::default);
        Ok(())
    }

    /// Has `work` done once for each task below `count`. Every member begins with the same stretch of
    /// them in each run, whose data is thus near its core, and then helps the others.
    pub fn share(&mut self, members: usize, count: usize, work: &(dyn Fn(usize, Tasks) + Sync)) {
        let members = members.min(count);
        if members <= 1 {
            return work(0, &mut (0..count));
        }
        for (member, share) in self.shares[..members].iter_mut().enumerate() {
            let [start, end] = [member, member + 1].map(|border| border * count / members);
            *share = Share { next: start.into(), end };
        }
        let shares = &self.shares[..members];
        self.run(members, &|member| {
            let own_first = shares[member..].iter().chain(&shares[..member]);
            work(member, &mut own_first.flat_map(|share| from_fn(|| share.take())))
        });
    }

    /// Calls `work(0)` here and `work(member)` on those other members that wake in time, so
    /// `work` must take its tasks from a common queue.
    pub fn run(&self, members: usize, work: &(dyn Fn(usize) + Sync)) {
        let job = Job {
            work,
            controls: Controls::current(),
            finished: AtomicUsize::new(0),
            panicked: AtomicBool::new(false),
        };
        let helpers = &self.helpers[..members - 1];
        for (desk, helper) in helpers {
            desk.job.store((&raw const job).cast_mut().cast(), Release);
            helper.thread().unpark();
        }
        job.perform(0);
        let took_it = |(desk, _): &&(Arc<Desk>, _)| desk.job.swap(null_mut(), Relaxed).is_null();
        let joined = helpers.iter().filter(took_it).count();
        while job.finished.load(Acquire) < joined {
            thread::yield_now();
        }
        assert!(!job.panicked.into_inner(), "a thread of this rank panicked");
    }
}

fn serve(desk: &Desk, member: usize) {
    let mut last_busy = Instant::now();
    while !desk.dismissed.load(Relaxed) {
        // SAFETY: `run` keeps a job alive until whoever took it has counted itself finished.
        if let Some(job) = unsafe { desk.job.swap(null_mut(), Acquire).as_ref() } {
            job.controls.adopt();
            job.perform(member);
            job.finished.fetch_add(1, Release);
            last_busy = Instant::now();
        } else if last_busy.elapsed() < LINGER {
            thread::yield_now();
        } else {
            thread::park();
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        for (desk, helper) in self.helpers.drain(..) {
            desk.dismissed.store(true, Relaxed);
            helper.thread().unpark();
            let _ = helper.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn members_begin_with_their_own_tasks_and_take_over_those_of_a_slow_one() {
        let mut team = Team::default();
        team.grow(3).unwrap();
        let (together, taken) = (Barrier::new(3), Mutex::new(vec![Vec::new(); 3]));
        team.share(3, 10, &|member, tasks| {
            let mut own = Vec::from_iter(tasks.next());
            together.wait();
            if member == 1 {
                own.extend(tasks);
            }
            taken.lock()[member] = own;
        });
        assert_eq!(taken.into_inner(), [vec![0], vec![3, 4, 5, 7, 8, 9, 1, 2], vec![6]]);
    }

    #[test]
    fn all_members_can_work_at_once_and_a_helpers_panic_reaches_the_caller() {
        let mut team = Team::default();
        team.grow(3).unwrap();
        let (together, members) = (Barrier::new(3), AtomicUsize::new(0));
        let run = |culprit| {
            team.run(3, &|member| {
                together.wait();
                members.fetch_add(1 << (4 * member), Relaxed);
                assert_ne!(Some(member), culprit);
            })
        };
        assert!(catch_unwind(AssertUnwindSafe(|| run(Some(2)))).is_err());
        run(None);
        assert_eq!(members.into_inner(), 0x222);
    }
}
