//! Explains the segmentation fault that a CPU access to device memory causes.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::OnceLock;

use super::Mapping;

pub type Handler = extern "C" fn(c_int, &libc::siginfo_t, *mut c_void);

/// Holds the action that the program had for the signal. A front end keeps one in a static.
#[derive(Default)]
pub struct CpuGuard(OnceLock<libc::sigaction>);

impl CpuGuard {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// `handler` must call [`on_fault`](Self::on_fault), and never be unloaded.
    pub fn install(&self, handler: Handler) {
        // SAFETY: an all-zero `sigaction` is valid, and the handler has the type that the flags say.
        self.0.get_or_init(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            let mut previous = action;
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &action, &mut previous);
            previous
        });
    }

    /// Explains the fault if it is in a mapping, and passes it on.
    pub fn on_fault(
        &self,
        mapping_at: impl FnOnce(u64) -> Option<&'static Mapping>,
        signal: c_int,
        info: &libc::siginfo_t,
        context: *mut c_void,
    ) {
        let from_access = info.si_code > 0;
        // SAFETY: the address is plain bytes of `info`.
        let address = unsafe { info.si_addr() } as u64;
        if let Some(mapping) =
            mapping_at(address).filter(|mapping| from_access && mapping.size() != 0)
        {
            explain(mapping, address);
        }
        let Some(previous) = self.0.get() else {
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
                std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
            } else {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(previous.sa_sigaction)(signal);
            }
        }
    }
}

/// Allocates and locks nothing.
fn explain(mapping: &Mapping, address: u64) {
    let (what, remedy) = match mapping.is_locked() {
        true => ("the GPU's view of locked memory", "use the host address"),
        false => (
            "device memory",
            "copy the data to the host first. If the access is meant, as in GPU-aware MPI, use \
             omprtl run --large-bar (OMPRTL_SIM_BAR=large)",
        ),
    };
    let (offset, size) = (address.wrapping_sub(mapping.start()) as i64, mapping.size());
    let mut text = std::io::Cursor::new([0; 320]);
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
