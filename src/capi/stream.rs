//! Streams, and host functions in their order.

use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use super::boundary::{Output, Result, failure, guard, omprtl_status, required};
use super::device;
use crate::PooledStream;
use crate::runtime::check_not_forked;
use crate::sync::lock;

/// Work on one device that runs in order. Different streams may overlap.
pub struct omprtl_stream(Mutex<State>);

/// Receives the status of the work before it. It must not use its own stream.
pub type omprtl_host_function =
    Option<unsafe extern "C" fn(status: omprtl_status, context: *mut c_void)>;

pub(super) struct State {
    pub stream: PooledStream,
    /// Such a copy is finished only by waiting for the stream, not for an event.
    pub has_pageable_copy_back: bool,
    /// Waits for all earlier work, then calls the host function. Nothing is sent meanwhile.
    host_call: Option<JoinHandle<Result>>,
}

impl State {
    #[inline]
    pub fn synchronize(&mut self) -> Result {
        self.has_pageable_copy_back = false;
        Ok(self.stream.synchronize()?)
    }
}

#[inline]
fn locked(stream: Option<&omprtl_stream>) -> Result<MutexGuard<'_, State>> {
    let stream = required(stream, "stream")?;
    check_not_forked()?;
    Ok(lock(&stream.0))
}

/// The stream, once it can take more work.
#[inline]
pub(super) fn ready(stream: Option<&omprtl_stream>) -> Result<MutexGuard<'_, State>> {
    let mut state = locked(stream)?;
    if state.host_call.is_some() {
        finish(state.host_call.take())?;
    }
    Ok(state)
}

#[cold]
fn finish(host_call: Option<JoinHandle<Result>>) -> Result {
    let panicked = |_| {
        Err(failure!(
            OMPRTL_ERROR_INTERNAL,
            "the thread of a host function panicked"
        ))
    };
    host_call.map_or(Ok(()), |thread| thread.join().unwrap_or_else(panicked))
}

#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_create(
    device: u32,
    stream: Option<&mut MaybeUninit<Box<omprtl_stream>>>,
) -> omprtl_status {
    guard(|| {
        let output = Output::new(stream, "stream")?;
        let state = State {
            stream: device::find(device)?.stream()?,
            has_pageable_copy_back: false,
            host_call: None,
        };
        output.set(Box::new(omprtl_stream(Mutex::new(state))))
    })
}

/// Waits for the stream's work. The stream is gone even if that fails.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_destroy(stream: Option<Box<omprtl_stream>>) -> omprtl_status {
    guard(|| stream.map_or(Ok(()), |stream| ready(Some(&stream))?.synchronize()))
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
        finish(state.host_call.take_if(|thread| thread.is_finished()))?;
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
        let fresh = state.stream.device().stream()?;
        let (mut earlier_work, earlier_call) = (
            mem::replace(&mut state.stream, fresh),
            state.host_call.take(),
        );
        let context = context.expose_provenance();
        let call = move || {
            let outcome = finish(earlier_call).and_then(|()| Ok(earlier_work.synchronize()?));
            drop(earlier_work);
            // SAFETY: the user gave this function and its context.
            unsafe {
                function(
                    guard(|| outcome.clone()),
                    std::ptr::with_exposed_provenance_mut(context),
                )
            };
            outcome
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
