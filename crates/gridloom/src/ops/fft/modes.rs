//! Which modes a rank's part of the spectrum has.

use std::f64::consts::{PI, TAU};

use gridloom_kernels::fft::Axis;

use super::{Fft, FftPlan};
use crate::error::require;
use crate::layout::ByAxis;
use crate::{Kind, Result, Sample, memory};

fn mode(axis: &Axis, index: usize) -> isize {
    match axis.kind {
        Kind::None => 0,
        Kind::Fft if !axis.is_halved && 2 * index >= axis.unpadded => {
            index as isize - axis.unpadded as isize
        }
        _ => index as isize,
    }
}

/// The lengths of a box of so many `axes`, which by default are 2π.
pub(crate) fn checked_lengths(lengths: Option<&[f64]>, axes: usize) -> Result<Vec<f64>> {
    let lengths = lengths.map_or(vec![TAU; axes], <[f64]>::to_vec);
    require!(
        lengths.len() == axes && lengths.iter().all(|&l| l > 0.0 && l.is_finite()),
        "lengths {:?} must be a positive number for each of the {axes} axes",
        ByAxis(&lengths)
    );
    Ok(lengths)
}

/// The angular wavenumber at an index of the spectrum, along an axis of this `length`.
pub(crate) fn wavenumber(axis: &Axis, index: usize, length: f64) -> f64 {
    let j = mode(axis, index) as f64;
    let half_waves = match axis.kind {
        Kind::Fft | Kind::None => 2.0 * j,
        Kind::Dct1 | Kind::Dct2 => j,
        Kind::Dst1 | Kind::Dst2 => j + 1.0,
        Kind::Dct3 | Kind::Dct4 | Kind::Dst3 | Kind::Dst4 => j + 0.5,
        other => unreachable!("kind {other} has no wavenumbers"),
    };
    half_waves * (PI / length)
}

impl<T: Sample, S: Sample> Fft<T, S> {
    /// For each axis, the mode at each of this rank's indices in the spectrum.
    ///
    /// A Fourier axis of n points has those of NumPy's `fftfreq(n, 1 / n)`, or of `rfftfreq` if it is
    /// halved. A cosine or sine axis counts from 0, and one of kind `none` has zeros.
    ///
    /// # Panics
    /// If the lists do not fit in memory.
    pub fn modes(&self) -> Vec<Vec<isize>> {
        self.try_modes().unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`modes`](Self::modes), with an error in place of the panic.
    pub fn try_modes(&self) -> Result<Vec<Vec<isize>>> {
        self.inner.try_modes()
    }

    /// The [`modes`](Self::modes) as angular wavenumbers, in a box with these `lengths`, or else 2π along each axis.
    ///
    /// Mode j of an axis of length L has 2πj/L if that is a Fourier axis, πj/L for `dct1` and
    /// `dct2`, π(j + 1)/L for `dst1` and `dst2`, and π(j + ½)/L for types III and IV.
    ///
    /// ```
    /// let fft = gridloom::Fft::<f64>::builder(&[4, 4]).build()?;
    /// assert_eq!(fft.wavenumbers(None)?, [vec![0.0, 1.0, -2.0, -1.0], vec![0.0, 1.0, 2.0]]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn wavenumbers(&self, lengths: Option<&[f64]>) -> Result<Vec<Vec<f64>>> {
        self.inner.wavenumbers(lengths)
    }

    /// For each axis, how many modes of the whole spectrum each of this rank's indices stands for:
    /// 2 along a halved axis, but for the modes that are their own mirror image, and otherwise 1.
    ///
    /// A mode's weight is the product over the axes. With these, sums over half a spectrum obey
    /// Parseval's theorem; along cosine and sine axes that takes [`Norm::Ortho`](super::Norm).
    ///
    /// # Panics
    /// If the lists do not fit in memory.
    pub fn weights(&self) -> Vec<Vec<f64>> {
        self.try_weights().unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`weights`](Self::weights), with an error in place of the panic.
    pub fn try_weights(&self) -> Result<Vec<Vec<f64>>> {
        self.inner.try_weights()
    }
}

impl FftPlan {
    /// See [`Fft::modes`].
    pub fn try_modes(&self) -> Result<Vec<Vec<isize>>> {
        self.by_index(|_, axis, index| mode(axis, index))
    }

    /// See [`Fft::wavenumbers`].
    pub fn wavenumbers(&self, lengths: Option<&[f64]>) -> Result<Vec<Vec<f64>>> {
        let axes = self.output().shape().len();
        let lengths = checked_lengths(lengths, axes)?;
        self.by_index(|number, axis, index| wavenumber(axis, index, lengths[number]))
    }

    /// See [`Fft::weights`].
    pub fn try_weights(&self) -> Result<Vec<Vec<f64>>> {
        self.by_index(|_, axis, index| {
            let has_mirror = axis.is_halved && index > 0 && 2 * index != axis.unpadded;
            if has_mirror { 2.0 } else { 1.0 }
        })
    }

    /// For each axis, `value` of its number, the axis and each of this rank's indices in the spectrum.
    fn by_index<V>(&self, value: impl Fn(usize, &Axis, usize) -> V) -> Result<Vec<Vec<V>>> {
        let along = |(number, axis)| {
            let indices = self.output().region().range(number);
            memory::collected(indices.map(|index| value(number, axis, index)))
        };
        self.planner.problem.axes().iter().enumerate().map(along).collect()
    }
}
