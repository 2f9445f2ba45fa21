//! Loads. Scattered lanes go one by one, which beats AVX2's gathers on most processors.

use iced_x86::Code::*;

use super::instruction::Operand::*;
use super::instruction::View::{Vector, Xmm};
use super::instruction::*;
use super::scalar::byte;
use super::select::{Parts, Selector};
use crate::jit::graph::{Layout, Load, Size, Value};
use crate::jit::trace::Ending;
use crate::machine::Vectors;
use crate::machine::memory::Space;
use smallvec::SmallVec;

/// Leaves room in a displacement for the strides of a wave.
const MAX_OFFSET: u64 = 1 << 24;

const CACHE_LINE: usize = 64;

/// An address for each lane of a chunk that is to be loaded.
pub type Addresses = SmallVec<[Option<Address>; Vectors::Avx512.lanes()]>;

impl Selector<'_> {
    /// Whether a chunk's bytes are side by side, and all accessed.
    pub fn is_dense(&self, layout: Layout, bytes: u8, lanes: u64, chunk: usize) -> bool {
        layout == Layout::Strided(bytes.into())
            && self.vectors.chunk_lanes(lanes, chunk) == self.vectors.whole_chunk()
    }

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
            Layout::Strided(stride) => {
                (self.chunk_address(start, stride, lane / self.vectors.lanes()))
                    .plus(i64::from(stride) * (lane % self.vectors.lanes()) as i64)
            }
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
        // Otherwise it is an inner loop, whose wave will soon be back for more.
        let streams = matches!(self.trace.ending, Ending::Stop(..))
            || (self.trace.stores.iter()).any(|store| store.space == Space::Global);
        if let (true, Layout::Strided(stride @ 4..=8)) = (streams, layout) {
            let ahead = self
                .chunk_address(start, stride, chunk)
                .plus(USUAL_GROUP * i64::from(stride));
            for offset in (0..stride as usize * self.vectors.lanes()).step_by(CACHE_LINE) {
                self.push(Prefetcht0_m8, &[Memory(ahead.plus(offset as i64))]);
            }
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
        if !self.vectors.has_chunk(lanes, chunk) {
            return [self.undefined; 2];
        }
        self.test(guard, chunk);
        let (start, index) = (self.address(args[0]), args.get(1).copied());
        if !load.is_private {
            self.prefetch(start, layout, chunk);
        }
        let own = self.vectors.lanes() * chunk..self.vectors.lanes() * (chunk + 1);
        if !self.is_dense(layout, bytes, lanes, chunk) {
            let lane = |lane: usize| {
                (lanes >> lane & 1 != 0).then(|| self.lane_address(start, layout, index, lane))
            };
            let addresses = own.map(lane).collect();
            return self.load_lanes(addresses, bytes, signed);
        }
        let first = self.lane_address(start, layout, index, own.start);
        let code = match (bytes, signed) {
            (1, false) => VEX_Vpmovzxbd_ymm_xmmm64,
            (1, true) => VEX_Vpmovsxbd_ymm_xmmm64,
            (2, false) => VEX_Vpmovzxwd_ymm_xmmm128,
            (2, true) => VEX_Vpmovsxwd_ymm_xmmm128,
            (4, _) => VEX_Vmovups_ymm_ymmm256,
            _ if self.vectors == Vectors::Avx512 => {
                return [0, 64].map(|offset| self.load_vector(first.plus(offset)));
            }
            _ => {
                return [0, 16].map(|offset| {
                    let lower =
                        self.emit(VEX_Vmovups_xmm_xmmm128, Xmm, &[Memory(first.plus(offset))]);
                    let operands = [
                        Register(lower, Vector),
                        Memory(first.plus(offset + 32)),
                        byte(1),
                    ];
                    self.emit(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, Vector, &operands)
                });
            }
        };
        [self.emit(code, Vector, &[Memory(first)]); 2]
    }

    /// Loads the lanes of a chunk that have an address.
    pub fn load_lanes(&mut self, addresses: Addresses, bytes: u8, signed: bool) -> Parts {
        let piece = |lanes: &[Option<Address>]| {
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
            vector
        };
        let size = Size::holding(bytes.into());
        let each = 16 / size.bytes();
        let pieces: SmallVec<[Id; 8]> = addresses.chunks(each).map(piece).collect();
        let mut parts = [self.undefined; 2];
        for (number, piece) in pieces.into_iter().enumerate() {
            let (part, dword) = self.vectors.position(size, each * number);
            parts[part] = match dword / 4 {
                _ if piece == self.undefined => parts[part],
                0 => piece,
                place => self.insert_xmm(parts[part], piece, place as u8),
            };
        }
        [parts[0], parts[size as usize]]
    }

    fn insert_xmm(&mut self, vector: Id, piece: Id, place: u8) -> Id {
        let code = match self.vectors {
            Vectors::Avx2 => VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
            Vectors::Avx512 => EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8,
        };
        let operands = [
            Register(vector, Vector),
            RegisterOrMemory(piece, Xmm),
            byte(place),
        ];
        self.emit(code, Vector, &operands)
    }

    pub fn load_vector(&mut self, address: Address) -> Id {
        self.emit(VEX_Vmovups_ymm_ymmm256, Vector, &[Memory(address)])
    }
}
