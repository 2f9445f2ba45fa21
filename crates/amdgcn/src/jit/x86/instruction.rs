//! Machine instructions on values that have no registers yet.

use std::mem::offset_of;
use std::ops::Range;

use iced_x86::{Code, OpKind};
use smallvec::SmallVec;

use crate::jit::graph::{Record, Size};
use crate::jit::{Frame, Scratch};
use crate::machine::{MAX_LANES, Vectors};

/// A register holds a *chunk* of a wave's lanes.
impl Vectors {
    pub fn max_chunks(self) -> usize {
        MAX_LANES / self.lanes()
    }

    /// A bit for each lane of a chunk.
    pub fn whole_chunk(self) -> u64 {
        (1 << self.lanes()) - 1
    }

    /// A chunk's part of a mask.
    pub fn chunk_lanes(self, lanes: u64, chunk: usize) -> u64 {
        lanes >> (self.lanes() * chunk) & self.whole_chunk()
    }

    pub fn has_chunk(self, lanes: u64, chunk: usize) -> bool {
        self.chunk_lanes(lanes, chunk) != 0
    }

    /// The lanes of some chunks.
    pub fn lanes_of(self, chunks: &Range<usize>) -> u64 {
        u64::MAX >> (64 - self.lanes() * chunks.len()) << (self.lanes() * chunks.start)
    }
}

/// A value that is set once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

impl Id {
    /// In a loop, the number of the round's first lane. It has a register of its own.
    pub const LANE: Self = Self(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How much of a register an instruction names. A dword in a general register is zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Byte,
    Word,
    Dword,
    Quad,
    Xmm,
    /// The lower half of a vector.
    Half,
    Vector,
    /// One of AVX-512's mask registers, with a bit for each lane of a chunk.
    Predicate,
}

/// Kinds of registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    General,
    Vector,
    Predicate,
}

impl View {
    pub fn class(self) -> Class {
        match self {
            Self::Xmm | Self::Half | Self::Vector => Class::Vector,
            Self::Predicate => Class::Predicate,
            _ => Class::General,
        }
    }

    /// All of the register.
    pub fn whole(self) -> Self {
        match self.class() {
            Class::General => Self::Quad,
            Class::Vector => Self::Vector,
            Class::Predicate => Self::Predicate,
        }
    }

    pub fn bytes(self, vectors: Vectors) -> usize {
        match self {
            Self::Half => vectors.bytes() / 2,
            Self::Vector => vectors.bytes(),
            Self::Predicate => 2,
            _ => 1 << self as usize,
        }
    }
}

impl From<Size> for View {
    fn from(size: Size) -> Self {
        match size {
            Size::Dword => Self::Dword,
            Size::Quad => Self::Quad,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Record(Record),
    /// The trace's constant vectors.
    Pool,
    Value(Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    pub index: Option<(Id, u8)>,
    pub offset: i64,
}

impl Address {
    pub fn within(record: Record, offset: usize) -> Self {
        Self {
            base: Base::Record(record),
            index: None,
            offset: offset as i64,
        }
    }

    pub fn in_scratch(offset: usize) -> Self {
        Self::within(Record::Frame, offset_of!(Frame, scratch) + offset)
    }

    /// Whether it changes with each round of a loop.
    pub fn follows_lane(self) -> bool {
        matches!(self.index, Some((Id::LANE, _)))
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self {
            offset: self.offset + bytes,
            ..self
        }
    }
}

/// Where a value can be had without computing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    Immediate(u64),
    Memory(Address),
}

/// The rounds of a loop, which give [`Id::LANE`] its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounds {
    pub first_lane: u8,
    pub end_lane: u8,
    /// A round for each bit of this, in place of one for each chunk.
    pub chosen: Option<Id>,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Result(View),
    /// Read, and then overwritten by the result.
    Tied(Id, View),
    Register(Id, View),
    RegisterOrMemory(Id, View),
    /// A quadword from before a loop, which the loop changes in place.
    Accumulator(Id),
    /// A value that has a home in memory, read from there.
    InMemory(Id),
    Memory(Address),
    Immediate(OpKind, i64),
    /// The predicate of the lanes that are written, and whether the others become zero. It comes last.
    Masked(Id, bool),
    /// Where the guard with this number leaves.
    Exit(usize),
    /// These two stand alone, in instructions without a code. Loops do not nest.
    Loop(Rounds),
    EndLoop,
}

pub struct Instruction {
    pub code: Code,
    pub result: Option<Id>,
    pub operands: SmallVec<[Operand; 4]>,
    /// What the scheduler sorts by.
    pub place: usize,
}

impl Instruction {
    pub fn new(code: Code, result: Option<Id>, operands: &[Operand]) -> Self {
        let operands = SmallVec::from_slice(operands);
        Self {
            code,
            result,
            operands,
            place: 0,
        }
    }

