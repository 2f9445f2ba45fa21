//! Passes over a trace's instructions, before they are given registers.

use std::mem::offset_of;
use std::ops::Range;

use iced_x86::Code;

use super::instruction::*;
use crate::jit::context::row_offset;
use crate::jit::graph::Record;
use crate::machine::{Reg, Row, Vectors, Wave};

/// Drops the instructions whose results nothing uses.
pub fn remove_unused(listing: &mut Listing) {
    let mut is_used = vec![false; listing.definitions.len()];
    let mut is_kept = vec![false; listing.instructions.len()];
    // The end of the loop that is being passed backwards, for as long as nothing in it is kept.
    let mut idle_loop = None;
    for (position, instruction) in listing.instructions.iter().enumerate().rev() {
        if let (Operand::Loop(_), Some(end)) = (instruction.operands[0], idle_loop) {
            (is_kept[end], idle_loop) = (false, None);
        } else if instruction
            .result
            .is_none_or(|result| is_used[result.index()])
        {
            instruction.uses().for_each(|id| is_used[id.index()] = true);
            idle_loop = matches!(instruction.operands[0], Operand::EndLoop).then_some(position);
            is_kept[position] = true;
        }
    }
    let mut is_kept = is_kept.into_iter();
    listing
        .instructions
        .retain(|_| is_kept.next() == Some(true));
}

const ROWS: usize = offset_of!(Wave, rows);

/// The part of the wave that has a byte: a dword among the scalars, or a chunk of a row.
fn cell(offset: usize, vectors: Vectors) -> usize {
    match offset.checked_sub(ROWS) {
        Some(in_rows) => ROWS / 4 + in_rows / vectors.bytes(),
        None => offset / 4,
    }
}

/// The cells of the wave that an access may cover, within a loop if it has `rounds`.
fn cells(address: Address, view: View, rounds: Option<Rounds>, vectors: Vectors) -> Range<usize> {
    if address.base != Base::Record(Record::Wave) {
        return 0..0;
    }
    let bytes = view.bytes(vectors);
    let (first, last) = match (address.index, rounds) {
        (None, _) => (0, bytes - 1),
        (Some((Id::LANE, _)), Some(rounds)) => {
            let start = |lane: u8| 4 * usize::from(lane);
            (
                start(rounds.first_lane),
                start(rounds.end_lane) - vectors.bytes() + bytes - 1,
            )
        }
        _ => (0, 2 * size_of::<Row>() - 1),
    };
    let [first, last] = [first, last].map(|byte| cell(address.offset as usize + byte, vectors));
    first..last + 1
}

/// Where an instruction writes to the wave, and how much.
fn output(instruction: &Instruction) -> Option<(Address, View)> {
    let (address, view) = match instruction.operands[..] {
        [Operand::Memory(address), Operand::Register(_, view)] => (address, view),
        [Operand::Memory(address), _] => (address, View::Quad),
        _ => return None,
    };
    (address.base == Base::Record(Record::Wave)).then_some((address, view))
}

/// For each instruction, its loop and the position of that loop's end, or else its own position.
fn enclosures(listing: &Listing) -> Vec<(Option<Rounds>, usize)> {
    let (mut found, mut start) = (Vec::new(), 0);
    for (position, instruction) in listing.instructions.iter().enumerate() {
        found.push((None, position));
        match (
            instruction.operands[0],
            listing.instructions[start].operands[0],
        ) {
            (Operand::Loop(_), _) => start = position,
            (Operand::EndLoop, Operand::Loop(rounds)) => {
                found[start..].fill((Some(rounds), position))
            }
            _ => {}
        }
    }
    found
}

