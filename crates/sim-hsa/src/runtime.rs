//! The library's state, and its life from `hsa_init` to the end of the process.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use sim_gpu::config::Config;
use sim_gpu::scheduler::Scheduler;
use sim_gpu::stats::Counter;
use sim_gpu::{Machine, exit};

use crate::events::Events;
use crate::loader::Loader;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::status::{Result, Status, require};
use crate::topology::{self, Topology};
use crate::{fork_lock, report, signal, stats};

pub struct Runtime {
    pub machine: Machine,
    pub settings: Settings,
    pub topology: Topology,
    pub memory: Memory,
    pub loader: Loader,
    pub scheduler: Scheduler<Self>,
    pub events: Events,
    pub profile_copies: AtomicBool,
    fallible_calls: AtomicU64,
}

/// Null, or a runtime that is never freed.
static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
static OPEN_COUNT: AtomicU32 = AtomicU32::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);

impl Runtime {
    /// `hsa_init`.
    pub fn open() -> Result {
        refuse_if_forked("hsa_init")?;
        // As in ROCr, a call that only counts takes no lock.
        let count_up = |count: u32| (count != 0).then_some(count + 1);
        match Self::existing().filter(|_| OPEN_COUNT.load(SeqCst) != 0) {
            Some(runtime) => runtime.fail_if_due("hsa_init")?,
            None => return fork_lock::hold("hsa_init", Self::start),
        }
        match OPEN_COUNT.fetch_update(SeqCst, SeqCst, count_up) {
            Ok(_) => Ok(()),
            Err(_) => fork_lock::hold("hsa_init", Self::start),
        }
    }

    fn start() -> Result {
        // As ROCr does, a start after the last shutdown reads the environment anew.
        let is_current = |old: &&Self| OPEN_COUNT.load(SeqCst) != 0 || old.settings.are_current();
        let runtime = match Self::existing().filter(is_current) {
            Some(runtime) => runtime,
            None => {
                let runtime =
                    Self::new().map_err(|reason| report::refuse(Status::ERROR, reason))?;
                let runtime: &Self = Box::leak(Box::new(runtime));
                RUNTIME.store(std::ptr::from_ref(runtime).cast_mut(), Release);
                runtime
            }
        };
        runtime.fail_if_due("hsa_init")?;
        OPEN_COUNT.fetch_add(1, SeqCst);
        Ok(())
    }

    /// `hsa_shut_down`. What the program leaked stays, and shows in the counters.
    pub fn close(&self) -> Result {
        let before = OPEN_COUNT.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        if before.map_err(|_| Status::NOT_INITIALIZED)? == 1 {
            fork_lock::hold("hsa_shut_down", || {
                self.events.forget_fault_handlers();
                topology::invalidate_handles();
            });
        }
        Ok(())
    }

    fn new() -> std::result::Result<Self, String> {
        let config = Config::from_environment()?;
        let settings = Settings::from_environment()?;
        let runtime = Self {
            topology: Topology::new(&config, &settings)?,
            memory: Memory::new(&config),
            loader: Loader::default(),
            scheduler: Scheduler::new(&config),
            events: Events::default(),
            profile_copies: AtomicBool::new(false),
            fallible_calls: AtomicU64::new(0),
            machine: Machine::new(config)?,
            settings,
        };
        signal::reserve_table()?;
        static WATCH_FORKS: Once = Once::new();
        // SAFETY: the handlers only touch a lock and atomics, and the library is never unloaded.
        WATCH_FORKS.call_once(|| unsafe {
            libc::pthread_atfork(
                Some(fork_lock::acquire),
                Some(fork_lock::release),
                Some(in_forked_child),
            );
        });
        Ok(runtime)
    }

    /// Whether packets retire and copies happen in the calling thread, and kernels are not executed.
    #[inline]
    pub fn is_instant(&self) -> bool {
        self.machine.config.instant
    }

    /// The runtime, if `hsa_init` ever made it.
    #[inline]
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: see `RUNTIME`.
        unsafe { RUNTIME.load(Acquire).as_ref() }
    }

    /// Admits a call of the function `name`, which can fail.
    #[inline]
    pub fn enter(name: &'static str) -> Result<&'static Self> {
        if OPEN_COUNT.load(Acquire) == 0 {
            refuse_if_forked(name)?;
            return Err(Status::NOT_INITIALIZED);
        }
        let runtime = Self::existing().ok_or(Status::NOT_INITIALIZED)?;
        runtime.fail_if_due(name)?;
        Ok(runtime)
    }

    #[inline]
    fn fail_if_due(&self, name: &'static str) -> Result {
        let Some(due) = self.settings.fail_call else {
            return Ok(());
        };
        let fails = self.fallible_calls.fetch_add(1, Relaxed) + 1 == due.get();
        if fails {
            report::print(format_args!(
                "OMPRTL_SIM_FAIL_CALL: call {due}, {name}, fails"
            ));
        }
        require(!fails, Status::OUT_OF_RESOURCES)
    }
}

/// A child can start afresh only if its parent had shut HSA down.
extern "C" fn in_forked_child() {
    // SAFETY: this is the child's only thread.
    unsafe { fork_lock::reset() };
    if OPEN_COUNT.swap(0, Relaxed) == 0 {
        RUNTIME.store(std::ptr::null_mut(), Relaxed);
    } else {
        FORKED.store(true, Relaxed);
    }
}

/// Like a real driver's queues, the worker threads stay with the parent.
pub fn refuse_if_forked(name: &str) -> Result {
    if FORKED.load(Relaxed) {
        let message = format!("{name}: HSA cannot be used in a process forked after hsa_init");
        return Err(report::refuse(Status::ERROR, message));
    }
    Ok(())
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

extern "C" fn destructor() {
    if Runtime::existing().is_some() && !FORKED.load(Relaxed) {
        // Other libraries' destructors may still use HSA.
        exit::register(finish);
    }
}

extern "C" fn finish(exit_status: c_int, _: *mut c_void) {
    stats::write_file();
    if let Some(runtime) = Runtime::existing() {
        runtime.machine.save_profiles();
        let errors = stats::total(Counter::Errors);
        exit::fail_if_checks_did(&runtime.machine.config, exit_status, errors);
    }
}
