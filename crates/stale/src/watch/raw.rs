//! The only machine code whose system calls Linux lets through, once a thread is watched.

use std::arch::global_asm;
use std::ffi::c_long;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

const SITES: usize = 16;
const STUB_SIZE: usize = 16;

global_asm!(
    r#"
    .macro omprtl_label name
    .globl \name
    .hidden \name
    \name:
    .endm

    .pushsection .bss.omprtl_sites,"aw",@nobits
    .balign 8
    omprtl_label omprtl_sites
    .zero 8 * {sites}
    .popsection

    .pushsection .text.omprtl_untrapped,"ax",@progbits
    omprtl_label omprtl_untrapped_start
    omprtl_label omprtl_system_call
    .cfi_startproc
    mov %rdi, %rax
    mov (%rsi), %rdi
    mov 16(%rsi), %rdx
    mov 24(%rsi), %r10
    mov 32(%rsi), %r8
    mov 40(%rsi), %r9
    mov 8(%rsi), %rsi
    syscall
    ret
    .cfi_endproc

    # Unwinders know a signal frame by these very instructions, if no function ends just before.
    nop
    omprtl_label omprtl_signal_return
    movq $15, %rax
    syscall

    .balign {size}
    omprtl_label omprtl_stubs
    .set omprtl_site, 0
    .rept {sites}
    syscall
    jmp *omprtl_sites + omprtl_site(%rip)
    .balign {size}
    syscall
    mov %rax, %rcx
    jrcxz 2f
    int3
2:  jmp *omprtl_sites + omprtl_site(%rip)
    .balign {size}
    syscall
    int3
    jmp *omprtl_sites + omprtl_site(%rip)
    .balign {size}
    .set omprtl_site, omprtl_site + 8
    .endr
    omprtl_label omprtl_untrapped_end
    .popsection
    "#,
    sites = const SITES,
    size = const STUB_SIZE,
    options(att_syntax)
);

// A cancelled thread unwinds through its system call.
unsafe extern "C-unwind" {
    fn omprtl_system_call(number: c_long, arguments: &[usize; 6]) -> isize;
}

unsafe extern "C" {
    /// Where each group of stubs returns to.
    safe static omprtl_sites: [AtomicUsize; SITES];
    safe static omprtl_untrapped_start: u8;
    safe static omprtl_signal_return: u8;
    safe static omprtl_stubs: u8;
    safe static omprtl_untrapped_end: u8;
}

/// Returns the negated error number on failure.
///
/// # Safety
/// The arguments are valid for that system call.
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> isize {
    let all = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the caller vouches for the arguments.
    unsafe { omprtl_system_call(number, &all) }
}

/// The address of code that returns from a signal handler.
pub fn signal_return() -> usize {
    (&raw const omprtl_signal_return).addr()
}

/// Who raises SIGTRAP after a stub's system call.
#[derive(Clone, Copy)]
pub enum Trap {
    Nobody,
    Parent,
    ParentAndChild,
}

/// Code that makes the system call in the registers and then jumps to `site`. A call that starts a
/// thread or process cannot be made in a signal handler, since the child would start there too.
pub fn stub(site: usize, trap: Trap) -> Option<usize> {
    let is_taken = |slot: &AtomicUsize| {
        (slot.compare_exchange(0, site, SeqCst, SeqCst)).map_or_else(|old| old == site, |_| true)
    };
    let group = omprtl_sites.iter().position(is_taken)?;
    Some(stubs().start + (3 * group + trap as usize) * STUB_SIZE)
}

pub fn stubs() -> Range<usize> {
    (&raw const omprtl_stubs).addr()..(&raw const omprtl_untrapped_end).addr()
}

const SET_SYSCALL_USER_DISPATCH: usize = 59;

/// Makes this thread's system calls raise SIGSYS, or no longer. New threads and programs do not inherit it.
pub fn trap_system_calls(traps: bool) -> bool {
    let start = (&raw const omprtl_untrapped_start).addr();
    let arguments = match traps {
        true => [SET_SYSCALL_USER_DISPATCH, 1, start, stubs().end - start],
        false => [SET_SYSCALL_USER_DISPATCH, 0, 0, 0],
    };
    // SAFETY: the call uses no memory.
    unsafe { call(libc::SYS_prctl, arguments) == 0 }
}

pub fn can_trap_system_calls() -> bool {
    trap_system_calls(false)
}

/// Zeroed memory that is committed as it is touched.
pub fn reserve(size: usize) -> Option<usize> {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;
    // SAFETY: a new anonymous mapping disturbs nothing.
    usize::try_from(unsafe { call(libc::SYS_mmap, [0, size, protection, flags, usize::MAX]) }).ok()
}

/// Copies memory that may have been unmapped or be changing, and tells how many bytes there were.
pub fn read_memory(address: usize, buffer: &mut [u8]) -> usize {
    let (to, from) = (
        [buffer.as_mut_ptr() as usize, buffer.len()],
        [address, buffer.len()],
    );
    // SAFETY: each pair is laid out as an `iovec`, and only the buffer is written.
    unsafe {
        let process = call(libc::SYS_getpid, []) as usize;
        let arguments = [process, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1];
        call(libc::SYS_process_vm_readv, arguments).max(0) as usize
    }
}

/// Whether the process has memory at every page of a range.
pub fn is_mapped(range: &Range<usize>) -> bool {
    let start = range.start / super::PAGE * super::PAGE;
    let arguments = [start, range.end - start, libc::MS_ASYNC as usize];
    // SAFETY: with this flag, the call only looks at the process's mappings.
    unsafe { call(libc::SYS_msync, arguments) != -libc::ENOMEM as isize }
}
