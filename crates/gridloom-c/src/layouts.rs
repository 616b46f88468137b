//! Layouts.

use std::ffi::c_int;

use gridloom::untyped::{ByAxis, Index, Notation};
use gridloom::{Layout, Result};

use crate::boundary::{List, MOST_AXES, Out, guard, invalid};
use crate::communicators::Comm;
use crate::handles::Handle;

/// `gridloom_box`.
#[repr(C)]
pub struct Description {
    axes: usize,
    len: usize,
    row_padding: usize,
    /// The shape, start, count, order, strides, and the ghosts below and above.
    lists: [[usize; MOST_AXES]; 7],
    /// For later releases, since the caller allocates this.
    reserved: [usize; 2 * MOST_AXES],
}

impl Description {
    pub fn of(it: &Layout) -> Description {
        let (low, high): (Vec<_>, Vec<_>) = it.ghosts().iter().copied().unzip();
        let lists = [it.shape(), it.start(), it.count(), it.order(), it.strides(), &low, &high];
        let lists =
            lists.map(|list| std::array::from_fn(|axis| list.get(axis).copied().unwrap_or(0)));
        Description {
            axes: low.len(),
            len: it.len(),
            row_padding: it.row_padding(),
            lists,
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
            // The Fortran module has made these two lists of its `first` and `last`.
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
        made.make(|has_place| {
            let comm = comm.cloned()?;
            let given = || Ok((shape.by_axis("shape", axes)?, grid.by_axis("grid", axes)?));
            let (shape, grid) = comm.agree(has_place.and_then(|()| given()))?;
            Layout::split(shape, grid, &comm)
        })
    })
}

fn change(layout: Handle<Layout>, changed: impl FnOnce(Layout) -> Result<Layout>) -> c_int {
    guard(|| layout.with(|layout| changed(layout.clone()).map(|new| *layout = new)))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_set_order(
    layout: Handle<Layout>,
    axes: usize,
    order: List<usize>,
) -> c_int {
    change(layout, |layout| layout.with_order(order.short("order", axes)?))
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
extern "C" fn gridloom_layout_box(layout: Handle<Layout>, description: Out<Description>) -> c_int {
    guard(|| layout.with(|layout| description.put(Description::of(layout))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_boxes(
    layout: Handle<Layout>,
    len: usize,
    starts: Out<usize>,
    counts: Out<usize>,
) -> c_int {
    guard(|| {
        let unknown = || invalid("the layout knows only this rank's box");
        let ranges = layout.cloned()?.boxes().ok_or_else(unknown)?.concat();
        starts.fill(len, ranges.iter().map(|range| range.start))?;
        counts.fill(len, ranges.iter().map(|range| range.len()))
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
        let index = index.short("index", axes)?;
        let unknown = || {
            let index: Vec<_> = index.iter().copied().map(Index).collect();
            invalid(format!("the layout knows no owner of {:?}", ByAxis(&index)))
        };
        rank.put(layout.with(|layout| layout.owner(index).ok_or_else(unknown))?)
    })
}
