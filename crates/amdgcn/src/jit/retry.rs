//! The loops with which compilers make an atomic operation of a compare-and-swap.
//!
//! When a wave's lanes share an address, each round of such a loop lets only one of them succeed. Here a lane
//! that would fail makes its next attempt at once, so the loop ends after one round.

use std::hint::select_unpredictable;

use rustc_hash::FxHashMap;

use crate::isa::{
    AtomicOp, Binary, Condition, Logic, Predicate, ScalarBinary, ScalarOp, Type, Unary, VectorOp,
};
use crate::machine::memory::AddressSpace;
use crate::machine::{MAX_LANES, Reg, Wave};
use crate::step::access::update::{Updated, read_values, write_values};
use crate::step::access::{Direction, VectorAccess};
use crate::step::alu::{Computation, Formula, Width};
use crate::step::{Input, Step};
use crate::translate::Translation;

/// More instructions than any such loop has.
const MAX_LENGTH: usize = 16;

/// What a register holds when the swap is tried again.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// What this one held at the last attempt.
    Earlier(Reg),
    /// A dword of what that attempt found.
    Found(usize),
    /// A dword of what has been computed from it.
    Computed(usize),
}

pub struct RetryLoop {
    swap: VectorAccess,
    dst: Reg,
    /// The registers with the value to store, and with the one that is expected.
    data: [Reg; 2],
    /// Makes the former of what was found, which is its source number `found`.
    operation: Computation,
    found: usize,
}

/// The steps from an instruction's end to its start again, if one branch on EXEC leads there.
fn round<'a>(code: Translation<'a>, pc: u64) -> Option<Vec<&'a Step>> {
    let (mut steps, mut next) = (Vec::new(), code.instruction(pc)?.next);
    for _ in 0..MAX_LENGTH {
        let instruction = code.instruction(next)?;
        steps.extend(
            instruction
                .steps
                .iter()
                .filter(|step| !matches!(step, Step::Fence(_))),
        );
        next = match instruction.steps.last() {
            Some(&Step::Branch { target, .. }) => target,
            _ => instruction.next,
        };
        if next == pc {
            return Some(steps);
        }
    }
    None
}

fn as_logic(step: &Step) -> Option<(Logic, Reg, [Input; 2])> {
    let Step::Scalar(Computation {
        formula,
        dst,
        inputs,
        ..
    }) = *step
    else {
        return None;
    };
    let Formula::Scalar(ScalarOp::Binary(ScalarBinary::Logic(logic), _)) = formula else {
        return None;
    };
    Some((logic, dst, [inputs[0], inputs[1]]))
}

/// Whether all that the steps do to scalars is to make a comparison, and to let the lanes go in which it holds.
fn leaves_on_comparison(steps: &[&Step]) -> bool {
    let writes_scalar =
        |step: &&&Step| !matches!(step, Step::Vector(vector) if !vector.op.has_flag);
    let control: Vec<_> = steps.iter().filter(writes_scalar).collect();
    let [
        Step::Vector(compare),
        gather,
        narrow,
        Step::Branch { condition, .. },
    ] = control[..]
    else {
        return false;
    };
    let (Some((Logic::Or, done, gathered)), Some((Logic::AndNot, Reg::EXEC, narrowed))) =
        (as_logic(gather), as_logic(narrow))
    else {
        return false;
    };
    let distinct = [Reg::EXEC, done, compare.flag];
    [done, compare.flag]
        .iter()
        .all(|&reg| gathered.contains(&reg.into()))
        && (0..3).all(|at| distinct[at] != distinct[(at + 1) % 3])
        && narrowed == [Reg::EXEC.into(), done.into()]
        && *condition == Condition::ExecNonZero
}

