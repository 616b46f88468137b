//! Reading and writing distributed arrays.

pub mod npy;
