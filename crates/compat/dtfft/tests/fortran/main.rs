//! Fortran programs written for dtFFT, with each compiler, MPI and module of MPI, and the packages
//! that find the layer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use gridloom_testkit::{
    Finished, Missing, Mpi, long_test, on_stand_in, repository, run, stand_in, test,
};
use tempfile::TempDir;

type Outcome = Result<(), Missing>;

/// The programs of this folder are written for this many.
const RANKS: usize = 4;
const SUITE: [&str; 5] = ["check.F90", "transforms.F90", "moves.F90", "errors.F90", "suite.F90"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Compiler {
    Gfortran,
    Flang,
}

fn main() {
    use Compiler::*;
    let mut tests = vec![
        test("constants_are_the_headers", constants_are_the_headers),
        test("example_by_cmake", example_by_cmake),
        test("c_needs_no_fortran_runtime", c_needs_no_fortran_runtime),
        test("fortran_on_a_gpu", on_a_gpu),
    ];
    for mpi in [Mpi::OpenMpi, Mpi::Mpich] {
        for (compiler, module) in
            [(Gfortran, "mpi"), (Gfortran, "mpi_f08"), (Flang, "mpi"), (Flang, "mpi_f08")]
        {
            let name = format!("{compiler:?}_with_{module}_under_{mpi:?}");
            let optimized = move || suite(compiler, mpi, module, "-O2");
            tests.push(long_test(format!("optimized_{name}"), optimized));
            // flang takes three times as long to compile.
            if compiler == Gfortran || (mpi, module) == (Mpi::OpenMpi, "mpi_f08") {
                tests.push(test(name, move || suite(compiler, mpi, module, "-O0")));
            }
        }
    }
    gridloom_testkit::main(tests)
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns a command for a program that is installed.
fn tool(name: &str) -> Result<Command, Missing> {
    Command::new(name).arg("--version").output().map_err(|_| Missing(name.into()))?;
    Ok(Command::new(name))
}

impl Compiler {
    fn name(self) -> &'static str {
        match self {
            Compiler::Gfortran => "gfortran",
            Compiler::Flang => "flang-new-19",
        }
    }

    /// The flags that make every warning an error. flang has no `-Wall`.
    fn strict(self) -> &'static str {
        match self {
            Compiler::Gfortran => {
                "-Wall -Wextra -Werror -pedantic -std=f2018 -fcheck=all,no-array-temps"
            }
            Compiler::Flang => "-Werror -pedantic -std=f2018",
        }
    }

    /// Installs the library once for this compiler, and returns its prefix.
    fn prefix(self) -> Result<&'static Path, Missing> {
        static PREFIXES: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        tool(self.name())?;
        Ok(PREFIXES[self as usize].get_or_init(|| {
            let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("dtfft-{self:?}"));
            let _ = fs::remove_dir_all(&prefix);
            let library = env::current_exe().unwrap().with_file_name("libgridloom_c.so");
            let mut install = Command::new(repository().join("scripts/install-c"));
            install.arg(&prefix).arg(library).env("FC", self.name()).env("FFLAGS", self.strict());
            if self == Compiler::Flang {
                install.env("FFLAGS", format!("{} -mmlir -allow-assumed-rank", self.strict()));
                install.env("CFI_CC", "cc -I/usr/lib/llvm-19/include/flang");
            }
            run(&mut install).success();
            prefix
        }))
    }

    /// The flags of `pkg-config gridloom-dtfft`.
    fn package(self) -> Result<String, Missing> {
        let mut ask = tool("pkg-config")?;
        ask.env("PKG_CONFIG_PATH", self.prefix()?.join("lib/pkgconfig"));
        Ok(run(ask.args(["--cflags", "--libs", "gridloom-dtfft"])).success())
    }

    /// Compiles sources of this folder, and returns the folder that holds the program as `a.out`.
    fn compile(self, mpi: Mpi, sources: &[&str], more: &str) -> Result<TempDir, Missing> {
        let folder = tempfile::tempdir().unwrap();
        let source = |name: &&str| in_crate("tests/fortran").join(name);
        let mut wrapper = Command::new(mpi.wrapper("mpifort")?);
        let (mut compiler, own_flags) = if self == Compiler::Gfortran {
            (wrapper, "-ffree-line-length-none".into())
        } else {
            // Debian's wrappers and modules are for gfortran, but its libraries serve any compiler.
            let shown = run(wrapper.arg("-show")).success();
            let libraries = shown.split_whitespace().filter(|word| word.starts_with("-l"));
            let package = if mpi == Mpi::Mpich { "mpich" } else { "ompi-c" };
            let headers = run(tool("pkg-config")?.args(["--cflags-only-I", package])).success();
            let mut modules = tool(self.name())?;
            modules.current_dir(&folder).arg("-c").arg(source(&"flang_mpi.f90"));
            run(modules.args(headers.split_whitespace())).success();
            let libraries = libraries.collect::<Vec<_>>().join(" ");
            (tool(self.name())?, format!("flang_mpi.o {libraries}"))
        };
        let flags = format!("{} {more} {} {own_flags}", self.strict(), self.package()?);
        compiler.current_dir(&folder).args(sources.iter().map(source));
        run(compiler.args(flags.split_whitespace())).success();
        Ok(folder)
    }
}

