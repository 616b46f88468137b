//! The two kinds of memory in which messages can be staged.

use std::ops::{Index, IndexMut};

use crate::backend::Backend;

/// Host memory, or a GPU's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Host,
    Device,
}

impl Space {
    pub const BOTH: [Space; 2] = [Space::Host, Space::Device];

    /// Where the arrays of a plan with this backend lie.
    pub fn of(backend: &dyn Backend) -> Space {
        if backend.is_gpu() { Space::Device } else { Space::Host }
    }
}

/// A value for each [`Space`], which also indexes it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct BySpace<T> {
    pub host: T,
    pub device: T,
}

impl<T> Index<Space> for BySpace<T> {
    type Output = T;

    fn index(&self, space: Space) -> &T {
        match space {
            Space::Host => &self.host,
            Space::Device => &self.device,
        }
    }
}

impl<T> IndexMut<Space> for BySpace<T> {
    fn index_mut(&mut self, space: Space) -> &mut T {
        match space {
            Space::Host => &mut self.host,
            Space::Device => &mut self.device,
        }
    }
}
