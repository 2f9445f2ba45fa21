//! Where traces start, and how one leads to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::context::Context;
use super::record::Attempt;
use super::retry::RetryLoop;
use super::x86;
use crate::machine::memory::InlineCache;
use crate::observe::Deferred;
use crate::step::Stop;

/// How a wave came to be in compiled code. Each kind has code of its own, since less is known of a
/// wave that was interpreted first, and the others should not pay for that.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Entry {
    #[default]
    Start,
    Interpreter,
}

/// An instruction, with the forms that the registers have there.
#[derive(PartialEq, Eq, Hash)]
pub struct Place {
    pub pc: u64,
    pub context: Context,
    pub entry: Entry,
}

/// What happens between leaving a trace and going on.
pub enum Action {
    None,
    Stop(Stop),
    /// Observers are told of the events. Then the wave stops, if this says so.
    Report(Arc<[Deferred]>, Option<Stop>),
    /// The interpreter runs the instruction at the link's place, which decides where to go on.
    Interpret {
        /// Where a wave that gives way before the instruction goes on, if it may.
        before: Option<Resumption>,
        next: Option<Resumption>,
        retry: Option<Arc<RetryLoop>>,
    },
    /// The inline cache is filled, and the trace that found it empty is tried again.
    Fill(InlineCache),
    /// The trace has guessed wrongly, and the one that is compiled for this link takes its place.
    Correct,
    /// Goes on at the wave's `pc`, in the context of the link's place.
    Jump,
}

/// An exit of a trace. Compiled code jumps through the first field.
#[repr(C)]
pub struct Link {
    code: AtomicUsize,
    pub action: Action,
    pub place: Arc<Place>,
    pub attempt: Attempt,
    /// The address of the [`Claim::Path`](super::trace::Claim) whose failure leads here.
    pub fork: Option<u64>,
    /// For the exit of a guard, the code of its trace.
    pub trace: AtomicUsize,
}

fn unlinked() -> usize {
    (x86::return_at_once as *const ()).expose_provenance()
}

impl Link {
    pub fn new(place: Arc<Place>, action: Action) -> Self {
        let code = AtomicUsize::new(unlinked());
        Self {
            code,
            action,
            place,
            attempt: Attempt::default(),
            fork: None,
            trace: AtomicUsize::new(0),
        }
    }

    /// A link to another trace for the same place.
    pub fn alternative(
        place: Arc<Place>,
        action: Action,
        attempt: Attempt,
        fork: Option<u64>,
    ) -> Self {
        Self {
            attempt,
            fork,
            ..Self::new(place, action)
        }
    }

    #[inline(always)]
    pub fn code(&self) -> Option<usize> {
        Some(self.code.load(Acquire)).filter(|&code| code != unlinked())
    }

    pub fn lead_to(&self, code: usize) {
        self.code.store(code, Release);
    }
}

/// The address of a link, or zero for a wave that is being interpreted.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Resumption(pub(super) usize);

impl Resumption {
    pub fn is_compiled(self) -> bool {
        self.0 != 0
    }

    /// # Safety
    ///
    /// It is compiled, and comes from a [`CodeCache`](super::CodeCache) that outlives `'a`.
    #[inline(always)]
    pub(super) unsafe fn link<'a>(self) -> &'a Link {
        // SAFETY: the cache is alive, as the caller promises, and never moves or drops a link.
        unsafe { &*std::ptr::with_exposed_provenance(self.0) }
    }
}
