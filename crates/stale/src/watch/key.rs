//! The protection key of watched pages. The register PKRU has two bits for each key.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Frame, raw};

/// 0, which is the key of all other memory, until one is allocated.
static KEY: AtomicUsize = AtomicUsize::new(0);
/// Where PKRU lies in the XSAVE area of a signal frame.
static SAVED_AT: AtomicUsize = AtomicUsize::new(0);

/// PKRU's number among the components of an XSAVE area.
const COMPONENT: u32 = 9;
/// Where the area says which components it holds. One that it lacks is 0.
const COMPONENTS_AT: usize = 512;

pub fn allocate() -> bool {
    // SAFETY: the call uses no memory.
    let key = unsafe { raw::call(libc::SYS_pkey_alloc, [0, 0]) };
    if key > 0 {
        SAVED_AT.store(__cpuid_count(0xd, COMPONENT).ebx as usize, Relaxed);
        KEY.store(key as usize, Relaxed);
    }
    key > 0
}

pub fn number() -> Option<usize> {
    Some(KEY.load(Relaxed)).filter(|&key| key != 0)
}

fn with_denial(rights: u32, is_denied: bool) -> u32 {
    let shift = 2 * KEY.load(Relaxed);
    rights & !(3 << shift) | u32::from(is_denied) << shift
}

fn set(is_denied: bool) {
    if number().is_none() {
        return;
    }
    // SAFETY: the processor has the register, since Linux gave us a key. Only that key's bits change.
    unsafe {
        let rights: u32;
        asm!("rdpkru", in("ecx") 0, out("eax") rights, out("edx") _, options(nostack));
        let rights = with_denial(rights, is_denied);
        asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack));
    }
}

pub fn allow() {
    set(false);
}

pub fn deny() {
    set(true);
}

impl Frame<'_> {
    /// The saved PKRU.
    fn rights(&mut self) -> &mut u32 {
        let area = self.0.uc_mcontext.fpregs.cast::<u8>();
        // SAFETY: where there are keys, Linux saves an XSAVE area with room for PKRU.
        unsafe {
            let components = &mut *area.add(COMPONENTS_AT).cast::<u64>();
            let rights = &mut *area.add(SAVED_AT.load(Relaxed)).cast::<u32>();
            if *components & 1 << COMPONENT == 0 {
                (*components, *rights) = (*components | 1 << COMPONENT, 0);
            }
            rights
        }
    }

    pub fn is_denied(&mut self) -> bool {
        *self.rights() != with_denial(*self.rights(), false)
    }

    pub fn set_denied(&mut self, is_denied: bool) {
        *self.rights() = with_denial(*self.rights(), is_denied);
    }
}
