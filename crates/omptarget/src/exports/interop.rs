//! The `interop` construct, and the routines that read its object.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;
use std::sync::Arc;

use omprtl_amdgpu::source::{Ident, Location};

use super::devices::answer;
use crate::construct::or_stop;
use crate::interop::{self, Foreign, Interop};
use crate::libomp::Dependence;
use crate::registry;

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
    (c"device", c"void *"),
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
const OTHER: c_int = -6;

/// From OpenMP's "Additional Definitions".
const RUNTIME_HIP: isize = 5;
const RUNTIME_HSA: isize = 7;
const VENDOR_AMD: isize = 1;

fn describe(property: c_int) -> Option<(&'static CStr, &'static CStr)> {
    PROPERTIES.get(usize::try_from(!property).ok()?).copied()
}

fn value_of(interop: &Interop, property: c_int) -> Result<Value, c_int> {
    let (name, _) = describe(property).ok_or(OUT_OF_RANGE)?;
    Ok(match (name.to_bytes(), &interop.foreign) {
        (b"device_num", _) => Value::Int(interop.device_number as isize),
        (b"fr_id", Some(Foreign::Hsa(_))) => Value::Int(RUNTIME_HSA),
        (b"fr_id", Some(Foreign::Hip(_))) => Value::Int(RUNTIME_HIP),
        (b"fr_name", Some(Foreign::Hsa(_))) => Value::Text(c"hsa"),
        (b"fr_name", Some(Foreign::Hip(_))) => Value::Text(c"hip"),
        (b"vendor", Some(_)) => Value::Int(VENDOR_AMD),
        (b"vendor_name", Some(_)) => Value::Text(c"amd"),
        (b"device", Some(Foreign::Hsa(gpu))) => Value::Pointer(gpu.agent_handle()),
        (b"device", Some(Foreign::Hip(device))) => Value::Int(device.ordinal as isize),
        (b"targetsync", Some(_)) => {
            let handle = answer("omp_get_interop_ptr", None, || interop.queue_handle());
            Value::Pointer(handle.ok_or(OTHER)?)
        }
        _ => return Err(NO_VALUE),
    })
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
        .and_then(|interop| value_of(interop, property))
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

/// Does what all the forms of the construct have in common.
///
/// # Safety
/// The compiler's arguments: `dependences` holds `count`, and `location` is null or its own.
unsafe fn construct(
    location: *const Ident,
    (count, dependences): (i32, *const Dependence),
    nowait: i32,
    object: impl FnOnce(Location) -> omprtl_amdgpu::Result<Option<Arc<Interop>>>,
) {
    // SAFETY: the caller passes the compiler's location, and that many dependences.
    let (location, dependences) = unsafe {
        let list = (0..count.max(0) as usize).map(|index| *dependences.add(index));
        (Location::new(location), list.collect())
    };
    or_stop(location, || {
        interop::order(object(location)?, dependences, nowait != 0)
    });
}

/// `kind` is a 32-bit enum, and of no use: for both `target` and `targetsync`, compilers pass `target`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_interop_init(
    location: *const Ident,
    _thread: i32,
    interop: *mut *const Interop,
    _kind: i32,
    device: i32,
    dependence_count: i32,
    dependences: *const Dependence,
    nowait: i32,
) {
    let create = |location| {
        let device = registry::device_for_construct(device.into(), location);
        let object = device.map(Interop::new).transpose()?.map(Arc::new);
        // SAFETY: the compiler passes a place for the object.
        unsafe { *interop = object.clone().map_or(null(), Arc::into_raw) };
        Ok(object)
    };
    // SAFETY: these are the compiler's arguments.
    unsafe { construct(location, (dependence_count, dependences), nowait, create) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_interop_use(
    location: *const Ident,
    _thread: i32,
    interop: *mut *const Interop,
    _device: i32,
    dependence_count: i32,
    dependences: *const Dependence,
    nowait: i32,
) {
    // SAFETY: these are the compiler's arguments. The object is null, or a reference that
    // `__tgt_interop_init` gave to the program, which keeps it.
    unsafe {
        let object = *interop;
        let shared = (!object.is_null()).then(|| {
            Arc::increment_strong_count(object);
            Arc::from_raw(object)
        });
        construct(location, (dependence_count, dependences), nowait, |_| {
            Ok(shared)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_interop_destroy(
    location: *const Ident,
    _thread: i32,
    interop: *mut *const Interop,
    _device: i32,
    dependence_count: i32,
    dependences: *const Dependence,
    nowait: i32,
) {
    // SAFETY: these are the compiler's arguments. The object is null, or a reference that
    // `__tgt_interop_init` gave to the program, which gives it up.
    unsafe {
        let object = interop.replace(null());
        let owned = (!object.is_null()).then(|| Arc::from_raw(object));
        construct(location, (dependence_count, dependences), nowait, |_| {
            Ok(owned)
        });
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
pub unsafe extern "C" fn omp_get_interop_type_desc(
    interop: *const Interop,
    property: c_int,
) -> *const c_char {
    // SAFETY: OpenMP asks for null or a live object.
    let foreign = unsafe { interop.as_ref() }.and_then(|interop| interop.foreign.as_ref());
    let Some((name, general)) = describe(property) else {
        return null();
    };
    let kind = match (name.to_bytes(), foreign) {
        (b"device", Some(Foreign::Hsa(_))) => c"hsa_agent_t",
        (b"device", Some(Foreign::Hip(_))) => c"hipDevice_t",
        (b"targetsync", Some(Foreign::Hsa(_))) => c"hsa_queue_t *",
        (b"targetsync", Some(Foreign::Hip(_))) => c"hipStream_t",
        _ => general,
    };
    kind.as_ptr()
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
