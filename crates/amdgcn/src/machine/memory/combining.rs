//! Combines the atomic additions of one instruction whose results nobody reads.
//!
//! A histogram's threads would otherwise fight over the same cache lines for every sample. The
//! additions go to a buffer of the thread's own, and *land* in memory together. The `ordering`
//! module of the steps says why no program can tell.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, RwLock};

use super::{Window, host};
use crate::machine::Access;

/// The longest region for which a thread keeps a buffer.
const MAX_BYTES: u64 = 8 << 20;
/// Bytes of the buffer that can be scanned in the time of one direct addition.
const BYTES_PER_ADDITION: u64 = 512;

/// The words that are skipped at once.
const LINE: usize = 32;

/// Whether additions to this window are ever combined. The host could watch them land out of order
/// in any memory that it can read.
pub fn can_combine(window: &Window) -> bool {
    window.coarse_grained && window.len <= MAX_BYTES && window.start.is_multiple_of(8)
}

/// The buffers that are landing, on any thread. It makes each seem to land in an instant.
#[derive(Default)]
pub struct Landings {
    count: AtomicUsize,
    /// Shared by those that land, so that taking it alone waits for them all.
    lock: RwLock<()>,
}

impl Landings {
    fn during(&self, land: impl FnOnce()) {
        let _shared = self.lock.read();
        self.count.fetch_add(1, SeqCst);
        land();
        self.count.fetch_sub(1, SeqCst);
    }

    /// Returns once every buffer of which the thread may have seen a part has landed whole.
    #[inline(always)]
    fn wait(&self) {
        if self.count.load(SeqCst) != 0 {
            drop(self.lock.write());
        }
    }
}

/// An instruction, the bytes of each of its values, and the start of the region that it adds to.
type Source = (u64, u32, u64);

#[derive(Default)]
pub struct Combiner {
    pub landings: Arc<Landings>,
    source: Source,
    /// How many additions the source has made directly.
    direct: u64,
    /// The source's window, and the same addresses with the addends behind them.
    windows: Option<(Window, Window)>,
    /// What is to be added to each of the target's values. All zero while there is no target.
    addends: Vec<u64>,
}

impl Combiner {
    /// The window for which additions are being held.
    pub fn target(&self) -> Option<&Window> {
        self.windows.as_ref().map(|(target, _)| target)
    }

    /// Where the instruction at `pc` may make this addition, if its additions are being combined.
    #[inline(always)]
    pub fn buffer(&self, pc: u64, access: Access) -> Option<&Window> {
        let (_, buffer) = self.windows.as_ref()?;
        (self.source == (pc, access.size, buffer.start) && buffer.allows(access)).then_some(buffer)
    }

    /// Notes a direct addition, and starts to combine the rest once that will be repaid. Returns
    /// whether it has started.
    ///
    /// # Safety
    ///
    /// Nothing is being held, and the window stays writable until the next [`land`](Self::land).
    pub unsafe fn count(&mut self, pc: u64, size: u32, window: &Window) -> bool {
        if self.source != (pc, size, window.start) {
            (self.source, self.direct) = ((pc, size, window.start), 0);
        }
        self.direct += 1;
        if self.direct <= 64 + window.len / BYTES_PER_ADDITION || !can_combine(window) {
            return false;
        }
        let missing = (window.len.div_ceil(8) as usize).saturating_sub(self.addends.len());
        if self.addends.try_reserve_exact(missing).is_err() {
            self.direct = 0;
            return false;
        }
        self.addends.resize(self.addends.len() + missing, 0);
        self.windows = Some((*window, window.moved_to(self.addends.as_mut_ptr().cast())));
        true
    }

    /// Makes the additions. Returns whether any were being held.
    pub fn land(&mut self) -> bool {
        let Some((target, _)) = self.windows.take() else {
            return false;
        };
        let (bytes, words) = (self.source.1 as usize, target.len.div_ceil(8) as usize);
        self.landings.during(|| {
            // Small arrays share their window with others, so most lines have nothing to add.
            let lines = (target.start..)
                .step_by(8 * LINE)
                .zip(self.addends[..words].chunks_mut(LINE));
            let used = lines.filter(|(_, line)| line.iter().fold(0, |any, word| any | word) != 0);
            for (address, word) in used.flat_map(|(start, line)| (start..).step_by(8).zip(line)) {
                let addends = match std::mem::take(word) {
                    word if bytes == 8 => [word, 0],
                    word => [word & 0xffff_ffff, word >> 32],
                };
                for (address, addend) in [address, address + 4].into_iter().zip(addends) {
                    if addend != 0 {
                        // SAFETY: the caller of `count` keeps the target writable. Only aligned
                        // additions that it allowed have left a value that is not zero.
                        unsafe { host::add(target.host(address, 0), bytes, addend) };
                    }
                }
            }
        });
        self.direct = 0;
        true
    }

    #[inline(always)]
    pub fn wait_for_others(&self) {
        self.landings.wait();
    }
}
