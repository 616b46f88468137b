//! FFTs that are started and finished later, on any device. They must give the same bits as
//! `forward` and `backward`, which the cases in `fft` compare with the definition.

use fastrand::Rng;
use gridloom::bytemuck::{Pod, bytes_of};
use gridloom::{
    Communicator, Complex32, Complex64, Device, Dtype, Elements, ElementsMut, Fft, Halo, Layout,
    Method, Options, Redistribute, Result,
};
use gridloom_check::known_answer::Value;
use gridloom_check::placed::{Ordered, Placed, PlacedSlice, between};
use gridloom_check::{points, schedules};

use crate::agreement::assert_fails;
use crate::fft::{random_shape, random_trial};
use crate::settings::{methods, trials};
use crate::trial::Trial;

/// Random fields for a plan, and what its blocking calls make of them.
struct RoundTrip<T, S> {
    field: Vec<T>,
    spectrum: Vec<S>,
    back: Vec<T>,
}

impl<T: Value, S: Value> RoundTrip<T, S> {
    fn of(fft: &mut Fft<T, S>, fields: usize, comm: &Communicator) -> Self {
        let mut random = Rng::with_seed(comm.rank() as u64);
        let value = |_| T::narrowed(Complex64::new(random.f64() - 0.5, random.f64() - 0.5));
        let field = Vec::from_iter((0..fields * fft.input().len()).map(value));
        let mut spectrum = vec![S::zeroed(); fields * fft.output().len()];
        let mut back = zeros_like(&field);
        crate::forward_placed(fft, &field, &mut spectrum);
        between(fft.device(), (&spectrum, &mut back), |from, to| fft.ordered()?.backward(from, to))
            .unwrap();
        RoundTrip { field, spectrum, back }
    }
}

fn zeros_like<T: Pod>(array: &[T]) -> Vec<T> {
    vec![T::zeroed(); array.len()]
}

/// Compares the owned points of each field, bit for bit.
#[track_caller]
fn assert_same_bits<T: Pod>(layout: &Layout, actual: &[T], expected: &[T], what: &str) {
    let len = layout.len().max(1);
    for (actual, expected) in actual.chunks(len).zip(expected.chunks(len)) {
        let [actual, expected] = [actual, expected].map(|field| layout.view(field).unwrap());
        assert!(actual.iter().map(bytes_of).eq(expected.iter().map(bytes_of)), "{what}");
    }
}

/// All of a placed array, for a start that owns its arrays.
///
/// # Safety
/// The result is dropped before `array` is used again.
unsafe fn owned<T: Pod>(array: &mut Placed<T>) -> PlacedSlice<'static, T> {
    // SAFETY: this function's caller drops the slice first.
    unsafe { array.within(0).detached() }
}

/// Runs `work` from a copy of `source` into zeros, both on `device`, and returns the target.
fn result_of<A: Pod, B: Pod>(
    device: Device,
    source: &[A],
    target_len: usize,
    work: impl FnOnce(&mut Placed<A>, &mut Placed<B>) -> Result<()>,
) -> Vec<B> {
    let (mut source, mut target) = (source.to_vec(), vec![B::zeroed(); target_len]);
    let mut from = Placed::new(device, &mut source).unwrap();
    let mut to = Placed::new(device, &mut target).unwrap();
    work(&mut from, &mut to).unwrap();
    to.fetch().unwrap().to_vec()
}

fn poll(test: impl Fn() -> Result<bool>) -> Result<()> {
    while !test()? {
        std::thread::yield_now();
    }
    Ok(())
}

/// The ranks of the squarest grid of two axes.
fn pencil_grid(ranks: usize) -> Vec<usize> {
    let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows)).unwrap();
    vec![rows, ranks / rows]
}

