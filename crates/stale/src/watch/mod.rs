//! Notices when the program reads chosen bytes of its own memory.
//!
//! Pages with [marked](mark) bytes get a protection key, which the program's threads are denied.
//! An access then faults, is looked at, and is single-stepped with the key allowed. A key is denied
//! thread by thread, so the runtime, the simulator, network cards and other processes notice nothing.
//! Linux would refuse a system call that uses such a page, so each is trapped and made with the key
//! allowed.
//!
//! | File | Holds |
//! |---|---|
//! | `signals` | Our handler, and the program's own actions behind it |
//! | `syscalls` | Making a trapped system call |
//! | `hand_over` | Letting a `nowait` region start |
//! | `access` | Judging an access that faulted |
//! | `instruction` | What a machine instruction does with memory |
//! | `threads` | The threads that are watched |
//! | `pages` | The marks, and which pages have the key |
//! | `key` | The protection key |
//! | `raw` | The machine code whose system calls are not trapped |
//!
//! The handler may interrupt `malloc`, so nothing here allocates or takes a lock.

mod access;
mod hand_over;
mod instruction;
mod key;
mod pages;
mod raw;
mod signals;
mod syscalls;
mod threads;

use std::sync::atomic::AtomicU64;

pub use access::{Purpose, Read, Verdict, grant_steps};
pub use hand_over::note_start;
pub use pages::{PAGE, arm, clear, covered_run, differing, mark, now, touches};
pub use raw::{is_mapped, read_memory};

/// The state of a thread that a signal interrupted. Changes take effect when the handler returns.
struct Frame<'a>(&'a mut libc::ucontext_t);

impl Frame<'_> {
    fn get(&self, register: libc::c_int) -> usize {
        self.0.uc_mcontext.gregs[register as usize] as usize
    }

    fn set(&mut self, register: libc::c_int, value: usize) {
        self.0.uc_mcontext.gregs[register as usize] = value as i64;
    }

    /// The blocked signals. Linux keeps only the first word of the C library's set.
    fn mask(&mut self) -> &AtomicU64 {
        // SAFETY: the set starts with an aligned word, which only this thread uses.
        unsafe { AtomicU64::from_ptr((&raw mut self.0.uc_sigmask).cast()) }
    }
}

/// Watches this thread, and all that it starts. `judge` is called in a signal handler, but never
/// one that interrupted the C library's allocator. An error says why nothing can be watched.
pub fn start(judge: fn(&Read) -> Verdict) -> Result<(), &'static str> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    if field("Threads:").map(str::trim) != Some("1") {
        return Err("the program had started threads before it loaded its OpenMP code");
    }
    if field("TracerPid:").map(str::trim) != Some("0") {
        return Err("a debugger or tracer is attached");
    }
    // SAFETY: the name is a C string.
    if !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__sanitizer_set_report_path".as_ptr()) }
        .is_null()
    {
        return Err("the program is built with a sanitizer");
    }
    if !raw::can_trap_system_calls() || !pages::can_tell_writable() {
        return Err("that needs Linux 5.14 or later");
    }
    if !key::allocate() {
        return Err("this processor has no memory protection keys");
    }
    pages::prepare();
    access::prepare(judge);
    hand_over::prepare();
    threads::prepare();
    signals::take_over();
    if !threads::watch_first() {
        return Err("there is no memory for a signal stack");
    }
    key::deny();
    Ok(())
}

/// Hides this thread's accesses until [`resume`].
pub fn pause() {
    key::allow();
}

pub fn resume() {
    if key::number().is_some() && threads::is_current_watched() {
        key::deny();
    }
}
