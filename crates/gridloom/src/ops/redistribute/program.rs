//! A redistribution bound to transports and memory.

use super::copies::{Arrays, Copies, Work};
use super::geometry::Geometry;
use super::problem::Problem;
use crate::device::{Copier, Kernels};
use crate::error::require;
use crate::layout::{Tiles, tile_extent};
use crate::memory::{CACHE_LINE, Span};
use crate::pattern::Patch;
use crate::timer::{Activity, Timer};
use crate::transport::{Context, Exchange, Lease, Staging};
use crate::tune::{Choices, Timeable};
use crate::{Error, Layout, Report, Result};

pub(super) struct Program {
    /// Before all that it uses, so that it is dropped first.
    run: Option<Run>,
    /// Forward and, unless there is no way back, in reverse.
    legs: Vec<Leg>,
    pub staging: Staging,
    work: Work,
    saving: Timer,
    pub layouts: [Layout; 2],
    pub no_reverse: Option<Error>,
}

struct Leg {
    exchange: Exchange,
    /// The block that stays on this rank.
    own: Option<Tiles>,
}

struct Run {
    direction: usize,
    lease: Lease,
    own_tiles_done: usize,
}

impl Program {
    /// Collective.
    pub fn bind(
        context: &Context,
        problem: &Problem,
        geometry: &Geometry,
        choices: &Choices,
    ) -> Result<Program> {
        let Context { comm, settings, .. } = *context;
        let Problem { element_bytes, fields, .. } = *problem;
        let layouts = geometry.layouts.clone();
        let bytes = layouts[0].len().max(layouts[1].len()).checked_mul(element_bytes * fields);
        let bytes = comm.agree(addressable(bytes, problem))?;
        let own = layouts[0].region().intersect(layouts[1].region()).map(|own| {
            let orders = geometry.holdings.each_ref().map(|side| side.orders[comm.rank()]);
            // With no messages to look at, the copier may as well have it all.
            let volume = if comm.size() == 1 { usize::MAX } else { problem.points_per_round() };
            own.tiles(&tile_extent(&own.count, &orders, 1, volume), &orders[0])
        });
        let leg = |direction: usize| {
            let mode = choices.modes[0][direction];
            let cargo = problem.cargo(geometry, direction, mode)?;
            Ok(Leg { exchange: Exchange::bind(context, cargo, mode)?, own })
        };
        let directions = if geometry.no_reverse.is_some() { 1 } else { 2 };
        let legs = (0..directions).map(leg).collect::<Result<Vec<_>>>()?;
        let exchanges: Vec<_> = legs.iter().map(|leg| &leg.exchange).collect();
        let spare = if problem.in_place { bytes.next_multiple_of(CACHE_LINE) } else { 0 };
        let staging = Staging::new(context, &exchanges, spare)?;
        let kernels = Kernels { simd: settings.simd, tile_bytes: choices.tile_bytes };
        let copier = Copier::new(kernels, element_bytes, bytes, settings.threads);
        let copier =
            comm.agree(copier.and_then(|c| comm.team().lock().grow(c.threads()).map(|()| c)))?;
        let arrays = [(); 2].map(|()| Vec::with_capacity(fields));
        Ok(Program {
            run: None,
            legs,
            staging,
            work: Work { comm: comm.clone(), copier, element_bytes, fields, arrays },
            saving: Timer::new(Activity::Copy, settings.time_stages),
            layouts,
            no_reverse: geometry.no_reverse.clone(),
        })
    }

    /// Begins a run. Collective.
    ///
    /// # Safety
    /// The arrays stay valid, the source unchanged and the target untouched, until `advance`
    /// returns true or the run is abandoned.
    pub unsafe fn begin(&mut self, direction: usize, arrays: Arrays) -> Result<()> {
        self.work.comm.clone().collectively(|| {
            let in_place = self
                .work
                .enter([direction, 1 - direction].map(|side| &self.layouts[side]), arrays)?;
            let mut lease = self.staging.lease(in_place.map_or(0, |source| source.len()))?;
            if let Some(source) = in_place {
                // SAFETY: as promised, and the lease holds the spare part.
                self.saving.time(|| unsafe { self.work.save(source, lease.spare()) });
            }
            let [from, to] = &self.work.arrays;
            self.legs[direction].exchange.open(&mut lease, [from, to])?;
            self.run = Some(Run { direction, lease, own_tiles_done: 0 });
            Ok(())
        })
    }

