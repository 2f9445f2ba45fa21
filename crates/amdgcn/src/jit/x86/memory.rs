//! Loads and stores. Scattered lanes go one by one, which beats AVX2's gathers on most processors.

use std::array::from_fn;

use iced_x86::Code::*;
use iced_x86::OpKind;

use super::instruction::Operand::*;
use super::instruction::View::{Xmm, Ymm};
use super::instruction::*;
use super::scalar::byte;
use super::select::{Parts, Selector, chunk_lanes};
use crate::jit::graph::{Layout, Load, Size, Value};
use crate::jit::trace::Store;
use crate::machine::Bits;

/// Leaves room in a displacement for the strides of a wave.
const MAX_OFFSET: u64 = 1 << 24;

/// Whether a chunk's bytes are side by side, and all accessed.
fn is_dense(layout: Layout, bytes: u8, lanes: u64, chunk: usize) -> bool {
    layout == Layout::Strided(bytes.into()) && chunk_lanes(lanes, chunk) == u8::MAX
}

impl Selector<'_> {
    pub fn address(&mut self, host: Value) -> Address {
        let (base, offset) = match self.graph.split_constant(host) {
            (base, offset) if (offset as i64).unsigned_abs() < MAX_OFFSET => (base, offset as i64),
            _ => (host, 0),
        };
        Address {
            base: Base::Value(self.scalar(base)),
            index: None,
            offset,
        }
    }

    fn lane_address(
        &mut self,
        start: Address,
        layout: Layout,
        index: Option<Value>,
        lane: usize,
    ) -> Address {
        match layout {
            Layout::Strided(stride) => start.plus(i64::from(stride) * lane as i64),
            Layout::Indexed(scale) => Address {
                index: index.map(|index| (self.lane(index, lane), scale)),
                ..start
            },
        }
    }

    pub fn load_scalar(&mut self, address: Address, bytes: u8, signed: bool) -> Id {
        let code = match (bytes, signed) {
            (1, false) => Movzx_r32_rm8,
            (1, true) => Movsx_r32_rm8,
            (2, false) => Movzx_r32_rm16,
            (2, true) => Movsx_r32_rm16,
            (4, _) => Mov_r32_rm32,
            _ => Mov_r64_rm64,
        };
        self.emit(code, Size::holding(bytes.into()).into(), &[Memory(address)])
    }

    pub fn load(&mut self, load: Load, args: &[Value], chunk: usize) -> Parts {
        let Load {
            layout,
            bytes,
            signed,
            lanes,
            guard,
        } = load;
        if chunk_lanes(lanes, chunk) == 0 {
            return [self.undefined; 2];
        }
        self.test(guard, chunk);
        let (start, index) = (self.address(args[0]), args.get(1).copied());
        if !is_dense(layout, bytes, lanes, chunk) {
            let lane = |lane: usize| {
                (lanes >> lane & 1 != 0).then(|| self.lane_address(start, layout, index, lane))
            };
            let mut lanes = (CHUNK * chunk..).map(lane);
            let addresses = from_fn(|_| lanes.next().flatten());
            return self.load_lanes(addresses, bytes, signed);
        }
        let first = self.lane_address(start, layout, index, CHUNK * chunk);
        let code = match (bytes, signed) {
            (1, false) => VEX_Vpmovzxbd_ymm_xmmm64,
            (1, true) => VEX_Vpmovsxbd_ymm_xmmm64,
            (2, false) => VEX_Vpmovzxwd_ymm_xmmm128,
            (2, true) => VEX_Vpmovsxwd_ymm_xmmm128,
            (4, _) => VEX_Vmovups_ymm_ymmm256,
            _ => {
                return [0, 16].map(|offset| {
                    let lower =
                        self.emit(VEX_Vmovups_xmm_xmmm128, Xmm, &[Memory(first.plus(offset))]);
                    let operands = [
                        Register(lower, Ymm),
                        Memory(first.plus(offset + 32)),
                        byte(1),
                    ];
                    self.emit(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, Ymm, &operands)
                });
            }
        };
        [self.emit(code, Ymm, &[Memory(first)]); 2]
    }

    /// Loads the lanes of a chunk that have an address.
    pub fn load_lanes(
        &mut self,
        addresses: [Option<Address>; CHUNK],
        bytes: u8,
        signed: bool,
    ) -> Parts {
        let mut half = |lanes: &[Option<Address>]| {
            let mut vector = self.undefined;
            for (at, address) in lanes
                .iter()
                .enumerate()
                .filter_map(|(at, address)| Some((at as u8, (*address)?)))
            {
                let source = match bytes {
                    4 | 8 => Memory(address),
                    _ => Register(self.load_scalar(address, bytes, signed), View::Dword),
                };
                vector = match (bytes, at) {
                    (8, 0) => self.emit(VEX_Vmovq_xmm_xmmm64, Xmm, &[source]),
                    (8, _) => self.emit(
                        VEX_Vmovhps_xmm_xmm_m64,
                        Xmm,
                        &[Register(vector, Xmm), source],
                    ),
                    (_, 0) => self.emit(VEX_Vmovd_xmm_rm32, Xmm, &[source]),
                    _ => self.emit(
                        VEX_Vpinsrd_xmm_xmm_rm32_imm8,
                        Xmm,
                        &[Register(vector, Xmm), source, byte(at)],
                    ),
                };
            }
            (vector, false)
        };
        if bytes == 8 {
            let [a, b, c, d] = [0, 2, 4, 6].map(|first| half(&addresses[first..first + 2]));
            return [self.concatenate([a, c]), self.concatenate([b, d])];
        }
        let halves = [half(&addresses[..4]), half(&addresses[4..])];
        [self.concatenate(halves); 2]
    }

    pub fn store_vector(&mut self, address: Address, id: Id) {
        self.push(
            VEX_Vmovups_ymmm256_ymm,
            &[Memory(address), Register(id, Ymm)],
        );
    }

    pub fn store_scalar(&mut self, address: Address, value: Value) {
        let (id, bytes) = (self.scalar(value), self.graph[value].size.bytes() as u8);
        let id = self.away_from_wave(id);
        self.store_lane(address, id, bytes, false);
    }

    fn store_lane(&mut self, address: Address, id: Id, bytes: u8, adds: bool) {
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

    fn stores_vectors(store: &Store, chunk: usize) -> bool {
        !store.adds && store.bytes >= 4 && is_dense(store.layout, store.bytes, store.lanes, chunk)
    }

    /// The lanes whose writes matter. Of those to one address, that is the last.
    fn lanes_stored(store: &Store) -> u64 {
        match store.layout {
            Layout::Strided(0) if !store.adds => 1 << store.lanes.ilog2(),
            _ => store.lanes,
        }
    }

    /// Computes a chunk's data and addresses. That includes any loads, which must precede all stores.
    pub fn prepare_store(&mut self, store: &Store, chunk: usize) {
        self.address(store.host);
        if Self::stores_vectors(store, chunk) {
            self.vector(store.data, chunk);
            return;
        }
        for lane in Bits(Self::lanes_stored(store) & 0xff << (CHUNK * chunk)) {
            store
                .index
                .into_iter()
                .chain([store.data])
                .for_each(|value| _ = self.lane(value, lane));
        }
    }

    pub fn store(&mut self, store: &Store) {
        let start = self.address(store.host);
        for lane in Bits(Self::lanes_stored(store)) {
            let address = self.lane_address(start, store.layout, store.index, lane);
            if !Self::stores_vectors(store, lane / CHUNK) {
                let data = self.lane(store.data, lane);
                self.store_lane(address, data, store.bytes, store.adds);
            } else if lane % CHUNK == 0 {
                let parts = self.vector(store.data, lane / CHUNK);
                self.store_chunk(address, parts, store.bytes);
            }
        }
    }

    fn store_chunk(&mut self, address: Address, parts: Parts, bytes: u8) {
        if bytes == 4 {
            return self.store_vector(address, parts[0]);
        }
        for (offset, id) in [0, 16].into_iter().zip(parts) {
            self.push(
                VEX_Vmovups_xmmm128_xmm,
                &[Memory(address.plus(offset)), Register(id, Xmm)],
            );
            self.push(
                VEX_Vextractf128_xmmm128_ymm_imm8,
                &[
                    Memory(address.plus(offset + 32)),
                    Register(id, Ymm),
                    byte(1),
                ],
            );
        }
    }
}
