//! What users ask for. Each operation builds patterns and passes, and leaves the rest to the
//! layers below.

mod common;
pub(crate) mod fft;
pub(crate) mod flight;
pub(crate) mod gather_scatter;
pub(crate) mod halo;
pub(crate) mod redistribute;
mod reshape;
mod route;
mod split;
