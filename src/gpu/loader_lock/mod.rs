//! Runs code that calls the dynamic loader, in a way that cannot deadlock with a constructor.
//!
//! `dlopen` holds the loader's lock while it runs a library's constructors, and these may offload,
//! or wait for threads that do. ROCr calls the loader as it starts, with a lock of its own held.
//!
//! - Such code therefore runs with the loader's lock taken first. No function takes just that lock,
//!   but `dlsym` holds it while it runs the resolver of an indirect function, so we export one.
//! - If a constructor holds the lock and has gone to sleep, it may be waiting for the very thread
//!   that needs it. The constructor's thread then runs the code: see [`holder`].

mod holder;

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::spawn;
use crate::sync::lock;
use crate::{LoadedObject, Result, catch_panic, log};
use holder::{Holder, Sleep};

const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// How long the lock's holder must have slept before it is asked to run the task.
const LONG_SLEEP: Duration = Duration::from_millis(100);
/// After this many looks that did not show a holder, the caller simply waits for the lock.
const BLIND_LOOKS: u32 = 50;
const WARN_AFTER: Duration = Duration::from_secs(10);

/// Work for whichever thread first has the loader's lock.
struct Task {
    work: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    /// The thread that waits for the lock on the caller's behalf, or 0.
    waiter: AtomicI32,
}

/// How many tasks have begun and not ended. One must never interrupt another.
static RUNNING: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// What the resolver runs on this thread.
    static CURRENT: Cell<*const Task> = const { Cell::new(std::ptr::null()) };
}

/// Runs `work` with the loader's lock held, perhaps on another thread. `purpose` completes the
/// words "waiting to", in a warning. The caller holds no lock that a constructor may need.
pub fn under_loader_lock<T: Send + 'static>(
    purpose: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared = Arc::new((Mutex::new(None), Condvar::new()));
    let outcome = Arc::clone(&shared);
    let task = Arc::new(Task {
        work: Mutex::new(Some(Box::new(move || {
            let result = catch_panic(work);
            *lock(&outcome.0) = Some(result);
            outcome.1.notify_all();
        }))),
        waiter: AtomicI32::new(0),
    });
    let (outcome, has_ended) = &*shared;
    let mut watch = Watch::start(&task);
    loop {
        if task.is_pending() && !watch.as_mut().is_some_and(|watch| watch.look(purpose)) {
            task.lock_and_run();
        }
        let waited =
            has_ended.wait_timeout_while(lock(outcome), LOOK_INTERVAL, |slot| slot.is_none());
        if let Some(result) = waited.unwrap_or_else(PoisonError::into_inner).0.take() {
            return result;
        }
    }
}

impl Task {
    fn is_pending(&self) -> bool {
        lock(&self.work).is_some()
    }

    /// Does nothing if another thread has taken the work.
    fn run(&self) {
        let work = lock(&self.work).take();
        if let Some(work) = work {
            RUNNING.fetch_add(1, SeqCst);
            work();
            RUNNING.fetch_sub(1, SeqCst);
        }
    }

    fn lock_and_run(&self) {
        // By this library's own handle, as the process may hold a second copy of the core.
        let own = LoadedObject::at((resolver as *const ()).addr());
        let path = own.and_then(|own| CString::new(own.path).ok());
        CURRENT.set(self);
        // SAFETY: the names are C strings, of which the empty one is the executable's. This library
        // is never unloaded, and the symbol is not used as a function.
        unsafe {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
            let handle = libc::dlopen(path.unwrap_or_default().as_ptr(), flags);
            if libc::dlsym(handle, c"__omprtl_under_loader_lock".as_ptr()).is_null() {
                libc::dlerror();
            }
        }
        CURRENT.set(std::ptr::null());
        // A program that links the archive may not export the symbol.
        self.run();
    }
}

/// The indirect function. Its code is its resolver.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __omprtl_under_loader_lock() {
    std::arch::naked_asm!(
        ".type __omprtl_under_loader_lock, @gnu_indirect_function",
        "jmp {resolver}",
        resolver = sym resolver,
    )
}

extern "C" fn resolver() -> *const c_void {
    // SAFETY: the pointer is null, or that of the task whose `lock_and_run` is among our callers.
    if let Some(task) = unsafe { CURRENT.replace(std::ptr::null()).as_ref() } {
        task.run();
    }
    resolver as *const c_void
}

/// A thread that waits for the lock cannot give up. So another waits, and the caller watches it.
struct Watch {
    task: Arc<Task>,
    started: Instant,
    has_warned: bool,
    blind_looks: u32,
    /// The holder's present sleep, and when that was first seen.
    sleep: Option<(Sleep, Instant)>,
}

impl Watch {
    /// `None` if the caller is to wait for the lock itself.
    fn start(task: &Arc<Task>) -> Option<Self> {
        if !holder::has_other_threads() {
            return None;
        }
        let own = Arc::clone(task);
        let wait = move || {
            own.waiter.store(holder::this_thread(), SeqCst);
            own.lock_and_run();
        };
        spawn(c"omprtl-loader", wait).ok()?;
        Some(Self {
            task: Arc::clone(task),
            started: Instant::now(),
            has_warned: false,
            blind_looks: 0,
            sleep: None,
        })
    }

    /// False if the caller is to take the lock itself.
    fn look(&mut self, purpose: &str) -> bool {
        let holder = match Holder::of_lock_awaited_by(self.task.waiter.load(SeqCst)) {
            Holder::NotWaiting => return true,
            Holder::Thread(holder) if holder == holder::this_thread() => return false,
            Holder::Thread(holder) => holder,
            Holder::Unknown => {
                self.blind_looks += 1;
                return self.blind_looks < BLIND_LOOKS;
            }
        };
        match (Sleep::of(holder), self.sleep) {
            (Some(now), Some((earlier, since))) if now == earlier => {
                if since.elapsed() >= LONG_SLEEP {
                    now.interrupt_to_run(&self.task);
                }
            }
            (now, _) => self.sleep = now.map(|sleep| (sleep, Instant::now())),
        }
        let is_overdue = self.started.elapsed() >= WARN_AFTER && self.task.is_pending();
        if is_overdue && !std::mem::replace(&mut self.has_warned, true) {
            log::warn(format_args!(
                "still waiting to {purpose}, since thread {holder} is in dlopen or dlclose and holds the \
                 dynamic loader's lock. If a constructor there is polling for this thread, neither will \
                 go on: use the device once before opening that library"
            ));
        }
        true
    }
}
