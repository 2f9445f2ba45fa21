//! Starts HSA under the dynamic loader's lock.
//!
//! ROCr calls `dlopen` while it starts, with a lock of its own held. A library's constructor holds
//! the loader's lock, and needs ROCr's if it offloads. The two deadlock unless every thread takes
//! the loader's lock first. No function takes just that lock, but `dlsym` holds it while it runs
//! the resolver of an indirect function, so this module exports one.

use std::cell::Cell;
use std::ffi::c_void;

use omprtl_amdgpu::Runtime;
use omprtl_amdgpu::gpu::machine::Machine;

thread_local! {
    static ACTION: Cell<Option<fn()>> = const { Cell::new(None) };
}

std::arch::global_asm!(
    ".globl __omprtl_under_loader_lock",
    ".type __omprtl_under_loader_lock, @gnu_indirect_function",
    ".pushsection .text",
    "__omprtl_under_loader_lock: jmp {resolver}",
    ".popsection",
    resolver = sym resolver,
);

extern "C" fn resolver() -> *const c_void {
    if let Some(action) = ACTION.take() {
        action();
    }
    resolver as *const c_void
}

/// Call it before each use of [`Runtime`] that may be the first.
pub fn start_hsa() {
    // Without a GPU, ROCr fails before it opens anything.
    if Runtime::is_started() || !Machine::this().has_gpu() {
        return;
    }
    // A failure is kept, and given to whoever asks next.
    ACTION.set(Some(|| drop(Runtime::peek(|_| ()))));
    // SAFETY: the names are C strings, and neither result is used as a function.
    unsafe {
        // HIP takes the two locks in the other order, and may be starting on another thread.
        if libc::dlsym(libc::RTLD_DEFAULT, c"hipInit".as_ptr()).is_null() {
            libc::dlsym(libc::RTLD_DEFAULT, c"__omprtl_under_loader_lock".as_ptr());
        }
    }
    ACTION.set(None);
}
