//! The memory behind `malloc` on the device. It is large, so only an image that uses it gets one.

use super::program::write_words;
use super::settings::Settings;
use crate::{Module, Result, Stream};

/// Our device runtime's, which only images that use it define: a start and a size.
const HEAP: &str = "__omprtl_heap";
/// LLVM's, up to release 21, which every image defines.
const LLVM_HEAP: &str = "__omp_rtl_device_memory_pool";
const LLVM_TRACKER: &str = "__omp_rtl_device_memory_pool_tracker";

pub(super) fn provide(module: &Module, stream: &mut Stream) -> Result {
    let default_size = (module.device().limits().memory_bytes / 8).min(512 << 20);
    let size = Settings::get()
        .heap_bytes
        .map_or(default_size, |size| size as u64);
    if size == 0 {
        return Ok(());
    }
    let allocate = || {
        module.allocate(size as usize).map_err(|cause| {
            cause.context("no room for the device heap, whose size LIBOMPTARGET_HEAP_SIZE sets")
        })
    };
    let image = module.code_object();
    if image.symbol(HEAP).is_some() {
        write_words(module, stream, HEAP, &[allocate()?, size])?;
    }
    if let Some(variable) = image.symbol(LLVM_HEAP)
        && image.code().any(|code| refers_to(code, variable.address))
    {
        let start = allocate()?;
        // The device adds the size to the address of this variable, not to the heap's start.
        let size_as_used = (start + size).wrapping_sub(module.global(LLVM_HEAP)?.address);
        write_words(module, stream, LLVM_HEAP, &[start, size_as_used])?;
        write_words(module, stream, LLVM_TRACKER, &[0, 0, u32::MAX.into(), 0])?;
    }
    Ok(())
}

/// Whether the code at `start` may use the 16 bytes at `address`.
///
/// Code reaches a protected symbol by adding a literal to the address of the instruction that
/// holds the literal, give or take a word. Chance matches only cost a needless heap.
fn refers_to((start, code): (u64, &[u8]), address: u64) -> bool {
    let mut distance = address.wrapping_sub(start).wrapping_sub(8) as u32;
    // No early exit, so that the loop is vectorised.
    code.as_chunks().0.iter().fold(false, |found, &word| {
        let near = u32::from_le_bytes(word).wrapping_sub(distance) < 40;
        distance = distance.wrapping_sub(4);
        found | near
    })
}
