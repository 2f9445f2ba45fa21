//! Keeping ROCr's allocations out of LeakSanitizer's report.
//!
//! HSA is never shut down, and ROCr keeps the only pointers to its signals' objects in memory that
//! it maps itself. The sanitizer does not look there, and would fail a correct program.

use std::ffi::CStr;

type Switch = unsafe extern "C" fn();

/// The sanitizer of a program that was built with `-fsanitize=address` or `leak`.
pub(super) struct LeakSanitizer {
    disable: Switch,
    enable: Switch,
}

impl LeakSanitizer {
    pub fn find() -> Option<Self> {
        // SAFETY: the name is a C string, and these functions of the sanitizer have this type.
        let find = |name: &CStr| unsafe {
            std::mem::transmute::<*mut libc::c_void, Option<Switch>>(libc::dlsym(
                libc::RTLD_DEFAULT,
                name.as_ptr(),
            ))
        };
        Some(Self {
            disable: find(c"__lsan_disable")?,
            enable: find(c"__lsan_enable")?,
        })
    }

    /// What this thread allocates until the result is dropped is never reported.
    #[cold]
    pub fn ignore_allocations(&self) -> Ignoring<'_> {
        // SAFETY: the call has no precondition but that the other follows.
        unsafe { (self.disable)() };
        Ignoring(self)
    }
}

pub(super) struct Ignoring<'a>(&'a LeakSanitizer);

impl Drop for Ignoring<'_> {
    #[cold]
    fn drop(&mut self) {
        // SAFETY: this thread has disabled the sanitizer once more than it has enabled it.
        unsafe { (self.0.enable)() }
    }
}
