//! Host services: what a running kernel asks of the host, such as printing.
//!
//! An image that makes requests gets a [`Channel`]. One thread serves all channels, so a kernel
//! makes progress whatever the thread that launched it is doing. A GPU cannot wake that thread
//! through documented HSA calls, so it polls, and sleeps while no such image's device has work.

mod printf;
mod requests;
mod ring;

use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

pub use requests::FortranStatement;
use requests::Handler;
use ring::Ring;

use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;
use crate::{Module, Result, Stream, gpu};

/// The longest that a request waits, and what a long silent kernel costs: a wake-up this often.
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// The thread stays awake this long, so that a program which launches often seldom has to wake it.
const LINGER: Duration = Duration::from_millis(100);

static CHANNELS: Mutex<Vec<Weak<Channel>>> = Mutex::new(Vec::new());
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
static IS_AWAKE: AtomicBool = AtomicBool::new(false);
/// Goes with the lock of `CHANNELS`.
static WOKEN: Condvar = Condvar::new();

/// How one loaded image's requests reach the host.
pub(super) struct Channel {
    ring: Ring,
    /// Held while reading the ring, so that requests are handled in their order.
    handler: Mutex<Handler>,
}

impl Channel {
    /// `None` if the module makes no requests.
    pub fn open(module: &Module) -> Result<Option<Arc<Self>>> {
        let Some(ring) = Ring::for_module(module)? else {
            return Ok(None);
        };
        let channel = Arc::new(Self {
            ring,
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
        self.ring.connect(module, stream)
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
        if !self.ring.has_unhandled() {
            return false;
        }
        // First, so that a thread of the program which holds this lock can still flush.
        let _stdout = requests::StdoutLock::take();
        let mut handler = lock(&self.handler);
        self.ring.read_batch(|records| handler.handle(records))
    }

    /// Returns once all requests made so far have been handled.
    #[inline]
    pub fn flush(&self) {
        if check_not_forked().is_ok() && self.ring.has_unhandled() {
            self.serve_all();
        }
    }

    #[cold]
    fn serve_all(&self) {
        let (end, start) = (self.ring.reserved(), Instant::now());
        while self.ring.consumed() < end {
            if self.serve() {
                continue;
            }
            // Another kernel is still writing the next record, or never will.
            if self.ring.device().has_failed() {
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

fn serve_for_ever() {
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
                if !any_channel(|channel| channel.ring.device().is_busy()) {
                    break;
                }
                IS_AWAKE.store(true, Ordering::Relaxed);
            }
            thread::sleep(last_request.map_or(LONGEST_PAUSE, pause_after));
        }
    }
}
