//! Starts HSA in a way that cannot deadlock with the dynamic loader.
//!
//! ROCr calls the loader while it starts, with a lock of its own held. A constructor under `dlopen`
//! holds the loader's lock, and may offload, or wait for threads that do. So:
//!
//! - HSA starts only under the loader's lock, which then always comes first. No function takes just
//!   that lock, but `dlsym` holds it while it runs the resolver of an indirect function, so this
//!   module exports one.
//! - A library that registers under `dlopen` starts HSA at once, before its constructors can wait
//!   for another thread to do so.

use std::cell::Cell;
use std::ffi::{OsString, c_int, c_void};
use std::sync::Mutex;

use omprtl_amdgpu::Runtime;
use omprtl_amdgpu::sync::lock;

thread_local! {
    static ACTION: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// The settings that HSA was started with, if the program had not yet asked for it.
static EARLY_SETTINGS: Mutex<Option<Vec<(OsString, OsString)>>> = Mutex::new(None);

std::arch::global_asm!(
    ".globl __omprtl_under_loader_lock",
    ".type __omprtl_under_loader_lock, @gnu_indirect_function",
    ".pushsection .text",
    "__omprtl_under_loader_lock: jmp {resolver}",
    ".popsection",
    resolver = sym resolver,
);

fn run_action() {
    if let Some(action) = ACTION.take() {
        action();
    }
}

extern "C" fn resolver() -> *const c_void {
    run_action();
    resolver as *const c_void
}

/// Call it before each use of [`Runtime`] that may be the first.
pub fn start_hsa() {
    lock(&EARLY_SETTINGS).take_if(|early| *early == settings());
    if is_settled() || !Runtime::preload() {
        return;
    }
    ACTION.set(Some(start));
    // SAFETY: the names are C strings, and neither result is used as a function.
    unsafe {
        // HIP takes the two locks in the other order, and may be starting on another thread.
        if libc::dlsym(libc::RTLD_DEFAULT, c"hipInit".as_ptr()).is_null() {
            libc::dlsym(libc::RTLD_DEFAULT, c"__omprtl_under_loader_lock".as_ptr());
        }
    }
    run_action();
}

/// Whether HSA runs, and will not have to be started again.
fn is_settled() -> bool {
    Runtime::is_started() && lock(&EARLY_SETTINGS).is_none()
}

fn start() {
    // A script may choose its GPUs after it has imported a library.
    if lock(&EARLY_SETTINGS).is_some() {
        Runtime::undo_peek();
        lock(&EARLY_SETTINGS).take();
    }
    // A failure is kept, and given to whoever asks next.
    let _ = Runtime::peek(|_| ());
}

/// Call it when a shared library with code for a GPU registers.
pub fn prepare_for_constructors() {
    if !is_settled() && is_under_dlopen() {
        start_hsa();
        *lock(&EARLY_SETTINGS) = Some(settings());
    }
}

/// The variables that HSA or the core may read as they start.
fn settings() -> Vec<(OsString, OsString)> {
    const PREFIXES: [&[u8]; 4] = [b"HSA_", b"ROCR_", b"LIBOMPTARGET_", b"OMPRTL_"];
    let is_read = |name: &OsString| {
        PREFIXES
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix))
    };
    std::env::vars_os()
        .filter(|(name, _)| is_read(name))
        .collect()
}

/// Whether `dlopen` is among this thread's callers. Libraries that come with the program register
/// before `main`, with the loader's lock free.
fn is_under_dlopen() -> bool {
    type Visitor = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visitor, argument: *mut c_void) -> c_int;
        fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    }
    unsafe extern "C" fn visit(frame: *mut c_void, found: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a live frame, and the address of `found` below.
        unsafe {
            *found.cast::<bool>() |=
                _Unwind_GetRegionStart(frame) == (libc::dlopen as *const ()).addr()
        };
        0
    }
    let mut found = false;
    // SAFETY: `visit` gets the argument that it expects, and does not unwind.
    unsafe { _Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found
}
