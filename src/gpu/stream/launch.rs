//! Sending kernels.

use std::ptr;

use super::timing::Activity;
use super::{Latest, Stream};
use crate::gpu::device::ScratchNeed;
use crate::gpu::hsa::Dispatch;
use crate::gpu::launch::ArgumentLayout;
use crate::{Error, Grid, Kernel, Result, error, kernel_name};

/// The most bytes for one [`Stream::stash`]. Every wave reads them from host memory, as it does
/// kernel arguments, so larger data is better copied to the device.
pub const STASH_LIMIT: usize = 512;

impl Stream {
    /// Puts bytes where the next kernel on this stream can read and write them, without a copy
    /// to the device, and gives their address.
    #[inline]
    pub fn stash(&mut self, bytes: &[u8]) -> Result<u64> {
        debug_assert!(bytes.len() <= STASH_LIMIT);
        crate::gpu::runtime::check_not_forked()?;
        // A type's size is a multiple of its alignment.
        let alignment = 1 << (bytes.len() | STASH_LIMIT).trailing_zeros();
        let address = self.kernel_arguments.take(bytes.len(), alignment)?;
        // SAFETY: the piece is ours, in host memory, and large enough.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        self.has_stash = true;
        Ok(address)
    }

    /// Launches a kernel whose arguments are pointers and scalars, each given as a 64-bit word:
    /// `first`, if there is one, and then `rest`.
    ///
    /// # Safety
    /// The kernel is sound to run with these arguments, and what they point at stays valid until
    /// the stream has been waited for.
    #[inline(always)]
    pub unsafe fn launch_words(
        &mut self,
        kernel: &Kernel,
        first: Option<u64>,
        rest: &[u64],
        grid: &Grid,
    ) -> Result<()> {
        // SAFETY: the caller says that the kernel is sound to run with these arguments.
        unsafe { self.send_words(kernel, first, rest, grid) }
            .map_err(|cause| name_kernel(cause, kernel))
    }

