//! The arguments of one of FFTW's MPI planners, and what gridloom makes of them.

use std::ffi::{c_int, c_uint};
use std::fmt;

use gridloom::untyped::Action;
use gridloom::{Dtype, Kind};

use crate::blocks::block_length;
use crate::spec::{Operation, Slabs, Spec};

const SCRAMBLED: c_uint = 1 << 27 | 1 << 28;
const TRANSPOSED_IN: c_uint = 1 << 29;
const TRANSPOSED_OUT: c_uint = 1 << 30;
/// The flags that decide where the data lies. The others concern only FFTW's algorithms: gridloom needs no
/// wisdom and no alignment, keeps the input, and leaves the arrays alone while it plans.
pub const LAYOUT_FLAGS: c_uint = SCRAMBLED | TRANSPOSED_IN | TRANSPOSED_OUT;

/// The values of `fftw_r2r_kind` from `FFTW_REDFT00` on. Those below are the halfcomplex and Hartley kinds.
const FIRST_KIND: c_int = 3;
const KINDS: [Kind; 8] = {
    use Kind::*;
    [Dct1, Dct3, Dct2, Dct4, Dst1, Dst3, Dst2, Dst4]
};
/// gridloom takes 8 axes, of which interleaved fields are one.
const MOST_AXES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Precision {
    Single,
    Double,
    Long,
}

impl Precision {
    /// What the names of FFTW's functions begin with.
    pub fn prefix(self) -> &'static str {
        match self {
            Precision::Single => "fftwf",
            Precision::Double => "fftw",
            Precision::Long => "fftwl",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transform<'a> {
    Complex { sign: c_int },
    RealToComplex,
    ComplexToReal,
    RealToReal { kinds: &'a [c_int] },
    Transpose,
}

impl Transform<'_> {
    /// What FFTW's planners call the transform.
    pub fn name(self) -> &'static str {
        match self {
            Transform::Complex { .. } => "dft",
            Transform::RealToComplex => "dft_r2c",
            Transform::ComplexToReal => "dft_c2r",
            Transform::RealToReal { .. } => "r2r",
            Transform::Transpose => "transpose",
        }
    }
}

/// What all ranks must give a planner alike.
#[derive(Clone, Copy, Hash)]
pub struct Problem<'a> {
    pub precision: Precision,
    pub transform: Transform<'a>,
    pub shape: &'a [isize],
    /// FFTW's `howmany`.
    pub fields: isize,
    /// The length of the blocks of the input's split axis, and of the output's.
    pub blocks: [isize; 2],
    pub layout_flags: c_uint,
}

/// Why a problem is left to FFTW.
pub type Reason = &'static str;

fn require(condition: bool, reason: Reason) -> Result<(), Reason> {
    condition.then_some(()).ok_or(reason)
}

impl Problem<'_> {
    /// The gridloom plan that does this on `ranks`, and the direction in which it must run. A transform and
    /// its inverse get the same plan.
    pub fn translate(&self, ranks: usize, is_in_place: bool) -> Result<(Spec, Action), Reason> {
        let dtype = match self.precision {
            Precision::Single => Dtype::Float32,
            Precision::Double => Dtype::Float64,
            Precision::Long => return Err("gridloom has no long double"),
        };
        let is_valid = self.shape.iter().chain([&self.fields]).all(|&length| length > 0);
        require(is_valid && !self.shape.is_empty(), "a size is not positive")?;
        let (shape, fields) = (self.shape.iter().map(|&n| n as usize), self.fields as usize);
        let shape: Vec<_> = shape.collect();
        require(shape.len() + usize::from(fields > 1) <= MOST_AXES, "it has too many axes")?;
        let long_axes = shape.iter().filter(|&&points| points > 1).count();
        require(
            self.transform == Transform::Transpose
                || (shape.len() > 1 && (long_axes > 1 || ranks == 1)),
            "it is a 1-d transform, and gridloom never splits a line among ranks",
        )?;
        require(self.layout_flags & SCRAMBLED == 0, "only FFTW knows its scrambled order")?;

        let is_transposed = [TRANSPOSED_IN, TRANSPOSED_OUT].map(|it| self.layout_flags & it != 0);
        let (operation, is_backward) = self.operation(&shape, is_transposed, is_in_place)?;
        let slabs = |side: usize| {
            // The flags of a transpose change only the order within each rank's block.
            let axis = match self.transform {
                Transform::Transpose => side,
                _ => usize::from(is_transposed[side]),
            };
            let is_swapped =
                is_transposed[side] != (self.transform == Transform::Transpose && side == 1);
            let is_halved = operation == Operation::RealFft && axis + 1 == shape.len();
            let points = if is_halved { shape[axis] / 2 + 1 } else { shape[axis] };
            let given = usize::try_from(self.blocks[side]).or(Err("a block is negative"))?;
            let block = block_length(given, points, ranks).min(points);
            require(block.saturating_mul(ranks) >= points, "its blocks do not cover the array")?;
            Ok(Slabs { axis, block, is_swapped })
        };
        let (input, output) = (slabs(0)?, slabs(1)?);
        let (sides, action) = match is_backward {
            true => ([output, input], Action::Backward),
            false => ([input, output], Action::Forward),
        };
        Ok((Spec { dtype, operation, shape, fields, sides }, action))
    }

    /// The operation, and whether it runs backward.
    fn operation(
        &self,
        shape: &[usize],
        is_transposed: [bool; 2],
        is_in_place: bool,
    ) -> Result<(Operation, bool), Reason> {
        Ok(match self.transform {
            Transform::Complex { sign } => {
                require(sign.unsigned_abs() == 1, "its sign is neither -1 nor 1")?;
                require(
                    is_transposed == [false; 2] || !shape[..2].contains(&1),
                    "FFTW has an undocumented layout where a transposed axis has one point",
                )?;
                (Operation::ComplexFft, sign > 0)
            }
            Transform::RealToComplex | Transform::ComplexToReal => {
                let is_backward = self.transform == Transform::ComplexToReal;
                require(!is_transposed[usize::from(is_backward)], "its real array is transposed")?;
                (Operation::RealFft, is_backward)
            }
            Transform::RealToReal { kinds } => {
                let kind = |(&code, &points): (&c_int, &usize)| {
                    require(code >= FIRST_KIND, "gridloom has no halfcomplex or Hartley kinds")?;
                    let kind =
                        *KINDS.get((code - FIRST_KIND) as usize).ok_or("a kind is unknown")?;
                    require(kind != Kind::Dct1 || points > 1, "REDFT00 needs two points")?;
                    Ok(kind)
                };
                let kinds = kinds.iter().zip(shape).map(kind).collect::<Result<_, Reason>>()?;
                (Operation::CosinesAndSines(kinds), false)
            }
            Transform::Transpose => (Operation::Transpose { is_in_place }, false),
        })
    }
}

/// The problem in FFTW's words, such as `fftwf_mpi_plan_dft_r2c of 8x8, howmany 3`.
impl fmt::Display for Problem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let planner = self.transform.name();
        let shape: Vec<_> = self.shape.iter().map(isize::to_string).collect();
        write!(f, "{}_mpi_plan_{planner} of {}", self.precision.prefix(), shape.join("x"))?;
        if self.fields != 1 {
            write!(f, ", howmany {}", self.fields)?;
        }
        Ok(())
    }
}
