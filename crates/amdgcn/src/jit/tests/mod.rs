//! Compiled code must do what the interpreter does.

mod operations;
mod programs;

use std::sync::Arc;

use fastrand::Rng;

use crate::group::Group;
use crate::isa::{
    Destination, Instruction, Operand, Operation, OutputScale, Part, Rest, Source, Type, Vector,
    VectorOp, WaveSize,
};
use crate::program::Translation;
use crate::slot::Slot;
use crate::step::{Step, Stop, Translated};
use crate::translate::{Translator, Variant};
use crate::wave::{Waves, all_lanes};
use crate::{DeviceMemory, Dispatch, FaultKind, Options, Program, Region, interpret, jit};

const SCALARS: u8 = 16;
const VECTORS: u16 = 10;
/// Two buffers, the first across a multiple of 2^32.
const BUFFERS: [u64; 2] = [(1 << 32) - 2048, 1 << 33];
/// Far more than any program here runs.
const MAX_INSTRUCTIONS: i64 = 10_000_000;
const BUFFER_WORDS: usize = 512;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.trim().parse().unwrap())
}

/// Mostly near a point where lanes wrap or change sign, or where floats are special.
fn dword(random: &mut Rng) -> u32 {
    let points = [
        0,
        0,
        0,
        1 << 16,
        1 << 31,
        0x0010_0000,
        0x0080_0000,
        0x3f80_0000,
        0x3ff0_0000,
        0x41df_ffff,
        0x4f00_0000,
        0x7f80_0000,
        0x7ff0_0000,
    ];
    let near = random.choice(points).unwrap() ^ u32::from(random.u8(..4) == 0) << 31;
    match random.u8(..6) {
        0 => random.u32(..),
        1 => near,
        2 => u32::MAX >> random.u32(..32),
        _ => near.wrapping_add_signed(random.i32(-600..600) >> random.u32(..8)),
    }
}

fn mask(random: &mut Rng) -> u64 {
    match random.u8(..10) {
        0 | 1 => random.u64(..),
        2 => u64::MAX >> random.u32(..64),
        3 => random.choice([0, 1, 0xffff_ffff, 0x5555_5555]).unwrap(),
        _ => u64::MAX,
    }
}

fn vector(op: VectorOp, dst: u16, mask_dst: Operand, sources: [Operand; 3]) -> Vector {
    let signature = op.signature();
    let ty = signature.dst.unwrap_or(Type::U32);
    Vector {
        op,
        dst: Destination {
            operand: signature.dst.map_or(Operand::None, |_| Operand::Vgpr(dst)),
            ty,
            part: if ty.bits() == 16 {
                Part::Word(0)
            } else {
                Part::Whole
            },
            rest: Rest::Zero,
        },
        mask_dst: if signature.writes_mask {
            mask_dst
        } else {
            Operand::None
        },
        writes_exec: false,
        src: std::array::from_fn(|index| {
            signature.src[index].map_or(Source::NONE, |ty| Source::plain(sources[index], ty))
        }),
        clamp: false,
        scale: OutputScale::One,
        dpp: None,
    }
}

struct Buffers([Region; 2]);

// SAFETY: the regions point into a `State`'s vectors, which one thread uses while it keeps them.
unsafe impl Send for Buffers {}
// SAFETY: as above.
unsafe impl Sync for Buffers {}
// SAFETY: as above.
unsafe impl DeviceMemory for Buffers {
    fn resolve(&self, address: u64) -> Option<Region> {
        self.0
            .iter()
            .find(|region| address.wrapping_sub(region.start) < region.len)
            .cloned()
    }
}

/// What a program leaves.
#[derive(Debug, PartialEq)]
struct State {
    fault: Option<(FaultKind, usize, Option<u64>)>,
    instructions: i64,
    scalars: Vec<u32>,
    vectors: Vec<Vec<u32>>,
    buffers: [Vec<u64>; 2],
    marks: Vec<u8>,
}

struct Bench {
    waves: Waves,
    group: Box<Group>,
}

