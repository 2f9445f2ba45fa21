//! The functions through which programs and tools ask the simulator about itself.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use sim_gpu::config::Problem;
use sim_gpu::memory::View;
use sim_gpu::stats::Counter;
use sim_gpu::{FrontEnd, model};

use crate::driver::Driver;
use crate::{settings, stats};

/// The live value of a counter of `OMPRTL_SIM_STATS`, or `UINT64_MAX` if none has this name.
#[unsafe(no_mangle)]
unsafe extern "C" fn omprtl_sim_counter(name: *const c_char) -> u64 {
    // SAFETY: a name that is not null is a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    name.and_then(|name| stats::by_name(name.to_str().ok()?))
        .unwrap_or(u64::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_targets() -> *const c_char {
    model::card_list().as_ptr()
}

/// Why opening `/dev/kfd` would fail with the settings as they are now, or null.
#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_settings_problem() -> *const c_char {
    static PROBLEM: Problem = Problem::new();
    PROBLEM.keep(settings::from_environment().err())
}

/// Lends device memory and its shadow to the check for stale data.
#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_view(address: u64, size: u64, view: &mut MaybeUninit<View>) -> bool {
    let mapping = Driver::existing().and_then(|driver| driver.mapping_at(address));
    View::lend(mapping, address, size, view)
}

/// Counts a report that the runtime has made, so that a checked run fails.
#[unsafe(no_mangle)]
extern "C" fn omprtl_sim_count_error() {
    Driver::existing().inspect(|driver| driver.count(Counter::Errors, 1));
}