/// Each method runs slabs or pencils of three axes, and then plans with every other option at random.
pub fn a_started_fft_gives_the_bits_of_a_run(comm: &Communicator) {
    let (ranks, random) = (comm.size(), &mut Rng::with_seed(comm.size() as u64));
    let dtypes = [Dtype::Float64, Dtype::Complex64, Dtype::Complex128, Dtype::Float32];
    for (index, (method, schedule)) in methods().zip(schedules().cycle().skip(ranks)).enumerate() {
        let (shape, batch) = ([(); 3].map(|()| random.usize(5..=20)), 1 + index % 3);
        let grid = if index / 2 % 2 == 0 { pencil_grid(ranks) } else { vec![ranks] };
        let plain = Trial::new(&shape, dtypes[(index + ranks) % dtypes.len()]);
        let mut all = vec![Trial { grid: Some(grid), batch, fields: batch, ..plain }];
        for _ in 0..trials(3) {
            let shape = random_shape(random);
            all.push(random_trial(random, shape, ranks));
        }
        for mut trial in all {
            trial.options = trial.options.method(method).schedule(schedule);
            match (trial.dtype, trial.stays_real()) {
                (Dtype::Float32, true) => every_start::<f32, f32>(&trial, comm),
                (Dtype::Float64, true) => every_start::<f64, f64>(&trial, comm),
                (Dtype::Float32, _) => every_start::<f32, Complex32>(&trial, comm),
                (Dtype::Float64, _) => every_start::<f64, Complex64>(&trial, comm),
                (Dtype::Complex64, _) => every_start::<Complex32, Complex32>(&trial, comm),
                _ => every_start::<Complex64, Complex64>(&trial, comm),
            }
        }
    }
}

fn every_start<T: Value, S: Value>(trial: &Trial, comm: &Communicator) {
    let mut fft = trial.plan::<T, S>(comm);
    let RoundTrip { field, spectrum, back } = RoundTrip::of(&mut fft, trial.fields, comm);
    let (device, input, output) = (fft.device(), fft.input().clone(), fft.output().clone());

    let actual = result_of(device, &field, spectrum.len(), |from, to| {
        // SAFETY: `pending` owns both slices, and is gone when this closure returns.
        let pending = unsafe { fft.ordered()?.start(owned(from), owned(to)) }?;
        poll(|| pending.test())?;
        pending.finish().map(drop)
    });
    assert_same_bits(&output, &actual, &spectrum, &format!("start of {trial:?}"));

    let actual = result_of(device, &spectrum, field.len(), |from, to| {
        // SAFETY: the pending run owns both slices, and is finished in the same statement.
        unsafe { fft.ordered()?.start_backward(owned(from), owned(to)) }?.finish().map(drop)
    });
    assert_same_bits(&input, &actual, &back, &format!("start_backward of {trial:?}"));

    let actual = result_of(device, &field, spectrum.len(), |from, to| {
        fft.ordered()?.overlap(&from.within(0), &mut to.within(0), |fft| fft.test().map(drop))
    });
    assert_same_bits(&output, &actual, &spectrum, &format!("overlap of {trial:?}"));

    let actual = result_of(device, &field, spectrum.len(), |from, to| {
        let (from, to) = (from.within(0).locate().0, to.within(0).locate_mut().0);
        // SAFETY: nothing else uses the arrays until the finish.
        unsafe { fft.ordered()?.start_raw(from, to) }?;
        fft.finish()
    });
    assert_same_bits(&output, &actual, &spectrum, &format!("start_raw of {trial:?}"));

    let actual = result_of(device, &spectrum, field.len(), |from, to| {
        let (from, to) = (from.within(0).locate().0, to.within(0).locate_mut().0);
        // SAFETY: nothing else uses the arrays until the finish.
        unsafe { fft.ordered()?.start_raw_backward(from, to) }?;
        poll(|| fft.test())?;
        fft.finish()
    });
    assert_same_bits(&input, &actual, &back, &format!("start_raw_backward of {trial:?}"));
}

/// A real FFT on pencils, which has two exchanges if the ranks allow.
fn pencil_fft(comm: &Communicator, method: Method) -> Fft<f64> {
    let builder = Fft::builder(&[24, 20, 18]).comm(comm).grid(&pencil_grid(comm.size()));
    builder.options(Options::new().method(method)).build().unwrap()
}

