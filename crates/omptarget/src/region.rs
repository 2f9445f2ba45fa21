//! The `target` construct.

use std::slice;

use omprtl_amdgpu::{Clauses, events};

use crate::abi::{Item, MapList, MapType};
use crate::backend::{Block, Kernel, Queue};
use crate::construct::Construct;
use crate::device::Device;
use crate::failure::{Result, fail};
use crate::info::{self, Direction};
use crate::mapping::{POINTER_SIZE, Pending, Visit};
use crate::registry;
use crate::settings::{Policy, policy};
use crate::source::Location;

pub struct Region {
    pub location: Location,
    pub device: i64,
    /// The host address that stands for the kernel.
    pub id: usize,
    pub list: MapList,
    pub clauses: Clauses,
    pub nowait: bool,
}

impl Region {
    /// Runs the region, or answers false if the program is to run its host version.
    #[inline(always)]
    pub fn run(&self) -> bool {
        let Some(device) = registry::device_for_construct(self.device, self.location) else {
            return false;
        };
        let _span = events::span(|| self.location.label("target"));
        let mut construct = Construct::new(device, self.location);
        let kernel = construct.kernels.find(device, self.id);
        let Some(kernel) = construct.check(kernel) else {
            construct.check(self.allow_host_version(device));
            return false;
        };
        let outcome = self.launch(&mut construct, kernel);
        construct.check(outcome);
        if self.nowait {
            construct.finish_later()
        } else {
            construct.finish()
        }
        true
    }

