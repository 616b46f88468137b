//! What each effort tries, and what it must leave alone. Nothing here depends on which is fastest.

use std::time::Duration;

use gridloom::{
    Communicator, Complex64, Dtype, Effort, Fft, Method, Options, Permutation, Redistribute,
    Report, Schedule, Workspace,
};
use gridloom_check::points;

use crate::agreement::assert_same_on_all;
use crate::trial::{Answers, Trial};

pub const SHAPE: [usize; 3] = [12, 14, 16];

/// Also checks the tuned plan's values.
pub fn tuned_transpose(comm: &Communicator, options: Options) -> Redistribute<u32> {
    let builder = Redistribute::transpose(&SHAPE, 2, 0).comm(comm).options(options);
    let mut plan = builder.build().unwrap();
    let (mut source, mut target) =
        (plan.allocate_source().unwrap(), plan.allocate_target().unwrap());
    points::fill(plan.source(), &mut source, 0);
    crate::run_placed(&mut plan, &source, &mut target);
    points::verify(plan.target(), &target, 0).unwrap();
    plan
}

fn tried(report: &Report, text: &str) -> usize {
    report.trials.iter().filter(|trial| trial.candidate.contains(text)).count()
}

pub fn each_effort_adds_its_choices(comm: &Communicator) {
    let answers = Answers::new(&Trial::new(&SHAPE, Dtype::Complex128), 0);
    for (level, &effort) in Effort::ALL.iter().enumerate() {
        let options = Options::new().effort(effort);
        let trial = Trial { options: options.clone(), ..Trial::new(&SHAPE, Dtype::Complex128) };
        let mut fft = trial.plan::<Complex64, Complex64>(comm);
        trial.check(&mut fft, &answers);
        for report in [fft.report(), tuned_transpose(comm, options).report()] {
            let shared = comm.size() > 1;
            assert_eq!(tried(&report, "grid") > 1, level >= 1 && shared, "{report}");
            for method in crate::methods().filter(|method| !method.needs_gpu()) {
                assert_eq!(
                    tried(&report, &method.to_string()) > 0,
                    level >= 2 && shared,
                    "{report}"
                );
            }
            assert_eq!(tried(&report, "tiles") > 1, level == 3, "{report}");
            assert!(report.exchanges.iter().all(|e| e.compression_ratio.is_none()));
            assert_same_on_all(comm, &format!("{:?}", report.trials));
        }
    }
}

/// The rules of a contest, checked against the times that its table gives.
pub fn the_fastest_wins_and_clear_losers_are_timed_once(comm: &Communicator) {
    let options = Options::new().effort(Effort::Patient).permutation(Permutation::Packing);
    let builder = Redistribute::<f64>::transpose(&SHAPE, 2, 0).grid(&[comm.size()]);
    let report = builder.comm(comm).options(options).build().unwrap().report();
    let timed: Vec<_> = report.trials.iter().filter(|trial| trial.repeats > 0).collect();
    let mut least = [f64::INFINITY; 2];
    for trial in &timed {
        let times = [0, 1].map(|direction| trial.times[direction].as_secs_f64());
        let loses_by = |factor: f64| times[0] > factor * least[0] && times[1] > factor * least[1];
        assert!(if trial.repeats == 1 { loses_by(1.49) } else { !loses_by(1.56) }, "{report}");
        least = [0, 1].map(|direction| least[direction].min(times[direction]));
    }
    for (direction, exchange) in report.exchanges.iter().enumerate().filter(|_| comm.size() > 1) {
        let name = format!("{}, {}, packing", exchange.method, exchange.schedule);
        let chosen = timed.iter().find(|trial| trial.candidate == name).unwrap();
        assert!(chosen.outcome.starts_with("best"), "{report}");
        assert!(chosen.times[direction].as_secs_f64() <= 1.04 * least[direction], "{report}");
    }
}

pub fn what_the_user_fixed_stays(comm: &Communicator) {
    let (ranks, exhaustive) = (comm.size(), Options::new().effort(Effort::Exhaustive));
    let allowed = [Method::Neighbor, Method::P2p];
    let options = exhaustive.clone().allowed_methods(&allowed).schedule(Schedule::Pairwise);
    let options = options.permutation(Permutation::Unpacking).persistent_requests(false);
    let trial = Trial {
        grid: Some(vec![1, ranks]),
        options: options.clone(),
        ..Trial::new(&SHAPE, Dtype::Float64)
    };
    // This checks the grid.
    let mut fft = trial.plan::<f64, Complex64>(comm);
    trial.check(&mut fft, &Answers::new(&trial, 0));
    let transpose = Redistribute::<u8>::transpose(&SHAPE, 2, 0).grid(&[1, ranks]).comm(comm);
    let transpose = transpose.options(options).build().unwrap();
    assert_eq!(transpose.grid(), Some(&[1, ranks][..]));
    for report in [fft.report(), transpose.report()] {
        for exchange in &report.exchanges {
            assert!(allowed.contains(&exchange.method) && !exchange.persistent_requests);
            assert_eq!(
                (exchange.schedule, exchange.permutation),
                (Schedule::Pairwise, Permutation::Unpacking)
            );
        }
        assert_eq!(
            tried(&report, "pairwise, unpacking") + tried(&report, "tiles"),
            report.trials.len()
        );
    }
    let named = tuned_transpose(
        comm,
        exhaustive.clone().method(Method::Alltoall).allowed_methods(&allowed),
    );
    assert!(named.report().exchanges.iter().all(|exchange| exchange.method == Method::Alltoall));

    let (workspace, mut memory) = (Workspace::borrowing(), vec![7u8; 1 << 20]);
    let builder = Fft::<f32>::builder(&SHAPE).comm(comm).options(exhaustive).workspace(&workspace);
    let report = workspace.lend(&mut memory, || builder.build()).unwrap().report();
    assert!(memory.iter().all(|&byte| byte == 7));
    let declined =
        report.trials.iter().any(|trial| trial.outcome.contains("needs memory of its own"));
    assert!(declined || ranks == 1, "{report}");
}

pub fn the_time_limit_ends_the_search(comm: &Communicator) {
    let options = Options::new().effort(Effort::Exhaustive).tuning_time(Duration::ZERO);
    let report = tuned_transpose(comm, options).report();
    assert!(report.trials.is_empty(), "{report}");
    assert_eq!(report.warnings, ["tuning stopped at its time limit"]);
}
