//! Sums of a spectrum's energy over shells of equal |k|.

use bytemuck::Pod;

use super::{Fft, FftPlan, checked_lengths, wavenumber};
use crate::comm::omitted_communicator;
use crate::error::require;
use crate::layout::{ByAxis, comparable};
use crate::{Communicator, Dtype, Layout, Result, Sample, memory};

/// The number of shells that any spectrum may have. A larger one may have as many as its axes have modes.
const MOST_SHELLS: usize = 1 << 20;

impl<T: Sample, S: Sample> Fft<T, S> {
    /// Returns, for each shell s from 0 on, the sum of weight · Re(conj(a) b) over the modes on all ranks whose
    /// |k| / `width` is nearest to s. With one spectrum as both `a` and `b`, that is its power spectrum.
    ///
    /// The arrays may hold several fields, which are summed too. `lengths` are those of
    /// [`wavenumbers`](Self::wavenumbers), and the default `width` is the widest step between an axis's
    /// wavenumbers. Collective.
    ///
    /// ```
    /// let mut fft = gridloom::Fft::<f64>::builder(&[4]).norm(gridloom::Norm::Forward).build()?;
    /// let mut spectrum = fft.allocate_output()?;
    /// fft.forward(&[5.0, 3.0, 1.0, 3.0], &mut spectrum)?; // 3 + 2 cos x
    /// assert_eq!(fft.shell_sums(&spectrum, &spectrum, None, None)?, [9.0, 2.0, 0.0]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn shell_sums(
        &self,
        a: &[S],
        b: &[S],
        lengths: Option<&[f64]>,
        width: Option<f64>,
    ) -> Result<Vec<f64>> {
        let pair = [a, b].map(bytemuck::cast_slice);
        self.inner.shell_sums(Ok((vec![pair], lengths, width)))
    }
}

/// The bytes of pairs of spectra, the box's lengths, and a shell's width.
pub(crate) type ShellArguments<'a> = (Vec<[&'a [u8]; 2]>, Option<&'a [f64]>, Option<f64>);

struct Shells {
    lengths: Vec<f64>,
    width: f64,
    count: usize,
}

impl Shells {
    fn holding(&self, squared_wavenumber: f64) -> usize {
        (squared_wavenumber.sqrt() / self.width + 0.5) as usize
    }
}

impl FftPlan {
    /// The length of the list that [`Fft::shell_sums`] returns.
    pub fn shell_count(&self, lengths: Option<&[f64]>, width: Option<f64>) -> Result<usize> {
        Ok(self.shells(lengths, width)?.count)
    }

    fn shells(&self, lengths: Option<&[f64]>, width: Option<f64>) -> Result<Shells> {
        let shape = self.output().shape();
        let lengths = checked_lengths(lengths, shape.len())?;
        let k = |axis: usize, index| {
            wavenumber(&self.planner.problem.axes()[axis], index, lengths[axis])
        };
        let long_axes = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let widest = long_axes.map(|axis| (k(axis, 1) - k(axis, 0)).abs()).fold(0.0, f64::max);
        let width = width.unwrap_or(if widest > 0.0 { widest } else { 1.0 });
        require!(width > 0.0 && width.is_finite(), "width must be a positive number, not {width}");
        // An axis has its highest wavenumber in the middle or at the end.
        let highest =
            |axis: usize| [shape[axis] / 2, shape[axis] - 1].map(|index| k(axis, index).powi(2));
        let corner = (0..shape.len()).map(highest).map(|[middle, end]| middle.max(end)).sum();
        let mut shells = Shells { lengths, width, count: 0 };
        shells.count = shells.holding(corner).saturating_add(1);
        let most = MOST_SHELLS.max(shape.iter().sum());
        require!(shells.count <= most, "a width of {width:?} gives more than {most} shells");
        Ok(shells)
    }

    fn comm(&self) -> Communicator {
        self.common.comm.clone().unwrap_or_else(omitted_communicator)
    }

