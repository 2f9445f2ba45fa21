//! Gives values registers, in one pass. When none is free, the value that is needed last gives way.

mod loops;

use iced_x86::{Code, OpKind, Register};
use smallvec::SmallVec;

use super::assemble::{Assembler, FRAME, LANE, Placed, WAVE};
use super::instruction::*;
use crate::jit::Scratch;
use crate::jit::graph::Record;
use crate::machine::{Bits, Vectors};

/// Registers have one numbering, in which each [`Class`] starts here.
const FIRST_OF_CLASS: [u8; 3] = [0, 16, 48];
const REGISTERS: usize = 56;

/// A bit for each register that values may have. RSP, [`LANE`] and those that [`enter`](super::enter)
/// sets are left out, and so is K0, which can mask nothing.
fn usable(class: Class, vectors: Vectors) -> u64 {
    let own: u64 = match class {
        Class::General => 0x0fef,
        Class::Vector => (1 << (2 * vectors.lanes())) - 1,
        Class::Predicate => 0xfe,
    };
    own << FIRST_OF_CLASS[class as usize]
}

pub fn load_code(view: View) -> Code {
    match view.class() {
        Class::Vector => Code::VEX_Vmovups_ymm_ymmm256,
        Class::Predicate => Code::VEX_Kmovw_kr_km16,
        Class::General if view == View::Quad => Code::Mov_r64_rm64,
        Class::General => Code::Mov_r32_rm32,
    }
}

struct State {
    /// As it is loaded from its home.
    view: View,
    home: Option<Home>,
    is_spilled: bool,
    register: Option<u8>,
    /// The positions of the instructions that are yet to read it, the last first.
    uses: SmallVec<[u32; 4]>,
}

pub struct Allocator<'a> {
    assembler: &'a mut Assembler,
    vectors: Vectors,
    values: Vec<State>,
    holders: [Option<Id>; REGISTERS],
    /// A bit for each register that the current instruction uses.
    locked: u64,
    /// And for each that keeps its value throughout the current loop.
    pinned: u64,
    free_slots: Vec<Address>,
    scratch: usize,
}

impl<'a> Allocator<'a> {
    /// Assembles a listing. Returns the bytes of scratch space that it needs.
    pub fn run(listing: &Listing, assembler: &'a mut Assembler) -> usize {
        let state = |&Definition { view, home }| State {
            view,
            home,
            is_spilled: false,
            register: None,
            uses: SmallVec::new(),
        };
        let mut values: Vec<_> = listing.definitions.iter().map(state).collect();
        let mut loops = loops::find(listing);
        for (position, instruction) in listing.instructions.iter().enumerate().rev() {
            let mut note = |id: Id| values[id.index()].uses.push(position as u32);
            instruction.uses().for_each(&mut note);
            if let Operand::EndLoop = instruction.operands[0] {
                let ending = loops.iter().find(|found| found.end == position);
                ending
                    .into_iter()
                    .flat_map(loops::Loop::invariants)
                    .for_each(note);
            }
        }
        let mut allocator = Self {
            assembler,
            vectors: listing.vectors,
            values,
            holders: [None; _],
            locked: 0,
            pinned: 0,
            free_slots: Vec::new(),
            scratch: listing.scratch,
        };
        let mut current = 0;
        for instruction in &listing.instructions {
            match instruction.operands[0] {
                Operand::Loop(_) => allocator.start_loop(&mut loops[current]),
                Operand::EndLoop => {
                    allocator.end_loop(&loops[current]);
                    current += 1;
                }
                _ => allocator.instruction(instruction),
            }
        }
        allocator.scratch
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let uses = instruction.uses();
        let held = uses
            .clone()
            .filter_map(|id| self.values[id.index()].register);
        self.locked = held.fold(self.pinned, |locked, number| locked | 1 << number);
        let operands = &mut [Placed::Register(Register::None); 4][..instruction.operands.len()];
        for (placed, &operand) in operands.iter_mut().zip(&instruction.operands) {
            *placed = self.place(operand);
        }
        let tied = match instruction.operands[0] {
            Operand::Tied(id, _) => Some(self.overwritable(id, instruction)),
            _ => None,
        };
        for id in uses.clone() {
            self.values[id.index()].uses.pop();
            if self.is_dead(id) {
                self.vacate(id);
            }
        }
        if let (Some(id), Operand::Result(view) | Operand::Tied(_, view)) =
            (instruction.result, instruction.operands[0])
        {
            let number = tied.unwrap_or_else(|| self.free_register(view));
            (
                self.holders[usize::from(number)],
                self.values[id.index()].register,
            ) = (Some(id), Some(number));
            operands[0] = Placed::Register(self.register(number, view));
        }
        self.assembler.instruction(instruction.code, operands);
        // Slots are freed last, so that making room for the result cannot overwrite an operand.
        for id in uses {
            if self.is_dead(id) {
                self.free_slot(id);
            }
        }
    }

