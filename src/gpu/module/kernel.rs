//! A kernel, with all that can be worked out before its first launch.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use super::Module;
use crate::gpu::launch::{ArgumentLayout, GroupLimits};
use crate::image::{self, KernelInfo};
use crate::openmp::{ExecutionMode, OpenMpRules};
use crate::sync::lock;
use crate::{Clauses, Device, Grid, Result, error, log, trace};

/// The most scratch memory that ROCr gives one wave.
const MAX_SCRATCH_PER_WAVE: u32 = 8_387_584;

/// Keeps its module loaded.
pub struct Kernel {
    module: Module,
    info: KernelInfo,
    pub(crate) device: &'static Device,
    pub(crate) name: &'static String,
    pub(crate) object: u64,
    pub(crate) private_bytes: u32,
    /// `None` without metadata.
    pub(crate) layout: Option<ArgumentLayout>,
    pub(crate) limits: GroupLimits,
    pub(crate) rules: OpenMpRules,
    pub(crate) environment: KernelEnvironment,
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

/// Streams and traces name kernels after their modules are gone. Each name is kept once.
fn intern(name: &str) -> &'static String {
    static NAMES: Mutex<BTreeSet<&String>> = Mutex::new(BTreeSet::new());
    let (mut names, name) = (lock(&NAMES), name.to_owned());
    names.get(&name).copied().unwrap_or_else(|| {
        let name = &*Box::leak(Box::new(name));
        names.insert(name);
        name
    })
}

impl Kernel {
    pub(super) fn new(module: &Module, name: &str) -> Result<Self> {
        let device = module.device();
        let settings = &device.platform.settings;
        let info = module
            .code_object()
            .kernel(name)
            .map_err(|cause| match cause {
                image::Error::NoSuchKernel(_) => error!(NotFound, "{cause}"),
                _ => cause.into(),
            })?;
        if info.metadata.is_none() {
            log::warn(format_args!(
                "kernel {name} has no metadata, so its arguments and work-group size cannot be fully checked"
            ));
        }

        let stack_bytes = if info.dynamic_stack {
            settings.stack_bytes
        } else {
            0
        };
        let private_bytes = info.private_segment_size.max(stack_bytes);
        let max_private_bytes = MAX_SCRATCH_PER_WAVE / info.wavefront_size();
        if private_bytes > max_private_bytes {
            let remedy = if private_bytes == stack_bytes {
                "Lower LIBOMPTARGET_STACK_SIZE"
            } else {
                "Make its local arrays smaller"
            };
            return Err(error!(
                Limit,
                "kernel {name} needs {private_bytes} bytes of stack for each thread, and the limit is {max_private_bytes}. {remedy}"
            ));
        }

        let environment = KernelEnvironment::read(module, name)?;
        let limits = GroupLimits::new(device.limits(), &info);
        let object = module
            .executable()?
            .kernel_object(name)
            .map_err(|cause| cause.context(format_args!("cannot find the kernel {name}")))?;
        let name = intern(name);
        trace::describe_kernel(name, &info, device.target_id());
        Ok(Self {
            module: module.clone(),
            device,
            name,
            object,
            private_bytes,
            layout: info.metadata.as_ref().map(ArgumentLayout::from_metadata),
            rules: OpenMpRules::new(
                device.limits(),
                settings,
                environment.mode,
                info.wavefront_size(),
                environment.min_threads,
                limits
                    .max_size
                    .min(environment.max_threads.unwrap_or(u32::MAX)),
            ),
            limits,
            environment,
            info,
        })
    }

    pub fn name(&self) -> &str {
        self.name
    }

    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn execution_mode(&self) -> ExecutionMode {
        self.environment.mode
    }

    /// The teams and threads that these clauses lead to.
    #[inline]
    pub fn openmp_grid(&self, clauses: &Clauses) -> Grid {
        self.rules.grid(clauses)
    }

    pub(crate) fn openmp_device_number(&self) -> u32 {
        self.module.0.openmp_number.load(Ordering::Relaxed)
    }
}
