//! Entry points that launch, wait, and order streams with events.

use std::sync::Mutex;

use smallvec::SmallVec;

use super::abi::AsyncInfo;
use super::devices::device;
use super::images::KernelHandle;
use super::{required, status};
use crate::image::abi::KernelArguments;
use crate::openmp::services;
use crate::sync::lock;
use crate::{Clauses, Event, PooledStream, Result, Stream, error, events, kernel_name};

impl AsyncInfo {
    #[inline]
    fn stream(&mut self) -> Option<&mut Stream> {
        // SAFETY: the word is a stream on loan to this info, which one thread uses at a time.
        self.queue.map(|mut stream| unsafe { stream.as_mut() })
    }

    #[inline]
    fn take_stream(&mut self) -> Option<PooledStream> {
        // SAFETY: the word came from `into_raw`, and is cleared here.
        self.queue
            .take()
            .map(|stream| unsafe { PooledStream::from_raw(stream) })
    }

    /// Waits for the work and for the output of its kernels, and gives the stream back.
    #[inline]
    fn finish(&mut self) -> Result {
        let Some(mut stream) = self.take_stream() else {
            return Ok(());
        };
        let outcome = stream.synchronize();
        services::flush();
        outcome
    }
}

/// Sends work on the stream in `info`, which gets one if it has none. Without `info`, waits for it.
#[inline]
pub fn on_stream(
    number: i32,
    info: Option<&mut AsyncInfo>,
    send: impl FnOnce(&mut Stream) -> Result<()>,
) -> i32 {
    status(|| {
        let device = device(number)?;
        let mut own = AsyncInfo { queue: None };
        let info = info.unwrap_or(&mut own);
        if info.queue.is_none() {
            info.queue = Some(device.stream()?.into_raw());
        }
        let sent = info.stream().map_or(Ok(()), send);
        sent.and(own.finish())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_launch_kernel(
    number: i32,
    kernel: Option<&KernelHandle>,
    pointers: *const u64,
    offsets: *const i64,
    arguments: Option<&KernelArguments>,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    on_stream(number, info, |stream| {
        let kernel = required(kernel, "the kernel")?.kernel()?;
        let &KernelArguments {
            count,
            teams,
            thread_limit,
            trip_count,
            dynamic_lds_bytes,
            ..
        } = required(arguments, "the kernel's arguments")?;
        if count > 0 && (pointers.is_null() || offsets.is_null()) {
            return Err(error!(
                InvalidArgument,
                "the list of {count} arguments is null"
            ));
        }
        let _span = events::span(|| format!("launch {}", kernel_name::readable(kernel.name())));
        // SAFETY: both lists have `count` items.
        let word =
            |index| unsafe { (*pointers.add(index)).wrapping_add_signed(*offsets.add(index)) };
        // Filled in place, since collecting would move all of its storage.
        let mut words = SmallVec::<[u64; 256]>::new();
        words.extend((0..count as usize).map(word));
        // SAFETY: these are the arguments that the compiler meant for the kernel.
        unsafe {
            kernel.launch(
                stream,
                &words,
                &Clauses {
                    teams,
                    thread_limit,
                    trip_count,
                    dynamic_lds_bytes,
                },
            )
        }
    })
}

#[inline]
fn synchronize(number: i32, info: Option<&mut AsyncInfo>) -> i32 {
    status(|| {
        device(number)?;
        let _span = events::span(|| "wait".to_owned());
        required(info, "the async info")?.finish()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_synchronize(number: i32, info: Option<&mut AsyncInfo>) -> i32 {
    synchronize(number, info)
}

/// Clears the queue word if the work is done.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_query_async(number: i32, info: Option<&mut AsyncInfo>) -> i32 {
    status(|| {
        device(number)?;
        let info = required(info, "the async info")?;
        let done = info.stream().map_or(Ok(true), Stream::poll);
        if !matches!(done, Ok(false)) {
            info.take_stream();
            services::flush();
        }
        done.map(drop)
    })
}

/// As large as libomptarget 18's structure, for interop objects.
#[repr(C)]
struct OwnedAsyncInfo {
    info: AsyncInfo,
    rest: [usize; 6],
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_init_async_info(
    number: i32,
    place: Option<&mut *mut OwnedAsyncInfo>,
) -> i32 {
    status(|| {
        let place = required(place, "the place for the async info")?;
        let queue = Some(device(number)?.stream()?.into_raw());
        *place = Box::into_raw(Box::new(OwnedAsyncInfo {
            info: AsyncInfo { queue },
            rest: [0; 6],
        }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_release_async_info(
    number: i32,
    owned: Option<Box<OwnedAsyncInfo>>,
) -> i32 {
    synchronize(number, owned.map(|owned| owned.info).as_mut())
}

/// libomptarget makes an event for every mapping, so they are recycled.
#[expect(clippy::vec_box, reason = "libomptarget holds their addresses")]
static SPARE_EVENTS: Mutex<Vec<Box<Event>>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_create_event(number: i32, place: Option<&mut *mut Event>) -> i32 {
    status(|| {
        device(number)?;
        let place = required(place, "the place for the event")?;
        let spare = lock(&SPARE_EVENTS).pop();
        *place = Box::into_raw(spare.unwrap_or_default());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_destroy_event(number: i32, event: *mut Event) -> i32 {
    status(|| {
        device(number)?;
        // SAFETY: the event is one that `create_event` made, and libomptarget is done with it.
        let mut event = unsafe { Box::from_raw(required(event.as_mut(), "the event")?) };
        event.clear();
        lock(&SPARE_EVENTS).push(event);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_record_event(
    number: i32,
    event: Option<&Event>,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    on_stream(number, info, |stream| {
        required(event, "the event").map(|event| stream.record(event))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_wait_event(
    number: i32,
    event: Option<&Event>,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    on_stream(number, info, |stream| {
        stream.wait(required(event, "the event")?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_sync_event(number: i32, event: Option<&Event>) -> i32 {
    status(|| {
        device(number)?;
        required(event, "the event")?.synchronize()
    })
}