    fn register(&self, number: u8, view: View) -> Register {
        let first = match (view, view.bytes(self.vectors)) {
            (View::Predicate, _) => Register::K0,
            // After AL to BL come AH to BH.
            (_, 1) if number >= 4 => Register::AH,
            (_, 1) => Register::AL,
            (_, 2) => Register::AX,
            (_, 4) => Register::EAX,
            (_, 8) => Register::RAX,
            (_, 16) => Register::XMM0,
            (_, 32) => Register::YMM0,
            _ => Register::ZMM0,
        };
        first + u32::from(number - FIRST_OF_CLASS[view.class() as usize])
    }

    fn loaded(&mut self, id: Id, view: View) -> Register {
        let number = self.in_register(id);
        self.register(number, view)
    }

    fn is_dead(&self, id: Id) -> bool {
        self.values[id.index()].uses.is_empty()
    }

    fn free_slot(&mut self, id: Id) {
        let value = &mut self.values[id.index()];
        if let (true, Some(Home::Memory(slot))) =
            (std::mem::take(&mut value.is_spilled), value.home)
        {
            self.free_slots.push(slot);
        }
    }

    fn place(&mut self, operand: Operand) -> Placed {
        match operand {
            Operand::Result(_) | Operand::Tied(..) => Placed::Register(Register::None),
            Operand::Register(id, view) => Placed::Register(self.loaded(id, view)),
            Operand::RegisterOrMemory(id, view) => match self.values[id.index()] {
                State {
                    register: None,
                    home: Some(Home::Memory(address)),
                    ..
                } => self.memory(address),
                _ => self.place(Operand::Register(id, view)),
            },
            Operand::Accumulator(id) => self.place(Operand::RegisterOrMemory(id, View::Quad)),
            Operand::InMemory(id) => match self.values[id.index()].home {
                Some(Home::Memory(address)) => self.memory(address),
                _ => unreachable!("the value was given a home in memory"),
            },
            Operand::Memory(address) => self.memory(address),
            Operand::Immediate(kind, bits) => Placed::Immediate(kind, bits),
            Operand::Masked(id, zeroes) => Placed::Mask(self.loaded(id, View::Predicate), zeroes),
            Operand::Exit(guard) => Placed::Target(self.assembler.guard_exits[guard]),
            Operand::Loop(_) | Operand::EndLoop => unreachable!("a marker is no instruction"),
        }
    }

    fn memory(
        &mut self,
        Address {
            base,
            index,
            offset,
        }: Address,
    ) -> Placed {
        let base = match base {
            Base::Record(Record::Wave) => WAVE,
            Base::Record(Record::Frame) => FRAME,
            Base::Pool => Register::RIP,
            Base::Value(id) => self.loaded(id, View::Quad),
        };
        let index = index.map(|(id, scale)| (self.loaded(id, View::Quad), scale));
        Placed::Memory {
            base,
            index,
            offset,
        }
    }

