//! One GPU: what it is, and its memory, code and streams.

mod health;
mod info;
mod info_text;
mod queues;
mod scratch;

use std::borrow::Cow;
use std::sync::OnceLock;

pub use info::{DeviceInfo, PoolInfo};
pub(crate) use queues::{QueueKind, SharedQueue};
pub(crate) use scratch::ScratchNeed;

use crate::gpu::hsa::{Agent, Fault, FaultSink, Segment};
use crate::gpu::memory::Heap;
use crate::gpu::platform::{NumaNode, Platform, find_pool};
use crate::gpu::runtime::check_not_forked;
use crate::gpu::stream::StreamPool;
use crate::grid_values::{self, GridValues};
use crate::image::{Feature, TargetId};
use crate::{Error, MemoryKind, Module, PooledStream, Result, error};
use health::Health;
use queues::Queues;

/// Safe to use from any number of threads.
pub struct Device {
    index: usize,
    isas: Vec<TargetId>,
    limits: Limits,
    pub(crate) platform: &'static Platform,
    pub(crate) agent: Agent,
    pub(crate) heap: Heap,
    pub(crate) queues: Queues,
    pub(crate) streams: StreamPool,
    pub(crate) health: Health,
    /// Where its pinned memory, staging buffers and kernel arguments lie.
    pub(crate) node: NumaNode,
    clock_ticks_per_second: OnceLock<u64>,
}

/// What launches and allocations are checked against.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub wavefront_size: u32,
    pub compute_units: u32,
    pub max_group_size: u32,
    pub max_group_dimensions: [u32; 3],
    /// As HSA states it. Up to ROCm 6 that is in work-items, and from 7 in work-groups.
    pub max_grid_dimensions: [u32; 3],
    pub lds_bytes: u32,
    pub memory_bytes: u64,
}

impl Device {
    pub(crate) fn new(platform: &'static Platform, index: usize) -> Result<Self> {
        let agent = platform.gpus[index];
        let isa_names = agent.isa_names()?;
        let isas: Vec<TargetId> = isa_names
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect();
        if isas.is_empty() {
            return Err(error!(
                Hsa,
                "GPU {index} lists no AMDGCN ISA, only {isa_names:?}"
            ));
        }
        let pool = find_pool(agent, |flags| flags.coarse_grained)?
            .ok_or_else(|| error!(Hsa, "GPU {index} lists no coarse-grained memory"))?;
        // Access is given to a list as a whole, so it names the owner along with its peers.
        let mut users = Vec::new();
        if platform.gpus.len() > 1 {
            for &gpu in &platform.gpus {
                if gpu.can_reach(pool)? {
                    users.push(gpu);
                }
            }
        }
        let mut lds_bytes = 0;
        for pool in agent.pools()? {
            if pool.segment()? == Segment::Group {
                lds_bytes = pool.size()? as u32;
            }
        }
        let attributes = agent.attributes();
        let limits = Limits {
            wavefront_size: attributes.wavefront_size()?,
            compute_units: attributes.compute_units()?,
            max_group_size: attributes.workgroup_max_size()?,
            max_group_dimensions: attributes.workgroup_max_dimensions()?.map(u32::from),
            max_grid_dimensions: attributes.grid_max_dimensions()?,
            lds_bytes,
            memory_bytes: pool.size()?,
        };
        let idle_limit = (limits.memory_bytes / 16).min(1 << 30) as usize;
        Ok(Self {
            index,
            isas,
            limits,
            platform,
            agent,
            heap: Heap::new(
                pool,
                users,
                platform.settings.largest_cached_allocation,
                idle_limit,
            ),
            queues: Queues::default(),
            streams: StreamPool::default(),
            health: Health::default(),
            node: platform.nearest_node(agent)?,
            clock_ticks_per_second: OnceLock::new(),
        })
    }

    /// The position among [`crate::Runtime::devices`].
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn target_id(&self) -> &TargetId {
        &self.isas[0]
    }

    /// The device's own target first, then any generic ones that it runs.
    pub fn isas(&self) -> &[TargetId] {
        &self.isas
    }

