//! The checks that compiled code leaves for when it next returns.

use super::accesses::Observed;
use crate::group::{Fallible, Group};
use crate::slot::Slot;

use crate::wave::{Bits, Wave};

pub enum Deferred {
    /// Of an atomic operation on global memory.
    Synchronize,
    /// Of an access to LDS. Its offsets and data have been copied to the registers that it now names.
    Order {
        pc: u64,
        observed: Observed,
        offsets: Slot,
        lanes: Slot,
    },
}

impl Deferred {
    pub fn run(&self, wave: &Wave, group: &mut Group) -> Fallible {
        let &Self::Order {
            pc,
            ref observed,
            offsets,
            lanes,
        } = self
        else {
            group.checker.synchronize(wave);
            return Ok(());
        };
        observed.begin(wave, group);
        let mut previous = None;
        for lane in Bits(wave.mask(lanes)) {
            observed
                .check_order(
                    pc,
                    wave,
                    group,
                    (lane, wave.lane(offsets, lane).into()),
                    &mut previous,
                )
                .map_err(|failure| failure.at(pc))?;
        }
        Ok(())
    }
}
