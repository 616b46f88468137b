//! What solvers add to an FFT: kinds, dealiasing, batches, running in place, modes and engines.

use std::f64::consts::{PI, TAU};

use fastrand::Rng;
use gridloom::Dtype::{Complex64 as C64, Complex128 as C128, Float32 as F32, Float64 as F64};
use gridloom::ndarray::{Dimension, IxDyn};
use gridloom::{
    Communicator, Complex64, Compression, Effort, Engine, Fft, Kind, Layout, Norm, Options,
};
use gridloom_check::placed::{Ordered, between};
use gridloom_check::schedules;

use crate::agreement::assert_fails;
use crate::guarded::Way;
use crate::reference::{self, Whole};
use crate::settings::trials;
use crate::trial::{Answers, Trial};
use crate::{forward_placed, methods};

const TRIG: &[Kind] = Kind::ALL.split_at(2).1;

/// Lines go through the lanes or through RustFFT, as their length and their order decide. The ranks
/// share the lengths out.
pub fn every_kind_at_every_length(comm: &Communicator) {
    let mut random = Rng::with_seed(comm.rank() as u64);
    let lengths = (1..=33).chain([47, 63, 64, 65, 97, 128]);
    for length in lengths.skip(comm.rank()).step_by(comm.size()) {
        for &kind in TRIG.iter().filter(|&&kind| (kind, length) != (Kind::Dct1, 1)) {
            for dtype in random.choice([[F32, C128], [F64, C64]]).unwrap() {
                let trial = Trial {
                    kinds: vec![Kind::None, kind],
                    order: Some(random.choice([vec![0, 1], vec![1, 0]]).unwrap()),
                    norm: *random.choice(Norm::ALL).unwrap(),
                    ..Trial::new(&[9, length], dtype)
                };
                trial.run_against(&Answers::separable(&trial), &Communicator::solo());
            }
        }
    }
}

/// The lengths of their Fourier transforms have large prime factors. At O(n²) this would time out.
pub fn long_prime_lines() {
    for &kind in TRIG {
        let mut fft = Fft::<f64, f64>::builder(&[200_003]).kinds(&[kind]).build().unwrap();
        gridloom_check::known_answer::verify(&mut fft, &Communicator::solo()).unwrap();
    }
}

/// A NaN, or a line that is far larger, spoils no other line.
pub fn lines_stay_apart(comm: &Communicator) {
    for &kind in TRIG {
        let builder = Fft::<f64, f64>::builder(&[16, 12]).kinds(&[Kind::None, kind]);
        let mut fft = builder.grid(&[comm.size()]).comm(comm).build().unwrap();
        let mut transform = |odd_rows: f64| {
            let row = |index: &[usize]| fft.input().start()[0] + index[0];
            let value = |at: &[usize]| if row(at) % 2 == 1 { odd_rows } else { at[1] as f64 };
            let field = fft.input().tabulate(value).unwrap();
            let mut spectrum = fft.output().zeros().unwrap();
            forward_placed(&mut fft, &field, &mut spectrum);
            let (start, view) = (fft.output().start()[0], fft.output().view(&spectrum).unwrap());
            let even = view.indexed_iter().filter(|(at, _)| (start + at[0]) % 2 == 0);
            even.map(|(_, &value)| value).collect::<Vec<_>>()
        };
        let alone = transform(0.0);
        assert!(transform(f64::NAN) == alone && transform(1e300) == alone, "{kind}");
    }
}

fn global<const N: usize>(layout: &Layout, index: &[usize]) -> [usize; N] {
    std::array::from_fn(|axis| layout.start()[axis] + index[axis])
}

