//! Distributed FFTs for arrays spread over many ranks, over MPI or in one process.
//!
//! A [`Communicator`] names the ranks, a [`Layout`] says which box of the array a rank holds, an
//! [`Fft`] transforms it, and [`npy`] reads and writes it. MPI is loaded at run time, so building
//! needs only Rust.
//!
//! ```no_run
//! use gridloom::{Communicator, Fft, npy};
//!
//! let comm = Communicator::world()?;
//! let mut fft = Fft::<f64>::builder(&[256, 256, 256]).comm(&comm).build()?;
//! let field = npy::load("field.npy", fft.input(), &comm)?;
//! let mut spectrum = fft.output().zeros()?;
//! fft.forward(&field, &mut spectrum)?;
//! npy::save("spectrum.npy", &spectrum, fft.output(), &comm)?;
//! # Ok::<(), gridloom::Error>(())
//! ```

mod comm;
mod device;
mod element;
mod error;
mod layout;
mod machine;
mod memory;
mod ops;
mod options;
mod pattern;
mod transport;

pub use bytemuck;
pub use ndarray;
pub use num_complex::{Complex, Complex32, Complex64};

pub use comm::Communicator;
pub use element::{Dtype, Element, Sample};
pub use error::{Error, ErrorKind, Result};
pub use layout::Layout;
pub use machine::Machine;
pub use ops::fft::{Fft, FftBuilder, Norm};
pub use ops::npy;
pub use options::{Method, Options};

/// The guide's examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide.md")]
struct Guide;
