//! Finds stale data between the host and simulated GPUs, under `omprtl run --check`.
//!
//! It observes the runtime's events. Before a kernel it marks, in the simulator's shadow memory,
//! what the host has changed since it was sent. Afterwards it marks on the host what the kernel has
//! changed. A mark is no fault: only reading marked bytes is. docs/stale-data.md has the rules.
//!
//! | Module | Holds |
//! |---|---|
//! | `ledger`, `allowance` | All mappings and constructs, and the time that they may take |
//! | `findings`, `report` | What reports say, and how they are given |
//! | `heap` | Where blocks from `malloc` end |
//! | `history` | The bytes of one mapping |
//! | `watch` | Noticing the host's reads |
//! | `simulator` | Device memory and its shadow |
//! | `call_stack`, `site`, `block` | Source lines; sets of bytes |

mod allowance;
mod block;
mod call_stack;
mod findings;
mod heap;
mod history;
mod ledger;
mod report;
mod simulator;
mod site;
mod watch;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Duration;

use ledger::Ledger;
use omprtl_amdgpu::events::{self, Event, Observer, Stage, Topics};
use omprtl_amdgpu::settings;
use omprtl_amdgpu::sync::lock;
use watch::{Read, Verdict};

struct Checker {
    ledger: Mutex<Ledger>,
    /// A forked child has a copy of the ledger, but none of the GPUs.
    process: u32,
}

static CHECKER: OnceLock<Checker> = OnceLock::new();

thread_local! {
    /// The construct that this thread is working on.
    static CONSTRUCT: Cell<usize> = const { Cell::new(0) };
}

/// Starts checking if the environment asks for it. Call it once, before the program starts threads.
pub fn start() {
    extern "C" fn at_exit() {
        watch::pause();
        _ = std::panic::catch_unwind(|| ledger_if_free().map(|mut ledger| ledger.at_exit()));
        watch::resume();
    }
    if settings::flag("OMPRTL_SIM_CHECK") != Some(true)
        || settings::flag("OMPRTL_CHECK_STALE") == Some(false)
    {
        return;
    }
    let unwatched = watch::start(judge).err();
    CHECKER.get_or_init(|| Checker {
        ledger: Mutex::new(Ledger::new(unwatched)),
        process: std::process::id(),
    });
    events::subscribe(Subscriber);
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    unsafe { libc::atexit(at_exit) };
}

/// What is mapped at a device address and, if it is stale, what is missing.
pub fn describe(device_address: u64) -> Option<String> {
    ledger_if_free()?.describe(device_address)
}

fn checker() -> Option<&'static Checker> {
    CHECKER
        .get()
        .filter(|checker| checker.process == std::process::id())
}

/// Gives up after a while, since a signal handler may have interrupted the ledger's holder.
fn ledger_if_free() -> Option<MutexGuard<'static, Ledger>> {
    const TRIES: u32 = 1000;
    let ledger = &checker()?.ledger;
    (0..TRIES).find_map(|_| match ledger.try_lock() {
        Ok(ledger) => Some(ledger),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            std::thread::sleep(Duration::from_millis(1));
            None
        }
    })
}

fn judge(read: &Read) -> Verdict {
    ledger_if_free().map_or(Verdict::Done, |mut ledger| ledger.judge(read))
}

struct Subscriber;

impl Observer for Subscriber {
    fn topics(&self) -> Topics {
        Topics::PROGRESS | Topics::MAPPINGS_CHANGED | Topics::COPIES
    }

    fn observe(&self, event: &Event<'_>) {
        let Some(Checker { ledger, .. }) = CHECKER.get() else {
            return;
        };
        match *event {
            Event::Progress {
                construct,
                location,
                stage,
            } => {
                // The runtime's own accesses are not the program's reads.
                watch::pause();
                CONSTRUCT.set(construct);
                if !matches!(stage, Stage::Parked | Stage::Resumed) {
                    lock(ledger).progress(construct, location, stage);
                }
                if matches!(stage, Stage::Launching | Stage::Finished) {
                    watch::note_start();
                }
                if matches!(stage, Stage::Parked | Stage::Finished) {
                    watch::resume();
                }
            }
            Event::Data { device, event } => lock(ledger).data(CONSTRUCT.get(), device, event),
            Event::Variables {
                device,
                mappings,
                is_loaded,
            } => {
                watch::pause();
                lock(ledger).variables(device, mappings, is_loaded);
                watch::resume();
            }
            _ => {}
        }
    }
}
