//! OpenMP offload to AMD GPUs: one core behind the plugin ABI, the C API and the drop-in runtime.

pub mod code_object;
