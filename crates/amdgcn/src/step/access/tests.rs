//! Random accesses, on each unit, against the same made lane by lane.

use std::sync::Arc;

use fastrand::Rng;
use memmap2::MmapMut;

use super::{BufferAddress, Direction, Pointer, VectorAccess, buffer};
use crate::isa::{AtomicOp, Scope, Type};
use crate::machine::memory::{
    AddressSpace, DeviceMemory, LocalSizes, PRIVATE_APERTURE, Region, SHARED_APERTURE, Window,
    host, reserve,
};
use crate::machine::{MAX_LANES, Reg, Row, Waves};
use crate::step::Input;
use crate::step::alu::atomic;
use crate::step::cross_lane::Permutation;
use crate::step::simd::Unit;

const BYTES: u64 = 2048;
const STACK: u32 = 64;
/// The start and length of each region. The first two touch, the second spans a multiple of 2^32, the
/// third ends within a dword, and the last is read-only.
const REGIONS: [(u64, u64); 4] = [
    ((7 << 32) - 3 * BYTES / 2, BYTES),
    ((7 << 32) - BYTES / 2, BYTES),
    (9 << 32, BYTES - 3),
    (11 << 32, BYTES),
];
const ADDRESS: Reg = Reg::V0;
const DATA: Reg = Reg::vector(4);

struct Device(MmapMut);

// SAFETY: each region has `BYTES` of the mapping, which outlives the address space and is never borrowed.
unsafe impl DeviceMemory for Device {
    fn resolve(&self, address: u64) -> Option<Region> {
        let index = REGIONS
            .iter()
            .position(|&(start, len)| address.wrapping_sub(start) < len)?;
        Some(Region {
            start: REGIONS[index].0,
            len: REGIONS[index].1,
            host: self
                .0
                .as_ptr()
                .cast_mut()
                .wrapping_add(index * BYTES as usize),
            writable: index < 3,
            coarse_grained: true,
            shadow: std::ptr::null_mut(),
            is_all_valid: true,
            owner: None,
        })
    }
}

fn direction(random: &mut Rng) -> (Direction, u8) {
    // A result may land on the address.
    let (dst, data) = (Reg::vector(random.u16(..8)), DATA);
    let (plain, whole) = ([1, 2, 4, 8, 12, 16][random.usize(..6)], 4 << random.u8(..2));
    match random.u8(..8) {
        0..3 => (
            Direction::Load {
                dst,
                signed: random.bool(),
            },
            plain,
        ),
        3..5 => (
            Direction::Store {
                data,
                is_computed: false,
            },
            plain,
        ),
        5 => (Direction::Add { data }, whole),
        6 if random.bool() => (Direction::FetchAdd { dst, data }, whole),
        _ => {
            let op = [
                AtomicOp::CompareSwap,
                AtomicOp::Max,
                AtomicOp::Swap,
                AtomicOp::Sub,
            ][random.usize(..4)];
            let update =
                atomic::update(op, if whole == 4 { Type::I32 } else { Type::U64 }).unwrap();
            (
                Direction::Atomic {
                    op,
                    update,
                    dst,
                    data: [data, data.plus(2)],
                },
                whole,
            )
        }
    }
}

fn addresses(random: &mut Rng, start: u64, len: u64, bytes: u64) -> [u64; MAX_LANES] {
    let unit = bytes.next_power_of_two().min(8);
    let anywhere = |random: &mut Rng| start + random.u64(..len / unit) * unit;
    let (first, stride) = (
        anywhere(random),
        [0, bytes, bytes, 2 * bytes, bytes.wrapping_neg()][random.usize(..5)],
    );
    let mut addresses = match random.u8(..4) {
        0 => std::array::from_fn(|_| anywhere(random)),
        1 => std::array::from_fn(|_| first + random.u64(..3) * unit),
        _ => std::array::from_fn(|lane| first.wrapping_add(stride.wrapping_mul(lane as u64))),
    };
    if random.u8(..4) == 0 {
        let strays = [
            anywhere(random),
            first + 1,
            first + (1 << 32),
            start - unit,
            (start + len - 1) & !3,
            REGIONS[0].0,
        ];
        addresses[random.usize(..MAX_LANES)] = strays[random.usize(..strays.len())];
    }
    addresses
}

#[derive(PartialEq)]
struct Outcome {
    rows: Vec<Row>,
    memory: Vec<u64>,
    fault: Option<(usize, String)>,
}

