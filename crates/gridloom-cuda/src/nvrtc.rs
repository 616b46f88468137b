//! Compiling CUDA source to machine code with NVRTC, which needs no GPU.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;
use std::sync::OnceLock;

use crate::binding::{binding, call, text};
use crate::{Error, Gpu, Handle, Interface, Places, Result, search};

const FILES: &[&str] = &["libnvrtc.so.13", "libnvrtc.so.12"];
const WHEELS: [&str; 2] = ["nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"];
/// No product may fuse with a sum, so that results have the bits of the host's.
const OPTIONS: [&str; 4] =
    ["--std=c++17", "-default-device", "--fmad=false", "--ptxas-options=--verbose"];

binding! {
    #[safe] fn nvrtcVersion(&mut c_int, &mut c_int) -> c_int;
    fn nvrtcGetErrorString(c_int) -> *const c_char;
    fn nvrtcCreateProgram(
        *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    ) -> c_int;
    fn nvrtcDestroyProgram(*mut Handle) -> c_int;
    fn nvrtcAddNameExpression(Handle, *const c_char) -> c_int;
    fn nvrtcCompileProgram(Handle, c_int, *const *const c_char) -> c_int;
    fn nvrtcGetProgramLogSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetProgramLog(Handle, *mut c_char) -> c_int;
    fn nvrtcGetLoweredName(Handle, *const c_char, *mut *const c_char) -> c_int;
    fn nvrtcGetCUBINSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetCUBIN(Handle, *mut c_char) -> c_int;
}

pub(crate) fn interface() -> Interface {
    Interface { headers: &["nvrtc.h"], files: FILES, facts: Api::facts() }
}

impl Api {
    fn check(&self, function: &str, code: c_int) -> Result<()> {
        // SAFETY: NVRTC returns a static C string for any code.
        let reason = || unsafe { text((self.nvrtcGetErrorString)(code)) };
        if code == 0 {
            Ok(())
        } else {
            Err(Error::Failed(format!("{function} failed: {}", reason())))
        }
    }
}

/// Source, and the kernels that are wanted of it.
#[derive(Debug, Clone)]
pub struct Unit {
    /// The file's name, for the compiler's messages.
    pub file: &'static str,
    /// The source text, which must have no `#include`.
    pub source: String,
    /// The kernels' names as C++ writes them, with their template arguments.
    pub names: Vec<String>,
}

/// The machine code of a [`Unit`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Compiled {
    /// The image that the driver loads.
    pub cubin: Vec<u8>,
    /// The mangled symbol for each of the unit's names.
    pub symbols: Vec<String>,
}

/// A loaded NVRTC library.
pub struct Compiler {
    api: Api,
    /// NVRTC's version, such as `13.0`.
    pub version: String,
}

impl Compiler {
    /// The newest NVRTC that can be found.
    pub fn newest(places: &Places) -> Result<Compiler> {
        Compiler::among(places, FILES, &search::remedy(WHEELS[0]))
    }

    /// The newest NVRTC that serves this GPU and its driver.
    pub fn of(gpu: &Gpu) -> Result<&'static Compiler> {
        static COMPILER: OnceLock<Result<Compiler>> = OnceLock::new();
        let find = || Compiler::among(&gpu.places, gpu.served(FILES), &gpu.remedy(WHEELS));
        COMPILER.get_or_init(find).as_ref().map_err(Clone::clone)
    }

    fn among(places: &Places, files: &[&str], remedy: &str) -> Result<Compiler> {
        let (library, folder) = places.open(files, "NVRTC", remedy)?;
        search::preload(folder.as_deref(), "libnvrtc-builtins.so.*");
        let (api, mut major, mut minor) = (Api::find(library, "NVRTC")?, 0, 0);
        call!(&api, nvrtcVersion(&mut major, &mut minor))?;
        Ok(Compiler { api, version: format!("{major}.{minor}") })
    }

    /// A text with all that the machine code depends on, as its key in the cache.
    pub(crate) fn describe(&self, unit: &Unit, architecture: u32) -> String {
        let Unit { source, names, .. } = unit;
        format!("NVRTC {} sm_{architecture} {OPTIONS:?} {names:?}\n{source}", self.version)
    }

    /// Returns the machine code and the compiler's log. After a failure, the error contains the log.
    pub fn compile(&self, unit: &Unit, architecture: u32) -> Result<(Compiled, String)> {
        let (source, file, mut program) = (c_string(&unit.source), c_string(unit.file), Handle(0));
        // SAFETY: the strings outlive the calls, and the program is destroyed once.
        unsafe {
            let (source, file) = (source.as_ptr(), file.as_ptr());
            call!(&self.api, nvrtcCreateProgram(&mut program, source, file, 0, null(), null()))?;
            let compiled = self.compile_program(program, unit, architecture);
            call!(&self.api, nvrtcDestroyProgram(&mut program)).and(compiled)
        }
    }

    /// Compiles a program, and reads its results.
    ///
    /// # Safety
    /// `program` is a live NVRTC program that has not been compiled.
    unsafe fn compile_program(
        &self,
        program: Handle,
        unit: &Unit,
        sm: u32,
    ) -> Result<(Compiled, String)> {
        let names: Vec<_> = unit.names.iter().map(|name| c_string(name)).collect();
        let target = format!("--gpu-architecture=sm_{sm}");
        let options: Vec<_> = OPTIONS.into_iter().chain([&*target]).map(c_string).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (api, count, mut len) = (&self.api, options.len() as c_int, 0);
        // SAFETY: each buffer has the size that NVRTC has named.
        unsafe {
            for name in &names {
                call!(api, nvrtcAddNameExpression(program, name.as_ptr()))?;
            }
            let outcome = call!(api, nvrtcCompileProgram(program, count, options.as_ptr()));
            call!(api, nvrtcGetProgramLogSize(program, &mut len))?;
            let mut log = vec![0; len + 1];
            call!(api, nvrtcGetProgramLog(program, log.as_mut_ptr()))?;
            let log = text(log.as_ptr());
            outcome.map_err(|error| {
                let (file, version) = (unit.file, &self.version);
                Error::Failed(format!(
                    "NVRTC {version} cannot compile {file} for sm_{sm}: {error}\n{log}"
                ))
            })?;
            call!(api, nvrtcGetCUBINSize(program, &mut len))?;
            let mut cubin = vec![0u8; len];
            call!(api, nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()))?;
            let symbol = |name: &CString| {
                let mut symbol = null();
                call!(api, nvrtcGetLoweredName(program, name.as_ptr(), &mut symbol))?;
                Ok(text(symbol))
            };
            Ok((Compiled { cubin, symbols: names.iter().map(symbol).collect::<Result<_>>()? }, log))
        }
    }
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text).expect("source and names have no zero byte")
}
