//! What has happened to each byte of one mapping.

use std::ops::Range;

use crate::block::{self, BLOCK, Bytes};
use crate::simulator::{COPIED, FORWARDED, NEVER_WRITTEN, STALE, View, WRITTEN};
use crate::site::Site;
use crate::watch::{self, PAGE};

/// How much host memory is read at a time.
const CHUNK: usize = 16 * PAGE;

/// Why the host's value of a byte is not the one that the program means.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// A kernel has changed the device's copy.
    NotSentBack,
    /// A copy has brought a byte that nothing had written on the device.
    NeverWritten,
    /// A copy has brought back the value from before the host changed it.
    Undone,
}

/// The constructs that last affected a page.
#[derive(Clone, Default)]
pub struct Sites {
    pub kernel: Option<Site>,
    pub upload: Option<Site>,
    pub download: Option<Site>,
    pub was_downloaded_last: bool,
}

pub struct History {
    pub host: Range<usize>,
    /// For each block. A byte has the value that both sides agreed on, or if the host's is marked, that.
    values: Vec<Bytes>,
    /// For each block, the bytes that a copy made equal, and that no kernel has written since.
    agreed: Vec<u64>,
    /// For each block, the marked bytes whose cause is `NeverWritten`.
    never_written: Vec<u64>,
    /// Likewise for `Undone`.
    undone: Vec<u64>,
    sites: Vec<Sites>,
    pub was_copied: bool,
    pub has_stale_device_bytes: bool,
    /// When host bytes were last marked, by [`watch::now`], or 0.
    pub marked_at: u64,
}

/// Reads the host's memory a chunk at a time, as it is asked for.
pub struct HostReader {
    buffer: Box<[Bytes; CHUNK / BLOCK]>,
    asked: Range<usize>,
    /// The program may have unmapped the rest.
    readable_end: usize,
}

impl Default for HostReader {
    fn default() -> Self {
        Self {
            buffer: Box::new([[0; _]; _]),
            asked: 0..0,
            readable_end: 0,
        }
    }
}

impl HostReader {
    pub fn restart(&mut self) -> &mut Self {
        self.asked = 0..0;
        self
    }

    /// Nothing past `end` will be asked for.
    #[inline]
    fn block(&mut self, block: usize, end: usize) -> Option<&Bytes> {
        if !self.asked.contains(&block) {
            self.asked = block..end.next_multiple_of(BLOCK).min(block + CHUNK);
            let buffer = &mut self.buffer.as_flattened_mut()[..self.asked.len()];
            self.readable_end = block + watch::read_memory(block, buffer);
        }
        (block < self.readable_end).then(|| &self.buffer[(block - self.asked.start) / BLOCK])
    }

    /// `address` is aligned, and before `end`.
    pub fn word(&mut self, address: usize, end: usize) -> Option<usize> {
        let bytes = &self.block(address / BLOCK * BLOCK, end)?[address % BLOCK..];
        bytes.first_chunk().copied().map(usize::from_ne_bytes)
    }
}

impl History {
    pub fn new(host: Range<usize>) -> Self {
        let count = |unit: usize| host.end.div_ceil(unit) - host.start / unit;
        Self {
            // Zeroed memory is committed only as it is used.
            // SAFETY: zeros are valid bytes.
            values: unsafe { Box::new_zeroed_slice(count(BLOCK)).assume_init() }.into_vec(),
            agreed: vec![0; count(BLOCK)],
            never_written: vec![0; count(BLOCK)],
            undone: vec![0; count(BLOCK)],
            sites: vec![Sites::default(); count(PAGE)],
            was_copied: false,
            has_stale_device_bytes: false,
            marked_at: 0,
            host,
        }
    }

    fn index(&self, address: usize) -> usize {
        address / BLOCK - self.host.start / BLOCK
    }

    pub fn sites(&self, address: usize) -> &Sites {
        &self.sites[address / PAGE - self.host.start / PAGE]
    }

    fn sites_mut(&mut self, range: &Range<usize>) -> &mut [Sites] {
        let first = self.host.start / PAGE;
        &mut self.sites[range.start / PAGE - first..range.end.div_ceil(PAGE) - first]
    }

