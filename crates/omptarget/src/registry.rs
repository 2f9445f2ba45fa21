//! The registered libraries, and the numbering of the devices that can run them.
//!
//! Registering only takes note. HSA starts when the program first asks about devices, and a
//! device when it is first used.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};

use omprtl_amdgpu::events::info_bits;
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{ErrorKind, Runtime, log};

use crate::abi::{BinaryDescriptor, EntryKind, requires};
use crate::backend::{self, Backend};
use crate::device::Device;
use crate::failure::{Result, fail, fatal, warn};
use crate::libomp;
use crate::library::Library;
use crate::settings::{Policy, policy};
use crate::source::Location;

const MAX_DEVICES: usize = 256;

/// Changes whenever a library comes or goes, which makes every cached decision stale.
static EPOCH: AtomicU64 = AtomicU64::new(1);
static EXAMINED_EPOCH: AtomicU64 = AtomicU64::new(0);
static DEVICE_COUNT: AtomicUsize = AtomicUsize::new(0);
static DEVICES: [OnceLock<&'static Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static UNIFIED: AtomicBool = AtomicBool::new(false);
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    libraries: Vec::new(),
    unexamined: Vec::new(),
    closed: Vec::new(),
    numbered: Vec::new(),
    requirements: None,
    silent_reason: None,
});

struct Registry {
    libraries: Vec<Arc<Library>>,
    /// Those for which no devices have been sought yet.
    unexamined: Vec<Arc<Library>>,
    /// Those that have unregistered, while a device still holds them.
    closed: Vec<Weak<Library>>,
    /// By device number. A later library can only add to the end.
    numbered: Vec<Hardware>,
    requirements: Option<u64>,
    /// Why there is no GPU, if that was not worth a warning.
    silent_reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Hardware {
    Gpu(usize),
    Host(usize),
}

#[inline]
pub fn epoch() -> u64 {
    EPOCH.load(Ordering::Acquire)
}

/// Whether the program requires unified shared memory.
pub fn is_unified() -> bool {
    UNIFIED.load(Ordering::Relaxed)
}

pub fn libraries() -> Vec<Arc<Library>> {
    lock(&REGISTRY).libraries.clone()
}

/// The devices that are in use.
pub fn started_devices() -> impl Iterator<Item = &'static Device> {
    DEVICES[..DEVICE_COUNT.load(Ordering::Acquire)]
        .iter()
        .filter_map(OnceLock::get)
        .copied()
}

/// The devices that are in use, with nothing left in their tables of libraries that have gone.
pub fn updated_devices() -> impl Iterator<Item = &'static Device> {
    started_devices().filter_map(|old| device(old.number.into()).ok()?)
}

/// # Safety
/// The descriptor is a compiler's, and stays valid until it is unregistered.
pub unsafe fn register(descriptor: *const BinaryDescriptor) {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        extern "C" fn in_child() {
            // Sends every construct down the slow path, which finds out about the fork.
            EPOCH.fetch_add(1, Ordering::AcqRel);
        }
        log::set_sink(Some(log::warn_on_stderr));
        // Now, so that the trace is written after the exit handlers that the program registers.
        omprtl_amdgpu::events::start();
        // SAFETY: the handler does not unwind, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
    libomp::connect();
    // SAFETY: the caller's promise.
    let library = Arc::new(unsafe { Library::new(descriptor) });
    for entry in library.entries() {
        if let EntryKind::Requires(clauses) = entry.kind {
            require(clauses);
        }
    }
    if policy() != Policy::Disabled && library.has_gpu_code() {
        static PRELOADED: AtomicBool = AtomicBool::new(false);
        if !PRELOADED.swap(true, Ordering::Relaxed) {
            Runtime::preload();
        }
    }
    let mut registry = lock(&REGISTRY);
    for closed in registry.closed.iter().filter_map(Weak::upgrade) {
        closed.make_way_for(&library);
    }
    registry.libraries.push(Arc::clone(&library));
    registry.unexamined.push(library);
    EPOCH.fetch_add(1, Ordering::AcqRel);
}

