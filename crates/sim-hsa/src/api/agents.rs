//! Agents and their instruction sets.

use sim_gpu::model::REAL_TIME_CLOCK_HZ;
use sim_gpu::{Agent, Gpu, MAX_WORKGROUP_SIZE};

use super::arguments::{Answer, Visitor, visit};
use crate::queue;
use crate::runtime::Runtime;
use crate::status::{Result, Status};
use crate::topology::{agent_handle, isas, uuid};

/// `hsa_agent_info_t` and `hsa_amd_agent_info_t`.
mod info {
    pub const NAME: u32 = 0;
    pub const VENDOR_NAME: u32 = 1;
    pub const FEATURE: u32 = 2;
    pub const MACHINE_MODEL: u32 = 3;
    pub const PROFILE: u32 = 4;
    pub const ROUNDING_MODE: u32 = 5;
    pub const WAVEFRONT_SIZE: u32 = 6;
    pub const WORKGROUP_MAX_DIM: u32 = 7;
    pub const WORKGROUP_MAX_SIZE: u32 = 8;
    pub const GRID_MAX_DIM: u32 = 9;
    pub const GRID_MAX_SIZE: u32 = 10;
    pub const FBARRIER_MAX_SIZE: u32 = 11;
    pub const QUEUES_MAX: u32 = 12;
    pub const QUEUE_MIN_SIZE: u32 = 13;
    pub const QUEUE_MAX_SIZE: u32 = 14;
    pub const QUEUE_TYPE: u32 = 15;
    pub const NODE: u32 = 16;
    pub const DEVICE: u32 = 17;
    pub const CACHE_SIZE: u32 = 18;
    pub const ISA: u32 = 19;
    pub const EXTENSIONS: u32 = 20;
    pub const VERSION_MAJOR: u32 = 21;
    pub const VERSION_MINOR: u32 = 22;
    pub const BASE_PROFILE_ROUNDING_MODES: u32 = 23;
    pub const FAST_F16_OPERATION: u32 = 24;
    pub const CHIP_ID: u32 = 0xA000;
    pub const CACHELINE_SIZE: u32 = 0xA001;
    pub const COMPUTE_UNIT_COUNT: u32 = 0xA002;
    pub const MAX_CLOCK_FREQUENCY: u32 = 0xA003;
    pub const DRIVER_NODE_ID: u32 = 0xA004;
    pub const MAX_ADDRESS_WATCH_POINTS: u32 = 0xA005;
    pub const BDFID: u32 = 0xA006;
    pub const MEMORY_WIDTH: u32 = 0xA007;
    pub const MEMORY_MAX_FREQUENCY: u32 = 0xA008;
    pub const PRODUCT_NAME: u32 = 0xA009;
    pub const MAX_WAVES_PER_CU: u32 = 0xA00A;
    pub const NUM_SIMDS_PER_CU: u32 = 0xA00B;
    pub const NUM_SHADER_ENGINES: u32 = 0xA00C;
    pub const NUM_SHADER_ARRAYS_PER_SE: u32 = 0xA00D;
    pub const DOMAIN: u32 = 0xA00F;
    pub const COOPERATIVE_QUEUES: u32 = 0xA010;
    pub const UUID: u32 = 0xA011;
    pub const ASIC_REVISION: u32 = 0xA012;
    pub const SVM_DIRECT_HOST_ACCESS: u32 = 0xA013;
    pub const COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xA014;
    pub const MEMORY_AVAIL: u32 = 0xA015;
    pub const TIMESTAMP_FREQUENCY: u32 = 0xA016;
    pub const NEAREST_CPU: u32 = 0xA113;
    pub const MEMORY_PROPERTIES: u32 = 0xA114;
}

const NAME_SIZE: usize = 64;
const ROUND_TO_NEAREST: u32 = 2;
/// `HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU` is 1, which ROCr takes for the number of a bit.
const IS_APU: [u8; 8] = [1 << 1, 0, 0, 0, 0, 0, 0, 0];

