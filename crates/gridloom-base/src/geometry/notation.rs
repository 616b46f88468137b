//! Axes, indices and boxes in error messages, written as the caller's language writes them.
//!
//! The library itself counts from 0 and lists the slowest axis first. An error message shows such
//! values through the wrappers here, which follow the [`Notation`] that a binding has set for the
//! thread. Keys of tuning files must not use them, since all languages share those files.

use std::cell::Cell;
use std::fmt;

/// How a language numbers axes and indices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Notation {
    /// From 0, slowest axis first. Rust and Python write the same.
    #[default]
    C,
    /// From 1, fastest axis first.
    Fortran,
}

thread_local! {
    static CURRENT: Cell<Notation> = const { Cell::new(Notation::C) };
}

impl Notation {
    /// The notation of this thread's messages.
    pub fn current() -> Notation {
        CURRENT.get()
    }

    /// Runs `work` with this notation for the thread's messages.
    pub fn during<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Notation);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self));
        work()
    }
}

/// A list with an entry for each axis, such as a shape or a grid.
pub struct ByAxis<'a, T>(pub &'a [T]);

impl<T: fmt::Debug> fmt::Debug for ByAxis<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Notation::current() {
            Notation::C => self.0.fmt(f),
            Notation::Fortran => f.debug_list().entries(self.0.iter().rev()).finish(),
        }
    }
}

/// An index of a point, an entry, a record or a field. Ranks count from 0 in every language.
pub struct Index(pub usize);

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Notation::current() {
            // A caller's index below the first has wrapped round, and the casts give it back.
            Notation::C => self.0.cast_signed().fmt(f),
            Notation::Fortran => self.0.wrapping_add(1).cast_signed().fmt(f),
        }
    }
}

/// The number of an axis, in an array of `axes` axes.
pub struct AxisNumber {
    /// The axis, counted from 0 at the slowest.
    pub axis: usize,
    /// The number of axes that the array has.
    pub axes: usize,
}

impl fmt::Debug for AxisNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Notation::current() {
            Notation::C => self.axis.fmt(f),
            Notation::Fortran => self.axes.wrapping_sub(self.axis).cast_signed().fmt(f),
        }
    }
}

/// A list of axes, such as a memory order, in an array of `axes` axes.
pub struct AxisList<'a> {
    /// The axes, each counted from 0 at the slowest.
    pub list: &'a [usize],
    /// The number of axes that the array has.
    pub axes: usize,
}

impl fmt::Debug for AxisList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = self.list.iter().map(|&axis| AxisNumber { axis, axes: self.axes });
        ByAxis(&numbers.collect::<Vec<_>>()).fmt(f)
    }
}

/// Separates a value's text in C's notation from the text that messages show.
const SEPARATOR: char = '\u{1f}';

/// Formats named values that all ranks must agree on, in both C's notation and the caller's. The
/// ranks compare the former, so that one job may call from different languages.
pub fn comparable<const N: usize>(
    values: impl Fn() -> [(&'static str, String); N],
) -> [(&'static str, String); N] {
    let mut both = Notation::C.during(&values);
    if Notation::current() != Notation::C {
        for ((_, text), (_, shown)) in both.iter_mut().zip(values()) {
            *text += &format!("{SEPARATOR}{shown}");
        }
    }
    both
}

/// The part of a [`comparable`] value that is the same in every language.
pub fn compared(value: &str) -> &str {
    value.split_once(SEPARATOR).map_or(value, |(compared, _)| compared)
}

/// The part of a [`comparable`] value that a message shows.
pub fn shown(value: &str) -> &str {
    value.split_once(SEPARATOR).map_or(value, |(_, shown)| shown)
}
