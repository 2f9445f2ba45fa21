//! Decides what a unit leaves in the wave, and in which forms.

use std::mem::offset_of;
use std::sync::Arc;

use super::Recorder;
use crate::jit::context::{Context, Form, scalar_offset};
use crate::jit::footprint::Footprint;
use crate::jit::graph::{Op, Record, Size, Value};
use crate::jit::liveness::Live;
use crate::jit::unit::{Ending, Outputs};
use crate::slot::Slot;
use crate::step::Stop;
use crate::wave::Wave;

impl Recorder<'_> {
    pub(super) fn outputs(&mut self, ending: Ending) -> Outputs {
        let mut interpreted = Vec::new();
        let live = match ending {
            Ending::Stop(Stop::End, _) => Live::default(),
            Ending::Go(next) | Ending::Stop(_, next) => self.live_at(next),
            Ending::Branch(_, [a, b]) => self.live_at(a).union(self.live_at(b)),
            Ending::Interpret(pc) => {
                let steps = self
                    .code
                    .instruction(pc)
                    .into_iter()
                    .flat_map(|instruction| &instruction.steps);
                interpreted.extend(steps.map(|step| Footprint::of(step, self.graph.lanes / 32)));
                self.live_at(pc)
            }
            Ending::Jump => Live::EVERYTHING,
        };
        let mut outputs = self.scalar_outputs(&live);
        self.vector_outputs(
            live,
            |slot| interpreted.iter().any(|step| step.touches(slot)),
            &mut outputs,
        );
        self.pair_fields(&mut outputs);
        outputs
    }

    /// The outputs that put the registers, which nothing has changed, in the forms of `wanted`.
    pub(super) fn outputs_in(&mut self, wanted: &Context, pc: u64) -> Outputs {
        let (live, all) = (self.live_at(pc), self.graph.all_lanes());
        let mut outputs = Outputs {
            context: wanted.clone(),
            ..Outputs::default()
        };
        for &(slot, ref form) in &self.context.0 {
            match (form, wanted.form(slot)) {
                (Form::Table { values, .. }, Some(Form::Ramp { .. })) => {
                    outputs.fields.push((
                        scalar_offset(slot),
                        self.graph.constant(Size::Dword, values[0].into()),
                    ));
                }
                (_, Some(_)) => {}
                (_, None) => {
                    let dwords = if *form == Form::Wide { 2 } else { 1 };
                    for slot in slot.run(dwords).filter(|&slot| live.in_any_lane(slot)) {
                        outputs.rows.push((slot, self.whole(slot), all));
                    }
                }
            }
        }
        outputs
    }

    fn scalar_outputs(&mut self, live: &Live) -> Outputs {
        let mut outputs = Outputs::default();
        for slot in live.scalars() {
            if self
                .registers
                .get(slot)
                .is_some_and(|value| !self.is_initial(slot, value))
            {
                let (value, initial) = (self.read_scalar(slot), self.initial_scalar(slot));
                if self.known.get(&initial) != Some(&value) {
                    outputs.fields.push((scalar_offset(slot), value));
                }
            }
        }
        outputs
            .fields
            .extend(self.jump_target.map(|pc| (offset_of!(Wave, pc), pc)));
        for pending in &self.pending {
            outputs.fields.extend(&pending.fields);
            outputs.rows.extend(&pending.rows);
        }
        outputs
    }

    fn is_initial(&self, slot: Slot, scalar: Value) -> bool {
        self.graph[scalar].op == Op::Field(Record::Wave, scalar_offset(slot))
    }

    /// Stores the halves of a quadword together.
    fn pair_fields(&mut self, outputs: &mut Outputs) {
        outputs.fields.dedup_by(|&mut (next, high), (offset, low)| {
            let are_halves = next == *offset + 4
                && [*low, high]
                    .iter()
                    .all(|&half| self.graph[half].size == Size::Dword);
            let are_constant = self.graph[*low].is_constant() && self.graph[high].is_constant();
            let whole = match are_halves {
                true if are_constant => Some(self.graph.join(*low, high)),
                true => self.graph.rejoin(*low, high),
                false => None,
            };
            whole.inspect(|&whole| *low = whole).is_some()
        });
    }

    fn vector_outputs(
        &mut self,
        mut live: Live,
        needs_row: impl Fn(Slot) -> bool,
        outputs: &mut Outputs,
    ) {
        let (exec, all) = (self.exec(), self.graph.mask(u64::MAX));
        if exec == all {
            live = live.without_inactive_lanes();
        }
        let mut slots = live.vectors().peekable();
        while let Some(slot) = slots.next() {
            let is_plain = |slot: Slot| {
                self.registers.get(slot).is_none() && self.context.form(slot).is_none()
            };
            if is_plain(slot) && self.context.form(Slot::at(slot.index() - 1)) != Some(&Form::Wide)
            {
                continue;
            }
            let relevant = |slots: &[Slot]| {
                if slots.iter().any(|&slot| live.in_inactive_lanes(slot)) {
                    all
                } else {
                    exec
                }
            };
            let pair = [slot, slot.plus(1)];
            if slots.peek() == Some(&pair[1]) && !pair.into_iter().any(&needs_row) {
                let mask = relevant(&pair);
                let [low, high] = pair.map(|slot| self.whole_within(slot, mask));
                if let Some(whole) = self
                    .graph
                    .rejoin(low, high)
                    .filter(|&whole| self.is_irregular(whole))
                {
                    outputs.context.0.push((slot, Form::Wide));
                    outputs.rows.push((slot, whole, self.graph[mask].possible));
                    slots.next();
                    continue;
                }
            }
            let mask = relevant(&[slot]);
            let (value, lanes) = (self.whole_within(slot, mask), self.graph[mask].possible);
            if needs_row(slot) || self.keep_in_form(slot, value, lanes, outputs).is_none() {
                outputs.rows.push((slot, value, lanes));
            }
        }
    }

    /// Keeps a merge with undefined lanes, which says which lanes are worth computing.
    fn whole_within(&mut self, slot: Slot, mask: Value) -> Value {
        let whole = self.whole(slot);
        match self.graph.as_constant(mask) == Some(self.graph.all_lanes()) {
            true => whole,
            false => self.graph.within(whole, mask),
        }
    }

    /// A value's newest part, with the lanes that have it and what the others have, if that matters.
    fn newest(&self, value: Value) -> (Value, u64, Option<Value>) {
        let node = &self.graph[value];
        match node.op {
            Op::Merge(mask) if self.graph[node.args[2]].op == Op::Undefined => {
                (node.args[1], self.graph[mask].possible, None)
            }
            Op::Merge(mask) if self.graph[mask].is_constant() => {
                (node.args[1], self.graph[mask].possible, Some(node.args[2]))
            }
            _ => (value, self.graph.all_lanes(), None),
        }
    }

    fn is_irregular(&mut self, value: Value) -> bool {
        let (newest, ..) = self.newest(value);
        !self.graph[newest].is_constant() && self.graph.as_ramp(newest).is_none()
    }

    /// Leaves a register as a ramp or a table, if it is one in the `relevant` lanes.
    fn keep_in_form(
        &mut self,
        slot: Slot,
        value: Value,
        relevant: u64,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let (newest, valid, rest) = self.newest(value);
        let newest = self.settle_in(newest, valid & relevant);
        let lanes = if rest.is_some() {
            valid
        } else {
            self.graph.all_lanes()
        };
        let node = &self.graph[newest];
        let form = if let Op::Table(_) = node.op {
            let values = Arc::new(std::array::from_fn(|lane| node.sample.at(lane) as u32));
            Form::Table { values, lanes }
        } else {
            let (first, stride) = self.graph.as_ramp(newest)?;
            if !self.is_initial(slot, first) {
                outputs.fields.push((scalar_offset(slot), first));
            }
            Form::Ramp {
                stride: stride as i32,
                lanes,
            }
        };
        outputs.context.0.push((slot, form));
        outputs
            .rows
            .extend(rest.map(|rest| (slot, rest, relevant & !valid)));
        Some(())
    }
}
