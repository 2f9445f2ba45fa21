//! An observer that writes down every event.

use crate::isa::Fence;
use crate::machine::{Bits, Fallible};
use crate::observe::{AccessEvent, Interest, Observer, Scene, Shape};
use crate::step::access::Direction;

#[derive(Default)]
pub struct Log(pub Vec<String>);

impl Log {
    pub const INTEREST: Interest = Interest {
        shared_accesses: true,
        the_rest: true,
    };
}

impl Observer for Log {
    fn access(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        let lane = |lane: usize| {
            let address = event.in_lane(scene.wave, lane).address;
            match event.direction {
                Direction::Store { data, .. } if event.shape(scene.wave) == Shape::Scattered => {
                    (lane, address, scene.wave.lane(data, lane))
                }
                _ => (lane, address, 0),
            }
        };
        let (pc, kind, lanes) = (
            event.pc,
            event.direction.kind(),
            Bits(event.lanes).map(lane),
        );
        self.0.push(format!(
            "{pc}: {kind:?} of {} at {:x?}",
            event.size,
            Vec::from_iter(lanes)
        ));
        Ok(())
    }

    fn barrier(&mut self) {
        self.0.push("barrier".into());
    }

    fn fence(&mut self, pc: u64, fence: Fence, _: &mut Scene) -> Fallible {
        self.0.push(format!("{pc}: {fence:?}"));
        Ok(())
    }

    fn branch(&mut self, pc: u64, is_taken: bool, _: &mut Scene) {
        self.0.push(format!("{pc}: branch {is_taken}"));
    }
}
