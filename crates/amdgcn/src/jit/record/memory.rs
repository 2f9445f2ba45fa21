//! Loads and stores.

use super::locate::{Intent, Located};
use super::{Lowered, Recorder, Refusal};
use crate::jit::graph::{Graph, Layout, Load, Op, Size, Value};
use crate::jit::trace::Store;
use crate::machine::memory::{PRIVATE_APERTURE, STACK_BASE, STACK_PITCH, Space, host, shadow};
use crate::observe::AccessEvent;
use crate::step::access::buffer::BASE_BITS;
use crate::step::access::{BufferAddress, Direction, Pointer, ScalarLoad, VectorAccess};
use crate::step::ordering::{self, HostOrder};

/// A part of an access that is made at once.
#[derive(Clone, Copy)]
struct Piece {
    /// In the value.
    dword: usize,
    /// On the host.
    distance: usize,
    bytes: u8,
}

fn pieces(bytes: usize, space: Space) -> Vec<Piece> {
    let piece = |offset: usize, distance: usize, bytes: usize| Piece {
        dword: offset / 4,
        distance,
        bytes: bytes as u8,
    };
    match space {
        Space::Private => (0..bytes)
            .step_by(4)
            .map(|at| piece(at, at / 4 * STACK_PITCH, bytes.min(4)))
            .collect(),
        _ => host::pieces(bytes)
            .map(|(at, size)| piece(at, at, size))
            .collect(),
    }
}

