//! Decides what a trace leaves in the wave, and in which forms.

use std::mem::offset_of;
use std::sync::Arc;

use super::Recorder;
use crate::jit::context::{Context, Form, row_offset, scalar_offset};
use crate::jit::graph::{Op, Record, Size, Value};
use crate::jit::liveness::Live;
use crate::jit::retry::RetryLoop;
use crate::jit::trace::{Ending, Outputs};
use crate::machine::Reg;
use crate::machine::Wave;
use crate::step::Stop;
use crate::step::Usage;

/// Whether a register is the upper half of a pair whose lower one is the last output. A pair that is read
/// whole soon after it was written in halves stalls the host.
fn ends_pair(outputs: &Outputs, reg: Reg) -> bool {
    reg.index() % 2 == 1
        && (outputs.fields.last()).is_some_and(|last| last.0 + 4 == scalar_offset(reg))
}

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
                interpreted.extend(steps.map(|step| Usage::of(step, self.graph.lanes / 32)));
                self.retry = RetryLoop::find(self.code, pc).map(Arc::new);
                self.live_at(pc)
            }
            Ending::Jump => Live::EVERYTHING,
        };
        let (mut outputs, retry) = (self.scalar_outputs(&live), self.retry.clone());
        self.vector_outputs(
            live,
            |reg| {
                interpreted.iter().any(|step| step.touches(reg))
                    || retry.iter().any(|retry| retry.reads(reg))
            },
            &mut outputs,
        );
        self.pair_fields(&mut outputs);
        let before = self.live_at(self.start);
        let spare = outputs.rows.iter().flat_map(|row| row.0.run(2));
        outputs.spare = spare
            .filter(|&reg| !self.holds_value(reg, &before))
            .collect();
        outputs
    }

    /// Whether a register's row matters as the trace starts.
    fn holds_value(&self, reg: Reg, live: &Live) -> bool {
        match (
            self.context.form(reg),
            self.context.form(Reg::at(reg.index() - 1)),
        ) {
            (Some(Form::Wide), _) | (_, Some(Form::Wide)) => true,
            (Some(Form::Ramp { lanes, .. } | Form::Table { lanes, .. }), _) => {
                *lanes != self.graph.all_lanes()
            }
            (None, _) => reg.is_lasting() && live.in_any_lane(reg),
        }
    }

    /// Puts a value in a row, or quadwords in two, for the lanes of a mask.
    fn output_row(&mut self, reg: Reg, value: Value, mask: Value, outputs: &mut Outputs) {
        let initial = self.initial_row(reg, self.graph[value].size);
        let changes = self.graph.changes(value, initial);
        let relevant = self.graph.cover(mask);
        let changes = self.graph.and(changes, relevant);
        if self.graph[changes].possible != 0 {
            outputs
                .rows
                .push((reg, value, self.graph[changes].possible));
            outputs.changes.push(changes);
        }
    }

    /// Stores just the lanes that were written one by one, as when scalar registers are spilled.
    fn output_lanes(&mut self, reg: Reg, value: Value, outputs: &mut Outputs) -> Option<()> {
        let initial = self.initial_row(reg, Size::Dword);
        let replaced = self.graph.lanes_replaced(value, initial)?;
        let field = |(lane, scalar): (usize, Value)| (row_offset(reg) + 4 * lane, scalar);
        outputs.fields.extend(replaced.into_iter().map(field));
        Some(())
    }

    /// The outputs that put the registers, which nothing has changed, in the forms of `wanted`.
    pub(super) fn outputs_in(&mut self, wanted: &Context, pc: u64) -> Outputs {
        let (live, all) = (self.live_at(pc), self.graph.mask(u64::MAX));
        let mut outputs = Outputs {
            context: wanted.clone(),
            ..Outputs::default()
        };
        for &(reg, ref form) in &self.context.0 {
            match (form, wanted.form(reg)) {
                (Form::Table { values, .. }, Some(Form::Ramp { .. })) => {
                    outputs.fields.push((
                        scalar_offset(reg),
                        self.graph.constant(Size::Dword, values[0].into()),
                    ));
                }
                (_, Some(_)) => {}
                (_, None) => {
                    let dwords = if *form == Form::Wide { 2 } else { 1 };
                    for reg in reg.run(dwords).filter(|&reg| live.in_any_lane(reg)) {
                        let whole = self.whole(reg);
                        self.output_row(reg, whole, all, &mut outputs);
                    }
                }
            }
        }
        outputs
    }

    fn scalar_outputs(&mut self, live: &Live) -> Outputs {
        let mut outputs = Outputs::default();
        for reg in live.scalars() {
            if self
                .registers
                .get(reg)
                .is_some_and(|value| !self.is_initial(reg, value))
            {
                let (value, initial) = (self.read_scalar(reg), self.initial_scalar(reg));
                if self.known.get(&initial) != Some(&value) || ends_pair(&outputs, reg) {
                    outputs.fields.push((scalar_offset(reg), value));
                }
            }
        }
        outputs
            .fields
            .extend(self.jump_target.map(|pc| (offset_of!(Wave, pc), pc)));
        for pending in &self.pending {
            outputs.fields.extend(&pending.fields);
            outputs.rows.extend(&pending.rows);
            outputs
                .changes
                .extend(pending.rows.iter().map(|row| self.graph.mask(row.2)));
        }
        outputs
    }

    fn is_initial(&self, reg: Reg, scalar: Value) -> bool {
        self.graph[scalar].op == Op::Field(Record::Wave, scalar_offset(reg))
    }

    /// Stores the halves of a quadword together.
    fn pair_fields(&mut self, outputs: &mut Outputs) {
        outputs.fields.dedup_by(|&mut (next, high), (offset, low)| {
            let are_halves = next == *offset + 4
                && [*low, high]
                    .iter()
                    .all(|&half| self.graph[half].size == Size::Dword);
            let are_constant = self.graph[*low].is_constant() && self.graph[high].is_constant();
            let is_extended = offset.is_multiple_of(8) && self.graph.as_constant(high) == Some(0);
            let whole = match are_halves {
                true if are_constant || is_extended => Some(self.graph.join(*low, high)),
                true => self.graph.rejoin(*low, high),
                false => None,
            };
            whole.inspect(|&whole| *low = whole).is_some()
        });
    }

    fn vector_outputs(
        &mut self,
        mut live: Live,
        needs_row: impl Fn(Reg) -> bool,
        outputs: &mut Outputs,
    ) {
        let (exec, all) = (self.exec(), self.graph.mask(u64::MAX));
        if exec == all {
            live = live.without_inactive_lanes();
        }
        let mut regs = live.vectors().peekable();
        while let Some(reg) = regs.next() {
            let is_plain =
                |reg: Reg| self.registers.get(reg).is_none() && self.context.form(reg).is_none();
            if is_plain(reg) && self.context.form(Reg::at(reg.index() - 1)) != Some(&Form::Wide) {
                continue;
            }
            let relevant = |regs: &[Reg]| {
                if regs.iter().any(|&reg| live.in_inactive_lanes(reg)) {
                    all
                } else {
                    exec
                }
            };
            let pair = [reg, reg.plus(1)];
            if regs.peek() == Some(&pair[1]) && !pair.into_iter().any(&needs_row) {
                let mask = relevant(&pair);
                let [low, high] = pair.map(|reg| self.whole_within(reg, mask));
                if let Some(whole) = self
                    .graph
                    .rejoin(low, high)
                    .filter(|&whole| self.is_irregular(whole))
                {
                    outputs.context.0.push((reg, Form::Wide));
                    self.output_row(reg, whole, mask, outputs);
                    regs.next();
                    continue;
                }
            }
            let mask = relevant(&[reg]);
            let (value, lanes) = (self.whole_within(reg, mask), self.graph[mask].possible);
            let is_alone = self.graph[exec].possible.is_power_of_two() && !needs_row(reg);
            let is_done = !is_alone && self.output_lanes(reg, value, outputs).is_some()
                || !needs_row(reg) && self.keep_in_form(reg, value, lanes, outputs).is_some();
            if !is_done {
                self.output_row(reg, value, mask, outputs);
            }
        }
    }

    /// Keeps a merge with undefined lanes, which says which lanes are worth computing.
    fn whole_within(&mut self, reg: Reg, mask: Value) -> Value {
        let whole = self.whole(reg);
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
        reg: Reg,
        value: Value,
        relevant: u64,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let (newest, valid, rest) = self.newest(value);
        let newest = self
            .known
            .get(&newest)
            .copied()
            .filter(|&same| !self.graph[same].is_constant())
            .unwrap_or(newest);
        let newest = self.settle_in(newest, valid & relevant);
        let lanes = if rest.is_some() {
            valid
        } else {
            self.graph.all_lanes()
        };
        let node = &self.graph[newest];
        let form = if let Op::Table(_) = node.op {
            let values = Arc::new(std::array::from_fn(|lane| node.constant_at(lane) as u32));
            Form::Table { values, lanes }
        } else {
            let (first, stride) = self.graph.as_ramp(newest)?;
            if !self.is_initial(reg, first) {
                outputs.fields.push((scalar_offset(reg), first));
            }
            Form::Ramp {
                stride: stride as i32,
                lanes,
            }
        };
        outputs.context.0.push((reg, form));
        if let Some(rest) = rest {
            let others = self.graph.mask(relevant & !valid);
            self.output_row(reg, rest, others, outputs);
        }
        Some(())
    }
}
