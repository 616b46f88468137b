//! The arguments of a new plan, checked in dtFFT's order and agreed on by all ranks.

use std::array;
use std::ffi::c_int;

use gridloom::{Communicator, Kind};

use crate::address::Address;
use crate::agreement::on_all_ranks;
use crate::boxes::{Region, tiled_shape};
use crate::choices::{Effort, Executor, Family, Precision, kind_from_c};
use crate::code::{Code, Result, require};
use crate::config::{CBool, Config};
use crate::decomposition::Decomposition;
use crate::environment::overridden;
use crate::grid::GridRules;
use crate::options::ExchangeOptions;
use crate::route::Operation;

/// The size of the widest element, a complex double.
const WIDEST_BYTES: usize = 16;

/// The header's `gridloom_dtfft_comm_t`: a communicator, and the functions of the program's MPI.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MpiComm {
    pub handle: usize,
    /// The dimensions of a Cartesian topology. It is 0 with no topology, and -1 with another kind.
    pub ndims: c_int,
    pub dims: [c_int; 3],
    pub dims_create: extern "C" fn(c_int, c_int, &mut [c_int; 2]) -> c_int,
    pub finalized: extern "C" fn(&mut c_int) -> c_int,
}

impl MpiComm {
    pub fn require_running(&self) -> Result<()> {
        let mut is_finalized = 0;
        (self.finalized)(&mut is_finalized);
        require(is_finalized == 0, Code::MpiFinalized)
    }

    fn factors(&self, ranks: usize) -> [usize; 2] {
        let mut factors = [0; 2];
        (self.dims_create)(ranks as c_int, 2, &mut factors);
        factors.map(|factor| factor as usize)
    }

    /// Returns the process grid P1 × P2, if the communicator is Cartesian.
    fn grid(&self, ndims: usize) -> Result<Option<[usize; 2]>> {
        let (own, [first, second, third]) = (self.ndims as usize, self.dims.map(|n| n as usize));
        require(own <= ndims, Code::InvalidCommDims)?;
        require(own < ndims || first == 1, Code::InvalidCommFastDim)?;
        Ok(match (own, ndims) {
            (0, _) => None,
            (1, 3) => Some([1, first]),
            _ if own < ndims => Some([first, second]),
            _ => Some([second, third]),
        })
    }
}

/// The whole array's shape, or this rank's own box. Unused axes have one point.
#[derive(Clone, Copy)]
pub enum Extent {
    Whole([i32; 3]),
    Own { starts: [i32; 3], counts: [i32; 3] },
}

/// The arguments of a new plan, before they are checked.
pub struct RawArguments {
    pub family: Family,
    pub ndims: usize,
    pub extent: Extent,
    pub kinds: Option<Vec<c_int>>,
    pub precision: c_int,
    pub effort: c_int,
    pub executor: c_int,
}

/// The checked arguments of a plan, which all ranks have in common.
#[derive(Debug)]
pub struct PlanArguments {
    pub family: Family,
    pub precision: Precision,
    pub executor: Executor,
    pub kinds: Vec<Kind>,
    pub transposes: ExchangeOptions,
    pub reshapes: ExchangeOptions,
}

impl PlanArguments {
    pub fn exchange_options(&self, operation: Operation) -> &ExchangeOptions {
        match operation {
            Operation::Transpose => &self.transposes,
            Operation::Reshape => &self.reshapes,
        }
    }
}

/// Everything that a plan is made from.
pub struct PlanSpec {
    pub arguments: PlanArguments,
    pub config: Config,
    pub boxes: Decomposition,
    /// What `dtfft_get_dims` gives.
    pub dims: Vec<i32>,
}

