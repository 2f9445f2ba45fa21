//! Lets libomp's hidden helper threads wait for `nowait` constructs, as long as one stays free.
//!
//! A thread that waits sees a kernel end sooner than one that polls. And libomp stops its helpers
//! whenever one of the program's own threads ends: it lets them finish, but polls no more.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::libomp;

static WAITING: AtomicUsize = AtomicUsize::new(0);

/// This thread may wait for as long as it has one.
pub struct SpareHelper(());

impl SpareHelper {
    /// `None` on any other thread, and on the last helper, which has to start and poll the other tasks.
    pub fn take() -> Option<Self> {
        let helpers = libomp::helper_count();
        let one_more = |waiting| (waiting + 1 < helpers).then_some(waiting + 1);
        let taken = WAITING.fetch_update(Relaxed, Relaxed, one_more);
        taken.ok().map(|_| Self(()))
    }
}

impl Drop for SpareHelper {
    fn drop(&mut self) {
        WAITING.fetch_sub(1, Relaxed);
    }
}
