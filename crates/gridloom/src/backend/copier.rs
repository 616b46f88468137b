//! Moving selections to selections on whichever device a plan has.

use gridloom_cuda::kernels::Action;
use parking_lot::Mutex;

use super::Located;
use super::cuda::{CudaCopier, part_of};
use super::host_copier::HostCopier;
use crate::comm::Team;
use crate::layout::filled;
use crate::memory::Span;
use crate::pattern::Selection;
use crate::{Complex64, Dtype};

/// As large as any element that can be added.
static ZERO: [Complex64; 1] = [Complex64::ZERO];

/// On a GPU its work is only queued, and what it is promised must hold until that has run.
pub(crate) enum Copier {
    Host(HostCopier),
    Cuda(CudaCopier),
}

impl Copier {
    pub fn threads(&self) -> usize {
        if let Copier::Host(host) = self { host.threads() } else { 1 }
    }

    pub fn bytes(&self) -> usize {
        if let Copier::Host(host) = self { host.bytes() } else { 0 }
    }

    /// Copies the first of each pair to the second. Targets that are `far` bypass the caches.
    ///
    /// # Safety
    /// The memories are live; nobody else writes a source or uses a target, and no target
    /// overlaps another selection.
    pub unsafe fn copy(
        &self,
        pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync,
        far: bool,
        team: &Mutex<Team>,
    ) {
        // SAFETY: as promised.
        unsafe {
            match self {
                Copier::Host(host) => host.copy(pairs, far, team),
                Copier::Cuda(cuda) => cuda.launch(pairs, Action::Keep),
            }
        }
    }

    /// Adds the first of each pair to the second.
    ///
    /// # Safety
    /// As for `copy`, and all are aligned for `dtype`.
    pub unsafe fn add(
        &self,
        dtype: Dtype,
        pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync,
        team: &Mutex<Team>,
    ) {
        // SAFETY: as promised.
        unsafe {
            match self {
                Copier::Host(host) => host.add(dtype, pairs, team),
                Copier::Cuda(cuda) => cuda.launch(pairs, Action::Add(part_of(dtype))),
            }
        }
    }

    /// For elements that can be added.
    ///
    /// # Safety
    /// As for the targets of `copy`.
    pub unsafe fn zero(
        &self,
        targets: impl Iterator<Item = Located> + Clone + Sync,
        team: &Mutex<Team>,
    ) {
        let from_zero = |target: Located| {
            let (lengths, axes) = (target.selection.lengths, target.selection.strides.len());
            let selection = Selection { offset: 0, lengths, strides: filled(0, axes) };
            (Located { memory: Span::of(&ZERO), selection }, target)
        };
        // SAFETY: as promised.
        unsafe {
            match self {
                Copier::Host(host) => host.copy(targets.map(from_zero), false, team),
                Copier::Cuda(cuda) => cuda.launch(targets.map(|one| (one, one)), Action::Zero),
            }
        }
    }
}
