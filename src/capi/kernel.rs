//! What a kernel takes and uses.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use super::boundary::{Output, c_string, fill_struct, guard, omprtl_status, required};
use crate::image::{Argument, KernelInfo, Limiter, Occupancy, TargetId, ValueKind};
use crate::{Result, TargetKernel, error};

/// A kernel, borrowed from a code object or a module.
pub struct omprtl_kernel {
    pub(super) info: KernelInfo,
    /// The kind and size of each explicit argument.
    pub(super) parameters: Box<[(omprtl_argument_kind, usize)]>,
    pub(super) loaded: Option<TargetKernel>,
    target: TargetId,
    name: CString,
    /// The name, type and value kind of each argument.
    argument_texts: OnceLock<Vec<[CString; 3]>>,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum omprtl_argument_kind {
    /// A number or struct, passed by value.
    OMPRTL_ARGUMENT_VALUE = 1,
    /// An address.
    OMPRTL_ARGUMENT_POINTER = 2,
    /// LDS that is sized at launch, such as a `local` pointer in OpenCL C.
    OMPRTL_ARGUMENT_LOCAL = 3,
    /// Supplied by this library.
    OMPRTL_ARGUMENT_HIDDEN = 4,
    /// An image, sampler, pipe or queue. Pass it as a value or a pointer.
    OMPRTL_ARGUMENT_OTHER = 5,
}

/// The resource that keeps more wavefronts from fitting.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum omprtl_limiter {
    OMPRTL_LIMITER_NONE = 0,
    OMPRTL_LIMITER_VGPRS = 1,
    OMPRTL_LIMITER_SGPRS = 2,
    OMPRTL_LIMITER_LDS = 3,
    OMPRTL_LIMITER_WORKGROUP_SIZE = 4,
}

#[repr(C)]
pub struct omprtl_kernel_info {
    /// The symbol, still mangled.
    pub name: *const c_char,
    pub wavefront_size: u32,
    /// Fixed LDS for each work-group.
    pub lds_bytes: u32,
    /// Fixed scratch memory for each work-item.
    pub scratch_bytes: u32,
    /// Whether the stack can grow past `scratch_bytes`.
    pub dynamic_stack: bool,
    /// If false, the fields below are 0.
    pub has_metadata: bool,
    /// The arguments that a launch passes. The hidden ones follow them.
    pub argument_count: u32,
    pub hidden_argument_count: u32,
    pub kernarg_bytes: u32,
    pub max_workgroup_size: u32,
    /// All 0 if any size will do.
    pub required_workgroup_size: [u32; 3],
    pub sgprs: u32,
    /// On gfx90a and its successors this includes `agprs`.
    pub vgprs: u32,
    pub agprs: u32,
    pub sgpr_spills: u32,
    pub vgpr_spills: u32,
}

#[repr(C)]
pub struct omprtl_argument_info {
    /// "" if the compiler left it out.
    pub name: *const c_char,
    /// "" if the compiler left it out.
    pub type_name: *const c_char,
    /// As in the metadata, such as "global_buffer" or "hidden_block_count_x".
    pub value_kind: *const c_char,
    pub kind: omprtl_argument_kind,
    pub offset: u32,
    pub size: u32,
}

#[repr(C)]
pub struct omprtl_occupancy {
    /// An upper bound, as the compiler counts it. 0 if no work-group fits.
    pub waves_per_simd: u32,
    pub max_waves_per_simd: u32,
    pub limited_by: omprtl_limiter,
}

fn kind_of(argument: &Argument) -> omprtl_argument_kind {
    use omprtl_argument_kind::*;
    match argument.kind {
        ValueKind::ByValue => OMPRTL_ARGUMENT_VALUE,
        ValueKind::GlobalBuffer => OMPRTL_ARGUMENT_POINTER,
        ValueKind::DynamicSharedPointer => OMPRTL_ARGUMENT_LOCAL,
        kind if kind.is_hidden() => OMPRTL_ARGUMENT_HIDDEN,
        _ => OMPRTL_ARGUMENT_OTHER,
    }
}

impl omprtl_kernel {
    pub(super) fn new(info: KernelInfo, target: TargetId, loaded: Option<TargetKernel>) -> Self {
        let explicit = info
            .metadata
            .iter()
            .flat_map(|metadata| metadata.explicit_arguments());
        let parameters = explicit
            .map(|argument| (kind_of(argument), argument.size as usize))
            .collect();
        Self {
            name: c_string(&info.name),
            info,
            parameters,
            loaded,
            target,
            argument_texts: OnceLock::new(),
        }
    }

    pub(super) fn arguments(&self) -> &[Argument] {
        self.info
            .metadata
            .as_ref()
            .map_or(&[], |metadata| &metadata.arguments)
    }

    fn occupancy(&self, workgroup_size: Option<u32>, dynamic_lds_bytes: u32) -> Result<Occupancy> {
        let name = &self.info.name;
        let Some(metadata) = &self.info.metadata else {
            return Err(error!(
                NotFound,
                "kernel {name} has no metadata to work out its occupancy from"
            ));
        };
        let limit = metadata.max_flat_workgroup_size;
        if let Some(size) = workgroup_size
            && size > limit
        {
            return Err(error!(
                Limit,
                "{size} threads exceed the limit of {limit} for a work-group of kernel {name}"
            ));
        }
        let occupancy = self
            .info
            .occupancy(&self.target, workgroup_size, dynamic_lds_bytes);
        occupancy.ok_or_else(|| {
            error!(
                NotFound,
                "the resources of a {} are not known",
                self.target.processor()
            )
        })
    }
}

