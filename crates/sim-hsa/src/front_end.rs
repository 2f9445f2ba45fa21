//! What the simulated GPUs need to know of this runtime's memory and executables.

use std::ops::Range;

use sim_gpu::aql::Packet;
use sim_gpu::kernel::{Code, Descriptor, Image, Refusal};
use sim_gpu::memory::{Denial, Mapping, Span};
use sim_gpu::stats::{Counter, GpuCounter};
use sim_gpu::{Agent, FrontEnd, Machine, QueueError};

use crate::memory::Slot;
use crate::report;
use crate::runtime::Runtime;
use crate::stats::Tally;
use crate::topology::PoolKind;

impl FrontEnd for Runtime {
    #[inline]
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn agents(&self) -> &[Agent] {
        &self.topology.agents
    }

    #[inline(always)]
    fn mapping_at(&self, address: u64) -> Option<&'static Mapping> {
        Slot::at(address).map(|slot| &slot.mapping)
    }

    fn shared_range(&self, agent: &Agent, _: u64) -> Option<Range<u64>> {
        agent.reaches_pageable_memory().then_some(0..u64::MAX)
    }

    fn explain_unmapped(&self, address: u64) -> Option<Denial> {
        let lock = self.memory.lock_covering(address as usize);
        lock.map(|_| Denial::locked_elsewhere())
    }

    /// The caller of a copy vouches for its ordinary memory, which spares a system call.
    #[inline(always)]
    fn may_copy_in_place(&self, agent: &Agent, _: u64, _: u64, _: bool) -> bool {
        agent.reaches_pageable_memory()
    }

    fn code(&self, agent: &Agent, kernel_object: u64) -> Result<Code, String> {
        let image = self.loader.image_at(kernel_object);
        image
            .filter(|image| image.agent.index == agent.index && image.is_frozen())
            .ok_or("its kernel object is in no frozen executable of this GPU")?
            .code()
    }

    fn check_arguments(
        &self,
        agent: &Agent,
        packet: &Packet,
        kernel: &Descriptor,
    ) -> Result<(), Refusal> {
        let (address, size) = (packet.kernarg_address(), kernel.kernarg_size());
        let in_kernarg_pool = |slot: &Slot| slot.pool(&self.topology).kind == PoolKind::Kernarg;
        // HSA asks for 16, but LLVM 16's older plugin, which knows only version 4, gives 8.
        let is_aligned = address.is_multiple_of(16)
            || address.is_multiple_of(8)
                && (self.loader.image_at(packet.kernel_object()))
                    .is_some_and(|image| image.version == 4);
        let problem = if size == 0 {
            return Ok(());
        } else if !is_aligned {
            "are not aligned to 16 bytes"
        } else if !Slot::at(address).is_some_and(|slot| slot.is_live() && in_kernarg_pool(slot)) {
            "are not in a live allocation from the kernarg pool"
        } else if Span::new(self, agent, address, 0, false).is_none() {
            "are in memory to which this GPU was not given access"
        } else if Span::new(self, agent, address, size.into(), false).is_none() {
            "run past the end of their allocation"
        } else {
            return Ok(());
        };
        let reason = format!("its {size} bytes of arguments {problem}");
        Err((QueueError::PacketFormat, reason))
    }

    fn kernel_name(&self, kernel_object: u64) -> Option<String> {
        self.loader
            .image_at(kernel_object)?
            .kernel_name(kernel_object)
    }

    fn image(&self, kernel_object: u64) -> Option<Image> {
        Some(self.loader.image_at(kernel_object)?.with_source())
    }

    fn source_line(&self, kernel_object: u64, pc: u64) -> String {
        match self.loader.image_at(kernel_object) {
            Some(image) => image.source_line(pc),
            None => "unknown, as the image is gone".to_owned(),
        }
    }

    /// No kernel can reach a signal here, so there is nobody to wake.
    fn interrupt(&self) {}

    #[inline]
    fn count(&self, counter: Counter, amount: u64) {
        Tally::mine().add(counter, amount);
    }

    #[inline]
    fn count_dispatch(&self, agent: &Agent) {
        let tally = Tally::mine();
        tally.add(Counter::Dispatches, 1);
        tally.count_on_gpu(GpuCounter::Dispatches, agent.index);
    }

    fn abort(&self) -> ! {
        report::abort()
    }
}
