//! The threads that work for one rank: the caller, and workers that it borrows from the pool. A job
//! allocates nothing and the caller takes part, which small transforms need to gain from a second
//! core.

use std::iter::from_fn;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::pool::{Job, Pool, Worker};
use crate::Result;

/// One rank's threads, which are called members. Member 0 is the caller.
pub(crate) struct Team {
    workers: Workers,
    /// The tasks that each member has left in the current job.
    ranges: Vec<TaskRange>,
    /// The number of ranks in this process, all of which need their workers at the same time.
    ranks: usize,
}

/// A team's access to the pool.
struct Workers {
    pool: &'static Pool,
    /// The workers of the last jobs. They are asked first, since the data is near their cores.
    usual: Vec<&'static Worker>,
    /// The size beyond which a job does not grow the pool when other teams have borrowed all of it.
    most_in_pool: usize,
}

/// The tasks that one member begins with. Each range has its own cache lines, since members update
/// them at the same time.
#[derive(Default)]
#[repr(align(128))]
struct TaskRange {
    next: AtomicUsize,
    end: usize,
}

impl TaskRange {
    fn take(&self) -> Option<usize> {
        let task = (self.next.load(Relaxed) < self.end).then(|| self.next.fetch_add(1, Relaxed));
        task.filter(|&task| task < self.end)
    }
}

/// The tasks that fall to one member.
pub(crate) type Tasks<'a> = &'a mut dyn Iterator<Item = usize>;

impl Team {
    /// The team of a rank that has `cores` cores, in a process with `ranks` such ranks.
    pub(in crate::comm) fn new(pool: &'static Pool, ranks: usize, cores: usize) -> Team {
        let workers = Workers { pool, usual: Vec::new(), most_in_pool: ranks * (cores - 1) };
        Team { workers, ranges: Vec::new(), ranks }
    }

    /// Makes sure that a job can have `members` members, the caller included.
    pub fn grow(&mut self, members: usize) -> Result<()> {
        let (workers, own) = (&mut self.workers, members - 1);
        workers.most_in_pool = workers.most_in_pool.max(own);
        workers.pool().reserve(workers.most_in_pool.min(self.ranks * own)).map_err(|error| {
            error.kind().error(format!("cannot start {members} threads: {error}"))
        })?;
        workers.usual.reserve(own.saturating_sub(workers.usual.len()));
        self.ranges.resize_with(members.max(self.ranges.len()), TaskRange::default);
        Ok(())
    }

    /// Divides the tasks `0..count` among the members, and calls `work` with each member's number
    /// and tasks. A member begins with the same range in every job, so that its data stays near its
    /// core, and then takes tasks from the other members' ranges.
    pub fn share(&mut self, members: usize, count: usize, work: &(dyn Fn(usize, Tasks) + Sync)) {
        let members = members.min(count);
        if members <= 1 {
            return work(0, &mut (0..count));
        }
        for (member, range) in self.ranges[..members].iter_mut().enumerate() {
            let [start, end] = [member, member + 1].map(|border| border * count / members);
            *range = TaskRange { next: start.into(), end };
        }
        let ranges = &self.ranges[..members];
        self.workers.run(members, &|member| {
            let own_first = ranges[member..].iter().chain(&ranges[..member]);
            work(member, &mut own_first.flat_map(|range| from_fn(|| range.take())))
        });
    }

    /// Calls `work(0)` here and `work(member)` on those other members that are idle and wake in
    /// time, so `work` must take its tasks from a common queue.
    pub fn run(&mut self, members: usize, work: &(dyn Fn(usize) + Sync)) {
        self.workers.run(members, work);
    }
}

impl Workers {
    /// The pool, which is a new one in a forked child.
    fn pool(&mut self) -> &'static Pool {
        if !self.pool.is_of_this_process() {
            self.pool = Pool::of_process();
            self.usual.clear();
        }
        self.pool
    }

    fn run(&mut self, members: usize, work: &(dyn Fn(usize) + Sync)) {
        let (pool, mut borrowed) = (self.pool(), 0);
        while borrowed + 1 < members {
            let usual = self.usual.get(borrowed).copied().filter(|worker| worker.try_borrow());
            let Some(worker) = usual.or_else(|| pool.borrow(self.most_in_pool)) else { break };
            match self.usual.get_mut(borrowed) {
                Some(place) => *place = worker,
                None => self.usual.push(worker),
            }
            borrowed += 1;
        }
        Job::run(&self.usual[..borrowed], work);
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;

    use parking_lot::Mutex;

    use super::*;

    /// A pool that no other test borrows from.
    fn private_pool() -> &'static Pool {
        Box::leak(Box::new(Pool::new()))
    }

    #[test]
    fn a_team_works_alone_while_another_has_borrowed_the_pool() {
        let pool = private_pool();
        let [mut first, second] = [(); 2].map(|()| Team::new(pool, 1, 2));
        first.grow(2).unwrap();
        let (second, done) = (Mutex::new(second), Mutex::new(Vec::new()));
        second.lock().grow(2).unwrap();
        first.run(2, &|member| {
            if member == 0 {
                let note = |member, tasks: Tasks| done.lock().extend(tasks.map(|t| (member, t)));
                second.lock().share(2, 3, &note);
            }
        });
        assert_eq!(done.into_inner(), [(0, 0), (0, 1), (0, 2)]);
    }

    #[test]
    fn members_begin_with_their_own_tasks_and_take_over_those_of_a_slow_one() {
        let mut team = Team::new(private_pool(), 1, 1);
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
    fn all_members_can_work_at_once_and_a_workers_panic_reaches_the_caller() {
        let mut team = Team::new(private_pool(), 1, 1);
        team.grow(3).unwrap();
        let (together, members) = (Barrier::new(3), AtomicUsize::new(0));
        let mut run = |culprit| {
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
