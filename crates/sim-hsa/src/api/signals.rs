//! Signals. A weak memory order is served by a stronger one.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use sim_gpu::aql::Condition;

use super::arguments::{List, Out};
use crate::events::Watch;
use crate::queue::Queue;
use crate::report;
use crate::runtime::Runtime;
use crate::signal::{Signal, Use};
use crate::stats::{self, Live};
use crate::status::{Result, Status, require};

const ATTRIBUTE_GPU_ONLY: u64 = 1;
const ATTRIBUTE_IPC: u64 = 2;

fn create(
    runtime: &Runtime,
    value: i64,
    count: u32,
    consumers: &List<u64>,
    attributes: u64,
) -> Result<u64> {
    let consumers = if count == 0 {
        &[]
    } else {
        consumers.get(count as usize)?
    };
    let mut seen = 0;
    for &consumer in consumers {
        let bit = runtime.topology.agent(consumer)?.bit();
        require(seen & bit == 0, Status::INVALID_ARGUMENT)?;
        seen |= bit;
    }
    let without_cpu = seen != 0 && seen & runtime.topology.cpu().bit() == 0;
    let signal = Signal::create(
        value,
        without_cpu || attributes & (ATTRIBUTE_GPU_ONLY | ATTRIBUTE_IPC) != 0,
    )?;
    stats::created(Live::Signals);
    Ok(signal.handle())
}

fallible!(
    fn hsa_signal_create(
        runtime: &Runtime,
        value: i64,
        count: u32,
        consumers: List<u64>,
        signal: Out<u64>,
    ) -> Result {
        signal.fill(|| create(runtime, value, count, &consumers, 0))
    }

    fn hsa_amd_signal_create(
        runtime: &Runtime,
        value: i64,
        count: u32,
        consumers: List<u64>,
        attributes: u64,
        signal: Out<u64>,
    ) -> Result {
        signal.fill(|| create(runtime, value, count, &consumers, attributes))
    }

    fn hsa_signal_destroy(_runtime: &Runtime, signal: u64) -> Result {
        require(signal != 0, Status::INVALID_ARGUMENT)?;
        Signal::find(signal)?.destroy()?;
        stats::destroyed(Live::Signals);
        Ok(())
    }

    fn hsa_amd_signal_async_handler(
        runtime: &'static Runtime,
        signal: u64,
        comparison: u32,
        operand: i64,
        handler: Option<extern "C" fn(i64, usize) -> bool>,
        data: usize,
    ) -> Result {
        let (handler, condition) = handler
            .zip(Condition::new(comparison, operand))
            .ok_or(Status::INVALID_ARGUMENT)?;
        let signal = Signal::find(signal)?;
        require(!signal.is_gpu_only(), Status::INVALID_SIGNAL)?;

        runtime.events.watch(Watch {
            signal: signal.hold(Use::Handler),
            condition,
            handler,
            data,
        });
        Ok(())
    }
);