    /// Does what can be done without waiting, and returns whether the run is over. An error
    /// abandons the run.
    pub fn advance(&mut self) -> Result<bool> {
        self.drive(|advance| advance())
    }

    /// Waits until the run is over.
    pub fn complete(&mut self) -> Result<()> {
        let comm = self.work.comm.clone();
        self.drive(|advance| comm.wait(advance).map(|()| true)).map(drop)
    }

    fn drive(
        &mut self,
        how: impl FnOnce(&mut dyn FnMut() -> Result<bool>) -> Result<bool>,
    ) -> Result<bool> {
        // Held here, the run is abandoned by a panic too.
        let Some(mut run) = self.run.take() else {
            return Ok(true);
        };
        let Leg { exchange, own } = &mut self.legs[run.direction];
        let patches = [run.direction, 1 - run.direction].map(|side| Patch::of(&self.layouts[side]));
        let mut ends =
            Copies { work: &self.work, patches, own, own_tiles_done: &mut run.own_tiles_done };
        let comm = &self.work.comm;
        let is_over = exchange.timed(|exchange| {
            // SAFETY: as promised to `begin`; the lease is dropped here if this fails.
            let is_over = how(&mut || unsafe { exchange.advance(&mut ends) })?;
            if is_over { Ok(true) } else { comm.check().map(|()| false) }
        });
        if is_over.map_err(|error| comm.poison(error))? {
            exchange.release();
            run.lease.end();
        } else {
            self.run = Some(run);
        }
        Ok(self.run.is_none())
    }

    /// Gives up the run, if one is under way.
    pub fn abandon(&mut self) {
        self.run = None;
    }

    pub fn threads(&self) -> usize {
        self.work.copier.threads()
    }

    pub fn workspace_bytes(&self) -> usize {
        let own: usize = self.legs.iter().map(|leg| leg.exchange.own_bytes()).sum();
        own + self.staging.bytes() + self.work.copier.bytes()
    }

    pub fn exchange(&self, direction: usize) -> Option<&Exchange> {
        self.legs.get(direction).map(|leg| &leg.exchange)
    }

    /// Adds its exchanges and their times.
    pub fn fill(&self, report: &mut Report) {
        for (leg, name) in self.legs.iter().zip(["forward", "reverse"]) {
            report.exchanges.push(leg.exchange.report(name.into()));
            let times =
                leg.exchange.times().map(|(stage, time)| (format!("{name}: {stage}"), time));
            report.stage_times.extend(times);
        }
        report.stage_times.push(("in place: save the source".into(), self.saving.total()));
        report.stage_times.retain(|(_, time)| !time.is_zero());
    }
}

/// Staging is at most a few times the array, and its size must not overflow either.
fn addressable(bytes: Option<usize>, problem: &Problem) -> Result<usize> {
    let (fields, size) = (problem.fields, problem.element_bytes);
    let bytes = bytes.filter(|&bytes| bytes < isize::MAX as usize / 8);
    require!(
        bytes.is_some(),
        "{fields} fields of {size} bytes a point are too many bytes to index"
    );
    Ok(bytes.unwrap_or_default())
}

impl Timeable for Program {
    fn array_bytes(&self) -> [usize; 2] {
        self.layouts
            .each_ref()
            .map(|layout| layout.len() * self.work.fields * self.work.element_bytes)
    }

    fn directions(&self) -> usize {
        self.legs.len()
    }

    fn crosses_ranks(&self, _: usize) -> bool {
        self.legs[0].exchange.crosses_ranks()
    }

    unsafe fn run_on(&mut self, direction: usize, arrays: [Span; 2]) -> Result<()> {
        // SAFETY: as promised.
        unsafe {
            self.begin(direction, Arrays::Stacked([arrays[direction], arrays[1 - direction]]))
        }?;
        self.complete()
    }
}
