//! The lines that `LIBOMPTARGET_INFO` and `LIBOMPTARGET_KERNEL_TRACE` print for a launch.

use super::{Clauses, TargetKernel};
use crate::{Grid, log, settings};

const INFO_LAUNCHES: u32 = 0x10;

/// `argument_count` leaves out the launch-environment pointer, which the program does not pass.
#[inline]
pub(crate) fn report_launch(
    kernel: &TargetKernel,
    argument_count: usize,
    clauses: &Clauses,
    grid: &Grid,
) {
    let info = settings::info_bits() & INFO_LAUNCHES != 0;
    if info || settings::Settings::get().kernel_trace {
        print(kernel, argument_count, clauses, grid, info);
    }
}

#[cold]
fn print(kernel: &TargetKernel, argument_count: usize, clauses: &Clauses, grid: &Grid, info: bool) {
    let (device, name, mode) = (
        kernel.device_number,
        kernel.name(),
        kernel.execution_mode().name(),
    );
    let total = |sizes: [u32; 3]| sizes.into_iter().map(u128::from).product::<u128>();
    let (teams, threads) = (total(grid.groups), total(grid.group_size));
    // The compiler's -1, for no `teams` construct, is a request for one team.
    let asked = |sizes: [u32; 3], all_ones: u32| {
        let first = if sizes[0] == u32::MAX {
            all_ones
        } else {
            sizes[0]
        };
        total([first, sizes[1].max(1), sizes[2].max(1)])
    };
    let [sgprs, vgprs, sgpr_spills, vgpr_spills] = match &kernel.info().metadata {
        Some(m) => [
            m.sgpr_count,
            m.vgpr_count,
            m.sgpr_spill_count,
            m.vgpr_spill_count,
        ]
        .map(|count| count.to_string()),
        None => ["unknown"; 4].map(str::to_owned),
    };
    // No launch uses RPC: an image that needs it is refused when it is loaded.
    let details = format!(
        "SGN:{mode} ConstWGSize:{} args:{argument_count} teamsXthrds:({teams:4}X{threads:4}) reqd:({:4}X{:4}) \
         lds_usage:{}B sgpr_count:{sgprs} vgpr_count:{vgprs} sgpr_spill_count:{sgpr_spills} \
         vgpr_spill_count:{vgpr_spills} tripcount:{} rpc:0 n:{name}",
        kernel.max_group_size(),
        asked(clauses.teams, 1),
        asked(clauses.thread_limit, 0),
        u64::from(kernel.info().group_segment_size) + u64::from(grid.dynamic_lds_bytes),
        clauses.trip_count,
    );
    if info {
        log::print_line(format_args!(
            "\"PluginInterface\" device {device} info: Launching kernel {name} with {teams} blocks and {threads} threads in {mode} mode\n\
             AMDGPU device {device} info: {details}"
        ));
    } else {
        log::print_line(format_args!("DEVID:{device:2} {details}"));
    }
}
