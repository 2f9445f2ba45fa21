//! A value that a thread keeps for itself, and that is dropped when the thread ends.
//!
//! A `thread_local!` with a destructor would do the same, but takes the dynamic loader's lock on
//! its first use in each thread. That deadlocks a thread which a library's constructor waits for.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::LazyLock;
use std::thread::LocalKey;

/// Declare one as `thread_local!(static NAME: ThreadSlot<T> = const { ThreadSlot::new() })`.
/// The main thread's value is never dropped, so exit handlers can still use it.
pub struct ThreadSlot<T> {
    value: ManuallyDrop<Cell<Option<T>>>,
    is_cleanup_due: Cell<bool>,
}

impl<T> Default for ThreadSlot<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> ThreadSlot<T> {
    pub const fn new() -> Self {
        Self {
            value: ManuallyDrop::new(Cell::new(None)),
            is_cleanup_due: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn take(key: &'static LocalKey<Self>) -> Option<T> {
        key.with(|slot| slot.value.take())
    }

    /// Stores a value, and gives the one that it displaces.
    #[inline(always)]
    pub fn replace(key: &'static LocalKey<Self>, value: T) -> Option<T> {
        key.with(|slot| {
            if !slot.is_cleanup_due.get() {
                slot.is_cleanup_due.set(true);
                at_thread_exit(move || {
                    key.with(|slot| slot.is_cleanup_due.set(false));
                    drop(Self::take(key));
                });
            }
            slot.value.replace(Some(value))
        })
    }
}

/// A thread's cleanups form a list, whose head is its value of one pthread key.
struct Cleanup {
    run: Box<dyn FnOnce()>,
    next: *mut c_void,
}

/// `None` if the process has used up its keys. Values then outlive their threads.
static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: `key` is a valid place, and this library is never unloaded.
    (unsafe { libc::pthread_key_create(&mut key, Some(run_cleanups)) } == 0).then_some(key)
});

/// If a cleanup fills another slot, the C library calls this again.
unsafe extern "C" fn run_cleanups(mut head: *mut c_void) {
    while !head.is_null() {
        // SAFETY: `at_thread_exit` boxed each link, and the C library hands over the list once.
        let Cleanup { run, next } = *unsafe { Box::from_raw(head.cast()) };
        run();
        head = next;
    }
}

#[cold]
fn at_thread_exit(run: impl FnOnce() + 'static) {
    let Some(key) = *KEY else { return };
    // SAFETY: the key is live, and its value is null or a list of boxed links.
    unsafe {
        let cleanup = Box::new(Cleanup {
            run: Box::new(run),
            next: libc::pthread_getspecific(key),
        });
        libc::pthread_setspecific(key, Box::into_raw(cleanup).cast());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    thread_local! {
        static OUTER: ThreadSlot<Lender> = const { ThreadSlot::new() };
        static INNER: ThreadSlot<Arc<()>> = const { ThreadSlot::new() };
    }

    /// Fills another slot as it is dropped, as a construct gives back its stream.
    struct Lender(Arc<()>);

    impl Drop for Lender {
        fn drop(&mut self) {
            ThreadSlot::replace(&INNER, Arc::clone(&self.0));
        }
    }

    #[test]
    fn values_go_with_their_thread() {
        let counted = Arc::new(());
        let lender = Lender(Arc::clone(&counted));
        let thread = std::thread::spawn(|| {
            ThreadSlot::replace(&INNER, Arc::clone(&lender.0));
            assert!(ThreadSlot::replace(&OUTER, lender).is_none());
        });
        thread.join().unwrap();
        assert_eq!(Arc::strong_count(&counted), 1);
    }
}
