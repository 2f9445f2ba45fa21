//! The registered libraries, and the numbering of the devices that can run them.
//!
//! Registering only takes note. HSA starts when the program first asks about devices or opens a
//! library, and a device when it is first used.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, Weak};

use omprtl_amdgpu::events::DeviceChange;
use omprtl_amdgpu::image::abi::{self, BinaryDescriptor, requires};
use omprtl_amdgpu::image::container::FileKind;
use omprtl_amdgpu::settings::{Policy, policy};
use omprtl_amdgpu::source::Location;
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{ErrorKind, Result, Runtime, ThreadSlot, events, image, log};

use crate::backend::{self, Backend};
use crate::device::{Registered, TargetDevice};
use crate::diagnostics::{fail, fatal, warn};
use crate::library::Library;
use crate::{libomp, loader};

pub const MAX_DEVICES: usize = 256;

/// Grows whenever a library comes or goes, which makes every cached decision stale. Devices give
/// 0 and 1 other meanings.
static EPOCH: AtomicU64 = AtomicU64::new(2);
static EXAMINED_EPOCH: AtomicU64 = AtomicU64::new(0);
static DEVICE_COUNT: AtomicUsize = AtomicUsize::new(0);
static DEVICES: [OnceLock<&'static TargetDevice>; MAX_DEVICES] = [const { OnceLock::new() }; _];
/// How many libraries have registered and not unregistered.
static OPEN_LIBRARIES: AtomicUsize = AtomicUsize::new(0);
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

/// The library whose memory holds an address that a running construct gave.
pub fn library_at(address: usize) -> Option<Arc<Library>> {
    let registry = lock(&REGISTRY);
    let closed = registry.closed.iter().rev().filter_map(Weak::upgrade);
    (registry.libraries.iter().cloned().chain(closed))
        .find(|library| library.extent.contains(&address))
}

pub fn started_devices() -> impl Iterator<Item = &'static TargetDevice> {
    DEVICES[..DEVICE_COUNT.load(Ordering::Acquire)]
        .iter()
        .filter_map(OnceLock::get)
        .copied()
}

/// The devices that are in use, with nothing left in their tables of libraries that have gone.
pub fn updated_devices() -> impl Iterator<Item = &'static TargetDevice> {
    started_devices().filter_map(|old| device(old.number.into()).ok()?)
}

/// # Safety
/// The descriptor is a compiler's, and stays valid until it is unregistered.
pub unsafe fn register(descriptor: *const BinaryDescriptor) {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        log::set_sink(Some(log::warn_on_stderr));
        events::start();
        stale::start();
        watch_forks();
    });
    libomp::connect();
    // SAFETY: the caller keeps the descriptor until it unregisters it, which closes the library.
    let library = Arc::new(unsafe { Library::new(descriptor) });
    let stated: Vec<_> = (library.contents().iter())
        .flat_map(|contents| abi::requirements(contents.entry_table()))
        .collect();
    stated.into_iter().for_each(require);
    if policy() != Policy::Disabled && library.has_gpu_code {
        static PRELOADED: AtomicBool = AtomicBool::new(false);
        if !PRELOADED.swap(true, Ordering::Relaxed) {
            Runtime::preload();
        }
        if !library.is_permanent {
            loader::prepare_for_constructors();
        }
    }
    let mut registry = lock(&REGISTRY);
    for closed in registry.closed.iter().filter_map(Weak::upgrade) {
        closed.make_way_for(&library);
    }
    registry.libraries.push(Arc::clone(&library));
    registry.unexamined.push(library);
    OPEN_LIBRARIES.fetch_add(1, Ordering::Relaxed);
    EPOCH.fetch_add(1, Ordering::AcqRel);
}

