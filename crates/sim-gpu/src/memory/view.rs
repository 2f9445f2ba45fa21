//! Lends device memory and its shadow to the check for stale data, which runs in the OpenMP runtime.

use std::sync::atomic::AtomicU64;

use super::{Mapping, Span};

#[repr(C)]
pub struct View {
    bytes: *mut u8,
    shadow: *mut u8,
    /// It changes whenever a kernel or copy takes the memory into use.
    uses: &'static AtomicU64,
}

impl View {
    /// Fills in `view` and answers true, if a shadow of these bytes is kept. Whoever makes bytes of the
    /// shadow invalid must ask again before the next kernel, or that may not look at it.
    pub fn lend(
        mapping: Option<&'static Mapping>,
        address: u64,
        size: u64,
        view: &mut std::mem::MaybeUninit<Self>,
    ) -> bool {
        let span = mapping.and_then(|mapping| Span::within(mapping, address, size));
        let Some((mapping, span)) = mapping.zip(span).filter(|(_, span)| !span.shadow.is_null())
        else {
            return false;
        };
        mapping.forget_written_prefix();
        view.write(Self {
            bytes: span.host,
            shadow: span.shadow,
            uses: &mapping.uses,
        });
        true
    }
}
