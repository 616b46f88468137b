//! Sweeps over random layouts, with each kind of vector, against the definitions of the transforms.

mod wide;

use std::f64::consts::{PI, TAU};
use std::marker::PhantomData;

use bytemuck::Pod;
use fastrand::Rng;
use gridloom_base::geometry::{Dims, Message, Patch, Region, adjusted_strides, filled};
use gridloom_base::memory::{Buffer, CACHE_LINE, Span};
use gridloom_base::{Direction, Kind};
use num_complex::Complex64;
use rustfft::FftNum;
use rustfft::num_traits::Float;

use self::wide::Wide;
use super::vector::{Vector, lanes};
use crate::fft::fourier::rounded;
use crate::fft::lines::LineSpec;
use crate::fft::sweep::Sweep;
use crate::fft::{Axis, Scratch};
use crate::{KernelOptions, PassBuffer, Simd, Storage, fence};

/// The value of every real that belongs to no point.
const GUARD: f64 = -77.0;

/// One side of a sweep, as the pieces of a message in one memory.
struct TestArray<T> {
    memory: Buffer,
    message: [Message; 1],
    parts: usize,
    real: PhantomData<T>,
}

impl<T: FftNum + Float + Pod> TestArray<T> {
    /// Up to three pieces, each with its own gaps.
    fn new(side: &PassBuffer, random: &mut Rng) -> Self {
        let mut regions = vec![Region::whole(&side.count)];
        for _ in 0..random.choice([0, 0, 1, 2]).unwrap() {
            let (last, axis) = (regions.pop().unwrap(), random.usize(..side.count.len()));
            let index = last.start[axis] + random.choice([1, 8, last.count[axis] / 2]).unwrap();
            let halves = last.cut(axis, index.min(last.range(axis).end));
            regions.extend(halves.into_iter().filter(|half| half.volume() > 0));
        }
        let cache_line = CACHE_LINE / side.element_bytes;
        let (multiple, mut end) =
            (random.choice([1, 1, 3, cache_line, cache_line]).unwrap(), 0_usize);
        let piece = |region: Region| {
            let widen =
                |_, stride: usize| if stride == 1 { 1 } else { stride.next_multiple_of(multiple) };
            let strides = adjusted_strides(&region.count, &side.order, widen);
            let patch = Patch { region, offset: (end + 1).next_multiple_of(multiple), strides };
            end = patch.end();
            patch
        };
        let pieces = regions.into_iter().map(piece).collect();
        let mut array = TestArray {
            memory: Buffer::private((end + cache_line) * side.element_bytes).unwrap(),
            message: [Message { peer: 0, axis: None, first_chunk: 0, first_piece: 0, pieces }],
            parts: side.element_bytes / size_of::<T>(),
            real: PhantomData,
        };
        array.reals().fill(rounded(GUARD));
        array
    }

    fn reals(&mut self) -> &mut [T] {
        // SAFETY: the buffer is live, and is borrowed with `self`.
        bytemuck::cast_slice_mut(unsafe { self.memory.span().as_mut_slice() })
    }

    fn point(&mut self, line: Region, along: usize, index: usize) -> &mut [T] {
        let (point, parts) = (line.with_range(along, index..index + 1), self.parts);
        let mut pieces = self.message[0].pieces.iter();
        let piece = pieces.find(|piece| piece.region.intersect(&point).is_some()).unwrap();
        let first = piece.select(&point).offset * parts;
        &mut self.reals()[first..][..parts]
    }

    fn storage<'a>(&'a self, places: &'a [Span]) -> Storage<'a> {
        Storage::Messages { messages: &self.message, places, field: (0, 1) }
    }
}

/// The factor of a stored mode in a point, or backward that of the point in the mode.
fn factor(axis: &Axis, direction: Direction, mode: usize, point: usize) -> Complex64 {
    let Axis { kind, points: n, unpadded, is_halved, .. } = *axis;
    let is_forward = direction == Direction::Forward;
    if kind == Kind::Dct2 {
        let cosine = (PI * (mode * (2 * point + 1) % (4 * n)) as f64 / (2 * n) as f64).cos();
        return Complex64::from(if is_forward || mode > 0 { 2.0 * cosine } else { 1.0 });
    }
    if n > unpadded && 2 * mode == unpadded {
        return Complex64::ZERO;
    }
    let frequency = if 2 * mode > unpadded { mode + n - unpadded } else { mode };
    let wave = Complex64::cis(TAU * (frequency * point % n) as f64 / n as f64);
    let has_conjugate = is_halved && !(2 * mode).is_multiple_of(n);
    if is_forward { wave.conj() } else { wave * if has_conjugate { 2.0 } else { 1.0 } }
}