/// Checks the arguments and works out the boxes. Every rank gets the same error code, even if only
/// one has a wrong argument. Collective.
pub fn agree(given: Result<RawArguments>, mpi: &MpiComm, comm: &Communicator) -> Result<PlanSpec> {
    let config = overridden(Config::current(), comm.rank() == 0);
    let checked = given.and_then(|given| Ok((given.check(mpi, &config)?, given)));
    let common = checked.as_ref().ok().map(|(arguments, given)| {
        let PlanArguments { family, precision, executor, kinds, .. } = arguments;
        let shape = if let Extent::Whole(shape) = given.extent { Some(shape) } else { None };
        // A rank's stream and log are its own.
        let config = Config { stream: Address::NULL, enable_log: CBool::OFF, ..config };
        format!("{:?}", (family, precision, given.effort, executor, kinds, shape, config))
    });
    let what = "a plan's arguments or configuration";
    let (arguments, RawArguments { ndims, extent, .. }) =
        on_all_ranks(checked, what, common, comm)?;

    let factors = |count| mpi.factors(count);
    let rules = |shape: [usize; 3]| {
        let bytes = shape.into_iter().try_fold(WIDEST_BYTES, usize::checked_mul);
        let is_too_short = |(&kind, len): (&Kind, usize)| kind == Kind::Dct1 && len < 2;
        let is_valid = bytes.is_some() && !arguments.kinds.iter().zip(shape).any(is_too_short);
        require(is_valid, Code::InvalidDimensionSize).map(|()| GridRules {
            ndims,
            shape,
            halves_x: arguments.family == Family::R2c,
            allows_z_slab: config.enable_z_slab.is_on(),
            allows_y_slab: config.enable_y_slab.is_on(),
            reshapes_output: config.enable_fourier_reshape.is_on(),
            is_on_gpu: config.is_on_gpu(),
            factors: &factors,
        })
    };
    let (boxes, reported) = match extent {
        Extent::Whole(shape) => {
            let rules = rules(shape.map(|len| len as usize))?;
            let boxes = Decomposition::even(&rules, mpi.grid(ndims)?, comm.size(), comm.rank());
            // dtFFT reports the halved shape here, but not for a plan made from boxes.
            let reported = boxes.first_pencil();
            (boxes, reported)
        }
        Extent::Own { starts, counts } => {
            let region = |[starts, counts]: [[i32; 3]; 2]| -> Region {
                array::from_fn(|axis| starts[axis] as usize..(starts[axis] + counts[axis]) as usize)
            };
            let all: Vec<_> = comm.all_gather([starts, counts])?.into_iter().map(region).collect();
            let shape = on_all_ranks(tiled_shape(&all, comm.rank(), ndims), what, (), comm)?;
            let boxes = Decomposition::from_boxes(&rules(shape)?, &all, comm.rank());
            let reported = boxes.input();
            (boxes, reported)
        }
    };
    let dims = boxes.shape(reported).iter().map(|&len| len as i32).collect();
    Ok(PlanSpec { arguments, config, boxes, dims })
}

impl RawArguments {
    fn check(&self, mpi: &MpiComm, config: &Config) -> Result<PlanArguments> {
        if let Extent::Whole(shape) = self.extent {
            require(shape.iter().all(|&len| len > 0), Code::InvalidDimensionSize)?;
        }
        require(mpi.ndims >= 0, Code::InvalidCommType)?;
        let precision = Precision::from_c(self.precision).ok_or(Code::InvalidPrecision)?;
        let effort = Effort::from_c(self.effort).ok_or(Code::InvalidEffort)?;
        let executor = Executor::from_c(self.executor).ok_or(Code::InvalidExecutor)?;
        let is_for_gpu = matches!(executor, Executor::Cufft | Executor::Vkfft);
        let suits = executor == Executor::None || is_for_gpu == config.is_on_gpu();
        require(suits, Code::InvalidPlatformExecutor)?;
        if let Extent::Own { starts, counts } = self.extent {
            require(starts.iter().all(|&start| start >= 0), Code::PencilInvalidStarts)?;
            let fits = |axis: usize| counts[axis] >= 0 && counts[axis] <= i32::MAX - starts[axis];
            require((0..3).all(fits), Code::PencilInvalidCounts)?;
        }
        let kinds = if self.family == Family::R2r && executor != Executor::None {
            let kinds = self.kinds.as_ref().ok_or(Code::MissingR2rKinds)?.iter().copied();
            kinds.map(kind_from_c).collect::<Option<_>>().ok_or(Code::InvalidR2rKinds)?
        } else {
            vec![Kind::Fft; self.ndims]
        };
        Ok(PlanArguments {
            family: self.family,
            precision,
            executor,
            kinds,
            transposes: ExchangeOptions::new(Operation::Transpose, config, effort)?,
            reshapes: ExchangeOptions::new(Operation::Reshape, config, effort)?,
        })
    }
}
