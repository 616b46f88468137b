//! The arguments of a Poisson solver, checked alike on every rank.

use std::hash::Hasher;
use std::marker::PhantomData;

use fnv::FnvHasher;
use gridloom_base::choices;

use super::equation::Equation;
use super::{Poisson, PoissonPlan};
use crate::error::require;
use crate::floats::masked;
use crate::layout::{AxisList, AxisNumber, ByAxis, Index, checked_shape, comparable};
use crate::ops::common::{Common, common_arguments};
use crate::ops::fft::checked_lengths;
use crate::options::given;
use crate::{Dtype, Layout, Result, Sample};

choices! {
    /// The homogeneous conditions at the two ends of an axis.
    pub enum Boundary("boundary") {
        /// The axis wraps round.
        #[default]
        Periodic = "periodic",
        /// The solution is zero on both walls.
        Dirichlet = "dirichlet",
        /// The solution's slope is zero on both walls.
        Neumann = "neumann",
        /// Dirichlet at the low wall, and Neumann at the high one.
        DirichletNeumann = "dirichlet-neumann",
        /// Neumann at the low wall, and Dirichlet at the high one.
        NeumannDirichlet = "neumann-dirichlet",
        /// No walls: the source is zero outside the box. All axes must be free, or none.
        Free = "free",
    }
}

choices! {
    /// How second derivatives are approximated.
    pub enum Stencil("stencil") {
        /// Exactly for each mode.
        #[default]
        Spectral = "spectral",
        /// By second-order finite volumes, with a mirrored ghost cell at a wall.
        Differences = "differences",
    }
}

/// The arguments of a [`Poisson`] solver, from [`Poisson::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct PoissonBuilder<T: Sample> {
    arguments: PoissonArguments,
    sample: PhantomData<T>,
}

/// The arguments of a solver, with its element type as a value. [`PoissonBuilder`] explains each.
#[derive(Debug, Clone)]
pub(crate) struct PoissonArguments {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub common: Common,
    pub lengths: Option<Vec<f64>>,
    pub boundaries: Option<Vec<Boundary>>,
    pub stencil: Stencil,
    pub faces: Option<(usize, Vec<f64>)>,
    pub shift: f64,
    pub layout: Option<Layout>,
    pub grid: Option<Vec<usize>>,
    pub order: Option<Vec<usize>>,
}

impl<T: Sample> PoissonBuilder<T> {
    pub(super) fn new(shape: &[usize]) -> Self {
        PoissonBuilder { arguments: PoissonArguments::new(shape, T::DTYPE), sample: PhantomData }
    }

    common_arguments!(arguments.common);

    /// The box's length along each axis. That of a stretched axis comes from its faces. Default: 2π.
    pub fn lengths(mut self, lengths: &[f64]) -> Self {
        self.arguments.lengths = Some(lengths.to_vec());
        self
    }

    /// The conditions along each axis. Default: [`Boundary::Periodic`] along all.
    pub fn boundaries(mut self, boundaries: &[Boundary]) -> Self {
        self.arguments.boundaries = Some(boundaries.to_vec());
        self
    }

    /// How second derivatives are approximated. Default: [`Stencil::Spectral`].
    pub fn stencil(mut self, stencil: Stencil) -> Self {
        self.arguments.stencil = stencil;
        self
    }

    /// Stretches one axis between walls: its n cells have these n + 1 increasing face positions. It
    /// needs [`Stencil::Differences`].
    pub fn faces(mut self, axis: usize, positions: &[f64]) -> Self {
        self.arguments.faces = Some((axis, positions.to_vec()));
        self
    }

    /// The shift, which must not be negative with `faces` or in free space. Default: 0.
    pub fn shift(mut self, shift: f64) -> Self {
        self.arguments.shift = shift;
        self
    }

    /// This rank's own layout of f and of p, in place of `grid` and `order`. The ranks' boxes must hold
    /// each cell once.
    pub fn layout(mut self, layout: &Layout) -> Self {
        self.arguments.layout = Some(layout.clone());
        self
    }

    /// The ranks along the leading axes. Default: the slabs or pencils that look cheapest.
    pub fn grid(mut self, grid: &[usize]) -> Self {
        self.arguments.grid = Some(grid.to_vec());
        self
    }

    /// The axes from slowest to fastest in memory. Default: C order.
    pub fn order(mut self, order: &[usize]) -> Self {
        self.arguments.order = Some(order.to_vec());
        self
    }

    /// Makes the plan. Collective: it fails on all ranks or on none.
    pub fn build(self) -> Result<Poisson<T>> {
        Ok(Poisson { inner: self.arguments.build()?, sample: PhantomData })
    }
}

