//! The return address of the entry point that a thread is in, which tools know as `codeptr_ra`.
//!
//! Stable Rust cannot read a return address, and unwinding costs more than a launch. So an entry
//! point is a stub, which notes the address if there is a tool, and jumps to the Rust function.

use std::arch::naked_asm;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

pub static IS_WANTED: AtomicBool = AtomicBool::new(false);

thread_local!(static CALLER: Cell<usize> = const { Cell::new(0) });

pub(super) fn set_wanted(is_wanted: bool) {
    IS_WANTED.store(is_wanted, Ordering::Relaxed);
}

pub fn get() -> usize {
    CALLER.get()
}

/// Also for a task that goes on with a routine's work on another thread.
pub extern "C" fn set(address: usize) {
    CALLER.set(address);
}

/// Exports a stub under the name of each function, which itself is exported as `<name>_body`.
macro_rules! export_noting_caller {
    ($($function:ident),* $(,)?) => {$(
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($function))]
            unsafe extern "C" fn stub() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "cmp byte ptr [rip + {is_wanted}], 0",
                    "je {body}",
                    "lea r11, [rip + {body}]",
                    "jmp {note}",
                    ".cfi_endproc",
                    is_wanted = sym $crate::ompt::caller::IS_WANTED,
                    body = sym $function,
                    note = sym $crate::ompt::caller::note_and_jump,
                )
            }
        };
    )*};
}
pub(crate) use export_noting_caller;

/// Notes the return address and jumps to `r11`, with the stack and the arguments as they came.
///
/// # Safety
/// Only a stub may jump here, for a function without floating-point arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn note_and_jump() {
    naked_asm!(
        ".cfi_startproc",
        // Seven pushes also align the stack for the call.
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, r11",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdi, [rsp + 56]",
        "call {set}",
        ".irp register, r11, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        set = sym set,
    )
}