    pub fn marker(operand: Operand) -> Self {
        Self::new(Code::INVALID, None, &[operand])
    }

    /// The values that it reads.
    #[inline]
    pub fn uses(&self) -> impl Iterator<Item = Id> + Clone + use<> {
        // Of four operands at most, only one is an address.
        let (mut ids, mut count) = ([Id::LANE; 5], 0);
        let mut add = |id: Option<Id>| {
            if let Some(id) = id.filter(|&id| id != Id::LANE) {
                ids[count] = id;
                count += 1;
            }
        };
        for operand in &self.operands {
            match *operand {
                Operand::Tied(id, _)
                | Operand::Register(id, _)
                | Operand::RegisterOrMemory(id, _)
                | Operand::Accumulator(id)
                | Operand::Masked(id, _)
                | Operand::InMemory(id) => add(Some(id)),
                Operand::Loop(rounds) => add(rounds.chosen),
                Operand::Memory(Address { base, index, .. }) => {
                    add(if let Base::Value(id) = base {
                        Some(id)
                    } else {
                        None
                    });
                    add(index.map(|index| index.0));
                }
                _ => {}
            }
        }
        (0..count).map(move |at| ids[at])
    }
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub view: View,
    pub home: Option<Home>,
}

/// An x86 condition code. Flipping the lowest bit negates it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Condition(u8);

impl Condition {
    pub const BELOW: Self = Self(0);
    pub const EQUAL: Self = Self(2);
    pub const ABOVE: Self = Self(4);
    pub const LESS: Self = Self(6);
    pub const GREATER: Self = Self(8);

    pub fn not(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub fn jump(self) -> Code {
        use Code::*;
        [
            Jb_rel32_64,
            Jae_rel32_64,
            Je_rel32_64,
            Jne_rel32_64,
            Ja_rel32_64,
            Jbe_rel32_64,
            Jl_rel32_64,
            Jge_rel32_64,
            Jg_rel32_64,
            Jle_rel32_64,
        ][usize::from(self.0)]
    }

    pub fn conditional_move(self, size: Size) -> Code {
        use Code::*;
        [
            [Cmovb_r32_rm32, Cmovb_r64_rm64],
            [Cmovae_r32_rm32, Cmovae_r64_rm64],
            [Cmove_r32_rm32, Cmove_r64_rm64],
            [Cmovne_r32_rm32, Cmovne_r64_rm64],
            [Cmova_r32_rm32, Cmova_r64_rm64],
            [Cmovbe_r32_rm32, Cmovbe_r64_rm64],
            [Cmovl_r32_rm32, Cmovl_r64_rm64],
            [Cmovge_r32_rm32, Cmovge_r64_rm64],
            [Cmovg_r32_rm32, Cmovg_r64_rm64],
            [Cmovle_r32_rm32, Cmovle_r64_rm64],
        ][usize::from(self.0)][size as usize]
    }
}

/// A trace's instructions. Only moves may come between one that sets the flags and one that tests them.
#[derive(Default)]
pub struct Listing {
    pub instructions: Vec<Instruction>,
    pub definitions: Vec<Definition>,
    pub vectors: Vectors,
    /// Constant vectors.
    pub pool: Vec<u8>,
    /// The bytes of scratch space that are taken.
    pub scratch: usize,
    /// For a trace that ends in a branch, when the flags at the end mean its first target.
    pub branch: Option<Condition>,
}

impl Listing {
    pub fn define(&mut self, view: View, home: Option<Home>) -> Id {
        self.definitions.push(Definition { view, home });
        Id(self.definitions.len() as u32 - 1)
    }

    /// Takes scratch space for some vectors.
    pub fn reserve(&mut self, vectors: usize) -> Address {
        let start = self.scratch;
        self.scratch += vectors * self.vectors.bytes();
        Address::in_scratch(Scratch::FREE + start)
    }
}
