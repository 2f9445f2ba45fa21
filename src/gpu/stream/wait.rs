//! How a stream's user waits for its work, and takes back what that used.

use std::hint::cold_path;
use std::ptr;

use super::progress::{failure, sleep, spin, status};
use super::{Slot, Stream};
use crate::gpu::runtime::check_not_forked;
use crate::{Error, Result};

impl Stream {
    /// Waits for all work, and finishes the copies to the host. After a fault it leaves the
    /// host's buffers as they were.
    #[inline(always)]
    pub fn synchronize(&mut self) -> Result<()> {
        let Some(latest) = self.in_flight.last() else {
            return Ok(());
        };
        if (self.has_backlog && !self.work_off_backlog()) || !self.wait_for(latest.slot) {
            return Err(self.fail());
        }
        self.retire();
        Ok(())
    }

    /// As [`Stream::synchronize`], off the fast path.
    #[cold]
    pub(super) fn synchronize_early(&mut self) -> Result<()> {
        self.synchronize()
    }

    /// Finishes the copies to the host that have arrived, and tells whether all work is done.
    pub fn poll(&mut self) -> Result<bool> {
        let Some(latest) = self.latest_signal() else {
            return Ok(true);
        };
        check_not_forked()?;
        if latest.value() == 0 && !self.device.has_failed() {
            self.retire();
            return Ok(true);
        }
        self.poll_each()
    }

    #[inline(never)]
    fn poll_each(&mut self) -> Result<bool> {
        if self.has_backlog {
            self.progress.backlog.advance();
        }
        // Operations end in order, and nothing ends after a copy that failed.
        let ended = self
            .in_flight
            .partition_point(|operation| operation.slot.signal.value() == 0);
        let first_open = self.in_flight.get(ended);
        match status(
            self.device,
            first_open.map_or(0, |operation| operation.slot.signal.value()),
        ) {
            Some(false) => Err(self.fail()),
            _ if self.unfinished_signal().is_some() => {
                self.finish_arrived_transfers();
                Ok(false)
            }
            _ => {
                self.retire();
                Ok(true)
            }
        }
    }

    /// Tells whether the work succeeded.
    #[cold]
    fn work_off_backlog(&self) -> bool {
        if check_not_forked().is_err() {
            return false;
        }
        while let Some(awaited) = self.progress.backlog.advance() {
            if !self.wait_for(awaited) {
                return false;
            }
        }
        true
    }

    /// Tells whether one of the operations in flight succeeded.
    #[inline(always)]
    fn wait_for(&self, slot: &'static Slot) -> bool {
        spin(self.device, &slot.signal).unwrap_or_else(|| self.sleep_until(slot))
    }

    /// A copy that fails says so only in its own signal, so this sleeps on each earlier one first.
    #[cold]
    fn sleep_until(&self, slot: &'static Slot) -> bool {
        self.in_flight
            .iter()
            .take_while(|operation| !ptr::eq(operation.slot, slot))
            .filter(|operation| operation.is_copy)
            .map(|operation| &operation.slot.signal)
            .filter(|signal| signal.value() != 0)
            .chain([&slot.signal])
            .all(|signal| sleep(self.device, signal))
    }

    /// Takes back what the operations used. All have ended.
    #[inline(always)]
    fn retire(&mut self) {
        if self.has_backlog {
            cold_path();
            // HSA's thread may not yet have let go of its last step.
            self.progress.backlog.advance();
            self.has_backlog = false;
        }
        if !self.transfers.is_empty() {
            self.finish_all_transfers();
        }
        self.device.platform.host_memory.unpin_finished_copies();
        if let Some(trace) = &mut self.trace {
            cold_path();
            trace.report(self.device);
        }
        if !self.timestamps.is_empty() || !self.awaited_slots.is_empty() {
            self.release_held_slots();
        }
        self.progress.retire_all();
        while let Some(operation) = self.in_flight.pop() {
            self.signals.put(operation.slot);
        }
        self.signals.trim();
        self.staging.reset();
        if !self.has_stash {
            self.kernel_arguments.reset();
        }
    }

    #[cold]
    fn release_held_slots(&mut self) {
        self.awaited_slots.clear();
        for timestamp in self.timestamps.drain(..) {
            // That frees its signal. It keeps an error for whoever asks.
            let _ = timestamp.nanoseconds();
        }
    }

    /// Keeps all that is in flight, since the hardware may still be using it.
    #[cold]
    pub(super) fn fail(&self) -> Error {
        if let Err(forked) = check_not_forked() {
            return forked;
        }
        // Waits for a step that HSA's thread is taking, and drops the rest.
        self.progress.backlog.advance();
        let unfinished = self
            .in_flight
            .iter()
            .filter(|operation| operation.slot.signal.value() != 0);
        let first_kernel = unfinished.filter_map(|operation| operation.kernel).next();
        let first_kernel = first_kernel.map(String::as_str);
        failure(self.device, Some((self.progress, first_kernel)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::Latest;
    use super::super::timing::Activity;
    use crate::Runtime;

    /// No simulator fails a copy once it has started, so this plays the copy engine.
    #[test]
    fn a_failed_copy_wakes_the_wait_for_later_work() {
        let simulator = std::env::current_exe()
            .unwrap()
            .with_file_name("libhsa_runtime64.so");
        // SAFETY: the other tests read the environment only through Rust, which locks it.
        unsafe { std::env::set_var("OMPRTL_HSA_LIBRARY", simulator) };
        let mut stream = Runtime::get().unwrap().devices()[0].stream().unwrap();
        let copy = stream.begin().unwrap();
        stream.sent(copy, Latest::Copy, None, || Activity::Barrier);
        stream.timestamp().unwrap();
        std::thread::spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            copy.signal.abandon();
        });
        let error = stream.synchronize().unwrap_err().to_string();
        assert!(
            error.ends_with("HSA reported that a copy failed"),
            "{error}"
        );
    }
}
