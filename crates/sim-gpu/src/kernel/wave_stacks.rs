//! Scratch memory as GCC's kernels use it.
//!
//! LLVM's kernels reach each work-item's stack through instructions of their own. GCC's take the
//! address of the wave's scratch memory, and keep one ordinary stack there, which other waves may read.

use std::sync::OnceLock;

use amdgcn::STACK_BASE;

use crate::aql::Packet;
use crate::memory::Reservation;

/// Each resident wave has this many addresses above [`STACK_BASE`].
const SPACING: u64 = 1 << 32;
const MAX_WAVES: u64 = 1 << 15;
/// GCC builds only for wave64.
const LANES: u64 = 64;

pub struct WaveStacks {
    /// Of each.
    pub bytes: u64,
    /// Made at the first access.
    memory: OnceLock<Option<Reservation>>,
}

/// The wave whose stack an address points into, or beyond, and the offset there.
pub fn locate(address: u64) -> Option<(u64, u64)> {
    let offset = address.checked_sub(STACK_BASE)?;
    (offset / SPACING < MAX_WAVES).then_some((offset / SPACING, offset % SPACING))
}

pub fn bytes_per_wave(packet: &Packet) -> u64 {
    LANES * u64::from(packet.private_segment_size())
}

impl WaveStacks {
    pub fn new(packet: &Packet) -> Self {
        Self {
            bytes: bytes_per_wave(packet),
            memory: OnceLock::new(),
        }
    }

    pub fn are_used(&self) -> bool {
        self.memory.get().is_some()
    }

    /// The host address of a wave's stack.
    pub fn of(&self, wave: u64) -> Option<*mut u8> {
        let memory = self
            .memory
            .get_or_init(|| Reservation::new(MAX_WAVES * self.bytes));
        Some((memory.as_ref()?.address() + (wave * self.bytes) as usize) as *mut u8)
    }
}