#[inline]
fn existing(function: &'static str, handle: u64) -> &'static Signal {
    Signal::find(handle).unwrap_or_else(|_| no_such_signal(function, handle))
}

#[cold]
fn no_such_signal(function: &str, handle: u64) -> ! {
    match Signal::doorbell_queue(handle) {
        Some(_) => report::fatal(format_args!("{function}: a doorbell can only be stored to")),
        None => report::fatal(format_args!(
            "{function}: the signal was destroyed or never made"
        )),
    }
}

#[inline]
fn store(
    function: &'static str,
    handle: u64,
    value: i64,
    exchange: impl FnOnce(&AtomicI64) -> i64,
) {
    match Signal::find(handle) {
        Ok(signal) => _ = signal.update(exchange),
        Err(_) => ring_doorbell(function, handle, value as u64),
    }
}

#[inline(never)]
fn ring_doorbell(function: &'static str, handle: u64, index: u64) {
    let Some((queue, runtime)) = Signal::doorbell_queue(handle).zip(Runtime::existing()) else {
        no_such_signal(function, handle)
    };
    // SAFETY: a doorbell is destroyed before its queue is.
    unsafe { &*(queue as *const Queue) }.ring_doorbell(runtime, index);
}

/// Exports one body under several names. In it, the first identifier is the function's name.
macro_rules! family {
    ($function:ident $parameters:tt -> $result:ty $body:block: $($name:ident)*) => {$(
        export!(fn $name $parameters -> $result {
            let $function = stringify!($name);
            $body
        });
    )*};
}

macro_rules! updates {
    ($operation:ident: $($name:ident)*) => {
        family!(function (signal: u64, operand: i64) -> () {
            existing(function, signal).update(|cell| cell.$operation(operand, SeqCst));
        }: $($name)*);
    };
}

family!(function (signal: u64) -> i64 { existing(function, signal).load() }:
    hsa_signal_load_relaxed hsa_signal_load_scacquire hsa_signal_load_acquire);

family!(function (signal: u64, value: i64) -> () {
    store(function, signal, value, |cell| cell.swap(value, SeqCst))
}: hsa_signal_store_relaxed hsa_signal_store_screlease hsa_signal_store_release);

// Without a full fence a thread that is just going to sleep may be missed, as HSA allows here.
family!(function (signal: u64, value: i64) -> () {
    store(function, signal, value, |cell| {
        let old = cell.load(Relaxed);
        cell.store(value, Release);
        old
    })
}: hsa_signal_silent_store_relaxed hsa_signal_silent_store_screlease);

family!(function (signal: u64, comparison: u32, operand: i64, timeout: u64, _hint: u32) -> i64 {
    let Some(condition) = Condition::new(comparison, operand) else {
        report::fatal(format_args!("{function}: there is no condition {comparison}"))
    };
    existing(function, signal).wait(condition, timeout)
}: hsa_signal_wait_relaxed hsa_signal_wait_scacquire hsa_signal_wait_acquire);

family!(function (signal: u64, value: i64) -> i64 {
    existing(function, signal).update(|cell| cell.swap(value, SeqCst))
}: hsa_signal_exchange_relaxed hsa_signal_exchange_scacquire
    hsa_signal_exchange_screlease hsa_signal_exchange_scacq_screl
    hsa_signal_exchange_acquire hsa_signal_exchange_release hsa_signal_exchange_acq_rel);

family!(function (signal: u64, expected: i64, value: i64) -> i64 {
    let swap = |cell: &AtomicI64| cell.compare_exchange(expected, value, SeqCst, SeqCst).unwrap_or_else(|old| old);
    existing(function, signal).update(swap)
}: hsa_signal_cas_relaxed hsa_signal_cas_scacquire
    hsa_signal_cas_screlease hsa_signal_cas_scacq_screl
    hsa_signal_cas_acquire hsa_signal_cas_release hsa_signal_cas_acq_rel);

updates!(fetch_add: hsa_signal_add_relaxed hsa_signal_add_scacquire
    hsa_signal_add_screlease hsa_signal_add_scacq_screl
    hsa_signal_add_acquire hsa_signal_add_release hsa_signal_add_acq_rel);
updates!(fetch_sub: hsa_signal_subtract_relaxed hsa_signal_subtract_scacquire
    hsa_signal_subtract_screlease hsa_signal_subtract_scacq_screl
    hsa_signal_subtract_acquire hsa_signal_subtract_release hsa_signal_subtract_acq_rel);
updates!(fetch_and: hsa_signal_and_relaxed hsa_signal_and_scacquire
    hsa_signal_and_screlease hsa_signal_and_scacq_screl
    hsa_signal_and_acquire hsa_signal_and_release hsa_signal_and_acq_rel);
updates!(fetch_or: hsa_signal_or_relaxed hsa_signal_or_scacquire
    hsa_signal_or_screlease hsa_signal_or_scacq_screl
    hsa_signal_or_acquire hsa_signal_or_release hsa_signal_or_acq_rel);
updates!(fetch_xor: hsa_signal_xor_relaxed hsa_signal_xor_scacquire
    hsa_signal_xor_screlease hsa_signal_xor_scacq_screl
    hsa_signal_xor_acquire hsa_signal_xor_release hsa_signal_xor_acq_rel);
