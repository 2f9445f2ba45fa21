//! VOP3P and VOPD. Packed instructions become a pair of plain ones, one for each half.

use super::operands::FIRST_VGPR;
use super::vector_fields::{Fields, Layout};
use super::{Decoder, Result, Word};
use crate::isa::mnemonics::matrix;
use crate::isa::mnemonics::vector::{self as mnemonics, Form, Mnemonic};
use crate::isa::{
    Extension, Operand, Operation, Part, Rest, Type, Vector, VectorOp, WaveSize, tables,
};

impl Decoder<'_> {
    pub(super) fn meaning_of(&self, name: &str) -> Result<Mnemonic> {
        mnemonics::alu(name).ok_or_else(|| self.not_modelled())
    }

    pub(super) fn packed(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        let name = &self.look_up(&tables::VOP3P, word.bits(22, 16))?["v_".len()..];
        if let Some(product) = matrix::product(self.mnemonic) {
            return self.matrix(product, word, second);
        }
        let half_name = name.strip_prefix("pk_");
        let parsed = self.meaning_of(half_name.unwrap_or(name))?;
        let mut fields = self.long_fields(Layout::Long, word, second)?;
        fields.dst_high = false;
        let op_sel_hi = [second.bit(27), second.bit(28), word.bit(14)];
        if half_name.is_none() {
            return self
                .unpacked(parsed, fields, op_sel_hi)
                .map(Operation::Vector);
        }
        let (mut low, mut high) = (fields, fields);
        for (index, source) in fields.src.into_iter().enumerate() {
            (low.src[index].abs, high.src[index].abs) = (false, false);
            (high.src[index].neg, high.src[index].high) = (source.abs, op_sel_hi[index]);
        }
        if name == "pk_mov_b32" {
            high.src[0] = low.src[1];
        }
        Ok(Operation::Pair(match name.ends_with("16") {
            true => [
                self.word_half(parsed, low, 0)?,
                self.word_half(parsed, high, 1)?,
            ],
            false => [
                self.dword_half(parsed, low, 0)?,
                self.dword_half(parsed, high, 1)?,
            ],
        }))
    }

    /// `v_pk_fmac_f16`, the one packed instruction with a short encoding.
    pub(super) fn packed_accumulation(&mut self, mut fields: Fields) -> Result<Operation> {
        self.require(fields.dst_selection.is_none())?;
        if fields.layout != Layout::Short {
            return Err(self.unsupported("its VOP3 form is not modelled"));
        }
        let parsed = Mnemonic {
            form: Form::Plain,
            ..self.meaning_of("fmac_f16")?
        };
        fields.src[2].code = FIRST_VGPR + fields.dst;
        let low = self.word_half(parsed, fields, 0)?;
        fields.src.iter_mut().for_each(|source| source.high = true);
        Ok(Operation::Pair([low, self.word_half(parsed, fields, 1)?]))
    }

    fn word_half(&mut self, parsed: Mnemonic, mut fields: Fields, half: u8) -> Result<Vector> {
        for source in &mut fields.src {
            source.selection = Some((Part::Word(source.high.into()), Extension::Zero));
        }
        fields.dst_selection = Some((Part::Word(half), Rest::Preserve));
        self.vector(parsed, fields)
    }

    fn dword_half(&mut self, parsed: Mnemonic, mut fields: Fields, half: u32) -> Result<Vector> {
        fields.dst += half;
        let mut vector = self.vector(parsed, fields)?;
        for (source, encoded) in vector.src.iter_mut().zip(fields.src) {
            if !encoded.high || source.operand == Operand::None {
                continue;
            }
            source.operand = match self.source(encoded.code, Type::U64)? {
                Operand::Sgpr(number) => Operand::Sgpr(number + 1),
                Operand::Vgpr(number) => Operand::Vgpr(number + 1),
                // Only the sign of an inline integer reaches the high dword.
                Operand::Constant(bits) if (-16..0).contains(&(bits as i64)) => {
                    Operand::Constant(u32::MAX.into())
                }
                Operand::Aperture(_) => return Err(self.unknown()),
                _ => Operand::Constant(0),
            };
        }
        Ok(vector)
    }

    /// The VOP3P instructions that have one result: mixed precision, dot products, AGPR moves.
    fn unpacked(
        &mut self,
        mut parsed: Mnemonic,
        mut fields: Fields,
        op_sel_hi: [bool; 3],
    ) -> Result<Vector> {
        if self.mnemonic.starts_with("v_fma_mix") {
            for (source, is_half) in fields.src.iter_mut().zip(op_sel_hi) {
                source.selection =
                    is_half.then_some((Part::Word(source.high.into()), Extension::Half));
            }
            fields.dst_high = self.mnemonic == "v_fma_mixhi_f16";
            return self.vector(parsed, fields);
        }
        let [a, b, _] = fields.src;
        if self.mnemonic.starts_with("v_dot2")
            && (a.high || b.high || !op_sel_hi[0] || !op_sel_hi[1])
        {
            return Err(self.unsupported("op_sel is not modelled on dot products"));
        }
        match &mut parsed.op {
            VectorOp::DotHalves { negate, .. } => {
                *negate = u8::from(a.neg != b.neg) | u8::from(a.abs != b.abs) << 1;
            }
            // These borrow `neg_lo` to say which sources are signed.
            VectorOp::Dot {
                a_signed, b_signed, ..
            } if self.mnemonic.contains("_iu") => {
                (*a_signed, *b_signed) = (a.neg, b.neg);
            }
            _ => return self.vector(parsed, fields),
        }
        fields.src.iter_mut().for_each(|source| source.abs = false);
        (fields.src[0].neg, fields.src[1].neg) = (false, false);
        self.vector(parsed, fields)
    }

    pub(super) fn dual(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        self.require(self.wave_size == WaveSize::Wave32)?;
        let x_dst = second.bits(31, 24);
        let y_dst = second.bits(23, 17) << 1 | (!x_dst & 1);
        // The first half goes last, to leave its mnemonic as the instruction's.
        let y = self.dual_half(word.bits(21, 17), Fields::short(y_dst, second))?;
        let x = self.dual_half(word.bits(25, 22), Fields::short(x_dst, word))?;
        Ok(Operation::Pair([x, y]))
    }

    fn dual_half(&mut self, opcode: u32, fields: Fields) -> Result<Vector> {
        let mnemonic = self.look_up(&tables::VOPD, opcode)?;
        self.vector(self.meaning_of(&mnemonic["v_dual_".len()..])?, fields)
    }
}
