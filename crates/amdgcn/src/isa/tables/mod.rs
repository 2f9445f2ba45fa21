//! Which mnemonic each opcode has in each instruction set: one table for each encoding.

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

use super::InstructionSet;
use super::instruction_set as sets;

/// A bit for each instruction set.
type Sets = u32;

const GFX906: Sets = sets::GCN5.bit;
const GFX908: Sets = sets::CDNA1.bit;
const GFX90A: Sets = sets::CDNA2.bit;
const GFX942: Sets = sets::CDNA3.bit;
const GFX950: Sets = sets::CDNA4.bit;
const GFX10: Sets = sets::RDNA2.bit;
const GFX11_0: Sets = sets::RDNA3.bit;
const GFX11_5: Sets = sets::RDNA3_5.bit;
const GFX12: Sets = sets::RDNA4.bit;
const GFX9_4: Sets = GFX942 | GFX950;
const CDNA: Sets = GFX908 | GFX90A | GFX9_4;
const GFX9: Sets = GFX906 | CDNA;
const GFX11: Sets = GFX11_0 | GFX11_5;
const RDNA: Sets = GFX10 | GFX11 | GFX12;
const ALL: Sets = GFX9 | RDNA;

/// Rows of instruction sets, an opcode, and the mnemonics of that opcode and those that follow it.
pub struct Table(&'static [(Sets, u32, &'static str)]);

impl Table {
    pub fn mnemonic(&self, set: &InstructionSet, opcode: u32) -> Option<&'static str> {
        let (_, first, mnemonics) = self
            .0
            .iter()
            .filter(|(sets, first, _)| sets & set.bit != 0 && *first <= opcode)
            .max_by_key(|(_, first, _)| first)?;
        // Names are too short to repay the search that `str::split` sets up for each.
        let mut names = mnemonics.as_bytes().split(|&byte| byte == b' ');
        let skipped = names.by_ref().take((opcode - first) as usize);
        let start: usize = skipped.map(|name| name.len() + 1).sum();
        let length = names.next()?.len();
        mnemonics.get(start..start + length)
    }
}
