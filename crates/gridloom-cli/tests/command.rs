//! The command as users run it: alone, with threads as ranks, and under each MPI.

use std::process::Command;

use gridloom_testkit::{Missing, Mpi, python, repository, run, test};
use serde_json::Value;

const GRIDLOOM: &str = env!("CARGO_BIN_EXE_gridloom");

type Outcome = Result<(), Missing>;

fn main() {
    let mut tests = vec![
        test("bench_verifies_and_reports", bench_verifies_and_reports),
        test("wrong_command_lines_exit_with_2", wrong_command_lines_exit_with_2),
        test("bad_variables_are_named", bad_variables_are_named),
        test("info_says_what_is_missing", info_says_what_is_missing),
        test("another_mpis_library_is_noticed", another_mpis_library_is_noticed),
        test("terminal", || script("terminal.py", &Command::new(GRIDLOOM), &[])),
    ];
    for name in ["results", "refusals"] {
        let file = move || format!("{name}.py");
        for ranks in ["1", "3"] {
            tests.push(test(format!("{name}_on_{ranks}_thread_ranks"), move || {
                script(&file(), &Command::new(GRIDLOOM), &["--ranks", ranks])
            }));
        }
        for (mpi, ranks) in [(Mpi::OpenMpi, 4), (Mpi::Mpich, 3)] {
            tests.push(test(format!("{name}_under_{mpi:?}"), move || {
                script(&file(), &mpi.launch(ranks, GRIDLOOM)?, &[])
            }));
        }
    }
    for (mpi, abi) in Mpi::ABIS.into_iter().zip(["Open MPI ABI", "MPICH ABI", "standard ABI"]) {
        tests.push(test(format!("info_under_{mpi:?}"), move || {
            let report = run(mpi.launch(2, GRIDLOOM)?.arg("info")).success();
            assert_eq!(report.matches(abi).count(), 1, "{report}");
            assert!(report.contains("2, started by"), "{report}");
            Ok(())
        }));
    }
    gridloom_testkit::main(tests)
}

/// Runs a NumPy script of this folder, which starts `gridloom` as told and adds `options`.
fn script(name: &str, gridloom: &Command, options: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let mut python = python()?;
    python
        .arg(repository().join("crates/gridloom-cli/tests").join(name))
        .arg(options.join(" "))
        .arg(gridloom.get_program())
        .args(gridloom.get_args())
        .envs(gridloom.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(&folder);
    assert!(run(&mut python).success().ends_with("checked\n"));
    Ok(())
}

fn gridloom(line: &str) -> Command {
    let mut command = Command::new(GRIDLOOM);
    command.args(line.split_whitespace());
    command
}

fn bench_verifies_and_reports() -> Outcome {
    for (dtype, tolerance) in
        [("float32", 5e-7), ("float64", 1e-15), ("complex64", 5e-7), ("complex128", 1e-15)]
    {
        let line = format!(
            "bench fft --shape 12x10x9 --dtype {dtype} --ranks 4 --grid 2x2 --runs 3 --json"
        );
        let report: Value = serde_json::from_str(&run(&mut gridloom(&line)).success()).unwrap();
        assert_eq!(report["shape"], serde_json::json!([12, 10, 9]));
        assert_eq!((&report["dtype"], &report["ranks"]), (&dtype.into(), &4.into()));
        assert!(report["forward_error"].as_f64().unwrap() < tolerance, "{report}");
        assert_eq!(report["times_ms"].as_array().unwrap().len(), 3);
    }
    let table =
        run(&mut gridloom("bench fft --shape 16x16 --ranks 2 --method p2p --runs 1")).success();
    assert!(table.contains("exchange among 2 ranks by p2p") && table.contains("median"), "{table}");
    Ok(())
}

fn wrong_command_lines_exit_with_2() -> Outcome {
    for (line, expected) in [
        ("fft in.npy", "<OUT.npy>"),
        ("fft a b --norm unit", "backward, ortho, forward, none"),
        ("fft a b --method mail", "auto, shared, p2p"),
        ("fft a b --real-length 8", "--inverse"),
        ("fft a b --grid 2,3", "joined by x"),
        ("fft a b --ranks 0", "--ranks"),
        ("bench fft --shape 8x0", "positive numbers"),
        ("bench fft --shape 8 --dtype int32", "complex128"),
    ] {
        let finished = run(&mut gridloom(line));
        assert_eq!(finished.status, Some(2), "{line}");
        assert!(finished.stderr.contains(expected), "{finished:?}");
    }
    Ok(())
}

fn bad_variables_are_named() -> Outcome {
    for (name, value) in [
        ("GRIDLOOM_THREADS", "many"),
        ("GRIDLOOM_THREADS", "1000000"),
        ("GRIDLOOM_METHOD", "mail"),
        ("GRIDLOOM_MAX_MESSAGE_BYTES", "0"),
        ("GRIDLOOM_RANKS_PER_NODE", "-1"),
        ("GRIDLOOM_SIMD", "mmx"),
    ] {
        let finished = run(gridloom("bench fft --shape 8x8 --ranks 2").env(name, value));
        assert_eq!(finished.status, Some(1), "{finished:?}");
        assert!(finished.stderr.starts_with(&format!("gridloom: {name}")), "{finished:?}");
    }
    let line = "bench fft --shape 8x8 --ranks 2 --runs 1";
    let by_variable = run(gridloom(line).env("GRIDLOOM_METHOD", "p2p")).success();
    let by_option = run(gridloom(line).env("GRIDLOOM_METHOD", "p2p").args(["--method", "shared"]));
    assert!(by_variable.contains("by p2p") && by_option.success().contains("by shared"));
    Ok(())
}

fn info_says_what_is_missing() -> Outcome {
    let mut info = gridloom("info");
    let report =
        run(info.env("GRIDLOOM_LIBMPI", "absent.so").env("GRIDLOOM_SIMD", "portable")).success();
    for expected in ["absent.so", "Without MPI", "instruction set   portable", "GPU"] {
        assert!(report.contains(expected), "{report}");
    }
    Ok(())
}

fn another_mpis_library_is_noticed() -> Outcome {
    Mpi::Mpich.launch(1, GRIDLOOM)?;
    let mut mismatched = Mpi::OpenMpi.launch(2, GRIDLOOM)?;
    mismatched.env("GRIDLOOM_LIBMPI", Mpi::Mpich.library()).env("UCX_TLS", "self,sm");
    let finished = run(mismatched.args(["bench", "fft", "--shape", "8x8"]));
    assert_eq!(finished.status, Some(1), "{finished:?}");
    assert!(finished.stderr.contains("the launcher belongs to another MPI"), "{finished:?}");
    Ok(())
}
