//! What the simulator asks of the runtime under `omprtl run --check`.

use std::ffi::{c_char, c_void};

/// Says in the program's terms what lies at a device address. The text is cut to fit and ends with a
/// null. Returns its length, which is 0 if nothing is known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_describe_device_address(
    address: *const c_void,
    text: *mut c_char,
    capacity: usize,
) -> usize {
    let description = std::panic::catch_unwind(|| stale::describe(address as u64));
    let (Ok(Some(description)), Some(room)) = (description, capacity.checked_sub(1)) else {
        return 0;
    };
    let length = description.floor_char_boundary(room);
    // SAFETY: the caller's buffer has `capacity` bytes, which is more than `length`.
    unsafe {
        text.copy_from_nonoverlapping(description.as_ptr().cast(), length);
        text.add(length).write(0);
    }
    length
}
