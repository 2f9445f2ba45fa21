use super::*;

const DEVICE: Limits = Limits {
    wavefront_size: 64,
    compute_units: 100,
    max_group_size: 1024,
    max_group_dimensions: [1024; 3],
    max_grid_dimensions: [u32::MAX; 3],
    lds_bytes: 64 << 10,
    memory_bytes: 1 << 30,
};

fn settings() -> Settings {
    Settings {
        max_teams: None,
        max_threads: None,
        teams_per_compute_unit: 4,
        min_threads_for_short_loops: 32,
        reuse_teams_for_long_loops: true,
        ..Settings::from_environment()
    }
}

fn clauses(teams: u32, thread_limit: u32, trip_count: u64) -> Clauses {
    Clauses {
        teams: [teams, 0, 0],
        thread_limit: [thread_limit, 0, 0],
        trip_count,
        dynamic_lds_bytes: 0,
    }
}

fn geometry(settings: &Settings, mode: ExecutionMode, wave: u32, clauses: Clauses) -> (u32, u32) {
    let grid = GridRules::new(&DEVICE, settings, mode, wave, None, 1024).grid(&clauses);
    (grid.groups[0], grid.group_size[0])
}

#[test]
fn agrees_with_llvm_19() {
    use ExecutionMode::*;
    for (mode, wave, asked, expected) in [
        (Spmd, 64, clauses(0, 0, 1000), (32, 32)),
        (Spmd, 64, clauses(0, 0, 20_000), (313, 64)),
        (Spmd, 64, clauses(0, 0, 60_000), (235, 256)),
        (Spmd, 64, clauses(0, 0, 1_000_000), (400, 256)),
        (Spmd, 64, clauses(0, 64, 1000), (16, 64)),
        (Spmd, 64, clauses(0, 0, 0), (400, 256)),
        (Spmd, 64, clauses(7, 5000, 10), (7, 1024)),
        (Spmd, 64, clauses(i32::MAX as u32, 0, 0), (4_194_303, 256)),
        (Generic, 64, clauses(0, 64, 100), (100, 128)),
        (Generic, 32, clauses(0, 64, 100), (100, 96)),
        (GenericSpmd, 64, clauses(0, 64, 1000), (400, 64)),
        (GenericSpmd, 64, clauses(u32::MAX, 0, 0), (1, 256)),
    ] {
        assert_eq!(
            geometry(&settings(), mode, wave, asked),
            expected,
            "{mode:?} {asked:?}"
        );
    }
}

#[test]
fn a_trip_count_past_32_bits_is_not_truncated() {
    let settings = Settings {
        reuse_teams_for_long_loops: false,
        ..settings()
    };
    let asked = clauses(0, 0, 1 << 40);
    assert_eq!(
        geometry(&settings, ExecutionMode::Spmd, 64, asked),
        (4_194_303, 256)
    );
}

#[test]
fn the_environment_caps_clauses_but_not_bare_kernels() {
    let settings = Settings {
        max_teams: Some(3),
        max_threads: Some(10),
        ..settings()
    };
    let asked = clauses(50, 2000, 0);
    assert_eq!(geometry(&settings, ExecutionMode::Spmd, 64, asked), (3, 10));
    assert_eq!(
        geometry(&settings, ExecutionMode::Generic, 64, asked),
        (3, 74)
    );
    assert_eq!(
        geometry(&settings, ExecutionMode::Bare, 64, asked),
        (50, 2000)
    );
}

#[test]
fn any_clauses_give_a_grid_that_the_device_takes() {
    let (mut random, defaults) = (fastrand::Rng::with_seed(1), settings());
    for _ in 0..100_000 {
        let mut any = |bits: u32| {
            random
                .u64(..)
                .checked_shr(64 - random.u32(0..=bits))
                .unwrap_or(0)
        };
        let asked = clauses(any(32) as u32, any(32) as u32, any(64));
        let settings = Settings {
            reuse_teams_for_long_loops: any(2) > 0,
            ..defaults
        };
        let kernel_max = any(10) as u32 + 1;
        let mode = [
            ExecutionMode::Generic,
            ExecutionMode::Spmd,
            ExecutionMode::GenericSpmd,
        ][random.usize(..3)];
        let grid = GridRules::new(&DEVICE, &settings, mode, 64, None, kernel_max).grid(&asked);
        let (teams, threads) = (grid.groups[0], grid.group_size[0]);
        assert!(
            teams >= 1 && (1..=kernel_max).contains(&threads),
            "{asked:?}"
        );
        assert!(
            u64::from(teams) * u64::from(threads) <= 1 << 30,
            "{asked:?}"
        );
        assert!(asked.teams[0] == 0 || teams <= asked.teams[0], "{asked:?}");
        assert!(
            asked.thread_limit[0] == 0
                || mode == ExecutionMode::Generic
                || threads <= asked.thread_limit[0]
        );
    }
}

#[test]
fn a_kernel_without_a_loop_gets_a_thread_for_each_iteration() {
    let capped = Settings {
        max_teams: Some(2),
        ..settings()
    };
    let grid = |asked| geometry(&capped, ExecutionMode::NoLoop, 64, asked);
    assert_eq!(grid(clauses(0, 0, 1_000_001)), (3907, 256));
    assert_eq!(grid(clauses(3, 100, 1001)), (11, 100));
    assert_eq!(grid(clauses(0, 0, 0)), (1, 32));
}