/// The product of two fields that fill the band, through a plan with the 3/2 rule.
pub fn dealiasing_equals_the_direct_convolution(comm: &Communicator) {
    let (shape, padded) = ([8, 7, 8], [12, 11, 12]);
    let modes: Vec<[isize; 3]> =
        (0..343).map(|index| [49, 7, 1].map(|step| index / step % 7 - 3)).collect();
    let mut random = Rng::with_seed(1);
    let drawn = [(); 2].map(|()| reference::random(&[7; 3], true, &mut random));
    let coefficient = |of: &Whole, k: [isize; 3]| match k.iter().all(|k| k.abs() <= 3) {
        true => of[k.map(|k| (3 + k) as usize)] + of[k.map(|k| (3 - k) as usize)].conj(),
        false => Complex64::ZERO,
    };
    let builder = Fft::<f64>::builder(&shape).padded(&padded).norm(Norm::Forward).batch(2);
    let mut fft = builder.comm(comm).build().unwrap();
    let (own, output) = (fft.modes(), fft.output().clone());
    let mode = |index: &[usize]| [0, 1, 2].map(|axis| own[axis][index[axis]]);
    let spectra =
        drawn.each_ref().map(|of| output.tabulate(|at| coefficient(of, mode(at))).unwrap());
    let mut fields = fft.allocate_input().unwrap();
    between(fft.device(), (&spectra.concat(), &mut fields), |from, to| {
        fft.ordered()?.backward(from, to)
    })
    .unwrap();
    let (u, v) = fields.split_at(fft.input().len());
    let product: Vec<_> = u.iter().zip(v).map(|(u, v)| u * v).collect();
    let mut result = output.zeros().unwrap();
    forward_placed(&mut fft, &product, &mut result);
    for (index, actual) in output.view(&result).unwrap().indexed_iter() {
        let k = mode(index.slice());
        let term = |p: &[isize; 3]| {
            coefficient(&drawn[0], *p) * coefficient(&drawn[1], [0, 1, 2].map(|a| k[a] - p[a]))
        };
        match k.iter().any(|k| k.abs() == 4) {
            true => assert_eq!(*actual, Complex64::ZERO, "the Nyquist mode {k:?}"),
            false => assert!((actual - modes.iter().map(term).sum::<Complex64>()).norm() < 1e-13),
        }
    }
}

/// 12 points do not split evenly over 8 ranks, but 8 modes do.
pub fn a_padded_grid_may_split_unevenly(comm: &Communicator) {
    for dtype in [F64, C128] {
        let grid = Some(vec![comm.size()]);
        Trial { padded: vec![12; 3], grid, ..Trial::new(&[8; 3], dtype) }.run(comm);
    }
}

pub fn zeros_never_travel(comm: &Communicator) {
    let sent = |padded: [usize; 3]| {
        let builder = Fft::<Complex64>::builder(&[24; 3]).padded(&padded).grid(&[comm.size()]);
        let exchanges = builder.comm(comm).build().unwrap().report().exchanges;
        comm.all_gather(exchanges.iter().map(|exchange| exchange.bytes).sum::<usize>()).unwrap()
    };
    assert_eq!(sent([24, 36, 36]), sent([24; 3]));
}

/// One plan takes any number of fields, in any way, in as many messages as one field needs.
pub fn a_batch_shares_its_messages(comm: &Communicator) {
    let mut random = Rng::with_seed(comm.size() as u64);
    for method in methods() {
        let schedule = random.choice(schedules().collect::<Vec<_>>()).unwrap();
        let options = Options::new().method(method).schedule(schedule);
        let options = options.persistent_requests(random.bool()).ranks_per_node(2);
        let one = Trial { options, grid: Some(vec![comm.size()]), ..Trial::new(&[9, 8, 7], F64) };
        let mut trial = Trial { batch: 3, ..one.clone() };
        let (mut fft, answers) = (trial.plan::<f64, _>(comm), Answers::new(&trial, 0));
        let alone = one.plan::<f64, Complex64>(comm).report().exchanges;
        for (fields, way) in [(3, Way::Stacked), (1, Way::InPlace), (2, Way::Separate)] {
            (trial.fields, trial.way) = (fields, way);
            trial.check::<f64, Complex64>(&mut fft, &answers);
            for (ours, one) in fft.report().exchanges.iter().zip(&alone) {
                assert_eq!(
                    (ours.messages, ours.bytes),
                    (one.messages, fields * one.bytes),
                    "{fft}"
                );
            }
        }
    }
    let trial = Trial { batch: 3, fields: 2, ..Trial::new(&[24, 20, 16], F64) };
    let builder = Fft::<f64>::builder(&trial.shape).batch(3).compression(Compression::Lossless);
    trial.check(&mut builder.comm(comm).build().unwrap(), &Answers::separable(&trial));
}

