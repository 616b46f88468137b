//! What users ask for. Each operation builds patterns and passes, and leaves the rest to the
//! layers below.

pub(crate) mod fft;
pub mod npy;
mod split;
