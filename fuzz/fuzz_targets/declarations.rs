#![no_main]

//! What a compiler writes for the host: entry tables, kernel names and array sections.

use omprtl_amdgpu::image::abi;
use omprtl_amdgpu::{kernel_name, source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(abi::entries(bytes).count() <= bytes.len() / 32);
    assert!(source::subscripts(bytes).count() <= bytes.len() / 2);
    if let Ok(symbol) = str::from_utf8(bytes) {
        kernel_name::readable(symbol);
    }
});
