//! Gathers the atomic additions of one instruction whose results nobody reads.
//!
//! A histogram's threads would otherwise fight over the same cache lines for every sample. Holding
//! the additions back is what a GPU's own write path may do, provided that they land before anything
//! that could reveal or publish them: see [`Spaces`](super::Spaces).

use super::{Space, Window, atomic};
use crate::Access;

/// The longest region of which a thread keeps a copy.
const MAX_BYTES: u64 = 8 << 20;
/// Bytes of the copy that can be scanned in the time of one direct addition.
const BYTES_PER_ADDITION: u64 = 64;

/// Whether additions to this window are ever gathered.
pub fn can_gather(window: &Window) -> bool {
    window.space == Space::Global && window.len <= MAX_BYTES && window.start.is_multiple_of(8)
}

/// An instruction, the bytes of each of its values, and the start of the region that it adds to.
type Source = (u64, u32, u64);

#[derive(Default)]
pub struct Sums {
    source: Source,
    /// How many additions the source has made directly.
    direct: u64,
    /// The source's window, while additions are gathered for it.
    target: Option<Window>,
    /// The same addresses, with the addends behind them.
    stand_in: Option<Window>,
    /// What is to be added to each of the target's values. All zero while there is no target.
    addends: Vec<u64>,
}

impl Sums {
    pub fn target(&self) -> Option<&Window> {
        self.target.as_ref()
    }

    /// Where the instruction at `pc` may make this addition, if its additions are being gathered.
    #[inline(always)]
    pub fn stand_in(&self, pc: u64, access: Access) -> Option<&Window> {
        let stand_in = self.stand_in.as_ref();
        stand_in.filter(|window| {
            self.source == (pc, access.size, window.start) && window.allows(access)
        })
    }

    /// Notes a direct addition. Returns whether enough have been made to repay gathering the rest.
    pub fn count(&mut self, pc: u64, size: u32, window: &Window) -> bool {
        if self.source != (pc, size, window.start) {
            (self.source, self.direct) = ((pc, size, window.start), 0);
        }
        self.direct += 1;
        self.direct > 64 + window.len / BYTES_PER_ADDITION && can_gather(window)
    }

    /// # Safety
    ///
    /// The window, which was the last to be counted, stays writable until the next flush.
    pub unsafe fn gather_for(&mut self, window: Window) {
        let words = self.addends.len().max(window.len.div_ceil(8) as usize);
        self.addends.resize(words, 0);
        self.target = Some(window);
        self.stand_in = Some(window.moved_to(self.addends.as_mut_ptr().cast()));
    }

    /// Makes the additions. Returns whether any were being gathered.
    pub fn flush(&mut self) -> bool {
        let Some(target) = self.target.take() else {
            return false;
        };
        let (wide, words) = (self.source.1 == 8, target.len.div_ceil(8) as usize);
        for (address, word) in (target.start..).step_by(8).zip(&mut self.addends[..words]) {
            let addends = match std::mem::take(word) {
                word if wide => [word, 0],
                word => [word & 0xffff_ffff, word >> 32],
            };
            for (address, addend) in [address, address + 4].into_iter().zip(addends) {
                if addend != 0 {
                    // SAFETY: the promise made to `gather_for`. Only additions that the window
                    // allowed have left a value that is not zero.
                    unsafe { atomic::add(target.host(address, 0), wide, addend) };
                }
            }
        }
        (self.stand_in, self.direct) = (None, 0);
        true
    }
}
