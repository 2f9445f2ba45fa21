//! The lines of `LIBOMPTARGET_INFO`, in the formats of LLVM 19.

use std::fmt::{self, Write};

use omprtl_amdgpu::events::info_bits;
use omprtl_amdgpu::log::print_line;

use crate::abi::{Item, MapList, MapType};
use crate::mapping::{Mapping, Table};
use crate::source::{Location, Name};

pub const ARGUMENTS: u32 = 0x1;
pub const MAPPING_EXISTS: u32 = 0x2;
pub const TABLE: u32 = 0x4;
pub const MAPPING_CHANGED: u32 = 0x8;
pub const LAUNCH: u32 = 0x10;
pub const TRANSFER: u32 = 0x20;
pub const EMPTY_MAPPING: u32 = 0x40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// What happened to a reference count.
#[derive(Clone, Copy)]
pub enum Change {
    Incremented,
    Decremented,
    DecrementedToZero,
    Reset,
    Suppressed,
}

/// The bits in force for one construct on one device.
#[derive(Clone, Copy)]
pub struct Info {
    bits: u32,
    device: u32,
}

impl Info {
    #[inline]
    pub fn new(device: u32) -> Self {
        Self {
            bits: info_bits(),
            device,
        }
    }

    #[inline]
    pub fn wants(self, bit: u32) -> bool {
        self.bits & bit != 0
    }

    pub fn device(self) -> u32 {
        self.device
    }

    fn print(self, line: fmt::Arguments<'_>) {
        print_line(format_args!(
            "omptarget device {} info: {line}",
            self.device
        ));
    }

    #[cold]
    pub fn arguments(self, heading: &str, location: Location, list: &MapList) {
        self.print(format_args!(
            "{heading} at {} with {} arguments:",
            location.position(),
            list.len()
        ));
        for Item {
            kind, name, size, ..
        } in list.items()
        {
            let clause = match () {
                _ if kind.all(MapType::TO | MapType::FROM) => "tofrom",
                _ if kind.any(MapType::TO) => "to",
                _ if kind.any(MapType::FROM) => "from",
                _ if kind.any(MapType::PRIVATE) => "private",
                _ if kind.any(MapType::LITERAL) => "firstprivate",
                _ if kind.any(MapType::ATTACH) => "attach",
                _ if size != 0 => "alloc",
                _ => "use_address",
            };
            let implicit = if kind.any(MapType::IMPLICIT) {
                "(implicit)"
            } else {
                ""
            };
            self.print(format_args!("{clause}({name})[{size}] {implicit}"));
        }
    }

    /// The line for an item that a construct enters.
    #[cold]
    pub fn exists_on_entry(self, mapping: &Mapping, item: Item, change: Change) {
        let implicit = if item.kind.any(MapType::IMPLICIT) {
            " (implicit)"
        } else {
            ""
        };
        let state = state(mapping, item, change);
        self.print(format_args!(
            "Mapping exists{implicit} with {state}, Name={}",
            item.name
        ));
    }

    #[cold]
    pub fn exists(self, mapping: &Mapping, item: Item, change: Change) {
        self.print(format_args!(
            "Mapping exists with {}",
            state(mapping, item, change)
        ));
    }

    #[cold]
    pub fn created(self, mapping: &Mapping) {
        self.print(format_args!(
            "Creating new map entry with HstPtrBase={:#018x}, HstPtrBegin={:#018x}, TgtAllocBegin={:#018x}, \
             TgtPtrBegin={:#018x}, Size={}, DynRefCount={}, HoldRefCount={}, Name={}",
            mapping.base,
            mapping.begin,
            mapping.device - u64::from(mapping.padding),
            mapping.device,
            mapping.size(),
            mapping.dynamic,
            mapping.hold,
            mapping.name
        ));
    }

    #[cold]
    pub fn removed(self, mapping: &Mapping) {
        self.print(format_args!(
            "Removing map entry with HstPtrBegin={:#018x}, TgtPtrBegin={:#018x}, Size={}, Name={}",
            mapping.begin,
            mapping.device,
            mapping.size(),
            mapping.name
        ));
    }

    #[cold]
    pub fn unified(self, item: Item) {
        let Item { begin, size, .. } = item;
        self.print(format_args!(
            "Return HstPtrBegin {begin:#018x} Size={size} for unified shared memory"
        ));
    }

    #[cold]
    pub fn no_counterpart(self, name: Name) {
        self.print(format_args!(
            "variable {name} does not have a valid device counterpart"
        ));
    }

    #[cold]
    pub fn copy(self, direction: Direction, host: usize, device: u64, size: usize, name: Name) {
        let ends = match direction {
            Direction::ToDevice => {
                format!("host to device, HstPtr={host:#018x}, TgtPtr={device:#018x}")
            }
            Direction::ToHost => {
                format!("device to host, TgtPtr={device:#018x}, HstPtr={host:#018x}")
            }
        };
        self.print(format_args!(
            "Copying data from {ends}, Size={size}, Name={name}"
        ));
    }

    /// The whole table, without a newline at the end.
    #[cold]
    pub fn table(self, table: &Table, location: Location) -> String {
        let prefix = format!("omptarget device {} info: ", self.device);
        if table.mappings().next().is_none() {
            return format!("{prefix}OpenMP Host-Device pointer mappings table empty");
        }
        let mut text = format!(
            "{prefix}OpenMP Host-Device pointer mappings after block at {}:\n\
             {prefix}Host Ptr           Target Ptr         Size (B) DynRefCount HoldRefCount Declaration",
            location.position()
        );
        for mapping in table.mappings() {
            let Mapping {
                begin,
                device,
                dynamic,
                hold,
                ..
            } = mapping;
            let ((name, position), size) = (mapping.name.parse(), mapping.size());
            let _ = write!(
                text,
                "\n{prefix}{begin:#018x} {device:#018x} {size:<8} {dynamic:<11} {hold:<12} {name} at {position}"
            );
        }
        text
    }
}

fn state(mapping: &Mapping, item: Item, change: Change) -> String {
    let change = match change {
        Change::Incremented => " (incremented)",
        Change::Decremented => " (decremented)",
        Change::DecrementedToZero => " (decremented, delayed deletion)",
        Change::Reset => " (reset, delayed deletion)",
        Change::Suppressed => " (update suppressed)",
    };
    let (dynamic, hold) = if item.kind.any(MapType::HOLD) {
        ("", change)
    } else {
        (change, "")
    };
    format!(
        "HstPtrBegin={:#018x}, TgtPtrBegin={:#018x}, Size={}, DynRefCount={}{dynamic}, HoldRefCount={}{hold}",
        item.begin,
        mapping.translate(item.begin),
        item.size,
        mapping.dynamic,
        mapping.hold
    )
}
