//! Faults, failing HSA calls, and `fork`.

use omprtl_amdgpu::{ErrorKind, Event, MemoryKind, Result, Runtime};

use crate::support::*;

fn check_failure(kernel: &str, arguments: &[u64], kind: ErrorKind, cause: &str) {
    let (mut stream, module) = (device(0).stream().unwrap(), kernels(0));
    let (value, event, mut result) = (upload(&mut stream, &[1]), Event::default(), 55u32);
    launch(
        &mut stream,
        &module.kernel("step").unwrap(),
        &[value, 0],
        line(1, 1),
    )
    .unwrap();
    let faulty = module.kernel(kernel).unwrap();
    launch(&mut stream, &faulty, arguments, line(1, 1)).unwrap();
    stream.record(&event);
    // SAFETY: `result` outlives the stream's use.
    let outcome = unsafe { stream.copy_to_host((&raw mut result).cast(), value, 4) };
    let waiter = std::thread::spawn(move || event.synchronize());

    let error = outcome.and_then(|()| stream.synchronize()).unwrap_err();
    assert_eq!(error.kind(), kind);
    assert!(
        error
            .to_string()
            .starts_with(&format!("kernel {kernel} failed on GPU 0: {cause}")),
        "{error}"
    );
    assert_eq!(result, 55);
    assert_eq!(waiter.join().unwrap().unwrap_err().kind(), kind);
    assert_eq!(
        launch(
            &mut device(0).stream().unwrap(),
            &faulty,
            arguments,
            line(1, 1)
        )
        .unwrap_err()
        .kind(),
        kind
    );
}

#[test]
fn a_memory_fault_names_the_kernel_and_wakes_every_waiter() {
    isolated(&[], || {
        check_failure(
            "step",
            &[0x1000, 0],
            ErrorKind::Fault {
                address: Some(0x1000),
            },
            "memory fault at 0x1000",
        )
    });
}

#[test]
fn a_trap_names_the_kernel_and_wakes_every_waiter() {
    isolated(&[], || {
        check_failure(
            "trap",
            &[],
            ErrorKind::Fault { address: None },
            "it trapped",
        )
    });
}

/// Uses nearly every HSA function that the core knows.
fn exercise(image: Vec<u8>) -> Result<()> {
    let devices = Runtime::get()?.devices();
    let module = omprtl_amdgpu::Program::load(&devices[0], 0, image)?;
    module.start(1, &Default::default())?;
    let module = module.module();
    let (step, table) = (module.kernel("step")?, module.global("table")?);
    let (mut large, mut small) = (vec![1u32; 1 << 18], [0u32; 4]);
    let near = devices[0].allocate(4 << 18, MemoryKind::Device)?;
    let far = devices[1].allocate(16, MemoryKind::Device)?;
    let mut stream = devices[0].stream()?;
    // SAFETY: the sizes are the buffers', and the stream is dropped before them.
    unsafe {
        stream.copy_to_device(near, large.as_ptr().cast(), 4 << 18)?;
        launch(&mut stream, &step, &[near, 2], line(1, 1))?;
        stream.timestamp()?.nanoseconds()?;
        stream.copy_to_host(large.as_mut_ptr().cast(), near, 4 << 18)?;
        stream.copy_to_host(small.as_mut_ptr().cast(), table.address, 16)?;
        stream.copy_between(far, &devices[1], near, 16)?;
    }
    stream.synchronize()?;
    assert_eq!((&large[..2], small), (&[5, 1][..], [1, 2, 3, 4]));
    Ok(())
}

#[test]
fn whichever_hsa_call_fails_the_outcome_is_right_or_an_error() {
    let body = || {
        let image = std::fs::read(std::env::var("IMAGE").unwrap()).unwrap();
        if let Err(error) = exercise(image) {
            assert!(error.to_string().contains("hsa_"), "{error}");
        }
    };
    if is_isolated() {
        isolated(&[], body);
    }
    let image = scratch().join("kernels.co");
    std::fs::write(&image, compile("kernels.c", &[])).unwrap();
    let fails_at = |call: &u32| {
        let settings = [
            ("OMPRTL_SIM_DEVICES", "gfx90a,gfx90a"),
            ("OMPRTL_SIM_FAIL_CALL", &call.to_string()),
            ("IMAGE", image.to_str().unwrap()),
        ];
        isolated(&settings, body).contains("OMPRTL_SIM_FAIL_CALL")
    };
    let calls = (1..).take_while(fails_at).count();
    assert!(calls > 50, "only {calls} calls were made to fail");
}

fn succeeds_in_child(body: impl FnOnce() -> bool) -> bool {
    let mut status = 1;
    // SAFETY: the child runs only `body`, and leaves without unwinding.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(
                (!std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or(false))
                    .into(),
            ),
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    status == 0
}

#[test]
fn a_fork_works_before_first_use_and_is_refused_after() {
    isolated(&[("OMPRTL_SIM_DEVICES", "gfx90a,gfx90a")], || {
        let image = compile("kernels.c", &[]);
        assert_eq!(Runtime::peek(<[_]>::len).unwrap(), 2);
        assert!(succeeds_in_child(|| exercise(image.clone()).is_ok()));
        exercise(image.clone()).unwrap();
        assert!(succeeds_in_child(
            || exercise(image.clone()).is_err_and(|error| error.kind() == ErrorKind::Forked)
        ));
        exercise(image).unwrap();
    });
}
