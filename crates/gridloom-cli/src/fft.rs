//! `gridloom fft`: the transform of a file.

use anyhow::{Context, Result, ensure};
use gridloom::internal::require_memory;
use gridloom::npy::{Reader, Writer};
use gridloom::{
    Communicator, Device, DeviceArray, Dtype, Element, Elements, ElementsMut, FftBuilder, Kind,
    Layout, Options, Sample,
};

use crate::arguments::{FftArguments, SampleType};
use crate::kinds::{halved_axis, with_fft_types};
use crate::progress::Progress;

pub fn run(arguments: &FftArguments, comm: &Communicator) -> Result<()> {
    let reader = Reader::open(&arguments.input, comm)?;
    let writer = Writer::new(&arguments.output, comm)?;
    let mut shape = reader.shape().to_vec();
    let has_real_file = !reader.dtype().is_complex();
    let is_halved = if arguments.inverse { arguments.real_length.is_some() } else { has_real_file };
    let kinds = arguments.kinds.resolve(shape.len(), is_halved)?;
    if let Some(length) = arguments.real_length.filter(|_| !shape.is_empty()) {
        let axis = halved_axis(&kinds).context("--real-length needs an axis of kind fft")?;
        let (modes, found) = (length.get() / 2 + 1, shape[axis]);
        ensure!(
            modes == found,
            "--real-length {length} needs {modes} points along axis {axis}, but {} has {found}",
            arguments.input.display()
        );
        shape[axis] = length.get();
    }
    let is_real = is_halved || (has_real_file && halved_axis(&kinds).is_none());
    let is_single = matches!(reader.dtype(), Dtype::Float16 | Dtype::Float32 | Dtype::Complex64);
    let sample_type = match (is_real, is_single) {
        (true, true) => SampleType::Float32,
        (true, false) => SampleType::Float64,
        (false, true) => SampleType::Complex64,
        (false, false) => SampleType::Complex128,
    };
    let files = Files { comm, reader, writer };
    Ok(with_fft_types!(sample_type, &kinds, transform(files, &shape, &kinds, arguments))?)
}

/// The open input and output files, and the ranks that share them.
struct Files<'a> {
    comm: &'a Communicator,
    reader: Reader,
    writer: Writer,
}

fn transform<T: Sample, S: Sample>(
    files: Files,
    shape: &[usize],
    kinds: &[Kind],
    arguments: &FftArguments,
) -> gridloom::Result<()> {
    let options = arguments.engine.into_iter().fold(arguments.plan.options(), Options::engine);
    let builder = arguments.plan.builder::<T, S>(shape, files.comm).options(options).kinds(kinds);
    let builder = arguments.compression.into_iter().fold(builder, FftBuilder::compression);
    let mut fft = builder.norm(arguments.norm).build()?;
    crate::warn(&fft.report(), files.comm);
    let (field, spectrum) = (fft.input().clone(), fft.output().clone());
    let device = fft.device();
    let arrays = field.len() * size_of::<T>() + spectrum.len() * size_of::<S>();
    require_memory(files.comm, "the arrays", arrays)?;
    // The plan moves into the closure, so that its workspace is freed before the writing.
    if arguments.inverse {
        files.run(device, &spectrum, &field, move |from, to| fft.backward(from, to))
    } else {
        files.run(device, &field, &spectrum, move |from, to| fft.forward(from, to))
    }
}

impl Files<'_> {
    /// Reads the input into layout `from`, transforms it on `device`, and writes it from layout `to`.
    fn run<A: Element, B: Element>(
        self,
        device: Device,
        from: &Layout,
        to: &Layout,
        transform: impl FnOnce(&dyn Elements<A>, &mut dyn ElementsMut<B>) -> gridloom::Result<()>,
    ) -> gridloom::Result<()> {
        let progress = Progress::new(self.comm, from);
        let comm = self.comm;
        let input = self.reader.read_with_progress(from, progress.phase("reading", 0..30))?;
        progress.phase("transforming", 30..50)(0.0);
        let output = if device == Device::Cpu {
            let mut output = comm.agree(to.zeros())?;
            transform(&input, &mut output).map(|()| output)?
        } else {
            let input = comm.agree(DeviceArray::from_slice(&input, comm))?;
            let mut output = comm.agree(DeviceArray::zeros(to.len(), comm))?;
            transform(&input, &mut output)?;
            comm.agree(output.to_vec())?
        };
        drop(input);
        self.writer.write(&output, to, progress.phase("writing", 50..100))
    }
}
