//! The input and output arrays of a call, and runs of gridloom's plans on them.

use gridloom::Result;
use gridloom::untyped::{self, Action, Call, Memory};

use crate::address::Address;

/// The addresses of a call's input and output.
#[derive(Clone, Copy)]
pub struct InOut {
    source: Address,
    target: Address,
}

impl InOut {
    /// # Safety
    /// Each array is null, or has the plan's allocation size on the plan's platform and is left to
    /// the run until that has ended.
    pub unsafe fn new(source: Address, target: Address) -> InOut {
        InOut { source, target }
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
        // SAFETY: `new` requires the arrays to be left to the run, and to have the allocation size,
        // which is that of the largest layout.
        unsafe { plan.run(&Call { action, from, to, may_be_stacked: true, is_start }) }
    }
}
