//! `gridloom bench fft`: checks a forward and a backward transform, then times the pair.

use std::time::Instant;

use anyhow::{Result, ensure};
use gridloom::{Communicator, Element};
use serde_json::json;

use crate::arguments::{BenchArguments, SampleType, with_sample_type};
use crate::known_answer::{Value, field_and_spectrum};

const DEFAULT_SECONDS: f64 = 1.0;
const DEFAULT_RUNS: std::ops::RangeInclusive<usize> = 5..=1000;

pub fn run(arguments: &BenchArguments, comm: &Communicator) -> Result<String> {
    with_sample_type!(arguments.dtype, bench(arguments, comm))
}

fn bench<T: Value<Complex: Value>>(
    arguments: &BenchArguments,
    comm: &Communicator,
) -> Result<String> {
    let shape = &arguments.shape.0;
    let (mut fft, plan_seconds) = timed(comm, || arguments.plan.builder::<T>(shape, comm).build())?;
    let (known_field, known_spectrum) = field_and_spectrum(shape, T::DTYPE.is_complex());
    let field: Vec<T> = comm.agree(known_field.part(fft.input()))?;
    let mut spectrum = comm.agree(fft.output().zeros())?;
    let mut back = comm.agree(fft.input().zeros())?;

    fft.forward(&field, &mut spectrum)?;
    fft.backward(&spectrum, &mut back)?;
    let forward_error = relative_error(comm, known_spectrum.compare(fft.output(), &spectrum)?)?;
    let round_trip_error = relative_error(comm, known_field.compare(fft.input(), &back)?)?;
    let tolerance = if T::Complex::DTYPE.size() == 8 { 5e-6 } else { 1e-14 };
    ensure!(
        forward_error < tolerance && round_trip_error < tolerance,
        "wrong values, so nothing was timed: the relative error is {forward_error:.1e} forward \
         and {round_trip_error:.1e} after a round trip"
    );

    let mut there_and_back = || {
        let pair = timed(comm, || {
            fft.forward(&field, &mut spectrum)?;
            fft.backward(&spectrum, &mut back)
        });
        pair.map(|((), seconds)| seconds * 1e3)
    };
    let fitting = (DEFAULT_SECONDS * 1e3 / there_and_back()?) as usize;
    let fitting = fitting.clamp(*DEFAULT_RUNS.start(), *DEFAULT_RUNS.end());
    let runs = arguments.runs.map_or(fitting, |runs| runs.get());
    let times = (0..runs).map(|_| there_and_back());
    let mut times = times.collect::<gridloom::Result<Vec<f64>>>()?;
    times.sort_by(f64::total_cmp);
    let (median, least) = (times[runs / 2], times[0]);
    let workspace = comm.all_gather(fft.workspace_bytes())?.into_iter().max();

    if arguments.json {
        let report = json!({
            "operation": "fft",
            "shape": shape,
            "dtype": T::DTYPE.to_string(),
            "ranks": comm.size(),
            "threads": fft.threads(),
            "methods": fft.methods().iter().map(ToString::to_string).collect::<Vec<_>>(),
            "workspace_bytes": workspace,
            "forward_error": forward_error,
            "round_trip_error": round_trip_error,
            "plan_ms": plan_seconds * 1e3,
            "median_ms": median,
            "min_ms": least,
            "times_ms": times,
        });
        return Ok(format!("{report}\n"));
    }
    let rows = [
        ("ranks", comm.size().to_string()),
        ("relative error, forward", format!("{forward_error:.1e}")),
        ("relative error, round trip", format!("{round_trip_error:.1e}")),
        ("planning", format!("{:.3} ms", plan_seconds * 1e3)),
        ("forward + backward, median", format!("{median:.3} ms")),
        ("forward + backward, least", format!("{least:.3} ms")),
        ("runs", runs.to_string()),
    ];
    let table = rows.map(|(name, value)| format!("{name:<28}{value:>12}\n"));
    Ok(format!("{fft}\n\n{}", table.concat()))
}

/// The result of collective work, and the seconds that the slowest rank took.
fn timed<R>(
    comm: &Communicator,
    work: impl FnOnce() -> gridloom::Result<R>,
) -> gridloom::Result<(R, f64)> {
    comm.barrier()?;
    let start = Instant::now();
    let result = work()?;
    let seconds = comm.all_gather(start.elapsed().as_secs_f64())?;
    Ok((result, seconds.into_iter().fold(0.0, f64::max)))
}

fn relative_error(comm: &Communicator, squares: [f64; 2]) -> gridloom::Result<f64> {
    let all = comm.all_gather(squares)?;
    let [error, norm] = [0, 1].map(|i| all.iter().map(|sums| sums[i]).sum::<f64>());
    Ok((error / norm).sqrt())
}
