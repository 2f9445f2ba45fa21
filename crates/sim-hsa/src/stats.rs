//! Counters of calls and work. Each thread has its own, so counting shares no cache line.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex};

use sim_gpu::stats::{self, Counter, FIRST_OWN, GpuCounter};

use crate::api::FUNCTIONS;
use crate::lock;
use crate::runtime::Runtime;

/// Objects that only this front end knows.
#[derive(Clone, Copy)]
pub enum Live {
    Signals,
    Executables,
    Locks,
}

const LIVE_NAMES: [&str; 3] = ["live_signals", "live_executables", "live_locks"];

const FIRST_CALL: usize = FIRST_OWN + LIVE_NAMES.len();
const COUNT: usize = FIRST_CALL + FUNCTIONS.len();

/// Written by one thread at a time. Sums wrap, since one thread may free what another made.
#[repr(C, align(128))]
pub struct Tally {
    /// The [`thread_key`] of that thread, or 0.
    owner: AtomicUsize,
    counts: [AtomicU64; COUNT],
}

/// Tallies by a hash of their owner. In a shared library a thread-local variable costs a call,
/// which would be a sixth of all that instant mode does.
static SHORTCUTS: [AtomicPtr<Tally>; 1 << SHORTCUT_BITS] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
const SHORTCUT_BITS: u32 = 10;

/// A number other than 0 that no other live thread has.
#[inline(always)]
fn thread_key() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the thread pointer at this place.
    unsafe {
        let key;
        std::arch::asm!("mov {}, fs:0", out(reg) key, options(nostack, nomem, pure, preserves_flags));
        key
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: has no preconditions.
    unsafe {
        libc::pthread_self() as usize
    }
}

#[inline(always)]
fn shortcut(key: usize) -> &'static AtomicPtr<Tally> {
    &SHORTCUTS
        [((key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHORTCUT_BITS)) as usize]
}

struct Tallies {
    all: Vec<&'static Tally>,
    /// Left by threads that ended.
    spare: Vec<&'static Tally>,
}

static TALLIES: Mutex<Tallies> = Mutex::new(Tallies {
    all: Vec::new(),
    spare: Vec::new(),
});

thread_local! {
static MINE: Cell<Option<&'static Tally>> = const { Cell::new(None) };
}

/// Has this thread's tally given back when it ends. See [`sim_gpu::thread`] for why not by `Drop`.
fn give_back_at_exit() {
    extern "C" fn give_back(_: *mut c_void) {
        if let Some(tally) = MINE.take() {
            tally.owner.store(0, Relaxed);
            lock(&TALLIES).spare.push(tally);
        }
    }
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the library, and so the destructor, is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(give_back)) } == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key exists. Its value only has to differ from null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}

impl Tally {
    #[inline(always)]
    pub fn mine() -> &'static Self {
        let key = thread_key();
        // SAFETY: tallies are never freed.
        match unsafe { shortcut(key).load(Acquire).as_ref() } {
            Some(tally) if tally.owner.load(Relaxed) == key => tally,
            _ => Self::look_up(),
        }
    }

    #[cold]
    fn look_up() -> &'static Self {
        MINE.get().unwrap_or_else(Self::adopt)
    }

    #[cold]
    fn adopt() -> &'static Self {
        give_back_at_exit();
        let mut tallies = lock(&TALLIES);
        let tally = tallies.spare.pop().unwrap_or_else(|| {
            let tally = Box::leak(Box::new(Self {
                owner: AtomicUsize::new(0),
                counts: [const { AtomicU64::new(0) }; COUNT],
            }));
            tallies.all.push(tally);
            tally
        });
        MINE.set(Some(tally));
        tally.owner.store(thread_key(), Relaxed);
        shortcut(thread_key()).store(std::ptr::from_ref(tally).cast_mut(), Release);
        tally
    }

    #[inline]
    fn bump(&self, index: usize, amount: u64) {
        let cell = &self.counts[index];
        cell.store(cell.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.bump(counter as usize, amount);
    }

    /// `function` is an index into [`FUNCTIONS`].
    #[inline]
    pub fn count_call(&self, function: usize) {
        self.bump(FIRST_CALL + function, 1);
    }

    /// `agent` is a GPU agent's index.
    #[inline]
    pub fn count_on_gpu(&self, counter: GpuCounter, agent: usize) {
        self.bump(counter.index(agent), 1);
    }
}

pub fn add(counter: Counter, amount: u64) {
    Tally::mine().add(counter, amount);
}

pub fn decrement(counter: Counter) {
    add(counter, 1u64.wrapping_neg());
}

pub fn created(object: Live) {
    Tally::mine().bump(FIRST_OWN + object as usize, 1);
}

pub fn destroyed(object: Live) {
    Tally::mine().bump(FIRST_OWN + object as usize, 1u64.wrapping_neg());
}

pub fn total(counter: Counter) -> u64 {
    sum(counter as usize)
}

fn sum(index: usize) -> u64 {
    let tallies = lock(&TALLIES);
    tallies.all.iter().fold(0, |sum, tally| {
        tally.counts[index].load(Relaxed).wrapping_add(sum)
    })
}

fn own_names() -> impl Iterator<Item = &'static str> {
    LIVE_NAMES.iter().chain(FUNCTIONS).copied()
}

/// The counter called `name`. This allocates nothing, as callers may be counting allocations.
pub fn by_name(name: &str) -> Option<u64> {
    match name {
        "hsa_calls" => Some((FIRST_CALL..COUNT).map(sum).sum()),
        _ => stats::index_of(name, own_names()).map(sum),
    }
}

/// Writes the file that `OMPRTL_SIM_STATS` names.
pub fn write_file() {
    if let Some(runtime) = Runtime::existing()
        && let Some(path) = &runtime.machine.config.stats
    {
        let own = ["hsa_calls"].into_iter().chain(own_names());
        stats::write_file(path, runtime.topology.gpus().len(), own, by_name);
    }
}
