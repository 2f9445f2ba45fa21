//! Copies and fills.
//!
//! Small pageable buffers go through the stream's pinned staging memory. Large ones are pinned
//! where they lie, only until someone has seen the copy end.

use std::ptr;

use super::backlog::{HostCopy, Step};
use super::timing::Activity;
use super::{Latest, Stream};
use crate::events::Direction;
use crate::gpu::hsa::{Rows, Signal};
use crate::gpu::memory::CopyPin;
use crate::{Device, Result, error};

const STAGING_CHUNK: usize = 1 << 20;
/// Past this the stream waits and reuses its staging memory instead of growing it.
const STAGING_LIMIT: usize = 4 << 20;

/// A copy in flight that will write the user's host memory, or read it where it lies.
pub(super) struct HostTransfer {
    signal: &'static Signal,
    address: u64,
    size: usize,
    route: Route,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// The host has yet to copy the bytes on from this staging address.
    StagedDownload(u64),
    DirectDownload,
    DirectUpload,
}

impl HostTransfer {
    /// What the host has to do once the GPU's part has ended.
    #[inline]
    fn last_leg(&self) -> Option<HostCopy> {
        let Route::StagedDownload(source) = self.route else {
            return None;
        };
        Some(HostCopy {
            destination: self.address,
            source,
            size: self.size,
        })
    }

    #[inline]
    fn finish(&self) {
        if let Some(copy) = self.last_leg() {
            // SAFETY: the GPU has filled the staging piece, and the user keeps the buffer until now.
            unsafe { copy.run() };
        }
    }

    #[inline]
    fn overlaps(&self, address: u64, size: usize) -> bool {
        self.address < address + size as u64 && address < self.address + self.size as u64
    }
}

/// See [`Stream::keep_pins`].
pub struct KeptPins {
    _pins: Vec<CopyPin>,
}

impl Stream {
    /// Keeps the buffers of the uploads in flight pinned past the next wait, so that copies back
    /// into them need not pin them again. `None` if there are no such uploads.
    ///
    /// # Safety
    /// The buffers stay mapped until the result is dropped.
    #[inline(always)]
    pub unsafe fn keep_pins(&self) -> Option<KeptPins> {
        if self.transfers.is_empty() {
            return None;
        }
        let memory = &self.device.platform.host_memory;
        let uploads = self
            .transfers
            .iter()
            .filter(|transfer| transfer.route == Route::DirectUpload);
        // SAFETY: the caller keeps the buffers mapped for as long as the pins.
        let pins = uploads.filter_map(|upload| unsafe {
            memory.pin_for_copy(upload.address, upload.size, false)
        });
        Some(KeptPins {
            _pins: pins.collect(),
        })
    }

    /// # Safety
    /// Both ranges are valid, and the source stays unchanged, until the stream has been waited for.
    #[inline]
    pub unsafe fn copy_to_device(
        &mut self,
        destination: u64,
        source: *const u8,
        size: usize,
    ) -> Result<()> {
        let source = source as u64;
        if self.may_go_direct(size)
            // SAFETY: the caller keeps both ranges until the stream has been waited for.
            && unsafe { self.copy_direct(source, destination, size, Route::DirectUpload) }?
        {
            return Ok(());
        }
        if self.is_being_downloaded_to(source, size) {
            self.pass_through_host()?;
        }
        for (offset, size) in chunks(size) {
            let staging = self.take_staging(size)?;
            let fill = HostCopy {
                destination: staging,
                source: source + offset,
                size,
            };
            // SAFETY: as above, and the staging piece is ours.
            unsafe { self.upload(destination + offset, staging, size, Some(fill)) }?;
        }
        Ok(())
    }

