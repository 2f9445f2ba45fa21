//! Reports a stream's operations with the times that HSA measured.

use std::ops::Range;
use std::sync::RwLock;

use crate::events::{self, Direction, Event, Topics, Work};
use crate::gpu::hsa::{Hsa, Signal};
use crate::sync::{read, write};
use crate::{Device, Result, log};

/// What an operation of a stream does.
#[derive(Clone, Copy)]
pub(super) enum Activity {
    Kernel {
        symbol: &'static str,
        groups: [u32; 3],
        group_size: [u32; 3],
    },
    Copy(Direction, usize),
    Barrier,
}

/// Whether HSA has to time each operation.
#[inline]
pub(super) fn is_wanted() -> bool {
    events::wanted().has(Topics::TIMES)
}

/// One moment on both HSA's clock and that of events.
struct Clock {
    ticks: u64,
    nanoseconds: f64,
    nanoseconds_per_tick: f64,
}

static CLOCK: RwLock<Clock> = RwLock::new(Clock {
    ticks: 0,
    nanoseconds: 0.0,
    nanoseconds_per_tick: 1.0,
});

/// Call it whenever HSA has started.
pub(in crate::gpu) fn start_clock(hsa: Hsa) -> Result {
    if is_wanted() {
        hsa.time_copies()?;
        *write(&CLOCK) = Clock {
            nanoseconds_per_tick: 1e9 / hsa.ticks_per_second()?.max(1) as f64,
            ticks: hsa.timestamp()?,
            nanoseconds: events::now(),
        };
    }
    Ok(())
}

fn event_time(ticks: Range<u64>) -> Range<f64> {
    let clock = read(&CLOCK);
    let at = |ticks: u64| {
        let since = ticks.wrapping_sub(clock.ticks).cast_signed();
        clock.nanoseconds + since as f64 * clock.nanoseconds_per_tick
    };
    at(ticks.start)..at(ticks.end.max(ticks.start))
}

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
            let (ticks, work) = match activity {
                Activity::Kernel {
                    symbol,
                    groups,
                    group_size,
                } => (
                    signal.packet_ticks(device.agent),
                    Work::Kernel {
                        symbol,
                        groups,
                        group_size,
                    },
                ),
                Activity::Copy(direction, bytes) => {
                    let variable = label.as_deref();
                    (
                        signal.copy_ticks(),
                        Work::Copy {
                            direction,
                            bytes,
                            variable,
                        },
                    )
                }
                Activity::Barrier => continue,
            };
            match ticks {
                Ok(ticks) => events::emit(&Event::GpuWork {
                    gpu: device.index(),
                    stream,
                    work,
                    time: event_time(ticks),
                }),
                Err(cause) => log::warn(format_args!(
                    "an operation is left out of the timings: {cause}"
                )),
            }
        }
    }
}
