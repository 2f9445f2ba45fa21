//! Reports a stream's operations with the times that HSA measured.

use std::ops::Range;
use std::sync::RwLock;

use super::Stream;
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
    /// With its size, and the addresses that it spans on the GPU.
    Copy(Direction, usize, (u64, u64)),
    Barrier,
}

fn is_wanted() -> bool {
    events::wanted().has(Topics::TIMES)
}

/// Whether a new stream is to time its operations: they are wanted, and HSA is ready for it.
pub(super) fn is_on() -> bool {
    is_wanted() && read(&CLOCK).is_some()
}

/// One moment on both HSA's clock and that of events.
#[derive(Clone, Copy)]
struct Clock {
    ticks: u64,
    nanoseconds: f64,
    nanoseconds_per_tick: f64,
}

/// `None` until something is timed.
static CLOCK: RwLock<Option<Clock>> = RwLock::new(None);

/// The two clocks drift apart by some microseconds a second, so they are matched this often.
const CLOCK_LIFETIME_NANOSECONDS: f64 = 1e8;

impl Clock {
    fn read(hsa: Hsa) -> Result<Self> {
        let nanoseconds_per_tick = 1e9 / hsa.ticks_per_second()?.max(1) as f64;
        let (ticks, nanoseconds) = events::moment_of(|| hsa.timestamp());
        let clock = Self {
            ticks: ticks?,
            nanoseconds,
            nanoseconds_per_tick,
        };
        Ok(*write(&CLOCK).insert(clock))
    }

    fn recent(hsa: Hsa) -> Result<Self> {
        let is_recent =
            |clock: &Self| events::now() - clock.nanoseconds < CLOCK_LIFETIME_NANOSECONDS;
        let known = read(&CLOCK).filter(is_recent);
        known.map_or_else(|| Self::read(hsa), Ok)
    }

    fn event_time(self, ticks: Range<u64>) -> Range<f64> {
        let at = |ticks: u64| {
            let since = ticks.wrapping_sub(self.ticks).cast_signed();
            self.nanoseconds + since as f64 * self.nanoseconds_per_tick
        };
        at(ticks.start)..at(ticks.end.max(ticks.start))
    }
}

/// Call it whenever HSA has started.
pub(in crate::gpu) fn start_clock(hsa: Hsa) -> Result {
    if is_wanted() {
        hsa.time_copies()?;
        Clock::read(hsa)?;
    }
    Ok(())
}

impl Stream {
    /// Reports later operations with their times, if an observer has come to want them since HSA started.
    pub fn time_if_wanted(&mut self) -> Result {
        if is_wanted() && self.trace.is_none() {
            start_clock(self.device.platform.hsa)?;
            (self.timed, self.trace) = (true, Some(Box::default()));
        }
        Ok(())
    }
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
        // One for all, so that they stay in order.
        let clock = Clock::recent(device.platform.hsa);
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
                Activity::Copy(direction, bytes, addresses) => {
                    let variable = label.as_deref();
                    (
                        signal.copy_ticks(),
                        Work::Copy {
                            direction,
                            bytes,
                            addresses,
                            variable,
                        },
                    )
                }
                Activity::Barrier => continue,
            };
            let time = ticks.and_then(|ticks| Ok(clock.clone()?.event_time(ticks)));
            match time {
                Ok(time) => events::emit(&Event::GpuWork {
                    gpu: device.index(),
                    stream,
                    work,
                    time,
                }),
                Err(cause) => log::warn(format_args!(
                    "an operation is left out of the timings: {cause}"
                )),
            }
        }
    }
}
