//! What the runtime does because `dlopen` or `exit` is among its callers.
//!
//! A library that registers under `dlopen` starts HSA at once, while this thread has the dynamic
//! loader's lock. The threads that its constructors wait for then need not ask for that lock.

use std::ffi::{OsString, c_int, c_void};
use std::sync::Mutex;

use omprtl_amdgpu::Runtime;
use omprtl_amdgpu::sync::lock;

/// The settings that HSA was started with, if the program had not yet asked for it.
static EARLY_SETTINGS: Mutex<Option<Vec<(OsString, OsString)>>> = Mutex::new(None);

/// Call it before each use of [`Runtime`] that may be the first. A script may choose its GPUs after
/// it has imported a library, and HSA then has to start again.
pub fn apply_later_settings() {
    lock(&EARLY_SETTINGS).take_if(|early| *early == settings());
    if lock(&EARLY_SETTINGS).is_some() {
        Runtime::undo_peek();
        lock(&EARLY_SETTINGS).take();
    }
}

/// Call it when a shared library with code for a GPU registers.
pub fn prepare_for_constructors() {
    let is_settled = Runtime::is_started() && lock(&EARLY_SETTINGS).is_none();
    if !is_settled && is_under_dlopen() {
        apply_later_settings();
        // A failure is kept, and given to whoever asks next.
        let _ = Runtime::peek(|_| ());
        *lock(&EARLY_SETTINGS) = Some(settings());
    }
}

/// Whether this thread is running a constructor under `dlopen`, and so holds the loader's lock.
pub fn is_under_dlopen() -> bool {
    is_called_by(libc::dlopen as *const ())
}

/// Tells the end of the process from a `dlclose`.
pub fn is_exiting() -> bool {
    is_called_by(libc::exit as *const ())
}

/// The variables that HSA or the core may read as they start.
fn settings() -> Vec<(OsString, OsString)> {
    const PREFIXES: [&[u8]; 5] = [b"HSA_", b"ROCR_", b"LIBOMPTARGET_", b"OMPRTL_", b"OMPX_"];
    let is_read = |name: &OsString| {
        PREFIXES
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix))
    };
    std::env::vars_os()
        .filter(|(name, _)| is_read(name))
        .collect()
}

fn is_called_by(function: *const ()) -> bool {
    type Visitor = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
    type Search = (usize, bool);
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visitor, argument: *mut c_void) -> c_int;
        fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    }
    unsafe extern "C" fn visit(frame: *mut c_void, search: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a live frame, and the address of `search` below.
        unsafe {
            let (function, found) = &mut *search.cast::<Search>();
            *found |= _Unwind_GetRegionStart(frame) == *function;
        }
        0
    }
    let mut search: Search = (function.addr(), false);
    // SAFETY: `visit` gets the argument that it expects, and does not unwind.
    unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
    search.1
}
