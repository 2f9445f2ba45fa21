//! Buffers: memory at a GPU address that ROCr chose, which each GPU may use once it is mapped there.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;

use sim_gpu::memory::{
    self, AddressSpace, CpuGuard, Denial, Description, HUGE_PAGE, Mapping, PAGE, Reservation,
    State, run_at,
};
use sim_gpu::{Agent, lock};

use super::View;
use crate::driver::Driver;
use crate::{BAD_ADDRESS, Errno, INVALID, NO_MEMORY, Result, require};

/// `KFD_IOC_ALLOC_MEM_FLAGS_*`.
mod flag {
    pub const VRAM: u32 = 1;
    pub const GTT: u32 = 2;
    pub const USERPTR: u32 = 4;
    pub const DOORBELL: u32 = 8;
    pub const MMIO: u32 = 16;
    pub const KINDS: u32 = 31;
    pub const PUBLIC: u32 = 1 << 29;
    pub const WRITABLE: u32 = 1 << 31;
}

/// How many freed buffers are remembered, so that a report can name a use after free.
const REMEMBERED: usize = 256;

pub struct Request {
    pub address: u64,
    pub size: u64,
    pub flags: u32,
    /// For a `USERPTR` buffer, where the process has the pages.
    pub host_address: u64,
}

#[derive(Default)]
pub struct Buffers {
    space: Box<AddressSpace<Mapping>>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By address, which is also a buffer's handle.
    live: BTreeMap<u64, Buffer>,
    /// Freed while a kernel or copy was using them.
    in_use: Vec<Buffer>,
    /// Oldest first.
    freed: VecDeque<&'static Mapping>,
}

struct Buffer {
    mapping: &'static Mapping,
    backing: Backing,
    _shadow: Option<Reservation>,
}

enum Backing {
    /// VRAM that the CPU cannot reach.
    Hidden {
        _memory: Reservation,
    },
    /// Memory that ROCr maps too.
    File(View),
    /// The process's own pages.
    Borrowed,
    Doorbells,
}

impl Buffers {
    pub fn mapping_at(&self, address: u64) -> Option<&'static Mapping> {
        self.space.at(address)
    }

    pub fn by_handle(&self, handle: u64) -> Result<&'static Mapping> {
        let table = lock(&self.table);
        Ok(table.live.get(&handle).ok_or(INVALID)?.mapping)
    }

    /// Returns the handle, and the offset at which the CPU maps the buffer.
    pub fn allocate(&self, driver: &Driver, gpu: &Agent, request: &Request) -> Result<(u64, u64)> {
        let (start, size) = (request.address, request.size);
        let fits = size <= AddressSpace::<Mapping>::END.saturating_sub(start);
        require(
            start != 0 && size != 0 && fits && start.is_multiple_of(PAGE),
            INVALID,
        )?;
        let size = size.next_multiple_of(PAGE);
        let (backing, host) = back(driver, gpu, request, size)?;
        let is_hidden = matches!(backing, Backing::Hidden { .. });
        // Only there can every write be seen.
        let is_tracked = driver.machine.config.check && is_hidden;
        let shadow = is_tracked
            .then(|| Reservation::new(size).ok_or(NO_MEMORY))
            .transpose()?;

        let mut table = lock(&self.table);
        let below = table.live.range(..start + size).next_back();
        let overlaps = below.is_some_and(|(_, other)| addresses(other.mapping).end > start);
        require(!overlaps, Errno(libc::EADDRINUSE))?;
        let in_vram = request.flags & flag::VRAM != 0;
        table.release_unused(driver);
        require(!in_vram || gpu.claim_memory(size), NO_MEMORY)?;

        let is_lock = matches!(backing, Backing::Borrowed) && host as u64 != start;
        let description = Description {
            state: if is_lock {
                State::Lock
            } else {
                State::Allocation
            },
            start,
            size,
            host,
            shadow: shadow.as_ref().map_or(0, |shadow| shadow.address()),
            owner: if in_vram { gpu.index } else { 0 },
            access: 0,
            writable: request.flags & flag::WRITABLE != 0,
            exact: true,
            // One buffer holds many of the program's allocations, which would confuse that check.
            cached: false,
            device_only: is_hidden,
        };
        let mapping = table.unused_mapping();
        // SAFETY: the buffer keeps its own memory until the mapping is unused. Borrowed pages are
        // the process's to keep.
        unsafe { mapping.open(description) };
        self.space.map(addresses(mapping), mapping);
        let offset = match &backing {
            Backing::File(view) => view.offset,
            // ROCr maps even these, with no access.
            _ => driver.file.unused_offset(size),
        };
        let buffer = Buffer {
            mapping,
            backing,
            _shadow: shadow,
        };
        table.live.insert(start, buffer);
        Ok((start, offset))
    }

    /// Returns the addresses that the buffer had.
    pub fn free(&self, driver: &Driver, handle: u64) -> Result<Range<u64>> {
        let mut table = lock(&self.table);
        let buffer = table.live.remove(&handle).ok_or(INVALID)?;
        let addresses = addresses(buffer.mapping);
        self.space.unmap(addresses.clone());
        buffer.mapping.close();
        table.in_use.push(buffer);
        table.release_unused(driver);
        Ok(addresses)
    }

    /// As with the real driver, a forked child must not ring its parent's doorbells.
    pub fn keep_from_children(&self, handle: u64) {
        if let Some(buffer) = lock(&self.table).live.get(&handle)
            && matches!(buffer.backing, Backing::Doorbells)
        {
            let size = buffer.mapping.size() as usize;
            // SAFETY: this advice changes nothing in this process.
            unsafe { libc::madvise(handle as *mut _, size, libc::MADV_DONTFORK) };
        }
    }

    pub fn explain_unmapped(&self, address: u64) -> Option<Denial> {
        let table = lock(&self.table);
        let mut live = table.live.values().map(|buffer| buffer.mapping);
        if run_at(address).is_some() {
            let covers = |lock: &Mapping| address.wrapping_sub(lock.host() as u64) < lock.size();
            return (live.any(|mapping| mapping.is_locked() && covers(mapping)))
                .then(Denial::locked_elsewhere);
        }
        let freed = table.in_use.iter().map(|buffer| buffer.mapping);
        let mut freed = freed.chain(table.freed.iter().rev().copied());
        // ROCr leaves a page unused after each buffer.
        let before = self.mapping_at(address.wrapping_sub(PAGE));
        (before.map(|mapping| Denial::out_of_bounds(mapping, address))).or_else(|| {
            let mapping = freed.find(|mapping| addresses(mapping).contains(&address))?;
            Some(Denial::freed(mapping, address))
        })
    }
}