/// With FFTW's rows, one pass needs no copy of the array.
pub fn padded_rows_work_in_place(comm: &Communicator) {
    for points in [62, 63] {
        let trial = Trial {
            kinds: vec![Kind::None, Kind::Fft],
            pads_rows: true,
            way: Way::InPlace,
            ..Trial::new(&[40, points], F64)
        };
        let mut fft = trial.plan::<f64, Complex64>(comm);
        let before = fft.workspace_bytes();
        assert_eq!((fft.input().strides(), fft.in_place_len()), (&[64, 1][..], fft.output().len()));
        trial.check(&mut fft, &Answers::new(&trial, 0));
        assert_eq!(fft.workspace_bytes(), before);
        let mut array = fft.allocate_in_place().unwrap();
        assert_eq!(fft.field_in(&mut array).unwrap().len(), fft.input().len());
    }
}

/// Each kind's second mode, sampled where its definition puts the points, has that wavenumber.
pub fn wavenumbers_name_the_waves(comm: &Communicator) {
    let (n, length) = (9, 3.0);
    for &kind in TRIG {
        let (first, steps, half_waves) = match kind {
            Kind::Dct1 => (0.0, n - 1, 2.0),
            Kind::Dct2 => (0.5, n, 2.0),
            Kind::Dct3 => (0.0, n, 2.5),
            Kind::Dst1 => (1.0, n + 1, 3.0),
            Kind::Dst2 => (0.5, n, 3.0),
            Kind::Dst3 => (1.0, n, 2.5),
            _ => (0.5, n, 2.5),
        };
        let (k, is_sine) = (half_waves * PI / length, kind.to_string().starts_with("dst"));
        let builder = Fft::<Complex64>::builder(&[n, 6, 1]).kinds(&[kind, Kind::Fft, Kind::None]);
        let mut fft = builder.comm(comm).build().unwrap();
        let wave = |index: &[usize]| {
            let [i, j, _] = global(fft.input(), index);
            let angle = k * (i as f64 + first) * length / steps as f64;
            Complex64::cis(-TAU * j as f64 / 2.0) * if is_sine { angle.sin() } else { angle.cos() }
        };
        let (field, mut spectrum) =
            (fft.input().tabulate(wave).unwrap(), fft.output().zeros().unwrap());
        forward_placed(&mut fft, &field, &mut spectrum);
        let (numbers, modes) = (fft.wavenumbers(Some(&[length, PI, 1.0])).unwrap(), fft.modes());
        let view = fft.output().view(&spectrum).unwrap();
        let peaks: Vec<_> = view.indexed_iter().filter(|(_, value)| value.norm() > 1e-9).collect();
        for (at, _) in &peaks {
            assert_eq!([0, 1, 2].map(|axis| modes[axis][at[axis]]), [2, -3, 0]);
            let found = [0, 1, 2].map(|axis| numbers[axis][at[axis]]);
            assert!((found[0] - k).abs() < 1e-14 && found[1..] == [-6.0, 0.0], "{kind}: {found:?}");
        }
        assert_eq!(comm.all_gather(peaks.len()).unwrap().iter().sum::<usize>(), 1, "{kind}");
    }
}

