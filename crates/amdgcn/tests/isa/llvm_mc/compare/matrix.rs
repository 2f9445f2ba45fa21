//! The operands and modifiers of MFMA and WMMA.

use omprtl_amdgcn::isa::*;

use super::{Check, Expected::*, Outcome, same};

impl Check<'_> {
    pub(super) fn matrix(&self, matrix: &Matrix) -> Outcome {
        let listing = self.listing;
        let [factor, sum] =
            [matrix.factor_dwords(), matrix.sum_dwords()].map(|dwords| dwords as u32);
        let [a, b, c] = matrix.src;
        let addend = match (c, matrix.sum) {
            (Operand::Constant(_), Element::Float(ty)) => Typed(c, ty),
            _ => Dwords(c, sum),
        };
        self.operands(&[
            Dwords(matrix.dst, sum),
            Dwords(a, factor),
            Dwords(b, factor),
            addend,
        ])?;
        same("clamp", matrix.clamp, listing.has("clamp"))?;
        let flags = |name| [0, 1, 2].map(|index| listing.flag(name, index) == Some(true));
        let [a, b] = matrix.negate_factors;
        let low = match matrix.factors {
            [
                Element::Integer { signed: a, .. },
                Element::Integer { signed: b, .. },
            ] => [a, b, flags("neg_lo")[2]],
            _ => [a[0], b[0], matrix.negate_addend],
        };
        match matrix.layout {
            Layout::Mfma { .. } if matrix.sum.bits() == 64 => {
                return same("neg", low, flags("neg"));
            }
            Layout::Mfma {
                shared_bits,
                shared_block,
                b_rows,
            } => {
                same("cbsz", shared_bits.into(), listing.number("cbsz"))?;
                same(
                    "abid",
                    shared_block.into(),
                    listing.number("abid") * i64::from(shared_bits != 0),
                )?;
                return same("blgp", b_rows == [0, 1, 2, 3], listing.number("blgp") == 0);
            }
            Layout::ReplicatedWmma { high } => same("op_sel", high, flags("op_sel")[2])?,
            Layout::PackedWmma => {}
        }
        same("neg_lo", low, flags("neg_lo"))?;
        match matrix.sum {
            Element::Float(_) => same("neg_hi", [a[1], b[1], matrix.abs_addend], flags("neg_hi")),
            Element::Integer { .. } => Ok(()),
        }
    }
}
