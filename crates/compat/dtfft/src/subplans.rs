//! Makes the plans of gridloom that serve a dtFFT plan.

use gridloom::untyped::{self, Arguments, Element, Subject, Value};
use gridloom::{Communicator, Dtype, Layout, Result, Workspace};

use crate::arguments::PlanArguments;
use crate::boxes::volume;
use crate::choices::{Family, Precision, Stage};
use crate::decomposition::Decomposition;
use crate::route::{Operation, Route};

/// What all subplans of one dtFFT plan are made from.
pub struct SubplanBuilder<'a> {
    pub comm: &'a Communicator,
    pub arguments: &'a PlanArguments,
    pub boxes: &'a Decomposition,
    pub workspace: &'a Workspace,
}

impl SubplanBuilder<'_> {
    /// Makes the FFT from the plan's input straight to its output. All executors give the same
    /// values, so none of them chooses the engine. Collective.
    pub fn transform(&self) -> Result<untyped::Plan> {
        let input = self.layout(self.boxes.input())?;
        let mut options = self.options(Operation::Transpose);
        options.set("kinds", Value::list(self.arguments.kinds.iter().rev()));
        options.set("norm", Value::text("none"));
        options.set("input", Value::Layout(input.clone().into()));
        options.set("output", Value::Layout(self.layout(self.boxes.output)?.into()));
        let element = self.element(self.boxes.input());
        self.build(Subject::Fft { shape: input.shape(), element }, options)
    }

    /// Makes the redistribution along a route. Collective.
    pub fn redistribution(&self, route: Route) -> Result<untyped::Plan> {
        let (source, target) = (&self.layout(route.from)?, &self.layout(route.to)?);
        let subject = Subject::Redistribute { source, target, element: self.element(route.from) };
        self.build(subject, self.options(route.operation()))
    }

    fn build(&self, subject: Subject, options: Arguments) -> Result<untyped::Plan> {
        untyped::Plan::new(self.comm, Ok((subject, options))).map(untyped::Plan::refusing_at_once)
    }

    fn options(&self, operation: Operation) -> Arguments {
        let exchange = self.arguments.exchange_options(operation);
        let mut options = Arguments::from(exchange.options.clone());
        options.set("workspace", Value::Workspace(self.workspace.clone()));
        if let Some(compression) = exchange.compression {
            options.set("compression", Value::text(compression));
        }
        options
    }

    fn element(&self, stage: Stage) -> Element {
        let is_complex = self.arguments.family == Family::C2c || self.boxes.is_halved(stage);
        Element::from(match (is_complex, self.arguments.precision) {
            (true, Precision::Single) => Dtype::Complex64,
            (true, Precision::Double) => Dtype::Complex128,
            (false, Precision::Single) => Dtype::Float32,
            (false, Precision::Double) => Dtype::Float64,
        })
    }

    /// Returns this rank's layout at a stage, with its axes slowest first as gridloom lists them.
    fn layout(&self, stage: Stage) -> Result<Layout> {
        let boxes = self.boxes;
        let region = boxes.region(stage).expect("routes lead to the plan's stages");
        let shape: Vec<_> = boxes.shape(stage).iter().rev().copied().collect();
        let ranges = region[..boxes.ndims].iter().rev();
        // A program's empty box may lie anywhere.
        let ranges = ranges.map(|range| if volume(region) == 0 { 0..0 } else { range.clone() });
        let (start, count): (Vec<_>, Vec<_>) =
            ranges.map(|range| (range.start, range.len())).unzip();
        let order: Vec<_> =
            boxes.order(stage).iter().rev().map(|axis| boxes.ndims - 1 - axis).collect();
        Layout::new(&shape, &start, &count)?.with_order(&order)
    }
}
