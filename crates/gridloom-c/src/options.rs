//! Options by name, and workspaces.

use std::ffi::c_int;

use gridloom::untyped::{self, Arguments, Value};
use gridloom::{Layout, Result, Workspace};

use crate::boundary::{List, Out, Text, guard};
use crate::handles::Handle;

pub type Options = Handle<Arguments>;

impl Options {
    /// A null handle stands for none.
    pub fn read(&self) -> Result<Arguments> {
        if self.is_null() { Ok(Arguments::default()) } else { self.cloned() }
    }
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_create(made: Out<Options>) -> c_int {
    guard(|| made.make(|_| Ok(Arguments::default())))
}

/// For the Fortran module.
#[unsafe(no_mangle)]
extern "C" fn gridloom_options_create_for_fortran(made: Out<Options>) -> c_int {
    guard(|| made.make(|_| Ok(Arguments::for_fortran())))
}

fn set(options: Options, name: Text, value: impl FnOnce() -> Result<Value>) -> c_int {
    guard(|| {
        let (name, value) = (name.get("the name")?.to_string_lossy(), value()?);
        options.with(|options| {
            options.set(&name, value);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set(options: Options, name: Text, value: Text) -> c_int {
    set(options, name, || Ok(Value::Text(value.get("the value")?.into())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_sizes(
    options: Options,
    name: Text,
    len: usize,
    values: List<usize>,
) -> c_int {
    set(options, name, || {
        let words: Vec<_> = values.get("values", len)?.iter().map(usize::to_string).collect();
        Ok(Value::Text(words.join(",").into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_pointer(options: Options, name: Text, address: usize) -> c_int {
    set(options, name, || Ok(Value::Text(address.to_string().into())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_layout(
    options: Options,
    name: Text,
    layout: Handle<Layout>,
) -> c_int {
    set(options, name, || Ok(Value::Layout(Box::new(layout.cloned()?))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_options_set_workspace(
    options: Options,
    name: Text,
    workspace: Handle<Workspace>,
) -> c_int {
    set(options, name, || workspace.cloned().map(Value::Workspace))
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
    address: usize,
    bytes: usize,
) -> c_int {
    // SAFETY: as the caller has promised.
    guard(|| unsafe { untyped::lend(&workspace.cloned()?, address, bytes) })
}
