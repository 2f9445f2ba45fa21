//! Permutations of a wave's lanes, of which reductions are made.

use crate::gang::{BLOCK, BLOCKS, Bits, Gang, Shape, Slot};

const LANES: usize = 2 * BLOCK;
const OCTET: usize = 8;

/// For each lane of a wave, a lane of the same wave.
pub struct Pattern {
    lanes: [u32; LANES],
    /// A bit for each eight lanes that name eight adjacent ones, as most do in a shift.
    adjacent: u32,
}

impl Pattern {
    #[inline(always)]
    pub fn new(lane: impl Fn(usize) -> u32) -> Self {
        let mut lanes = [0; LANES];
        for (index, named) in lanes.iter_mut().enumerate() {
            *named = lane(index) % LANES as u32;
        }
        let mut adjacent = 0;
        for (octet, named) in lanes.as_chunks::<OCTET>().0.iter().enumerate() {
            let gaps = (0..OCTET).fold(0, |gaps, lane| {
                gaps | named[lane] ^ (named[0] + lane as u32)
            });
            adjacent |= u32::from(gaps == 0) << octet;
        }
        Self { lanes, adjacent }
    }
}

/// Moves a wave's lanes from the second register to the first, whose rows are ready.
pub type Mover = fn(&mut Gang, [Slot; 2], usize, &Pattern);

/// Gives each active lane the value in the lane that the pattern names, or 0 if that is inactive.
pub fn gather(gang: &mut Gang, [dst, src]: [Slot; 2], wave: usize, pattern: &Pattern) {
    let (blocks, mut values) = (gang.wave_size() / BLOCK, [0; LANES + OCTET]);
    let block_at = |half: usize| (wave * blocks + half) % BLOCKS;
    for (half, to) in values
        .as_chunks_mut::<BLOCK>()
        .0
        .iter_mut()
        .enumerate()
        .take(blocks)
    {
        let from = gang.rows[src.index()].block(block_at(half));
        match gang.active.lanes.0[block_at(half)] {
            u32::MAX => *to = *from,
            bits => Bits(bits).for_each(|lane| to[lane % BLOCK] = from[lane % BLOCK]),
        }
    }
    for half in 0..blocks {
        let (to, active) = (
            gang.rows[dst.index()].block_mut(block_at(half)),
            gang.active.lanes.0[block_at(half)],
        );
        let source = |lane: usize| pattern.lanes[(half * BLOCK + lane) % LANES] as usize % LANES;
        for (octet, to) in to.as_chunks_mut::<OCTET>().0.iter_mut().enumerate() {
            let (first, active) = (octet * OCTET, (active >> (octet * OCTET)) as u8);
            if active == u8::MAX && pattern.adjacent >> (half * BLOCK / OCTET + octet) & 1 != 0 {
                to.copy_from_slice(&values[source(first)..][..OCTET]);
            } else {
                Bits(active.into())
                    .for_each(|lane| to[lane % OCTET] = values[source(first + lane)]);
            }
        }
    }
}

/// Sends each active lane's value to the lane that the pattern names. Others get 0.
pub fn scatter(gang: &mut Gang, [dst, src]: [Slot; 2], wave: usize, pattern: &Pattern) {
    let (size, active, mut received) = (gang.wave_size(), gang.active.lanes, [0; LANES]);
    let lanes = (0..size)
        .map(|lane| (lane, wave * size + lane))
        .filter(|&(_, lane)| active.has(lane));
    for (within, lane) in lanes.clone() {
        received[pattern.lanes[within] as usize] = gang.rows[src.index()].0[lane];
    }
    lanes.for_each(|(within, lane)| gang.rows[dst.index()].0[lane] = received[within]);
}

/// Moves lanes by one pattern in every active wave.
pub fn by_pattern(gang: &mut Gang, mover: Mover, registers: [Slot; 2], pattern: &Pattern) {
    ready_rows(gang, registers);
    Bits(gang.waves.active.into()).for_each(|wave| mover(gang, registers, wave, pattern));
}

/// Moves lanes by their byte addresses, each of which names a lane of its own group of `span`.
pub fn by_address(
    gang: &mut Gang,
    mover: Mover,
    registers: [Slot; 2],
    address: Slot,
    offset: u16,
    span: u8,
) {
    let size = gang.wave_size();
    let within = u32::from(span).min(size as u32) - 1;
    let pattern = |gang: &Gang, wave: usize| {
        let row = &gang.rows[address.index()];
        let addresses = [
            *row.block(wave * size / BLOCK),
            *row.block(wave * size / BLOCK + 1),
        ];
        let named = |lane: usize| addresses.as_flattened()[lane].wrapping_add(offset.into()) / 4;
        Pattern::new(|lane| lane as u32 & !within | named(lane) & within)
    };
    if gang.shapes[address.index()] == Shape::IN_FIRST_WAVE {
        return by_pattern(gang, mover, registers, &pattern(gang, 0));
    }
    gang.fill_row(address.index());
    ready_rows(gang, registers);
    for wave in Bits(gang.waves.active.into()) {
        mover(gang, registers, wave, &pattern(gang, wave));
    }
}

fn ready_rows(gang: &mut Gang, [dst, src]: [Slot; 2]) {
    gang.fill_row(src.index());
    match gang.is_full() {
        true => gang.shapes[dst.index()] = Shape::IN_ROW,
        false => gang.open_row(dst.index()),
    }
}
