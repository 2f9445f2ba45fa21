//! From a mnemonic to its operation. Each function gives `None` for what is not modelled.

pub mod matrix;
pub mod memory;
pub mod scalar;
pub mod vector;

use super::{Logic, Predicate, Type};

fn type_named(suffix: &str) -> Option<Type> {
    Some(match suffix {
        "b16" | "u16" => Type::U16,
        "i16" => Type::I16,
        "f16" => Type::F16,
        "bf16" => Type::Bf16,
        "b32" | "u32" => Type::U32,
        "i32" => Type::I32,
        "f32" => Type::F32,
        "b64" | "u64" => Type::U64,
        "i64" => Type::I64,
        "f64" => Type::F64,
        _ => return None,
    })
}

/// Splits `add_f32` into `add` and its type.
fn split_type(name: &str) -> Option<(&str, Type)> {
    let (stem, suffix) = name.rsplit_once('_')?;
    Some((stem, type_named(suffix)?))
}

fn logic_named(name: &str) -> Option<Logic> {
    Some(match name {
        "and" => Logic::And,
        "or" => Logic::Or,
        "xor" => Logic::Xor,
        "nand" => Logic::Nand,
        "nor" => Logic::Nor,
        "xnor" => Logic::Xnor,
        "andn2" | "and_not1" => Logic::AndNot,
        "orn2" | "or_not1" => Logic::OrNot,
        "andn1" | "and_not0" => Logic::NotAnd,
        "orn1" | "or_not0" => Logic::NotOr,
        _ => return None,
    })
}

fn predicate_named(name: &str) -> Option<Predicate> {
    Some(match name {
        "f" => Predicate::Never,
        "lt" => Predicate::Lt,
        "eq" => Predicate::Eq,
        "le" => Predicate::Le,
        "gt" => Predicate::Gt,
        "lg" | "ne" => Predicate::Lg,
        "ge" => Predicate::Ge,
        "o" => Predicate::Ordered,
        "u" => Predicate::Unordered,
        "nge" => Predicate::NotGe,
        "nlg" => Predicate::NotLg,
        "ngt" => Predicate::NotGt,
        "nle" => Predicate::NotLe,
        "neq" => Predicate::NotEq,
        "nlt" => Predicate::NotLt,
        "t" | "tru" => Predicate::Always,
        _ => return None,
    })
}