impl Table {
    fn release_unused(&mut self, driver: &Driver) {
        for Buffer { mapping, .. } in self
            .in_use
            .extract_if(.., |buffer| !buffer.mapping.is_in_use())
        {
            if !mapping.is_on_host() {
                driver.agents[mapping.owner()].release_memory(mapping.size());
            }
            self.freed.push_back(mapping);
        }
    }

    fn unused_mapping(&mut self) -> &'static Mapping {
        let oldest = (self.freed.len() > REMEMBERED).then(|| self.freed.pop_front());
        oldest
            .flatten()
            .unwrap_or_else(|| Box::leak(Box::default()))
    }
}

static CPU_GUARD: CpuGuard = CpuGuard::new();

extern "C" fn on_cpu_fault(signal: c_int, info: &libc::siginfo_t, context: *mut c_void) {
    let mapping_at = |address| Driver::existing()?.buffers.mapping_at(address);
    CPU_GUARD.on_fault(mapping_at, signal, info, context);
}

fn addresses(mapping: &Mapping) -> Range<u64> {
    mapping.start()..mapping.start() + mapping.size()
}

/// Finds memory for a buffer, and returns its host address too.
fn back(driver: &Driver, gpu: &Agent, request: &Request, size: u64) -> Result<(Backing, usize)> {
    let is_public = request.flags & flag::PUBLIC != 0;
    match request.flags & flag::KINDS {
        flag::VRAM if size > gpu.memory_bytes => Err(NO_MEMORY),
        flag::VRAM if is_public && !gpu.is_visible_to_cpu() => Err(INVALID),
        flag::VRAM if !is_public => {
            CPU_GUARD.install(on_cpu_fault);
            // ROCr's blocks of one huge page may stay mostly unused.
            let alignment = if size > HUGE_PAGE { HUGE_PAGE } else { PAGE };
            let reservation = Reservation::new(size + alignment + PAGE).ok_or(NO_MEMORY)?;
            let start = reservation.address().next_multiple_of(alignment as usize);
            if size > HUGE_PAGE {
                memory::prefer_huge_pages(start, size as usize);
            }
            let host = start + memory::stagger(request.address / HUGE_PAGE, size);
            Ok((
                Backing::Hidden {
                    _memory: reservation,
                },
                host,
            ))
        }
        flag::VRAM | flag::GTT | flag::MMIO => {
            let view = driver
                .file
                .map(driver.file.unused_offset(size), size as usize);
            let view = view.map_err(|_| NO_MEMORY)?;
            let host = view.address;
            Ok((Backing::File(view), host))
        }
        flag::USERPTR => {
            let host = request.host_address;
            // Linux pins the pages for writing. ROCr's own are mapped at the buffer's address.
            let can_pin = if host == request.address || request.flags & flag::WRITABLE == 0 {
                memory::is_mapped(host, size)
            } else {
                run_at(host).is_some_and(|run| run.writable && size <= run.range.end - host)
            };
            require(can_pin && host.is_multiple_of(PAGE), BAD_ADDRESS)?;
            Ok((Backing::Borrowed, host as usize))
        }
        flag::DOORBELL => Ok((Backing::Doorbells, driver.doorbells.page(gpu, size)?)),
        _ => Err(INVALID),
    }
}
