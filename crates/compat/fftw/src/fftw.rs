//! Finds the functions of the real FFTW, which the program has loaded behind this library.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gridloom_mpi::loaded;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;

use crate::plan::Handle;
use crate::problem::Precision;
use crate::report::{fatal, say};

/// A function of FFTW's that takes a plan. A serial plan's run pays only for one load and one jump.
pub struct PlanFunction {
    name: &'static str,
    address: AtomicUsize,
}

impl PlanFunction {
    pub const fn new(name: &'static str) -> PlanFunction {
        PlanFunction { name, address: AtomicUsize::new(0) }
    }

    /// The function's address. If there is no FFTW to take `plan`, the process ends.
    #[inline]
    pub fn address(&self, plan: Handle) -> usize {
        match self.address.load(Relaxed) {
            0 => self.first_address(plan),
            known => known,
        }
    }

    #[cold]
    fn first_address(&self, plan: Handle) -> usize {
        let name = self.name;
        let address = address_of(name).unwrap_or_else(|| {
            let plan = if plan.is_null() { "a null plan" } else { "one of FFTW's plans" };
            fatal(format_args!(
                "{name} is given {plan}, and the program has no shared library of FFTW"
            ))
        });
        self.address.store(address, Relaxed);
        address
    }
}

/// FFTW's function of this precision, such as `fftwf_mpi_init` for the name `mpi_init`.
///
/// # Safety
/// `F` is a pointer to a function with that one's signature.
pub unsafe fn function<F: Copy>(precision: Precision, name: &str) -> Option<F> {
    let address = address_of(&format!("{}_{name}", precision.prefix()))?;
    // SAFETY: a function pointer is an address, and the caller knows the function's type.
    Some(unsafe { std::mem::transmute_copy(&address) })
}

fn address_of(name: &str) -> Option<usize> {
    /// Each search's result, with the number of objects that had been loaded before it.
    static FOUND: Mutex<BTreeMap<String, (Option<usize>, u64)>> = Mutex::new(BTreeMap::new());
    let (known, count) = (FOUND.lock().get(name).copied(), loaded::count());
    match known {
        Some((address, then)) if address.is_some() || then == count => address,
        _ => {
            let address = search(name);
            FOUND.lock().insert(name.into(), (address, count));
            address
        }
    }
}

/// FFTW's function of this full name, if gridloom does not know the program's MPI and so can serve nothing.
///
/// # Safety
/// `F` is a pointer to a function with that one's signature.
pub unsafe fn for_unknown_mpi<F: Copy>(name: &str) -> Option<F> {
    static WARNING: Once = Once::new();
    gridloom_mpi::Library::already_loaded().is_none().then_some(())?;
    let address = address_of(name)?;
    WARNING
        .call_once(|| say(format_args!("FFTW makes all plans, since this MPI's ABI is unknown")));
    // SAFETY: a function pointer is an address, and the caller knows the function's type.
    Some(unsafe { std::mem::transmute_copy(&address) })
}

/// The definition that the loader would have taken but for this library.
fn search(name: &str) -> Option<usize> {
    let text = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let next = unsafe { libc::dlsym(libc::RTLD_NEXT, text.as_ptr()) }.expose_provenance();
    // Python opens extension modules privately, which hides their FFTW from the global scope.
    let found = definitions(name).filter(|&address| !is_ours(address));
    // Other libraries, such as MKL, have FFTW's names too.
    let address = found.min_by_key(|&at| (at != next, !lies_in(at, "libfftw3")))?;
    // SAFETY: with RTLD_NOLOAD no initializer runs.
    let object = unsafe { Library::open(file_of(address), RTLD_NOW | libc::RTLD_NOLOAD) };
    // The open handle keeps the function loaded.
    _ = object.map(Library::into_raw);
    Some(address)
}

/// What each loaded object finds under a name.
fn definitions(name: &str) -> impl Iterator<Item = usize> {
    loaded::objects().filter_map(|object| symbol(&object, name)).filter(|&it| !is_stub(it))
}

/// Whether an address is a program's PLT entry. The loader gives that for a function whose address the
/// program takes, unless the program is position-independent.
fn is_stub(address: usize) -> bool {
    const RTLD_DL_SYMENT: c_int = 1;
    const SHN_UNDEF: u16 = 0;
    // SAFETY: `Dl_info` is plain data, and the flag asks for a pointer to a symbol that the loader keeps.
    unsafe {
        let (mut info, mut symbol) = (std::mem::zeroed(), std::ptr::null_mut());
        libc::dladdr1(address as *const c_void, &mut info, &mut symbol, RTLD_DL_SYMENT);
        symbol.cast::<libc::Elf64_Sym>().as_ref().is_some_and(|it| it.st_shndx == SHN_UNDEF)
    }
}

/// The definition that the program's own calls reach.
fn first(name: &str) -> Option<usize> {
    let address = symbol(&Library::this(), name)?;
    if !is_stub(address) {
        return Some(address);
    }
    let paths = loaded::paths();
    definitions(name)
        .min_by_key(|&it| paths.iter().position(|path| file_of(it).as_ref() == Some(path)))
}

fn symbol(object: &Library, name: &str) -> Option<usize> {
    // SAFETY: the symbol is taken as a bare address.
    let symbol = unsafe { object.get::<*mut c_void>(name) };
    Some(symbol.ok()?.into_raw().expose_provenance())
}

/// The file of the loaded object in which an address lies.
fn file_of(address: usize) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain data; on success its name is a string that the loader keeps.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut found) != 0)
            .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

fn lies_in(address: usize, start_of_name: &str) -> bool {
    let name = |file: PathBuf| Some(file.file_name()?.to_str()?.starts_with(start_of_name));
    file_of(address).and_then(name) == Some(true)
}

/// Whether an address lies in this library, under whatever name, or in another copy of it.
fn is_ours(address: usize) -> bool {
    lies_in(address, "libgridloom_fftw")
        || file_of(address) == file_of(is_ours as *const () as usize)
}

/// Whether the program gets its MPI plans from this library, but would run them with FFTW's own function.
pub fn is_ahead(precision: Precision) -> bool {
    let first = |name| first(&format!("{}_{name}", precision.prefix()));
    // A module that was opened privately has the planner outside the global scope.
    first("mpi_plan_many_dft").is_none_or(is_ours)
        && ["execute", "destroy_plan"].into_iter().filter_map(first).any(|it| !is_ours(it))
}

/// Loads the MPI library that lies beside the program's serial FFTW, if the program lacks it.
///
/// This library defines all of FFTW's MPI functions, so a linker that runs with `--as-needed`, as Debian's
/// and Ubuntu's do, drops a `-lfftw3_mpi` that follows it.
pub fn load_mpi_library(precision: Precision) -> Option<()> {
    let of = |name| address_of(&format!("{}_{name}", precision.prefix()));
    let serial = file_of(of("malloc").filter(|_| of("mpi_init").is_none())?)?;
    let (stem, version) = serial.file_name()?.to_str()?.split_once(".so")?;
    let path = serial.with_file_name(format!("{stem}_mpi.so{version}"));
    // SAFETY: the initializers of FFTW and of its MPI have no requirements.
    let library = unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }.ok()?;
    // A library that was built for another MPI is closed again.
    let mpi_of = |object| file_of(symbol(object, "PMPI_Init")?);
    (mpi_of(&library)? == mpi_of(&Library::this())?).then(|| _ = library.into_raw())
}