impl RetryLoop {
    /// The loop around the instruction at `pc`, if that is the swap of one with a single operation.
    pub fn find(code: Translation, pc: u64) -> Option<Self> {
        let [Step::VectorAccess(swap)] = code.instruction(pc)?.steps[..] else {
            return None;
        };
        let Direction::Atomic {
            op: AtomicOp::CompareSwap,
            update,
            data,
            ..
        } = swap.direction
        else {
            return None;
        };
        let (dst, dwords) = (
            swap.direction.result().filter(|_| !update.is_float[0])?,
            swap.dwords(),
        );
        let steps = round(code, pc).filter(|steps| leaves_on_comparison(steps))?;
        let mut contents: FxHashMap<_, _> =
            dst.run(dwords).zip((0..).map(Content::Found)).collect();
        let holds = |contents: &FxHashMap<Reg, Content>,
                     input: Input,
                     wanted: &dyn Fn(usize) -> Content| {
            let content = |reg: Reg| contents.get(&reg).copied().unwrap_or(Content::Earlier(reg));
            input.constant == 0
                && (0..dwords).all(|dword| content(input.reg.plus(dword)) == wanted(dword))
        };
        let (mut operation, mut has_branched) = (None, false);
        for step in &steps {
            has_branched |= matches!(step, Step::Branch { .. });
            // The masks change from round to round too.
            if let Step::Scalar(Computation { dst: mask, .. })
            | Step::Vector(Computation { flag: mask, .. }) = step
            {
                contents.extend(
                    mask.run(code.variant.wave_size.lanes() / 32)
                        .map(|reg| (reg, Content::Earlier(reg))),
                );
            }
            let Step::Vector(vector) = step else { continue };
            let [a, b, ..] = vector.inputs;
            match vector.formula {
                Formula::Vector(VectorOp::Unary(Unary::Move, _))
                    if a.constant == 0 && a.reg.is_vector() =>
                {
                    let content =
                        |reg: Reg| contents.get(&reg).copied().unwrap_or(Content::Earlier(reg));
                    let moved: Vec<_> = a.reg.run(vector.op.result.dwords()).map(content).collect();
                    contents.extend(vector.dst.run(2).zip(moved));
                }
                Formula::Vector(VectorOp::Compare(Predicate::Eq, ty))
                    if !ty.is_float() && ty.bits() as usize == 32 * dwords =>
                {
                    let expected = |dword| Content::Earlier(data[1].plus(dword));
                    let succeeded = |a, b| {
                        holds(&contents, a, &Content::Found) && holds(&contents, b, &expected)
                    };
                    (succeeded(a, b) || succeeded(b, a)).then_some(())?;
                }
                _ if has_branched
                    && operation.is_none()
                    && !vector.op.has_flag
                    && vector.op.result.dwords() == dwords =>
                {
                    let takes_found = |&source: &usize| {
                        vector.op.sources[source].dwords() == dwords
                            && holds(&contents, vector.inputs[source], &Content::Found)
                    };
                    operation = Some((*vector, (0..4).find(takes_found)?));
                    contents.extend(vector.dst.run(dwords).zip((0..).map(Content::Computed)));
                }
                _ => return None,
            }
        }
        let (operation, found) = operation?;
        let is_steady = |reg: Reg| !contents.contains_key(&reg);
        let has_steady_source = |source: usize| {
            let (input, width) = (operation.inputs[source], operation.op.sources[source]);
            source == found || width != Width::Bit && input.reg.run(width.dwords()).all(is_steady)
        };
        let is_operand = |reg: Reg| {
            [dst, data[0], data[1]]
                .iter()
                .any(|first| first.run(dwords).any(|own| own == reg))
        };
        let is_retry = (0..4).all(has_steady_source)
            && [swap.pointer.low, swap.pointer.high, swap.pointer.base.reg]
                .into_iter()
                .all(is_steady)
            && holds(&contents, data[0].into(), &Content::Computed)
            && holds(&contents, data[1].into(), &Content::Found)
            && contents
                .keys()
                .all(|&reg| is_operand(reg) || !(reg.is_vector() && reg.is_lasting()));
        is_retry.then_some(Self {
            swap,
            dst,
            data,
            operation,
            found,
        })
    }

    /// Whether the operation reads a register, which must then be in its row as the swap's own are.
    pub fn reads(&self, reg: Reg) -> bool {
        let mut sources = self.operation.inputs.iter().zip(self.operation.op.sources);
        sources.any(|(input, width)| input.reg.run(width.dwords()).any(|source| source == reg))
    }

    /// Makes the swap succeed in every lane. Says whether the wave polled and found nothing new, or
    /// else has done nothing.
    #[target_feature(enable = "avx2,bmi2")]
    pub fn run(&self, pc: u64, wave: &mut Wave, memory: &mut AddressSpace) -> Option<bool> {
        let (
            Self {
                swap, operation, ..
            },
            dwords,
        ) = (self, self.swap.dwords());
        let ([first, expected, addends], updated) =
            (&mut [[0; MAX_LANES]; 3], &mut Updated::default());
        read_values(wave, self.data[0].into(), dwords, first);
        read_values(wave, self.data[1].into(), dwords, expected);
        read_values(
            wave,
            operation.inputs[usize::from(self.found == 0)],
            dwords,
            addends,
        );
        macro_rules! update {
            (|$lane:ident, $old:ident| $retried:expr) => {
                swap.update_lanes(pc, wave, memory, updated, |$lane, $old| {
                    select_unpredictable($old == expected[$lane], first[$lane], $retried)
                })
            };
        }
        let single = |bits: u64| f32::from_bits(bits as u32);
        let is_waiting = match operation.formula {
            Formula::Vector(VectorOp::Binary(Binary::Add, Type::F64)) => {
                update!(|lane, old| (f64::from_bits(old) + f64::from_bits(addends[lane])).to_bits())
            }
            Formula::Vector(VectorOp::Binary(Binary::Add, Type::F32)) => {
                update!(|lane, old| (single(old) + single(addends[lane])).to_bits().into())
            }
            _ => update!(|lane, old| {
                let mut sources = operation.operands_in(wave, lane);
                sources[self.found] = old;
                (operation.op.apply)(sources).value
            }),
        }?;
        let Updated { old, new } = &*updated;
        for (first, values) in [(self.data[0], new), (self.data[1], old), (self.dst, old)] {
            write_values(wave, first, dwords, values);
        }
        Some(is_waiting)
    }
}