struct Code {
    program: Arc<Program>,
    variant: Variant,
    /// The vector registers that are read at the end.
    results: Vec<Slot>,
}

impl Code {
    /// Instruction `n` is at address `4 * n`.
    fn new(operations: &[Operation], variant: Variant, results: Vec<Slot>) -> Self {
        let program =
            Arc::new(Program::new("gfx1100", 0, &vec![0; 4 * operations.len() + 8]).unwrap());
        let (code, mut translator) = (program.translation(variant), Translator::new(variant));
        for (pc, &operation) in (0..).step_by(4).zip(operations) {
            let instruction = Instruction {
                mnemonic: "test",
                length: 4,
                operation,
            };
            code.define(translator.instruction(pc, Ok(instruction)).0);
        }
        let (pc, steps) = (
            4 * operations.len() as u64,
            [
                Step::on_registers(results.clone(), |_| {}),
                Step::Stop(Stop::End),
            ],
        );
        code.define(Translated {
            steps: steps.into(),
            pc,
            next: pc + 4,
        });
        Self {
            program,
            variant,
            results,
        }
    }

    fn translation(&self) -> Translation<'_> {
        self.program.translation(self.variant)
    }
}

fn wave_size(random: &mut Rng) -> WaveSize {
    random.choice([WaveSize::Wave32, WaveSize::Wave64]).unwrap()
}

impl Bench {
    fn new() -> Self {
        Self {
            waves: Waves::default(),
            group: Box::default(),
        }
    }

    /// Fills the registers. `shapes` decides which are uniform or ramps, so that states can share code.
    fn scramble(
        &mut self,
        size: WaveSize,
        mut shapes: Rng,
        random: &mut Rng,
        dword: fn(&mut Rng) -> u32,
    ) {
        let wave = &mut self.waves.first(1)[0];
        (wave.pc, wave.all_lanes, wave.resumption) = (0, all_lanes(size), Default::default());
        wave.first_workitem = (size.lanes() * random.usize(..2)) as u32;
        wave.scalars.fill(0);
        wave.scalars[..SCALARS.into()].fill_with(|| dword(random));
        for slot in [Slot::EXEC, Slot::VCC] {
            wave.set_scalars(slot, 2, mask(random));
        }
        wave.set_scalar(Slot::SCC, random.bool().into());
        wave.set_scalar(Slot::MODE, random.u32(..16) << 4);
        for slot in Slot::V0.run(usize::from(VECTORS) + 4) {
            let stride = shapes
                .choice([1, 1, 1, 2, 3, 4, 8, 8, -1, -4, 1 << 20])
                .unwrap();
            let (first, row) = (dword(random), &mut wave.rows[slot.index()]);
            match shapes.u8(..7) {
                0 | 1 => row.fill_with(|| dword(random)),
                2 | 3 => row.fill(first),
                _ => {
                    *row =
                        std::array::from_fn(|lane| first.wrapping_add_signed(stride * lane as i32))
                }
            }
        }
    }

