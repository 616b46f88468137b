//! The installed library from C, C++ and Fortran under each MPI, by pkg-config and by CMake.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use gridloom_testkit::{Missing, Mpi, long_test, repository, run, test, valgrind};
use tempfile::TempDir;

type Outcome = Result<(), Missing>;

const RANKS: usize = 3;
const STRICT: &str = "-Wall -Wextra -Werror -pedantic";
const C: &str = "-std=c99";
/// Open MPI's own C++ bindings do not pass the warnings.
const CPP: &str = "-std=c++17 -DOMPI_SKIP_MPICXX";
const FORTRAN: &str = "-std=f2018 -fcheck=all,no-array-temps";

fn main() {
    let mut tests = vec![test("the_header_declares_what_is_exported", exports)];
    let c = ["c/main.c", "c/ffts.c", "c/moves.c", "c/neighbours.c", "c/refusals.c"];
    for mpi in Mpi::ABIS {
        tests.push(test(format!("c_under_{mpi:?}"), move || suite(mpi, "mpicc", C, &c)));
    }
    tests.push(long_test("c_under_valgrind", move || under_valgrind(&c)));
    for mpi in [Mpi::OpenMpi, Mpi::Mpich] {
        tests.push(test(format!("examples_under_{mpi:?}"), move || examples(mpi)));
        let traps = move || suite(mpi, "mpicc", C, &["traps.c"]);
        tests.push(test(format!("traps_under_{mpi:?}"), traps));
        let cpp = move || suite(mpi, "mpicxx", CPP, &["header.cpp"]);
        tests.push(test(format!("cpp_under_{mpi:?}"), cpp));
        for module in ["mpi", "mpi_f08"] {
            let flags = format!("{FORTRAN} -ffree-line-length-none -DMPI_MODULE={module}");
            let fortran = move || suite(mpi, "mpifort", &flags, &["module.F90"]);
            tests.push(test(format!("fortran_with_{module}_under_{mpi:?}"), fortran));
        }
    }
    gridloom_testkit::main(tests)
}

/// Where the library is installed. It is moved there afterwards, which must do no harm.
fn prefix() -> Result<&'static Path, Missing> {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let [first, prefix] =
            ["first", "c"].map(|n| Path::new(env!("CARGO_TARGET_TMPDIR")).join(n));
        let library = env::current_exe().unwrap().with_file_name("libgridloom_c.so");
        let mut install = Command::new(repository().join("scripts/install-c"));
        run(install.arg(&first).arg(library).env("FFLAGS", format!("{STRICT} {FORTRAN}")))
            .success();
        let _ = fs::remove_dir_all(&prefix);
        fs::rename(first, &prefix).unwrap();
        prefix
    });
    for tool in ["gfortran", "cmake", "pkg-config"] {
        Command::new(tool).arg("--version").output().map_err(|_| Missing(tool.into()))?;
    }
    Ok(&PREFIX)
}

/// The folder of the program `a.out`.
fn compiled(mpi: Mpi, wrapper: &str, flags: &str, sources: &[&str]) -> Result<TempDir, Missing> {
    let package = if wrapper == "mpifort" { "gridloom-fortran" } else { "gridloom" };
    let mut ask = Command::new("pkg-config");
    ask.env("PKG_CONFIG_PATH", prefix()?.join("lib/pkgconfig"));
    let found = run(ask.args(["--cflags", "--libs", package])).success();

    let (folder, tests) =
        (tempfile::tempdir().unwrap(), repository().join("crates/gridloom-c/tests"));
    let mut compiler = Command::new(mpi.wrapper(wrapper)?);
    compiler.current_dir(&folder).args(sources.iter().map(|source| tests.join(source)));
    run(compiler.args(format!("{STRICT} {flags} {found} -lm").split_whitespace())).success();
    Ok(folder)
}

fn under_valgrind(sources: &[&str]) -> Outcome {
    let (folder, checker) = (compiled(Mpi::OpenMpi, "mpicc", C, sources)?, valgrind()?);
    let mut command = Mpi::OpenMpi.launch(RANKS, checker.get_program())?;
    // Open MPI itself sends bytes that it has not set.
    command.args(checker.get_args()).args(["--undef-value-errors=no", "./a.out"]);
    assert_eq!(run(command.current_dir(&folder)).success().matches("done").count(), RANKS);
    Ok(())
}

fn suite(mpi: Mpi, wrapper: &str, flags: &str, sources: &[&str]) -> Outcome {
    let folder = compiled(mpi, wrapper, flags, sources)?;
    let output = run(mpi.launch(RANKS, "./a.out")?.current_dir(&folder)).success();
    assert_eq!(output.matches("done").count(), RANKS, "{output}");
    Ok(())
}

fn examples(mpi: Mpi) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let setting = |name: &str, value: &Path| {
        OsString::from_iter([format!("-D{name}=").as_ref(), value.as_os_str()])
    };
    let mut cmake = Command::new("cmake");
    cmake.current_dir(&folder).arg(repository().join("examples"));
    cmake.arg(setting("CMAKE_PREFIX_PATH", prefix()?));
    let languages = [("C", "mpicc", C), ("CXX", "mpicxx", CPP), ("Fortran", "mpifort", FORTRAN)];
    for (language, wrapper, flags) in languages {
        cmake.arg(setting(&format!("MPI_{language}_COMPILER"), &mpi.wrapper(wrapper)?));
        // CMake's own trial programs have warnings.
        cmake.arg(format!("-DCMAKE_{language}_FLAGS_STRICT={STRICT} {flags}"));
    }
    run(cmake.arg("-DCMAKE_BUILD_TYPE=Strict")).success();
    run(Command::new("cmake").arg("--build").arg(folder.path())).success();
    for example in ["poisson", "diffusion", "pressure"] {
        let output = run(&mut mpi.launch(RANKS, folder.path().join(example))?).success();
        let error: f64 = output.trim().rsplit(' ').next().unwrap().parse().unwrap();
        assert!(error < 1e-13, "{example}: {output}");
    }
    Ok(())
}

fn exports() -> Outcome {
    let header = fs::read_to_string(prefix()?.join("include/gridloom.h")).unwrap();
    let lines =
        header.lines().filter(|line| line.starts_with("int ") || line.starts_with("const "));
    let name = |line: &'_ str| line.split('(').next()?.rsplit([' ', '*']).next().map(String::from);
    let mut declared: Vec<_> = lines.filter_map(name).collect();
    declared.push("gridloom_options_create_for_fortran".into());
    declared.sort();
    let mut list = Command::new("nm");
    list.args(["-Dj", "--defined-only"]).arg(prefix()?.join("lib/libgridloom.so"));
    let symbols = run(list.env("LC_ALL", "C")).success();
    let exported: Vec<_> = symbols.lines().filter(|name| !name.contains("dtfft_")).collect();
    assert_eq!(exported, declared);
    Ok(())
}
