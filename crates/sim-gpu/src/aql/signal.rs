//! Signals, as a GPU sees them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

/// `amd_signal_t`. A signal's handle is the address of this.
#[repr(C)]
pub struct SignalRecord {
    pub kind: AtomicI64,
    pub value: AtomicI64,
    /// If not 0, whoever changes the value stores `event` at this address and raises an interrupt.
    pub mailbox: AtomicU64,
    pub event: AtomicU32,
    _reserved: u32,
    start_time: AtomicU64,
    end_time: AtomicU64,
    /// A doorbell's queue.
    pub queue: AtomicU64,
}

impl SignalRecord {
    pub const KIND_USER: i64 = 1;
    pub const KIND_DOORBELL: i64 = -1;

    pub fn times(&self) -> [u64; 2] {
        [self.start_time.load(Relaxed), self.end_time.load(Relaxed)]
    }

    pub fn set_times(&self, start: u64, end: u64) {
        self.start_time.store(start, Relaxed);
        self.end_time.store(end, Relaxed);
    }
}

/// `hsa_signal_condition_t` with its operand.
#[derive(Clone, Copy)]
pub struct Condition {
    comparison: u32,
    operand: i64,
}

impl Condition {
    pub const ZERO: Self = Self {
        comparison: 0,
        operand: 0,
    };

    pub fn new(comparison: u32, operand: i64) -> Option<Self> {
        (comparison <= 3).then_some(Self {
            comparison,
            operand,
        })
    }

    #[inline]
    pub fn holds(self, value: i64) -> bool {
        match self.comparison {
            0 => value == self.operand,
            1 => value != self.operand,
            2 => value < self.operand,
            _ => value >= self.operand,
        }
    }
}
