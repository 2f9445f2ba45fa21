//! The way into compiled code.

use std::arch::{asm, naked_asm};

use crate::jit::Frame;
use crate::machine::Wave;

/// Where a link leads until its code is compiled.
#[unsafe(naked)]
pub extern "sysv64" fn return_at_once() {
    naked_asm!("ret")
}

/// Runs traces until one returns. Gives the address of the link by which it left.
///
/// # Safety
///
/// `code` is a trace that is still kept, and the wave is in the state that it was compiled for.
#[inline(always)]
pub unsafe fn enter(code: usize, wave: &mut Wave, frame: &mut Frame, budget: &mut i64) -> usize {
    let link;
    // SAFETY: the trace suits the wave, as the caller promises. It writes only to the wave, to the
    // frame's scratch space, and within the windows of its inline caches.
    unsafe {
        asm!(
            // Clearing the vectors' upper halves spares code without AVX their cost.
            "push rbx", "push rbp", "call rax", "pop rbp", "pop rbx", "vzeroupper",
            inout("rax") code => link,
            in("r15") std::ptr::from_mut(wave),
            in("r14") std::ptr::from_mut(frame),
            inout("r13") *budget,
            out("r12") _,
            clobber_abi("sysv64"),
        );
    }
    link
}
