//! What `inspect` finds, in the shape of its JSON.

use omprtl_amdgpu::image::{KernelInfo, KernelMetadata, Limiter, TargetId};
use serde::Serialize;

use omprtl_amdgpu::kernel_name::{self, TargetRegion};

#[derive(Serialize)]
pub struct ImageReport {
    pub file: String,
    pub member: Option<String>,
    pub target: String,
    /// Such as "an AMDGPU code object" or "LLVM bitcode".
    #[serde(skip)]
    pub description: String,
    pub format: Format,
    pub size: usize,
    pub code_object_version: Option<u32>,
    pub kernels: Vec<KernelReport>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    CodeObject,
    /// For an AMD GPU, but not yet machine code.
    Bitcode,
    /// Not for an AMD GPU.
    Other,
}

impl ImageReport {
    /// Such as `libm.a(sin.o)`.
    pub fn origin(&self) -> String {
        match &self.member {
            Some(member) => format!("{}({member})", self.file),
            None => self.file.clone(),
        }
    }
}

#[derive(Serialize)]
pub struct KernelReport {
    pub symbol: String,
    pub name: String,
    pub openmp: Option<TargetRegion>,
    pub wavefront_size: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    pub occupancy: Option<OccupancyReport>,
    pub metadata: Option<MetadataReport>,
}

#[derive(Serialize)]
pub struct OccupancyReport {
    pub waves_per_simd: u32,
    pub max_waves_per_simd: u32,
    pub limited_by: Option<String>,
}

#[derive(Serialize)]
pub struct MetadataReport {
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub sgpr_spills: u32,
    pub vgpr_spills: u32,
    pub max_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    pub kernarg_bytes: u32,
    pub arguments: Vec<ArgumentReport>,
}

#[derive(Serialize)]
pub struct ArgumentReport {
    pub offset: u32,
    pub size: u32,
    pub kind: &'static str,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
}

impl KernelReport {
    /// Reports occupancy for groups of `workgroup_size`, or of the kernel's limit if that is lower.
    pub fn new(kernel: KernelInfo, target: &TargetId, workgroup_size: u32) -> Self {
        let openmp = TargetRegion::of(&kernel.name);
        let group =
            kernel
                .metadata
                .as_ref()
                .map(|metadata| match metadata.required_workgroup_size {
                    Some(sizes) => sizes.into_iter().fold(1, u32::saturating_mul),
                    None => metadata.max_flat_workgroup_size.min(workgroup_size),
                });
        Self {
            name: kernel_name::readable(&kernel.name),
            openmp,
            wavefront_size: kernel.wavefront_size(),
            lds_bytes: kernel.group_segment_size,
            scratch_bytes: kernel.private_segment_size,
            dynamic_stack: kernel.dynamic_stack,
            occupancy: kernel
                .occupancy(target, group, 0)
                .map(|occupancy| OccupancyReport {
                    waves_per_simd: occupancy.waves_per_simd,
                    max_waves_per_simd: occupancy.max_waves_per_simd,
                    limited_by: (occupancy.limiter != Limiter::None)
                        .then(|| occupancy.limiter.to_string()),
                }),
            metadata: kernel.metadata.map(MetadataReport::new),
            symbol: kernel.name,
        }
    }
}

impl MetadataReport {
    fn new(metadata: KernelMetadata) -> Self {
        let arguments = metadata.arguments.iter().map(|argument| ArgumentReport {
            offset: argument.offset,
            size: argument.size,
            kind: argument.kind.name(),
            name: argument.name.clone(),
            type_name: argument.type_name.clone(),
        });
        Self {
            sgprs: metadata.sgpr_count,
            vgprs: metadata.vgpr_count,
            agprs: metadata.agpr_count,
            sgpr_spills: metadata.sgpr_spill_count,
            vgpr_spills: metadata.vgpr_spill_count,
            max_workgroup_size: metadata.max_flat_workgroup_size,
            required_workgroup_size: metadata.required_workgroup_size,
            kernarg_bytes: metadata.kernarg_segment_size,
            arguments: arguments.collect(),
        }
    }

    pub fn spills(&self) -> bool {
        self.sgpr_spills > 0 || self.vgpr_spills > 0
    }
}
