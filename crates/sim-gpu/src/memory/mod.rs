//! The GPUs' address space, what lies behind its addresses, and who may access that.

mod cpu_guard;
mod denial;
mod mapping;
mod process;
mod racy;
mod space;
mod span;
mod view;

pub use cpu_guard::CpuGuard;
pub use denial::{Denial, DenialKind};
pub use mapping::{Description, Lease, Mapping, State};
pub use process::{
    HUGE_PAGE, Reservation, Run, discard, is_mapped, loaded_files, prefer_huge_pages, reserve,
    run_at,
};
pub use space::AddressSpace;
pub use span::Span;
pub use view::View;

use crate::{Agent, FrontEnd};

pub const PAGE: u64 = 4096;

/// Where in a page to put the host bytes of the `number`th allocation of device memory. Large arrays
/// that all began at the same offset would fight over the CPU's cache sets.
pub fn stagger(number: u64, size: u64) -> usize {
    if size >= 64 << 10 {
        number as usize % 13 * 256
    } else {
        0
    }
}

/// The process's ordinary memory around `address`, as far as `agent` may use it.
pub(crate) fn ordinary_memory(front: &impl FrontEnd, agent: &Agent, address: u64) -> Option<Run> {
    let shared = front.shared_range(agent, address)?;
    let run = run_at(address)?;
    Some(Run {
        range: run.range.start.max(shared.start)..run.range.end.min(shared.end),
        ..run
    })
}
