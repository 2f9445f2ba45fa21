//! What constructs ask of a device's data environment.
//!
//! Each step takes what the one before it gave: [`DataEnvironment::enter`] gives an [`Entering`],
//! whose `upload` gives an [`Entered`], which [`DataEnvironment::leave`] takes once the stream is [`Idle`].

use std::ops::Range;

use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{self, CountChange, Event, MappingState, Topics};
use omprtl_amdgpu::source::Name;

use super::plan::{Plan, Unresolved};
use super::section::Compiler;
use super::table::{Count, Lookup, Mapping, POINTER_SIZE, Storage, Table};
use super::transaction::{InFlight, SharedTable, Sharing, State, Transaction};
use crate::abi::{Item, MapList, MapType};
use crate::backend::{Backend, Counterpart};
use crate::copy::{Copier, Idle, Way};
use crate::diagnostics::fail;

pub struct DataEnvironment {
    shared: SharedTable,
    backend: Backend,
}

/// How long a construct holds what it enters, and what its thread does after the uploads.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A `target` construct: until it leaves. Its thread goes on to the kernel.
    Region,
    /// `target enter data`: until a later construct exits it. Its thread waits for the uploads.
    Data,
    /// The same, but its thread returns to the program before it waits.
    DataWithoutWaiting,
}

/// A construct that has entered its items, and still holds the table's lock.
pub struct Entering<'a> {
    transaction: Transaction<'a>,
    shared: &'a SharedTable,
    scope: Scope,
}

/// A construct whose uploads have been started.
#[must_use]
pub struct Entered(Option<InFlight>);

/// The mappings that one image has added.
pub struct ImageVariables {
    host_addresses: Vec<usize>,
    device_extent: Range<u64>,
}

impl DataEnvironment {
    pub fn new(device_number: u32, backend: Backend) -> Self {
        Self {
            shared: SharedTable::new(device_number, backend),
            backend,
        }
    }

