//! A kernel's arguments: translated addresses, and copies of its private variables.

use std::slice;

use omprtl_amdgpu::Result;
use omprtl_amdgpu::source::Name;

use crate::abi::{Item, MapList, MapType};
use crate::backend::{self, Allocation, Stream};
use crate::mapping::{Entering, Unresolved};

/// Firstprivate items up to this size share one allocation and one copy.
const LARGEST_PACKED: usize = 4 << 10;

#[derive(Default)]
pub struct Arguments {
    pub words: Vec<u64>,
    /// Private and firstprivate items, each with its position in `words`.
    privates: Vec<(usize, Item)>,
    /// Host addresses of pointers inside private items, and the values that the copies get.
    patches: Vec<(usize, u64)>,
    patched: Vec<u8>,
    /// The small firstprivate items, one after another, and the words that point into them.
    packed: Vec<u8>,
    packed_positions: Vec<usize>,
    allocations: Vec<Allocation>,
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

    /// For once the kernel has ended.
    #[inline]
    pub fn free_private_copies(&mut self) {
        if !self.allocations.is_empty() {
            std::hint::cold_path();
            self.allocations.clear();
        }
        self.unmapped_pointers.clear();
    }

    /// Adds an item that is literal or private.
    #[inline(always)]
    pub fn add_unmapped(&mut self, item: Item) {
        if item.kind.any(MapType::TARGET_PARAMETER) {
            if !item.kind.any(MapType::LITERAL) {
                self.privates.push((self.words.len(), item));
            }
            self.words.push(item.base as u64);
        }
    }

    /// Works out the arguments that entering left unresolved.
    #[inline]
    pub fn resolve(&mut self, list: &MapList, entering: &mut Entering<'_>) -> Result {
        let mut position = 0;
        while let Some(Unresolved {
            index,
            argument,
            translated,
        }) = entering.unresolved(position)
        {
            position += 1;
            let item = list.item(index);
            if item.kind.all(MapType::LAMBDA_CAPTURE) {
                self.translate_capture(list, item, entering)?;
            } else if !item.kind.any(MapType::TARGET_PARAMETER) {
                continue;
            } else if item.kind.all(MapType::PRIVATE | MapType::ATTACH) {
                self.translate_private_pointer(argument, item, entering);
            } else if item.kind.any(MapType::PRIVATE) {
                self.privates.push((argument, item));
            } else {
                let begin = entering
                    .argument_address(item, translated)
                    .unwrap_or_else(|| {
                        self.unmapped_pointers.push(item);
                        item.begin as u64
                    });
                self.words[argument] = item.device_base(begin);
            }
        }
        Ok(())
    }

    /// The item's `base` is a pointer or reference inside a lambda, and `begin` is its value.
    fn translate_capture(
        &mut self,
        list: &MapList,
        item: Item,
        entering: &mut Entering<'_>,
    ) -> Result {
        let (Some(lambda), Some(value)) = (item.kind.parent(), entering.argument_address(item, 0))
        else {
            return Ok(());
        };
        if list.item(lambda).kind.any(MapType::PRIVATE) {
            self.patches.push((item.base, value));
            Ok(())
        } else {
            entering.attach(item.base, value)
        }
    }

    /// A private copy of the pointer or descriptor at the item's `base`, whose target is at `begin`.
    #[cold]
    fn translate_private_pointer(
        &mut self,
        argument: usize,
        item: Item,
        entering: &mut Entering<'_>,
    ) {
        if let Some(target) = entering.pointee_address(item) {
            let pointer = Item {
                kind: MapType(MapType::POINTER_AND_OBJECT),
                ..item
            };
            self.patches.push((item.base, pointer.device_base(target)));
        }
        let own_bytes = Item {
            begin: item.base,
            kind: MapType(MapType::TO),
            ..item
        };
        self.privates.push((argument, own_bytes));
    }

    #[inline]
    pub fn has_privates(&self) -> bool {
        !self.privates.is_empty()
    }

    /// The private items, each with its position in `words`, until their copies are made.
    pub fn privates(&self) -> &[(usize, Item)] {
        &self.privates
    }

    /// Only a tiny grid gets its copies in host memory, which every wave would read over the bus.
    pub fn make_private_copies(&mut self, stream: &mut Stream, is_grid_tiny: bool) -> Result {
        let mut packed_name = Name::NONE;
        for &(position, item) in &self.privates {
            let bytes = initial_value(&item, &self.patches, &mut self.patched);
            let stashed = if is_grid_tiny && !bytes.is_empty() {
                stream.stash(bytes)?
            } else {
                None
            };
            let address = if let Some(address) = stashed {
                address
            } else if (1..=LARGEST_PACKED).contains(&bytes.len())
                && backend::may_share_allocations()
            {
                let offset = self.packed.len().next_multiple_of(item.alignment());
                self.packed.resize(offset, 0);
                self.packed.extend_from_slice(bytes);
                self.packed_positions.push(position);
                packed_name = if offset == 0 { item.name } else { packed_name };
                offset as u64
            } else {
                copy_to_device(stream, item.size, bytes, item.name, &mut self.allocations)?
            };
            self.words[position] = address.wrapping_add(item.base.wrapping_sub(item.begin) as u64);
        }
        self.privates.clear();
        if !self.packed.is_empty() {
            let size = self.packed.len();
            let start = copy_to_device(
                stream,
                size,
                &self.packed,
                packed_name,
                &mut self.allocations,
            )?;
            for position in self.packed_positions.drain(..) {
                self.words[position] = self.words[position].wrapping_add(start);
            }
            self.packed.clear();
        }
        Ok(())
    }
}

/// What a firstprivate item's copy starts with, or nothing for a private one.
#[inline]
fn initial_value<'a>(item: &Item, patches: &[(usize, u64)], patched: &'a mut Vec<u8>) -> &'a [u8] {
    if !item.kind.any(MapType::TO) || item.size == 0 {
        return &[];
    }
    // SAFETY: the item is a variable of the program, which lasts as long as its map list.
    let bytes = unsafe { slice::from_raw_parts(item.begin as *const u8, item.size) };
    if patches.is_empty() {
        return bytes;
    }
    patched.clear();
    patched.extend_from_slice(bytes);
    for (pointer, value) in patches {
        let rest = patched.get_mut(pointer.wrapping_sub(item.begin)..);
        if let Some(place) = rest.and_then(<[u8]>::first_chunk_mut) {
            *place = value.to_ne_bytes();
        }
    }
    patched
}

/// Allocates `size` bytes, which are added to `kept`, and fills them from `bytes`.
fn copy_to_device(
    stream: &mut Stream,
    size: usize,
    bytes: &[u8],
    name: Name,
    kept: &mut Vec<Allocation>,
) -> Result<u64> {
    let allocation = (stream.backend().allocate_owned(size.max(1))).map_err(|error| {
        error.context(format_args!(
            "cannot make a private copy of {}",
            name.quoted()
        ))
    })?;
    let address = kept.push_mut(allocation).address();
    // SAFETY: the allocation is at least as long as the bytes, and is kept until the kernel ends.
    unsafe { stream.write(address, bytes, name) }?;
    Ok(address)
}
