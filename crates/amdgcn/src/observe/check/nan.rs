//! Finds where the first NaN or infinity that reaches shared memory was made.
//!
//! Division, roots and the maths library make them in passing and then discard them. So one is followed
//! through registers and the stack, and reported only when it is stored.
//!
//! The maths library also selects constants for its special cases. Selecting a constant NaN counts as
//! making one. An infinity does only in place of one that was made, since programs select their own.

use rustc_hash::FxHashMap;

use super::dataflow;
use crate::isa::{Type, Unary, VectorOp};
use crate::machine::memory::PRIVATE_APERTURE;
use crate::machine::{Bits, FaultKind, LaneFault, Reg, Wave};
use crate::step::access::{Direction, VectorAccess};
use crate::step::alu::{Computation, Formula, Width};
use crate::step::{Step, Usage};

/// Where a value is: a work-item's register, or an offset in its stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Home {
    Register(Reg),
    Stack(u32),
}

impl Home {
    /// A scalar register counts as the first lane's.
    fn in_lane(reg: Reg, wave: &Wave, lane: usize) -> (usize, Self) {
        let lane = if reg.is_vector() { lane } else { 0 };
        (wave.first_workitem as usize + lane, Self::Register(reg))
    }
}

#[derive(Clone, Copy)]
struct Birth {
    /// `None` for a constant that has yet to be selected.
    pc: Option<u64>,
    /// Whether the dword is the upper half of an f64, and not an f32.
    is_double: bool,
}

/// By work-item, the dwords that hold the exponent of such a value.
#[derive(Default)]
pub struct NonFinite(FxHashMap<(usize, Home), Birth>);

/// `None` for a finite value, and else whether it is a NaN.
fn classify(dword: u32, is_double: bool) -> Option<bool> {
    let exponent = if is_double { 0x7ff0_0000 } else { 0x7f80_0000 };
    (dword & exponent == exponent).then_some(dword << 1 != exponent << 1)
}

/// The default NaN of f32, or the upper half of f64's, as a constant. With its sign set, f32's is a likely integer.
fn constant_nan(dword: u32) -> Option<Birth> {
    let is_double = dword << 1 == 0x7ff8_0000 << 1;
    (is_double || dword == 0x7fc0_0000).then_some(Birth {
        pc: None,
        is_double,
    })
}

impl NonFinite {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Returns a fault if the step stores one.
    pub fn follow(&mut self, pc: u64, step: &Step, wave: &Wave) -> Option<Box<LaneFault>> {
        match step {
            Step::Vector(computation) | Step::Scalar(computation) => {
                self.compute(pc, step, computation, wave)
            }
            Step::ScalarLoad(load) if !self.0.is_empty() => {
                for reg in load.dst.run(load.dwords) {
                    self.set(Home::in_lane(reg, wave, 0), None);
                }
            }
            Step::ReadLane { dst, src, lane } if !self.0.is_empty() => {
                let lane = lane.map_or(wave.first_active_lane(), |lane| {
                    lane.scalar(wave) as usize % wave.size()
                });
                let birth = self.0.get(&Home::in_lane(src.reg, wave, lane)).copied();
                self.set(Home::in_lane(*dst, wave, 0), birth);
            }
            Step::VectorAccess(access) if !self.0.is_empty() => {
                return self.access(pc, access, wave);
            }
            _ => {}
        }
        None
    }

    fn set(&mut self, place: (usize, Home), birth: Option<Birth>) {
        match birth {
            Some(birth) => self.0.insert(place, birth),
            None if self.0.is_empty() => None,
            None => self.0.remove(&place),
        };
    }