    #[inline]
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn grid_values(&self) -> &'static GridValues {
        grid_values::amdgpu(self.limits.wavefront_size)
    }

    /// Asks HSA anew each time.
    pub fn info(&self) -> DeviceInfo {
        DeviceInfo::query(self)
    }

    /// The rate of the clock that kernels read with `s_memrealtime`.
    /// 0 if that cannot be found out.
    pub fn clock_ticks_per_second(&self) -> u64 {
        *self.clock_ticks_per_second.get_or_init(|| {
            let stated = self.agent.attributes().clock_ticks_per_second().ok();
            // Every card's rate is whole megahertz, so rounding removes the measuring error.
            let measured =
                || Some((self.agent.measure_clock_rate()? / 1e6).round() as u64 * 1_000_000);
            stated.or_else(measured).unwrap_or(0)
        })
    }

    /// The most waves that the whole device holds at once.
    pub fn max_waves(&self) -> Result<u64> {
        let per_unit = self.agent.attributes().max_waves_per_cu()?;
        Ok(u64::from(self.limits.compute_units) * u64::from(per_unit))
    }

    /// The `hsa_agent_t`, for interop.
    pub fn agent_handle(&self) -> u64 {
        self.agent.id()
    }

    /// Its PCI domain, bus and device, as `0000:c1:00`. The partitions of one card share them.
    pub fn pci_slot(&self) -> Result<String> {
        let attributes = self.agent.attributes();
        let (domain, place) = (attributes.pci_domain()?, attributes.pci_place()?);
        Ok(format!(
            "{domain:04x}:{:02x}:{:02x}",
            place >> 8 & 0xff,
            place >> 3 & 0x1f
        ))
    }

    /// Whether it shares its memory chips with the host's processors, as an MI300A does.
    pub fn is_apu(&self) -> bool {
        /// `HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU`, which is a bit's position.
        const APU_BIT: u32 = 1;
        let attributes = self.agent.attributes();
        let is_stated = (attributes.memory_properties()).is_ok_and(|bits| bits >> APU_BIT & 1 != 0);
        // An older ROCm or driver does not state it. The MI300X differs in its chip's last bit.
        is_stated
            || match self.target_id().processor() {
                "gfx940" => true,
                "gfx942" => attributes.chip_id().is_ok_and(|id| id & 1 == 0),
                _ => false,
            }
    }

    /// Succeeds if kernels can use any host address.
    pub fn check_unified_memory(&self) -> Result<()> {
        let gpu = self.target_id().processor();
        let cause = match self.target_id().xnack {
            Feature::On => return Ok(()),
            Feature::Off
                if crate::settings::text("HSA_XNACK").is_some_and(|value| value == "1") =>
            {
                format!(
                    "xnack is off on this {gpu} despite HSA_XNACK=1, as its driver does not allow it. Map the data instead"
                )
            }
            Feature::Off => format!("xnack is off on this {gpu}. Run with HSA_XNACK=1"),
            _ => format!("a {gpu} has no xnack. Map the data instead, or use another GPU"),
        };
        Err(error!(
            Incompatible,
            "the program requires unified shared memory, but {cause}"
        ))
    }

    /// The address is aligned to 256 bytes, and to more for a type that asks for more, up to a
    /// page. `size` may not be 0.
    #[inline(always)]
    pub fn allocate(&self, size: usize, kind: MemoryKind) -> Result<u64> {
        check_not_forked()?;
        match kind {
            MemoryKind::Device => self
                .heap
                .allocate(size)
                .map_err(|cause| self.explain_shortage(cause, size)),
            MemoryKind::Pinned | MemoryKind::Shared => {
                self.platform.host_memory.allocate(self.node.index, size)
            }
        }
    }

    #[cold]
    fn explain_shortage(&self, cause: Error, size: usize) -> Error {
        cause.context(format_args!(
            "cannot allocate {size} bytes on GPU {}, which has {} with {} held by this process",
            self.index,
            self.limits.memory_bytes,
            self.heap.reserved_bytes()
        ))
    }

    /// Frees memory of any kind. No unfinished work may use it.
    #[inline(always)]
    pub fn free(&self, address: u64) -> Result<()> {
        check_not_forked()?;
        if self.heap.free(address) {
            Ok(())
        } else {
            self.free_on_host(address)
        }
    }

    #[inline(never)]
    fn free_on_host(&self, address: u64) -> Result<()> {
        if self.platform.host_memory.free(address) {
            return Ok(());
        }
        Err(error!(
            InvalidArgument,
            "cannot free {address:#x}: it is not the start of a live allocation of GPU {}",
            self.index
        ))
    }

    /// Gives the free blocks that are kept for reuse back to HSA, pinned host memory among them,
    /// and tells how many bytes of the GPU's that was.
    pub fn release_cached_memory(&self) -> Result<usize> {
        check_not_forked()?;
        for heap in self.platform.host_memory.heaps() {
            heap.release_idle();
        }
        Ok(self.heap.release_idle())
    }

    /// Pins host memory for all GPUs, and gives the address at which they reach it. Pins are
    /// counted, and a range inside a pinned one shares its pin.
    ///
    /// # Safety
    /// The range must stay mapped until it is unpinned.
    pub unsafe fn pin(&self, address: u64, size: usize) -> Result<u64> {
        check_not_forked()?;
        // SAFETY: the caller keeps the range mapped until it is unpinned.
        unsafe { self.platform.host_memory.pin_for_user(address, size) }
    }

    pub fn unpin(&self, address: u64) -> Result<()> {
        check_not_forked()?;
        self.platform.host_memory.unpin_for_user(address)
    }

    /// Loads a code object. A borrowed image is not copied.
    pub fn load(&'static self, image: impl Into<Cow<'static, [u8]>>) -> Result<Module> {
        check_not_forked()?;
        Module::load(self, image.into())
    }

    /// Lends out an idle stream.
    #[inline]
    pub fn stream(&'static self) -> Result<PooledStream> {
        check_not_forked()?;
        Ok(PooledStream::take(self))
    }

    /// Waits for the device's part of all work sent so far, on every stream.
    pub fn wait_idle(&self) -> Result<()> {
        check_not_forked()?;
        self.streams.wait_for_all()?;
        self.platform.host_memory.unpin_finished_copies();
        Ok(())
    }

    /// Whether some stream has unfinished work. Never waits for the GPU.
    pub fn is_busy(&self) -> bool {
        self.streams.any_busy()
    }

    /// Whether a fault has made the device unusable.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.health.is_broken()
    }

    /// Whether `address` lies in this GPU's memory, in a part that this library took from HSA.
    #[inline]
    pub fn owns(&self, address: u64) -> bool {
        self.heap.holds(address, 1)
    }
}

impl FaultSink for Device {
    fn claim(&self, _: u64, fault: Fault) -> bool {
        self.health.record(fault);
        true
    }
}
