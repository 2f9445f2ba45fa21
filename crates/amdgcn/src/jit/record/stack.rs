//! Accesses to the stack. Where all lanes use one offset, each dword is a *slot* that the trace treats like
//! a register: it is read as a row, and only its last value is written.

use std::collections::BTreeMap;
use std::mem::offset_of;

use super::locate::Located;
use super::{Lowered, Recorder, Refusal};
use crate::jit::Frame;
use crate::jit::graph::{Graph, Layout, Load, Record, Size, Value};
use crate::jit::trace::{Claim, Store};
use crate::machine::Wave;
use crate::machine::memory::{PRIVATE_APERTURE, STACK_PITCH, STACKS_IN_BLOCK, Space, Window};
use crate::observe::AccessEvent;
use crate::step::access::{Direction, Pointer, VectorAccess};

/// Keeps a slot's displacement within 32 bits.
const MAX_POSITION: u64 = 1 << 20;

/// Slots at known distances from one offset.
struct Area {
    origin: Value,
    /// Of the instruction that first used it.
    pc: u64,
    /// Of the slot at the origin, in the wave's first lane.
    host: Value,
    /// The positions that the two guards keep within the stack.
    bounds: [i64; 2],
    guards: [usize; 2],
    /// By position.
    written: BTreeMap<i64, Value>,
}

#[derive(Default)]
pub struct Stack {
    areas: Vec<Area>,
    /// Offsets that are known to lie in an area, and their positions there.
    known: Vec<(Value, usize, i64)>,
    /// Whether a store has gone to an offset that differs between lanes.
    has_scattered: bool,
}

/// Where an access starts: in a slot, at a number of bits.
#[derive(Clone, Copy)]
struct Spot {
    area: usize,
    position: i64,
    shift: Value,
}

