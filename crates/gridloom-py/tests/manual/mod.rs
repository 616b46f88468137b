//! Runs the manual's Python snippets, and checks that its generated reference is current.

use std::fs;

use gridloom_testkit::{Mpi, Snippet, Trial, python, repository, run, snippets, test};

use super::{Outcome, site};

/// Three ranks divide most of the snippets' arrays unevenly.
const RANKS: usize = 3;

pub fn tests() -> Vec<Trial> {
    let as_test = |Snippet { name, code }| test(format!("manual_{name}"), || run_snippet(code));
    let mut tests: Vec<_> = snippets("python").into_iter().map(as_test).collect();
    tests.push(test("manual_reference_is_current", reference_is_current));
    tests
}

/// Runs a snippet alone and under MPI, each time in an empty folder.
fn run_snippet(code: String) -> Outcome {
    // CuPy needs a real GPU, so its snippet runs on the CPU with NumPy's arrays.
    let code = code.replace("import cupy", "import numpy as cupy").replace("\"cuda\"", "\"cpu\"");
    let alone = python()?;
    let under_mpi = Mpi::OpenMpi.launch(RANKS, alone.get_program())?;
    for mut command in [alone, under_mpi] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("snippet.py"), &code).unwrap();
        command.env("PYTHONPATH", site()).env("OPENBLAS_NUM_THREADS", "1");
        command.env("MPI4PY_LIBMPI", Mpi::OpenMpi.library());
        run(command.args(["-B", "-Werror", "snippet.py"]).current_dir(&folder)).success();
    }
    Ok(())
}

fn reference_is_current() -> Outcome {
    run(python()?.arg(repository().join("scripts/reference.py")).arg("--check")).success();
    Ok(())
}
