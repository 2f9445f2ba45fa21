//! Runs a wave step by step. This defines what steps do, and serves code that is not worth compiling.

use crate::isa::Condition;
use crate::machine::memory::AddressSpace;
use crate::machine::{Fallible, FaultKind, LaneFault, Wave};
use crate::observe::{AccessEvent, Observers, Scene};
use crate::step::alu::Prepared;
use crate::step::ordering::{self, HostOrder};
use crate::step::simd::Unit;
use crate::step::{Step, Stop, Translated, tested_by};
use crate::translate::{Ending, Stretch, Translation};

/// One host thread's interpreter, with the memory and observers of the work-group that it runs.
#[derive(Default)]
pub struct Interpreter {
    pub memory: AddressSpace,
    pub observers: Observers,
    /// A count of instructions.
    pub executed: u64,
}

/// What follows a stretch.
enum After {
    Stretch,
    Instruction,
    Yield,
}

fn is_taken(condition: Condition, wave: &Wave) -> bool {
    let (tested, if_set) = tested_by(condition);
    (wave.mask(tested) != 0) == if_set
}

impl Interpreter {
    /// Runs the wave until it stops, or jumps or synchronises with its `budget` of instructions spent.
    pub fn run(&mut self, code: Translation, wave: &mut Wave, budget: &mut i64) -> Fallible<Stop> {
        match self.observers.0.is_empty() {
            true => self.run_as::<false>(code, wave, budget),
            false => self.run_as::<true>(code, wave, budget),
        }
    }

    fn run_as<const IS_OBSERVED: bool>(
        &mut self,
        code: Translation,
        wave: &mut Wave,
        budget: &mut i64,
    ) -> Fallible<Stop> {
        let mut from = wave.pc;
        loop {
            while !IS_OBSERVED && let Some(stretch) = code.stretch(wave.pc) {
                match self.stretch(stretch, wave, budget)? {
                    After::Stretch => {}
                    After::Instruction => break,
                    After::Yield => return Ok(Stop::Yield),
                }
            }
            let target = wave.pc;
            let Some(current) = code.instruction(target) else {
                return Err(LaneFault::of_wave(FaultKind::InvalidJump { target }, wave).at(from));
            };
            if *budget <= 0 && current.synchronises() {
                return Ok(Stop::Yield);
            }
            *budget -= 1;
            if let Some(stop) = self.instruction_as::<IS_OBSERVED>(code, current, wave)? {
                return Ok(stop);
            }
            // A jump out of the code is reported at once, while its address is known.
            if *budget <= 0 && wave.pc != current.next && code.instruction(wave.pc).is_some() {
                return Ok(Stop::Yield);
            }
            from = target;
        }
    }

    /// Runs a stretch and any ending that it knows, just as one instruction after another would run.
    #[inline(always)]
    fn stretch(&mut self, stretch: &Stretch, wave: &mut Wave, budget: &mut i64) -> Fallible<After> {
        for computation in &stretch.computations {
            computation.run(wave);
        }
        let count = stretch.instructions + u32::from(!matches!(stretch.ending, Ending::Other));
        self.executed += u64::from(count);
        *budget -= i64::from(count);
        match stretch.ending {
            Ending::Branch {
                condition,
                target,
                next,
            } => {
                wave.pc = next;
                if is_taken(condition, wave) && target != next {
                    wave.pc = target;
                    if *budget <= 0 {
                        return Ok(After::Yield);
                    }
                }
            }
            Ending::Access { ref access, next } => {
                wave.pc = next;
                // Only an access that synchronises can be waiting.
                (access.run(Unit::of_host(), stretch.end, wave, &mut self.memory))
                    .map_err(|fault| fault.at(stretch.end))?;
            }
            Ending::Other => {
                wave.pc = stretch.end;
                return Ok(After::Instruction);
            }
        }
        Ok(After::Stretch)
    }

    /// Runs one instruction, and leaves the next one's address in the wave.
    pub fn instruction(
        &mut self,
        code: Translation,
        current: &Translated,
        wave: &mut Wave,
    ) -> Fallible<Option<Stop>> {
        match self.observers.0.is_empty() {
            true => self.instruction_as::<false>(code, current, wave),
            false => self.instruction_as::<true>(code, current, wave),
        }
    }

