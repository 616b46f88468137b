//! The discrete equation: the transforms that make it diagonal, and the map that then solves it.

use bytemuck::cast_slice_mut;
use gridloom_kernels::fft::Axis;
use gridloom_kernels::map::{Factors, FreeSpace, InverseLaplacian, StretchedAxis};

use super::{Boundary, Stencil};
use crate::error::require;
use crate::geometry::{Dims, Patch, dense_strides};
use crate::layout::shape_text;
use crate::memory::{self, Buffer};
use crate::ops::fft::{MappedBox, wavenumber};
use crate::{Dtype, Kind, Result};

/// The arguments that describe the equation, after their checks.
pub(super) struct Equation {
    pub shape: Dims,
    pub lengths: Vec<f64>,
    pub boundaries: Vec<Boundary>,
    pub stencil: Stencil,
    /// The stretched axis with its faces, if there is one.
    pub faces: Option<(usize, Vec<f64>)>,
}

impl Equation {
    pub fn is_free(&self) -> bool {
        self.boundaries[0] == Boundary::Free
    }

    pub fn stretched_axis(&self) -> Option<usize> {
        self.faces.as_ref().map(|&(axis, _)| axis)
    }

    /// A negative shift would need pivoting along a stretched axis, and radiating waves in free space.
    pub fn check_shift(&self, shift: f64) -> Result<()> {
        require!(shift.is_finite(), "shift must be finite, not {shift}");
        require!(
            shift >= 0.0 || !(self.is_free() || self.faces.is_some()),
            "shift is {shift}, but must not be negative with faces or in free space"
        );
        Ok(())
    }

    pub fn heading(&self, dtype: Dtype) -> String {
        let boundaries = Vec::from_iter(self.boundaries.iter().map(Boundary::to_string)).join(",");
        let stretched = self.stretched_axis().map(|axis| format!(", axis {axis} stretched"));
        let (shape, stencil, stretched) =
            (shape_text(&self.shape), self.stencil, stretched.unwrap_or_default());
        format!(
            "Poisson solver of {shape} {dtype}, boundaries {boundaries}, stencil {stencil}{stretched}"
        )
    }

    /// The transform whose modes are the eigenvectors of ∂² along each axis.
    pub fn kinds(&self) -> Vec<Kind> {
        let kind = |(axis, boundary): (usize, &Boundary)| match boundary {
            _ if self.stretched_axis() == Some(axis) => Kind::None,
            Boundary::Periodic | Boundary::Free => Kind::Fft,
            Boundary::Dirichlet => Kind::Dst2,
            Boundary::Neumann => Kind::Dct2,
            Boundary::DirichletNeumann => Kind::Dst4,
            Boundary::NeumannDirichlet => Kind::Dct4,
        };
        self.boundaries.iter().enumerate().map(kind).collect()
    }

    /// The lengths of the transforms. In free space each is at least doubled, to a length that is fast.
    pub fn transformed_shape(&self) -> Vec<usize> {
        let is_fast = |&(mut rest): &usize| {
            for prime in [2, 3, 5, 7] {
                while rest.is_multiple_of(prime) {
                    rest /= prime;
                }
            }
            rest == 1
        };
        // An impossible length is left as it is, for the FFT to refuse.
        let doubled = |cells: usize| 2 * (cells..).take(1 << 20).find(is_fast).unwrap_or(cells);
        self.shape
            .iter()
            .map(|&cells| if self.is_free() { doubled(cells) } else { cells })
            .collect()
    }

    /// The map for a box with walls or periodic axes, whose transforms are `axes`.
    pub fn inverse(&self, axes: &[Axis], shift: f64) -> Result<InverseLaplacian> {
        let along = |(axis, &length): (&Axis, &f64)| {
            let step = length / axis.points as f64;
            let eigenvalue = |index| match (wavenumber(axis, index, length), self.stencil) {
                (k, Stencil::Spectral) => k * k,
                (k, Stencil::Differences) => (2.0 * (k * step / 2.0).sin() / step).powi(2),
            };
            memory::collected((0..axis.modes()).map(eigenvalue))
        };
        let eigenvalues = axes.iter().zip(&self.lengths).map(along).collect::<Result<_>>()?;
        let stretched = self.faces.as_ref().map(|(axis, faces)| self.finite_volumes(*axis, faces));
        Ok(InverseLaplacian::new(eigenvalues, stretched.transpose()?, shift))
    }

    fn finite_volumes(&self, axis: usize, faces: &[f64]) -> Result<StretchedAxis> {
        use Boundary::{Dirichlet, DirichletNeumann, NeumannDirichlet};
        let widths = memory::collected(faces.windows(2).map(|pair| pair[1] - pair[0]))?;
        let wall = |mixed: Boundary, width: f64| {
            if [Dirichlet, mixed].contains(&self.boundaries[axis]) { 2.0 / width } else { 0.0 }
        };
        let (low, high) =
            (wall(DirichletNeumann, widths[0]), wall(NeumannDirichlet, widths[widths.len() - 1]));
        let between = widths.windows(2).map(|pair| 2.0 / (pair[0] + pair[1]));
        let couplings = memory::collected([low].into_iter().chain(between).chain([high]))?;
        Ok(StretchedAxis { axis, widths, couplings })
    }

    /// The spectrum of the free-space Green's function in a rank's box, with parts of `part_bytes`.
    pub fn free_space_factors(
        &self,
        axes: &[Axis],
        shift: f64,
        MappedBox { layout, whole_axis }: &MappedBox,
        part_bytes: usize,
    ) -> Result<Factors> {
        let (mut region, order) = (*layout.region(), layout.order().iter().copied().collect());
        let mirrored_axis = whole_axis.filter(|&axis| !axes[axis].is_halved);
        mirrored_axis.iter().for_each(|&axis| {
            region.count[axis] = region.count[axis].min(axes[axis].points / 2 + 1)
        });
        let values = Buffer::for_plan(region.volume() * part_bytes)?;
        let mut rest = values.span();
        FreeSpace::new(axes, &self.lengths, shift)?.tabulate(&region, &order, |row| {
            // SAFETY: the buffer is new, and each row takes its own part.
            let bytes = unsafe { rest.take(row.len() * part_bytes).as_mut_slice() };
            match part_bytes {
                4 => cast_slice_mut(bytes)
                    .iter_mut()
                    .zip(row)
                    .for_each(|(to, &it): (&mut f32, _)| *to = it as f32),
                _ => cast_slice_mut(bytes).copy_from_slice(row),
            }
        })?;
        let patch = Patch::new(region, dense_strides(&region.count, &order));
        Ok(Factors { values, is_complex: false, patch, mirrored_axis })
    }
}
