//! The structures that libomptarget 16 to 18 share only with their plugins.

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::Stream;

/// libomptarget waits for the queue only while it is not null. From 18 on, more fields follow.
#[repr(C)]
pub struct AsyncInfo {
    pub queue: Option<NonNull<Stream>>,
}

#[repr(C)]
pub struct InteropDeviceInfo {
    pub context: *mut c_void,
    pub device: u64,
}