    /// Enters every item, and gives `arguments` a word for each kernel parameter. Those of the
    /// [`unresolved`](Entering::unresolved) items are left to the caller.
    #[inline(always)]
    pub fn enter<'a>(
        &'a self,
        plan: &'a mut Plan,
        list: &MapList,
        scope: Scope,
        arguments: &mut Vec<u64>,
    ) -> Result<Entering<'a>> {
        plan.components.expand(list);
        let mut transaction = self.shared.begin(plan);
        transaction.enter(list, scope == Scope::Region, arguments)?;
        Ok(Entering {
            transaction,
            shared: &self.shared,
            scope,
        })
    }

    /// Ends a construct that entered items. A region gives up its references only now, after its
    /// kernel, so whoever is last copies back the writes of all.
    #[inline(always)]
    pub fn leave(&self, entered: Entered, _: Idle, plan: &mut Plan, copier: &mut Copier) -> Result {
        if entered.0.is_none() && plan.references.is_empty() {
            return Ok(());
        }
        let mut transaction = self.shared.begin(plan);
        if let Some(uploads) = entered.0 {
            transaction.end_transfer(uploads);
        }
        let downloads = transaction.release()?;
        self.copy_back(downloads, plan, copier)
    }

    /// Exits items that an earlier construct entered, and waits for their copies.
    #[inline(always)]
    pub fn exit(&self, plan: &mut Plan, list: &MapList, copier: &mut Copier) -> Result {
        plan.components.expand(list);
        let mut transaction = self.shared.begin(plan);
        transaction.find_references(list)?;
        let downloads = transaction.release()?;
        self.copy_back(downloads, plan, copier)
    }

    #[inline(always)]
    fn copy_back(
        &self,
        downloads: Option<InFlight>,
        plan: &mut Plan,
        copier: &mut Copier,
    ) -> Result {
        if let Some(downloads) = downloads {
            copier.start(Way::Download, &mut plan.downloads)?;
            copier.wait()?;
            let mut transaction = self.shared.begin(plan);
            let emptier = transaction.end_transfer(downloads);
            transaction.remove_emptied(emptier);
        }
        if !plan.garbage.is_empty() {
            plan.garbage.clear();
        }
        Ok(())
    }

    /// Starts the copies of `target update`. It changes no count, so there is nothing to leave.
    #[inline(always)]
    pub fn update(
        &self,
        plan: &mut Plan,
        list: &MapList,
        compiler: Option<Compiler>,
        copier: &mut Copier,
    ) -> Result {
        plan.components.expand(list);
        let mut transaction = self.shared.begin(plan);
        transaction.update(list, compiler)?;
        transaction.commit()?;
        copier.start(Way::Upload, &mut plan.uploads)?;
        copier.start(Way::Download, &mut plan.downloads)?;
        while let Some((way, runs)) = plan.strided.pop() {
            copier.start_strided(way, &runs, &mut plan.uploads)?;
        }
        Ok(())
    }

    /// [`update`](Self::update) for the usual list: one contiguous item, of a mapping that no thread
    /// is copying and that has no attached pointers. That needs no plan. False for any other list.
    #[inline(always)]
    pub fn update_one(&self, list: &MapList, copier: &mut Copier) -> Result<bool> {
        let observed = Topics::MAPPINGS_USED | Topics::COPIES | Topics::TRANSFERS;
        if list.len() != 1 || list.has_mappers() || events::wanted().has(observed) {
            return Ok(false);
        }
        let item = list.item(0);
        let way = match item.kind.0 & !MapType::PRESENT {
            MapType::TO => Way::Upload,
            MapType::FROM => Way::Download,
            _ => return Ok(false),
        };
        let mut state = self.shared.lock();
        let is_quiet = !state.any_transfer_in_flight() && item.size != 0;
        let (device, name) = match state.table.hinted(item.begin, item.size) {
            Some((_, one)) if is_quiet && one.attachments.is_empty() && !one.is_in_place() => {
                (one.translate(item.begin), one.name)
            }
            _ => return Ok(false),
        };
        drop(state);
        // SAFETY: the program keeps the item, and its mapping, until the construct has ended.
        unsafe { copier.start_one(way, item.begin, device, item.size, name) }?;
        Ok(true)
    }

    /// `look` runs under the table's lock.
    pub fn with_table<T>(&self, look: impl FnOnce(&mut Table) -> T) -> T {
        look(&mut self.shared.lock().table)
    }

    pub fn mappings(&self) -> Vec<MappingState> {
        self.with_table(|table| table.mappings().map(Mapping::state).collect())
    }

    /// The device address of a host address that is mapped.
    pub fn translate(&self, host: usize) -> Option<u64> {
        self.with_table(|table| table.find(host, 1).map(|slot| table[slot].translate(host)))
    }

    pub fn set_sharing(&self, sharing: Sharing) {
        self.shared.lock().sharing = sharing;
    }

    /// Gives the memory that is kept for later mappings and allocations back to the driver.
    pub fn release_cached_memory(&self) -> Result {
        self.backend.check_usable()?;
        self.drop_spare_blocks();
        self.backend.release_cached_memory()
    }

    /// Tells whether there were any.
    #[cold]
    pub fn drop_spare_blocks(&self) -> bool {
        let spare_blocks = std::mem::take(&mut self.shared.lock().spare_blocks);
        !spare_blocks.is_empty()
    }

    /// `omp_target_associate_ptr`. Associating the same again changes nothing.
    pub fn associate(&self, host: Range<usize>, device: u64) -> Result {
        add_permanent(
            &mut self.shared.lock(),
            host,
            device,
            Name::NONE,
            Storage::Associated,
        )
    }

    pub fn disassociate(&self, host: usize) -> Result {
        self.with_table(|table| {
            let is_associated = |mapping: &Mapping| {
                mapping.begin == host && matches!(mapping.storage, Storage::Associated)
            };
            let Some(slot) = table
                .find(host, 1)
                .filter(|&slot| is_associated(&table[slot]))
            else {
                fail!("{host:#x} was not given to omp_target_associate_ptr");
            };
            if table[slot].hold.0 != 0 {
                fail!("{host:#x} is still held by a construct with the ompx_hold modifier");
            }
            table.remove(slot);
            Ok(())
        })
    }

    pub fn add_image_variables(&self, counterparts: Vec<Counterpart>) -> ImageVariables {
        let variables = self.insert_image_variables(counterparts);
        self.announce(&variables, true);
        variables
    }

    fn insert_image_variables(&self, counterparts: Vec<Counterpart>) -> ImageVariables {
        let state = &mut *self.shared.lock();
        let device_extent = (counterparts.iter())
            .map(|one| one.device..one.device + one.host.len() as u64)
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .filter(|_| matches!(self.backend, Backend::Gpu(_)))
            .unwrap_or_default();
        if !device_extent.is_empty() {
            state.image_extents.push(device_extent.clone());
        }
        // Several libraries may share one variable. The first one's copy is the mapped one.
        let added = counterparts.into_iter().filter_map(|one| {
            // SAFETY: `forget_library` drops the name before a construct can find the library gone.
            let name = unsafe { Name::new(one.name_address as *const _) };
            let address = one.host.start;
            add_permanent(state, one.host, one.device, name, Storage::Image)
                .ok()
                .map(|()| address)
        });
        ImageVariables {
            host_addresses: added.collect(),
            device_extent,
        }
    }

    /// Tells observers that an image's variables have been added, or are about to go.
    fn announce(&self, variables: &ImageVariables, is_loaded: bool) {
        if events::wanted().has(Topics::PROGRESS) {
            let mappings: Vec<_> = self.with_table(|table| {
                let state = |&address| table.find(address, 1).map(|slot| table[slot].state());
                variables.host_addresses.iter().filter_map(state).collect()
            });
            events::emit(&Event::Variables {
                device: self.shared.device_number,
                mappings: &mappings,
                is_loaded,
            });
        }
    }

    /// Takes out all that points into a library which has gone from `extent`.
    pub fn forget_library(&self, variables: Option<&ImageVariables>, extent: &Range<usize>) {
        variables.inspect(|variables| self.announce(variables, false));
        let state = &mut *self.shared.lock();
        if let Some(variables) = variables {
            state
                .image_extents
                .retain(|other| *other != variables.device_extent);
            for &address in &variables.host_addresses {
                if let Some(slot) = state.table.find(address, 1) {
                    state.table.remove(slot);
                }
            }
        }
        state.table.forget_names(extent);
    }
}

