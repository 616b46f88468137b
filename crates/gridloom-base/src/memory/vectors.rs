//! Vectors whose length the input decides. Each way to make or extend one gives an error that names
//! the size where `Vec` would abort.

use std::io::ErrorKind::OutOfMemory;

use bytemuck::Pod;

use super::budget::{out_of_memory, set_aside};
use super::pages::prefer_huge_pages;
use super::span::Span;
use crate::Result;

/// [`zeros`] takes up to this many bytes from the margin without a check, since ranks need small
/// vectors to agree on an error.
pub const SMALL_BYTES: usize = 256 << 10;

/// `len` zeros.
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let _room = (bytes > SMALL_BYTES).then(|| set_aside(bytes)).transpose()?;
    let mut data = bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory(bytes, OutOfMemory))?;
    prefer_huge_pages(Span::of_mut(&mut data));
    Ok(data)
}

/// An empty vector with room for `len` elements.
pub fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut data = Vec::<T>::new();
    widen(&mut data, len)?;
    prefer_huge_pages(Span::new(data.as_mut_ptr().cast(), len * size_of::<T>()));
    Ok(data)
}

/// `len` copies of `value`.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut data = reserved(len)?;
    data.resize(len, value);
    Ok(data)
}

/// The items in a vector.
pub fn collected<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let items = items.into_iter();
    let mut data = reserved(items.size_hint().0)?;
    data.try_extend(items)?;
    Ok(data)
}

/// Growing a vector, with an error where `Vec` would abort.
pub trait TryGrow<T> {
    /// Makes room for `more` elements.
    fn try_grow(&mut self, more: usize) -> Result<()>;
    /// Appends one item.
    fn try_push(&mut self, item: T) -> Result<()>;
    /// Appends all items.
    fn try_extend(&mut self, items: impl IntoIterator<Item = T>) -> Result<()>;
}

impl<T> TryGrow<T> for Vec<T> {
    #[inline]
    fn try_grow(&mut self, more: usize) -> Result<()> {
        if more <= self.capacity() - self.len() {
            return Ok(());
        }
        widen(self, self.len().saturating_add(more).max(2 * self.capacity()))
    }

    #[inline]
    fn try_push(&mut self, item: T) -> Result<()> {
        self.try_grow(1).map(|()| self.push(item))
    }

    #[inline]
    fn try_extend(&mut self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let mut items = items.into_iter();
        match items.size_hint() {
            (least, Some(most)) if least == most => {
                self.try_grow(most).map(|()| self.extend(items))
            }
            _ => items.try_for_each(|item| self.try_push(item)),
        }
    }
}

#[cold]
fn widen<T>(data: &mut Vec<T>, capacity: usize) -> Result<()> {
    let bytes = capacity.saturating_mul(size_of::<T>());
    let _room = set_aside(bytes)?;
    data.try_reserve_exact(capacity - data.len()).map_err(|_| out_of_memory(bytes, OutOfMemory))
}
