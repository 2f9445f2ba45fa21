//! A device's trace: which records the tool wants, and the buffer of the tool's that they go to.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use omprtl_amdgpu::events;
use omprtl_amdgpu::sync::lock;

use super::abi::{Address, BufferComplete, BufferRequest, Record, SetResult, event};
use super::callbacks;

const PLAIN: u64 = 1 << event::TARGET | 1 << event::DATA_OP | 1 << event::SUBMIT;
const EMI: u64 = 1 << event::TARGET_EMI | 1 << event::DATA_OP_EMI | 1 << event::SUBMIT_EMI;

pub struct Trace {
    device: c_int,
    /// A bit for each type of record.
    selected: AtomicU64,
    is_started: AtomicBool,
    is_paused: AtomicBool,
    /// Held while the tool's buffer callbacks run, so that it gets buffers one by one and in order.
    writer: Mutex<Option<Writer>>,
}

struct Writer {
    device: c_int,
    request: BufferRequest,
    complete: BufferComplete,
    /// 0 while the tool has given us none.
    buffer: Address,
    size: usize,
    used: usize,
}

thread_local!(static HOLDS_WRITER: Cell<bool> = const { Cell::new(false) });

impl Trace {
    pub fn new(device: c_int) -> Self {
        Self {
            device,
            selected: AtomicU64::new(0),
            is_started: AtomicBool::new(false),
            is_paused: AtomicBool::new(false),
            writer: Mutex::new(None),
        }
    }

    pub fn is_started(&self) -> bool {
        self.is_started.load(Relaxed)
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.is_started() && !self.is_paused.load(Relaxed)
    }

    /// Event 0 stands for all.
    pub fn select(&self, event: u32, is_wanted: bool) -> SetResult {
        let bits = match event {
            0 if is_wanted => PLAIN,
            0 => PLAIN | EMI,
            _ => 1u64.checked_shl(event).unwrap_or(0) & (PLAIN | EMI),
        };
        if bits == 0 {
            return SetResult::Never;
        }
        if is_wanted {
            self.selected.fetch_or(bits, Relaxed);
        } else {
            self.selected.fetch_and(!bits, Relaxed);
        }
        SetResult::Always
    }

    /// Under which of its two types the tool has asked for a record, if at all.
    pub fn selected_type(&self, plain: u32, emi: u32) -> Option<u32> {
        let selected = self.selected.load(Relaxed);
        [emi, plain]
            .into_iter()
            .find(|event| selected >> event & 1 != 0)
    }

    /// Answers false from within a buffer callback, where waiting for the writer would never end.
    fn with_writer(&self, work: impl FnOnce(&mut Option<Writer>)) -> bool {
        if !callbacks::is_connected() || HOLDS_WRITER.replace(true) {
            return false;
        }
        let mut writer = lock(&self.writer);
        work(&mut writer);
        // A buffer callback may have stopped the trace.
        if !self.is_started() {
            writer.take().iter_mut().for_each(Writer::hand_back);
        }
        HOLDS_WRITER.set(false);
        true
    }

    pub fn start(&self, request: BufferRequest, complete: BufferComplete) -> bool {
        let has_started = self.with_writer(|writer| {
            writer.iter_mut().for_each(Writer::hand_back);
            *writer = Some(Writer {
                device: self.device,
                request,
                complete,
                buffer: 0,
                size: 0,
                used: 0,
            });
            self.is_paused.store(false, Relaxed);
            self.is_started.store(true, Relaxed);
        });
        events::update_wanted();
        has_started
    }

    pub fn pause(&self, is_paused: bool) -> bool {
        self.is_paused.store(is_paused, Relaxed);
        self.is_started()
    }

    pub fn flush(&self) -> bool {
        self.with_writer(|writer| writer.iter_mut().for_each(Writer::hand_back))
    }

    /// Stopping a trace that is not running succeeds, as we stop each when its device is finalized.
    pub fn stop(&self) -> bool {
        self.is_started.store(false, Relaxed);
        self.flush();
        events::update_wanted();
        true
    }

    pub fn write(&self, records: impl Iterator<Item = Record>) {
        self.with_writer(|writer| {
            if let Some(writer) = writer {
                (records.take_while(|_| self.is_started())).for_each(|record| writer.write(record));
            }
        });
    }
}

impl Writer {
    fn is_full(&self) -> bool {
        self.buffer == 0 || self.size - self.used < size_of::<Record>()
    }

    /// The record is lost if the tool has no buffer for it.
    fn write(&mut self, record: Record) {
        if self.buffer == 0 {
            // SAFETY: the tool gave us this callback, and has not been finalized.
            unsafe { (self.request)(self.device, &mut self.buffer, &mut self.size) };
        }
        if !self.is_full() {
            // SAFETY: the buffer is ours until we hand it back, and has room.
            unsafe { ((self.buffer + self.used) as *mut Record).write_unaligned(record) };
            self.used += size_of::<Record>();
        }
        if self.is_full() {
            self.hand_back();
        }
    }

    fn hand_back(&mut self) {
        let (buffer, used) = (self.buffer, self.used);
        (self.buffer, self.size, self.used) = (0, 0, 0);
        if buffer != 0 {
            let first = if used == 0 { 0 } else { buffer };
            // SAFETY: the tool gave us this callback and this buffer, which is its own again.
            unsafe { (self.complete)(self.device, buffer, used, first, 1) };
        }
    }
}
