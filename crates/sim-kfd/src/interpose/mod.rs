//! The functions of other libraries that this one replaces. Each passes on what is not the driver's.
//!
//! Those that C declares with `...` take their optional argument here as a fixed one, which the
//! calling conventions of 64-bit Linux allow.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::Result;

/// The definition that a replaced function has in the next library.
struct Original {
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Original {
    /// `name` ends with a 0.
    const fn new(name: &'static str) -> Self {
        let address = AtomicPtr::new(std::ptr::null_mut());
        Self { name, address }
    }

    fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() {
            let name = self.name.as_ptr().cast();
            // SAFETY: the names are terminated, and the library is kept loaded.
            let address = unsafe {
                // libdrm usually comes in through `dlopen`, and is then in no search order of ours.
                let library = match self.name.starts_with("amdgpu_") {
                    true => libc::dlopen(c"libdrm_amdgpu.so.1".as_ptr(), libc::RTLD_LAZY),
                    false => libc::RTLD_NEXT,
                };
                libc::dlsym(library, name)
            };
            self.address.store(address, Relaxed);
        }
        self.address.load(Relaxed)
    }
}

/// Exports functions of another library. A body returns `None` to pass the call on.
macro_rules! replace {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {
        $(mod $name {
            pub static ORIGINAL: super::Original = super::Original::new(concat!(stringify!($name), "\0"));
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let own: Option<$result> = $body;
            own.unwrap_or_else(|| {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the next library defines the function, or the caller could not have been
                // linked. It gets the caller's own arguments.
                unsafe {
                    std::mem::transmute::<*mut std::ffi::c_void, Function>($name::ORIGINAL.address())($($argument),*)
                }
            })
        })*

        #[allow(dead_code, reason = "libdrm is not loaded until a program uses it")]
        pub static ORIGINALS: &[&Original] = &[$(&$name::ORIGINAL),*];
    };
}

mod devices;
mod drm;
mod sysfs;

/// Looking a function up takes the dynamic loader's lock, so it is done before the program starts.
pub fn find_originals() {
    for original in devices::ORIGINALS.iter().chain(sysfs::ORIGINALS) {
        original.address();
    }
}

/// A C string argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    /// `None` if it is null or not UTF-8, and so none of the driver's names.
    fn get(&self) -> Option<&str> {
        // SAFETY: only C makes these, and one that is not null is terminated.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })?;
        text.to_str().ok()
    }
}

/// The value of a C function that sets `errno` and returns `failure` when it fails.
fn to_c<T>(outcome: Result<T>, failure: T) -> T {
    outcome.unwrap_or_else(|errno| {
        // SAFETY: this is the calling thread's `errno`.
        unsafe { *libc::__errno_location() = errno.0 };
        failure
    })
}