pub fn unregister(descriptor: *const BinaryDescriptor) {
    // In a forked child the devices are the parent's, and a lock may be held by a lost thread.
    if started_devices().any(|device| device.backend.check_usable().is_err()) {
        return;
    }
    let mut registry = lock(&REGISTRY);
    let Some(position) = registry
        .libraries
        .iter()
        .position(|library| library.is(descriptor))
    else {
        return;
    };
    let library = Arc::clone(&registry.libraries[position]);
    // The executable stays as it is, for threads and destructors that run until the process ends.
    if !library.is_permanent {
        registry.libraries.remove(position);
        registry.unexamined.retain(|other| !other.is(descriptor));
        registry.closed.retain(|closed| closed.strong_count() != 0);
        registry.closed.push(Arc::downgrade(&library));
        library.close();
        EPOCH.fetch_add(1, Ordering::AcqRel);
    }
    drop(registry);
    // Each device also finishes any loading of the library before this returns.
    started_devices().for_each(|device| device.run_destructors(&library));
}

/// Takes the `requires` clauses of one compilation unit.
pub fn require(clauses: u64) {
    const MUST_AGREE: [(u64, &str); 3] = [
        (requires::REVERSE_OFFLOAD, "reverse_offload"),
        (requires::UNIFIED_ADDRESS, "unified_address"),
        (requires::UNIFIED_SHARED_MEMORY, "unified_shared_memory"),
    ];
    let first = *lock(&REGISTRY).requirements.get_or_insert(clauses);
    if let Some((_, clause)) = MUST_AGREE
        .iter()
        .find(|(bit, _)| (first ^ clauses) & bit != 0)
    {
        let problem = format_args!(
            "'#pragma omp requires {clause}' not used consistently: put it in every source file that has target constructs, or in none"
        );
        fatal(Location::NONE, problem);
    }
    UNIFIED.store(
        clauses & requires::UNIFIED_SHARED_MEMORY != 0,
        Ordering::Relaxed,
    );
}

/// The number of devices, which is also the host's device number.
#[inline]
pub fn device_count() -> usize {
    if EXAMINED_EPOCH.load(Ordering::Acquire) != epoch() {
        examine_new_libraries();
    }
    DEVICE_COUNT.load(Ordering::Acquire)
}

#[cold]
fn examine_new_libraries() {
    let enabled = policy() != Policy::Disabled;
    let needs_hsa = || {
        lock(&REGISTRY)
            .unexamined
            .iter()
            .any(|library| library.has_gpu_code())
    };
    if enabled && needs_hsa() {
        // HSA opens libraries as it starts, so this must not hold a lock that `dlopen` needs.
        let _ = Runtime::peek(|_| ());
    }
    let mut registry = lock(&REGISTRY);
    let unexamined = std::mem::take(&mut registry.unexamined);
    if enabled {
        unexamined
            .iter()
            .for_each(|library| registry.examine(library));
    }
    EXAMINED_EPOCH.store(epoch(), Ordering::Release);
}

impl Registry {
    /// Numbers the devices that can run the library, and tells the user of any that cannot.
    fn examine(&mut self, library: &Library) {
        let mut usable = Vec::new();
        let mut refusal = None;
        if library.has_gpu_code() {
            refusal = self.find_gpus(library, &mut usable);
        }
        if backend::choose_host_image(library).is_some() {
            usable.extend((0..backend::HOST_DEVICE_COUNT).map(Hardware::Host));
        }
        if usable.is_empty() {
            if let Some(reason) = refusal.or_else(|| library.describe_foreign_image()) {
                library.announce_fallback(&reason);
            }
        } else if let Some(reason) = refusal {
            warn(format_args!(
                "{} does not use every GPU: {reason}",
                library.name()
            ));
        }
        self.number(usable);
    }

    fn number(&mut self, devices: impl IntoIterator<Item = Hardware>) {
        for hardware in devices {
            if !self.numbered.contains(&hardware) && self.numbered.len() < MAX_DEVICES {
                self.numbered.push(hardware);
            }
        }
        DEVICE_COUNT.store(self.numbered.len(), Ordering::Release);
    }

