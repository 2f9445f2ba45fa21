//! `/dev/kfd` and the render nodes.

use std::ffi::{c_int, c_uint, c_ulong, c_void};

use super::{Original, Text, to_c};
use crate::Errno;
use crate::driver::Driver;
use crate::memory::Node;
use crate::topology::FIRST_RENDER_MINOR;

const ABSENT: Errno = Errno(libc::ENOENT);

fn open_device(path: Text, flags: c_int) -> Option<c_int> {
    let descriptor = match path.get()? {
        "/dev/kfd" => Driver::open().and_then(|driver| driver.file.open(Node::Kfd, flags)),
        // Until ROCr has started, a render node is the machine's own, which a program may draw on.
        path => {
            let minor: usize = path.strip_prefix("/dev/dri/renderD")?.parse().ok()?;
            let (driver, position) = (Driver::existing()?, minor.checked_sub(FIRST_RENDER_MINOR)?);
            driver.gpus().get(position)?;
            driver.file.open(Node::Render(position), flags)
        }
    };
    Some(to_c(descriptor, -1))
}

/// ROCm 5 shares performance counters between processes through these, which would be left in
/// `/dev/shm`. It does without them if they cannot be made.
fn is_for_counters(name: Text) -> bool {
    matches!(name.get(), Some("hsakmt_semaphore" | "/hsakmt_shared_mem"))
}

replace! {
    fn open(path: Text, flags: c_int, mode: c_uint) -> c_int {
        open_device(path, flags)
    }

    fn open64(path: Text, flags: c_int, mode: c_uint) -> c_int {
        open_device(path, flags)
    }

    fn __open_2(path: Text, flags: c_int) -> c_int {
        open_device(path, flags)
    }

    fn __open64_2(path: Text, flags: c_int) -> c_int {
        open_device(path, flags)
    }

    fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        let driver = Driver::existing().filter(|driver| {
            crate::ioctl::is_for_driver(request) && driver.file.is_open_as(descriptor)
        });
        // SAFETY: the argument is what the request says that it is.
        let serve = |driver| unsafe { crate::ioctl::serve(driver, request, argument) };
        driver.map(|driver| to_c(serve(driver).map(|()| 0), -1))
    }

    fn sem_open(name: Text, flags: c_int, mode: c_uint, value: c_uint) -> *mut libc::sem_t {
        is_for_counters(name).then(|| to_c(Err(ABSENT), libc::SEM_FAILED))
    }

    fn shm_open(name: Text, flags: c_int, mode: c_uint) -> c_int {
        is_for_counters(name).then(|| to_c(Err(ABSENT), -1))
    }

    fn popen(command: Text, mode: Text) -> *mut libc::FILE {
        // rocminfo 5 goes no further unless this command prints something.
        let asks_for_the_module = command.get() == Some("lsmod | grep amdgpu");
        // SAFETY: the command is a C string, and the mode is the caller's.
        asks_for_the_module.then(|| unsafe { libc::popen(c"echo amdgpu".as_ptr(), mode.0) })
    }
}
