//! From OpenMP's clauses to teams and threads, as LLVM 19 chooses them.

use super::settings::Settings;
use crate::gpu::device::Limits;
use crate::image::abi::{Clauses, ExecutionMode};
use crate::{Grid, grid_values};

/// A distributed loop steps an `int` by the number of all threads. If that overflowed, the loop
/// would run iterations that it does not have.
const MAX_LOOP_STRIDE: u32 = 1 << 30;

/// All that decides one kernel's geometry, besides the clauses.
#[derive(Clone, Copy, Debug)]
pub(super) struct GridRules {
    mode: ExecutionMode,
    wavefront_size: u32,
    default_threads: u32,
    max_threads: u32,
    min_threads_for_short_loops: u32,
    default_teams: u32,
    max_teams: u32,
    reuse_teams: bool,
    dynamic_lds_bytes: u32,
}

impl GridRules {
    pub fn new(
        device: &Limits,
        settings: &Settings,
        mode: ExecutionMode,
        wavefront_size: u32,
        kernel_min_threads: Option<u32>,
        kernel_max_threads: u32,
    ) -> Self {
        let values = grid_values::amdgpu(wavefront_size);
        let device_max_threads = device.max_group_dimensions[0]
            .min(values.max_wg_size)
            .max(1);
        // The main thread of generic mode has a wave to itself, which no thread limit counts.
        let main_wave = if mode == ExecutionMode::Generic {
            wavefront_size
        } else {
            0
        };
        let user_max_threads = settings
            .max_threads
            .map_or(u32::MAX, |limit| limit.saturating_add(main_wave));
        let max_threads = device_max_threads
            .min(kernel_max_threads)
            .min(user_max_threads)
            .max(1);
        let default_teams = match device.compute_units {
            0 => values.default_num_teams,
            units => units.saturating_mul(settings.teams_per_compute_unit),
        };
        Self {
            mode,
            wavefront_size,
            default_threads: values
                .default_wg_size
                .max(kernel_min_threads.unwrap_or(0))
                .min(max_threads),
            max_threads,
            min_threads_for_short_loops: settings.min_threads_for_short_loops,
            default_teams,
            max_teams: (device.max_grid_dimensions[0] / device_max_threads)
                .min(settings.max_teams.unwrap_or(u32::MAX))
                .max(1),
            reuse_teams: settings.reuse_teams_for_long_loops,
            dynamic_lds_bytes: settings.dynamic_lds_bytes,
        }
    }

    /// Whether the kernel shares out its work among any number of teams and threads.
    #[inline(always)]
    pub fn has_loop(&self) -> bool {
        !matches!(self.mode, ExecutionMode::NoLoop | ExecutionMode::Bare)
    }

    #[inline(always)]
    pub fn grid(&self, clauses: &Clauses) -> Grid {
        let teams_asked = if clauses.teams[0] == u32::MAX {
            1
        } else {
            clauses.teams[0]
        };
        let threads_asked = if clauses.thread_limit[0] == u32::MAX {
            0
        } else {
            clauses.thread_limit[0]
        };
        if self.mode == ExecutionMode::NoLoop {
            return self.grid_for_every_iteration(clauses, threads_asked);
        }
        // A bare kernel has no loop that would take up the work of teams or threads cut off.
        let bare = self.mode == ExecutionMode::Bare;
        let mut threads = match (threads_asked, self.mode) {
            (0, _) => self.default_threads,
            (_, ExecutionMode::Bare) => threads_asked,
            (_, ExecutionMode::Generic) => threads_asked
                .saturating_add(self.wavefront_size)
                .min(self.max_threads),
            _ => threads_asked.min(self.max_threads),
        };
        let mut teams = match (teams_asked, clauses.trip_count) {
            (0, 0) => self.default_teams.min(self.max_teams),
            (0, trips) => {
                let spmd = bare || self.mode == ExecutionMode::Spmd;
                if spmd && threads_asked == 0 {
                    threads = self.threads_for_loop(trips, threads);
                }
                let useful = if spmd {
                    trips.div_ceil(threads.into())
                } else {
                    trips
                };
                let cap = if self.reuse_teams {
                    self.default_teams
                } else {
                    u32::MAX
                };
                useful.min(cap.min(self.max_teams).into()) as u32
            }
            _ if bare => teams_asked,
            _ => teams_asked.min(self.max_teams),
        };
        if !bare && u64::from(teams) * u64::from(threads) > MAX_LOOP_STRIDE.into() {
            teams = MAX_LOOP_STRIDE / threads;
        }
        let mut grid = Grid {
            dimensions: 1,
            groups: [teams, 1, 1],
            group_size: [threads, 1, 1],
            dynamic_lds_bytes: clauses.dynamic_lds_bytes.max(self.dynamic_lds_bytes),
        };
        if bare {
            for axis in 1..3 {
                grid.groups[axis] = clauses.teams[axis].max(1);
                grid.group_size[axis] = clauses.thread_limit[axis].max(1);
                if grid.groups[axis] > 1 || grid.group_size[axis] > 1 {
                    grid.dimensions = axis as u16 + 1;
                }
            }
        }
        grid
    }

    /// Each thread runs one iteration, so no cap on teams applies: fewer would skip iterations. A
    /// loop that is longer than the largest grid fails at the launch.
    fn grid_for_every_iteration(&self, clauses: &Clauses, threads_asked: u32) -> Grid {
        let threads = match threads_asked {
            0 => self.threads_for_loop(clauses.trip_count, self.default_threads),
            _ => threads_asked.min(self.max_threads),
        };
        let teams = clauses
            .trip_count
            .div_ceil(threads.into())
            .clamp(1, u32::MAX.into());
        Grid {
            dimensions: 1,
            groups: [teams as u32, 1, 1],
            group_size: [threads, 1, 1],
            dynamic_lds_bytes: clauses.dynamic_lds_bytes.max(self.dynamic_lds_bytes),
        }
    }

    /// A short loop gets smaller teams, so that it still spreads over the compute units.
    #[inline]
    fn threads_for_loop(&self, trips: u64, threads: u32) -> u32 {
        let teams = u64::from(self.default_teams);
        let fewest = self.min_threads_for_short_loops.min(threads);
        if trips >= teams * u64::from(threads) {
            threads
        } else if trips >= teams * u64::from(fewest) {
            threads.min(trips.div_ceil(teams).next_power_of_two() as u32)
        } else {
            fewest
        }
    }
}

#[cfg(test)]
mod tests;