    fn run(&mut self, code: &Code, is_compiled: bool) -> State {
        let mut random = Rng::with_seed(7);
        let mut buffers = [(); 2].map(|()| {
            (0..BUFFER_WORDS)
                .map(|_| random.u64(..) & 0x1ff_0000_01ff)
                .collect::<Vec<_>>()
        });
        // In checked code, the second buffer has a part that was never written.
        let mut marks: Vec<_> = (0..8 * BUFFER_WORDS)
            .map(|byte| u8::from(!(1900..2100).contains(&byte)))
            .collect();
        let regions = std::array::from_fn(|index| Region {
            start: BUFFERS[index],
            len: 8 * BUFFER_WORDS as u64,
            host: buffers[index].as_mut_ptr().cast(),
            writable: true,
            written: if code.variant.check && index == 1 {
                marks.as_mut_ptr()
            } else {
                std::ptr::null_mut()
            },
            owner: None,
        });
        let dispatch = Dispatch {
            program: code.program.clone(),
            memory: Arc::new(Buffers(regions)),
            kernel_object: 0,
            grid_size: [1; 3],
            workgroup_size: [1; 3],
            group_segment_size: 4096,
            private_segment_size: 512,
            kernarg_address: 0,
            packet_address: 0,
            queue_address: 0,
            dispatch_id: 0,
            options: Options::default(),
        };
        let (wave, group, mut budget) = (
            &mut self.waves.first(1)[0],
            &mut *self.group,
            MAX_INSTRUCTIONS,
        );
        (group.spaces, group.checker) = Default::default();
        group.attach(&dispatch, 128);
        group.placement.size = [128, 1, 1];
        group.checker.start_group();
        let fault = loop {
            if is_compiled && !wave.resumption.is_compiled() && !group.checker.is_tainted(wave) {
                jit::enter(code.translation(), wave);
            }
            let stop = match wave.resumption.is_compiled() {
                // SAFETY: the wave has entered this code.
                true => unsafe { jit::run(code.translation(), wave, group, &mut budget, false) },
                false => interpret::run(code.translation(), wave, group, &mut budget),
            };
            assert!(code.variant.check || wave.resumption.is_compiled() == is_compiled);
            match stop {
                Ok(Stop::End) => break None,
                Ok(_) if budget <= 0 => break Some((FaultKind::Cancelled, 0, None)),
                // SAFETY: the code still exists.
                Ok(_) if wave.resumption.is_compiled() && random.u8(..4) == 0 => unsafe {
                    jit::leave(wave)
                },
                Ok(_) => {}
                Err(failure) => break Some((failure.kind, failure.lane, failure.pc)),
            }
        };
        group.spaces.detach();
        let scalars = Slot::scalar(0)
            .run(SCALARS.into())
            .chain(Slot::VCC.run(2))
            .chain([Slot::SCC, Slot::EXEC]);
        let has_ended = fault.is_none();
        // Compiled code goes on for a little after a race.
        if let Some((FaultKind::LdsRace { .. }, ..)) = fault {
            (budget, buffers, marks) = Default::default();
        }
        State {
            fault,
            instructions: MAX_INSTRUCTIONS - budget,
            scalars: scalars
                .filter(|_| has_ended)
                .map(|slot| wave.scalar(slot))
                .collect(),
            vectors: (code.results.iter().filter(|_| has_ended))
                .map(|&slot| wave.read(slot)[..wave.size()].to_vec())
                .collect(),
            buffers,
            marks,
        }
    }

    /// What the interpreter and compiled code make of one state.
    fn run_both(
        &mut self,
        code: &Code,
        shapes: u64,
        seed: u64,
        dword: fn(&mut Rng) -> u32,
    ) -> [State; 2] {
        [false, true].map(|is_compiled| {
            self.scramble(
                code.variant.wave_size,
                Rng::with_seed(shapes),
                &mut Rng::with_seed(seed),
                dword,
            );
            self.run(code, is_compiled)
        })
    }
}

/// Where two states first differ.
fn difference([expected, actual]: &[State; 2]) -> Option<String> {
    fn first<T: PartialEq + std::fmt::Debug>(what: &str, a: &[T], b: &[T]) -> Option<String> {
        let index = a.iter().zip(b).position(|(a, b)| a != b)?;
        Some(format!(
            "{what}[{index}] is {:x?}, not {:x?}",
            b[index], a[index]
        ))
    }
    let vectors = expected.vectors.iter().zip(&actual.vectors).enumerate();
    first("fault", &[&expected.fault], &[&actual.fault])
        .or_else(|| {
            first(
                "instructions",
                &[expected.instructions],
                &[actual.instructions],
            )
        })
        .or_else(|| first("mark", &expected.marks, &actual.marks))
        .or_else(|| first("scalar", &expected.scalars, &actual.scalars))
        .or_else(|| {
            vectors
                .into_iter()
                .find_map(|(index, (a, b))| first(&format!("result {index}"), a, b))
        })
        .or_else(|| {
            (0..2)
                .find_map(|index| first("buffer", &expected.buffers[index], &actual.buffers[index]))
        })
}
