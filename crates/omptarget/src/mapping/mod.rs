//! The mapping rules.
//!
//! A construct takes its device's lock once for each of its phases, as a [`Visit`]. The visit
//! changes the table and writes a [`Plan`] of copies, which are made after the lock is released.
//!
//! Until those copies finish, the visit's ticket is *in flight* and the mappings that it fills or
//! drains are *claimed* by it. A later visit that meets such a mapping waits for the ticket. It
//! can only meet earlier ones, so the waits form no cycle.

mod enter;
mod exit;
mod index;
mod mapper;
mod section;
mod table;
#[cfg(test)]
mod tests;
mod update;

use std::ops::Range;
use std::sync::PoisonError;
#[cfg(not(all(test, feature = "loom")))]
use std::sync::{Condvar, Mutex, MutexGuard};

#[cfg(all(test, feature = "loom"))]
use loom::sync::{Condvar, Mutex, MutexGuard};

pub use mapper::Components;
use table::{Attachment, Count, Lookup, Slot, Ticket};
pub use table::{Mapping, POINTER_SIZE, Storage, Table};

use crate::abi::{Item, MapType};
use crate::backend::Backend;
use crate::failure::{Error, Result, fail};
use crate::info::{self, Direction, Info};
use crate::source::Name;
use crate::transfer::{Piece, Source, Strided};

/// A device's table, and what threads need in order to share it.
#[derive(Default)]
#[repr(align(128))] // Every construct reads its device's other fields.
pub struct Mappings {
    state: Mutex<State>,
    landed: Condvar,
}

#[derive(Default)]
struct State {
    table: Table,
    last_ticket: Ticket,
    in_flight: Vec<Ticket>,
    waiters: u32,
    /// How many more regions should land their copies before they launch, because a thread has
    /// lately had to wait for one.
    contention: u32,
}

/// An item that a construct has entered or is about to leave.
#[derive(Clone, Copy)]
struct Held {
    begin: usize,
    size: usize,
    kind: MapType,
    /// With `slot`, identifies the mapping even if another thread deletes it.
    created_by: Ticket,
    slot: Slot,
    counted: bool,
    copied_back: bool,
    /// Whether it is the pointer of a pointer-and-object item.
    is_pointer: bool,
}

/// An item that takes more than a count and a translation.
#[derive(Clone, Copy)]
pub struct Pending {
    /// Its position in the list.
    pub index: usize,
    /// Its position among the kernel's arguments, if it is one.
    pub argument: usize,
    /// The device address of its `begin`, or 0 if that is not yet known.
    pub translated: u64,
}

/// What a construct has decided. It is reused, so that a warm construct allocates nothing.
#[derive(Default)]
pub struct Plan {
    pub components: Components,
    pub uploads: Vec<Piece>,
    pub downloads: Vec<Piece>,
    pub strided: Vec<(Direction, Strided)>,
    pub pending: Vec<Pending>,
    /// Memory to free once the lock is released.
    pub garbage: Vec<Storage>,
    /// This construct's ticket, while it is in flight.
    pub in_flight: Option<Ticket>,
    held: Vec<Held>,
    /// Host ranges to copy in. They become pieces once all attachments are known.
    wanted: Vec<(Slot, Range<usize>)>,
    attach_items: Vec<Item>,
    dying: Vec<Slot>,
    waits: Vec<Ticket>,
    entered_with: Ticket,
}

impl Plan {
    pub fn holds_mappings(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn is_draining(&self) -> bool {
        !self.dying.is_empty()
    }

    /// Whether some construct has made it too large to keep.
    pub fn is_bloated(&self) -> bool {
        const KEPT_ITEMS: usize = 1 << 20;
        self.components.capacity() + self.uploads.capacity() + self.downloads.capacity()
            > KEPT_ITEMS
    }
}

/// One phase of a construct, with the table locked.
pub struct Visit<'a> {
    state: MutexGuard<'a, State>,
    landed: &'a Condvar,
    backend: Backend,
    pub plan: &'a mut Plan,
    pub info: Info,
    ticket: Ticket,
    unified: bool,
    has_claims: bool,
    /// Whether what it enters outlasts the construct.
    keeps_mappings: bool,
}

impl Mappings {
    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a phase. The plan's ticket in flight, if any, has landed by now.
    #[inline(always)]
    pub fn visit<'a>(
        &'a self,
        backend: Backend,
        plan: &'a mut Plan,
        info: Info,
        unified: bool,
    ) -> Visit<'a> {
        let mut state = self.lock();
        if let Some(ticket) = plan.in_flight.take() {
            if let Some(position) = state.in_flight.iter().position(|&other| other == ticket) {
                state.in_flight.swap_remove(position);
            }
            if state.waiters != 0 {
                self.landed.notify_all();
            }
        }
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        Visit {
            state,
            landed: &self.landed,
            backend,
            plan,
            info,
            ticket,
            unified,
            has_claims: false,
            keeps_mappings: false,
        }
    }

    pub fn with_table<T>(&self, action: impl FnOnce(&mut Table) -> T) -> T {
        action(&mut self.lock().table)
    }

    /// Adds a mapping with an infinite count. Adding the same one again changes nothing.
    pub fn add_permanent(
        &self,
        host: Range<usize>,
        device: u64,
        name: Name,
        storage: Storage,
    ) -> Result {
        let state = &mut *self.lock();
        match state.table.lookup(host.start, host.len()) {
            Lookup::Absent(place) => {
                state.last_ticket += 1;
                let (_, mapping) = state.table.insert(place, host);
                (mapping.base, mapping.device, mapping.padding) = (mapping.begin, device, 0);
                (mapping.dynamic, mapping.created_by) = (Count::INFINITE, state.last_ticket);
                (mapping.name, mapping.storage) = (name, storage);
            }
            Lookup::Inside(slot) | Lookup::Overlaps(slot) => {
                let old = &state.table[slot];
                if (old.begin, old.end, old.device) != (host.start, host.end, device) {
                    fail!(
                        "{} bytes at {:#x} are already mapped, as {}",
                        old.size(),
                        old.begin,
                        old.name.quoted()
                    );
                }
            }
        }
        Ok(())
    }
}

