//! A stream's stock of completion signals.
//!
//! The driver gives a process 4,096 events, and ROCr takes one for each signal and several for
//! each queue. So once the process has many signals, streams destroy those that they can spare.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Slot;
use crate::gpu::hsa::Signal;
use crate::{Device, Result};

const PLENTY: usize = 1024;
/// How many a stream may have even when they are scarce.
pub(super) const ALLOWANCE: usize = 16;

static LIVE: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub(super) fn are_scarce() -> bool {
    LIVE.load(Relaxed) > PLENTY
}

/// The slots that no operation in flight uses.
#[derive(Default)]
pub(super) struct SignalStock {
    spare: Vec<&'static Slot>,
    /// Found to be held by another thread or stream.
    held: Vec<&'static Slot>,
    /// Without an HSA signal.
    empty: Vec<&'static Slot>,
}

impl SignalStock {
    #[inline]
    pub fn has_spare(&self) -> bool {
        !self.spare.is_empty()
    }

    #[inline(always)]
    pub fn take(&mut self, device: &Device) -> Result<&'static Slot> {
        match self.spare.pop() {
            Some(slot) if !slot.is_held() => Ok(slot),
            held => self.find(held, device),
        }
    }

    #[cold]
    fn find(&mut self, held: Option<&'static Slot>, device: &Device) -> Result<&'static Slot> {
        self.held.extend(held);
        self.sort_out_held();
        if let Some(slot) = self.spare.pop() {
            return Ok(slot);
        }
        let slot = self
            .empty
            .pop()
            .unwrap_or_else(|| Slot::leak(Signal::not_yet_created(device.platform.hsa)));
        slot.signal
            .create()
            .inspect_err(|_| self.empty.push(slot))?;
        LIVE.fetch_add(1, Relaxed);
        Ok(slot)
    }

    fn sort_out_held(&mut self) {
        self.held
            .extend(self.spare.extract_if(.., |slot| slot.is_held()));
        self.spare
            .extend(self.held.extract_if(.., |slot| !slot.is_held()));
    }

    /// The slot's operation is retired, or was never sent.
    #[inline]
    pub fn put(&mut self, slot: &'static Slot) {
        self.spare.push(slot);
    }

    /// Destroys the signals past the allowance, if they are scarce.
    #[inline]
    pub fn trim(&mut self) {
        if self.spare.len() > ALLOWANCE {
            self.destroy_surplus();
        }
    }

    #[cold]
    fn destroy_surplus(&mut self) {
        if !are_scarce() {
            return;
        }
        self.sort_out_held();
        for slot in self.spare.drain(ALLOWANCE.min(self.spare.len())..) {
            // SAFETY: its operation is retired and nobody held it then, so nobody will use it.
            unsafe { slot.signal.destroy() };
            LIVE.fetch_sub(1, Relaxed);
            self.empty.push(slot);
        }
    }
}
