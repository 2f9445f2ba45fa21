//! What vector ALU operations compute in one lane, from sources `a`, `b` and `c`.
//!
//! Reversed forms (`v_subrev`, `v_lshlrev`) arrive with their sources swapped, and accumulating
//! ones (`v_fmac`, `v_dot2c`) with the destination as `c`. Integers wrap unless clamped.

use super::{Logic, Predicate, Type};

/// [`VectorOp::signature`] gives each operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorOp {
    Unary(Unary, Type),
    Binary(Binary, Type),
    Ternary(Ternary, Type),
    /// A float minimum or maximum of gfx12 or gfx950, which takes both kinds of NaN alike.
    Extremum(Extremum, Nans, Type),
    /// To a float: rounds by the mode. To an integer: truncates and saturates, NaN giving 0.
    /// Between integers: extends, or drops high bits.
    Convert {
        to: Type,
        from: Type,
    },
    /// The mask bit is the outcome.
    Compare(Predicate, Type),
    /// The mask bit is the bit of `b` for the class of `a`: 0 signalling NaN, 1 quiet NaN, 2 -inf,
    /// 3 -normal, 4 -denormal, 5 -0, 6 +0, 7 +denormal, 8 +normal, 9 +inf.
    Class(Type),
    /// `v_cndmask`: `b` where the mask `c` is set, else `a`.
    Select(Type),
    /// `a + b +` the bit of the mask `c`, if any; the mask bit is the carry.
    AddCarry,
    /// `a - b -` the bit of the mask `c`, if any; the mask bit is the borrow.
    SubBorrow,
    /// `a * b + c` with 32-bit `a` and `b`, at `U64` or `I64`; the mask bit is bit 64.
    MulAddWide(Type),
    /// `v_div_scale`: `a` (one of the denominator `b` and the numerator `c`) scaled so that the
    /// division sequence neither overflows nor underflows; the mask bit asks for scaling back.
    DivScale(Type),
    /// `v_div_fmas`: `fma(a, b, c)`, scaled back before rounding where VCC is set. VCC is the
    /// only operand that stays implicit, being a fourth source.
    DivFmas(Type),
    /// `v_fma_mixlo_f16` and `_mixhi_`: an f32 `fma(a, b, c)`, then rounded to f16.
    FmaToHalf,
    /// `c +` the products of the `count` integers packed in `a` and `b`.
    Dot {
        count: u8,
        a_signed: bool,
        b_signed: bool,
    },
    /// `c +` the products of the two `halves` (`F16` or `Bf16`) in `a` and `b`, at `ty`, which is that
    /// type or `F32`. Negation arrives apart from the sources: bit 0 for the low product, bit 1 for
    /// the high.
    DotHalves {
        ty: Type,
        halves: Type,
        negate: u8,
    },
}

/// These mean what their namesakes in [`Binary`] and [`Ternary`] do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extremum {
    Min,
    Max,
    Min3,
    Max3,
    Median,
    MinMax,
    MaxMin,
}

/// Whether a NaN loses to a number, as in IEEE 754's minimumNumber, or wins, as in its minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nans {
    Lose,
    Win,
}

impl Extremum {
    /// The operation that gives the same result unless an operand is a NaN.
    pub const fn ordinary(self, ty: Type) -> VectorOp {
        match self {
            Self::Min => VectorOp::Binary(Binary::Min, ty),
            Self::Max => VectorOp::Binary(Binary::Max, ty),
            Self::Min3 => VectorOp::Ternary(Ternary::Min3, ty),
            Self::Max3 => VectorOp::Ternary(Ternary::Max3, ty),
            Self::Median => VectorOp::Ternary(Ternary::Median, ty),
            Self::MinMax => VectorOp::Ternary(Ternary::MinMax, ty),
            Self::MaxMin => VectorOp::Ternary(Ternary::MaxMin, ty),
        }
    }
}

