//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand, ValueEnum};
use gridloom::{Communicator, Fft, FftBuilder, Method, Norm, Options, Sample};

/// Distributed FFTs, in one process or under mpirun.
#[derive(Parser)]
#[command(name = "gridloom", version)]
pub enum Command {
    /// Transform a .npy file, with NumPy's results
    ///
    /// A complex file gives fftn, a real one rfftn. Integers and booleans are read as float64.
    Fft(FftArguments),
    /// Verify an operation, then time it
    #[command(subcommand)]
    Bench(Bench),
    /// Show the MPI, instruction set and GPU found, and how to get what is missing
    Info,
}

#[derive(Args)]
pub struct FftArguments {
    /// The array to transform
    #[arg(value_name = "IN.npy")]
    pub input: PathBuf,
    /// Where to write the result; it appears whole or not at all
    #[arg(value_name = "OUT.npy")]
    pub output: PathBuf,
    /// Compute ifftn, or irfftn with --real-length
    #[arg(long)]
    pub inverse: bool,
    /// The length of the real result's last axis
    #[arg(long, value_name = "N", requires = "inverse")]
    pub real_length: Option<NonZeroUsize>,
    /// Which direction is scaled: backward, ortho, forward or none
    #[arg(long, value_name = "MODE", default_value_t)]
    pub norm: Norm,
    #[command(flatten)]
    pub plan: PlanArguments,
}

#[derive(Subcommand)]
pub enum Bench {
    /// A forward and a backward FFT
    Fft(BenchArguments),
}

#[derive(Args)]
pub struct BenchArguments {
    /// The global array, as in 256x256x256
    #[arg(long)]
    pub shape: Lengths,
    /// The element type; a real one gives a real-to-complex transform
    #[arg(long, value_enum, default_value_t = SampleType::Complex128)]
    pub dtype: SampleType,
    /// How many runs to time [default: as many as take a second, and at least 5]
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroUsize>,
    /// Print JSON instead of a table
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub plan: PlanArguments,
}

#[derive(Args)]
pub struct PlanArguments {
    /// Let this many threads act as ranks; under mpirun the ranks are MPI's
    #[arg(long, value_name = "N")]
    pub ranks: Option<NonZeroUsize>,
    /// The ranks along the leading axes, as in 2x3 [default: the cheapest]
    #[arg(long)]
    grid: Option<Lengths>,
    /// Threads per rank [default: the rank's share of the cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How data travels: auto, shared or p2p [default: auto]
    #[arg(long, value_name = "NAME")]
    method: Option<Method>,
}

impl PlanArguments {
    pub fn builder<T: Sample>(&self, shape: &[usize], comm: &Communicator) -> FftBuilder<T> {
        let mut options = Options::new();
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        if let Some(method) = self.method {
            options = options.method(method);
        }
        let builder = Fft::builder(shape).comm(comm).options(options);
        match &self.grid {
            Some(Lengths(grid)) => builder.grid(grid),
            None => builder,
        }
    }
}

/// The element types of a transform, under NumPy's names.
#[derive(Clone, Copy, ValueEnum)]
pub enum SampleType {
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// Calls a generic function with the Rust type of a [`SampleType`].
macro_rules! with_sample_type {
    ($sample_type:expr, $function:ident($($argument:expr),*)) => {
        match $sample_type {
            SampleType::Float32 => $function::<f32>($($argument),*),
            SampleType::Float64 => $function::<f64>($($argument),*),
            SampleType::Complex64 => $function::<gridloom::Complex32>($($argument),*),
            SampleType::Complex128 => $function::<gridloom::Complex64>($($argument),*),
        }
    };
}
pub(crate) use with_sample_type;

/// Positive numbers joined by `x`.
#[derive(Clone)]
pub struct Lengths(pub Vec<usize>);

impl FromStr for Lengths {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lengths = text.split('x').map(|n| n.parse().map(NonZeroUsize::get));
        let lengths = lengths.collect::<Result<_, _>>();
        (lengths.map(Lengths)).map_err(|_| "expected positive numbers joined by x, as in 4x8")
    }
}
