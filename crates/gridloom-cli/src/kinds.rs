//! The arguments that say what an FFT does along each axis.

use anyhow::{Result, ensure};
use clap::Args;
use gridloom::{FftBuilder, Kind, Sample};

use crate::arguments::Lengths;

#[derive(Args)]
pub struct KindArguments {
    /// The transform along each axis, or one for all: fft, none, dct1 to dct4 or dst1 to dst4
    /// [default: fft]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// Transform only these axes, as in 0,2; --kinds may then list one for each
    #[arg(long, value_name = "AXIS,...", value_delimiter = ',', allow_hyphen_values = true)]
    axes: Vec<isize>,
}

impl KindArguments {
    /// The kind of each of `count` axes. `is_real` says whether the field is real.
    pub fn resolve(&self, count: usize, is_real: bool) -> Result<Vec<Kind>> {
        let mut axes = Vec::new();
        for &named in &self.axes {
            let axis = if named < 0 { named + count as isize } else { named } as usize;
            ensure!(axis < count, "--axes names axis {named}, but the array has {count} axes");
            ensure!(!axes.contains(&axis), "--axes names axis {axis} twice");
            axes.push(axis);
        }
        let (given, mut kinds) = (self.kinds.len(), vec![Kind::None; count]);
        if axes.is_empty() {
            axes.extend(0..count);
        }
        ensure!(
            [0, 1, axes.len(), count].contains(&given),
            "--kinds lists {given} kinds, but there are {} axes to transform",
            axes.len()
        );
        for (place, &axis) in axes.iter().enumerate() {
            let index = [(1, 0), (axes.len(), place), (count, axis)].into_iter();
            let index = index.filter(|&(len, _)| len == given).map(|(_, index)| index).next();
            kinds[axis] = index.map_or(Kind::Fft, |index| self.kinds[index]);
        }
        // NumPy would halve the axis that is listed last.
        let listed_last = axes.into_iter().rfind(|&axis| kinds[axis] == Kind::Fft);
        ensure!(
            !is_real || listed_last == halved_axis(&kinds),
            "a real transform halves the last axis of kind fft, so --axes must list that one last"
        );
        Ok(kinds)
    }
}

/// The axis that a real field's transform halves. With no such axis, the spectrum is real too.
pub fn halved_axis(kinds: &[Kind]) -> Option<usize> {
    kinds.iter().rposition(|&kind| kind == Kind::Fft)
}

/// The arguments that a solver adds to a plain FFT: kinds, padding and a batch.
#[derive(Args)]
pub struct SolverArguments {
    #[command(flatten)]
    pub kinds: KindArguments,
    /// An FFT's larger shape in physical space, to dealias
    #[arg(long, value_name = "SHAPE")]
    pub padded: Option<Lengths>,
    /// How many fields an FFT takes together [default: 1]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
}

impl SolverArguments {
    /// Gives `builder` the padding and the batch. The caller resolves the kinds.
    pub fn apply<T: Sample, S: Sample>(&self, builder: FftBuilder<T, S>) -> FftBuilder<T, S> {
        let builder = self.batch.into_iter().fold(builder, FftBuilder::batch);
        self.padded.iter().fold(builder, |builder, Lengths(shape)| builder.padded(shape))
    }
}

/// Calls a generic function with the Rust types of a field and of its spectrum.
macro_rules! with_fft_types {
    ($sample_type:expr, $kinds:expr, $function:ident($($argument:expr),*)) => {{
        use gridloom::{Complex32, Complex64};
        match ($sample_type, $crate::kinds::halved_axis($kinds)) {
            (SampleType::Float32, None) => $function::<f32, f32>($($argument),*),
            (SampleType::Float64, None) => $function::<f64, f64>($($argument),*),
            (SampleType::Float32, _) => $function::<f32, Complex32>($($argument),*),
            (SampleType::Float64, _) => $function::<f64, Complex64>($($argument),*),
            (SampleType::Complex64, _) => $function::<Complex32, Complex32>($($argument),*),
            (SampleType::Complex128, _) => $function::<Complex64, Complex64>($($argument),*),
        }
    }};
}
pub(crate) use with_fft_types;