    /// Adds the GPUs that can run the library, and says why any other cannot.
    fn find_gpus(&mut self, library: &Library, usable: &mut Vec<Hardware>) -> Option<String> {
        let mut reasons = Vec::new();
        let found = Runtime::peek(|gpus| {
            for gpu in gpus {
                match backend::choose_gpu_image(library, gpu, is_unified())
                    .map_err(|error| error.to_string())
                {
                    Ok(_) => usable.push(Hardware::Gpu(gpu.index())),
                    Err(reason) if reasons.contains(&reason) => {}
                    Err(reason) => reasons.push(reason),
                }
            }
        });
        match found {
            Ok(()) => (!reasons.is_empty()).then(|| reasons.join(". On another GPU, ")),
            Err(error) if error.kind() != ErrorKind::NoDevice || expects_a_gpu() => {
                Some(error.to_string())
            }
            Err(error) => {
                self.silent_reason = Some(error.to_string());
                None
            }
        }
    }
}

fn expects_a_gpu() -> bool {
    Runtime::gpu_is_expected() || info_bits() != 0
}

/// The device, if it is up to date with the libraries.
#[inline]
fn ready(number: i64) -> Option<&'static Device> {
    let device = *DEVICES.get(number as usize)?.get()?;
    device.is_ready_for(epoch()).then_some(device)
}

/// The device with this number, ready for use, or `None` for the host.
#[inline]
pub fn device(number: i64) -> Result<Option<&'static Device>> {
    ready(number).map_or_else(|| prepare(number), |device| Ok(Some(device)))
}

#[cold]
fn prepare(number: i64) -> Result<Option<&'static Device>> {
    const INITIAL_DEVICE: i64 = -1;
    let started = DEVICES.get(number as usize).and_then(OnceLock::get);
    started.map_or(Ok(()), |device| device.backend.check_usable())?;
    let count = device_count();
    if number == count as i64 || number == INITIAL_DEVICE || policy() == Policy::Disabled {
        return Ok(None);
    }
    let Some(place) = DEVICES[..count].get(number as usize) else {
        fail!(
            "there is no device {number}: the program has {count}, numbered from 0, and {count} is the host. \
             Check the device number and OMP_DEFAULT_DEVICE"
        );
    };
    let device = match place.get() {
        Some(device) => device,
        None => {
            let hardware = lock(&REGISTRY).numbered[number as usize];
            let backend = match hardware {
                Hardware::Host(_) => Backend::Host,
                Hardware::Gpu(index) => match Runtime::get()?.devices().get(index) {
                    Some(gpu) => Backend::Gpu(gpu),
                    None => fail!("GPU {index} has gone since the devices were counted"),
                },
            };
            backend.check_usable()?;
            place.get_or_init(|| Box::leak(Box::new(Device::new(number as u32, backend))))
        }
    };
    Ok(device.update_libraries(count as u32)?.then_some(device))
}

/// The device that a construct runs on, or `None` if its host version is to run.
#[inline]
pub fn device_for_construct(number: i64, location: Location) -> Option<&'static Device> {
    let number = resolve_default(number);
    ready(number).or_else(|| prepare_for_construct(number, location))
}

/// A construct without a `device` clause passes -1.
#[inline]
pub fn resolve_default(number: i64) -> i64 {
    if number == -1 {
        libomp::default_device().into()
    } else {
        number
    }
}

#[cold]
fn prepare_for_construct(number: i64, location: Location) -> Option<&'static Device> {
    let has_started = started_devices().next().is_some();
    if !has_started && device_count() == 0 {
        if policy() == Policy::Mandatory {
            let reason = lock(&REGISTRY).silent_reason.clone();
            fatal(
                location,
                format_args!(
                    "there is no device{}",
                    reason.map_or_else(String::new, |why| format!(": {why}"))
                ),
            );
        }
        return None;
    }
    let device = device(number).unwrap_or_else(|error| fatal(location, error));
    if device.is_none()
        && policy() == Policy::Mandatory
        && (0..device_count() as i64).contains(&number)
    {
        fatal(
            location,
            format_args!("device {number} could load none of the program's code"),
        );
    }
    device
}

/// Gives a number to every device, whether or not an image fits it, for `llvm-omp-device-info`.
pub fn number_all_hardware() {
    device_count();
    let gpus = Runtime::peek(<[_]>::len).unwrap_or(0);
    let mut registry = lock(&REGISTRY);
    registry.number(
        (0..gpus)
            .map(Hardware::Gpu)
            .chain((0..backend::HOST_DEVICE_COUNT).map(Hardware::Host)),
    );
}
