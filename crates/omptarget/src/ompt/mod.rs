//! OMPT: turns the runtime's events into the device callbacks and traces of OpenMP 5.2.
//!
//! libomp starts the tool and keeps its callbacks. We connect to libomp, and observe events only
//! if it has a tool. docs/ompt.md says what a tool sees.

mod abi;
mod callbacks;
pub mod caller;
mod devices;
mod lookup;
mod records;
mod region;
mod search;
mod trace;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use abi::{Data, Lookup, StartToolResult};
use omprtl_amdgpu::ThreadSlot;
use omprtl_amdgpu::events::{self, Event, Observer, Topics};
use region::Region;

use crate::libomp;

thread_local! {
    static REGION: ThreadSlot<Box<Region>> = const { ThreadSlot::new() };
    /// What a tool itself asks of the runtime from a callback is not reported back to it.
    static IS_OBSERVING: Cell<bool> = const { Cell::new(false) };
}

/// Starts libomp, and with it any tool. Call it before a library registers.
pub fn connect() {
    static RESULT: StartToolResult = StartToolResult {
        initialize,
        finalize,
        data: Data::NONE,
    };
    static IS_OFFERED: AtomicBool = AtomicBool::new(false);
    if IS_OFFERED.load(Ordering::Relaxed) {
        return;
    }
    type Connect = unsafe extern "C" fn(*const StartToolResult);
    // SAFETY: that is its type in libomp 16 to 23.
    if let Some(connect) = unsafe { libomp::find::<Connect>(c"ompt_libomp_connect") }
        && !IS_OFFERED.swap(true, Ordering::Relaxed)
    {
        // SAFETY: libomp keeps the pointer, and only reads through it.
        unsafe { connect(&RESULT) };
    }
}

/// libomp calls this only if a tool is active.
extern "C" fn initialize(lookup: Lookup, _host_number: c_int, _data: *mut Data) -> c_int {
    callbacks::connect(lookup);
    events::subscribe(Tool);
    1
}

/// The tool has been finalized by now, and libomp is about to unload it.
extern "C" fn finalize(_data: *mut Data) {
    callbacks::disconnect();
    events::update_wanted();
}

struct Tool;

impl Observer for Tool {
    /// Only what its callbacks need, so that a tool for the host alone slows no construct.
    fn topics(&self) -> Topics {
        let is_traced = devices::any_traced();
        let constructs =
            Topics::PROGRESS | Topics::OPERATIONS | Topics::MAPPINGS_CHANGED | Topics::COPIES;
        let needs = [
            (true, Topics::DEVICES),
            (is_traced || callbacks::any_for_constructs(), constructs),
            (is_traced, Topics::TIMES),
            (callbacks::data_op_emi().is_some(), Topics::TRANSFERS),
            (callbacks::any_for_maps(), Topics::MAP_LISTS),
        ];
        let topics = (needs.into_iter())
            .filter(|&(is_needed, _)| is_needed && callbacks::is_connected())
            .fold(Topics::default(), |all, (_, topics)| all | topics);
        caller::set_wanted(topics.has(Topics::OPERATIONS));
        topics
    }

    fn observe(&self, event: &Event<'_>) {
        if let Event::Device { device, change } = event {
            devices::take_note(*device, change);
        }
        if IS_OBSERVING.replace(true) {
            return;
        }
        if let Event::Device { device, change } = event {
            devices::report(*device, change);
        } else {
            let mut region = ThreadSlot::take(&REGION).unwrap_or_default();
            region.observe(event);
            ThreadSlot::replace(&REGION, region);
        }
        IS_OBSERVING.set(false);
    }

    fn finish(&self) {
        devices::flush_traces();
    }
}
