//! What a code object says about one kernel.

use std::sync::Arc;

use super::{Error, Symbol, TargetId};
use crate::events::{Registers, Resources};

const DESCRIPTOR_SIZE: usize = 64;
const PROPERTY_WAVE32: u32 = 1 << 10;
const PROPERTY_DYNAMIC_STACK: u32 = 1 << 11;
const RSRC1_WGP_MODE: u32 = 1 << 29;

/// A kernel's descriptor and metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    /// The symbol's name, without `.kd`.
    pub name: String,
    /// Fixed LDS bytes for each work-group.
    pub group_segment_size: u32,
    /// Fixed scratch bytes for each work-item.
    pub private_segment_size: u32,
    /// The descriptor's kernarg size. Assembly may leave it 0 for "not stated".
    pub kernarg_size: u32,
    /// Whether wavefronts have 32 lanes, not 64.
    pub wave32: bool,
    /// Whether the stack can grow past `private_segment_size`, by descriptor or metadata.
    pub dynamic_stack: bool,
    /// On gfx10 and later, whether a work-group spreads over two compute units.
    pub workgroup_processor_mode: bool,
    /// `None` for a kernel that has only a descriptor.
    pub metadata: Option<KernelMetadata>,
}

impl KernelInfo {
    pub(super) fn new(
        name: &str,
        descriptor: &Symbol,
        metadata: Option<KernelMetadata>,
    ) -> Result<Self, Error> {
        let bytes = descriptor.bytes.filter(|bytes| bytes.len() == DESCRIPTOR_SIZE).ok_or_else(|| {
            Error::Malformed(format!("the descriptor of kernel '{name}' is not {DESCRIPTOR_SIZE} bytes of its section"))
        })?;
        let word = |offset: usize| u32::from_le_bytes(bytes.as_chunks().0[offset / 4]);
        Ok(Self {
            name: name.to_owned(),
            group_segment_size: word(0),
            private_segment_size: word(4),
            kernarg_size: word(8),
            wave32: word(56) & PROPERTY_WAVE32 != 0,
            dynamic_stack: word(56) & PROPERTY_DYNAMIC_STACK != 0
                || metadata
                    .as_ref()
                    .is_some_and(|metadata| metadata.uses_dynamic_stack),
            workgroup_processor_mode: word(48) & RSRC1_WGP_MODE != 0,
            metadata,
        })
    }

    /// What reports say of it, at its largest work-group.
    pub fn resources(&self, target: &TargetId) -> Resources {
        let occupancy = self.occupancy(target, None, 0);
        Resources {
            registers: self.metadata.as_ref().map(|metadata| Registers {
                sgprs: metadata.sgpr_count,
                vgprs: metadata.vgpr_count,
                sgpr_spills: metadata.sgpr_spill_count,
                vgpr_spills: metadata.vgpr_spill_count,
            }),
            lds_bytes: self.group_segment_size,
            occupancy: occupancy.map(|waves| (waves.waves_per_simd, waves.max_waves_per_simd)),
        }
    }

    /// Lanes in a wavefront: 32 or 64.
    pub fn wavefront_size(&self) -> u32 {
        if self.wave32 { 32 } else { 64 }
    }
}

/// A kernel's record in the metadata note. Counts that the note leaves out are 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelMetadata {
    /// Explicit, then hidden. Each lies inside `kernarg_segment_size`.
    pub arguments: Arc<[Argument]>,
    pub kernarg_segment_size: u32,
    /// A power of two.
    pub kernarg_segment_align: u32,
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    pub uses_dynamic_stack: bool,
    /// At least 1.
    pub max_flat_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    /// 32 or 64.
    pub wavefront_size: u32,
    pub sgpr_count: u32,
    /// Where VGPRs and AGPRs share a file (gfx90a and its successors), this counts both.
    pub vgpr_count: u32,
    pub agpr_count: u32,
    pub sgpr_spill_count: u32,
    pub vgpr_spill_count: u32,
}

impl KernelMetadata {
    /// The arguments that the caller of a launch supplies.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments
            .iter()
            .filter(|argument| !argument.kind.is_hidden())
    }
}

/// One slot of the kernarg segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Bytes from the start of the segment.
    pub offset: u32,
    pub size: u32,
    pub kind: ValueKind,
    pub name: Option<String>,
    pub type_name: Option<String>,
    /// For [`ValueKind::DynamicSharedPointer`], the alignment of the LDS that it points to.
    pub pointee_align: Option<u32>,
}

impl Argument {
    /// The offset just past it.
    pub(super) fn end(&self) -> u64 {
        u64::from(self.offset) + u64::from(self.size)
    }
}

macro_rules! value_kinds {
    ($($variant:ident = $name:literal,)*) => {
        /// An argument's `.value_kind`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ValueKind {
            $($variant,)*
            /// A kind newer than this list, which the caller supplies.
            Unknown,
            /// A `hidden_` kind newer than this list.
            HiddenUnknown,
        }

        impl ValueKind {
            pub(super) fn from_name(name: &[u8]) -> Self {
                $(if name == $name.as_bytes() { return Self::$variant; })*
                if name.starts_with(b"hidden_") { Self::HiddenUnknown } else { Self::Unknown }
            }

            /// Whether the runtime supplies the argument, not the caller.
            pub fn is_hidden(self) -> bool {
                match self {
                    $(Self::$variant => const {
                        matches!($name.as_bytes(), [b'h', b'i', b'd', b'd', b'e', b'n', b'_', ..])
                    },)*
                    Self::Unknown => false,
                    Self::HiddenUnknown => true,
                }
            }

            /// The spelling in the metadata.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                    Self::HiddenUnknown => "hidden_unknown",
                }
            }
        }
    };
}

value_kinds! {
    ByValue = "by_value",
    GlobalBuffer = "global_buffer",
    DynamicSharedPointer = "dynamic_shared_pointer",
    Sampler = "sampler",
    Image = "image",
    Pipe = "pipe",
    Queue = "queue",
    HiddenBlockCountX = "hidden_block_count_x",
    HiddenBlockCountY = "hidden_block_count_y",
    HiddenBlockCountZ = "hidden_block_count_z",
    HiddenGroupSizeX = "hidden_group_size_x",
    HiddenGroupSizeY = "hidden_group_size_y",
    HiddenGroupSizeZ = "hidden_group_size_z",
    HiddenRemainderX = "hidden_remainder_x",
    HiddenRemainderY = "hidden_remainder_y",
    HiddenRemainderZ = "hidden_remainder_z",
    HiddenGlobalOffsetX = "hidden_global_offset_x",
    HiddenGlobalOffsetY = "hidden_global_offset_y",
    HiddenGlobalOffsetZ = "hidden_global_offset_z",
    HiddenGridDims = "hidden_grid_dims",
    HiddenPrintfBuffer = "hidden_printf_buffer",
    HiddenHostcallBuffer = "hidden_hostcall_buffer",
    HiddenMultigridSyncArg = "hidden_multigrid_sync_arg",
    HiddenHeapV1 = "hidden_heap_v1",
    HiddenDefaultQueue = "hidden_default_queue",
    HiddenCompletionAction = "hidden_completion_action",
    HiddenDynamicLdsSize = "hidden_dynamic_lds_size",
    HiddenPrivateBase = "hidden_private_base",
    HiddenSharedBase = "hidden_shared_base",
    HiddenQueuePtr = "hidden_queue_ptr",
    HiddenNone = "hidden_none",
}
