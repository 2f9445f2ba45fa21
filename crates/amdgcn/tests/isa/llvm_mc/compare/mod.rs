//! Compares a decoded instruction with llvm-mc's listing of the same words.

mod matrix;
mod vector;

use std::fmt::Debug;

use omprtl_amdgcn::isa::*;

use super::listing::{LITERAL, Listing, Value};
use crate::Machine;

type Outcome = Result<(), String>;

fn same<T: PartialEq + Debug>(what: &str, ours: T, theirs: T) -> Outcome {
    (ours == theirs)
        .then_some(())
        .ok_or_else(|| format!("{what} is {ours:?}, not {theirs:?}"))
}

pub fn instruction(machine: Machine, ours: &Instruction, listing: &Listing) -> Outcome {
    same("the mnemonic", ours.mnemonic, &listing.mnemonic)?;
    same("the length", ours.length.into(), listing.length)?;
    let check = Check { machine, listing };
    match (&ours.operation, &listing.second_half) {
        (Operation::Control(control), _) => check.control(control),
        (Operation::Scalar(scalar), _) => check.scalar(scalar),
        (Operation::ScalarLoad(load), _) => check.scalar_load(load),
        (Operation::Vector(vector) | Operation::Uniform(vector), _) => check.vector(vector),
        (Operation::Matrix(matrix), _) => check.matrix(matrix),
        (Operation::Pair([x, y]), Some(listing)) => {
            check.vector(x).and(Check { machine, listing }.vector(y))
        }
        (Operation::Pair([first, _]), None) if ours.mnemonic.starts_with("v_swap") => {
            check.vector(first)
        }
        (Operation::Pair([low, high]), None) => check.half(low, 0).and(check.half(high, 1)),
        (Operation::CrossLane(operation), _) => check.cross_lane(operation),
        (Operation::Memory(memory), _) => check.memory(memory),
    }
}

struct Check<'a> {
    machine: Machine,
    listing: &'a Listing,
}

/// An operand, and how it is read.
#[derive(Clone, Copy, Debug)]
enum Expected {
    Typed(Operand, Type),
    Dwords(Operand, u32),
}
use Expected::*;

/// The bits of an inline float, which is a normal number.
fn float_bits(value: f64, ty: Type) -> u64 {
    let single = u64::from((value as f32).to_bits());
    match ty {
        Type::F16 => (single >> 16 & 0x8000) | ((single >> 13 & 0x3ffff) - (112 << 10)),
        Type::Bf16 => single >> 16,
        _ if ty.bits() == 64 => value.to_bits(),
        _ => single,
    }
}

