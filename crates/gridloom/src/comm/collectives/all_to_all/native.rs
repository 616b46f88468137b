//! MPI's all-to-alls. Each plan has communicators of its own, so that its collectives need no
//! order with those of other plans, and involve only the ranks that exchange data.

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use gridloom_mpi::{AllToAllTable, Comm, Datatype, Request};

use super::{AllToAll, Blocks, Strided, Style};
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::DeferredFree;

pub(super) fn calls(
    comm: &Communicator,
    parent: &Comm,
    style: Style,
    group: &[usize],
    mut peers: [Vec<usize>; 2],
    count: usize,
    fields: usize,
) -> Result<Vec<Box<dyn AllToAll>>> {
    let own = if let Style::NeighbourUnits(_) = style {
        peers.iter_mut().for_each(|list| list.sort_unstable());
        comm.create_with_deferred_free(
            || parent.with_neighbours(&peers[1], &peers[0]),
            DeferredFree::Comm,
        )?
    } else {
        peers = [group.to_vec(), group.to_vec()];
        comm.create_with_deferred_free(|| parent.split(group[0]), DeferredFree::Comm)?
    };
    let call = |_| -> Result<Box<dyn AllToAll>> {
        let side = |peers: &Vec<usize>| SideArguments {
            table: own.table(peers.len()),
            types: peers.iter().map(|_| None).collect(),
            copies: Vec::with_capacity(fields),
            peers: peers.clone(),
        };
        let unit = match style {
            Style::Units(bytes) | Style::NeighbourUnits(bytes) => bytes,
            Style::Types | Style::EvenTypes => 1,
        };
        Ok(Box::new(MpiAllToAll {
            comm: own.clone(),
            style,
            unit: own.contiguous(unit)?.committed()?,
            sends: side(&peers[0]),
            receives: side(&peers[1]),
            request: None,
        }))
    };
    comm.agree((0..count).map(call).collect())
}

struct MpiAllToAll {
    comm: Arc<Comm>,
    style: Style,
    /// The type that counts and displacements are in, for the styles that use units.
    unit: Datatype,
    sends: SideArguments,
    receives: SideArguments,
    request: Option<Request>,
}

/// The arguments of MPI's call that describe its sends, or its receives.
struct SideArguments {
    /// The peers, ascending, which is the order of the table.
    peers: Vec<usize>,
    table: AllToAllTable,
    /// Each peer's last block and its type, which is made again only if the block changes.
    types: Vec<Option<(Strided, Datatype)>>,
    /// The offsets of the fields that `types` were made for.
    copies: Vec<isize>,
}

impl SideArguments {
    /// Enters the blocks in the table, and returns the buffer address that the table counts from.
    fn describe(&mut self, comm: &Comm, style: Style, blocks: &Blocks) -> Result<*mut u8> {
        self.table.clear();
        if self.copies != blocks.copies {
            self.copies.clone_from(&blocks.copies);
            self.types.fill_with(|| None);
        }
        let Some(lowest) = blocks.by_peer.iter().map(|(_, block)| block.offset).min() else {
            // With no block, any address serves that is neither `MPI_IN_PLACE` nor the other
            // buffer.
            return Ok((&raw mut self.table).cast());
        };
        for &(peer, mut block) in &blocks.by_peer {
            let index = self.peers.binary_search(&peer).expect("a peer is in the group");
            block.offset -= lowest;
            match style {
                Style::Units(unit) | Style::NeighbourUnits(unit) => {
                    self.table.set_units(index, block.offset / unit, block.run.div_ceil(unit))?;
                }
                Style::Types => {
                    self.cache_type(index, block, |copies| datatype(comm, &block, copies))?;
                    let (_, datatype) = self.types[index].as_ref().expect("just cached");
                    self.table.set_type(index, datatype);
                }
                // The second block's offset is the spacing of all.
                Style::EvenTypes if index == 1 => self.cache_type(0, block, |copies| {
                    datatype(comm, &block.at(0), copies)?.spaced(block.offset)
                })?,
                Style::EvenTypes => {}
            }
        }
        Ok(with_exposed_provenance_mut(blocks.base + lowest))
    }

    /// Makes the type for the peer at `index`, unless its last block was the same.
    fn cache_type(
        &mut self,
        index: usize,
        block: Strided,
        create: impl FnOnce(&[isize]) -> gridloom_mpi::Result<Datatype>,
    ) -> Result<()> {
        if self.types[index].as_ref().is_none_or(|(old, _)| *old != block) {
            self.types[index] = Some((block, create(&self.copies)?.committed()?));
        }
        Ok(())
    }

    fn even_type(&self) -> &Datatype {
        &self.types[0].as_ref().expect("an even group has two ranks or more").1
    }
}

/// The type that selects `block` at each of the offsets `copies`.
fn datatype(comm: &Comm, block: &Strided, copies: &[isize]) -> gridloom_mpi::Result<Datatype> {
    let mut datatype = comm.contiguous(block.run)?;
    for (count, stride) in block.loops {
        datatype = datatype.repeated(count, stride)?;
    }
    datatype.placed(copies)?.placed(&[block.offset as isize])
}

impl AllToAll for MpiAllToAll {
    unsafe fn start(&mut self, [sends, receives]: &[Blocks; 2]) -> Result<()> {
        let (comm, outgoing, incoming) = (&self.comm, &mut self.sends, &mut self.receives);
        let from = outgoing.describe(comm, self.style, sends)?.cast_const();
        let to = incoming.describe(comm, self.style, receives)?;
        let (sends, receives) = ((from, &outgoing.table), (to, &incoming.table));
        // SAFETY: the tables select only the blocks, which the caller keeps until `test` succeeds.
        // They have an entry for each peer, and they and their types last until the next start.
        self.request = Some(unsafe {
            match self.style {
                Style::Units(_) => comm.all_to_all_units(sends, receives, &self.unit, false),
                Style::NeighbourUnits(_) => {
                    comm.all_to_all_units(sends, receives, &self.unit, true)
                }
                Style::Types => comm.all_to_all_types(sends, receives),
                Style::EvenTypes => {
                    comm.all_to_all_evenly((from, outgoing.even_type()), (to, incoming.even_type()))
                }
            }
        }?);
        Ok(())
    }

    fn test(&mut self) -> Result<bool> {
        if let Some(request) = &mut self.request
            && self.comm.test(request)?
        {
            self.request = None;
        }
        Ok(self.request.is_none())
    }
}