    /// See [`Fft::shell_sums`]. An error in `given` is returned on all ranks.
    pub(crate) fn shell_sums(&self, given: Result<ShellArguments>) -> Result<Vec<f64>> {
        let comm = self.comm();
        comm.while_doing("is summing shells", || {
            let own = given.and_then(|(pairs, lengths, width)| {
                let shells = self.shells(lengths, width)?;
                Ok((self.own_shell_sums(&pairs, &shells)?, shells))
            });
            let (mut sums, Shells { lengths, width, .. }) = comm.agree(own)?;
            comm.require_same(&comparable(|| {
                [
                    ("the plan for the shells", self.number.to_string()),
                    ("lengths", format!("{:?}", ByAxis(&lengths))),
                    ("width", width.to_string()),
                ]
            }))?;
            comm.sum(&mut sums).map(|()| sums)
        })
    }

    fn own_shell_sums(&self, pairs: &[[&[u8]; 2]], shells: &Shells) -> Result<Vec<f64>> {
        let (problem, layout) = (&self.planner.problem, self.output());
        let (dtype, each) = (problem.dtype_of(&problem.spectrum()), layout.len());
        let mut squares = self.wavenumbers(Some(&shells.lengths))?;
        squares.iter_mut().flatten().for_each(|k| *k *= *k);
        let modes = Modes { layout, squares, weights: self.try_weights()?, shells };
        let mut sums = memory::zeros(shells.count)?;
        for pair in pairs {
            let [len, other] = pair.map(|bytes| bytes.len() / dtype.size());
            require!(len == other, "the spectra have {len} and {other} elements");
            if len < each || !len.is_multiple_of(each) {
                layout.check_len("the spectrum", len)?;
            }
            for field in 0..len.checked_div(each).unwrap_or(0) {
                let pair = pair.map(|bytes| &bytes[field * each * dtype.size()..]);
                match dtype {
                    Dtype::Float32 => modes.add::<f32, 1>(pair, &mut sums),
                    Dtype::Float64 => modes.add::<f64, 1>(pair, &mut sums),
                    Dtype::Complex64 => modes.add::<f32, 2>(pair, &mut sums),
                    _ => modes.add::<f64, 2>(pair, &mut sums),
                }
            }
        }
        Ok(sums)
    }
}

/// This rank's modes, with the squared wavenumbers and the weights along each axis.
struct Modes<'a> {
    layout: &'a Layout,
    squares: Vec<Vec<f64>>,
    weights: Vec<Vec<f64>>,
    shells: &'a Shells,
}

impl Modes<'_> {
    /// Adds the products of the field at the start of both arrays, whose values have so many `PARTS`.
    fn add<R: Pod + Into<f64>, const PARTS: usize>(&self, pair: [&[u8]; 2], sums: &mut [f64]) {
        let Modes { layout, squares, weights, shells } = self;
        let [a, b] = pair.map(|bytes| bytemuck::cast_slice::<u8, R>(bytes).as_chunks::<PARTS>().0);
        let (&along, slower) = layout.order().split_last().expect("a layout has an axis");
        let (count, last) = (layout.count(), sums.len() - 1);
        for mut line in 0..slower.iter().map(|&axis| count[axis]).product() {
            let (mut first, mut square, mut weight) = (layout.offset(), 0.0, 1.0);
            for &axis in slower.iter().rev() {
                let index = line % count[axis];
                line /= count[axis];
                first += index * layout.strides()[axis];
                (square, weight) = (square + squares[axis][index], weight * weights[axis][index]);
            }
            for index in 0..count[along] {
                let parts = a[first + index].iter().zip(&b[first + index]);
                let product: f64 = parts.map(|(&a, &b)| a.into() * b.into()).sum();
                // Rounding may take the corner a shell further than its squares did in another order.
                let shell = shells.holding(square + squares[along][index]).min(last);
                sums[shell] += weight * weights[along][index] * product;
            }
        }
    }
}
