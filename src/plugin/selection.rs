//! Which images we accept, and which of a fat binary's images each GPU gets.
//!
//! libomptarget shows the images one at a time, and hands the last accepted one to every device.
//! The others lie beside it in their containers, where we can look at them.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use super::{devices, guard};
use crate::image::abi::DeviceImage;
use crate::image::choose;
use crate::image::container::Container;
use crate::sync::lock;
use crate::{Device, ErrorKind, LoadedObject, Result, Runtime, log};

/// For each program or library, by the address of its entries, where its first image starts.
static LIBRARIES: Mutex<BTreeMap<usize, Library>> = Mutex::new(BTreeMap::new());

struct Library {
    first_image: std::ops::Range<usize>,
    warned: bool,
}

/// The end of the loaded segment that holds `address`, if the dynamic loader mapped it.
fn segment_end(address: usize) -> Option<usize> {
    Some(LoadedObject::at(address)?.segment_at(address)?.end)
}

/// `first`, then the images in the containers that follow it.
fn with_followers(first: &'static [u8]) -> Vec<&'static [u8]> {
    let mut images = vec![first];
    let Some(end) = segment_end(first.as_ptr().addr()) else {
        return images;
    };
    let start = first.as_ptr_range().end.addr().next_multiple_of(8);
    // SAFETY: this is the rest of the segment that holds the image.
    let mut rest =
        unsafe { std::slice::from_raw_parts(start as *const u8, end.saturating_sub(start)) };
    while let Ok(container) = Container::parse(rest) {
        images.push(container.image);
        rest = rest
            .get(container.size.next_multiple_of(8)..)
            .unwrap_or_default();
    }
    images
}

/// All images of the program or library that `image` belongs to.
///
/// # Safety
/// `image` is live.
unsafe fn family(image: &DeviceImage) -> Vec<&'static [u8]> {
    // SAFETY: the caller vouches for the image.
    let bytes = unsafe { image.contents.bytes() };
    let here = bytes.as_ptr().addr()..bytes.as_ptr_range().end.addr();
    let mut libraries = lock(&LIBRARIES);
    let key = image.entries.begin.addr();
    // The record may be of a library that was closed, or of an image made at run time.
    if let Some(Library { first_image, .. }) = libraries.get(&key)
        && let Some(end) = segment_end(here.start)
        && segment_end(first_image.start) == Some(end)
        && first_image.end <= end
    {
        // SAFETY: the range lies in the same mapped segment as the image.
        let first = unsafe {
            std::slice::from_raw_parts(first_image.start as *const u8, first_image.len())
        };
        let images = with_followers(first);
        if images.iter().any(|other| other.as_ptr() == bytes.as_ptr()) {
            return images;
        }
    }
    libraries.insert(
        key,
        Library {
            first_image: here,
            warned: false,
        },
    );
    with_followers(bytes)
}

/// The best image for `device` among `image` and its siblings.
///
/// # Safety
/// `image` is live.
pub unsafe fn image_for(image: &DeviceImage, device: &Device) -> Result<&'static [u8]> {
    // SAFETY: the caller vouches for the image.
    choose(unsafe { family(image) }, device.isas())
}

/// Not 0 if the image fits a GPU.
///
/// # Safety
/// `image` is live.
unsafe fn is_valid(image: Option<&DeviceImage>) -> i32 {
    let Some(image) = image else { return 0 };
    guard(0, || {
        // SAFETY: the caller vouches for the image.
        let (bytes, images) = unsafe { (image.contents.bytes(), family(image)) };
        let verdict = Runtime::peek(|devices| {
            let choice_for = |device: &Device| choose(images.iter().copied(), device.isas());
            let usable = devices.iter().filter(|device| choice_for(device).is_ok());
            // Another plugin may take images that are not for AMD's GPUs.
            if usable.map(devices::note_fit).count() == 0
                && let Err(reason) = choice_for(&devices[0])
                && reason.kind() != ErrorKind::NotFound
                && let Some(library) = lock(&LIBRARIES).get_mut(&image.entries.begin.addr())
                && !std::mem::replace(&mut library.warned, true)
            {
                log::warn(format_args!("the GPU is not used: {reason}"));
            }
            devices
                .iter()
                .any(|device| choose([bytes], device.isas()).is_ok())
        });
        Ok(verdict.unwrap_or(false).into())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_is_valid_binary(image: Option<&DeviceImage>) -> i32 {
    // SAFETY: libomptarget passes a live image.
    unsafe { is_valid(image) }
}

/// The second argument names the image's target, which the image itself does more reliably.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_is_valid_binary_info(
    image: Option<&DeviceImage>,
    _: *const c_void,
) -> i32 {
    // SAFETY: libomptarget passes a live image.
    unsafe { is_valid(image) }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_supports_empty_images() -> i32 {
    0
}
