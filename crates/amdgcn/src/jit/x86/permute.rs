//! Moves between lanes: by shuffles if the pattern is constant, and otherwise through memory.

use std::array::from_fn;

use iced_x86::Code::*;
use rustc_hash::FxHashMap;

use super::instruction::Operand::*;
use super::instruction::View::Vector;
use super::instruction::*;
use super::scalar::{AND, OR, byte};
use super::select::{Parts, Selector};
use crate::jit::context::row_offset;
use crate::jit::graph::{Op, Record, Size, Value};
use crate::machine::{Bits, Reg, Vectors};

/// A vector, and whether its upper half is meant.
type Half = (Id, bool);

/// The lanes of a chunk with AVX2.
const NARROW: usize = Vectors::Avx2.lanes();

impl Selector<'_> {
    pub fn permute(&mut self, source: Value, pattern: Value, chunk: usize) -> Parts {
        let first = self.vectors.lanes() * chunk;
        if !self.graph[pattern].is_constant() {
            let all = self.spread_whole(source);
            let addresses = (first..first + self.vectors.lanes()).map(|lane| {
                Some(Address {
                    index: Some((self.lane(pattern, lane), 4)),
                    ..all
                })
            });
            let addresses = addresses.collect();
            return self.load_lanes(addresses, 4, false);
        }
        let graph = self.graph;
        let named = |lane: usize| graph.at(pattern, first + lane) as usize;
        if self.vectors == Vectors::Avx512 {
            return self.each_part(source, |s, part| {
                s.permute_part(source, |at| named(8 * part + at))
            });
        }
        let named: [usize; NARROW] = from_fn(named);
        match self.graph[source].size {
            Size::Dword => [self.permute_dwords(source, named); 2],
            Size::Quad => [0, 2].map(|first| {
                self.permute_quadwords(source, [0, 1, 4, 5].map(|lane| named[first + lane]))
            }),
        }
    }

    /// With AVX-512, the elements of two vectors that are named, counting through both.
    pub fn pick(&mut self, size: Size, [a, b]: [Id; 2], named: impl Fn(usize) -> usize) -> Id {
        let count = self.vectors.bytes() / size.bytes();
        if a == b && (0..count).all(|at| named(at) % count == at) {
            return a;
        }
        let order = self.elements(size, named);
        if a == b {
            let code = [
                VEX_Vpermd_ymm_ymm_ymmm256,
                EVEX_Vpermq_zmm_k1z_zmm_zmmm512b64,
            ];
            return self.binary(code[size as usize], order, a);
        }
        let code = [
            EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpermt2q_zmm_k1z_zmm_zmmm512b64,
        ];
        let operands = [
            Tied(a, Vector),
            Register(order, Vector),
            RegisterOrMemory(b, Vector),
        ];
        self.emit(code[size as usize], Vector, &operands)
    }

    /// With AVX-512, a vector of the lanes that are named. Each vector that has some adds them in turn.
    fn permute_part(&mut self, source: Value, named: impl Fn(usize) -> usize) -> Id {
        let (size, parts) = (self.graph[source].size, self.part_count(source));
        let count = self.vectors.lanes() / parts;
        let vector = |s: &mut Self, number: usize| s.vector(source, number / parts)[number % parts];
        let mut numbers = Bits((0..count).fold(0, |all, at| all | 1 << (named(at) / count)));
        let first = numbers.next().expect("a vector has lanes");
        let second = numbers.next().unwrap_or(first);
        let both = [first, second].map(|number| vector(self, number));
        let place =
            |at: usize, from: usize| (named(at) / count == from).then(|| count + named(at) % count);
        let start = self.pick(size, both, |at| {
            place(at, second).unwrap_or(named(at) % count)
        });
        numbers.fold(start, |result, number| {
            let more = vector(self, number);
            self.pick(size, [result, more], |at| place(at, number).unwrap_or(at))
        })
    }

    fn permute_dwords(&mut self, source: Value, named: [usize; NARROW]) -> Id {
        let (mut result, mut done) = (None, 0u8);
        while done != u8::MAX {
            let chunk = named[done.trailing_ones() as usize] / NARROW;
            let lanes: u8 = (0..NARROW)
                .filter(|&lane| named[lane] / NARROW == chunk)
                .map(|lane| 1 << lane)
                .sum();
            let mut moved = self.vector(source, chunk)[0];
            if (0..NARROW).any(|lane| lanes >> lane & 1 != 0 && named[lane] % NARROW != lane) {
                let order =
                    self.constant_chunk(Size::Dword, 0, |lane| (named[lane] % NARROW) as u64)[0];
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
                self.vector(source, lane / NARROW)[Vectors::Avx2.position(Size::Quad, lane).0],
                lane % NARROW >= 4,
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
                    View::Half,
                    &[Register(id, Vector), byte(1)],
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
                Vector,
                &[
                    Register(lower, Vector),
                    RegisterOrMemory(id, View::Half),
                    byte(1),
                ],
            ),
        })
    }

    fn concatenations(&mut self) -> &mut FxHashMap<[Half; 2], Id> {
        match &mut self.open_loop {
            Some(open) => &mut open.concatenations,
            None => &mut self.concatenations,
        }
    }

    pub fn remembered(&mut self, key: [Half; 2], make: impl FnOnce(&mut Self) -> Id) -> Id {
        self.concatenations().get(&key).copied().unwrap_or_else(|| {
            let id = make(self);
            self.concatenations().insert(key, id);
            id
        })
    }

    /// Puts a chunk's parts in memory, where they outlast a loop and their lanes can be read one by one.
    pub fn stage(&mut self, value: Value, chunk: usize) -> [Address; 2] {
        if let Some(&known) = self.staged.get(&(value, chunk)) {
            return known;
        }
        let (parts, count) = (self.vector(value, chunk), self.part_count(value));
        let stage_part = |s: &mut Self, part: usize| {
            let space = s.listing.reserve(s.chunks(chunk).len());
            let address =
                s.chunk_address(space.plus(-((chunk * s.vectors.bytes()) as i64)), 4, chunk);
            s.store_vector(address, parts[part]);
            address
        };
        let first = stage_part(self, 0);
        let addresses = [
            first,
            if count == 2 {
                stage_part(self, 1)
            } else {
                first
            },
        ];
        self.staged.insert((value, chunk), addresses);
        addresses
    }

    /// Puts a chunk in memory that has all the value's lanes in order. Gives the address of lane 0.
    pub fn spread(&mut self, value: Value, chunk: usize) -> Address {
        let bytes = self.graph[value].size.bytes();
        if let (Op::Row(reg), 4) = (self.graph[value].op, bytes) {
            return Address::within(Record::Wave, row_offset(reg));
        }
        let vectors = self.graph.lanes * bytes / self.vectors.bytes();
        let known = self.spreads.entry(value);
        let (start, done) = known.or_insert_with(|| (self.listing.reserve(vectors), 0));
        let (start, is_done) = (*start, *done >> chunk & 1 != 0);
        *done |= 1 << chunk;
        if !is_done {
            let parts = self.vector(value, chunk);
            let address = self.chunk_address(start, bytes as i32, chunk);
            self.store_chunk(address, parts, bytes as u8);
        }
        start
    }

    /// In a loop over lanes, the round's lane of a value that has been [`spread`](Self::spread).
    pub fn spread_lane(&mut self, value: Value) -> Id {
        let node = &self.graph[value];
        let start = match (node.op, node.size) {
            _ if node.is_uniform() => return self.scalar(value),
            (Op::Row(reg), Size::Dword) => Address::within(Record::Wave, row_offset(reg)),
            // Without a chunk that has work, the loop has no round.
            _ => (self.spreads.get(&value)).map_or(Address::in_scratch(0), |known| known.0),
        };
        let address = self.chunk_address(start, node.size.bytes() as i32, 0);
        self.at_home(node.size.into(), Home::Memory(address))
    }

    fn spread_whole(&mut self, value: Value) -> Address {
        let starts =
            (0..self.graph.lanes / self.vectors.lanes()).map(|chunk| self.spread(value, chunk));
        starts.last().expect("a wave has lanes")
    }

    /// The scalar in one lane of a value.
    pub fn lane(&mut self, value: Value, lane: usize) -> Id {
        let node = &self.graph[value];
        let (chunk, within) = (lane / self.vectors.lanes(), lane % self.vectors.lanes());
        let (part, dword) = self.vectors.position(node.size, within);
        let vector = match node.op {
            _ if node.is_uniform() => return self.scalar(value),
            Op::Table(_) if self.open_loop.is_none() => {
                return self.immediate(node.size, node.constant_at(lane));
            }
            Op::Row(reg) => self.row_address(reg, chunk, part),
            _ => self.stage(value, chunk)[part],
        };
        self.at_home(
            node.size.into(),
            Home::Memory(vector.plus(4 * dword as i64)),
        )
    }

    /// As [`lane`](Self::lane), for a lane that may be chosen at run time.
    pub fn dynamic_lane(&mut self, value: Value, lane: Value) -> Id {
        if let Some(lane) = self.graph.as_constant(lane) {
            return self.lane(value, lane as usize);
        }
        let (node, lane) = (&self.graph[value], self.scalar(lane));
        let address = match (node.op, node.size) {
            (Op::Row(reg), Size::Quad) => self.wide_lane_address(reg, lane),
            (_, size) => Address {
                index: Some((lane, size.bytes() as u8)),
                ..self.spread_whole(value)
            },
        };
        self.load_scalar(address, node.size.bytes() as u8, false)
    }

    /// As [`Vectors::position`] says: the place in a run is doubled, and the next bit chooses the row.
    fn wide_lane_address(&mut self, reg: Reg, lane: Id) -> Address {
        let run = self.vectors.wide_run() as u64;
        let mut field = |bits: u64, by: u64| {
            let [bits, by] = [bits, by].map(|constant| self.immediate(Size::Dword, constant));
            let kept = self.arithmetic(AND, Size::Dword, lane, bits);
            self.shift(Op::ShiftLeft, Size::Dword, kept, by)
        };
        let [chunk, odd, row] = [
            field(!(2 * run - 1), 0),
            field(run - 1, 1),
            field(run, (64 / run).ilog2().into()),
        ];
        let within = self.arithmetic(OR, Size::Dword, chunk, odd);
        Address {
            index: Some((self.arithmetic(OR, Size::Dword, within, row), 4)),
            ..Address::within(Record::Wave, row_offset(reg))
        }
    }
}
