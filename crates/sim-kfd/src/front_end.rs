//! What the simulated GPUs need to know of the driver's memory and code.

use std::fmt::Display;
use std::ops::Range;

use sim_gpu::kernel::{Code, Image};
use sim_gpu::memory::{Denial, Mapping};
use sim_gpu::stats::{Counter, GpuCounter};
use sim_gpu::{Agent, FrontEnd, Machine, report};

use crate::driver::Driver;

impl FrontEnd for Driver {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn agents(&self) -> &[Agent] {
        &self.agents
    }

    fn mapping_at(&self, address: u64) -> Option<&'static Mapping> {
        self.buffers.mapping_at(address)
    }

    fn shared_range(&self, agent: &Agent, address: u64) -> Option<Range<u64>> {
        match agent.reaches_pageable_memory() {
            true => Some(0..u64::MAX),
            false => self.shared_ranges.open_to(agent, address),
        }
    }

    fn explain_unmapped(&self, address: u64) -> Option<Denial> {
        self.buffers.explain_unmapped(address)
    }

    fn code(&self, agent: &Agent, kernel_object: u64) -> Result<Code, String> {
        let program = self.code_objects.program(self, agent, kernel_object);
        program.map(|program| program.code)
    }

    fn kernel_name(&self, kernel_object: u64) -> Option<String> {
        self.code_objects.kernel_name(self, kernel_object)
    }

    fn image(&self, kernel_object: u64) -> Option<Image> {
        self.code_objects.image(self, kernel_object)
    }

    fn source_line(&self, kernel_object: u64, pc: u64) -> String {
        self.code_objects.source_line(self, kernel_object, pc)
    }

    fn interrupt(&self) {
        self.events.interrupt(None);
    }

    fn count(&self, counter: Counter, amount: u64) {
        self.counters.bump(counter as usize, amount);
    }

    fn count_dispatch(&self, agent: &Agent) {
        self.count(Counter::Dispatches, 1);
        let on_gpu = GpuCounter::Dispatches.index(agent.index);
        self.counters.bump(on_gpu, 1);
    }

    /// ROCr may abort once it hears of the error, so the counters are written at once.
    fn report(&self, message: impl Display) {
        self.count(Counter::Errors, 1);
        report::error(message);
        self.write_statistics();
    }

    fn abort(&self) -> ! {
        std::process::abort()
    }
}
