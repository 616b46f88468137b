//! What is to be transformed. It is the same on all ranks.

use crate::layout::{Dims, Partition};
use crate::{Device, Dtype};

#[derive(Debug, Clone)]
pub(super) struct Problem {
    pub shape: Dims,
    pub dtype: Dtype,
    /// The memory order of the input.
    pub order: Dims,
    /// The input's boxes, if the caller has fixed them.
    pub input: Option<Partition>,
    /// The output's boxes and memory order, if the caller has fixed them.
    pub output: Option<(Partition, Dims)>,
    /// The axes that the output must not split.
    pub whole_axes: Vec<usize>,
    pub output_like_input: bool,
    /// The most threads of any rank.
    pub threads: usize,
    pub device: Device,
}

impl Problem {
    /// The axis that is halved. It is transformed first, since no other can be while data is real.
    pub fn real_axis(&self) -> Option<usize> {
        (!self.dtype.is_complex()).then_some(self.shape.len() - 1)
    }

    pub fn field(&self) -> Form {
        Form { shape: self.shape, order: self.order, element_bytes: self.dtype.size() }
    }

    pub fn spectrum(&self) -> Form {
        let mut form = self.field();
        if let Some(axis) = self.real_axis() {
            form.shape[axis] = form.shape[axis] / 2 + 1;
            form.element_bytes *= 2;
        }
        form
    }

    /// The element of the field or of the spectrum, whichever has this form's size.
    pub fn dtype_of(&self, form: &Form) -> Dtype {
        match self.dtype {
            same if same.size() == form.element_bytes => same,
            Dtype::Float32 => Dtype::Complex64,
            _ => Dtype::Complex128,
        }
    }

    /// The axes to transform. One of a single point needs nothing, unless it is to turn complex.
    pub fn pending_axes(&self) -> Dims {
        let needed = |&axis: &usize| self.shape[axis] > 1 || Some(axis) == self.real_axis();
        (0..self.shape.len()).filter(needed).collect()
    }

    /// Removes from `pending`, and returns, what can be transformed in this partition.
    pub fn take_ready(&self, pending: &mut Dims, partition: &Partition) -> Dims {
        let blocked = |axis| pending.contains(&axis) && !partition.is_whole(axis);
        if self.real_axis().is_some_and(blocked) {
            return Dims::new();
        }
        let ready;
        (ready, *pending) = (*pending).into_iter().partition(|&axis| partition.is_whole(axis));
        ready
    }
}

/// The global array between two passes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Form {
    pub shape: Dims,
    pub order: Dims,
    pub element_bytes: usize,
}

impl Form {
    pub fn largest_bytes(&self, partition: &Partition) -> usize {
        partition.largest(&self.shape).iter().product::<usize>() * self.element_bytes
    }
}