impl PoissonArguments {
    pub fn new(shape: &[usize], dtype: Dtype) -> PoissonArguments {
        PoissonArguments {
            shape: shape.to_vec(),
            dtype,
            common: Common::default(),
            lengths: None,
            boundaries: None,
            stencil: Stencil::default(),
            faces: None,
            shift: 0.0,
            layout: None,
            grid: None,
            order: None,
        }
    }

    /// Collective.
    pub fn build(&self) -> Result<PoissonPlan> {
        masked(|| {
            let agreed = self.common.agree(&comparable(|| self.listed()))?;
            PoissonPlan::new(self, agreed, self.equation()?)
        })
    }

    /// The arguments that the ranks compare.
    fn listed(&self) -> [(&'static str, String); 11] {
        let axes = self.shape.len();
        let faces = self.faces.as_ref().map_or("unset".into(), |(axis, positions)| {
            let (mut hasher, number) = (FnvHasher::default(), AxisNumber { axis: *axis, axes });
            positions.iter().for_each(|position| hasher.write_u64((position + 0.0).to_bits()));
            let (count, checksum) = (positions.len(), hasher.finish());
            format!("{count} positions along axis {number:?} with the checksum {checksum:x}")
        });
        let boundaries = self
            .boundaries
            .as_deref()
            .map(|all| Vec::from_iter(all.iter().map(Boundary::to_string)));
        [
            ("the operation", "a Poisson solver".into()),
            ("shape", format!("{:?}", ByAxis(&self.shape))),
            ("dtype", self.dtype.to_string()),
            ("lengths", given(&self.lengths.as_deref().map(ByAxis))),
            ("boundaries", given(&boundaries.as_deref().map(ByAxis))),
            ("stencil", self.stencil.to_string()),
            ("faces", faces),
            ("shift", (self.shift + 0.0).to_string()),
            ("the layout's shape", given(&self.layout.as_ref().map(|it| ByAxis(it.shape())))),
            ("grid", given(&self.grid.as_deref().map(ByAxis))),
            ("order", given(&self.order.as_deref().map(|list| AxisList { list, axes }))),
        ]
    }

    fn equation(&self) -> Result<Equation> {
        let shape = checked_shape(&self.shape)?;
        let (axes, shown) = (shape.len(), ByAxis(&shape));
        require!(
            !shape.contains(&0),
            "each axis needs at least one cell, but the shape is {shown:?}"
        );
        let boundaries = self.boundaries.clone().unwrap_or(vec![Boundary::Periodic; axes]);
        require!(
            boundaries.len() == axes,
            "{} boundaries are given for {axes} axes",
            boundaries.len()
        );
        if boundaries.contains(&Boundary::Free) {
            let is_all = boundaries.iter().all(|&it| it == Boundary::Free);
            require!(is_all, "either all boundaries must be free, or none");
            require!((2..=3).contains(&axes), "free space must have 2 or 3 axes, not {axes}");
            require!(self.stencil == Stencil::Spectral, "free space needs the stencil spectral");
        }
        if let Some(layout) = &self.layout {
            let theirs = ByAxis(layout.shape());
            require!(
                layout.shape() == &shape[..],
                "the layout has shape {theirs:?}, but must have {shown:?}"
            );
            let has_no_grid = self.grid.is_none() && self.order.is_none();
            require!(has_no_grid, "grid and order cannot be given together with a layout");
        }
        self.check_faces(&boundaries)?;
        let lengths = checked_lengths(self.lengths.as_deref(), axes)?;
        let (stencil, faces) = (self.stencil, self.faces.clone());
        let equation = Equation { shape, lengths, boundaries, stencil, faces };
        equation.check_shift(self.shift).map(|()| equation)
    }

    fn check_faces(&self, boundaries: &[Boundary]) -> Result<()> {
        let Some((axis, faces)) = &self.faces else { return Ok(()) };
        let (axis, axes) = (*axis, self.shape.len());
        let number = AxisNumber { axis, axes };
        require!(axis < axes, "faces are given for axis {number:?}, but there are {axes} axes");
        require!(self.stencil == Stencil::Differences, "faces need the stencil differences");
        require!(
            boundaries[axis] != Boundary::Periodic,
            "axis {number:?} is periodic, but faces need an axis between walls"
        );
        require!(
            faces.len() == self.shape[axis] + 1,
            "axis {number:?} has {} cells, so it needs {} faces, not {}",
            self.shape[axis],
            self.shape[axis] + 1,
            faces.len()
        );
        for (index, pair) in faces.windows(2).enumerate() {
            require!(
                pair[0] < pair[1] && (pair[1] - pair[0]).is_normal(),
                "faces must be finite and increase, but face {:?} is at {} and face {:?} at {}",
                Index(index),
                pair[0],
                Index(index + 1),
                pair[1]
            );
        }
        Ok(())
    }
}