/// The type is that of `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// Also the moves to and from AGPRs.
    Move,
    Not,
    ReverseBits,
    /// `v_ffbh`: leading zeros, or -1 for 0. For `I32`, the leading bits equal to the sign (itself
    /// included), or -1 for 0 and -1.
    CountLeading,
    /// `v_ffbl`: trailing zeros, or -1 for 0.
    CountTrailing,
    Trunc,
    Ceil,
    Floor,
    RoundEven,
    /// `a - floor(a)`, kept below 1.
    Fract,
    /// Also `v_rcp_iflag_f32`.
    Reciprocal,
    ReciprocalSqrt,
    Sqrt,
    Exp2,
    Log2,
    /// `sin(2 pi a)`
    Sin,
    /// `cos(2 pi a)`
    Cos,
    /// The mantissa, of magnitude in 0.5..1; `a` itself for zeros, infinities and NaN.
    FrexpMantissa,
    /// The exponent as `I32` (`I16` for `F16`); 0 for zeros, infinities and NaN.
    FrexpExponent,
    /// This byte of `a`, as an f32.
    ByteToFloat(u8),
    /// `floor(a)` as `I32`, saturating.
    FloorToInt,
    /// `floor(a + 0.5)` as `I32`, saturating.
    NearestToInt,
    /// The two i16 of `a`, each saturated to a u8, in the low two bytes.
    SaturateBytes,
    /// `a` as one half of [`Binary::PackNormalized`].
    Normalize {
        signed: bool,
    },
    /// `v_prng_b32`: the next state of a linear feedback shift register.
    NextRandom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    /// For integers, the low half.
    Mul,
    MulHigh,
    /// The low dword of the product of the low 24 bits, extended by type.
    Mul24,
    /// Bits 63:32 of that product.
    MulHigh24,
    /// As `Mul`, but zero times anything is +0.
    MulLegacy,
    /// For floats, a quiet NaN loses, a signalling one wins (quieted) in IEEE mode, and -0 < +0.
    Min,
    Max,
    /// `And`, `Or`, `Xor` or `Xnor`.
    Logic(Logic),
    /// `a << b % bits`
    ShiftLeft,
    /// `a >> b % bits`, arithmetic for a signed type.
    ShiftRight,
    /// `((1 << a % 32) - 1) << b % 32`
    BitMask,
    /// `a.count_ones() + b`
    CountBits,
    /// `v_mbcnt_lo`: `b +` the set bits `i` of `a` with `i < lane`.
    CountLowLanes,
    /// `v_mbcnt_hi`: `b +` the set bits `i` of `a` with `i + 32 < lane`.
    CountHighLanes,
    /// `a * 2^b`, with `b` an `I32` (`I16` for `F16`).
    Ldexp,
    /// `v_trig_preop_f64`: the 53 bits of 2/pi that segment `b % 32` needs to reduce `a`.
    TrigPreop,
    /// `a` in the low half and `b` in the high, each made 16 bits: `F16` as it is, `F32` to f16
    /// rounding toward zero, `U32` and `I32` saturated.
    Pack,
    /// As `Pack`, each f32 rounded to the nearest even value of this type: `F16` or `Bf16`.
    PackRounded(Type),
    /// As `Pack`, each f32 truncated and saturated to an i16 or a u16.
    PackTruncated {
        signed: bool,
    },
    /// As `Pack`, each float clamped to -1..=1 or 0..=1, scaled to the whole i16 or u16 range and
    /// rounded to nearest.
    PackNormalized {
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ternary {
    /// `a * b + c`. For floats (`v_mad`, `v_mac`) it rounds twice and flushes denormals.
    MulAdd,
    Fma,
    /// As `MulAdd` and `Fma`, but zero times anything is +0.
    MulAddLegacy,
    FmaLegacy,
    /// `a * b + c` on the low 24 bits of `a` and `b`.
    MulAdd24,
    /// `a * b + c` at `U32` or `I32`, with 16-bit `a` and `b`.
    MulAdd16,
    Min3,
    Max3,
    Median,
    /// `max(min(a, b), c)`
    MinMax,
    /// `min(max(a, b), c)`
    MaxMin,
    /// The `c % 32` bits of `a` from bit `b % 32`, extended by type.
    ExtractBits,
    /// `(a & b) | (!a & c)`
    InsertBits,
    /// The low dword of `(a << 32 | b) >> c % 32`.
    AlignBits,
    /// The low dword of `(a << 32 | b) >> 8 * (c % 4)`.
    AlignBytes,
    /// `v_perm_b32`. Each byte of `c` picks: 0 to 7 that byte of `a << 32 | b`; 8 to 11 the sign
    /// of its byte 1, 3, 5 or 7; 12 gives 0x00; more gives 0xff.
    PermuteBytes,
    Add3,
    Or3,
    Xor3,
    /// `v_bitop3`: each bit of the result is bit `4a + 2b + c` of this table.
    TruthTable(u8),
    /// `a >> c % 32` in the low byte and `b >> c % 32` in the next, each saturated.
    ShiftToBytes {
        signed: bool,
    },
    /// `(a & b) | c`
    AndOr,
    /// `(a ^ b) + c`
    XorAdd,
    /// `(a << b % 32) + c`; at `U64`, `(a << b % 8) + c`.
    ShiftAdd,
    /// `(a + b) << c % 32`
    AddShift,
    /// `(a << b % 32) | c`
    ShiftOr,
    /// `c + (sum << shift)`, summing the absolute differences of the unsigned `bits`-wide fields of
    /// `a` and `b`. If `masked`, fields where `b` is zero are left out.
    SumAbsDifferences {
        bits: u8,
        shift: u8,
        masked: bool,
    },
    /// For each byte, `(a + b + (c & 1)) >> 1`.
    AverageBytes,
    /// `c` with byte `b % 4` replaced by the f32 `a`, rounded and saturated to a u8.
    InsertFloatAsByte,
    /// `v_mullit_f32`: `MulLegacy` of `a` and `b`, but the lowest finite number unless `b` is above
    /// that and `c` above 0.
    MulLit,
    /// `v_div_fixup`: the quotient `a`, given the sign and special cases of `c / b`.
    DivFixup,
}

/// The types of an operation's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// `None` if the only result is a mask.
    pub dst: Option<Type>,
    pub writes_mask: bool,
    pub src: [Option<Type>; 3],
}

