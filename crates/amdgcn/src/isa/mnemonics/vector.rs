//! Vector ALU mnemonics.

use super::{logic_named, predicate_named, split_type, type_named};
use crate::isa::{Binary, Extremum, Nans, Ternary, Type, Unary, VectorOp};

/// How the encoded sources become the operation's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// The first two are swapped.
    Reversed,
    /// The destination is the third.
    Accumulating,
    /// A literal is the second, and the second encoded source the third.
    LiteralFactor,
    /// A literal is the third.
    LiteralAddend,
}

#[derive(Clone, Copy)]
pub struct Mnemonic {
    pub op: VectorOp,
    pub form: Form,
    /// False for the carrying operations that take no carry in.
    pub reads_mask: bool,
}

/// The meaning of `name`, a mnemonic without `v_`, `v_dual_` or, for one half, `v_pk_`.
pub fn alu(name: &str) -> Option<Mnemonic> {
    let op = irregular(name).or_else(|| {
        let (stem, ty) = split_type(name)?;
        (unary(stem).map(|op| VectorOp::Unary(op, ty)))
            .or_else(|| binary(stem, ty).map(|op| VectorOp::Binary(op, ty)))
            .or_else(|| ternary(stem, ty).map(|op| VectorOp::Ternary(op, ty)))
            .or_else(|| extremum(stem, ty))
            .or_else(|| other(stem, ty))
    })?;
    let form = match name.split('_').next()? {
        "subrev" | "subbrev" | "lshlrev" | "lshrrev" | "ashrrev" => Form::Reversed,
        "mac" | "fmac" | "dot2c" | "dot2acc" | "dot4c" | "dot8c" => Form::Accumulating,
        "madmk" | "fmamk" => Form::LiteralFactor,
        "madak" | "fmaak" => Form::LiteralAddend,
        _ => Form::Plain,
    };
    let reads_mask = !matches!(name, "add_co_u32" | "sub_co_u32" | "subrev_co_u32");
    Some(Mnemonic {
        op,
        form,
        reads_mask,
    })
}

/// Names whose last part is not the operation's type.
fn irregular(name: &str) -> Option<VectorOp> {
    use {Type::*, VectorOp as Op};
    let dot = |count, signed| Op::Dot {
        count,
        a_signed: signed,
        b_signed: signed,
    };
    let dot_halves = |ty, halves| Op::DotHalves {
        ty,
        halves,
        negate: 0,
    };
    let sad = |bits, shift, masked| {
        Op::Ternary(
            Ternary::SumAbsDifferences {
                bits,
                shift,
                masked,
            },
            U32,
        )
    };
    Some(match name {
        "mul_i32_i24" => Op::Binary(Binary::Mul24, I32),
        "mul_u32_u24" => Op::Binary(Binary::Mul24, U32),
        "mul_hi_i32_i24" => Op::Binary(Binary::MulHigh24, I32),
        "mul_hi_u32_u24" => Op::Binary(Binary::MulHigh24, U32),
        "mad_i32_i24" => Op::Ternary(Ternary::MulAdd24, I32),
        "mad_u32_u24" => Op::Ternary(Ternary::MulAdd24, U32),
        "mad_i32_i16" => Op::Ternary(Ternary::MulAdd16, I32),
        "mad_u32_u16" => Op::Ternary(Ternary::MulAdd16, U32),
        "mad_i64_i32" | "mad_co_i64_i32" => Op::MulAddWide(I64),
        "mad_u64_u32" | "mad_co_u64_u32" => Op::MulAddWide(U64),
        "cvt_f32_ubyte0" => Op::Unary(Unary::ByteToFloat(0), U32),
        "cvt_f32_ubyte1" => Op::Unary(Unary::ByteToFloat(1), U32),
        "cvt_f32_ubyte2" => Op::Unary(Unary::ByteToFloat(2), U32),
        "cvt_f32_ubyte3" => Op::Unary(Unary::ByteToFloat(3), U32),
        "sat_pk_u8_i16" => Op::Unary(Unary::SaturateBytes, U32),
        "cvt_pk_u8_f32" => Op::Ternary(Ternary::InsertFloatAsByte, F32),
        "lerp_u8" => Op::Ternary(Ternary::AverageBytes, U32),
        "sad_u8" => sad(8, 0, false),
        "sad_hi_u8" => sad(8, 16, false),
        "msad_u8" => sad(8, 0, true),
        "sad_u16" => sad(16, 0, false),
        "sad_u32" => sad(32, 0, false),
        "dot2_i32_i16" | "dot2c_i32_i16" => dot(2, true),
        "dot2_u32_u16" => dot(2, false),
        "dot4_i32_i8" | "dot4c_i32_i8" | "dot4_i32_iu8" => dot(4, true),
        "dot4_u32_u8" => dot(4, false),
        "dot8_i32_i4" | "dot8c_i32_i4" | "dot8_i32_iu4" => dot(8, true),
        "dot8_u32_u4" => dot(8, false),
        "dot2_f32_f16" | "dot2c_f32_f16" | "dot2acc_f32_f16" => dot_halves(F32, F16),
        "dot2_f32_bf16" | "dot2c_f32_bf16" | "dot2acc_f32_bf16" => dot_halves(F32, Bf16),
        "dot2_f16_f16" => dot_halves(F16, F16),
        "dot2_bf16_bf16" => dot_halves(Bf16, Bf16),
        "cvt_pk_f16_f32" => Op::Binary(Binary::PackRounded(F16), F32),
        "cvt_pk_bf16_f32" => Op::Binary(Binary::PackRounded(Bf16), F32),
        "fma_mix_f32" => Op::Ternary(Ternary::Fma, F32),
        "fma_mixlo_f16" | "fma_mixhi_f16" => Op::FmaToHalf,
        _ => return None,
    })
}

