//! The x, y and z pencils of a 3-d array on one process grid. Each transpose between two of them is a
//! redistribution, which is made when it is first needed.

mod builder;

use std::any::TypeId;
use std::fmt;

pub use builder::PencilsBuilder;
use bytemuck::Pod;

use super::common::Common;
use super::redistribute::{Endpoints, RedistributeArguments, RedistributePlan};
use super::variants::Variants;
use crate::element::type_name_of;
use crate::error::require;
use crate::layout::shape_text;
use crate::{Communicator, Direction, Elements, ElementsMut, Layout, Redistribute, Result};

gridloom_base::choices! {
    /// One of the three layouts of [`Pencils`], by the axis that it holds whole.
    #[derive(PartialOrd, Ord)]
    pub enum Pencil("pencil") {
        /// The first axis is whole. The grid's rows divide y, and its columns z.
        #[default]
        X = "x",
        /// The second axis is whole. The grid's rows divide x, and its columns z.
        Y = "y",
        /// The third axis is whole. The grid's rows divide x, and its columns y.
        Z = "z",
    }
}

impl Pencil {
    /// The two pencils of a transpose in the order of their axes, which the transpose shares with its
    /// reverse, and its direction between those.
    pub(crate) fn pair(from: Pencil, to: Pencil) -> Result<([Pencil; 2], Direction)> {
        require!(from != to, "a transpose needs two pencils, but both are {from}");
        let direction = if from < to { Direction::Forward } else { Direction::Backward };
        Ok(([from.min(to), from.max(to)], direction))
    }
}

/// A plan for the x, y and z pencils of a 3-d array, and for the transposes between them. All three
/// keep one memory order, and have the boxes that 2DECOMP&FFT gives each rank.
///
/// One plan serves every element type. All its transposes share a workspace, so one at a time can be
/// in flight.
///
/// ```
/// use gridloom::{Communicator, Pencil, Pencils};
///
/// let parts = Communicator::threads(2, |comm| {
///     let mut pencils = Pencils::builder(&[2, 2, 1]).grid(&[2, 1]).comm(comm).build()?;
///     let mut along_y = [0; 2];
///     pencils.transpose(Pencil::X, Pencil::Y, &[[0, 10], [1, 11]][comm.rank()], &mut along_y)?;
///     gridloom::Result::Ok(along_y)
/// })?;
/// assert_eq!(parts, [Ok([0, 1]), Ok([10, 11])]);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Pencils {
    layouts: [Layout; 3],
    grid: [usize; 2],
    fields: usize,
    common: Common,
    comm: Communicator,
    transposes: Variants<([Pencil; 2], TypeId), RedistributePlan>,
}

impl Pencils {
    /// Begins a plan for an array with these lengths along x, y and z.
    pub fn builder(shape: &[usize]) -> PencilsBuilder {
        PencilsBuilder::new(shape)
    }

    /// This rank's part of the array in one of the pencils.
    pub fn layout(&self, pencil: Pencil) -> &Layout {
        &self.layouts[pencil as usize]
    }

    /// The rows and the columns of the process grid.
    pub fn grid(&self) -> &[usize] {
        &self.grid
    }

    /// How many arrays each transpose moves.
    pub fn fields(&self) -> usize {
        self.fields
    }

    /// Moves `source`, which lies in the pencil `from`, into `target` in the pencil `to`. Collective.
    pub fn transpose<T: Pod>(
        &mut self,
        from: Pencil,
        to: Pencil,
        source: &(impl Elements<T> + ?Sized),
        target: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        self.between(from, to)?.run(source, target)
    }

    /// The transpose from one pencil to another, to start it, to run it in place or to ask for its report.
    /// The first call for each type and pair of pencils makes the transpose, and is collective.
    pub fn between<T: Pod>(&mut self, from: Pencil, to: Pencil) -> Result<Redistribute<T>> {
        let (pair, direction) = self.comm.collectively(|| Pencil::pair(from, to))?;
        let name = type_name_of::<T>();
        let Pencils { layouts, common, comm, fields, transposes, .. } = self;
        let run = |_: &_| format!("transpose of {name} from {from} to {to}");
        let make = |_: &_| transpose(layouts, common, pair, (size_of::<T>(), name.into()), *fields);
        let index = transposes.find_or_make(comm, (pair, TypeId::of::<T>()), run, make)?;
        Ok(Redistribute::of(transposes.0[index].1.shared(direction)))
    }

    /// Makes the transpose between a pair of pencils, for an element of this size and name. Collective.
    pub(crate) fn make_transpose(
        &self,
        pair: [Pencil; 2],
        element: (usize, String),
        fields: usize,
    ) -> Result<RedistributePlan> {
        transpose(&self.layouts, &self.common, pair, element, fields)
    }
}

fn transpose(
    layouts: &[Layout; 3],
    common: &Common,
    [first, second]: [Pencil; 2],
    (element_bytes, element_type): (usize, String),
    fields: usize,
) -> Result<RedistributePlan> {
    let both = [first, second].map(|pencil| layouts[pencil as usize].clone());
    let arguments = RedistributeArguments {
        common: common.clone(),
        name: Some(format!(
            "a transpose of {element_type} between the {first} and {second} pencils"
        )),
        fields,
        ..RedistributeArguments::new(
            Endpoints::Layouts(Box::new(both)),
            element_bytes,
            element_type,
        )
    };
    arguments.build()
}

/// The shape, the grid and this rank's boxes, for people to read.
impl fmt::Display for Pencils {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, order) = (shape_text(self.layouts[0].shape()), self.layouts[0].order());
        write!(f, "pencils of {shape} in order {order:?}, grid {}", shape_text(&self.grid))?;
        let mut all = Pencil::ALL.iter().zip(&self.layouts);
        all.try_for_each(|(pencil, it)| write!(f, "\n  this rank: {pencil} {}", it.region()))
    }
}

/// The same, followed by the transposes that have been made.
impl fmt::Debug for Pencils {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        self.transposes.0.iter().try_for_each(|(_, plan)| write!(f, "\n{plan}"))
    }
}
