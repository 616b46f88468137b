//! The boxes that this rank trades with each peer in a halo exchange.

use std::sync::Arc;

use crate::backend::BoxList;
use crate::error::require;
use crate::geometry::{ByAxis, Selection, dense_strides};
use crate::memory::{TryGrow, collected};
use crate::pattern::{Domain, Frame, Image};
use crate::{Layout, Result};

/// Keeps a plan within a few hundred megabytes. Only ghosts many times wider than a periodic array
/// come near it.
const MOST_BOXES: usize = 1 << 20;

/// One message. Each of its boxes is listed first in the array, and then in the message.
pub(super) struct Link {
    pub peer: usize,
    pub boxes: BoxList,
}

/// Links are listed by ascending peer, which is the order in which an accumulation adds them.
pub(super) struct Links {
    /// This rank's points that other ranks have as ghosts.
    pub points: Vec<Link>,
    /// This rank's ghosts that other ranks own.
    pub ghosts: Vec<Link>,
    /// This rank's points that it has as ghosts itself: each box, and then its periodic image.
    pub own: BoxList,
}

impl Links {
    /// `frame` gives the box and the ghost widths of each of the `ranks`.
    pub fn new(
        domain: &Domain,
        layout: &Layout,
        rank: usize,
        ranks: usize,
        frame: impl Fn(usize) -> Frame,
    ) -> Result<Links> {
        let (mine, patch) = (frame(rank), layout.patch());
        let in_points = |image: &Image| patch.select(&image.points);
        let in_ghosts = |image: &Image| {
            let unused = |axis: usize| layout.ghosts()[axis].0 - mine.widths[axis][0];
            let skipped = |axis| (unused(axis) + image.first_ghost[axis]) * patch.strides[axis];
            let offset = (0..patch.strides.len()).map(skipped).sum();
            Selection { offset, lengths: image.points.count, strides: patch.strides }
        };
        let mut count = 0;
        // The boxes of the ghosts of `holder` that `owner` has.
        let mut images = |holder: &Frame, owner: &Frame| {
            count += domain.count(holder, &owner.owned);
            require!(
                count <= MOST_BOXES,
                "the ghosts wrap round shape {:?} so often that they make over {MOST_BOXES} boxes",
                ByAxis(&domain.shape)
            );
            collected(domain.images(holder, &owner.owned))
        };
        let list = |boxes: Vec<[Selection; 2]>| {
            let volume =
                boxes.iter().map(|[first, _]| first.lengths.iter().product::<usize>()).sum();
            BoxList { boxes: Arc::new(boxes), is_reversed: false, volume }
        };
        // In a message, the boxes follow each other in the memory order of the ghosts' holder.
        let message =
            |images: Vec<Image>, holder: &Frame, in_array: &dyn Fn(&Image) -> Selection| {
                let (mut boxes, mut offset) = (Vec::new(), 0);
                for image in &images {
                    let lengths = image.points.count;
                    let strides = dense_strides(&lengths, &holder.order);
                    boxes.try_push([in_array(image), Selection { offset, lengths, strides }])?;
                    offset += image.points.volume();
                }
                Result::Ok((offset > 0).then(|| list(boxes)))
            };
        let own = collected(
            images(&mine, &mine)?.iter().map(|image| [in_points(image), in_ghosts(image)]),
        )?;
        let mut links = Links { points: Vec::new(), ghosts: Vec::new(), own: list(own) };
        for peer in (0..ranks).filter(|&peer| peer != rank) {
            let (theirs, link) = (frame(peer), |boxes| Link { peer, boxes });
            links.points.extend(message(images(&theirs, &mine)?, &theirs, &in_points)?.map(link));
            links.ghosts.extend(message(images(&mine, &theirs)?, &mine, &in_ghosts)?.map(link));
        }
        Ok(links)
    }
}
