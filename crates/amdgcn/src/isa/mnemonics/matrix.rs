//! Matrix mnemonics, such as `v_mfma_f32_16x16x4_4b_f16` and `v_wmma_i32_16x16x16_iu8`.

use super::type_named;
use crate::isa::{Element, Shape};

pub struct Product {
    pub shape: Shape,
    /// Signed, if an integer.
    pub factor: Element,
    pub sum: Element,
}

fn element_named(name: &str) -> Option<Element> {
    let integer = |bits| Element::Integer { bits, signed: true };
    Some(match name {
        "iu4" => integer(4),
        "i8" | "iu8" => integer(8),
        "i32" => integer(32),
        _ => Element::Float(type_named(name)?),
    })
}

/// `None` for sparse matrices, and for floats of 8 bits or fewer or of reduced precision.
pub fn product(mnemonic: &str) -> Option<Product> {
    let name = (mnemonic.strip_prefix("v_mfma_")).or(mnemonic.strip_prefix("v_wmma_"))?;
    let (sum, rest) = name.trim_end_matches("_1k").split_once('_')?;
    let (size, rest) = rest.split_once('x')?;
    let (_, rest) = rest.split_once('x')?;
    let (depth, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let (size, depth): (u8, u8) = (size.parse().ok()?, depth.parse().ok()?);
    let factor = element_named(rest.rsplit('_').next()?)?;
    // Before gfx942 names leave the blocks out. There are as many as fill the factors' registers.
    let dwords = match factor.bits() {
        16 if !rest.contains("bf16") || mnemonic.ends_with("_1k") => 2,
        64 => 2,
        _ => 1,
    };
    let blocks = match rest.strip_prefix('_') {
        Some(rest) => rest
            .split_once("b_")
            .map_or(Some(1), |(blocks, _)| blocks.parse().ok())?,
        None => (64 * 32 * dwords / factor.bits() / usize::from(size) / usize::from(depth)) as u8,
    };
    Some(Product {
        shape: Shape {
            blocks,
            size,
            depth,
        },
        factor,
        sum: element_named(sum)?,
    })
}
