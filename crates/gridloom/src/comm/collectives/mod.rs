//! The operations that all ranks of a communicator call together.

mod agreement;
mod all_to_all;
mod bisection;
mod memory_check;
mod min_max;
mod router;
mod small;

pub(crate) use all_to_all::{AllToAll, Blocks, Strided, Style};
pub(crate) use bisection::Stage;
pub(crate) use min_max::MinMax;
pub(crate) use router::{RankItems, Routable};
