//! Lengths with a large prime factor, as cyclic convolutions of a length that has none: by Rader's
//! reordering for a prime that follows such a length, and else by Bluestein's chirp.

use num_complex::{Complex, Complex64};
use rustfft::FftPlanner;

use super::access::{LineGroup, Load, Store, Work};
use super::rounds::{Rounds, radices};
use super::vector::{Point, Vector, trip};
use crate::fft::lines::{Direction, root_of_unity, rounded, rounded_complex};
use crate::fft::lookahead::Lookahead;

/// It works in two buffers of its rounds, and has one more point behind them.
pub(super) struct Convolution<V: Vector> {
    /// The place of each point before, and after.
    pub entries: Vec<u32>,
    pub exits: Vec<u32>,
    pub rounds: Rounds<V>,
    /// The kernel's spectrum, with all scaling.
    factors: Vec<Complex<V::Real>>,
    /// None by Rader's way, where point 0 stays outside the convolution.
    chirp: Option<Vec<Complex<V::Real>>>,
    scale: V::Real,
}

impl<V: Vector> Convolution<V> {
    pub fn new(length: usize, direction: Direction, scale: f64) -> Self {
        let powers = radices::<V>(length - 1).and_then(|_| powers_of_a_generator(length));
        let size = powers.as_ref().map_or_else(|| cheapest_from::<V>(2 * length - 1), Vec::len);
        let radices = radices::<V>(size).expect("it was chosen so");
        let rounds = Rounds::<V>::new(radices, Direction::Forward, 1.0);
        // The second transform goes forward too, which leaves its result backwards.
        let exit = |index: usize| rounds.bytes as u32 + rounds.exits[(size - index) % size];
        let mut entries = vec![2 * rounds.bytes as u32; length];
        let (mut exits, mut kernel) = (entries.clone(), vec![Complex64::ZERO; size]);
        let chirp = |k: usize| root_of_unity(k * k % (2 * length), 2 * length, direction);
        if let Some(powers) = &powers {
            for (q, &power) in powers.iter().enumerate() {
                entries[power] = rounds.entries[(size - q) % size];
                (exits[power], kernel[q]) = (exit(q), root_of_unity(power, length, direction));
            }
        } else {
            for k in 0..length {
                (entries[k], exits[k]) = (rounds.entries[k], exit(k));
                (kernel[k], kernel[(size - k) % size]) = (chirp(k).conj(), chirp(k).conj());
            }
        }
        FftPlanner::new().plan_fft_forward(size).process(&mut kernel);
        let factor = |mode: &Complex64| rounded_complex(mode * (scale / size as f64));
        Convolution {
            entries,
            exits,
            rounds,
            factors: kernel.iter().map(factor).collect(),
            chirp: powers.is_none().then(|| (0..length).map(chirp).map(rounded_complex).collect()),
            scale: rounded(scale),
        }
    }

    pub fn bytes(&self) -> usize {
        2 * self.rounds.bytes + size_of::<Point<V>>()
    }

    /// From the entries to the exits.
    ///
    /// # Safety
    /// The processor has `V`, and `start` has the bytes.
    pub unsafe fn run(&self, start: *mut u8, lookahead: &mut Lookahead) {
        let (rounds, scale) = (&self.rounds, self.scale);
        let [first, second] = [start, start.wrapping_add(rounds.bytes)].map(LineGroup::of_one);
        let (entries, exits) = (first.at(&self.entries), first.at(&self.exits));
        let (spectrum, product) = (first.at(&rounds.exits), second.at(&rounds.entries));
        // SAFETY: as promised.
        unsafe {
            if let Some(chirp) = &self.chirp {
                multiply::<V>(chirp, (entries, entries), lookahead);
                let rest = first.at(&rounds.entries[chirp.len()..]);
                (0..rest.places.len()).for_each(|point| rest.at::<V>(point).write_bytes(0, 1));
            }
            rounds.run_in_place(first, lookahead);
            multiply::<V>(&self.factors, (spectrum, product), lookahead);
            if self.chirp.is_none() {
                trip!(V, lookahead => {
                    let (scale, first) = (V::splat(scale), entries.load::<V>(0));
                    exits.store(0, (first + spectrum.load(0)).scaled(scale));
                    product.store(0, product.load(0).plus_scaled(first, scale));
                });
            }
            rounds.run_in_place(second, lookahead);
            if let Some(chirp) = &self.chirp {
                multiply::<V>(chirp, (exits, exits), lookahead);
            }
        }
    }
}

unsafe fn multiply<V: Vector>(
    factors: &[Complex<V::Real>],
    (from, to): (Work, Work),
    lookahead: &mut Lookahead,
) {
    // SAFETY: as promised to `Convolution::run`.
    unsafe {
        trip!(V, lookahead => {
            for (point, &factor) in factors.iter().enumerate() {
                to.store(point, from.load::<V>(point).times_number(factor));
            }
        })
    }
}

/// All numbers from 1 below `modulus`, as the powers of one. Only a prime has such.
fn powers_of_a_generator(modulus: usize) -> Option<Vec<usize>> {
    if (2..=modulus.isqrt()).any(|factor| modulus.is_multiple_of(factor)) {
        return None;
    }
    let powers = |base: usize| -> Vec<usize> {
        let next = |power: &usize| Some(power * base % modulus).filter(|&next| next != 1);
        std::iter::successors(Some(1), next).collect()
    };
    (2..modulus).map(powers).find(|powers| powers.len() == modulus - 1)
}

/// The length of at least `least` whose rounds take the least time. A round of radix r costs each
/// point about as much as r + 12 of a large prime's terms.
fn cheapest_from<V: Vector>(least: usize) -> usize {
    let cost = |length| {
        let each = |radix: &usize| 12 + if radix.is_power_of_two() { radix / 2 } else { *radix };
        Some((length * radices::<V>(length)?.iter().map(each).sum::<usize>(), length))
    };
    (least..=least.next_power_of_two()).filter_map(cost).min().expect("one is a power of two").1
}
