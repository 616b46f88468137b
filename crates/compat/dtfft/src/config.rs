//! The header's `dtfft_config_t`, and the one that holds for new plans.

use std::ffi::c_int;

use gridloom::Compression;
use parking_lot::Mutex;

use crate::backend::Backend;
use crate::choices::{AccessMode, CompressionMode, Platform, TransposeMode};
use crate::code::{Code, Result, require};

const ZFP: c_int = 11;
/// More bits than this change nothing in zfp.
const MOST_BITS: u32 = 64;

static CURRENT: Mutex<Config> = Mutex::new(Config::DEFAULT);

/// C's `bool`. In a structure that was never filled in, it may hold any byte.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Switch(u8);

impl Switch {
    pub const OFF: Switch = Switch(0);
    pub const ON: Switch = Switch(1);

    pub fn is_on(self) -> bool {
        self.0 != 0
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Config {
    pub log: Switch,
    pub z_slab: Switch,
    pub y_slab: Switch,
    pub datatype_backend: Switch,
    pub mpi_backends: Switch,
    pub pipelined_backends: Switch,
    pub rma_backends: Switch,
    pub fused_backends: Switch,
    pub nccl_backends: Switch,
    pub nvshmem_backends: Switch,
    pub compressed_backends: Switch,
    pub kernel_autotune: Switch,
    pub fourier_reshape: Switch,
    pub warmup_iters: i32,
    pub measure_iters: i32,
    pub platform: c_int,
    pub stream: usize,
    pub backend: c_int,
    pub reshape_backend: c_int,
    pub transpose_mode: c_int,
    pub access_mode: c_int,
    pub transpose_compression: CompressionConfig,
    pub reshape_compression: CompressionConfig,
}

impl Config {
    pub const DEFAULT: Config = Config {
        log: Switch::OFF,
        z_slab: Switch::ON,
        y_slab: Switch::OFF,
        datatype_backend: Switch::ON,
        mpi_backends: Switch::OFF,
        pipelined_backends: Switch::ON,
        rma_backends: Switch::ON,
        fused_backends: Switch::ON,
        nccl_backends: Switch::ON,
        nvshmem_backends: Switch::ON,
        compressed_backends: Switch::OFF,
        kernel_autotune: Switch::OFF,
        fourier_reshape: Switch::OFF,
        warmup_iters: 2,
        measure_iters: 5,
        platform: Platform::Host as c_int,
        stream: 0,
        backend: Backend::Datatype as c_int,
        reshape_backend: Backend::Datatype as c_int,
        transpose_mode: TransposeMode::Pack as c_int,
        access_mode: AccessMode::Write as c_int,
        transpose_compression: CompressionConfig::LOSSLESS,
        reshape_compression: CompressionConfig::LOSSLESS,
    };

    pub fn current() -> Config {
        *CURRENT.lock()
    }

    pub fn make_current(self) -> Result<()> {
        require(self.warmup_iters >= 0, Code::InvalidMeasureWarmupIters)?;
        require(self.measure_iters > 0, Code::InvalidMeasureIters)?;
        Platform::from_c(self.platform).ok_or(Code::InvalidPlatform)?;
        Backend::from_c(self.backend).ok_or(Code::InvalidBackend)?;
        Backend::from_c(self.reshape_backend).ok_or(Code::InvalidBackend)?;
        TransposeMode::from_c(self.transpose_mode).ok_or(Code::InvalidTransposeMode)?;
        AccessMode::from_c(self.access_mode).ok_or(Code::InvalidAccessMode)?;
        self.transpose_compression.checked()?;
        self.reshape_compression.checked()?;
        *CURRENT.lock() = self;
        Ok(())
    }

    pub fn is_on_gpu(&self) -> bool {
        self.platform == Platform::Cuda as c_int
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct CompressionConfig {
    library: c_int,
    mode: c_int,
    rate: f64,
    precision: i32,
    tolerance: f64,
}

impl CompressionConfig {
    const LOSSLESS: CompressionConfig = CompressionConfig {
        library: ZFP,
        mode: CompressionMode::Lossless as c_int,
        rate: -1.0,
        precision: -1,
        tolerance: -1.0,
    };

    pub fn checked(&self) -> Result<Compression> {
        let &CompressionConfig { library, mode, rate, precision, tolerance } = self;
        require(library == ZFP, Code::CompressionInvalidLibrary)?;
        Ok(match CompressionMode::from_c(mode).ok_or(Code::CompressionInvalidMode)? {
            CompressionMode::Lossless => Compression::Lossless,
            CompressionMode::FixedRate => {
                require(rate > 0.0, Code::CompressionInvalidRate)?;
                Compression::Rate(rate.clamp(1.0, MOST_BITS.into()))
            }
            CompressionMode::FixedPrecision => {
                require(precision > 0, Code::CompressionInvalidPrecision)?;
                Compression::Precision(precision.unsigned_abs().min(MOST_BITS))
            }
            CompressionMode::FixedAccuracy => {
                let is_valid = tolerance > 0.0 && tolerance.is_finite();
                require(is_valid, Code::CompressionInvalidTolerance)?;
                Compression::Accuracy(tolerance)
            }
        })
    }
}
