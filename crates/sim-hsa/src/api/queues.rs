//! Queues and their indices.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use sim_gpu::stats::{Counter, GpuCounter};

use super::arguments::Out;
use crate::queue::{self, ErrorCallback, Queue};
use crate::report;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::stats::{self, Tally};
use crate::status::{Result, Status, require};

const TYPE_COOPERATIVE: u32 = 2;
const MAX_PRIVATE_SEGMENT_HINT: u32 = 262_128;

fn existing(runtime: &Runtime, queue: u64) -> Result<Arc<Queue>> {
    runtime.scheduler.queue(queue).ok_or(Status::INVALID_QUEUE)
}

fallible!(
    fn hsa_queue_create(
        runtime: &'static Runtime,
        agent: u64,
        size: u32,
        queue_type: u32,
        callback: Option<ErrorCallback>,
        data: usize,
        private_segment_size: u32,
        _group_segment_size: u32,
        queue: Out<u64>,
    ) -> Result {
        require(
            size.is_power_of_two() && queue_type <= TYPE_COOPERATIVE,
            Status::INVALID_ARGUMENT,
        )?;
        let agent = runtime.topology.agent(agent)?;
        require(agent.gpu.is_some(), Status::ERROR)?;
        require(
            queue_type != TYPE_COOPERATIVE,
            Status::INVALID_QUEUE_CREATION,
        )?;
        require(size >= queue::MIN_SIZE, Status::INVALID_ARGUMENT)?;
        let scratch_fits =
            private_segment_size == u32::MAX || private_segment_size <= MAX_PRIVATE_SEGMENT_HINT;
        require(
            size <= queue::MAX_SIZE && scratch_fits,
            Status::OUT_OF_RESOURCES,
        )?;
        queue.fill(|| {
            let make = |existing| {
                require(
                    existing < queue::MAX_PER_AGENT as usize,
                    Status::OUT_OF_RESOURCES,
                )?;
                let callback = callback.map(|callback| (callback, data));
                let queue = Queue::new(agent, size, queue_type, callback)?;
                Ok((queue.address(), queue))
            };
            let address = runtime.scheduler.add_queue(agent, make)?;
            stats::add(Counter::LiveQueues, 1);
            Tally::mine().count_on_gpu(GpuCounter::Queues, agent.index);
            Ok(address)
        })
    }

    fn hsa_queue_destroy(runtime: &Runtime, queue: u64) -> Result {
        require(queue != 0, Status::INVALID_ARGUMENT)?;
        let removed = runtime
            .scheduler
            .remove_queue(existing(runtime, queue)?.address());
        removed.ok_or(Status::INVALID_QUEUE)?.doorbell.destroy()?;
        stats::decrement(Counter::LiveQueues);
        Ok(())
    }

    fn hsa_queue_inactivate(runtime: &Runtime, queue: u64) -> Result {
        require(queue != 0, Status::INVALID_ARGUMENT)?;
        runtime
            .scheduler
            .stop_queue(existing(runtime, queue)?.address());
        Ok(())
    }

    fn hsa_amd_profiling_set_profiler_enabled(
        runtime: &Runtime,
        queue: u64,
        enable: i32,
    ) -> Result {
        existing(runtime, queue)?
            .profiling
            .store(enable != 0, Relaxed);
        Ok(())
    }

    fn hsa_amd_profiling_get_dispatch_time(
        runtime: &Runtime,
        agent: u64,
        signal: u64,
        times: Out<[u64; 2]>,
    ) -> Result {
        require(
            runtime.topology.agent(agent)?.gpu.is_some(),
            Status::INVALID_AGENT,
        )?;
        times.fill(|| Ok(Signal::find(signal)?.times()))
    }
);

/// Exports one body under the names of several memory orders.
macro_rules! family {
    ($parameters:tt -> $result:ty $body:block: $($name:ident)*) => {
        $(export!(fn $name $parameters -> $result $body);)*
    };
}

family!((queue: &Queue) -> u64 { queue.record.read_index.load(Acquire) }:
    hsa_queue_load_read_index_relaxed hsa_queue_load_read_index_scacquire
    hsa_queue_load_read_index_acquire);

family!((queue: &Queue) -> u64 { queue.record.write_index.load(Acquire) }:
    hsa_queue_load_write_index_relaxed hsa_queue_load_write_index_scacquire
    hsa_queue_load_write_index_acquire);

family!((queue: &Queue, index: u64) -> () { queue.record.write_index.store(index, Release) }:
    hsa_queue_store_write_index_relaxed hsa_queue_store_write_index_screlease
    hsa_queue_store_write_index_release);

family!((queue: &Queue, count: u64) -> u64 { queue.record.write_index.fetch_add(count, SeqCst) }:
    hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_scacquire
    hsa_queue_add_write_index_screlease hsa_queue_add_write_index_scacq_screl
    hsa_queue_add_write_index_acquire hsa_queue_add_write_index_release hsa_queue_add_write_index_acq_rel);

family!((queue: &Queue, expected: u64, index: u64) -> u64 {
    let outcome = queue.record.write_index.compare_exchange(expected, index, SeqCst, SeqCst);
    outcome.unwrap_or_else(|old| old)
}: hsa_queue_cas_write_index_relaxed hsa_queue_cas_write_index_scacquire
    hsa_queue_cas_write_index_screlease hsa_queue_cas_write_index_scacq_screl
    hsa_queue_cas_write_index_acquire hsa_queue_cas_write_index_release hsa_queue_cas_write_index_acq_rel);

family!((queue: &Queue, _index: u64) -> () {
    report::fatal(format_args!("only {} may store the read index of its queue", queue.agent))
}: hsa_queue_store_read_index_relaxed hsa_queue_store_read_index_screlease
    hsa_queue_store_read_index_release);