fn unary(stem: &str) -> Option<Unary> {
    use Unary::*;
    Some(match stem {
        "mov" | "swap" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" => Move,
        "not" => Not,
        "cvt_norm_i16" => Normalize { signed: true },
        "cvt_norm_u16" => Normalize { signed: false },
        "prng" => NextRandom,
        "bfrev" => ReverseBits,
        "ffbh" | "clz_i32" | "cls" => CountLeading,
        "ffbl" | "ctz_i32" => CountTrailing,
        "trunc" => Trunc,
        "ceil" => Ceil,
        "floor" => Floor,
        "rndne" => RoundEven,
        "fract" => Fract,
        "rcp" | "rcp_iflag" => Reciprocal,
        "rsq" => ReciprocalSqrt,
        "sqrt" => Sqrt,
        "exp" => Exp2,
        "log" => Log2,
        "sin" => Sin,
        "cos" => Cos,
        "frexp_mant" => FrexpMantissa,
        "frexp_exp_i32" | "frexp_exp_i16" => FrexpExponent,
        "cvt_flr_i32" | "cvt_floor_i32" => FloorToInt,
        "cvt_rpi_i32" | "cvt_nearest_i32" => NearestToInt,
        _ => return None,
    })
}

fn binary(stem: &str, ty: Type) -> Option<Binary> {
    use Binary::*;
    Some(match stem {
        "add" | "add_nc" => Add,
        "sub" | "sub_nc" | "subrev" | "subrev_nc" => Sub,
        "mul" | "mul_lo" => Mul,
        "mul_hi" => MulHigh,
        "mul_legacy" | "mul_dx9_zero" => MulLegacy,
        "min" => Min,
        "max" => Max,
        "lshlrev" => ShiftLeft,
        "lshrrev" | "ashrrev" => ShiftRight,
        "bfm" => BitMask,
        "bcnt_u32" => CountBits,
        "mbcnt_lo_u32" => CountLowLanes,
        "mbcnt_hi_u32" => CountHighLanes,
        "ldexp" => Ldexp,
        "trig_preop" => TrigPreop,
        "pack_b32" | "cvt_pkrtz_f16" | "cvt_pk_rtz_f16" => Pack,
        "cvt_pk_u16" | "cvt_pk_i16" if !ty.is_float() => Pack,
        "cvt_pk_i16" => PackTruncated { signed: true },
        "cvt_pk_u16" => PackTruncated { signed: false },
        "cvt_pknorm_i16" | "cvt_pk_norm_i16" => PackNormalized { signed: true },
        "cvt_pknorm_u16" | "cvt_pk_norm_u16" => PackNormalized { signed: false },
        _ => Logic(logic_named(stem)?),
    })
}

