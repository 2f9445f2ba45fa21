//! A Chrome trace, written as it happens so that memory stays flat and a crash loses little.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{Direction, Event, Observer, Topics, Work, volume};
use crate::sync::lock;
use crate::{kernel_name, log, settings};

const RANK_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];
const FLUSH_NANOSECONDS: f64 = 10e6;
const ENDING: &[u8] = b"\n]\n";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Thread(i32),
    /// `stream` is any number that tells streams apart.
    Stream {
        device: usize,
        stream: usize,
    },
}

impl Track {
    fn this_thread() -> Self {
        // SAFETY: has no preconditions.
        Self::Thread(unsafe { libc::gettid() })
    }
}

pub(super) struct Timeline(Mutex<TimelineFile>);

struct TimelineFile {
    path: PathBuf,
    time_label: Option<String>,
    /// Opened at the first event, so that processes that never offload leave no file.
    writer: Option<BufWriter<File>>,
    failed: bool,
    finished: bool,
    next_flush: f64,
    tracks: BTreeMap<Track, usize>,
    /// By symbol.
    kernel_names: BTreeMap<String, String>,
}

impl Timeline {
    pub fn new(path: PathBuf, time_label: Option<String>) -> Self {
        Self(Mutex::new(TimelineFile {
            path,
            time_label,
            writer: None,
            failed: false,
            finished: false,
            next_flush: 0.0,
            tracks: BTreeMap::new(),
            kernel_names: BTreeMap::new(),
        }))
    }
}

impl Observer for Timeline {
    fn topics(&self) -> Topics {
        Topics::TIMES
    }

    fn observe(&self, event: &Event<'_>) {
        let mut file = lock(&self.0);
        match *event {
            Event::HostWork { name, ref time } => {
                file.add(Track::this_thread(), ("host", name, json!({})), time);
            }
            Event::GpuWork {
                gpu,
                stream,
                work,
                ref time,
            } => {
                let (category, name, details) = file.describe(work);
                file.add(
                    Track::Stream {
                        device: gpu,
                        stream,
                    },
                    (category, &name, details),
                    time,
                );
            }
            _ => {}
        }
    }

    fn finish(&self) {
        lock(&self.0).finish();
    }
}

impl TimelineFile {
    /// The category, name and details of an event.
    fn describe(&mut self, work: Work<'_>) -> (&'static str, String, Value) {
        match work {
            Work::Kernel {
                symbol,
                groups,
                group_size,
            } => {
                let name = self.kernel_names.entry(symbol.to_owned());
                let name = name
                    .or_insert_with(|| kernel_name::readable(symbol))
                    .clone();
                let (teams, threads) = (volume(groups) as u64, volume(group_size) as u64);
                (
                    "kernel",
                    name,
                    json!({ "teams": teams, "threads": threads, "symbol": symbol }),
                )
            }
            Work::Copy {
                direction,
                bytes,
                variable,
                ..
            } => {
                let direction = match direction {
                    Direction::ToDevice => "to device",
                    Direction::ToHost => "to host",
                    Direction::BetweenDevices => "between devices",
                };
                let name = format!("{} {direction}", variable.unwrap_or(super::UNNAMED));
                (
                    "copy",
                    name,
                    json!({ "bytes": bytes, "variable": variable }),
                )
            }
        }
    }

    /// `time` is in nanoseconds.
    fn add(
        &mut self,
        track: Track,
        (category, name, details): (&str, &str, Value),
        time: &Range<f64>,
    ) {
        self.attempt(|file| {
            let thread = file.track_number(track)?;
            file.write(&json!({
                "ph": "X", "cat": category, "name": name, "pid": std::process::id(), "tid": thread,
                "ts": time.start.round() / 1e3, "dur": (time.end - time.start).round() / 1e3, "args": details,
            }))?;
            if file.finished { file.write_ending() } else { file.flush_if_due(time.end) }
        });
    }

    fn finish(&mut self) {
        self.finished = true;
        self.attempt(Self::write_ending);
    }

    /// A process that is killed runs no exit handler. Perfetto opens a file without its ending.
    fn flush_if_due(&mut self, now: f64) -> io::Result<()> {
        match &mut self.writer {
            Some(writer) if now >= self.next_flush => {
                self.next_flush = now + FLUSH_NANOSECONDS;
                writer.flush()
            }
            _ => Ok(()),
        }
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> io::Result<()>) {
        if !self.failed
            && let Err(cause) = action(self)
        {
            self.failed = true;
            log::warn(format_args!(
                "cannot write the trace to {}: {cause}",
                self.path.display()
            ));
        }
    }

    /// Leaves the position before the ending, for events from later exit handlers.
    fn write_ending(&mut self) -> io::Result<()> {
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        writer.write_all(ENDING)?;
        writer
            .seek(io::SeekFrom::Current(-(ENDING.len() as i64)))
            .map(drop)
    }

    fn track_number(&mut self, track: Track) -> io::Result<usize> {
        if let Some(&number) = self.tracks.get(&track) {
            return Ok(number);
        }
        let number = self.tracks.len() + 1;
        let name = match track {
            Track::Thread(id) => format!("Host thread {id}"),
            Track::Stream { device, .. } => {
                let on_device = |other: &&Track| matches!(other, Track::Stream { device: other, .. } if *other == device);
                format!(
                    "GPU {device} stream {}",
                    self.tracks.keys().filter(on_device).count()
                )
            }
        };
        self.tracks.insert(track, number);
        self.write(&naming_event("thread_name", number, &name))?;
        Ok(number)
    }

    fn write(&mut self, event: &Value) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let writer = self.open()?;
                self.writer.insert(writer)
            }
        };
        write!(writer, ",\n{event}")
    }

    fn open(&mut self) -> io::Result<BufWriter<File>> {
        let process = std::process::id().to_string();
        if let Some(pattern) = self.path.to_str().filter(|path| path.contains("%p")) {
            self.path = pattern.replace("%p", &process).into();
        } else {
            self.path = path_for_this_rank(&self.path);
        }
        let open = |path: &Path| {
            File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)
        };
        let mut file = open(&self.path)?;
        // Another running process has this name. Some shared file systems cannot tell.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            self.path = with_suffix(&self.path, &process);
            file = open(&self.path)?;
        }
        file.set_len(0)?;
        let mut name = rank().map_or_else(
            || format!("Process {process}"),
            |rank| format!("Rank {rank}"),
        );
        if let Some(label) = &self.time_label {
            name += &format!(" ({label} times)");
        }
        let mut writer = BufWriter::new(file);
        write!(writer, "[\n{}", naming_event("process_name", 0, &name))?;
        Ok(writer)
    }
}

fn naming_event(what: &str, thread: usize, name: &str) -> Value {
    json!({ "ph": "M", "name": what, "pid": std::process::id(), "tid": thread, "args": { "name": name } })
}

/// `trace.json` becomes `trace.SUFFIX.json`.
/// That of this process, if MPI or Slurm started it.
fn rank() -> Option<u32> {
    RANK_VARIABLES.into_iter().find_map(settings::number)
}

/// Gives each rank a file of its own, such as `trace.rank3.json`.
pub fn path_for_this_rank(path: &Path) -> PathBuf {
    rank().map_or(path.into(), |rank| {
        with_suffix(path, &format!("rank{rank}"))
    })
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut extension = OsString::from(suffix);
    if let Some(old) = path.extension() {
        extension.push(".");
        extension.push(old);
    }
    path.with_extension(extension)
}
