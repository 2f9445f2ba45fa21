//! Runs a gang from block to block.

use crate::chain::Chain;
use crate::gang::Gang;
use crate::step::{Flow, Group};
use crate::translate::Variant;
use crate::{FaultKind, Program};

const RECENT_BLOCKS: usize = 128;

/// One thread's quick way into a program's translation.
pub struct Blocks<'a> {
    program: &'a Program,
    variant: Variant,
    /// Blocks by a hash of their address, with the address.
    recent: [Option<(u64, &'a Chain)>; RECENT_BLOCKS],
}

impl<'a> Blocks<'a> {
    pub fn new(program: &'a Program, variant: Variant) -> Self {
        let recent = [None; RECENT_BLOCKS];
        Self {
            program,
            variant,
            recent,
        }
    }

    /// Runs the active waves until they stop, or jump after `turn` instructions. Returns why, and the
    /// address of the last instruction.
    pub fn run(&mut self, gang: &mut Gang, group: &mut Group, turn: u64) -> (Flow, u64) {
        let (mut executed, mut from) = (0, gang.waves.pc);
        loop {
            let pc = gang.waves.pc;
            let recent = &mut self.recent[(pc / 4) as usize % RECENT_BLOCKS];
            if recent.is_none_or(|(address, _)| address != pc) {
                *recent = self
                    .program
                    .block(self.variant, pc)
                    .map(|block| (pc, block));
            }
            let Some((_, block)) = recent else {
                let flow = group.fail(
                    FaultKind::InvalidJump { target: pc },
                    gang.first_active_lane(),
                );
                return (flow, from);
            };
            let (last, flow) = block.run(gang, group);
            gang.waves.count(gang.waves.active, last.executed.into());
            (executed, from) = (executed + u64::from(last.executed), last.pc);
            // A jump out of the code is reported at once, while its address is known.
            if flow != Flow::Jump || (executed >= turn && self.program.contains(gang.waves.pc)) {
                return (flow, from);
            }
            if gang.waves.parked != 0 {
                gang.waves.rejoin(gang.waves.pc, 0);
            }
        }
    }
}
