//! The boxes that a program gives its ranks: whether they tile an array, and on which grid.

use std::array;
use std::ops::Range;

use crate::code::{Code, Result, require};

/// A box, as its ranges of x, y and z. In two dimensions z is `0..1`.
pub type Region = [Range<usize>; 3];

pub fn volume(region: &Region) -> usize {
    region.iter().map(Range::len).product()
}

/// Divides a range into `parts`, and returns part `index`. The last parts get the extra points.
pub fn even_part(whole: &Range<usize>, parts: usize, index: usize) -> Range<usize> {
    let (each, shorter) = (whole.len() / parts, parts - whole.len() % parts);
    let start = |index: usize| whole.start + index * each + index.saturating_sub(shorter);
    start(index)..start(index + 1)
}

/// Returns the shape that the boxes tile, as far as `rank` can tell from comparing its box with the
/// others. The lowest error code of any rank is the one to report.
pub fn tiled_shape(boxes: &[Region], rank: usize, ndims: usize) -> Result<[usize; 3]> {
    let own = &boxes[rank];
    let filled = || boxes.iter().enumerate().filter(|(_, region)| wide_volume(region) > 0);
    let others = || filled().filter(|&(other, _)| other != rank && wide_volume(own) > 0);
    // dtFFT compares boxes that begin together along two axes.
    let lines = if ndims == 2 { 2..3 } else { 0..3 };
    let is_misshapen = |(_, other): (usize, &Region)| {
        lines.clone().any(|along| {
            across(along).all(|axis| other[axis].start == own[axis].start)
                && across(along).any(|axis| other[axis] != own[axis])
        })
    };
    require(!others().any(is_misshapen), Code::PencilShapeMismatch)?;
    let overlaps = |(_, other): (usize, &Region)| {
        other.iter().zip(own).all(|(a, b)| a.start < b.end && b.start < a.end)
    };
    require(!others().any(overlaps), Code::PencilOverlap)?;
    let shape =
        array::from_fn(|axis| filled().map(|(_, region)| region[axis].end).fold(0, usize::max));
    let points = wide_volume(&shape.map(|len| 0..len));
    let held: u128 = boxes.iter().map(wide_volume).sum();
    require(held == points, Code::PencilNotContinuous)?;
    require(points > 0, Code::InvalidDimensionSize)?;
    Ok(shape)
}

/// Counts the points of an unchecked box, which may be more than a `usize` holds.
fn wide_volume(region: &Region) -> u128 {
    region.iter().map(|range| range.len() as u128).product()
}

/// Returns the two axes other than `along`.
fn across(along: usize) -> impl Iterator<Item = usize> {
    (0..3).filter(move |&axis| axis != along)
}

/// The arrangement of boxes that are cut by planes through the whole array.
pub struct Lattice {
    /// The number of boxes along each axis.
    pub ranks: [usize; 3],
    /// Each rank's index in the lattice.
    pub places: Vec<[usize; 3]>,
}

impl Lattice {
    pub fn find(boxes: &[Region]) -> Option<Lattice> {
        // Each line of the lattice, as its ranks in the order of their boxes.
        let lines = [0, 1, 2].map(|along| {
            let section = |rank: usize| {
                [1, 2]
                    .map(|step| &boxes[rank][(along + step) % 3])
                    .map(|range| (range.start, range.end))
            };
            let mut sorted: Vec<_> = (0..boxes.len()).collect();
            sorted.sort_by_key(|&rank| (section(rank), boxes[rank][along].start));
            let lines = sorted.chunk_by(|&a, &b| section(a) == section(b));
            lines.map(<[usize]>::to_vec).collect::<Vec<_>>()
        });
        let ranks = lines.each_ref().map(|lines| lines[0].len());
        let is_regular = |along: usize| {
            let has_same_cut = |(&a, &b): (&usize, &usize)| boxes[a][along] == boxes[b][along];
            let first = &lines[along][0];
            let is_like_first = |line: &Vec<_>| {
                line.len() == first.len() && line.iter().zip(first).all(has_same_cut)
            };
            lines[along].iter().all(is_like_first)
        };
        if ranks.iter().product::<usize>() != boxes.len() || !(0..3).all(is_regular) {
            return None;
        }
        let mut places = vec![[0; 3]; boxes.len()];
        for (along, lines) in lines.iter().enumerate() {
            for (index, &rank) in lines.iter().flat_map(|line| line.iter().enumerate()) {
                places[rank][along] = index;
            }
        }
        Some(Lattice { ranks, places })
    }
}
