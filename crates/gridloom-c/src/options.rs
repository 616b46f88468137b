//! The C functions for options and workspaces.

use std::ffi::{c_int, c_void};
use std::ptr;

use gridloom::untyped::{self, Arguments, Value};
use gridloom::{CudaStream, Layout, Result, Workspace};

use crate::boundary::{List, Out, Text, guard};
use crate::handles::Handle;

pub type Options = Handle<Arguments>;

impl Options {
    /// Copies the options. A null handle stands for no options.
    pub fn read(&self) -> Result<Arguments> {
        if self.is_null() { Ok(Arguments::default()) } else { self.cloned() }
    }
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_create(made: Out<Options>) -> c_int {
    guard(|| made.make(|_| Ok(Arguments::default())))
}

/// Makes options whose lists are in Fortran's order.
#[unsafe(no_mangle)]
extern "C" fn gridloom_options_create_for_fortran(made: Out<Options>) -> c_int {
    guard(|| made.make(|_| Ok(Arguments::for_fortran())))
}

/// Sets an option to the `value` for its name.
fn set(options: Options, name: Text, value: impl FnOnce(&str) -> Result<Value>) -> c_int {
    guard(|| {
        let name = name.get("the name")?.to_string_lossy();
        let value = value(&name)?;
        options.with(|options| {
            options.set(&name, value);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set(options: Options, name: Text, value: Text) -> c_int {
    set(options, name, |name| {
        let text = value.get("the value")?;
        match text.to_str().filter(|_| name == "stream").map(|text| text.trim().parse()) {
            // SAFETY: the header requires the option "stream" to be a stream that outlives its plans.
            Some(Ok(handle)) => Ok(Value::Stream(unsafe {
                CudaStream::from_raw(ptr::with_exposed_provenance_mut(handle))
            })),
            _ => Ok(Value::Text(text.into())),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_sizes(
    options: Options,
    name: Text,
    len: usize,
    values: List<usize>,
) -> c_int {
    set(options, name, |_| values.get("values", len).map(Value::list))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_reals(
    options: Options,
    name: Text,
    len: usize,
    values: List<f64>,
) -> c_int {
    set(options, name, |_| values.get("values", len).map(Value::list))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_pointer(
    options: Options,
    name: Text,
    pointer: *mut c_void,
) -> c_int {
    // SAFETY: only the option "stream" accepts this value, and the header requires that to be a
    // stream that outlives its plans.
    set(options, name, |_| Ok(Value::Stream(unsafe { CudaStream::from_raw(pointer) })))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_layout(
    options: Options,
    name: Text,
    layout: Handle<Layout>,
) -> c_int {
    set(options, name, |_| Ok(Value::Layout(Box::new(layout.cloned()?))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_workspace(
    options: Options,
    name: Text,
    workspace: Handle<Workspace>,
) -> c_int {
    set(options, name, |_| workspace.cloned().map(Value::Workspace))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_workspace_create(
    is_borrowing: c_int,
    made: Out<Handle<Workspace>>,
) -> c_int {
    guard(|| {
        made.make(|_| Ok(if is_borrowing == 0 { Workspace::new() } else { Workspace::borrowing() }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_workspace_bytes(workspace: Handle<Workspace>, bytes: Out<usize>) -> c_int {
    guard(|| bytes.put(workspace.cloned()?.bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_workspace_lend(
    workspace: Handle<Workspace>,
    memory: *mut c_void,
    bytes: usize,
) -> c_int {
    // SAFETY: the header requires the caller to leave the memory to the workspace during the loan.
    guard(|| unsafe { untyped::lend(&workspace.cloned()?, memory.expose_provenance(), bytes) })
}
