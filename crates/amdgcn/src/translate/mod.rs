//! Turns machine code into [`Step`]s, once.

mod control;
mod cross_lane;
mod memory;
mod permute;
mod scalar;
mod vector;

pub use scalar::ROUNDING_MODES;

use crate::gang::Slot;
use crate::isa::{self, Aperture, DecodeError, Operand, Operation, Target, WaveSize};
use crate::step::{Flow, Handler, Input, Step};
use crate::{FaultKind, PRIVATE_APERTURE, SHARED_APERTURE, check};

/// A block ends here if nothing else ends it.
const MAX_INSTRUCTIONS: u16 = 512;

/// What besides the code decides a translation.
#[derive(Clone, Copy)]
pub struct Variant {
    pub wave_size: WaveSize,
    pub check: bool,
    /// Whether the kernel starts with denormals flushed. Others never ask for that later.
    pub flushes: bool,
}

impl Variant {
    pub const COUNT: usize = 8;

    pub fn index(self) -> usize {
        let is_wave64 = self.wave_size == WaveSize::Wave64;
        usize::from(is_wave64) | usize::from(self.check) << 1 | usize::from(self.flushes) << 2
    }
}

/// Translates from `entry` on, past conditional branches and through unconditional ones. The last
/// step never gives [`Flow::Next`](crate::step::Flow::Next).
pub fn block<'a>(
    target: Target,
    variant: Variant,
    entry: u64,
    code_at: impl Fn(u64) -> Option<&'a [u8]>,
) -> Box<[Step]> {
    let mut block = Block {
        variant,
        steps: Vec::new(),
        pc: entry,
        next: Some(entry),
        executed: 0,
        scalar_temporaries: 0,
        vector_temporaries: 0,
        indexing: None,
        followed: vec![entry],
        branch_targets: Vec::new(),
        computed: Vec::new(),
        knows_active_lanes: false,
    };
    while let Some(pc) = block.next {
        let full = block.executed >= MAX_INSTRUCTIONS;
        let Some(code) = code_at(pc).filter(|_| !full || block.may_not_end()) else {
            block.leave(pc);
            break;
        };
        block.meet_branches(pc);
        block.pc = pc;
        block.executed += 1;
        if let Err(name) = block.instruction(isa::decode(target, variant.wave_size, code)) {
            block.fail(FaultKind::UnknownInstruction(name));
        }
    }
    block.steps.into()
}

struct Block {
    variant: Variant,
    steps: Vec<Step>,
    pc: u64,
    /// Where translation goes on, unless the block has ended.
    next: Option<u64>,
    executed: u16,
    scalar_temporaries: usize,
    vector_temporaries: usize,
    /// The mode of `s_set_gpr_idx_on`.
    indexing: Option<u8>,
    /// The targets of the unconditional branches that the block has taken in.
    followed: Vec<u64>,
    /// The targets of its conditional branches.
    branch_targets: Vec<u64>,
    /// The vector registers to which it last wrote a sum or a difference.
    computed: Vec<Slot>,
    /// Whether [`Gang::active`](crate::gang::Gang::active) is up to date at this point.
    knows_active_lanes: bool,
}

impl Block {
    fn may_not_end(&self) -> bool {
        self.indexing.is_some() && self.executed < 2 * MAX_INSTRUCTIONS
    }

