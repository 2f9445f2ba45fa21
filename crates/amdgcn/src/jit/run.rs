//! Runs a wave in compiled code, and does what its traces return for.

use std::sync::atomic::Ordering::Acquire;

use super::context::{Context, Form};
use super::link::{Action, Link, Resumption};
use super::{CodeCache, Frame, x86};
use crate::machine::{Fallible, FaultKind, LaneFault, Reg, Wave, all_lanes};
use crate::observe::Scene;
use crate::step::Stop;
use crate::translate::Translation;

/// A translation with its compiled code. Wherever that cannot be had, a resumption is not compiled.
#[derive(Clone, Copy)]
pub struct Jit<'a> {
    pub code: Translation<'a>,
    pub cache: &'a CodeCache,
}

impl Jit<'_> {
    /// The way for waves to start at a kernel's entry point. Their first `even_ids` vector registers
    /// are to be given by [`set_first_lane`](Self::set_first_lane): v0 rises by one from lane to
    /// lane, and the others are the same in all lanes.
    pub fn start(self, entry: u64, even_ids: usize) -> Resumption {
        let lanes = all_lanes(self.code.variant.wave_size);
        let ramp = |reg: Reg| {
            let stride = (reg == Reg::V0).into();
            (reg, Form::Ramp { stride, lanes })
        };
        let context = Context(Reg::V0.run(even_ids).map(ramp).collect());
        self.cache.start(self.code, entry, &context)
    }

    #[inline(always)]
    pub fn set_first_lane(wave: &mut Wave, reg: Reg, value: u32) {
        wave.set_scalar(reg, value);
    }

    /// Moves a wave from the interpreter to compiled code.
    pub fn enter(self, wave: &mut Wave) -> Resumption {
        self.cache.adopt(self.code, wave)
    }

    /// Moves a wave back to the interpreter, unless it is there.
    ///
    /// # Safety
    ///
    /// The resumption is the wave's, and came from this `Jit`.
    pub unsafe fn leave(self, wave: &mut Wave, resumption: &mut Resumption) {
        if resumption.is_compiled() {
            // SAFETY: the link is kept by the cache, which `self` borrows.
            let place = unsafe { &std::mem::take(resumption).link().place };
            wave.pc = place.pc;
            place.context.write_out(wave, self.cache.vectors);
        }
    }

    /// The address of the wave's next instruction.
    ///
    /// # Safety
    ///
    /// As for [`leave`](Self::leave).
    pub unsafe fn pc(self, wave: &Wave, resumption: Resumption) -> u64 {
        match resumption.is_compiled() {
            // SAFETY: the link is kept by the cache, which `self` borrows.
            true => unsafe { resumption.link().place.pc },
            false => wave.pc,
        }
    }

    /// Runs the wave until it stops or has spent its `budget` of instructions. It may leave compiled code.
    ///
    /// # Safety
    ///
    /// As for [`leave`](Self::leave), and the resumption is compiled. The frame's memory has a stack
    /// for each of the wave's lanes.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        wave: &mut Wave,
        resumption: &mut Resumption,
        frame: &mut Frame,
        budget: &mut i64,
    ) -> Fallible<Stop> {
        // SAFETY: the resumption's link is kept by the cache, and leads to a trace for the wave's state.
        unsafe {
            let trace = resumption.link().code();
            let exit = trace.map(|trace| run_traces(trace, wave, resumption, frame, budget));
            match exit.map(|link| &link.action) {
                Some(Action::Stop(stop)) => Ok(*stop),
                _ => self.go_on(exit, wave, resumption, frame, budget),
            }
        }
    }

    /// As [`run`](Self::run), from the `exit` by which the last trace left, if one has run.
    #[inline(never)]
    unsafe fn go_on(
        &self,
        mut exit: Option<&Link>,
        wave: &mut Wave,
        resumption: &mut Resumption,
        frame: &mut Frame,
        budget: &mut i64,
    ) -> Fallible<Stop> {
        loop {
            let (mut retry, mut stop) = (None, None);
            match exit.map(|link| (link, &link.action)) {
                Some((_, Action::Stop(stop))) => return Ok(*stop),
                Some((link, Action::Fill(cache))) => {
                    let is_filled = frame
                        .interpreter
                        .memory
                        .fill_inline_cache(*cache, frame.scratch.wanted());
                    retry = is_filled.then(|| link.trace.load(Acquire));
                }
                Some((
                    _,
                    &Action::Interpret {
                        before: Some(before),
                        ..
                    },
                )) if *budget <= 0 => *resumption = before,
                Some((link, Action::Interpret { next, retry, .. })) => {
                    *budget -= 1;
                    let instruction = self
                        .code
                        .instruction(link.place.pc)
                        .expect("it was recorded");
                    let retry = retry.as_ref().filter(|_| frame.may_skip_retries);
                    let memory = &mut frame.interpreter.memory;
                    // SAFETY: a processor that runs compiled code has the features.
                    stop = match retry
                        .and_then(|retry| unsafe { retry.run(instruction.pc, wave, memory) })
                    {
                        Some(is_waiting) => {
                            wave.pc = instruction.next;
                            is_waiting.then_some(Stop::Yield)
                        }
                        None => (frame.interpreter).instruction(self.code, instruction, wave)?,
                    };
                    *resumption = match next.filter(|_| wave.pc == instruction.next) {
                        Some(next) => next,
                        None => self.jump(link, wave, *resumption, frame)?,
                    };
                    if frame.interpreter.observers.is_stepping(wave) {
                        // SAFETY: the resumption has just come from this `Jit`.
                        unsafe { self.leave(wave, resumption) };
                    }
                }
                Some((_, Action::Report(events, then))) => {
                    let (code, interpreter) = (self.code, &mut frame.interpreter);
                    let memory = &mut interpreter.memory;
                    let scene = &mut Scene { code, wave, memory };
                    events
                        .iter()
                        .try_for_each(|event| event.report(&mut interpreter.observers, scene))?;
                    stop = *then;
                }
                Some((link, Action::Jump)) => {
                    *resumption = self.jump(link, wave, *resumption, frame)?
                }
                Some((_, Action::None | Action::Correct)) | None => {}
            }
            if stop.is_some() || !resumption.is_compiled() || *budget <= 0 && retry.is_none() {
                return Ok(stop.unwrap_or(Stop::Yield));
            }
            // SAFETY: the resumption's link is kept by the cache, and leads to a trace for the wave's state.
            unsafe {
                let (link, memory) = (resumption.link(), &mut frame.interpreter.memory);
                let trace = retry.or_else(|| link.code());
                let Some(trace) =
                    trace.or_else(|| self.cache.resolve(self.code, link, wave, memory))
                else {
                    self.leave(wave, resumption);
                    return frame.interpreter.run(self.code, wave, budget);
                };
                exit = Some(run_traces(trace, wave, resumption, frame, budget));
            }
        }
    }

    /// The way to the wave's `pc`, to which it has jumped from the link's place.
    fn jump(
        self,
        link: &Link,
        wave: &mut Wave,
        from: Resumption,
        frame: &mut Frame,
    ) -> Fallible<Resumption> {
        let target = wave.pc;
        if self.code.instruction(target).is_none() {
            return Err(
                LaneFault::of_wave(FaultKind::InvalidJump { target }, wave).at(link.place.pc)
            );
        }
        let known = frame.jumps.entry((from, target));
        let next = *known.or_insert_with(|| self.cache.jump(self.code, target, &link.place));
        if !next.is_compiled() {
            link.place.context.write_out(wave, self.cache.vectors);
        }
        Ok(next)
    }
}

/// Gives the link by which the last trace left.
///
/// # Safety
///
/// As for [`Jit::run`]. The trace was compiled for the place where the wave is.
#[inline(always)]
unsafe fn run_traces<'a>(
    trace: usize,
    wave: &mut Wave,
    resumption: &mut Resumption,
    frame: &mut Frame,
    budget: &mut i64,
) -> &'a Link {
    // SAFETY: the trace suits the wave, as the caller promises, and leaves by a link of its own.
    unsafe {
        *resumption = Resumption(x86::enter(trace, wave, frame, budget));
        resumption.link()
    }
}
