//! Runs tests in processes of their own, and builds their kernels.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use omprtl_amdgpu::{Device, Grid, Kernel, MemoryKind, Module, Result, Runtime, Stream};

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plugin");

/// A library that cargo built beside this test.
pub fn built_library(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

pub fn simulator() -> PathBuf {
    built_library("libhsa_runtime64.so")
}

pub fn toolchain() -> PathBuf {
    std::env::var_os("OMPRTL_TOOLCHAIN").map_or_else(
        || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/toolchain"),
        PathBuf::from,
    )
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// An empty directory for this test alone.
pub fn scratch() -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(test_name().replace("::", "-"));
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}{}",
        output.status,
        text(&output.stdout),
        text(&output.stderr)
    );
    output
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn is_isolated() -> bool {
    std::env::var_os("ISOLATED_TEST").is_some()
}

/// HSA starts once in a process, so this runs the calling test again in a new one, with
/// `settings`, and `body` runs only there. Gives that process's stderr.
pub fn isolated(settings: &[(&str, &str)], body: impl FnOnce()) -> String {
    if is_isolated() {
        body();
        println!("the body ran");
        std::process::exit(0);
    }
    let output = succeed(
        Command::new("timeout")
            .arg("120")
            .arg(std::env::current_exe().unwrap())
            .args([&test_name(), "--exact", "--nocapture", "--test-threads=2"])
            .env("ISOLATED_TEST", "1")
            .env("OMPRTL_HSA_LIBRARY", simulator())
            .envs(settings.iter().copied()),
    );
    assert!(text(&output.stdout).contains("the body ran"));
    text(&output.stderr)
}

/// One of the simulator's counts, such as `dispatches` or an HSA function's name.
pub fn counter(name: &str) -> u64 {
    type Read = unsafe extern "C" fn(*const std::ffi::c_char) -> u64;
    // SAFETY: the library is our simulator, and this is its function's type.
    static READ: LazyLock<Read> = LazyLock::new(|| unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(simulator()).unwrap()));
        *library.get(b"omprtl_sim_counter").unwrap()
    });
    let name = CString::new(name).unwrap();
    // SAFETY: the name is a C string.
    let count = unsafe { READ(name.as_ptr()) };
    assert_ne!(count, u64::MAX, "no counter {name:?}");
    count
}

pub fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    let mut clang = Command::new("clang-19");
    clang.args([
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx90a",
        "-nogpulib",
        "-O2",
        "-o",
        "-",
    ]);
    succeed(clang.args(flags).arg(Path::new(SOURCES).join(source))).stdout
}

pub fn device(index: usize) -> &'static Device {
    &Runtime::get().unwrap().devices()[index]
}

/// kernels.c, on one device.
pub fn kernels(index: usize) -> Module {
    device(index).load(compile("kernels.c", &[])).unwrap()
}

pub fn line(groups: u32, group_size: u32) -> Grid {
    Grid {
        dimensions: 1,
        groups: [groups, 1, 1],
        group_size: [group_size, 1, 1],
        dynamic_lds_bytes: 0,
    }
}

/// Launches a test kernel, all of whose arguments are 8 bytes long.
pub fn launch(stream: &mut Stream, kernel: &Kernel, arguments: &[u64], grid: Grid) -> Result<()> {
    let arguments: Vec<_> = arguments.iter().map(|word| word.to_le_bytes()).collect();
    // SAFETY: the simulator stops a kernel that strays.
    unsafe { stream.launch(kernel, arguments.iter().map(|bytes| &bytes[..]), &grid) }
}

pub fn upload(stream: &mut Stream, values: &[u32]) -> u64 {
    let address = stream
        .device()
        .allocate(size_of_val(values), MemoryKind::Device)
        .unwrap();
    let bytes: Vec<_> = values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    // SAFETY: the allocation is that long.
    unsafe { stream.write(address, &bytes) }.unwrap();
    address
}

pub fn download(stream: &mut Stream, address: u64, count: usize) -> Vec<u32> {
    let mut values = vec![0; count];
    // SAFETY: the vector lives until the stream has been waited for.
    unsafe { stream.copy_to_host(values.as_mut_ptr().cast(), address, 4 * count) }.unwrap();
    stream.synchronize().unwrap();
    values
}
