//! The fields of AQL packets.

use std::sync::atomic::Ordering::Relaxed;

use crate::queue::Queue;
use crate::runtime::{Runtime, timestamp};
use crate::signal::Signal;
use crate::stats::{Counter, GpuCounter, Tally};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Packet(pub [u64; 8]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Dispatch,
    BarrierAnd,
    BarrierOr,
}

const TYPE_INVALID: u8 = 1;
pub const SCOPE_SYSTEM: u16 = 2;

impl Packet {
    pub const EMPTY: Self = Self([TYPE_INVALID as u64, 0, 0, 0, 0, 0, 0, 0]);

    pub fn header(&self) -> u16 {
        self.0[0] as u16
    }

    #[inline]
    pub fn is_written(header: u16) -> bool {
        header as u8 != TYPE_INVALID
    }

    /// `None` for a type that a GPU's queue does not take.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        match self.header() as u8 {
            2 => Some(Kind::Dispatch),
            3 => Some(Kind::BarrierAnd),
            5 => Some(Kind::BarrierOr),
            _ => None,
        }
    }

    pub fn has_barrier_bit(&self) -> bool {
        self.header() & 1 << 8 != 0
    }

    pub fn acquire_scope(&self) -> u16 {
        self.header() >> 9 & 3
    }

    pub fn release_scope(&self) -> u16 {
        self.header() >> 11 & 3
    }

    /// Whether a field that must be 0 is not.
    pub fn uses_reserved_bits(&self) -> bool {
        let in_body = match self.kind() {
            Some(Kind::Dispatch) => {
                (self.0[0] >> 18) as u16 & 0x3fff != 0 || (self.0[1] >> 16) as u16 != 0
            }
            _ => self.0[0] >> 16 != 0,
        };
        in_body
            || self.header() >> 13 != 0
            || self.acquire_scope() == 3
            || self.release_scope() == 3
    }

    pub fn dimensions(&self) -> usize {
        (self.0[0] >> 16 & 3) as usize
    }

    pub fn workgroup_size(&self) -> [u16; 3] {
        [
            (self.0[0] >> 32) as u16,
            (self.0[0] >> 48) as u16,
            self.0[1] as u16,
        ]
    }

    pub fn grid_size(&self) -> [u32; 3] {
        [
            (self.0[1] >> 32) as u32,
            self.0[2] as u32,
            (self.0[2] >> 32) as u32,
        ]
    }

    pub fn private_segment_size(&self) -> u32 {
        self.0[3] as u32
    }

    pub fn group_segment_size(&self) -> u32 {
        (self.0[3] >> 32) as u32
    }

    pub fn kernel_object(&self) -> u64 {
        self.0[4]
    }

    pub fn kernarg_address(&self) -> u64 {
        self.0[5]
    }

    /// The handles of the signals that a barrier packet waits for.
    #[inline]
    pub fn dependencies(&self) -> impl Iterator<Item = u64> {
        let handles = if self.kind() == Some(Kind::Dispatch) {
            &[]
        } else {
            &self.0[1..6]
        };
        handles.iter().copied().filter(|&handle| handle != 0)
    }

    pub fn completion(&self) -> Option<u64> {
        Some(self.0[7]).filter(|&handle| handle != 0)
    }

    /// Counts and logs the packet.
    #[inline]
    pub fn record(&self, runtime: &Runtime, queue: &Queue) {
        let tally = Tally::mine();
        if self.kind() == Some(Kind::Dispatch) {
            tally.add(Counter::Dispatches, 1);
            tally.count_on_gpu(GpuCounter::Dispatches, queue.agent.index);
        } else {
            tally.add(Counter::Barriers, 1);
        }
        if let Some(log) = &runtime.packet_log {
            log.write(runtime, queue.agent, self);
        }
    }

    /// Instant mode: returns the signal to complete, or `None` if the packet must wait or be refused.
    #[inline]
    pub fn retire_at_once(
        &self,
        runtime: &Runtime,
        queue: &Queue,
    ) -> Option<Option<&'static Signal>> {
        let is_zero = |handle| Signal::find(handle).is_ok_and(|signal| signal.load() == 0);
        let ready = match self.kind()? {
            Kind::Dispatch => true,
            Kind::BarrierAnd => self.dependencies().all(is_zero),
            Kind::BarrierOr => self.dependencies().any(is_zero),
        };
        let completion = self
            .completion()
            .map(Signal::find)
            .transpose()
            .ok()
            .filter(|_| ready)?;
        self.record(runtime, queue);
        if let Some(signal) = completion.filter(|_| queue.profiling.load(Relaxed)) {
            signal.set_times(timestamp(), timestamp());
        }
        Some(completion)
    }
}