    #[inline(always)]
    fn instruction_as<const IS_OBSERVED: bool>(
        &mut self,
        code: Translation,
        current: &Translated,
        wave: &mut Wave,
    ) -> Fallible<Option<Stop>> {
        wave.pc = current.next;
        self.executed += 1;
        let (pc, mut stop) = (current.pc, None);
        if IS_OBSERVED {
            let memory = &mut self.memory;
            self.observers
                .tell(|observer| observer.instruction(pc, &mut Scene { code, wave, memory }));
        }
        for (done, step) in (1..).zip(&current.steps) {
            if IS_OBSERVED {
                self.report(code, pc, step, done == current.steps.len(), wave)
                    .map_err(|fault| fault.at(pc))?;
            }
            stop = self
                .step(step, pc, wave)
                .map_err(|fault| fault.at(pc))?
                .or(stop);
        }
        Ok(stop)
    }

    #[inline(always)]
    fn step(&mut self, step: &Step, pc: u64, wave: &mut Wave) -> Fallible<Option<Stop>> {
        match *step {
            Step::Vector(ref computation) => {
                Prepared::vector(computation, Unit::of_host()).run(wave)
            }
            Step::Scalar(ref computation) => Prepared::scalar(computation).run(wave),
            Step::VectorAccess(ref access) => {
                let is_waiting = access.run(Unit::of_host(), pc, wave, &mut self.memory)?;
                return Ok(is_waiting.then_some(Stop::Yield));
            }
            Step::ScalarLoad(ref load) => load.run(pc, wave, &mut self.memory)?,
            Step::BufferAddress(ref address) => address.flatten(Unit::of_host(), wave),
            Step::ReadLane { dst, src, lane } => {
                let lane = lane.map_or(wave.first_active_lane(), |lane| lane.scalar(wave) as usize);
                wave.set_scalar(dst, src.lane(wave, lane % wave.size()));
            }
            Step::WriteLane { dst, src, lane } => {
                let lane = lane.scalar(wave) as usize % wave.size();
                wave.set_lane(dst, 1, lane, src.scalar(wave).into());
            }
            Step::Permute(ref permutation) => permutation.gather(Unit::of_host(), wave),
            Step::MoveRelative(ref relative) => relative.run(wave),
            Step::Branch { condition, target } => {
                if is_taken(condition, wave) {
                    wave.pc = target;
                }
            }
            Step::Jump { address, link } => {
                let next = wave.pc;
                wave.pc = address.scalar_pair(wave);
                wave.set_scalars(link, 2, next);
            }
            Step::Stop(stop) => return Ok(Some(stop)),
            Step::Fence(fence) => {
                if ordering::of_fence(fence) == HostOrder::Fence {
                    self.memory.fence();
                    self.memory.local.polls.tally.acquires += 1;
                }
            }
            Step::Routine(ref routine) => (routine.run)(wave, &mut self.memory)?,
        }
        Ok(None)
    }

    /// Tells the observers of a step that is about to run.
    #[inline(never)]
    fn report(
        &mut self,
        code: Translation,
        pc: u64,
        step: &Step,
        is_last: bool,
        wave: &Wave,
    ) -> Fallible {
        let Self {
            memory, observers, ..
        } = self;
        let scene = &mut Scene { code, wave, memory };
        for observer in observers
            .0
            .iter_mut()
            .filter(|observer| observer.is_stepping(wave))
        {
            observer.step(pc, step, is_last, scene)?;
        }
        match *step {
            Step::VectorAccess(ref access) => {
                observers.access(&AccessEvent::vector(pc, access, access.lanes(wave)), scene)?;
            }
            Step::ScalarLoad(ref load) => {
                let event =
                    AccessEvent::scalar(pc, load, load.access(wave).address, wave.all_lanes);
                observers.access(&event, scene)?;
            }
            Step::Fence(fence) => observers.fence(pc, fence, scene)?,
            Step::Branch { condition, .. } => {
                observers.tell(|observer| observer.branch(pc, is_taken(condition, wave), scene));
            }
            _ => {}
        }
        Ok(())
    }
}
