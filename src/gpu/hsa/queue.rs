//! AQL queues that many threads fill without a lock.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use super::bindings::*;
use super::{Agent, Fault, FaultSink, Hsa, Signal, call};
use crate::Result;

const PACKET_BYTES: usize = 64;

/// Aligned so that threads on different queues share no cache line.
#[repr(align(64))]
pub(crate) struct Queue {
    hsa: Hsa,
    raw: *mut hsa_queue_t,
    ring: *mut u8,
    size: u64,
    doorbell: hsa_signal_t,
    /// A past value of the read index, which spares most packets a look at the real one.
    known_read_index: AtomicU64,
    /// HSA points at it.
    _error_context: Box<ErrorContext>,
}

// SAFETY: the queue is of the multi-producer type, and a thread writes only slots that it reserved.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

struct ErrorContext {
    agent: Agent,
    sink: &'static dyn FaultSink,
}

/// The fields of a kernel dispatch packet.
pub(crate) struct Dispatch {
    pub dimensions: u16,
    pub group_size: [u16; 3],
    /// In work-items.
    pub grid_size: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub arguments: u64,
}

/// A header with system-scope fences on both sides.
const fn header(kind: hsa_packet_type_t, after_earlier_packets: bool) -> u32 {
    let system = hsa_fence_scope_t::HSA_FENCE_SCOPE_SYSTEM.0;
    kind.0 << hsa_packet_header_t::HSA_PACKET_HEADER_TYPE.0
        | (after_earlier_packets as u32) << hsa_packet_header_t::HSA_PACKET_HEADER_BARRIER.0
        | system << hsa_packet_header_t::HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
        | system << hsa_packet_header_t::HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0
}

impl Queue {
    /// `size` is a power of two within the agent's limits. A `timed` queue records when its
    /// packets run.
    pub fn new(agent: Agent, size: u32, timed: bool, sink: &'static dyn FaultSink) -> Result<Self> {
        let hsa = agent.hsa;
        let error_context = Box::new(ErrorContext { agent, sink });
        let mut raw = ptr::null_mut();
        // SAFETY: the context outlives the queue. The two maxima mean "not known in advance".
        unsafe {
            call!(
                hsa,
                hsa_queue_create(
                    agent.handle,
                    size,
                    hsa_queue_type_t::HSA_QUEUE_TYPE_MULTI.0,
                    Some(on_error),
                    ptr::from_ref(&*error_context).cast_mut().cast(),
                    u32::MAX,
                    u32::MAX,
                    &mut raw,
                )
            )
        }?;
        // SAFETY: creation succeeded, and these fields never change.
        let fields = unsafe { *raw };
        let queue = Self {
            hsa,
            raw,
            ring: fields.base_address.cast(),
            size: fields.size.into(),
            doorbell: fields.doorbell_signal,
            known_read_index: AtomicU64::new(0),
            _error_context: error_context,
        };
        if timed {
            // SAFETY: the queue is live.
            unsafe { call!(hsa, hsa_amd_profiling_set_profiler_enabled(raw, 1)) }?;
        }
        Ok(queue)
    }

    /// The address of its `hsa_queue_t`.
    pub fn handle(&self) -> u64 {
        self.raw as u64
    }

    /// Gives up, having sent nothing, if the queue is full and `broken` is set.
    ///
    /// # Safety
    /// The kernel, its arguments and the armed `completion` stay valid until it has run.
    #[inline(always)]
    pub unsafe fn dispatch(
        &self,
        dispatch: &Dispatch,
        after_earlier_packets: bool,
        completion: &Signal,
        broken: &AtomicBool,
    ) {
        let packet = hsa_kernel_dispatch_packet_t {
            workgroup_size_x: dispatch.group_size[0],
            workgroup_size_y: dispatch.group_size[1],
            workgroup_size_z: dispatch.group_size[2],
            grid_size_x: dispatch.grid_size[0],
            grid_size_y: dispatch.grid_size[1],
            grid_size_z: dispatch.grid_size[2],
            private_segment_size: dispatch.private_bytes,
            group_segment_size: dispatch.lds_bytes,
            kernel_object: dispatch.kernel_object,
            kernarg_address: dispatch.arguments as *mut c_void,
            completion_signal: completion.handle(),
            ..Default::default()
        };
        let header = header(
            hsa_packet_type_t::HSA_PACKET_TYPE_KERNEL_DISPATCH,
            after_earlier_packets,
        );
        // SAFETY: the caller keeps the kernel, its arguments and the signal until it has run.
        unsafe {
            self.submit(
                header | u32::from(dispatch.dimensions) << 16,
                &packet,
                broken,
            )
        }
    }