    /// For a region whose library the device cannot run, though it runs others.
    #[cold]
    fn allow_host_version(&self, device: &Device) -> Result {
        let is_mapped = |item: &Item| {
            device
                .mappings
                .with_table(|table| table.find(item.begin, item.size.min(1)).is_some())
        };
        let number = device.number;
        if policy() == Policy::Mandatory {
            fail!("device {number} cannot run this region's library");
        }
        match self
            .list
            .items()
            .filter(|item| !item.kind.any(MapType::LITERAL))
            .find(is_mapped)
        {
            Some(item) => fail!(
                "device {number} cannot run this region's library, and the host version would not see the \
                 device's copy of {}. Rebuild the library for this device",
                item.name.quoted()
            ),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn launch(&self, construct: &mut Construct, kernel: &'static Kernel) -> Result {
        if construct.info.wants(info::ARGUMENTS) {
            construct
                .info
                .arguments("Entering OpenMP kernel", self.location, &self.list);
        }
        construct.arguments.clear();
        // The pointers in a private lambda or descriptor are translated too.
        let needs_table = |item: Item| {
            !item.kind.any(MapType::LITERAL | MapType::PRIVATE)
                || item.kind.any(MapType::ATTACH | MapType::POINTER_AND_OBJECT)
        };
        if self.list.items().any(needs_table) {
            self.enter(construct)?;
        } else {
            self.list
                .items()
                .for_each(|item| construct.arguments.add_unmapped(item));
        }
        let arguments = &mut construct.arguments;
        if !arguments.privates.is_empty() {
            arguments.make_private_copies(&mut construct.queue)?;
        }
        // SAFETY: the arguments are the compiler's, translated, and the construct holds their memory.
        unsafe {
            construct
                .queue
                .launch(kernel, &arguments.words, &self.clauses, construct.info)
        }?;
        construct.start_planned(Direction::ToHost)
    }

    #[inline]
    fn enter(&self, construct: &mut Construct) -> Result {
        let Construct {
            plan, arguments, ..
        } = construct;
        plan.components.expand(&self.list);
        let mut visit = construct.device.visit(plan, construct.info);
        visit.enter(&self.list, &mut arguments.words)?;
        if visit.plan.pending.is_empty() {
            visit.finish();
            return Ok(());
        }
        arguments.translate(&self.list, &mut visit);
        visit.plan_uploads();
        visit.plan_early_downloads();
        // Whoever meets these copies waits until they are known to have landed. Waiting for the
        // whole kernel is the cheapest way to know, unless others do meet them or nobody waits.
        let lands_early = visit.has_claims() && (self.nowait || visit.is_contended());
        visit.finish();
        construct.start_planned(Direction::ToDevice)?;
        if lands_early {
            construct.wait()?;
            construct.land();
        }
        Ok(())
    }
}

/// A kernel's arguments.
#[derive(Default)]
pub struct Arguments {
    pub words: Vec<u64>,
    /// Private and firstprivate items, each with its position in `words`.
    privates: Vec<(usize, Item)>,
    /// Host addresses of pointers inside private items, and the values that the copies get.
    patches: Vec<(usize, u64)>,
    patched: Vec<u8>,
    blocks: Vec<Block>,
    unmapped_pointers: Vec<Item>,
}

impl Arguments {
    #[inline]
    pub fn clear(&mut self) {
        self.words.clear();
        self.patches.clear();
    }

    /// The pointers that the kernel got with their host values.
    pub fn unmapped_pointers(&self) -> &[Item] {
        &self.unmapped_pointers
    }

    #[inline]
    pub fn free_private_copies(&mut self) {
        if !self.blocks.is_empty() {
            self.blocks.clear();
        }
        self.unmapped_pointers.clear();
    }

    /// Adds an item that is literal or private.
    #[inline]
    fn add_unmapped(&mut self, item: Item) {
        if item.kind.any(MapType::TARGET_PARAMETER) {
            if !item.kind.any(MapType::LITERAL) {
                self.privates.push((self.words.len(), item));
            }
            self.words.push(item.base as u64);
        }
    }

    /// Completes the arguments that entering left pending.
    #[inline]
    fn translate(&mut self, list: &MapList, visit: &mut Visit<'_>) {
        for position in 0..visit.plan.pending.len() {
            let Pending {
                index,
                argument,
                mut translated,
            } = visit.plan.pending[position];
            let item = list.item(index);
            if item.kind.all(MapType::LAMBDA_CAPTURE) {
                self.translate_capture(list, item, visit);
            } else if !item.kind.any(MapType::TARGET_PARAMETER) {
                continue;
            } else if item.kind.all(MapType::PRIVATE | MapType::ATTACH) {
                self.translate_private_pointer(argument, item, visit);
            } else if item.kind.any(MapType::PRIVATE) {
                self.privates.push((argument, item));
            } else {
                if translated == 0 || visit.info.wants(info::MAPPING_EXISTS) {
                    translated = visit.look_up_argument(item).unwrap_or_else(|| {
                        self.unmapped_pointers.push(item);
                        item.begin as u64
                    });
                }
                self.words[argument] = item.device_base(translated);
            }
        }
    }

    /// The item's `base` is a pointer or reference inside a lambda, and `begin` is its value.
    fn translate_capture(&mut self, list: &MapList, item: Item, visit: &mut Visit<'_>) {
        let (Some(lambda), Some(value)) = (item.kind.parent(), visit.look_up_argument(item)) else {
            return;
        };
        if list.item(lambda).kind.any(MapType::PRIVATE) {
            self.patches.push((item.base, value));
        } else if let Some(slot) = visit.table().find(item.base, POINTER_SIZE) {
            visit.attach(slot, item.base, value);
        }
    }

    /// A private copy of the pointer or descriptor at the item's `base`, whose target is at `begin`.
    #[cold]
    fn translate_private_pointer(&mut self, argument: usize, item: Item, visit: &mut Visit<'_>) {
        if let Some(target) = visit.device_address(Item { size: 0, ..item }) {
            let pointer = Item {
                kind: MapType(MapType::POINTER_AND_OBJECT),
                ..item
            };
            self.patches.push((item.base, pointer.device_base(target)));
        }
        self.privates.push((
            argument,
            Item {
                begin: item.base,
                kind: MapType(MapType::TO),
                ..item
            },
        ));
    }

    fn make_private_copies(&mut self, queue: &mut Queue) -> Result {
        for (position, item) in self.privates.drain(..) {
            let is_firstprivate = item.kind.any(MapType::TO) && item.size != 0;
            let mut bytes: &[u8] = &[];
            if is_firstprivate {
                // SAFETY: the item is a variable of the program.
                bytes = unsafe { slice::from_raw_parts(item.begin as *const u8, item.size) };
            }
            if !self.patches.is_empty() {
                self.patched.clear();
                self.patched.extend_from_slice(bytes);
                for (pointer, value) in &self.patches {
                    let rest = self.patched.get_mut(pointer.wrapping_sub(item.begin)..);
                    if let Some(place) = rest.and_then(<[u8]>::first_chunk_mut) {
                        *place = value.to_ne_bytes();
                    }
                }
                bytes = &self.patched;
            }
            let stashed = if is_firstprivate {
                queue.stash(bytes)?
            } else {
                None
            };
            let address = match stashed {
                Some(address) => address,
                None => {
                    let block = match queue.backend().allocate_block(item.size.max(1)) {
                        Ok(block) => block,
                        Err(error) => fail!(
                            "cannot make a private copy of {}: {error}",
                            item.name.quoted()
                        ),
                    };
                    let address = block.address();
                    self.blocks.push(block);
                    // SAFETY: the block is as long as the item, and is kept until the kernel ends.
                    unsafe { queue.write(address, bytes, item.name) }?;
                    address
                }
            };
            self.words[position] = address.wrapping_add(item.base.wrapping_sub(item.begin) as u64);
        }
        Ok(())
    }
}

/// The kernels that a thread launched last, so that it finds them again without a lock.
pub struct KernelCache([Option<(KernelKey, &'static Kernel)>; Self::SIZE]);

/// The host address, the device number and the registry's epoch.
type KernelKey = (usize, u32, u64);

impl Default for KernelCache {
    fn default() -> Self {
        Self([None; Self::SIZE])
    }
}

impl KernelCache {
    const SIZE: usize = 128;

    #[inline]
    fn find(&mut self, device: &Device, id: usize) -> Result<Option<&'static Kernel>> {
        let key = (id, device.number, registry::epoch());
        // Compilers put the addresses one byte apart, with names between them.
        let place = &mut self.0[(id ^ (id >> 7) ^ (device.number as usize * 37)) % Self::SIZE];
        if let Some((cached, kernel)) = *place
            && cached == key
        {
            return Ok(Some(kernel));
        }
        let kernel = device.kernel(id)?;
        *place = kernel.map(|kernel| (key, kernel));
        Ok(kernel)
    }
}
