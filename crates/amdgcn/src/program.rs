//! Loaded machine code.

use std::fmt;

/// The machine code of one loaded code object, translated as it is first reached.
pub struct Program {
    load_address: u64,
    code: Box<[u8]>,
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
        if !processor.starts_with("gfx") {
            return Err(UnsupportedProcessor(processor.to_owned()));
        }
        let code = code.into();
        Ok(Self { load_address, code })
    }

    /// Whether `address` lies in this program's code.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.load_address) < self.code.len() as u64
    }
}

impl fmt::Display for UnsupportedProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot execute code for {}", self.0)
    }
}

impl std::error::Error for UnsupportedProcessor {}
