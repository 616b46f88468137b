//! The arguments of a redistribution, checked alike on every rank.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::copies::Copies;
use super::geometry::{Geometry, Pencils};
use super::problem::{Problem, Sides};
use super::{Facts, Redistribute};
use crate::element::type_name_of;
use crate::error::require;
use crate::layout::{AxisNumber, ByAxis, comparable};
use crate::ops::common::{Common, common_arguments};
use crate::ops::flight::{Handle, checked_fields};
use crate::ops::reshape::Reshape;
use crate::options::given;
use crate::tune::{self, Tuned};
use crate::{Compression, Dtype, Layout, Result, Sample};

/// The arguments of a [`Redistribute`], from [`Redistribute::builder`] or
/// [`Redistribute::transpose`].
///
/// ```
/// let mut plan = gridloom::Redistribute::<u8>::transpose(&[2, 3], 1, 0).in_place().build()?;
/// let mut matrix = [1, 2, 3, 4, 5, 6];
/// plan.run_in_place(&mut matrix)?;
/// assert_eq!(matrix, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RedistributeBuilder<T: Pod> {
    arguments: Arguments,
    element: PhantomData<T>,
}

#[derive(Debug, Clone)]
struct Arguments {
    common: Common,
    ends: Given,
    grid: Option<Vec<usize>>,
    element_bytes: usize,
    element_type: &'static str,
    fields: usize,
    in_place: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Given {
    Layouts(Box<[Layout; 2]>),
    Pencils { shape: Vec<usize>, axes: [usize; 2] },
}

impl<T: Pod> RedistributeBuilder<T> {
    pub(super) fn new(ends: Given) -> Self {
        let (common, element_bytes) = (Common::default(), size_of::<T>());
        let arguments = Arguments {
            common,
            ends,
            grid: None,
            element_bytes,
            element_type: type_name_of::<T>(),
            fields: 1,
            in_place: false,
        };
        RedistributeBuilder { arguments, element: PhantomData }
    }

    /// For a plan that is only run on spans.
    pub(crate) fn of_elements(mut self, bytes: usize, how: Option<(Compression, Dtype)>) -> Self {
        (self.arguments.element_bytes, self.arguments.common.compression) = (bytes, how);
        self
    }

    common_arguments!(arguments.common);

    /// For a [`transpose`](Redistribute::transpose): the ranks along each axis that a pencil
    /// splits, in the order of the axes. Default: the plan's choice.
    pub fn grid(mut self, grid: &[usize]) -> Self {
        self.arguments.grid = Some(grid.to_vec());
        self
    }

    /// How many arrays of these layouts each run moves, in the same messages. Default: one.
    pub fn fields(mut self, fields: usize) -> Self {
        self.arguments.fields = fields;
        self
    }

    /// Reserves the workspace for [`run_in_place`](Redistribute::run_in_place) now, instead of at
    /// its first call.
    pub fn in_place(mut self) -> Self {
        self.arguments.in_place = true;
        self
    }

    /// Makes the plan. Collective: it fails on all ranks or on none.
    pub fn build(self) -> Result<Redistribute<T>> {
        let (handle, facts) = self.arguments.build()?;
        Ok(Redistribute { handle, facts: Arc::new(facts), direction: 0, element: PhantomData })
    }
}

impl<T: Sample> RedistributeBuilder<T> {
    /// Compresses what travels between ranks. Default: no compression.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.arguments.common.compression = Some((compression, T::DTYPE));
        self
    }
}

impl Arguments {
    fn build(self) -> Result<(Handle<Copies>, Facts)> {
        let element_bytes = self.element_bytes;
        let shapes = match &self.ends {
            Given::Layouts(both) => [both[0].shape(), both[1].shape()],
            Given::Pencils { shape, .. } => [&shape[..]; 2],
        };
        let operation = || match &self.ends {
            Given::Layouts(_) => "a redistribution".into(),
            Given::Pencils { shape, axes } => {
                let [from, to] = axes.map(|axis| AxisNumber { axis, axes: shape.len() });
                format!("a transpose from axis {from:?} to axis {to:?}")
            }
        };
        let agreed = self.common.agree(&comparable(|| {
            [
                ("the operation", operation()),
                ("shape", format!("{:?}", ByAxis(shapes[0]))),
                ("the target's shape", format!("{:?}", ByAxis(shapes[1]))),
                ("the element's size", format!("{element_bytes} bytes")),
                ("the element's type", self.element_type.into()),
                ("grid", given(&self.grid.as_deref().map(ByAxis))),
                ("fields", self.fields.to_string()),
                ("in_place", self.in_place.to_string()),
            ]
        }))?;
        let (comm, fields) = (&agreed.comm, self.fields);
        checked_fields(fields, element_bytes, 0)?;
        let sides = match self.ends {
            Given::Layouts(both) => {
                require!(self.grid.is_none(), "a grid cannot be given together with layouts");
                Sides::Given(Box::new(Geometry::checked(comm, *both)?))
            }
            Given::Pencils { shape, axes } => {
                let pencils = Pencils::checked(&shape, axes)?;
                let grid =
                    self.grid.map(|grid| pencils.checked_grid(&grid, comm.size())).transpose()?;
                Sides::Pencils(pencils, grid)
            }
        };
        let (compression, threads) = (self.common.compression, agreed.most_threads);
        let reshape = Reshape { element_bytes, fields, compression, threads };
        let problem = Problem { comm: comm.clone(), sides, reshape, in_place: self.in_place };
        let Tuned { program, choices, report } = tune::plan(&problem, &agreed.context())?;
        let facts = Facts {
            layouts: program.work.layouts.clone(),
            element_bytes,
            fields,
            grid: choices.grid,
            compression: compression.map(|(compression, _)| compression),
        };
        Ok((Handle::new(program, report), facts))
    }
}
