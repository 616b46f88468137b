//! A redistribution as the tuner sees it, and the pattern of each direction.

use std::borrow::Cow;

use super::copies::Copies;
use super::geometry::{Geometry, Pencils};
use crate::backend::timer::Activity;
use crate::exchange::Context;
use crate::layout::{shape_text, tile_extent};
use crate::memory::reserved;
use crate::ops::flight::{Program, checked_fields};
use crate::ops::reshape::Reshape;
use crate::pattern::layout_text;
use crate::tune::{Choices, Tunable, digest};
use crate::{Communicator, Device, Result};

pub(super) struct Problem {
    pub comm: Communicator,
    pub sides: Sides,
    pub reshape: Reshape,
    pub in_place: bool,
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
                let layouts = geometry.layouts.each_ref().map(layout_text).join(" ");
                let shape = shape_text(geometry.layouts[0].shape());
                format!("redistribution of {shape} between layouts {}", digest(comm, &layouts)?)
            }
            Sides::Pencils(Pencils { shape, axes: [from, to] }, grid) => {
                let grid = grid.as_deref().map_or("free".into(), shape_text);
                format!("transpose of {} from axis {from} to {to}, grid {grid}", shape_text(shape))
            }
        };
        let Reshape { element_bytes, fields, compression, .. } = self.reshape;
        let compression =
            compression.map_or("none".into(), |(how, dtype)| format!("{how} of {dtype}"));
        Ok(format!("{sides}, {fields} fields of {element_bytes} bytes, compression {compression}"))
    }

    fn permuted_bytes(&self) -> Option<usize> {
        Some(self.reshape.element_bytes)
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
        let (Reshape { element_bytes, fields, .. }, layouts) = (self.reshape, &geometry.layouts);
        let len = layouts[0].len().max(layouts[1].len());
        let bytes = comm.agree(checked_fields(fields, element_bytes, len))?;
        let own = layouts[0].region().intersect(layouts[1].region()).map(|own| {
            let orders = geometry.holdings.each_ref().map(|side| side.orders[comm.rank()]);
            // With no messages to look at, the copier may as well have it all.
            let is_alone = comm.size() == 1 || settings.device == Device::Cuda;
            let volume =
                if is_alone { usize::MAX } else { self.reshape.points_per_round(Device::Cpu) };
            own.tiles(&tile_extent(&own.count, &orders, 1, volume), &orders[0])
        });
        let copier = context.copier(choices.tiling, element_bytes, bytes);
        let parts = copier.and_then(|copier| Ok((copier, [reserved(fields)?, reserved(fields)?])));
        let work = parts.map(|(copier, arrays)| Copies {
            comm: comm.clone(),
            copier,
            element_bytes,
            fields,
            layouts: layouts.clone(),
            no_reverse: geometry.no_reverse.clone(),
            own,
            saving: context.timer(Activity::Copy),
            arrays,
            direction: 0,
            own_tiles_done: 0,
        });
        let directions = if geometry.no_reverse.is_some() { 1 } else { 2 };
        let cargo = |direction: usize| {
            let sides = [direction, 1 - direction];
            let holdings = sides.map(|side| &geometry.holdings[side]);
            let arrays = sides.map(|side| layouts[side].patch());
            self.reshape.cargo(context, holdings, arrays, choices.modes[0][direction])
        };
        let spare = if self.in_place { bytes } else { 0 };
        Program::bind(context, choices, (0..directions).map(cargo), spare, work)
    }
}
