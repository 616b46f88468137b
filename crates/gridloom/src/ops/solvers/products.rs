//! Backward transform, sums of pairwise products, and forward transform.

use std::marker::PhantomData;

use gridloom_kernels::map::{Function, Term};

use super::plan::{AgreedTrip, MapPlan, several_fields};
use crate::error::require;
use crate::layout::{Index, comparable};
use crate::ops::common::printed_as;
use crate::ops::fft::FftPlan;
use crate::{Complex64, Direction, Fft, Result, Sample};

/// A plan that takes spectra of `T` to the spectra of sums of their fields' pairwise products.
///
/// The plan takes its shape, layouts, kinds, padding, norm and options from an [`Fft`], which it does not
/// need afterwards. With a padded FFT it dealiases, and on the host it never stores the padded fields.
///
/// ```
/// use gridloom::{Complex64, Fft, Norm, Products};
///
/// let fft = Fft::<f64>::builder(&[8]).padded(&[12]).norm(Norm::Forward).build()?;
/// let mut square = Products::new(&fft, 1, &[[(1.0, 0, 0)]])?;
/// // The square of 2 cos 3x is 2 + 2 cos 6x, whose second term lies beyond the modes that are kept.
/// let mut modes = [0.0, 0.0, 0.0, 1.0, 0.0].map(Complex64::from);
/// square.apply_in_place(&mut modes)?;
/// assert!((modes[0] - 2.0).norm() < 1e-15 && modes[2].norm() < 1e-15);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Products<T: Sample> {
    inner: MapPlan,
    sample: PhantomData<T>,
}

impl<T: Sample> Products<T> {
    /// Makes the plan for so many `inputs`. Each row gives one output, and each of its terms (c, i, j)
    /// adds c times the fields i and j. Collective: it fails on all ranks or on none.
    pub fn new<Field: Sample, C: Copy + Into<Complex64>>(
        fft: &Fft<Field, T>,
        inputs: usize,
        rows: &[impl AsRef<[(C, usize, usize)]>],
    ) -> Result<Self> {
        let term = |&(c, i, j): &(C, usize, usize)| Term { coefficient: c.into(), fields: [i, j] };
        let rows = rows.iter().map(|row| row.as_ref().iter().map(term).collect()).collect();
        Ok(Products { inner: products(&fft.inner, inputs, rows)?, sample: PhantomData })
    }

    several_fields!();
}

printed_as!([T: Sample] Products<T>);

/// Makes the plan. Collective.
pub(crate) fn products(fft: &FftPlan, inputs: usize, rows: Vec<Vec<Term>>) -> Result<MapPlan> {
    let listed = comparable(|| {
        let row =
            |terms: &Vec<Term>| format!("[{}]", Vec::from_iter(terms.iter().map(text)).join(", "));
        [("the list of terms", Vec::from_iter(rows.iter().map(row)).join(", "))]
    });
    let (trip, fields) = (fft.round_trip(Direction::Backward, false), [inputs, rows.len()]);
    let trip = AgreedTrip::of_fft(fft, trip, "a sum of products", fields, &listed)?;
    for term in rows.iter().flatten() {
        let Term { coefficient, fields } = term;
        require!(
            fields.iter().all(|&field| field < inputs),
            "the term {} names no field, since the inputs are {:?} to {:?}",
            text(term),
            Index(0),
            Index(inputs - 1)
        );
        require!(
            trip.trip.dtypes()[1].is_complex() || coefficient.im == 0.0,
            "the term {} is complex, but the fields are real",
            text(term)
        );
    }
    let map = trip.map(Function::Products(rows));
    trip.like(fft, &|_| Ok(map.clone()))
}

fn text(&Term { coefficient, fields: [i, j] }: &Term) -> String {
    let c =
        if coefficient.im == 0.0 { coefficient.re.to_string() } else { coefficient.to_string() };
    format!("({c}, {:?}, {:?})", Index(i), Index(j))
}
