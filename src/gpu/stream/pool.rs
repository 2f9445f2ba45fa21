//! Idle streams wait here for their next user. Each thread keeps the last that it used.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Mutex;

use super::Stream;
use super::progress::{self, Progress};
use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;
use crate::{Device, Result, ThreadSlot};

#[derive(Default)]
pub(crate) struct StreamPool {
    idle: Mutex<Vec<&'static mut Stream>>,
    /// Of every stream, idle or lent out.
    progress: Mutex<Vec<&'static Progress>>,
}

impl StreamPool {
    #[cold]
    fn take(&self, device: &'static Device) -> &'static mut Stream {
        let idle = lock(&self.idle).pop();
        idle.unwrap_or_else(|| {
            let progress = Box::leak(Box::new(Progress::new(device)));
            lock(&self.progress).push(progress);
            Box::leak(Box::new(Stream::new(progress)))
        })
    }

    /// Takes from the idle streams the signals that they can spare.
    pub(super) fn trim_idle(&self) {
        for stream in lock(&self.idle).iter_mut() {
            stream.signals.trim();
        }
    }

    pub fn any_busy(&self) -> bool {
        lock(&self.progress).iter().any(|stream| stream.is_busy())
    }

    pub(super) fn all(&self) -> Vec<&'static Progress> {
        lock(&self.progress).clone()
    }

    pub fn wait_for_all(&self) -> Result<()> {
        let ends: Vec<_> = lock(&self.progress)
            .iter()
            .filter_map(|&stream| Some((stream, stream.timeline.end()?)))
            .collect();
        for (stream, end) in ends {
            if let Some(slot) = stream.depend_on(end) {
                progress::wait(stream.device, &slot)?;
            }
        }
        Ok(())
    }
}

/// Goes back to its pool when it is dropped.
struct Idle(NonNull<Stream>);

impl Drop for Idle {
    #[cold]
    fn drop(&mut self) {
        // SAFETY: nothing else refers to an idle stream, and streams are never freed.
        let stream = unsafe { &mut *self.0.as_ptr() };
        // In a forked child, the lock may belong to a thread that is gone.
        if check_not_forked().is_ok() {
            lock(&stream.device.streams.idle).push(stream);
        }
    }
}

thread_local!(static LAST_USED: ThreadSlot<Idle> = const { ThreadSlot::new() });

/// A stream on loan. Dropping it waits for its work and gives it back.
pub struct PooledStream(NonNull<Stream>);

// SAFETY: this is a `&'static mut Stream` in all but being movable out of a destructor.
unsafe impl Send for PooledStream {}

impl PooledStream {
    #[inline]
    pub(crate) fn take(device: &'static Device) -> Self {
        // SAFETY: nothing else refers to an idle stream.
        let is_for_device = |idle: &Idle| ptr::eq(unsafe { idle.0.as_ref() }.device, device);
        match ThreadSlot::take(&LAST_USED).filter(is_for_device) {
            Some(idle) => Self(ManuallyDrop::new(idle).0),
            None => Self(device.streams.take(device).into()),
        }
    }

    /// One word that C can hold, until it goes to [`PooledStream::from_raw`].
    #[inline]
    pub fn into_raw(self) -> NonNull<Stream> {
        ManuallyDrop::new(self).0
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
        // After a failure the device is broken, so the stream refuses all further work.
        if !self.is_idle() {
            let _ = self.synchronize_early();
        }
        self.label_copies(|| None);
        self.is_unattended = false;
        ThreadSlot::replace(&LAST_USED, Idle(self.0));
    }
}
