//! The header's `dtfft_config_t`, and the configuration that new plans get.

use std::ffi::c_int;

use gridloom::Compression;
use parking_lot::Mutex;

use crate::address::Address;
use crate::backend::Backend;
use crate::choices::{AccessMode, CompressionMode, Platform, TransposeMode};
use crate::code::{Code, Result, require};

/// The header's `DTFFT_COMPRESSION_LIB_ZFP`.
const ZFP: c_int = 11;
/// More bits than this change nothing in zfp.
const MAX_BITS: u32 = 64;

static CURRENT: Mutex<Config> = Mutex::new(Config::DEFAULT);

/// C's `bool`. In a structure that was never filled in, it may hold any byte.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct CBool(u8);

impl CBool {
    pub const OFF: CBool = CBool(0);
    pub const ON: CBool = CBool(1);

    pub fn is_on(self) -> bool {
        self.0 != 0
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Config {
    pub enable_log: CBool,
    pub enable_z_slab: CBool,
    pub enable_y_slab: CBool,
    pub enable_datatype_backend: CBool,
    pub enable_mpi_backends: CBool,
    pub enable_pipelined_backends: CBool,
    pub enable_rma_backends: CBool,
    pub enable_fused_backends: CBool,
    pub enable_nccl_backends: CBool,
    pub enable_nvshmem_backends: CBool,
    pub enable_compressed_backends: CBool,
    pub enable_kernel_autotune: CBool,
    pub enable_fourier_reshape: CBool,
    pub n_measure_warmup_iters: i32,
    pub n_measure_iters: i32,
    pub platform: c_int,
    pub stream: Address,
    pub backend: c_int,
    pub reshape_backend: c_int,
    pub transpose_mode: c_int,
    pub access_mode: c_int,
    pub compression_config_transpose: CompressionConfig,
    pub compression_config_reshape: CompressionConfig,
}

impl Config {
    pub const DEFAULT: Config = Config {
        enable_log: CBool::OFF,
        enable_z_slab: CBool::ON,
        enable_y_slab: CBool::OFF,
        enable_datatype_backend: CBool::ON,
        enable_mpi_backends: CBool::OFF,
        enable_pipelined_backends: CBool::ON,
        enable_rma_backends: CBool::ON,
        enable_fused_backends: CBool::ON,
        enable_nccl_backends: CBool::ON,
        enable_nvshmem_backends: CBool::ON,
        enable_compressed_backends: CBool::OFF,
        enable_kernel_autotune: CBool::OFF,
        enable_fourier_reshape: CBool::OFF,
        n_measure_warmup_iters: 2,
        n_measure_iters: 5,
        platform: Platform::Host as c_int,
        stream: Address::NULL,
        // dtFFT's default is `Datatype`, which could not be told from a program's own choice of it.
        backend: Backend::None as c_int,
        reshape_backend: Backend::None as c_int,
        transpose_mode: TransposeMode::Pack as c_int,
        access_mode: AccessMode::Write as c_int,
        compression_config_transpose: CompressionConfig::LOSSLESS,
        compression_config_reshape: CompressionConfig::LOSSLESS,
    };

    pub fn current() -> Config {
        *CURRENT.lock()
    }

    /// Checks the configuration, and gives it to the plans that are made from now on.
    pub fn make_current(self) -> Result<()> {
        require(self.n_measure_warmup_iters >= 0, Code::InvalidMeasureWarmupIters)?;
        require(self.n_measure_iters > 0, Code::InvalidMeasureIters)?;
        Platform::from_c(self.platform).ok_or(Code::InvalidPlatform)?;
        Backend::from_c(self.backend).ok_or(Code::InvalidBackend)?;
        Backend::from_c(self.reshape_backend).ok_or(Code::InvalidBackend)?;
        TransposeMode::from_c(self.transpose_mode).ok_or(Code::InvalidTransposeMode)?;
        AccessMode::from_c(self.access_mode).ok_or(Code::InvalidAccessMode)?;
        self.compression_config_transpose.checked()?;
        self.compression_config_reshape.checked()?;
        *CURRENT.lock() = self;
        Ok(())
    }

    pub fn is_on_gpu(&self) -> bool {
        self.platform == Platform::Cuda as c_int
    }
}

/// The header's `dtfft_compression_config_t`.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct CompressionConfig {
    compression_lib: c_int,
    compression_mode: c_int,
    rate: f64,
    precision: i32,
    tolerance: f64,
}

impl CompressionConfig {
    const LOSSLESS: CompressionConfig = CompressionConfig {
        compression_lib: ZFP,
        compression_mode: CompressionMode::Lossless as c_int,
        rate: -1.0,
        precision: -1,
        tolerance: -1.0,
    };

    pub fn checked(&self) -> Result<Compression> {
        let &CompressionConfig { compression_lib, compression_mode, rate, precision, tolerance } =
            self;
        require(compression_lib == ZFP, Code::CompressionInvalidLibrary)?;
        Ok(match CompressionMode::from_c(compression_mode).ok_or(Code::CompressionInvalidMode)? {
            CompressionMode::Lossless => Compression::Lossless,
            CompressionMode::FixedRate => {
                require(rate > 0.0, Code::CompressionInvalidRate)?;
                Compression::Rate(rate.clamp(1.0, MAX_BITS.into()))
            }
            CompressionMode::FixedPrecision => {
                require(precision > 0, Code::CompressionInvalidPrecision)?;
                Compression::Precision(precision.unsigned_abs().min(MAX_BITS))
            }
            CompressionMode::FixedAccuracy => {
                let is_valid = tolerance > 0.0 && tolerance.is_finite();
                require(is_valid, Code::CompressionInvalidTolerance)?;
                Compression::Accuracy(tolerance)
            }
        })
    }
}
