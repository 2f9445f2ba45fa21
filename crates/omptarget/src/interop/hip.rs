//! The little of AMD's HIP that an interop object needs. The library is found at run time.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::PathBuf;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_NOW};
use omprtl_amdgpu::gpu::under_loader_lock;
use omprtl_amdgpu::{LoadedObject, Result, Runtime, error, settings};

use crate::diagnostics::fail;

/// The functions below have not changed from ROCm 5 to 7.
const NAMES: [&str; 4] = [
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libamdhip64.so.5",
    "libamdhip64.so",
];

type Status = c_int;
type Handle = usize;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Hip {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            _library: Library,
        }

        impl Hip {
            fn new(library: Library) -> Result<Self> {
                let missing = |name| error!(NoDevice, "the HIP library has no {name}");
                Ok(Self {
                    // SAFETY: the types are those of hip_runtime_api.h.
                    $($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| missing(stringify!($name)))?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    hipGetErrorName(Status) -> *const c_char;
    hipGetDeviceCount(&mut c_int) -> Status;
    hipDeviceGetPCIBusId(*mut u8, c_int, c_int) -> Status;
    hipGetDevice(&mut c_int) -> Status;
    hipSetDevice(c_int) -> Status;
    hipStreamCreateWithFlags(&mut Handle, c_uint) -> Status;
    hipStreamDestroy(Handle) -> Status;
    hipEventCreateWithFlags(&mut Handle, c_uint) -> Status;
    hipEventRecord(Handle, Handle) -> Status;
    hipEventSynchronize(Handle) -> Status;
    hipEventDestroy(Handle) -> Status;
}

const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_BLOCKING_SYNC: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;

/// Calls HIP, and names the function if it fails.
macro_rules! call {
    ($hip:expr, $name:ident($($argument:expr),*)) => {
        $hip.check(stringify!($name), ($hip.$name)($($argument),*))
    };
}

/// The program's own HIP, even if a plugin or an interpreter has loaded it privately.
fn loaded() -> Option<PathBuf> {
    LoadedObject::path_of("libamdhip64").map(PathBuf::from)
}

pub fn is_loaded() -> bool {
    loaded().is_some()
}

impl Hip {
    fn get() -> Result<&'static Self> {
        static HIP: OnceLock<Hip> = OnceLock::new();
        if let Some(hip) = HIP.get() {
            return Ok(hip);
        }
        let hip = under_loader_lock("load HIP", Self::load)?;
        Ok(HIP.get_or_init(|| hip))
    }

    fn load() -> Result<Self> {
        let rocm =
            PathBuf::from(settings::text("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".to_owned()))
                .join("lib");
        let mut paths =
            (NAMES.map(PathBuf::from).into_iter()).chain(NAMES.map(|name| rocm.join(name)));
        // Binding at once refuses a HIP that needs another HSA library, which would else crash later.
        // SAFETY: HIP's constructors ask nothing of the thread that loads it.
        let open = |path: PathBuf| unsafe { Library::open(Some(&path), RTLD_NOW) }.ok();
        let Some(library) = loaded().map_or_else(|| paths.find_map(open), open) else {
            fail!(
                "no libamdhip64.so on the loader's path or in {} suits the HSA library in use. Set ROCM_PATH or \
                 LD_LIBRARY_PATH, and without a GPU use omprtl run --rocm",
                rocm.display()
            );
        };
        Self::new(library)
    }

    fn check(&self, function: &str, status: Status) -> Result {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: HIP gives a static C string for any status.
        let name = unsafe { CStr::from_ptr((self.hipGetErrorName)(status)) };
        Err(error!(Hsa, "{function} failed: {}", name.to_string_lossy()))
    }

    /// HIP's devices in a PCI slot, in order.
    fn devices_in(&self, slot: &str) -> Result<Vec<c_int>> {
        let (mut count, mut found) = (0, Vec::new());
        // SAFETY: it writes the count.
        unsafe { call!(self, hipGetDeviceCount(&mut count)) }?;
        for ordinal in 0..count {
            let mut text = [0u8; 64];
            // SAFETY: it writes at most that many bytes.
            unsafe {
                call!(
                    self,
                    hipDeviceGetPCIBusId(text.as_mut_ptr(), text.len() as c_int, ordinal)
                )
            }?;
            if text[..slot.len()].eq_ignore_ascii_case(slot.as_bytes()) {
                found.push(ordinal);
            }
        }
        Ok(found)
    }
}

#[derive(Clone, Copy)]
pub struct Device {
    hip: &'static Hip,
    /// Its `hipDevice_t`.
    pub ordinal: c_int,
}

impl Device {
    /// HIP has settings of its own that hide and reorder GPUs, so this goes by the PCI slot.
    pub fn of(gpu: &omprtl_amdgpu::Device) -> Result<Self> {
        const FILTERS: [&str; 3] = [
            "HIP_VISIBLE_DEVICES",
            "CUDA_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL",
        ];
        let (hip, slot) = (Hip::get()?, gpu.pci_slot()?);
        let is_in_slot =
            |other: &&omprtl_amdgpu::Device| other.pci_slot().is_ok_and(|other| other == slot);
        let partitions: Vec<_> = Runtime::get()?
            .devices()
            .iter()
            .filter(is_in_slot)
            .collect();
        let is_ambiguous = partitions.len() > 1
            && FILTERS
                .into_iter()
                .any(|name| settings::text(name).is_some());
        let mut pairs = partitions.into_iter().zip(hip.devices_in(&slot)?);
        match pairs.find(|(partition, _)| partition.index() == gpu.index()) {
            Some((_, ordinal)) if !is_ambiguous => Ok(Self { hip, ordinal }),
            _ => fail!(
                "GPU {} (PCI {slot}) cannot be found among HIP's devices. Choose GPUs with ROCR_VISIBLE_DEVICES, \
                 which both runtimes follow, and not with HIP_VISIBLE_DEVICES",
                gpu.index()
            ),
        }
    }

    /// Runs `work` with this as the thread's current device, and then puts the program's choice back.
    fn as_current(self, work: impl FnOnce() -> Result) -> Result {
        let mut previous = 0;
        // SAFETY: these take a place for a device, and devices that HIP has.
        unsafe {
            call!(self.hip, hipGetDevice(&mut previous))?;
            call!(self.hip, hipSetDevice(self.ordinal))?;
            work().and(call!(self.hip, hipSetDevice(previous)))
        }
    }

    pub fn new_stream(self) -> Result<Stream> {
        let mut handle = 0;
        // SAFETY: it writes the handle.
        self.as_current(|| unsafe {
            call!(
                self.hip,
                hipStreamCreateWithFlags(&mut handle, STREAM_NON_BLOCKING)
            )
        })?;
        Ok(Stream {
            device: self,
            handle,
        })
    }
}

pub struct Stream {
    device: Device,
    handle: Handle,
}

impl Stream {
    /// Its `hipStream_t`.
    pub fn handle(&self) -> u64 {
        self.handle as u64
    }

    /// The end of the work that it has been given so far.
    pub fn mark(&self) -> Result<Mark> {
        let (hip, mut event) = (self.device.hip, 0);
        let flags = EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING;
        // SAFETY: it writes the handle.
        let create = || unsafe { call!(hip, hipEventCreateWithFlags(&mut event, flags)) };
        self.device.as_current(create)?;
        let mark = Mark { hip, event };
        // SAFETY: both handles are live.
        unsafe { call!(hip, hipEventRecord(event, self.handle)) }?;
        Ok(mark)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and the program has destroyed its interop object.
        unsafe { (self.device.hip.hipStreamDestroy)(self.handle) };
    }
}

pub struct Mark {
    hip: &'static Hip,
    event: Handle,
}

impl Mark {
    pub fn wait(self) -> Result {
        // SAFETY: the event is live.
        unsafe { call!(self.hip, hipEventSynchronize(self.event)) }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        unsafe { (self.hip.hipEventDestroy)(self.event) };
    }
}
