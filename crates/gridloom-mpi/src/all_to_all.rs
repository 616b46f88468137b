//! The non-blocking all-to-all collectives, and the communicators that they run on.

use std::ffi::c_int;

use crate::abi::{Abi, Handle};
use crate::comm::int;
use crate::{Comm, Datatype, Request, Result};

/// What a collective sends to, or receives from, each peer.
pub struct AllToAllTable {
    abi: Abi,
    byte: Handle,
    counts: Vec<c_int>,
    displacements: Vec<c_int>,
    /// An array of handles of the ABI's width.
    types: Vec<usize>,
}

impl AllToAllTable {
    /// Leaves nothing for any peer.
    pub fn clear(&mut self) {
        self.counts.fill(0);
        self.displacements.fill(0);
        (0..self.types.len()).for_each(|peer| self.put_type(peer, self.byte));
    }

    /// Gives a peer `count` units, from unit `first` on.
    pub fn set_units(&mut self, peer: usize, first: usize, count: usize) -> Result<()> {
        (self.displacements[peer], self.counts[peer]) = (int(first)?, int(count)?);
        Ok(())
    }

    /// Gives a peer what one `datatype` selects.
    pub fn set_type(&mut self, peer: usize, datatype: &Datatype) {
        self.counts[peer] = 1;
        self.put_type(peer, datatype.handle);
    }

    fn put_type(&mut self, peer: usize, handle: Handle) {
        match self.abi {
            Abi::Mpich => bytemuck::cast_slice_mut(&mut self.types)[peer] = handle.narrow(),
            Abi::OpenMpi | Abi::Standard => self.types[peer] = handle.wide(),
        }
    }
}

impl Comm {
    /// The ranks that pass the same `color`, in their present order. Collective.
    pub fn split(&self, color: usize) -> Result<Comm> {
        let (color, mut part) = (int(color)?, Handle::UNSET);
        // SAFETY: `self` keeps its communicator alive.
        self.runtime.call(|mpi| unsafe { mpi.MPI_Comm_split(self.handle, color, 0, &mut part) })?;
        Comm::adopt(self.runtime, part)
    }

    /// The same ranks, each with the neighbours that it receives from and sends to. Collective.
    pub fn with_neighbours(&self, sources: &[usize], targets: &[usize]) -> Result<Comm> {
        let (incoming, outgoing) = (int(sources.len())?, int(targets.len())?);
        // The spare entries keep the addresses of empty lists apart from MPI's special ones.
        let ranks = sources.iter().chain(targets).chain(&[0]).map(|&rank| int(rank));
        let ranks = ranks.collect::<Result<Vec<_>>>()?;
        let weights = vec![1; ranks.len()];
        let (sources, targets) = (ranks.as_ptr(), ranks[sources.len()..].as_ptr());
        let (weights, info, mut graph) = (weights.as_ptr(), self.no_info(), Handle::UNSET);
        // SAFETY: each list is at least as long as its degree.
        self.runtime.call(|mpi| unsafe {
            let (comm, graph) = (self.handle, &raw mut graph);
            mpi.MPI_Dist_graph_create_adjacent(
                comm, incoming, sources, weights, outgoing, targets, weights, info, 0, graph,
            )
        })?;
        Comm::adopt(self.runtime, graph)
    }

    /// An empty table for this many peers.
    pub fn table(&self, peers: usize) -> AllToAllTable {
        let entries = peers.max(1);
        let mut table = AllToAllTable {
            abi: self.runtime.library.abi(),
            byte: self.byte(),
            counts: vec![0; entries],
            displacements: vec![0; entries],
            types: vec![0; entries],
        };
        table.clear();
        table
    }

    /// Starts `MPI_Ialltoallv`, or `MPI_Ineighbor_alltoallv` if `neighbours`. Collective.
    ///
    /// # Safety
    /// The tables have an entry for each peer. They and the memory that they select stay valid,
    /// and free of conflicting use, until the request completes.
    pub unsafe fn all_to_all_units(
        &self,
        (from, sends): (*const u8, &AllToAllTable),
        (to, receives): (*mut u8, &AllToAllTable),
        unit: &Datatype,
        neighbours: bool,
    ) -> Result<Request> {
        let (counts, firsts) = (sends.counts.as_ptr(), sends.displacements.as_ptr());
        let (room, places) = (receives.counts.as_ptr(), receives.displacements.as_ptr());
        let (unit, comm) = (unit.handle, self.handle);
        // SAFETY: as promised.
        self.begin(|mpi, request| unsafe {
            if neighbours {
                mpi.MPI_Ineighbor_alltoallv(
                    from, counts, firsts, unit, to, room, places, unit, comm, request,
                )
            } else {
                mpi.MPI_Ialltoallv(
                    from, counts, firsts, unit, to, room, places, unit, comm, request,
                )
            }
        })
    }

    /// Starts `MPI_Ialltoallw`. Collective.
    ///
    /// # Safety
    /// As for [`all_to_all_units`](Self::all_to_all_units); the tables' types are alive.
    pub unsafe fn all_to_all_types(
        &self,
        (from, sends): (*const u8, &AllToAllTable),
        (to, receives): (*mut u8, &AllToAllTable),
    ) -> Result<Request> {
        // SAFETY: as promised.
        self.begin(|mpi, request| unsafe {
            mpi.MPI_Ialltoallw(
                from,
                sends.counts.as_ptr(),
                sends.displacements.as_ptr(),
                sends.types.as_ptr(),
                to,
                receives.counts.as_ptr(),
                receives.displacements.as_ptr(),
                receives.types.as_ptr(),
                self.handle,
                request,
            )
        })
    }

    /// Starts `MPI_Ialltoall` with one of each type for every rank. Collective.
    ///
    /// # Safety
    /// The selected memory stays valid, and free of conflicting use, until the request completes.
    pub unsafe fn all_to_all_evenly(
        &self,
        (from, sent): (*const u8, &Datatype),
        (to, received): (*mut u8, &Datatype),
    ) -> Result<Request> {
        // SAFETY: as promised.
        self.begin(|mpi, request| unsafe {
            mpi.MPI_Ialltoall(from, 1, sent.handle, to, 1, received.handle, self.handle, request)
        })
    }
}
