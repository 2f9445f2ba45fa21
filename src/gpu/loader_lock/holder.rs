//! Finds the thread that holds the loader's lock, and has it run a task while it sleeps.
//!
//! A signal's handler may normally do very little, as it can interrupt anything, `malloc` included.
//! This one first checks that it has interrupted a long wait on a futex, as in `pthread_join` or at
//! a barrier. That is as if the constructor had run the task just before it began to wait. Such a
//! wait has no timeout and starts again by itself, so the program sees nothing of the signal.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use libc::pid_t;

use super::{RUNNING, Task};
use crate::sync::lock;

/// It is ignored by default, so one that arrives late does no harm.
const SIGNAL: c_int = libc::SIGURG;
/// Where glibc's `pthread_mutex_t` has its owner, from its futex.
const OWNER_OFFSET: u64 = 8;

/// What the handler is to run, and the futex that it must find its thread waiting on.
static OFFERED: Mutex<Option<Arc<Task>>> = Mutex::new(None);
static EXPECTED_FUTEX: AtomicU64 = AtomicU64::new(0);

pub fn this_thread() -> pid_t {
    // SAFETY: the call takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as pid_t }
}

/// False without `/proc`, as nothing could then be seen of them.
pub fn has_other_threads() -> bool {
    // The directory has two links, and one more for each thread.
    fs::metadata("/proc/self/task").is_ok_and(|threads| threads.nlink() > 3)
}

/// "running", or the number of the system call that a thread sleeps in and then its arguments.
fn system_call(thread: pid_t) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()
}

/// The futex's address, if the call is a wait without a timeout.
fn awaited_futex(call: &str) -> Option<u64> {
    let mut words = call.split_whitespace();
    let number: i64 = words.next()?.parse().ok()?;
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (futex, operation, _value, timeout) = (next()?, next()? as c_int, next()?, next()?);
    let is_wait = matches!(
        operation & libc::FUTEX_CMD_MASK,
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
    );
    (number == libc::SYS_futex && is_wait && timeout == 0).then_some(futex)
}

pub enum Holder {
    NotWaiting,
    Thread(pid_t),
    Unknown,
}

impl Holder {
    /// `waiter` is 0 for a thread that has yet to start.
    pub fn of_lock_awaited_by(waiter: pid_t) -> Self {
        let call = system_call(waiter).unwrap_or_default();
        if waiter == 0 || call.starts_with("running") {
            return Self::NotWaiting;
        }
        let owner = awaited_futex(&call).and_then(|futex| {
            // Not by a pointer: if the thread waits for something else, that may be gone by now.
            let (memory, mut owner) = (File::open("/proc/self/mem").ok()?, [0; 4]);
            memory
                .read_exact_at(&mut owner, futex + OWNER_OFFSET)
                .ok()?;
            Some(pid_t::from_ne_bytes(owner)).filter(|&owner| system_call(owner).is_some())
        });
        owner.map_or(Self::Unknown, Self::Thread)
    }
}

/// A thread's wait on a futex, without a timeout.
#[derive(Clone, Copy, PartialEq)]
pub struct Sleep {
    thread: pid_t,
    futex: u64,
}

impl Sleep {
    pub fn of(thread: pid_t) -> Option<Self> {
        let futex = awaited_futex(&system_call(thread)?)?;
        Some(Self { thread, futex })
    }

    /// Does nothing if the program has a use for the signal, or if the thread blocks it.
    pub fn interrupt_to_run(self, task: &Arc<Task>) {
        const DELIVERY: Duration = Duration::from_millis(20);
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        // SAFETY: a zeroed `sigaction` is a valid one, and a null action only asks for the present.
        let (mut ours, earlier) = unsafe {
            let [ours, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
            libc::sigaction(SIGNAL, std::ptr::null(), &mut earlier);
            (ours, earlier)
        };
        if !matches!(earlier.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
            return;
        }
        ours.sa_sigaction = (on_signal as *const ()).addr();
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        *lock(&OFFERED) = Some(Arc::clone(task));
        EXPECTED_FUTEX.store(self.futex, SeqCst);
        // SAFETY: the handler has the type that the flags say, and this library is never unloaded.
        unsafe {
            libc::sigaction(SIGNAL, &ours, std::ptr::null_mut());
            libc::syscall(libc::SYS_tgkill, libc::getpid(), self.thread, SIGNAL);
            std::thread::sleep(DELIVERY);
            libc::sigaction(SIGNAL, &earlier, std::ptr::null_mut());
        }
        lock(&OFFERED).take();
    }
}

unsafe extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO, the third argument is the interrupted context.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    // To start the wait again, the kernel has put back its number and left its arguments.
    let is_in_the_wait = registers[libc::REG_RAX as usize] == libc::SYS_futex
        && registers[libc::REG_RDI as usize] as u64 == EXPECTED_FUTEX.load(SeqCst);
    if !is_in_the_wait || RUNNING.load(SeqCst) != 0 {
        return;
    }
    // SAFETY: the location is this thread's own.
    let errno = unsafe { *libc::__errno_location() };
    let task = lock(&OFFERED).take();
    task.inspect(|task| task.run());
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}
