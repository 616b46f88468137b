//! The header's `void*`.

/// A handle, request, array or stream. This crate only compares it or passes it on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    pub const NULL: Address = Address(0);

    pub fn is_null(self) -> bool {
        self == Address::NULL
    }
}
