//! Solving (∇² − shift) p = f for the modes of the transformed axes: by a division, or by a
//! tridiagonal solve if one axis is stretched and has not been transformed.
//!
//! The arithmetic is in double precision, because single precision lacks the range for 1 / length².

use std::iter::zip;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Zeroable;

use super::value::Value;
use super::{MapBlock, advance_index};

/// The inverse of ∇² − shift.
pub struct InverseLaplacian {
    /// For each axis, the eigenvalue of −∂² at each global index. A stretched axis has zeros.
    pub eigenvalues: Vec<Vec<f64>>,
    /// The axis that has not been transformed, if there is one.
    pub stretched: Option<StretchedAxis>,
    /// The bits of the shift, which may change between runs.
    shift: AtomicU64,
}

/// Second-order finite volumes along one axis. With λ for the other axes' eigenvalues plus the shift,
/// cell i has the equation
///
/// `couplings[i] (p[i] − p[i − 1]) + couplings[i + 1] (p[i] − p[i + 1]) + λ widths[i] p[i] = −widths[i] f[i]`
///
/// in which p is zero beyond the walls.
pub struct StretchedAxis {
    /// The axis's index in the array's shape.
    pub axis: usize,
    /// The width of each cell.
    pub widths: Vec<f64>,
    /// For each face, 1 over the distance between the centres beside it. A wall has 1 over its distance
    /// to the nearest centre if it is Dirichlet, and 0 if it is Neumann.
    pub couplings: Vec<f64>,
}

/// The scratch of a tridiagonal solve along `axis`, for a block with these extents.
pub(super) fn scratch_bytes(count: &[usize], axis: usize) -> usize {
    let points: usize = count.iter().product();
    (points + 2 * points / count[axis]) * size_of::<f64>()
}

impl InverseLaplacian {
    /// The arguments are as the fields describe.
    pub fn new(eigenvalues: Vec<Vec<f64>>, stretched: Option<StretchedAxis>, shift: f64) -> Self {
        InverseLaplacian { eigenvalues, stretched, shift: shift.to_bits().into() }
    }

    /// The shift of later runs.
    pub fn shift(&self) -> f64 {
        f64::from_bits(self.shift.load(Relaxed))
    }

    /// Changes the shift. No run may be under way on the host.
    pub fn set_shift(&self, shift: f64) {
        self.shift.store(shift.to_bits(), Relaxed);
    }

    /// A mode is singular if its eigenvalue and the shift cancel to within this.
    pub fn singular_bound(&self) -> f64 {
        8.0 * f64::EPSILON * self.shift().abs()
    }

    #[inline(always)]
    pub(super) fn apply<V: Value>(
        &self,
        block: &MapBlock,
        modes: &mut [V],
        scratch: &mut [f64],
        on_progress: impl Fn(usize),
    ) {
        match &self.stretched {
            None => self.divide(block, modes),
            Some(stretched) => self.solve_lines(stretched, block, modes, scratch, on_progress),
        }
    }

    /// The shift plus the eigenvalues of a point.
    #[inline(always)]
    fn sum_at(&self, index: &[usize]) -> f64 {
        zip(&self.eigenvalues, index).fold(self.shift(), |sum, (table, &at)| sum + table[at])
    }

    #[inline(always)]
    fn divide<V: Value>(&self, block: &MapBlock, modes: &mut [V]) {
        let (region, fastest, bound) = (&block.region, block.fastest_axis(), self.singular_bound());
        let (slower, mut index) = (&block.order[..block.order.len() - 1], region.start);
        let along_row = &self.eigenvalues[fastest][region.range(fastest)];
        for row in modes.chunks_exact_mut(along_row.len()) {
            let eigenvalue = |&axis: &usize| self.eigenvalues[axis][index[axis]];
            let others = self.shift() + slower.iter().map(eigenvalue).sum::<f64>();
            for (mode, own) in zip(row, along_row) {
                // Dividing by infinity drops a singular mode, and raises no exception.
                let sum = if (others + own).abs() <= bound { f64::INFINITY } else { others + own };
                *mode = V::rounded(mode.widened() * (-1.0 / sum));
            }
            advance_index(&mut index, region, slower);
        }
    }

