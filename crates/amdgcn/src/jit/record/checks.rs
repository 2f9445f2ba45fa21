//! Leaves what the search for races needs to know of an access.

use super::{Lowered, Recorder, Refusal};
use crate::access::{Direction, Transfer};
use crate::check::{Deferred, Observed};
use crate::jit::context::scalar_offset;
use crate::jit::graph::Value;
use crate::slot::Slot;

/// For the offsets, and up to four dwords of data.
const ROWS: usize = 5;
const MAX_DEFERRED: usize = 8;

/// A check, and the registers that the unit must set for it.
pub struct Pending {
    pub check: Deferred,
    pub fields: Vec<(usize, Value)>,
    pub rows: Vec<(Slot, Value, u64)>,
}

impl Recorder<'_> {
    pub(super) fn defer_synchronize(&mut self) {
        let check = Deferred::Synchronize;
        self.pending.push(Pending {
            check,
            fields: Vec::new(),
            rows: Vec::new(),
        });
    }

    pub(super) fn defer_order(&mut self, observed: &Observed, address: Value) -> Lowered {
        let number = self.pending.len();
        if number >= MAX_DEFERRED {
            return Err(Refusal::Split);
        }
        let (offsets, mask) = (
            Slot::DEFERRED_ROWS.plus(ROWS * number),
            Slot::DEFERRED_MASKS.plus(2 * number),
        );
        let (exec, lanes, mut transfer) = (self.exec(), self.possible_lanes(), observed.transfer);
        let mut rows = vec![(offsets, self.graph.low(address), lanes)];
        if let Transfer {
            direction: Direction::Store { data },
            ..
        } = &mut transfer
        {
            for (from, to) in data
                .run(observed.transfer.dwords())
                .zip(offsets.plus(1).run(ROWS - 1))
            {
                rows.push((to, self.read(from), lanes));
            }
            *data = offsets.plus(1);
        }
        let observed = Observed {
            transfer,
            ..*observed
        };
        let check = Deferred::Order {
            pc: self.pc,
            observed,
            offsets,
            lanes: mask,
        };
        self.pending.push(Pending {
            check,
            fields: vec![(scalar_offset(mask), exec)],
            rows,
        });
        Ok(())
    }
}
