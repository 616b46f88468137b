//! The input and output arrays of a call, and runs of gridloom's plans on them.

use gridloom::Result;
use gridloom::untyped::{self, Action, Call, Memory};

use crate::address::Address;
use crate::code::Code;
use crate::storage::Storage;

/// The addresses of a call's input and output.
#[derive(Clone, Copy)]
pub struct InOut {
    source: Address,
    target: Address,
    /// What is known of the input's memory, and of the output's.
    pub storage: [Storage; 2],
    /// The fault that the Fortran module has found in these arrays on this rank.
    pub refusal: Option<Code>,
}

impl InOut {
    /// # Safety
    /// Each array is null, or has the plan's allocation size on the plan's platform and is left to
    /// the run until that has ended.
    pub unsafe fn new(source: Address, target: Address) -> InOut {
        // SAFETY: the arrays have the allocation size, and nothing else is claimed of them.
        unsafe { InOut::described(source, target, [Storage::UNKNOWN; 2], None) }
    }

    /// # Safety
    /// Each array is as [`new`](Self::new) needs, except that it may have the size that its storage
    /// states.
    pub unsafe fn described(
        source: Address,
        target: Address,
        storage: [Storage; 2],
        refusal: Option<Code>,
    ) -> InOut {
        let storage = [storage[0].at(source), storage[1].at(target)];
        InOut { source, target, storage, refusal }
    }

    /// Tells whether both are one array. Two nulls are not, since a rank without points may give them.
    pub fn is_in_place(self) -> bool {
        self.source == self.target && !self.source.is_null()
    }

    pub fn contains(self, address: Address) -> bool {
        !address.is_null() && [self.source, self.target].contains(&address)
    }

    /// Tells whether both arrays are aligned, and null only where `are_empty` allows it.
    pub fn are_usable(self, are_empty: [bool; 2], alignment: usize) -> bool {
        let is_usable = |(address, is_empty): (Address, bool)| {
            (!address.is_null() || is_empty) && address.0.is_multiple_of(alignment)
        };
        [self.source, self.target].into_iter().zip(are_empty).all(is_usable)
    }

    /// Tells whether arrays of these lengths share memory without being one array.
    pub fn overlap(self, [source_bytes, target_bytes]: [usize; 2]) -> bool {
        let (source, target) = (self.source.0, self.target.0);
        let end = source.saturating_add(source_bytes).min(target.saturating_add(target_bytes));
        source != target && source.max(target) < end
    }

    /// Tells whether each array that holds any points is in device memory.
    pub fn are_on_gpu(self, are_empty: [bool; 2]) -> bool {
        let mut arrays = [self.source, self.target].into_iter().zip(are_empty);
        arrays.all(|(address, is_empty)| is_empty || untyped::is_on_gpu(address.0))
    }

    /// Runs or starts `plan` on these arrays. Collective.
    pub fn run(self, plan: &mut untyped::Plan, action: Action, is_start: bool) -> Result<()> {
        let memory = |address: Address, side| -> Result<_> {
            Ok([Memory { address: address.0, elements: plan.layout(side)?.0.len(), dtype: None }])
        };
        let [read, written] = action.sides();
        let (from, to) = (&memory(self.source, read)?, &memory(self.target, written)?);
        // SAFETY: `new` requires the arrays to be left to the run. Each has the allocation size, which is
        // that of the largest layout, or a size that the plan has compared with its layout.
        unsafe { plan.run(&Call { action, from, to, may_be_stacked: true, is_start }) }
    }
}
