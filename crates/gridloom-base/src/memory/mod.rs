//! Raw memory, and allocations that fail with an error instead of an abort.
//!
//! Threads, ranks, MPI and GPUs reach the same memory at the same time, so it is passed as a
//! [`Span`], and never borrowed as a Rust slice for long. Every allocation whose size the input
//! decides is a [`Buffer`], or a vector made by this module's functions.

mod budget;
mod buffer;
mod limits;
mod pages;
mod span;
mod vectors;

pub use budget::{PlanBytes, SetAside, bytes_set_aside, require_margins, set_aside};
pub use buffer::Buffer;
pub use limits::{Limit, MOST_LIMITS, limits};
pub use pages::{page_bytes, release_shared_pages};
pub use span::{CACHE_LINE, Span};
pub use vectors::{SMALL_BYTES, TryGrow, collected, filled, reserved, zeros};
