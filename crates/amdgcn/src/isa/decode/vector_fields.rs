//! The bit fields of VOP1, VOP2, VOPC and VOP3, with their SDWA and DPP words, in one shape.

use super::operands::FIRST_VGPR;
use super::{Decoder, Result, Word};
use crate::isa::{
    Dpp, DppPattern, Extension, Generation, Operation, OutputScale, Part, Rest, register, tables,
};

const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;
const VCC: u32 = register::VCC as u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// VOP1, VOP2, VOPC or a half of VOPD.
    Short,
    /// The VOP3 form of one of those.
    Promoted,
    /// VOP3 or VOP3P, with no short form.
    Long,
}

#[derive(Clone, Copy)]
pub struct SourceFields {
    pub code: u32,
    pub abs: bool,
    pub neg: bool,
    /// `op_sel`
    pub high: bool,
    pub selection: Option<(Part, Extension)>,
}

#[derive(Clone, Copy)]
pub struct Fields {
    pub layout: Layout,
    pub dst: u32,
    /// The destination's `op_sel`.
    pub dst_high: bool,
    pub dst_selection: Option<(Part, Rest)>,
    pub mask_dst: u32,
    pub src: [SourceFields; 3],
    pub clamp: bool,
    pub scale: OutputScale,
    pub dpp: Option<Dpp>,
}

impl Fields {
    /// Operands without modifiers. A mask goes to VCC.
    pub fn plain(layout: Layout, dst: u32, sources: [u32; 3]) -> Self {
        let source = |code| SourceFields {
            code,
            abs: false,
            neg: false,
            high: false,
            selection: None,
        };
        Self {
            layout,
            dst,
            dst_high: false,
            dst_selection: None,
            mask_dst: VCC,
            src: sources.map(source),
            clamp: false,
            scale: OutputScale::One,
            dpp: None,
        }
    }

    /// A short encoding, whose source fields are the low 17 bits of `sources`.
    pub fn short(dst: u32, sources: Word) -> Self {
        Self::plain(
            Layout::Short,
            dst,
            [sources.bits(8, 0), FIRST_VGPR + sources.bits(16, 9), VCC],
        )
    }
}

fn output_scale(field: u32) -> OutputScale {
    [
        OutputScale::One,
        OutputScale::Two,
        OutputScale::Four,
        OutputScale::Half,
    ][field as usize]
}

