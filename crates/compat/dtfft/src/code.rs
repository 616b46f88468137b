//! dtFFT's error codes, and how gridloom's errors become them.

use std::ffi::{CStr, c_int};
use std::io::{self, Write};

use gridloom::{Error, ErrorKind};

use crate::choices::c_enum;

pub type Result<T> = std::result::Result<T, Code>;

c_enum! {
    /// The header's `dtfft_error_t`. Programs may name any code, although some never arise here.
    Code {
        MpiFinalized = -1, c"MPI has not been initialized, or has been finalized";
        PlanNotCreated = 1, c"The plan has not been created, or has been destroyed";
        InvalidTransposeType = 2, c"The plan has no such transpose";
        InvalidNDimensions = 3, c"A plan has 2 or 3 dimensions";
        InvalidDimensionSize = 4, c"An axis is too short, or the array too large";
        InvalidCommType = 5, c"The communicator must be a plain or Cartesian intracommunicator";
        InvalidPrecision = 6, c"Unknown precision";
        InvalidEffort = 7, c"Unknown effort";
        InvalidExecutor = 8, c"Unknown executor";
        InvalidCommDims = 9, c"The Cartesian communicator has more dimensions than the plan";
        InvalidCommFastDim = 10, c"The Cartesian communicator splits the fastest axis";
        MissingR2rKinds = 11, c"A real-to-real plan with an executor needs kinds";
        InvalidR2rKinds = 12, c"Unknown real-to-real kind";
        R2cTransposePlan = 13, c"A real-to-complex plan needs an executor";
        InplaceTranspose = 14, c"This transpose needs two different arrays";
        InvalidAux = 15, c"aux must differ from the input and the output";
        InvalidLayout = 16, c"The plan has no such layout";
        InvalidUsage = 17, c"A null or misaligned pointer, an unfit array, ranks that disagree, or a failure printed to stderr";
        PlanIsCreated = 18, c"The plan has been created already";
        AllocFailed = 19, c"There is not enough memory";
        FreeFailed = 20, c"The memory is not from dtfft_mem_alloc, or has been freed";
        InvalidAllocBytes = 21, c"An allocation needs at least one byte";
        DlopenFailed = 22, c"A library cannot be loaded";
        DlsymFailed = 23, c"A library lacks a function";
        PencilArraysSizeMismatch = 25, c"A pencil's starts and counts differ in length";
        PencilArraysInvalidSizes = 26, c"A pencil has 2 or 3 dimensions";
        PencilInvalidCounts = 27, c"A pencil has a negative count";
        PencilInvalidStarts = 28, c"A pencil has a negative start";
        PencilShapeMismatch = 29, c"Pencils in one line of the grid differ in their cross-section";
        PencilOverlap = 30, c"Two pencils overlap";
        PencilNotContinuous = 31, c"The pencils leave a gap";
        PencilNotInitialized = 32, c"A pencil's ndims is not 2 or 3";
        InvalidMeasureWarmupIters = 33, c"n_measure_warmup_iters is negative";
        InvalidMeasureIters = 34, c"n_measure_iters is not positive";
        InvalidRequest = 35, c"The request is of another plan or operation, or has been ended";
        TransposeActive = 36, c"An exchange has been started and not ended";
        TransposeNotActive = 37, c"The transpose has not been started";
        InvalidReshapeType = 38, c"Unknown reshape";
        ReshapeActive = 39, c"A reshape has been started and not ended";
        ReshapeNotActive = 40, c"The reshape has not been started";
        InplaceReshape = 41, c"A reshape needs two different arrays";
        InvalidExecuteType = 43, c"Unknown direction";
        ReshapeNotSupported = 44, c"Only a plan made from bricks reshapes";
        R2cExecuteCalled = 45, c"A real-to-complex plan cannot execute without an executor";
        InvalidCartComm = 46, c"The Cartesian communicator does not suit the plan";
        InvalidTransposeMode = 47, c"Unknown transpose mode";
        InvalidAccessMode = 48, c"Unknown access mode";
        R2rFftNotSupported = 101, c"The executor has no real-to-real transforms";
        GpuInvalidStream = 201, c"The stream is not valid";
        InvalidBackend = 202, c"The backend is unknown, or cannot serve here";
        GpuNotSet = 203, c"The GPU, its driver or one of NVIDIA's libraries is missing or has failed";
        VkfftR2r2dPlan = 204, c"VkFFT cannot do this real-to-real transform";
        BackendsDisabled = 205, c"Every backend that tuning could pick is disabled";
        NotDevicePtr = 300, c"The array is not in the memory of the plan's GPU";
        NotNvshmemPtr = 301, c"The array is not in NVSHMEM's memory";
        InvalidPlatform = 400, c"Unknown platform";
        InvalidPlatformExecutor = 401, c"The executor is for the other platform";
        InvalidPlatformBackend = 402, c"The backend needs the CUDA platform";
        CompressionCudaNotSupported = 500, c"This compression does not work with CUDA";
        CompressionInvalidRate = 501, c"The rate of compression is not positive";
        CompressionInvalidPrecision = 502, c"The precision of compression is not positive";
        CompressionInvalidTolerance = 503, c"The tolerance of compression is not positive";
        CompressionInvalidMode = 504, c"Unknown mode of compression";
        CompressionInvalidLibrary = 505, c"Unknown library of compression";
        CompressionNotUsed = 506, c"The plan does not compress";
    }
}

impl Code {
    pub fn describe(code: c_int) -> &'static CStr {
        if code == 0 { c"Success" } else { Code::from_c(code).map_or(c"Unknown error", Code::text) }
    }

    /// Converts an error of gridloom, and prints its cause, which a code cannot carry. An invalid
    /// argument becomes `refused`.
    pub fn of(error: Error, refused: Code) -> Code {
        warn(&error.to_string());
        match error.kind() {
            ErrorKind::InvalidArgument => refused,
            ErrorKind::Resources => Code::AllocFailed,
            ErrorKind::Cuda => Code::GpuNotSet,
            _ => Code::InvalidUsage,
        }
    }
}

impl From<Error> for Code {
    fn from(error: Error) -> Code {
        Code::of(error, Code::InvalidUsage)
    }
}

pub fn require(holds: bool, otherwise: Code) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Prints a line to stderr in one write, so that the lines of several ranks do not mix.
pub fn warn(message: &str) {
    let _ = io::stderr().write_all(format!("gridloom: {message}\n").as_bytes());
}
