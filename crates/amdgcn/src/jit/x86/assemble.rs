//! Lays a trace out in executable memory: its constants, its exits, and then its body.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use iced_x86::{Code, Encoder, OpKind, Register};
use memmap2::{Mmap, MmapMut};

use super::allocate::Allocator;
use super::evex;
use super::instruction::Listing;
use crate::jit::Scratch;
use crate::machine::Vectors;

pub const WAVE: Register = Register::R15;
pub const FRAME: Register = Register::R14;
/// How many more instructions the wave may run before it gives way.
const BUDGET: Register = Register::R13;
/// Holds [`Id::LANE`](super::instruction::Id::LANE).
pub const LANE: Register = Register::R12;

const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;

/// A way out of a trace. It leaves a link's address in RAX.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Return(usize),
    /// Goes to the code whose address is the link's first field.
    Follow(usize),
    /// As `Follow`, where that is known to be this trace.
    Repeat(usize),
}

pub struct Exits {
    pub guards: Vec<Exit>,
    /// The second is for a branch that goes to its second target.
    pub ends: Vec<Exit>,
}

/// Code that can run for as long as this is kept.
pub struct Machine {
    memory: Mmap,
    entry: usize,
}

impl Machine {
    pub fn entry(&self) -> usize {
        self.memory.as_ptr().expose_provenance() + self.entry
    }

    pub fn size(&self) -> usize {
        self.memory.len()
    }
}

#[derive(Clone, Copy)]
pub enum Placed {
    Register(Register),
    /// From RIP, the offset is from the start of the code.
    Memory {
        base: Register,
        index: Option<(Register, u8)>,
        offset: i64,
    },
    Immediate(OpKind, i64),
    Target(u64),
    /// As [`Operand::Masked`](super::instruction::Operand).
    Mask(Register, bool),
}

pub struct Assembler {
    encoder: Encoder,
    vectors: Vectors,
    pub position: u64,
    pub guard_exits: Vec<u64>,
    has_failed: bool,
}

impl Assembler {
    pub fn instruction(&mut self, code: Code, operands: &[Placed]) {
        let mut instruction = iced_x86::Instruction::default();
        instruction.set_code(match self.vectors {
            Vectors::Avx2 => code,
            Vectors::Avx512 => evex::counterpart(code),
        });
        for (number, &operand) in (0..).zip(operands) {
            match operand {
                Placed::Register(register) => instruction.set_op_register(number, register),
                Placed::Memory {
                    base,
                    index,
                    offset,
                } => {
                    instruction.set_op_kind(number, OpKind::Memory);
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index.map_or(Register::None, |index| index.0));
                    instruction.set_memory_index_scale(index.map_or(1, |index| index.1.into()));
                    instruction.set_memory_displacement64(offset as u64);
                    instruction.set_memory_displ_size(if base == Register::RIP {
                        8
                    } else {
                        (offset != 0).into()
                    });
                }
                Placed::Immediate(kind, bits) => {
                    instruction.set_op_kind(number, kind);
                    instruction.set_immediate_i64(number, bits);
                }
                Placed::Mask(register, zeroes) => {
                    instruction.set_op_mask(register);
                    instruction.set_zeroing_masking(zeroes);
                }
                Placed::Target(position) => {
                    instruction.set_op_kind(number, OpKind::NearBranch64);
                    instruction.set_near_branch64(position);
                }
            }
        }
        let length = self.encoder.encode(&instruction, self.position);
        debug_assert!(length.is_ok(), "{code:?}: {length:?}");
        self.has_failed |= length.is_err();
        self.position += length.unwrap_or(0) as u64;
    }

    /// Makes the jump that ends at a position, with a 32-bit distance, lead here.
    pub fn land(&mut self, jump_end: u64) {
        let (mut code, distance) = (self.encoder.take_buffer(), self.position - jump_end);
        code[jump_end as usize - 4..][..4].copy_from_slice(&(distance as u32).to_le_bytes());
        self.encoder.set_buffer(code);
    }

    /// `end` is how many instructions have been run, and where the body starts, if the trace is done.
    fn exit(&mut self, exit: Exit, end: Option<(u32, u64)>) -> u64 {
        let (start, rax) = (self.position, Register::RAX);
        let (Exit::Return(link) | Exit::Follow(link) | Exit::Repeat(link)) = exit;
        if let Some((length, body)) = end {
            let length = Placed::Immediate(OpKind::Immediate32to64, length.into());
            self.instruction(Code::Sub_rm64_imm32, &[Placed::Register(BUDGET), length]);
            if exit == Exit::Repeat(link) {
                self.instruction(Code::Jg_rel32_64, &[Placed::Target(body)]);
            }
        }
        self.instruction(
            Code::Mov_r64_imm64,
            &[
                Placed::Register(rax),
                Placed::Immediate(OpKind::Immediate64, link as i64),
            ],
        );
        if exit == Exit::Follow(link) {
            if end.is_some() {
                // Over this jump and the next, of two bytes each.
                self.instruction(Code::Jle_rel8_64, &[Placed::Target(self.position + 4)]);
            }
            self.instruction(
                Code::Jmp_rm64,
                &[Placed::Memory {
                    base: rax,
                    index: None,
                    offset: 0,
                }],
            );
        }
        self.instruction(Code::Retnq, &[]);
        start
    }
}

pub fn assemble(listing: &Listing, exits: &Exits, length: u32) -> Option<Machine> {
    let pool = &listing.pool;
    let mut assembler = Assembler {
        encoder: Encoder::new(64),
        vectors: listing.vectors,
        position: pool.len() as u64,
        guard_exits: Vec::new(),
        has_failed: false,
    };
    assembler.encoder.set_buffer(pool.to_vec());
    assembler.guard_exits = exits
        .guards
        .iter()
        .map(|&exit| assembler.exit(exit, None))
        .collect();
    let other_way = exits.ends.get(1).map(|&exit| match exit {
        Exit::Repeat(link) => assembler.exit(Exit::Follow(link), Some((length, 0))),
        _ => assembler.exit(exit, Some((length, 0))),
    });
    while !assembler.position.is_multiple_of(32) {
        assembler.instruction(Code::Int3, &[]);
    }
    let body = assembler.position;
    let scratch = Allocator::run(listing, &mut assembler);
    if let (Some(condition), Some(other_way)) = (listing.branch, other_way) {
        assembler.instruction(condition.not().jump(), &[Placed::Target(other_way)]);
    }
    assembler.exit(exits.ends[0], Some((length, body)));
    if assembler.has_failed || Scratch::FREE + scratch > Scratch::BYTES {
        return None;
    }
    map(&assembler.encoder.take_buffer(), body as usize)
}

/// No memory is ever writable and executable at once, so each trace has pages of its own.
fn map(code: &[u8], entry: usize) -> Option<Machine> {
    // Traces that all started their pages would compete for the same sets of the cache.
    static LINES: AtomicUsize = AtomicUsize::new(0);
    let size = code.len().next_multiple_of(PAGE);
    let spare_lines = (size - code.len()) / CACHE_LINE;
    let start =
        LINES.fetch_add(code.len().div_ceil(CACHE_LINE), Relaxed) % (spare_lines + 1) * CACHE_LINE;
    let mut memory = MmapMut::map_anon(size).ok()?;
    memory[start..][..code.len()].copy_from_slice(code);
    Some(Machine {
        memory: memory.make_exec().ok()?,
        entry: start + entry,
    })
}