fn random_spec<V: Vector>(points: usize, random: &mut Rng) -> LineSpec {
    let is_real = random.bool();
    let kind = if random.u8(..6) == 0 { Kind::Dct2 } else { Kind::Fft };
    let is_padded = kind == Kind::Fft && random.u8(..4) == 0;
    let unpadded = if is_padded { random.usize(points.div_ceil(2)..=points) } else { points };
    let axis =
        Axis { kind, points, unpadded, is_halved: is_real && kind == Kind::Fft, implied_zeros: 0 };
    let (along, lanes) = (random.usize(..3), lanes::<V>());
    let most = if points > 66 { 2 } else { 5 };
    let lines = [lanes, most * lanes, random.usize(lanes / 2 + 1..=most * lanes)];
    let mut others = [random.choice(lines).unwrap(), random.usize(1..=most)];
    random.shuffle(&mut others);
    let (mut order, is_large): (Dims, _) = ((0..3).collect(), random.bool());
    random.shuffle(&mut order);
    let sides = [(points, is_real), (axis.modes(), is_real && !axis.is_halved)];
    let sides = sides.map(|(length, is_real)| {
        let mut count: Dims = others.into_iter().collect();
        count.insert(along, length);
        if random.u8(..4) == 0 {
            random.shuffle(&mut order);
        }
        let element_bytes = size_of::<V::Real>() * if is_real { 1 } else { 2 };
        let (exceeds_cache, is_streamed) = (is_large, is_large && random.bool());
        PassBuffer { count, order, element_bytes, exceeds_cache, is_streamed }
    });
    let direction = random.choice(Direction::BOTH).unwrap();
    let [source, target] = direction.source_and_target(sides);
    LineSpec { axis, along, source, target, direction, scale_power: f64::from(random.u8(..2)) }
}

/// One line has a NaN, which must reach no other.
fn check<V: Vector<Real: Float + Pod>>(points: usize, simd: Simd, random: &mut Rng) {
    let spec = random_spec::<V>(points, random);
    let LineSpec { axis, along, source, target, direction, scale_power } = spec;
    let options = KernelOptions { simd, tile_bytes: random.choice([1, 32 << 10]).unwrap() };
    let sweep = Sweep::with_transform(&spec, super::plan::<V>(&spec, options).unwrap());

    let is_alike = (source.count, source.order, source.element_bytes)
        == (target.count, target.order, target.element_bytes);
    let is_in_place = is_alike && !axis.is_padded() && random.bool();
    let mut from = TestArray::<V::Real>::new(&source, random);
    let mut to = (!is_in_place).then(|| TestArray::<V::Real>::new(&target, random));
    let block = Region::whole(&source.count);
    let lines = block.with_range(along, 0..1).tiles(&filled(1, 3), &source.order);
    let with_nan = random.usize(..lines.len());
    let mut given = Vec::new();
    for (line, start) in lines.iter().enumerate() {
        given.push(Vec::from_iter((0..source.count[along]).map(|index| {
            let reals = from.point(start, along, index);
            reals.fill_with(|| {
                rounded(if line == with_nan { f64::NAN } else { random.f64() - 0.5 })
            });
            let part = |index| reals.get(index).map_or(0.0, |real: &V::Real| as_f64(*real));
            Complex64::new(part(0), part(1))
        })));
    }

    let mut scratch = Scratch::new(sweep.scratch_size(), 3).unwrap();
    let arrays = [&from, to.as_ref().unwrap_or(&from)];
    let [read, written] = arrays.map(|array| [array.memory.span(); 3]);
    let (read, written) = (arrays[0].storage(&read), arrays[1].storage(&written));
    // SAFETY: the arrays and the scratch are live and unshared. In place, each line stays where it is.
    unsafe { sweep.run(&block, &read, &written, scratch.memory.span(), &mut scratch.tables) };
    fence();

    let (to, scale) = (to.as_mut().unwrap_or(&mut from), (axis.period() as f64).powf(-scale_power));
    let tolerance = 8.0 * as_f64(V::Real::epsilon()) * points as f64 * scale;
    for output in 0..target.count[along] {
        let factors = Vec::from_iter((0..source.count[along]).map(|input| {
            let [point, mode] = direction.source_and_target([input, output]);
            factor(&axis, direction, mode, point) * scale
        }));
        for (line, start) in lines.iter().enumerate() {
            let sum: Complex64 = factors.iter().zip(&given[line]).map(|(a, b)| a * b).sum();
            for (actual, expected) in
                to.point(start, along, output).iter_mut().zip([sum.re, sum.im])
            {
                let error = as_f64(std::mem::replace(actual, rounded(GUARD))) - expected;
                let is_right = line == with_nan || error.abs() < tolerance;
                assert!(is_right, "{spec:?}: line {line}, point {output} is off by {error}");
            }
        }
    }
    assert!(to.reals().iter().all(|&real| as_f64(real) == GUARD), "{spec:?} writes between points");
}

fn as_f64(real: impl Float) -> f64 {
    real.to_f64().unwrap()
}

fn check_all<V: Vector<Real: Float + Pod>>(simd: Simd) {
    let mut random = Rng::with_seed(8);
    // The squares put each radix in a later stage too, and the primes take convolutions.
    let long = [81, 89, 97, 100, 121, 127, 144, 169, 196, 225, 256, 262, 360, 512];
    // Few layouts suit the loop for short lines, so those lengths come more often.
    let short = (6..=32).flat_map(|points| [points; 8]);
    for points in (2..=66).chain(long).chain([8, 16, 32, 64].repeat(6)).chain(short) {
        (0..6).for_each(|_| check::<V>(points, simd, &mut random));
    }
}

#[test]
fn this_processors_vectors_equal_the_definitions_in_any_layout() {
    for simd in Simd::available() {
        match simd {
            Simd::Portable => {}
            #[cfg(target_arch = "x86_64")]
            Simd::Avx512 => {
                check_all::<super::F64x8>(simd);
                check_all::<super::F32x16>(simd);
            }
            _ => {
                check_all::<super::F64x4>(simd);
                check_all::<super::F32x8>(simd);
            }
        }
    }
}

#[test]
fn wide_vectors_equal_the_definitions_in_any_layout() {
    for simd in Simd::available().filter(|&simd| simd != Simd::Portable).take(1) {
        check_all::<Wide<f64, 8>>(simd);
        check_all::<Wide<f32, 16>>(simd);
    }
}