pub fn an_fft_is_in_flight_from_start_to_finish(comm: &Communicator) {
    let mut fft = pencil_fft(comm, Method::Auto);
    let RoundTrip { field, spectrum, back } = RoundTrip::of(&mut fft, 1, comm);
    let (device, input, output) = (fft.device(), fft.input().clone(), fft.output().clone());
    assert!(!fft.is_in_flight());
    assert_fails(comm, fft.finish(), "not in flight");
    assert_fails(comm, fft.test(), "not in flight");

    let actual = result_of(device, &field, spectrum.len(), |from, to| {
        // SAFETY: `pending` owns both slices, and is gone when this closure returns.
        let pending = unsafe { fft.ordered()?.start(owned(from), owned(to)) }?;
        let refused = fft.start(vec![7.0], vec![Complex64::ONE]).unwrap_err();
        assert_eq!(refused.arrays, (vec![7.0], vec![Complex64::ONE]));
        assert_fails(comm, Err::<(), _>(refused.error), "in flight already");
        let refused = fft.start_backward(spectrum.clone(), field.clone()).unwrap_err();
        assert_fails(comm, Err::<(), _>(refused.error), "in flight already");
        assert_fails(comm, fft.forward(&field, &mut zeros_like(&spectrum)), "in flight already");
        assert_fails(comm, fft.backward(&spectrum, &mut zeros_like(&field)), "in flight already");
        poll(|| pending.test())?;
        assert!(fft.is_in_flight());
        pending.finish().map(drop)
    });
    assert!(!fft.is_in_flight());
    assert_same_bits(&output, &actual, &spectrum, "the run during which others were refused");

    let actual = result_of(device, &spectrum, field.len(), |from, to| {
        // SAFETY: the pending run owns both slices, and is dropped in the same statement.
        drop(unsafe { fft.ordered()?.start_backward(owned(from), owned(to)) }?);
        Ok(())
    });
    assert!(!fft.is_in_flight());
    assert_same_bits(&input, &actual, &back, "the run whose pending value was dropped");
    assert_same_bits(&input, &RoundTrip::of(&mut fft, 1, comm).back, &back, "a later run");
}

/// Each rank finishes an FFT, a halo update and a redistribution in an order of its own. So a rank
/// that waits for one of them must move the others on too, the FFT from exchange to exchange.
pub fn different_operations_finish_in_any_order(comm: &Communicator) {
    let (rank, ranks) = (comm.rank(), comm.size());
    let ring = Layout::split(&[ranks], &[ranks], comm).unwrap().with_ghosts(&[(1, 1)]).unwrap();
    for (index, method) in methods().enumerate() {
        let options = Options::new().method(method).max_message_bytes(4000);
        let mut fft = pencil_fft(comm, method);
        let builder = Halo::<usize>::builder(&ring).periodic(&[true]).comm(comm);
        let mut halo = builder.options(options.clone()).build().unwrap();
        let builder = Redistribute::<u64>::transpose(&[30 * ranks, 31 * ranks], 1, 0).comm(comm);
        let mut transpose = builder.options(options).build().unwrap();

        let RoundTrip { mut field, spectrum: expected, .. } = RoundTrip::of(&mut fft, 1, comm);
        let (mut spectrum, mut line) = (zeros_like(&expected), [ranks, rank, ranks]);
        let mut source = transpose.allocate_source().unwrap();
        let mut target = transpose.allocate_target().unwrap();
        points::fill(transpose.source(), &mut source, index);
        let device = fft.device();
        let mut field = Placed::new(device, &mut field).unwrap();
        let mut spectrum = Placed::new(device, &mut spectrum).unwrap();
        let mut line = Placed::new(device, &mut line).unwrap();
        let mut source = Placed::new(device, &mut source).unwrap();
        let mut target = Placed::new(device, &mut target).unwrap();

        // SAFETY: the loop below finishes the three runs, which drops the slices, before any fetch.
        let (transform, update, exchange) = unsafe {
            (
                fft.ordered().unwrap().start(owned(&mut field), owned(&mut spectrum)).unwrap(),
                halo.ordered().unwrap().start(owned(&mut line)).unwrap(),
                transpose.ordered().unwrap().start(owned(&mut source), owned(&mut target)).unwrap(),
            )
        };
        let mut finishes: [Box<dyn FnOnce() -> Result<()>>; 3] = [
            Box::new(|| transform.finish().map(drop)),
            Box::new(|| update.finish().map(drop)),
            Box::new(|| exchange.finish().map(drop)),
        ];
        // Six consecutive ranks take the six orders.
        finishes.rotate_left((rank + index) % 3);
        if (rank + index) % 2 == 1 {
            finishes.swap(1, 2);
        }
        finishes.into_iter().for_each(|finish| finish().unwrap());
        assert_same_bits(fft.output(), spectrum.fetch().unwrap(), &expected, &fft.to_string());
        assert_eq!(line.fetch().unwrap(), [(rank + ranks - 1) % ranks, rank, (rank + 1) % ranks]);
        points::verify(transpose.target(), target.fetch().unwrap(), index).unwrap();
    }
}
