//! MPI's all-to-alls. Each plan has communicators of its own, so that its collectives need no
//! order with those of other plans, and involve only the ranks that trade with each other.

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use gridloom_mpi::{AllToAllTable, Comm, Datatype, Request};

use super::{Blocks, Call, Strided, Style};
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::DeferredFree;

pub(super) fn calls(
    comm: &Communicator,
    parent: &Comm,
    style: Style,
    group: &[usize],
    mut peers: [Vec<usize>; 2],
    (count, fields): (usize, usize),
) -> Result<Vec<Box<dyn Call>>> {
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
    let call = |_| -> Result<Box<dyn Call>> {
        let way = |peers: &Vec<usize>| Arguments {
            table: own.table(peers.len()),
            types: peers.iter().map(|_| None).collect(),
            copies: Vec::with_capacity(fields),
            peers: peers.clone(),
        };
        let unit = match style {
            Style::Units(bytes) | Style::NeighbourUnits(bytes) => bytes,
            Style::Types | Style::EvenTypes => 1,
        };
        Ok(Box::new(Native {
            comm: own.clone(),
            style,
            unit: own.contiguous(unit)?.committed()?,
            ways: peers.each_ref().map(way),
            request: None,
        }))
    };
    comm.agree((0..count).map(call).collect())
}

struct Native {
    comm: Arc<Comm>,
    style: Style,
    unit: Datatype,
    /// For sending, and for receiving.
    ways: [Arguments; 2],
    request: Option<Request>,
}

struct Arguments {
    /// Ascending, as in the table.
    peers: Vec<usize>,
    table: AllToAllTable,
    /// Each peer's last block and its type, which is made again only if the block changes.
    types: Vec<Option<(Strided, Datatype)>>,
    copies: Vec<isize>,
}

impl Arguments {
    /// Describes the blocks, and returns the address that the description counts from.
    fn describe(&mut self, comm: &Comm, style: Style, blocks: &Blocks) -> Result<*mut u8> {
        self.table.clear();
        if self.copies != blocks.copies {
            self.copies.clone_from(&blocks.copies);
            self.types.fill_with(|| None);
        }
        let Some(lowest) = blocks.by_peer.iter().map(|(_, block)| block.offset).min() else {
            // Any address that MPI cannot take for `MPI_IN_PLACE` or for the other buffer.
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
                    self.remember(index, block, |copies| datatype(comm, &block, copies))?;
                    let (_, datatype) = self.types[index].as_ref().expect("just remembered");
                    self.table.set_type(index, datatype);
                }
                // The second block's offset is the spacing of all.
                Style::EvenTypes if index == 1 => self.remember(0, block, |copies| {
                    datatype(comm, &block.at(0), copies)?.spaced(block.offset)
                })?,
                Style::EvenTypes => {}
            }
        }
        Ok(with_exposed_provenance_mut(blocks.base + lowest))
    }

    fn remember(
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

fn datatype(comm: &Comm, block: &Strided, copies: &[isize]) -> gridloom_mpi::Result<Datatype> {
    let mut datatype = comm.contiguous(block.run)?;
    for (count, stride) in block.loops {
        datatype = datatype.repeated(count, stride)?;
    }
    datatype.placed(copies)?.placed(&[block.offset as isize])
}

impl Call for Native {
    unsafe fn start(&mut self, [sends, receives]: &[Blocks; 2]) -> Result<()> {
        let (comm, [out, back]) = (&self.comm, &mut self.ways);
        let from = out.describe(comm, self.style, sends)?.cast_const();
        let to = back.describe(comm, self.style, receives)?;
        let (sends, receives) = ((from, &out.table), (to, &back.table));
        // SAFETY: as promised; tables and types stay as they are until the next start.
        self.request = Some(unsafe {
            match self.style {
                Style::Units(_) => comm.all_to_all_units(sends, receives, &self.unit, false),
                Style::NeighbourUnits(_) => {
                    comm.all_to_all_units(sends, receives, &self.unit, true)
                }
                Style::Types => comm.all_to_all_types(sends, receives),
                Style::EvenTypes => {
                    comm.all_to_all_evenly((from, out.even_type()), (to, back.even_type()))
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
