//! Registers in loops. Each round starts with the same values in the *pinned* registers, and with every
//! other value in its home.

use iced_x86::{Code, OpKind};
use rustc_hash::FxHashMap;

use super::super::assemble::{LANE, Placed};
use super::super::instruction::*;
use super::{Allocator, usable};

/// Of each class, left for operands that an instruction loads from their homes.
const TEMPORARIES: usize = 2;
/// The most registers of one class that an instruction needs.
const LEAST_UNPINNED: usize = 4;

pub struct Loop {
    rounds: Rounds,
    /// The position of its last marker.
    pub end: usize,
    /// The values from before the loop that it uses, by what a register for each is worth, the most first.
    invariants: Vec<(Id, u32)>,
    accumulators: Vec<Id>,
    /// The most of its own values that are needed at once, by [`Class`].
    pressure: [usize; 3],
    /// These are set once it has started. The counter has the rounds that are left, if they are chosen.
    counter: Option<u8>,
    start: u64,
}

impl Loop {
    pub fn invariants(&self) -> impl Iterator<Item = Id> {
        self.invariants.iter().map(|&(id, _)| id)
    }

    fn new(listing: &Listing, rounds: Rounds, body: &[Instruction], end: usize) -> Self {
        let class = |id: Id| listing.definitions[id.index()].view.class() as usize;
        // For each of the loop's own values, whether it is live.
        let mut own = vec![None; listing.definitions.len()];
        for result in body.iter().filter_map(|step| step.result) {
            own[result.index()] = Some(false);
        }
        let (mut worth, mut accumulators) = (FxHashMap::<Id, u32>::default(), Vec::new());
        let (mut counts, mut pressure) = ([0; 3], [0; 3]);
        for instruction in body.iter().rev() {
            if let Some(result) = instruction
                .result
                .filter(|id| own[id.index()] == Some(true))
            {
                counts[class(result)] -= 1;
            }
            for id in instruction.uses() {
                let home = listing.definitions[id.index()].home;
                if let Some(is_live) = &mut own[id.index()] {
                    counts[class(id)] += usize::from(!std::mem::replace(is_live, true));
                } else if !matches!(home, Some(Home::Memory(address)) if address.follows_lane()) {
                    let may_be_in_memory = (instruction.operands.iter())
                        .any(|operand| matches!(operand, Operand::RegisterOrMemory(used, _) if *used == id));
                    *worth.entry(id).or_default() += if may_be_in_memory { 1 } else { 2 };
                }
            }
            if let Operand::Accumulator(id) = instruction.operands[0] {
                accumulators.push(id);
            }
            pressure = [0, 1, 2].map(|class| counts[class].max(pressure[class]));
        }
        let mut invariants = Vec::from_iter(worth);
        invariants.sort_by_key(|&(id, worth)| (u32::MAX - worth, id.0));
        Self {
            rounds,
            end,
            invariants,
            accumulators,
            pressure,
            counter: None,
            start: 0,
        }
    }
}

pub fn find(listing: &Listing) -> Vec<Loop> {
    let (mut loops, mut open) = (Vec::new(), None);
    for (position, instruction) in listing.instructions.iter().enumerate() {
        match (instruction.operands[0], open) {
            (Operand::Loop(rounds), _) => open = Some((rounds, position + 1)),
            (Operand::EndLoop, Some((rounds, first))) => {
                let body = &listing.instructions[first..position];
                loops.push(Loop::new(listing, rounds, body, position));
            }
            _ => {}
        }
    }
    loops
}

impl Allocator<'_> {
    /// The values that keep a register: the loop's invariants, and then any that have one.
    fn choose_pinned(&self, current: &Loop) -> Vec<Id> {
        let mut room = [Class::General, Class::Vector, Class::Predicate].map(|class| {
            let registers = (usable(class, self.vectors) & !self.pinned).count_ones() as usize;
            let needed = current.pressure[class as usize] + TEMPORARIES;
            registers.saturating_sub(needed.max(LEAST_UNPINNED))
        });
        let mut chosen = Vec::new();
        for id in current
            .invariants()
            .chain(self.holders.into_iter().flatten())
        {
            let room = &mut room[self.values[id.index()].view.class() as usize];
            if *room != 0 && !chosen.contains(&id) {
                *room -= 1;
                chosen.push(id);
            }
        }
        chosen
    }

    pub(super) fn start_loop(&mut self, current: &mut Loop) {
        self.locked = 0;
        if let Some(id) = current.rounds.chosen {
            self.locked = (self.values[id.index()].register).map_or(0, |held| 1 << held);
            let counter = self.copy(id);
            self.end_use(id);
            (current.counter, self.pinned) = (Some(counter), 1 << counter);
        }
        let chosen = self.choose_pinned(current);
        for (number, id) in (0..).zip(self.holders) {
            if let Some(id) = id.filter(|id| !chosen.contains(id)) {
                self.spill(id, number);
                self.vacate(id);
            }
        }
        // There is an empty register for each that has none yet.
        for id in chosen {
            self.locked = self.pinned;
            self.pinned |= 1 << self.in_register(id);
            if current.accumulators.contains(&id) {
                self.free_slot(id);
                self.values[id.index()].home = None;
            }
        }
        let lane = Placed::Register(LANE);
        let Some(counter) = current.counter else {
            let first =
                Placed::Immediate(OpKind::Immediate32to64, current.rounds.first_lane.into());
            self.assembler
                .instruction(Code::Mov_rm64_imm32, &[lane, first]);
            current.start = self.assembler.position;
            return;
        };
        let counter = Placed::Register(self.register(counter, View::Quad));
        self.assembler
            .instruction(Code::Test_rm64_r64, &[counter; 2]);
        self.assembler
            .instruction(Code::Je_rel32_64, &[Placed::Target(0)]);
        current.start = self.assembler.position;
        self.assembler
            .instruction(Code::Tzcnt_r64_rm64, &[lane, counter]);
    }

    pub(super) fn end_loop(&mut self, current: &Loop) {
        let counter = (current.counter).map(|number| self.register(number, View::Quad));
        let (assembler, lane) = (&mut *self.assembler, Placed::Register(LANE));
        if let Some(counter) = counter.map(Placed::Register) {
            assembler.instruction(Code::VEX_Blsr_r64_rm64, &[counter; 2]);
        } else {
            let byte = |value: u8| Placed::Immediate(OpKind::Immediate8to64, value.into());
            assembler.instruction(Code::Add_rm64_imm8, &[lane, byte(self.vectors as u8)]);
            assembler.instruction(Code::Cmp_rm64_imm8, &[lane, byte(current.rounds.end_lane)]);
        }
        assembler.instruction(Code::Jne_rel32_64, &[Placed::Target(current.start)]);
        if current.counter.is_some() {
            assembler.land(current.start);
        }
        let pinned = std::mem::take(&mut self.pinned);
        for (number, id) in self.holders.into_iter().enumerate() {
            id.into_iter()
                .filter(|_| pinned >> number & 1 == 0)
                .for_each(|id| self.vacate(id));
        }
        current.invariants().for_each(|id| self.end_use(id));
    }

    fn end_use(&mut self, id: Id) {
        let uses = &mut self.values[id.index()].uses;
        uses.pop();
        if uses.is_empty() {
            self.vacate(id);
            self.free_slot(id);
        }
    }
}
