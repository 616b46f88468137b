//! Fortran programs written for dtFFT, with each compiler, MPI and module of MPI, and the packages
//! that find the layer.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gridloom_testkit::{
    Compiler, Finished, Missing, Mpi, long_test, on_stand_in, repository, run, stand_in, test, tool,
};
use tempfile::TempDir;

type Outcome = Result<(), Missing>;

/// The programs of this folder are written for this many.
const RANKS: usize = 4;
const PACKAGE: &str = "gridloom-dtfft";
const SUITE: [&str; 5] = ["check.F90", "transforms.F90", "moves.F90", "errors.F90", "suite.F90"];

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

/// Compiles sources of this folder, and returns the folder that holds the program as `a.out`.
fn compile(compiler: Compiler, mpi: Mpi, sources: &[&str], more: &str) -> Result<TempDir, Missing> {
    let sources = sources.iter().map(|name| in_crate("tests/fortran").join(name));
    compiler.compile(mpi, PACKAGE, sources, &format!("{} {more}", compiler.checked()))
}

fn suite(compiler: Compiler, mpi: Mpi, module: &str, flags: &str) -> Outcome {
    let flags = format!("{flags} -DWITH_{}", module.to_uppercase());
    let folder = compile(compiler, mpi, &SUITE, &flags)?;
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
    let folder = compile(Compiler::Gfortran, Mpi::Mpich, &["check.F90", "gpu.F90"], &driver)?;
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
    let (folder, flags) = (tempfile::tempdir().unwrap(), Compiler::Gfortran.package(PACKAGE)?);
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
