//! Copies and fills.
//!
//! Small pageable buffers go through the stream's pinned staging memory. Large ones are pinned
//! where they lie, only until the stream is next waited for.

use std::ptr;

use super::Stream;
use super::timing::Activity;
use crate::events::Direction;
use crate::gpu::hsa::{Agent, Signal};
use crate::gpu::memory::Pin;
use crate::{Device, Result, error};

const STAGING_CHUNK: usize = 1 << 20;
/// Past this the stream waits and reuses its staging memory instead of growing it.
const STAGING_LIMIT: usize = 4 << 20;

/// A copy in flight that involves the user's host memory.
pub(super) struct HostTransfer {
    signal: &'static Signal,
    address: u64,
    size: usize,
    way: Way,
}

enum Way {
    /// The waiting thread moves the bytes on from this staging address.
    StagedToHost(u64),
    Direct {
        to_host: bool,
        _pin: Pin,
    },
}

impl HostTransfer {
    #[inline]
    fn finish(self) {
        if let Way::StagedToHost(staging) = self.way {
            // SAFETY: the copy has filled the staging piece, and the user's buffer is valid until now.
            unsafe {
                ptr::copy_nonoverlapping(staging as *const u8, self.address as *mut u8, self.size)
            };
        }
    }
}

impl Stream {
    /// # Safety
    /// Both ranges are valid, and the source stays unchanged, until the stream has been waited for.
    #[inline]
    pub unsafe fn copy_to_device(
        &mut self,
        destination: u64,
        source: *const u8,
        size: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            if self.may_go_direct(size)
                && self.copy_direct(source as u64, destination, size, false)?
            {
                return Ok(());
            }
            self.stage_to_device(destination, source, size)
        }
    }

    /// As [`Stream::copy_to_device`], but `bytes` have been read when it returns.
    ///
    /// # Safety
    /// The destination is valid until the stream has been waited for.
    #[inline]
    pub unsafe fn write(&mut self, destination: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the destination.
        unsafe { self.stage_to_device(destination, bytes.as_ptr(), bytes.len()) }
    }

    /// Writes each `width` bytes of `rows` at `pitch` bytes after the last, and leaves the gaps
    /// alone. Where HSA can, that is one copy for all. `rows` have been read when it returns.
    ///
    /// # Safety
    /// The destination is valid until the stream has been waited for.
    pub unsafe fn write_rows(
        &mut self,
        mut destination: u64,
        pitch: usize,
        rows: &[u8],
        width: usize,
    ) -> Result<()> {
        if rows.len().checked_rem(width) != Some(0) {
            return Err(error!(
                InvalidArgument,
                "{} bytes are not rows of {width}",
                rows.len()
            ));
        }
        let scatters = (destination as usize | pitch | width).is_multiple_of(4) && width <= pitch;
        for batch in rows.chunks((STAGING_CHUNK / width).max(1) * width) {
            // SAFETY: the caller vouches for the destination.
            unsafe {
                if !(scatters
                    && batch.len() > width
                    && self.scatter(destination, pitch, batch, width)?)
                {
                    for (index, row) in batch.chunks(width).enumerate() {
                        self.write(destination + (index * pitch) as u64, row)?;
                    }
                }
            }
            destination += (batch.len() / width * pitch) as u64;
        }
        Ok(())
    }

    /// Tells whether HSA took the rows as one copy.
    ///
    /// # Safety
    /// As for [`Stream::write_rows`], with everything a multiple of 4 and at most a chunk of rows.
    unsafe fn scatter(
        &mut self,
        destination: u64,
        pitch: usize,
        rows: &[u8],
        width: usize,
    ) -> Result<bool> {
        let staging = self.take_staging(rows.len())?;
        let slot = self.armed_slot()?;
        let shape = (width as u32, (rows.len() / width) as u32);
        // SAFETY: the staging piece is ours, and the caller vouches for the destination.
        let started = unsafe {
            ptr::copy_nonoverlapping(rows.as_ptr(), staging as *mut u8, rows.len());
            slot.signal.start_scatter(
                (destination, self.device.agent),
                pitch,
                staging,
                shape,
                self.latest_signal(),
            )
        };
        match started {
            Ok(()) => self.sent(slot, Activity::Copy(Direction::ToDevice, rows.len())),
            Err(_) => self.spare_slots.push(slot),
        }
        Ok(started.is_ok())
    }

    /// The bytes are in place once [`Stream::synchronize`] or [`Stream::poll`] has seen the copy end.
    ///
    /// # Safety
    /// Both ranges are valid, and the destination is left alone, until then.
    #[inline]
    pub unsafe fn copy_to_host(
        &mut self,
        destination: *mut u8,
        source: u64,
        size: usize,
    ) -> Result<()> {
        let destination = destination as u64;
        // SAFETY: the caller vouches for both ranges.
        if self.may_go_direct(size) && unsafe { self.copy_direct(destination, source, size, true) }?
        {
            return Ok(());
        }
        for (offset, size) in chunks(size) {
            let staging = self.take_staging(size)?;
            // SAFETY: the caller vouches for the source, and the staging piece is ours.
            let signal = unsafe { self.start_host_copy(staging, source + offset, size, true) }?;
            let way = Way::StagedToHost(staging);
            self.transfers.push(HostTransfer {
                signal,
                address: destination + offset,
                size,
                way,
            });
        }
        Ok(())
    }

    /// Copies from this stream's device to `destination_device`, which may be the same.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has been waited for, and do not overlap.
    pub unsafe fn copy_between(
        &mut self,
        destination: u64,
        destination_device: &'static Device,
        source: u64,
        size: usize,
    ) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.make_room()?;
        let (from, to) = (self.device, destination_device);
        let reaches = |user: &Device, owner: &Device, address| {
            owner.heap.is_shared_with(user.agent) && owner.heap.holds(address, size)
        };
        if ptr::eq(from, to) || (reaches(from, to, destination) && reaches(to, from, source)) {
            // SAFETY: the caller vouches for both ranges, and both agents reach them.
            unsafe {
                self.start_copy(
                    (destination, to.agent),
                    (source, from.agent),
                    size,
                    Direction::BetweenDevices,
                )
            }?;
            return Ok(());
        }
        // Not peers, or memory that only its owner can reach, such as a module's variables.
        let (mut buffer, mut inbound) = (vec![0u8; size.min(STAGING_CHUNK)], to.stream()?);
        for (offset, size) in chunks(size) {
            // SAFETY: the caller vouches for the device ranges. A failed stream never touches the
            // buffer again, which is too small to be pinned unless the user lowered that limit.
            unsafe {
                self.copy_to_host(buffer.as_mut_ptr(), source + offset, size)?;
                self.synchronize()?;
                inbound.write(destination + offset, &buffer[..size])?;
            }
        }
        inbound.synchronize()
    }

    /// Repeats `pattern` over `size` bytes, which are a multiple of its length.
    ///
    /// # Safety
    /// The destination is valid until the stream has been waited for.
    pub unsafe fn fill(&mut self, destination: u64, pattern: &[u8], size: usize) -> Result<()> {
        if size.checked_rem(pattern.len()) != Some(0) {
            return Err(error!(
                InvalidArgument,
                "cannot fill {size} bytes with a pattern of {}",
                pattern.len()
            ));
        }
        let seed = pattern.repeat(size.min(STAGING_CHUNK / 4).div_ceil(pattern.len()));
        let mut filled = seed.len();
        // SAFETY: all of this stays inside the destination, and no copy overlaps its source.
        unsafe {
            self.write(destination, &seed)?;
            while filled < size {
                let more = filled.min(size - filled);
                self.copy_between(destination + filled as u64, self.device, destination, more)?;
                filled += more;
            }
        }
        Ok(())
    }

    #[inline]
    fn may_go_direct(&self, size: usize) -> bool {
        let platform = self.device.platform;
        size > platform.settings.largest_staged_copy
            || (platform.host_memory.any_reachable() && size > 0)
    }

    /// Copies without staging if the host range is pinned, or is large and can be. Tells whether it did.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has been waited for.
    #[inline(never)]
    unsafe fn copy_direct(
        &mut self,
        address: u64,
        device_address: u64,
        size: usize,
        to_host: bool,
    ) -> Result<bool> {
        self.make_room()?;
        let platform = self.device.platform;
        let worth_locking = size > platform.settings.largest_staged_copy;
        // SAFETY: the caller keeps the range mapped until the transfer is finished.
        let Some(pin) = (unsafe {
            platform
                .host_memory
                .pin_for_copy(address, size, worth_locking)
        }) else {
            return Ok(false);
        };
        self.settle(address, size, |way| matches!(way, Way::StagedToHost(_)))?;
        // SAFETY: the host range is pinned, and the caller vouches for the other.
        let signal =
            unsafe { self.start_host_copy(pin.agent_address, device_address, size, to_host) }?;
        let way = Way::Direct { to_host, _pin: pin };
        self.transfers.push(HostTransfer {
            signal,
            address,
            size,
            way,
        });
        Ok(true)
    }

    /// # Safety
    /// The source is valid now, and the destination until the stream has been waited for.
    #[inline]
    unsafe fn stage_to_device(
        &mut self,
        destination: u64,
        source: *const u8,
        size: usize,
    ) -> Result<()> {
        self.settle(source as u64, size, |way| {
            !matches!(way, Way::Direct { to_host: false, .. })
        })?;
        for (offset, size) in chunks(size) {
            let staging = self.take_staging(size)?;
            // SAFETY: the caller vouches for both ranges, and the staging piece is ours.
            unsafe {
                ptr::copy_nonoverlapping(source.add(offset as usize), staging as *mut u8, size);
                self.start_host_copy(staging, destination + offset, size, false)?;
            }
        }
        Ok(())
    }

    /// Waits if a transfer in flight touches this host range in a way that `conflicts`.
    #[inline]
    fn settle(
        &mut self,
        address: u64,
        size: usize,
        conflicts: impl Fn(&Way) -> bool,
    ) -> Result<()> {
        let overlaps = |other: &HostTransfer| {
            other.address < address + size as u64 && address < other.address + other.size as u64
        };
        if self
            .transfers
            .iter()
            .any(|transfer| overlaps(transfer) && conflicts(&transfer.way))
        {
            self.synchronize_early()?;
        }
        Ok(())
    }

    #[inline]
    fn take_staging(&mut self, size: usize) -> Result<u64> {
        self.make_room()?;
        if !self.staging.has_room(size) && self.staging.capacity() >= STAGING_LIMIT {
            self.synchronize_early()?;
        }
        self.staging.take(size, 1)
    }

    /// Naming the CPU for the host side lets HSA pick the engine for that direction.
    ///
    /// # Safety
    /// As for [`Stream::start_copy`].
    #[inline]
    unsafe fn start_host_copy(
        &mut self,
        host: u64,
        device: u64,
        size: usize,
        to_host: bool,
    ) -> Result<&'static Signal> {
        let (host, device) = (
            (host, self.device.platform.cpu),
            (device, self.device.agent),
        );
        let (destination, source, direction) = if to_host {
            (host, device, Direction::ToHost)
        } else {
            (device, host, Direction::ToDevice)
        };
        // SAFETY: passed on to the caller.
        unsafe { self.start_copy(destination, source, size, direction) }
    }

    /// # Safety
    /// `size` is not 0. Both ranges are within the agents' reach until the stream has been waited for.
    #[inline]
    unsafe fn start_copy(
        &mut self,
        destination: (u64, Agent),
        source: (u64, Agent),
        size: usize,
        direction: Direction,
    ) -> Result<&'static Signal> {
        let slot = self.armed_slot()?;
        // SAFETY: the caller vouches for the ranges, and the signals are kept until retirement.
        if let Err(cause) = unsafe {
            slot.signal
                .start_copy(destination, source, size, self.latest_signal())
        } {
            self.spare_slots.push(slot);
            return Err(cause.context(format_args!(
                "cannot copy {size} bytes from {:#x} to {:#x}",
                source.0, destination.0
            )));
        }
        self.sent(slot, Activity::Copy(direction, size));
        Ok(&slot.signal)
    }

    #[inline]
    pub(super) fn finish_all_transfers(&mut self) {
        self.transfers.drain(..).for_each(HostTransfer::finish);
    }

    pub(super) fn finish_arrived_transfers(&mut self) {
        let arrived = self
            .transfers
            .iter()
            .take_while(|transfer| transfer.signal.value() == 0)
            .count();
        self.transfers
            .drain(..arrived)
            .for_each(HostTransfer::finish);
    }
}

/// Offsets and sizes of the pieces in which `size` bytes are staged.
#[inline]
fn chunks(size: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..size.div_ceil(STAGING_CHUNK)).map(move |index| {
        let offset = index * STAGING_CHUNK;
        (offset as u64, (size - offset).min(STAGING_CHUNK))
    })
}
