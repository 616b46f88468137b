//! What users ask for. Each operation builds patterns and passes, and leaves the rest to the
//! layers below.

mod common;
pub(crate) mod fft;
mod holdings;
pub mod npy;
pub(crate) mod redistribute;
mod split;