/// For each cell of the wave, the position after which it is no longer read. What changes with a loop's
/// rounds is done with in each round, and anything else only at the loop's end.
fn last_reads(listing: &Listing, enclosures: &[(Option<Rounds>, usize)]) -> Vec<usize> {
    let mut last_reads = Vec::new();
    for (position, instruction) in listing.instructions.iter().enumerate() {
        let (rounds, end) = enclosures[position];
        let homes = instruction
            .uses()
            .filter_map(|id| match listing.definitions[id.index()] {
                Definition {
                    view,
                    home: Some(Home::Memory(address)),
                } => Some((address, view)),
                _ => None,
            });
        let loads = instruction.operands[1..]
            .iter()
            .filter_map(|operand| match *operand {
                Operand::Memory(address) => Some((address, View::Quad)),
                _ => None,
            });
        for (address, view) in homes.chain(loads) {
            let (cells, last) = (
                cells(address, view, rounds, listing.vectors),
                if address.follows_lane() {
                    position
                } else {
                    end
                },
            );
            last_reads.resize(cells.end.max(last_reads.len()), 0);
            last_reads[cells]
                .iter_mut()
                .for_each(|known| *known = last.max(*known));
        }
    }
    last_reads
}

/// Moves each store to the wave past the last use of what it overwrites, and past the last guard unless
/// its row is `spare`. One that would have to leave its loop goes through scratch space, to a later loop.
pub fn delay_outputs(listing: &mut Listing, spare: &[Reg]) {
    let enclosures = enclosures(listing);
    let last_reads = last_reads(listing, &enclosures);
    let is_guard =
        |instruction: &Instruction| matches!(instruction.operands[..], [Operand::Exit(_)]);
    let last_guard =
        (listing.instructions.iter().rposition(is_guard)).map_or(0, |at| enclosures[at].1);
    let is_spare = |address: Address| {
        let holds =
            |&reg: &Reg| (address.offset as usize).wrapping_sub(row_offset(reg)) < size_of::<Row>();
        spare.iter().any(holds)
    };
    let (count, mut copies) = (listing.instructions.len(), Vec::new());
    // The test of a branch stays last.
    let copy_place = (2 * (count - usize::from(listing.branch.is_some()))).saturating_sub(1);
    for (position, instruction) in listing.instructions.iter_mut().enumerate() {
        instruction.place = 2 * position;
    }
    for (position, &(rounds, end)) in enclosures.iter().enumerate() {
        let Some((address, view)) = output(&listing.instructions[position]) else {
            continue;
        };
        let reads = cells(address, view, rounds, listing.vectors)
            .filter_map(|cell| last_reads.get(cell).copied());
        let earliest = if is_spare(address) {
            position
        } else {
            position.max(last_guard)
        };
        let after = reads.fold(earliest, usize::max);
        match rounds {
            None => listing.instructions[position].place = 2 * enclosures[after].1 + 1,
            Some(_) if after < end => listing.instructions[position].place = 2 * after + 1,
            Some(rounds) => {
                let index = address.index;
                let held = Address {
                    index,
                    ..listing.reserve(listing.vectors.max_chunks())
                };
                listing.instructions[position].operands[0] = Operand::Memory(held);
                copies.push((rounds, held, address));
            }
        }
    }
    copies
        .chunk_by(|a, b| a.0 == b.0)
        .for_each(|copies| add_copy_loop(listing, copies));
    listing.instructions[count..]
        .iter_mut()
        .for_each(|added| added.place = copy_place);
    listing
        .instructions
        .sort_by_cached_key(|instruction| instruction.place);
}

/// Each copy is from the first address to the second, in the same rounds.
fn add_copy_loop(listing: &mut Listing, copies: &[(Rounds, Address, Address)]) {
    listing
        .instructions
        .push(Instruction::marker(Operand::Loop(copies[0].0)));
    for &(_, from, to) in copies {
        let id = listing.define(View::Vector, None);
        let load = [Operand::Result(View::Vector), Operand::Memory(from)];
        let store = [Operand::Memory(to), Operand::Register(id, View::Vector)];
        listing.instructions.extend([
            Instruction::new(Code::VEX_Vmovups_ymm_ymmm256, Some(id), &load),
            Instruction::new(Code::VEX_Vmovups_ymmm256_ymm, None, &store),
        ]);
    }
    listing
        .instructions
        .push(Instruction::marker(Operand::EndLoop));
}
