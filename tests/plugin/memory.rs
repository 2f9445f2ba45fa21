//! Allocation, pinning, fills and copies between GPUs.

use omprtl_amdgpu::{ErrorKind, MemoryKind};

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn random_allocations_never_overlap_and_the_cache_is_bounded() {
    isolated(&[("OMPRTL_SIM_MEMORY", "256M")], || {
        let (device, mut random) = (device(0), fastrand::Rng::with_seed(3));
        let mut live = std::collections::BTreeMap::new();
        for _ in 0..5000 {
            if live.len() < 100 && random.u8(..3) > 0 {
                let size = random.usize(1..MIB) >> random.u32(..20) | 1;
                let address = device.allocate(size, MemoryKind::Device).unwrap();
                let before_end = live.range(..address + size as u64).next_back();
                assert!(address % 256 == 0 && before_end.is_none_or(|(_, &end)| end <= address));
                live.insert(address, address + size as u64);
            } else if let Some(&address) = random.choice(live.keys()) {
                live.remove(&address);
                device.free(address).unwrap();
                assert_eq!(
                    device.free(address).unwrap_err().kind(),
                    ErrorKind::InvalidArgument
                );
            }
        }
        live.into_keys()
            .for_each(|address| device.free(address).unwrap());
        let blocks: Vec<_> = (0..100)
            .map(|_| device.allocate(MIB, MemoryKind::Device).unwrap())
            .collect();
        blocks
            .into_iter()
            .for_each(|address| device.free(address).unwrap());
        assert!(counter("live_allocations") <= 16);
    });
}

#[test]
fn the_cache_is_emptied_before_memory_runs_out() {
    isolated(&[("OMPRTL_SIM_MEMORY", "64M")], || {
        let device = device(0);
        device
            .free(device.allocate(3 * MIB, MemoryKind::Device).unwrap())
            .unwrap();
        assert_eq!(counter("live_allocations"), 1);
        let nearly_all = device.allocate(62 * MIB, MemoryKind::Device).unwrap();
        let refusal = device.allocate(3 * MIB, MemoryKind::Device).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::OutOfMemory);
        assert!(
            refusal.to_string().starts_with(
                "cannot allocate 3145728 bytes on GPU 0, which has 67108864 with 65011712 held"
            ),
            "{refusal}"
        );
        assert_eq!(
            device
                .allocate(usize::MAX, MemoryKind::Device)
                .unwrap_err()
                .kind(),
            ErrorKind::OutOfMemory
        );
        device.free(nearly_all).unwrap();
        device.allocate(3 * MIB, MemoryKind::Device).unwrap();
    });
}

#[test]
fn offsets_past_4_gib_work() {
    isolated(&[], || {
        let mut stream = device(0).stream().unwrap();
        let far = device(0).allocate(5 << 30, MemoryKind::Device).unwrap() + (5 << 30) - 4;
        // SAFETY: these are the allocation's last bytes.
        unsafe { stream.write(far, &[2, 0, 0, 0]) }.unwrap();
        launch(
            &mut stream,
            &kernels(0).kernel("step").unwrap(),
            &[far, 1],
            line(1, 1),
        )
        .unwrap();
        assert_eq!(download(&mut stream, far, 1), [7]);
    });
}

#[test]
fn fills_take_any_pattern_and_size() {
    isolated(&[("OMPRTL_SIM_SEED", "1")], || {
        let mut stream = device(0).stream().unwrap();
        for words in [0, 3, 300_000] {
            let address = upload(&mut stream, &vec![9; words + 1]);
            // SAFETY: the allocation is a word longer.
            unsafe { stream.fill(address, &[1, 2, 3], 4 * words) }.unwrap();
            let bytes: Vec<_> = download(&mut stream, address, words + 1)
                .into_iter()
                .flat_map(u32::to_le_bytes)
                .collect();
            assert!(bytes == [[1, 2, 3].repeat(4 * words / 3), vec![9, 0, 0, 0]].concat());
        }
    });
}

#[test]
fn copies_between_gpus_work_for_allocations_and_for_variables() {
    isolated(
        &[
            ("OMPRTL_SIM_DEVICES", "gfx90a,gfx90a"),
            ("OMPRTL_SIM_SEED", "1"),
        ],
        || {
            let (mut first, mut second, module) = (
                device(0).stream().unwrap(),
                device(1).stream().unwrap(),
                kernels(0),
            );
            let (source, destination) = (
                upload(&mut first, &[5, 6, 7, 8]),
                upload(&mut second, &[0; 4]),
            );
            second.synchronize().unwrap();
            for (source, expected, copies) in [
                (source, [5, 6, 7, 8], 1),
                (module.global("table").unwrap().address, [1, 2, 3, 4], 2),
            ] {
                let before = counter("hsa_amd_memory_async_copy");
                // SAFETY: both hold four words.
                unsafe { first.copy_between(destination, device(1), source, 16) }.unwrap();
                first.synchronize().unwrap();
                assert_eq!(counter("hsa_amd_memory_async_copy") - before, copies);
                assert_eq!(download(&mut second, destination, 4), expected);
            }
        },
    );
}

