//! An operation's work, bound to transports and memory.

use crate::exchange::{Context, Exchange, ExchangeSpec, Lease, Messages, Packer, Staging};
use crate::memory::{CACHE_LINE, Span};
use crate::tune::{Choices, Timeable};
use crate::{Communicator, Direction, Report, Result};

/// What an operation does on either side of its exchange.
pub(crate) trait Work: Packer + Send + 'static {
    /// The arguments of one run.
    type Job<'a>;
    /// The names of its two directions.
    const DIRECTIONS: [&'static str; 2];

    /// Checks the job, takes the workspace and opens an exchange, whose index it returns.
    ///
    /// # Safety
    /// Until the run is over or abandoned, the job's arrays stay valid, nobody else writes them,
    /// and nobody else reads what the run writes.
    unsafe fn begin(
        &mut self,
        job: Self::Job<'_>,
        exchanges: &mut [Exchange],
        staging: &mut Staging,
    ) -> Result<(usize, Lease)>;

    /// Empties the messages that stay in their places, once all have arrived.
    fn conclude(&mut self, _receives: [&Messages; 2]) -> Result<()> {
        Ok(())
    }

    /// Whether that must wait for the finish, because the caller is reading the arrays.
    fn concludes_late(&self) -> bool {
        false
    }

    fn threads(&self) -> usize;

    /// The memory that it holds outside the workspace.
    fn bytes(&self) -> usize;

    /// Adds the times of its own stages.
    fn fill(&self, _report: &mut Report) {}

    /// As [`Timeable::array_bytes`].
    fn trial_bytes(&self) -> [usize; 2];

    /// Lends `run` the job that the tuner times on arrays of those sizes.
    fn trial<R>(direction: usize, arrays: [Span; 2], run: impl FnOnce(Self::Job<'_>) -> R) -> R;
}

pub(crate) struct Program<W> {
    /// The index of the open exchange. Before all that it uses, so that it is dropped first.
    run: Option<(usize, Lease)>,
    /// One for each direction that differs from the first.
    pub exchanges: Vec<Exchange>,
    pub staging: Staging,
    pub work: W,
    pub comm: Communicator,
}

impl<W: Work> Program<W> {
    /// `spare` is what `work` needs of the workspace. Collective.
    pub fn bind(
        context: &Context,
        choices: &Choices,
        cargos: impl Iterator<Item = Result<ExchangeSpec>>,
        spare: usize,
        work: Result<W>,
    ) -> Result<Program<W>> {
        let comm = context.comm;
        let hired = work.and_then(|work| comm.team().lock().grow(work.threads()).map(|()| work));
        let work = comm.agree(hired)?;
        let bind = |(cargo, mode): (Result<ExchangeSpec>, _)| Exchange::bind(context, cargo?, mode);
        let exchanges =
            cargos.zip(choices.modes[0].iter().copied()).map(bind).collect::<Result<Vec<_>>>()?;
        let listed: Vec<_> = exchanges.iter().collect();
        let staging = Staging::new(context, &listed, spare.next_multiple_of(CACHE_LINE))?;
        Ok(Program { run: None, exchanges, staging, work, comm: comm.clone() })
    }

    /// Begins a run. Collective.
    ///
    /// # Safety
    /// As for [`Work::begin`].
    pub unsafe fn begin(&mut self, job: W::Job<'_>) -> Result<()> {
        let Program { exchanges, staging, work, .. } = self;
        // SAFETY: as promised.
        let run = staging.collectively(|staging| unsafe { work.begin(job, exchanges, staging) });
        self.run = Some(run?);
        Ok(())
    }

    /// Does what can be done without waiting, and returns whether nothing is left to wait for. An
    /// error abandons the run.
    pub fn advance(&mut self) -> Result<bool> {
        self.drive(false)
    }

    /// Moves a started run's data from another thread than the caller's, if that is allowed. Returns
    /// true if it was allowed and the run is still incomplete.
    pub fn advance_in_background(&mut self) -> bool {
        let Some((index, _)) = self.run else { return false };
        let exchange = &mut self.exchanges[index];
        if self.staging.backend.is_gpu()
            || (exchange.uses_messages() && !self.comm.is_thread_multiple())
        {
            return false;
        }
        // SAFETY: `self.run` holds the lease, and the arrays last until the run is over or abandoned.
        let is_complete = unsafe { exchange.advance(&mut self.work) };
        is_complete.map_err(|error| self.comm.poison(error)) == Ok(false)
    }

    /// Looks for a deadlock that holds up a started run. The next `advance` reports it.
    pub fn watch(&mut self) {
        if let Some((index, _)) = self.run {
            self.exchanges[index].watch(&self.comm, W::DIRECTIONS[index]);
        }
    }

    /// Waits until the run is over.
    pub fn complete(&mut self) -> Result<()> {
        self.drive(true).map(drop)
    }

    fn drive(&mut self, to_the_end: bool) -> Result<bool> {
        // Held here, the run is abandoned by a panic too.
        let Some((index, lease)) = self.run.take() else {
            return Ok(true);
        };
        let (exchange, work, comm) = (&mut self.exchanges[index], &mut self.work, &self.comm);
        comm.require_own_process()?;
        let concludes = to_the_end || !(work.concludes_late() || self.staging.joins_late());
        let has_arrived = exchange.timed(|exchange| {
            // SAFETY: as promised to `begin`; the lease is dropped here if this fails.
            unsafe {
                if to_the_end {
                    exchange.complete(comm, format_args!("{}", W::DIRECTIONS[index]), work)?;
                } else if !exchange.advance(work)? {
                    return comm.check().map(|()| false);
                }
            }
            if concludes {
                exchange.join()?;
                work.conclude([exchange.inbox(), exchange.arrived()])?;
            }
            Ok(true)
        });
        let has_arrived = has_arrived.map_err(|error| comm.poison(error))?;
        if has_arrived && concludes {
            exchange.release().and_then(|()| lease.end()).map_err(|error| comm.poison(error))?;
        } else {
            self.run = Some((index, lease));
        }
        Ok(has_arrived)
    }

    /// Gives up the run, and returns whether one was under way.
    pub fn abandon(&mut self) -> bool {
        self.run.take().is_some()
    }

    pub fn workspace_bytes(&self) -> usize {
        let own: usize = self.exchanges.iter().map(Exchange::own_bytes).sum();
        own + self.staging.bytes() + self.work.bytes()
    }

    /// Adds its exchanges and their times.
    pub fn fill(&self, report: &mut Report) {
        for (exchange, name) in self.exchanges.iter().zip(W::DIRECTIONS) {
            report.exchanges.push(exchange.report(name.into()));
            let times = exchange.times().map(|(stage, time)| (format!("{name}: {stage}"), time));
            report.add_times(times);
        }
        self.work.fill(report);
    }
}

impl<W: Work> Timeable for Program<W> {
    fn array_bytes(&self) -> [usize; 2] {
        self.work.trial_bytes()
    }

    fn directions(&self) -> usize {
        self.exchanges.len()
    }

    fn crosses_ranks(&self, _: usize) -> bool {
        self.exchanges.iter().any(Exchange::crosses_ranks)
    }

    unsafe fn run_on(&mut self, direction: Direction, arrays: [Span; 2]) -> Result<()> {
        // SAFETY: as promised.
        W::trial(direction as usize, arrays, |job| unsafe { self.begin(job) })?;
        self.complete()
    }
}