/// Adds a mapping with an infinite count, unless the same one is there.
fn add_permanent(
    state: &mut State,
    host: Range<usize>,
    device: u64,
    name: Name,
    storage: Storage,
) -> Result {
    match state.table.lookup(host.start, host.len()) {
        Lookup::Absent(place) => {
            let id = state.next_id();
            let (_, mapping) = state.table.insert(place, host);
            (mapping.base, mapping.device, mapping.padding) = (mapping.begin, device, 0);
            (mapping.dynamic, mapping.created_by) = (Count::INFINITE, id);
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

impl Entering<'_> {
    /// The next of the items whose kernel arguments the caller has to work out.
    #[inline]
    pub fn unresolved(&self, position: usize) -> Option<Unresolved> {
        self.transaction.plan.unresolved.get(position).copied()
    }

    /// The device address of an unresolved item's `begin`, if any part of the item is mapped.
    #[inline]
    pub fn argument_address(&mut self, item: Item, known: u64) -> Option<u64> {
        let transaction = &mut self.transaction;
        if known != 0 && !transaction.topics.has(Topics::MAPPINGS_USED) {
            return Some(known);
        }
        let slot = transaction
            .state
            .table
            .lookup(item.begin, item.size)
            .touched()?;
        transaction.report_use(slot, item.host_range(), MapType(0), CountChange::Unchanged);
        transaction.depend_on(slot);
        Some(transaction.state.table[slot].translate(item.begin))
    }

    /// The device address of what a pointer points at, if that is mapped.
    pub fn pointee_address(&mut self, item: Item) -> Option<u64> {
        self.transaction.device_address(Item { size: 0, ..item })
    }

    /// Makes the device's copy of the host pointer at `pointer` hold a value, if that is mapped.
    pub fn attach(&mut self, pointer: usize, device_value: u64) -> Result {
        let holder = self.transaction.state.table.find(pointer, POINTER_SIZE);
        holder.map_or(Ok(()), |slot| {
            self.transaction.attach(slot, pointer, device_value)
        })
    }

    /// Releases the lock, and starts the uploads once those that they must follow have finished.
    #[inline(always)]
    pub fn upload(mut self, copier: &mut Copier) -> Result<Entered> {
        self.transaction
            .finish_entering(self.scope == Scope::Region);
        let (in_flight, plan) = self.transaction.commit()?;
        if let Some(transfer) = &in_flight {
            copier.start(Way::Upload, &mut plan.uploads)?;
            if self.scope != Scope::Data {
                self.shared.hand_over(transfer, copier.stream.completion());
            }
        }
        Ok(Entered(in_flight))
    }
}
