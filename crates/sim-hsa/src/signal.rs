//! Signals. They live in one table, so a handle is checked without reading through it.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use sim_gpu::aql::{Condition, SignalRecord};
use sim_gpu::memory::reserve;

use crate::runtime::{self, Runtime};
use crate::status::{Result, Status};
use crate::{lock, report};

const CAPACITY: usize = 1 << 18;
const TABLE_BYTES: usize = CAPACITY * size_of::<Signal>();

const KIND_NONE: i64 = 0;

/// All zero is a signal that does not exist.
#[repr(C, align(128))]
pub struct Signal {
    record: SignalRecord,
    /// The futex that waiters sleep on.
    changes: AtomicU32,
    /// Made for GPUs alone to wait on, so it raises no interrupt.
    gpu_only: AtomicBool,
    /// How many of each [`Use`] there are.
    uses: [AtomicU32; 5],
}

impl Deref for Signal {
    type Target = SignalRecord;

    #[inline]
    fn deref(&self) -> &SignalRecord {
        &self.record
    }
}

/// What a signal is needed for.
#[derive(Clone, Copy)]
pub enum Use {
    /// A copy or barrier-AND packet waits for it to be 0.
    Dependency,
    /// A barrier-OR packet waits for it, or another, to be 0.
    Alternative,
    /// A copy or packet will decrement it.
    Completion,
    Handler,
    Sleeper,
}

/// Until the table exists, no handle is within its size of this.
const NO_TABLE: usize = 1 << 63;
static TABLE: AtomicUsize = AtomicUsize::new(NO_TABLE);

struct Unused {
    never_used_from: usize,
    /// Oldest first, so that a stale handle stays invalid for long.
    destroyed: VecDeque<&'static Signal>,
}

static UNUSED: Mutex<Unused> = Mutex::new(Unused {
    never_used_from: 0,
    destroyed: VecDeque::new(),
});

pub fn reserve_table() -> std::result::Result<(), String> {
    if TABLE.load(Acquire) == NO_TABLE {
        let table = reserve(TABLE_BYTES, true).ok_or("no address space is left for signals")?;
        TABLE.store(table, Release);
    }
    Ok(())
}

