//! Moves between lanes, and between registers chosen at run time.

use super::{Lowered, Recorder};
use crate::jit::graph::{Graph, Op, Size, Value};
use crate::jit::liveness::Live;
use crate::machine::Reg;
use crate::step::Input;
use crate::step::cross_lane::{DppMove, Permutation, RelativeMove};

impl Recorder<'_> {
    /// A dword in the first active lane, or in lane 0 if there is none.
    fn first_lane(&mut self, value: Value) -> Value {
        let (exec, lane) = (self.exec(), self.first_active_lane());
        let any = self.is_set(exec);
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

    pub(super) fn dpp(
        &mut self,
        DppMove {
            dpp,
            dst,
            src,
            dwords,
        }: DppMove,
    ) -> Lowered {
        self.settle_exec()?;
        let (exec, graph) = (self.exec(), &mut self.graph);
        let size = graph.lanes;
        let source = |lane: usize| dpp.source_lane(lane).filter(|&from| from < size);
        let named = graph.table(Size::Dword, |lane| source(lane).unwrap_or(lane) as u64);
        let moved = |graph: &mut Graph, value: Value| match graph[value].is_uniform() {
            true => value,
            false if graph[named].is_uniform() => graph.apply(Op::Lane, &[value, named]),
            false => graph.apply(Op::Permute, &[value, named]),
        };
        let mut has_source = graph.table(Size::Dword, |lane| source(lane).map_or(0, |_| u64::MAX));
        if !dpp.fetch_inactive {
            let is_active = graph.expand(exec);
            let offers = moved(graph, is_active);
            let offers = self.is_set(offers);
            has_source = self.graph.and(has_source, offers);
        }
        for dword in 0..dwords {
            let (whole, graph) = (self.whole(src.reg.plus(dword)), &mut self.graph);
            let (value, zero) = (moved(graph, whole), graph.like(whole, 0));
            let value = graph.with(Graph::xor, value, src.constant >> (32 * dword));
            let value = graph.select(has_source, value, zero);
            self.write(dst.plus(dword), value);
        }
        let enabled = (0..size)
            .filter(|&lane| dpp.enables(lane))
            .map(|lane| 1 << lane)
            .sum();
        let mut written = self.graph.with(Graph::and, exec, enabled);
        if !dpp.zero_invalid {
            written = self.graph.bits(has_source, written);
        }
        self.write_scalar(Reg::SAVED_EXEC, exec);
        self.write_scalar(Reg::EXEC, written);
        // Lanes that are inactive for the rest of the instruction may be active after it.
        self.live = Live::EVERYTHING;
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
