//! Follows values that were loaded from never-written or stale memory, and reports those that get used.
//!
//! Loading such memory is no error: structures are copied with their unused parts, bit-fields are set
//! by reading their neighbours, and compilers load ahead of a condition. So the loaded register is
//! *tainted*. A report comes when the value decides which lanes run or where the wave goes, forms an
//! address, or is stored as a result. A plain copy takes its state along to the other memory.

use std::sync::Arc;

use super::dataflow::{self, Effect};
use super::shadow::Shadow;
use crate::machine::memory::Window;
use crate::machine::{Access, AccessKind, Bits, FaultKind, LaneFault, MAX_LANES, Reg, Wave};
use crate::step::alu::{Computation, Formula, Width};
use crate::step::{Step, Usage};

const DWORD: u64 = u32::MAX as u64;

/// A load that met bytes which are not valid.
pub struct InvalidLoad {
    pc: u64,
    size: u32,
    addresses: [u64; MAX_LANES],
    /// For each dword, the lanes in which none of its bytes was written, or any is stale.
    invalid: [u64; 16],
    /// For each dword, those of them in which it is the latter.
    stale: [u64; 16],
}

impl InvalidLoad {
    pub fn new(pc: u64, size: u32) -> Box<Self> {
        Box::new(Self {
            pc,
            size,
            addresses: [0; MAX_LANES],
            invalid: [0; 16],
            stale: [0; 16],
        })
    }

    /// Those of `lanes` in which it loaded nothing but stale values. A wide load of which only a part is
    /// stale copies a structure, whose other members may be all that matters.
    fn wholly_stale(&self, lanes: u64) -> u64 {
        let quadwords = self.stale[..self.size.div_ceil(4) as usize].chunks(2);
        quadwords.fold(lanes, |lanes, dwords| {
            lanes & dwords.iter().fold(0, |any, dword| any | dword)
        })
    }

    /// Adds a lane that read `address`, in a window that has a shadow.
    pub fn note(&mut self, window: &Window, address: u64, lane: usize) {
        for dword in 0..self.size.div_ceil(4) as usize {
            let shadow = Shadow::of(window, address, self.size).map(|shadow| shadow.dword(dword));
            let is_stale = shadow.is_some_and(Shadow::is_any_stale);
            self.stale[dword] |= u64::from(is_stale) << lane;
            self.invalid[dword] |=
                u64::from(is_stale || !shadow.is_none_or(Shadow::is_any_valid)) << lane;
        }
        self.addresses[lane] = address;
    }
}

#[derive(Clone)]
struct Taint {
    reg: Reg,
    /// The lanes of a vector register, or the bits of a scalar one.
    parts: u64,
    effect: Effect,
    load: Arc<InvalidLoad>,
    dword: usize,
}

impl Taint {
    /// `lanes` are those in which it is used.
    fn report(&self, lanes: u64) -> Box<LaneFault> {
        let InvalidLoad {
            pc,
            size,
            addresses,
            invalid,
            stale,
        } = &*self.load;
        let lane = Bits(invalid[self.dword] & lanes)
            .chain(Bits(invalid[self.dword]))
            .next()
            .unwrap_or(0);
        // Name the run of such dwords around this one, not all that was loaded with it.
        let is_invalid = |lanes: &&u64| *lanes >> lane & 1 != 0;
        let before = invalid[..self.dword]
            .iter()
            .rev()
            .take_while(is_invalid)
            .count();
        let after = invalid[self.dword..].iter().take_while(is_invalid).count();
        let access = Access {
            address: addresses[lane] + 4 * (self.dword - before) as u64,
            size: (4 * (before + after) as u32).min(*size),
            kind: AccessKind::Read,
        };
        let is_stale = stale[self.dword] >> lane & 1 != 0;
        LaneFault::new(
            if is_stale {
                FaultKind::Stale(access)
            } else {
                FaultKind::NeverWritten(access)
            },
            lane,
        )
        .at(*pc)
    }

    /// The lanes that see it, as an operand of a vector instruction.
    fn lanes(&self) -> u64 {
        if self.reg.is_vector() {
            self.parts
        } else {
            u64::MAX
        }
    }

    fn to(&self, reg: Reg, parts: u64, effect: Effect) -> Self {
        let effect = if effect == Effect::Copies {
            self.effect
        } else {
            effect
        };
        Self {
            reg,
            parts,
            effect,
            ..self.clone()
        }
    }

    /// Itself in the scalar registers from `first` on, with these bits.
    fn to_scalars(&self, first: Reg, bits: u64, effect: Effect) -> [Self; 2] {
        [
            self.to(first, bits & DWORD, effect),
            self.to(first.plus(1), bits >> 32, effect),
        ]
    }