impl Recorder<'_> {
    pub(super) fn stack_access(&mut self, access: &VectorAccess, address: Value) -> Lowered {
        let (offset, bytes) = (self.stack_offset(&access.pointer)?, access.bytes.into());
        let spot = match self.graph[offset].is_uniform() {
            true => Some(self.find_spot(offset, bytes)?),
            false => None,
        };
        let is_load = matches!(access.direction, Direction::Load { .. });
        let is_elsewhere = |(number, area): (usize, &Area)| {
            !area.written.is_empty() && spot.is_none_or(|spot| spot.area != number)
        };
        if self.stack.areas.iter().enumerate().any(is_elsewhere)
            || self.stack.has_scattered && (is_load || spot.is_some())
        {
            return Err(Refusal::Split);
        }
        let located = match spot {
            Some(spot) => self.locate_slot(spot.area, spot.position),
            None => self.locate_scattered(offset, bytes)?,
        };
        let (event, exec) = (AccessEvent::vector(self.pc, access, 0), self.exec());
        self.defer_access(event, &located, address, exec)?;
        let Some(spot) = spot else {
            self.stack.has_scattered |= !is_load;
            return self.transfer(access, located);
        };
        for dword in 0..access.dwords() {
            let position = spot.position + 4 * dword as i64;
            let old = self.slot(spot.area, position);
            let (seen, width) = (self.in_active_lanes(old), 8 * bytes as u64);
            match access.direction {
                Direction::Load { dst, signed } => {
                    let value = self.extract(seen, spot.shift, width, signed);
                    self.write(dst.plus(dword), value);
                }
                Direction::Store { data, .. } => {
                    let mut new = self.read(data.plus(dword));
                    if width < 32 {
                        let field = self.graph.like(new, (1 << width) - 1);
                        let [field, moved] =
                            [field, new].map(|bits| self.graph.shift_left(bits, spot.shift));
                        new = self.insert_bits(field, moved, seen);
                    }
                    let merged = self.graph.merge(exec, new, old);
                    self.stack.areas[spot.area].written.insert(position, merged);
                }
                _ => unreachable!("atomic operations on the stack are interpreted"),
            }
        }
        Ok(())
    }

    /// Guards that a pointer is into the stack, and gives the offset there.
    fn stack_offset(&mut self, pointer: &Pointer) -> Lowered<Value> {
        let base = self.scalar_input(pointer.base, Size::Quad);
        let base = self.graph.as_constant(base).ok_or(Refusal::Interpret)?;
        let constant = base.wrapping_add_signed(pointer.offset);
        let near = i64::from(constant as i32);
        let (low, high) = (self.read(pointer.low), self.read(pointer.high));
        if self.could_guess_later(low) {
            return Err(Refusal::Split);
        }
        let wanted = PRIVATE_APERTURE
            .wrapping_sub(constant)
            .wrapping_add_signed(near)
            >> 32;
        let is_private = self.graph.with(Graph::equal, high, wanted);
        self.require(is_private, None)?;
        let low = self.guess_ramp(low, true);
        let low = self.graph.with(Graph::add, low, pointer.bias.into());
        if near != 0 {
            let bound = self.graph.like(low, Size::Dword.sign());
            let cannot_carry = self.graph.less(low, bound, false);
            self.require(cannot_carry, None)?;
        }
        Ok(self.graph.with(Graph::add, low, near as u64))
    }

    fn require_multiple(&mut self, offset: Value, of: usize) -> Lowered {
        let excess = self.graph.with(Graph::and, offset, of as u64 - 1);
        let is_multiple = self.graph.with(Graph::equal, excess, 0);
        self.require(is_multiple, None).map(drop)
    }

    fn find_spot(&mut self, offset: Value, bytes: usize) -> Lowered<Spot> {
        let (variable, constant) = match self.graph.as_constant(offset) {
            Some(constant) => (self.graph.like(offset, 0), constant),
            None => self.graph.split_constant(offset),
        };
        let constant = Size::Dword.signed(constant);
        let is_aligned = self.graph.sample(variable).is_multiple_of(4);
        let (area, position) = match self.relate(variable) {
            Some((area, position)) => (area, position + constant),
            None if is_aligned && (bytes >= 4 || self.graph[variable].possible & 3 == 0) => {
                self.require_multiple(variable, 4)?;
                (self.add_area(variable), constant)
            }
            None => {
                self.require_multiple(offset, bytes.min(4))?;
                let [origin, within] =
                    [!3, 3].map(|bits| self.graph.with(Graph::and, offset, bits));
                let area = match self
                    .stack
                    .areas
                    .iter()
                    .position(|area| area.origin == origin)
                {
                    Some(area) => area,
                    None => self.add_area(origin),
                };
                self.widen_area(area, [0, bytes as i64], Some(within))?;
                let shift = self.graph.shift_left_by(within, 3);
                return Ok(Spot {
                    area,
                    position: 0,
                    shift,
                });
            }
        };
        if position.unsigned_abs() > MAX_POSITION || position % bytes.min(4) as i64 != 0 {
            return Err(Refusal::Interpret);
        }
        self.widen_area(area, [position & !3, position + bytes as i64], None)?;
        Ok(Spot {
            area,
            position: position & !3,
            shift: self.graph.like(offset, 8 * (position & 3) as u64),
        })
    }

    /// The area and position of an offset that seems to keep its distance from an earlier one.
    fn relate(&mut self, offset: Value) -> Option<(usize, i64)> {
        if let Some(&(_, area, position)) = self.stack.known.iter().find(|known| known.0 == offset)
        {
            return Some((area, position));
        }
        for area in 0..self.stack.areas.len() {
            let Area { origin, pc, .. } = self.stack.areas[area];
            let distance = self.graph.sub(offset, origin);
            let position = Size::Dword.signed(self.graph.sample(distance));
            if self.guess(pc, Some(position)) {
                let is_same = self.graph.with(Graph::equal, distance, position as u64);
                self.guard(is_same, Claim::Guess, None);
                self.stack.known.push((offset, area, position));
                return Some((area, position));
            }
        }
        None
    }

    fn stack_field(&mut self, offset: usize, sample: u64) -> Value {
        let offset = offset_of!(Frame, interpreter.memory.local.stack) + offset;
        self.graph.field(Record::Frame, offset, Size::Quad, sample)
    }

    fn stack_size(&mut self) -> Value {
        let stack = self.memory.local.stack;
        self.stack_field(offset_of!(Window, len), stack.len)
    }

    /// The host address of the first byte of the wave's first stack.
    fn stack_host(&mut self) -> Value {
        let [host, block] = (self.memory.local.stack.stack_fields())
            .map(|(offset, sample)| self.stack_field(offset, sample));
        let (graph, sample) = (&mut self.graph, self.wave.first_workitem.into());
        let first = graph.field(
            Record::Wave,
            offset_of!(Wave, first_workitem),
            Size::Dword,
            sample,
        );
        let first = graph.extend(first, false);
        let blocks = graph.shift_right_by(first, STACKS_IN_BLOCK.ilog2().into(), false);
        let before = graph.mul(blocks, block);
        let host = graph.add(host, before);
        if graph.lanes == STACKS_IN_BLOCK {
            return host;
        }
        let within = graph.with(Graph::and, first, STACKS_IN_BLOCK as u64 - 1);
        let within = graph.shift_left_by(within, 2);
        graph.add(host, within)
    }

    /// The origin is a multiple of 4. The area has no valid slot until it has been widened.
    fn add_area(&mut self, origin: Value) -> usize {
        let (start, wide) = (self.stack_host(), self.graph.extend(origin, true));
        let distance = self.graph.with(Graph::mul, wide, STACK_PITCH as u64 / 4);
        let (first, number) = (self.open_guard(None), self.stack.areas.len());
        let area = Area {
            origin,
            pc: self.pc,
            host: self.graph.add(start, distance),
            bounds: [i64::MAX, i64::MIN],
            guards: [first, self.open_guard(Some(first))],
            written: BTreeMap::new(),
        };
        self.stack.areas.push(area);
        self.stack.known.push((origin, number, 0));
        number
    }

    /// Guards that the bytes between two positions are within the stack, even if `moved` by a dword more.
    fn widen_area(&mut self, area: usize, [start, end]: [i64; 2], moved: Option<Value>) -> Lowered {
        let (size, known) = (self.stack_size(), &self.stack.areas[area]);
        let bounds = [start.min(known.bounds[0]), end.max(known.bounds[1])];
        let (guards, graph) = (known.guards, &mut self.graph);
        let (origin, zero) = (graph.extend(known.origin, true), graph.like(size, 0));
        let [first, last] = bounds.map(|bound| graph.with(Graph::add, origin, bound as u64));
        let conditions = [
            graph.at_most(zero, first, true),
            graph.at_most(last, size, true),
        ];
        if let Some(moved) = moved {
            let (moved, end) = (
                graph.extend(moved, false),
                graph.with(Graph::add, origin, end as u64),
            );
            let last = graph.add(end, moved);
            let fits = graph.at_most(last, size, true);
            self.require(fits, None)?;
        }
        self.tighten(&guards, &conditions)?;
        self.stack.areas[area].bounds = bounds;
        Ok(())
    }

    fn locate_slot(&mut self, area: usize, position: i64) -> Located {
        let Area { host, guards, .. } = self.stack.areas[area];
        Located {
            host: (self.graph).with(Graph::add, host, (position / 4 * STACK_PITCH as i64) as u64),
            shadow: None,
            layout: Layout::Strided(4),
            index: None,
            lanes: self.graph.all_lanes(),
            guard: Some(guards[1]),
            space: Space::Private,
            extent: None,
        }
    }

    /// What a slot holds as the trace starts.
    fn initial_slot(&mut self, located: Located) -> Value {
        let load = Load {
            layout: located.layout,
            bytes: 4,
            signed: false,
            lanes: located.lanes,
            guard: located.guard,
            is_private: true,
        };
        // SAFETY: the area's guards hold in the sample. Each of the wave's lanes has a stack of whole dwords.
        unsafe { self.graph.load(load, &[located.host]) }
    }

    fn slot(&mut self, area: usize, position: i64) -> Value {
        let written = self.stack.areas[area].written.get(&position).copied();
        written.unwrap_or_else(|| {
            let located = self.locate_slot(area, position);
            self.initial_slot(located)
        })
    }

    /// Adds the stores for the slots that have been written.
    pub(super) fn store_slots(&mut self) {
        let mut single_lanes = Vec::new();
        for area in 0..self.stack.areas.len() {
            for (position, data) in std::mem::take(&mut self.stack.areas[area].written) {
                let located = self.locate_slot(area, position);
                let initial = self.initial_slot(located);
                let active = self.graph.changes(data, initial);
                let store = Store {
                    host: located.host,
                    layout: located.layout,
                    index: None,
                    bytes: 4,
                    data,
                    lanes: self.graph.whole_chunks(active),
                    active,
                    condition: None,
                    adds: false,
                    space: Space::Private,
                };
                match self.graph.lanes_replaced(data, initial) {
                    Some(replaced) => {
                        single_lanes.extend(replaced.into_iter().map(|(lane, data)| Store {
                            data,
                            lanes: 1 << lane,
                            ..store
                        }))
                    }
                    None => self.stores.extend((store.lanes != 0).then_some(store)),
                }
            }
        }
        self.stores.extend(single_lanes);
    }

    fn locate_scattered(&mut self, offset: Value, bytes: usize) -> Lowered<Located> {
        let (size, exec, lanes) = (self.stack_size(), self.exec(), self.possible_lanes());
        let graph = &mut self.graph;
        // Inactive lanes use the first bytes, which are then valid too.
        let (is_active, zero, size) = (graph.expand(exec), graph.like(offset, 0), graph.low(size));
        let (offset, last) = (
            graph.select(is_active, offset, zero),
            graph.with(Graph::sub, size, bytes as u64),
        );
        let excess = graph.with(Graph::and, offset, bytes.min(4) as u64 - 1);
        let (is_inside, is_aligned) = (graph.is_within(offset, last), graph.equal(excess, zero));
        let (is_valid, has_room) = (
            graph.and(is_inside, is_aligned),
            graph.at_most(zero, last, true),
        );
        let guard = self.require(has_room, None)?;
        let guard = self.require_everywhere(is_valid, guard)?;
        let graph = &mut self.graph;
        let [whole, within] = match bytes {
            4.. => [offset, zero],
            _ => [!3, 3].map(|bits| graph.with(Graph::and, offset, bits)),
        };
        let (rows, own) = (
            graph.with(Graph::mul, whole, STACK_PITCH as u64 / 4),
            graph.table(Size::Dword, |lane| 4 * lane as u64),
        );
        let within = graph.add(own, within);
        let index = Some(graph.add(rows, within));
        Ok(Located {
            host: self.stack_host(),
            shadow: None,
            layout: Layout::Indexed(1),
            index,
            lanes,
            guard,
            space: Space::Private,
            extent: None,
        })
    }
}
