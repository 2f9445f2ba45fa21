//! Finds unordered accesses to LDS.
//!
//! A barrier orders everything. So does, between the waves that take part, any atomic operation:
//! locks and the OpenMP runtime's own barriers are built from them. A store of the value that was
//! just stored is no race, since compiled code often has every thread set the same flag. Nor is
//! raising a cleared flag to 1 under its readers, which LLVM's device runtime does for tasks. A dword
//! on which a wave spins is an atomic variable.

use std::collections::TryReserveError;

use crate::machine::MAX_WAVES;
use crate::machine::{Access, AccessKind};

/// One lane's access.
#[derive(Clone, Copy)]
pub struct Touch {
    pub access: Access,
    pub pc: u64,
    pub wave: usize,
    pub workitem: usize,
    /// Whether a store's value comes from arithmetic, as a counter's does and a flag's does not.
    pub is_computed: bool,
}

/// An access to some bytes of a dword.
#[derive(Clone, Copy)]
struct Record {
    touch: Touch,
    time: u64,
    /// 0xff in each byte that was touched.
    bytes: u32,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Option<Record>,
    value: u32,
    /// The waves that stored `value` themselves.
    writers: u32,
    /// The last read, and the last by another wave.
    reads: [Option<Record>; 2],
    /// When an atomic operation last used the dword.
    atomic_time: u64,
}

#[derive(Default)]
struct Order {
    now: u64,
    group_start: u64,
    barrier: u64,
    /// When each wave last synchronized.
    released: [u64; MAX_WAVES],
    /// For each wave, the time up to which it has seen each other's accesses.
    seen: Vec<[u64; MAX_WAVES]>,
}

impl Order {
    fn is_concurrent(&self, earlier: &Record, wave: usize) -> bool {
        let other = earlier.touch.wave;
        other != wave && earlier.time > self.barrier && earlier.time > self.seen[wave][other]
    }

    fn synchronize(&mut self, wave: usize) {
        self.released[wave] = self.now;
        self.seen[wave] = self.released;
    }
}

#[derive(Default)]
pub struct Races {
    order: Order,
    cells: Vec<Cell>,
}

impl Races {
    pub fn start_group(&mut self) {
        self.order.seen.resize(MAX_WAVES, [0; MAX_WAVES]);
        self.order.group_start = self.order.now;
        self.release_barrier();
    }

    pub fn release_barrier(&mut self) {
        self.order.barrier = self.order.now;
    }

    pub fn synchronize(&mut self, wave: usize) {
        self.order.synchronize(wave);
    }

    /// Starts an instruction.
    pub fn tick(&mut self) {
        self.order.now += 1;
    }

    /// Makes room to record an access.
    #[inline(always)]
    pub fn reserve(&mut self, access: Access) -> Result<(), TryReserveError> {
        let cells = (access.address as usize + access.size as usize).div_ceil(4);
        if self.cells.len() < cells {
            self.cells.try_reserve(cells - self.cells.len())?;
            self.cells.resize(cells, Cell::default());
        }
        Ok(())
    }

    /// Notes an access, whose dwords are `data` if it is a store, or gives the one it races with.
    /// `is_spin` says whether the load at an address is that of a spin loop.
    #[inline(always)]
    pub fn record(
        &mut self,
        touch: Touch,
        data: impl Fn(usize) -> u32,
        is_spin: impl Fn(u64) -> bool,
    ) -> Result<(), Touch> {
        let Access {
            address,
            size,
            kind,
        } = touch.access;
        let (start, end) = (address as usize, address as usize + size as usize);
        let (order, skew) = (&mut self.order, 8 * (start % 4));
        for (dword, cell) in self.cells[start / 4..end.div_ceil(4)]
            .iter_mut()
            .enumerate()
        {
            if kind == AccessKind::Atomic {
                cell.atomic_time = order.now;
            }
            // An atomic load or store is a plain one in machine code, known only by its company.
            if cell.atomic_time > order.group_start {
                order.synchronize(touch.wave);
                continue;
            }
            let from = if dword == 0 { skew } else { 0 };
            let beyond = (4 * (start / 4 + dword + 1)).saturating_sub(end);
            let bytes = u32::MAX << from & u32::MAX >> (8 * beyond);
            let record = Record {
                touch,
                time: order.now,
                bytes,
            };
            let outcome = if kind == AccessKind::Read {
                cell.read(order, record)
            } else {
                let below = if skew == 0 || dword == 0 {
                    0
                } else {
                    data(dword - 1) >> (32 - skew)
                };
                cell.write(order, record, data(dword) << skew | below)
            };
            if let Err(earlier) = outcome {
                let spins =
                    |touch: &Touch| touch.access.kind == AccessKind::Read && is_spin(touch.pc);
                let readers = cell
                    .reads
                    .iter()
                    .flatten()
                    .filter(|read| read.time > order.barrier);
                if !spins(&touch) && !readers.map(|read| &read.touch).any(spins) {
                    return Err(earlier.touch);
                }
                let released = &mut order.released[earlier.touch.wave];
                *released = earlier.time.max(*released);
                cell.atomic_time = order.now;
                order.synchronize(touch.wave);
            }
        }
        Ok(())
    }
}

impl Cell {
    fn read(&mut self, order: &Order, read: Record) -> Result<(), Record> {
        let wave = read.touch.wave;
        if let Some(write) = &self.write
            && write.bytes & read.bytes != 0
            && self.writers >> wave & 1 == 0
            && order.is_concurrent(write, wave)
        {
            return Err(*write);
        }
        if self.reads[0].is_some_and(|last| last.touch.wave != wave) {
            self.reads[1] = self.reads[0];
        }
        self.reads[0] = Some(read);
        Ok(())
    }

    fn write(&mut self, order: &Order, write: Record, value: u32) -> Result<(), Record> {
        let wave = write.touch.wave;
        let overlaps = |earlier: &&Record| earlier.bytes & write.bytes != 0;
        let last = self
            .write
            .as_ref()
            .filter(|last| last.time > order.group_start);
        if last.is_some_and(|last| write.bytes & (!last.bytes | self.value ^ value) == 0) {
            self.writers |= 1 << wave;
            return Ok(());
        }
        let was_cleared = |last: &Record| {
            last.bytes & write.bytes == u32::MAX && !order.is_concurrent(last, wave)
        };
        if (self.value, value) == (0, 1)
            && !write.touch.is_computed
            && last.is_some_and(|last| last.time != write.time && was_cleared(last))
        {
            self.value = value;
            return Ok(());
        }
        let same_instruction = last.filter(|last| last.time == write.time);
        let earlier = last.into_iter().chain(self.reads.iter().flatten());
        let concurrent = earlier.filter(|earlier| order.is_concurrent(earlier, wave));
        if let Some(earlier) = concurrent.chain(same_instruction).find(overlaps) {
            return Err(*earlier);
        }
        (self.write, self.value, self.writers) = (Some(write), value, 1 << wave);
        Ok(())
    }
}
