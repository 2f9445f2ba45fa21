//! Compiled code must do what the interpreter does.

mod generator;
mod log;
mod operations;
mod programs;

use std::sync::Arc;

use fastrand::Rng;
use log::Log;

use super::{CodeCache, Frame, Jit, Resumption};
use crate::isa::{
    Destination, Instruction, Operand, Operation, OutputScale, Part, Rest, Source, Target, Type,
    Vector, VectorOp, WaveSize,
};
use crate::machine::memory::{DeviceMemory, LocalMemory, LocalSizes, Region, Window, host};
use crate::machine::{
    AccessKind, Fault, FaultKind, Grid, LaneFault, Reg, Vectors, Wave, Waves, all_lanes,
};
use crate::observe::check::{Checker, Checks, Reviewer, Verdict};
use crate::observe::{Interest, Observer};
use crate::step::{Step, Stop, Translated};
use crate::translate::{self, Translator, Variant};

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
        4 => {
            random.u64(..) & u64::from_le_bytes([(); 8].map(|()| u8::MAX * u8::from(random.bool())))
        }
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
#[derive(Debug, Default, PartialEq)]
struct State {
    fault: Option<(FaultKind, usize, Option<u64>)>,
    instructions: i64,
    /// Those of them that were interpreted.
    interpreted: u64,
    /// These two are of one wave after another.
    scalars: Vec<u32>,
    vectors: Vec<Vec<u32>>,
    buffers: [Vec<u64>; 2],
    shadow: Vec<u8>,
    /// LDS, then the stacks.
    local: Vec<u64>,
    events: Vec<String>,
}

struct Bench {
    waves: Waves,
    frame: Box<Frame>,
}

/// Who watches a program.
#[derive(Clone, Copy, PartialEq)]
enum Watch {
    Nobody,
    Checker,
    Log,
}

struct Code {
    code: translate::Code,
    cache: CodeCache,
    variant: Variant,
    watch: Watch,
    waves: usize,
    /// The vector registers that are read at the end.
    results: Vec<Reg>,
}

fn variant(wave_size: WaveSize) -> Variant {
    Variant {
        wave_size,
        interleaves: false,
        flushes: false,
    }
}

impl Code {
    /// For one wave that nobody watches. Instruction `n` is at address `4 * n`.
    fn new(
        operations: &[Operation],
        variant: Variant,
        results: Vec<Reg>,
        vectors: Vectors,
    ) -> Self {
        let code = translate::Code::new(
            Target::named("gfx1100"),
            0,
            &vec![0; 4 * operations.len() + 8],
        );
        let (translation, mut translator) = (code.translation(variant), Translator::new(variant));
        for (pc, &operation) in (0..).step_by(4).zip(operations) {
            let instruction = Instruction {
                mnemonic: "test",
                length: 4,
                operation,
            };
            translation.define(translator.instruction(pc, Ok(instruction)).0);
        }
        let pc = 4 * operations.len() as u64;
        let steps = [
            Step::on_registers(results.clone(), |_| {}),
            Step::Stop(Stop::End),
        ];
        translation.define(Translated {
            steps: steps.into(),
            pc,
            next: pc + 4,
        });
        let cache = CodeCache::new(Interest::default(), vectors);
        Self {
            code,
            cache,
            variant,
            watch: Watch::Nobody,
            waves: 1,
            results,
        }
    }

    fn watched_by(self, watch: Watch) -> Self {
        let interest = match watch {
            Watch::Nobody => Interest::default(),
            Watch::Checker => Checker::INTEREST,
            Watch::Log => Log::INTEREST,
        };
        Self {
            cache: CodeCache::new(interest, self.cache.vectors),
            watch,
            ..self
        }
    }

    fn jit(&self) -> Jit<'_> {
        Jit {
            code: self.code.translation(self.variant),
            cache: &self.cache,
        }
    }
}

/// Random programs are full of races, so only one in sixteen stops them.
struct Lenient;

impl Reviewer for Lenient {
    fn review(&self, finding: &Fault) -> Verdict {
        match finding.kind {
            FaultKind::Race(_) if !finding.site.pc.is_multiple_of(64) => Verdict::GoOn,
            _ => Verdict::Stop,
        }
    }
}

