//! AQL queues, and the packets of AMD's own that ROCr and HIP add to the standard's.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use sim_gpu::aql::{self, Condition, Kind, Packet, QueueRecord, Ring, SignalRecord, Slot};
use sim_gpu::kernel::Launch;
use sim_gpu::stats::Counter;
use sim_gpu::{Agent, Failure, FrontEnd, timestamp};

use super::{Queue, Resident, notify, scratch};
use crate::driver::{Driver, gpu_clock};
use crate::stats::DriverCounter;
use crate::{INVALID, require};

/// A bit of a queue's properties.
const PROFILING: u32 = 8;

pub struct AqlQueue {
    pub(super) record: Resident<QueueRecord>,
    address: u64,
    slots: Resident<Slot>,
    /// The GPU address of the area in which waves would be saved. Its header says where errors go.
    pub(super) save_area: u64,
    /// One past the last index that a doorbell has announced, and one past the last that was read.
    /// Both change only under the scheduler's lock.
    announced: AtomicU64,
    fetched: AtomicU64,
}

pub struct Task {
    index: u64,
    packet: Packet,
    action: Action,
    dependencies: Vec<Dependency>,
}

enum Action {
    Standard(Kind),
    /// A barrier that waits for any value of one signal.
    BarrierOnValue,
    /// Runs the command processor's own commands, from a buffer.
    Pm4,
    Malformed(String),
}

struct Dependency {
    handle: u64,
    /// `None` if the GPU cannot reach it, which is reported once the packet's turn has come.
    signal: Option<Resident<SignalRecord>>,
    mask: i64,
    condition: Condition,
}

impl AqlQueue {
    pub fn new(
        driver: &Driver,
        agent: &Agent,
        ring: u64,
        ring_bytes: usize,
        read_index_address: u64,
        save_area: u64,
    ) -> crate::Result<Self> {
        require(ring_bytes.is_power_of_two(), INVALID)?;
        let address = read_index_address.wrapping_sub(offset_of!(QueueRecord, read_index) as u64);
        Ok(Self {
            record: Resident::new(driver, agent, address, 1)?,
            address,
            slots: Resident::new(driver, agent, ring, ring_bytes / size_of::<Slot>())?,
            save_area,
            announced: AtomicU64::new(0),
            fetched: AtomicU64::new(0),
        })
    }

    fn ring(&self) -> Ring<'_> {
        Ring {
            record: &self.record,
            slots: self.slots.all(),
        }
    }

    pub(super) fn fetch(&self, queue: &Queue) -> impl Iterator<Item = Task> {
        // A card sees every store to a doorbell. Here a lower index may hide a higher one, so a ring
        // announces every slot that has been claimed; those not yet written are waited for.
        if queue.doorbell.take_ring().is_some() {
            self.announced
                .store(self.record.write_index.load(Acquire), Relaxed);
        }
        std::iter::from_fn(move || {
            let index = self.fetched.load(Relaxed);
            // A slot still holds its previous packet until that has started.
            let is_due = index < self.announced.load(Relaxed)
                && self.record.is_live()
                && self.slots.is_live()
                && index < self.record.read_index.load(Acquire) + self.slots.count as u64;
            let packet = is_due.then(|| self.ring().packet(index))??;
            self.fetched.store(index + 1, Relaxed);
            Some(Task::new(queue, index, packet))
        })
    }

    pub(super) fn run(&self, queue: &Queue, task: Task) -> Result<(), Failure> {
        let (driver, agent, packet) = (queue.driver, queue.agent, task.packet);
        for dependency in task
            .dependencies
            .into_iter()
            .filter(|dependency| dependency.signal.is_none())
        {
            queue.access::<SignalRecord>(dependency.handle, "a packet's dependency signal")?;
        }
        let mut is_blit = false;
        match task.action {
            Action::Standard(Kind::Dispatch) => {
                if !scratch::acquire(queue, self, &packet)? {
                    return Ok(());
                }
                let program = driver
                    .code_objects
                    .program(driver, agent, packet.kernel_object());
                is_blit = program.is_ok_and(|program| program.is_blit);
                match is_blit {
                    true => driver.counters.add(DriverCounter::BlitDispatches, 1),
                    false => aql::record(driver, agent, &packet),
                }
            }
            Action::Standard(_) => aql::record(driver, agent, &packet),
            Action::BarrierOnValue => driver.count(Counter::Barriers, 1),
            Action::Pm4 => run_pm4(queue, &packet)?,
            Action::Malformed(reason) => return Err(aql::refuse(driver, agent, &reason)),
        }
        self.ring().release_through(task.index);

        let start = timestamp();
        let launch = Launch {
            agent,
            packet,
            index: task.index,
            queue_address: self.address,
            stop: &queue.stop,
            is_blit,
        };
        aql::execute(driver, &launch)?;
        let end = timestamp();
        if queue.stop.is_set() {
            return Ok(());
        }
        if let Some(handle) = packet.completion() {
            let signal = queue.access::<SignalRecord>(handle, "a packet's completion signal")?;
            if self.record.properties.load(Relaxed) & PROFILING != 0 {
                signal.set_times(gpu_clock(start), gpu_clock(end));
            }
            notify::change_signal(driver, &signal, |value| _ = value.fetch_sub(1, SeqCst));
        }
        if scratch::is_used_by(&packet) {
            scratch::release(queue, self)?;
        }
        Ok(())
    }
}

