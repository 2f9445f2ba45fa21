//! Kernel descriptors.

use crate::FrontEnd;
use crate::memory::Span;

/// The fields of a kernel descriptor that concern its packets.
pub struct Descriptor {
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    pub kernarg_size: u32,
    pub wave_size: u32,
    pub dynamic_stack: bool,
}

impl Descriptor {
    /// `None` if no descriptor can be at this GPU address.
    pub fn at(front: &impl FrontEnd, address: u64) -> Option<Self> {
        let mapping = front
            .mapping_at(address)
            .filter(|_| address.is_multiple_of(64))?;
        let span = Span::within(mapping, address, 64)?;
        // SAFETY: the span is this long.
        let words = unsafe { span.host.cast::<[u32; 16]>().read_unaligned() };
        Some(Self {
            group_segment_size: words[0],
            private_segment_size: words[1],
            kernarg_size: words[2],
            wave_size: if words[14] & 1 << 10 != 0 { 32 } else { 64 },
            dynamic_stack: words[14] & 1 << 11 != 0,
        })
    }
}
