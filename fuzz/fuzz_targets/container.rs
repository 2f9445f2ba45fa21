#![no_main]

use omprtl_amdgpu::image::container::Container;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(container) = Container::parse(bytes) {
        // Callers step from one container to the next by this size.
        assert!((1..=bytes.len()).contains(&container.size));
        assert_eq!(Container::parse(&bytes[..container.size]), Ok(container));
    }
});
