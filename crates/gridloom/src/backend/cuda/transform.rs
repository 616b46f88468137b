//! Transforms of dense lines, planes or boxes on a GPU, by cuFFT with the kernels that it needs.

use gridloom_cuda::fft::{Batch, Kind, Plan};
use gridloom_cuda::kernels::{Lines, SumsKernel, SymmetryKernel};
use gridloom_cuda::{Gpu, Stream};

use crate::Result;
use crate::backend::{Axis, Direction, Fourier, Trig};

/// cuFFT's work area wants the alignment of an allocation, which lent memory may lack.
const WORK_ALIGNMENT: usize = 256;
/// A cosine or sine transform takes this much at a time, which bounds its work area and keeps much of
/// that in the GPU's cache.
const SLICE_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum TransformSpec {
    /// Unscaled.
    Fourier(Batch),
    Trig {
        axis: Axis,
        direction: Direction,
        scale_power: f64,
        is_double: bool,
        /// The reals of an element.
        parts: usize,
        lines: usize,
    },
}

impl TransformSpec {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Fourier(Batch { count: 0, .. }) | Self::Trig { lines: 0, .. })
    }

    pub fn can_work_in_place(&self) -> bool {
        !matches!(self, Self::Fourier(batch) if batch.kind != Kind::Complex)
    }
}

pub(crate) struct Transform {
    plan: Plan,
    symmetry: Option<SymmetryKernel>,
    sums: Option<Sums>,
}

/// What makes a cosine or sine transform of the plan's. Lines are real ones.
struct Sums {
    before: SumsKernel,
    core: Fourier,
    after: SumsKernel,
    real_bytes: usize,
    /// With no address.
    array: Lines,
    lines: usize,
    slice_lines: usize,
}

impl Sums {
    /// A slice as the plan reads it, and as it writes it.
    fn slice_bytes(&self) -> [usize; 2] {
        let bytes = |reals: usize| reals * self.slice_lines * self.real_bytes;
        self.core.reals().map(|reals| bytes(reals).next_multiple_of(WORK_ALIGNMENT))
    }
}

impl Transform {
    /// `spec` is not empty.
    pub fn new(gpu: &'static Gpu, spec: &TransformSpec) -> Result<Transform> {
        let (axis, direction, scale_power, is_double, parts, lines) = match *spec {
            TransformSpec::Fourier(ref batch) => {
                let is_to_real = batch.kind == Kind::ComplexToReal;
                let symmetry = is_to_real.then(|| SymmetryKernel::load(gpu, batch)).transpose()?;
                return Ok(Transform { plan: Plan::new(gpu, batch)?, symmetry, sums: None });
            }
            TransformSpec::Trig { axis, direction, scale_power, is_double, parts, lines } => {
                (axis, direction, scale_power, is_double, parts, lines)
            }
        };
        let _room = crate::memory::set_aside(Trig::planning_bytes(&axis))?;
        let trig = Trig::new(&axis, direction, scale_power);
        let (core, real_bytes) = (trig.core, if is_double { 8 } else { 4 });
        let [before, after] = if is_double {
            [&trig.before, &trig.after].map(|rows| SumsKernel::load(gpu, rows))
        } else {
            let trig = trig.rounded::<f32>();
            [&trig.before, &trig.after].map(|rows| SumsKernel::load(gpu, rows))
        };
        let most = (SLICE_BYTES / (core.reals()[0] * parts * real_bytes)).max(1);
        let slice_lines = lines.div_ceil(lines.div_ceil(most)) * parts;
        let kind = match (core.is_real, core.direction) {
            (false, _) => Kind::Complex,
            (true, Direction::Forward) => Kind::RealToComplex,
            (true, Direction::Backward) => Kind::ComplexToReal,
        };
        let batch = Batch { kind, is_double, lengths: vec![core.length], count: slice_lines };
        let sums = Sums {
            before: before?,
            core,
            after: after?,
            real_bytes,
            array: Lines { address: 0, length: axis.points as u32, parts: parts as u32 },
            lines: lines * parts,
            slice_lines,
        };
        Ok(Transform { plan: Plan::new(gpu, &batch)?, symmetry: None, sums: Some(sums) })
    }

    /// For a work area at any address.
    pub fn work_bytes(&self) -> usize {
        let slices: usize = self.sums.iter().flat_map(Sums::slice_bytes).sum();
        let bytes = slices + self.plan.work_bytes;
        bytes + bytes.min(1) * WORK_ALIGNMENT
    }

    /// Queues it. A Fourier transform of complex data goes in this direction.
    ///
    /// # Safety
    /// As for [`Plan::run`], but `from` may equal `to` if the spec can work in place.
    pub unsafe fn run(
        &self,
        stream: Stream,
        [from, to, work]: [usize; 3],
        direction: Direction,
    ) -> Result<()> {
        let work = work.next_multiple_of(WORK_ALIGNMENT);
        let Some(sums) = &self.sums else {
            // SAFETY: as promised.
            unsafe {
                self.symmetry.iter().try_for_each(|one| one.launch(stream, from))?;
                return Ok(self.plan.run(
                    stream,
                    [from, to, work],
                    direction == Direction::Forward,
                )?);
            }
        };
        let Sums { before, core, after, real_bytes, array, lines, slice_lines } = sums;
        let (sizes, reals) = (sums.slice_bytes(), core.reals());
        let areas = [work, work + sizes[0], work + sizes[0] + sizes[1]];
        let slice =
            |side: usize| Lines { address: areas[side], length: reals[side] as u32, parts: 1 };
        for first in (0..*lines).step_by(*slice_lines) {
            let offset = first * array.length as usize * real_bytes;
            let [from, to] = [from, to].map(|start| Lines { address: start + offset, ..*array });
            // The last slice may be short, and the plan then also transforms lines that nobody reads.
            let count = (lines - first).min(*slice_lines);
            // SAFETY: as promised.
            unsafe {
                before.launch(stream, [from, slice(0)], count)?;
                self.plan.run(stream, areas, core.direction == Direction::Forward)?;
                after.launch(stream, [slice(1), to], count)?;
            }
        }
        Ok(())
    }
}