fn suite(compiler: Compiler, mpi: Mpi, module: &str, flags: &str) -> Outcome {
    let flags = format!("{flags} -DWITH_{}", module.to_uppercase());
    let folder = compiler.compile(mpi, &SUITE, &flags)?;
    let launch = |mistake| Ok(run(mpi.launch(RANKS, "./a.out")?.arg(mistake).current_dir(&folder)));
    let Finished { status, stdout, stderr } = launch("none")?;
    assert!(status == Some(0) && stdout.ends_with("checked\n"), "{status:?}\n{stdout}\n{stderr}");
    for words in ["by alltoall, plain, permuted while unpacking", "accuracy:1.25e-1", "has sent:"] {
        assert!(stdout.contains(words), "no {words:?} in {stdout}");
    }
    for words in [
        "on rank 1, `in` has 472 bytes, but its layout has 480",
        "on rank 1, `in` is not real or complex in the plan's double precision",
        "on rank 1, `in` and `out` overlap",
        "`in` must be contiguous in a start",
        "report_compression got dtFFT's error 506: The plan does not compress",
    ] {
        assert!(stderr.contains(words), "no {words:?} in {stderr}");
    }

    // MPICH's launcher may drop the last output of a job that fails.
    if mpi == Mpi::OpenMpi && module == "mpi_f08" {
        for (mistake, words) in
            [("small", "execute got dtFFT's error 17"), ("destroyed", "DTFFT_CHECK in line")]
        {
            let Finished { status, stdout, stderr } = launch(mistake)?;
            assert!(status == Some(1) && stderr.contains(words), "{status:?}\n{stderr}");
            assert!(!stdout.contains("checked"), "{stdout}");
        }
    }
    Ok(())
}

fn on_a_gpu() -> Outcome {
    let driver = format!("-L{0} -Wl,-rpath,{0} -l:libcuda.so.1", stand_in()?.display());
    let folder = Compiler::Gfortran.compile(Mpi::Mpich, &["check.F90", "gpu.F90"], &driver)?;
    let mut command = Mpi::Mpich.launch(1, "./a.out")?;
    assert_eq!(run(on_stand_in(&mut command)?.current_dir(&folder)).success(), "checked\n");
    Ok(())
}

fn example_by_cmake() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let project = format!(
        "cmake_minimum_required(VERSION 3.16)
        project(example Fortran)
        find_package(gridloom REQUIRED PATHS {:?} NO_DEFAULT_PATH)
        add_executable(example {:?})
        target_compile_options(example PRIVATE {})
        target_link_libraries(example gridloom::dtfft)",
        Compiler::Gfortran.prefix()?,
        repository().join("examples/dtfft.f90"),
        Compiler::Gfortran.strict(),
    );
    fs::write(folder.path().join("CMakeLists.txt"), project).unwrap();
    run(tool("cmake")?.current_dir(&folder).arg(".").env("FC", Mpi::OpenMpi.wrapper("mpifort")?))
        .success();
    run(tool("cmake")?.current_dir(&folder).args(["--build", "."])).success();
    let output = run(&mut Mpi::OpenMpi.launch(3, folder.path().join("example"))?).success();
    let error: f64 = output.trim().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(error < 1e-11, "{output}");
    Ok(())
}

/// `mpicc` links no Fortran runtime. The test `programs` covers a prefix without the module.
fn c_needs_no_fortran_runtime() -> Outcome {
    let (folder, flags) = (tempfile::tempdir().unwrap(), Compiler::Gfortran.package()?);
    let (source, program) = (repository().join("examples/dtfft.c"), folder.path().join("example"));
    let mut arguments = vec![source.to_str().unwrap(), "-lm"];
    arguments.extend(flags.split_whitespace());
    Mpi::OpenMpi.compile(&arguments, &program)?;
    run(&mut Mpi::OpenMpi.launch(1, program)?).success();
    Ok(())
}

/// The module repeats the header's constants, and lists its switches in the order of its structure.
fn constants_are_the_headers() -> Outcome {
    let words = |path| -> Vec<String> {
        let text = fs::read_to_string(in_crate(path)).unwrap();
        let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_-%".contains(letter));
        words.filter(|word| !word.is_empty()).map(String::from).collect()
    };
    let constants = |path| -> BTreeSet<(String, i32)> {
        let mut words = words(path);
        words.retain(|word| !word.starts_with("dtfft_"));
        let is_constant = |name: &str| name.starts_with("DTFFT_") && !name.contains("VERSION");
        let pairs = words.windows(2).filter(|pair| is_constant(&pair[0]));
        pairs.filter_map(|pair| Some((pair[0].clone(), pair[1].parse().ok()?))).collect()
    };
    let declared = constants("include/dtfft_enums.h");
    assert!(declared.len() > 100);
    assert_eq!(constants("fortran/constants.F90"), declared);

    let switches = |path, prefix| -> Vec<String> {
        words(path).iter().filter_map(|word| word.strip_prefix(prefix)).map(Into::into).collect()
    };
    let declared = switches("include/dtfft.h", "enable_");
    assert_eq!(declared.len(), 13);
    assert_eq!(switches("fortran/config.f90", "config%enable_"), declared);
    Ok(())
}
