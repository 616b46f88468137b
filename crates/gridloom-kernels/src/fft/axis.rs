//! The transform of one axis and its padding, as plain data that every backend uses.

use std::ops::Range;

use gridloom_base::geometry::Patch;
use gridloom_base::{Direction, Kind};

/// What an FFT does along one axis.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Axis {
    /// The kind of transform.
    pub kind: Kind,
    /// The length in physical space, with any padding.
    pub points: usize,
    /// The length without padding, which decides how many modes the spectrum keeps.
    pub unpadded: usize,
    /// Whether the transform turns real data into half a spectrum.
    pub is_halved: bool,
    /// How many points at the end are not stored in physical space. The forward transform takes them
    /// for zeros, and the backward one drops them.
    pub implied_zeros: usize,
}

impl Axis {
    /// The length of the axis in the field.
    pub fn stored_points(&self) -> usize {
        self.points - self.implied_zeros
    }

    /// The length of the axis in the spectrum.
    pub fn modes(&self) -> usize {
        self.modes_of(self.unpadded)
    }

    /// The modes that the transform gives, before any truncation.
    pub fn all_modes(&self) -> usize {
        self.modes_of(self.points)
    }

    fn modes_of(&self, points: usize) -> usize {
        if self.is_halved { points / 2 + 1 } else { points }
    }

    /// Whether the transform changes the data. A Fourier transform of one point does not, unless it
    /// turns real data complex.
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

    /// Whether the field or the spectrum holds only a part of the transform's line.
    pub fn is_padded(&self) -> bool {
        self.points > self.unpadded || self.implied_zeros > 0
    }

    /// What the source of a transform in `direction` holds of the line, and what its target holds.
    /// A side that holds all of it has `None`.
    pub fn bands(&self, direction: Direction) -> [Option<Band>; 2] {
        let stored = self.stored_points();
        let physical = Band { low: stored, high: 0, kept: stored, all: self.points };
        direction
            .source_and_target([(self.implied_zeros > 0).then_some(physical), self.kept_modes()])
    }

    fn kept_modes(&self) -> Option<Band> {
        let (low, negative) = (self.unpadded.div_ceil(2), (self.unpadded - 1) / 2);
        let high = if self.is_halved { 0 } else { negative };
        let band = Band { low, high, kept: self.modes(), all: self.all_modes() };
        (self.points > self.unpadded).then_some(band)
    }
}

/// The modes that a padded axis keeps: some at the start of its transform, and some at the end. A
/// Nyquist mode between them has a place in the spectrum, but is always zero. A band also describes the
/// stored points of a field that zeros extend, which are all at the start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Band {
    /// The modes kept at the start, of non-negative frequency.
    low: usize,
    /// The modes kept at the end, of negative frequency.
    high: usize,
    /// The length of the truncated spectrum, with any Nyquist mode.
    pub kept: usize,
    /// The number of modes before truncation.
    pub all: usize,
}

impl Band {
    /// The low and the high range of the truncated spectrum, each with the shift that gives its
    /// indices among all modes. The high range includes any Nyquist mode if `with_nyquist`.
    pub(super) fn kept_ranges(&self, with_nyquist: bool) -> [(Range<usize>, usize); 2] {
        let start = if with_nyquist { self.low } else { self.kept - self.high };
        [(0..self.low, 0), (start..self.kept, self.all - self.kept)]
    }

    /// Where the low and the high modes lie in a patch that has all modes along `axis`. The high
    /// modes include any Nyquist mode if `with_nyquist`.
    pub fn patches(&self, all: &Patch, axis: usize, with_nyquist: bool) -> [Patch; 2] {
        self.kept_ranges(with_nyquist).map(|(range, shift)| Patch {
            offset: all.offset + (range.start + shift) * all.strides[axis],
            region: all.region.with_range(axis, range),
            ..*all
        })
    }

    /// The modes to zero, as indices among all modes: the Nyquist mode if `truncating`, or else
    /// also the padding.
    pub fn cleared(&self, truncating: bool) -> Range<usize> {
        self.low + if truncating { self.all - self.kept } else { 0 }..self.all - self.high
    }
}
