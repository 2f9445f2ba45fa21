//! The committed HSA bindings are what bindgen makes of Debian's ROCm 5.2 headers.

use std::path::Path;

const FUNCTIONS: &[&str] = &[
    "hsa_agent_get_info",
    "hsa_agent_iterate_isas",
    "hsa_amd_agent_iterate_memory_pools",
    "hsa_amd_agent_memory_pool_get_info",
    "hsa_amd_agents_allow_access",
    "hsa_amd_async_function",
    "hsa_amd_memory_async_copy",
    "hsa_amd_memory_async_copy_rect",
    "hsa_amd_memory_lock_to_pool",
    "hsa_amd_memory_pool_allocate",
    "hsa_amd_memory_pool_free",
    "hsa_amd_memory_pool_get_info",
    "hsa_amd_memory_unlock",
    "hsa_amd_pointer_info",
    "hsa_amd_profiling_async_copy_enable",
    "hsa_amd_profiling_get_async_copy_time",
    "hsa_amd_profiling_get_dispatch_time",
    "hsa_amd_profiling_set_profiler_enabled",
    "hsa_amd_register_system_event_handler",
    "hsa_amd_signal_async_handler",
    "hsa_code_object_reader_create_from_memory",
    "hsa_code_object_reader_destroy",
    "hsa_executable_create_alt",
    "hsa_executable_destroy",
    "hsa_executable_freeze",
    "hsa_executable_get_symbol_by_name",
    "hsa_executable_load_agent_code_object",
    "hsa_executable_symbol_get_info",
    "hsa_init",
    "hsa_isa_get_info_alt",
    "hsa_iterate_agents",
    "hsa_queue_add_write_index_relaxed",
    "hsa_queue_create",
    "hsa_queue_destroy",
    "hsa_queue_load_read_index_scacquire",
    "hsa_shut_down",
    "hsa_signal_cas_scacq_screl",
    "hsa_signal_create",
    "hsa_signal_destroy",
    "hsa_signal_load_scacquire",
    "hsa_signal_silent_store_relaxed",
    "hsa_signal_store_screlease",
    "hsa_signal_wait_scacquire",
    "hsa_status_string",
    "hsa_system_get_info",
];

const TYPES: &[&str] = &[
    "hsa_agent_feature_t",
    "hsa_amd_agent_info_t",
    "hsa_amd_memory_fault_reason_t",
    "hsa_amd_memory_pool_access_t",
    "hsa_amd_memory_pool_global_flag_t",
    "hsa_amd_memory_pool_link_info_t",
    "hsa_amd_segment_t",
    "hsa_barrier_and_packet_t",
    "hsa_device_type_t",
    "hsa_dim3_t",
    "hsa_fence_scope_t",
    "hsa_kernel_dispatch_packet_t",
    "hsa_packet_header_t",
    "hsa_packet_type_t",
    "hsa_queue_type_t",
];

#[test]
fn committed_bindings_match_the_headers() {
    let fresh = bindgen::builder()
        .header("/usr/include/hsa/hsa_ext_amd.h")
        .allowlist_function(FUNCTIONS.join("|"))
        .allowlist_type(TYPES.join("|"))
        .default_enum_style(bindgen::EnumVariation::NewType {
            is_bitfield: false,
            is_global: false,
        })
        .dynamic_library_name("Functions")
        .dynamic_link_require_all(true)
        .wrap_unsafe_ops(true)
        .derive_default(true)
        .generate_comments(false)
        .formatter(bindgen::Formatter::Prettyplease)
        .generate()
        .expect("libhsa-runtime-dev and libclang are installed")
        .to_string();
    // bindgen drops an unknown name without a word.
    for name in FUNCTIONS.iter().chain(TYPES) {
        assert!(fresh.contains(name), "the headers lack {name}");
    }

    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/gpu/hsa/bindings.rs");
    if std::env::var_os("OMPRTL_REGENERATE").is_some() {
        std::fs::write(&committed, &fresh).unwrap();
    }
    assert!(
        std::fs::read_to_string(committed).unwrap() == fresh,
        "src/gpu/hsa/bindings.rs is not what ROCm 5.2.3's headers give; OMPRTL_REGENERATE=1 rewrites it"
    );
}