    /// The host is about to send a range. If it has changed a part, this gives the first of the other
    /// bytes that overwrites what a kernel has changed.
    pub fn upload(
        &mut self,
        range: Range<usize>,
        site: &Site,
        reader: &mut HostReader,
    ) -> Option<usize> {
        let reader = reader.restart();
        let (mut has_host_changed, mut overwritten) = (false, None);
        for (block, bytes) in block::covering(range.clone()) {
            let index = self.index(block);
            let Some(host) = reader.block(block, range.end) else {
                self.agreed[index] &= !bytes;
                continue;
            };
            let own = !(self.never_written[index] | self.undone[index]);
            if self.marked_at != 0 {
                let unchanged = block::equal(host, &self.values[index]);
                has_host_changed |= bytes & !unchanged != 0;
                overwritten = overwritten.or_else(|| {
                    block::first(block, bytes & own & unchanged & watch::differing(block))
                });
            }
            block::copy(&mut self.values[index], host, bytes);
            self.agreed[index] |= bytes;
        }
        self.was_copied = true;
        for sites in self.sites_mut(&range) {
            (sites.upload, sites.was_downloaded_last) = (Some(site.clone()), false);
        }
        overwritten.filter(|_| has_host_changed)
    }

    /// A range has been sent. ROCr may have done that with a kernel, whose writes are no changes.
    pub fn uploaded(&self, range: Range<usize>, view: &View) {
        for (block, bytes) in block::covering(range) {
            let written = bytes & block::holding(&view.shadow(block), WRITTEN);
            if written != 0 {
                let as_sent = block::equal(&view.bytes(block), &self.values[self.index(block)]);
                view.set_shadow(block, written & as_sent, COPIED);
            }
        }
    }

    /// The device's copy of a range is getting bytes from somewhere else.
    pub fn disagree(&mut self, range: Range<usize>) {
        for (block, bytes) in block::covering(range) {
            let index = self.index(block);
            self.agreed[index] &= !bytes;
        }
    }

    /// A range is about to be copied back. Marks the bytes that will get worse by that.
    pub fn download(
        &mut self,
        range: Range<usize>,
        view: &View,
        site: &Site,
        reader: &mut HostReader,
    ) {
        let reader = reader.restart();
        let mut any_marked = false;
        for (block, bytes) in block::covering(range.clone()) {
            let (index, shadow, device) =
                (self.index(block), view.shadow(block), view.bytes(block));
            let [written, copied, stale, fresh, forwarded] =
                [WRITTEN, COPIED, STALE, NEVER_WRITTEN, FORWARDED]
                    .map(|value| bytes & block::holding(&shadow, value));
            let never_written = fresh | forwarded;
            let old =
                (copied | stale) & self.agreed[index] & block::equal(&device, &self.values[index]);
            let mut undone = 0;
            if never_written | old != 0
                && let Some(host) = reader.block(block, range.end)
            {
                let differs = (never_written | old) & !block::equal(host, &device);
                undone = if differs & old != 0 { old } else { 0 };
                watch::mark(block, never_written | undone, differs);
                any_marked |= differs != 0;
            }
            self.set_causes(index, bytes, never_written, undone);
            view.set_shadow(block, written | stale, COPIED);
            block::copy(&mut self.values[index], &device, bytes);
            self.agreed[index] &= !bytes;
        }
        for sites in self.sites_mut(&range) {
            (sites.download, sites.was_downloaded_last) = (Some(site.clone()), true);
        }
        if any_marked {
            self.arm(range);
        }
    }

    /// A range has been copied back. Attached pointers were left out, and so do not agree.
    pub fn downloaded(&mut self, range: Range<usize>, reader: &mut HostReader) {
        let reader = reader.restart();
        for (block, bytes) in block::covering(range.clone()) {
            let index = self.index(block);
            if let Some(host) = reader.block(block, range.end) {
                let equal = block::equal(host, &self.values[index]);
                self.agreed[index] |= bytes & equal & !self.never_written[index];
            }
        }
        self.was_copied = true;
    }

    /// Leaves memory alone that needs no change, as most of it is never committed.
    fn set_causes(&mut self, index: usize, bytes: u64, never_written: u64, undone: u64) {
        for (set, new) in [
            (&mut self.never_written[index], never_written),
            (&mut self.undone[index], undone),
        ] {
            if *set & bytes != new {
                *set = *set & !bytes | new;
            }
        }
    }

    fn arm(&mut self, range: Range<usize>) {
        self.marked_at = watch::now();
        watch::arm(range);
    }

