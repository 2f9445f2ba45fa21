//! Loaded machine code, and its translation.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::stretch::Stretch;
use super::{Translator, Variant};
use crate::isa::{self, Control, Operation, Target};
use crate::step::Translated;

/// Bytes of code whose table of instructions is allocated together.
const PAGE: usize = 512;

/// What starts at a dword of the code.
#[derive(Default)]
struct Entry {
    instruction: OnceLock<Translated>,
    stretch: OnceLock<Box<Stretch>>,
}

type Page = [Entry; PAGE / 4];

/// The machine code of one loaded code object, translated as it is first reached.
pub struct Code {
    target: Target,
    load_address: u64,
    bytes: Box<[u8]>,
    /// By [`Variant::index`].
    tables: [OnceLock<Tables>; Variant::COUNT],
}

struct Tables {
    pages: Box<[OnceLock<Box<Page>>]>,
    translated: AtomicU64,
}

impl Code {
    pub fn new(target: Target, load_address: u64, code: &[u8]) -> Self {
        Self {
            target,
            load_address,
            bytes: code.into(),
            tables: Default::default(),
        }
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether `address` lies in the code.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.load_address) < self.bytes.len() as u64
    }

    fn offset(&self, pc: u64) -> Option<usize> {
        (self.contains(pc) && pc.is_multiple_of(4)).then(|| (pc - self.load_address) as usize)
    }

    pub fn translation(&self, variant: Variant) -> Translation<'_> {
        let tables = self.tables[variant.index()].get_or_init(|| Tables {
            pages: self.bytes.chunks(PAGE).map(|_| OnceLock::new()).collect(),
            translated: AtomicU64::new(0),
        });
        Translation {
            code: self,
            tables,
            variant,
        }
    }
}

/// The code, as translated for one variant.
#[derive(Clone, Copy)]
pub struct Translation<'a> {
    code: &'a Code,
    tables: &'a Tables,
    pub variant: Variant,
}

impl<'a> Translation<'a> {
    /// `None` if no instruction can be there.
    #[inline(always)]
    pub fn instruction(&self, pc: u64) -> Option<&'a Translated> {
        let known = self.known(pc).and_then(|entry| entry.instruction.get());
        known.or_else(|| self.translate_from(pc))
    }

    /// The stretch that starts at `pc`, if an instruction can be there.
    #[inline(always)]
    pub fn stretch(&self, pc: u64) -> Option<&'a Stretch> {
        let known = self.known(pc).and_then(|entry| entry.stretch.get());
        known.map(Box::as_ref).or_else(|| self.make_stretch(pc))
    }

    #[inline(always)]
    fn known(&self, pc: u64) -> Option<&'a Entry> {
        // The low bits of a misaligned address put it far outside.
        let dword = pc.wrapping_sub(self.code.load_address).rotate_right(2) as usize;
        Some(&self.tables.pages.get(dword / (PAGE / 4))?.get()?[dword % (PAGE / 4)])
    }

    #[cold]
    fn make_stretch(&self, pc: u64) -> Option<&'a Stretch> {
        let first = self.instruction(pc)?;
        let make = || {
            Box::new(Stretch::starting_at(
                first,
                |pc| self.instruction(pc),
                |pc| self.code.offset(pc).is_some(),
            ))
        };
        Some(self.known(pc)?.stretch.get_or_init(make))
    }

    /// What the instruction at `pc` was translated from. One that cannot be decoded halts.
    pub fn operation(&self, pc: u64) -> Operation {
        let (code, wave_size) = (self.code, self.variant.wave_size);
        code.offset(pc)
            .and_then(|offset| isa::decode(code.target, wave_size, &code.bytes[offset..]).ok())
            .map_or(Operation::Control(Control::Halt), |decoded| {
                decoded.operation
            })
    }

    /// Puts an instruction in place of the code at its address.
    #[cfg(test)]
    pub fn define(&self, instruction: Translated) {
        let offset = self.code.offset(instruction.pc).unwrap();
        assert!(self.cell(offset).set(instruction).is_ok());
    }

    /// How many instructions have been translated.
    pub fn size(&self) -> u64 {
        self.tables.translated.load(Relaxed)
    }

    #[inline]
    fn cell(&self, offset: usize) -> &'a OnceLock<Translated> {
        let page = &self.tables.pages[offset / PAGE];
        &page.get_or_init(|| Box::new(std::array::from_fn(|_| Entry::default())))[offset % PAGE / 4]
            .instruction
    }

    /// Translates a straight run at once, since some instructions depend on those before them.
    #[cold]
    fn translate_from(&self, mut pc: u64) -> Option<&'a Translated> {
        let first = self.cell(self.code.offset(pc)?);
        let mut translator = Translator::new(self.variant);
        let mut run = Vec::new();
        while let Some(offset) = self.code.offset(pc)
            && self.cell(offset).get().is_none()
        {
            let decoded = isa::decode(
                self.code.target,
                self.variant.wave_size,
                &self.code.bytes[offset..],
            );
            let (translated, goes_on) = translator.instruction(pc, decoded);
            pc = translated.next;
            run.push((offset, translated));
            if !goes_on {
                break;
            }
        }
        self.tables.translated.fetch_add(run.len() as u64, Relaxed);
        // The last first, so that no other thread starts a run of its own in the middle.
        for (offset, translated) in run.into_iter().rev() {
            self.cell(offset).get_or_init(|| translated);
        }
        first.get()
    }
}
