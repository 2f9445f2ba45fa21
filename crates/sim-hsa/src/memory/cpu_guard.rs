//! Explains the segmentation fault that a CPU access to device memory causes.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::OnceLock;

use super::{Backing, Slot};

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

pub fn install() {
    // SAFETY: an all-zero `sigaction` is valid, and the library is never unloaded.
    PREVIOUS.get_or_init(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let mut previous = action;
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        previous
    });
}

extern "C" fn on_fault(signal: c_int, info: &libc::siginfo_t, context: *mut c_void) {
    let from_access = info.si_code > 0;
    // SAFETY: the address is plain bytes of `info`.
    let address = unsafe { info.si_addr() } as u64;
    if let Some(slot) = Slot::at(address).filter(|slot| from_access && slot.size() != 0) {
        explain(slot, address);
    }
    let Some(previous) = PREVIOUS.get() else {
        return;
    };
    // SAFETY: the previous action is called or put back just as it was registered.
    unsafe {
        if matches!(previous.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
            // An access faults again on return.
            libc::sigaction(signal, previous, std::ptr::null_mut());
            if !from_access {
                libc::raise(signal);
            }
        } else if previous.sa_flags & libc::SA_SIGINFO != 0 {
            type Handler = extern "C" fn(c_int, &libc::siginfo_t, *mut c_void);
            std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
        } else {
            std::mem::transmute::<usize, extern "C" fn(c_int)>(previous.sa_sigaction)(signal);
        }
    }
}

/// Allocates and locks nothing.
fn explain(slot: &Slot, address: u64) {
    let (what, remedy) = match slot.backing {
        Backing::Borrowed => ("the GPU's view of locked memory", "use the host address"),
        _ => ("device memory", "copy the data to the host first"),
    };
    let (offset, size) = (address.wrapping_sub(slot.start()) as i64, slot.size());
    let mut text = std::io::Cursor::new([0; 256]);
    // The longest message fits.
    let _ = writeln!(
        text,
        "omprtl-sim: error: the CPU accessed {what}, at offset {offset} of {size} bytes; {remedy}"
    );
    // SAFETY: that many bytes of the buffer were filled.
    unsafe {
        libc::write(
            libc::STDERR_FILENO,
            text.get_ref().as_ptr().cast(),
            text.position() as usize,
        )
    };
}
