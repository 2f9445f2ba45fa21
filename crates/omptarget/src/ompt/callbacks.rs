//! The tool's callbacks, which libomp keeps. Each is looked up when it is due, as a tool may
//! change them at any time.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr::null;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::abi::{Address, Data, DataOpKind, Endpoint, Id, Lookup, TargetKind, event};

type GetCallback = unsafe extern "C" fn(u32, &mut *const c_void) -> c_int;
type GetTaskData = unsafe extern "C" fn() -> *const Data;

/// libomp 16 has only the first.
struct Libomp {
    lookup: Lookup,
    get_callback: Option<GetCallback>,
    get_task_data: Option<GetTaskData>,
}

static LIBOMP: OnceLock<Libomp> = OnceLock::new();
static IS_CONNECTED: AtomicBool = AtomicBool::new(false);

pub fn connect(lookup: Lookup) {
    // SAFETY: libomp gives null, or the function of that name.
    LIBOMP.get_or_init(|| unsafe {
        let (callback, task_data) = (c"ompt_get_callback", c"ompt_get_task_data");
        Libomp {
            lookup,
            get_callback: transmute::<*const c_void, Option<GetCallback>>(lookup(
                callback.as_ptr(),
            )),
            get_task_data: transmute::<*const c_void, Option<GetTaskData>>(lookup(
                task_data.as_ptr(),
            )),
        }
    });
    IS_CONNECTED.store(true, Ordering::Release);
}

pub fn disconnect() {
    IS_CONNECTED.store(false, Ordering::Release);
}

pub fn is_connected() -> bool {
    IS_CONNECTED.load(Ordering::Acquire)
}

/// The tool's word for the current task. Null for a thread that libomp does not know.
pub fn task_data() -> *const Data {
    let get = LIBOMP.get().and_then(|libomp| libomp.get_task_data);
    // SAFETY: it takes no arguments.
    get.map_or(null(), |get| unsafe { get() })
}

#[inline]
fn find(event: u32, name: &CStr) -> *const c_void {
    let Some(libomp) = LIBOMP.get().filter(|_| is_connected()) else {
        return null();
    };
    let mut callback = null();
    // SAFETY: the first writes a callback or nothing, and the second takes a C string.
    unsafe {
        match libomp.get_callback {
            Some(get) => _ = get(event, &mut callback),
            None => callback = (libomp.lookup)(name.as_ptr()),
        }
    }
    callback
}

/// The results are safe to call: a tool has to cope with any arguments of the right types.
macro_rules! callbacks {
    ($($function:ident = $event:ident, $name:literal ($($parameter:ty),* $(,)?);)*) => {$(
        #[inline]
        #[allow(clippy::type_complexity)]
        pub fn $function() -> Option<extern "C" fn($($parameter),*)> {
            type Callback = Option<extern "C" fn($($parameter),*)>;
            // SAFETY: OpenMP gives the callback for this event this type.
            unsafe { transmute::<*const c_void, Callback>(find(event::$event, $name)) }
        }
    )*};
}

callbacks! {
    device_initialize = DEVICE_INITIALIZE, c"ompt_callback_device_initialize"
        (c_int, *const c_char, *const c_void, Lookup, *const c_char);
    device_finalize = DEVICE_FINALIZE, c"ompt_callback_device_finalize" (c_int);
    device_load = DEVICE_LOAD, c"ompt_callback_device_load"
        (c_int, *const c_char, i64, Address, usize, Address, Address, Id);
    device_unload = DEVICE_UNLOAD, c"ompt_callback_device_unload" (c_int, Id);
    target = TARGET, c"ompt_callback_target" (TargetKind, Endpoint, c_int, *const Data, Id, Address);
    target_emi = TARGET_EMI, c"ompt_callback_target_emi"
        (TargetKind, Endpoint, c_int, *const Data, *const Data, *const Data, Address);
    data_op = DATA_OP, c"ompt_callback_target_data_op"
        (Id, Id, DataOpKind, Address, c_int, Address, c_int, usize, Address);
    data_op_emi = DATA_OP_EMI, c"ompt_callback_target_data_op_emi"
        (Endpoint, *const Data, *const Data, *const Data, DataOpKind, Address, c_int, Address, c_int, usize, Address);
    submit = SUBMIT, c"ompt_callback_target_submit" (Id, Id, c_uint);
    submit_emi = SUBMIT_EMI, c"ompt_callback_target_submit_emi" (Endpoint, *const Data, *const Data, c_uint);
    map = MAP, c"ompt_callback_target_map"
        (Id, c_uint, *mut Address, *mut Address, *mut usize, *mut c_uint, Address);
    map_emi = MAP_EMI, c"ompt_callback_target_map_emi"
        (*const Data, c_uint, *mut Address, *mut Address, *mut usize, *mut c_uint, Address);
}

pub fn any_for_maps() -> bool {
    map().is_some() || map_emi().is_some()
}

pub fn any_for_constructs() -> bool {
    any_for_maps()
        || target().is_some()
        || target_emi().is_some()
        || data_op().is_some()
        || data_op_emi().is_some()
        || submit().is_some()
        || submit_emi().is_some()
}
