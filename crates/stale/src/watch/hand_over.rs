//! Lets a `nowait` region start before the thread that met it goes on.
//!
//! libomp hands the region to a helper thread by posting a semaphore. A program that forgets to wait
//! would read the result before the runtime had even heard of it. Any thread may be held up for a
//! moment, so this changes nothing that a program can rely on.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::raw;

/// glibc's `sem_post` is no longer.
const POST_LENGTH: usize = 0x100;
const NAP_NANOSECONDS: usize = 200_000;
/// In naps. The first region may have to start the GPU.
const FIRST_PATIENCE: u32 = 5000;
const PATIENCE: u32 = 500;

static POST: AtomicUsize = AtomicUsize::new(0);
static STARTS: AtomicU32 = AtomicU32::new(0);
/// It soon runs out if the semaphores are the program's own.
static PATIENCE_LEFT: AtomicU32 = AtomicU32::new(FIRST_PATIENCE);

pub fn prepare() {
    // SAFETY: the name is a C string.
    let post = unsafe { libc::dlsym(libc::RTLD_NEXT, c"sem_post".as_ptr()) };
    POST.store(post as usize, Relaxed);
}

/// A construct has got as far as its kernel, or has finished.
pub fn note_start() {
    STARTS.fetch_add(1, Relaxed);
}

/// If the system call at `site` wakes a semaphore's waiter, this gives what to pass to [`wait`] after it.
pub fn expect(site: usize) -> Option<u32> {
    (site.wrapping_sub(POST.load(Relaxed)) < POST_LENGTH).then(|| STARTS.load(Relaxed))
}

pub fn wait(starts: u32) {
    let (patience, nap) = (PATIENCE_LEFT.load(Relaxed), [0, NAP_NANOSECONDS]);
    let has_started = (0..patience).any(|_| {
        // SAFETY: the array is laid out as a `timespec`.
        unsafe { raw::call(libc::SYS_nanosleep, [nap.as_ptr() as usize]) };
        STARTS.load(Relaxed) != starts
    });
    PATIENCE_LEFT.store(if has_started { PATIENCE } else { patience / 8 }, Relaxed);
}
