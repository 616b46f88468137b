//! Saved results of tuning, and files that cannot be trusted.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use gridloom::{Communicator, Effort, Fft, Method, Options, Report, Schedule};
use serde_json::{Value, json};

use crate::tuning::{SHAPE, tuned_transpose};

/// Rank 0 has the folder, and does all that `test` does to files through `on_disk`.
fn with_file(comm: &Communicator, test: impl FnOnce(&Path, &dyn Fn(&dyn Fn()))) {
    let id = comm.all_gather(fastrand::u64(..)).unwrap()[0];
    let folder = std::env::temp_dir().join(format!("gridloom-tuning-{id}"));
    let on_disk = |work: &dyn Fn()| (comm.rank() == 0).then(work).unwrap_or_default();
    on_disk(&|| fs::create_dir(&folder).unwrap());
    test(&folder.join("tuning.json"), &on_disk);
    on_disk(&|| fs::remove_dir_all(&folder).unwrap());
}

fn options(path: &Path, effort: Effort) -> Options {
    let allowed = [Method::Shared, Method::P2p];
    Options::new()
        .tuning_file(path)
        .effort(effort)
        .allowed_methods(&allowed)
        .threads(1)
        .ranks_per_node(2)
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[track_caller]
fn assert_tuned_again(report: &Report, warning: &str) {
    assert!(!report.was_loaded && !report.trials.is_empty(), "{report}");
    assert!(report.warnings.iter().any(|text| text.contains(warning)), "{report}");
}

pub fn saved_results_skip_the_timing(comm: &Communicator) {
    with_file(comm, |path, on_disk| {
        let transpose = |effort| tuned_transpose(comm, options(path, effort));
        let fft = |effort| {
            Fft::<f32>::builder(&SHAPE).comm(comm).options(options(path, effort)).build().unwrap()
        };
        assert!(!transpose(Effort::Estimate).report().was_loaded);
        on_disk(&|| assert!(!path.exists()));
        transpose(Effort::Patient);
        let (first, first_fft) = (transpose(Effort::Exhaustive), fft(Effort::Exhaustive));
        assert!(!first.report().was_loaded, "a lesser effort's result does not serve");
        on_disk(&|| assert_eq!(read(path)["entries"].as_array().unwrap().len(), 2));
        for &effort in Effort::ALL {
            let (again, again_fft) = (transpose(effort), fft(effort));
            assert_eq!(
                (again.grid(), again_fft.input().boxes()),
                (first.grid(), first_fft.input().boxes())
            );
            for (again, first) in
                [(again.report(), first.report()), (again_fft.report(), first_fft.report())]
            {
                assert!(
                    again.was_loaded && again.trials.is_empty() && again.warnings.is_empty(),
                    "{again}"
                );
                assert_eq!(format!("{:?}", again.exchanges), format!("{:?}", first.exchanges));
            }
        }
        let fixed = tuned_transpose(comm, options(path, Effort::Estimate).method(Method::Neighbor));
        assert!(!fixed.report().was_loaded);
    });
}

pub fn a_search_cut_short_replaces_no_complete_one(comm: &Communicator) {
    with_file(comm, |path, on_disk| {
        tuned_transpose(comm, options(path, Effort::Patient));
        // Ever longer limits, until one lets the search end.
        for limit in (0..).map(|doublings| Duration::from_micros(200 << doublings)) {
            let report =
                tuned_transpose(comm, options(path, Effort::Exhaustive).tuning_time(limit))
                    .report();
            let patient = tuned_transpose(comm, options(path, Effort::Patient)).report();
            assert!(patient.was_loaded || comm.size() == 1, "{patient}");
            if report.warnings.is_empty() {
                break;
            }
        }
        on_disk(&|| assert_eq!(read(path)["entries"].as_array().unwrap().len(), 1));
    });
}

/// Format version 1, which every later release must read. Only the machine is filled in here.
pub fn version_1_opens(comm: &Communicator) {
    with_file(comm, |path, on_disk| {
        tuned_transpose(comm, options(path, Effort::Exhaustive));
        on_disk(&|| {
            let machine = read(path)["entries"][0]["machine"].to_string();
            let text = include_str!("tuning-1.json").replace("\"MACHINE\"", &machine);
            let text = text.replace("RANKS", &comm.size().to_string());
            // As an editor on Windows would save it.
            fs::write(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        });
        let plan = tuned_transpose(comm, options(path, Effort::Patient));
        let report = plan.report();
        assert!(report.was_loaded, "{report}");
        assert_eq!(plan.grid(), Some(&[1, comm.size()][..]));
        let modes = report.exchanges.iter().map(|e| (e.method, e.schedule, e.persistent_requests));
        assert!(modes.eq([
            (Method::P2p, Schedule::Pairwise, true),
            (Method::Shared, Schedule::Plain, false)
        ]));
    });
}

pub fn stale_and_damaged_files_are_reported(comm: &Communicator) {
    with_file(comm, |path, on_disk| {
        let tune = || tuned_transpose(comm, options(path, Effort::Exhaustive)).report();
        tune();
        let edits = [
            ("/machine", json!("another"), "is stale"),
            ("/grid", json!([99, 1]), "grid [99, 1]"),
            ("/tile_bytes", json!(0), "tile_bytes"),
            ("/exchanges", json!([]), "has 0 exchanges"),
            ("/exchanges/0/1/method", json!("rma"), "do not allow rma"),
            ("/exchanges/0/0/schedule", json!("later"), "unknown schedule"),
            ("/effort", json!(3), "is damaged"),
        ];
        for (field, value, warning) in edits {
            // One rank needs no saved mode, however many stages a release cuts its work into.
            if field == "/exchanges" && comm.size() == 1 {
                continue;
            }
            on_disk(&|| {
                let mut file = read(path);
                let entry = file["entries"].as_array_mut().unwrap().last_mut().unwrap();
                *entry.pointer_mut(field).unwrap() = value.clone();
                fs::write(path, file.to_string()).unwrap();
            });
            assert_tuned_again(&tune(), warning);
            assert!(tune().was_loaded);
        }
        on_disk(&|| fs::write(path, b"\x93NUMPY").unwrap());
        assert_tuned_again(&tune(), "tuning.json.damaged-2");
        on_disk(&|| {
            assert_eq!(fs::read(path.with_extension("json.damaged-2")).unwrap(), b"\x93NUMPY")
        });

        let newer = r#"{"gridloom_tuning_version": 2}"#;
        on_disk(&|| fs::write(path, newer).unwrap());
        assert_tuned_again(&tune(), "format version 2");
        on_disk(&|| assert_eq!(fs::read_to_string(path).unwrap(), newer));
        on_disk(&|| fs::write(path, "").unwrap());
        assert!(tune().warnings.is_empty());
        on_disk(&|| {
            fs::write(path, " ").unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o444)).unwrap();
        });
        assert_tuned_again(&tune(), "is read-only");
        on_disk(&|| assert_eq!(fs::read_to_string(path).unwrap(), " "));
        for (unusable, warning) in
            [(path.parent().unwrap(), "not a plain file"), (&path.join("below"), "was not written")]
        {
            assert_tuned_again(
                &tuned_transpose(comm, options(unusable, Effort::Exhaustive)).report(),
                warning,
            );
        }
    });
}
