//! Scalar loads.

use crate::machine::memory::{AddressSpace, Window, host};
use crate::machine::{Access, AccessKind, Fallible, FaultKind, LaneFault, Reg, Wave};
use crate::step::Input;

#[derive(Clone, Copy)]
pub struct ScalarLoad {
    pub dst: Reg,
    /// 16 at most.
    pub dwords: usize,
    /// Four for each dword, or else 1 or 2, which are extended with zeros.
    pub bytes: usize,
    pub base: Reg,
    pub index: Input,
    pub offset: i64,
}

impl ScalarLoad {
    /// The bits of the address that count.
    pub fn address_mask(&self) -> u64 {
        !(self.bytes.min(4) as u64 - 1)
    }

    pub fn access(&self, wave: &Wave) -> Access {
        let index = u64::from(self.index.scalar(wave)).wrapping_add_signed(self.offset);
        Access {
            address: wave.scalar_pair(self.base).wrapping_add(index) & self.address_mask(),
            size: self.bytes as u32,
            kind: AccessKind::Read,
        }
    }

    pub fn run(&self, pc: u64, wave: &mut Wave, memory: &mut AddressSpace) -> Fallible {
        let address = self.access(wave).address;
        let dwords = &mut wave.scalars[self.dst.index()..][..self.dwords];
        read(memory, pc, address, self.bytes, dwords)
            .map_err(|fault| LaneFault::of_wave(*fault, wave))
    }
}

pub fn read(
    memory: &mut AddressSpace,
    pc: u64,
    address: u64,
    bytes: usize,
    dwords: &mut [u32],
) -> Result<(), Box<FaultKind>> {
    let (size, kind) = (bytes as u32, AccessKind::Read);
    let (window, present) = match memory.window(
        pc,
        Access {
            address,
            size,
            kind,
        },
    ) {
        Ok(window) => (*window, size as usize),
        Err(fault) if bytes < 4 || !bytes.is_power_of_two() => return Err(fault),
        Err(fault) => widened(memory, address, dwords.len()).ok_or(fault)?,
    };
    // SAFETY: the window holds `present` bytes from the address.
    unsafe { host::load_dwords(window.host(address, 0), present, dwords) };
    Ok(())
}

/// Compilers widen an aligned scalar load to a size that exists, though it then runs past the end
/// of its object. The excess is never used, and reads as zero.
/// Gives the window, and how many bytes are present.
#[cold]
fn widened(memory: &mut AddressSpace, address: u64, dwords: usize) -> Option<(Window, usize)> {
    let window = memory
        .find(address)
        .filter(|window| window.holds(address, 1))?;
    memory.land_additions();
    let present = (4 * dwords).min((window.start + window.len - address) as usize);
    let is_aligned = address.is_multiple_of(4 * dwords.min(4) as u64);
    (is_aligned && (dwords == 1 || present > 2 * dwords)).then_some((window, present))
}