    /// Solves the lines that lie side by side together, one such panel after another.
    #[inline(always)]
    fn solve_lines<V: Value>(
        &self,
        stretched: &StretchedAxis,
        block: &MapBlock,
        modes: &mut [V],
        scratch: &mut [f64],
        on_progress: impl Fn(usize),
    ) {
        let (region, axis) = (&block.region, stretched.axis);
        let (lines, mut across, mut index) = (block.strides()[axis], block.order, region.start);
        across.retain(|&other| other != axis);
        let (sums, scratch) = scratch.split_at_mut(lines);
        for panel in modes.chunks_exact_mut(lines * region.count[axis]) {
            for sum in &mut *sums {
                *sum = self.sum_at(&index);
                advance_index(&mut index, region, &across);
            }
            let singular = || (0..lines).filter(|&line| stretched.is_singular(sums[line]));
            singular().for_each(|line| stretched.remove_mean(&mut panel[line..], lines));
            stretched.solve(panel, sums, scratch, &on_progress);
            singular().for_each(|line| stretched.remove_mean(&mut panel[line..], lines));
        }
    }
}

impl StretchedAxis {
    /// Whether a line with this λ has the constants as solutions for f = 0.
    #[inline(always)]
    fn is_singular(&self, sum: f64) -> bool {
        sum == 0.0 && self.couplings[0] == 0.0 && self.couplings[self.widths.len()] == 0.0
    }

    /// Subtracts its mean over the length from a line whose points lie `stride` apart.
    fn remove_mean<V: Value>(&self, line: &mut [V], stride: usize) {
        let add = |sum, (value, &width): (&V, &f64)| sum + value.widened() * width;
        let integral = zip(line.iter().step_by(stride), &self.widths).fold(V::Wide::zeroed(), add);
        let mean = integral * self.widths.iter().sum::<f64>().recip();
        line.iter_mut().step_by(stride).for_each(|it| *it = V::rounded(it.widened() - mean));
    }

    /// Thomas's algorithm for lines side by side, of which each has one of `sums` as its λ.
    ///
    /// The loop tracks how far each pivot exceeds the coupling to the next cell, as Grassmann, Taksar and
    /// Heyman's elimination does. So no pivot comes from a subtraction, and a singular line ends with a
    /// pivot of exactly zero. That line's last point becomes zero.
    #[inline(always)]
    fn solve<V: Value>(
        &self,
        panel: &mut [V],
        sums: &[f64],
        scratch: &mut [f64],
        on_progress: impl Fn(usize),
    ) {
        let (lines, cells) = (sums.len(), self.widths.len());
        // For each line, the excess of the cell before as a share of its pivot.
        let (shares, inverses) = scratch.split_at_mut(lines);
        shares.fill(1.0);
        for (cell, &width) in self.widths.iter().enumerate() {
            on_progress(lines);
            let (below, above) = (self.couplings[cell], self.couplings[cell + 1]);
            let inverses = &mut inverses[cell * lines..][..lines];
            for ((inverse, share), sum) in zip(zip(&mut *inverses, &mut *shares), sums) {
                let excess = width * sum + below * *share;
                *inverse = 1.0 / if excess + above == 0.0 { f64::INFINITY } else { excess + above };
                *share = excess * *inverse;
            }
            let (before, rest) = panel.split_at_mut(cell * lines);
            let row = zip(&mut rest[..lines], &*inverses);
            if cell == 0 {
                row.for_each(|(it, inverse)| *it = V::rounded(it.widened() * (-width * inverse)));
                continue;
            }
            for ((it, &inverse), before) in zip(row, &before[(cell - 1) * lines..]) {
                *it = V::rounded((before.widened() * below - it.widened() * width) * inverse);
            }
        }
        for cell in (1..cells).rev() {
            let (before, after) = panel[(cell - 1) * lines..].split_at_mut(lines);
            let (inverses, coupling) = (&inverses[(cell - 1) * lines..], self.couplings[cell]);
            for ((it, after), inverse) in zip(zip(before, &*after), inverses) {
                *it = V::rounded(it.widened() + after.widened() * (coupling * inverse));
            }
        }
    }
}
