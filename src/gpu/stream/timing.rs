//! Reports a stream's operations with the times that HSA measured.

use crate::gpu::hsa::Signal;
use crate::trace::{self, Activity};
use crate::{Device, log};

/// A stream's operations whose times are not known yet.
#[derive(Default)]
pub(super) struct Unreported {
    /// The variable that the next copies move.
    pub label: Option<String>,
    operations: Vec<(&'static Signal, Activity, Option<String>)>,
}

impl Unreported {
    #[cold]
    pub fn add(&mut self, signal: &'static Signal, activity: Activity) {
        self.operations.push((signal, activity, self.label.clone()));
    }

    /// Reports the operations, which have all ended.
    #[cold]
    pub fn report(&mut self, device: &Device) {
        let stream = std::ptr::from_ref(self).addr();
        for (signal, activity, label) in self.operations.drain(..) {
            let (ticks, name) = match activity {
                Activity::Kernel(name) => (signal.packet_ticks(device.agent), name),
                Activity::Copy(..) => {
                    (signal.copy_ticks(), label.as_deref().unwrap_or("(unnamed)"))
                }
                Activity::Barrier => continue,
            };
            match ticks {
                Ok(ticks) => trace::record(device.index(), stream, activity, name, ticks),
                Err(cause) => log::warn(format_args!("{name} is left out of the timings: {cause}")),
            }
        }
    }
}
