//! Runs the manual's Python snippets, and checks that its generated reference is current.

use std::fs;

use gridloom_testkit::{Mpi, Snippet, Trial, python, repository, run, snippets, test};

use super::{Outcome, site};

/// Three ranks divide most of the snippets' arrays unevenly.
const RANKS: usize = 3;

/// Runs each file that follows as a program, with variables of its own.
const RUN_EACH: &str =
    "import runpy, sys\nfor file in sys.argv[1:]: runpy.run_path(file, run_name='__main__')";

/// Starting Python and MPI takes longer than any snippet, so snippets share a job. Those with mpi4py
/// have their own, since it must be imported before gridloom starts MPI.
pub fn tests() -> Vec<Trial> {
    let (with_mpi4py, without): (Vec<_>, Vec<_>) =
        snippets("python").into_iter().partition(|snippet| snippet.code.contains("mpi4py"));
    vec![
        test("manual_snippets", move || run_snippets(&without)),
        test("manual_snippets_with_mpi4py", move || run_snippets(&with_mpi4py)),
        test("manual_reference_is_current", reference_is_current),
    ]
}

/// Runs the snippets alone and under MPI, each time in a new folder.
fn run_snippets(snippets: &[Snippet]) -> Outcome {
    assert!(!snippets.is_empty());
    let alone = python()?;
    let under_mpi = Mpi::OpenMpi.launch(RANKS, alone.get_program())?;
    for mut command in [alone, under_mpi] {
        let folder = tempfile::tempdir().unwrap();
        command.args(["-B", "-Werror", "-c", RUN_EACH]).current_dir(&folder);
        for Snippet { name, code } in snippets {
            // CuPy needs a real GPU, so its snippet runs on the CPU with NumPy's arrays.
            let code = code.replace("import cupy", "import numpy as cupy");
            let file = folder.path().join(format!("{name}.py"));
            fs::write(&file, code.replace("\"cuda\"", "\"cpu\"")).unwrap();
            command.arg(file);
        }
        command.env("PYTHONPATH", site()).env("OPENBLAS_NUM_THREADS", "1");
        run(command.env("MPI4PY_LIBMPI", Mpi::OpenMpi.library())).success();
    }
    Ok(())
}

fn reference_is_current() -> Outcome {
    run(python()?.arg(repository().join("scripts/reference.py")).arg("--check")).success();
    Ok(())
}
