//! Recognises the load of a spin loop.
//!
//! In LDS, an atomic load is a plain one in machine code. But a compiler would have moved a plain
//! load out of a loop that stores nothing and does not change its address.

use rustc_hash::FxHashSet;

use crate::machine::AccessKind;
use crate::step::{Step, Stop, Usage};
use crate::translate::Translation;

/// Instructions that are searched for the way back to the load.
const REACH: usize = 96;

#[cold]
pub fn is_spin_load(code: Translation, load: u64) -> bool {
    let usage = |step| Usage::of(step, code.variant.wave_size.lanes() / 32);
    let steps = code
        .instruction(load)
        .into_iter()
        .flat_map(|load| &load.steps);
    let address: Vec<_> = steps.flat_map(|step| usage(step).addresses).collect();
    let may_be_in_the_loop = |step| match step {
        &Step::Stop(stop) => stop == Stop::Yield,
        Step::VectorAccess(access) if access.direction.kind() == AccessKind::Write => false,
        _ => !usage(step)
            .writes()
            .any(|reg| reg.is_lasting() && address.contains(&reg)),
    };
    let (mut seen, mut pending) = (
        FxHashSet::default(),
        std::collections::VecDeque::from([load]),
    );
    while let Some(pc) = pending.pop_front().filter(|_| seen.len() < REACH) {
        let instruction = code
            .instruction(pc)
            .filter(|found| found.steps.iter().all(may_be_in_the_loop));
        for next in instruction
            .and_then(|found| found.successors())
            .into_iter()
            .flatten()
            .flatten()
        {
            if next == load {
                return true;
            }
            pending.extend(seen.insert(next).then_some(next));
        }
    }
    false
}
