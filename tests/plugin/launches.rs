//! Arguments, implicit arguments and limits.

use omprtl_amdgpu::{ErrorKind, Grid};

use crate::support::*;

fn opencl_kernel(name: &str) -> omprtl_amdgpu::Kernel {
    device(0)
        .load(compile("opencl.cl", &["-cl-no-stdinc"]))
        .unwrap()
        .kernel(name)
        .unwrap()
}

#[test]
fn local_pointers_get_aligned_places_after_the_fixed_lds() {
    isolated(&[], || {
        let mut stream = device(0).stream().unwrap();
        let out = upload(&mut stream, &[0; 3]);
        let arguments: [&[u8]; 3] = [
            &out.to_le_bytes(),
            &5u32.to_le_bytes(),
            &80u32.to_le_bytes(),
        ];
        // SAFETY: the arguments are the kernel's.
        unsafe {
            stream.launch(
                &opencl_kernel("place_locals"),
                arguments.into_iter(),
                &line(1, 1),
            )
        }
        .unwrap();
        assert_eq!(download(&mut stream, out, 3), [12, 24, 104]);
    });
}

#[test]
fn implicit_arguments_follow_the_code_object_version() {
    isolated(&[], || {
        let mut stream = device(0).stream().unwrap();
        let grid = Grid {
            dimensions: 3,
            groups: [2, 3, 4],
            group_size: [8, 2, 5],
            dynamic_lds_bytes: 100,
        };
        for (version, block_counts) in [(4, [0, 0, 0]), (5, [2, 3, 4]), (6, [2, 3, 4])] {
            let image = compile("kernels.c", &[&format!("-mcode-object-version={version}")]);
            let module = device(0).load(image).unwrap();
            assert_eq!(module.code_object().version(), version);
            let out = upload(&mut stream, &[9; 8]);
            launch(&mut stream, &module.kernel("sizes").unwrap(), &[out], grid).unwrap();
            assert_eq!(
                download(&mut stream, out, 8),
                [&[8, 2, 5, 0, 100][..], &block_counts].concat()
            );

            let value = upload(&mut stream, &[3]);
            launch(
                &mut stream,
                &module.kernel("recursive").unwrap(),
                &[value],
                line(1, 1),
            )
            .unwrap();
            assert_eq!(download(&mut stream, value, 1), [9]);
        }
    });
}

#[test]
fn arguments_of_any_width_land_where_the_metadata_says() {
    isolated(&[], || {
        let (mut stream, kernel) = (
            device(0).stream().unwrap(),
            kernels(0).kernel("mixed").unwrap(),
        );
        let out = upload(&mut stream, &[0]);
        let arguments: [&[u8]; 4] = [
            &[1],
            &out.to_le_bytes(),
            &2i16.to_le_bytes(),
            &3i32.to_le_bytes(),
        ];
        // SAFETY: the arguments are the kernel's.
        unsafe { stream.launch(&kernel, arguments.into_iter(), &line(1, 1)) }.unwrap();
        assert_eq!(download(&mut stream, out, 1), [1_002_003]);
        // SAFETY: as above.
        unsafe { stream.launch_words(&kernel, None, &[4, out, 5, 6], &line(1, 1)) }.unwrap();
        assert_eq!(download(&mut stream, out, 1), [4_005_006]);
    });
}

#[test]
fn a_kernel_without_metadata_is_reported_and_runs() {
    let warnings = isolated(&[], || {
        omprtl_amdgpu::log::set_sink(Some(omprtl_amdgpu::log::warn_on_stderr));
        let kernel = device(0)
            .load(compile("no_metadata.s", &[]))
            .unwrap()
            .kernel("store")
            .unwrap();
        let mut stream = device(0).stream().unwrap();
        let out = upload(&mut stream, &[0]);
        launch(&mut stream, &kernel, &[out, 42], line(1, 1)).unwrap();
        assert_eq!(download(&mut stream, out, 1), [42]);
        let refusal = launch(&mut stream, &kernel, &[out], line(1, 1)).unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("8 bytes of arguments do not fit the 16"),
            "{refusal}"
        );
    });
    assert!(
        warnings.contains("kernel store has no metadata"),
        "{warnings}"
    );
}