fn run(seed: u64, unit: Unit, waves: &mut Waves) -> Outcome {
    let (random, wave) = (&mut Rng::with_seed(seed), &mut waves.as_mut()[0]);
    let device: Arc<dyn DeviceMemory> =
        Arc::new(Device(reserve(REGIONS.len() * BYTES as usize).unwrap()));
    let mut memory = AddressSpace::default();
    memory.attach(&device, &Arc::default());
    let sizes = LocalSizes {
        lds: BYTES as u32,
        stack: STACK,
        lanes: MAX_LANES,
    };
    memory.local.resize(sizes).unwrap();
    let spans = [
        (
            device.resolve(REGIONS[0].0).unwrap().host,
            REGIONS.len() * BYTES as usize,
        ),
        (
            memory.local.lds.host(SHARED_APERTURE, 0),
            BYTES as usize + Window::stack_block(STACK),
        ),
    ];
    let quadwords = || {
        spans
            .into_iter()
            .flat_map(|(start, len)| (0..len).step_by(8).map(move |at| start.wrapping_add(at)))
    };
    // Few values, so that some compare-and-swaps succeed.
    let kept = [u64::MAX, 1][random.usize(..2)];
    // SAFETY: the spans are the device's mapping, and LDS with the stacks that follow it.
    quadwords().for_each(|at| unsafe { host::store(at, 8, random.u64(..) & kept) });
    let rows = Reg::V0.index()..Reg::vector(12).index();
    wave.rows[rows.clone()]
        .as_flattened_mut()
        .fill_with(|| random.u32(..) & kept as u32);
    (wave.all_lanes, wave.first_workitem) =
        [(u64::MAX, 0), (u32::MAX.into(), 0), (u32::MAX.into(), 32)][random.usize(..3)];
    let mut mask = || {
        [
            u64::MAX,
            u64::MAX,
            random.u64(..),
            u64::MAX << random.u32(..64),
        ][random.usize(..4)]
    };
    wave.set_mask(Reg::EXEC, mask());
    wave.set_mask(Reg::VCC, mask());

    let (direction, bytes) = direction(random);
    let local = [(SHARED_APERTURE, BYTES), (PRIVATE_APERTURE, STACK.into())];
    let (start, len) = [&REGIONS[..], &local].concat()[random.usize(..6)];
    let (offset, base) = (random.i32(-64..64), start - random.u64(..2) * 4096);
    let (pointer, origin) = match random.u8(..4) {
        0 | 1 => (Pointer::flat(ADDRESS, offset), 0),
        _ if start < SHARED_APERTURE => (
            Pointer::indexed(Input::constant(base), ADDRESS, offset),
            base,
        ),
        2 => (Pointer::within(start, ADDRESS.into(), offset), start),
        _ => (
            Pointer::within(start, Input::constant(random.u64(..len)), 0),
            start,
        ),
    };
    for (lane, address) in addresses(random, start, len, bytes.into())
        .into_iter()
        .enumerate()
    {
        wave.set_lane(
            ADDRESS,
            2,
            lane,
            (address - origin.min(address)).wrapping_sub(offset as u64),
        );
    }
    let in_range = (random.u8(..8) == 0).then_some(Reg::VCC);
    let scope = [Scope::Wave, Scope::Wave, Scope::Agent][random.usize(..3)];
    let access = VectorAccess {
        pointer,
        bytes,
        direction,
        scope,
        in_range,
    };
    // Additions are held back only once there have been many.
    let times = if let Direction::Add { .. } = direction {
        8
    } else {
        1
    };
    let fault = (0..times).find_map(|_| access.run(unit, 0, wave, &mut memory).err());
    memory.land_additions();
    Outcome {
        rows: wave.rows[rows].to_vec(),
        // SAFETY: as above.
        memory: quadwords().map(|at| unsafe { host::load(at, 8) }).collect(),
        fault: fault.map(|fault| (fault.lane, format!("{:?}", fault.kind))),
    }
}

#[test]
fn every_unit_agrees_with_accessing_lane_by_lane() {
    const SEEDS: u64 = 12_000;
    let (mut waves, mut faults) = (Waves::default(), 0);
    waves.resize(1).unwrap();
    for seed in 0..SEEDS {
        let expected = run(seed, Unit::Absent, &mut waves);
        faults += u64::from(expected.fault.is_some());
        for unit in Unit::supported() {
            let found = run(seed, unit, &mut waves);
            assert_eq!(found.fault, expected.fault, "seed {seed} on {unit:?}");
            assert!(found == expected, "seed {seed} on {unit:?}");
        }
    }
    assert!((SEEDS / 10..SEEDS / 2).contains(&faults), "{faults}");
}

#[test]
fn every_unit_agrees_on_stack_addresses_and_permutations() {
    let mut waves = Waves::default();
    waves.resize(1).unwrap();
    let mut run = |seed, unit| {
        let (random, wave) = (&mut Rng::with_seed(seed), &mut waves.as_mut()[0]);
        let rows = Reg::V0.index()..Reg::vector(6).index();
        wave.rows[rows.clone()]
            .as_flattened_mut()
            .fill_with(|| random.u32(..));
        wave.all_lanes = u64::MAX >> (32 * random.u32(..2));
        wave.set_mask(Reg::EXEC, random.u64(..) | random.u64(..2).wrapping_neg());
        wave.scalars[..4].copy_from_slice(&buffer::stack_descriptor());
        let address = BufferAddress {
            dst: DATA,
            in_range: Reg::VCC,
            descriptor: Reg::scalar(0),
            index: None,
            vector: [ADDRESS, Reg::ZERO][random.usize(..2)],
            scalar: Input::constant(random.u16(..).into()),
            offset: random.i32(..4096),
            size: 4,
        };
        address.flatten(unit, wave);
        let [dst, src, address] = [0; 3].map(|_| Reg::vector(random.u16(..3)));
        let (offset, span) = (random.u16(..), 32 << random.u8(..2));
        Permutation {
            dst,
            src,
            address,
            offset,
            span,
        }
        .gather(unit, wave);
        (wave.rows[rows].to_vec(), wave.mask(Reg::VCC))
    };
    for seed in 0..200 {
        for unit in Unit::supported() {
            assert_eq!(
                run(seed, unit),
                run(seed, Unit::Absent),
                "seed {seed} on {unit:?}"
            );
        }
    }
}