/// Keeps the registry whole across a fork, whatever other threads are doing.
fn watch_forks() {
    thread_local! {
        static HELD: ThreadSlot<MutexGuard<'static, Registry>> = const { ThreadSlot::new() };
    }
    extern "C" fn before() {
        ThreadSlot::replace(&HELD, lock(&REGISTRY));
    }
    extern "C" fn in_parent() {
        ThreadSlot::take(&HELD);
    }
    extern "C" fn in_child() {
        // Sends every construct down the slow path, which finds out about the fork.
        EPOCH.fetch_add(1, Ordering::AcqRel);
        in_parent();
    }
    // SAFETY: the handlers do not unwind, and this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

pub fn unregister(descriptor: *const BinaryDescriptor) {
    // In a forked child the devices are the parent's, and a lock may be held by a lost thread.
    if started_devices().any(|device| device.backend.check_usable().is_err()) {
        return;
    }
    let is_it = |library: &Arc<Library>| library.is(descriptor);
    let Some(library) = lock(&REGISTRY)
        .libraries
        .iter()
        .find(|&one| is_it(one))
        .cloned()
    else {
        return;
    };
    // The library's device code has to outlast its tasks.
    if libomp::may_have_tasks() && (library.is_permanent || loader::is_exiting()) {
        libomp::finish_tasks();
    }
    // The executable stays as it is, for threads and destructors that run until the process ends.
    if !library.is_permanent {
        library.close();
        let mut registry = lock(&REGISTRY);
        registry.libraries.retain(|other| !is_it(other));
        registry.unexamined.retain(|other| !is_it(other));
        registry.closed.retain(|closed| closed.strong_count() != 0);
        registry.closed.push(Arc::downgrade(&library));
        EPOCH.fetch_add(1, Ordering::AcqRel);
    }
    started_devices().for_each(|device| device.run_destructors(&library));
    // At exit this comes before libomp ends its tool, as every library needs libomp.
    if OPEN_LIBRARIES.fetch_sub(1, Ordering::Relaxed) == 1 {
        started_devices()
            .for_each(|device| events::device_change(device.number, DeviceChange::Finished));
    }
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

/// Several threads may examine a library at once, with no lock held. The first to finish counts.
#[cold]
fn examine_new_libraries() {
    let registry = lock(&REGISTRY);
    let (epoch, unexamined) = (epoch(), registry.unexamined.clone());
    drop(registry);
    for library in unexamined {
        let fit = match policy() {
            Policy::Disabled => Fit::default(),
            _ => Fit::of(&library),
        };
        let mut registry = lock(&REGISTRY);
        if registry
            .unexamined
            .first()
            .is_some_and(|first| Arc::ptr_eq(first, &library))
        {
            registry.unexamined.remove(0);
            registry.number(fit.usable.iter().copied());
            registry.silent_reason = registry.silent_reason.take().or(fit.silent_reason.clone());
            drop(registry);
            fit.explain(&library);
        }
    }
    EXAMINED_EPOCH.fetch_max(epoch, Ordering::Release);
}

/// Which hardware can run a library, and why the rest cannot.
#[derive(Default)]
struct Fit {
    usable: Vec<Hardware>,
    refusals: Vec<String>,
    /// Why there is no GPU, on a machine where nobody expects one.
    silent_reason: Option<String>,
}

impl Fit {
    fn of(library: &Library) -> Self {
        let mut fit = Self::default();
        if library.has_gpu_code {
            fit.find_gpus(library);
        }
        let Some(contents) = library.contents() else {
            return fit;
        };
        if contents.image_of(FileKind::X86_64Elf).is_some() {
            fit.usable
                .extend((0..backend::HOST_DEVICE_COUNT).map(Hardware::Host));
        } else if !library.has_gpu_code && contents.images().next().is_some() {
            let foreign = image::choose(contents.images().map(|image| image.bytes), &[]).err();
            let advice = |error| format!("{error}, or run it on LLVM's own libomptarget");
            fit.refusals.extend(foreign.map(advice));
        }
        fit
    }

    fn find_gpus(&mut self, library: &Library) {
        loader::apply_later_settings();
        let found = Runtime::peek(|gpus| {
            let Some(contents) = library.contents() else {
                return;
            };
            for gpu in gpus {
                match backend::choose_gpu_image(&contents, gpu, is_unified())
                    .map_err(|why| why.to_string())
                {
                    Ok(_) => self.usable.push(Hardware::Gpu(gpu.index())),
                    Err(reason) if self.refusals.contains(&reason) => {}
                    Err(reason) => self.refusals.push(reason),
                }
            }
        });
        if let Err(error) = found {
            let expects_a_gpu = Runtime::gpu_is_expected() || events::info_bits() != 0;
            if error.kind() != ErrorKind::NoDevice || expects_a_gpu {
                self.refusals.push(error.to_string());
            } else {
                self.silent_reason = Some(error.to_string());
            }
        }
    }

    fn explain(&self, library: &Library) {
        let reason = self.refusals.join(". On another GPU, ");
        match (self.refusals.is_empty(), self.usable.is_empty()) {
            (true, _) => {}
            (false, true) => library.announce_fallback(&reason),
            (false, false) => warn(format_args!(
                "{} does not use every GPU: {reason}",
                library.name()
            )),
        }
    }
}

impl Registry {
    fn number(&mut self, devices: impl IntoIterator<Item = Hardware>) {
        for hardware in devices {
            if !self.numbered.contains(&hardware) && self.numbered.len() < MAX_DEVICES {
                self.numbered.push(hardware);
            }
        }
        DEVICE_COUNT.store(self.numbered.len(), Ordering::Release);
    }
}

#[inline]
fn started(number: i64) -> Option<&'static TargetDevice> {
    DEVICES.get(number as usize)?.get().copied()
}

/// The device, if it is up to date with the libraries.
#[inline]
fn ready(number: i64) -> Option<&'static TargetDevice> {
    started(number).filter(|device| device.is_ready_for(epoch()))
}

