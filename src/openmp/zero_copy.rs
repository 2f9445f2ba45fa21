//! When mapped data is used in place although the program does not require unified shared memory.

use std::sync::{LazyLock, Once};

use crate::image::Feature;
use crate::{Device, log, settings};

pub fn is_zero_copy_asked() -> bool {
    static IS_ASKED: LazyLock<bool> =
        LazyLock::new(|| settings::flag("OMPX_APU_MAPS").unwrap_or(false));
    *IS_ASKED
}

/// As in AMD's and LLVM's runtimes: with xnack on, on an APU or wherever the user asks for it.
pub fn is_zero_copy(device: &Device) -> bool {
    static WARNED: Once = Once::new();
    let remedy = match device.target_id().xnack {
        Feature::On => return is_zero_copy_asked() || device.is_apu(),
        Feature::Off => "has xnack off. Run with HSA_XNACK=1",
        _ => "has no xnack",
    };
    if is_zero_copy_asked() {
        WARNED.call_once(|| {
            log::warn(format_args!(
                "mapped data is copied despite OMPX_APU_MAPS, since this {} {remedy}",
                device.target_id().processor()
            ))
        });
    }
    false
}
