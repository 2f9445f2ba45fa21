//! Finds kernel descriptors.

use amdgcn::Descriptor;

use crate::FrontEnd;
use crate::memory::Span;

/// `None` if no descriptor can be at this GPU address.
pub fn descriptor_at(front: &impl FrontEnd, address: u64) -> Option<Descriptor> {
    let mapping = front
        .mapping_at(address)
        .filter(|_| address.is_multiple_of(64))?;
    let span = Span::within(mapping, address, 64)?;
    // SAFETY: the span is this long.
    Some(Descriptor::from_dwords(unsafe {
        span.host.cast::<[u32; 16]>().read_unaligned()
    }))
}