fn agent_info(runtime: &Runtime, agent: &Agent, attribute: u32, value: Answer) -> Result {
    let gpu = agent.gpu.as_ref();
    // The CPU answers 0 to most of what describes a GPU.
    let on_gpu = |number: u32| if gpu.is_some() { number } else { 0 };
    let of_gpu = |number: fn(&Gpu) -> u32| gpu.map_or(0, number);
    match attribute {
        info::NAME => value.set_text(
            gpu.map_or("Host CPU", |gpu| gpu.model.target.name),
            NAME_SIZE,
        ),
        info::VENDOR_NAME => value.set_text(gpu.map_or("CPU", |_| "AMD"), NAME_SIZE),
        info::PRODUCT_NAME => {
            let name = gpu.map_or("Host CPU".to_owned(), Gpu::product_name);
            value.set_text(&name, NAME_SIZE)
        }
        info::UUID => {
            let uuid = gpu.map_or("CPU-XX".to_owned(), uuid);
            value.set_text(&uuid, uuid.len() + 1)
        }
        info::FEATURE | info::DEVICE | info::NUM_SHADER_ARRAYS_PER_SE | info::ASIC_REVISION => {
            value.set(on_gpu(1))
        }
        info::MACHINE_MODEL => value.set(1u32),
        info::PROFILE => value.set(u32::from(gpu.is_none())),
        info::ROUNDING_MODE | info::BASE_PROFILE_ROUNDING_MODES => value.set(ROUND_TO_NEAREST),
        info::WAVEFRONT_SIZE => value.set(of_gpu(|gpu| gpu.model.wave_size())),
        info::WORKGROUP_MAX_DIM => value.set([on_gpu(MAX_WORKGROUP_SIZE) as u16; 3]),
        info::WORKGROUP_MAX_SIZE => value.set(on_gpu(MAX_WORKGROUP_SIZE)),
        info::GRID_MAX_DIM => value.set([on_gpu(u32::MAX); 3]),
        info::GRID_MAX_SIZE => value.set(on_gpu(u32::MAX)),
        info::FBARRIER_MAX_SIZE => value.set(on_gpu(32)),
        info::QUEUES_MAX => value.set(on_gpu(queue::MAX_PER_AGENT)),
        info::QUEUE_MIN_SIZE => value.set(on_gpu(queue::MIN_SIZE)),
        info::QUEUE_MAX_SIZE => value.set(on_gpu(queue::MAX_SIZE)),
        info::QUEUE_TYPE | info::DOMAIN => value.set(0u32),
        info::NODE | info::DRIVER_NODE_ID => value.set(of_gpu(|gpu| gpu.position as u32 + 1)),
        info::BDFID => value.set(of_gpu(Gpu::pci_location)),
        info::CACHE_SIZE => value.set(gpu.map_or([0; 4], |gpu| gpu.model.cache_bytes)),
        info::ISA => value.set(isa_handles(agent).next().unwrap_or(0)),
        info::EXTENSIONS => value.set([0u8; 128]),
        info::VERSION_MAJOR | info::VERSION_MINOR => value.set(1u16),
        info::FAST_F16_OPERATION => value.set(gpu.is_some()),
        info::CHIP_ID => value.set(of_gpu(|gpu| gpu.model.chip_id)),
        info::CACHELINE_SIZE => value.set(gpu.map_or(64, |gpu| gpu.model.cacheline_bytes)),
        info::COMPUTE_UNIT_COUNT | info::COOPERATIVE_COMPUTE_UNIT_COUNT => {
            value.set(gpu.map_or(1, |gpu| gpu.model.compute_units))
        }
        info::MAX_CLOCK_FREQUENCY => value.set(of_gpu(|gpu| gpu.model.clock_mhz)),
        info::MAX_ADDRESS_WATCH_POINTS => value.set(on_gpu(4)),
        info::MEMORY_WIDTH => value.set(of_gpu(|gpu| gpu.model.memory_width)),
        info::MEMORY_MAX_FREQUENCY => value.set(of_gpu(|gpu| gpu.model.memory_clock_mhz)),
        info::MAX_WAVES_PER_CU => value.set(of_gpu(|gpu| gpu.model.waves_per_unit())),
        info::NUM_SIMDS_PER_CU => value.set(of_gpu(|gpu| gpu.model.simds_per_unit)),
        info::NUM_SHADER_ENGINES => value.set(of_gpu(|gpu| gpu.model.shader_engines)),
        info::COOPERATIVE_QUEUES => value.set(false),
        info::SVM_DIRECT_HOST_ACCESS => value.set(gpu.is_none()),
        info::MEMORY_AVAIL => value.set(agent.available_memory()),
        info::TIMESTAMP_FREQUENCY => value.set(gpu.map_or(1_000_000_000, |_| REAL_TIME_CLOCK_HZ)),
        info::NEAREST_CPU => value.set(gpu.map_or(0, |_| agent_handle(runtime.topology.cpu()))),
        info::MEMORY_PROPERTIES => value.set(if gpu.is_some_and(|gpu| gpu.model.is_apu) {
            IS_APU
        } else {
            [0; 8]
        }),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

/// An instruction set's handle is its agent's, shifted, and its position in the agent's list.
fn isa_handles(agent: &Agent) -> impl Iterator<Item = u64> {
    let isas = agent.gpu.iter().flat_map(isas);
    isas.zip(agent_handle(agent) << 8..)
        .map(|(_, handle)| handle)
}

fallible!(
    fn hsa_iterate_agents(runtime: &Runtime, visitor: Visitor, data: usize) -> Result {
        visit(
            runtime.topology.agents.iter().map(agent_handle),
            visitor,
            data,
        )
    }

    fn hsa_agent_get_info(runtime: &Runtime, agent: u64, attribute: u32, value: Answer) -> Result {
        agent_info(runtime, runtime.topology.agent(agent)?, attribute, value)
    }

    fn hsa_agent_iterate_isas(
        runtime: &Runtime,
        agent: u64,
        visitor: Visitor,
        data: usize,
    ) -> Result {
        visit(isa_handles(runtime.topology.agent(agent)?), visitor, data)
    }

    fn hsa_isa_get_info_alt(runtime: &Runtime, isa: u64, attribute: u32, value: Answer) -> Result {
        const NAME_LENGTH: u32 = 0;
        const NAME: u32 = 1;
        const MACHINE_MODELS: u32 = 5;
        const PROFILES: u32 = 6;
        const ROUNDING_MODES: u32 = 7;
        const BASE_PROFILE_ROUNDING_MODES: u32 = 8;
        const FAST_F16_OPERATION: u32 = 9;
        const WORKGROUP_MAX_DIM: u32 = 12;
        const WORKGROUP_MAX_SIZE: u32 = 13;
        const GRID_MAX_DIM: u32 = 14;
        const GRID_MAX_SIZE: u32 = 16;
        const FBARRIER_MAX_SIZE: u32 = 17;
        let agent = runtime
            .topology
            .agent(isa >> 8)
            .map_err(|_| Status::INVALID_ISA)?;
        let target = agent.gpu.iter().flat_map(isas).nth(isa as u8 as usize);
        let name = format!(
            "amdgcn-amd-amdhsa--{}\0",
            target.ok_or(Status::INVALID_ISA)?
        );
        let same_as = |attribute, value| agent_info(runtime, agent, attribute, value);
        match attribute {
            // ROCr counts and writes the terminator, though the header says otherwise.
            NAME_LENGTH => value.set(name.len() as u32),
            NAME => value.set_bytes(name.as_bytes()),
            MACHINE_MODELS => value.set([false, true]),
            PROFILES => value.set([true, false]),
            ROUNDING_MODES | BASE_PROFILE_ROUNDING_MODES => value.set([false, false, true]),
            FAST_F16_OPERATION => same_as(info::FAST_F16_OPERATION, value),
            WORKGROUP_MAX_DIM => same_as(info::WORKGROUP_MAX_DIM, value),
            WORKGROUP_MAX_SIZE => same_as(info::WORKGROUP_MAX_SIZE, value),
            GRID_MAX_DIM => same_as(info::GRID_MAX_DIM, value),
            GRID_MAX_SIZE => value.set(u64::from(u32::MAX)),
            FBARRIER_MAX_SIZE => same_as(info::FBARRIER_MAX_SIZE, value),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
);