    fn in_register(&mut self, id: Id) -> u8 {
        if id == Id::LANE {
            return (LANE as usize - Register::RAX as usize) as u8;
        }
        self.values[id.index()].register.unwrap_or_else(|| {
            let number = self.copy(id);
            (
                self.holders[usize::from(number)],
                self.values[id.index()].register,
            ) = (Some(id), Some(number));
            number
        })
    }

    /// A register with the value, which the instruction may overwrite.
    fn overwritable(&mut self, id: Id, instruction: &Instruction) -> u8 {
        let value = &self.values[id.index()];
        let is_last_use = value.uses.len() == instruction.uses().filter(|&used| used == id).count();
        value
            .register
            .filter(|_| is_last_use)
            .unwrap_or_else(|| self.copy(id))
    }

    /// Puts a value in a free register, which is locked. The flags are not changed.
    fn copy(&mut self, id: Id) -> u8 {
        let State {
            view,
            home,
            register: held,
            ..
        } = self.values[id.index()];
        let number = self.free_register(view);
        let whole = view.whole();
        let (code, view, source) = match (held, home) {
            (Some(held), _) => (
                load_code(whole),
                whole,
                Placed::Register(self.register(held, whole)),
            ),
            (None, Some(Home::Memory(address))) => (load_code(view), view, self.memory(address)),
            (None, Some(Home::Immediate(bits))) if bits >> 32 == 0 => (
                Code::Mov_r32_imm32,
                View::Dword,
                Placed::Immediate(OpKind::Immediate32, bits as i64),
            ),
            (None, Some(Home::Immediate(bits))) if i32::try_from(bits as i64).is_ok() => (
                Code::Mov_rm64_imm32,
                whole,
                Placed::Immediate(OpKind::Immediate32to64, bits as i64),
            ),
            (None, Some(Home::Immediate(bits))) => (
                Code::Mov_r64_imm64,
                whole,
                Placed::Immediate(OpKind::Immediate64, bits as i64),
            ),
            (None, None) => unreachable!("a value is set before it is read"),
        };
        let copy = Placed::Register(self.register(number, view));
        self.assembler.instruction(code, &[copy, source]);
        number
    }

    fn vacate(&mut self, id: Id) {
        if let Some(number) = self.values[id.index()].register.take() {
            self.holders[usize::from(number)] = None;
            self.locked &= !(1 << number);
        }
    }

    /// Makes a register free, and locks it.
    fn free_register(&mut self, view: View) -> u8 {
        let class = usable(view.class(), self.vectors);
        let next_use = |&number: &u8| match self.holders[usize::from(number)] {
            None => u32::MAX,
            Some(id) => self.values[id.index()]
                .uses
                .last()
                .copied()
                .unwrap_or(u32::MAX),
        };
        let unlocked = || Bits(class & !self.locked).map(|number| number as u8);
        let empty = unlocked().find(|&number| self.holders[usize::from(number)].is_none());
        let number = empty
            .or_else(|| unlocked().max_by_key(next_use))
            .expect("no instruction locks every register");
        if let Some(id) = self.holders[usize::from(number)] {
            self.spill(id, number);
            self.vacate(id);
        }
        self.locked |= 1 << number;
        number
    }

    fn spill(&mut self, id: Id, number: u8) {
        if self.values[id.index()].home.is_some() {
            return;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.scratch += self.vectors.bytes();
            Address::in_scratch(Scratch::FREE + self.scratch - self.vectors.bytes())
        });
        let value = &mut self.values[id.index()];
        let view = value.view.whole();
        let code = match view.class() {
            Class::General => Code::Mov_rm64_r64,
            Class::Vector => Code::VEX_Vmovups_ymmm256_ymm,
            Class::Predicate => Code::VEX_Kmovw_m16_kr,
        };
        (value.view, value.home, value.is_spilled) = (view, Some(Home::Memory(slot)), true);
        let operands = [
            self.memory(slot),
            Placed::Register(self.register(number, view)),
        ];
        self.assembler.instruction(code, &operands);
    }
}