impl Check<'_> {
    fn named(&self, parts: &[&str]) -> bool {
        parts
            .iter()
            .any(|part| self.listing.mnemonic.contains(part))
    }

    fn matches(&self, expected: Expected, value: Value) -> bool {
        let (operand, ty, dwords) = match expected {
            Typed(operand, Type::Mask) if self.machine.lanes() == 32 => (operand, Type::U32, 1),
            Typed(operand, ty) => (operand, ty, ty.dwords()),
            Dwords(operand, dwords) => (operand, Type::U32, dwords),
        };
        let significant = u64::MAX >> (64 - ty.bits());
        match (operand, value) {
            (_, Value::Operand(theirs, count)) => {
                operand == theirs && count.is_none_or(|count| count == dwords)
            }
            // LLVM prints a literal as its 32 bits, whatever the operand's width.
            (Operand::Constant(bits), Value::Integer(theirs @ 65..)) if ty.bits() == 64 => {
                let literal = if ty == Type::F64 { bits >> 32 } else { bits };
                literal as u32 == theirs as u32
            }
            // An inline float read as a 16-bit integer is an f32, as LLVM's code generator knows
            // (`isInlinableLiteralI16`). Its disassembler prints the f16.
            (Operand::Constant(bits @ 0x3e00_0000..=0xc080_0000), Value::Integer(theirs))
                if matches!(ty, Type::U16 | Type::I16) && bits != LITERAL.into() =>
            {
                float_bits(f32::from_bits(bits as u32).into(), Type::F16).abs_diff(theirs as u64)
                    <= 1
            }
            (Operand::Constant(bits), Value::Integer(theirs)) => {
                (bits ^ theirs as u64) & significant == 0
            }
            (Operand::Constant(bits), Value::Float(theirs)) => {
                // 1/(2 pi) is printed with too few digits to give its last bit.
                bits.abs_diff(float_bits(theirs, ty)) <= 1
            }
            _ => false,
        }
    }

    fn operands(&self, ours: &[Expected]) -> Outcome {
        let theirs = self.listing.arguments.iter().map(|argument| argument.value);
        let theirs: Vec<_> = theirs.filter(|value| *value != Value::Other).collect();
        let agree = ours.len() == theirs.len()
            && ours
                .iter()
                .zip(theirs)
                .all(|(ours, theirs)| self.matches(*ours, theirs));
        agree
            .then_some(())
            .ok_or_else(|| format!("the operands are {ours:?}"))
    }

    fn control(&self, control: &Control) -> Outcome {
        let dwords = |offset: i32| Typed(Operand::Constant((offset / 4) as u64), Type::U16);
        match *control {
            Control::Branch { offset, .. } => self.operands(&[dwords(offset)]),
            Control::Call { link, offset } => self.operands(&[Dwords(link, 2), dwords(offset)]),
            Control::Jump { link, address } => {
                let operands = [Dwords(link, 2), Typed(address, Type::U64)];
                self.operands(&operands[usize::from(self.named(&["setpc"]))..])
            }
            Control::Fence(Fence::Invalidate(scope) | Fence::WriteBack(scope))
                if self.named(&["global_"]) =>
            {
                same("the scope", scope, self.stated_scope())
            }
            _ => Ok(()),
        }
    }

    fn scalar(&self, scalar: &Scalar) -> Outcome {
        let [d, a, b] = scalar.op.types();
        let (dst, a, b) = (
            Typed(scalar.dst, d),
            Typed(scalar.src[0], a),
            Typed(scalar.src[1], b),
        );
        let immediate = |index: usize| Typed(scalar.src[index], Type::U16);
        match scalar.op {
            ScalarOp::Message(..) | ScalarOp::SetRegister(_) if self.named(&["_mode", "msg"]) => {
                Ok(())
            }
            _ if self.named(&["movk"]) => self.operands(&[dst, immediate(0)]),
            _ if self.named(&["k_"]) && !self.named(&["pack", "mask"]) => {
                self.operands(&[a, immediate(1)])
            }
            _ if self.named(&["cmov"]) => self.operands(&[dst, a]),
            ScalarOp::Binary(ScalarBinary::SetBit(_), _) => self.operands(&[a, b]),
            ScalarOp::Binary(..) => self.operands(&[dst, a, b]),
            ScalarOp::Compare(..) | ScalarOp::TestBit(..) => self.operands(&[a, b]),
            ScalarOp::SetRegister(_) => self.operands(&[a]),
            ScalarOp::GetPc
            | ScalarOp::GetRegister(_)
            | ScalarOp::RealTime(_)
            | ScalarOp::Cycles => self.operands(&[dst]),
            _ => self.operands(&[dst, a]),
        }
    }

    fn scalar_load(&self, load: &ScalarLoad) -> Outcome {
        let last = match self.listing.arguments[2].value {
            Value::Integer(_) if load.index == Operand::None => {
                Operand::Constant(load.offset as u64)
            }
            _ => {
                same(
                    "the offset",
                    load.offset.into(),
                    self.listing.number("offset"),
                )?;
                load.index
            }
        };
        let base = Dwords(load.base, if load.buffer { 4 } else { 2 });
        self.operands(&[Dwords(load.dst, load.dwords.into()), base, Dwords(last, 1)])
    }

    fn cross_lane(&self, operation: &CrossLane) -> Outcome {
        let operands = match *operation {
            CrossLane::ReadFirstLane { dst, src }
            | CrossLane::SwapHalves { dst, src }
            | CrossLane::SwapRuns { dst, src, .. }
            | CrossLane::Swizzle { dst, src, .. }
            | CrossLane::MoveRelative { dst, src, .. } => vec![dst, src],
            CrossLane::ReadLane { dst, src, lane } | CrossLane::WriteLane { dst, src, lane } => {
                vec![dst, src, lane]
            }
            CrossLane::Gather {
                dst,
                src,
                address,
                offset,
                ..
            }
            | CrossLane::Scatter {
                dst,
                src,
                address,
                offset,
                ..
            } => {
                same("the offset", offset.into(), self.listing.number("offset"))?;
                vec![dst, address, src]
            }
            CrossLane::PermuteRowByLane {
                dst,
                src,
                select,
                fetch_inactive,
                zero_invalid,
                ..
            } => {
                self.permutation_flags([fetch_inactive, zero_invalid])?;
                vec![dst, src, select]
            }
            CrossLane::PermuteRow {
                dst,
                src,
                selects,
                fetch_inactive,
                zero_invalid,
                ..
            } => {
                self.permutation_flags([fetch_inactive, zero_invalid])?;
                vec![dst, src, selects[0], selects[1]]
            }
        };
        self.operands(
            &operands
                .into_iter()
                .map(|operand| Dwords(operand, 1))
                .collect::<Vec<_>>(),
        )
    }

    fn permutation_flags(&self, ours: [bool; 2]) -> Outcome {
        same(
            "op_sel",
            ours,
            [0, 1].map(|index| self.listing.flag("op_sel", index) == Some(true)),
        )
    }

    /// What gfx12 states.
    fn stated_scope(&self) -> Scope {
        match self.listing.value("scope") {
            Some("SCOPE_SE") => Scope::Workgroup,
            Some("SCOPE_DEV") => Scope::Agent,
            Some("SCOPE_SYS") => Scope::System,
            _ => Scope::Wave,
        }
    }

    fn memory(&self, memory: &Memory) -> Outcome {
        if self.machine.generation() == Generation::Gfx12
            && !self.named(&["ds_", "scratch_", "atomic"])
        {
            same("the scope", memory.scope, self.stated_scope())?;
        }
        let (dwords, second_offset) = match memory.op {
            MemoryOp::Load { bytes, .. } | MemoryOp::Store { bytes, .. } => {
                (bytes.div_ceil(4).into(), None)
            }
            MemoryOp::LoadPair {
                bytes,
                second_offset,
            }
            | MemoryOp::StorePair {
                bytes,
                second_offset,
            } => (u32::from(bytes / 4), Some(second_offset)),
            MemoryOp::Atomic(_, ty) => (ty.dwords(), None),
        };
        if let Some(second_offset) = second_offset {
            let unit = 4
                * i64::from(dwords)
                * if self.named(&["st64", "stride64"]) {
                    64
                } else {
                    1
                };
            let theirs = ["offset0", "offset1"].map(|name| unit * self.listing.number(name));
            same(
                "the offsets",
                [memory.offset.into(), second_offset.into()],
                theirs,
            )?;
        } else {
            // FLAT ignores the sign bit of the field that it shares with GLOBAL.
            let theirs = match (memory.address, self.machine.generation()) {
                (Address::Flat { .. }, Generation::Gfx10) => self.listing.number("offset") & 0x7ff,
                (Address::Flat { .. }, Generation::Gfx9 | Generation::Gfx11) => {
                    self.listing.number("offset") & 0xfff
                }
                _ => self.listing.number("offset"),
            };
            same("the offset", memory.offset.into(), theirs)?;
        }
        let present =
            |operand, dwords| (operand != Operand::None).then_some(Dwords(operand, dwords));
        let dst = present(
            memory.dst,
            dwords * if second_offset.is_some() { 2 } else { 1 },
        );
        let run = dwords
            * if memory.data[1] == Operand::None {
                1
            } else {
                2
            };
        let data = present(memory.data[0], run);
        let always = |operand, dwords| Some(Dwords(operand, dwords));
        let operands = match memory.address {
            Address::Lds { base } => {
                let mut data = memory.data.map(|operand| present(operand, dwords));
                if self.named(&["cmpst_"]) {
                    data.reverse();
                }
                [dst, always(base, 1), data[0], data[1]]
            }
            Address::Flat { base } => [dst, always(base, 2), data, None],
            Address::Global {
                base,
                index: Operand::None,
            } => [dst, always(base, 2), data, always(Operand::None, 2)],
            Address::Global { base, index } => [dst, always(index, 1), data, always(base, 2)],
            Address::Scratch { vector, scalar } => {
                [dst, always(vector, 1), data, always(scalar, 1)]
            }
            Address::Buffer {
                descriptor,
                index,
                vector,
                scalar,
            } => {
                let enabled = [index, vector].map(|operand| operand != Operand::None);
                same(
                    "idxen, offen",
                    enabled,
                    ["idxen", "offen"].map(|m| self.listing.has(m)),
                )?;
                let count = enabled.into_iter().map(u32::from).sum();
                let address = always(if enabled[0] { index } else { vector }, count);
                [
                    data.or(dst),
                    address,
                    always(descriptor, 4),
                    always(scalar, 1),
                ]
            }
        };
        self.operands(&operands.into_iter().flatten().collect::<Vec<_>>())
    }
}
