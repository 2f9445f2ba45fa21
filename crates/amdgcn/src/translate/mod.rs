//! Turns machine code into [`Step`]s, once.

mod code;
mod control;
mod cross_lane;
mod memory;
mod scalar;
mod stretch;
mod vector;

pub use code::{Code, Translation};
pub use scalar::ROUNDING_MODES;
pub use stretch::{Ending, Stretch};

use crate::isa::{self, Aperture, DecodeError, Operand, Operation, WaveSize};
use crate::machine::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::machine::{FaultKind, LaneFault, Reg};
use crate::step::{Input, Step, Stop, Translated, matrix};

/// What besides the code decides a translation.
#[derive(Clone, Copy)]
pub struct Variant {
    pub wave_size: WaveSize,
    /// Whether a wave gives way whenever it waits for a load, as it does on a card.
    pub interleaves: bool,
    /// Whether the kernel starts with denormals flushed. Others never ask for that later.
    pub flushes: bool,
}

impl Variant {
    pub const COUNT: usize = 8;

    pub fn index(self) -> usize {
        let is_wave64 = self.wave_size == WaveSize::Wave64;
        usize::from(is_wave64) | usize::from(self.interleaves) << 1 | usize::from(self.flushes) << 2
    }
}

/// Translates instructions that follow each other.
pub struct Translator {
    variant: Variant,
    steps: Vec<Step>,
    /// Whether the next instruction can be reached from the current one, other than by a jump.
    goes_on: bool,
    scalar_temporaries: usize,
    vector_temporaries: usize,
    /// Whether the current instruction is an [`Operation::Uniform`], whose steps are all scalar.
    is_uniform: bool,
    /// The mode of `s_set_gpr_idx_on`.
    indexing: Option<u8>,
    /// The vector registers that last got a sum or a difference.
    computed: Vec<Reg>,
}

impl Translator {
    pub fn new(variant: Variant) -> Self {
        Self {
            variant,
            steps: Vec::new(),
            goes_on: true,
            scalar_temporaries: 0,
            vector_temporaries: 0,
            is_uniform: false,
            indexing: None,
            computed: Vec::new(),
        }
    }

    /// The instruction's steps, and whether execution can go on to the next.
    pub fn instruction(
        &mut self,
        pc: u64,
        decoded: Result<isa::Instruction, DecodeError>,
    ) -> (Translated, bool) {
        let next = pc + decoded.as_ref().map_or(4, |decoded| decoded.length.into());
        if let Err(name) = self.translate(decoded, next) {
            self.steps.clear();
            self.fail(FaultKind::UnknownInstruction(name));
        }
        let steps = self.steps.drain(..).collect();
        (Translated { steps, pc, next }, self.goes_on)
    }

    /// On failure, names the instruction.
    fn translate(
        &mut self,
        decoded: Result<isa::Instruction, DecodeError>,
        next: u64,
    ) -> Result<(), String> {
        let instruction = decoded.map_err(|error| match error {
            DecodeError::Truncated => "cut off by the end of the code".to_owned(),
            DecodeError::Unsupported { mnemonic, reason } => format!("{mnemonic} ({reason})"),
            DecodeError::Unknown { words } => {
                let words: Vec<_> = words.iter().map(|word| format!("{word:#010x}")).collect();
                words.join(" ")
            }
        })?;
        (self.scalar_temporaries, self.vector_temporaries) = (0, 0);
        self.is_uniform = matches!(instruction.operation, Operation::Uniform(_));
        match instruction.operation {
            Operation::Control(control) => self.control(control, next),
            Operation::Scalar(scalar) => self.scalar(scalar, next),
            Operation::ScalarLoad(load) => self.scalar_load(load),
            Operation::Vector(vector) => self.vector(vector),
            Operation::Uniform(vector) => self.unindexed(vector),
            Operation::Matrix(operation) => {
                let src = operation.src.map(|operand| self.input(operand));
                self.push(matrix::step(operation, destination(operation.dst), src));
                Some(())
            }
            Operation::Pair(pair) => self.pair(pair),
            Operation::CrossLane(operation) => self.cross_lane(operation),
            Operation::Memory(memory) => self.memory(memory),
        }
        .ok_or_else(|| instruction.mnemonic.to_owned())
    }

    fn push(&mut self, step: Step) {
        if let Step::VectorAccess(access) = &step
            && let Some(first) = access.direction.result()
        {
            let is_loaded = |reg: &Reg| first.run(access.dwords()).any(|loaded| loaded == *reg);
            self.computed.retain(|reg| !is_loaded(reg));
        }
        self.steps.push(step);
    }

    fn end_with(&mut self, step: Step) {
        self.push(step);
        self.goes_on = false;
    }

    fn fail(&mut self, kind: FaultKind) {
        self.push(Step::routine(move |wave, _| {
            Err(LaneFault::of_wave(kind.clone(), wave))
        }));
        self.end_with(Step::Stop(Stop::End));
    }

    /// A pair of registers that is free until the next instruction.
    fn scalar_temporary(&mut self) -> Reg {
        self.scalar_temporaries += 2;
        Reg::SCALAR_TEMPORARIES.plus(self.scalar_temporaries - 2)
    }

    fn vector_temporary(&mut self) -> Reg {
        self.vector_temporaries += 2;
        Reg::VECTOR_TEMPORARIES.plus(self.vector_temporaries - 2)
    }

    fn input(&mut self, operand: Operand) -> Input {
        const LIMIT: u64 = u32::MAX as u64;
        let tested = match operand {
            Operand::None => return Input::ZERO,
            Operand::Sgpr(_) | Operand::Vgpr(_) => return destination(operand).into(),
            Operand::Constant(bits) => return Input::constant(bits),
            Operand::Aperture(aperture) => {
                return Input::constant(match aperture {
                    Aperture::SharedBase => SHARED_APERTURE,
                    Aperture::SharedLimit => SHARED_APERTURE + LIMIT,
                    Aperture::PrivateBase => PRIVATE_APERTURE,
                    Aperture::PrivateLimit => PRIVATE_APERTURE + LIMIT,
                });
            }
            Operand::Scc => return Reg::SCC.into(),
            Operand::VccZero => Reg::VCC,
            Operand::ExecZero => Reg::EXEC,
        };
        let is_zero = self.scalar_temporary();
        self.push(Step::on_registers([], move |wave| {
            wave.set_scalars(is_zero, 2, (wave.mask(tested) == 0).into());
        }));
        is_zero.into()
    }

    /// The registers that a lane mask takes.
    fn mask_dwords(&self) -> usize {
        self.variant.wave_size.lanes() / 32
    }
}

/// The reg that an operand is written to.
fn destination(operand: Operand) -> Reg {
    match operand {
        Operand::Sgpr(number) => Reg::scalar(number),
        Operand::Vgpr(number) => Reg::vector(number),
        _ => Reg::DISCARD,
    }
}

/// The reg of an operand that is a register or absent.
fn register(operand: Operand) -> Reg {
    match destination(operand) {
        Reg::DISCARD => Reg::ZERO,
        reg => reg,
    }
}

/// Whether two runs of registers, each a reg and a length, share one.
fn overlap(a: (Reg, usize), b: (Reg, usize)) -> bool {
    a.0 < b.0.plus(b.1) && b.0 < a.0.plus(a.1)
}
