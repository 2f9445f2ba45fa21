//! Scratch memory, which ROCr allocates for the threads' stacks when a kernel starts.
//!
//! If that fails the queue is lost for good, so our cache of free blocks has to give way first.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Device, Limits};

/// ROCr keeps scratch with a queue only up to this size, counted for a full GPU. For more, it
/// takes the queue's scratch away and lends some for the one launch.
const LARGEST_KEPT: u64 = 140 << 20;
const WAVES_PER_COMPUTE_UNIT: u64 = 32;

/// What one kernel needs.
#[derive(Clone, Copy)]
pub(crate) struct ScratchNeed {
    /// With every wave slot of the GPU in use, which is the most that ROCr asks for.
    bytes: u64,
}

impl ScratchNeed {
    /// `None` for a kernel without a stack.
    pub fn of(device: &Limits, bytes_per_thread: u32, wavefront_size: u32) -> Option<Self> {
        let per_wave =
            (u64::from(bytes_per_thread) * u64::from(wavefront_size)).next_multiple_of(1024);
        let bytes = per_wave * WAVES_PER_COMPUTE_UNIT * u64::from(device.compute_units);
        (bytes > 0).then_some(Self { bytes })
    }

    #[inline]
    pub fn is_lent_for_one_launch(self) -> bool {
        self.bytes > LARGEST_KEPT
    }
}

impl Device {
    /// Empties the cache if ROCr might otherwise lack the memory. `largest` is the greatest need
    /// that the kernel's queue has met.
    #[inline]
    pub(crate) fn make_room_for_scratch(&self, need: ScratchNeed, largest: &AtomicU64) {
        if need.bytes > largest.load(Relaxed) || need.is_lent_for_one_launch() {
            let grows = largest.fetch_max(need.bytes, Relaxed) < need.bytes;
            self.trim_for_scratch(need.bytes, grows);
        }
    }

    #[inline(never)]
    fn trim_for_scratch(&self, bytes: u64, grows: bool) {
        if !self.heap.has_idle_slabs() {
            return;
        }
        let available = if grows {
            // Only the driver knows what other processes hold. ROCm 5.2 cannot ask it.
            self.agent.attributes().available_bytes().unwrap_or(0)
        } else {
            self.limits
                .memory_bytes
                .saturating_sub(self.heap.reserved_bytes() as u64)
        };
        if available < bytes {
            self.heap.release_idle();
        }
    }
}
