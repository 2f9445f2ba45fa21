//! The types and numbers of `omp-tools.h`.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use omprtl_amdgpu::events::Directive;

/// `ompt_data_t` or `ompt_id_t`: a word that the tool may write through a pointer.
#[derive(Default)]
#[repr(transparent)]
pub struct Data(AtomicU64);

impl Data {
    #[expect(clippy::declare_interior_mutable_const)]
    pub const NONE: Self = Self(AtomicU64::new(0));

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }
}

pub type Id = u64;
/// Nanoseconds on the clock of events.
pub type DeviceTime = u64;
pub type Address = usize;
pub const ADDRESS_NONE: Address = !0;

pub type Lookup = unsafe extern "C" fn(name: *const c_char) -> *const c_void;

#[repr(C)]
pub struct StartToolResult {
    pub initialize: extern "C" fn(Lookup, c_int, *mut Data) -> c_int,
    pub finalize: extern "C" fn(*mut Data),
    pub data: Data,
}

/// `ompt_callbacks_t`, which also gives the types of trace records.
pub mod event {
    pub const TARGET: u32 = 8;
    pub const DATA_OP: u32 = 9;
    pub const SUBMIT: u32 = 10;
    pub const DEVICE_INITIALIZE: u32 = 12;
    pub const DEVICE_FINALIZE: u32 = 13;
    pub const DEVICE_LOAD: u32 = 14;
    pub const DEVICE_UNLOAD: u32 = 15;
    pub const MAP: u32 = 22;
    pub const TARGET_EMI: u32 = 33;
    pub const DATA_OP_EMI: u32 = 34;
    pub const SUBMIT_EMI: u32 = 35;
    pub const MAP_EMI: u32 = 36;
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum Endpoint {
    Begin = 1,
    End = 2,
}

/// `ompt_target_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TargetKind(u32);

impl TargetKind {
    pub fn new(directive: Directive, nowait: bool) -> Self {
        let kind = match directive {
            Directive::Target => 1,
            Directive::EnterData => 2,
            Directive::ExitData => 3,
            Directive::Update => 4,
        };
        Self(if nowait { kind + 8 } else { kind })
    }
}

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum DataOpKind {
    Alloc = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
}

/// `ompt_target_map_flag_t`.
pub mod map_flag {
    pub const TO: u32 = 0x1;
    pub const FROM: u32 = 0x2;
    pub const ALLOC: u32 = 0x4;
    pub const RELEASE: u32 = 0x8;
    pub const DELETE: u32 = 0x10;
    pub const IMPLICIT: u32 = 0x20;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub enum SetResult {
    Error = 0,
    Never = 1,
    Always = 5,
}

/// A data operation's arguments, in the order of its callbacks and of its record.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DataOp {
    pub kind: DataOpKind,
    pub source: Address,
    pub source_device: c_int,
    pub destination: Address,
    pub destination_device: c_int,
    pub bytes: usize,
}

/// `ompt_record_ompt_t`. A data operation is the largest member of the header's union too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    pub event: u32,
    pub time: DeviceTime,
    pub thread_id: Id,
    pub target_id: Id,
    pub details: Details,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Details {
    pub target: TargetRecord,
    pub data_op: DataOpRecord,
    pub kernel: KernelRecord,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TargetRecord {
    pub kind: TargetKind,
    pub endpoint: Endpoint,
    pub device: c_int,
    pub task_id: Id,
    pub target_id: Id,
    pub caller: Address,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DataOpRecord {
    pub id: Id,
    pub operation: DataOp,
    pub end_time: DeviceTime,
    pub caller: Address,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelRecord {
    pub id: Id,
    pub requested_teams: c_uint,
    pub granted_teams: c_uint,
    pub end_time: DeviceTime,
}

pub type BufferRequest =
    unsafe extern "C" fn(device: c_int, buffer: &mut Address, bytes: &mut usize);
pub type BufferComplete = unsafe extern "C" fn(
    device: c_int,
    buffer: Address,
    bytes: usize,
    begin: Address,
    is_owned: c_int,
);
