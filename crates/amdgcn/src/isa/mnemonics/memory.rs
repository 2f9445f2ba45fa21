//! Memory mnemonics, which gfx11 spells differently from earlier targets.

use super::split_type;
use crate::isa::{AtomicOp, MemoryOp, Part, Type};

/// The size and signedness that a part of a mnemonic names.
pub fn width_named(name: &str) -> Option<(u8, bool)> {
    Some(match name {
        "byte" | "ubyte" | "b8" | "u8" => (1, false),
        "sbyte" | "i8" => (1, true),
        "short" | "ushort" | "b16" | "u16" => (2, false),
        "sshort" | "i16" => (2, true),
        "dword" | "b32" => (4, false),
        "dwordx2" | "b64" => (8, false),
        "dwordx3" | "b96" => (12, false),
        "dwordx4" | "b128" => (16, false),
        "dwordx8" | "b256" => (32, false),
        "dwordx16" | "b512" => (64, false),
        _ => return None,
    })
}

/// A flat, global, scratch or buffer operation.
pub fn vector_memory(mnemonic: &str) -> Option<MemoryOp> {
    let (_, name) = mnemonic.split_once('_')?;
    let Some(name) = name.strip_prefix("atomic_") else {
        return transfer(name);
    };
    if let Some(atomic) = typed_atomic(name) {
        return Some(atomic);
    }
    let (stem, [unsigned, signed, float]) = match name.strip_suffix("_x2") {
        Some(stem) => (stem, [Type::U64, Type::I64, Type::F64]),
        None => (name, [Type::U32, Type::I32, Type::F32]),
    };
    let (stem, ty) = match stem {
        "umin" | "umax" => (&stem[1..], unsigned),
        "smin" | "smax" => (&stem[1..], signed),
        "fmin" | "fmax" | "fcmpswap" => (&stem[1..], float),
        _ => (stem, unsigned),
    };
    Some(MemoryOp::Atomic(atomic_named(stem)?, ty))
}

/// An LDS operation, and whether it writes a destination.
#[derive(Clone, Copy)]
pub struct LdsOperation {
    /// The `second_offset` of a pair is what its offset fields count in.
    pub op: MemoryOp,
    pub returns: bool,
}

pub fn lds(mnemonic: &str) -> Option<LdsOperation> {
    let name = mnemonic.strip_prefix("ds_")?;
    let plain = name.replace("_rtn", "");
    let op = (pair(&plain).or_else(|| transfer(&plain))).or_else(|| typed_atomic(&plain))?;
    let loads = matches!(op, MemoryOp::Load { .. } | MemoryOp::LoadPair { .. });
    Some(LdsOperation {
        op,
        returns: loads || name.contains("_rtn"),
    })
}

fn pair(name: &str) -> Option<MemoryOp> {
    let (stem, width) = name.rsplit_once('_')?;
    let (bytes, _) = width_named(width)?;
    let (verb, stride) = [
        ("2", 1),
        ("_2addr", 1),
        ("2st64", 64),
        ("_2addr_stride64", 64),
    ]
    .into_iter()
    .find_map(|(suffix, stride)| Some((stem.strip_suffix(suffix)?, stride)))?;
    let second_offset = i32::from(bytes) * stride;
    match verb {
        "read" | "load" => Some(MemoryOp::LoadPair {
            bytes,
            second_offset,
        }),
        "write" | "store" | "wrxchg" | "storexchg" => Some(MemoryOp::StorePair {
            bytes,
            second_offset,
        }),
        _ => None,
    }
}

/// A load or store, whose qualifiers come in either order: `load_ubyte_d16_hi`, `load_d16_hi_u8`.
fn transfer(name: &str) -> Option<MemoryOp> {
    let (verb, qualifiers) = name.split_once('_')?;
    let (mut width, mut part) = (None, Part::Whole);
    for qualifier in qualifiers.split('_') {
        match qualifier {
            "d16" => part = Part::Word(0),
            "hi" => part = Part::Word(1),
            _ => width = Some(width_named(qualifier)?),
        }
    }
    let (bytes, signed) = width?;
    match verb {
        "load" | "read" => Some(MemoryOp::Load {
            bytes,
            signed,
            part,
        }),
        "store" | "write" => Some(MemoryOp::Store {
            bytes,
            high: part == Part::Word(1),
        }),
        _ => None,
    }
}

fn typed_atomic(name: &str) -> Option<MemoryOp> {
    let (op, ty) = match name {
        "pk_add_f16" => (AtomicOp::AddHalves, Type::U32),
        "pk_add_bf16" => (AtomicOp::AddBfloats, Type::U32),
        _ => split_type(name).and_then(|(stem, ty)| Some((atomic_named(stem)?, ty)))?,
    };
    Some(MemoryOp::Atomic(op, ty))
}

fn atomic_named(stem: &str) -> Option<AtomicOp> {
    use AtomicOp::*;
    Some(match stem {
        "swap" | "wrxchg" | "storexchg" => Swap,
        "cmpswap" | "cmpst" | "cmpstore" => CompareSwap,
        "add" => Add,
        "sub" => Sub,
        "rsub" => ReverseSub,
        "csub" | "sub_clamp" => SaturatingSub,
        "cond_sub" => ConditionalSub,
        "min" | "min_num" => Min,
        "max" | "max_num" => Max,
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "mskor" => MaskOr,
        "inc" => Increment,
        "dec" => Decrement,
        "wrap" => Wrap,
        _ => return None,
    })
}
