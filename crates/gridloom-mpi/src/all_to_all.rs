//! The non-blocking all-to-all collectives, and the communicators that they run on.

use std::ffi::c_int;

use crate::abi::{Abi, Handle};
use crate::comm::int;
use crate::functions::Functions;
use crate::{Comm, Datatype, Request, Result};

/// The counts, displacements and types of what an all-to-all sends to, or receives from, each peer.
pub struct AllToAllTable {
    abi: Abi,
    /// `MPI_BYTE`, the type of a peer that gets nothing.
    byte: Handle,
    counts: Vec<c_int>,
    displacements: Vec<c_int>,
    /// An array of handles of the ABI's width.
    types: Vec<usize>,
}

impl AllToAllTable {
    /// Sets every peer's count to zero.
    pub fn clear(&mut self) {
        self.counts.fill(0);
        self.displacements.fill(0);
        (0..self.types.len()).for_each(|peer| self.put_type(peer, self.byte));
    }

    /// Sets a peer's block to `count` units, from unit `first` on.
    pub fn set_units(&mut self, peer: usize, first: usize, count: usize) -> Result<()> {
        (self.displacements[peer], self.counts[peer]) = (int(first)?, int(count)?);
        Ok(())
    }

    /// Sets a peer's block to one element of `datatype`.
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
        let color = int(color)?;
        // SAFETY: `self` keeps its communicator alive.
        Comm::create(self.runtime, |mpi, part| unsafe {
            mpi.MPI_Comm_split(self.handle, color, 0, part)
        })
    }

    /// A graph communicator of the same ranks, in which this one receives from `sources` and sends
    /// to `targets`. Collective.
    pub fn with_neighbours(&self, sources: &[usize], targets: &[usize]) -> Result<Comm> {
        let (incoming, outgoing) = (int(sources.len())?, int(targets.len())?);
        // The spare entry gives an empty list a real address, which MPI cannot take for a special
        // value such as `MPI_UNWEIGHTED`.
        let ranks = sources.iter().chain(targets).chain(&[0]).map(|&rank| int(rank));
        let ranks = ranks.collect::<Result<Vec<_>>>()?;
        let weights = vec![1; ranks.len()];
        let (sources, targets) = (ranks.as_ptr(), ranks[sources.len()..].as_ptr());
        let (weights, info, comm) = (weights.as_ptr(), self.no_info(), self.handle);
        // SAFETY: each list is at least as long as its degree.
        Comm::create(self.runtime, |mpi, graph| unsafe {
            mpi.MPI_Dist_graph_create_adjacent(
                comm, incoming, sources, weights, outgoing, targets, weights, info, 0, graph,
            )
        })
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
        let start = match neighbours {
            true => Functions::MPI_Ineighbor_alltoallv,
            false => Functions::MPI_Ialltoallv,
        };
        // SAFETY: the tables have an entry for each peer, and the caller keeps them and the memory
        // that they select until the request completes.
        self.begin(|mpi, request| unsafe {
            start(
                mpi,
                from,
                sends.counts.as_ptr(),
                sends.displacements.as_ptr(),
                unit.handle,
                to,
                receives.counts.as_ptr(),
                receives.displacements.as_ptr(),
                unit.handle,
                self.handle,
                request,
            )
        })
    }

    /// Starts `MPI_Ialltoallw`. Collective.
    ///
    /// # Safety
    /// The tables have an entry for each peer, and their types are alive. They and the memory that
    /// they select stay valid, and free of conflicting use, until the request completes.
    pub unsafe fn all_to_all_types(
        &self,
        (from, sends): (*const u8, &AllToAllTable),
        (to, receives): (*mut u8, &AllToAllTable),
    ) -> Result<Request> {
        // SAFETY: the tables have an entry and a live type for each peer, and the caller keeps them
        // and the memory that they select until the request completes.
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

    /// Starts `MPI_Ialltoall`, with one element of each type for every rank. Collective.
    ///
    /// # Safety
    /// The selected memory stays valid, and free of conflicting use, until the request completes.
    pub unsafe fn all_to_all_evenly(
        &self,
        (from, sent): (*const u8, &Datatype),
        (to, received): (*mut u8, &Datatype),
    ) -> Result<Request> {
        // SAFETY: both types are alive, and the caller keeps the memory that they select until the
        // request completes.
        self.begin(|mpi, request| unsafe {
            mpi.MPI_Ialltoall(from, 1, sent.handle, to, 1, received.handle, self.handle, request)
        })
    }
}