    /// On failure, names the instruction.
    fn instruction(
        &mut self,
        decoded: Result<isa::Instruction, DecodeError>,
    ) -> Result<(), String> {
        let instruction = decoded.map_err(|error| match error {
            DecodeError::Truncated => "cut off by the end of the code".to_owned(),
            DecodeError::Unsupported { mnemonic, reason } => format!("{mnemonic} ({reason})"),
            DecodeError::Unknown { words } => {
                let words: Vec<_> = words.iter().map(|word| format!("{word:#010x}")).collect();
                words.join(" ")
            }
        })?;
        let next = self.pc + u64::from(instruction.length);
        self.next = Some(next);
        (self.scalar_temporaries, self.vector_temporaries) = (0, 0);
        let is_scalar = matches!(
            instruction.operation,
            Operation::Control(_) | Operation::Scalar(_) | Operation::ScalarLoad(_)
        );
        if !is_scalar {
            self.refresh();
        }
        if self.variant.check {
            let step = check::follow_values(&instruction.operation, self.mask_dwords() as u32);
            step.into_iter().for_each(|step| self.push(step));
        }
        match instruction.operation {
            // The waves of a work-group share a thread, so nothing needs ordering between them.
            Operation::Control(_) if instruction.mnemonic == "buffer_gl0_inv" => Some(()),
            Operation::Control(control) => self.control(control, next),
            Operation::Scalar(scalar) => self.scalar(scalar, next),
            Operation::ScalarLoad(load) => self.scalar_load(load),
            Operation::Vector(vector) => self.vector(vector),
            Operation::Pair(pair) => self.pair(pair),
            Operation::CrossLane(operation) => self.cross_lane(operation),
            Operation::Memory(memory) => self.memory(memory),
        }
        .ok_or_else(|| instruction.mnemonic.to_owned())
    }

    fn refresh(&mut self) {
        let run: Handler = |gang, _, _| {
            gang.refresh();
            Flow::Next
        };
        if !self.knows_active_lanes {
            self.push(Step::new(run, Slot::DISCARD, &[]));
            self.knows_active_lanes = true;
        }
    }

    fn push(&mut self, step: Step) {
        let exec = (Slot::EXEC, 2);
        self.knows_active_lanes &=
            !overlap((step.dst, 1), exec) && !overlap((step.mask_dst[0], 1), exec);
        let (pc, executed) = (self.pc, self.executed);
        self.steps.push(Step {
            pc,
            executed,
            ..step
        });
    }

    fn end_with(&mut self, step: Step) {
        self.push(step);
        self.next = None;
    }

    fn fail(&mut self, kind: FaultKind) {
        self.end_with(Step::failing(kind));
    }

    /// A pair of registers that is free until the next instruction.
    fn scalar_temporary(&mut self) -> Slot {
        self.scalar_temporaries += 2;
        Slot::SCALAR_TEMPORARIES.plus(self.scalar_temporaries - 2)
    }

    fn vector_temporary(&mut self) -> Slot {
        self.vector_temporaries += 2;
        Slot::VECTOR_TEMPORARIES.plus(self.vector_temporaries - 2)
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
            Operand::Scc => return Slot::SCC.into(),
            Operand::VccZero => Slot::VCC,
            Operand::ExecZero => Slot::EXEC,
        };
        let is_zero = self.scalar_temporary();
        self.push(Step::on_each_wave(move |gang| {
            let has_bits = gang.waves_with_bits(tested, true) & gang.waves.active != 0;
            gang.set_scalar_pair(is_zero, (!has_bits).into());
        }));
        is_zero.into()
    }

    /// The registers that a lane mask takes.
    fn mask_dwords(&self) -> usize {
        self.variant.wave_size.lanes() / 32
    }
}

/// The slot that an operand is written to.
pub fn destination(operand: Operand) -> Slot {
    match operand {
        Operand::Sgpr(number) => Slot::scalar(number),
        Operand::Vgpr(number) => Slot::vector(number),
        _ => Slot::DISCARD,
    }
}

/// The slot of an operand that is a register or absent.
pub fn register(operand: Operand) -> Slot {
    match destination(operand) {
        Slot::DISCARD => Slot::ZERO,
        slot => slot,
    }
}

/// Whether two runs of registers, each a slot and a length, share one.
fn overlap(a: (Slot, usize), b: (Slot, usize)) -> bool {
    a.0 < b.0.plus(b.1) && b.0 < a.0.plus(a.1)
}
