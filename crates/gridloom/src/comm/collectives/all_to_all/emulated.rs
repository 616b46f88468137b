//! All-to-alls among thread ranks: a message for each block, packed if it is strided.

use std::sync::Arc;

use super::{Blocks, Call, Strided};
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::Transfers;
use crate::comm::tags::Tag;
use crate::memory::{self, Span};

pub(super) fn calls(comm: &Communicator, count: usize) -> Result<Vec<Box<dyn Call>>> {
    let tag = Arc::new(comm.take_tag()?);
    let call = |_| -> Box<dyn Call> {
        let transfers = Transfers::new(comm, tag.value, usize::MAX);
        Box::new(Emulated { transfers, _tag: tag.clone(), packed: Vec::new() })
    };
    Ok((0..count).map(call).collect())
}

struct Emulated {
    transfers: Transfers,
    _tag: Arc<Tag>,
    /// Each packed block and, if it is being received, where it belongs.
    packed: Vec<(Vec<u8>, Option<Runs>)>,
}

/// A block at the first addresses of its copies.
struct Runs(Strided, Vec<usize>);

impl Runs {
    fn bytes(&self) -> usize {
        self.1.len() * self.0.run * self.0.loops.iter().map(|(count, _)| count).product::<usize>()
    }

    /// Calls `copy` with the address of each run and its part of `packed`.
    fn pair_with(&self, packed: &mut [u8], copy: impl Fn(*mut u8, &mut [u8])) {
        for (mut index, run) in packed.chunks_exact_mut(self.0.run).enumerate() {
            let mut offset = 0;
            for (count, stride) in self.0.loops {
                offset += index % count * stride;
                index /= count;
            }
            copy(std::ptr::with_exposed_provenance_mut(self.1[index] + offset), run);
        }
    }
}

impl Call for Emulated {
    unsafe fn start(&mut self, [sends, receives]: &[Blocks; 2]) -> Result<()> {
        for (blocks, is_send) in [(receives, false), (sends, true)] {
            for &(peer, block) in &blocks.by_peer {
                let first = |&copy: &isize| (blocks.base + block.offset).wrapping_add_signed(copy);
                let runs = Runs(block, memory::collected(blocks.copies.iter().map(first))?);
                let mut room =
                    Span::new(std::ptr::with_exposed_provenance_mut(runs.1[0]), block.run);
                if runs.bytes() > block.run {
                    let mut packed = memory::filled(0, runs.bytes())?;
                    if is_send {
                        // SAFETY: the caller vouches for the block.
                        runs.pair_with(&mut packed, |from, run| unsafe {
                            from.copy_to_nonoverlapping(run.as_mut_ptr(), run.len());
                        });
                    }
                    room = Span::of_mut(&mut packed);
                    self.packed.push((packed, (!is_send).then_some(runs)));
                }
                // SAFETY: as above; a packed block is kept until `test` succeeds.
                unsafe {
                    match is_send {
                        true => self.transfers.send(room, room.len(), peer)?,
                        false => self.transfers.receive(room, peer)?,
                    }
                }
            }
        }
        Ok(())
    }

    fn test(&mut self) -> Result<bool> {
        if !self.transfers.test()? {
            return Ok(false);
        }
        for (mut packed, runs) in self.packed.drain(..) {
            if let Some(runs) = runs {
                // SAFETY: as promised to `start`.
                runs.pair_with(&mut packed, |to, run| unsafe {
                    to.copy_from_nonoverlapping(run.as_ptr(), run.len());
                });
            }
        }
        Ok(true)
    }
}
