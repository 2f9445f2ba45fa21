//! Scalar loads.

use super::{Spaces, Window};
use crate::group::{Failure, Fallible};
use crate::slot::Slot;
use crate::step::Input;
use crate::wave::Wave;
use crate::{Access, AccessKind, FaultKind};

#[derive(Clone, Copy)]
pub struct ScalarLoad {
    pub dst: Slot,
    /// 16 at most.
    pub dwords: usize,
    pub base: Slot,
    pub index: Input,
    pub offset: i64,
}

impl ScalarLoad {
    pub fn access(&self, wave: &Wave) -> Access {
        let index = u64::from(self.index.scalar(wave)).wrapping_add_signed(self.offset);
        Access {
            address: wave.scalar_pair(self.base).wrapping_add(index) & !3,
            size: 4 * self.dwords as u32,
            kind: AccessKind::Read,
        }
    }

    pub fn run(&self, pc: u64, wave: &mut Wave, spaces: &mut Spaces) -> Fallible {
        let address = self.access(wave).address;
        let dwords = &mut wave.scalars[self.dst.index()..][..self.dwords];
        read(spaces, pc, address, dwords).map_err(|fault| Failure::of_wave(*fault, wave))
    }
}

pub fn read(
    spaces: &mut Spaces,
    pc: u64,
    address: u64,
    dwords: &mut [u32],
) -> Result<(), Box<FaultKind>> {
    let (size, kind) = (size_of_val(dwords) as u32, AccessKind::Read);
    let (window, present) = match spaces.window(
        pc,
        Access {
            address,
            size,
            kind,
        },
    ) {
        Ok(window) => (*window, size as usize),
        Err(fault) => widened(spaces, address, dwords.len()).ok_or(fault)?,
    };
    dwords.fill(0);
    // SAFETY: the window holds `present` bytes from the address, and so does the slice.
    unsafe {
        window
            .host(address, 0)
            .copy_to(dwords.as_mut_ptr().cast(), present)
    };
    Ok(())
}

/// Compilers widen an aligned scalar load to a size that exists, though it then runs past the end
/// of its object. The excess is never used, and reads as zero.
/// Gives the window, and how many bytes are present.
#[cold]
fn widened(spaces: &mut Spaces, address: u64, dwords: usize) -> Option<(Window, usize)> {
    let window = spaces
        .find(address)
        .filter(|window| window.holds(address, 1))?;
    let present = (4 * dwords).min((window.start + window.len - address) as usize);
    let is_aligned = address.is_multiple_of(4 * dwords.min(4) as u64);
    (is_aligned && (dwords == 1 || present > 2 * dwords)).then_some((window, present))
}
