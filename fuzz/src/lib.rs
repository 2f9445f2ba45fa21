//! What the fuzz targets share.

use omprtl_amdgpu::image::abi::{self, KernelEnvironment, SectionFormat};
use omprtl_amdgpu::image::{self, CodeObject};

/// Reads everything in a code object, and checks what the launch code relies on.
pub fn read_code_object(image: &[u8]) {
    let _ = SectionFormat::of(image);
    let object = match CodeObject::parse_linked_or_not(image) {
        Ok(object) => object,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let target = object.target_id();
    assert!(object.undefined_symbols().all(|name| !name.is_empty()));
    if let Some(symbol) = object.symbol("primes") {
        assert!(
            symbol
                .bytes
                .is_none_or(|bytes| bytes.len() as u64 == symbol.size)
        );
    }
    assert!(object.code().all(|(_, code)| code.len() <= image.len()));
    let _ = abi::check_host_services(&object);
    let chosen = image::choose([image], std::slice::from_ref(&target));
    assert_eq!(chosen.is_ok(), object.is_linked());
    let listed = object.kernels().unwrap_or_default();
    let by_name = ["saxpy", "tiled", "missing"]
        .into_iter()
        .filter_map(|name| object.kernel(name).ok());
    for kernel in listed.into_iter().chain(by_name) {
        if let Ok(environment) = KernelEnvironment::read(&object, &kernel.name) {
            environment.reduction_buffer_bytes(u32::MAX);
        }
        if let Some(occupancy) = kernel.occupancy(&target, None, 0) {
            assert!(occupancy.waves_per_simd <= occupancy.max_waves_per_simd);
        }
        if let Some(metadata) = kernel.metadata {
            let size = metadata.kernarg_segment_size;
            assert!(
                metadata
                    .arguments
                    .iter()
                    .all(|argument| argument.offset + argument.size <= size)
            );
        }
    }
}