/// The device with this number, with every library loaded, or `None` for the host.
#[inline]
pub fn device(number: i64) -> Result<Option<&'static TargetDevice>> {
    ready(number).map_or_else(|| prepare(number), |device| Ok(Some(device)))
}

/// As [`device`], for a routine that needs no code. A program can then free memory even while
/// there is too little to load its newest library.
#[inline]
pub fn device_for_memory(number: i64) -> Result<Option<&'static TargetDevice>> {
    let usable = started(number).filter(|device| device.is_usable());
    usable.map_or_else(|| prepare(number), |device| Ok(Some(device)))
}

/// `None` for the host.
fn place_of(number: i64) -> Result<Option<&'static OnceLock<&'static TargetDevice>>> {
    const INITIAL_DEVICE: i64 = -1;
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
    Ok(Some(place))
}

/// Fails unless a device or the host has this number. It starts no device.
pub fn check_number(number: i64) -> Result {
    place_of(number).map(drop)
}

#[cold]
fn prepare(number: i64) -> Result<Option<&'static TargetDevice>> {
    started(number).map_or(Ok(()), |device| device.backend.check_usable())?;
    let Some(place) = place_of(number)? else {
        return Ok(None);
    };
    let device = match place.get() {
        Some(device) => device,
        None => {
            let hardware = lock(&REGISTRY).numbered[number as usize];
            let backend = hardware.take_into_use()?;
            place.get_or_init(|| Box::leak(Box::new(TargetDevice::new(number as u32, backend))))
        }
    };
    if OPEN_LIBRARIES.load(Ordering::Relaxed) != 0 {
        let gpu = match device.backend {
            Backend::Gpu(gpu) => Some(gpu.index()),
            Backend::Host => None,
        };
        events::device_change(device.number, DeviceChange::Started { gpu });
    }
    let registry = lock(&REGISTRY);
    let registered = Registered {
        epoch: epoch(),
        libraries: registry.libraries.clone(),
        device_count: registry.numbered.len() as u32,
        is_unified: is_unified(),
    };
    drop(registry);
    Ok(device.update_libraries(&registered)?.then_some(device))
}

impl Hardware {
    fn take_into_use(self) -> Result<Backend> {
        let Self::Gpu(index) = self else {
            return Ok(Backend::Host);
        };
        loader::apply_later_settings();
        let Some(gpu) = Runtime::get()?.devices().get(index) else {
            fail!("GPU {index} has gone since the devices were counted");
        };
        let backend = Backend::Gpu(gpu);
        backend.check_usable().map(|()| backend)
    }
}

/// The device that a construct runs on, or `None` if its host version is to run.
#[inline]
pub fn device_for_construct(number: i64, location: Location) -> Option<&'static TargetDevice> {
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
fn prepare_for_construct(number: i64, location: Location) -> Option<&'static TargetDevice> {
    let is_mandatory = policy() == Policy::Mandatory;
    if started_devices().next().is_none() && device_count() == 0 {
        if is_mandatory {
            let reason = lock(&REGISTRY).silent_reason.clone();
            let reason = reason.map_or_else(String::new, |why| format!(": {why}"));
            fatal(location, format_args!("there is no device{reason}"));
        }
        return None;
    }
    let device = device(number).unwrap_or_else(|error| fatal(location, error));
    if device.is_none() && is_mandatory && (0..device_count() as i64).contains(&number) {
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
    loader::apply_later_settings();
    let gpus = (0..Runtime::peek(<[_]>::len).unwrap_or(0)).map(Hardware::Gpu);
    lock(&REGISTRY).number(gpus.chain((0..backend::HOST_DEVICE_COUNT).map(Hardware::Host)));
}
