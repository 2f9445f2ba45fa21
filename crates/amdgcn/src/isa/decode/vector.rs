//! From a vector instruction's fields and mnemonic to its operation, with nothing left implicit.

use super::operands::{FIRST_VGPR, LITERAL};
use super::vector_fields::{Fields, Layout, SourceFields};
use super::{Decoder, Result};
use crate::isa::mnemonics::vector::{self as mnemonics, Form, Mnemonic};
use crate::isa::{
    Control, CrossLane, Destination, DppPattern, Extension, Generation, Operand, Operation,
    OutputScale, Part, Rest, Source, Ternary, Type, Vector, VectorOp, WaveSize, register,
};

impl Decoder<'_> {
    pub(super) fn vector_operation(&mut self, fields: Fields) -> Result<Operation> {
        let name = &self.mnemonic["v_".len()..];
        if name == "pk_fmac_f16" {
            return self.packed_accumulation(fields);
        }
        if let Some(name) = name.strip_prefix("s_") {
            return self.uniform(self.meaning_of(name)?, fields);
        }
        let Some(parsed) = mnemonics::alu(name) else {
            return self.cross_lane(fields);
        };
        let vector = self.vector(parsed, fields)?;
        if name.starts_with("swap") {
            return self.swap(vector);
        }
        Ok(Operation::Vector(vector))
    }

    pub(super) fn truth_table(&mut self, table: u8, mut fields: Fields) -> Result<Operation> {
        let mut parsed = self.meaning_of(&self.mnemonic["v_".len()..])?;
        if let VectorOp::Ternary(op, _) = &mut parsed.op {
            *op = Ternary::TruthTable(table);
        }
        for source in &mut fields.src {
            (source.abs, source.neg) = (false, false);
        }
        self.vector(parsed, fields).map(Operation::Vector)
    }

    pub(super) fn vector(&mut self, parsed: Mnemonic, mut fields: Fields) -> Result<Vector> {
        let Mnemonic {
            op,
            form,
            reads_mask,
        } = parsed;
        let signature = op.signature();
        let literal = Fields::plain(fields.layout, 0, [LITERAL; 3]).src[0];
        match form {
            Form::Plain => {}
            Form::Reversed => {
                fields.src.swap(0, 1);
                fields.dpp.iter_mut().for_each(|dpp| dpp.source = 1);
            }
            Form::Accumulating => {
                fields.src[2] = SourceFields {
                    code: FIRST_VGPR + fields.dst,
                    high: fields.dst_high,
                    ..literal
                };
            }
            Form::LiteralFactor => fields.src = [fields.src[0], literal, fields.src[1]],
            Form::LiteralAddend => fields.src[2] = literal,
        }
        let mut src = [Source::NONE; 3];
        for (index, ty) in signature.src.into_iter().enumerate() {
            src[index] = match ty {
                None => break,
                Some(Type::Mask) if !reads_mask => Source::plain(Operand::None, Type::Mask),
                Some(Type::Mask) => Source::plain(
                    self.scalar_source(fields.src[2].code, Type::Mask)?,
                    Type::Mask,
                ),
                Some(ty) => self.vector_source(op, &fields, index, ty)?,
            };
        }
        let writes_exec = self.mnemonic.starts_with("v_cmpx");
        let mask_dst = match signature.writes_mask {
            true if !writes_exec || self.generation == Generation::Gfx9 => {
                self.sgprs(fields.mask_dst, self.dwords(Type::Mask))?
            }
            _ => Operand::None,
        };
        let mut vector = Vector {
            op,
            dst: self.destination(&fields, signature.dst)?,
            mask_dst,
            writes_exec,
            src,
            clamp: fields.clamp && signature.dst.is_some(),
            scale: match signature.dst {
                Some(ty) if ty.is_float() => fields.scale,
                _ => OutputScale::One,
            },
            dpp: fields.dpp,
        };
        self.check_wide_operands(&vector, &fields)?;
        self.use_agprs(&mut vector);
        Ok(vector)
    }

    fn vector_source(
        &mut self,
        op: VectorOp,
        fields: &Fields,
        index: usize,
        ty: Type,
    ) -> Result<Source> {
        let SourceFields {
            mut code,
            abs,
            neg,
            high,
            selection,
        } = fields.src[index];
        // The count of a funnel shift is a 16-bit operand as far as `op_sel` goes.
        let is_count = index == 2
            && matches!(
                op,
                VectorOp::Ternary(Ternary::AlignBits | Ternary::AlignBytes, _)
            );
        let mut high = high && self.has_op_sel(fields) && (ty.bits() == 16 || is_count);
        if self.is_high_half(fields, ty, code.saturating_sub(FIRST_VGPR)) {
            (code, high) = (code - 128, true);
        }
        let whole = (
            if high { Part::Word(1) } else { Part::Whole },
            Extension::Zero,
        );
        let (part, extension) = match selection.unwrap_or(whole) {
            (part, Extension::Sign) if ty.is_float() || ty == Type::Bf16 => (part, Extension::Zero),
            selection => selection,
        };
        let constant_type = match op {
            VectorOp::DotHalves { halves, .. } if index < 2 => halves,
            _ if extension == Extension::Half => Type::F16,
            _ => ty,
        };
        // LLVM folds a float's negation into these even though their operands are integers.
        let takes_sign = matches!(op, VectorOp::Select(_)) || self.mnemonic.starts_with("v_pk_");
        if (abs || neg) && !ty.is_float() && ty != Type::Bf16 && !takes_sign {
            return Err(self.unsupported("neg and abs are not modelled on this operand"));
        }
        let operand = self.source(code, constant_type)?;
        Ok(Source {
            operand,
            ty,
            part,
            extension,
            abs,
            neg,
        })
    }

    fn destination(&self, fields: &Fields, ty: Option<Type>) -> Result<Destination> {
        let Some(ty) = ty else {
            let (operand, ty) = (Operand::None, Type::U32);
            return Ok(Destination {
                operand,
                ty,
                part: Part::Whole,
                rest: Rest::Zero,
            });
        };
        let (number, high) = match self.is_high_half(fields, ty, fields.dst) {
            true => (fields.dst - 128, true),
            false => (fields.dst, fields.dst_high && self.has_op_sel(fields)),
        };
        let (part, rest) = match (fields.dst_selection, ty.bits()) {
            (Some((Part::Whole, _)), 16) => (Part::Word(0), Rest::Zero),
            (None, 16) if self.keeps_other_half(fields) => {
                (Part::Word(high.into()), Rest::Preserve)
            }
            (None, 16) => (Part::Word(0), Rest::Zero),
            (None | Some((Part::Whole, _)), _) => (Part::Whole, Rest::Zero),
            (Some(selection), _) => selection,
        };
        Ok(Destination {
            operand: self.vgprs(number, ty.dwords())?,
            ty,
            part,
            rest,
        })
    }

    /// From gfx11 on, short encodings name the high halves of v0 to v127 as 128 to 255.
    fn is_high_half(&self, fields: &Fields, ty: Type, number: u32) -> bool {
        self.generation >= Generation::Gfx11
            && fields.layout == Layout::Short
            && ty.bits() == 16
            && fields.dst_selection.is_none()
            && number >= 128
    }

    fn has_op_sel(&self, fields: &Fields) -> bool {
        self.generation >= Generation::Gfx11
            || (fields.layout == Layout::Long && !self.mnemonic.contains("legacy"))
    }

    /// Whether a 16-bit result leaves the register's other half alone, as LLVM assumes in
    /// `zeroesHigh16BitsOfDest`.
    fn keeps_other_half(&self, fields: &Fields) -> bool {
        self.generation > Generation::Gfx9
            || self.has_op_sel(fields)
            || matches!(self.mnemonic, "v_mac_f16" | "v_madmk_f16" | "v_madak_f16")
    }

    /// 64-bit operands have no parts, and only one DPP pattern, from gfx90a on.
    fn check_wide_operands(&self, vector: &Vector, fields: &Fields) -> Result<()> {
        let mut types = vector
            .src
            .iter()
            .map(|source| source.ty)
            .chain([vector.dst.ty]);
        if !types.any(|ty| ty.bits() == 64 && ty != Type::Mask) {
            return Ok(());
        }
        let dpp_is_valid = vector.dpp.is_none_or(|dpp| {
            matches!(dpp.pattern, DppPattern::RowShare(_)) && self.generation == Generation::Gfx9
        });
        self.require(dpp_is_valid && fields.src[0].selection.is_none())
    }

    fn use_agprs(&self, vector: &mut Vector) {
        let (dst, src) = (&mut vector.dst.operand, &mut vector.src[0].operand);
        let operands = match self.mnemonic {
            "v_accvgpr_read_b32" => [Some(src), None],
            "v_accvgpr_write_b32" => [Some(dst), None],
            "v_accvgpr_mov_b32" => [Some(dst), Some(src)],
            _ => return,
        };
        vector.clamp = false;
        for operand in operands {
            if let Some(Operand::Vgpr(number)) = operand {
                *number += register::AGPR0;
            }
        }
    }

    fn swap(&self, forward: Vector) -> Result<Operation> {
        let (dst, src) = (forward.dst, forward.src[0]);
        self.require(matches!(src.operand, Operand::Vgpr(_)) && self.words_read == 1)?;
        let mut back = forward;
        (back.dst.operand, back.src[0].operand) = (src.operand, dst.operand);
        if dst.ty == Type::U16 {
            back.dst.part = Part::Word((src.part == Part::Word(1)).into());
            back.src[0].part = dst.part;
        }
        Ok(Operation::Pair([forward, back]))
    }

    fn cross_lane(&mut self, fields: Fields) -> Result<Operation> {
        if fields.dpp.is_some() || fields.dst_selection.is_some() {
            return Err(self.unsupported("its DPP and SDWA forms are not modelled"));
        }
        let [a, b, c] = fields.src.map(|source| source.code);
        let dst = self.vgprs(fields.dst, 1)?;
        let operation = match self.mnemonic {
            "v_readfirstlane_b32" => CrossLane::ReadFirstLane {
                dst: self.sgprs(fields.dst, 1)?,
                src: self.vgpr_source(a)?,
            },
            "v_readlane_b32" => CrossLane::ReadLane {
                dst: self.sgprs(fields.dst, 1)?,
                src: self.vgpr_source(a)?,
                lane: self.scalar_source(b, Type::U32)?,
            },
            "v_writelane_b32" => CrossLane::WriteLane {
                dst,
                src: self.scalar_source(a, Type::U32)?,
                lane: self.scalar_source(b, Type::U32)?,
            },
            "v_permlane16_b32" | "v_permlanex16_b32" => CrossLane::PermuteRow {
                dst,
                src: self.vgpr_source(a)?,
                selects: [
                    self.scalar_source(b, Type::U32)?,
                    self.scalar_source(c, Type::U32)?,
                ],
                other_row: self.mnemonic == "v_permlanex16_b32",
                fetch_inactive: fields.src[0].high,
                zero_invalid: fields.src[1].high,
            },
            "v_permlane16_var_b32" | "v_permlanex16_var_b32" => CrossLane::PermuteRowByLane {
                dst,
                src: self.vgpr_source(a)?,
                select: self.vgpr_source(b)?,
                other_row: self.mnemonic == "v_permlanex16_var_b32",
                fetch_inactive: fields.src[0].high,
                zero_invalid: fields.src[1].high,
            },
            "v_permlane16_swap_b32" | "v_permlane32_swap_b32" => CrossLane::SwapRuns {
                dst,
                src: self.vgpr_source(a)?,
                length: if self.mnemonic.contains("lane16") {
                    16
                } else {
                    32
                },
            },
            "v_permlane64_b32" => CrossLane::SwapHalves {
                dst,
                src: self.vgpr_source(a)?,
            },
            "v_movreld_b32" | "v_movrels_b32" | "v_movrelsd_b32" => {
                let src_relative = self.mnemonic != "v_movreld_b32";
                CrossLane::MoveRelative {
                    dst,
                    src: if src_relative {
                        self.vgpr_source(a)?
                    } else {
                        self.source(a, Type::U32)?
                    },
                    dst_relative: self.mnemonic != "v_movrels_b32",
                    src_relative,
                }
            }
            _ => return self.without_operands(),
        };

        Ok(match (operation, self.wave_size) {
            (CrossLane::SwapHalves { .. }, WaveSize::Wave32) => Operation::Control(Control::Nop),
            _ => Operation::CrossLane(operation),
        })
    }
}
