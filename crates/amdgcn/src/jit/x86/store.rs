//! Stores. Most wait until the trace's guards have held, with their operands in scratch space.

use iced_x86::Code::*;
use iced_x86::OpKind;

use super::instruction::Operand::*;
use super::instruction::View::{Vector, Xmm};
use super::instruction::*;
use super::plan::is_cheap;
use super::select::{Parts, Selector};
use crate::jit::graph::{Layout, Size, Value};
use crate::jit::trace::Store;
use crate::machine::memory::Space;
use crate::machine::{Bits, Vectors};

impl<'a> Selector<'a> {
    pub fn store_vector(&mut self, address: Address, id: Id) {
        self.push(
            VEX_Vmovups_ymmm256_ymm,
            &[Memory(address), Register(id, Vector)],
        );
    }

    pub fn store_scalar(&mut self, address: Address, value: Value) {
        let (id, bytes) = (self.scalar(value), self.graph[value].size.bytes() as u8);
        let id = self.away_from_wave(id);
        self.store_lane(address, id, bytes, false);
    }

    pub fn store_lane(&mut self, address: Address, id: Id, bytes: u8, adds: bool) {
        let size = Size::holding(bytes.into());
        let immediate = match self.listing.definitions[id.index()].home {
            Some(Home::Immediate(bits)) if !adds => {
                i32::try_from(size.signed(bits)).ok().map(i64::from)
            }
            _ => None,
        };
        let (code, data) = match (bytes, immediate) {
            (1, _) => (Mov_rm8_r8, Register(id, View::Byte)),
            (2, _) => (Mov_rm16_r16, Register(id, View::Word)),
            (4, Some(bits)) => (Mov_rm32_imm32, Immediate(OpKind::Immediate32, bits)),
            (_, Some(bits)) => (Mov_rm64_imm32, Immediate(OpKind::Immediate32to64, bits)),
            _ if adds => (
                [Add_rm32_r32, Add_rm64_r64][size as usize],
                Register(id, size.into()),
            ),
            _ => (
                [Mov_rm32_r32, Mov_rm64_r64][size as usize],
                Register(id, size.into()),
            ),
        };
        self.push(code, &[Memory(address), data]);
    }

    fn stores(&self, are_early: bool) -> impl Iterator<Item = &'a Store> + use<'a> {
        let all = self.trace.stores.iter().zip(&self.plan.is_early);
        all.filter_map(move |(store, &is_early)| (is_early == are_early).then_some(store))
    }

    /// Computes a chunk's data and addresses. That includes any loads, which must precede all stores.
    pub fn prepare_stores(&mut self, chunk: usize) {
        let graph = self.graph;
        for (store, &is_early) in self.trace.stores.iter().zip(&self.plan.is_early) {
            if !self.vectors.has_chunk(store.lanes, chunk) {
                continue;
            }
            for value in store.operands().filter(|&value| !graph[value].is_uniform()) {
                match store.goes_by_lane() {
                    true if Some(value) == store.condition && value != store.data => {}
                    true => _ = self.spread(value, chunk),
                    false if is_early || self.open_loop.is_none() => _ = self.vector(value, chunk),
                    false if is_cheap(graph[value].op) => {}
                    false => _ = self.stage(value, chunk),
                }
            }
        }
    }

    pub fn early_stores(&mut self, chunk: usize) {
        self.stores(true).for_each(|store| self.store(store, chunk));
    }

    pub fn late_stores(&mut self) {
        let (graph, stores) = (self.graph, Vec::from_iter(self.stores(false)));
        // These may come from lanes that are loaded only for them.
        for value in stores.iter().flat_map(|store| store.inputs()) {
            if graph[value].is_uniform() && graph[value].needs_lanes {
                self.scalar(value);
            }
        }
        // Only its own lane sees a stack, so stores to it can share a loop.
        let may_share = |store: &Store| {
            store.space == Space::Private && !store.is_scalar(graph) && !store.goes_by_lane()
        };
        for group in stores.chunk_by(|a, b| may_share(a) && may_share(b)) {
            let first = group[0];
            if first.is_scalar(graph) {
                self.store_in_lane(first, first.lanes.ilog2() as usize);
            } else if first.goes_by_lane() {
                self.store_by_lane(first);
            } else {
                for span in &self.plan.spans {
                    self.each_chunk(span, |s, chunk| {
                        group.iter().for_each(|store| s.store(store, chunk))
                    });
                }
            }
        }
    }

    fn store_in_lane(&mut self, store: &Store, lane: usize) {
        let start = self.address(store.host);
        let address = self.lane_address(start, store.layout, store.index, lane);
        let data = self.lane(store.data, lane);
        self.store_lane(address, data, store.bytes, store.adds);
    }

