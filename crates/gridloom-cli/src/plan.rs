//! `gridloom plan`: the recipe for a job that is not running.

use std::fs;
use std::num::NonZeroUsize;

use anyhow::{Result, anyhow};
use gridloom::{Communicator, Fft, Options, Preview, Sample};

use crate::arguments::{Lengths, PreviewArguments, SampleType, with_sample_type};
use crate::svg;

pub fn run(arguments: &PreviewArguments, world: &Communicator) -> Result<String> {
    let preview = with_sample_type!(arguments.dtype, preview(arguments))?;
    if let Some(path) = arguments.svg.as_ref().filter(|_| world.rank() == 0) {
        let written = fs::write(path, svg::decompositions(&preview));
        written.map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
    }
    Ok(format!("{preview}\n"))
}

fn preview<T: Sample>(arguments: &PreviewArguments) -> gridloom::Result<Preview> {
    let options =
        arguments.threads.map(NonZeroUsize::get).into_iter().fold(Options::new(), Options::threads);
    let builder = Fft::<T>::builder(&arguments.shape.0).options(options);
    let builder = arguments.grid.iter().fold(builder, |builder, Lengths(grid)| builder.grid(grid));
    builder.preview(arguments.ranks.get())
}
