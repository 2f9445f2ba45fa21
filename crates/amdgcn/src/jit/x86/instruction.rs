//! Machine instructions on values that have no registers yet.

use iced_x86::{Code, OpKind};
use smallvec::SmallVec;

use crate::jit::graph::{Record, Size};

pub const CHUNK: usize = 8;
pub const VECTOR_BYTES: usize = 32;

/// A value that is set once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How much of a register an instruction names. A dword in a general register is zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Byte,
    Word,
    Dword,
    Quad,
    Xmm,
    Ymm,
}

impl View {
    pub fn is_vector(self) -> bool {
        matches!(self, Self::Xmm | Self::Ymm)
    }

    pub fn bytes(self) -> usize {
        1 << self as usize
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

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Result(View),
    /// Read, and then overwritten by the result.
    Tied(Id, View),
    Register(Id, View),
    RegisterOrMemory(Id, View),
    /// A value that has a home in memory, read from there.
    InMemory(Id),
    Memory(Address),
    Immediate(OpKind, i64),
    /// Where the guard with this number leaves.
    Exit(usize),
}

pub struct Instruction {
    pub code: Code,
    pub result: Option<Id>,
    pub operands: SmallVec<[Operand; 4]>,
}

impl Instruction {
    /// The values that it reads.
    pub fn uses(&self) -> impl Iterator<Item = Id> {
        let read = |operand: &Operand| match *operand {
            Operand::Tied(id, _)
            | Operand::Register(id, _)
            | Operand::RegisterOrMemory(id, _)
            | Operand::InMemory(id) => [Some(id), None],
            Operand::Memory(Address { base, index, .. }) => [
                if let Base::Value(id) = base {
                    Some(id)
                } else {
                    None
                },
                index.map(|index| index.0),
            ],
            _ => [None; 2],
        };
        self.operands.iter().flat_map(read).flatten()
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
    pub pool: Vec<[u8; VECTOR_BYTES]>,
    /// The bytes of scratch space that are taken.
    pub scratch: usize,
    /// For a trace that ends in a branch, when the flags at the end mean its first target.
    pub branch: Option<Condition>,
}