fn ternary(stem: &str, ty: Type) -> Option<Ternary> {
    use Ternary::*;
    Some(match stem {
        // At 16 bits, "legacy" only means that the destination's high half is zeroed.
        "mad_legacy" if ty == Type::F32 => MulAddLegacy,
        "fma_legacy" | "fmac_legacy" | "fma_dx9_zero" | "fmac_dx9_zero" if ty == Type::F32 => {
            FmaLegacy
        }
        "mad" | "mac" | "madmk" | "madak" | "mad_legacy" => MulAdd,
        "fma" | "fmac" | "fmamk" | "fmaak" | "fma_legacy" => Fma,
        "div_fixup" | "div_fixup_legacy" => DivFixup,
        "mullit" => MulLit,
        "min3" => Min3,
        "max3" => Max3,
        "med3" => Median,
        "minmax" => MinMax,
        "maxmin" => MaxMin,
        "bfe" => ExtractBits,
        "bfi" => InsertBits,
        "alignbit" => AlignBits,
        "alignbyte" => AlignBytes,
        "perm" => PermuteBytes,
        "add3" => Add3,
        "or3" => Or3,
        "xor3" => Xor3,
        // The decoder fills in the table.
        "bitop3" => TruthTable(0),
        "ashr_pk_i8" => ShiftToBytes { signed: true },
        "ashr_pk_u8" => ShiftToBytes { signed: false },
        "and_or" => AndOr,
        "xad" => XorAdd,
        "lshl_add" => ShiftAdd,
        "add_lshl" => AddShift,
        "lshl_or" => ShiftOr,
        _ => return None,
    })
}

fn extremum(stem: &str, ty: Type) -> Option<VectorOp> {
    use {Extremum::*, Nans::*};
    let (extremum, nans) = match stem {
        "min_num" => (Min, Lose),
        "max_num" => (Max, Lose),
        "min3_num" => (Min3, Lose),
        "max3_num" => (Max3, Lose),
        "med3_num" => (Median, Lose),
        "minmax_num" => (MinMax, Lose),
        "maxmin_num" => (MaxMin, Lose),
        "minimum" => (Min, Win),
        "maximum" => (Max, Win),
        "minimum3" => (Min3, Win),
        "maximum3" => (Max3, Win),
        "minimummaximum" => (MinMax, Win),
        "maximumminimum" => (MaxMin, Win),
        _ => return None,
    };
    Some(VectorOp::Extremum(extremum, nans, ty))
}

fn other(stem: &str, ty: Type) -> Option<VectorOp> {
    Some(match stem {
        "cndmask" => VectorOp::Select(ty),
        "add_co" | "addc_co" | "add_co_ci" => VectorOp::AddCarry,
        "sub_co" | "subb_co" | "sub_co_ci" | "subrev_co" | "subbrev_co" | "subrev_co_ci" => {
            VectorOp::SubBorrow
        }
        "div_scale" => VectorOp::DivScale(ty),
        "div_fmas" => VectorOp::DivFmas(ty),
        _ => match stem.split_once('_')? {
            ("cmp" | "cmpx", "class") => VectorOp::Class(ty),
            ("cmp" | "cmpx", predicate) => VectorOp::Compare(predicate_named(predicate)?, ty),
            ("cvt", to) => VectorOp::Convert {
                to: type_named(to)?,
                from: ty,
            },
            _ => return None,
        },
    })
}