    /// Launches with each argument's bytes, which are checked against the metadata. For a pointer
    /// to dynamic LDS, such as OpenCL's `__local`, they hold the size that it needs.
    ///
    /// # Safety
    /// As for [`Stream::launch_words`].
    #[inline]
    pub unsafe fn launch<'a>(
        &mut self,
        kernel: &Kernel,
        arguments: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        grid: &Grid,
    ) -> Result<()> {
        // SAFETY: the caller says that the kernel is sound to run with these arguments.
        unsafe { self.send_typed(kernel, arguments, grid) }
            .map_err(|cause| name_kernel(cause, kernel))
    }

    /// # Safety
    /// As for [`Stream::launch_words`].
    #[inline(always)]
    unsafe fn send_words(
        &mut self,
        kernel: &Kernel,
        first: Option<u64>,
        rest: &[u64],
        grid: &Grid,
    ) -> Result<()> {
        // SAFETY: the caller says that the kernel is sound to run with these arguments.
        unsafe {
            match &kernel.layout {
                Some(layout) => self.send_words_in(layout, kernel, first, rest, grid),
                None => self.send_words_without_metadata(kernel, first, rest, *grid),
            }
        }
    }

    /// # Safety
    /// As for [`Stream::launch_words`].
    #[cold]
    unsafe fn send_words_without_metadata(
        &mut self,
        kernel: &Kernel,
        first: Option<u64>,
        rest: &[u64],
        grid: Grid,
    ) -> Result<()> {
        let layout = infer_layout(kernel, first.iter().chain(rest).map(|_| 8))?;
        // SAFETY: the caller says that the kernel is sound to run with these arguments.
        unsafe { self.send_words_in(&layout, kernel, first, rest, &grid) }
    }

    /// # Safety
    /// As for [`Stream::launch_words`].
    #[inline(always)]
    unsafe fn send_words_in(
        &mut self,
        layout: &ArgumentLayout,
        kernel: &Kernel,
        first: Option<u64>,
        rest: &[u64],
        grid: &Grid,
    ) -> Result<()> {
        let count = usize::from(first.is_some()) + rest.len();
        if count != layout.explicit.len() {
            return Err(wrong_count(layout.explicit.len(), count));
        }
        let write = |block: &mut [u8]| {
            if layout.words_only {
                let words = block.as_chunks_mut().0;
                let (first_place, other_places) = words.split_at_mut(first.is_some().into());
                for (place, word) in first_place.iter_mut().zip(first) {
                    *place = word.to_le_bytes();
                }
                for (place, word) in other_places.iter_mut().zip(rest) {
                    *place = word.to_le_bytes();
                }
            } else {
                write_narrowed(block, layout, first, rest)?;
            }
            Ok(grid.dynamic_lds_bytes.into())
        };
        // SAFETY: the caller says that the kernel is sound to run with these arguments.
        unsafe { self.dispatch(kernel, layout, grid, write) }
    }

    /// # Safety
    /// As for [`Stream::launch_words`].
    #[inline]
    unsafe fn send_typed<'a>(
        &mut self,
        kernel: &Kernel,
        arguments: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        grid: &Grid,
    ) -> Result<()> {
        let inferred;
        let layout = match kernel.layout.as_deref() {
            Some(layout) => layout,
            None => {
                inferred = infer_layout(kernel, arguments.clone().map(<[u8]>::len))?;
                &inferred
            }
        };
        if arguments.len() != layout.explicit.len() {
            return Err(wrong_count(layout.explicit.len(), arguments.len()));
        }
        let write = |block: &mut [u8]| {
            let fixed_lds = u64::from(kernel.info().group_segment_size);
            let mut lds_end = fixed_lds + u64::from(grid.dynamic_lds_bytes);
            for (index, (argument, bytes)) in layout.explicit.iter().zip(arguments).enumerate() {
                if bytes.len() != argument.size {
                    return Err(error!(
                        InvalidArgument,
                        "argument {index} has {} bytes, but the kernel takes {}",
                        bytes.len(),
                        argument.size
                    ));
                }
                let place = &mut block[argument.offset..][..argument.size];
                match (argument.lds_alignment, <[u8; 4]>::try_from(bytes)) {
                    (Some(alignment), Ok(size)) => {
                        let start = lds_end.next_multiple_of(alignment.into());
                        place.copy_from_slice(&(start as u32).to_le_bytes());
                        lds_end = start + u64::from(u32::from_le_bytes(size));
                    }
                    _ => place.copy_from_slice(bytes),
                }
            }
            Ok(lds_end - fixed_lds)
        };
        // SAFETY: the caller says that the kernel is sound to run with these arguments.
        unsafe { self.dispatch(kernel, layout, grid, write) }
    }

    /// `write_explicit` fills in the zeroed argument block, and gives the bytes of dynamic LDS.
    ///
    /// # Safety
    /// As for [`Stream::launch_words`].
    #[inline(always)]
    unsafe fn dispatch(
        &mut self,
        kernel: &Kernel,
        layout: &ArgumentLayout,
        grid: &Grid,
        write_explicit: impl FnOnce(&mut [u8]) -> Result<u64>,
    ) -> Result<()> {
        if !ptr::eq(kernel.device, self.device) {
            return Err(error!(
                InvalidArgument,
                "it is loaded on GPU {}, and the stream is on GPU {}",
                kernel.device.index(),
                self.device.index()
            ));
        }
        let grid_size = kernel.limits.check(grid)?;
        // The kernel may be able to reach the host memory that earlier copies fill.
        self.deliver_downloads()?;
        self.make_room()?;
        let queue = self.queue(
            kernel
                .scratch
                .is_some_and(ScratchNeed::is_lent_for_one_launch),
        )?;
        if let Some(need) = kernel.scratch {
            self.device
                .make_room_for_scratch(need, &queue.largest_scratch);
        }
        // With AVX-512, glibc's `memset` of 0 bytes is slow for as long as nothing touches the page.
        let size = layout.size.max(1);
        let arguments = self.kernel_arguments.take(size, layout.alignment)?;
        // SAFETY: the piece is ours, in host memory, and `size` long.
        let block = unsafe {
            ptr::write_bytes(arguments as *mut u8, 0, size);
            std::slice::from_raw_parts_mut(arguments as *mut u8, layout.size)
        };
        let lds_bytes = kernel.limits.check_lds(write_explicit(block)?)?;
        layout.write_implicit(block, grid);
        let packet = Dispatch {
            dimensions: grid.dimensions,
            group_size: grid.group_size.map(|size| size as u16),
            grid_size,
            private_bytes: kernel.private_bytes,
            lds_bytes,
            kernel_object: kernel.object,
            arguments,
        };
        let (slot, broken) = (self.begin()?, &self.device.health.broken);
        // On one queue, the packet's barrier bit keeps the order.
        let follows_on_queue = !self.is_idle()
            && matches!(self.latest, Latest::Packet(latest) if ptr::eq(latest, queue));
        self.progress.note_kernel(kernel.name);
        // SAFETY: the caller says that the kernel is sound to run. Its module waits for the device
        // before it unloads, and the stream keeps the arguments and signals until it retires.
        unsafe {
            if !follows_on_queue && let Some(latest) = self.dependency_of_packet() {
                queue.hardware.barrier([Some(latest), None], None, broken);
            }
            queue
                .hardware
                .dispatch(&packet, follows_on_queue, &slot.signal, broken);
        }
        self.has_stash = false;
        self.sent(slot, Latest::Packet(queue), Some(kernel.name), || {
            Activity::Kernel {
                symbol: kernel.name,
                groups: grid.groups,
                group_size: grid.group_size,
            }
        });
        Ok(())
    }
}

#[cold]
fn infer_layout(kernel: &Kernel, sizes: impl Iterator<Item = usize>) -> Result<ArgumentLayout> {
    ArgumentLayout::infer(
        sizes,
        kernel.module().code_object().version(),
        kernel.info().kernarg_size,
    )
}

/// For a kernel with arguments that are narrower than a word.
#[cold]
fn write_narrowed(
    block: &mut [u8],
    layout: &ArgumentLayout,
    first: Option<u64>,
    rest: &[u64],
) -> Result<()> {
    let words = first.iter().chain(rest);
    for (index, (argument, word)) in layout.explicit.iter().zip(words).enumerate() {
        if argument.size > 8 || argument.lds_alignment.is_some() {
            return Err(error!(
                InvalidArgument,
                "argument {index} is not a pointer or a scalar, as this kind of launch needs"
            ));
        }
        block[argument.offset..][..argument.size]
            .copy_from_slice(&word.to_le_bytes()[..argument.size]);
    }
    Ok(())
}

#[cold]
fn wrong_count(expected: usize, given: usize) -> Error {
    error!(
        InvalidArgument,
        "it takes {expected} arguments, not {given}"
    )
}

#[cold]
fn name_kernel(cause: Error, kernel: &Kernel) -> Error {
    cause.context(format_args!(
        "cannot launch kernel {}",
        kernel_name::readable(kernel.name)
    ))
}
