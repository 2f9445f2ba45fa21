//! The events that compiled code reports when it next returns. It leaves their operands in registers
//! that are set aside for that.

use super::{AccessEvent, Addresses, Observers, Scene};
use crate::isa::Fence;
use crate::machine::{Fallible, Reg};

pub enum Deferred {
    Access {
        /// Complete but for its lanes, and the first of strided addresses.
        event: AccessEvent,
        lanes: Reg,
        first: Reg,
    },
    Fence {
        pc: u64,
        fence: Fence,
    },
    Branch {
        pc: u64,
        /// Not zero if the branch was taken.
        is_taken: Reg,
    },
}

impl Deferred {
    #[inline(always)]
    pub fn report(&self, observers: &mut Observers, scene: &mut Scene) -> Fallible {
        match *self {
            Self::Access {
                mut event,
                lanes,
                first: address,
            } => {
                event.lanes = scene.wave.mask(lanes);
                if let Addresses::Strided { first, .. } = &mut event.addresses {
                    *first = scene.wave.scalar_pair(address);
                }
                return observers.access(&event, scene);
            }
            Self::Fence { pc, fence } => return observers.fence(pc, fence, scene),
            Self::Branch { pc, is_taken } => {
                let is_taken = scene.wave.scalar(is_taken) != 0;
                observers.tell(|observer| observer.branch(pc, is_taken, scene));
            }
        }
        Ok(())
    }
}
