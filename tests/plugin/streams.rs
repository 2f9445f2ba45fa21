//! Order within and between streams, with the simulator reordering all that HSA lets it.

use std::sync::atomic::{AtomicU32, Ordering};

use omprtl_amdgpu::{Event, MemoryKind, Stream};

use crate::support::*;

const REORDERING: (&str, &str) = ("OMPRTL_SIM_SEED", "7");

fn after_steps(start: u32, steps: u64) -> u32 {
    (0..steps).fold(start, |value, step| {
        value.wrapping_mul(3).wrapping_add(step as u32)
    })
}

#[test]
fn many_threads_share_queues_that_fill_and_wrap() {
    isolated(
        &[
            REORDERING,
            ("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE", "64"),
            ("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "2"),
        ],
        || {
            let step = &kernels(0).kernel("step").unwrap();
            std::thread::scope(|scope| {
                for start in 0..8 {
                    scope.spawn(move || {
                        let mut stream = device(0).stream().unwrap();
                        let value = upload(&mut stream, &[start]);
                        for addend in 0..300 {
                            launch(&mut stream, step, &[value, addend], line(1, 1)).unwrap();
                        }
                        assert_eq!(download(&mut stream, value, 1), [after_steps(start, 300)]);
                    });
                }
            });
            assert_eq!((counter("dispatches"), counter("live_queues")), (2400, 2));
        },
    );
}

#[test]
fn events_pass_work_between_streams_whose_signals_are_being_reused() {
    isolated(&[REORDERING], || {
        let step = kernels(0).kernel("step").unwrap();
        let mut streams = [(); 3].map(|()| device(0).stream().unwrap());
        let (value, event) = (upload(&mut streams[0], &[1]), Event::default());
        streams[0].record(&event);
        let mut random = fastrand::Rng::with_seed(2);
        for addend in 0..400 {
            let stream = &mut streams[random.usize(..3)];
            stream.wait(&event).unwrap();
            launch(stream, &step, &[value, addend], line(1, 1)).unwrap();
            stream.record(&event);
            if random.u8(..4) == 0 {
                streams[random.usize(..3)].synchronize().unwrap();
            }
        }
        event.synchronize().unwrap();
        assert_eq!(download(&mut streams[0], value, 1), [after_steps(1, 400)]);
        assert_eq!(counter("errors"), 0);
    });
}

#[test]
fn nothing_blocks_the_host_until_it_waits() {
    isolated(&[], || {
        let (gate, step) = (Gate::new(), kernels(0).kernel("step").unwrap());
        let [mut first, mut second, mut bystander] = [(); 3].map(|()| device(0).stream().unwrap());
        let (value, event, mut result) = (upload(&mut first, &[5]), Event::default(), 0u32);

        let before = first.timestamp().unwrap();
        gate.close(&mut first);
        let after = first.timestamp().unwrap();
        first.record(&event);
        second.wait(&event).unwrap();
        launch(&mut second, &step, &[value, 1], line(1, 1)).unwrap();
        let other = upload(&mut bystander, &[2]);
        launch(&mut bystander, &step, &[other, 0], line(1, 1)).unwrap();
        assert_eq!(download(&mut bystander, other, 1), [6]);
        // SAFETY: `result` lives until the stream has been waited for.
        unsafe { second.copy_to_host((&raw mut result).cast(), value, 4) }.unwrap();
        assert!(!event.is_complete().unwrap() && !second.poll().unwrap());

        gate.set(1);
        while !second.poll().unwrap() {
            std::thread::yield_now();
        }
        assert_eq!(result, 16);
        assert!(event.is_complete().unwrap());
        assert!(before.nanoseconds().unwrap() < after.nanoseconds().unwrap());
    });
}

#[test]
fn a_copy_in_sees_an_unfinished_copy_out_to_the_same_host_memory() {
    isolated(&[REORDERING], || {
        let mut stream = device(0).stream().unwrap();
        // Staged out and in; direct out and in; staged out and direct in.
        for (out_words, in_words) in [(4, 4), (1 << 18, 1 << 18), (4, 1 << 18)] {
            let source = upload(&mut stream, &vec![8; out_words]);
            let destination = upload(&mut stream, &vec![0; in_words]);
            let mut host = vec![1u32; in_words];
            // SAFETY: `host` lives until the download below has waited.
            unsafe {
                stream
                    .copy_to_host(host.as_mut_ptr().cast(), source, 4 * out_words)
                    .unwrap();
                stream
                    .copy_to_device(destination, host.as_ptr().cast(), 4 * in_words)
                    .unwrap();
            }
            let arrived = download(&mut stream, destination, in_words);
            assert!(arrived == host && arrived[..out_words].iter().all(|&word| word == 8));
        }
        assert_eq!(counter("live_locks"), 0);
    });
}

#[test]
fn a_module_is_unloaded_only_after_its_kernels_have_run() {
    isolated(&[REORDERING], || {
        let (mut stream, image) = (device(0).stream().unwrap(), compile("kernels.c", &[]));
        let value = upload(&mut stream, &[1]);
        for addend in 0..20 {
            let step = device(0)
                .load(image.clone())
                .unwrap()
                .kernel("step")
                .unwrap();
            launch(&mut stream, &step, &[value, addend], line(1, 1)).unwrap();
        }
        assert_eq!(download(&mut stream, value, 1), [after_steps(1, 20)]);
        assert_eq!((counter("live_executables"), counter("errors")), (0, 0));
    });
}

/// A kernel that runs until it is opened.
struct Gate {
    kernel: omprtl_amdgpu::Kernel,
    flag: u64,
}

impl Gate {
    fn new() -> Self {
        let kernel = kernels(0).kernel("wait_for_flag").unwrap();
        Self {
            kernel,
            flag: device(0).allocate(4, MemoryKind::Shared).unwrap(),
        }
    }

    fn set(&self, value: u32) {
        // SAFETY: shared memory is the host's too.
        unsafe { AtomicU32::from_ptr(self.flag as *mut u32) }.store(value, Ordering::Release);
    }

    fn close(&self, stream: &mut Stream) {
        self.set(0);
        launch(stream, &self.kernel, &[self.flag], line(1, 1)).unwrap();
    }
}

#[test]
fn a_copy_stays_out_of_the_engine_until_its_kernel_has_ended() {
    isolated(&[], || {
        let (gate, mut stream) = (Gate::new(), device(0).stream().unwrap());
        let (value, mut result) = (upload(&mut stream, &[5]), 0u32);
        let sent = counter("hsa_amd_memory_async_copy");
        gate.close(&mut stream);
        // SAFETY: `result` lives until the stream has been waited for.
        unsafe { stream.copy_to_host((&raw mut result).cast(), value, 4) }.unwrap();
        assert!(!stream.poll().unwrap());
        assert_eq!(counter("hsa_amd_memory_async_copy"), sent);
        gate.set(1);
        stream.synchronize().unwrap();
        assert_eq!((result, counter("hsa_amd_signal_async_handler")), (5, 0));
    });
}

#[test]
fn a_held_back_copy_goes_on_for_whoever_depends_on_it() {
    isolated(&[REORDERING], || {
        let (gate, event) = (Gate::new(), Event::default());
        let [mut idle_owner, mut other] = [(); 2].map(|()| device(0).stream().unwrap());
        gate.close(&mut idle_owner);
        let value = upload(&mut idle_owner, &[7]);
        idle_owner.record(&event);
        other.wait(&event).unwrap();
        gate.set(1);
        assert_eq!(download(&mut other, value, 1), [7]);

        gate.close(&mut idle_owner);
        let value = upload(&mut idle_owner, &[8]);
        gate.set(1);
        device(0).wait_idle().unwrap();
        assert_eq!(download(&mut other, value, 1), [8]);
    });
}

#[test]
fn a_long_wait_sleeps_once() {
    isolated(&[], || {
        let (gate, mut stream) = (Gate::new(), device(0).stream().unwrap());
        gate.close(&mut stream);
        let waits = counter("hsa_signal_wait_scacquire");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(200));
                gate.set(1);
            });
            stream.synchronize().unwrap();
        });
        // One call spins, and one sleeps.
        assert!(counter("hsa_signal_wait_scacquire") <= waits + 2);
    });
}

#[test]
fn signals_are_bounded_however_many_streams_and_timestamps_there_are() {
    isolated(&[("OMPRTL_SIM_MODE", "instant")], || {
        let step = kernels(0).kernel("step").unwrap();
        let mut streams = [(); 24].map(|()| device(0).stream().unwrap());
        let value = upload(&mut streams[0], &[0]);
        for stream in &mut streams {
            for _ in 0..250 {
                launch(stream, &step, &[value, 0], line(1, 1)).unwrap();
            }
        }
        let timestamps: Vec<_> = (0..5000).map(|_| streams[0].timestamp().unwrap()).collect();
        assert!(
            counter("live_signals") < 1500,
            "{}",
            counter("live_signals")
        );
        assert!(timestamps[0].nanoseconds().unwrap() < timestamps[4999].nanoseconds().unwrap());
        assert_eq!((counter("dispatches"), counter("errors")), (6000, 0));
    });
}
