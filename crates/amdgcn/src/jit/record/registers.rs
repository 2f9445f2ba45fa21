//! What each register holds at the current instruction.

use super::Recorder;
use crate::jit::context::{Form, scalar_offset, wide_lane};
use crate::jit::graph::{Op, Record, Sample, Size, Value};
use crate::machine::{REGS, Reg};
use crate::step::Input;

/// What EXEC comes from: its halves, if they have been written, and how many scalars guards have made constant.
type ExecSource = ([Option<Value>; 2], usize);

pub struct Registers {
    /// The dwords that have been written.
    values: Box<[Option<Value>; REGS]>,
    /// What the current instruction has overwritten.
    replaced: Vec<(Reg, Option<Value>)>,
    /// Nearly every step asks for EXEC several times.
    last_exec: Option<(ExecSource, Value)>,
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            values: Box::new([None; _]),
            replaced: Vec::new(),
            last_exec: None,
        }
    }
}

impl Registers {
    pub fn get(&self, reg: Reg) -> Option<Value> {
        self.values[reg.index()]
    }

    pub fn set(&mut self, reg: Reg, value: Value) {
        self.replaced
            .push((reg, self.values[reg.index()].replace(value)));
    }

    /// Ends an instruction, and takes back its writes unless it `has_run`.
    pub fn end_instruction(&mut self, has_run: bool) {
        for (reg, old) in self.replaced.drain(..).rev().filter(|_| !has_run) {
            self.values[reg.index()] = old;
        }
    }
}

impl Recorder<'_> {
    pub(super) fn initial_scalar(&mut self, reg: Reg) -> Value {
        let sample = self.wave.scalar(reg).into();
        self.graph
            .field(Record::Wave, scalar_offset(reg), Size::Dword, sample)
    }

    pub(super) fn initial_row(&mut self, reg: Reg, size: Size) -> Value {
        let vectors = self.graph.vectors;
        let lane = |lane: usize| match size {
            Size::Dword => self.wave.lane(reg, lane).into(),
            Size::Quad => wide_lane(self.wave, vectors, reg, lane),
        };
        self.graph.leaf(Op::Row(reg), size, || {
            Sample::of_lanes(std::array::from_fn(lane))
        })
    }

    fn initial_vector(&mut self, reg: Reg) -> Value {
        let before = Reg::at(reg.index() - 1);
        let (value, lanes) = match (self.context.form(reg), self.context.form(before)) {
            _ if reg == Reg::LANE => return self.graph.table(Size::Dword, |lane| lane as u64),
            (Some(&Form::Ramp { stride, lanes }), _) => {
                let first = self.initial_scalar(reg);
                (self.graph.ramp(first, stride.into()), lanes)
            }
            (Some(Form::Table { values, lanes }), _) => (
                self.graph.table(Size::Dword, |lane| values[lane].into()),
                *lanes,
            ),
            (Some(Form::Wide), _) => {
                let whole = self.initial_row(reg, Size::Quad);
                return self.graph.low(whole);
            }
            (None, Some(Form::Wide)) => {
                let whole = self.initial_row(before, Size::Quad);
                return self.graph.high(whole);
            }
            (None, _) => return self.initial_row(reg, Size::Dword),
        };
        if lanes == self.graph.all_lanes() {
            return value;
        }
        let (mask, row) = (self.graph.mask(lanes), self.initial_row(reg, Size::Dword));
        self.graph.merge(mask, value, row)
    }

    /// All the lanes of a register of either kind.
    pub(super) fn whole(&mut self, reg: Reg) -> Value {
        match self.registers.get(reg) {
            _ if !reg.is_vector() => self.read_scalar(reg),
            Some(value) => value,
            None => self.initial_vector(reg),
        }
    }

    pub(super) fn read_scalar(&mut self, reg: Reg) -> Value {
        let value = match self.registers.get(reg) {
            Some(value) => value,
            None if (Reg::ZERO..Reg::DISCARD).contains(&reg) || reg == Reg::SCC.plus(1) => {
                self.graph.constant(Size::Dword, 0)
            }
            None => self.initial_scalar(reg),
        };
        self.known.get(&value).copied().unwrap_or(value)
    }

    pub(super) fn scalar_input(&mut self, input: Input, size: Size) -> Value {
        let mut value = self.read_scalar(input.reg);
        if size == Size::Quad {
            let high = self.read_scalar(input.reg.plus(1));
            value = self.graph.join(value, high);
        }
        self.graph.flipped(value, input.constant)
    }

    pub(super) fn write_scalar(&mut self, reg: Reg, value: Value) {
        for (reg, dword) in reg.run(2).zip(self.dwords(value)) {
            self.registers.set(reg, dword);
        }
    }

    fn dwords(&mut self, value: Value) -> impl Iterator<Item = Value> + use<> {
        let (low, high) = match self.graph[value].size {
            Size::Dword => (value, None),
            Size::Quad => (self.graph.low(value), Some(self.graph.high(value))),
        };
        [low].into_iter().chain(high)
    }

    pub(super) fn read_mask(&mut self, input: Input) -> Value {
        self.scalar_input(input, self.graph.mask_size())
    }

    pub(super) fn exec(&mut self) -> Value {
        let halves = [Reg::EXEC, Reg::EXEC.plus(1)].map(|half| self.registers.get(half));
        let source = (halves, self.known.len());
        match self.registers.last_exec {
            Some((known, exec)) if known == source => exec,
            _ => {
                let exec = self.read_mask(Reg::EXEC.into());
                self.registers.last_exec = Some((source, exec));
                exec
            }
        }
    }

    /// The lanes that can be active.
    pub(super) fn possible_lanes(&mut self) -> u64 {
        let exec = self.exec();
        self.graph[exec].possible
    }

    /// What the active lanes read from a register.
    pub(super) fn read(&mut self, reg: Reg) -> Value {
        let whole = self.whole(reg);
        self.in_active_lanes(whole)
    }

    /// With one active lane, everything is a scalar.
    pub(super) fn in_active_lanes(&mut self, whole: Value) -> Value {
        let exec = self.exec();
        let value = match self.graph[exec].possible {
            lanes if lanes.is_power_of_two() => self.lane(whole, lanes.ilog2() as usize),
            _ => self.graph.within(whole, exec),
        };
        self.known.get(&value).copied().unwrap_or(value)
    }

    pub(super) fn read_sized(&mut self, reg: Reg, size: Size) -> Value {
        let low = self.read(reg);
        match size {
            Size::Dword => low,
            Size::Quad => {
                let high = self.read(reg.plus(1));
                self.join(low, high)
            }
        }
    }

    /// Writes the active lanes of one vector register or two.
    pub(super) fn write(&mut self, reg: Reg, value: Value) {
        let exec = self.exec();
        for (reg, dword) in reg
            .run(2)
            .zip(self.dwords(value))
            .filter(|(reg, _)| reg.is_vector())
        {
            let old = match self.live.in_inactive_lanes(reg) {
                true => self.whole(reg),
                false => self.graph.undefined(Size::Dword),
            };
            self.registers.set(reg, self.graph.merge(exec, dword, old));
        }
    }
}
