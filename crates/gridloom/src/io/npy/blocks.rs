//! Cutting a rank's box into blocks of bounded size, each in the file's order, so that reading and
//! writing need no second copy of the whole box.

use std::ops::Range;

use super::header::Header;
use crate::layout::{Region, dense_strides, filled, grow};
use crate::pattern::{Loops, Patch};

/// The most bytes in a block, before or after conversion, unless one element is larger.
const BLOCK_BYTES: usize = 8 << 20;
/// The bytes of the widest number to which a file's elements are converted.
const WIDEST_NUMBER: usize = 16;

/// A part of the box, as it lies in a buffer.
pub(super) struct FileBlock<'a> {
    header: &'a Header,
    pub patch: Patch,
}

/// The blocks of `region`, and the number of elements in the largest.
pub(super) fn blocks<'a>(
    header: &'a Header,
    region: &Region,
) -> (impl Iterator<Item = FileBlock<'a>> + use<'a>, usize) {
    let mut extent = filled(1, region.count.len());
    let fastest_first = header.order.into_iter().rev();
    let elements = (BLOCK_BYTES / header.descr.bytes.max(WIDEST_NUMBER)).max(1);
    grow(&mut extent, &region.count, fastest_first, elements);
    let block = move |part: Region| FileBlock {
        header,
        patch: Patch::new(part, dense_strides(&part.count, &header.order)),
    };
    let blocks = region.tiles(&extent, &header.order).iter().map(block);
    (blocks, extent.iter().product())
}

impl FileBlock<'_> {
    pub fn len(&self) -> usize {
        self.patch.region.volume()
    }

    /// Calls `transfer` for each run that is contiguous in the file, with its bytes in the buffer
    /// and its position in the file.
    pub fn for_each_run<E>(
        &self,
        mut transfer: impl FnMut(Range<usize>, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let Header { shape, order, .. } = self.header;
        let whole = Patch::new(Region::whole(shape), dense_strides(shape, order));
        let stored = whole.select(&self.patch.region);
        let mut loops = Loops::new(&stored.lengths, &self.patch.strides, &stored.strides);
        let run = loops.take(|level| level.to == 1).map_or(1, |run| run.count);
        let size = self.header.descr.bytes;
        loops.offsets().try_for_each(|(in_buffer, in_file)| {
            let position = self.header.data_start + ((stored.offset + in_file) * size) as u64;
            transfer(in_buffer * size..(in_buffer + run) * size, position)
        })
    }
}