#[test]
fn pins_are_counted_and_shared() {
    isolated(&[], || {
        let (device, host) = (device(0), vec![4u32; 4096]);
        let start = host.as_ptr() as u64;
        // SAFETY: `host` outlives the pins.
        let pin = |offset, size| unsafe { device.pin(start + offset, size) };
        let whole = pin(0, 8192).unwrap();
        assert_eq!(pin(400, 4).unwrap(), whole + 400);
        assert!(
            pin(8000, 400)
                .unwrap_err()
                .to_string()
                .contains("pinned already")
        );

        let mut stream = device.stream().unwrap();
        let out = upload(&mut stream, &[0]);
        launch(
            &mut stream,
            &kernels(0).kernel("first_word").unwrap(),
            &[out, whole],
            line(1, 1),
        )
        .unwrap();
        assert_eq!(download(&mut stream, out, 1), [4]);
        device.unpin(start).unwrap();
        assert_eq!(counter("live_locks"), 1);
        device.unpin(start + 400).unwrap();
        assert_eq!(counter("live_locks"), 0);
        assert!(device.unpin(start).is_err());
    });
}

#[test]
fn the_pins_of_others_are_left_alone() {
    isolated(&[], || {
        type Lock = unsafe extern "C" fn(*const u32, usize, *const u64, i32, *mut u64) -> u32;
        let mut stream = device(0).stream().unwrap();
        // SAFETY: the library is our simulator, and this is the function's type.
        let lock: Lock = unsafe {
            *libloading::Library::new(simulator())
                .unwrap()
                .get(b"hsa_amd_memory_lock")
                .unwrap()
        };
        for (index, theirs) in [0..MIB, 0..1024, 4096..8192, MIB - 1024..MIB]
            .into_iter()
            .enumerate()
        {
            let host = (0..MIB as u32).collect::<Vec<_>>().leak();
            let address = device(0).allocate(4 * MIB, MemoryKind::Device).unwrap();
            // SAFETY: `host` is never freed, and is as long as the allocation.
            unsafe {
                assert_eq!(
                    lock(
                        &host[theirs.start],
                        4 * theirs.len(),
                        std::ptr::null(),
                        0,
                        &mut 0
                    ),
                    0
                );
                stream
                    .copy_to_device(address, host.as_ptr().cast(), 4 * MIB)
                    .unwrap();
            }
            assert!(download(&mut stream, address, MIB) == host);
            assert_eq!(counter("live_locks"), index as u64 + 1);
        }
    });
}

#[test]
fn rows_are_written_around_their_gaps() {
    isolated(&[], || {
        let mut stream = device(0).stream().unwrap();
        // HSA scatters only whole words.
        for (width, expected, copies) in [
            (4, [0x0101_0101, 0, 0x0101_0101, 0, 0x0101_0101], 1),
            (1, [1, 0, 1, 0, 1], 3),
        ] {
            let address = upload(&mut stream, &[0; 5]);
            stream.synchronize().unwrap();
            let before = counter("copies");
            // SAFETY: the last row ends inside the allocation.
            unsafe { stream.write_rows(address, 8, &vec![1; 3 * width], width) }.unwrap();
            assert_eq!(download(&mut stream, address, 5), expected);
            assert_eq!(counter("copies") - before, copies + 1);
        }
    });
}

#[test]
fn the_cache_is_emptied_to_load_code() {
    isolated(&[("OMPRTL_SIM_MEMORY", "64M")], || {
        let device = device(0);
        device
            .free(device.allocate(2 * MIB, MemoryKind::Device).unwrap())
            .unwrap();
        device.allocate(62 * MIB, MemoryKind::Device).unwrap();
        assert_eq!(counter("live_allocations"), 2);
        kernels(0);
        assert_eq!(counter("live_allocations"), 1);
    });
}

#[test]
fn the_cache_makes_way_for_stacks() {
    // The kernel's stacks could take 3.25 GiB of a gfx90a.
    for (memory, cached) in [("2G", 0), ("64G", 1)] {
        isolated(
            &[
                ("OMPRTL_SIM_MEMORY", memory),
                ("CACHED", &cached.to_string()),
            ],
            || {
                let (mut stream, kernel) = (
                    device(0).stream().unwrap(),
                    kernels(0).kernel("recursive").unwrap(),
                );
                let value = upload(&mut stream, &[1]);
                // Both the first launch and a warm one.
                for expected in [5, 13] {
                    let block = device(0).allocate(8 * MIB, MemoryKind::Device).unwrap();
                    device(0).free(block).unwrap();
                    launch(&mut stream, &kernel, &[value], line(1, 1)).unwrap();
                    assert_eq!(download(&mut stream, value, 1), [expected]);
                    assert_eq!(
                        u8::from(device(0).owns(block)).to_string(),
                        std::env::var("CACHED").unwrap()
                    );
                }
            },
        );
    }
}
