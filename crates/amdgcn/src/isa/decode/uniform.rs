//! Float operations on scalar registers: those of the scalar unit, and the `v_s_*` transcendentals.

use super::vector_fields::{Fields, Layout};
use super::{Decoder, Result};
use crate::isa::mnemonics::vector::{self as mnemonics, Form, Mnemonic};
use crate::isa::{Operand, Operation, Part, Rest, Type, VectorOp};

/// The meaning of a scalar mnemonic that computes with floats, which is that of its vector namesake.
pub fn scalar_float(mnemonic: &str) -> Option<Mnemonic> {
    let name = mnemonic.strip_prefix("s_")?;
    let parsed = mnemonics::alu(name.strip_prefix("cvt_hi_").map_or(name, |_| "cvt_f32_f16"))?;
    let signature = parsed.op.signature();
    let mut types = [signature.dst, signature.src[0]].into_iter().flatten();
    types.any(Type::is_float).then_some(parsed)
}

impl Decoder<'_> {
    /// SOP1, SOP2 or SOPC.
    pub(super) fn scalar_float(
        &mut self,
        mut parsed: Mnemonic,
        dst: u32,
        [a, b]: [u32; 2],
    ) -> Result<Operation> {
        if parsed.form == Form::Accumulating {
            parsed.form = Form::Plain;
        }
        let mut fields = Fields::plain(Layout::Long, dst, [a, b, dst]);
        fields.src[0].high = self.mnemonic == "s_cvt_hi_f32_f16";
        self.uniform(parsed, fields)
    }

    pub(super) fn uniform(&mut self, parsed: Mnemonic, fields: Fields) -> Result<Operation> {
        let mut vector = self.vector(parsed, fields)?;
        self.require(vector.dpp.is_none() && !matches!(vector.src[0].operand, Operand::Vgpr(_)))?;
        if let VectorOp::Compare(..) = vector.op {
            vector.mask_dst = Operand::Scc;
        } else {
            self.require(fields.dst < 128)?;
            vector.dst.operand = self.sgprs(fields.dst, 1)?;
        }
        if vector.dst.ty.bits() == 16 {
            (vector.dst.part, vector.dst.rest) = (Part::Word(0), Rest::Zero);
        }
        Ok(Operation::Uniform(vector))
    }
}
