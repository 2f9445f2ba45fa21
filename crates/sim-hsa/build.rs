//! Gives the library ROCr's soname and symbol version.

fn main() {
    let directory = std::env::var("CARGO_MANIFEST_DIR").expect("set by cargo");
    println!("cargo::rerun-if-changed=versions.map");
    // Not `rustc-link-arg-cdylib`, which would leak into dependent libraries.
    println!("cargo::rustc-link-arg=-Wl,--version-script={directory}/versions.map");
    println!("cargo::rustc-link-arg=-Wl,-soname,libhsa-runtime64.so.1");
    // Worker threads and a signal handler outlive `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
