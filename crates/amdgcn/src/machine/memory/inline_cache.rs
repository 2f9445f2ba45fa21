//! Inline caches: each access in compiled code remembers the window that it used last.

use std::mem::offset_of;

use super::{Space, Window};

/// For each [`Purpose`]. Accesses share an inline cache only if that many others were compiled between.
const PER_PURPOSE: usize = 256;
const PURPOSES: usize = 6;

/// What compiled code takes for granted about the window in an inline cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Of a window whose bytes are all known to be valid, or one whose shadow must be read.
    Read {
        is_valid: bool,
    },
    Write,
    /// The window is the buffer in which the instruction at `pc` combines additions of `size` bytes.
    Combine {
        pc: u64,
        size: u32,
    },
    Lds,
}

impl Purpose {
    /// How `window` would be used for a plain access. The stack needs no cache.
    pub fn of(window: &Window, writes: bool) -> Option<Self> {
        match window.space {
            Space::Private => None,
            Space::Lds => Some(Self::Lds),
            Space::Global if writes => Some(Self::Write),
            Space::Global => Some(Self::Read {
                is_valid: window.is_all_valid,
            }),
        }
    }

    const fn number(self) -> usize {
        match self {
            Self::Read { is_valid } => is_valid as usize,
            Self::Write => 2,
            Self::Combine { size, .. } => 3 + (size == 8) as usize,
            Self::Lds => 5,
        }
    }
}

/// Names an inline cache.
#[derive(Clone, Copy, Debug)]
pub struct InlineCache {
    pub purpose: Purpose,
    index: u16,
}

impl InlineCache {
    /// The most that one piece of code may use, since its own must not displace each other.
    pub const AT_ONCE: usize = PER_PURPOSE;

    /// For the `serial`th access to be compiled.
    pub fn new(purpose: Purpose, serial: usize) -> Self {
        let index = (purpose.number() * PER_PURPOSE + serial % PER_PURPOSE) as u16;
        Self { purpose, index }
    }

    /// Where in [`InlineCaches`] the window's start, length, host address and shadow are.
    pub fn offsets(self) -> [usize; 4] {
        let entry =
            offset_of!(InlineCaches, entries) + usize::from(self.index) * size_of::<Entry>();
        [0, 1, 2, 3].map(|field| entry + 8 * field)
    }
}

/// In the order of [`InlineCache::offsets`]. An empty one has no length.
type Entry = [u64; 4];

pub struct InlineCaches {
    entries: [Entry; PURPOSES * PER_PURPOSE],
    filled: Vec<u16>,
}

impl Default for InlineCaches {
    fn default() -> Self {
        Self {
            entries: [[0; 4]; _],
            filled: Vec::new(),
        }
    }
}

impl InlineCaches {
    pub fn entry_for(window: &Window) -> Entry {
        let [host, shadow] = [window.host(window.start, 0), window.shadow];
        let [host, shadow] = [host, shadow].map(|pointer| pointer.expose_provenance() as u64);
        [window.start, window.len, host, shadow]
    }

    pub fn fill(&mut self, cache: InlineCache, window: &Window) {
        let entry = &mut self.entries[usize::from(cache.index)];
        if std::mem::replace(entry, Self::entry_for(window))[1] == 0 {
            self.filled.push(cache.index);
        }
    }

    pub fn clear(&mut self) {
        for index in self.filled.drain(..) {
            self.entries[usize::from(index)] = [0; 4];
        }
    }
}
