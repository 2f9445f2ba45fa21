//! Loaded machine code, and its translation.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::isa::{self, Target};
use crate::jit::Jit;
use crate::step::Translated;
use crate::translate::{Translator, Variant};

/// Bytes of code whose table of instructions is allocated together.
const PAGE: usize = 512;

/// The instruction that starts at each dword of a page.
type Page = [OnceLock<Translated>; PAGE / 4];

/// The machine code of one loaded code object, translated as it is first reached.
pub struct Program {
    target: Target,
    load_address: u64,
    code: Box<[u8]>,
    /// By [`Variant::index`].
    tables: [OnceLock<Tables>; Variant::COUNT],
}

struct Tables {
    pages: Box<[OnceLock<Box<Page>>]>,
    translated: AtomicU64,
    jit: Jit,
}

/// A processor whose instruction set is not implemented.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsupportedProcessor(pub String);

impl Program {
    /// Copies `code`, which the device sees at `load_address`: the executable segment, or any part
    /// of the image that holds it. `processor` is a name such as `gfx90a`, without features.
    pub fn new(
        processor: &str,
        load_address: u64,
        code: &[u8],
    ) -> Result<Self, UnsupportedProcessor> {
        Ok(Self {
            target: Target::from_name(processor)
                .ok_or_else(|| UnsupportedProcessor(processor.into()))?,
            load_address,
            code: code.into(),
            tables: Default::default(),
        })
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether `address` lies in this program's code.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.load_address) < self.code.len() as u64
    }

    fn offset(&self, pc: u64) -> Option<usize> {
        (self.contains(pc) && pc.is_multiple_of(4)).then(|| (pc - self.load_address) as usize)
    }

    pub(crate) fn translation(&self, variant: Variant) -> Translation<'_> {
        let tables = self.tables[variant.index()].get_or_init(|| Tables {
            pages: self.code.chunks(PAGE).map(|_| OnceLock::new()).collect(),
            translated: AtomicU64::new(0),
            jit: Jit::default(),
        });
        Translation {
            program: self,
            tables,
            variant,
        }
    }
}

/// A program, as translated for one variant.
#[derive(Clone, Copy)]
pub struct Translation<'a> {
    program: &'a Program,
    tables: &'a Tables,
    pub variant: Variant,
}

impl<'a> Translation<'a> {
    /// `None` if no instruction can be there.
    #[inline]
    pub fn instruction(&self, pc: u64) -> Option<&'a Translated> {
        let cell = self.cell(self.program.offset(pc)?);
        cell.get().or_else(|| {
            self.translate_from(pc);
            cell.get()
        })
    }

    /// Puts an instruction in place of the code at its address.
    #[cfg(test)]
    pub fn define(&self, instruction: Translated) {
        let offset = self.program.offset(instruction.pc).unwrap();
        assert!(self.cell(offset).set(instruction).is_ok());
    }

    /// How many instructions have been translated.
    pub fn size(&self) -> u64 {
        self.tables.translated.load(Relaxed)
    }

    pub fn jit(&self) -> &'a Jit {
        &self.tables.jit
    }

    #[inline]
    fn cell(&self, offset: usize) -> &'a OnceLock<Translated> {
        let page = &self.tables.pages[offset / PAGE];
        &page.get_or_init(|| Box::new([const { OnceLock::new() }; _]))[offset % PAGE / 4]
    }

    /// Translates a straight run at once, since some instructions depend on those before them.
    #[cold]
    fn translate_from(&self, mut pc: u64) {
        let mut translator = Translator::new(self.variant);
        let mut run = Vec::new();
        while let Some(offset) = self.program.offset(pc)
            && self.cell(offset).get().is_none()
        {
            let decoded = isa::decode(
                self.program.target,
                self.variant.wave_size,
                &self.program.code[offset..],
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
    }
}

impl fmt::Display for UnsupportedProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot execute code for {}", self.0)
    }
}

impl std::error::Error for UnsupportedProcessor {}
