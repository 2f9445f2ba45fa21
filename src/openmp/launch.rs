//! Launching a `target` region: its geometry, launch environment and launch info.

use super::{Clauses, TargetKernel, report_launch};
use crate::{MemoryKind, Result, Stream, error};

/// The launch environment of a kernel that needs none.
const NO_LAUNCH_ENVIRONMENT: u64 = u64::MAX;
const REDUCTION_BUFFER_OFFSET: usize = 256;

/// A launch environment and the reduction buffer that it points at, in one device allocation.
/// Kernels leave its counters at 0, and a stream runs one at a time, so it serves them all.
#[derive(Default)]
struct ReductionSpace {
    address: u64,
    buffer_bytes: usize,
}

impl TargetKernel {
    /// # Safety
    /// The kernel is sound to run with these arguments, and what they point at stays valid until
    /// the stream has been waited for.
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &mut Stream,
        arguments: &[u64],
        clauses: &Clauses,
    ) -> Result<()> {
        let present = self.environment.present;
        let count = self
            .argument_count()
            .unwrap_or(arguments.len() + usize::from(present));
        // Only the image tells whether the compiler added the launch-environment pointer.
        let environment = match count.checked_sub(arguments.len()) {
            Some(0) if !present => Ok(None),
            Some(1) => {
                launch_environment(stream, self.environment.reduction_buffer_bytes).map(Some)
            }
            _ => Err(error!(
                InvalidArgument,
                "it takes {} arguments, not {}",
                count.saturating_sub(present.into()),
                arguments.len()
            )),
        }
        .map_err(|cause| cause.context(format_args!("cannot launch kernel {}", self.name())))?;
        let grid = self.grid(clauses);
        report_launch(self, arguments.len(), clauses, &grid);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { stream.launch_words(self, environment, arguments, &grid) }
    }
}

#[inline]
fn launch_environment(stream: &mut Stream, buffer_bytes: usize) -> Result<u64> {
    if buffer_bytes == 0 {
        return Ok(NO_LAUNCH_ENVIRONMENT);
    }
    match stream.local::<ReductionSpace>() {
        space if space.buffer_bytes >= buffer_bytes => Ok(space.address),
        _ => grow_reduction_space(stream, buffer_bytes),
    }
}

#[cold]
fn grow_reduction_space(stream: &mut Stream, buffer_bytes: usize) -> Result<u64> {
    let device = stream.device();
    let outgrown: ReductionSpace = std::mem::take(stream.local());
    if outgrown.buffer_bytes > 0 {
        stream.synchronize()?;
        device.free(outgrown.address)?;
    }
    let address = device.allocate(REDUCTION_BUFFER_OFFSET + buffer_bytes, MemoryKind::Device)?;
    // Two 32-bit counters, then the buffer's address.
    let environment = [0, address + REDUCTION_BUFFER_OFFSET as u64].map(u64::to_le_bytes);
    stream.label_copies(|| Some(crate::trace::SET_UP.to_owned()));
    // SAFETY: the allocation is new, and longer than the environment.
    if let Err(cause) = unsafe { stream.write(address, environment.as_flattened()) } {
        device.free(address)?;
        return Err(cause);
    }
    *stream.local() = ReductionSpace {
        address,
        buffer_bytes,
    };
    Ok(address)
}
