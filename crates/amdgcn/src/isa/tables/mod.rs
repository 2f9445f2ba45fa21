//! Which mnemonic each opcode has on each target: one table for each encoding.

mod compare;
mod image;
mod lds;
mod memory;
mod scalar;
mod vector;

pub use compare::VOPC;
pub use image::MIMG;
pub use lds::DS;
pub use memory::{FLAT, GLOBAL, MUBUF, SCRATCH};
pub use scalar::{SMEM, SOP1, SOP2, SOPC, SOPK, SOPP};
pub use vector::{VOP1, VOP2, VOP3, VOP3P, VOPD};

use super::Target;

type Targets = u8;

const fn only(target: Target) -> Targets {
    1 << target as u8
}

const GFX906: Targets = only(Target::Gfx906);
const GFX908: Targets = only(Target::Gfx908);
const GFX90A: Targets = only(Target::Gfx90a);
const GFX942: Targets = only(Target::Gfx942);
const CDNA: Targets = GFX908 | GFX90A | GFX942;
const GFX9: Targets = GFX906 | CDNA;
const GFX10: Targets = only(Target::Gfx1030);
const GFX11: Targets = only(Target::Gfx1100);
const ALL: Targets = GFX9 | GFX10 | GFX11;

/// Rows of targets, an opcode, and the mnemonics of that opcode and those that follow it.
pub struct Table(&'static [(Targets, u32, &'static str)]);

impl Table {
    pub fn mnemonic(&self, target: Target, opcode: u32) -> Option<&'static str> {
        let (_, first, mnemonics) = self
            .0
            .iter()
            .filter(|(targets, first, _)| targets & only(target) != 0 && *first <= opcode)
            .max_by_key(|(_, first, _)| first)?;
        mnemonics.split(' ').nth((opcode - first) as usize)
    }
}