impl VectorOp {
    pub fn signature(self) -> Signature {
        use Type::*;
        let one = |dst, a| (Some(dst), [Some(a), None, None]);
        let two = |dst, a, b| (Some(dst), [Some(a), Some(b), None]);
        let three = |dst, a, b, c| (Some(dst), [Some(a), Some(b), Some(c)]);
        let exponent = |ty| if ty == F16 { I16 } else { I32 };
        let amount = |ty: Type| if ty.bits() == 16 { U16 } else { U32 };
        let (dst, src) = match self {
            Self::Unary(Unary::FrexpExponent, ty) => one(exponent(ty), ty),
            Self::Unary(Unary::ByteToFloat(_), ty) => one(F32, ty),
            Self::Unary(Unary::FloorToInt | Unary::NearestToInt, ty) => one(I32, ty),
            Self::Unary(Unary::SaturateBytes | Unary::Normalize { .. }, ty) => one(U16, ty),
            Self::Unary(_, ty) => one(ty, ty),
            Self::Convert { to, from } => one(to, from),
            Self::Binary(Binary::ShiftLeft | Binary::ShiftRight | Binary::TrigPreop, ty) => {
                two(ty, ty, amount(ty))
            }
            Self::Binary(Binary::Ldexp, ty) => two(ty, ty, exponent(ty)),
            Self::Binary(
                Binary::Pack
                | Binary::PackRounded(_)
                | Binary::PackTruncated { .. }
                | Binary::PackNormalized { .. },
                ty,
            ) => two(U32, ty, ty),
            Self::Binary(_, ty) => two(ty, ty, ty),
            Self::Ternary(Ternary::MulAdd16, I32) => three(I32, I16, I16, I32),
            Self::Ternary(Ternary::MulAdd16, ty) => three(ty, U16, U16, ty),
            Self::Extremum(extremum, _, ty) => return extremum.ordinary(ty).signature(),
            Self::Ternary(Ternary::ShiftToBytes { .. }, ty) => three(U16, ty, ty, U32),
            Self::Ternary(Ternary::ShiftAdd, ty) => three(ty, ty, U32, ty),
            Self::Ternary(Ternary::InsertFloatAsByte, _) => three(U32, F32, U32, U32),
            Self::Ternary(_, ty) | Self::DivScale(ty) | Self::DivFmas(ty) => three(ty, ty, ty, ty),
            Self::Compare(_, ty) => (None, [Some(ty), Some(ty), None]),
            Self::Class(ty) => (None, [Some(ty), Some(amount(ty)), None]),
            Self::Select(ty) => three(ty, ty, ty, Mask),
            Self::AddCarry | Self::SubBorrow => three(U32, U32, U32, Mask),
            Self::MulAddWide(I64) => three(I64, I32, I32, I64),
            Self::MulAddWide(ty) => three(ty, U32, U32, ty),
            Self::FmaToHalf => three(F16, F32, F32, F32),
            Self::Dot {
                a_signed: false,
                b_signed: false,
                ..
            } => three(U32, U32, U32, U32),
            Self::Dot { .. } => three(I32, U32, U32, I32),
            Self::DotHalves { ty, .. } => three(ty, U32, U32, ty),
        };
        let writes_mask = dst.is_none()
            || matches!(
                self,
                Self::AddCarry | Self::SubBorrow | Self::MulAddWide(_) | Self::DivScale(_)
            );
        Signature {
            dst,
            writes_mask,
            src,
        }
    }
}
