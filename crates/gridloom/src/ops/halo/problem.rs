//! The boxes that this rank trades with each other, and a halo exchange as the tuner sees it.

use std::sync::Arc;

use super::ghosts::Ghosts;
use crate::error::require;
use crate::exchange::{Context, ExchangeSpec};
use crate::layout::{ByAxis, dense_strides, shape_text};
use crate::memory::{TryGrow, collected};
use crate::ops::flight::Program;
use crate::pattern::layout_text;
use crate::pattern::{Domain, Frame, Image, Pattern, Selection};
use crate::tune::{Choices, Tunable, digest};
use crate::{Communicator, Layout, Result};

/// Keeps a plan within a few hundred megabytes. Only ghosts many times wider than a periodic array
/// come near it.
const MOST_BOXES: usize = 1 << 20;

/// What one message holds of one field.
pub(super) struct Link {
    pub peer: usize,
    /// Each box in the array, and in the message.
    pub boxes: Vec<[Selection; 2]>,
    pub volume: usize,
}

pub(super) struct Links {
    /// The points that others have as ghosts, and this rank's ghosts. Both by ascending peer.
    pub sides: [Vec<Link>; 2],
    /// The points that are this rank's own ghosts, each box with its image.
    pub own: Vec<[Selection; 2]>,
}

impl Links {
    pub fn new(
        domain: &Domain,
        layout: &Layout,
        (rank, ranks): (usize, usize),
        frame: impl Fn(usize) -> Frame,
    ) -> Result<Links> {
        let (mine, patch) = (frame(rank), layout.patch());
        let points = |image: &Image| patch.select(&image.points);
        let ghosts = |image: &Image| {
            let unused = |axis: usize| layout.ghosts()[axis].0 - mine.widths[axis][0];
            let skipped = |axis| (unused(axis) + image.first_ghost[axis]) * patch.strides[axis];
            let offset = (0..patch.strides.len()).map(skipped).sum();
            Selection { offset, lengths: image.points.count, strides: patch.strides }
        };
        let mut links = Links { sides: Default::default(), own: Vec::new() };
        let mut count = 0;
        for (peer, theirs) in (0..ranks).map(|peer| (peer, frame(peer))) {
            let pairs = [(&theirs, &mine.owned), (&mine, &theirs.owned)];
            for (side, (holder, source)) in pairs.into_iter().enumerate() {
                count += domain.count(holder, source);
                require!(
                    count <= MOST_BOXES,
                    "the ghosts wrap round shape {:?} so often that they make over {MOST_BOXES} boxes",
                    ByAxis(&domain.shape)
                );
                let images = domain.images(holder, source);
                if peer == rank {
                    links.own = collected(images.map(|image| [points(&image), ghosts(&image)]))?;
                    break;
                }
                let mut link = Link { peer, boxes: Vec::new(), volume: 0 };
                for image in images {
                    let (lengths, offset) = (image.points.count, link.volume);
                    let strides = dense_strides(&lengths, &holder.order);
                    let in_array = if side == 0 { points(&image) } else { ghosts(&image) };
                    link.boxes.try_push([in_array, Selection { offset, lengths, strides }])?;
                    link.volume += image.points.volume();
                }
                links.sides[side].extend((link.volume > 0).then_some(link));
            }
        }
        Ok(links)
    }
}

pub(super) struct Problem {
    pub links: Arc<Links>,
    pub layout: Layout,
    pub widths: Vec<(usize, usize)>,
    /// The periodic axes and the corners, in words.
    pub form: String,
    pub element_bytes: usize,
    pub fields: usize,
}

impl Tunable for Problem {
    type Program = Program<Ghosts>;
    const IS_FLAT: bool = true;

    fn description(&self, comm: &Communicator) -> Result<String> {
        let Problem { layout, widths, form, element_bytes, fields, .. } = self;
        let layouts = digest(comm, &format!("{} {widths:?}", layout_text(layout)))?;
        let shape = shape_text(layout.shape());
        Ok(format!(
            "halo of {shape} on layouts {layouts}, {form}, {fields} fields of {element_bytes} bytes"
        ))
    }

    fn bind(&self, context: &Context, choices: &Choices) -> Result<Self::Program> {
        let Problem { ref links, element_bytes, fields, .. } = *self;
        let own = links.own.iter().map(|[points, _]| points.lengths.iter().product());
        let volume: usize = links.sides.iter().flatten().map(|link| link.volume).chain(own).sum();
        let bytes = volume.saturating_mul(fields * element_bytes);
        let copier = context.copier(choices.tiling, element_bytes, bytes);
        let work = copier.and_then(|copier| Ghosts::new(context.comm, self, copier));
        let cargo = |direction: usize| {
            let lengths = |side: usize| {
                links.sides[side ^ direction].iter().map(|link| (link.peer, fields * link.volume))
            };
            Ok(ExchangeSpec::flat(Pattern::flat([0, 1].map(lengths)), element_bytes))
        };
        Program::bind(context, choices, (0..2).map(cargo), 0, work)
    }
}
