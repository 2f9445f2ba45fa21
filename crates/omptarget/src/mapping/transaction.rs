//! One turn of a construct at the table, and the waits between threads that follow from it.
//!
//! A transaction changes the table under its lock and plans copies, which are made afterwards.
//! Until they end it has a *transfer* in flight, and is the `last_copier` of their mappings. A later
//! transaction that uses such a mapping waits for that transfer. It can only wait for earlier ones,
//! so the waits form no cycle.

use std::hint::cold_path;
use std::ops::Range;
use std::sync::PoisonError;
#[cfg(not(test))]
use std::sync::{Condvar, Mutex, MutexGuard};

#[cfg(test)]
use loom::sync::{Condvar, Mutex, MutexGuard};
use omprtl_amdgpu::events::{self, CountChange, DataEvent, Direction, Event, Topics};
use omprtl_amdgpu::{Error, Result, error};

use super::plan::{Plan, cut_into_pieces};
use super::table::{Slot, Table, TransactionId};
use crate::abi::{Item, MapType};
use crate::backend::{Allocation, Backend, Completion};
use crate::copy::Way;

/// A table, and what threads need in order to share it.
#[repr(align(128))] // Every construct reads the fields that lie around it.
pub(super) struct SharedTable {
    state: Mutex<State>,
    transfers_changed: Condvar,
    pub device_number: u32,
    backend: Backend,
}

#[derive(Default)]
pub(super) struct State {
    pub table: Table,
    pub sharing: Sharing,
    /// The storage of small mappings that have gone, for the next ones.
    pub spare_blocks: Vec<Allocation>,
    /// The device addresses of each image's variables, from the first to the last.
    pub image_extents: Vec<Range<u64>>,
    last_id: TransactionId,
    transfers: Vec<Transfer>,
    waiters: u32,
}

/// Whether the device uses the host's storage, so that new mappings need no copy.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sharing {
    #[default]
    Never,
    /// Unified shared memory.
    UnlessClose,
    /// Zero-copy, as on an APU.
    Always,
}

/// The copies of one transaction.
struct Transfer {
    id: TransactionId,
    /// Set if their thread has gone on to other things, such as a kernel. Others then wait for the
    /// copies themselves, and not for that thread.
    completion: Option<Completion>,
}

impl State {
    /// Whether unmapped data is used where it lies.
    pub fn is_unified(&self) -> bool {
        self.sharing != Sharing::Never
    }

    #[inline(always)]
    pub fn any_transfer_in_flight(&self) -> bool {
        !self.transfers.is_empty()
    }

    pub fn next_id(&mut self) -> TransactionId {
        self.last_id += 1;
        self.last_id
    }

    #[inline(always)]
    fn transfer(&mut self, id: TransactionId) -> Option<&mut Transfer> {
        self.transfers.iter_mut().find(|transfer| transfer.id == id)
    }
}

/// A transfer that its own thread has yet to end.
#[must_use]
pub(super) struct InFlight(TransactionId);

impl SharedTable {
    pub fn new(device_number: u32, backend: Backend) -> Self {
        Self {
            state: Mutex::new(State::default()),
            transfers_changed: Condvar::new(),
            device_number,
            backend,
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn begin<'a>(&'a self, plan: &'a mut Plan) -> Transaction<'a> {
        let mut state = self.lock();
        Transaction {
            id: state.next_id(),
            state,
            outbox: None,
            shared: self,
            plan,
            topics: events::wanted(),
            has_transfer: false,
            must_copy: false,
        }
    }

    /// Lets other threads wait for a transfer without its own thread.
    #[inline(always)]
    pub fn hand_over(&self, transfer: &InFlight, completion: Completion) {
        let mut state = self.lock();
        if let Some(transfer) = state.transfer(transfer.0) {
            transfer.completion = Some(completion);
        }
        self.wake_waiters(&state);
    }

    #[inline(always)]
    fn wake_waiters(&self, state: &State) {
        if state.waiters != 0 {
            cold_path();
            self.transfers_changed.notify_all();
        }
    }

    #[cold]
    fn wait_for(&self, dependencies: &mut Vec<TransactionId>) -> Result {
        for id in dependencies.drain(..) {
            let mut state = self.lock();
            while state
                .transfer(id)
                .is_some_and(|transfer| transfer.completion.is_none())
            {
                state.waiters += 1;
                state = self
                    .transfers_changed
                    .wait(state)
                    .unwrap_or_else(PoisonError::into_inner);
                state.waiters -= 1;
            }
            let completion = state
                .transfer(id)
                .and_then(|transfer| transfer.completion.clone());
            drop(state);
            completion.map_or(Ok(()), |completion| completion.wait())?;
        }
        Ok(())
    }
}

/// Delivers a transaction's events when it is dropped.
struct Outbox {
    device_number: u32,
    events: Vec<DataEvent>,
}

impl Drop for Outbox {
    #[cold]
    fn drop(&mut self) {
        for event in &self.events {
            events::emit(&Event::Data {
                device: self.device_number,
                event,
            });
        }
    }
}

pub(super) struct Transaction<'a> {
    /// Before `outbox`, so that the lock is released before events are delivered.
    pub state: MutexGuard<'a, State>,
    outbox: Option<Box<Outbox>>,
    shared: &'a SharedTable,
    pub plan: &'a mut Plan,
    pub id: TransactionId,
    pub topics: Topics,
    /// Whether it is the `last_copier` of any mapping.
    pub has_transfer: bool,
    /// Whether new mappings get copies even under [`Sharing::Always`].
    pub must_copy: bool,
}

impl<'a> Transaction<'a> {
    pub fn backend(&self) -> Backend {
        self.shared.backend
    }

