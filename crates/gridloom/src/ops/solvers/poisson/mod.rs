//! Poisson's equation on cell centres. `arguments` checks what the caller gives, `equation` turns that
//! into transforms and a map, and `plan` holds the result.

mod arguments;
mod equation;
mod plan;

use std::marker::PhantomData;

pub(crate) use arguments::PoissonArguments;
pub use arguments::{Boundary, PoissonBuilder, Stencil};
pub(crate) use plan::PoissonPlan;

use super::plan::map_methods;
use crate::{Result, Sample};

/// A plan that solves (∇² − shift) p = f for values of `T` at the centres of a box's cells.
///
/// Where the problem is singular, the mean of f is ignored and p has mean zero.
///
/// ```
/// use gridloom::{Boundary, Communicator, Poisson};
/// use std::f64::consts::PI;
///
/// let builder = Poisson::<f64>::builder(&[8, 16]).lengths(&[1.0, PI]);
/// let builder = builder.boundaries(&[Boundary::Periodic, Boundary::Dirichlet]);
/// let mut poisson = builder.comm(&Communicator::world()?).build()?;
///
/// let (layout, step) = (poisson.layout().clone(), PI / 16.0);
/// let f = layout.tabulate(|at| (3.0 * step * ((layout.start()[1] + at[1]) as f64 + 0.5)).sin())?;
/// let mut p = layout.zeros()?;
/// poisson.solve(&f, &mut p)?;
/// assert!(p.iter().zip(f).all(|(p, f)| (p + f / 9.0).abs() < 1e-15));
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Poisson<T: Sample> {
    inner: PoissonPlan,
    sample: PhantomData<T>,
}

impl<T: Sample> Poisson<T> {
    /// Begins a plan for a box with this many cells along each axis, slowest axis first.
    pub fn builder(shape: &[usize]) -> PoissonBuilder<T> {
        PoissonBuilder::new(shape)
    }

    /// The shift of the next solve.
    pub fn shift(&self) -> f64 {
        self.inner.shift()
    }

    /// Changes the shift for later solves. In free space this takes as long as making the plan.
    /// Collective: it fails on all ranks or on none.
    pub fn set_shift(&mut self, shift: f64) -> Result<()> {
        self.inner.set_shift(shift)
    }

    map_methods!(inner.map, solve, solve_in_place);
}

/// The recipe and the report, for people to read.
impl<T: Sample> std::fmt::Display for Poisson<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.map.fmt(f)
    }
}

/// The recipe and the report, followed by this rank's steps.
impl<T: Sample> std::fmt::Debug for Poisson<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}{}", self.inner.map.plan.describe_steps())
    }
}
