//! `gridloom bench fft`: checks a forward and a backward transform, then times the pair.

use anyhow::Result;
use gridloom::{Communicator, Device};
use gridloom_check::known_answer::{self, Value, Verified};
use gridloom_check::placed::{Ordered, Placed};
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
    let Verified { mut field, mut spectrum, mut back, errors } =
        known_answer::verify(&mut fft, comm)?;
    let [forward_error, round_trip_error] = errors;
    let device = fft.device();
    let mut field = comm.agree(Placed::new(device, &mut field))?;
    let mut spectrum = comm.agree(Placed::new(device, &mut spectrum))?;
    let mut back = comm.agree(Placed::new(device, &mut back))?;
    let mut time = |goes_back: bool| {
        times(arguments, comm, BUDGET_MS, || {
            fft.ordered()?.forward(&field.within(0), &mut spectrum.within(0))?;
            if goes_back {
                fft.ordered()?.backward(&spectrum.within(0), &mut back.within(0))?;
            }
            Ok(())
        })
    };
    // cuFFT does not scale, so only this compares with it.
    let forward_times = (device != Device::Cpu).then(|| time(false)).transpose()?;
    let times = time(true)?;
    let (median, least) = (median(&times), times[0]);
    let workspace = comm.all_gather(fft.workspace_bytes())?.into_iter().max();

    if arguments.json {
        let report = json!({
            "operation": "fft",
            "shape": shape,
            "dtype": T::DTYPE.to_string(),
            "device": device.to_string(),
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
            "forward_times_ms": forward_times,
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
