//! The way into compiled code.

use crate::group::Group;
use crate::wave::Wave;

#[cfg(target_arch = "x86_64")]
mod host {
    use std::arch::{asm, naked_asm};

    use super::{Group, Wave};

    pub fn is_supported() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi2")
    }

    /// Where a link leads until its code is compiled.
    #[unsafe(naked)]
    pub extern "sysv64" fn return_at_once() {
        naked_asm!("ret")
    }

    /// Spares code without AVX the cost of the vectors that units have left.
    ///
    /// # Safety
    ///
    /// The processor [is supported](is_supported).
    #[inline(always)]
    pub unsafe fn clear_vectors() {
        // SAFETY: the caller's promise.
        unsafe { asm!("vzeroupper", clobber_abi("sysv64"), options(nomem, nostack)) };
    }

    /// Runs units until one returns. Gives the address of the link by which it left.
    ///
    /// # Safety
    ///
    /// `code` is a unit that is still kept, and the wave is in the state that it was compiled for.
    #[inline(always)]
    pub unsafe fn enter(
        code: usize,
        wave: &mut Wave,
        group: &mut Group,
        budget: &mut i64,
    ) -> usize {
        let link;
        // SAFETY: the caller's promise. A unit writes only to the wave, to the group's scratch space,
        // and within the windows of its shortcuts.
        unsafe {
            asm!(
                "push rbx", "push rbp", "call rax", "pop rbp", "pop rbx",
                inout("rax") code => link,
                in("r15") std::ptr::from_mut(wave),
                in("r14") std::ptr::from_mut(group),
                inout("r13") *budget,
                out("r12") _,
                clobber_abi("sysv64"),
            );
        }
        link
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod host {
    use super::{Group, Wave};

    pub fn is_supported() -> bool {
        false
    }

    pub extern "C" fn return_at_once() {}

    /// # Safety
    ///
    /// Always safe.
    pub unsafe fn clear_vectors() {}

    /// # Safety
    ///
    /// There is no safe use.
    pub unsafe fn enter(_: usize, _: &mut Wave, _: &mut Group, _: &mut i64) -> usize {
        unreachable!("nothing is compiled for this processor")
    }
}

pub use host::{clear_vectors, enter, is_supported, return_at_once};
