//! SDMA queues: the rings of commands that copy engines run, as ROCr's `sdma_registers.h` has them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use sim_gpu::copy::{self, Rectangle, Refused, Strides, Transfer};
use sim_gpu::memory::Lease;
use sim_gpu::model::Generation;
use sim_gpu::{Agent, Failure, FrontEnd, QueueError, timestamp};

use super::{Queue, Resident};
use crate::driver::{Driver, gpu_clock};
use crate::stats::DriverCounter;

pub struct SdmaQueue {
    words: Resident<AtomicU32>,
    read_pointer: Resident<AtomicU64>,
    /// Counts of bytes, which never wrap. Both change only under the scheduler's lock.
    announced: AtomicU64,
    fetched: AtomicU64,
}

/// The commands up to the next one that waits.
pub struct Task {
    /// What the first command waits for, if it does.
    gate: Option<(Resident<AtomicU32>, Poll)>,
    commands: Vec<Command>,
    /// The read pointer after them.
    end: u64,
}

enum Command {
    /// Padding, and flushes of caches that are not simulated.
    Nothing,
    Copy {
        to: u64,
        from: u64,
        size: u64,
    },
    CopyRectangle {
        to: u64,
        from: u64,
        shape: Rectangle,
    },
    Fill {
        to: u64,
        value: u32,
        size: u64,
    },
    Poll(Poll),
    Store {
        to: u64,
        value: u32,
    },
    Add {
        to: u64,
        addend: u64,
    },
    Timestamp {
        to: u64,
    },
    Interrupt {
        event: u32,
    },
    /// With its header.
    Unknown(u32),
}

/// Waits until a word in memory, masked, has a value.
#[derive(Clone, Copy)]
struct Poll {
    address: u64,
    value: u32,
    mask: u32,
}

impl Command {
    /// Returns its length in words too.
    fn decode(generation: Generation, word: impl Fn(u64) -> u32) -> (Self, u64) {
        const EQUALS_IN_MEMORY: u32 = 8 | 3;
        const ADD_64_BITS: u32 = 47;
        const FILLS_WORDS: u32 = 2;
        let pair = |index| u64::from(word(index)) | u64::from(word(index + 1)) << 32;
        let field = |index, low: u32, bits: u32| u64::from(word(index) >> low) & ((1 << bits) - 1);
        let header = word(0);
        match (header as u8, (header >> 8) as u8) {
            (0, _) => (Self::Nothing, 1 + field(0, 16, 14)),
            (1, 0) => (
                Self::Copy {
                    to: pair(5),
                    from: pair(3),
                    size: field(1, 0, 30) + 1,
                },
                7,
            ),
            (1, 4) => {
                let element = 1 << (header >> 29);
                let (xy_bits, z_bits, pitch_bits, slice_bits) = match generation {
                    Generation::Gfx9 | Generation::Gfx10 | Generation::Gfx11 => (14, 11, 19, 28),
                    Generation::Gfx12 => (16, 14, 16, 32),
                };
                // An address, an offset in x, y and z, and the strides, all in elements.
                let end = |first| {
                    let strides = Strides {
                        row: (field(first + 3, 32 - pitch_bits, pitch_bits) + 1) * element,
                        layer: (field(first + 4, 0, slice_bits) + 1) * element,
                    };
                    let offset = field(first + 2, 0, xy_bits) * element
                        + strides
                            .offset(field(first + 2, 16, xy_bits), field(first + 3, 0, z_bits));
                    (pair(first).wrapping_add(offset), strides)
                };
                let ((from, source), (to, destination)) = (end(1), end(6));
                let shape = Rectangle {
                    width: (field(11, 0, xy_bits) + 1) * element,
                    rows: field(11, 16, xy_bits) + 1,
                    layers: field(12, 0, z_bits) + 1,
                    destination,
                    source,
                };
                (Self::CopyRectangle { to, from, shape }, 13)
            }
            (5, 0) => (
                Self::Store {
                    to: pair(1),
                    value: word(3),
                },
                4,
            ),
            (6, 0) => (
                Self::Interrupt {
                    event: field(1, 0, 28) as u32,
                },
                2,
            ),
            (8, 0) if header >> 28 == EQUALS_IN_MEMORY => (
                Self::Poll(Poll {
                    address: pair(1),
                    value: word(3),
                    mask: word(4),
                }),
                6,
            ),
            // On a register, this flushes the host's writes.
            (8, 0) if header >> 31 == 0 => (Self::Nothing, 6),
            (10, 0) if header >> 25 == ADD_64_BITS => (
                Self::Add {
                    to: pair(1),
                    addend: pair(3),
                },
                8,
            ),
            (11, 0) if header >> 30 == FILLS_WORDS => (
                Self::Fill {
                    to: pair(1),
                    value: word(3),
                    size: field(4, 2, 28) * 4 + 4,
                },
                5,
            ),
            (13, 2) => (Self::Timestamp { to: pair(1) }, 3),
            // From gfx10 on, this writes back and invalidates the GPU's caches.
            (17, 1) => (Self::Nothing, 5),
            _ => (Self::Unknown(header), 1),
        }
    }