    /// Marks the device bytes that the host has changed since they agreed. No kernel may be running.
    pub fn find_host_changes(&mut self, view: &View, reader: &mut HostReader) {
        if !self.was_copied {
            return;
        }
        let reader = reader.restart();
        let had_stale = std::mem::take(&mut self.has_stale_device_bytes);
        for (index, (block, _)) in block::covering(self.host.clone()).enumerate() {
            let (agreed, values) = (self.agreed[index], &self.values[index]);
            if agreed == 0 && !had_stale {
                continue;
            }
            let changed = (reader.block(block, self.host.end))
                .map_or(0, |host| agreed & !block::equal(host, values));
            if changed == 0 && !had_stale {
                continue;
            }
            let shadow = view.shadow(block);
            let [copied, was_stale] = [COPIED, STALE].map(|value| block::holding(&shadow, value));
            let stale = changed & (copied | was_stale) & block::equal(&view.bytes(block), values);
            view.set_shadow(block, stale & !was_stale, STALE);
            view.set_shadow(block, was_stale & !stale, COPIED);
            self.has_stale_device_bytes |= stale != 0;
        }
        if self.has_stale_device_bytes {
            view.announce_stale_bytes();
        }
    }

    /// Takes back what `find_host_changes` marked, as the host may have undone its changes.
    pub fn forget_host_changes(&mut self, view: &View) {
        if std::mem::take(&mut self.has_stale_device_bytes) {
            for (block, _) in block::covering(self.host.clone()) {
                view.set_shadow(block, block::holding(&view.shadow(block), STALE), COPIED);
            }
        }
    }

    /// Marks the host bytes that kernels have changed since the last call. Without a `kernel`, the
    /// changes are of unknown age, and the host may have overwritten its copy since: none is marked.
    /// With `is_overlapped`, the host runs beside the kernel, and may go on using what it has just fetched.
    pub fn find_device_changes(
        &mut self,
        view: &View,
        kernel: Option<&Site>,
        is_overlapped: bool,
        reader: &mut HostReader,
    ) {
        let reader = reader.restart();
        let (mut any_marked, mut attributed_page) = (false, usize::MAX);
        for (index, (block, _)) in block::covering(self.host.clone()).enumerate() {
            let written = block::holding(&view.shadow(block), WRITTEN);
            if written == 0 {
                continue;
            }
            view.set_shadow(block, written, COPIED);
            let is_snapshot = is_overlapped
                && self.sites(block).was_downloaded_last
                && self.agreed[index] & written != 0;
            let kernel = kernel.filter(|_| !is_snapshot);
            self.agreed[index] &= !written;
            let Some((kernel, host)) =
                kernel.and_then(|kernel| Some((kernel, reader.block(block, self.host.end)?)))
            else {
                continue;
            };
            let device = view.bytes(block);
            // A kernel that attaches a pointer by hand does not make the host's pointer stale.
            let differs = written & !block::equal(host, &device) & !view.device_pointers(&device);
            block::copy(&mut self.values[index], host, written);
            self.set_causes(index, written, 0, 0);
            watch::mark(block, written, differs);
            if differs != 0 && std::mem::replace(&mut attributed_page, block / PAGE) != block / PAGE
            {
                self.sites_mut(&(block..block + 1))[0].kernel = Some(kernel.clone());
                any_marked = true;
            }
        }
        if any_marked {
            self.arm(self.host.clone());
        }
    }

    /// Why marked bytes are stale, unless something that is not watched has written them since.
    pub fn cause(&self, bytes: Range<usize>, reader: &mut HostReader) -> Option<Cause> {
        let reader = reader.restart();
        let mut cause = Cause::NotSentBack;
        for (block, part) in block::covering(bytes.start..bytes.end.min(self.host.end)) {
            let index = self.index(block);
            if part & !block::equal(reader.block(block, bytes.end)?, &self.values[index]) != 0 {
                return None;
            } else if part & self.never_written[index] != 0 {
                cause = Cause::NeverWritten;
            } else if part & self.undone[index] != 0 && cause != Cause::NeverWritten {
                cause = Cause::Undone;
            }
        }
        Some(cause)
    }

    /// Whether a kernel has just written these bytes, with another value than the host has.
    pub fn is_changed_on_device(
        &self,
        bytes: Range<usize>,
        view: &View,
        reader: &mut HostReader,
    ) -> bool {
        let reader = reader.restart();
        let (mut is_all_written, mut differs) = (true, false);
        for (block, part) in block::covering(bytes.clone()) {
            is_all_written &= part & !block::holding(&view.shadow(block), WRITTEN) == 0;
            let host = reader.block(block, bytes.end);
            differs |= host.is_some_and(|host| part & !block::equal(host, &view.bytes(block)) != 0);
        }
        is_all_written && differs
    }
}