impl Visit<'_> {
    #[inline]
    pub fn table(&mut self) -> &mut Table {
        &mut self.state.table
    }

    /// Notes that this visit depends on whoever is filling or draining a mapping.
    #[inline(always)]
    fn meet(&mut self, slot: Slot) {
        if !self.state.in_flight.is_empty() {
            self.meet_claimant(slot);
        }
    }

    fn meet_claimant(&mut self, slot: Slot) {
        let claimant = self.state.table[slot].claimed_by;
        if self.state.in_flight.contains(&claimant) && !self.plan.waits.contains(&claimant) {
            self.plan.waits.push(claimant);
        }
    }

    #[inline(always)]
    fn claim(&mut self, slot: Slot) {
        self.meet(slot);
        self.state.table[slot].claimed_by = self.ticket;
        self.has_claims = true;
    }

    /// Whether the visit's ticket will be in flight.
    pub fn has_claims(&self) -> bool {
        self.has_claims
    }

    /// Whether other threads have lately waited for copies, and so should not wait for a kernel.
    pub fn is_contended(&mut self) -> bool {
        let contended = self.state.contention != 0;
        self.state.contention -= u32::from(contended);
        contended
    }

    /// Ends the phase, once the copies that it depends on have finished.
    #[inline(always)]
    pub fn finish(mut self) {
        #[cold]
        fn wait(mut state: MutexGuard<'_, State>, landed: &Condvar, tickets: &mut Vec<Ticket>) {
            state.contention = 256;
            state.waiters += 1;
            while tickets
                .iter()
                .any(|ticket| state.in_flight.contains(ticket))
            {
                state = landed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
            state.waiters -= 1;
            tickets.clear();
        }
        if self.has_claims {
            self.state.in_flight.push(self.ticket);
            self.plan.in_flight = Some(self.ticket);
        }
        if !self.plan.waits.is_empty() {
            wait(self.state, self.landed, &mut self.plan.waits);
        }
    }

    /// The part of a host range that lies in a mapping, reported as a copy.
    #[inline]
    fn announce_copy(
        &self,
        direction: Direction,
        slot: Slot,
        begin: usize,
        size: usize,
    ) -> Range<usize> {
        let mapping = &self.state.table[slot];
        let range = clamp(mapping, begin, size);
        if self.info.wants(info::TRANSFER) {
            self.info.copy(
                direction,
                range.start,
                mapping.translate(range.start),
                range.len(),
                mapping.name,
            );
        }
        range
    }
}

/// An implicit item may reach past its mapping.
fn clamp(mapping: &Mapping, begin: usize, size: usize) -> Range<usize> {
    begin.max(mapping.begin)..begin.saturating_add(size).min(mapping.end)
}

/// Cuts a copy around attached pointers: the device gets their device values, and the host's
/// are left alone. With `fresh`, the mapping's other bytes hold nothing yet.
#[inline(always)]
fn cut_into_pieces(
    mapping: &Mapping,
    range: Range<usize>,
    direction: Direction,
    fresh: bool,
    pieces: &mut Vec<Piece>,
) {
    let mut push = |host: Range<usize>, source| {
        let offset = host.start - mapping.begin;
        let unused = if fresh || offset == 0 {
            offset + mapping.padding as usize
        } else {
            0
        };
        pieces.push(Piece {
            device: mapping.translate(host.start),
            size: host.len(),
            source,
            allocation: mapping.allocation(),
            unused_before: unused,
            name: mapping.name,
        });
    };
    let mut next = range.start;
    if !mapping.attachments.is_empty() {
        for &Attachment {
            pointer,
            device_value,
        } in mapping.attachments_in(&range)
        {
            if next < pointer {
                push(next..pointer, Source::Host(next));
            }
            next = pointer + POINTER_SIZE;
            if direction == Direction::ToDevice {
                push(pointer..next, Source::Pointer(device_value));
            }
        }
    }
    if next < range.end {
        push(next..range.end, Source::Host(next));
    }
}

#[cold]
fn not_present(item: Item, modifier: &str) -> Error {
    Error::new(format_args!(
        "device mapping required by 'present' {modifier} modifier does not exist for host address {:#018x} \
         ({} bytes): {} is not mapped, or only in part. Map it first, with 'target enter data' or 'target data'",
        item.begin,
        item.size,
        item.name.quoted()
    ))
}
