//! Compiles and runs the manual's Fortran, C and C++ snippets.

use std::fs;

use gridloom_testkit::{Mpi, Snippet, Trial, on_stand_in, run, snippets, stand_in, test};

use super::{C, CPP, FORTRAN, Outcome, RANKS, compiled};

/// A language's name in a fence, its files' ending, its compiler wrapper and its flags.
const LANGUAGES: [[&str; 4]; 3] =
    [["fortran", "f90", "mpifort", FORTRAN], ["c", "c", "mpicc", C], ["cpp", "cpp", "mpicxx", CPP]];

pub fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for [language, ending, wrapper, flags] in LANGUAGES {
        for Snippet { name, code } in snippets(language) {
            let body = move || run_snippet(&code, ending, wrapper, flags);
            tests.push(test(format!("manual_{name}_in_{language}"), body));
        }
    }
    tests
}

/// Runs a snippet on one rank and on several. The snippet for GPUs is a subroutine, which
/// `gpu_caller.f90` calls on the stand-in.
fn run_snippet(code: &str, ending: &str, wrapper: &str, flags: &str) -> Outcome {
    let file = tempfile::Builder::new().suffix(&format!(".{ending}")).tempfile().unwrap();
    fs::write(&file, code).unwrap();
    let (mut sources, mut flags) = (vec![file.path().to_str().unwrap()], flags.to_owned());
    let needs_gpu = code.contains("\"cuda\"");
    if needs_gpu {
        sources.push("manual/gpu_caller.f90");
        flags += &format!(" -L{0} -Wl,-rpath,{0} -l:libcuda.so.1", stand_in()?.display());
    }
    let folder = compiled(Mpi::OpenMpi, wrapper, &flags, &sources)?;
    for ranks in [1, RANKS] {
        let mut command = Mpi::OpenMpi.launch(ranks, "./a.out")?;
        if needs_gpu {
            on_stand_in(&mut command)?;
        }
        run(command.current_dir(&folder)).success();
    }
    Ok(())
}
