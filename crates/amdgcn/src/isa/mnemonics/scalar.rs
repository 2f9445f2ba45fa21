//! Scalar ALU and program control mnemonics.

use super::{logic_named, predicate_named, split_type};
use crate::isa::{
    Condition, Control, Counters, Fence, ScalarBinary, ScalarOp, ScalarUnary, Scope, Type,
};

/// A SOP1, SOP2, SOPC or SOPK operation. Where the encoding has too few sources for it, as for
/// `s_addk_i32`, the destination is one of them.
pub fn alu(mnemonic: &str) -> Option<ScalarOp> {
    let name = mnemonic.strip_prefix("s_")?;
    let pack = |a_high, b_high| ScalarOp::Binary(ScalarBinary::Pack { a_high, b_high }, Type::U32);
    Some(match name {
        "getpc_b64" => ScalarOp::GetPc,
        "sext_i32_i8" => ScalarOp::Unary(ScalarUnary::SignExtend(8), Type::I32),
        "sext_i32_i16" => ScalarOp::Unary(ScalarUnary::SignExtend(16), Type::I32),
        "pack_ll_b32_b16" => pack(false, false),
        "pack_lh_b32_b16" => pack(false, true),
        "pack_hl_b32_b16" => pack(true, false),
        "pack_hh_b32_b16" => pack(true, true),
        _ => {
            let (stem, ty) = split_type(name)?;
            unary(stem)
                .map(|op| ScalarOp::Unary(op, ty))
                .or_else(|| binary(stem).map(|op| ScalarOp::Binary(op, ty)))
                .or_else(|| other(stem, ty))?
        }
    })
}

fn unary(stem: &str) -> Option<ScalarUnary> {
    use ScalarUnary::*;
    Some(match stem {
        "mov" | "movk" => Move,
        "not" => Not,
        "abs" => Abs,
        "brev" => ReverseBits,
        "bcnt0_i32" => CountBits(false),
        "bcnt1_i32" => CountBits(true),
        "ff0_i32" => FindLowest(false),
        "ff1_i32" | "ctz_i32" => FindLowest(true),
        "flbit" | "flbit_i32" | "clz_i32" | "cls" | "cls_i32" => CountLeading,
        "wqm" => WholeQuads,
        "quadmask" => QuadMask,
        "bitreplicate_b64" => ReplicateBits,
        _ => return None,
    })
}

fn binary(stem: &str) -> Option<ScalarBinary> {
    use ScalarBinary::*;
    Some(match stem {
        "add" | "addk" | "add_co" | "addk_co" => Add,
        "sub" | "sub_co" => Sub,
        "add_nc" => WrappingAdd,
        "sub_nc" => WrappingSub,
        "addc" | "add_co_ci" => AddCarry,
        "subb" | "sub_co_ci" => SubBorrow,
        "min" => Min,
        "max" => Max,
        "mul" | "mulk" => Mul,
        "mul_hi" => MulHigh,
        "cselect" | "cmov" | "cmovk" => Select,
        "lshl" => ShiftLeft,
        "lshr" | "ashr" => ShiftRight,
        "bfm" => BitMask,
        "bfe" => ExtractBits,
        "bitset0" => SetBit(false),
        "bitset1" => SetBit(true),
        "absdiff" => AbsDifference,
        "lshl1_add" => ShiftAdd(1),
        "lshl2_add" => ShiftAdd(2),
        "lshl3_add" => ShiftAdd(3),
        "lshl4_add" => ShiftAdd(4),
        _ => Logic(logic_named(stem)?),
    })
}

fn other(stem: &str, ty: Type) -> Option<ScalarOp> {
    Some(match stem {
        "bitcmp0" => ScalarOp::TestBit(false, ty),
        "bitcmp1" => ScalarOp::TestBit(true, ty),
        "movrels" => ScalarOp::MoveFromRelative(ty),
        "movreld" => ScalarOp::MoveToRelative(ty),
        _ => match stem.rsplit_once('_')? {
            ("cmp" | "cmpk", predicate) => ScalarOp::Compare(predicate_named(predicate)?, ty),
            (logic, "saveexec") => ScalarOp::SaveExec(logic_named(logic)?, ty),
            (logic, "wrexec") => ScalarOp::WriteExec(logic_named(logic)?, ty),
            _ => return None,
        },
    })
}

pub fn branch_condition(mnemonic: &str) -> Option<Condition> {
    Some(match mnemonic {
        "s_branch" => Condition::Always,
        "s_cbranch_scc0" => Condition::SccZero,
        "s_cbranch_scc1" => Condition::SccSet,
        "s_cbranch_vccz" => Condition::VccZero,
        "s_cbranch_vccnz" => Condition::VccNonZero,
        "s_cbranch_execz" => Condition::ExecZero,
        "s_cbranch_execnz" => Condition::ExecNonZero,
        _ => return None,
    })
}

/// Instructions of any encoding whose operands make no difference.
pub fn without_operands(mnemonic: &str) -> Option<Control> {
    const HINTS: [&str; 22] = [
        "s_nop",
        "s_wait",
        "s_delay_alu",
        "s_clause",
        "s_inst_prefetch",
        "s_set_inst_prefetch_distance",
        "s_prefetch",
        "s_buffer_prefetch",
        "s_setprio",
        "s_wakeup",
        "s_version",
        "s_incperflevel",
        "s_decperflevel",
        "s_ttracedata",
        "s_atc_probe",
        "s_dcache_discard",
        // Taken only under a debugger.
        "s_cbranch_cdbg",
        "s_icache_inv",
        "v_nop",
        "v_pipeflush",
        "v_clrexcp",
        "ds_nop",
    ];
    let wait = |loads, stores, lds| Control::Fence(Fence::Wait(Counters { loads, stores, lds }));
    Some(match mnemonic {
        "s_endpgm" | "s_endpgm_saved" => Control::End,
        "s_barrier" => Control::Barrier,
        "s_sleep" | "s_sleep_var" => Control::Sleep,
        "s_set_gpr_idx_off" => Control::IndexingOff,
        "s_waitcnt_vmcnt" | "s_wait_loadcnt" => wait(true, false, false),
        "s_waitcnt_vscnt" | "s_wait_storecnt" => wait(false, true, false),
        "s_wait_loadcnt_dscnt" => wait(true, false, true),
        "s_wait_storecnt_dscnt" => wait(false, true, true),
        "s_waitcnt_lgkmcnt" | "s_wait_dscnt" | "s_wait_kmcnt" => wait(false, false, true),
        "s_wait_idle" => wait(true, true, true),
        "s_dcache_wb" | "s_dcache_wb_vol" => Control::Fence(Fence::WriteBack(Scope::Agent)),
        "s_dcache_inv" | "s_dcache_inv_vol" | "s_gl1_inv" => {
            Control::Fence(Fence::Invalidate(Scope::Agent))
        }
        _ if HINTS.iter().any(|prefix| mnemonic.starts_with(prefix)) => Control::Nop,
        _ => return None,
    })
}
