//! The `interop` construct, and the routines that read its object. The foreign runtime is HSA.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;

use omprtl_amdgpu::source::{Ident, Location};

use crate::backend::Backend;
use crate::libomp::{self, Dependence};
use crate::registry;

/// What an `omp_interop_t` points at.
pub struct Interop {
    device_number: u32,
    /// The `hsa_agent_t` of a GPU.
    agent: Option<u64>,
}

enum Value {
    Int(isize),
    Pointer(u64),
    Text(&'static CStr),
}

/// Each property's name and type, from `omp_ipr_fr_id`, which is -1, downwards.
const PROPERTIES: [(&CStr, &CStr); 9] = [
    (c"fr_id", c"int"),
    (c"fr_name", c"const char *"),
    (c"vendor", c"int"),
    (c"vendor_name", c"const char *"),
    (c"device_num", c"int"),
    (c"platform", c"void *"),
    (c"device", c"hsa_agent_t"),
    (c"device_context", c"void *"),
    (c"targetsync", c"void *"),
];

/// The values of `omp_interop_rc_t`.
const NO_VALUE: c_int = 1;
const SUCCESS: c_int = 0;
const EMPTY: c_int = -1;
const OUT_OF_RANGE: c_int = -2;
const IS_INT: c_int = -3;
const IS_POINTER: c_int = -4;
const IS_TEXT: c_int = -5;

/// From OpenMP's "Additional Definitions".
const RUNTIME_HSA: isize = 7;
const VENDOR_AMD: isize = 1;

fn describe(property: c_int) -> Option<(&'static CStr, &'static CStr)> {
    PROPERTIES.get(usize::try_from(!property).ok()?).copied()
}

impl Interop {
    fn property(&self, property: c_int) -> Result<Value, c_int> {
        let (name, _) = describe(property).ok_or(OUT_OF_RANGE)?;
        match (name.to_bytes(), self.agent) {
            (b"device_num", _) => Ok(Value::Int(self.device_number as isize)),
            (b"fr_id", Some(_)) => Ok(Value::Int(RUNTIME_HSA)),
            (b"fr_name", Some(_)) => Ok(Value::Text(c"hsa")),
            (b"vendor", Some(_)) => Ok(Value::Int(VENDOR_AMD)),
            (b"vendor_name", Some(_)) => Ok(Value::Text(c"amd")),
            (b"device", Some(agent)) => Ok(Value::Pointer(agent)),
            _ => Err(NO_VALUE),
        }
    }
}

/// Reads a property if it has the type whose code is `wanted`, and otherwise gives 0.
///
/// # Safety
/// `interop` is null or live, and `code` is null or writable.
unsafe fn read(interop: *const Interop, property: c_int, code: *mut c_int, wanted: c_int) -> usize {
    // SAFETY: the caller passes null or a live object, and null or a place for the code.
    let (interop, code) = unsafe { (interop.as_ref(), code.as_mut()) };
    let (word, status) = match interop
        .ok_or(EMPTY)
        .and_then(|interop| interop.property(property))
    {
        Ok(Value::Int(number)) => (number as usize, IS_INT),
        Ok(Value::Pointer(address)) => (address as usize, IS_POINTER),
        Ok(Value::Text(text)) => (text.as_ptr() as usize, IS_TEXT),
        Err(status) => (0, status),
    };
    if let Some(code) = code {
        *code = if status == wanted { SUCCESS } else { status };
    }
    if status == wanted { word } else { 0 }
}

/// `kind` is a 32-bit enum: 1 for `target`, 2 for `targetsync`. The construct waits for its
/// dependences even with `nowait`, so there is never foreign work of ours to order against.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_interop_init(
    location: *const Ident,
    thread: i32,
    interop: *mut *mut Interop,
    _kind: i32,
    device: i32,
    dependence_count: i32,
    dependences: *const Dependence,
    _nowait: i32,
) {
    // SAFETY: the compiler passes its dependences with their count, and a place for the object.
    unsafe {
        libomp::wait_for(location, thread, dependence_count, dependences);
        let device = registry::device_for_construct(device.into(), Location::new(location));
        *interop = device.map_or(std::ptr::null_mut(), |device| {
            let agent = match device.backend {
                Backend::Gpu(gpu) => Some(gpu.agent_handle()),
                Backend::Host => None,
            };
            Box::into_raw(Box::new(Interop {
                device_number: device.number,
                agent,
            }))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_interop_use(
    location: *const Ident,
    thread: i32,
    _interop: *mut *mut Interop,
    _device: i32,
    dependence_count: i32,
    dependences: *const Dependence,
    _nowait: i32,
) {
    // SAFETY: the compiler passes its dependences with their count, and its thread's number.
    unsafe { libomp::wait_for(location, thread, dependence_count, dependences) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_interop_destroy(
    location: *const Ident,
    thread: i32,
    interop: *mut *mut Interop,
    _device: i32,
    dependence_count: i32,
    dependences: *const Dependence,
    _nowait: i32,
) {
    // SAFETY: the compiler passes its dependences with their count. The object is null or came from `__tgt_interop_init`.
    unsafe {
        libomp::wait_for(location, thread, dependence_count, dependences);
        let object = interop.replace(std::ptr::null_mut());
        if !object.is_null() {
            drop(Box::from_raw(object));
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_get_interop_int(
    interop: *const Interop,
    property: c_int,
    code: *mut c_int,
) -> isize {
    // SAFETY: OpenMP asks for null or a live object, and null or a place for the code.
    unsafe { read(interop, property, code, IS_INT) as isize }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_get_interop_ptr(
    interop: *const Interop,
    property: c_int,
    code: *mut c_int,
) -> *mut c_void {
    // SAFETY: OpenMP asks for null or a live object, and null or a place for the code.
    unsafe { read(interop, property, code, IS_POINTER) as *mut c_void }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_get_interop_str(
    interop: *const Interop,
    property: c_int,
    code: *mut c_int,
) -> *const c_char {
    // SAFETY: OpenMP asks for null or a live object, and null or a place for the code.
    unsafe { read(interop, property, code, IS_TEXT) as *const c_char }
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_interop_name(_interop: *const Interop, property: c_int) -> *const c_char {
    describe(property).map_or(null(), |(name, _)| name.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_interop_type_desc(
    _interop: *const Interop,
    property: c_int,
) -> *const c_char {
    describe(property).map_or(null(), |(_, kind)| kind.as_ptr())
}

/// There are none beyond the standard ones.
#[unsafe(no_mangle)]
pub extern "C" fn omp_get_num_interop_properties(_interop: *const Interop) -> c_int {
    0
}

fn describe_code(code: c_int) -> *const c_char {
    let text = match code {
        NO_VALUE => c"the property has no value",
        SUCCESS => c"success",
        EMPTY => c"the object is omp_interop_none",
        OUT_OF_RANGE => c"there is no such property",
        IS_INT => c"the property is an integer: use omp_get_interop_int",
        IS_POINTER => c"the property is a pointer: use omp_get_interop_ptr",
        IS_TEXT => c"the property is a string: use omp_get_interop_str",
        _ => c"unknown error",
    };
    text.as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_interop_rc_desc(_interop: *const Interop, code: c_int) -> *const c_char {
    describe_code(code)
}

/// The name under which libomp looks for the routine above.
#[unsafe(no_mangle)]
pub extern "C" fn omp_get_interop_rec_desc(_interop: *const Interop, code: c_int) -> *const c_char {
    describe_code(code)
}
