//! The lines of `LIBOMPTARGET_INFO` and `LIBOMPTARGET_KERNEL_TRACE`, in the formats of LLVM 19.

use std::fmt::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{
    CountChange, DataEvent, Direction, Directive, Event, GpuLaunch, Launch, ListItem, MappingState,
    Observer, Topics,
};
use crate::log::print_line;
use crate::settings;
use crate::source::Location;

static BITS: AtomicU32 = AtomicU32::new(0);

/// The bits of `LIBOMPTARGET_INFO`.
pub fn info_bits() -> u32 {
    super::start();
    BITS.load(Ordering::Relaxed)
}

pub fn set_info_bits(bits: u32) {
    super::start();
    BITS.store(bits, Ordering::Relaxed);
    super::update_wanted();
}

pub(super) struct Lines {
    kernel_trace: bool,
}

impl Lines {
    pub fn from_environment() -> Self {
        let bits = settings::bit_mask("LIBOMPTARGET_INFO");
        BITS.store(bits.unwrap_or(0), Ordering::Relaxed);
        Self {
            kernel_trace: settings::level_or_flag("LIBOMPTARGET_KERNEL_TRACE").unwrap_or(false),
        }
    }
}

impl Observer for Lines {
    fn topics(&self) -> Topics {
        let asked = BITS.load(Ordering::Relaxed) & (Topics::TIMES.0 - 1);
        Topics(
            asked
                | if self.kernel_trace {
                    Topics::LAUNCHES.0
                } else {
                    0
                },
        )
    }

    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Construct {
                device,
                directive,
                nowait,
                location,
                items,
            } => {
                let mut text = format!(
                    "{}{} at {} with {} arguments:",
                    prefix(device),
                    heading(directive, nowait),
                    location.position(),
                    items.len()
                );
                for item in items {
                    let _ = write!(text, "\n{}{}", prefix(device), item_line(item));
                }
                print_line(text);
            }
            Event::Data { device, event } => print_line(prefix(device) + &data_line(event)),
            Event::Table {
                device,
                location,
                mappings,
            } => print_line(table_text(device, location, mappings)),
            Event::Launch(launch) => print_launch(launch),
            Event::Progress { .. }
            | Event::Variables { .. }
            | Event::KernelLoaded { .. }
            | Event::HostWork { .. }
            | Event::Device { .. }
            | Event::Operation { .. }
            | Event::Transfer { .. }
            | Event::MapList(_)
            | Event::GpuWork { .. } => {}
        }
    }
}

fn prefix(device: u32) -> String {
    format!("omptarget device {device} info: ")
}

fn heading(directive: Directive, nowait: bool) -> String {
    let (action, function) = match directive {
        Directive::Target => return "Entering OpenMP kernel".to_owned(),
        // So LLVM spells it.
        Directive::EnterData => ("Entering OpenMP data region", "being"),
        Directive::ExitData => ("Exiting OpenMP data region", "end"),
        Directive::Update => ("Updating data within the OpenMP data region", "update"),
    };
    let nowait = if nowait { "_nowait" } else { "" };
    format!("{action} with {function}{nowait}_mapper")
}

fn item_line(item: &ListItem) -> String {
    let implicit = if item.is_implicit { "(implicit)" } else { "" };
    format!(
        "{}({})[{}] {implicit}",
        item.treatment, item.name, item.size
    )
}

fn dynamic_count(mapping: &MappingState) -> String {
    mapping
        .dynamic_count
        .map_or_else(|| "INF".to_owned(), |count| count.to_string())
}

