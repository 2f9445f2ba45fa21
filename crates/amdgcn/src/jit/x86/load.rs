//! Loads. Scattered lanes go one by one, which beats AVX2's gathers on most processors.

use std::array::from_fn;

use iced_x86::Code::*;

use super::instruction::Operand::*;
use super::instruction::View::{Xmm, Ymm};
use super::instruction::*;
use super::scalar::byte;
use super::select::{Parts, Selector, chunk_lanes};
use crate::jit::graph::{Layout, Load, Size, Value};
use crate::machine::memory::Space;

/// Leaves room in a displacement for the strides of a wave.
const MAX_OFFSET: u64 = 1 << 24;

/// Whether a chunk's bytes are side by side, and all accessed.
pub fn is_dense(layout: Layout, bytes: u8, lanes: u64, chunk: usize) -> bool {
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

    pub fn lane_address(
        &mut self,
        start: Address,
        layout: Layout,
        index: Option<Value>,
        lane: usize,
    ) -> Address {
        match layout {
            Layout::Strided(stride) => (self.chunk_address(start, stride, lane / CHUNK))
                .plus(i64::from(stride) * (lane % CHUNK) as i64),
            Layout::Indexed(scale) => Address {
                index: index.map(|index| (self.lane(index, lane), scale)),
                ..start
            },
        }
    }

    /// Fetches what the same wave of the next work-group is likely to use. Each wave covers too few
    /// lines, between too much other work, for the processor to see that the kernel streams.
    pub fn prefetch(&mut self, start: Address, layout: Layout, chunk: usize) {
        const USUAL_GROUP: i64 = 256;
        let streams = self
            .trace
            .stores
            .iter()
            .any(|store| store.space == Space::Global);
        if let (true, Layout::Strided(stride @ 4..=8)) =
            (streams && self.open_loop.is_some(), layout)
        {
            let ahead = self
                .chunk_address(start, stride, chunk)
                .plus(USUAL_GROUP * i64::from(stride));
            self.push(Prefetcht0_m8, &[Memory(ahead)]);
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
            ..
        } = load;
        if chunk_lanes(lanes, chunk) == 0 {
            return [self.undefined; 2];
        }
        self.test(guard, chunk);
        let (start, index) = (self.address(args[0]), args.get(1).copied());
        if !load.is_private {
            self.prefetch(start, layout, chunk);
        }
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

    pub fn load_vector(&mut self, address: Address) -> Id {
        self.emit(VEX_Vmovups_ymm_ymmm256, Ymm, &[Memory(address)])
    }
}
