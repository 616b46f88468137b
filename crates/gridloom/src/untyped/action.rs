//! What a run does, and the sides of a plan that it reads and writes.

use super::{GhostSides, Memory};
use crate::{Pencil, Reduction};

/// One of a plan's layouts. A halo and a plan with a map have the same input and output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// An FFT's field, a redistribution's source, or the x pencil.
    Input,
    /// An FFT's spectrum, a redistribution's target, or the z pencil.
    Output,
    /// One of the layouts of a plan of pencils.
    Pencil(Pencil),
}

/// What a run does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// A plan goes from its input to its output.
    Forward,
    /// An FFT, a redistribution or a plan of pencils goes from its output back to its input.
    Backward,
    /// A plan of pencils goes from the first pencil to the second. Its arrays may name any dtype.
    Transpose(Pencil, Pencil),
    /// A halo fills its ghosts: all, or those on the given sides.
    Update(Option<GhostSides>),
    /// A halo adds its ghosts, or those on the given sides, to the points that they stand for.
    Accumulate(Option<GhostSides>),
    /// A gather-scatter combines its groups.
    Apply(Reduction),
}

impl Action {
    /// Returns the side of the plan that the action reads, and the side that it writes.
    pub fn sides(self) -> [Side; 2] {
        match self {
            Action::Transpose(from, to) => [from, to].map(Side::Pencil),
            Action::Backward => [Side::Output, Side::Input],
            _ => [Side::Input, Side::Output],
        }
    }

    /// Whether the action reads other arrays than it writes.
    pub fn has_sources(self) -> bool {
        matches!(self, Action::Forward | Action::Backward | Action::Transpose(..))
    }
}

/// The arguments of one run.
pub struct Call<'a> {
    /// What the run does.
    pub action: Action,
    /// The arrays to read. Empty for the actions that work in place.
    pub from: &'a [Memory],
    /// The arrays to write.
    pub to: &'a [Memory],
    /// Whether a lone array holds all the plan's fields, one after another.
    pub may_be_stacked: bool,
    /// Whether only to start the run, which [`Plan::finish`](super::Plan::finish) then ends.
    pub is_start: bool,
}
