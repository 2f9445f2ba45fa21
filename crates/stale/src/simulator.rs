//! The simulator's device memory and its shadow, which says for each byte who wrote it.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::block::{self, BLOCK, Bytes};

// The values of shadow bytes.
pub const NEVER_WRITTEN: u8 = 0;
pub const COPIED: u8 = 1;
/// A kernel copied never-written bytes here.
pub const FORWARDED: u8 = 2;
pub const WRITTEN: u8 = 3;
/// The simulator reports a kernel that uses it.
pub const STALE: u8 = 4;

/// What `omprtl_sim_view` fills in.
#[repr(C)]
struct RawView {
    bytes: *mut u8,
    shadow: *mut u8,
    uses: *const AtomicU64,
}

#[repr(C)]
struct Functions {
    view: unsafe extern "C" fn(u64, u64, *mut RawView) -> bool,
    count_error: extern "C" fn(),
}

/// First used once a GPU has started. The simulator is preloaded, or else is the HSA library.
static FUNCTIONS: LazyLock<Option<Functions>> = LazyLock::new(|| {
    let names = [c"libhsa-runtime64.so.1".to_owned()].into_iter().chain(
        std::env::var("OMPRTL_HSA_LIBRARY")
            .ok()
            .and_then(|path| std::ffi::CString::new(path).ok()),
    );
    // SAFETY: the name is a C string, and nothing new is loaded.
    let libraries = names
        .map(|name| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) });
    let loaded = libraries.filter(|library| !library.is_null());
    std::iter::once(libc::RTLD_DEFAULT)
        .chain(loaded)
        .find_map(|library| {
            let find = |name: &CStr| {
                // SAFETY: the library is open, and the name is a C string.
                Some(unsafe { libc::dlsym(library, name.as_ptr()) })
                    .filter(|found| !found.is_null())
            };
            let found = [find(c"omprtl_sim_view")?, find(c"omprtl_sim_count_error")?];
            // SAFETY: the simulator defines them with these types, and is never unloaded.
            Some(unsafe { std::mem::transmute::<[*mut c_void; 2], Functions>(found) })
        })
});

/// Makes the run fail when it exits.
pub fn count_error() {
    if let Some(functions) = &*FUNCTIONS {
        (functions.count_error)();
    }
}

/// The device side of a mapping, addressed by the host addresses that correspond to it.
pub struct View {
    raw: RawView,
    host: usize,
    device: u64,
    size: usize,
}

// SAFETY: the addresses mean the same in every thread.
unsafe impl Send for View {}

impl View {
    /// `None` unless a checking simulator keeps a shadow of these bytes.
    ///
    /// # Safety
    /// The view is dropped before the device memory is freed.
    pub unsafe fn new(host: usize, device: u64, size: usize) -> Option<Self> {
        let mut raw = RawView {
            bytes: null_mut(),
            shadow: null_mut(),
            uses: std::ptr::null(),
        };
        // SAFETY: the function only fills in `raw`.
        unsafe { (FUNCTIONS.as_ref()?.view)(device, size as u64, &mut raw) }.then_some(Self {
            raw,
            host,
            device,
            size,
        })
    }

    /// It changes whenever a kernel or copy takes the memory into use.
    pub fn uses(&self) -> u64 {
        // SAFETY: the simulator never frees its counters.
        unsafe { &*self.raw.uses }.load(Relaxed)
    }

    /// Tells the simulator that it can no longer assume every byte to be valid.
    pub fn announce_stale_bytes(&self) {
        // SAFETY: the view is dropped at once. Asking for it has this effect.
        unsafe { Self::new(self.host, self.device, self.size) };
    }

    /// Bytes outside the mapping read as 0. A kernel may be writing the others, so the read is volatile.
    #[inline]
    fn read(&self, start: *mut u8, block: usize) -> Bytes {
        let offset = block.wrapping_sub(self.host);
        if offset < self.size && self.size - offset >= BLOCK {
            #[repr(C, packed)]
            struct Unaligned([u128; BLOCK / 16]);
            // SAFETY: the whole block lies in the view, and any bytes are valid for both types.
            return unsafe {
                std::mem::transmute::<Unaligned, Bytes>(
                    start.add(offset).cast::<Unaligned>().read_volatile(),
                )
            };
        }
        std::array::from_fn(|position| match offset.wrapping_add(position) {
            // SAFETY: the byte lies in the view.
            offset if offset < self.size => unsafe { start.add(offset).read_volatile() },
            _ => 0,
        })
    }

    #[inline]
    pub fn bytes(&self, block: usize) -> Bytes {
        self.read(self.raw.bytes, block)
    }

    /// The bytes of a block's words that look like device addresses, which all lie near each other.
    #[inline]
    pub fn device_pointers(&self, block: &Bytes) -> u64 {
        const NEAR: u64 = 1 << 40;
        let words = block
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_ne_bytes(word));
        words.rfold(0, |bytes, word| {
            bytes << 8
                | if word.abs_diff(self.device) < NEAR {
                    0xff
                } else {
                    0
                }
        })
    }

    #[inline]
    pub fn shadow(&self, block: usize) -> Bytes {
        self.read(self.raw.shadow, block)
    }

    #[inline]
    pub fn set_shadow(&self, block: usize, bytes: u64, value: u8) {
        let offset = block.wrapping_sub(self.host);
        if bytes == u64::MAX && offset < self.size && self.size - offset >= BLOCK {
            // SAFETY: the whole block lies in the view.
            return unsafe { self.raw.shadow.add(offset).write_bytes(value, BLOCK) };
        }
        for offset in block::each(bytes).map(|position| offset.wrapping_add(position)) {
            assert!(offset < self.size);
            // SAFETY: the byte lies in the view.
            unsafe { AtomicU8::from_ptr(self.raw.shadow.add(offset)) }.store(value, Relaxed);
        }
    }
}
