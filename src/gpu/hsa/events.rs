//! HSA's reports of faults, which arrive on a thread of its own.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::bindings::*;
use super::{Hsa, call};
use crate::Result;

pub(crate) struct Fault {
    pub cause: String,
    /// The start of the page that a memory fault was in: the driver tells no more.
    pub address: Option<u64>,
}

impl Fault {
    pub fn without_address(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            address: None,
        }
    }
}

pub(crate) trait FaultSink: Sync + 'static {
    /// Tells whether the fault is ours to report. If it is not, HSA deals with it.
    fn claim(&self, agent: u64, fault: Fault) -> bool;
}

impl Hsa {
    pub fn send_memory_faults_to<S: FaultSink>(self, sink: &'static S) -> Result<()> {
        let data = std::ptr::from_ref(sink).cast_mut().cast();
        // SAFETY: the callback expects an `S`, and this one lives for ever.
        unsafe {
            call!(
                self,
                hsa_amd_register_system_event_handler(Some(on_event::<S>), data)
            )
        }
    }
}

unsafe extern "C" fn on_event<S: FaultSink>(
    event: *const hsa_amd_event_t,
    sink: *mut c_void,
) -> hsa_status_t {
    // SAFETY: HSA passes an event, and the pointer that was registered.
    let (event, sink) = unsafe { (&*event, &*sink.cast::<S>()) };
    if event.event_type != hsa_amd_event_type_t::HSA_AMD_GPU_MEMORY_FAULT_EVENT {
        return hsa_status_t::HSA_STATUS_ERROR;
    }
    // SAFETY: the type selects this member.
    let info = unsafe { event.__bindgen_anon_1.memory_fault };
    let claim = || sink.claim(info.agent.handle, describe(info));
    match catch_unwind(AssertUnwindSafe(claim)) {
        Ok(true) => hsa_status_t::HSA_STATUS_SUCCESS,
        _ => hsa_status_t::HSA_STATUS_ERROR,
    }
}

fn describe(info: hsa_amd_gpu_memory_fault_info_t) -> Fault {
    use hsa_amd_memory_fault_reason_t as Reason;
    let reasons: Vec<_> = [
        (
            Reason::HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT,
            "not mapped on this GPU",
        ),
        (
            Reason::HSA_AMD_MEMORY_FAULT_READ_ONLY,
            "write to read-only memory",
        ),
        (Reason::HSA_AMD_MEMORY_FAULT_NX, "not executable"),
        (Reason::HSA_AMD_MEMORY_FAULT_HOST_ONLY, "host-only memory"),
        (Reason::HSA_AMD_MEMORY_FAULT_DRAMECC, "DRAM ECC failure"),
        (Reason::HSA_AMD_MEMORY_FAULT_SRAMECC, "SRAM ECC failure"),
        (Reason::HSA_AMD_MEMORY_FAULT_HANG, "the GPU hung"),
        (
            Reason::HSA_AMD_MEMORY_FAULT_IMPRECISE,
            "the address is approximate",
        ),
    ]
    .into_iter()
    .filter(|(bit, _)| info.fault_reason_mask & bit.0.cast_unsigned() != 0)
    .map(|(_, text)| text)
    .collect();
    let mut cause = format!("memory fault at {:#x}", info.virtual_address);
    if !reasons.is_empty() {
        cause += &format!(" ({})", reasons.join(", "));
    }
    Fault {
        cause,
        address: Some(info.virtual_address),
    }
}
