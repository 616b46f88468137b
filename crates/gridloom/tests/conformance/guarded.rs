//! Poisoned and guarded arrays, and the ways of giving them to an FFT.

use gridloom::ndarray::Zip;
use gridloom::{Complex, Element, Fft, Layout, Result, bytemuck};
use gridloom_check::known_answer::Value;
use gridloom_check::placed::{Ordered, Placed, PlacedSlice};

use crate::reference::{self, Whole};

/// Fields that follow each other between guard cells, at an alignment that varies with `guard`.
pub struct Guarded<T> {
    memory: Vec<T>,
    guard: usize,
    layout: Layout,
    fields: usize,
}

fn poison<T: Value>() -> T {
    T::narrowed(Complex::new(f64::NAN, f64::NAN))
}

/// Each field is another multiple of the same array. Powers of two round nothing.
fn multiple(field: usize) -> f64 {
    (-2.0f64).powi(field as i32)
}

impl<T: Value> Guarded<T> {
    pub fn poisoned(layout: &Layout, fields: usize, guard: usize) -> Self {
        let memory = vec![poison(); fields * layout.len() + 2 * guard];
        Guarded { memory, guard, layout: layout.clone(), fields }
    }

    pub fn holding(whole: &Whole, layout: &Layout, fields: usize, guard: usize) -> Self {
        let (mut array, part) =
            (Self::poisoned(layout, fields, guard), reference::part(whole, layout));
        for field in 0..fields {
            let values = part.mapv(|value| T::narrowed(value * multiple(field)));
            layout.view_mut(array.field(field)).unwrap().assign(&values);
        }
        array
    }

    pub fn field(&mut self, field: usize) -> &mut [T] {
        &mut self.memory[self.guard + field * self.layout.len()..][..self.layout.len()]
    }

    /// Every element must be within the tolerance of `whole`, relative to its root mean square.
    #[track_caller]
    pub fn assert_equals(&mut self, whole: &Whole, what: &dyn std::fmt::Debug) {
        let guards = [&self.memory[..self.guard], &self.memory[self.memory.len() - self.guard..]];
        assert!(guards.concat().iter().all(|cell| cell.widened().is_nan()), "guards of {what:?}");
        let squares: f64 = whole.iter().map(Complex::norm_sqr).sum();
        let relative = if T::Complex::DTYPE.size() == 8 { 5e-6 } else { 5e-14 };
        let tolerance = relative * (squares / whole.len() as f64).sqrt();
        let (layout, part) = (self.layout.clone(), reference::part(whole, &self.layout));
        for field in 0..self.fields {
            let written = self.field(field).iter().filter(|cell| !cell.widened().is_nan()).count();
            assert!(written <= part.len(), "ghosts of {what:?}");
            let actual = layout.view(self.field(field)).unwrap();
            Zip::from(&actual).and(&part).for_each(|actual, expected| {
                let actual = actual.widened() / multiple(field);
                assert!(
                    (actual - expected).norm() <= tolerance,
                    "{actual} is not {expected} in field {field}: {what:?}"
                );
            });
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Stacked,
    Separate,
    InPlace,
}

/// The three ways to call one direction.
#[allow(clippy::type_complexity)]
pub struct Calls<T: Value, S: Value, A, B>(
    pub fn(&mut Fft<T, S>, &PlacedSlice<A>, &mut PlacedSlice<B>) -> Result<()>,
    pub fn(&mut Fft<T, S>, &[&PlacedSlice<A>], &mut [&mut PlacedSlice<B>]) -> Result<()>,
    pub fn(&mut Fft<T, S>, &mut PlacedSlice<S>) -> Result<()>,
);

impl<T: Value, S: Value, A: Value, B: Value> Calls<T, S, A, B> {
    /// On the plan's device.
    pub fn run(&self, fft: &mut Fft<T, S>, way: Way, from: &mut Guarded<A>, to: &mut Guarded<B>) {
        if way == Way::InPlace {
            return self.run_in_place(fft, from, to);
        }
        let mut source = Placed::new(fft.device(), &mut from.memory).unwrap();
        let mut target = Placed::new(fft.device(), &mut to.memory).unwrap();
        let (sources, mut targets) = (source.within(from.guard), target.within(to.guard));
        if way == Way::Stacked {
            self.0(fft.ordered().unwrap(), &sources, &mut targets).unwrap();
        } else {
            let (sources, mut targets) = (sources.fields(from.fields), targets.fields(to.fields));
            let (sources, mut targets) = (Vec::from_iter(&sources), Vec::from_iter(&mut targets));
            self.1(fft.ordered().unwrap(), &sources, &mut targets).unwrap();
        }
        source.fetch().and(target.fetch()).unwrap();
    }

    fn run_in_place(&self, fft: &mut Fft<T, S>, from: &mut Guarded<A>, to: &mut Guarded<B>) {
        let (each, guard) = (fft.in_place_len(), from.guard);
        let mut both = vec![poison::<S>(); from.fields * each + 2 * guard];
        for field in 0..from.fields {
            let start = bytemuck::cast_slice_mut(&mut both[guard + field * each..]);
            start[..from.layout.len()].copy_from_slice(from.field(field));
        }
        let mut placed = Placed::new(fft.device(), &mut both).unwrap();
        self.2(fft.ordered().unwrap(), &mut placed.within(guard)).unwrap();
        let (both, layout) = (placed.fetch().unwrap(), to.layout.clone());
        let guards = both[..guard].iter().chain(&both[both.len() - guard..]);
        assert!(guards.into_iter().all(|cell| cell.widened().is_nan()), "guards of {fft}");
        for field in 0..to.fields {
            let result: &[B] = &bytemuck::cast_slice(&both[guard + field * each..])[..layout.len()];
            layout.view_mut(to.field(field)).unwrap().assign(&layout.view(result).unwrap());
        }
    }
}
