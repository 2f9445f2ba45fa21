//! The windows through which compiled code reaches memory, one for each of its accesses.

use std::mem::offset_of;

use super::{Space, Window};

/// For each [`Purpose`]. Accesses share a shortcut only if that many others were compiled between.
const PER_PURPOSE: usize = 256;
const PURPOSES: usize = 10;

/// What compiled code takes for granted about the window in a shortcut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Of a window that has no marks, or one that has.
    Read {
        marked: bool,
    },
    Write {
        marked: bool,
    },
    /// The window stands in for the one that the instruction at `pc` adds values of `size` to.
    Sum {
        marked: bool,
        pc: u64,
        size: u32,
    },
    Stack,
    Lds,
}

impl Purpose {
    /// How `window` would be used for a plain access.
    pub fn of(window: &Window, writes: bool) -> Self {
        let marked = !window.written.is_null();
        match window.space {
            Space::Private => Self::Stack,
            Space::Lds => Self::Lds,
            Space::Global if writes => Self::Write { marked },
            Space::Global => Self::Read { marked },
        }
    }

    const fn number(self) -> usize {
        match self {
            Self::Read { marked } => marked as usize,
            Self::Write { marked } => 2 + marked as usize,
            Self::Sum { marked, size, .. } => 4 + marked as usize + 2 * (size == 8) as usize,
            Self::Stack => 8,
            Self::Lds => 9,
        }
    }
}

/// Names a shortcut.
#[derive(Clone, Copy, Debug)]
pub struct Shortcut {
    pub purpose: Purpose,
    index: u16,
}

impl Shortcut {
    /// The most that one piece of code may use, since its own must not displace each other.
    pub const AT_ONCE: usize = PER_PURPOSE;

    /// For the `serial`th access to be compiled.
    pub fn new(purpose: Purpose, serial: usize) -> Self {
        let index = (purpose.number() * PER_PURPOSE + serial % PER_PURPOSE) as u16;
        Self { purpose, index }
    }

    /// Where in [`Shortcuts`] the window's start, length, host address and marks are.
    pub fn offsets(self) -> [usize; 4] {
        let entry = offset_of!(Shortcuts, entries) + usize::from(self.index) * size_of::<Entry>();
        [0, 1, 2, 3].map(|field| entry + 8 * field)
    }
}

/// In the order of [`Shortcut::offsets`]. An empty one has no length.
type Entry = [u64; 4];

pub struct Shortcuts {
    entries: [Entry; PURPOSES * PER_PURPOSE],
    filled: Vec<u16>,
}

impl Default for Shortcuts {
    fn default() -> Self {
        Self {
            entries: [[0; 4]; _],
            filled: Vec::new(),
        }
    }
}

impl Shortcuts {
    pub fn entry_for(window: &Window) -> Entry {
        let [host, marks] = [window.host(window.start, 0), window.written];
        let [host, marks] = [host, marks].map(|pointer| pointer.expose_provenance() as u64);
        [window.start, window.len, host, marks]
    }

    pub fn fill(&mut self, shortcut: Shortcut, window: &Window) {
        let entry = &mut self.entries[usize::from(shortcut.index)];
        if std::mem::replace(entry, Self::entry_for(window))[1] == 0 {
            self.filled.push(shortcut.index);
        }
    }

    pub fn clear(&mut self) {
        for index in self.filled.drain(..) {
            self.entries[usize::from(index)] = [0; 4];
        }
    }
}
