//! gridloom's plans on C's untyped pointers.

use std::fmt::Display;
use std::ptr;

use gridloom::{
    Device, Elements, ElementsMut, ErrorKind, Fft, Layout, Pending, Redistribute, Report, Result,
    Sample,
};

use crate::boxes::volume;
use crate::choices::{Direction, Stage};
use crate::decomposition::Decomposition;

/// A stage that the plan has, with its axes slowest first as gridloom lists them.
pub fn layout(boxes: &Decomposition, stage: Stage) -> Result<Layout> {
    let block = boxes.block(stage).expect("routes lead to the plan's stages");
    let shape: Vec<_> = boxes.shape(stage).iter().rev().copied().collect();
    let ranges = block[..boxes.ndims].iter().rev();
    // A program's empty box may lie anywhere.
    let ranges = ranges.map(|range| if volume(block) == 0 { 0..0 } else { range.clone() });
    let (start, count): (Vec<_>, Vec<_>) = ranges.map(|range| (range.start, range.len())).unzip();
    let order: Vec<_> =
        boxes.order(stage).iter().rev().map(|axis| boxes.ndims - 1 - axis).collect();
    Layout::new(&shape, &start, &count)?.with_order(&order)
}

/// The addresses of a call's input and output.
#[derive(Clone, Copy)]
pub struct Arrays {
    source: usize,
    target: usize,
}

impl Arrays {
    /// # Safety
    /// Each is null, or has the plan's allocation size on the plan's platform and is left to the
    /// run until that has ended. They are equal or apart.
    pub unsafe fn new(source: usize, target: usize) -> Arrays {
        Arrays { source, target }
    }

    /// A rank that holds nothing may give null for both.
    pub fn are_one(self) -> bool {
        self.source == self.target && self.source != 0
    }

    pub fn include(self, address: usize) -> bool {
        address != 0 && [self.source, self.target].contains(&address)
    }

    /// Whether they can hold anything where they must, and are aligned.
    pub fn are_usable(self, are_empty: [bool; 2], alignment: usize) -> bool {
        let is_usable = |(address, is_empty): (usize, bool)| {
            (address != 0 || is_empty) && address.is_multiple_of(alignment)
        };
        [self.source, self.target].into_iter().zip(are_empty).all(is_usable)
    }

    /// Whether those that hold anything are in device memory.
    pub fn are_on_gpu(self, are_empty: [bool; 2]) -> bool {
        let mut arrays = [self.source, self.target].into_iter().zip(are_empty);
        arrays.all(|(address, is_empty)| is_empty || gridloom::untyped::is_on_gpu(address))
    }

    fn sized(self, lens: [usize; 2], device: Device) -> (Raw, Raw) {
        let raw = |address, len| Raw { address, len, device };
        (raw(self.source, lens[0]), raw(self.target, lens[1]))
    }
}

/// One of [`Arrays`], with as many elements as a run touches.
pub struct Raw {
    address: usize,
    len: usize,
    device: Device,
}

impl Raw {
    fn elements<T>(&self) -> (*mut [T], Device) {
        let start = match self.address {
            0 => ptr::dangling_mut(),
            address => ptr::with_exposed_provenance_mut(address),
        };
        (ptr::slice_from_raw_parts_mut(start, self.len), self.device)
    }
}

// SAFETY: promised to `Arrays::new`; null and misaligned addresses are refused before a run.
unsafe impl<T> Elements<T> for Raw {
    fn locate(&self) -> (*const [T], Device) {
        let (elements, device) = self.elements();
        (elements, device)
    }
}

// SAFETY: as above.
unsafe impl<T> ElementsMut<T> for Raw {
    fn locate_mut(&mut self) -> (*mut [T], Device) {
        self.elements()
    }
}

pub type Flight = Pending<(Raw, Raw)>;

pub trait Runner: Display + Send {
    fn run(&mut self, direction: Direction, arrays: Arrays) -> Result<()>;

    fn report(&self) -> Report;

    /// Starts a forward run on two arrays.
    fn start(&mut self, _: Arrays) -> Result<Flight> {
        Err(gridloom::Error::new(ErrorKind::InvalidArgument, "a transform cannot be started"))
    }
}

impl<T: Sample, S: Sample> Runner for Fft<T, S> {
    fn run(&mut self, direction: Direction, arrays: Arrays) -> Result<()> {
        let ([field, spectrum], is_forward) =
            ([self.input().len(), self.output().len()], direction == Direction::Forward);
        if arrays.are_one() {
            // An odd number of reals is rounded up here, but the run stays within them.
            let (mut both, _) = arrays.sized([self.in_place_len(); 2], self.device());
            let run = if is_forward { Fft::forward_in_place } else { Fft::backward_in_place };
            run(self, &mut both)
        } else if is_forward {
            let (source, mut target) = arrays.sized([field, spectrum], self.device());
            self.forward(&source, &mut target)
        } else {
            let (source, mut target) = arrays.sized([spectrum, field], self.device());
            self.backward(&source, &mut target)
        }
    }

    fn report(&self) -> Report {
        Fft::report(self)
    }
}

impl<T: Sample> Runner for Redistribute<T> {
    fn run(&mut self, direction: Direction, arrays: Arrays) -> Result<()> {
        if direction == Direction::Backward {
            return Runner::run(&mut self.reversed()?, Direction::Forward, arrays);
        }
        let lens = [self.source().len(), self.target().len()];
        if arrays.are_one() {
            self.run_in_place(&mut arrays.sized([lens[0].max(lens[1]); 2], self.device()).0)
        } else {
            let (source, mut target) = arrays.sized(lens, self.device());
            Redistribute::run(self, &source, &mut target)
        }
    }

    fn report(&self) -> Report {
        Redistribute::report(self)
    }

    fn start(&mut self, arrays: Arrays) -> Result<Flight> {
        let (source, target) =
            arrays.sized([self.source().len(), self.target().len()], self.device());
        Redistribute::start(self, source, target).map_err(|refused| refused.error)
    }
}
