//! The NVIDIA GPUs that the driver reports.

use std::ffi::{CStr, c_char, c_int, c_uint};

use libloading::Library;

/// Their names; `None` without a working driver.
pub fn names() -> Option<Vec<String>> {
    type Init = unsafe extern "C" fn(c_uint) -> c_int;
    type Count = unsafe extern "C" fn(*mut c_int) -> c_int;
    type Device = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type Name = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int;
    let succeeded = |code: c_int| (code == 0).then_some(());
    // SAFETY: these are the signatures of the CUDA driver API, and the library is never unloaded.
    unsafe {
        let driver = Box::leak(Box::new(Library::new("libcuda.so.1").ok()?));
        let mut count = 0;
        succeeded(driver.get::<Init>("cuInit").ok()?(0))?;
        succeeded(driver.get::<Count>("cuDeviceGetCount").ok()?(&mut count))?;
        let name = |ordinal| {
            let (mut device, mut text) = (0, [0; 256]);
            succeeded(driver.get::<Device>("cuDeviceGet").ok()?(&mut device, ordinal))?;
            succeeded(driver.get::<Name>("cuDeviceGetName").ok()?(text.as_mut_ptr(), 255, device))?;
            Some(CStr::from_ptr(text.as_ptr()).to_string_lossy().into())
        };
        (0..count).map(name).collect()
    }
}
