//! Streams, and host functions in their order.
//!
//! A C stream borrows one of the GPU layer's streams, with its signals and pinned buffers, when it
//! first has work. Once many have done so, those without unfinished work give theirs back. So a
//! program may keep any number of C streams.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::boundary::{Output, guard, omprtl_status, required};
use super::device;
use super::host_functions::{self, Call, Worker};
use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;
use crate::{Device, PooledStream, Result, Stream, error};

/// Past this many borrowers, those whose work has ended give their streams back unasked.
const MAX_UNCHECKED_BORROWERS: usize = 32;

/// The C streams that may have borrowed, oldest first.
static BORROWERS: Mutex<VecDeque<Weak<Mutex<State>>>> = Mutex::new(VecDeque::new());

/// Work on one device that runs in order. Different streams may overlap.
pub struct omprtl_stream(Arc<Mutex<State>>);

/// Receives the status of the work before it. Calls on its own stream fail.
pub type omprtl_host_function =
    Option<unsafe extern "C" fn(status: omprtl_status, context: *mut c_void)>;

pub(super) struct State {
    device: &'static Device,
    /// `None` while none is borrowed, and while `worker` has it.
    work: Option<PooledStream>,
    worker: Option<Worker>,
    /// Whether this stream is in `BORROWERS`.
    is_listed: bool,
}

/// Follows each wait, so that what the kernels printed comes before what the program prints next.
#[inline]
pub(super) fn flushing_output<T>(outcome: T) -> T {
    crate::openmp::services::flush();
    outcome
}

#[inline]
pub(super) fn finish(work: &mut Option<PooledStream>) -> Result {
    flushing_output(work.as_mut().map_or(Ok(()), |stream| stream.synchronize()))
}

impl State {
    #[inline(always)]
    fn join_worker(&mut self) {
        #[cold]
        fn join(state: &mut State) {
            state.work = state.worker.take().and_then(Worker::join);
        }
        if self.worker.is_some() {
            join(self);
        }
    }

    /// Tells whether all is done.
    fn poll(&mut self) -> Result<bool> {
        if self
            .worker
            .as_ref()
            .is_some_and(|worker| !worker.is_finished())
        {
            return Ok(false);
        }
        self.join_worker();
        self.work.as_mut().map_or(Ok(true), |stream| stream.poll())
    }

    /// Tells whether it did. Work that failed stays, to fail again when it is waited for.
    fn give_back_if_done(&mut self) -> bool {
        let is_done = matches!(self.poll(), Ok(true));
        if is_done {
            (self.work, self.is_listed) = (None, false);
        }
        is_done
    }
}

impl omprtl_stream {
    #[inline]
    fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The stream waits for its host function, so the function must not wait for the stream.
    #[inline]
    fn check_not_in_host_function(&self) -> Result {
        if host_functions::is_inside(self.id()) {
            return Err(error!(
                InvalidArgument,
                "a host function cannot use its own stream; use another"
            ));
        }
        Ok(())
    }

    #[inline]
    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        check_not_forked()?;
        self.check_not_in_host_function()?;
        Ok(lock(&self.0))
    }

    #[inline]
    fn synchronize(&self) -> Result {
        let mut state = self.lock()?;
        state.join_worker();
        finish(&mut state.work)
    }

    /// Enters the list of borrowers, and looks at the two oldest if it is long.
    #[cold]
    fn list_as_borrower(&self) {
        let mut borrowers = lock(&BORROWERS);
        borrowers.push_back(Arc::downgrade(&self.0));
        let excess = borrowers.len().saturating_sub(MAX_UNCHECKED_BORROWERS);
        let oldest: Vec<_> = borrowers.drain(..excess.min(2)).collect();
        drop(borrowers);
        for other in oldest.iter().filter_map(Weak::upgrade) {
            if !other
                .try_lock()
                .is_ok_and(|mut state| state.give_back_if_done())
            {
                lock(&BORROWERS).push_back(Arc::downgrade(&other));
            }
        }
    }
}

/// Runs `send` on the stream, after its host functions have returned.
#[inline]
pub(super) fn with_stream<T>(
    stream: Option<&omprtl_stream>,
    send: impl FnOnce(&mut Stream) -> Result<T>,
) -> Result<T> {
    let stream = required(stream, "stream")?;
    let state = &mut *stream.lock()?;
    state.join_worker();
    let work = match &mut state.work {
        Some(work) => work,
        none => {
            if !std::mem::replace(&mut state.is_listed, true) {
                stream.list_as_borrower();
            }
            let work = none.insert(state.device.stream()?);
            work.set_unattended();
            work
        }
    };
    send(work)
}

#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_create(
    device: u32,
    stream: Option<&mut MaybeUninit<Box<omprtl_stream>>>,
) -> omprtl_status {
    guard(|| {
        let output = Output::new(stream, "stream")?;
        check_not_forked()?;
        let state = State {
            device: device::find(device)?,
            work: None,
            worker: None,
            is_listed: false,
        };
        output.set(Box::new(omprtl_stream(Arc::new(Mutex::new(state)))))
    })
}

/// Waits for the stream's work. The stream is gone even if that fails.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_destroy(stream: Option<Box<omprtl_stream>>) -> omprtl_status {
    guard(|| {
        let Some(stream) = stream else { return Ok(()) };
        if let Err(refusal) = stream.check_not_in_host_function() {
            // Its owner may be waiting on it.
            Box::leak(stream);
            return Err(refusal);
        }
        stream.synchronize()
    })
}

/// Waits for the stream's work. Fails with OMPRTL_ERROR_FAULT, naming the kernel, if one faulted.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_synchronize(stream: Option<&omprtl_stream>) -> omprtl_status {
    guard(|| required(stream, "stream")?.synchronize())
}

/// Tells whether the stream's work is done, which counts as having waited for it.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_query(
    stream: Option<&omprtl_stream>,
    done: Option<&mut MaybeUninit<bool>>,
) -> omprtl_status {
    guard(|| {
        Output::new(done, "done")?.set(flushing_output(required(stream, "stream")?.lock()?.poll())?)
    })
}

/// Calls `function` on another thread once the work sent so far is done, and returns at once.
/// Sending other work to the stream waits until the function has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_stream_call_host(
    stream: Option<&omprtl_stream>,
    function: omprtl_host_function,
    context: *mut c_void,
) -> omprtl_status {
    guard(|| {
        let (function, stream) = (required(function, "function")?, required(stream, "stream")?);
        let mut state = stream.lock()?;
        // SAFETY: the caller gives a function that takes this context, on any thread.
        let call = unsafe { Call::new(function, context) };
        let unqueued = match &state.worker {
            Some(worker) => worker.add(call),
            None => Some(call),
        };
        if let Some(call) = unqueued {
            state.join_worker();
            state.worker = Some(Worker::start(stream.id(), state.work.take(), call)?);
        }
        Ok(())
    })
}
