//! A round trip's plan without its element type, and the methods that all typed ones have.

use std::fmt;
use std::sync::Arc;

use gridloom_kernels::map::{Function, Map};

use crate::error::require;
use crate::exec::{ArraySpec, Plan, Run, RunArrays};
use crate::ops::common::Agreed;
use crate::ops::fft::{FftPlan, MakeMap, MappedTrip, RoundTrip};
use crate::tune::{self, Tuned};
use crate::{Direction, Dtype, Layout, Result};

pub(crate) struct MapPlan {
    pub plan: Plan,
    /// One field of the source, and of the target.
    array: ArraySpec,
    pub dtype: Dtype,
    /// The fields of the source, and those of the target.
    pub fields: [usize; 2],
    /// The heading and the recipe.
    description: String,
}

/// A round trip on which the ranks have agreed, before it has its map.
pub(super) struct AgreedTrip {
    pub agreed: Agreed,
    pub trip: RoundTrip,
    pub fields: [usize; 2],
    pub heading: String,
}

impl AgreedTrip {
    /// Compares a plan that is made from `fft` between the ranks. `operation` names it, and `own` has its
    /// further arguments. Collective.
    pub fn of_fft(
        fft: &FftPlan,
        trip: RoundTrip,
        operation: &str,
        fields: [usize; 2],
        own: &[(&str, String)],
    ) -> Result<AgreedTrip> {
        let common = [
            ("the operation", operation.into()),
            ("the FFT", format!("plan {}", fft.number)),
            ("the number of inputs", fields[0].to_string()),
            ("the number of outputs", fields[1].to_string()),
        ];
        let agreed = fft.common.agree(&[&common, own].concat())?;
        let (device, theirs) = (agreed.settings.device, fft.plan.backend.device());
        require!(device == theirs, "the device is now {device}, but the FFT's is {theirs}");
        fields.iter().try_for_each(|&count| trip.check_fields(count))?;
        let heading = format!(
            "{operation} from {} to {} fields, by an {}",
            fields[0],
            fields[1],
            fft.heading()
        );
        Ok(AgreedTrip { agreed, trip, fields, heading })
    }

    /// A map of this round trip's type and fields.
    pub fn map(&self, function: Function) -> Arc<Map> {
        let [inputs, outputs] = self.fields;
        Map { dtype: self.trip.dtypes()[1], inputs, outputs, function }.into()
    }

    pub fn with_map<'a>(&'a self, make_map: MakeMap<'a>) -> MappedTrip<'a> {
        MappedTrip { trip: &self.trip, heading: &self.heading, make_map }
    }

    /// Makes the plan with the choices of `fft`, so that no map runs on the tuner's data. Collective.
    pub fn like(&self, fft: &FftPlan, make_map: MakeMap) -> Result<MapPlan> {
        let program = tune::rebind(&self.with_map(make_map), &self.agreed.context(), &fft.choices)?;
        Ok(self.plan(Tuned { program, choices: fft.choices.clone(), report: Default::default() }))
    }

    pub fn plan(&self, Tuned { program, choices, report }: Tuned) -> MapPlan {
        let AgreedTrip { agreed, trip, fields, heading } = self;
        MapPlan {
            plan: agreed.plan(program, report, || heading.clone()),
            array: trip.array(&choices.grid, agreed.comm.rank()),
            dtype: trip.dtypes()[0],
            fields: *fields,
            description: format!("{heading}{}", trip.describe(&choices.grid)),
        }
    }
}

impl MapPlan {
    pub fn layout(&self) -> &Layout {
        &self.array.layout
    }
}

impl fmt::Display for MapPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.description, self.plan.describe_resources())
    }
}