impl Signal {
    pub fn create(value: i64, gpu_only: bool) -> Result<&'static Self> {
        const QUARANTINE: usize = 64;
        let mut unused = lock(&UNUSED);
        let mut oldest = None;
        if unused.destroyed.len() > QUARANTINE {
            oldest = unused.destroyed.pop_front();
            // A handler or a waiter may outlive the signal.
            unused
                .destroyed
                .extend(oldest.take_if(|signal| signal.is_used()));
        }
        let signal = oldest.or_else(|| {
            let address = TABLE.load(Acquire) + unused.never_used_from * size_of::<Self>();
            Self::entry(address as u64).inspect(|_| unused.never_used_from += 1)
        });
        let signal = signal.ok_or(Status::OUT_OF_RESOURCES)?;
        signal.value.store(value, Relaxed);
        signal.gpu_only.store(gpu_only, Relaxed);
        signal.set_times(0, 0);
        signal.kind.store(SignalRecord::KIND_USER, Release);
        Ok(signal)
    }

    pub fn make_doorbell(&self, queue: u64) {
        self.queue.store(queue, Relaxed);
        self.kind.store(SignalRecord::KIND_DOORBELL, Release);
    }

    pub fn destroy(&'static self) -> Result {
        let user = if self.is_used_as(Use::Completion) {
            "has yet to complete it"
        } else if self.is_used_as(Use::Dependency) || self.is_used_as(Use::Alternative) {
            "depends on it"
        } else {
            if self.kind.swap(KIND_NONE, SeqCst) == KIND_NONE {
                return Err(Status::INVALID_SIGNAL);
            }
            lock(&UNUSED).destroyed.push_back(self);
            return Ok(());
        };
        let message = format!("hsa_signal_destroy: a packet or copy {user}; wait for that first");
        Err(report::refuse(Status::RESOURCE_FREE, message))
    }

    #[inline]
    fn entry(handle: u64) -> Option<&'static Self> {
        let offset = (handle as usize).wrapping_sub(TABLE.load(Relaxed));
        let inside = offset < TABLE_BYTES && offset.is_multiple_of(size_of::<Self>());
        // SAFETY: the table is never unmapped, and any bytes that it holds are a valid `Signal`.
        inside.then(|| unsafe { &*(handle as *const Self) })
    }

    /// The live signal with this handle. A doorbell is not one.
    #[inline]
    pub fn find(handle: u64) -> Result<&'static Self> {
        let signal = Self::entry(handle)
            .filter(|signal| signal.kind.load(Relaxed) == SignalRecord::KIND_USER);
        signal.ok_or(Status::INVALID_SIGNAL)
    }

    /// The address of the queue whose doorbell this handle is.
    #[inline]
    pub fn doorbell_queue(handle: u64) -> Option<u64> {
        let signal = Self::entry(handle)
            .filter(|signal| signal.kind.load(Relaxed) == SignalRecord::KIND_DOORBELL);
        signal.map(|signal| signal.queue.load(Relaxed))
    }

    pub fn handle(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    pub fn is_gpu_only(&self) -> bool {
        self.gpu_only.load(Relaxed)
    }

    #[inline]
    pub fn load(&self) -> i64 {
        self.value.load(SeqCst)
    }

    /// Applies `operation`, which returns the old value, and tells whoever waits.
    #[inline]
    pub fn update(&self, operation: impl FnOnce(&AtomicI64) -> i64) -> i64 {
        // Sampled first: once the value has changed, new work may rightly come to depend on it.
        let depended_on = self.is_used_as(Use::Dependency);
        let old = operation(&self.value);
        if depended_on && old == 0 && self.load() != 0 {
            reset_too_early();
        }
        if self.is_used() {
            self.wake_all();
        }
        old
    }

    /// Ends work that ran in the calling thread.
    #[inline(always)]
    pub fn complete(&self) {
        self.update(|value| value.fetch_sub(1, SeqCst));
    }

    #[inline(never)]
    fn wake_all(&self) {
        if (self.is_used_as(Use::Dependency) || self.is_used_as(Use::Alternative))
            && let Some(runtime) = Runtime::existing()
        {
            runtime.scheduler.reconsider(runtime);
        }
        self.wake_host();
    }

    /// Wakes threads and handlers, but not the scheduler.
    pub fn wake_host(&self) {
        if self.is_used_as(Use::Sleeper) {
            self.changes.fetch_add(1, SeqCst);
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
        if self.is_used_as(Use::Handler)
            && let Some(runtime) = Runtime::existing()
        {
            runtime.events.wake();
        }
    }

    /// Returns the last value seen, which fails the condition if the time ran out.
    #[inline]
    pub fn wait(&'static self, condition: Condition, timeout_ns: u64) -> i64 {
        let value = self.load();
        if condition.holds(value) {
            value
        } else {
            self.sleep(condition, timeout_ns)
        }
    }

    #[cold]
    fn sleep(&'static self, condition: Condition, timeout_ns: u64) -> i64 {
        if runtime::refuse_if_forked("hsa_signal_wait").is_err() {
            std::process::abort();
        }
        let mut value = self.load();
        let (start, timeout) = (Instant::now(), Duration::from_nanos(timeout_ns));
        if !spin_while(timeout, || {
            value = self.load();
            !condition.holds(value)
        }) {
            return value;
        }
        let _sleeper = self.hold(Use::Sleeper);
        loop {
            let changes = self.changes.load(SeqCst);
            let value = self.load();
            let left = timeout.saturating_sub(start.elapsed());
            if condition.holds(value) || left.is_zero() {
                return value;
            }
            self.futex(libc::FUTEX_WAIT, changes, Some(left));
        }
    }

    fn futex(&self, operation: i32, argument: u32, timeout: Option<Duration>) {
        let timeout = timeout.map(|time| libc::timespec {
            tv_sec: time.as_secs() as i64,
            tv_nsec: time.subsec_nanos().into(),
        });
        let timeout = timeout
            .as_ref()
            .map_or(std::ptr::null(), std::ptr::from_ref);
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.changes.as_ptr(),
                operation,
                argument,
                timeout,
            )
        };
    }

    #[inline]
    fn is_used(&self) -> bool {
        self.uses
            .iter()
            .fold(0, |any, count| any | count.load(SeqCst))
            != 0
    }

    #[inline]
    fn is_used_as(&self, purpose: Use) -> bool {
        self.uses[purpose as usize].load(SeqCst) != 0
    }

    pub fn hold(&'static self, purpose: Use) -> Held {
        self.uses[purpose as usize].fetch_add(1, SeqCst);
        Held {
            signal: self,
            purpose,
        }
    }
}

/// Returns whether `pending` still holds after spinning as long as ROCr does before it sleeps.
/// Outside instant mode nothing spins, not even an active wait: the "GPU" needs the processor.
pub fn spin_while(timeout: Duration, mut pending: impl FnMut() -> bool) -> bool {
    const LONGEST: Duration = Duration::from_micros(200);
    if Runtime::existing().is_some_and(|runtime| runtime.is_instant()) {
        let start = Instant::now();
        while start.elapsed() < timeout.min(LONGEST) {
            if !(0..64).all(|_| pending()) {
                return false;
            }
        }
    }
    true
}

#[cold]
fn reset_too_early() -> ! {
    report::fatal(
        "a signal was changed from 0 while a copy or barrier packet still depends on it; \
         a GPU could miss the 0 and wait for ever. Wait for the dependent work first",
    )
}

/// A signal that is in use until this is dropped.
pub struct Held {
    signal: &'static Signal,
    purpose: Use,
}

impl Held {
    /// Decrements a completion signal, and leaves the waking to the caller.
    pub fn complete_quietly(self) -> &'static Signal {
        let signal = self.signal;
        // First, as whoever sees the new value may destroy the signal.
        drop(self);
        signal.value.fetch_sub(1, SeqCst);
        signal
    }
}

impl Deref for Held {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        self.signal
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.signal.uses[self.purpose as usize].fetch_sub(1, SeqCst);
    }
}