    fn run(self, queue: &Queue) -> Result<(), Failure> {
        let (driver, agent) = (queue.driver, queue.agent);
        let keep = |address| driver.mapping_at(address).map(|buffer| buffer.lease());
        let _buffers: [Option<Lease>; 2] = match self {
            Self::Copy { to, from, .. } | Self::CopyRectangle { to, from, .. } => {
                [keep(to), keep(from)]
            }
            Self::Fill { to, .. } => [keep(to), None],
            _ => [None, None],
        };
        let failure =
            |Refused(fault)| fault.map_or(Failure::Queue(QueueError::Fatal), Failure::Memory);
        let role = "a copy's signal";
        match self {
            Self::Nothing => {}
            Self::Copy { to, from, size } => {
                // SAFETY: ordinary memory is checked to exist, and the program must keep it meanwhile.
                let copy = unsafe { Transfer::linear(driver, agent, to, from, size) };
                copy.map_err(failure)?.run(driver);
            }
            Self::CopyRectangle { to, from, shape } => {
                // SAFETY: as for a linear copy.
                let copy = unsafe { Transfer::rectangular(driver, agent, to, from, shape) };
                copy.map_err(failure)?.run(driver);
            }
            Self::Fill { to, value, size } => {
                let span = copy::span(driver, agent, to & !3, size, true).map_err(failure)?;
                // SAFETY: the span is this long, and aligned as its address is.
                unsafe { span.fill(value, size as usize / 4) };
            }
            // Its wait is over, unless the GPU could not reach the word.
            Self::Poll(poll) => _ = queue.access::<AtomicU32>(poll.address, role)?,
            Self::Store { to, value } => queue.access::<AtomicU32>(to, role)?.store(value, SeqCst),
            Self::Add { to, addend } => {
                _ = queue
                    .access::<AtomicU64>(to, role)?
                    .fetch_add(addend, SeqCst)
            }
            Self::Timestamp { to } => {
                queue
                    .access::<AtomicU64>(to, role)?
                    .store(gpu_clock(timestamp()), SeqCst);
            }
            Self::Interrupt { event } => driver.events.interrupt(Some(event)),
            Self::Unknown(header) => {
                driver.report(format_args!(
                    "a copy engine of {agent} got the SDMA packet {header:#010x}, which is not simulated"
                ));
                return Err(Failure::Queue(QueueError::PacketFormat));
            }
        }
        Ok(())
    }
}

impl SdmaQueue {
    pub fn new(
        driver: &Driver,
        agent: &Agent,
        ring: u64,
        ring_bytes: usize,
        read_pointer: u64,
    ) -> crate::Result<Self> {
        Ok(Self {
            words: Resident::new(driver, agent, ring, ring_bytes / 4)?,
            read_pointer: Resident::new(driver, agent, read_pointer, 1)?,
            announced: AtomicU64::new(0),
            fetched: AtomicU64::new(0),
        })
    }

    pub(super) fn fetch(&self, queue: &Queue) -> impl Iterator<Item = Task> {
        let words = self.words.all();
        if let Some(end) = queue.doorbell.take_ring() {
            let whole_ring = self.fetched.load(Relaxed) + size_of_val(words) as u64;
            self.announced.store(end.min(whole_ring), Relaxed);
        }
        std::iter::from_fn(move || {
            let generation = queue.agent.gpu.as_ref()?.model.target.set.generation;
            let (mut end, mut gate, mut commands) = (self.fetched.load(Relaxed), None, Vec::new());
            while end < self.announced.load(Relaxed) {
                let word = |index| words[(end / 4 + index) as usize % words.len()].load(Relaxed);
                let (command, length) = Command::decode(generation, word);
                if let Command::Poll(poll) = command {
                    if !commands.is_empty() {
                        break;
                    }
                    let word = Resident::new(queue.driver, queue.agent, poll.address, 1);
                    gate = word.ok().map(|word| (word, poll));
                }
                if word(0) as u8 != 0 {
                    queue.driver.counters.add(DriverCounter::SdmaPackets, 1);
                }
                commands.push(command);
                end += 4 * length;
            }
            self.fetched.store(end, Relaxed);
            (!commands.is_empty()).then_some(Task {
                gate,
                commands,
                end,
            })
        })
    }

    pub(super) fn run(&self, queue: &Queue, task: Task) -> Result<(), Failure> {
        drop(task.gate);
        for command in task.commands {
            command.run(queue)?;
        }
        self.read_pointer.store(task.end, Release);
        Ok(())
    }
}

impl Task {
    pub(super) fn is_ready(&self) -> bool {
        (self.gate.as_ref()).is_none_or(|(word, poll)| {
            word.is_live() && word.load(Acquire) & poll.mask == poll.value
        })
    }
}