#[test]
fn what_cannot_be_launched_is_refused_by_name() {
    isolated(
        &[
            ("OMPRTL_SIM_DEVICES", "gfx90a,gfx90a"),
            ("LIBOMPTARGET_STACK_SIZE", "1M"),
        ],
        || {
            let (mut stream, module) = (device(0).stream().unwrap(), kernels(0));
            let (narrow, mixed) = (opencl_kernel("narrow"), module.kernel("mixed").unwrap());
            let errors = [
                launch(&mut stream, &narrow, &[], line(1, 65)).err(),
                launch(&mut stream, &narrow, &[], line(1, 2000)).err(),
                launch(&mut stream, &narrow, &[], line(0, 1)).err(),
                launch(&mut stream, &narrow, &[], line(1 << 26, 64)).err(),
                launch(
                    &mut stream,
                    &narrow,
                    &[],
                    Grid {
                        dynamic_lds_bytes: 65537,
                        ..line(1, 1)
                    },
                )
                .err(),
                launch(
                    &mut stream,
                    &narrow,
                    &[],
                    Grid {
                        groups: [1, 2, 1],
                        ..line(1, 1)
                    },
                )
                .err(),
                launch(
                    &mut stream,
                    &narrow,
                    &[],
                    Grid {
                        dimensions: 4,
                        ..line(1, 1)
                    },
                )
                .err(),
                launch(&mut stream, &narrow, &[1], line(1, 1)).err(),
                launch(&mut stream, &mixed, &[1, 2, 3, 4], line(1, 1)).err(),
                launch(&mut device(1).stream().unwrap(), &narrow, &[], line(1, 1)).err(),
                module.kernel("recursive").err(),
                module.kernel("absent").err(),
                module.global("absent").err(),
                device(0)
                    .load(compile("kernels.c", &["-mcpu=gfx1100"]))
                    .err(),
                device(0)
                    .load(compile("kernels.c", &["-mcpu=gfx90a:xnack+"]))
                    .err(),
                device(0).check_unified_memory().err(),
            ]
            .map(Option::unwrap);
            assert_eq!(errors[0].kind(), ErrorKind::Limit);
            assert_eq!(counter("dispatches"), 0);
            insta::assert_snapshot!(
                "refusals",
                errors
                    .map(|error| format!("{:?}: {error}\n", error.kind()))
                    .concat()
            );
        },
    );
}

#[test]
fn a_stash_survives_a_wait_before_its_launch() {
    isolated(&[], || {
        let (mut stream, kernel) = (
            device(0).stream().unwrap(),
            kernels(0).kernel("first_word").unwrap(),
        );
        let out = upload(&mut stream, &[0]);
        let stashed = stream.stash(&77u32.to_le_bytes()).unwrap();
        stream.synchronize().unwrap();
        launch(&mut stream, &kernel, &[out, stashed], line(1, 1)).unwrap();
        assert_eq!(download(&mut stream, out, 1), [77]);
    });
}

#[test]
fn arguments_are_aligned_to_128_bytes() {
    isolated(&[], || {
        let (mut stream, kernel) = (
            device(0).stream().unwrap(),
            kernels(0).kernel("own_arguments").unwrap(),
        );
        let out = upload(&mut stream, &[1; 3]);
        for index in 0..3 {
            stream.stash(&[0; 8]).unwrap();
            launch(&mut stream, &kernel, &[out + 4 * index], line(1, 1)).unwrap();
        }
        assert!(
            download(&mut stream, out, 3)
                .iter()
                .all(|address| address % 128 == 0)
        );
    });
}