fn checker(grid: Grid) -> Checker {
    let checks = Checks {
        tracker: Arc::default(),
        reviewer: Arc::new(Lenient),
        lanes_are_threads: true,
        finds_nan: false,
        linger: Default::default(),
    };
    Checker::new(&checks, &checks.tracker.begin(0, grid), None)
}

fn wave_size(random: &mut Rng) -> WaveSize {
    random.choice([WaveSize::Wave32, WaveSize::Wave64]).unwrap()
}

/// Fills the registers. `shapes` decides which are uniform or ramps, so that states can share code.
fn scramble(wave: &mut Wave, mut shapes: Rng, random: &mut Rng, dword: fn(&mut Rng) -> u32) {
    wave.scalars.fill(0);
    wave.scalars[..SCALARS.into()].fill_with(|| dword(random));
    for reg in [Reg::EXEC, Reg::VCC] {
        wave.set_scalars(reg, 2, mask(random));
    }
    wave.set_scalar(Reg::SCC, random.bool().into());
    wave.set_scalar(Reg::MODE, random.u32(..16) << 4);
    for reg in Reg::V0.run(usize::from(VECTORS) + 4) {
        let stride = shapes
            .choice([1, 1, 1, 2, 3, 4, 8, 8, -1, -4, 1 << 20])
            .unwrap();
        let (first, row) = (dword(random), &mut wave.rows[reg.index()]);
        match shapes.u8(..7) {
            0 | 1 => row.fill_with(|| dword(random)),
            2 | 3 => row.fill(first),
            _ => *row = std::array::from_fn(|lane| first.wrapping_add_signed(stride * lane as i32)),
        }
    }
}

fn contents(window: &Window, workitem: usize) -> impl Iterator<Item = u64> {
    let addresses = (window.start..window.start + window.len).step_by(4);
    // SAFETY: the window holds the address, for each work-item that the memory was sized for.
    addresses.map(move |address| unsafe { host::load(window.host(address, workitem), 4) })
}

impl Bench {
    fn new() -> Self {
        Self {
            waves: Waves::default(),
            frame: Box::default(),
        }
    }

    /// Runs the waves one after another from barrier to barrier, so that both ways take one order.
    fn run_waves(
        &mut self,
        code: &Code,
        is_compiled: bool,
        budget: &mut i64,
    ) -> Result<(), Box<LaneFault>> {
        let (jit, frame, mut random) = (code.jit(), &mut *self.frame, Rng::with_seed(7));
        let mut live: Vec<_> = self
            .waves
            .as_mut()
            .iter_mut()
            .map(|wave| (wave, Resumption::default()))
            .collect();
        while !live.is_empty() {
            let mut stops = Vec::new();
            for (wave, resumption) in &mut live {
                let mut stop = Stop::Yield;
                while stop == Stop::Yield {
                    assert!(*budget > 0, "the program does not end");
                    if is_compiled
                        && !resumption.is_compiled()
                        && !frame.interpreter.observers.is_stepping(wave)
                    {
                        *resumption = jit.enter(wave);
                    }
                    stop = match resumption.is_compiled() {
                        // SAFETY: the wave has entered this code, and the frame has its stacks.
                        true => unsafe { jit.run(wave, resumption, frame, budget)? },
                        false => frame.interpreter.run(jit.code, wave, budget)?,
                    };
                    if stop != Stop::End && random.u8(..4) == 0 {
                        // SAFETY: the wave is in this code, if in any.
                        unsafe { jit.leave(wave, resumption) };
                    }
                }
                stops.push(stop);
            }
            let mut stops = stops.into_iter();
            live.retain(|_| stops.next() != Some(Stop::End));
            frame
                .interpreter
                .observers
                .tell(|observer| observer.barrier());
        }
        Ok(())
    }

