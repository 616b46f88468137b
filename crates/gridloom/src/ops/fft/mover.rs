//! A move or an exchange of a chain on a GPU, as launches.

use gridloom_cuda::kernels::{Action, Part};

use super::chain::Place;
use crate::backend::Located;
use crate::backend::cuda::CudaCopier;
use crate::exchange::{Messages, Packer};
use crate::memory::Span;

pub(super) struct Mover<'a> {
    copier: CudaCopier,
    /// The source and the target, each with the memory of its fields.
    arrays: [(Place, &'a [Span]); 2],
    part: Part,
    /// Of the two ends. What stays on the rank takes both at once.
    factors: [f64; 2],
    has_own_left: bool,
}

impl<'a> Mover<'a> {
    /// Queues the zeroing that padding or truncation needs.
    pub fn begin(
        copier: CudaCopier,
        arrays: [(Place, &'a [Span]); 2],
        (part, factors): (Part, [f64; 2]),
    ) -> Self {
        for (side, (place, fields)) in arrays.iter().enumerate() {
            for slab in place.cleared(side == 0) {
                let slabs = fields.iter().map(|&field| Located::new(field, &place.patch, &slab));
                // SAFETY: as promised to the run.
                unsafe { copier.launch(slabs.map(|slab| (slab, slab)), Action::Zero) }
            }
        }
        Mover { copier, arrays, part, factors, has_own_left: true }
    }

    fn launch(&self, pairs: impl Iterator<Item = (Located, Located)> + Clone, factor: f64) {
        let action = if factor == 1.0 { Action::Keep } else { Action::Scale(self.part, factor) };
        // SAFETY: as promised to the run, and the driver hands out a place only while it is free.
        unsafe { self.copier.launch(pairs, action) }
    }

    /// The points of each field of each piece: in the arrays of one side, and in their place.
    fn beside(
        &self,
        side: usize,
        traffic: &Messages,
        pieces: &[(usize, usize)],
    ) -> impl Iterator<Item = (Located, Located)> + Clone {
        let (place, arrays) = self.arrays[side];
        place.patches(side == 0).flat_map(move |patch| {
            let fields = pieces.iter().flat_map(move |&piece| traffic.fields(piece).zip(arrays));
            fields.filter_map(move |((piece, memory), &array)| {
                let common = patch.region.intersect(&piece.region)?;
                Some((Located::new(array, &patch, &common), Located::new(memory, piece, &common)))
            })
        })
    }
}

impl Packer for Mover<'_> {
    fn pack(&mut self, _: usize, sends: &Messages, pieces: &[(usize, usize)]) {
        self.launch(self.beside(0, sends, pieces), self.factors[0]);
    }

    fn unpack(&mut self, receives: &Messages, pieces: &[(usize, usize)]) {
        let pairs = self.beside(1, receives, pieces).map(|(array, place)| (place, array));
        self.launch(pairs, self.factors[1]);
    }

    fn has_local_work(&self) -> bool {
        self.has_own_left
    }

    fn do_local_work(&mut self) {
        self.has_own_left = false;
        let [(from, sources), (to, targets)] = self.arrays;
        let patches = from.patches(true).flat_map(|a| to.patches(false).map(move |b| (a, b)));
        let pairs = patches.flat_map(|(from, to)| {
            let own = from.region.intersect(&to.region);
            sources.iter().zip(targets).filter_map(move |(&source, &target)| {
                Some((Located::new(source, &from, &own?), Located::new(target, &to, &own?)))
            })
        });
        self.launch(pairs, self.factors[0] * self.factors[1]);
    }
}