/// The public methods of a type for arrays of `T`, whose [`MapPlan`] is at this path. The two names are
/// those of its run, and of its run in place.
macro_rules! map_methods {
    ($($field:ident).+, $run:ident, $run_in_place:ident) => {
        /// This rank's part of each field that a run reads or writes.
        pub fn layout(&self) -> &$crate::Layout {
            self.$($field).+.layout()
        }

        /// Runs the plan. `source` holds its inputs one after another, and `target` gets its outputs.
        /// Ghosts and padding are left alone. Collective.
        ///
        /// A slice of the wrong length is an error here and, if there are other ranks, poisons the
        /// communicator.
        pub fn $run(
            &mut self,
            source: &(impl $crate::Elements<T> + ?Sized),
            target: &mut (impl $crate::ElementsMut<T> + ?Sized),
        ) -> $crate::Result<()> {
            self.$($field).+.plan.run($crate::ops::solvers::plan::forward($crate::exec::RunArrays::stacked(source, target)))
        }

        /// Runs the plan with both its inputs and its outputs at the start of `array`. Collective.
        pub fn $run_in_place(
            &mut self,
            array: &mut (impl $crate::ElementsMut<T> + ?Sized),
        ) -> $crate::Result<()> {
            let arrays = $crate::exec::RunArrays::InPlace($crate::exec::Writable::new(array));
            self.$($field).+.plan.run($crate::ops::solvers::plan::forward(arrays))
        }

        /// Starts a run, calls `work` while the data travels, and finishes the run. `work` should call
        /// [`test`](Self::test) now and then, which also runs the passes whose data has arrived.
        pub fn overlap<R>(
            &mut self,
            source: &(impl $crate::Elements<T> + ?Sized),
            target: &mut (impl $crate::ElementsMut<T> + ?Sized),
            work: impl FnOnce(&Self) -> $crate::Result<R>,
        ) -> $crate::Result<R> {
            let run = $crate::ops::solvers::plan::forward($crate::exec::RunArrays::stacked(source, target));
            self.$($field).+.plan.overlap(run, || work(self))
        }

        /// Starts a run on arrays that the returned value owns until it is finished. Collective.
        pub fn start<A, B>(&mut self, source: A, target: B) -> $crate::Started<(A, B)>
        where
            A: $crate::Elements<T> + 'static,
            B: $crate::ElementsMut<T> + 'static,
        {
            self.$($field).+.plan.start_owned((source, target), |(source, target)| {
                Ok($crate::ops::solvers::plan::forward($crate::exec::RunArrays::stacked(&*source, target)))
            })
        }

        /// Starts a run that [`finish`](Self::finish) ends.
        ///
        /// # Safety
        /// Until then, or until `self` is dropped, both arrays stay valid and apart, nothing changes
        /// the source, and nothing else uses the target.
        pub unsafe fn start_raw(&mut self, source: *const [T], target: *mut [T]) -> $crate::Result<()> {
            let [source, target] = [source, target.cast_const()].map($crate::memory::Span::of_raw);
            // SAFETY: the caller leaves both arrays to the run until its finish.
            unsafe {
                let arrays = $crate::exec::RunArrays::stacked_raw(source, target);
                self.$($field).+.plan.start_raw($crate::ops::solvers::plan::forward(arrays))
            }
        }

        $crate::exec::plan_methods!($($field).+.plan);
    };
}
pub(super) use map_methods;

/// The methods of a type whose [`MapPlan`] is its `inner`, and may have several fields.
macro_rules! several_fields {
    () => {
        /// The number of fields that a run reads.
        pub fn inputs(&self) -> usize {
            self.inner.fields[0]
        }

        /// The number of fields that a run writes.
        pub fn outputs(&self) -> usize {
            self.inner.fields[1]
        }

        /// As [`apply`](Self::apply), with an array for each field.
        pub fn apply_fields(
            &mut self,
            sources: &[&(impl $crate::Elements<T> + ?Sized)],
            targets: &mut [&mut (impl $crate::ElementsMut<T> + ?Sized)],
        ) -> $crate::Result<()> {
            use $crate::exec::{Fields, Readable, RunArrays, Writable};
            let sources = Fields::Separate(&mut sources.iter().map(|field| Readable::new(*field)));
            let targets = Fields::Separate(&mut targets.iter_mut().map(|it| Writable::new(*it)));
            self.inner
                .plan
                .run($crate::ops::solvers::plan::forward(RunArrays::Apart(sources, targets)))
        }

        $crate::ops::solvers::plan::map_methods!(inner, apply, apply_in_place);
    };
}
pub(super) use several_fields;

/// A round trip has no way back, so every run is a forward one.
pub(super) fn forward(arrays: RunArrays<'_>) -> Run<'_> {
    Run::new(Direction::Forward, arrays)
}
