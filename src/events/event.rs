//! What can happen, as plain data.

use std::ops::Range;

use crate::source::{Location, Name};

/// A set of kinds of event. The low bits are those of `LIBOMPTARGET_INFO`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topics(pub(super) u32);

impl Topics {
    pub const CONSTRUCTS: Self = Self(0x1);
    pub const MAPPINGS_USED: Self = Self(0x2);
    pub const TABLES: Self = Self(0x4);
    pub const MAPPINGS_CHANGED: Self = Self(0x8);
    pub const LAUNCHES: Self = Self(0x10);
    pub const COPIES: Self = Self(0x20);
    pub const UNMAPPED_POINTERS: Self = Self(0x40);
    /// When things ran. HSA then has to time each kernel and copy.
    pub const TIMES: Self = Self(0x80);
    pub const PROGRESS: Self = Self(0x100);
    pub const DEVICES: Self = Self(0x200);
    /// A `nowait` construct then stays on its thread until it has finished.
    pub const OPERATIONS: Self = Self(0x400);
    /// The host then waits for each large copy before it starts the next.
    pub const TRANSFERS: Self = Self(0x800);
    pub const MAP_LISTS: Self = Self(0x1000);

    #[inline]
    pub fn has(self, topic: Self) -> bool {
        if self.0 & topic.0 == 0 {
            return false;
        }
        // Most programs have no observer.
        std::hint::cold_path();
        true
    }
}