    /// Holds back later packets until the `dependencies` are 0. It does not wait for earlier
    /// packets, which may be other streams' kernels.
    ///
    /// # Safety
    /// None of the signals is armed again or destroyed until the packet has run.
    pub unsafe fn barrier(
        &self,
        dependencies: [Option<&Signal>; 2],
        completion: Option<&Signal>,
        broken: &AtomicBool,
    ) {
        // SAFETY: this function asks the same of its caller.
        unsafe { self.send_barrier(dependencies, false, completion, broken) }
    }

    /// As [`Queue::barrier`], but it may also wait for all earlier packets.
    ///
    /// # Safety
    /// As there.
    #[inline]
    pub unsafe fn send_barrier(
        &self,
        dependencies: [Option<&Signal>; 2],
        after_earlier_packets: bool,
        completion: Option<&Signal>,
        broken: &AtomicBool,
    ) {
        let handle = |signal: Option<&Signal>| signal.map(Signal::handle).unwrap_or_default();
        let mut packet = hsa_barrier_and_packet_t {
            completion_signal: handle(completion),
            ..Default::default()
        };
        packet.dep_signal[..2].copy_from_slice(&dependencies.map(handle));
        let header = header(
            hsa_packet_type_t::HSA_PACKET_TYPE_BARRIER_AND,
            after_earlier_packets,
        );
        // SAFETY: the caller keeps the signals until the packet has run.
        unsafe { self.submit(header, &packet, broken) }
    }

    /// # Safety
    /// `packet`, with `first_word` in place of its first four bytes, is safe to run.
    #[inline(always)]
    unsafe fn submit<P>(&self, first_word: u32, packet: &P, broken: &AtomicBool) {
        const { assert!(size_of::<P>() == PACKET_BYTES) };
        // SAFETY: the queue is live.
        let index = unsafe { self.hsa.0.hsa_queue_add_write_index_relaxed(self.raw, 1) };
        let has_room = index < self.known_read_index.load(Ordering::Acquire) + self.size;
        if !has_room && !self.wait_for_room(index, broken) {
            return;
        }
        // SAFETY: the slot is reserved and has been consumed. The packet processor reads the
        // rest only once the first word makes the packet valid.
        unsafe {
            let slot = self
                .ring
                .add((index & (self.size - 1)) as usize * PACKET_BYTES);
            let body = ptr::from_ref(packet).cast::<u8>().add(4);
            ptr::copy_nonoverlapping(body, slot.add(4), PACKET_BYTES - 4);
            AtomicU32::from_ptr(slot.cast()).store(first_word, Ordering::Release);
            self.hsa
                .0
                .hsa_signal_store_screlease(self.doorbell, index as i64);
        }
    }

    #[cold]
    fn wait_for_room(&self, index: u64, broken: &AtomicBool) -> bool {
        loop {
            // SAFETY: the queue is live.
            let read_index = unsafe { self.hsa.0.hsa_queue_load_read_index_scacquire(self.raw) };
            if index < read_index + self.size {
                self.known_read_index.store(read_index, Ordering::Release);
                return true;
            }
            if broken.load(Ordering::Acquire) {
                return false;
            }
            // A full queue holds many packets' worth of work, so a nap starves nothing.
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and is not used again.
        unsafe { self.hsa.0.hsa_queue_destroy(self.raw) };
    }
}

unsafe extern "C" fn on_error(
    status: hsa_status_t,
    _: *mut hsa_queue_t,
    error_context: *mut c_void,
) {
    // SAFETY: this is the pointer that `Queue::new` passed.
    let ErrorContext { agent, sink } = unsafe { &*error_context.cast::<ErrorContext>() };
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let words = agent.hsa.describe(status);
        let cause = match status {
            hsa_status_t::HSA_STATUS_ERROR_EXCEPTION => {
                format!("it trapped, as abort, a failed assert and a full device heap do ({words})")
            }
            hsa_status_t::HSA_STATUS_ERROR_OUT_OF_RESOURCES => format!(
                "the GPU has no memory left for the threads' stacks. Lower LIBOMPTARGET_STACK_SIZE, \
                 make local arrays smaller, or keep less data on the GPU ({words})"
            ),
            _ => words,
        };
        sink.claim(agent.id(), Fault::without_address(cause))
    }));
}
