//! Operand codes: registers, inline constants and literals.

use super::{Decoder, Result};
use crate::isa::{Aperture, Generation, Operand, Type, WaveSize, register};

pub const LITERAL: u32 = 255;
/// The source code of v0.
pub const FIRST_VGPR: u32 = 256;

/// The inline constants 0.5, -0.5, 1, -1, 2, -2, 4, -4 and 1/(2 pi), as f16, f32 and f64.
const INLINE_FLOATS: [(u16, u32, u64); 9] = [
    (0x3800, 0x3f00_0000, 0x3fe0 << 48),
    (0xb800, 0xbf00_0000, 0xbfe0 << 48),
    (0x3c00, 0x3f80_0000, 0x3ff0 << 48),
    (0xbc00, 0xbf80_0000, 0xbff0 << 48),
    (0x4000, 0x4000_0000, 0x4000 << 48),
    (0xc000, 0xc000_0000, 0xc000 << 48),
    (0x4400, 0x4080_0000, 0x4010 << 48),
    (0xc400, 0xc080_0000, 0xc010 << 48),
    (0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882),
];

impl Decoder<'_> {
    pub(super) fn dwords(&self, ty: Type) -> u32 {
        match (ty, self.wave_size) {
            (Type::Mask, WaveSize::Wave32) => 1,
            _ => ty.dwords(),
        }
    }

    /// A run of scalar registers, or the null register.
    pub(super) fn sgprs(&self, code: u32, dwords: u32) -> Result<Operand> {
        let number = match (code, self.generation) {
            (125, Generation::Gfx10) | (124, Generation::Gfx11 | Generation::Gfx12) => {
                return Ok(Operand::None);
            }
            (125, Generation::Gfx9) => return Err(self.unknown()),
            (125, Generation::Gfx11 | Generation::Gfx12) => register::M0.into(),
            _ => code,
        };
        let fits = (number + dwords) as usize <= register::SCALAR_COUNT;
        self.require(fits && number.is_multiple_of(dwords.next_power_of_two().min(4)))?;
        Ok(Operand::Sgpr(number as u8))
    }

    /// A run of VGPRs, or of AGPRs if `accumulation`.
    pub(super) fn vector_registers(
        &self,
        number: u32,
        dwords: u32,
        accumulation: bool,
    ) -> Result<Operand> {
        self.require(number + dwords <= register::AGPR0.into())?;
        Ok(Operand::Vgpr(
            number as u16 + if accumulation { register::AGPR0 } else { 0 },
        ))
    }

    pub(super) fn vgprs(&self, number: u32, dwords: u32) -> Result<Operand> {
        self.vector_registers(number, dwords, false)
    }

    /// A source that cannot be a VGPR.
    pub(super) fn scalar_source(&mut self, code: u32, ty: Type) -> Result<Operand> {
        self.require(code < FIRST_VGPR)?;
        self.source(code, ty)
    }

    /// A source that must be a VGPR.
    pub(super) fn vgpr_source(&mut self, code: u32) -> Result<Operand> {
        self.require(code >= FIRST_VGPR)?;
        self.source(code, Type::U32)
    }

    pub(super) fn source(&mut self, code: u32, ty: Type) -> Result<Operand> {
        Ok(match code {
            0..=127 => self.sgprs(code, self.dwords(ty))?,
            128..=192 => integer_constant(i64::from(code) - 128, ty),
            193..=208 => integer_constant(192 - i64::from(code), ty),
            235 => Operand::Aperture(Aperture::SharedBase),
            236 => Operand::Aperture(Aperture::SharedLimit),
            237 => Operand::Aperture(Aperture::PrivateBase),
            238 => Operand::Aperture(Aperture::PrivateLimit),
            240..=248 => {
                let (half, single, double) = INLINE_FLOATS[code as usize - 240];
                Operand::Constant(match ty {
                    Type::F16 => half.into(),
                    Type::Bf16 => (single >> 16).into(),
                    _ if self.dwords(ty) == 1 => single.into(),
                    _ => double,
                })
            }
            251 => Operand::VccZero,
            252 => Operand::ExecZero,
            253 => Operand::Scc,
            LITERAL => {
                let literal = self.literal()?;
                Operand::Constant(match ty {
                    Type::F64 => u64::from(literal) << 32,
                    Type::I64 => i64::from(literal as i32) as u64,
                    _ => literal.into(),
                })
            }
            FIRST_VGPR.. => self.vgprs(code - FIRST_VGPR, ty.dwords())?,
            _ => return Err(self.unknown()),
        })
    }

    fn literal(&mut self) -> Result<u32> {
        self.require(self.literal_allowed)?;
        let literal = match self.literal {
            Some(literal) => literal,
            None => self.next_word()?.0,
        };
        self.literal = Some(literal);
        Ok(literal)
    }
}

/// Narrow types get a whole dword, since `op_sel` and SDWA can reach all of it.
pub fn integer_constant(value: i64, ty: Type) -> Operand {
    Operand::Constant(match ty.dwords() {
        1 => (value as u32).into(),
        _ => value as u64,
    })
}