    /// Its bits within the pair of scalar registers from `first` on.
    fn bits_in(&self, first: Reg) -> u64 {
        match self.reg.index().wrapping_sub(first.index()) {
            half @ 0..2 if !self.reg.is_vector() => self.parts << (32 * half),
            _ => 0,
        }
    }
}

/// The tainted registers of each wave. Correct programs have few or none.
#[derive(Default)]
pub struct Taints {
    waves: Vec<Vec<Taint>>,
    /// For each dword of the store that is about to run, the lanes that only copy a tainted value.
    copied: [u64; 4],
}

impl Taints {
    pub fn clear(&mut self) {
        self.waves.clear();
    }

    #[inline(always)]
    pub fn any_in(&self, wave: &Wave) -> bool {
        self.waves
            .get(wave.number())
            .is_some_and(|taints| !taints.is_empty())
            || self.copied != [0; 4]
    }

    /// Takes what [`follow`](Self::follow) found of a lane's store.
    pub fn copied_dwords(&mut self, lane: usize) -> Bits {
        let take = |(dword, lanes): (usize, &mut u64)| {
            (std::mem::replace(lanes, *lanes & !(1 << lane)) >> lane & 1) << dword
        };
        Bits(self.copied.iter_mut().enumerate().map(take).sum())
    }

    pub fn load(&mut self, wave: &Wave, dst: Reg, load: &Arc<InvalidLoad>) {
        self.waves
            .resize_with(self.waves.len().max(wave.number() + 1), Vec::new);
        // Temporaries hold parts of registers, which are not followed.
        let dwords = load
            .invalid
            .iter()
            .enumerate()
            .filter(|&(_, &lanes)| lanes != 0 && dst.is_lasting());
        self.waves[wave.number()].extend(dwords.map(|(dword, &lanes)| Taint {
            reg: dst.plus(dword),
            parts: if dst.is_vector() { lanes } else { DWORD },
            effect: Effect::Copies,
            load: Arc::clone(load),
            dword,
        }));
    }

    /// Moves the taints as the step will move the values. Returns the first use that it makes of one.
    pub fn follow(
        &mut self,
        step: &Step,
        ends_instruction: bool,
        wave: &Wave,
    ) -> Option<Box<LaneFault>> {
        self.copied = [0; 4];
        let taints = self
            .waves
            .get_mut(wave.number())
            .filter(|taints| !taints.is_empty())?;
        let usage = Usage::of(step, wave.size() / 32);
        let active = match step {
            Step::Vector(_) | Step::VectorAccess(_) | Step::BufferAddress(_) => wave.exec(),
            _ => wave.all_lanes,
        };
        let mut made = match step {
            Step::Scalar(computation) => through_scalar(computation, &usage, taints, wave),
            Step::Vector(computation) => through_vector(computation, &usage, taints, wave),
            _ => Vec::new(),
        };
        let in_exec = |taint: &Taint| {
            Some(taint.bits_in(Reg::EXEC) & wave.all_lanes).filter(|&lanes| lanes != 0)
        };
        let mut used = made
            .iter()
            .find_map(|taint| Some(taint.report(in_exec(taint)?)));
        for taint in taints.iter().filter(|taint| taint.lanes() & active != 0) {
            let lanes = taint.lanes() & active;
            let stored = usage.stored.iter().position(|&reg| reg == taint.reg);
            let stale = taint.load.stale[taint.dword] & lanes;
            let is_used = match (step, stored) {
                (Step::Branch { .. } | Step::Jump { .. }, _) => usage.controls.contains(&taint.reg),
                (Step::VectorAccess(access), Some(_))
                    if access.direction.kind() == AccessKind::Atomic =>
                {
                    taint.effect != Effect::Merges
                }
                (_, Some(_))
                    if taint.effect == Effect::Computes
                        || taint.effect == Effect::Copies
                            && taint.load.wholly_stale(stale) != 0 =>
                {
                    true
                }
                (_, Some(dword)) if taint.effect == Effect::Copies => {
                    self.copied[dword % 4] |= lanes & !stale;
                    false
                }
                _ => false,
            };
            if is_used || usage.addresses.contains(&taint.reg) {
                used.get_or_insert_with(|| taint.report(lanes));
            }
        }
        for taint in taints.iter_mut() {
            // Values are not followed between lanes or through routines, so whatever those may write is cleared.
            let may_be_written = match (step, taint.reg.is_vector()) {
                (Step::Routine(_), false) | (Step::MoveRelative(_), true) => true,
                (Step::Routine(routine), true) => routine.touches.contains(&taint.reg),
                _ => usage.alters.contains(&taint.reg),
            };
            if may_be_written || usage.writes().any(|reg| reg == taint.reg) {
                taint.parts &= if taint.reg.is_vector() { !active } else { 0 };
            }
        }
        // One taint for each part of a register keeps the list short.
        made.sort_by_key(|taint| taint.effect != Effect::Computes);
        for mut taint in made
            .into_iter()
            .filter(|taint| taint.bits_in(Reg::EXEC) == 0)
        {
            let known = taints.iter().filter(|known| known.reg == taint.reg);
            taint.parts = known.fold(taint.parts, |parts, known| parts & !known.parts);
            taints.push(taint);
        }
        // After a report, the same values would only give more of it.
        taints.retain(|taint| {
            taint.parts != 0 && (taint.reg.is_lasting() || !ends_instruction) && used.is_none()
        });
        used
    }
}