    fn compute(&mut self, pc: u64, step: &Step, computation: &Computation, wave: &Wave) {
        let result = match computation.formula {
            Formula::Vector(op) => op
                .signature()
                .dst
                .filter(|ty| matches!(ty, Type::F32 | Type::F64)),
            _ => None,
        };
        match computation.formula {
            Formula::Vector(VectorOp::Select(_)) if computation.op.result == Width::Dword => {
                return self.select(pc, computation, wave);
            }
            Formula::Vector(VectorOp::Unary(Unary::Move, _))
                if computation.inputs[0].reg == Reg::ZERO
                    && computation.op.result == Width::Dword =>
            {
                let birth = constant_nan(computation.inputs[0].scalar(wave));
                for lane in Bits(wave.exec()) {
                    self.set(Home::in_lane(computation.dst, wave, lane), birth);
                }
                return;
            }
            _ if result.is_none() && self.0.is_empty() => return,
            _ => {}
        }
        let (usage, op) = (Usage::of(step, wave.size() / 32), computation.op);
        let mut edges = Vec::new();
        for &source in usage
            .operands
            .iter()
            .flatten()
            .filter(|_| !self.0.is_empty())
        {
            edges.extend(
                dataflow::edges(computation, &usage, source, wave)
                    .into_iter()
                    .map(|edge| (source, edge)),
            );
        }
        let lanes = if let Step::Scalar(_) = step {
            1
        } else {
            wave.exec()
        };
        for lane in Bits(lanes) {
            let place = |reg: Reg| Home::in_lane(reg, wave, lane);
            let inherited = |to: Reg| {
                let mut sources = edges.iter().filter(|(_, edge)| {
                    edge.lanes >> lane & 1 != 0 && (edge.to == Some(to) || result.is_some())
                });
                sources.find_map(|&(source, _)| self.0.get(&place(source)).copied())
            };
            let mut births =
                [0, 1].map(|dword| usage.results.get(dword).and_then(|&to| inherited(to)));
            if let Some(ty) = result {
                let (operands, is_double) = (computation.operands_in(wave, lane), ty == Type::F64);
                let upper =
                    |bits: u64, is_double: bool| (bits >> (32 * u32::from(is_double))) as u32;
                let is_special = |bits: u64, is_double: bool| {
                    classify(upper(bits, is_double), is_double).is_some()
                };
                let has_special_operand = (0..4).any(|index| {
                    let width = op.sources[index];
                    op.is_float[index]
                        && width != Width::Word
                        && is_special(operands[index], width == Width::Pair)
                });
                let born = births[0]
                    .and_then(|birth| birth.pc)
                    .or((!has_special_operand).then_some(pc));
                births = [None; 2];
                births[usize::from(is_double)] = born
                    .filter(|_| is_special((op.apply)(operands).value, is_double))
                    .map(|pc| Birth {
                        pc: Some(pc),
                        is_double,
                    });
            }
            for (&reg, birth) in usage.results.iter().zip(births) {
                self.set(place(reg), birth);
            }
        }
    }

    fn select(&mut self, pc: u64, computation: &Computation, wave: &Wave) {
        for lane in Bits(wave.exec()) {
            let operands = computation.operands_in(wave, lane);
            let birth_of = |operand: usize| match computation.inputs[operand].reg {
                Reg::ZERO => constant_nan(operands[operand] as u32),
                reg => self.0.get(&Home::in_lane(reg, wave, lane)).copied(),
            };
            let chosen = operands[2] as usize;
            let replaced = birth_of(1 - chosen).filter(|birth| {
                birth.pc.is_some()
                    && classify(operands[chosen] as u32, birth.is_double) == Some(false)
            });
            let birth = birth_of(chosen).or(replaced).map(|birth| Birth {
                pc: birth.pc.or(Some(pc)),
                ..birth
            });
            self.set(Home::in_lane(computation.dst, wave, lane), birth);
        }
    }

    fn access(
        &mut self,
        store_pc: u64,
        access: &VectorAccess,
        wave: &Wave,
    ) -> Option<Box<LaneFault>> {
        let mut found = None;
        for (lane, dword) in Bits(access.lanes(wave))
            .flat_map(|lane| (0..access.dwords()).map(move |dword| (lane, dword)))
        {
            let (workitem, address) = (
                wave.first_workitem as usize + lane,
                access.in_lane(wave, lane).address,
            );
            let register = |first: Reg| (workitem, Home::Register(first.plus(dword)));
            let on_stack = (address >> 32 == PRIVATE_APERTURE >> 32).then(|| {
                (
                    workitem,
                    Home::Stack((address as u32).wrapping_add(4 * dword as u32)),
                )
            });
            if let [Some(data), _] = access.direction.data() {
                let birth = self.0.get(&register(data)).copied();
                // A constant that is stored by itself is an integer, and no half of a double.
                let class = birth
                    .filter(|birth| !birth.is_double || dword % 2 == 1)
                    .and_then(|birth| classify(wave.lane(data.plus(dword), lane), birth.is_double));
                match (on_stack, birth.and_then(|birth| birth.pc).zip(class)) {
                    (Some(place), _) => self.set(place, birth),
                    (None, Some((pc, is_nan))) => {
                        let kind = FaultKind::NonFinite {
                            is_nan,
                            store: access.in_lane(wave, lane),
                            store_pc,
                        };
                        found.get_or_insert_with(|| LaneFault::new(kind, lane).at(pc));
                    }
                    (None, None) => {}
                }
            }
            if let Some(result) = access.direction.result() {
                let is_load = matches!(access.direction, Direction::Load { .. });
                let birth = on_stack
                    .filter(|_| is_load)
                    .and_then(|place| self.0.get(&place).copied());
                self.set(register(result), birth);
            }
        }
        found
    }
}
