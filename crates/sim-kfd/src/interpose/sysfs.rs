//! The topology's files and directories, which exist only in memory.

use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{DIR, FILE, dirent64};
use sim_gpu::lock;

use super::{Original, Text, to_c};
use crate::driver::Driver;
use crate::topology::{self, Entry};
use crate::{Errno, NO_MEMORY, Result};

fn look_up(path: Text) -> Option<Result<Entry>> {
    let path = path.get()?.strip_prefix(topology::ROOT)?;
    let entry = |driver| topology::look_up(driver, path).ok_or(Errno(libc::ENOENT));
    Some(Driver::open().and_then(entry))
}

/// ROCr reads each NUMA node's caches from Linux's own files. A simulated node that the host lacks
/// gets those of all the host's processors.
fn stand_in_for_numa_node(path: Text) -> Option<CString> {
    const NODES: &str = "/sys/devices/system/node/node";
    let below = path.get()?.strip_prefix(NODES)?;
    let (number, rest) = below.split_once('/').unwrap_or((below, ""));
    let is_simulated = number.parse::<usize>().ok()? < Driver::existing()?.settings.numa_nodes;
    let is_missing = is_simulated && !std::fs::exists(format!("{NODES}{number}")).ok()?;
    is_missing.then(|| CString::new(format!("/sys/devices/system/cpu/{rest}")).ok())?
}

fn open_file(path: Text, mode: Text) -> Option<*mut FILE> {
    if let Some(path) = stand_in_for_numa_node(path) {
        // SAFETY: the path is a C string, and the mode is the caller's.
        return Some(unsafe { libc::fopen(path.as_ptr(), mode.0) });
    }
    // rocminfo 6 goes no further unless the module is loaded.
    if path.get()? == "/sys/module/amdgpu/initstate" {
        return stream_of("live\n");
    }
    let stream = look_up(path)?.and_then(|entry| match entry {
        Entry::File(text) => stream_of(&text).ok_or(NO_MEMORY),
        Entry::Directory(_) => Err(Errno(libc::EISDIR)),
    });
    Some(to_c(stream, null_mut()))
}

fn open_directory(path: Text) -> Option<*mut DIR> {
    if let Some(path) = stand_in_for_numa_node(path) {
        // SAFETY: the path is a C string.
        return Some(unsafe { libc::opendir(path.as_ptr()) });
    }
    let stream = look_up(path)?.and_then(|entry| match entry {
        Entry::Directory(names) => Ok(list(&names)),
        Entry::File(_) => Err(Errno(libc::ENOTDIR)),
    });
    Some(to_c(stream, null_mut()))
}

fn stream_of(text: &str) -> Option<*mut FILE> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"topology".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, and open.
    let mut file = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })?;
    file.write_all(text.as_bytes()).and(file.rewind()).ok()?;
    // SAFETY: the stream takes over the descriptor.
    Some(unsafe { libc::fdopen(file.into_raw_fd(), c"r".as_ptr()) })
}

/// An open directory of the topology. The program holds a real stream, of `/`, that stands for it.
struct Listing {
    stream: usize,
    entries: Vec<dirent64>,
    next: usize,
}

static LISTINGS: Mutex<Vec<Listing>> = Mutex::new(Vec::new());
/// How many there are. While there is none, other directories cost no lock.
static LISTING_COUNT: AtomicUsize = AtomicUsize::new(0);

fn list(names: &[String]) -> *mut DIR {
    let entries = names.iter().map(|name| {
        // SAFETY: all zero is a valid entry, of an unknown type.
        let mut entry: dirent64 = unsafe { std::mem::zeroed() };
        entry.d_ino = 1;
        for (to, from) in entry.d_name.iter_mut().zip(name.bytes()) {
            *to = from as _;
        }
        entry
    });
    // SAFETY: the path is a C string.
    let stream = unsafe { libc::opendir(c"/".as_ptr()) };
    if !stream.is_null() {
        lock(&LISTINGS).push(Listing {
            stream: stream as usize,
            entries: entries.collect(),
            next: 0,
        });
        LISTING_COUNT.fetch_add(1, Relaxed);
    }
    stream
}

fn with_listing<T>(
    stream: *mut DIR,
    action: impl FnOnce(&mut Vec<Listing>, usize) -> T,
) -> Option<T> {
    let mut listings = (LISTING_COUNT.load(Relaxed) != 0).then(|| lock(&LISTINGS))?;
    let is_it = |listing: &Listing| listing.stream == stream as usize;
    let position = listings.iter().position(is_it)?;
    Some(action(&mut listings, position))
}

fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    with_listing(stream, |listings, position| {
        let listing = &mut listings[position];
        listing.next += 1;
        let entry = listing.entries.get_mut(listing.next - 1);
        entry.map_or(null_mut(), std::ptr::from_mut)
    })
}

replace! {
    fn fopen(path: Text, mode: Text) -> *mut FILE {
        open_file(path, mode)
    }

    fn fopen64(path: Text, mode: Text) -> *mut FILE {
        open_file(path, mode)
    }

    fn opendir(path: Text) -> *mut DIR {
        open_directory(path)
    }

    fn readdir(stream: *mut DIR) -> *mut dirent64 {
        next_entry(stream)
    }

    fn readdir64(stream: *mut DIR) -> *mut dirent64 {
        next_entry(stream)
    }

    fn closedir(stream: *mut DIR) -> c_int {
        with_listing(stream, |listings, position| {
            listings.swap_remove(position);
            LISTING_COUNT.fetch_sub(1, Relaxed);
        });
        None
    }
}