/// The taints of a scalar operation's results. Lane masks are built with these, so they go bit by bit.
fn through_scalar(
    computation: &Computation,
    usage: &Usage,
    taints: &[Taint],
    wave: &Wave,
) -> Vec<Taint> {
    let is_read = |taint: &&Taint| usage.reads().any(|reg| reg == taint.reg);
    let Some(source) = taints.iter().find(is_read) else {
        return Vec::new();
    };
    let operand = |index: usize| {
        let (input, width) = (computation.inputs[index], computation.op.sources[index]);
        let unknown = taints
            .iter()
            .fold(0, |bits, taint| bits | taint.bits_in(input.reg));
        match width {
            Width::Absent => (0, 0),
            Width::Bit => (
                u64::from(input.scalar_pair(wave) != 0).wrapping_neg(),
                u64::from(unknown & DWORD != 0).wrapping_neg(),
            ),
            Width::Pair => (input.scalar_pair(wave), unknown),
            Width::Word | Width::Dword => (input.scalar_pair(wave), unknown & DWORD),
        }
    };
    let operands: [_; 4] = std::array::from_fn(operand);
    // Tries the unknown bits of each operand all clear and all set. That is exact for logic and selection.
    let outcome = |choice: usize| {
        let operand = |index: usize| match (operands[index], choice >> index & 1) {
            ((value, unknown), 0) => value & !unknown,
            ((value, unknown), _) => value | unknown,
        };
        (computation.op.apply)(std::array::from_fn(operand))
    };
    let (first, effect) = (
        outcome(0),
        dataflow::effect(computation.formula, 0).unwrap_or(Effect::Merges),
    );
    let (mut bits, mut flag) = (0, false);
    for other in (1..16).map(outcome) {
        (bits, flag) = (
            bits | first.value ^ other.value,
            flag | (first.flag != other.flag),
        );
    }
    // With floats, two tries prove nothing.
    if let Formula::Vector(_) = computation.formula {
        (bits, flag) = (DWORD, true);
    }
    // A flag that may be either makes a choice.
    let is_chosen = computation
        .op
        .sources
        .iter()
        .zip(operands)
        .any(|(width, operand)| *width == Width::Bit && operand.1 != 0);
    let effect = if is_chosen { Effect::Computes } else { effect };
    let results = source
        .to_scalars(computation.dst, bits, effect)
        .into_iter()
        .take(usage.results.len());
    results
        .chain(
            (flag && computation.op.has_flag)
                .then(|| source.to(computation.flag, 1, Effect::Computes)),
        )
        .collect()
}

fn through_vector(
    computation: &Computation,
    usage: &Usage,
    taints: &[Taint],
    wave: &Wave,
) -> Vec<Taint> {
    let (mut made, active) = (Vec::new(), wave.exec());
    let masks = computation
        .inputs
        .iter()
        .zip(computation.op.sources)
        .filter(|(_, width)| *width == Width::Bit);
    let masks: Vec<_> = masks.map(|(input, _)| input.reg).collect();
    for taint in taints {
        let by_mask = masks
            .iter()
            .fold(0, |lanes, &mask| lanes | taint.bits_in(mask) & active);
        made.extend(
            usage
                .results
                .iter()
                .map(|&reg| taint.to(reg, by_mask, Effect::Computes)),
        );
        for edge in dataflow::edges(computation, usage, taint.reg, wave) {
            let lanes = taint.lanes() & active & edge.lanes;
            match edge.to {
                Some(reg) => made.push(taint.to(reg, lanes, edge.effect)),
                None => made.extend(taint.to_scalars(computation.flag, lanes, Effect::Computes)),
            }
        }
    }
    made.retain(|taint| taint.parts != 0);
    made
}
