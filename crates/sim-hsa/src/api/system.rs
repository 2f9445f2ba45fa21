//! Start-up, shut-down, system queries and events.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use sim_gpu::config::{Config, Problem};
use sim_gpu::memory::View;
use sim_gpu::stats::Counter;
use sim_gpu::{model, timestamp};

use super::arguments::{Answer, Out, Text};
use crate::events::{FaultEvent, FaultHandler};
use crate::memory::Slot;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::stats;
use crate::status::{Result, Status};
use crate::topology::Topology;

export!(
    fn hsa_init() -> Status {
        Status::of(Runtime::open())
    }
);

export!(
    fn hsa_status_string(status: Status, text: Out<*const c_char>) -> Status {
        Status::of(text.fill(|| Ok(status.text().ok_or(Status::INVALID_ARGUMENT)?.as_ptr())))
    }
);

fallible!(
    fn hsa_shut_down(runtime: &Runtime) -> Result {
        runtime.close()
    }

    fn hsa_system_get_info(runtime: &Runtime, attribute: u32, value: Answer) -> Result {
        const VERSION_MAJOR: u32 = 0;
        const VERSION_MINOR: u32 = 1;
        const TIMESTAMP: u32 = 2;
        const TIMESTAMP_FREQUENCY: u32 = 3;
        const SIGNAL_MAX_WAIT: u32 = 4;
        const ENDIANNESS: u32 = 5;
        const MACHINE_MODEL: u32 = 6;
        const EXTENSIONS: u32 = 7;
        const BUILD_VERSION: u32 = 0x200;
        const SVM_SUPPORTED: u32 = 0x201;
        const SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;
        const XNACK_ENABLED: u32 = 0x206;
        let mut gpus = runtime.topology.gpus().iter();
        match attribute {
            VERSION_MAJOR | VERSION_MINOR => value.set(1u16),
            TIMESTAMP => value.set(timestamp()),
            TIMESTAMP_FREQUENCY => value.set(1_000_000_000u64),
            SIGNAL_MAX_WAIT => value.set(u64::MAX),
            ENDIANNESS => value.set(0u32),
            MACHINE_MODEL => value.set(1u32),
            EXTENSIONS => value.set([0u8; 128]),
            BUILD_VERSION => {
                value.set(concat!("omprtl-sim ", env!("CARGO_PKG_VERSION"), "\0").as_ptr())
            }
            SVM_SUPPORTED => value.set(true),
            SVM_ACCESSIBLE_BY_DEFAULT => value.set(gpus.all(|gpu| gpu.reaches_pageable_memory())),
            XNACK_ENABLED => value.set(gpus.any(|gpu| gpu.reaches_pageable_memory())),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_register_system_event_handler(
        runtime: &Runtime,
        callback: Option<extern "C" fn(&FaultEvent, usize) -> Status>,
        data: usize,
    ) -> Result {
        let callback = callback.ok_or(Status::INVALID_ARGUMENT)?;
        runtime
            .events
            .add_fault_handler(FaultHandler { callback, data });
        Ok(())
    }

    fn hsa_amd_async_function(
        runtime: &'static Runtime,
        callback: Option<extern "C" fn(usize)>,
        data: usize,
    ) -> Result {
        let callback = callback.ok_or(Status::INVALID_ARGUMENT)?;
        runtime.events.post(move || callback(data));
        Ok(())
    }
);

/// The live value of a counter of `OMPRTL_SIM_STATS`, or `UINT64_MAX` if none has this name.
#[unsafe(no_mangle)]
unsafe extern "C" fn omprtl_sim_counter(name: Text) -> u64 {
    let name = name.get().ok().and_then(|name| str::from_utf8(name).ok());
    name.and_then(stats::by_name).unwrap_or(u64::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_targets() -> *const c_char {
    model::card_list().as_ptr()
}

/// Why `hsa_init` would refuse the settings as they are now, or null.
#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_settings_problem() -> *const c_char {
    static PROBLEM: Problem = Problem::new();
    let check = || Topology::new(&Config::from_environment()?, &Settings::from_environment()?);
    PROBLEM.keep(check().err())
}

/// Lends device memory and its shadow to the check for stale data.
#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_view(address: u64, size: u64, view: &mut MaybeUninit<View>) -> bool {
    View::lend(
        Slot::at(address).map(|slot| &slot.mapping),
        address,
        size,
        view,
    )
}

/// Counts a report that the runtime has made, so that a checked run fails.
#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_count_error() {
    stats::add(Counter::Errors, 1);
}