    /// As [`Stream::copy_to_device`], but `bytes` are read before it returns.
    ///
    /// # Safety
    /// The destination is valid until the stream has been waited for.
    #[inline]
    pub unsafe fn write(&mut self, destination: u64, bytes: &[u8]) -> Result<()> {
        if self.is_being_downloaded_to(bytes.as_ptr() as u64, bytes.len()) {
            self.synchronize_early()?;
        }
        for (offset, size) in chunks(bytes.len()) {
            let staging = self.stage(&bytes[offset as usize..][..size])?;
            // SAFETY: the caller keeps the destination, and the staging piece is ours.
            unsafe { self.upload(destination + offset, staging, size, None) }?;
        }
        Ok(())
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
            // SAFETY: the caller keeps the destination until the stream has been waited for.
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
        // Only trying tells whether HSA takes it, so it cannot wait in the backlog.
        if self.must_hold_back() && self.unfinished_signal().is_some() {
            self.synchronize_early()?;
        }
        let staging = self.stage(rows)?;
        let slot = self.begin()?;
        let shape = Rows {
            width: width as u32,
            count: (rows.len() / width) as u32,
            pitch,
        };
        // SAFETY: the staging piece is ours, and the caller keeps the destination.
        let started = unsafe {
            slot.signal.start_scatter(
                (destination, self.device.agent),
                staging,
                shape,
                self.latest_signal(),
            )
        };
        match started {
            Ok(()) => self.sent(slot, Latest::Copy, None, || {
                let span = (rows.len() / width - 1) * pitch + width;
                let addresses = (destination, destination + span as u64);
                Activity::Copy(Direction::ToDevice, rows.len(), addresses)
            }),
            Err(_) => self.cancel(slot),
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
        if self.may_go_direct(size)
            // SAFETY: the caller keeps both ranges until the stream has been waited for.
            && unsafe { self.copy_direct(destination, source, size, Route::DirectDownload) }?
        {
            return Ok(());
        }
        for (offset, size) in chunks(size) {
            let staging = self.take_staging(size)?;
            // SAFETY: the caller keeps the source, and the staging piece is ours.
            let signal = unsafe { self.download(staging, source + offset, size) }?;
            self.transfers.push(HostTransfer {
                signal,
                address: destination + offset,
                size,
                route: Route::StagedDownload(staging),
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
            // SAFETY: the caller keeps both ranges, and both agents reach them.
            unsafe {
                self.send_copy(
                    (destination, to.agent),
                    (source, from.agent),
                    size,
                    Direction::BetweenDevices,
                    None,
                )
            }?;
            return Ok(());
        }
        // Not peers, or memory that only its owner can reach, such as a module's variables.
        let (mut buffer, mut inbound) = (vec![0u8; size.min(STAGING_CHUNK)], to.stream()?);
        inbound.time_if_wanted()?;
        for (offset, size) in chunks(size) {
            // SAFETY: the caller keeps the device ranges. A failed stream never touches the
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
    #[cold]
    unsafe fn copy_direct(
        &mut self,
        address: u64,
        device_address: u64,
        size: usize,
        route: Route,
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
        if self
            .transfers
            .iter()
            .any(|other| other.last_leg().is_some() && other.overlaps(address, size))
        {
            self.pass_through_host()?;
        }
        // SAFETY: the host range is pinned, and the caller keeps the other.
        let signal = unsafe {
            match route {
                Route::DirectUpload => self.upload(device_address, pin.agent_address, size, None),
                _ => self.download(pin.agent_address, device_address, size),
            }
        }?;
        pin.keep_until(signal);
        self.transfers.push(HostTransfer {
            signal,
            address,
            size,
            route,
        });
        Ok(true)
    }

    #[inline]
    fn is_being_downloaded_to(&self, address: u64, size: usize) -> bool {
        self.transfers
            .iter()
            .any(|other| other.route != Route::DirectUpload && other.overlaps(address, size))
    }

    /// Makes later work and events wait until earlier copies to pageable memory are in the user's
    /// buffers. Otherwise they get there only when this stream is waited for.
    #[inline(always)]
    pub fn deliver_downloads(&mut self) -> Result<()> {
        let is_staged = |transfer: &HostTransfer| transfer.last_leg().is_some();
        if !self.transfers.is_empty() && self.transfers.iter().any(is_staged) {
            self.pass_through_host()
        } else {
            Ok(())
        }
    }

    /// Adds an operation in which the host waits for all earlier ones, and finishes their copies.
    #[cold]
    fn pass_through_host(&mut self) -> Result<()> {
        self.make_room()?;
        let slot = self.begin()?;
        let mut transfers = std::mem::take(&mut self.transfers);
        let copies = transfers
            .drain(..)
            .filter_map(|transfer| transfer.last_leg());
        // SAFETY: the user keeps the buffers, and the stream its staging memory and the signal,
        // until the stream has been waited for.
        unsafe {
            self.add_to_backlog(
                true,
                copies.map(Step::HostCopy).chain([Step::Complete(slot)]),
            )
        };
        self.transfers = transfers;
        self.sent(slot, Latest::Copy, None, || Activity::Barrier);
        Ok(())
    }

    /// Puts at most a chunk in staging memory.
    #[inline]
    fn stage(&mut self, bytes: &[u8]) -> Result<u64> {
        let staging = self.take_staging(bytes.len())?;
        // SAFETY: the staging piece is ours, and that long.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), staging as *mut u8, bytes.len()) };
        Ok(staging)
    }

    #[inline(always)]
    fn take_staging(&mut self, size: usize) -> Result<u64> {
        self.make_room()?;
        if !self.staging.has_room(size) && self.staging.capacity() >= STAGING_LIMIT {
            self.synchronize_early()?;
        }
        self.staging.take(size, 1)
    }

    /// `host` is pinned. Naming the CPU for that side lets HSA pick the engine for the direction.
    ///
    /// # Safety
    /// As for [`Stream::send_copy`].
    #[inline(always)]
    unsafe fn upload(
        &mut self,
        device: u64,
        host: u64,
        size: usize,
        fill: Option<HostCopy>,
    ) -> Result<&'static Signal> {
        let (device, host) = ((device, self.device.agent), (host, self.device.node.cpu));
        // SAFETY: this function asks the same of its caller.
        unsafe { self.send_copy(device, host, size, Direction::ToDevice, fill) }
    }

    /// # Safety
    /// As for [`Stream::send_copy`], with `host` pinned.
    #[inline(always)]
    unsafe fn download(&mut self, host: u64, device: u64, size: usize) -> Result<&'static Signal> {
        let (device, host) = ((device, self.device.agent), (host, self.device.node.cpu));
        // SAFETY: this function asks the same of its caller.
        unsafe { self.send_copy(host, device, size, Direction::ToHost, None) }
    }

    #[inline]
    pub(super) fn finish_all_transfers(&mut self) {
        self.transfers.iter().for_each(HostTransfer::finish);
        self.transfers.clear();
    }

    pub(super) fn finish_arrived_transfers(&mut self) {
        let arrived = self
            .transfers
            .iter()
            .take_while(|transfer| transfer.signal.value() == 0)
            .count();
        self.transfers
            .drain(..arrived)
            .for_each(|transfer| transfer.finish());
    }
}

/// Offsets and sizes of the pieces in which `size` bytes are staged.
#[inline]
fn chunks(size: usize) -> impl Iterator<Item = (u64, usize)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (offset, length) = (done, (size - done).min(STAGING_CHUNK));
        done += length;
        (length != 0).then_some((offset as u64, length))
    })
}
