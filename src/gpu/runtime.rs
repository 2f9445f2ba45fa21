//! Starting HSA, finding the GPUs, and what becomes of both across a `fork`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};

use super::hsa::{Fault, FaultSink, Hsa};
use super::loader_lock::under_loader_lock;
use super::machine::Machine;
use super::platform::Platform;
use super::settings::Settings;
use crate::sync::lock;
use crate::{Device, Error, Result, ThreadSlot, error, events};

/// The GPUs of this process. HSA is never shut down once they are in use, so that programs can
/// offload from destructors and `atexit` handlers.
pub struct Runtime {
    library_path: PathBuf,
    platform: &'static Platform,
    devices: Vec<Device>,
}

/// Memory that GPUs can reach.
pub struct Allocation {
    pub range: Range<u64>,
    /// `None` on the host.
    pub device: Option<&'static Device>,
}

type Started = Result<&'static Runtime>;

/// The outcome of starting HSA, while it has only been peeked at and can still be undone.
static TENTATIVE: Mutex<Option<Started>> = Mutex::new(None);
static IN_USE: OnceLock<Started> = OnceLock::new();
static STARTED: AtomicBool = AtomicBool::new(false);
/// Whether a start has ended, well or not, and has not been undone.
static HAS_OUTCOME: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

impl Runtime {
    /// Starts HSA on the first call. There is at least one device, or the error says why not.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        IN_USE.get().cloned().unwrap_or_else(Self::take_into_use)
    }

    #[cold]
    fn take_into_use() -> Started {
        Self::start_under_loader_lock()?;
        let mut tentative = lock_tentative()?;
        let start = || {
            let runtime = tentative.take().unwrap_or_else(Self::start)?;
            runtime.platform.hsa.start_handler_thread()?;
            Ok(runtime)
        };
        IN_USE.get_or_init(start).clone()
    }

    /// Makes the first start, unless HSA is open already. Another library may then be in the middle
    /// of starting it, and waiting for the loader's lock. Our own start will not need that lock.
    fn start_under_loader_lock() -> Result {
        if HAS_OUTCOME.load(Ordering::Relaxed) {
            return Ok(());
        }
        check_not_forked()?;
        under_loader_lock("start HSA", || {
            if !Hsa::open().is_ok_and(|(hsa, _)| hsa.is_open()) {
                let mut tentative = lock_tentative()?;
                if IN_USE.get().is_none() {
                    tentative.get_or_insert_with(Self::start);
                }
            }
            Ok(())
        })
    }

    /// Whether HSA is running, for a peek or for good. Never waits.
    pub fn is_started() -> bool {
        STARTED.load(Ordering::Relaxed)
    }

    /// Opens the HSA library without starting it. Its destructors then run after the exit
    /// handlers that are registered later, which may still offload. Says whether there is one.
    pub fn preload() -> bool {
        // `get` gives the error to whoever needs a device.
        Hsa::open().is_ok()
    }

    /// The name or path of the HSA library that the environment now leads to. It is opened, but
    /// neither started nor chosen.
    pub fn find_library() -> Result<PathBuf> {
        Ok(Hsa::search()?.1)
    }

    /// Shuts HSA down if it has only been peeked at, so that its next start reads the environment anew.
    pub fn undo_peek() {
        // Only a forked child fails, and it has nothing to undo.
        let _ = under_loader_lock("restart HSA", || {
            undo(&mut *lock_tentative()?);
            Ok(())
        });
    }

    /// Looks at the devices without using them, so that a later `fork` gives two working processes.
    pub fn peek<T>(look: impl FnOnce(&[Device]) -> T) -> Result<T> {
        if let Some(started) = IN_USE.get() {
            return started.clone().map(|runtime| look(&runtime.devices));
        }
        Self::start_under_loader_lock()?;
        let mut tentative = lock_tentative()?;
        let started = IN_USE
            .get()
            .unwrap_or_else(|| tentative.get_or_insert_with(Self::start));
        started.clone().map(|runtime| look(&runtime.devices))
    }

    #[inline]
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The HSA library's name or path, as it was opened.
    pub fn library_path(&self) -> &Path {
        &self.library_path
    }

    /// Whether having no devices deserves a warning: there is a GPU, or the user chose an HSA library.
    pub fn gpu_is_expected() -> bool {
        Machine::this().has_gpu() || crate::settings::text("OMPRTL_HSA_LIBRARY").is_some()
    }

    /// The allocation that contains `address`, whoever made it: this library, another copy of it
    /// in the same process, or HIP.
    pub fn find_allocation(&'static self, address: u64) -> Result<Option<Allocation>> {
        check_not_forked()?;
        let device_heaps = self
            .devices
            .iter()
            .map(|device| (&device.heap, Some(device)));
        let host_heaps = self.platform.host_memory.heaps().map(|heap| (heap, None));
        // HSA cannot tell our free blocks from live ones.
        if let Some((heap, device)) = device_heaps
            .chain(host_heaps)
            .find(|(heap, _)| heap.holds(address, 1))
        {
            return Ok(heap
                .live_block(address)
                .map(|range| Allocation { range, device }));
        }
        let registration = self.platform.hsa.registration(address)?;
        let found = registration.and_then(|registration| registration.allocation);
        Ok(found
            .filter(|(range, _)| range.contains(&address))
            .map(|(range, owner)| Allocation {
                range,
                device: self
                    .devices
                    .iter()
                    .find(|device| device.agent.id() == owner),
            }))
    }

    fn start() -> Started {
        let started = Self::open_devices();
        HAS_OUTCOME.store(true, Ordering::Relaxed);
        started
    }

    fn open_devices() -> Started {
        events::start();
        let settings = Settings::from_environment();
        let (hsa, library_path) = Hsa::open()?;
        hsa.init().map_err(|cause| {
            let remedy = if Machine::this().has_gpu() {
                "Check that you may read and write /dev/kfd (groups render and video)"
            } else {
                "There is no /dev/kfd: no AMD GPU, no amdgpu driver, or a container without it"
            };
            error!(NoDevice, "{}: {cause}. {remedy}", library_path.display())
        })?;
        shut_down_before_forks();
        let platform = Box::leak(Box::new(Platform::discover(hsa, settings)?));
        let devices = (0..platform.gpus.len())
            .map(|index| Device::new(platform, index))
            .collect::<Result<_>>()?;
        let runtime = Box::leak(Box::new(Self {
            library_path,
            platform,
            devices,
        }));
        // A fork may undo this start. Leak checkers must still find what it allocated.
        static EVER_STARTED: Mutex<Vec<&Runtime>> = Mutex::new(Vec::new());
        let runtime = *lock(&EVER_STARTED).push_mut(runtime);
        hsa.send_memory_faults_to(runtime)?;
        super::stream::start_clock(hsa)?;
        STARTED.store(true, Ordering::Relaxed);
        Ok(runtime)
    }
}

