//! The C functions for layouts.

use std::array;
use std::ffi::c_int;

use gridloom::internal::while_doing;
use gridloom::untyped::{ByAxis, Index, Notation};
use gridloom::{Error, Layout, Result, bytemuck};

use crate::boundary::{List, MAX_AXES, Out, guard, invalid, require_axes};
use crate::communicators::Comm;
use crate::handles::Handle;

/// The header's `gridloom_box`.
#[repr(C)]
pub struct LayoutBox {
    axes: usize,
    len: usize,
    row_padding: usize,
    shape: [usize; MAX_AXES],
    start: [usize; MAX_AXES],
    count: [usize; MAX_AXES],
    order: [usize; MAX_AXES],
    strides: [usize; MAX_AXES],
    low_ghosts: [usize; MAX_AXES],
    high_ghosts: [usize; MAX_AXES],
    /// Room for later releases, since the caller allocates the struct.
    reserved: [usize; 2 * MAX_AXES],
}

impl LayoutBox {
    pub fn of(layout: &Layout) -> LayoutBox {
        let padded = |list: &[usize]| array::from_fn(|axis| list.get(axis).copied().unwrap_or(0));
        let (low, high): (Vec<_>, Vec<_>) = layout.ghosts().iter().copied().unzip();
        LayoutBox {
            axes: layout.shape().len(),
            len: layout.len(),
            row_padding: layout.row_padding(),
            shape: padded(layout.shape()),
            start: padded(layout.start()),
            count: padded(layout.count()),
            order: padded(layout.order()),
            strides: padded(layout.strides()),
            low_ghosts: padded(&low),
            high_ghosts: padded(&high),
            reserved: Default::default(),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_create(
    axes: usize,
    shape: List<usize>,
    start: List<usize>,
    count: List<usize>,
    made: Out<Handle<Layout>>,
) -> c_int {
    guard(|| {
        made.make(|_| {
            let shape = shape.by_axis("shape", axes)?;
            // The Fortran module has computed `start` and `count` from its `first` and `last`.
            let in_fortran = |name: &'static str, least: &'static str| {
                move |error| match Notation::current() {
                    Notation::C => error,
                    Notation::Fortran => {
                        invalid(format!("{name} needs {axes} entries, none of them below {least}"))
                    }
                }
            };
            let start = start.by_axis("start", axes).map_err(in_fortran("first", "1"))?;
            let count = count.by_axis("count", axes).map_err(in_fortran("last", "first - 1"))?;
            Layout::new(shape, start, count)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_split(
    comm: Comm,
    axes: usize,
    shape: List<usize>,
    grid: List<usize>,
    made: Out<Handle<Layout>>,
) -> c_int {
    guard(|| {
        made.make(|result_check| {
            let comm = comm.cloned()?;
            let given = || Ok((shape.by_axis("shape", axes)?, grid.by_axis("grid", axes)?));
            let (shape, grid) = comm.agree(result_check.and_then(|()| given()))?;
            Layout::split(shape, grid, &comm)
        })
    })
}

/// Replaces a layout with a changed copy, and leaves it alone if the change fails.
fn change(layout: Handle<Layout>, changed: impl FnOnce(Layout) -> Result<Layout>) -> c_int {
    guard(|| layout.with(|layout| changed(layout.clone()).map(|new| *layout = new)))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_set_order(
    layout: Handle<Layout>,
    axes: usize,
    order: List<usize>,
) -> c_int {
    change(layout, |layout| layout.with_order(order.at_most_axes("order", axes)?))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_set_ghosts(
    layout: Handle<Layout>,
    axes: usize,
    low: List<usize>,
    high: List<usize>,
) -> c_int {
    change(layout, |layout| {
        let pairs = low.by_axis("low", axes)?.iter().zip(high.by_axis("high", axes)?);
        layout.with_ghosts(&pairs.map(|(&low, &high)| (low, high)).collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_set_row_padding(layout: Handle<Layout>, elements: usize) -> c_int {
    change(layout, |layout| layout.with_row_padding(elements))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_box(layout: Handle<Layout>, description: Out<LayoutBox>) -> c_int {
    guard(|| layout.with(|layout| description.put(LayoutBox::of(layout))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_boxes(
    layout: Handle<Layout>,
    len: usize,
    starts: Out<usize>,
    counts: Out<usize>,
) -> c_int {
    guard(|| {
        let ranges = layout.cloned()?.boxes().ok_or_else(unknown_boxes)?.concat();
        starts.fill(len, ranges.iter().map(|range| range.start))?;
        counts.fill(len, ranges.iter().map(|range| range.len()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_find_owners(comm: Comm, layout: Handle<Layout>) -> c_int {
    guard(|| {
        let comm = comm.cloned()?;
        let own =
            while_doing(&comm, "is finding a layout's owners", || comm.agree(layout.cloned()))?;
        let found = own.with_owners(&comm)?;
        layout.with(|layout| {
            *layout = found;
            Ok(())
        })
    })
}

fn unknown_boxes() -> Error {
    invalid("the layout knows only this rank's box; call gridloom_layout_find_owners first")
}

/// Gives the owner that `find` finds for `index`, or says why there is none.
fn owner(
    layout: Handle<Layout>,
    index: &[usize],
    rank: Out<usize>,
    find: impl FnOnce(&Layout) -> Option<usize>,
) -> Result<()> {
    layout.with(|layout| {
        let unknown = || {
            let index: Vec<_> = index.iter().copied().map(Index).collect();
            let outside = |_| invalid(format!("the layout knows no owner of {:?}", ByAxis(&index)));
            layout.boxes().map_or_else(unknown_boxes, outside)
        };
        rank.put(find(layout).ok_or_else(unknown)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_owner(
    layout: Handle<Layout>,
    axes: usize,
    index: List<usize>,
    rank: Out<usize>,
) -> c_int {
    guard(|| {
        let index = index.at_most_axes("index", axes)?;
        owner(layout, index, rank, |layout| layout.owner(index))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_periodic_owner(
    layout: Handle<Layout>,
    axes: usize,
    index: List<isize>,
    periodic: List<bool>,
    rank: Out<usize>,
) -> c_int {
    guard(|| {
        require_axes(axes)?;
        let wrong = |_| invalid("periodic needs a switch for each axis");
        let (index, periodic) =
            (index.get("index", axes)?, periodic.get("periodic", axes).map_err(wrong)?);
        owner(layout, bytemuck::cast_slice(index), rank, |layout| {
            layout.periodic_owner(index, periodic)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_coordinates(
    layout: Handle<Layout>,
    axis: usize,
    length: f64,
    offset: f64,
    len: usize,
    positions: Out<f64>,
) -> c_int {
    guard(|| {
        layout.with(|layout| {
            positions.fill(len, layout.coordinates(axis, length, offset)?.into_iter())
        })
    })
}
