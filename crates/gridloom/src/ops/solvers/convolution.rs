//! Forward transform, multiplication by stored factors, and backward transform.

use std::marker::PhantomData;

use bytemuck::cast_slice_mut;
use gridloom_kernels::map::{Factors, Function};

use super::plan::{AgreedTrip, MapPlan, forward, several_fields};
use crate::backend::StreamRole;
use crate::error::require;
use crate::exec::RunArrays;
use crate::memory::{Buffer, Span};
use crate::ops::common::{Agreed, Common, printed_as};
use crate::ops::fft::{FftPlan, MappedBox};
use crate::ops::redistribute::{Endpoints, RedistributeArguments};
use crate::{Device, Direction, Dtype, Effort, Elements, Fft, Method, Result, Sample};

/// A plan for `fft.backward(factors * fft.forward(field))`, which never stores the spectrum.
///
/// The plan takes its shape, layouts, kinds, padding, norm and options from an [`Fft`], which it does not
/// need afterwards.
///
/// ```
/// use gridloom::{Communicator, Complex64, Convolution, Fft};
///
/// let fft = Fft::<f64>::builder(&[8, 16]).comm(&Communicator::world()?).build()?;
/// let k = fft.wavenumbers(None)?;
/// let factors = fft.output().tabulate(|at| Complex64::I * k[1][at[1]])?;
/// let mut derivative = Convolution::new(&fft, &factors)?;
///
/// let angle = |at: &[usize]| std::f64::consts::TAU * at[1] as f64 / 16.0;
/// let mut u = fft.input().tabulate(|at| angle(at).sin())?;
/// derivative.apply_in_place(&mut u)?;
/// let exact = fft.input().tabulate(|at| angle(at).cos())?;
/// assert!(u.iter().zip(exact).all(|(a, b)| (a - b).abs() < 1e-14));
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Convolution<T: Sample> {
    inner: MapPlan,
    sample: PhantomData<T>,
}

impl<T: Sample> Convolution<T> {
    /// Makes the plan for one field. `factors` is laid out as the FFT's output, may be real or complex
    /// in either precision, and is copied. Collective: it fails on all ranks or on none.
    pub fn new<S: Sample, F: Sample>(
        fft: &Fft<T, S>,
        factors: &(impl Elements<F> + ?Sized),
    ) -> Result<Self> {
        Self::with_matrices(fft, 1, 1, factors)
    }

    /// Makes a plan that multiplies the `inputs` by a matrix for each mode. `factors` has an array for
    /// each entry of the matrix, one after another, with a row for each of the `outputs`. Collective.
    pub fn with_matrices<S: Sample, F: Sample>(
        fft: &Fft<T, S>,
        inputs: usize,
        outputs: usize,
        factors: &(impl Elements<F> + ?Sized),
    ) -> Result<Self> {
        let factors = GivenFactors { memory: crate::arrays::read(factors), dtype: F::DTYPE };
        // SAFETY: the factors are borrowed for this call.
        let inner = unsafe { convolution(&fft.inner, [inputs, outputs], factors) }?;
        Ok(Convolution { inner, sample: PhantomData })
    }

    several_fields!();
}

printed_as!([T: Sample] Convolution<T>);

/// The caller's factors, on the host or on the plan's GPU.
#[derive(Clone, Copy)]
pub(crate) struct GivenFactors {
    pub memory: Span,
    pub dtype: Dtype,
}

