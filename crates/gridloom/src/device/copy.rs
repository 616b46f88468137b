//! Copying one selection to another. Packing, unpacking and permuting are all this.

use bytemuck::Pod;

use super::simd::{self, InstructionSet, Kernel, VECTOR};
use super::storage::Located;
use crate::layout::Region;
use crate::memory::{CACHE_LINE, Span};
use crate::options::Simd;
use crate::pattern::{Loop, Loops, Patch};

/// Copies the points that two arrays have in common.
pub(crate) fn copy_between<T: Pod>(from: (&Patch, &[T]), to: (&Patch, &mut [T]), simd: Simd) {
    let Some(common) = from.0.region.intersect(&to.0.region) else {
        return;
    };
    let locate = |patch, memory, region: &Region| Located::new(memory, patch, region);
    let mover = Mover {
        simd,
        element_bytes: size_of::<T>(),
        stream: false,
    };
    let from = locate(from.0, Span::of(from.1), &common);
    // SAFETY: both slices are borrowed, the target exclusively.
    unsafe { mover.copy(&from, &locate(to.0, Span::of_mut(to.1), &common)) };
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Mover {
    pub simd: Simd,
    pub element_bytes: usize,
    /// Write past the caches. Other threads see such writes only after [`simd::fence`].
    pub stream: bool,
}

impl Mover {
    /// # Safety
    /// Both memories are live and do not overlap; nobody else writes the source or uses the
    /// target.
    pub unsafe fn copy(&self, from: &Located, to: &Located) {
        let (source, target) = (&from.selection, &to.selection);
        assert!(source.lengths == target.lengths);
        let copy = Copy {
            from: from.start(self.element_bytes),
            to: to.start(self.element_bytes),
            loops: Loops::new(&source.lengths, &source.strides, &target.strides),
            mover: *self,
        };
        // SAFETY: `start` has checked the bounds, and the caller vouches for the rest.
        unsafe { simd::dispatch(self.simd, copy) }
    }
}

struct Copy {
    from: *const u8,
    to: *mut u8,
    loops: Loops,
    mover: Mover,
}

impl Kernel for Copy {
    #[inline(always)]
    unsafe fn run<I: InstructionSet>(self) {
        // SAFETY: as promised to `run`.
        unsafe {
            match self.mover.element_bytes {
                1 => self.sized::<I, 1>(),
                2 => self.sized::<I, 2>(),
                4 => self.sized::<I, 4>(),
                8 => self.sized::<I, 8>(),
                16 => self.sized::<I, 16>(),
                other => unreachable!("no element has {other} bytes"),
            }
        }
    }
}

impl Copy {
    /// Gives the two innermost useful loops to a kernel, and runs the others around it.
    #[inline(always)]
    unsafe fn sized<I: InstructionSet, const E: usize>(mut self) {
        let inner = self.loops.take_inner();
        let transposes = inner.to == 1 && inner.from != 1;
        let across = self.loops.take(|level| transposes && level.from == 1);
        let outer = across.unwrap_or_else(|| self.loops.take_inner());
        for (from, to) in self.loops.offsets() {
            // SAFETY: the loops stay inside the two selections.
            unsafe {
                let plane = Plane::<E> {
                    from: self.from.add(from * E),
                    to: self.to.add(to * E),
                    inner,
                    outer,
                };
                if inner.to == 1 && inner.from == 1 {
                    plane.copy_runs::<I>(self.mover.stream);
                } else if across.is_none() {
                    plane.copy_singly(0..inner.count, 0..outer.count);
                } else if self.mover.stream && plane.rows_are_aligned() {
                    plane.transpose::<I, true>();
                } else {
                    plane.transpose::<I, false>();
                }
            }
        }
    }
}

/// Two loops over elements of `E` bytes. The inner one has the smaller step in the target.
struct Plane<const E: usize> {
    from: *const u8,
    to: *mut u8,
    inner: Loop,
    outer: Loop,
}

impl<const E: usize> Plane<E> {
    #[inline(always)]
    fn at(&self, inner: usize, outer: usize) -> (*const u8, *mut u8) {
        let from = inner * self.inner.from + outer * self.outer.from;
        let to = inner * self.inner.to + outer * self.outer.to;
        (
            self.from.wrapping_add(from * E),
            self.to.wrapping_add(to * E),
        )
    }

    fn rows_are_aligned(&self) -> bool {
        (self.to.addr() | (self.outer.to * E)).is_multiple_of(CACHE_LINE)
    }

    #[inline(always)]
    unsafe fn copy_singly(&self, inner: std::ops::Range<usize>, outer: std::ops::Range<usize>) {
        if inner.is_empty() {
            return;
        }
        for outer in outer {
            for inner in inner.clone() {
                let (from, to) = self.at(inner, outer);
                // SAFETY: the indices lie in the plane.
                unsafe { to.copy_from_nonoverlapping(from, E) };
            }
        }
    }

    /// The inner loop is contiguous on both sides.
    #[inline(always)]
    unsafe fn copy_runs<I: InstructionSet>(&self, stream: bool) {
        let bytes = self.inner.count * E;
        for outer in 0..self.outer.count {
            let (from, to) = self.at(0, outer);
            // SAFETY: every offset is below `bytes`, and streamed lines are aligned.
            unsafe {
                if !stream || bytes < 4 * CACHE_LINE {
                    to.copy_from_nonoverlapping(from, bytes);
                    continue;
                }
                let mut done = to.addr().wrapping_neg() % CACHE_LINE;
                if done > 0 {
                    to.copy_from_nonoverlapping(from, done);
                }
                while done + CACHE_LINE <= bytes {
                    I::stream_line(from.add(done), to.add(done));
                    done += CACHE_LINE;
                }
                if done < bytes {
                    (to.add(done)).copy_from_nonoverlapping(from.add(done), bytes - done);
                }
            }
        }
    }

    /// The inner loop is contiguous in the target, the outer one in the source.
    #[inline(always)]
    unsafe fn transpose<I: InstructionSet, const STREAM: bool>(&self) {
        let (inner_step, outer_step) = (CACHE_LINE / E, VECTOR / E);
        let inner_end = self.inner.count / inner_step * inner_step;
        let outer_end = self.outer.count / outer_step * outer_step;
        let (from_stride, to_stride) = (self.inner.from * E, self.outer.to * E);
        // SAFETY: strips end at `inner_end` and `outer_end`; the edges cover what is left.
        unsafe {
            // The short side of a tile goes innermost, so that each row of the far array is
            // visited once.
            if STREAM || self.outer.count >= self.inner.count {
                for outer in (0..outer_end).step_by(outer_step) {
                    for inner in (0..inner_end).step_by(inner_step) {
                        let (from, to) = self.at(inner, outer);
                        I::strip::<E, STREAM>(from, from_stride, to, to_stride);
                    }
                }
            } else {
                for inner in (0..inner_end).step_by(inner_step) {
                    for outer in (0..outer_end).step_by(outer_step) {
                        let (from, to) = self.at(inner, outer);
                        I::strip::<E, STREAM>(from, from_stride, to, to_stride);
                    }
                }
            }
            self.copy_singly(inner_end..self.inner.count, 0..outer_end);
            self.copy_singly(0..self.inner.count, outer_end..self.outer.count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{Dims, adjusted_strides, filled};

    fn random_patch(random: &mut fastrand::Rng, region: Region) -> Patch {
        let mut order: Dims = (0..region.count.len()).collect();
        random.shuffle(&mut order);
        let multiple = random.choice([1, 1, 3, CACHE_LINE]).unwrap();
        let widen = |_, stride: usize| match stride {
            1 if multiple != 3 => 1,
            _ => stride.next_multiple_of(multiple),
        };
        Patch {
            region,
            offset: random.choice([0, 0, 1, 5]).unwrap(),
            strides: adjusted_strides(&region.count, &order, widen),
        }
    }

    #[test]
    fn every_instruction_set_copies_exactly_the_selected_elements() {
        let mut random = fastrand::Rng::with_seed(3);
        for simd in Simd::available().flat_map(|simd| [simd; 500]) {
            let axes = random.usize(1..=3);
            let longest = [400, 70, 18][axes - 1];
            let shape: Dims = (0..axes).map(|_| random.usize(1..=longest)).collect();
            let region = Region::whole(&shape);
            let [from, to] = [(); 2].map(|()| random_patch(&mut random, region));
            let size = 1 << random.usize(0..=4);
            let mut source = vec![0; from.select(&region).end() * size];
            random.fill(&mut source);
            let mut actual = vec![0xAAu8; to.select(&region).end() * size + 2 * CACHE_LINE];
            let mut expected = actual.clone();
            let skip = actual.as_ptr().align_offset(CACHE_LINE);
            for point in region.tiles(&filled(1, axes), &(0..axes).collect()).iter() {
                let [i, j] = [from, to].map(|patch| patch.select(&point).offset * size);
                expected[skip + j..][..size].copy_from_slice(&source[i..][..size]);
            }
            let mover = Mover {
                simd,
                element_bytes: size,
                stream: random.bool(),
            };
            let target = Located::new(Span::of_mut(&mut actual[skip..]), &to, &region);
            // SAFETY: both vectors are live and unshared.
            unsafe { mover.copy(&Located::new(Span::of(&source), &from, &region), &target) };
            simd::fence();
            assert!(actual == expected, "{mover:?} {from:?} {to:?}");
        }
    }
}
