//! A Poisson solver's plan without its element type, and changing its shift.

use std::cell::RefCell;
use std::sync::Arc;

use gridloom_kernels::map::{Function, Map};

use super::PoissonArguments;
use super::equation::Equation;
use crate::Result;
use crate::floats::masked;
use crate::geometry::Patch;
use crate::ops::common::Agreed;
use crate::ops::fft::{FftArguments, MappedBox};
use crate::ops::solvers::plan::{AgreedTrip, MapPlan};
use crate::tune::{self, Choices};

pub(crate) struct PoissonPlan {
    pub map: MapPlan,
    solver: Solver,
    choices: Choices,
    shift: f64,
}

/// All that makes the map.
struct Solver {
    trip: AgreedTrip,
    equation: Equation,
    /// The map that divides by eigenvalues, which serves any box and shift. Free space has none.
    inverse: Option<Arc<Map>>,
}

impl Solver {
    /// Makes the map for `shift`. The tuner asks many times, so the latest Green's function is kept.
    fn maker(&self, shift: f64) -> impl Fn(&MappedBox) -> Result<Arc<Map>> {
        let (Solver { trip, equation, inverse }, latest) = (self, RefCell::new(None));
        move |mapped| {
            if let Some(inverse) = inverse {
                return Ok(inverse.clone());
            }
            let Patch { region, strides, .. } = mapped.layout.patch();
            let key = (region, strides, mapped.whole_axis);
            let known = latest.take().filter(|(known, _)| *known == key).map(|(_, map)| Ok(map));
            let map: Arc<Map> = trip.agreed.comm.agree(known.unwrap_or_else(|| {
                let part_bytes = trip.trip.dtypes()[1].part_size();
                let factors =
                    equation.free_space_factors(trip.trip.axes(), shift, mapped, part_bytes);
                Ok(trip.map(Function::Factors(factors?)))
            }))?;
            latest.replace(Some((key, map.clone())));
            Ok(map)
        }
    }
}

impl PoissonPlan {
    /// Collective.
    pub(super) fn new(
        arguments: &PoissonArguments,
        agreed: Agreed,
        equation: Equation,
    ) -> Result<Self> {
        let &PoissonArguments { dtype, shift, .. } = arguments;
        let kinds = equation.kinds();
        let spectrum_dtype = FftArguments::spectrum_dtype(dtype, &kinds);
        let fft = FftArguments {
            kinds: Some(kinds),
            input: arguments.layout.clone(),
            grid: arguments.grid.clone(),
            order: arguments.order.clone(),
            ..FftArguments::new(&equation.transformed_shape(), dtype, spectrum_dtype)
        };
        let (trip, warnings) =
            fft.round_trip(&agreed, &equation.shape, equation.stretched_axis())?;
        let trip = AgreedTrip { agreed, trip, fields: [1; 2], heading: equation.heading(dtype) };
        let inverse = (!equation.is_free()).then(|| equation.inverse(trip.trip.axes(), shift));
        let inverse = trip.agreed.comm.agree(inverse.transpose())?;
        let inverse = inverse.map(|it| trip.map(Function::InverseLaplacian(it)));

        let solver = Solver { trip, equation, inverse };
        let trip = &solver.trip;
        let mut tuned = tune::plan(&trip.with_map(&solver.maker(shift)), &trip.agreed.context())?;
        tuned.report.warnings.extend(warnings);
        Ok(PoissonPlan { choices: tuned.choices.clone(), map: trip.plan(tuned), solver, shift })
    }

    pub fn shift(&self) -> f64 {
        self.shift
    }

    /// Collective.
    pub fn set_shift(&mut self, shift: f64) -> Result<()> {
        let (solver @ Solver { trip, equation, inverse }, plan) = (&self.solver, &self.map.plan);
        let comm = &trip.agreed.comm;
        masked(|| {
            comm.while_doing("is changing a shift", || {
                comm.require_same(&[("shift", (shift + 0.0).to_string())])?;
                comm.agree(plan.require_idle().and(equation.check_shift(shift)))
            })?;
            match inverse.as_deref() {
                Some(Map { function: Function::InverseLaplacian(it), .. }) => it.set_shift(shift),
                _ if shift == self.shift => {}
                _ => {
                    let (maker, context) = (solver.maker(shift), trip.agreed.context());
                    plan.replace_program(tune::rebind(
                        &trip.with_map(&maker),
                        &context,
                        &self.choices,
                    )?);
                }
            }
            self.shift = shift;
            Ok(())
        })
    }
}