impl FaultSink for Runtime {
    fn claim(&self, agent: u64, fault: Fault) -> bool {
        let faulted = self
            .devices
            .iter()
            .find(|device| device.agent.id() == agent);
        // With nothing of ours in flight, the fault belongs to another user of HSA: HIP, or the
        // other of libomptarget and the C API. That one reports it.
        let ours = faulted.filter(|device| device.is_busy());
        let echo = match ours {
            Some(device) => {
                device.claim(agent, fault);
                format!(
                    "GPU {} had a memory fault, which ends all offloading",
                    device.index()
                )
            }
            None => {
                "another library's work had a memory fault, which ends all offloading".to_owned()
            }
        };
        // ROCr reports only the first memory fault of a process, so a second would be a hang.
        for device in &self.devices {
            device.claim(agent, Fault::without_address(&echo));
        }
        ours.is_some()
    }
}

thread_local! {
    /// Keeps other threads from starting HSA in the middle of a fork.
    static HELD_ACROSS_FORK: ThreadSlot<MutexGuard<'static, Option<Started>>> = const { ThreadSlot::new() };
}

/// Fails in a forked child, where HSA's threads are gone and its queues are the parent's.
#[inline]
pub(crate) fn check_not_forked() -> Result<()> {
    #[cold]
    fn forked() -> Error {
        error!(
            Forked,
            "this process was forked after its parent had used the GPU, which HSA does not \
             allow. Fork before the first use, or exec in the child"
        )
    }
    if FORKED.load(Ordering::Relaxed) {
        Err(forked())
    } else {
        Ok(())
    }
}

fn lock_tentative() -> Result<MutexGuard<'static, Option<Started>>> {
    extern "C" fn in_parent() {
        ThreadSlot::take(&HELD_ACROSS_FORK);
    }
    extern "C" fn in_child() {
        in_parent();
        // Either only if the fork overtook the very first start, on another thread.
        let is_starting = TENTATIVE.try_lock().is_err();
        FORKED.store(is_starting || Runtime::is_started(), Ordering::Relaxed);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handlers do not unwind, and this library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(None, Some(in_parent), Some(in_child));
    });
    check_not_forked()?;
    Ok(lock(&TENTATIVE))
}

fn undo(tentative: &mut Option<Started>) {
    let undone = tentative.take();
    HAS_OUTCOME.fetch_and(undone.is_none(), Ordering::Relaxed);
    if let Some(Ok(runtime)) = undone {
        STARTED.store(false, Ordering::Relaxed);
        // SAFETY: `peek` let no handle escape.
        let _ = unsafe { runtime.platform.hsa.shut_down() };
    }
}

/// Has a tentative start undone before each fork, so that both processes can start HSA anew.
///
/// This must follow `hsa_init`, which registers a handler that takes the lock of ROCr's driver
/// library. Later handlers run earlier, and ours needs that lock.
fn shut_down_before_forks() {
    extern "C" fn before() {
        let mut tentative = lock(&TENTATIVE);
        undo(&mut tentative);
        ThreadSlot::replace(&HELD_ACROSS_FORK, tentative);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), None, None);
    });
}
