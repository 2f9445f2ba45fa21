//! One stream of events, which `LIBOMPTARGET_INFO`, the summary, the timeline and OMPT all observe.
//!
//! A source first asks whether an event's topic is [`wanted`], which is one load, and builds the
//! event only if it is. It holds no lock when it calls [`emit`], so an observer may block, or call
//! back into the runtime. Events are plain data: this module knows none of the layers above it.

mod event;
mod info;
mod summary;
mod timeline;
mod waste;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, Once, OnceLock};
use std::time::Instant;

pub use event::*;
pub use info::{info_bits, set_info_bits, table_text};
pub use timeline::path_for_this_rank;

use crate::settings;
use crate::sync::lock;

/// The name of copies that the program did not ask for.
pub const SET_UP: &str = "(runtime set-up)";

/// The name of copies in a program that was built without `-g`.
const UNNAMED: &str = "(unnamed)";

pub trait Observer: Sync {
    /// After the answer has changed, call [`update_wanted`].
    fn topics(&self) -> Topics;

    /// Called on the thread that caused the event, or that saw the GPU's work end.
    fn observe(&self, event: &Event<'_>);

    /// The process is about to end. Exit handlers may still cause events afterwards.
    fn finish(&self) {}
}

/// An observer, and the topics that it last asked for.
struct Subscription {
    observer: &'static dyn Observer,
    topics: AtomicU32,
}

/// Only ever added to, so that reading takes no lock.
static SUBSCRIPTIONS: [OnceLock<Subscription>; 8] = [const { OnceLock::new() }; _];
static WANTED: AtomicU32 = AtomicU32::new(0);

fn subscriptions() -> impl Iterator<Item = &'static Subscription> {
    SUBSCRIPTIONS.iter().map_while(OnceLock::get)
}

/// Subscribes the observers that the environment asks for. Their output at exit comes after the
/// exit handlers that are registered later, so a front end calls this as early as it can.
pub fn start() {
    extern "C" fn at_exit() {
        let _ = std::panic::catch_unwind(finish);
    }
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        subscribe(info::Lines::from_environment());
        let label = settings::text("OMPRTL_TIME_LABEL");
        if settings::flag("OMPRTL_SUMMARY").unwrap_or(false) {
            subscribe(summary::Summary::new(label.clone()));
        }
        if let Some(path) = std::env::var_os("LIBOMPTARGET_PROFILE").filter(|path| !path.is_empty())
        {
            subscribe(timeline::Timeline::new(path.into(), label));
        }
        if wanted().has(Topics::TIMES) {
            // SAFETY: the handler does not unwind, and this library is never unloaded.
            unsafe { libc::atexit(at_exit) };
        }
    });
}

/// Adds an observer for the rest of the process.
pub fn subscribe(observer: impl Observer + 'static) {
    let observer: &'static dyn Observer = Box::leak(Box::new(observer));
    let topics = || AtomicU32::new(0);
    let has_place = (SUBSCRIPTIONS.iter()).any(|place| {
        place
            .set(Subscription {
                observer,
                topics: topics(),
            })
            .is_ok()
    });
    assert!(has_place, "too many observers");
    update_wanted();
}

/// Asks each observer for its topics again.
pub fn update_wanted() {
    static UPDATING: Mutex<()> = Mutex::new(());
    let _updating = lock(&UPDATING);
    let mut all = 0;
    for Subscription { observer, topics } in subscriptions() {
        let Topics(bits) = observer.topics();
        topics.store(bits, Ordering::Relaxed);
        all |= bits;
    }
    WANTED.store(all, Ordering::Relaxed);
}

/// The topics that some observer wants.
#[inline]
pub fn wanted() -> Topics {
    Topics(WANTED.load(Ordering::Relaxed))
}

#[cold]
pub fn emit(event: &Event<'_>) {
    let topic = event.topic();
    if topic == Topics::TIMES && !owns_timings() {
        return;
    }
    subscriptions()
        .filter(|one| Topics(one.topics.load(Ordering::Relaxed)).has(topic))
        .for_each(|one| one.observer.observe(event));
}

/// Tells of an operation, which is built only if it is wanted.
#[inline(always)]
pub fn operation(device: u32, operation: impl FnOnce() -> Operation) {
    if wanted().has(Topics::OPERATIONS) {
        emit(&Event::Operation {
            device,
            operation: &operation(),
        });
    }
}

/// Tells of a change to a device.
pub fn device_change(device: u32, change: DeviceChange) {
    emit(&Event::Device { device, change });
}

/// Completes the observers' output. Call it before aborting; at a normal exit it is called for you.
pub fn finish() {
    if owns_timings() {
        subscriptions().for_each(|one| one.observer.finish());
    }
}

/// False in the child of a process that had timed something. The child's copy of the tables and of
/// the trace file is the parent's to write.
fn owns_timings() -> bool {
    static OWNER: OnceLock<u32> = OnceLock::new();
    let process = std::process::id();
    *OWNER.get_or_init(|| process) == process
}

/// The clock of all times in events, in nanoseconds.
pub fn now() -> f64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as f64
}

/// A reading of another clock, and [`now`] at that moment. It is the best of a few, since the
/// thread may lose its processor between the two.
pub fn moment_of<T>(read: impl Fn() -> T) -> (T, f64) {
    let attempt = || {
        let (before, reading, after) = (now(), read(), now());
        (after - before, reading, before.midpoint(after))
    };
    let better = |a: (f64, T, f64), b: (f64, T, f64)| if a.0 <= b.0 { a } else { b };
    let (_, reading, moment) = better(better(attempt(), attempt()), attempt());
    (reading, moment)
}

/// A stretch of the calling thread's time, which ends when this is dropped.
pub struct Span {
    name: String,
    start: f64,
}

/// Starts a span. `name` is called only if times are wanted.
#[inline]
pub fn span(name: impl FnOnce() -> String) -> Option<Span> {
    wanted().has(Topics::TIMES).then(|| Span {
        name: name(),
        start: now(),
    })
}

impl Drop for Span {
    fn drop(&mut self) {
        emit(&Event::HostWork {
            name: &self.name,
            time: self.start..now(),
        });
    }
}
