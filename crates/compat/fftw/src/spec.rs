//! A gridloom plan in FFTW's layouts, as plain data that is the same on all ranks.

use gridloom::untyped::{self, Arguments, Subject, Value};
use gridloom::{Communicator, Device, Dtype, Kind, Layout, Norm, Options, Result, Workspace};

use crate::blocks::block_of;

#[derive(Clone, PartialEq, Eq)]
pub struct Spec {
    /// The type of a real number.
    pub dtype: Dtype,
    pub operation: Operation,
    /// The shape in physical space.
    pub shape: Vec<usize>,
    /// How many numbers are interleaved at each point.
    pub fields: usize,
    /// The layout that a forward run reads, and the one that it writes.
    pub sides: [Slabs; 2],
}

#[derive(Clone, PartialEq, Eq)]
pub enum Operation {
    ComplexFft,
    RealFft,
    CosinesAndSines(Vec<Kind>),
    Transpose { is_in_place: bool },
}

/// One of FFTW's layouts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slabs {
    /// The axis that is split.
    pub axis: usize,
    /// The length of its blocks.
    pub block: usize,
    /// Whether axis 1 is the slowest in memory, and axis 0 the next.
    pub is_swapped: bool,
}

impl Spec {
    /// Makes the plan. With no number of `threads`, gridloom's variables choose one. Collective.
    pub fn plan(
        &self,
        comm: &Communicator,
        workspace: &Workspace,
        threads: Option<usize>,
    ) -> Result<untyped::Plan> {
        let options =
            threads.into_iter().fold(Options::new().device(Device::Cpu), Options::threads);
        let mut arguments = Arguments::from(options);
        arguments.set("workspace", Value::Workspace(workspace.clone()));
        let (dtype, fields) = self.element();
        let shape = [&self.shape[..], &[fields][..usize::from(fields > 1)]].concat();
        let layout = |side| self.layout(side, shape.clone(), comm.rank());
        let (source, target) = comm.agree(layout(0).and_then(|first| Ok((first, layout(1)?))))?;

        let (axes, element) = (self.shape.len(), dtype.into());
        let mut kinds = match &self.operation {
            Operation::Transpose { is_in_place: false } => {
                let subject = Subject::Redistribute { source: &source, target: &target, element };
                return untyped::Plan::new(comm, Ok((subject, arguments)));
            }
            // An FFT that transforms nothing keeps its one copy of the data where the other FFTs do.
            Operation::Transpose { is_in_place: true } => Vec::new(),
            Operation::ComplexFft | Operation::RealFft => vec![Kind::Fft; axes],
            Operation::CosinesAndSines(kinds) => kinds.clone(),
        };
        kinds.resize(shape.len(), Kind::None);
        arguments.set("kinds", Value::list(kinds));
        arguments.set("norm", Value::text(Norm::None));
        arguments.set("overwrite_padding", Value::text(true));
        arguments.set("input", Value::Layout(source.into()));
        arguments.set("output", Value::Layout(target.into()));
        untyped::Plan::new(comm, Ok((Subject::Fft { shape: &shape, element }, arguments)))
    }

    /// The type of the input's elements, and how many of those each point has. A transpose moves pairs of
    /// reals as one.
    fn element(&self) -> (Dtype, usize) {
        let complex =
            if self.dtype == Dtype::Float32 { Dtype::Complex64 } else { Dtype::Complex128 };
        match self.operation {
            Operation::ComplexFft => (complex, self.fields),
            Operation::Transpose { .. } if self.fields.is_multiple_of(2) => {
                (complex, self.fields / 2)
            }
            _ => (self.dtype, self.fields),
        }
    }

    /// The layout of `rank` on one side. `shape` ends with the axis of the fields, if there is one.
    fn layout(&self, side: usize, mut shape: Vec<usize>, rank: usize) -> Result<Layout> {
        let (Slabs { axis, block, is_swapped }, last) = (self.sides[side], self.shape.len() - 1);
        let (mut ghosts, modes) = (vec![(0, 0); shape.len()], shape[last] / 2 + 1);
        match (&self.operation, side) {
            // A real row is padded to the length of its half spectrum.
            (Operation::RealFft, 0) => ghosts[last].1 = 2 * modes - shape[last],
            (Operation::RealFft, _) => shape[last] = modes,
            _ => {}
        }
        let held = block_of(rank, block, shape[axis]);
        let (mut start, mut count) = (vec![0; shape.len()], shape.clone());
        (start[axis], count[axis]) = (held.start, held.len());
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.swap(0, usize::from(is_swapped));
        Layout::new(&shape, &start, &count)?.with_order(&order)?.with_ghosts(&ghosts)
    }

    /// The customary count of a run's floating-point operations on all ranks: 5 N log₂ N for N complex points.
    pub fn flops(&self) -> f64 {
        let points: f64 = self.shape.iter().map(|&length| length as f64).product();
        let factor = match self.operation {
            Operation::ComplexFft => 5.0,
            Operation::RealFft | Operation::CosinesAndSines(_) => 2.5,
            Operation::Transpose { .. } => 0.0,
        };
        factor * self.fields as f64 * points * points.log2()
    }
}
