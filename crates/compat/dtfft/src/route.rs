//! The stages between which a transpose or a reshape moves data.

use std::ffi::c_int;

use crate::choices::Stage;
use crate::code::{Code, Result, require};
use crate::decomposition::Decomposition;

/// dtFFT's two kinds of redistribution, each of which has its own backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Transpose,
    Reshape,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub from: Stage,
    pub to: Stage,
}

impl Route {
    pub fn reversed(self) -> Route {
        Route { from: self.to, to: self.from }
    }

    /// Returns the route between these stages in the order of a forward transform.
    pub fn forward(self) -> Route {
        self.min(self.reversed())
    }

    pub fn operation(self) -> Operation {
        match self.forward() {
            Route { from: Stage::XBricks, to: Stage::XPencils }
            | Route { from: Stage::YPencils | Stage::ZPencils, to: Stage::ZBricks } => {
                Operation::Reshape
            }
            _ => Operation::Transpose,
        }
    }
}

impl Operation {
    /// The numbers of `dtfft_transpose_t` or `dtfft_reshape_t`.
    pub fn types(self) -> &'static [c_int] {
        match self {
            Operation::Transpose => &[1, -1, 2, -2, 3, -3],
            Operation::Reshape => &[11, 12, 13, 14],
        }
    }

    /// Returns the route that one of the operation's [`types`](Self::types) names.
    pub fn route(self, number: c_int, boxes: &Decomposition) -> Result<Route> {
        let (first, last) = (boxes.first_pencil(), boxes.last_pencil());
        let (from, to) = match number {
            1 | -1 => (first, Stage::YPencils),
            2 | -2 if boxes.ndims == 3 => (Stage::YPencils, last),
            3 | -3 if boxes.is_z_slab => (first, last),
            11 | 12 => (Stage::XBricks, Stage::XPencils),
            13 | 14 => (last, Stage::ZBricks),
            _ => return Err(Code::InvalidTransposeType),
        };
        require(self == Operation::Transpose || boxes.has_bricks(), Code::ReshapeNotSupported)?;
        let route = Route { from, to };
        Ok(if matches!(number, ..0 | 12 | 14) { route.reversed() } else { route })
    }
}
