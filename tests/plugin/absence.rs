//! Without a usable GPU there are no devices, and the reason can be had.

use omprtl_amdgpu::{ErrorKind, Runtime};

use crate::support::{built_library, isolated};

fn reason() -> String {
    let error = Runtime::get().err().expect("there is no device");
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    error.to_string()
}

#[test]
fn a_missing_library_is_named() {
    isolated(&[("OMPRTL_HSA_LIBRARY", "/nowhere/libhsa.so")], || {
        let reason = reason();
        assert!(
            reason.contains("/nowhere/libhsa.so: cannot open")
                && reason.contains("unset OMPRTL_HSA_LIBRARY"),
            "{reason}"
        );
    });
}

#[test]
fn a_missing_function_is_named() {
    isolated(&[("OMPRTL_HSA_LIBRARY", "libm.so.6")], || {
        assert!(reason().contains("undefined symbol: hsa_"), "{}", reason());
    });
}

#[test]
fn the_real_library_without_a_gpu_gives_no_device() {
    isolated(
        &[("OMPRTL_HSA_LIBRARY", ""), ("ROCR_VISIBLE_DEVICES", "-1")],
        || {
            let expected = if omprtl_amdgpu::gpu::machine::Machine::this().has_gpu() {
                "ROCR_VISIBLE_DEVICES"
            } else {
                "There is no /dev/kfd"
            };
            assert!(reason().contains(expected), "{}", reason());
        },
    );
}

#[test]
fn hidden_gpus_are_explained() {
    isolated(&[("ROCR_VISIBLE_DEVICES", "-1")], || {
        assert!(
            reason().contains("ROCR_VISIBLE_DEVICES=\"-1\""),
            "{}",
            reason()
        );
    });
}

#[test]
fn a_library_with_only_its_versioned_name_is_found() {
    let directory = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("only-versioned");
    let _ = std::fs::create_dir(&directory);
    let _ = std::os::unix::fs::symlink(
        built_library("libhsa_runtime64.so"),
        directory.join("libhsa-runtime64.so.1"),
    );
    isolated(
        &[
            ("OMPRTL_HSA_LIBRARY", ""),
            ("LD_LIBRARY_PATH", directory.to_str().unwrap()),
        ],
        || {
            let name = Runtime::get().unwrap().devices()[0]
                .info()
                .product_name
                .unwrap();
            assert!(name.contains("simulated"), "{name}");
        },
    );
}
