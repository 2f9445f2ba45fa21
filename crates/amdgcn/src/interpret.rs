//! Runs a wave step by step. This defines what steps do, and serves code that is not worth compiling.

use std::sync::atomic::{Ordering, fence};

use crate::FaultKind;
use crate::group::{Failure, Fallible, Group};
use crate::isa::Condition;
use crate::program::Translation;
use crate::slot::Slot;
use crate::step::{Step, Stop, Translated};
use crate::wave::Wave;

/// Runs the wave until it stops, or jumps with its `budget` of instructions spent.
pub fn run(
    code: Translation,
    wave: &mut Wave,
    group: &mut Group,
    budget: &mut i64,
) -> Fallible<Stop> {
    let mut from = wave.pc;
    loop {
        let target = wave.pc;
        let Some(current) = code.instruction(target) else {
            return Err(Failure::of_wave(FaultKind::InvalidJump { target }, wave).at(from));
        };
        *budget -= 1;
        if let Some(stop) = instruction(current, wave, group)? {
            return Ok(stop);
        }
        // A jump out of the code is reported at once, while its address is known.
        if *budget <= 0 && wave.pc != current.next && code.instruction(wave.pc).is_some() {
            return Ok(Stop::Yield);
        }
        from = target;
    }
}

/// Runs one instruction, and leaves the next one's address in the wave.
pub fn instruction(
    current: &Translated,
    wave: &mut Wave,
    group: &mut Group,
) -> Fallible<Option<Stop>> {
    wave.pc = current.next;
    group.interpreted += 1;
    for part in &current.steps {
        if let Step::Stop(stop) = part {
            return Ok(Some(*stop));
        }
        step(part, current.pc, wave, group).map_err(|failure| failure.at(current.pc))?;
    }
    Ok(None)
}

#[inline(always)]
fn step(step: &Step, pc: u64, wave: &mut Wave, group: &mut Group) -> Fallible {
    match *step {
        Step::Vector(ref computation) => computation.run_in_lanes(wave),
        Step::Scalar(ref computation) => computation.run_once(wave),
        Step::Transfer(ref transfer) => return transfer.run(pc, wave, &mut group.spaces),
        Step::ScalarLoad(ref load) => return load.run(pc, wave, &mut group.spaces),
        Step::BufferAddress(ref address) => address.flatten(wave),
        Step::ReadLane { dst, src, lane } => {
            let lane = lane.map_or(wave.first_active_lane(), |lane| lane.scalar(wave) as usize);
            wave.set_scalar(dst, src.lane(wave, lane % wave.size()));
        }
        Step::WriteLane { dst, src, lane } => {
            let lane = lane.scalar(wave) as usize % wave.size();
            wave.set_lane(dst, 1, lane, src.scalar(wave).into());
        }
        Step::Permute(ref permutation) => permutation.gather(wave),
        Step::MoveRelative(ref relative) => relative.run(wave),
        Step::Branch { condition, target } => {
            let (tested, if_set) = tested_by(condition);
            if (wave.mask(tested) != 0) == if_set {
                wave.pc = target;
            }
        }
        Step::Jump { address, link } => {
            let next = wave.pc;
            wave.pc = address.scalar_pair(wave);
            wave.set_scalars(link, 2, next);
        }
        Step::Stop(_) => {}
        Step::Fence => {
            group.spaces.flush_sums();
            fence(Ordering::SeqCst);
        }
        Step::Check(ref check) => return check.run(pc, wave, group),
        Step::Routine(ref routine) => return (routine.run)(wave, group),
    }
    Ok(())
}

/// The register that a branch tests, and whether it is taken if any bit is set or if none is.
pub const fn tested_by(condition: Condition) -> (Slot, bool) {
    match condition {
        Condition::Always => (Slot::ZERO, false),
        Condition::SccZero => (Slot::SCC, false),
        Condition::SccSet => (Slot::SCC, true),
        Condition::VccZero => (Slot::VCC, false),
        Condition::VccNonZero => (Slot::VCC, true),
        Condition::ExecZero => (Slot::EXEC, false),
        Condition::ExecNonZero => (Slot::EXEC, true),
    }
}
