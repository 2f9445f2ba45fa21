//! Starting HSA, finding the GPUs, and what becomes of both across a `fork`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};

use crate::gpu::hsa::{Agent, Fault, FaultSink, Hsa, Pool, PoolFlags, Segment};
use crate::gpu::memory::HostMemory;
use crate::gpu::settings::Settings;
use crate::sync::lock;
use crate::{Device, Error, Result, error, events};

/// The GPUs of this process. HSA is never shut down once they are in use, so that programs can
/// offload from destructors and `atexit` handlers.
pub struct Runtime {
    library_path: PathBuf,
    platform: &'static Platform,
    devices: Vec<Device>,
}

/// What all devices share.
pub(crate) struct Platform {
    pub hsa: Hsa,
    pub settings: Settings,
    pub cpu: Agent,
    pub gpus: Vec<Agent>,
    pub kernarg_pool: Pool,
    pub staging_pool: Pool,
    pub host_memory: HostMemory,
}

type Started = Result<&'static Runtime>;

/// The outcome of starting HSA, while it has only been peeked at and can still be undone.
static TENTATIVE: Mutex<Option<Started>> = Mutex::new(None);
static IN_USE: OnceLock<Started> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

impl Runtime {
    /// Starts HSA on the first call. There is at least one device, or the error says why not.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        IN_USE.get().unwrap_or_else(Self::take_into_use).clone()
    }

    #[cold]
    fn take_into_use() -> &'static Started {
        watch_forks();
        let mut tentative = lock(&TENTATIVE);
        IN_USE.get_or_init(|| tentative.take().unwrap_or_else(Self::start))
    }

    /// Opens the HSA library without starting it. Its destructors then run after the exit
    /// handlers that are registered later, which may still offload.
    pub fn preload() {
        // `get` gives the error to whoever needs a device.
        let _ = Hsa::open();
    }

    /// Looks at the devices without using them, so that a later `fork` gives two working processes.
    pub fn peek<T>(look: impl FnOnce(&[Device]) -> T) -> Result<T> {
        watch_forks();
        let mut tentative = lock(&TENTATIVE);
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
        Self::machine_has_gpu() || crate::settings::text("OMPRTL_HSA_LIBRARY").is_some()
    }

    /// Whether AMD's kernel driver is loaded.
    pub fn machine_has_gpu() -> bool {
        Path::new("/dev/kfd").exists()
    }

    fn start() -> Started {
        events::start();
        let settings = Settings::from_environment();
        let (hsa, library_path) = Hsa::open()?;
        hsa.init().map_err(|cause| {
            let remedy = if Self::machine_has_gpu() {
                "Check that you may read and write /dev/kfd (groups render and video)"
            } else {
                "There is no /dev/kfd: no AMD GPU, no amdgpu driver, or a container without it"
            };
            error!(NoDevice, "{}: {cause}. {remedy}", library_path.display())
        })?;
        let platform = Box::leak(Box::new(Platform::discover(hsa, settings)?));
        let devices = (0..platform.gpus.len())
            .map(|index| Device::new(platform, index))
            .collect::<Result<_>>()?;
        let runtime = Box::leak(Box::new(Self {
            library_path,
            platform,
            devices,
        }));
        hsa.send_memory_faults_to(runtime)?;
        super::stream::start_clock(hsa)?;
        Ok(runtime)
    }
}

impl FaultSink for Runtime {
    fn claim(&self, agent: u64, fault: Fault) -> bool {
        // With nothing of ours in flight, the fault belongs to another user of HSA, such as HIP.
        let device = self
            .devices
            .iter()
            .find(|device| device.agent.id() == agent);
        let Some(device) = device.filter(|device| device.streams.any_busy()) else {
            return false;
        };
        device.claim(agent, fault);
        // ROCr reports only the first memory fault of a process, so a second would be a hang.
        for other in &self.devices {
            let cause = format!(
                "GPU {} had a memory fault, which ends all offloading",
                device.index()
            );
            other.claim(
                agent,
                Fault {
                    cause,
                    address: None,
                },
            );
        }
        true
    }
}

impl Platform {
    fn discover(hsa: Hsa, settings: Settings) -> Result<Self> {
        let (mut gpus, mut host) = (Vec::new(), None);
        for agent in hsa.agents()? {
            match agent.device_type()? {
                "GPU" => gpus.push(agent),
                // A NUMA node without memory has no pools.
                "CPU" if host.is_none() => {
                    host = find_pool(agent, |flags| flags.kernarg)?.map(|pool| (agent, pool));
                }
                _ => {}
            }
        }
        if gpus.is_empty() {
            return Err(match std::env::var("ROCR_VISIBLE_DEVICES") {
                Ok(list) => error!(
                    NoDevice,
                    "HSA lists no GPU. Check ROCR_VISIBLE_DEVICES={list:?}"
                ),
                Err(_) => error!(
                    NoDevice,
                    "HSA lists no GPU. Check that this ROCm supports the card"
                ),
            });
        }
        let (cpu, kernarg_pool) =
            host.ok_or_else(|| error!(Hsa, "HSA lists no host memory for kernel arguments"))?;
        let staging_pool =
            find_pool(cpu, |flags| flags.fine_grained && !flags.kernarg)?.unwrap_or(kernarg_pool);
        let host_memory = HostMemory::new(hsa, staging_pool, &gpus, &settings);
        Ok(Self {
            hsa,
            settings,
            cpu,
            gpus,
            kernarg_pool,
            staging_pool,
            host_memory,
        })
    }
}

/// The agent's first global pool that can be allocated from and has the `wanted` flags.
pub(crate) fn find_pool(agent: Agent, wanted: impl Fn(PoolFlags) -> bool) -> Result<Option<Pool>> {
    for pool in agent.pools()? {
        if pool.segment()? == Segment::Global && wanted(pool.flags()?) && pool.allocatable()? {
            return Ok(Some(pool));
        }
    }
    Ok(None)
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

thread_local! {
    /// Keeps other threads from starting HSA in the middle of a fork.
    static HELD_ACROSS_FORK: RefCell<Option<MutexGuard<'static, Option<Started>>>> = const { RefCell::new(None) };
}

fn watch_forks() {
    extern "C" fn before() {
        let mut tentative = lock(&TENTATIVE);
        if let Some(Ok(runtime)) = tentative.take() {
            // SAFETY: `peek` let no handle escape. Each process starts HSA anew on first use.
            let _ = unsafe { runtime.platform.hsa.shut_down() };
        }
        let _ = HELD_ACROSS_FORK.try_with(|held| held.replace(Some(tentative)));
    }
    extern "C" fn in_parent() {
        let _ = HELD_ACROSS_FORK.try_with(RefCell::take);
    }
    extern "C" fn in_child() {
        FORKED.store(matches!(IN_USE.get(), Some(Ok(_))), Ordering::Relaxed);
        in_parent();
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handlers do not unwind, and this library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
}
