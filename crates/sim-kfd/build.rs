//! Keeps the library loaded.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Worker threads and a signal handler outlive `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