impl Decoder<'_> {
    pub(super) fn short_vector(&mut self, word: Word) -> Result<Operation> {
        let compares = word.bits(30, 25) == 0x3e;
        match word.bits(30, 25) {
            0x3f => self.look_up(&tables::VOP1, word.bits(16, 9))?,
            0x3e => self.look_up(&tables::VOPC, word.bits(24, 17))?,
            opcode => self.look_up(&tables::VOP2, opcode)?,
        };
        let mut fields = Fields::short(word.bits(24, 17), word);
        if fields.src[0].code == SDWA && self.generation < Generation::Gfx11 {
            self.sdwa(&mut fields, compares)?;
        } else {
            self.dpp(&mut fields)?;
        }
        self.vector_operation(fields)
    }

    pub(super) fn long_vector(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        let opcode = word.bits(25, 16);
        let first_vop1 = if self.generation == Generation::Gfx9 {
            320
        } else {
            384
        };
        let (table, opcode, layout) = match opcode {
            0..256 => (&tables::VOPC, opcode, Layout::Promoted),
            256..320 => (&tables::VOP2, opcode - 256, Layout::Promoted),
            _ if (first_vop1..first_vop1 + 128).contains(&opcode) => {
                (&tables::VOP1, opcode - first_vop1, Layout::Promoted)
            }
            _ => (&tables::VOP3, opcode, Layout::Long),
        };
        let mnemonic = self.look_up(table, opcode)?;
        self.require(layout == Layout::Long || self.has_long_form(mnemonic))?;
        let mut fields = self.long_fields(layout, word, second)?;
        fields.scale = output_scale(second.bits(28, 27));
        if mnemonic.starts_with("v_cmp") {
            fields.mask_dst = fields.dst;
        } else if mnemonic.starts_with("v_bitop3") {
            // The table takes the place of `omod`, `abs` and `neg`.
            let table = second.bits(28, 27) << 6 | word.bits(10, 8) << 3 | second.bits(31, 29);
            return self.truth_table(table as u8, fields);
        } else if has_two_destinations(mnemonic) {
            fields.mask_dst = word.bits(14, 8);
            fields.dst_high = false;
            for source in &mut fields.src {
                (source.abs, source.high) = (false, false);
            }
        }
        self.vector_operation(fields)
    }

    fn has_long_form(&self, mnemonic: &str) -> bool {
        const SHORT_ONLY: [&str; 8] = [
            "v_readfirstlane",
            "v_swap",
            "v_permlane64",
            "v_accvgpr",
            "v_madmk",
            "v_madak",
            "v_fmamk",
            "v_fmaak",
        ];
        !SHORT_ONLY.iter().any(|prefix| mnemonic.starts_with(prefix))
            && (self.generation == Generation::Gfx9 || !mnemonic.starts_with("v_dot"))
    }

    /// The fields that VOP3 and VOP3P share. In VOP3P, `abs` holds `neg_hi`.
    pub(super) fn long_fields(
        &mut self,
        layout: Layout,
        word: Word,
        second: Word,
    ) -> Result<Fields> {
        let codes = [0, 9, 18].map(|low| second.bits(low + 8, low));
        let mut fields = Fields::plain(layout, word.bits(7, 0), codes);
        for (index, source) in (0..).zip(&mut fields.src) {
            source.abs = word.bit(8 + index);
            source.high = word.bit(11 + index);
            source.neg = second.bit(29 + index);
        }
        fields.dst_high = word.bit(14);
        fields.clamp = word.bit(15);
        match self.generation {
            Generation::Gfx9 => self.literal_allowed = false,
            Generation::Gfx10 => {}
            Generation::Gfx11 | Generation::Gfx12 => self.dpp(&mut fields)?,
        }
        Ok(fields)
    }

    fn sdwa(&mut self, fields: &mut Fields, compares: bool) -> Result<()> {
        let word = self.next_word()?;
        self.literal_allowed = false;
        let numbers = [word.bits(7, 0), fields.src[1].code - FIRST_VGPR];
        for ((source, number), low) in fields.src.iter_mut().zip(numbers).zip([16, 24]) {
            let extension = if word.bit(low + 3) {
                Extension::Sign
            } else {
                Extension::Zero
            };
            source.selection = Some((self.sdwa_part(word.bits(low + 2, low))?, extension));
            source.neg = word.bit(low + 4);
            source.abs = word.bit(low + 5);
            source.code = if word.bit(low + 7) {
                number
            } else {
                FIRST_VGPR + number
            };
        }
        if compares {
            if word.bit(15) {
                fields.mask_dst = word.bits(14, 8);
            }
            return Ok(());
        }
        let rest = match word.bits(12, 11) {
            0 => Rest::Zero,
            1 => Rest::SignExtend,
            2 => Rest::Preserve,
            _ => return Err(self.unknown()),
        };
        fields.dst_selection = Some((self.sdwa_part(word.bits(10, 8))?, rest));
        fields.clamp = word.bit(13);
        fields.scale = output_scale(word.bits(15, 14));
        Ok(())
    }

    fn sdwa_part(&self, field: u32) -> Result<Part> {
        match field as u8 {
            byte @ 0..4 => Ok(Part::Byte(byte)),
            word @ 4..6 => Ok(Part::Word(word - 4)),
            6 => Ok(Part::Whole),
            _ => Err(self.unknown()),
        }
    }

    /// Reads the DPP word, if the first source's code announces one.
    fn dpp(&mut self, fields: &mut Fields) -> Result<()> {
        let code = fields.src[0].code;
        let has_dpp8 = self.generation >= Generation::Gfx10;
        if !(code == DPP16 || has_dpp8 && matches!(code, DPP8 | DPP8_FETCH_INACTIVE)) {
            return Ok(());
        }
        let word = self.next_word()?;
        self.literal_allowed = false;
        fields.src[0].code = FIRST_VGPR + word.bits(7, 0);
        if code != DPP16 {
            fields.dpp = Some(Dpp {
                source: 0,
                pattern: DppPattern::Octet(word.bits(31, 8)),
                row_mask: 0xf,
                bank_mask: 0xf,
                zero_invalid: true,
                fetch_inactive: code == DPP8_FETCH_INACTIVE,
            });
            return Ok(());
        }
        if fields.layout == Layout::Short {
            for (source, low) in fields.src.iter_mut().zip([20, 22]) {
                (source.neg, source.abs) = (word.bit(low), word.bit(low + 1));
            }
        }
        fields.dpp = Some(Dpp {
            source: 0,
            pattern: self.dpp_pattern(word.bits(16, 8))?,
            row_mask: word.bits(31, 28) as u8,
            bank_mask: word.bits(27, 24) as u8,
            zero_invalid: word.bit(19),
            fetch_inactive: has_dpp8 && word.bit(18),
        });
        Ok(())
    }

    fn dpp_pattern(&self, control: u32) -> Result<DppPattern> {
        use DppPattern::*;
        let gfx9 = self.generation == Generation::Gfx9;
        let amount = control as u8 & 15;
        Ok(match control {
            0x000..=0x0ff => Quad(control as u8),
            0x101..=0x10f => RowShiftLeft(amount),
            0x111..=0x11f => RowShiftRight(amount),
            0x121..=0x12f => RowRotateRight(amount),
            0x130 if gfx9 => WaveShiftLeft,
            0x134 if gfx9 => WaveRotateLeft,
            0x138 if gfx9 => WaveShiftRight,
            0x13c if gfx9 => WaveRotateRight,
            0x140 => RowMirror,
            0x141 => RowHalfMirror,
            0x142 if gfx9 => Broadcast15,
            0x143 if gfx9 => Broadcast31,
            0x150..=0x15f if self.set.has_row_share => RowShare(amount),
            0x160..=0x16f if !gfx9 => RowXor(amount),
            _ => return Err(self.unknown()),
        })
    }
}

/// Whether the VOP3B layout applies, with a scalar destination in place of `abs` and `op_sel`.
fn has_two_destinations(mnemonic: &str) -> bool {
    ["_co_", "v_div_scale", "64_u32", "64_i32"]
        .iter()
        .any(|part| mnemonic.contains(part))
        && !mnemonic.starts_with("v_cvt")
}
