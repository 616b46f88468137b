//! Runs and starts plans on Fortran's arrays, through contiguous copies where sections need them.

use std::ffi::c_int;

use gridloom::untyped::{Action, Call, Memory, Plan, Side};
use gridloom::{Device, Result};

use super::argument::Argument;
use super::extents::{has_room, placement, placement_of_values};
use super::section::{Placement, Section};
use crate::boundary::{List, guard_unmasked, invalid, next_call_is_from_fortran};
use crate::handles::Handle;
use crate::runs::{action, ghost_sides};

/// The values of `form` in `fortran/c.f90`. Any other value marks a call such as
/// `gridloom_forward`.
const RUN_ON_LISTS: c_int = 1;
const START_ON_LISTS: c_int = 2;

/// The arguments of a run. An array's `number` counts through `from` and then through `to`.
struct FortranRun<'a> {
    action: Action,
    components: usize,
    form: c_int,
    from: &'a [Section],
    to: &'a [Section],
}

impl<'a> FortranRun<'a> {
    fn is_written(&self, number: usize) -> bool {
        number >= self.from.len()
    }

    fn section(&self, number: usize) -> &'a Section {
        self.from.get(number).unwrap_or_else(|| &self.to[number - self.from.len()])
    }

    /// Returns the side of the plan that an array is on.
    fn side(&self, number: usize) -> Side {
        self.action.sides()[usize::from(self.is_written(number))]
    }

    /// Returns the name that the Fortran module gives an array, for error messages.
    fn name(&self, number: usize) -> String {
        match (self.form, self.action) {
            (RUN_ON_LISTS | START_ON_LISTS, _) => match number.checked_sub(self.from.len()) {
                Some(field) => format!("to({})", field + 1),
                None => format!("from({})", number + 1),
            },
            (_, Action::Forward | Action::Backward) => {
                if self.side(number) == Side::Input { "input" } else { "output" }.into()
            }
            (_, Action::Transpose(..)) => {
                if self.is_written(number) { "to" } else { "from" }.into()
            }
            (_, Action::Update(_) | Action::Accumulate(_)) => "array".into(),
            (_, Action::Apply(_)) => "values".into(),
        }
    }

    fn placement(&self, plan: &Plan, number: usize) -> Result<Placement> {
        let (array, name) = (self.section(number), &|| self.name(number));
        if let Ok(gather_scatter) = plan.gather_scatter() {
            return placement_of_values(name, array, gather_scatter.flags().len(), self.components);
        }
        let (layout, _) = plan.layout(self.side(number))?;
        let (opposite, _) =
            plan.layout(self.action.sides()[usize::from(!self.is_written(number))])?;
        let may_lack_ghosts = !self.from.is_empty();
        placement(name, array, layout, may_lack_ghosts).or_else(|refusal| {
            // One array that is given for both sides cannot have the extents of both.
            let fits = self.in_place_partner(number).is_some_and(|other| {
                let is_same = (array.dtype, array.extents()) == (other.dtype, other.extents());
                layout.is_empty() || has_room(array, layout) || is_same && has_room(array, opposite)
            });
            if fits { Ok(array.packed()) } else { Err(refusal) }
        })
    }

    /// Returns the same field's array on the other side, if the two are run in place.
    fn in_place_partner(&self, number: usize) -> Option<&Section> {
        let own = self.section(number);
        let other = match number.checked_sub(self.from.len()) {
            Some(field) => self.from.get(field)?,
            None => self.to.get(number)?,
        };
        let is_shared = own.address() == other.address() && own.len > 0 && other.len > 0;
        (is_shared && own.is_contiguous() && other.is_contiguous()).then_some(other)
    }

    fn needs_copy(&self, arguments: &[Argument], number: usize) -> bool {
        let Some(own) = arguments[number].enclosing_range() else { return true };
        // The library would take an interior's ghosts for part of the array, and so for an overlap.
        let overlaps = |other: usize| {
            let theirs = arguments[other].enclosing_range().unwrap_or_default();
            other != number
                && self.is_written(number.max(other))
                && own.start.max(theirs.start) < own.end.min(theirs.end)
        };
        arguments[number].is_interior() && (0..arguments.len()).any(overlaps)
    }

    fn require_copyable(&self, plan: &Plan, number: usize) -> Result<()> {
        let own = self.section(number);
        let is_own = |other: &&Section| other.address() == own.address() && other.len > 0;
        let reason = if self.form == START_ON_LISTS {
            "and a start cannot copy it; use gridloom_run, or a contiguous array"
        } else if plan.device() != Device::Cpu {
            "and a plan on a GPU cannot copy it"
        } else if self.is_written(number) && self.to.iter().filter(is_own).count() > 1 {
            "and overlaps another array that the run writes"
        } else {
            return Ok(());
        };
        let name = self.name(number);
        Err(invalid(format!("{name} is not contiguous as the plan's layout is, {reason}")))
    }

    /// Checks every array, and copies those that the library cannot use where they lie.
    fn arguments(&self, plan: &Plan) -> Result<Vec<Argument<'a>>> {
        plan.require_action(self.action)?;
        let numbers = 0..self.from.len() + self.to.len();
        let checked =
            |number| Ok(Argument::new(self.section(number), self.placement(plan, number)?));
        let mut arguments = numbers.clone().map(checked).collect::<Result<Vec<_>>>()?;
        for number in numbers {
            if self.needs_copy(&arguments, number) {
                self.require_copyable(plan, number)?;
                // A run writes all of its output but the ghosts, which must come back unchanged.
                let is_overwritten = self.is_written(number)
                    && !self.from.is_empty()
                    && (arguments[number].is_interior() || self.layout_is_dense(plan, number));
                arguments[number].make_copy(&self.name(number), !is_overwritten)?;
            }
        }
        Ok(arguments)
    }

    /// Tells whether an array's layout has neither ghosts nor padding.
    fn layout_is_dense(&self, plan: &Plan, number: usize) -> bool {
        let layout = plan.layout(self.side(number));
        layout.is_ok_and(|(layout, _)| layout.len() == layout.count().iter().product::<usize>())
    }
}

