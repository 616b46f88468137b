//! Allocates and frees memory on a plan's platform.

use std::any::Any;
use std::ffi::c_int;

use gridloom::{Array, DeviceArray};

use super::{Out, required, with_plan};
use crate::address::Address;
use crate::allocations;
use crate::code::{Code, require};

#[unsafe(no_mangle)]
extern "C" fn dtfft_mem_alloc(handle: Address, bytes: usize, memory: Out<Address>) -> c_int {
    with_plan(handle, |plan| {
        let address = required(memory)?.write(Address::NULL);
        require(bytes > 0, Code::InvalidAllocBytes)?;
        let failed = |error| Code::of(error, Code::AllocFailed);
        let (start, owner): (_, Box<dyn Any + Send>) = if plan.config.is_on_gpu() {
            let array = DeviceArray::<u8>::zeros(bytes, &plan.comm).map_err(failed)?;
            (array.as_ptr(), Box::new(array))
        } else {
            let mut array = Array::<u8>::zeros(bytes).map_err(failed)?;
            (array.as_mut_ptr(), Box::new(array))
        };
        *address = Address(start.expose_provenance());
        allocations::keep(*address, bytes, owner);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_mem_free(handle: Address, address: Address) -> c_int {
    with_plan(handle, |_| {
        require(!address.is_null(), Code::InvalidUsage)?;
        allocations::free(address)
    })
}
