//! Scalar ALU operations. Below, `a` and `b` are the sources and `d` is the destination.

use super::{Logic, Operand, Predicate, Type};

/// A scalar ALU instruction. SOPK's immediate is a constant source here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub op: ScalarOp,
    pub dst: Operand,
    pub src: [Operand; 2],
}

/// SCC is left alone unless said otherwise. Types are `U32`, `I32`, `U64` or `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarOp {
    /// The type is that of `a`; [`ScalarOp::types`] has the rest.
    Unary(ScalarUnary, Type),
    Binary(ScalarBinary, Type),
    /// SCC = the outcome.
    Compare(Predicate, Type),
    /// SCC = whether bit `b % bits` of `a` has this value.
    TestBit(bool, Type),
    /// `d = EXEC; EXEC = logic(a, EXEC); SCC = EXEC != 0`. `U32` touches only EXEC's low half.
    SaveExec(Logic, Type),
    /// `EXEC = logic(a, EXEC); d = EXEC; SCC = EXEC != 0`.
    WriteExec(Logic, Type),
    /// `d` = the next instruction's address.
    GetPc,
    /// `d = field`, shifted down.
    GetRegister(HardwareField),
    /// `field = a`. Also `s_round_mode` and `s_denorm_mode`.
    SetRegister(HardwareField),
    /// The 100 MHz clock: `s_memrealtime` and gfx11's GET_REALTIME message.
    RealTime(Type),
    /// The 64-bit shader clock: `s_memtime`.
    Cycles,
    /// Any other `s_sendmsg_rtn`, with its message. 128 asks for the doorbell ID.
    Message(u8, Type),
    /// `d` = the register M0 places after `a`.
    MoveFromRelative(Type),
    /// The register M0 places after `d` = `a`.
    MoveToRelative(Type),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarUnary {
    Move,
    /// SCC = `d != 0`.
    Not,
    /// SCC = `d != 0`.
    Abs,
    ReverseBits,
    /// The number of bits with this value. SCC = `d != 0`.
    CountBits(bool),
    /// The index of the lowest bit with this value, or -1.
    FindLowest(bool),
    /// The number of leading zeros, or -1 for 0. For a signed type, the number of leading bits
    /// equal to the sign (itself included), or -1 for 0 and -1.
    CountLeading,
    /// Sign-extends this many low bits.
    SignExtend(u8),
    /// Each group of four bits becomes all ones if any is set. SCC = `d != 0`.
    WholeQuads,
    /// Bit `i` of `d` = whether any of bits `4i..4i+4` is set. SCC = `d != 0`.
    QuadMask,
    /// Bits `2i` and `2i+1` of the 64-bit `d` = bit `i` of the 32-bit `a`.
    ReplicateBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarBinary {
    /// SCC = the carry (unsigned) or the overflow (signed).
    Add,
    /// SCC = the borrow (unsigned) or the overflow (signed).
    Sub,
    WrappingAdd,
    WrappingSub,
    /// `a + b + SCC`; SCC = the carry.
    AddCarry,
    /// `a - b - SCC`; SCC = the borrow.
    SubBorrow,
    /// SCC = `a < b`.
    Min,
    /// SCC = `a > b`.
    Max,
    Mul,
    MulHigh,
    /// `if SCC { a } else { b }`. Also `s_cmov`, whose `b` is `d`.
    Select,
    /// SCC = `d != 0`.
    Logic(Logic),
    /// By `b % bits`. SCC = `d != 0`.
    ShiftLeft,
    /// By `b % bits`, arithmetic for a signed type. SCC = `d != 0`.
    ShiftRight,
    /// `((1 << a % bits) - 1) << b % bits`.
    BitMask,
    /// The `b[22:16]` bits of `a` from bit `b % bits`, extended by type. SCC = `d != 0`.
    ExtractBits,
    /// `a` with bit `b % bits` set to this value. For `s_bitset`, whose `a` is `d`.
    SetBit(bool),
    /// The absolute value of the wrapped `a - b`. SCC = `d != 0`.
    AbsDifference,
    /// `(a << n) + b`; SCC = whether the exact result exceeds 32 bits.
    ShiftAdd(u8),
    /// A half of `a` below a half of `b`.
    Pack {
        a_high: bool,
        b_high: bool,
    },
}

/// `width` bits of a hardware register, from bit `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HardwareField {
    pub register: u8,
    pub offset: u8,
    pub width: u8,
}

impl HardwareField {
    /// Bits 3:0 round, 7:4 denormals (f32, then f64 and f16), 8 DX10 clamp, 9 IEEE.
    pub const MODE: u8 = 1;
    pub const STATUS: u8 = 2;
    pub const TRAP_STATUS: u8 = 3;
    /// Address bits 63:48 of the private aperture in 15:0, and of the shared one in 31:16.
    pub const MEMORY_BASES: u8 = 15;
    pub const FLAT_SCRATCH_LOW: u8 = 20;
    pub const FLAT_SCRATCH_HIGH: u8 = 21;
    /// 20 bits wide.
    pub const SHADER_CYCLES: u8 = 29;
    /// gfx12 gives some numbers to other registers. The decoder moves those past the field's range.
    pub const WIDE_CYCLES_LOW: u8 = 64;
    pub const WIDE_CYCLES_HIGH: u8 = 65;
    pub const PERFORMANCE_SNAPSHOT: u8 = 66;
    pub const SCHEDULING_MODE: u8 = 67;
}

impl ScalarOp {
    /// The types of `d`, `a` and `b`; `U32` for one that is absent.
    pub const fn types(self) -> [Type; 3] {
        use {ScalarBinary as B, ScalarUnary as U, Type::*};
        match self {
            Self::Unary(U::CountBits(_) | U::FindLowest(_) | U::CountLeading, ty)
            | Self::TestBit(_, ty) => [U32, ty, U32],
            Self::Unary(U::ReplicateBits, _) | Self::GetPc | Self::Cycles => [U64, U32, U32],
            Self::Unary(_, ty)
            | Self::Binary(B::ShiftLeft | B::ShiftRight | B::ExtractBits | B::SetBit(_), ty)
            | Self::SaveExec(_, ty)
            | Self::WriteExec(_, ty)
            | Self::MoveFromRelative(ty)
            | Self::MoveToRelative(ty) => [ty, ty, U32],
            Self::Binary(B::BitMask, ty) | Self::RealTime(ty) | Self::Message(_, ty) => {
                [ty, U32, U32]
            }
            Self::Binary(_, ty) => [ty, ty, ty],
            Self::Compare(_, ty) => [U32, ty, ty],
            Self::GetRegister(_) | Self::SetRegister(_) => [U32, U32, U32],
        }
    }
}