/// Fills `info`, whose sizeof is `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_kernel_get_info(
    kernel: Option<&omprtl_kernel>,
    info: *mut omprtl_kernel_info,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let kernel = required(kernel, "kernel")?;
        let absent = Default::default();
        let metadata = kernel.info.metadata.as_ref().unwrap_or(&absent);
        let value = omprtl_kernel_info {
            name: kernel.name.as_ptr(),
            wavefront_size: kernel.info.wavefront_size(),
            lds_bytes: kernel.info.group_segment_size,
            scratch_bytes: kernel.info.private_segment_size,
            dynamic_stack: kernel.info.dynamic_stack,
            has_metadata: kernel.info.metadata.is_some(),
            argument_count: kernel.parameters.len() as u32,
            hidden_argument_count: (metadata.arguments.len() - kernel.parameters.len()) as u32,
            kernarg_bytes: metadata.kernarg_segment_size,
            max_workgroup_size: metadata.max_flat_workgroup_size,
            required_workgroup_size: metadata.required_workgroup_size.unwrap_or_default(),
            sgprs: metadata.sgpr_count,
            vgprs: metadata.vgpr_count,
            agprs: metadata.agpr_count,
            sgpr_spills: metadata.sgpr_spill_count,
            vgpr_spills: metadata.vgpr_spill_count,
        };
        // SAFETY: the struct has room for `size` bytes, as the header requires.
        unsafe { fill_struct(info, size, value) }
    })
}

/// Fills `info`, whose sizeof is `size`, for the argument at `index`. Past the last hidden one it
/// fails with OMPRTL_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_kernel_get_argument(
    kernel: Option<&omprtl_kernel>,
    index: u32,
    info: *mut omprtl_argument_info,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let kernel = required(kernel, "kernel")?;
        let arguments = kernel.arguments();
        let argument = arguments.get(index as usize).ok_or_else(|| {
            error!(
                NotFound,
                "there is no argument {index}; kernel {} has {}",
                kernel.info.name,
                arguments.len()
            )
        })?;
        let texts_of = |argument: &Argument| {
            [
                argument.name.as_deref(),
                argument.type_name.as_deref(),
                Some(argument.kind.name()),
            ]
            .map(|text| c_string(text.unwrap_or_default()))
        };
        let texts = kernel
            .argument_texts
            .get_or_init(|| arguments.iter().map(texts_of).collect());
        let [name, type_name, value_kind] =
            texts[index as usize].each_ref().map(|text| text.as_ptr());
        let value = omprtl_argument_info {
            name,
            type_name,
            value_kind,
            kind: kind_of(argument),
            offset: argument.offset,
            size: argument.size,
        };
        // SAFETY: the struct has room for `size` bytes, as the header requires.
        unsafe { fill_struct(info, size, value) }
    })
}

/// Fills `occupancy`, whose sizeof is `size`, for work-groups of `workgroup_size`; 0 stands for the
/// kernel's largest. Fails with OMPRTL_ERROR_NOT_FOUND without metadata or for an unknown processor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_kernel_get_occupancy(
    kernel: Option<&omprtl_kernel>,
    workgroup_size: u32,
    dynamic_lds_bytes: u32,
    occupancy: *mut omprtl_occupancy,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let Occupancy {
            waves_per_simd,
            max_waves_per_simd,
            limiter,
        } = required(kernel, "kernel")?.occupancy(
            (workgroup_size > 0).then_some(workgroup_size),
            dynamic_lds_bytes,
        )?;
        let limited_by = match limiter {
            Limiter::None => omprtl_limiter::OMPRTL_LIMITER_NONE,
            Limiter::Vgprs => omprtl_limiter::OMPRTL_LIMITER_VGPRS,
            Limiter::Sgprs => omprtl_limiter::OMPRTL_LIMITER_SGPRS,
            Limiter::Lds => omprtl_limiter::OMPRTL_LIMITER_LDS,
            Limiter::WorkgroupSize => omprtl_limiter::OMPRTL_LIMITER_WORKGROUP_SIZE,
        };
        // SAFETY: the struct has room for `size` bytes, as the header requires.
        unsafe {
            fill_struct(
                occupancy,
                size,
                omprtl_occupancy {
                    waves_per_simd,
                    max_waves_per_simd,
                    limited_by,
                },
            )
        }
    })
}

/// The largest work-group size that gives the kernel its best occupancy. Fails as the function
/// above, and with OMPRTL_ERROR_LIMIT if no work-group fits.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_kernel_suggest_workgroup_size(
    kernel: Option<&omprtl_kernel>,
    dynamic_lds_bytes: u32,
    workgroup_size: Option<&mut MaybeUninit<u32>>,
) -> omprtl_status {
    const LARGEST: u32 = 1024;
    guard(|| {
        let kernel = required(kernel, "kernel")?;
        let metadata = kernel.info.metadata.as_ref();
        let largest = metadata.map_or(LARGEST, |metadata| {
            metadata.max_flat_workgroup_size.min(LARGEST)
        });
        let is_fixed = metadata.is_some_and(|metadata| metadata.required_workgroup_size.is_some());
        let smaller = (0..largest)
            .step_by(kernel.info.wavefront_size() as usize)
            .skip(1)
            .filter(|_| !is_fixed);
        let mut best = (0, 0);
        for size in smaller.chain([largest]) {
            best = best.max((
                kernel
                    .occupancy(Some(size), dynamic_lds_bytes)?
                    .waves_per_simd,
                size,
            ));
        }
        match best {
            (0, _) => Err(error!(
                Limit,
                "with {dynamic_lds_bytes} bytes of dynamic LDS, no work-group of kernel {} fits",
                kernel.info.name
            )),
            (_, size) => Output::new(workgroup_size, "workgroup_size")?.set(size),
        }
    })
}