pub fn checked_components(components: c_int) -> Result<usize> {
    usize::try_from(components).map_err(|_| invalid(format!("components cannot be {components}")))
}

/// Runs or starts a plan. Unless `sides` is null, it has a low and a high switch for each of `axes`, with
/// the slowest axis first.
#[unsafe(no_mangle)]
extern "C" fn gridloom_run_for_fortran(
    plan: Handle<Plan>,
    form: c_int,
    code: c_int,
    components: c_int,
    axes: usize,
    sides: List<c_int>,
    from_count: usize,
    from: List<Section>,
    to_count: usize,
    to: List<Section>,
) -> c_int {
    let prepare = |plan: &Plan| -> Result<_> {
        let components = checked_components(components)?;
        let chosen = || {
            let pairs = sides.get("the sides", 2 * axes)?.chunks(2);
            ghost_sides(plan, &pairs.map(|pair| (pair[0] != 0, pair[1] != 0)).collect::<Vec<_>>())
        };
        let action = action(code, components, (!sides.is_null()).then(chosen).transpose()?)?;
        let sources = if action.has_sources() { from_count } else { 0 };
        let (from, to) = (from.get("from", sources)?, to.get("to", to_count)?);
        let mut arguments = FortranRun { action, components, form, from, to }.arguments(plan)?;
        // A plan that takes records has the same element on both sides.
        let element = plan.layout(Side::Input).ok().map(|(_, element)| element);
        let memories =
            arguments.iter_mut().map(|argument| argument.contiguous().memory_for(element));
        let memories = memories.collect::<Result<Vec<Memory>>>()?;
        Ok((action, sources, arguments, memories))
    };
    next_call_is_from_fortran();
    guard_unmasked(|| {
        plan.with(|plan| {
            let (action, sources, mut arguments, memories) =
                prepare(plan).map_err(|reason| plan.refuse(reason))?;
            let ((from, to), is_start) = (memories.split_at(sources), form == START_ON_LISTS);
            // SAFETY: the copies outlive a run, and a start has none. The Fortran module requires
            // the caller to leave the other arrays to the run until its finish.
            unsafe { plan.run(&Call { action, from, to, may_be_stacked: true, is_start }) }?;
            // SAFETY: these are the arrays that the caller gave to be written.
            arguments[sources..].iter_mut().for_each(|argument| unsafe { argument.write_back() });
            Ok(())
        })
    })
}
