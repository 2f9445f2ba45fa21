//! The driver's state for this process, and its life from the first `open` to the exit.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicPtr};

use sim_gpu::scheduler::Scheduler;
use sim_gpu::stats::Counter;
use sim_gpu::{Agent, Machine, exit, report};

use crate::code::CodeObjects;
use crate::events::Events;
use crate::memory::{Buffers, DeviceFile, SharedRanges};
use crate::poller::Poller;
use crate::queue::Doorbells;
use crate::settings::{self, Settings};
use crate::stats::Counters;
use crate::{INVALID, Result};

pub struct Driver {
    pub machine: Machine,
    pub settings: Settings,
    /// The CPU, then the GPUs.
    pub agents: Vec<Agent>,
    pub file: DeviceFile,
    pub buffers: Buffers,
    pub shared_ranges: SharedRanges,
    pub code_objects: CodeObjects,
    pub events: Events,
    pub doorbells: Doorbells,
    pub scheduler: Scheduler<Self>,
    pub poller: Poller,
    pub counters: Counters,
    /// In a forked child, its parent's state, which must not look like a leak.
    _inherited: Option<&'static Self>,
}

/// Each is null, or a driver that is never freed.
static CURRENT: AtomicPtr<Driver> = AtomicPtr::new(null_mut());
static INHERITED: AtomicPtr<Driver> = AtomicPtr::new(null_mut());

/// The first GPU's `gpu_id`. Real ones are hashes, so nothing may take them for indices.
const FIRST_GPU_ID: u32 = 0x5100;

impl Driver {
    /// The driver, if this process has opened it.
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: see `CURRENT`.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    /// Starts the driver if need be. This takes no lock, which a `fork` could leave held.
    pub fn open() -> Result<&'static Self> {
        if let Some(driver) = Self::existing() {
            return Ok(driver);
        }
        let driver = Self::new().map_err(|reason| {
            report::error(reason);
            INVALID
        })?;
        let driver = Box::into_raw(Box::new(driver));
        if (CURRENT.compare_exchange(null_mut(), driver, AcqRel, Acquire)).is_err() {
            // SAFETY: this is the box made above, which no other thread has seen.
            drop(unsafe { Box::from_raw(driver) });
        }
        Self::open()
    }

    fn new() -> std::result::Result<Self, String> {
        let (config, settings, agents) = settings::from_environment()?;
        let cannot = |cause| format!("cannot make the memory behind /dev/kfd: {cause}");
        let file = DeviceFile::new().map_err(cannot)?;
        Ok(Self {
            doorbells: Doorbells::new(&file, agents.len() - 1).map_err(cannot)?,
            file,
            buffers: Buffers::default(),
            shared_ranges: SharedRanges::default(),
            code_objects: CodeObjects::default(),
            events: Events::default(),
            scheduler: Scheduler::new(&config),
            poller: Poller::default(),
            counters: Counters::new(),
            machine: Machine::new(config)?,
            settings,
            agents,
            // SAFETY: see `INHERITED`.
            _inherited: unsafe { INHERITED.load(Relaxed).as_ref() },
        })
    }

    pub fn gpus(&self) -> &[Agent] {
        &self.agents[1..]
    }

    pub fn gpu(&self, gpu_id: u32) -> Result<&Agent> {
        let position = gpu_id.wrapping_sub(FIRST_GPU_ID);
        self.gpus().get(position as usize).ok_or(INVALID)
    }

    /// Whether kernels may use all of the process's memory.
    pub fn has_xnack(&self) -> bool {
        self.gpus().iter().any(Agent::reaches_pageable_memory)
    }
}

pub fn gpu_id(agent: &Agent) -> u32 {
    FIRST_GPU_ID + agent.index as u32 - 1
}

/// The GPUs' counter, which stamps packets and copies, and runs as fast as kernels' own clock.
pub fn gpu_clock(nanoseconds: u64) -> u64 {
    nanoseconds / (1_000_000_000 / sim_gpu::model::REAL_TIME_CLOCK_HZ)
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;

extern "C" fn constructor() {
    crate::interpose::find_originals();
    // SAFETY: the handler only stores to atomics, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
}

/// As with the real driver, queues and memory stay with the parent, and a child starts afresh.
extern "C" fn in_forked_child() {
    let parents = CURRENT.swap(null_mut(), Relaxed);
    if !parents.is_null() {
        INHERITED.store(parents, Relaxed);
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

extern "C" fn destructor() {
    // Other libraries' destructors may still use the GPUs.
    exit::register(finish);
}

/// The thread on which ROCr calls the program about a queue's error, once there has been one.
static ERROR_THREAD: AtomicI32 = AtomicI32::new(0);

/// Call it on ROCr's thread, as that is about to tell the program of a queue's error.
///
/// GCC's libgomp calls `exit` there, and then destroys the queue, for which ROCr waits until the
/// callback has returned. So an exit on this thread skips the destructors, which would hang.
pub fn expect_exit_from_callback() {
    extern "C" fn leave(exit_status: c_int, argument: *mut c_void) {
        // SAFETY: gettid has no preconditions.
        if ERROR_THREAD.load(Relaxed) == unsafe { libc::gettid() } {
            finish(exit_status, argument);
            exit::at_once(exit_status);
        }
    }
    // SAFETY: as above.
    if ERROR_THREAD.swap(unsafe { libc::gettid() }, Relaxed) == 0 {
        exit::register(leave);
    }
}

extern "C" fn finish(exit_status: c_int, _: *mut c_void) {
    if let Some(driver) = Driver::existing() {
        driver.write_statistics();
        driver.machine.save_profiles();
        let errors = driver.counters.get(Counter::Errors as usize);
        exit::fail_if_checks_did(&driver.machine.config, exit_status, errors);
    }
}
