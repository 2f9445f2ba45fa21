//! Loaded machine code, and its translation.

use std::fmt;
use std::sync::OnceLock;

use crate::chain::Chain;
use crate::isa::Target;
use crate::translate::{self, Variant};

/// Bytes of code whose table of blocks is allocated together.
const PAGE: usize = 512;

/// The block that starts at each dword of a page.
type Page = [OnceLock<Chain>; PAGE / 4];
type Translation = Box<[OnceLock<Box<Page>>]>;

/// The machine code of one loaded code object, translated as it is first reached.
pub struct Program {
    target: Target,
    load_address: u64,
    code: Box<[u8]>,
    /// By [`Variant::index`].
    translations: [OnceLock<Translation>; Variant::COUNT],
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
            translations: Default::default(),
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

    /// The steps from `pc` on, unless no instruction can be there.
    pub(crate) fn block(&self, variant: Variant, pc: u64) -> Option<&Chain> {
        let offset = self.offset(pc)?;
        let pages = self.translations[variant.index()]
            .get_or_init(|| self.code.chunks(PAGE).map(|_| OnceLock::new()).collect());
        let page = pages[offset / PAGE].get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        let code_at = |pc| Some(&self.code[self.offset(pc)?..]);
        Some(
            page[offset % PAGE / 4]
                .get_or_init(|| Chain::new(translate::block(self.target, variant, pc, code_at))),
        )
    }
}

impl fmt::Display for UnsupportedProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot execute code for {}", self.0)
    }
}

impl std::error::Error for UnsupportedProcessor {}