    fn store_by_lane(&mut self, store: &Store) {
        let (start, active) = (self.address(store.host), self.scalar(store.active));
        self.repeat(
            0..self.graph.lanes / self.vectors.lanes(),
            Some(active),
            |s| {
                let address = match store.layout {
                    Layout::Strided(stride) => s.chunk_address(start, stride, 0),
                    Layout::Indexed(scale) => Address {
                        index: store.index.map(|index| (s.spread_lane(index), scale)),
                        ..start
                    },
                };
                let data = s.spread_lane(store.data);
                s.store_lane(address, data, store.bytes, store.adds);
            },
        );
    }

    fn store(&mut self, store: &Store, chunk: usize) {
        let lanes = self.vectors.chunk_lanes(store.lanes, chunk);
        let is_whole = !store.adds && self.is_dense(store.layout, store.bytes, store.lanes, chunk);
        if lanes == 0 || !is_whole && store.condition.is_none() {
            return Bits(lanes)
                .for_each(|lane| self.store_in_lane(store, self.vectors.lanes() * chunk + lane));
        }
        let start = self.address(store.host);
        if store.space == Space::Global {
            self.prefetch(start, store.layout, chunk);
        }
        let address = self.chunk_address(start, store.bytes.into(), chunk);
        let parts = self.vector(store.data, chunk);
        match store.condition {
            Some(condition) if self.has_predicates() => {
                let condition = self.predicate(condition, chunk);
                self.store_under(address, parts, store.bytes, Some(condition))
            }
            Some(condition) => {
                let condition = self.vector(condition, chunk)[0];
                self.store_masked(address, parts, store.bytes, condition)
            }
            None => self.store_chunk(address, parts, store.bytes),
        }
    }

    /// With AVX-512, which can store any size under a predicate.
    fn store_under(&mut self, address: Address, parts: Parts, bytes: u8, predicate: Option<Id>) {
        let size = Size::holding(bytes.into());
        let code = match bytes {
            1 => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            2 => EVEX_Vpmovdw_ymmm256_k1z_zmm,
            4 => EVEX_Vmovups_zmmm512_k1z_zmm,
            _ => EVEX_Vmovupd_zmmm512_k1z_zmm,
        };
        for (part, &data) in parts[..size.bytes() / 4].iter().enumerate() {
            let (to, data) = (
                Memory(address.plus(64 * part as i64)),
                Register(data, Vector),
            );
            match predicate.map(|predicate| self.part_of(predicate, size, part)) {
                Some(own) => self.push(code, &[to, data, Masked(own, false)]),
                None => self.push(code, &[to, data]),
            }
        }
    }

    fn store_masked(&mut self, address: Address, [a, b]: Parts, bytes: u8, condition: Id) {
        let operands = |address, mask, data| {
            [
                Memory(address),
                Register(mask, Vector),
                Register(data, Vector),
            ]
        };
        if bytes == 4 {
            return self.push(
                VEX_Vpmaskmovd_m256_ymm_ymm,
                &operands(address, condition, a),
            );
        }
        for (offset, is_upper) in [(0, false), (32, true)] {
            let dwords = RegisterOrMemory(self.half_vector((condition, is_upper)), Xmm);
            let mask = self.emit(VEX_Vpmovsxdq_ymm_xmmm128, Vector, &[dwords]);
            let data = self.concatenate([(a, is_upper), (b, is_upper)]);
            self.push(
                VEX_Vpmaskmovq_m256_ymm_ymm,
                &operands(address.plus(offset), mask, data),
            );
        }
    }

    /// Stores the low `bytes` of each of a chunk's lanes, side by side.
    pub fn store_chunk(&mut self, address: Address, parts: Parts, bytes: u8) {
        match bytes {
            _ if self.vectors == Vectors::Avx512 => self.store_under(address, parts, bytes, None),
            4 => self.store_vector(address, parts[0]),
            8 => {
                for (offset, is_upper) in [(0, false), (32, true)] {
                    let half = match parts {
                        [a, b] if is_upper => {
                            self.binary_with(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, a, b, 0x31)
                        }
                        [a, b] => self.concatenate([(a, false), (b, false)]),
                    };
                    self.store_vector(address.plus(offset), half);
                }
            }
            _ => {
                let bytes = usize::from(bytes);
                let order = self.pooled(&std::array::from_fn::<_, 32, _>(|at| {
                    (at / bytes * 4 + at % bytes) as u8 % 16
                }));
                let packed = self.binary(VEX_Vpshufb_ymm_ymm_ymmm256, parts[0], order);
                let store = [VEX_Vmovd_rm32_xmm, VEX_Vmovq_xmmm64_xmm][bytes - 1];
                for (offset, is_upper) in [(0, false), (4 * bytes as i64, true)] {
                    let half = self.half_vector((packed, is_upper));
                    self.push(store, &[Memory(address.plus(offset)), Register(half, Xmm)]);
                }
            }
        }
    }
}
