//! The Python package: its tests in `python/tests` on threads and under each MPI, and its example.

mod manual;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use gridloom_testkit::{Missing, Mpi, on_stand_in, python, repository, run, stand_in, test};

type Outcome = Result<(), Missing>;

fn main() {
    let mut tests = vec![
        test("on_threads", || pytest(&mut interpreter(None)?)),
        test("on_a_gpu", || on_a_gpu(None)),
        test("on_a_gpu_under_mpi", || on_a_gpu(Some((Mpi::Mpich5, 2)))),
        test("stubs_match", stubs_match),
        test("example_alone", || example(None)),
    ];
    // mpi4py's wheel does not know Debian's name for MPICH's library.
    for (mpi, ranks) in [(Mpi::OpenMpi, 4), (Mpi::Mpich5, 3)] {
        let ranks = Some((mpi, ranks));
        tests.extend([
            test(format!("under_{mpi:?}"), move || pytest(&mut interpreter(ranks)?)),
            test(format!("endings_under_{mpi:?}"), move || endings(mpi)),
            test(format!("example_under_{mpi:?}"), move || example(ranks)),
        ]);
    }
    tests.extend(manual::tests());
    gridloom_testkit::main(tests)
}

/// A folder with the package, around the module that Cargo has just built.
fn site() -> &'static Path {
    static SITE: LazyLock<PathBuf> = LazyLock::new(|| {
        let site = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
        let package = site.join("gridloom");
        let _ = fs::remove_dir_all(&site);
        fs::create_dir_all(&package).unwrap();
        for entry in fs::read_dir(repository().join("python/gridloom")).unwrap().flatten() {
            if entry.path().extension().is_none_or(|ending| ending != "so") {
                symlink(entry.path(), package.join(entry.file_name())).unwrap();
            }
        }
        let module = env::current_exe().unwrap().with_file_name("libgridloom_py.so");
        symlink(module, package.join("_native.abi3.so")).unwrap();
        site
    });
    &SITE
}

fn interpreter(ranks: Option<(Mpi, usize)>) -> Result<Command, Missing> {
    let mut command = python()?;
    if run(python()?.args(["-c", "import h5py, matplotlib, mpi4py, mypy, pytest"])).status
        != Some(0)
    {
        return Err(Missing("h5py, matplotlib, mpi4py, mypy and pytest".into()));
    }
    if let Some((mpi, ranks)) = ranks {
        command = mpi.launch(ranks, command.get_program())?;
        command.env("MPI4PY_LIBMPI", mpi.library()).env("GRIDLOOM_TEST_MPI4PY", "1");
    }
    command.env("PYTHONPATH", site()).env("OPENBLAS_NUM_THREADS", "1");
    command.current_dir(repository().join("python/tests")).arg("-B");
    Ok(command)
}

fn pytest(command: &mut Command) -> Outcome {
    // mpi4py as the main module ends the job when one rank fails.
    command.args(["-m", "mpi4py", "-m", "pytest", "-qx", "-Werror", "-pno:cacheprovider"]);
    // Ranks would race to clear away the folders of earlier runs.
    let folders = tempfile::tempdir().unwrap();
    command.env("PYTEST_DEBUG_TEMPROOT", folders.path()).arg("-otmp_path_retention_count=99");
    let output = run(command).success();
    assert!(output.contains(" passed"), "{output}");
    Ok(())
}

fn on_a_gpu(ranks: Option<(Mpi, usize)>) -> Outcome {
    let mut command = interpreter(ranks)?;
    command.env("GRIDLOOM_TEST_DRIVER", stand_in()?.join("libcuda.so.1"));
    // CuPy and PyTorch would want a real one.
    pytest(on_stand_in(command.env("PYTEST_ADDOPTS", "test_gpu.py -k 'not (cupy or torch)'"))?)
}

fn stubs_match() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let mut command = interpreter(None)?;
    run(command.args(["-m", "mypy.stubtest", "gridloom._native"]).current_dir(&folder)).success();
    Ok(())
}

fn endings(mpi: Mpi) -> Outcome {
    let end = |way| Ok(run(interpreter(Some((mpi, 3)))?.args(["ending.py", way])));
    let mut clean = vec!["plainly", "without_mpi4py", "finalized", "in_flight"];
    let mut failed =
        vec![("raising", "a fault"), ("raising_in_world", "a fault"), ("leaving", "rank 1 ended")];
    // These two outlast the time that ranks have to exit.
    if mpi == Mpi::OpenMpi {
        clean.push("handling");
        failed.push((
            "raising_before_a_barrier",
            "ending the job: a rank has ended with an uncaught",
        ));
    }
    for way in clean {
        assert_eq!(end(way)?.success().matches("ended").count(), 3, "{way}");
    }
    for (way, cause) in failed {
        let ended = end(way)?;
        assert!(ended.status != Some(0) && ended.stderr.contains(cause), "{ended:?}");
    }
    Ok(())
}

/// The values are those that spectralDNS publishes.
fn example(ranks: Option<(Mpi, usize)>) -> Outcome {
    let script = repository().join("examples/taylor_green.py");
    let output = run(interpreter(ranks)?.arg(script)).success();
    let last: Vec<f64> = output.lines().last().unwrap().split(' ').flat_map(str::parse).collect();
    let [_, energy, enstrophy] = last[..] else { panic!("{output}") };
    assert!((energy - 0.124953117517).abs() < 1e-11, "{output}");
    assert!((enstrophy - 0.375249930801).abs() < 1e-9, "{output}");
    Ok(())
}
