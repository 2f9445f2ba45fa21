fn main() {
    // Not `rustc-link-arg-cdylib`, which would give dependent libraries this soname too.
    println!("cargo::rustc-link-arg=-Wl,-soname,libomprtl_amdgpu.so.0");
    // HSA keeps our callbacks, so the code must outlive a dlclose.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
