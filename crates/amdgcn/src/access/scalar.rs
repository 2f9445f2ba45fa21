//! Scalar loads.

use crate::gang::{Gang, Shape};
use crate::step::{Flow, Group, Handler, Step};
use crate::{Access, AccessKind, FaultKind};

/// The handler of `s_load`, whose sources are a base and an index.
pub fn handler(dwords: u8) -> Option<Handler> {
    Some(match dwords {
        1 => load::<1>,
        2 => load::<2>,
        4 => load::<4>,
        8 => load::<8>,
        16 => load::<16>,
        _ => return None,
    })
}

#[inline(always)]
pub fn address(gang: &Gang, step: &Step, wave: usize) -> u64 {
    let index = u64::from(step.input(1).scalar_in(gang, wave)).wrapping_add(step.immediate);
    step.input(0).pair_in(gang, wave).wrapping_add(index) & !3
}

fn load<const N: usize>(gang: &mut Gang, step: &Step, group: &mut Group) -> Flow {
    let codes = step.input(0).pair_code(gang) | gang.shapes[step.slots[1].index()].code;
    if codes != 0 || !gang.waves.are_together() {
        return load_apart::<N>(gang, step, group);
    }
    match read::<N>(group, step.pc, address(gang, step, 0)) {
        Ok(dwords) => {
            gang.shapes[step.dst.index()..][..N].copy_from_slice(&dwords.map(Shape::uniform));
            Flow::Next
        }
        Err(fault) => group.fail(*fault, gang.first_active_lane()),
    }
}

#[inline(never)]
fn load_apart<const N: usize>(gang: &mut Gang, step: &Step, group: &mut Group) -> Flow {
    let loaded = gang.for_each_wave(|gang| {
        let dwords = read::<N>(group, step.pc, address(gang, step, gang.waves.first()))?;
        (0..N).for_each(|dword| gang.set_scalar(step.dst.plus(dword), dwords[dword]));
        Ok::<_, Box<FaultKind>>(())
    });
    loaded.map_or_else(
        |fault| group.fail(*fault, gang.first_active_lane()),
        |()| Flow::Next,
    )
}

#[inline(always)]
pub fn read<const N: usize>(
    group: &mut Group,
    pc: u64,
    address: u64,
) -> Result<[u32; N], Box<FaultKind>> {
    let (size, kind) = (4 * N as u32, AccessKind::Read);
    match group.spaces.window(
        pc,
        Access {
            address,
            size,
            kind,
        },
    ) {
        // SAFETY: the window holds the access.
        Ok(window) => Ok(unsafe { window.host(address, 0).cast::<[u32; N]>().read_unaligned() }),
        Err(fault) => read_widened(group, address).ok_or(fault),
    }
}

/// Compilers widen an aligned scalar load to a size that exists, though it then runs past the end
/// of its object. The excess is never used, and reads as zero.
#[cold]
fn read_widened<const N: usize>(group: &mut Group, address: u64) -> Option<[u32; N]> {
    let window = group
        .spaces
        .find(address)
        .filter(|window| window.holds(address, 1))?;
    let present = (4 * N).min((window.start + window.len - address) as usize);
    let is_widened = address.is_multiple_of(4 * N.min(4) as u64) && (N == 1 || present > 2 * N);
    let mut dwords = [0; N];
    // SAFETY: the window holds `present` bytes from the address, and so does the array.
    unsafe {
        window
            .host(address, 0)
            .copy_to(dwords.as_mut_ptr().cast(), present)
    };
    is_widened.then_some(dwords)
}
