//! Ends libomp's search for a tool where it would find none.
//!
//! libomp asks each loaded `ompt_start_tool` in turn, then those of `OMP_TOOL_LIBRARIES`, and at
//! last opens Archer. That loads the C++ library, a sixth of a short process, only to decline unless
//! ThreadSanitizer is there. A tool that is found and then declines to start spares all that.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null;

use omprtl_amdgpu::LoadedObject;

use super::abi::{Data, Lookup, StartToolResult};
use crate::libomp;

type StartTool = unsafe extern "C" fn(c_uint, *const c_char) -> *const StartToolResult;

/// Passes its return address on.
#[unsafe(naked)]
#[unsafe(export_name = "ompt_start_tool")]
unsafe extern "C" fn stub() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "mov rdx, [rsp]",
        "jmp {start_tool}",
        ".cfi_endproc",
        start_tool = sym start_tool,
    )
}

extern "C" fn start_tool(
    version: c_uint,
    runtime: *const c_char,
    caller: usize,
) -> *const StartToolResult {
    extern "C" fn decline(_: Lookup, _: c_int, _: *mut Data) -> c_int {
        0
    }
    extern "C" fn finalize(_: *mut Data) {}
    static DECLINING: StartToolResult = StartToolResult {
        initialize: decline,
        finalize,
        data: Data::NONE,
    };
    // SAFETY: the name is a C string, and OpenMP gives the function's type.
    let next: Option<StartTool> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr())) };
    match next {
        // SAFETY: the arguments are libomp's.
        Some(next) => unsafe { next(version, runtime) },
        None if is_libomp_alone(caller) && !may_open_a_tool() => &DECLINING,
        None => null(),
    }
}

/// Whether no tool was asked before us. One that wraps the next would take our answer for a tool's.
fn is_libomp_alone(caller: usize) -> bool {
    let Some(object) = LoadedObject::at(caller) else {
        return false;
    };
    [c"ompt_start_tool", c"ompt_libomp_connect"]
        .iter()
        .all(|name| {
            // SAFETY: only the address is used.
            unsafe { libomp::find::<usize>(name) }.is_some_and(|at| object.extent.contains(&at))
        })
}

/// Whether the rest of the search may find a tool, or is to be logged.
fn may_open_a_tool() -> bool {
    let settings = [
        "OMP_TOOL_LIBRARIES",
        "OMP_TOOL_VERBOSE_INIT",
        "ARCHER_OPTIONS",
    ];
    // Archer knows the sanitizer by this function.
    // SAFETY: it is not called.
    unsafe { libomp::find::<*const c_void>(c"RunningOnValgrind") }.is_some()
        || settings.iter().any(|name| std::env::var_os(name).is_some())
}
