//! Idle streams wait here for their next user. Each thread keeps its last one at hand.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Mutex;

use super::Stream;
use super::timeline::Timeline;
use crate::sync::lock;
use crate::{Device, Result};

#[derive(Default)]
pub(crate) struct StreamPool {
    idle: Mutex<Vec<&'static mut Stream>>,
    timelines: Mutex<Vec<&'static Timeline>>,
}

impl StreamPool {
    #[cold]
    fn take(&self, device: &'static Device) -> &'static mut Stream {
        let idle = lock(&self.idle).pop();
        idle.unwrap_or_else(|| {
            let timeline = Box::leak(Box::default());
            lock(&self.timelines).push(timeline);
            Box::leak(Box::new(Stream::new(device, timeline)))
        })
    }

    #[cold]
    fn put(stream: &'static mut Stream) {
        // In a forked child, the lock may belong to a thread that is gone.
        if crate::gpu::runtime::check_not_forked().is_ok() {
            lock(&stream.device.streams.idle).push(stream);
        }
    }

    /// Whether any stream is lent out with work, or is in the middle of sending some.
    pub fn any_busy(&self) -> bool {
        let busy = || {
            lock(&self.timelines)
                .iter()
                .any(|timeline| timeline.end().is_some())
        };
        // A packet is published just after it is sent, and may fault in between.
        (0..20).any(|_| {
            busy() || {
                std::thread::sleep(std::time::Duration::from_millis(50));
                false
            }
        })
    }

    pub fn any_unfinished(&self) -> bool {
        lock(&self.timelines)
            .iter()
            .any(|timeline| timeline.end().is_some())
    }

    pub(super) fn timelines(&self) -> Vec<&'static Timeline> {
        lock(&self.timelines).clone()
    }

    pub fn wait_for_all(&self, device: &Device) -> Result<()> {
        self.timelines()
            .into_iter()
            .filter_map(|timeline| timeline.end()?.hold())
            .try_for_each(|slot| slot.wait(device))
    }
}

struct AtHand(Cell<Option<&'static mut Stream>>);

impl Drop for AtHand {
    fn drop(&mut self) {
        if let Some(stream) = self.0.take() {
            StreamPool::put(stream);
        }
    }
}

thread_local! {
    // Gone by the time that `atexit` handlers run; they use the pool.
    static AT_HAND: AtHand = const { AtHand(Cell::new(None)) };
}

/// A stream on loan. Dropping it waits for its work and gives it back.
pub struct PooledStream(NonNull<Stream>);

// SAFETY: this is a `&'static mut Stream` in all but being movable out of a destructor.
unsafe impl Send for PooledStream {}

impl PooledStream {
    #[inline]
    pub(crate) fn take(device: &'static Device) -> Self {
        let stream = match AT_HAND.try_with(|at_hand| at_hand.0.take()) {
            Ok(Some(stream)) if ptr::eq(stream.device, device) => stream,
            Ok(Some(stream)) => {
                StreamPool::put(stream);
                device.streams.take(device)
            }
            _ => device.streams.take(device),
        };
        Self(stream.into())
    }

    /// One word that C can hold, until it goes to [`PooledStream::from_raw`].
    #[inline]
    pub fn into_raw(self) -> NonNull<Stream> {
        std::mem::ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `raw` comes from [`PooledStream::into_raw`], and is not used again.
    #[inline]
    pub unsafe fn from_raw(raw: NonNull<Stream>) -> Self {
        Self(raw)
    }
}

impl Deref for PooledStream {
    type Target = Stream;

    #[inline]
    fn deref(&self) -> &Stream {
        // SAFETY: the loan is exclusive, and streams are never freed.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for PooledStream {
    #[inline]
    fn deref_mut(&mut self) -> &mut Stream {
        // SAFETY: the loan is exclusive, and streams are never freed.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for PooledStream {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the loan is exclusive, and ends here.
        let stream = unsafe { &mut *self.0.as_ptr() };
        // After a failure the device is broken, so the stream refuses all further work.
        if !stream.is_idle() {
            let _ = stream.synchronize_early();
        }
        stream.label_copies(|| None);
        stream.nonblocking = false;
        let mut left_over = Some(stream);
        let _ = AT_HAND.try_with(|at_hand| left_over = at_hand.0.replace(left_over.take()));
        if let Some(stream) = left_over {
            StreamPool::put(stream);
        }
    }
}