impl std::ops::BitOr for Topics {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// `device` is an OpenMP device number, and `gpu` a position among HSA's GPUs.
pub enum Event<'a> {
    /// A construct has been given a device, and is about to map its items.
    Construct {
        device: u32,
        directive: Directive,
        nowait: bool,
        location: Location,
        items: &'a [ListItem],
    },
    /// A construct, or a routine that copies, has reached a stage. `construct` is any number that tells
    /// apart those that are under way. A thread's `Data` events belong to the one that it last told of.
    Progress {
        construct: usize,
        location: Location,
        stage: Stage,
    },
    Data {
        device: u32,
        event: &'a DataEvent,
    },
    /// All that is mapped on a device, once the construct at `location` has ended.
    Table {
        device: u32,
        location: Location,
        mappings: &'a [MappingState],
    },
    /// An image has brought these `declare target` variables, or is about to go with them.
    Variables {
        device: u32,
        mappings: &'a [MappingState],
        is_loaded: bool,
    },
    Device {
        device: u32,
        change: DeviceChange,
    },
    Operation {
        device: u32,
        operation: &'a Operation,
    },
    /// The thread is about to make, or has made, those of its copies that lie within these device
    /// addresses. A copy to the host is then in place.
    Transfer {
        direction: Direction,
        addresses: Range<u64>,
        is_done: bool,
    },
    /// The items that the thread's construct has entered, or is about to exit.
    MapList(&'a [MappedItem]),
    Launch(&'a Launch<'a>),
    /// A kernel has been made ready for its first launch.
    KernelLoaded {
        symbol: &'a str,
        resources: Resources,
    },
    /// The calling thread has spent this time in the runtime.
    HostWork {
        name: &'a str,
        time: Range<f64>,
    },
    /// A GPU has finished a kernel or a copy. `stream` is any number that tells streams apart.
    GpuWork {
        gpu: usize,
        stream: usize,
        work: Work<'a>,
        time: Range<f64>,
    },
}

impl Event<'_> {
    pub fn topic(&self) -> Topics {
        match self {
            Self::Construct { .. } => Topics::CONSTRUCTS,
            Self::Progress { .. } | Self::Variables { .. } => Topics::PROGRESS,
            Self::Data { event, .. } => event.topic(),
            Self::Table { .. } => Topics::TABLES,
            Self::Device { .. } => Topics::DEVICES,
            Self::Operation { .. } => Topics::OPERATIONS,
            Self::Transfer { .. } => Topics::TRANSFERS,
            Self::MapList(_) => Topics::MAP_LISTS,
            Self::Launch(_) => Topics::LAUNCHES,
            Self::KernelLoaded { .. } | Self::HostWork { .. } | Self::GpuWork { .. } => {
                Topics::TIMES
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Begun {
        device: u32,
        /// `None` for a routine.
        directive: Option<Directive>,
        nowait: bool,
    },
    /// Its uploads have been started, and its kernel is next.
    Launching,
    /// Its kernel has ended, and nothing has yet been copied back.
    KernelEnded,
    /// Its thread returns to the program, while its work goes on.
    Parked,
    /// A thread, which may be another, has taken it up again.
    Resumed,
    /// All its copies are in place.
    Finished,
}

/// Compilers turn `target data` into an entry and an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    Target,
    EnterData,
    ExitData,
    Update,
}

impl Directive {
    pub fn name(self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::EnterData => "target enter data",
            Self::ExitData => "target exit data",
            Self::Update => "target update",
        }
    }
}

/// An item of a construct's clauses.
pub struct ListItem {
    pub name: Name,
    pub size: usize,
    /// Such as `tofrom` or `firstprivate`.
    pub treatment: &'static str,
    pub is_implicit: bool,
}

pub struct MappedItem {
    pub host: Range<usize>,
    /// 0 if it is not mapped.
    pub device: u64,
    pub is_to: bool,
    pub is_from: bool,
    pub is_deleted: bool,
    pub is_implicit: bool,
}

/// An image is given by its addresses in its library.
pub enum DeviceChange {
    /// The device is about to be used. It may be said more than once.
    Started { gpu: Option<usize> },
    /// Other threads are waiting for the image, so an observer must not block.
    ImageLoaded(Range<usize>),
    /// Its images are loaded. Each thread that waited for that says so before it uses the device.
    Ready,
    /// The image's library has unregistered, and its destructors have run.
    ImageFinished(Range<usize>),
    /// The last library has unregistered. Another may start the device again.
    Finished,
}

/// What is done on a device apart from its mappings.
pub enum Operation {
    Allocated {
        address: u64,
        size: usize,
    },
    Freeing {
        address: u64,
    },
    Associated {
        host: Range<usize>,
        address: u64,
    },
    Disassociated {
        host: usize,
    },
    /// It lasts until the kernel has ended.
    PrivateCopy {
        host: Range<usize>,
        address: u64,
        is_initialized: bool,
    },
    PeerCopy {
        from: u64,
        to: u64,
        to_device: u32,
        size: usize,
    },
    /// A kernel is about to be sent. 0 teams leaves their number to the runtime.
    Submitting {
        teams: u32,
    },
    Submitted,
}

impl Operation {
    /// Whether it is all that a routine does, and so comes without `Progress` events around it.
    pub fn stands_alone(&self) -> bool {
        use Operation::*;
        matches!(
            self,
            Allocated { .. } | Freeing { .. } | Associated { .. } | Disassociated { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    ToDevice,
    ToHost,
    BetweenDevices,
}

/// What a construct does to one item.
pub enum DataEvent {
    Created(MappingState),
    Removed(MappingState),
    /// The item at `host` lies in a mapping that exists already.
    Used {
        mapping: MappingState,
        host: Range<usize>,
        change: CountChange,
        /// Whether `change` is to the count of `ompx_hold`.
        is_hold: bool,
        /// On entry to a construct: the item's name, and whether it is implicit.
        entering: Option<(Name, bool)>,
    },
    /// The device uses the item where it lies.
    InPlace {
        host: Range<usize>,
    },
    /// A pointer has no counterpart on the device.
    Unmapped(Name),
    /// A copy as the program asked for it. Neighbouring ones may reach the GPU as one.
    Copy {
        direction: Direction,
        host: Range<usize>,
        device: u64,
        name: Name,
    },
}

impl DataEvent {
    pub fn topic(&self) -> Topics {
        match self {
            Self::Created(_) | Self::Removed(_) | Self::InPlace { .. } => Topics::MAPPINGS_CHANGED,
            Self::Used { .. } => Topics::MAPPINGS_USED,
            Self::Unmapped(_) => Topics::UNMAPPED_POINTERS,
            Self::Copy { .. } => Topics::COPIES,
        }
    }
}

/// A mapping at one moment.
pub struct MappingState {
    pub name: Name,
    /// The start of the array or structure that `host` is a part of.
    pub base: usize,
    pub host: Range<usize>,
    pub device: u64,
    /// The unused device bytes just before `device`.
    pub padding: u32,
    /// `None` is infinite.
    pub dynamic_count: Option<u64>,
    pub hold_count: u64,
}

#[derive(Clone, Copy)]
pub enum CountChange {
    Incremented,
    Decremented,
    DecrementedToZero,
    /// By `delete`.
    Reset,
    Unchanged,
}

/// The launch of a `target` region's kernel.
pub struct Launch<'a> {
    pub device: u32,
    pub symbol: &'a str,
    /// As LLVM names execution modes.
    pub mode: &'static str,
    pub teams: u128,
    pub threads: u128,
    /// `None` on the host device.
    pub gpu: Option<GpuLaunch>,
}

pub struct GpuLaunch {
    /// Leaves out the launch environment, which the program does not pass.
    pub argument_count: usize,
    pub teams_asked: u128,
    pub threads_asked: u128,
    pub max_threads: u32,
    pub trip_count: u64,
    pub dynamic_lds_bytes: u32,
    pub resources: Resources,
    /// The image has a client of LLVM's RPC.
    pub has_rpc: bool,
}

/// What a kernel takes of a compute unit.
#[derive(Clone, Copy, Default)]
pub struct Resources {
    /// `None` for a kernel without metadata.
    pub registers: Option<Registers>,
    pub lds_bytes: u32,
    /// The waves that fit on a SIMD, and the most that it holds.
    pub occupancy: Option<(u32, u32)>,
}

#[derive(Clone, Copy)]
pub struct Registers {
    pub sgprs: u32,
    pub vgprs: u32,
    pub sgpr_spills: u32,
    pub vgpr_spills: u32,
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    Kernel {
        symbol: &'a str,
        groups: [u32; 3],
        group_size: [u32; 3],
    },
    Copy {
        direction: Direction,
        bytes: usize,
        /// The first and the past-the-end address on the GPU; between GPUs, those of the source.
        addresses: (u64, u64),
        variable: Option<&'a str>,
    },
}

/// The number of groups or threads in three dimensions.
pub fn volume(sizes: [u32; 3]) -> u128 {
    sizes.into_iter().map(u128::from).product()
}
