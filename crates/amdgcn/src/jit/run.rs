//! Runs a wave in compiled code, and does what its units return for.

use std::sync::atomic::Ordering::Acquire;

use super::link::{Action, Link, Resumption};
use super::x86;
use crate::group::{Failure, Fallible, Group};
use crate::program::Translation;
use crate::step::Stop;
use crate::wave::{Bits, Wave};
use crate::{FaultKind, interpret};

/// Moves a wave from the interpreter to compiled code.
pub fn enter(code: Translation, wave: &mut Wave) {
    wave.resumption = code.jit().adopt(code, wave);
}

/// Moves a wave back to the interpreter.
///
/// # Safety
///
/// The wave is in the compiled code of a program that still exists.
pub unsafe fn leave(wave: &mut Wave) {
    // SAFETY: the caller's promise.
    let place = unsafe { &std::mem::take(&mut wave.resumption).link().place };
    wave.pc = place.pc;
    place.context.write_out(wave);
}

/// A turn for each of some waves.
pub struct Round {
    /// A bit for each wave that is yet to have its turn.
    pub waiting: u64,
    /// Bits for those that have reached a barrier or their end, and for the latter alone.
    pub stopped: u64,
    pub ended: u64,
    /// Instructions for each turn.
    pub budget: i64,
    pub executed: u64,
}

impl Round {
    /// Gives waves their turns, until one needs more than compiled code to reach a barrier or its
    /// end. If that one has begun, returns what is left of its budget, with which to [`run`] it.
    ///
    /// # Safety
    ///
    /// As for [`run`], for those of the waves that are in compiled code.
    #[inline(always)]
    pub unsafe fn hasten(&mut self, waves: &mut [Wave], group: &mut Group) -> Option<i64> {
        let (mut waiting, mut left, mut has_run) = (self.waiting, None, false);
        while let Some(index) = Bits(waiting).next() {
            let (wave, mut budget) = (&mut waves[index], self.budget);
            // SAFETY: the caller's promise.
            let unit = wave
                .resumption
                .is_compiled()
                .then(|| unsafe { wave.resumption.link() }.code());
            let Some(Some(unit)) = unit else { break };
            has_run = true;
            // SAFETY: the caller's promise. A link leads to a unit for its place.
            match unsafe { run_units(unit, wave, group, &mut budget) }.action {
                Action::Stop(Stop::Barrier) => {}
                Action::Stop(Stop::End) => self.ended |= 1 << index,
                _ => {
                    left = Some(budget);
                    break;
                }
            }

            waiting &= waiting - 1;
            self.executed += (self.budget - budget) as u64;
        }
        self.stopped |= std::mem::replace(&mut self.waiting, waiting) & !waiting;
        if has_run {
            // SAFETY: compiled code has run.
            unsafe { x86::clear_vectors() };
        }
        left
    }
}

/// Gives the link by which the last unit left.
///
/// # Safety
///
/// As for [`run`]. The unit was compiled for the place where the wave is.
#[inline(always)]
unsafe fn run_units<'a>(
    unit: usize,
    wave: &mut Wave,
    group: &mut Group,
    budget: &mut i64,
) -> &'a Link {
    // SAFETY: the caller's promise.
    wave.resumption = Resumption(unsafe { x86::enter(unit, wave, group, budget) });
    // SAFETY: a unit leaves by a link of its own.
    unsafe { wave.resumption.link() }
}

/// Runs the wave until it stops or has spent its `budget` of instructions. It may leave compiled
/// code. If it `has_begun`, what its last unit returned for is yet to be done.
///
/// # Safety
///
/// The wave is in the compiled code of `code`, and the group is set up for its dispatch.
pub unsafe fn run(
    code: Translation,
    wave: &mut Wave,
    group: &mut Group,
    budget: &mut i64,
    has_begun: bool,
) -> Fallible<Stop> {
    // SAFETY: the caller's promise.
    let mut left = has_begun.then(|| unsafe { wave.resumption.link() });
    loop {
        let mut retry = None;
        match left.map(|link| (link, &link.action)) {
            Some((_, Action::Stop(stop))) => return Ok(*stop),
            Some((_, Action::Fill { shortcut, unit })) => {
                let is_filled = group
                    .spaces
                    .fill_shortcut(*shortcut, group.scratch.wanted());
                retry = is_filled.then(|| unit.load(Acquire));
            }
            Some((link, Action::Interpret { next })) => {
                *budget -= 1;
                if let Some(stop) = step_aside(code, link, *next, wave, group)? {
                    return Ok(stop);
                }
            }
            Some((_, Action::Check(checks, stop))) => {
                checks.iter().try_for_each(|check| check.run(wave, group))?;
                if let Some(stop) = stop {
                    return Ok(*stop);
                }
            }
            Some((link, Action::Jump)) => go_on_from(code, link, wave, group)?,
            Some((_, Action::None)) | None => {}
        }
        if *budget <= 0 && retry.is_none() {
            return Ok(Stop::Yield);
        }
        // SAFETY: the caller's promise. A link leads to a unit for its place.
        unsafe {
            let link = wave.resumption.link();
            let compiled = retry.or_else(|| link.code());
            let Some(unit) =
                compiled.or_else(|| code.jit().resolve(code, link, wave, &mut group.spaces))
            else {
                leave(wave);
                return interpret::run(code, wave, group, budget);
            };
            left = Some(run_units(unit, wave, group, budget));
            x86::clear_vectors();
        }
    }
}

/// Interprets the instruction at the link's place.
fn step_aside(
    code: Translation,
    link: &Link,
    next: Option<Resumption>,
    wave: &mut Wave,
    group: &mut Group,
) -> Fallible<Option<Stop>> {
    let instruction = code.instruction(link.place.pc).expect("it was recorded");
    let stop = interpret::instruction(instruction, wave, group)?;
    match next.filter(|_| wave.pc == instruction.next) {
        Some(next) => wave.resumption = next,
        None => go_on_from(code, link, wave, group)?,
    }
    if group.checker.is_tainted(wave) {
        // SAFETY: the resumption has just been set.
        unsafe { leave(wave) };
        return Ok(stop.or(Some(Stop::Yield)));
    }
    Ok(stop)
}

/// Finds the way to the wave's `pc`, to which it has jumped from the link's place.
fn go_on_from(code: Translation, link: &Link, wave: &mut Wave, group: &mut Group) -> Fallible {
    let target = wave.pc;
    if code.instruction(target).is_none() {
        return Err(Failure::of_wave(FaultKind::InvalidJump { target }, wave).at(link.place.pc));
    }
    let known = group.jumps.entry((wave.resumption, target));
    wave.resumption = *known.or_insert_with(|| code.jit().jump(code, target, &link.place));
    Ok(())
}
