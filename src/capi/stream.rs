//! Streams, and host functions in their order.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::ptr;
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use super::boundary::{Output, Result, failure, guard, omprtl_status, required};
use super::device;
use crate::PooledStream;
use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;

/// Work on one device that runs in order. Different streams may overlap.
pub struct omprtl_stream(Mutex<State>);

/// Receives the status of the work before it. Calls on its own stream fail.
pub type omprtl_host_function =
    Option<unsafe extern "C" fn(status: omprtl_status, context: *mut c_void)>;

pub(super) struct State {
    pub stream: PooledStream,
    /// Such a copy is finished only by waiting for the stream, not for an event.
    pub has_pageable_copy_back: bool,
    /// Has the real stream, and gives it back after the host function. `stream` is idle meanwhile.
    host_call: Option<JoinHandle<PooledStream>>,
}

impl State {
    fn new(stream: PooledStream) -> Self {
        Self {
            stream,
            has_pageable_copy_back: false,
            host_call: None,
        }
    }

    #[inline]
    pub fn synchronize(&mut self) -> Result {
        self.has_pageable_copy_back = false;
        Ok(self.stream.synchronize()?)
    }

    #[cold]
    fn finish_host_call(&mut self) {
        if let Some(Ok(stream)) = self.host_call.take().map(JoinHandle::join) {
            self.stream = stream;
        }
    }
}

thread_local! {
    /// The address of the stream whose host function runs on this thread.
    static CALLING_STREAM: Cell<usize> = const { Cell::new(0) };
}

/// The stream waits for its host function, so the function must not wait for the stream.
#[inline]
fn check_not_in_host_function(stream: &omprtl_stream) -> Result {
    if CALLING_STREAM.get() == ptr::from_ref(stream).addr() {
        return Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "a host function cannot use its own stream; use another"
        ));
    }
    Ok(())
}

#[inline]
fn locked(stream: Option<&omprtl_stream>) -> Result<MutexGuard<'_, State>> {
    let stream = required(stream, "stream")?;
    check_not_forked()?;
    check_not_in_host_function(stream)?;
    Ok(lock(&stream.0))
}

/// The stream, once it can take more work.
#[inline]
pub(super) fn ready(stream: Option<&omprtl_stream>) -> Result<MutexGuard<'_, State>> {
    let mut state = locked(stream)?;
    if state.host_call.is_some() {
        state.finish_host_call();
    }
    Ok(state)
}

#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_create(
    device: u32,
    stream: Option<&mut MaybeUninit<Box<omprtl_stream>>>,
) -> omprtl_status {
    guard(|| {
        let output = Output::new(stream, "stream")?;
        let state = State::new(device::find(device)?.stream()?);
        output.set(Box::new(omprtl_stream(Mutex::new(state))))
    })
}

/// Waits for the stream's work. The stream is gone even if that fails.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_destroy(stream: Option<Box<omprtl_stream>>) -> omprtl_status {
    guard(|| {
        let Some(stream) = stream else { return Ok(()) };
        if let Err(refusal) = check_not_in_host_function(&stream) {
            // Its owner may be waiting on it.
            Box::leak(stream);
            return Err(refusal);
        }
        ready(Some(&stream))?.synchronize()
    })
}

/// Waits for the stream's work. Fails with OMPRTL_ERROR_FAULT, naming the kernel, if one faulted.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_synchronize(stream: Option<&omprtl_stream>) -> omprtl_status {
    guard(|| ready(stream)?.synchronize())
}

/// Tells whether the stream's work is done, which counts as having waited for it.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_query(
    stream: Option<&omprtl_stream>,
    done: Option<&mut MaybeUninit<bool>>,
) -> omprtl_status {
    guard(|| {
        let (done, mut state) = (Output::new(done, "done")?, locked(stream)?);
        if state
            .host_call
            .as_ref()
            .is_some_and(JoinHandle::is_finished)
        {
            state.finish_host_call();
        }
        let is_done = state.host_call.is_none() && state.stream.poll()?;
        state.has_pageable_copy_back &= !is_done;
        done.set(is_done)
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
        let (function, mut state) = (required(function, "function")?, locked(stream)?);
        let stand_in = State::new(state.stream.device().stream()?);
        let mut earlier = mem::replace(&mut *state, stand_in);
        let context = context.expose_provenance();
        let address = stream.map_or(0, |stream| ptr::from_ref(stream).addr());
        let call = move || {
            CALLING_STREAM.set(address);
            earlier.finish_host_call();
            let status = guard(|| earlier.synchronize());
            // SAFETY: the user gave this function and its context.
            unsafe { function(status, ptr::with_exposed_provenance_mut(context)) };
            earlier.stream
        };
        let thread = thread::Builder::new()
            .name("omprtl-host-call".into())
            .spawn(call);
        state.host_call = Some(thread.map_err(|cause| {
            failure!(OMPRTL_ERROR_OUT_OF_MEMORY, "cannot start a thread: {cause}")
        })?);
        Ok(())
    })
}