impl Recorder<'_> {
    pub(super) fn vector_access(&mut self, access: &VectorAccess) -> Lowered {
        self.settle_exec()?;
        let (lanes, bytes) = (self.possible_lanes(), usize::from(access.bytes));
        if lanes == 0 {
            return Ok(());
        }
        // With no active lane, the sample says nothing about the addresses.
        let exec = self.exec();
        if self.graph.sample(exec) == 0 {
            return Err(Refusal::Split);
        }
        let intent = match access.direction {
            Direction::Load { .. } => Intent::Read,
            Direction::Store { .. } => Intent::Write,
            Direction::Add { .. } if !self.attempt.adds_directly => Intent::Add,
            _ => return Err(Refusal::Interpret),
        };
        let address = self.address(&access.pointer);
        let first = self.graph.sample(exec).trailing_zeros() as usize;
        let window = self.memory.find(self.graph.at(address, first));
        match window.map(|window| window.space) {
            Some(Space::Private) if intent != Intent::Add => {
                return self.stack_access(access, address);
            }
            Some(Space::Global) if ordering::of_access(access) == HostOrder::Fence => {
                return Err(Refusal::Interpret);
            }
            _ => {}
        }
        let address = self.guess_ramp(address, false);
        let located = self.locate(address, lanes, bytes, intent)?;
        if located.space == Space::Global && ordering::of_access(access) == HostOrder::Fence {
            return Err(Refusal::Interpret);
        }
        match intent {
            Intent::Read => self.pass_stores(&located)?,
            Intent::Write => {}
            Intent::Add => self.require_aligned(address, bytes)?,
        }
        self.defer_access(
            AccessEvent::vector(self.pc, access, 0),
            &located,
            address,
            exec,
        )?;
        self.written
            .extend((intent != Intent::Read).then_some(located));
        self.transfer(access, located)
    }

    /// Moves an access's data, once its addresses are known to be valid.
    pub(super) fn transfer(&mut self, access: &VectorAccess, located: Located) -> Lowered {
        let bytes = access.bytes.into();
        if let Direction::Load { dst, signed } = access.direction {
            for (offset, value) in self.load(located, bytes, signed)? {
                self.write(dst.plus(offset / 4), value);
            }
        }
        if let [Some(data), _] = access.direction.data() {
            for piece in pieces(bytes, located.space) {
                let data =
                    self.read_sized(data.plus(piece.dword), Size::holding(piece.bytes.into()));
                self.store(
                    located,
                    piece,
                    data,
                    matches!(access.direction, Direction::Add { .. }),
                );
            }
        }
        Ok(())
    }

    pub(super) fn scalar_load(&mut self, load: &ScalarLoad) -> Lowered {
        let (base, index) = (
            self.scalar_input(load.base.into(), Size::Quad),
            self.scalar_input(load.index, Size::Dword),
        );
        let graph = &mut self.graph;
        let index = graph.extend(index, false);
        let index = graph.with(Graph::add, index, load.offset as u64);
        let address = graph.add(base, index);
        let address = graph.with(Graph::and, address, load.address_mask());
        let located = self.locate(address, 1, load.bytes, Intent::Read)?;
        if located.space != Space::Global {
            return Err(Refusal::Interpret);
        }
        self.pass_stores(&located)?;
        let all = self.graph.mask(u64::MAX);
        self.defer_access(
            AccessEvent::scalar(self.pc, load, 0, 0),
            &located,
            address,
            all,
        )?;
        for (offset, value) in self.load(located, load.bytes, false)? {
            self.write_scalar(load.dst.plus(offset / 4), value);
        }
        Ok(())
    }

    /// A buffer address, provided that the buffer is the stack.
    pub(super) fn stack_address(&mut self, address: &BufferAddress) -> Lowered {
        self.settle_exec()?;
        let descriptor = self.scalar_input(address.descriptor.into(), Size::Quad);
        let (scalar, vector) = (
            self.scalar_input(address.scalar, Size::Dword),
            self.read(address.vector),
        );
        let first = self.graph.low(descriptor);
        let starts_at_zero = self.graph.with(Graph::equal, first, 0);
        let (starts_at_zero, graph) = (self.decide(starts_at_zero), &mut self.graph);
        let (low, high) = if starts_at_zero {
            (scalar, graph.high(descriptor))
        } else {
            let (base, scalar) = (
                graph.with(Graph::and, descriptor, BASE_BITS),
                graph.extend(scalar, false),
            );
            let base = graph.add(base, scalar);
            (graph.low(base), graph.high(base))
        };
        let high = graph.with(Graph::and, high, STACK_BASE >> 32);
        let is_stack = graph.with(Graph::equal, high, STACK_BASE >> 32);
        let frame = graph.shift_right_by(low, graph.lanes.ilog2().into(), false);
        let offset = graph.add(frame, vector);
        let (offset, aperture) = (
            graph.with(Graph::add, offset, address.offset as u64),
            graph.like(low, PRIVATE_APERTURE >> 32),
        );
        self.require(is_stack, None)?;
        self.write(address.dst, offset);
        self.write(address.dst.plus(1), aperture);
        Ok(())
    }

    fn address(&mut self, pointer: &Pointer) -> Value {
        let (low, high) = (self.read(pointer.low), self.read(pointer.high));
        let low = self.graph.with(Graph::add, low, pointer.bias.into());
        // An aperture is a base like any other, which leaves a dword index.
        let flat = if self.graph[high].is_uniform() && self.graph.as_ramp(low).is_none() {
            let zero = self.graph.like(high, 0);
            let (index, base) = (self.graph.extend(low, false), self.graph.join(zero, high));
            self.graph.add(index, base)
        } else {
            self.join(low, high)
        };
        let base = self.scalar_input(pointer.base, Size::Quad);
        let address = self.graph.add(flat, base);
        self.graph.with(Graph::add, address, pointer.offset as u64)
    }

    fn load_piece(
        &mut self,
        located: Located,
        start: Value,
        Piece {
            distance, bytes, ..
        }: Piece,
        signed: bool,
    ) -> Value {
        let Located {
            layout,
            lanes,
            guard,
            ..
        } = located;
        let host = self.graph.with(Graph::add, start, distance as u64);
        let args: Vec<_> = [host].into_iter().chain(located.index).collect();
        // SAFETY: the guards that keep the lanes within the window hold in the sample.
        unsafe {
            self.graph.load(
                Load {
                    layout,
                    bytes,
                    signed: signed && bytes < 4,
                    lanes,
                    guard,
                    is_private: false,
                },
                &args,
            )
        }
    }

    /// Gives each piece with its offset.
    fn load(
        &mut self,
        located: Located,
        bytes: usize,
        signed: bool,
    ) -> Lowered<Vec<(usize, Value)>> {
        self.require_valid(located, bytes)?;
        Ok(pieces(bytes, located.space)
            .into_iter()
            .map(|piece| {
                (
                    4 * piece.dword,
                    self.load_piece(located, located.host, piece, signed),
                )
            })
            .collect())
    }

    fn require_valid(&mut self, located: Located, bytes: usize) -> Lowered {
        let Some(start) = located.shadow else {
            return Ok(());
        };
        for piece in pieces(bytes, located.space) {
            let (states, valid) = (
                self.load_piece(located, start, piece, false),
                shadow::in_each_byte(shadow::VALID, piece.bytes.into()),
            );
            let found = self.graph.with(Graph::and, states, valid);
            let are_valid = self.graph.with(Graph::equal, found, valid);
            self.require(are_valid, None)?;
        }
        Ok(())
    }

    fn require_aligned(&mut self, address: Value, bytes: usize) -> Lowered {
        let terms = self
            .graph
            .as_binary(Op::Add, address)
            .map_or([address; 2], Into::into);
        for term in terms {
            let term = self
                .graph
                .as_ramp(term)
                .filter(|(_, stride)| stride % bytes as i64 == 0)
                .map_or(term, |(first, _)| first);
            let excess = self.graph.with(Graph::and, term, bytes as u64 - 1);
            let is_aligned = self.graph.with(Graph::equal, excess, 0);
            self.require(is_aligned, None)?;
        }
        Ok(())
    }

    fn store(&mut self, located: Located, piece: Piece, mut data: Value, adds: bool) {
        let (exec, mut lanes) = (self.exec(), located.lanes);
        let is_masked = !self.graph[exec].is_constant();
        // Of the lanes that write to one address, only the last matters.
        if located.layout == Layout::Strided(0) && !adds && !is_masked {
            (data, lanes) = (self.lane(data, lanes.ilog2() as usize), 1 << lanes.ilog2());
        }
        self.stores.push(Store {
            host: (self.graph).with(Graph::add, located.host, piece.distance as u64),
            layout: located.layout,
            index: located.index,
            bytes: piece.bytes,
            data,
            lanes,
            active: exec,
            condition: is_masked.then(|| self.graph.expand(exec)),
            adds,
            space: located.space,
        });
    }
}
