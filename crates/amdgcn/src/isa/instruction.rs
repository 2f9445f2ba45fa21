//! A decoded instruction, and why decoding can fail.

use std::fmt;

use super::{CrossLane, Fence, Matrix, Memory, Operand, Scalar, ScalarLoad, Vector};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction {
    /// LLVM's name for it on this target, without an encoding suffix. For VOPD, the first half's.
    pub mnemonic: &'static str,
    /// In bytes: 4, 8 or 12.
    pub length: u8,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Control(Control),
    Scalar(Scalar),
    ScalarLoad(ScalarLoad),
    Vector(Vector),
    /// Two operations that both read their sources before either writes; then the first writes,
    /// then the second, which may keep a part that the first has just written.
    ///
    /// This is VOPD, every `v_pk_*` instruction (low half, high half) and `v_swap_b32`.
    Pair([Vector; 2]),
    /// A float operation that runs once, on scalars, whatever EXEC is. A comparison sets SCC.
    Uniform(Vector),
    Matrix(Matrix),
    CrossLane(CrossLane),
    Memory(Memory),
}

/// Program flow and synchronisation. Offsets are in bytes from the next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// No effect on an in-order machine: `s_nop`, `s_clause`, other hints.
    Nop,
    End,
    Branch {
        condition: Condition,
        offset: i32,
    },
    /// `s_call_b64`: `link` gets the next instruction's address.
    Call {
        link: Operand,
        offset: i32,
    },
    /// `s_setpc_b64` (no `link`) and `s_swappc_b64`. `address` is read before `link` is written.
    Jump {
        link: Operand,
        address: Operand,
    },
    /// On gfx12, the wait for a barrier. Signalling it is a [`Nop`](Self::Nop).
    Barrier,
    Sleep,
    /// `s_trap` with its ID: 2 is abort, 3 a debugger's breakpoint.
    Trap(u8),
    /// `s_sethalt 1`, and others that stop the wave until a debugger acts.
    Halt,
    /// `s_sendmsg` with its immediate. Deallocating VGPRs is a [`Nop`](Self::Nop).
    SendMessage(u16),
    Fence(Fence),
    /// gfx9's `s_set_gpr_idx_on`: `M0[7:0] = index`, `M0[15:12] = mode`, and until `IndexingOff`
    /// vector ALU instructions add `M0[7:0]` to the VGPRs that `M0[15:12]` picks: bit 0 the first
    /// source, 1 the second, 2 the third, 3 the destination. Compilers index only moves.
    IndexingOn {
        index: Operand,
        mode: u8,
    },
    IndexingOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    SccZero,
    SccSet,
    VccZero,
    VccNonZero,
    ExecZero,
    ExecNonZero,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The code ends inside the instruction.
    Truncated,
    /// The target has no such instruction. Holds the words that were read.
    Unknown { words: Vec<u32> },
    /// A real instruction that is not modelled, or not in this form.
    Unsupported {
        mnemonic: &'static str,
        reason: &'static str,
    },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => f.write_str("the code ends inside an instruction"),
            Self::Unknown { words } => {
                f.write_str("unknown instruction")?;
                words.iter().try_for_each(|word| write!(f, " {word:#010x}"))
            }
            Self::Unsupported { mnemonic, reason } => {
                write!(f, "unsupported instruction {mnemonic}: {reason}")
            }
        }
    }
}

impl std::error::Error for DecodeError {}
