//! The decoder: bit fields to an [`Instruction`], by way of the opcode's mnemonic.

mod fence;
mod gfx12_memory;
mod matrix;
mod memory;
mod operands;
mod packed;
mod scalar;
mod uniform;
mod vector;
mod vector_fields;

use super::tables::{self, Table};
use super::{
    DecodeError, Generation, Instruction, InstructionSet, Operation, Target, WaveSize, mnemonics,
};

type Result<T> = std::result::Result<T, DecodeError>;

/// Decodes the instruction at the start of `code`, which may hold any bytes.
pub fn decode(target: Target, wave_size: WaveSize, code: &[u8]) -> Result<Instruction> {
    let mut decoder = Decoder {
        set: target.set,
        generation: target.set.generation,
        wave_size,
        code,
        words_read: 0,
        literal: None,
        literal_allowed: true,
        mnemonic: "",
    };
    let operation = decoder.operation()?;
    Ok(Instruction {
        mnemonic: decoder.mnemonic,
        length: 4 * decoder.words_read as u8,
        operation,
    })
}

/// One dword of an instruction.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    /// Bits `high` down to `low`, inclusive.
    fn bits(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    /// Bits `high` down to 0, as a signed number.
    fn signed(self, high: u32) -> i32 {
        (self.0 as i32) << (31 - high) >> (31 - high)
    }

    fn bit(self, index: u32) -> bool {
        self.0 >> index & 1 != 0
    }
}

/// The state of decoding one instruction.
struct Decoder<'a> {
    set: &'static InstructionSet,
    generation: Generation,
    wave_size: WaveSize,
    code: &'a [u8],
    words_read: usize,
    /// The literal that all operands share, once one has asked for it.
    literal: Option<u32>,
    literal_allowed: bool,
    mnemonic: &'static str,
}

impl Decoder<'_> {
    fn operation(&mut self) -> Result<Operation> {
        use Generation::*;
        let word = self.next_word()?;
        match (word.bits(31, 26), self.generation) {
            (0x00..=0x1f, _) => self.short_vector(word),
            (0x20..=0x2f, _) => self.scalar(word),
            (0x30, Gfx9) | (0x3d, Gfx10 | Gfx11 | Gfx12) => self.scalar_memory(word),
            (0x34, Gfx9) if word.bits(25, 23) == 7 => self.packed(word),
            (0x33, Gfx10 | Gfx11 | Gfx12) if word.bits(25, 23) == 0 => self.packed(word),
            (0x34, Gfx9) | (0x35, Gfx10 | Gfx11 | Gfx12) => self.long_vector(word),
            (0x32, Gfx11 | Gfx12) => self.dual(word),
            (0x36, _) => self.lds(word),
            (0x37, Gfx9 | Gfx10 | Gfx11) => self.flat(word),
            (0x3b, Gfx12) => self.gfx12_flat(word),
            (0x38, Gfx9 | Gfx10 | Gfx11) => self.buffer(word),
            (0x31, Gfx12) => self.gfx12_buffer(word),
            (0x3a, Gfx9 | Gfx10 | Gfx11) => self.refuse_family("tbuffer_*"),
            (0x3c, Gfx9) => self.image(word.bits(24, 18)),
            (0x3c, Gfx10) => self.image(word.bits(24, 18) | word.bits(0, 0) << 7),
            (0x3c, Gfx11) => self.image(word.bits(25, 18)),
            (0x34 | 0x39, Gfx12) => self.refuse_family("image_*"),
            _ => Err(self.unknown()),
        }
    }

    fn next_word(&mut self) -> Result<Word> {
        let (words, _) = self.code.as_chunks();
        let bytes = words.get(self.words_read).ok_or(DecodeError::Truncated)?;
        self.words_read += 1;
        Ok(Word(u32::from_le_bytes(*bytes)))
    }

    /// Finds the mnemonic, and keeps it for the instruction or its error.
    fn look_up(&mut self, table: &Table, opcode: u32) -> Result<&'static str> {
        self.mnemonic = (table.mnemonic(self.set, opcode)).ok_or_else(|| self.unknown())?;
        Ok(self.mnemonic)
    }

    /// The last resort for a mnemonic: a hint, a fence or the like, or else a refusal.
    fn without_operands(&self) -> Result<Operation> {
        mnemonics::scalar::without_operands(self.mnemonic)
            .map(Operation::Control)
            .ok_or_else(|| self.not_modelled())
    }

    fn image(&mut self, opcode: u32) -> Result<Operation> {
        self.next_word()?;
        self.look_up(&tables::MIMG, opcode)?;
        Err(self.not_modelled())
    }

    fn refuse_family(&mut self, family: &'static str) -> Result<Operation> {
        self.mnemonic = family;
        Err(self.not_modelled())
    }

    fn require(&self, valid: bool) -> Result<()> {
        if valid { Ok(()) } else { Err(self.unknown()) }
    }

    fn unknown(&self) -> DecodeError {
        let words = self.code.as_chunks().0.iter().take(self.words_read);
        DecodeError::Unknown {
            words: words.map(|bytes| u32::from_le_bytes(*bytes)).collect(),
        }
    }

    fn unsupported(&self, reason: &'static str) -> DecodeError {
        DecodeError::Unsupported {
            mnemonic: self.mnemonic,
            reason,
        }
    }

    fn not_modelled(&self) -> DecodeError {
        self.unsupported(
            match self.mnemonic.split('_').take(2).collect::<Vec<_>>()[..] {
                ["v", "mfma" | "wmma"] => "matrices of this element type are not modelled",
                ["v", "smfmac" | "swmmac"] => "sparse matrices are not modelled",
                ["image", _] => "image instructions are not modelled",
                ["s", "code"] | ["v", "illegal"] => "it is padding, and must never run",
                _ => "it is not modelled",
            },
        )
    }
}
