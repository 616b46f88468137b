//! `gridloom bench fft`: checks a forward and a backward transform, then times the pair.

use anyhow::Result;
use gridloom::Communicator;
use gridloom_check::known_answer::{self, Value, Verified};
use serde_json::json;

use super::{median, stages_json, timed, times};
use crate::arguments::{BenchArguments, SampleType, with_sample_type};

const BUDGET_MS: f64 = 1000.0;

pub fn run(arguments: &BenchArguments, comm: &Communicator) -> Result<String> {
    with_sample_type!(arguments.dtype.unwrap_or(SampleType::Complex128), bench(arguments, comm))
}

fn bench<T: Value<Complex: Value>>(
    arguments: &BenchArguments,
    comm: &Communicator,
) -> Result<String> {
    let shape = &arguments.shape.0;
    let builder = arguments.plan.builder::<T>(shape, comm).options(arguments.options());
    let (mut fft, plan_ms) = timed(comm, || builder.build())?;
    crate::warn(&fft.report(), comm);
    let Verified { field, mut spectrum, mut back, errors } = known_answer::verify(&mut fft, comm)?;
    let [forward_error, round_trip_error] = errors;
    let times = times(arguments, comm, BUDGET_MS, || {
        fft.forward(&field, &mut spectrum)?;
        fft.backward(&spectrum, &mut back)
    })?;
    let (median, least) = (median(&times), times[0]);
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
            "plan_ms": plan_ms,
            "median_ms": median,
            "min_ms": least,
            "times_ms": times,
            "stages": stages_json(&fft.report()),
        });
        return Ok(format!("{report}\n"));
    }
    let rows = [
        ("ranks", comm.size().to_string()),
        ("relative error, forward", format!("{forward_error:.1e}")),
        ("relative error, round trip", format!("{round_trip_error:.1e}")),
        ("planning", format!("{plan_ms:.3} ms")),
        ("forward + backward, median", format!("{median:.3} ms")),
        ("forward + backward, least", format!("{least:.3} ms")),
        ("runs", times.len().to_string()),
    ];
    let table = rows.map(|(name, value)| format!("{name:<28}{value:>12}\n"));
    Ok(format!("{fft}\n\n{}", table.concat()))
}