fn data_line(event: &DataEvent) -> String {
    match event {
        DataEvent::Created(mapping) => format!(
            "Creating new map entry with HstPtrBase={:#018x}, HstPtrBegin={:#018x}, TgtAllocBegin={:#018x}, \
             TgtPtrBegin={:#018x}, Size={}, DynRefCount={}, HoldRefCount={}, Name={}",
            mapping.base,
            mapping.host.start,
            mapping.device - u64::from(mapping.padding),
            mapping.device,
            mapping.host.len(),
            dynamic_count(mapping),
            mapping.hold_count,
            mapping.name
        ),
        DataEvent::Removed(mapping) => format!(
            "Removing map entry with HstPtrBegin={:#018x}, TgtPtrBegin={:#018x}, Size={}, Name={}",
            mapping.host.start,
            mapping.device,
            mapping.host.len(),
            mapping.name
        ),
        DataEvent::Used {
            mapping,
            host,
            change,
            is_hold,
            entering,
        } => {
            let change = match change {
                CountChange::Incremented => " (incremented)",
                CountChange::Decremented => " (decremented)",
                CountChange::DecrementedToZero => " (decremented, delayed deletion)",
                CountChange::Reset => " (reset, delayed deletion)",
                CountChange::Unchanged => " (update suppressed)",
            };
            let (dynamic, hold) = if *is_hold { ("", change) } else { (change, "") };
            let is_implicit = entering.is_some_and(|(_, is_implicit)| is_implicit);
            let offset = host.start.wrapping_sub(mapping.host.start);
            format!(
                "Mapping exists{} with HstPtrBegin={:#018x}, TgtPtrBegin={:#018x}, Size={}, \
                 DynRefCount={}{dynamic}, HoldRefCount={}{hold}{}",
                if is_implicit { " (implicit)" } else { "" },
                host.start,
                mapping.device.wrapping_add(offset as u64),
                host.len(),
                dynamic_count(mapping),
                mapping.hold_count,
                entering.map_or_else(String::new, |(name, _)| format!(", Name={name}"))
            )
        }
        DataEvent::InPlace { host } => format!(
            "Return HstPtrBegin {:#018x} Size={} for unified shared memory",
            host.start,
            host.len()
        ),
        DataEvent::Unmapped(name) => {
            format!("variable {name} does not have a valid device counterpart")
        }
        DataEvent::Copy {
            direction,
            host,
            device,
            name,
        } => {
            let (size, host) = (host.len(), host.start);
            let ends = if *direction == Direction::ToHost {
                format!("device to host, TgtPtr={device:#018x}, HstPtr={host:#018x}")
            } else {
                format!("host to device, HstPtr={host:#018x}, TgtPtr={device:#018x}")
            };
            format!("Copying data from {ends}, Size={size}, Name={name}")
        }
    }
}

/// A device's whole table, without a newline at the end.
pub fn table_text(device: u32, location: Location, mappings: &[MappingState]) -> String {
    let prefix = prefix(device);
    if mappings.is_empty() {
        return format!("{prefix}OpenMP Host-Device pointer mappings table empty");
    }
    let mut text = format!(
        "{prefix}OpenMP Host-Device pointer mappings after block at {}:\n\
         {prefix}Host Ptr           Target Ptr         Size (B) DynRefCount HoldRefCount Declaration",
        location.position()
    );
    for mapping in mappings {
        let (name, position) = mapping.name.parse();
        let _ = write!(
            text,
            "\n{prefix}{:#018x} {:#018x} {:<8} {:<11} {:<12} {name} at {position}",
            mapping.host.start,
            mapping.device,
            mapping.host.len(),
            dynamic_count(mapping),
            mapping.hold_count
        );
    }
    text
}

fn print_launch(launch: &Launch<'_>) {
    let Launch {
        device,
        symbol,
        mode,
        teams,
        threads,
        gpu,
    } = launch;
    let details = gpu.as_ref().map(|gpu| launch_details(launch, gpu));
    if Topics(BITS.load(Ordering::Relaxed)).has(Topics::LAUNCHES) {
        print_line(format_args!(
            "\"PluginInterface\" device {device} info: Launching kernel {symbol} with {teams} blocks and {threads} threads in {mode} mode{}",
            details.map_or_else(String::new, |details| format!(
                "\nAMDGPU device {device} info: {details}"
            ))
        ));
    } else if let Some(details) = details {
        print_line(format_args!("DEVID:{device:2} {details}"));
    }
}

fn launch_details(launch: &Launch<'_>, gpu: &GpuLaunch) -> String {
    let [sgprs, vgprs, sgpr_spills, vgpr_spills] = match gpu.resources.registers {
        Some(r) => [r.sgprs, r.vgprs, r.sgpr_spills, r.vgpr_spills].map(|count| count.to_string()),
        None => ["unknown"; 4].map(str::to_owned),
    };
    format!(
        "SGN:{} ConstWGSize:{} args:{} teamsXthrds:({:4}X{:4}) reqd:({:4}X{:4}) lds_usage:{}B \
         sgpr_count:{sgprs} vgpr_count:{vgprs} sgpr_spill_count:{sgpr_spills} \
         vgpr_spill_count:{vgpr_spills} tripcount:{} rpc:{} n:{}",
        launch.mode,
        gpu.max_threads,
        gpu.argument_count,
        launch.teams,
        launch.threads,
        gpu.teams_asked,
        gpu.threads_asked,
        u64::from(gpu.resources.lds_bytes) + u64::from(gpu.dynamic_lds_bytes),
        gpu.trip_count,
        u8::from(gpu.has_rpc),
        launch.symbol,
    )
}
