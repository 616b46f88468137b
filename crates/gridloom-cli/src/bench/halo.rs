//! `gridloom bench halo`: periodic ghosts with their corners, beside a plain copy of as many bytes.

use anyhow::Result;
use gridloom::{Array, Communicator, Error, ErrorKind, Halo, Layout, Operator};
use gridloom_check::halo::{Cell, HaloCase};
use gridloom_check::numbers::{Number, scrambled};
use gridloom_check::placed::{Ordered, Placed};
use serde_json::json;

use super::methods::{BUDGET_MS, Measured, Table};
use super::{median, timed, times};
use crate::arguments::{HaloArguments, Lengths, SampleType, brick_grid, with_sample_type};

pub fn run(arguments: &HaloArguments, comm: &Communicator) -> Result<String> {
    with_sample_type!(arguments.bench.dtype.unwrap_or(SampleType::Float64), bench(arguments, comm))
}

fn bench<T: Number>(arguments: &HaloArguments, comm: &Communicator) -> Result<String> {
    let HaloArguments { ref bench, width, fields } = *arguments;
    let (shape, fields) = (&bench.shape.0, fields.get());
    let grid = brick_grid(shape, bench.plan.grid.as_ref(), comm.size())?;
    let ghosted =
        Layout::split(shape, &grid, comm)?.with_ghosts(&vec![(width, width); shape.len()]);
    let (layout, periodic) = (comm.agree(ghosted)?, vec![true; shape.len()]);
    let mut array = comm.agree(Array::<T>::zeros(fields.saturating_mul(layout.len())))?;
    let mut threads = 0;

    let table = Table::new(bench, comm, |options| {
        let builder = Halo::<T>::builder(&layout).periodic(&periodic).fields(fields);
        let (plan, plan_ms) = timed(comm, || Ok(builder.comm(comm).options(options).build()))?;
        let mut plan = match plan {
            Ok(plan) => plan,
            Err(reason) => return Ok(Err(reason)),
        };
        let device = plan.device();
        let mut array = comm.agree(Placed::new(device, &mut array))?;
        verify(&mut plan, &mut array, comm)?;
        let update =
            times(bench, comm, BUDGET_MS, || plan.ordered()?.update(&mut array.within(0)))?;
        let accumulate =
            times(bench, comm, BUDGET_MS, || plan.ordered()?.accumulate(&mut array.within(0)))?;
        let times = vec![("update", update), ("accumulate", accumulate)];
        threads = plan.threads();
        Ok(Ok(Measured { device, recipe: plan.to_string(), report: plan.report(), plan_ms, times }))
    })?;

    let ghosts = fields * (layout.len() - layout.count().iter().product::<usize>());
    let mut spare = comm.agree(Array::<T>::zeros(ghosts))?;
    let mut spare = comm.agree(Placed::new(table.device, &mut spare))?;
    let mut array = comm.agree(Placed::new(table.device, &mut array[..ghosts]))?;
    let copy = times(bench, comm, BUDGET_MS, || spare.within(0).copy_from(&array.within(0)))?;
    if !bench.json {
        return Ok(format!("grid {}\n{}", Lengths(grid), table.text("plain copy", median(&copy))));
    }
    let report = json!({
        "operation": "halo",
        "shape": shape,
        "dtype": T::DTYPE.to_string(),
        "device": table.device.to_string(),
        "grid": grid,
        "width": width,
        "fields": fields,
        "ranks": comm.size(),
        "threads": threads,
        "copy_times_ms": copy,
        "results": table.json(),
    });
    Ok(format!("{report}\n"))
}

/// After an update each ghost has its point's value. Accumulating then multiplies each point by
/// the number of its copies.
fn verify<T: Number>(plan: &mut Halo<T>, array: &mut Placed<T>, comm: &Communicator) -> Result<()> {
    let layout = plan.layout().clone();
    let (shape, copies) = (layout.shape(), copies_along_axes(&layout));
    let case = HaloCase::of(vec![layout.clone()], &vec![true; shape.len()]);
    let value = |field, point| T::small(scrambled([field, point]) as i8 as i16);
    let total = |field, point: usize| {
        let index = |axis: usize| point / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        let count: usize = (0..shape.len()).map(|axis| copies[axis][index(axis)]).product();
        (1..count)
            .fold(value(field, point), |sum, _| sum.combine(value(field, point), Operator::Add))
    };
    let cells = || (0..).flat_map(|field| case.cells(0).map(move |cell| (field, cell)));
    let require = |array: &mut Placed<T>, expected: &dyn Fn(usize, Cell) -> T| {
        let array = comm.agree(array.fetch())?;
        let wrong =
            array.iter().zip(cells()).position(|(a, (field, cell))| *a != expected(field, cell));
        let error =
            |place| Error::new(ErrorKind::InvalidArgument, format!("element {place} is wrong"));
        comm.agree(wrong.map(error).map_or(Ok(()), Err))
    };
    comm.agree(array.change(|array| {
        for (element, (field, cell)) in array.iter_mut().zip(cells()) {
            *element =
                if let Cell::Owned(point) = cell { value(field, point) } else { T::small(999) };
        }
    }))?;
    plan.ordered()?.update(&mut array.within(0))?;
    require(array, &|field, cell| match cell {
        Cell::Owned(point) | Cell::Ghost(point) => value(field, point),
        Cell::Idle => unreachable!("every ghost takes part"),
    })?;
    plan.ordered()?.accumulate(&mut array.within(0))?;
    Ok(require(array, &|field, cell| match cell {
        Cell::Owned(point) => total(field, point),
        _ => T::small(0),
    })?)
}

/// For each axis and index, how often it occurs in the ghosted ranges of a line of ranks.
fn copies_along_axes(layout: &Layout) -> Vec<Vec<usize>> {
    let boxes = layout.boxes().expect("the layout is from a split");
    let own = |axis: usize| layout.start()[axis]..layout.start()[axis] + layout.count()[axis];
    let axes = 0..layout.shape().len();
    let along = |axis: usize| {
        let (length, (width, _)) = (layout.shape()[axis], layout.ghosts()[axis]);
        let mut copies = vec![0; length];
        let in_line = boxes.iter().filter(|b| axes.clone().all(|a| a == axis || b[a] == own(a)));
        for index in in_line.flat_map(|b| b[axis].start..b[axis].end + 2 * width) {
            copies[(index + length - width % length) % length] += 1;
        }
        copies
    };
    axes.clone().map(along).collect()
}