/// Makes the plan from so many inputs to so many outputs. Collective.
///
/// # Safety
/// The factors are valid and aligned, and nothing writes them during the call.
pub(crate) unsafe fn convolution(
    fft: &FftPlan,
    fields: [usize; 2],
    given: GivenFactors,
) -> Result<MapPlan> {
    let is_complex = given.dtype.is_complex();
    let kind = ("the factors' type", if is_complex { "complex" } else { "real" }.into());
    let trip = fft.round_trip(Direction::Forward, false);
    let trip = AgreedTrip::of_fft(fft, trip, "a convolution", fields, &[kind])?;
    let (comm, [_, modes]) = (&trip.agreed.comm, trip.trip.dtypes());
    require!(modes.is_complex() || !is_complex, "the spectrum is real, so the factors must be too");
    let entries = fields[0] * fields[1];
    trip.trip.check_fields(entries)?;
    let (len, each) = (given.memory.len() / given.dtype.size(), fft.output().len());
    comm.agree(match entries {
        1 => fft.output().check_len("the array of factors", len),
        _ if len == entries * each => Ok(()),
        _ => Err(crate::ErrorKind::InvalidArgument.error(format!(
            "there are {len} factors, but a matrix of {} by {} needs {entries} arrays of {each}",
            fields[1], fields[0]
        ))),
    })?;
    // SAFETY: the caller lends the factors.
    let copy = comm.agree(unsafe { on_host(&trip.agreed, given, modes.part_size()) })?;
    let source = copy.as_ref().map_or(given.memory, Buffer::span);
    let element_bytes = modes.part_size() * (1 + usize::from(is_complex));

    trip.like(fft, &|MappedBox { layout, .. }| {
        let values = comm.agree(Buffer::for_plan(entries * layout.len() * element_bytes))?;
        let options = fft.common.options.clone().device(Device::Cpu).method(Method::P2p);
        let options = options.effort(Effort::Estimate);
        let common = Common { comm: Some(comm.clone()), options, ..Common::default() };
        let layouts = Endpoints::Layouts(Box::new([fft.output().clone(), layout.clone()]));
        let arguments = RedistributeArguments::new(layouts, element_bytes, "a factor".into());
        let mover = RedistributeArguments { common, fields: entries, ..arguments }.build()?;
        // SAFETY: the source is the caller's or `copy`, the target is new, and the run ends here.
        mover.plan.run(forward(unsafe { RunArrays::stacked_raw(source, values.span()) }))?;
        let factors = Factors { values, is_complex, patch: layout.patch(), mirrored_axis: None };
        Ok(trip.map(Function::Factors(factors)))
    })
}

/// A copy of the factors on the host with parts of `part_bytes`, unless they are that already.
///
/// # Safety
/// As for [`convolution`].
unsafe fn on_host(
    agreed: &Agreed,
    given: GivenFactors,
    part_bytes: usize,
) -> Result<Option<Buffer>> {
    let (backend, GivenFactors { memory, dtype }) = (agreed.context().backend, given);
    let mut copy = None;
    if backend.is_gpu() && backend.require_reachable("the factors", memory).is_ok() {
        let fetched = copy.insert(Buffer::private(memory.len())?);
        // SAFETY: the caller lends the factors, the buffer is new, and the copy is waited for.
        unsafe { backend.copy(StreamRole::Caller, memory, fetched.span()) }?;
        backend.wait_until_idle()?;
    } else {
        require!(!memory.is_on_device(), "the factors are on a GPU on which the plan does not run");
    }
    if dtype.part_size() == part_bytes || memory.len() == 0 {
        return Ok(copy);
    }
    let parts = memory.len() / dtype.part_size();
    let (from, converted) =
        (copy.as_ref().map_or(memory, Buffer::span), Buffer::private(parts * part_bytes)?);
    // SAFETY: `from` holds that many aligned parts on the host, and the buffer is new.
    unsafe {
        let to = converted.span().as_mut_slice();
        match part_bytes {
            4 => convert(from, cast_slice_mut(to), |part: f64| part as f32),
            _ => convert(from, cast_slice_mut(to), |part: f32| f64::from(part)),
        }
    }
    Ok(Some(converted))
}

/// # Safety
/// `from` holds as many aligned values as `to`, on the host, and nothing writes them.
unsafe fn convert<A: Copy, B>(from: Span, to: &mut [B], change: impl Fn(A) -> B) {
    // SAFETY: the caller lends these values.
    let from = unsafe { std::slice::from_raw_parts(from.start().cast::<A>(), to.len()) };
    crate::floats::masked(|| to.iter_mut().zip(from).for_each(|(to, &from)| *to = change(from)));
}