pub fn weights_give_parsevals_theorem(comm: &Communicator) {
    for (shape, last) in [([5, 6, 8], Kind::Fft), ([6, 5, 7], Kind::Fft), ([4, 6, 5], Kind::Dct2)] {
        let builder = Fft::<f64>::builder(&shape).kinds(&[Kind::Fft, Kind::Fft, last]);
        let mut fft = builder.norm(Norm::Ortho).comm(comm).build().unwrap();
        let whole = reference::random(&shape, false, &mut Rng::with_seed(0));
        let field = fft.input().tabulate(|at| whole[global::<3>(fft.input(), at)].re).unwrap();
        let mut spectrum = fft.output().zeros().unwrap();
        forward_placed(&mut fft, &field, &mut spectrum);
        let (weights, view) = (fft.weights(), fft.output().view(&spectrum).unwrap());
        let weight = |at: IxDyn| (0..3).map(|axis| weights[axis][at[axis]]).product::<f64>();
        let own: f64 = view.indexed_iter().map(|(at, mode)| weight(at) * mode.norm_sqr()).sum();
        let sum: f64 = comm.all_gather(own).unwrap().iter().sum();
        assert!((sum - whole.iter().map(Complex64::norm_sqr).sum::<f64>()).abs() < 1e-12);
    }
}

pub fn what_does_not_fit_is_named(comm: &Communicator) {
    use Kind::{Dct1, Dct2, Fft as Fourier};
    let of = |shape: &[usize]| Fft::<f64>::builder(shape).comm(comm);
    let unpadded = Layout::split(&[8, 8], &[comm.size()], comm).unwrap();
    let cases = [
        (of(&[1, 8]).kinds(&[Dct1, Fourier]), "axis 0 has one point, but kind dct1 needs"),
        (of(&[8, 8]).kinds(&[Fourier]), "1 kinds are given for 2 axes"),
        (of(&[8, 8]).padded(&[12, 6]), "the padded shape [12, 6] must be at least [8, 8]"),
        (of(&[8, 8]).padded(&[12]), "the padded shape [12] must have 2 axes, as [8, 8] has"),
        (of(&[8, 8]).padded(&[usize::MAX, 8]), "too many elements"),
        (of(&[8, 8]).padded(&[12, 8]).kinds(&[Dct2, Fourier]), "axis 0 is of kind dct2, but only"),
        (of(&[8, 8]).padded(&[12, 8]).input(&unpadded), "but must have [12, 8]"),
        (of(&[8, 8]).kinds(&[Dct2; 2]), "stays real, so the spectrum's type must be float64"),
        (of(&[1 << 31, 2]).kinds(&[Dct2, Fourier]), "kind dct2 takes at most 1073741824"),
        (of(&[8, 8]).batch(0), "the batch does not fit: fields must be 1 to"),
        (of(&[8, 8]).pad_rows().input(&unpadded), "pad_rows cannot be given together"),
        (of(&[8, 8]).options(Options::new().allowed_engines(&[])), "at least one engine"),
    ];
    for (builder, expected) in cases {
        assert_fails(comm, builder.build(), expected);
    }
    let real = Fft::<f32, f32>::builder(&[8]).comm(comm).build();
    assert_fails(comm, real, "the spectrum's type must be complex64, not float32");
    for lengths in [&[1.0][..], &[1.0, 0.0], &[1.0, f64::INFINITY]] {
        let refused = of(&[8, 8]).build().unwrap().wavenumbers(Some(lengths));
        assert_fails(comm, refused, "a positive number for each of the 2 axes");
    }
    if comm.size() > 1 {
        let odd = usize::from(comm.rank() == 1);
        let kinds = [[Fourier, Dct2][odd], Fourier];
        assert_fails(
            comm,
            of(&[8, 8]).kinds(&kinds).build(),
            "kinds is [dct2, fft], but [fft, fft]",
        );
        assert_fails(comm, of(&[8, 8]).padded(&[8 + odd, 8]).build(), "padded is [9, 8], but");
        assert_fails(comm, of(&[8, 8]).batch(1 + odd).build(), "batch is 2, but 1");
    }
}

