//! Random layouts for all ranks. Ranks that draw from the same seed get the same ones.

use std::ops::Range;

use fastrand::Rng;
use gridloom::Layout;

/// A box, as its range of indices along each axis.
type Bounds = Vec<Range<usize>>;

/// Uneven boxes, some perhaps empty, that hold each point of `shape` once. Only some axes are cut,
/// so slabs and pencils occur as well as bricks.
pub fn tiling(random: &mut Rng, shape: &[usize], ranks: usize) -> Vec<Layout> {
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    random.shuffle(&mut axes);
    axes.truncate(random.usize(1..=shape.len()));
    let mut boxes = bisect(random, shape.iter().map(|&length| 0..length).collect(), &axes, ranks);
    if random.bool() {
        random.shuffle(&mut boxes);
    }
    with_random_storage(random, shape, &boxes)
}

/// Boxes that may overlap and leave points out.
pub fn scattered(random: &mut Rng, shape: &[usize], ranks: usize) -> Vec<Layout> {
    let mut range = |&length: &usize| {
        let start = random.usize(..length);
        start..random.usize(start + 1..=length)
    };
    let boxes: Vec<Bounds> = (0..ranks).map(|_| shape.iter().map(&mut range).collect()).collect();
    with_random_storage(random, shape, &boxes)
}

/// Cuts `bounds` in two along one of `axes`, again and again, until each of `ranks` has a box.
fn bisect(random: &mut Rng, bounds: Bounds, axes: &[usize], ranks: usize) -> Vec<Bounds> {
    if ranks == 1 {
        return vec![bounds];
    }
    let (axis, low_ranks) = (axes[random.usize(..axes.len())], ranks / 2);
    let Range { start, end } = bounds[axis];
    // The cut is near the middle, so that no rank of a large job gets most of the array.
    let (middle, leeway) = (start + (end - start) * low_ranks / ranks, (end - start).div_ceil(8));
    let cut = random.usize(middle.saturating_sub(leeway).max(start)..=(middle + leeway).min(end));
    let (mut low, mut high) = (bounds.clone(), bounds);
    (low[axis].end, high[axis].start) = (cut, cut);
    [bisect(random, low, axes, low_ranks), bisect(random, high, axes, ranks - low_ranks)].concat()
}

/// Gives the boxes random memory orders, ghosts and padding, which may differ between ranks.
fn with_random_storage(random: &mut Rng, shape: &[usize], boxes: &[Bounds]) -> Vec<Layout> {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    random.shuffle(&mut order);
    let (orders_differ, is_dense) = (random.u8(..4) == 0, random.bool());
    // Ghosts along every one of many axes would dwarf the box.
    let widest = if is_dense {
        0
    } else if shape.len() > 4 {
        1
    } else {
        2
    };
    let layout = |bounds: &Bounds| {
        if orders_differ {
            random.shuffle(&mut order);
        }
        let (start, count): (Vec<_>, Vec<_>) = bounds.iter().map(|r| (r.start, r.len())).unzip();
        let mut width = || if random.bool() { 0 } else { random.usize(..=widest) };
        let ghosts: Vec<_> = shape.iter().map(|_| (width(), width())).collect();
        let ordered = Layout::new(shape, &start, &count)?.with_order(&order)?;
        ordered.with_ghosts(&ghosts)?.with_row_padding(width())
    };
    boxes.iter().map(layout).collect::<gridloom::Result<_>>().expect("the boxes lie in the shape")
}
