//! Once warm, a region through the plugin ABI allocates nothing, on the heap or in HSA.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_char;

use crate::support::*;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: all is left to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Async = [usize; 7];

unsafe extern "C" {
    fn __tgt_rtl_load_binary(device: i32, image: &[usize; 4], binary: &mut usize) -> i32;
    fn __tgt_rtl_get_function(binary: usize, name: *const c_char, kernel: &mut usize) -> i32;
    fn __tgt_rtl_data_alloc(device: i32, size: i64, host: usize, kind: i32) -> u64;
    fn __tgt_rtl_data_delete(device: i32, address: u64, kind: i32) -> i32;
    fn __tgt_rtl_data_submit_async(
        device: i32,
        to: u64,
        from: *const u32,
        size: i64,
        info: &mut Async,
    ) -> i32;
    fn __tgt_rtl_data_retrieve_async(
        device: i32,
        to: *mut u32,
        from: u64,
        size: i64,
        info: &mut Async,
    ) -> i32;
    fn __tgt_rtl_launch_kernel(
        device: i32,
        kernel: usize,
        pointers: &u64,
        offsets: &i64,
        arguments: &[u64; 13],
        info: &mut Async,
    ) -> i32;
    fn __tgt_rtl_synchronize(device: i32, info: &mut Async) -> i32;
    fn __tgt_rtl_create_event(device: i32, event: &mut usize) -> i32;
    fn __tgt_rtl_record_event(device: i32, event: usize, info: &mut Async) -> i32;
    fn __tgt_rtl_wait_event(device: i32, event: usize, info: &mut Async) -> i32;
    fn __tgt_rtl_destroy_event(device: i32, event: usize) -> i32;
}

/// The calls that libomptarget makes for a reduction into one mapped variable.
fn region(kernel: usize) {
    let (mut info, mut event, mut value) = (Async::default(), 0, 0u32);
    let mut arguments = [0; 13];
    // Version 2 with one argument, and one team.
    (arguments[0], arguments[9]) = (2 | 1 << 32, 1);
    // SAFETY: this follows the ABI, and `value` lives until the wait.
    let statuses = unsafe {
        let address = __tgt_rtl_data_alloc(0, 4, 0, 3);
        [
            __tgt_rtl_data_submit_async(0, address, &value, 4, &mut info),
            __tgt_rtl_create_event(0, &mut event),
            __tgt_rtl_record_event(0, event, &mut info),
            __tgt_rtl_launch_kernel(0, kernel, &address, &0, &arguments, &mut info),
            __tgt_rtl_wait_event(0, event, &mut info),
            __tgt_rtl_data_retrieve_async(0, &raw mut value, address, 4, &mut info),
            __tgt_rtl_record_event(0, event, &mut info),
            __tgt_rtl_synchronize(0, &mut info),
            __tgt_rtl_destroy_event(0, event),
            __tgt_rtl_data_delete(0, address, 3),
        ]
    };
    assert_eq!((statuses, value, info[0]), ([0; 10], 1, 0));
}

#[test]
fn a_warm_region_allocates_nothing() {
    isolated(&[("OMPRTL_LIBOMPTARGET_VERSION", "18")], || {
        let image = compile("kernels.c", &[]);
        let bounds = image.as_ptr_range();
        let (mut binary, mut kernel) = (0, 0);
        // SAFETY: the image has no entries, and the name is a C string.
        unsafe {
            assert_eq!(
                __tgt_rtl_load_binary(
                    0,
                    &[bounds.start.addr(), bounds.end.addr(), 0, 0],
                    &mut binary
                ),
                0
            );
            assert_eq!(
                __tgt_rtl_get_function(binary, c"reducing".as_ptr(), &mut kernel),
                0
            );
        }
        assert_eq!(
            counter("hsa_queue_create") + counter("hsa_executable_get_symbol_by_name"),
            0
        );
        region(kernel);

        // Every function but those that only send work or look at its progress.
        let other_calls = || {
            let cheap = [
                "hsa_signal_silent_store_relaxed",
                "hsa_signal_store_screlease",
                "hsa_signal_load_scacquire",
                "hsa_signal_wait_scacquire",
                "hsa_queue_add_write_index_relaxed",
                "hsa_queue_load_read_index_scacquire",
                "hsa_amd_memory_async_copy",
            ];
            counter("hsa_calls") - cheap.map(counter).iter().sum::<u64>()
        };
        let before = [
            other_calls(),
            counter("copies") + 2000,
            counter("dispatches") + 1000,
        ];
        let allocations = ALLOCATIONS.get();
        (0..1000).for_each(|_| region(kernel));
        assert_eq!(ALLOCATIONS.get(), allocations);
        assert_eq!(
            [other_calls(), counter("copies"), counter("dispatches")],
            before
        );
    });
}

/// Where packets retire at once, no wait times out and is repeated.
#[test]
fn a_region_waits_once_whatever_its_size() {
    isolated(&[("OMPRTL_SIM_MODE", "instant")], || {
        let (mut stream, step) = (
            device(0).stream().unwrap(),
            kernels(0).kernel("step").unwrap(),
        );
        for words in [1, 1 << 20] {
            let (address, mut host) = (upload(&mut stream, &vec![0; words]), vec![0u32; words]);
            stream.synchronize().unwrap();
            let waits = counter("hsa_signal_wait_scacquire");
            // SAFETY: `host` lives until the wait.
            unsafe {
                stream
                    .copy_to_device(address, host.as_ptr().cast(), 4 * words)
                    .unwrap();
                launch(&mut stream, &step, &[address, 0], line(1, 1)).unwrap();
                stream
                    .copy_to_host(host.as_mut_ptr().cast(), address, 4 * words)
                    .unwrap();
            }
            stream.synchronize().unwrap();
            assert_eq!(counter("hsa_signal_wait_scacquire"), waits + 1);
        }
        assert_eq!(
            (
                counter("hsa_amd_memory_lock_to_pool"),
                counter("live_locks")
            ),
            (1, 0)
        );
    });
}

/// Without the pages of files, which grow as code is first run.
fn resident_pages() -> u64 {
    let statistics = std::fs::read_to_string("/proc/self/statm").unwrap();
    let field = |index| -> u64 { statistics.split(' ').nth(index).unwrap().parse().unwrap() };
    field(1) - field(2)
}

/// `OMPRTL_SOAK_LAUNCHES=10000000` makes this the full soak.
#[test]
fn memory_stays_flat_over_many_launches() {
    isolated(&[("OMPRTL_SIM_MODE", "instant")], || {
        let launches =
            std::env::var("OMPRTL_SOAK_LAUNCHES").map_or(100_000, |count| count.parse().unwrap());
        let (step, event) = (
            kernels(0).kernel("step").unwrap(),
            omprtl_amdgpu::Event::default(),
        );
        let run = |launches: u64| {
            for _ in 0..launches / 500 {
                let mut stream = device(0).stream().unwrap();
                let value = upload(&mut stream, &[0]);
                for _ in 0..500 {
                    launch(&mut stream, &step, &[value, 0], line(1, 1)).unwrap();
                    stream.record(&event);
                }
                download(&mut stream, value, 1);
                device(0).free(value).unwrap();
            }
            (
                resident_pages(),
                counter("live_signals"),
                counter("live_allocations"),
            )
        };
        let (before, after) = (run(5000), run(launches));
        assert_eq!(counter("dispatches"), 5000 + launches);
        assert!(
            after.0 <= before.0 + 16 && (after.1, after.2) == (before.1, before.2),
            "{before:?} {after:?}"
        );
    });
}
