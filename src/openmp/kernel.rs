//! The kernel of a `target` region, with what the compiler recorded beside it.

use std::ops::Deref;

use super::{Clauses, ExecutionMode, OpenMpRules};
use crate::settings::Settings;
use crate::{Grid, Kernel, Module, Result, error};

pub struct TargetKernel {
    kernel: Kernel,
    /// The device's number in launch info.
    pub(super) device_number: u32,
    pub(super) environment: KernelEnvironment,
    rules: OpenMpRules,
}

/// What the OpenMP compiler recorded beside a kernel.
#[derive(Default)]
pub(crate) struct KernelEnvironment {
    /// From clang 18 on, when kernels also gained a leading launch-environment pointer.
    pub present: bool,
    pub mode: ExecutionMode,
    pub min_threads: Option<u32>,
    pub max_threads: Option<u32>,
    pub reduction_buffer_bytes: usize,
}

impl KernelEnvironment {
    fn read(module: &Module, kernel: &str) -> Result<Self> {
        let contents = |suffix| {
            module
                .code_object()
                .symbol(format!("{kernel}{suffix}"))?
                .bytes
        };
        let mode = |code: Option<&u8>| match code {
            Some(1) => Ok(ExecutionMode::Generic),
            Some(2) => Ok(ExecutionMode::Spmd),
            Some(3) => Ok(ExecutionMode::GenericSpmd),
            _ => Err(error!(
                InvalidImage,
                "kernel {kernel} has an unknown execution mode, {code:?}"
            )),
        };
        if let Some(bytes) = contents("_kernel_environment") {
            // A field is unset when it is 0 or negative.
            let field = |offset: usize| {
                let value = i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?);
                u32::try_from(value).ok().filter(|&value| value > 0)
            };
            return Ok(Self {
                present: true,
                mode: mode(bytes.get(2))?,
                min_threads: field(4),
                max_threads: field(8),
                reduction_buffer_bytes: field(20).unwrap_or(0) as usize
                    * field(24).unwrap_or(0) as usize,
            });
        }
        match contents("_exec_mode") {
            Some(bytes) => Ok(Self {
                mode: mode(bytes.first())?,
                ..Self::default()
            }),
            None => Ok(Self::default()),
        }
    }
}

impl TargetKernel {
    pub(super) fn new(module: &Module, name: &str, device_number: u32) -> Result<Self> {
        let kernel = module.kernel(name)?;
        let environment = KernelEnvironment::read(module, name)?;
        let rules = OpenMpRules::new(
            module.device().limits(),
            Settings::get(),
            environment.mode,
            kernel.info().wavefront_size(),
            environment.min_threads,
            kernel
                .max_group_size()
                .min(environment.max_threads.unwrap_or(u32::MAX)),
        );
        Ok(Self {
            kernel,
            device_number,
            environment,
            rules,
        })
    }

    pub fn execution_mode(&self) -> ExecutionMode {
        self.environment.mode
    }

    /// Whether the compiler put a pointer to the launch environment before the arguments.
    pub fn takes_launch_environment(&self) -> bool {
        self.environment.present
    }

    /// The teams and threads that these clauses lead to.
    #[inline]
    pub fn grid(&self, clauses: &Clauses) -> Grid {
        self.rules.grid(clauses)
    }
}

impl Deref for TargetKernel {
    type Target = Kernel;

    #[inline]
    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}
