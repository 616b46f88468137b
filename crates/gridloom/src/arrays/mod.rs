//! The caller's arrays, on the host or on a GPU.

mod device;
mod elements;
mod host;

pub use device::DeviceArray;
pub use elements::{Elements, ElementsMut};
pub(crate) use elements::{read, written};
pub use host::Array;
