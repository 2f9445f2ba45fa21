//! The OpenMP layer's settings, which docs/plugin.md describes.

use std::sync::LazyLock;

use crate::settings::{flag, number, positive, size};

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub max_teams: Option<u32>,
    pub max_threads: Option<u32>,
    pub teams_per_compute_unit: u32,
    pub min_threads_for_short_loops: u32,
    pub reuse_teams_for_long_loops: bool,
    pub dynamic_lds_bytes: u32,
    pub heap_bytes: Option<usize>,
    pub device_debug_kind: u32,
}

impl Settings {
    pub fn get() -> &'static Self {
        static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_environment);
        &SETTINGS
    }

    pub fn from_environment() -> Self {
        // As in LLVM, 0 leaves these two unset.
        let cap = |name| number::<u32>(name).filter(|&cap| cap > 0);
        Self {
            max_teams: cap("OMP_NUM_TEAMS"),
            max_threads: cap("OMP_TEAMS_THREAD_LIMIT"),
            teams_per_compute_unit: positive("LIBOMPTARGET_AMDGPU_TEAMS_PER_CU").unwrap_or(4),
            min_threads_for_short_loops: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT")
                .unwrap_or(32),
            reuse_teams_for_long_loops: flag("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT")
                .unwrap_or(true),
            dynamic_lds_bytes: size("LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0),
            heap_bytes: size("LIBOMPTARGET_HEAP_SIZE"),
            device_debug_kind: number("LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
        }
    }
}