    /// Ends an earlier transfer of this thread's, whose copies have finished. Gives its transaction.
    #[inline(always)]
    pub fn end_transfer(&mut self, InFlight(id): InFlight) -> TransactionId {
        let transfers = &mut self.state.transfers;
        if transfers.pop_if(|last| last.id == id).is_none() {
            transfers.retain(|transfer| transfer.id != id);
        }
        self.shared.wake_waiters(&self.state);
        id
    }

    /// Releases the lock, delivers the events, and waits for the copies that ours must follow.
    #[inline(always)]
    pub fn commit(mut self) -> Result<(Option<InFlight>, &'a mut Plan)> {
        let in_flight = self.has_transfer.then(|| {
            self.state.transfers.push(Transfer {
                id: self.id,
                completion: None,
            });
            InFlight(self.id)
        });
        drop(self.state);
        if let Some(outbox) = self.outbox {
            cold_path();
            drop(outbox);
        }
        if !self.plan.dependencies.is_empty() {
            self.shared.wait_for(&mut self.plan.dependencies)?;
        }
        Ok((in_flight, self.plan))
    }

    /// Makes this transaction wait for any copy to or from the mapping.
    #[inline(always)]
    pub fn depend_on(&mut self, slot: Slot) {
        if self.state.any_transfer_in_flight() {
            cold_path();
            self.depend_on_last_copier(slot);
        }
    }

    fn depend_on_last_copier(&mut self, slot: Slot) {
        let copier = self.state.table[slot].last_copier;
        if self.state.transfer(copier).is_some() && !self.plan.dependencies.contains(&copier) {
            self.plan.dependencies.push(copier);
        }
    }

    /// Makes later transactions that use the mapping wait for this one's copies.
    #[inline(always)]
    pub fn become_last_copier(&mut self, slot: Slot) {
        if self.state.table[slot].last_copier != self.id {
            self.depend_on(slot);
            self.state.table[slot].last_copier = self.id;
            self.has_transfer = true;
        }
    }

    /// The part of a host range that a copy moves, which it reports. An implicit item may reach past
    /// its mapping, and data that is used in place needs no copy.
    #[inline(always)]
    pub fn range_to_copy(
        &mut self,
        way: Way,
        slot: Slot,
        host: Range<usize>,
    ) -> Option<Range<usize>> {
        let mapping = &self.state.table[slot];
        if mapping.is_in_place() {
            return None;
        }
        let range = host.start.max(mapping.begin)..host.end.min(mapping.end);
        if self.topics.has(Topics::COPIES) {
            self.report_copy(way, slot, range.clone());
        }
        Some(range)
    }

    /// Plans a copy of a mapping whose attached pointers are all known.
    #[inline(always)]
    pub fn plan_copy(&mut self, way: Way, slot: Slot, host: Range<usize>) {
        if let Some(range) = self.range_to_copy(way, slot, host) {
            let pieces = match way {
                Way::Upload => &mut self.plan.uploads,
                Way::Download => &mut self.plan.downloads,
            };
            cut_into_pieces(&self.state.table[slot], range, way, false, pieces);
        }
    }

    #[cold]
    pub fn report(&mut self, event: DataEvent) {
        let (device_number, events) = (self.shared.device_number, Vec::new());
        let outbox = self.outbox.get_or_insert_with(|| {
            Box::new(Outbox {
                device_number,
                events,
            })
        });
        outbox.events.push(event);
    }

    #[cold]
    fn report_copy(&mut self, way: Way, slot: Slot, host: Range<usize>) {
        let mapping = &self.state.table[slot];
        let (device, name) = (mapping.translate(host.start), mapping.name);
        self.report(DataEvent::Copy {
            direction: way.into(),
            host,
            device,
            name,
        });
    }

    /// Reports the use of an existing mapping by an item that is not being entered.
    #[inline(always)]
    pub fn report_use(
        &mut self,
        slot: Slot,
        host: Range<usize>,
        kind: MapType,
        change: CountChange,
    ) {
        if self.topics.has(Topics::MAPPINGS_USED) {
            self.report(DataEvent::Used {
                mapping: self.state.table[slot].state(),
                host,
                change,
                is_hold: kind.any(MapType::HOLD),
                entering: None,
            });
        }
    }
}

impl From<Way> for Direction {
    fn from(way: Way) -> Self {
        match way {
            Way::Upload => Self::ToDevice,
            Way::Download => Self::ToHost,
        }
    }
}

#[cold]
pub(super) fn not_present(item: Item, modifier: &str) -> Error {
    error!(
        InvalidArgument,
        "device mapping required by 'present' {modifier} modifier does not exist for host address {:#018x} \
         ({} bytes): {} is not mapped, or only in part. Map it first, with 'target enter data' or 'target data'",
        item.begin,
        item.size,
        item.name.quoted()
    )
}
