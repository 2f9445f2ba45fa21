//! Host services: what a running kernel asks of the host, such as printing.
//!
//! omprtl's device runtime appends its requests to a ring, and LLVM's makes calls through RPC.
//! An image that makes requests gets a [`Channel`]. One thread serves all channels, so a kernel
//! makes progress whatever the thread that launched it is doing. A GPU cannot wake that thread
//! through documented HSA calls, so it polls, and sleeps while no such image's device has work.

mod printf;
mod requests;
mod ring;
mod rpc;

use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

pub use requests::FortranStatement;
use requests::Handler;
use ring::Ring;

use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;
use crate::{Device, Module, Result, Stream, gpu};

/// The longest that a request waits, and what a long silent kernel costs: a wake-up this often.
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// After a request the thread polls this long without sleeping, as a wave that it has answered
/// sends the next part of its call within microseconds.
const ALERT: Duration = Duration::from_micros(50);
/// The thread stays awake this long, so that a program which launches often seldom has to wake it.
const LINGER: Duration = Duration::from_millis(100);

static CHANNELS: Mutex<Vec<Weak<Channel>>> = Mutex::new(Vec::new());
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
static IS_AWAKE: AtomicBool = AtomicBool::new(false);
/// Goes with the lock of `CHANNELS`.
static WOKEN: Condvar = Condvar::new();

/// How one loaded image's requests reach the host.
pub(super) struct Channel {
    ring: Option<Ring>,
    rpc: Option<rpc::Server>,
    device: &'static Device,
    /// Held while reading the ring, so that requests are handled in their order.
    handler: Mutex<Handler>,
}

impl Channel {
    /// `None` if the module makes no requests.
    pub fn open(module: &Module) -> Result<Option<Arc<Self>>> {
        let (ring, rpc) = (Ring::for_module(module)?, rpc::Server::for_module(module)?);
        if ring.is_none() && rpc.is_none() {
            return Ok(None);
        }
        let channel = Arc::new(Self {
            ring,
            rpc,
            device: module.device(),
            handler: Mutex::default(),
        });
        let mut channels = lock(&CHANNELS);
        if !HAS_THREAD.load(Ordering::Relaxed) {
            gpu::spawn(c"omprtl-services", serve_for_ever)?;
            HAS_THREAD.store(true, Ordering::Relaxed);
        }
        channels.retain(|other| other.strong_count() != 0);
        channels.push(Arc::downgrade(&channel));
        Ok(Some(channel))
    }

    /// Lets the module's kernels use the channel.
    pub fn connect(
        &self,
        module: &Module,
        stream: &mut Stream,
        fortran: Option<FortranStatement>,
    ) -> Result {
        lock(&self.handler).fortran = fortran;
        if let Some(rpc) = &self.rpc {
            rpc.connect(module, stream)?;
        }
        let ring = self.ring.as_ref();
        ring.map_or(Ok(()), |ring| ring.connect(module, stream))
    }

    pub fn has_rpc(&self) -> bool {
        self.rpc.is_some()
    }

    /// Call it after launching a kernel that may make requests.
    #[inline]
    pub fn watch() {
        // With the fence in `serve_for_ever`: either we see it asleep, or it sees the launch.
        fence(Ordering::SeqCst);
        if !IS_AWAKE.load(Ordering::Relaxed) && !IS_AWAKE.swap(true, Ordering::Relaxed) {
            let _no_lost_wake_up = lock(&CHANNELS);
            WOKEN.notify_one();
        }
    }

    /// Handles the requests that are complete, and says whether there were any.
    fn serve(&self) -> bool {
        let had_calls = self.rpc.as_ref().is_some_and(rpc::Server::serve);
        had_calls | self.ring.as_ref().is_some_and(|ring| self.read(ring))
    }

    fn read(&self, ring: &Ring) -> bool {
        if !ring.has_unhandled() {
            return false;
        }
        // First, so that a thread of the program which holds this lock can still flush.
        let _stdout = requests::StdoutLock::take();
        let mut handler = lock(&self.handler);
        ring.read_batch(|records| handler.handle(records))
    }

    /// Returns once all requests of the kernels that have ended have been handled.
    #[inline]
    pub fn flush(&self) {
        if check_not_forked().is_err() {
            return;
        }
        if let Some(ring) = self.ring.as_ref().filter(|ring| ring.has_unhandled()) {
            self.read_all(ring);
        }
        if let Some(rpc) = &self.rpc {
            rpc.flush();
        }
    }

    #[cold]
    fn read_all(&self, ring: &Ring) {
        let (end, start) = (ring.reserved(), Instant::now());
        while ring.consumed() < end {
            if self.read(ring) {
                continue;
            }
            // Another kernel is still writing the next record, or never will.
            if self.device.has_failed() {
                return;
            }
            thread::sleep(pause_after(start));
        }
    }
}

/// As [`TargetKernel::flush_requests`](super::TargetKernel::flush_requests), for every image.
#[inline]
pub fn flush() {
    if HAS_THREAD.load(Ordering::Relaxed) && check_not_forked().is_ok() {
        // By position, so that a wait allocates nothing and holds no lock while it serves.
        let count = lock(&CHANNELS).len();
        for position in (0..count).rev() {
            let channel = lock(&CHANNELS).get(position).and_then(Weak::upgrade);
            channel.inspect(|channel| channel.flush());
        }
    }
}

fn any_channel(test: impl Fn(&Channel) -> bool) -> bool {
    let channels: Vec<_> = lock(&CHANNELS).iter().filter_map(Weak::upgrade).collect();
    channels
        .iter()
        .fold(false, |any, channel| any | test(channel))
}

fn pause_after(last_request: Instant) -> Duration {
    (last_request.elapsed() / 8).clamp(Duration::from_micros(20), LONGEST_PAUSE)
}

/// A kernel that prints to a closed pipe must end the program, as the host's own output would.
fn accept_broken_pipes() {
    // SAFETY: the set is initialised before it is read, and only this thread's mask changes.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
    }
}

fn serve_for_ever() {
    accept_broken_pipes();
    let mut last_request = None;
    loop {
        drop(WOKEN.wait_while(lock(&CHANNELS), |_| !IS_AWAKE.load(Ordering::Relaxed)));
        let woken = Instant::now();
        loop {
            if any_channel(Channel::serve) {
                last_request = Some(Instant::now());
                continue;
            }
            if woken.elapsed() > LINGER {
                IS_AWAKE.store(false, Ordering::Relaxed);
                fence(Ordering::SeqCst);
                if !any_channel(|channel| channel.device.is_busy()) {
                    break;
                }
                IS_AWAKE.store(true, Ordering::Relaxed);
            }
            match last_request {
                Some(time) if time.elapsed() < ALERT => thread::yield_now(),
                _ => thread::sleep(last_request.map_or(LONGEST_PAUSE, pause_after)),
            }
        }
    }
}
