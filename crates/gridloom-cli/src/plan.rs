//! `gridloom plan`: what an operation would do in a job that is not running.

use std::fs;
use std::num::NonZeroUsize;

use anyhow::{Result, anyhow, ensure};
use gridloom::internal::{Load, Preview};
use gridloom::{Communicator, Fft, Kind, Options, Sample};

use crate::arguments::{Lengths, Operation, PreviewArguments, SampleType, with_sample_type};
use crate::hexahedra::Hexahedra;
use crate::kinds::with_fft_types;
use crate::{network, svg};

pub fn run(arguments: &PreviewArguments, world: &Communicator) -> Result<String> {
    match arguments.operation {
        Operation::Fft => fft(arguments, world),
        Operation::GatherScatter => {
            with_sample_type!(
                arguments.dtype.unwrap_or(SampleType::Float64),
                gather_scatter(arguments)
            )
        }
    }
}

fn gather_scatter<T: Sample>(arguments: &PreviewArguments) -> Result<String> {
    ensure!(arguments.svg.is_none(), "--svg only draws FFTs");
    let ranks = arguments.ranks.get();
    let mesh = Hexahedra::new(&arguments.shape, arguments.grid.as_ref(), &arguments.mesh, ranks)?;
    // Each message begins with a header of one value.
    let bytes = |points| (1 + points) * size_of::<T>();
    let of_rank =
        |from| mesh.shared_points(from).into_iter().map(move |(to, n)| (from, to, bytes(n)));
    let [direct, routed] = Load::direct_and_routed(ranks, (0..ranks).flat_map(of_rank))?;
    let line = |name: &str, cells: [String; 4]| {
        format!("\n  {name:<8}{}", cells.map(|cell| format!("{cell:>18}")).concat())
    };
    let figures = |name, Load { messages, most_messages, bytes, most_bytes, .. }| {
        line(name, [messages, most_messages, bytes, most_bytes].map(|figure| figure.to_string()))
    };
    let rows = [("direct", direct), ("crystal", routed)];
    let rows = rows.map(|(name, load)| (name.into(), (load.most_messages, load.most_bytes)));
    let prediction = arguments.network.map(|network| format!("\n{}", network.prediction(&rows)));
    Ok(format!(
        "gather-scatter of {} over {mesh}{}{}{}\n{}",
        T::DTYPE,
        line("", ["messages", "most from a rank", "bytes", "most from a rank"].map(Into::into)),
        figures("direct", direct),
        figures("crystal", routed),
        prediction.unwrap_or_default()
    ))
}

fn fft(arguments: &PreviewArguments, world: &Communicator) -> Result<String> {
    let dtype = arguments.dtype.unwrap_or(SampleType::Complex128);
    let kinds = arguments.solver.kinds.resolve(arguments.shape.0.len(), dtype.is_real())?;
    let on_grid =
        |grid: Option<&[usize]>| with_fft_types!(dtype, &kinds, preview(arguments, &kinds, grid));
    let preview = on_grid(arguments.grid.as_ref().map(|Lengths(grid)| &grid[..]))?;
    if let Some(path) = arguments.svg.as_ref().filter(|_| world.rank() == 0) {
        let written = fs::write(path, svg::decompositions(&preview));
        written.map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
    }
    let Some(network) = arguments.network else {
        return Ok(format!("{preview}\n"));
    };
    let mut rows = network::rows("as above", &preview).to_vec();
    let ranks = arguments.ranks.get();
    rows.extend(network::rows("slabs", &on_grid(Some(&[ranks]))?));
    let short = (2..=ranks.isqrt()).rfind(|&short| ranks.is_multiple_of(short));
    if let Some(short) = short.filter(|_| arguments.shape.0.len() > 2) {
        let pencils = on_grid(Some(&[ranks / short, short]))?;
        rows.extend(network::rows(&format!("pencils {}x{short}", ranks / short), &pencils));
    }
    Ok(format!("{preview}\n\n{}", network.prediction(&rows)))
}

fn preview<T: Sample, S: Sample>(
    arguments: &PreviewArguments,
    kinds: &[Kind],
    grid: Option<&[usize]>,
) -> gridloom::Result<Preview> {
    let options =
        arguments.threads.map(NonZeroUsize::get).into_iter().fold(Options::new(), Options::threads);
    let builder = Fft::<T, S>::builder(&arguments.shape.0).options(options).kinds(kinds);
    let builder = grid.iter().fold(builder, |builder, grid| builder.grid(grid));
    arguments.solver.apply(builder).preview(arguments.ranks.get())
}
