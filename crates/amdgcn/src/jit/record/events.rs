//! Leaves what observers need to know of a trace's accesses, fences and branches.

use super::locate::Located;
use super::{Lowered, Recorder, Refusal};
use crate::isa::Fence;
use crate::jit::context::scalar_offset;
use crate::jit::graph::Value;
use crate::machine::memory::{SHARED_APERTURE, Space};
use crate::machine::{AccessKind, Reg};
use crate::observe::{AccessEvent, Addresses, Deferred};
use crate::step::Input;
use crate::step::access::{Direction, Pointer};
use crate::step::ordering::{self, HostOrder};

/// For each event: two for addresses, and up to four dwords of data.
const ROWS: usize = 6;
const MAX_DEFERRED: usize = 16;

/// An event, and the registers that the trace must set for it.
pub struct Pending {
    pub event: Deferred,
    pub fields: Vec<(usize, Value)>,
    pub rows: Vec<(Reg, Value, u64)>,
    /// Whether it is a write that other work-groups' observers may have to know of.
    is_published: bool,
}

impl Recorder<'_> {
    /// The first of the rows, and of the scalars with the same numbers, that are set aside for the next event.
    fn event_registers(&self) -> Lowered<Reg> {
        let number = self.pending.len();
        (number < MAX_DEFERRED)
            .then(|| Reg::DEFERRED.plus(ROWS * number))
            .ok_or(Refusal::Split)
    }

    fn defer(&mut self, event: Deferred, fields: Vec<(usize, Value)>) {
        self.pending.push(Pending {
            event,
            fields,
            rows: Vec::new(),
            is_published: false,
        });
    }

    /// `active` is the mask of the lanes that take part.
    pub(super) fn defer_access(
        &mut self,
        mut event: AccessEvent,
        located: &Located,
        address: Value,
        active: Value,
    ) -> Lowered {
        let kind = event.direction.kind();
        let is_published = kind != AccessKind::Read && located.space == Space::Global;
        let is_shared = located.space != Space::Private;
        if !(if is_shared {
            self.interest.shared_accesses
        } else {
            self.interest.the_rest
        }) {
            return Ok(());
        }
        let row = self.event_registers()?;
        let mask = row;
        let (first, lanes) = (mask.plus(2), self.graph[active].possible);
        let (mut fields, mut rows) = (vec![(scalar_offset(mask), active)], Vec::new());
        event.is_in_one_window = true;
        event.addresses = if let Some((start, stride)) = self.graph.as_ramp(address) {
            fields.push((scalar_offset(first), start));
            Addresses::Strided { first: 0, stride }
        } else if located.space == Space::Lds {
            rows.push((row, self.graph.low(address), lanes));
            Addresses::InRegisters(Pointer::within(SHARED_APERTURE, Input::from(row), 0))
        } else {
            rows.push((row, self.graph.low(address), lanes));
            rows.push((row.plus(1), self.graph.high(address), lanes));
            Addresses::InRegisters(Pointer::flat(row, 0))
        };
        let is_dense = matches!(event.addresses, Addresses::Strided { stride, .. } if stride == event.size.into());
        if let Direction::Store { data, is_computed } = &mut event.direction
            && !(is_dense && *is_computed)
        {
            let from = std::mem::replace(data, row.plus(2));
            for (from, to) in from
                .run(event.size.div_ceil(4) as usize)
                .zip(data.run(ROWS - 2))
            {
                rows.push((to, self.read(from), lanes));
            }
        }
        let event = Deferred::Access {
            event,
            lanes: mask,
            first,
        };
        self.pending.push(Pending {
            event,
            fields,
            rows,
            is_published,
        });
        Ok(())
    }

    pub(super) fn fence(&mut self, fence: Fence) -> Lowered {
        match ordering::of_fence(fence) {
            HostOrder::Fence => return Err(Refusal::Interpret),
            HostOrder::Release if self.pending.iter().any(|pending| pending.is_published) => {
                return Err(Refusal::Split);
            }
            HostOrder::Release | HostOrder::None => {}
        }
        if self.interest.the_rest {
            self.event_registers()?;
            self.defer(Deferred::Fence { pc: self.pc, fence }, Vec::new());
        }
        Ok(())
    }

    /// `is_set` is the boolean that the branch tests, and it is taken `if_set` or if not.
    pub(super) fn defer_branch(&mut self, is_set: Value, if_set: bool) -> Lowered {
        if self.interest.the_rest {
            let is_taken = self.event_registers()?;
            let value = if if_set {
                is_set
            } else {
                self.graph.not(is_set)
            };
            self.defer(
                Deferred::Branch {
                    pc: self.pc,
                    is_taken,
                },
                vec![(scalar_offset(is_taken), value)],
            );
        }
        Ok(())
    }
}
