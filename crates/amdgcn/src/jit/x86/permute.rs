//! Moves between lanes: by shuffles if the pattern is constant, and otherwise through memory.

use std::array::from_fn;

use iced_x86::Code::*;

use super::instruction::Operand::*;
use super::instruction::View::{Xmm, Ymm};
use super::instruction::*;
use super::scalar::byte;
use super::select::{Parts, Selector};
use crate::jit::context::{lane_position, wide_position};
use crate::jit::graph::{Op, Size, Value};

/// A vector, and whether its upper half is meant.
type Half = (Id, bool);

impl Selector<'_> {
    pub fn permute(&mut self, source: Value, pattern: Value, chunk: usize) -> Parts {
        if !self.graph[pattern].is_constant() {
            let all = self.stage_whole(source);
            let addresses = from_fn(|lane| {
                Some(Address {
                    index: Some((self.lane(pattern, CHUNK * chunk + lane), 4)),
                    ..all
                })
            });
            return self.load_lanes(addresses, 4, false);
        }
        let named: [usize; CHUNK] =
            from_fn(|lane| self.graph[pattern].sample.at(CHUNK * chunk + lane) as usize);
        match self.graph[source].size {
            Size::Dword => [self.permute_dwords(source, named); 2],
            Size::Quad => [0, 2].map(|first| {
                self.permute_quadwords(source, [0, 1, 4, 5].map(|lane| named[first + lane]))
            }),
        }
    }

    fn permute_dwords(&mut self, source: Value, named: [usize; CHUNK]) -> Id {
        let (mut result, mut done) = (None, 0u8);
        while done != u8::MAX {
            let chunk = named[done.trailing_ones() as usize] / CHUNK;
            let lanes: u8 = (0..CHUNK)
                .filter(|&lane| named[lane] / CHUNK == chunk)
                .map(|lane| 1 << lane)
                .sum();
            let mut moved = self.vector(source, chunk)[0];
            if (0..CHUNK).any(|lane| lanes >> lane & 1 != 0 && named[lane] % CHUNK != lane) {
                let order =
                    self.constant_chunk(Size::Dword, |lane| (named[lane] % CHUNK) as u64)[0];
                moved = self.binary(VEX_Vpermd_ymm_ymm_ymmm256, order, moved);
            }
            result = Some(result.map_or(moved, |others| {
                self.binary_with(VEX_Vpblendd_ymm_ymm_ymmm256_imm8, others, moved, lanes)
            }));
            done |= lanes;
        }
        result.unwrap_or(self.undefined)
    }

    fn permute_quadwords(&mut self, source: Value, named: [usize; 4]) -> Id {
        let halves = named.map(|lane| {
            (
                self.vector(source, lane / CHUNK)[wide_position(lane).0],
                lane % CHUNK >= 4,
            )
        });
        let [even, odd] = [0, 1].map(|first| self.concatenate([halves[first], halves[first + 2]]));
        match (0..4).map(|at| (named[at] as u8 & 1) << at).sum() {
            0b1010 if even == odd => even,
            choice => self.binary_with(VEX_Vshufpd_ymm_ymm_ymmm256_imm8, even, odd, choice),
        }
    }

    /// A vector whose lower half is this one.
    pub fn half_vector(&mut self, (id, is_upper): Half) -> Id {
        match is_upper {
            true => self.remembered([(id, true); 2], |s| {
                s.emit(
                    VEX_Vextractf128_xmmm128_ymm_imm8,
                    Xmm,
                    &[Register(id, Ymm), byte(1)],
                )
            }),
            false => id,
        }
    }

    pub fn concatenate(&mut self, [lower, upper]: [Half; 2]) -> Id {
        let lower = self.half_vector(lower);
        self.remembered([(lower, false), upper], |s| match upper {
            (id, true) if id == lower => id,
            (id, true) => s.binary_with(VEX_Vblendps_ymm_ymm_ymmm256_imm8, lower, id, 0xf0),
            (id, false) => s.emit(
                VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
                Ymm,
                &[Register(lower, Ymm), RegisterOrMemory(id, Xmm), byte(1)],
            ),
        })
    }

    fn remembered(&mut self, key: [Half; 2], make: impl FnOnce(&mut Self) -> Id) -> Id {
        self.concatenations.get(&key).copied().unwrap_or_else(|| {
            let id = make(self);
            self.concatenations.insert(key, id);
            id
        })
    }

    /// Puts a chunk in memory, from where its lanes can be read one by one.
    pub fn stage(&mut self, value: Value, chunk: usize) -> Address {
        self.staged
            .get(&(value, chunk))
            .copied()
            .unwrap_or_else(|| {
                let (parts, count) = (self.vector(value, chunk), self.part_count(value));
                let address = self.reserve(count);
                for (part, &id) in parts[..count].iter().enumerate() {
                    self.store_vector(address.plus((part * VECTOR_BYTES) as i64), id);
                }
                self.staged.insert((value, chunk), address);
                address
            })
    }

    /// Puts all the dwords of a value in memory, in order.
    fn stage_whole(&mut self, value: Value) -> Address {
        let chunks = self.graph.lanes / CHUNK;
        self.staged
            .get(&(value, chunks))
            .copied()
            .unwrap_or_else(|| {
                let address = self.reserve(chunks);
                for chunk in 0..chunks {
                    let id = self.vector(value, chunk)[0];
                    self.store_vector(address.plus((chunk * VECTOR_BYTES) as i64), id);
                }
                self.staged.insert((value, chunks), address);
                address
            })
    }

    /// The scalar in one lane of a value.
    pub fn lane(&mut self, value: Value, lane: usize) -> Id {
        let node = &self.graph[value];
        let (chunk, within) = (lane / CHUNK, lane % CHUNK);
        let (part, dword) = lane_position(node.size, within);
        let vector = match node.op {
            _ if node.is_uniform() => return self.scalar(value),
            Op::Table(_) => return self.immediate(node.size, node.sample.at(lane)),
            Op::Row(reg) => Self::row_address(reg, chunk, part),
            _ => self.stage(value, chunk).plus((part * VECTOR_BYTES) as i64),
        };
        self.at_home(
            node.size.into(),
            Home::Memory(vector.plus(4 * dword as i64)),
        )
    }

    /// As [`lane`](Self::lane). Only a dword's lane may be chosen at run time.
    pub fn dynamic_lane(&mut self, value: Value, lane: Value) -> Id {
        if let Some(lane) = self.graph.as_constant(lane) {
            return self.lane(value, lane as usize);
        }
        let address = Address {
            index: Some((self.scalar(lane), 4)),
            ..self.stage_whole(value)
        };
        self.load_scalar(address, 4, false)
    }
}
