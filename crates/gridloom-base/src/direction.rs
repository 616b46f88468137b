//! The two ways in which a plan runs, and a value for each.

use std::ops::{Index, IndexMut};

/// Which way a plan runs. Backward, a halo accumulates and a gather-scatter is transposed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Direction {
    /// From the input to the output.
    #[default]
    Forward,
    /// From the output to the input.
    Backward,
}

impl Direction {
    /// Forward, then backward.
    pub const BOTH: [Direction; 2] = [Direction::Forward, Direction::Backward];

    /// The other direction.
    #[inline]
    pub fn opposite(self) -> Direction {
        match self {
            Direction::Forward => Direction::Backward,
            Direction::Backward => Direction::Forward,
        }
    }

    /// Takes a forward run's source and target, and returns those of a run in this direction.
    pub fn source_and_target<T>(self, [input, output]: [T; 2]) -> [T; 2] {
        match self {
            Direction::Forward => [input, output],
            Direction::Backward => [output, input],
        }
    }
}

/// A value for each [`Direction`], which also indexes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct ByDirection<T> {
    /// The value for a forward run.
    pub forward: T,
    /// The value for a backward run.
    pub backward: T,
}

impl<T> ByDirection<T> {
    /// Calls `value` for the forward direction, and then for the backward one.
    pub fn new(mut value: impl FnMut(Direction) -> T) -> Self {
        ByDirection { forward: value(Direction::Forward), backward: value(Direction::Backward) }
    }

    /// Applies `change` to both values.
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> ByDirection<U> {
        ByDirection { forward: change(self.forward), backward: change(self.backward) }
    }

    /// The forward value, then the backward one.
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        [&self.forward, &self.backward].into_iter()
    }
}

impl<T> Index<Direction> for ByDirection<T> {
    type Output = T;

    fn index(&self, direction: Direction) -> &T {
        match direction {
            Direction::Forward => &self.forward,
            Direction::Backward => &self.backward,
        }
    }
}

impl<T> IndexMut<Direction> for ByDirection<T> {
    fn index_mut(&mut self, direction: Direction) -> &mut T {
        match direction {
            Direction::Forward => &mut self.forward,
            Direction::Backward => &mut self.backward,
        }
    }
}
