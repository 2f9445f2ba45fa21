//! Moves between lanes, and between registers chosen at run time.

use super::{Lowered, Recorder};
use crate::jit::graph::{Graph, Op, Size, Value};
use crate::machine::Reg;
use crate::step::Input;
use crate::step::cross_lane::{Permutation, RelativeMove};

impl Recorder<'_> {
    /// A dword in the lane that a scalar names.
    fn lane_at(&mut self, value: Value, lane: Value) -> Value {
        let lane = self
            .graph
            .with(Graph::and, lane, self.graph.lanes as u64 - 1);
        if let Some(lane) = self.graph.as_constant(lane) {
            return self.lane(value, lane as usize);
        }
        match self.graph.as_ramp(value) {
            Some((first, stride)) => {
                let rise = self.graph.with(Graph::mul, lane, stride as u64);
                self.graph.add(first, rise)
            }
            None => self.graph.apply(Op::Lane, &[value, lane]),
        }
    }

    /// A dword in the first active lane, or in lane 0 if there is none.
    pub(super) fn first_lane(&mut self, value: Value) -> Value {
        let (exec, zero) = (self.exec(), self.graph.constant(Size::Dword, 0));
        let (any, first) = (self.is_set(exec), self.count_trailing(exec));
        let lane = self.graph.select(any, first, zero);
        let active = self.graph.within(value, exec);
        let value = if self.graph[active].is_uniform() && self.decide(any) {
            active
        } else {
            value
        };
        self.lane_at(value, lane)
    }

    pub(super) fn read_lane(&mut self, dst: Reg, src: Input, lane: Option<Input>) -> Lowered {
        let whole = self.whole(src.reg);
        let value = match lane {
            Some(lane) => {
                let lane = self.scalar_input(lane, Size::Dword);
                self.lane_at(whole, lane)
            }
            None => {
                self.settle_exec()?;
                self.first_lane(whole)
            }
        };
        let value = self.graph.with(Graph::xor, value, src.constant);
        self.write_scalar(dst, value);
        Ok(())
    }

    pub(super) fn write_lane(&mut self, dst: Reg, src: Input, lane: Input) -> Lowered {
        let [value, lane] = [src, lane].map(|input| self.scalar_input(input, Size::Dword));
        let (first, old) = (self.graph.mask(1), self.whole(dst));
        let only = self.graph.shift_left(first, lane);
        self.registers.set(dst, self.graph.merge(only, value, old));
        Ok(())
    }

    pub(super) fn move_relative(&mut self, relative: &RelativeMove) -> Lowered {
        self.settle_exec()?;
        let m0 = self.read_scalar(Reg::M0);
        let index = self.graph.with(Graph::and, m0, relative.index_mask.into());
        let (dst, src) = relative.operands(self.pin_scalar(index)? as u32);
        let value = self.read(src.reg);
        let value = self.graph.with(Graph::xor, value, src.constant);
        self.write(dst, value);
        self.patterns += 1;
        Ok(())
    }

    pub(super) fn permute(&mut self, permutation: &Permutation) -> Lowered {
        self.settle_exec()?;
        let (exec, chosen) = (
            self.exec(),
            u64::from(permutation.chosen_bits(self.graph.lanes)),
        );
        let [source, address] = [permutation.src, permutation.address].map(|reg| self.read(reg));
        let pattern = self.pin(address);
        self.patterns += u32::from(pattern.is_some());
        let address = pattern.unwrap_or(address);
        let graph = &mut self.graph;
        let address = graph.with(Graph::add, address, permutation.offset.into());
        let named = graph.shift_right_by(address, 2, false);
        let (named, kept) = (
            graph.with(Graph::and, named, chosen),
            graph.table(Size::Dword, |lane| lane as u64 & !chosen),
        );
        let named = graph.or(named, kept);
        let (is_active, zero) = (graph.expand(exec), graph.like(source, 0));
        let offered = graph.select(is_active, source, zero);
        let result = if graph[offered].is_uniform() {
            offered
        } else if graph[named].is_uniform() {
            self.lane_at(offered, named)
        } else {
            graph.apply(Op::Permute, &[offered, named])
        };
        self.write(permutation.dst, result);
        Ok(())
    }
}
