//! The source lines of a code object's instructions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use amdgcn::Program;

use crate::kernel::Image;

/// A file and a line, or `None` for code that has no line of the user's.
pub type Place = Option<(String, u32)>;

pub struct Places {
    /// It is kept so that no other program gets its address.
    _program: Arc<Program>,
    image: Image,
    /// By the address of an instruction.
    known: HashMap<u64, Place>,
}

impl Places {
    pub fn new(program: Arc<Program>, image: Image) -> Self {
        Self {
            _program: program,
            image,
            known: HashMap::new(),
        }
    }

    /// Parses the debug information if any address is new, so give it as many at once as there are.
    pub fn look_up(&mut self, addresses: impl Iterator<Item = u64>) {
        let new: BTreeSet<_> = addresses
            .filter(|pc| !self.known.contains_key(pc))
            .collect();
        if !new.is_empty() {
            let start = self.image.addresses.start;
            let offsets: Vec<_> = new.iter().map(|pc| pc.wrapping_sub(start)).collect();
            let places = self.image.source.blame(&offsets);
            self.known.extend(new.into_iter().zip(places));
        }
    }

    /// The address must have been looked up.
    pub fn of(&self, address: u64) -> &Place {
        &self.known[&address]
    }
}
