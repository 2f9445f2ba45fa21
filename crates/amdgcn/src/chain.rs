//! Calls the steps of a block, each from a call site of its own.
//!
//! Processors predict an indirect call mostly by its address. A loop would make every call from one
//! address, and mispredict nearly all of them, at more than the cost of the steps themselves.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::gang::Gang;
use crate::step::{Flow, Group, Step};

/// Calls the first steps, then the next link with the rest.
type Link = for<'a> fn(&'a [Step], &mut Gang, &mut Group) -> (&'a Step, Flow);

const SITES_PER_LINK: usize = 16;

macro_rules! links {
    ($($eight:literal)*) => {
        [$(
            link::<{ 8 * $eight }>, link::<{ 8 * $eight + 1 }>,
            link::<{ 8 * $eight + 2 }>, link::<{ 8 * $eight + 3 }>,
            link::<{ 8 * $eight + 4 }>, link::<{ 8 * $eight + 5 }>,
            link::<{ 8 * $eight + 6 }>, link::<{ 8 * $eight + 7 }>,
        )*]
    };
}

const LINKS: [Link; 64] = links!(0 1 2 3 4 5 6 7);

#[inline(never)]
fn link<'a, const INDEX: usize>(
    steps: &'a [Step],
    gang: &mut Gang,
    group: &mut Group,
) -> (&'a Step, Flow) {
    macro_rules! call {
        ($($site:literal)*) => {$(
            let step = &steps[$site];
            let flow = (step.run)(gang, step, group);
            if flow != Flow::Next {
                return (step, flow);
            }
        )*};
    }
    call!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    LINKS[(INDEX + 1) % LINKS.len()](&steps[SITES_PER_LINK..], gang, group)
}

/// Steps of which the last never gives [`Flow::Next`], and the call sites that are theirs.
pub struct Chain {
    steps: Box<[Step]>,
    first: Link,
}

impl Chain {
    /// Takes the call sites that follow those of the chain made before it.
    pub fn new(steps: Box<[Step]>) -> Self {
        static TAKEN: AtomicUsize = AtomicUsize::new(0);
        let first = TAKEN.fetch_add(steps.len().div_ceil(SITES_PER_LINK), Relaxed);
        let first = LINKS[first % LINKS.len()];
        Self { steps, first }
    }

    /// Runs steps until one leaves the block, and returns it.
    #[inline(always)]
    pub fn run(&self, gang: &mut Gang, group: &mut Group) -> (&Step, Flow) {
        (self.first)(&self.steps, gang, group)
    }
}
