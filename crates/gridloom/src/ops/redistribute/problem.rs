//! A redistribution as the tuner sees it, and the pattern of each direction.

use std::borrow::Cow;

use super::copies::Copies;
use super::geometry::{Geometry, Pencils};
use crate::device::{Copier, Kernels};
use crate::layout::{crossed, tile_extent};
use crate::memory::CACHE_LINE;
use crate::ops::flight::{Program, checked_fields};
use crate::ops::holdings::{Holdings, particulars};
use crate::pattern::{Chunking, Patch, Slices, Wire, redistribution};
use crate::timer::{Activity, Timer};
use crate::transport::{Cargo, Context, Mode};
use crate::tune::{Choices, Tunable, digest};
use crate::{Communicator, Compression, Dtype, Permutation, Result};

/// The pieces of a round should stay in the caches together, yet each be worth its latency.
const ROUND_BYTES: usize = 256 << 10;
const LEAST_PIECE_BYTES: usize = 64 << 10;

pub(super) struct Problem {
    pub comm: Communicator,
    pub sides: Sides,
    pub element_bytes: usize,
    pub fields: usize,
    pub in_place: bool,
    pub compression: Option<(Compression, Dtype)>,
    /// The most threads of any rank.
    pub threads: usize,
}

pub(super) enum Sides {
    Given(Box<Geometry>),
    /// With the grid, if the caller gave it.
    Pencils(Pencils, Option<Vec<usize>>),
}

impl Tunable for Problem {
    type Program = Program<Copies>;
    const TILE_BYTES: &[usize] = &[64 << 10, 16 << 10, 32 << 10, 128 << 10, 256 << 10];

    fn description(&self, comm: &Communicator) -> Result<String> {
        let sides = match &self.sides {
            Sides::Given(geometry) => {
                let layouts = geometry.layouts.each_ref().map(particulars).join(" ");
                let shape = crossed(geometry.layouts[0].shape());
                format!("redistribution of {shape} between layouts {}", digest(comm, &layouts)?)
            }
            Sides::Pencils(Pencils { shape, axes: [from, to] }, grid) => {
                let grid = grid.as_deref().map_or("free".into(), crossed);
                format!("transpose of {} from axis {from} to {to}, grid {grid}", crossed(shape))
            }
        };
        let compression =
            self.compression.map_or("none".into(), |(how, dtype)| format!("{how} of {dtype}"));
        Ok(format!(
            "{sides}, {} fields of {} bytes, compression {compression}",
            self.fields, self.element_bytes
        ))
    }

    fn grids(&self) -> Vec<Vec<usize>> {
        match &self.sides {
            Sides::Given(_) => vec![Vec::new()],
            Sides::Pencils(_, Some(grid)) => vec![grid.clone()],
            Sides::Pencils(pencils, None) => pencils.grids(self.comm.size()),
        }
    }

    fn bind(&self, context: &Context, choices: &Choices) -> Result<Self::Program> {
        let geometry = match &self.sides {
            Sides::Given(geometry) => Cow::Borrowed(&**geometry),
            Sides::Pencils(pencils, _) => {
                Cow::Owned(pencils.geometry(&choices.grid, self.comm.rank()))
            }
        };
        let Context { comm, settings, .. } = *context;
        let (Problem { element_bytes, fields, .. }, layouts) = (self, &geometry.layouts);
        let len = layouts[0].len().max(layouts[1].len());
        let bytes = comm.agree(checked_fields(*fields, *element_bytes, len))?;
        let own = layouts[0].region().intersect(layouts[1].region()).map(|own| {
            let orders = geometry.holdings.each_ref().map(|side| side.orders[comm.rank()]);
            // With no messages to look at, the copier may as well have it all.
            let volume = if comm.size() == 1 { usize::MAX } else { self.points_per_round() };
            own.tiles(&tile_extent(&own.count, &orders, 1, volume), &orders[0])
        });
        let kernels = Kernels { simd: settings.simd, tile_bytes: choices.tile_bytes };
        let copier = Copier::new(kernels, *element_bytes, bytes, settings.threads);
        let work = copier.map(|copier| Copies {
            comm: comm.clone(),
            copier,
            element_bytes: *element_bytes,
            fields: *fields,
            layouts: layouts.clone(),
            no_reverse: geometry.no_reverse.clone(),
            own,
            saving: Timer::new(Activity::Copy, settings.time_stages),
            arrays: [(); 2].map(|()| Vec::with_capacity(*fields)),
            direction: 0,
            own_tiles_done: 0,
        });
        let directions = if geometry.no_reverse.is_some() { 1 } else { 2 };
        let cargo = |direction| self.cargo(&geometry, direction, choices.modes[0][direction]);
        let spare = if self.in_place { bytes } else { 0 };
        Program::bind(context, choices, (0..directions).map(cargo), spare, work)
    }
}

impl Problem {
    /// The points that are worth copying between two looks at the messages.
    fn points_per_round(&self) -> usize {
        (ROUND_BYTES * self.threads / (self.element_bytes * self.fields)).max(1)
    }

    /// What one direction moves between ranks. Collective.
    fn cargo(&self, geometry: &Geometry, direction: usize, mode: Mode) -> Result<Cargo> {
        let (rank, sides) = (self.comm.rank(), [direction, 1 - direction]);
        let [source, target]: [&Holdings; 2] = sides.map(|side| &geometry.holdings[side]);
        let (edge, header) = match self.compression {
            Some(_) => (Compression::EDGE, Compression::HEADER_BYTES / self.element_bytes),
            None => (1, 0),
        };
        let wire = |sender: usize, receiver: usize| {
            let mut orders = [source.orders[sender], target.orders[receiver]];
            if mode.permutation == Permutation::Packing {
                orders.reverse();
            }
            let [order, other_order] = orders;
            let strided_axes = order.into_iter().filter(|_| order != other_order).collect();
            Wire {
                order,
                other_order,
                strided_axes,
                cache_line: CACHE_LINE.div_ceil(self.element_bytes),
                header,
            }
        };
        let mut chunking = Chunking::Slices(Slices::WHOLE);
        if mode.wants_pieces() {
            let met = target.boxes.iter().enumerate().filter(|&(peer, theirs)| {
                peer != rank && theirs.intersect(&source.boxes[rank]).is_some()
            });
            let peers = self.comm.largest(met.count())?.max(1);
            let least = LEAST_PIECE_BYTES.div_ceil(self.element_bytes * self.fields);
            chunking = Chunking::Tiles { volume: least.max(self.points_per_round() / peers), edge };
        }
        let (from, to) = (|r: usize| source.boxes[r], |r: usize| target.boxes[r]);
        Ok(Cargo {
            pattern: redistribution((rank, self.comm.size()), from, to, wire, chunking)
                .without(rank),
            element_bytes: self.element_bytes,
            fields: self.fields,
            arrays: Some(sides.map(|side| Patch::of(&geometry.layouts[side]))),
            compression: self.compression,
            lane: 0,
        })
    }
}