impl Task {
    fn new(queue: &Queue, index: u64, packet: Packet) -> Self {
        const VENDOR_SPECIFIC: u8 = 0;
        let dependency = |handle, mask, condition| Dependency {
            handle,
            signal: Resident::new(queue.driver, queue.agent, handle, 1).ok(),
            mask,
            condition,
        };
        let [first, signal, value, mask, comparison, ..] = packet.0;
        let mut dependencies = Vec::new();
        let action = match (first as u8, (first >> 16) as u8) {
            (VENDOR_SPECIFIC, 1) => Ok(Action::Pm4),
            (VENDOR_SPECIFIC, 2) => Condition::new(comparison as u32, value as i64)
                .map(|condition| {
                    dependencies
                        .extend((signal != 0).then(|| dependency(signal, mask as i64, condition)));
                    Action::BarrierOnValue
                })
                .ok_or_else(|| format!("it waits for condition {}", comparison as u32)),
            (VENDOR_SPECIFIC, format) => Err(format!(
                "it has AMD's format {format}, which is not simulated"
            )),
            _ => packet.validate().map(|kind| {
                let is_zero = |handle| dependency(handle, !0, Condition::ZERO);
                dependencies.extend(packet.dependencies().map(is_zero));
                Action::Standard(kind)
            }),
        };
        Self {
            index,
            packet,
            action: action.unwrap_or_else(Action::Malformed),
            dependencies,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        let is_met = |dependency: &Dependency| {
            let value =
                |signal: &Resident<SignalRecord>| signal.value.load(Acquire) & dependency.mask;
            (dependency.signal.as_ref())
                .is_none_or(|signal| signal.is_live() && dependency.condition.holds(value(signal)))
        };
        matches!(self.action, Action::Malformed(_))
            || self
                .packet
                .is_released_by(self.dependencies.iter().map(is_met))
    }

    /// ROCr finds the packet that needs scratch memory at the read index, so those keep their places.
    pub(super) fn waits_for_earlier(&self) -> bool {
        self.packet.has_barrier_bit() || scratch::is_used_by(&self.packet)
    }

    pub(super) fn holds_back_later(&self) -> bool {
        self.packet.holds_back_later() || scratch::is_used_by(&self.packet)
    }
}

/// ROCr sends these to invalidate the instruction cache once it has loaded code.
fn run_pm4(queue: &Queue, packet: &Packet) -> Result<(), Failure> {
    const NOP: u8 = 0x10;
    const ACQUIRE_MEM: u8 = 0x58;
    let mut address = packet.0[1] & 0xffff_ffff_fffc;
    let end = address + 4 * (packet.0[2] & 0xf_ffff);
    while address < end {
        let header = queue
            .access::<AtomicU32>(address, "a PM4 command")?
            .load(Relaxed);
        match (header >> 30, (header >> 8) as u8) {
            (3, NOP) => {}
            (3, ACQUIRE_MEM) => queue.driver.code_objects.invalidate(queue.agent),
            _ => {
                let reason = format!("the PM4 command {header:#010x} is not simulated");
                return Err(aql::refuse(queue.driver, queue.agent, &reason));
            }
        }
        address += 4 * u64::from((header >> 16 & 0x3fff) + 2);
    }
    Ok(())
}
