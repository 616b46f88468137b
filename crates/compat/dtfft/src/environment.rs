//! The `DTFFT_*` variables, which override the configuration.

use std::env;
use std::ffi::c_int;

use crate::backend::Backend;
use crate::choices::{Platform, TransposeMode};
use crate::code::warn;
use crate::config::{CBool, Config};

/// Applies the variables to a configuration. As in dtFFT, a bad value is ignored with a warning.
/// Variables that would change nothing here are not read.
pub fn overridden(mut config: Config, should_warn: bool) -> Config {
    let variables = Variables { should_warn };
    let off = ["0", "false", "no", "off"].map(|word| (word, CBool::OFF));
    let switches = [off, ["1", "true", "yes", "on"].map(|word| (word, CBool::ON))].concat();
    for (name, switch) in [
        ("ENABLE_LOG", &mut config.enable_log),
        ("ENABLE_Z_SLAB", &mut config.enable_z_slab),
        ("ENABLE_Y_SLAB", &mut config.enable_y_slab),
        ("ENABLE_FOURIER_RESHAPE", &mut config.enable_fourier_reshape),
        ("ENABLE_KERNEL_AUTOTUNE", &mut config.enable_kernel_autotune),
        ("ENABLE_MPI", &mut config.enable_mpi_backends),
        ("ENABLE_MPI_DT", &mut config.enable_datatype_backend),
        ("ENABLE_NCCL", &mut config.enable_nccl_backends),
        ("ENABLE_NVSHMEM", &mut config.enable_nvshmem_backends),
        ("ENABLE_PIPE", &mut config.enable_pipelined_backends),
        ("ENABLE_RMA", &mut config.enable_rma_backends),
        ("ENABLE_FUSED", &mut config.enable_fused_backends),
    ] {
        variables.apply(name, &switches, switch);
    }
    let platforms = [("host", Platform::Host as c_int), ("cuda", Platform::Cuda as c_int)];
    variables.apply("PLATFORM", &platforms, &mut config.platform);
    let modes =
        [("pack", TransposeMode::Pack as c_int), ("unpack", TransposeMode::Unpack as c_int)];
    variables.apply("TRANSPOSE_MODE", &modes, &mut config.transpose_mode);
    let named = Backend::ALL.iter().filter(|&&backend| backend != Backend::None);
    let backends: Vec<_> =
        named.map(|&backend| (backend.counterpart().0, backend as c_int)).collect();
    variables.apply("BACKEND", &backends, &mut config.backend);
    variables.apply("RESHAPE_BACKEND", &backends, &mut config.reshape_backend);
    config
}

struct Variables {
    should_warn: bool,
}

impl Variables {
    fn apply<T: Copy>(&self, name: &str, choices: &[(&str, T)], setting: &mut T) {
        let text = env::var_os(format!("DTFFT_{name}")).unwrap_or_default();
        let text = text.to_string_lossy();
        let text = text.trim();
        match choices.iter().find(|(choice, _)| text.eq_ignore_ascii_case(choice)) {
            Some(&(_, value)) => *setting = value,
            None if self.should_warn && !text.is_empty() => {
                let names: Vec<_> = choices.iter().map(|&(choice, _)| choice).collect();
                warn(&format!(
                    "DTFFT_{name}={text:?} is ignored; choose from {}",
                    names.join(", ")
                ));
            }
            None => {}
        }
    }
}
