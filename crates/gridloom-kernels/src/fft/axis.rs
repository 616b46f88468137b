//! What a plan does along one axis, on any device.

use std::ops::Range;

use crate::Kind;
use crate::geometry::Patch;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Axis {
    pub kind: Kind,
    /// In physical space, where the axis may be padded.
    pub points: usize,
    pub unpadded: usize,
    /// Whether it turns real data into half a spectrum.
    pub is_halved: bool,
}

impl Axis {
    /// Its length in the spectrum.
    pub fn modes(&self) -> usize {
        self.modes_of(self.unpadded)
    }

    /// What its transform gives, before any truncation.
    pub fn all_modes(&self) -> usize {
        self.modes_of(self.points)
    }

    fn modes_of(&self, points: usize) -> usize {
        if self.is_halved { points / 2 + 1 } else { points }
    }

    /// A Fourier transform of one point does nothing, unless it is to turn complex.
    pub fn has_work(&self) -> bool {
        match self.kind {
            Kind::None => false,
            Kind::Fft => self.points > 1 || self.is_halved,
            _ => true,
        }
    }

    /// The factor by which an unscaled round trip multiplies.
    pub fn period(&self) -> usize {
        match self.kind {
            Kind::None => 1,
            Kind::Fft => self.points,
            Kind::Dct1 => 2 * (self.points - 1),
            Kind::Dst1 => 2 * (self.points + 1),
            _ => 2 * self.points,
        }
    }

    /// If it is padded.
    pub fn band(&self) -> Option<Band> {
        let (low, negative) = (self.unpadded.div_ceil(2), (self.unpadded - 1) / 2);
        let high = if self.is_halved { 0 } else { negative };
        let band = Band { low, high, kept: self.modes(), all: self.all_modes() };
        (self.points > self.unpadded).then_some(band)
    }
}

/// The modes that a padded axis keeps: the `low` first and the `high` last of `all`. The spectrum has
/// `kept`, which is one more if a Nyquist mode lies between them. That one is always zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Band {
    low: usize,
    high: usize,
    pub kept: usize,
    pub all: usize,
}

impl Band {
    /// The two stretches of the spectrum, each with its distance from the same modes among all. The
    /// second begins `with_nyquist`, or after it.
    pub fn stretches(&self, with_nyquist: bool) -> [(Range<usize>, usize); 2] {
        let start = if with_nyquist { self.low } else { self.kept - self.high };
        [(0..self.low, 0), (start..self.kept, self.all - self.kept)]
    }

    /// Where those stretches lie in a patch that has all modes along `axis`.
    pub fn patches(&self, all: &Patch, axis: usize, with_nyquist: bool) -> [Patch; 2] {
        self.stretches(with_nyquist).map(|(stretch, distance)| Patch {
            offset: all.offset + (stretch.start + distance) * all.strides[axis],
            region: all.region.with_range(axis, stretch),
            ..*all
        })
    }

    /// Of all modes, those to zero: the Nyquist mode if `truncating`, and else all that are not kept.
    pub fn cleared(&self, truncating: bool) -> Range<usize> {
        self.low + if truncating { self.all - self.kept } else { 0 }..self.all - self.high
    }
}
