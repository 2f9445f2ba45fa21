//! Passes over a trace's instructions, before they are given registers.

use rustc_hash::FxHashMap;

use super::instruction::{Address, Base, Home, Instruction, Listing, Operand};
use crate::jit::graph::Record;

/// Drops the instructions whose results nothing uses.
pub fn remove_unused(listing: &mut Listing) {
    let mut is_used = vec![false; listing.definitions.len()];
    listing.instructions.reverse();
    listing.instructions.retain(|instruction| {
        let is_needed = instruction
            .result
            .is_none_or(|result| is_used[result.index()]);
        instruction
            .uses()
            .filter(|_| is_needed)
            .for_each(|id| is_used[id.index()] = true);
        is_needed
    });
    listing.instructions.reverse();
}

/// The dwords of the wave that this many bytes at an address cover.
fn dwords(address: Address, bytes: usize) -> Option<std::ops::Range<i64>> {
    (address.base == Base::Record(Record::Wave))
        .then(|| address.offset / 4..(address.offset + bytes as i64) / 4)
}

fn written(instruction: &Instruction) -> Option<std::ops::Range<i64>> {
    match instruction.operands[..] {
        [Operand::Memory(address), Operand::Register(_, view)] => dwords(address, view.bytes()),
        [Operand::Memory(address), _] => dwords(address, 8),
        _ => None,
    }
}

/// Moves each store to the wave past the last guard, and past the last use of what it overwrites.
pub fn delay_outputs(listing: &mut Listing) {
    let (mut last_guard, mut last_reads) = (0, FxHashMap::default());
    let mut last_uses = vec![0; listing.definitions.len()];
    for (position, instruction) in listing.instructions.iter().enumerate() {
        instruction
            .uses()
            .for_each(|id| last_uses[id.index()] = position);
        if let [Operand::Exit(_)] = instruction.operands[..] {
            last_guard = position;
        }
    }
    for (definition, last_use) in listing.definitions.iter().zip(last_uses) {
        if let Some(Home::Memory(address)) = definition.home {
            for dword in dwords(address, definition.view.bytes())
                .into_iter()
                .flatten()
            {
                let known = last_reads.entry(dword).or_insert(0);
                *known = last_use.max(*known);
            }
        }
    }
    let mut placed: Vec<_> = (listing.instructions.drain(..).enumerate())
        .map(|(position, instruction)| match written(&instruction) {
            Some(dwords) => {
                let reads = dwords.filter_map(|dword| last_reads.get(&dword).copied());
                (
                    2 * reads.fold(position.max(last_guard), usize::max) + 1,
                    instruction,
                )
            }
            None => (2 * position, instruction),
        })
        .collect();
    placed.sort_by_key(|&(place, _)| place);
    listing
        .instructions
        .extend(placed.into_iter().map(|(_, instruction)| instruction));
}
