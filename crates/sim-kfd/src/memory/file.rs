//! The one file in memory behind `/dev/kfd` and every render node.
//!
//! ROCr maps parts of those devices at offsets that the driver gives it. They are offsets in this
//! file, so `mmap` needs no replacing.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Errno, Result};

/// The file takes memory only where it is written.
const SIZE: u64 = 1 << 62;
/// Doorbells lie below this offset.
const FIRST_BUFFER: u64 = 1 << 40;

pub struct DeviceFile {
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    next_offset: AtomicU64,
}

#[derive(Clone, Copy)]
pub enum Node {
    Kfd,
    /// With the GPU's position.
    Render(usize),
}

/// The driver's own mapping of a part of the file.
pub struct View {
    pub address: usize,
    pub offset: u64,
    size: usize,
}

impl DeviceFile {
    /// Linux would answer with a fatal signal if the file passed the process's limit.
    pub fn check_size_limit() -> std::result::Result<(), String> {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: `limit` is valid for writes.
        if unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } == 0 && limit.rlim_cur < SIZE
        {
            return Err(
                "the simulated driver cannot work under a limit on the size of files; \
                        run `ulimit -f unlimited` first"
                    .to_owned(),
            );
        }
        Ok(())
    }

    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"omprtl-kfd".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and open.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(SIZE)?;
        let metadata = file.metadata()?;
        Ok(Self {
            file,
            identity: (metadata.dev(), metadata.ino()),
            next_offset: AtomicU64::new(FIRST_BUFFER),
        })
    }

    /// Nothing reads these devices, so a descriptor's position in the file says which node it is.
    pub fn open(&self, node: Node, flags: c_int) -> Result<c_int> {
        let position = match node {
            Node::Kfd => 0,
            Node::Render(gpu) => gpu as u64 + 1,
        };
        let open = || {
            let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            let mut file = File::options().read(true).write(true).open(path)?;
            file.seek(SeekFrom::Start(position))?;
            io::Result::Ok(file.into_raw_fd())
        };
        let descriptor =
            open().map_err(|cause| Errno(cause.raw_os_error().unwrap_or(libc::EIO)))?;
        if flags & libc::O_CLOEXEC == 0 {
            // SAFETY: this changes a flag of the new descriptor.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        }
        Ok(descriptor)
    }

    fn borrow(&self, descriptor: c_int) -> Option<ManuallyDrop<File>> {
        // SAFETY: the file is only asked about, which fails if it is not open, and never closed.
        let file = (descriptor >= 0)
            .then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }))?;
        let metadata = file.metadata().ok()?;
        ((metadata.dev(), metadata.ino()) == self.identity).then_some(file)
    }

    pub fn is_open_as(&self, descriptor: c_int) -> bool {
        self.borrow(descriptor).is_some()
    }

    pub fn node_open_as(&self, descriptor: c_int) -> Option<Node> {
        let position = self.borrow(descriptor)?.stream_position().ok()?;
        let gpu = (position as usize).checked_sub(1);
        Some(gpu.map_or(Node::Kfd, Node::Render))
    }

    /// An offset at which `size` bytes have never been used.
    pub fn unused_offset(&self, size: u64) -> u64 {
        self.next_offset.fetch_add(size, Relaxed)
    }

    pub fn map(&self, offset: u64, size: usize) -> io::Result<View> {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
        let (anywhere, file) = (std::ptr::null_mut(), self.file.as_raw_fd());
        // SAFETY: a new mapping disturbs nothing.
        let address = unsafe { libc::mmap(anywhere, size, protection, flags, file, offset as i64) };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let address = address as usize;
        Ok(View {
            address,
            offset,
            size,
        })
    }
}

impl Drop for View {
    /// Also gives that part of the file back to the system.
    fn drop(&mut self) {
        // SAFETY: the mapping is this view's own.
        unsafe {
            libc::madvise(self.address as *mut _, self.size, libc::MADV_REMOVE);
            libc::munmap(self.address as *mut _, self.size);
        }
    }
}
