//! Arrays on the host, aligned as plans like them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::Result;
use crate::memory::Buffer;

/// Zeroed memory that suits a plan, used as a slice.
///
/// It begins on a page and asks for huge pages, so rows can be streamed in whole cache lines and
/// MPI has few pages to pin. Plans take any other slice too.
///
/// ```
/// let mut field = gridloom::Array::<f64>::zeros(3)?;
/// field[1] = 2.0;
/// assert_eq!(field[..], [0.0, 2.0, 0.0]);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Array<T: Pod> {
    buffer: Buffer,
    element: PhantomData<T>,
}

impl<T: Pod> Array<T> {
    /// `len` zeros, or an error that names the size.
    pub fn zeros(len: usize) -> Result<Array<T>> {
        Ok(Array {
            buffer: Buffer::private(len.saturating_mul(size_of::<T>()))?,
            element: PhantomData,
        })
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes = self.buffer.span();
        // SAFETY: the buffer is initialized and this array's alone, so the borrow keeps writers off it.
        bytemuck::cast_slice(unsafe { std::slice::from_raw_parts(bytes.start(), bytes.len()) })
    }
}

impl<T: Pod> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the buffer is initialized and this array's alone, and the array is borrowed exclusively.
        bytemuck::cast_slice_mut(unsafe { self.buffer.span().as_mut_slice() })
    }
}

impl<T: Pod> AsRef<[T]> for Array<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Pod> AsMut<[T]> for Array<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}