    fn run(&mut self, code: &Code, is_compiled: bool) -> State {
        let mut random = Rng::with_seed(7);
        let mut buffer = || {
            (0..BUFFER_WORDS)
                .map(|_| random.u64(..) & 0x1ff_0000_01ff)
                .collect::<Vec<_>>()
        };
        let mut buffers = [buffer(), buffer()];
        // In checked code, the second buffer has a part that was never written.
        let mut shadow: Vec<_> = (0..8 * BUFFER_WORDS)
            .map(|byte| u8::from(!(1900..2100).contains(&byte)))
            .collect();
        let regions = std::array::from_fn(|index| Region {
            start: BUFFERS[index],
            len: 8 * BUFFER_WORDS as u64,
            host: buffers[index].as_mut_ptr().cast(),
            writable: true,
            coarse_grained: true,
            shadow: match code.watch == Watch::Checker && index == 1 {
                true => shadow.as_mut_ptr(),
                false => std::ptr::null_mut(),
            },
            is_all_valid: false,
            owner: None,
        });
        let (lanes, mut local) = (
            code.waves * code.variant.wave_size.lanes(),
            LocalMemory::default(),
        );
        local
            .resize(LocalSizes {
                lds: 4096,
                stack: 320,
                lanes,
            })
            .unwrap();
        let grid = Grid::new([lanes as u32, 1, 1], [lanes as u16, 1, 1]);
        self.frame.forget_code();
        let interpreter = &mut self.frame.interpreter;
        interpreter.memory.swap_local(&mut local);
        interpreter
            .memory
            .attach(&(Arc::new(Buffers(regions)) as _), &Arc::default());
        interpreter.observers.0 = Vec::from_iter(match code.watch {
            Watch::Nobody => None,
            Watch::Checker => Some(Box::new(checker(grid)) as Box<dyn Observer>),
            Watch::Log => Some(Box::<Log>::default() as _),
        });
        let placement = grid.placement(0);
        interpreter
            .observers
            .tell(|observer| observer.start_group(placement));

        let mut budget = MAX_INSTRUCTIONS;
        let fault = self.run_waves(code, is_compiled, &mut budget).err();
        let interpreter = &mut self.frame.interpreter;
        interpreter.memory.detach();
        let (fault, interpreted) = (
            fault.map(|fault| (fault.kind, fault.lane, fault.pc)),
            std::mem::take(&mut interpreter.executed),
        );
        match fault {
            // Compiled code goes on for a little after the events that show these.
            Some((FaultKind::Race(_), ..)) => {
                return State {
                    fault,
                    ..State::default()
                };
            }
            Some((FaultKind::NeverWritten(access), ..)) if access.kind == AccessKind::Atomic => {
                return State {
                    fault,
                    ..State::default()
                };
            }
            _ => {}
        }
        let local = &interpreter.memory.local;
        let stacks = (0..lanes).flat_map(|workitem| contents(&local.stack, workitem));
        let scalars = Reg::scalar(0)
            .run(SCALARS.into())
            .chain(Reg::VCC.run(2))
            .chain([Reg::SCC, Reg::EXEC]);
        let ended = self.waves.as_mut().iter().filter(|_| fault.is_none());
        let results = |wave: &Wave| -> Vec<_> {
            code.results
                .iter()
                .map(|&reg| wave.read(reg)[..wave.size()].to_vec())
                .collect()
        };
        State {
            instructions: MAX_INSTRUCTIONS - budget,
            interpreted,
            scalars: ended
                .clone()
                .flat_map(|wave| scalars.clone().map(|reg| wave.scalar(reg)))
                .collect(),
            vectors: ended.flat_map(results).collect(),
            buffers,
            shadow,
            local: contents(&local.lds, 0).chain(stacks).collect(),
            events: interpreter
                .observers
                .find::<Log>()
                .map_or(Vec::new(), |log| std::mem::take(&mut log.0)),
            fault,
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
        let size = code.variant.wave_size;
        self.waves.resize(code.waves).unwrap();
        [false, true].map(|is_compiled| {
            let mut random = Rng::with_seed(seed);
            for (number, wave) in self.waves.as_mut().iter_mut().enumerate() {
                (wave.pc, wave.all_lanes) = (0, all_lanes(size));
                wave.first_workitem = (size.lanes() * number) as u32;
                scramble(wave, Rng::with_seed(shapes), &mut random, dword);
            }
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
        .or_else(|| first("event", &expected.events, &actual.events))
        .or_else(|| first("events", &[expected.events.len()], &[actual.events.len()]))
        .or_else(|| first("shadow", &expected.shadow, &actual.shadow))
        .or_else(|| first("local memory", &expected.local, &actual.local))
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
