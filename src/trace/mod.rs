//! Where a program's time goes: a summary at exit (`OMPRTL_SUMMARY`) and a timeline for Perfetto
//! (`LIBOMPTARGET_PROFILE`). Device times are HSA's. With both off, each hook is one test.

mod summary;
mod timeline_file;

use std::ops::Range;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use crate::gpu::hsa::Hsa;
use crate::image::{KernelInfo, TargetId};
use crate::sync::lock;
use crate::{Result, log, settings};
use summary::Summary;
use timeline_file::{TimelineFile, Track};

/// The label of copies that the program did not ask for.
pub(crate) const SET_UP: &str = "(runtime set-up)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
    BetweenDevices,
}

#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Kernel(&'static str),
    Copy(Direction, usize),
    Barrier,
}

struct Recorder {
    origin: Instant,
    outputs: Mutex<Outputs>,
}

#[derive(Default)]
struct Outputs {
    summary: Option<Summary>,
    file: Option<TimelineFile>,
    clock: Clock,
}

/// Turns HSA's ticks into nanoseconds since the recorder's origin.
#[derive(Clone, Copy, Default)]
struct Clock {
    ticks: u64,
    nanoseconds: f64,
    nanoseconds_per_tick: f64,
}

impl Clock {
    fn convert(self, ticks: Range<u64>) -> Range<f64> {
        let at = |ticks: u64| {
            self.nanoseconds
                + ticks.wrapping_sub(self.ticks).cast_signed() as f64 * self.nanoseconds_per_tick
        };
        at(ticks.start)..at(ticks.end.max(ticks.start))
    }
}

static RECORDER: LazyLock<Option<Recorder>> = LazyLock::new(|| {
    let label = settings::text("OMPRTL_TIME_LABEL");
    let summary = settings::flag("OMPRTL_SUMMARY")
        .unwrap_or(false)
        .then(|| Summary::new(label.clone()));
    let path = std::env::var_os("LIBOMPTARGET_PROFILE").filter(|path| !path.is_empty());
    let file = path.map(|path| TimelineFile::new(path.into(), label));
    if summary.is_none() && file.is_none() {
        return None;
    }
    extern "C" fn at_exit() {
        let _ = std::panic::catch_unwind(finish);
    }
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    Some(Recorder {
        origin: Instant::now(),
        outputs: Mutex::new(Outputs {
            summary,
            file,
            ..Outputs::default()
        }),
    })
});

impl Recorder {
    fn now(&self) -> f64 {
        self.origin.elapsed().as_nanos() as f64
    }
}

/// The first call also arranges for the output at exit, after any handlers registered later.
#[inline]
pub fn enabled() -> bool {
    RECORDER.is_some()
}

pub(crate) fn start_clock(hsa: Hsa) -> Result<()> {
    if let Some(recorder) = &*RECORDER {
        hsa.time_copies()?;
        let nanoseconds_per_tick = 1e9 / hsa.ticks_per_second()?.max(1) as f64;
        lock(&recorder.outputs).clock = Clock {
            ticks: hsa.timestamp()?,
            nanoseconds: recorder.now(),
            nanoseconds_per_tick,
        };
    }
    Ok(())
}

pub(crate) fn describe_kernel(name: &'static str, info: &KernelInfo, target: &TargetId) {
    if let Some(recorder) = &*RECORDER
        && let Some(summary) = &mut lock(&recorder.outputs).summary
    {
        summary.describe_kernel(name, info, target);
    }
}

/// Prints the summary and completes the file. Later activity still reaches the file. Call it
/// before aborting; at a normal exit it is called for you.
pub fn finish() {
    let Some(recorder) = &*RECORDER else { return };
    if crate::gpu::runtime::check_not_forked().is_err() {
        return;
    }
    let mut outputs = lock(&recorder.outputs);
    if let Some(summary) = outputs.summary.take().filter(|summary| !summary.is_empty()) {
        log::print_line(summary);
    }
    if let Some(file) = &mut outputs.file {
        file.finish();
    }
}

/// A stretch of the calling thread's time, which ends when this is dropped.
pub struct Span {
    name: String,
    start: f64,
}

/// Starts a span on the timeline. `name` is called only when one is being recorded.
#[inline]
pub fn span(name: impl FnOnce() -> String) -> Option<Span> {
    RECORDER.as_ref().map(|recorder| Span {
        name: name(),
        start: recorder.now(),
    })
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(recorder) = &*RECORDER
            && crate::gpu::runtime::check_not_forked().is_ok()
            && let Some(file) = &mut lock(&recorder.outputs).file
        {
            file.add(
                Track::this_thread(),
                &self.name,
                self.start..recorder.now(),
                None,
            );
        }
    }
}

/// Records an operation that has ended. `ticks` are on HSA's clock.
#[cold]
pub(crate) fn record(
    device: usize,
    stream: usize,
    activity: Activity,
    name: &str,
    ticks: Range<u64>,
) {
    let Some(recorder) = &*RECORDER else { return };
    let Outputs {
        summary,
        file,
        clock,
    } = &mut *lock(&recorder.outputs);
    let time = clock.convert(ticks);
    if let Some(summary) = summary {
        summary.add(activity, name, time.end - time.start);
    }
    if let Some(file) = file {
        file.add(Track::Stream { device, stream }, name, time, Some(activity));
    }
}