/// Each poisons its communicator.
pub fn wrong_batches_are_errors() {
    let errors = |fields: fn(usize) -> [usize; 2]| {
        let run = |comm: &Communicator| {
            let mut fft = Fft::<f64>::builder(&[6, 6]).batch(3).comm(comm).build().unwrap();
            let [given, taken] = fields(comm.rank());
            let field = vec![0.0; given * fft.input().len()];
            let mut spectrum = vec![Complex64::ZERO; taken * fft.output().len()];
            fft.forward(&field, &mut spectrum).unwrap_err().to_string()
        };
        Communicator::threads(3, run).unwrap()
    };
    for (errors, expected) in [
        (errors(|rank| [2 + rank / 2; 2]), "some ranks have given 2 fields, and others 3"),
        (errors(|_| [4, 4]), "the field has 48 elements, but the plan takes 1 to 3 fields of 12"),
        (errors(|_| [2, 3]), "the spectrum has"),
    ] {
        assert!(errors.iter().all(|error| error.contains(expected)), "{errors:?}");
    }
}

/// In a process that can load FFTW and MKL.
pub fn other_engines_give_the_same(comm: &Communicator) {
    let mut random = Rng::with_seed(comm.size() as u64);
    // MKL comes first, so that its symbols are there to hide FFTW's.
    for engine in [Engine::Mkl, Engine::Fftw] {
        for _ in 0..trials(40) {
            let shape = (0..random.usize(1..=3)).map(|_| random.usize(1..=24)).collect();
            let trial = crate::fft::random_trial(&mut random, shape, comm.size());
            Trial { options: trial.options.clone().engine(engine), ..trial }.run(comm);
        }
        let threaded = Options::new().engine(engine).threads(3);
        let trial = Trial { options: threaded, ..Trial::new(&[48, 40, 50], F32) };
        let mut fft = trial.plan::<f32, _>(comm);
        assert!(fft.engine() == Some(engine) && fft.to_string().contains(&engine.to_string()));
        trial.check::<f32, gridloom::Complex32>(&mut fft, &Answers::separable(&trial));
    }
}

/// Runs on one rank, in a process that can load FFTW and MKL.
pub fn patient_tuning_tries_the_allowed_engines() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tuning.json");
    let plan = |options: Options| {
        let fft =
            Fft::<f64>::builder(&[32, 34]).options(options.tuning_file(&file)).build().unwrap();
        let names = fft.report().trials.into_iter().map(|trial| trial.candidate);
        (
            names.filter(|name| name.starts_with("engine")).count(),
            fft.report().was_loaded,
            fft.engine(),
        )
    };
    let [measure, patient] = [Effort::Measure, Effort::Patient].map(|e| Options::new().effort(e));
    assert_eq!(plan(patient.clone()), (0, false, Some(Engine::Rustfft)));
    assert_eq!(plan(measure.allowed_engines(Engine::ALL)), (0, false, Some(Engine::Rustfft)));
    assert_eq!(plan(patient.clone().allowed_engines(Engine::ALL)).0, 3);
    let others = patient.allowed_engines(&Engine::ALL[1..]);
    let (tried, was_loaded, winner) = plan(others.clone());
    assert_eq!((tried, was_loaded, plan(others)), (2, false, (0, true, winner)));
}

/// In a process that cannot load MKL.
pub fn a_missing_engine_is_named(comm: &Communicator) {
    let plan = |options| Fft::<f32>::builder(&[8, 8]).comm(comm).options(options).build();
    assert_fails(comm, plan(Options::new().engine(Engine::Mkl)), "engine mkl is not installed");
    let fft = plan(Options::new().allowed_engines(&[Engine::Mkl, Engine::Rustfft])).unwrap();
    assert!(fft.report().warnings.concat().contains("engine mkl is not installed"), "{fft}");
}
