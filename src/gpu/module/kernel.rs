//! A kernel, with all that can be worked out before its first launch.

use std::sync::{Arc, Mutex};

use super::Module;
use crate::events::{self, Event, Topics};
use crate::gpu::device::ScratchNeed;
use crate::gpu::launch::{ArgumentLayout, GroupLimits};
use crate::hash_index::{Hash, HashIndex};
use crate::image::KernelInfo;
use crate::sync::lock;
use crate::{Device, Result, error, log};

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
    pub(crate) scratch: Option<ScratchNeed>,
    /// `None` without metadata.
    pub(crate) layout: Option<Arc<ArgumentLayout>>,
    pub(crate) limits: GroupLimits,
}

/// Streams and traces name kernels after their modules are gone. Each name is kept once.
fn intern(name: &str) -> &'static String {
    static NAMES: Mutex<HashIndex<&String>> = Mutex::new(HashIndex::new());
    let (mut names, hash) = (lock(&NAMES), Hash::of(name.as_bytes()));
    let known = names.find(hash, |known| *known == name).copied();
    known.unwrap_or_else(|| {
        let name = &*Box::leak(Box::new(name.to_owned()));
        names.insert(hash, name);
        name
    })
}

impl Kernel {
    pub(super) fn new(module: &Module, name: &str) -> Result<Self> {
        let device = module.device();
        let settings = &device.platform.settings;
        let info = module.code_object().kernel(name)?;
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

        let limits = GroupLimits::new(device.limits(), &info);
        let object = module
            .executable()?
            .kernel_object(name)
            .map_err(|cause| cause.context(format_args!("cannot find the kernel {name}")))?;
        let name = intern(name);
        if events::wanted().has(Topics::TIMES) {
            let resources = info.resources(device.target_id());
            events::emit(&Event::KernelLoaded {
                symbol: name,
                resources,
            });
        }
        Ok(Self {
            module: module.clone(),
            device,
            name,
            object,
            private_bytes,
            scratch: ScratchNeed::of(device.limits(), private_bytes, info.wavefront_size()),
            layout: (info.metadata.as_ref()).map(|metadata| lock(&module.0.layouts).of(metadata)),
            limits,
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

    /// How many arguments a launch passes. `None` without metadata.
    #[inline]
    pub fn argument_count(&self) -> Option<usize> {
        self.layout.as_ref().map(|layout| layout.explicit.len())
    }

    /// The most work-items that both the kernel and its device allow in a work-group.
    pub fn max_group_size(&self) -> u32 {
        self.limits.max_size
    }
}
