//! An instruction's access to memory, as observers see it.

use crate::isa::Scope;
use crate::machine::{Access, Reg, Wave};
use crate::step::access::{Direction, Pointer, ScalarLoad, VectorAccess};
use crate::step::ordering;

#[derive(Clone, Copy)]
pub struct AccessEvent {
    pub pc: u64,
    /// Of its registers, only those of a store to LDS are sure to hold their values.
    pub direction: Direction,
    /// In each lane.
    pub size: u32,
    /// A scalar load counts as one by every lane.
    pub lanes: u64,
    pub addresses: Addresses,
    /// As [`ordering::synchronises`].
    pub synchronises: bool,
    /// Whether all the lanes are known to lie in the same window.
    pub is_in_one_window: bool,
}

#[derive(Clone, Copy)]
pub enum Addresses {
    InRegisters(Pointer),
    /// From the address that lane 0 has or would have.
    Strided {
        first: u64,
        stride: i64,
    },
}

impl AccessEvent {
    pub fn vector(pc: u64, access: &VectorAccess, lanes: u64) -> Self {
        Self {
            pc,
            direction: access.direction,
            size: access.bytes.into(),
            lanes,
            addresses: Addresses::InRegisters(access.pointer),
            synchronises: ordering::synchronises(access),
            is_in_one_window: false,
        }
    }

    pub fn scalar(pc: u64, load: &ScalarLoad, address: u64, all_lanes: u64) -> Self {
        let access = VectorAccess {
            pointer: Pointer::flat(Reg::ZERO, 0),
            bytes: 4 * load.dwords as u8,
            direction: Direction::Load {
                dst: load.dst,
                signed: false,
            },
            scope: Scope::Wave,
            in_range: None,
        };
        Self {
            addresses: Addresses::Strided {
                first: address,
                stride: 0,
            },
            is_in_one_window: true,
            ..Self::vector(pc, &access, all_lanes)
        }
    }

    #[inline(always)]
    pub fn in_lane(&self, wave: &Wave, lane: usize) -> Access {
        Access {
            address: match self.addresses {
                Addresses::InRegisters(pointer) => pointer.address(wave, lane),
                Addresses::Strided { first, stride } => {
                    first.wrapping_add_signed(stride * lane as i64)
                }
            },
            size: self.size,
            kind: self.direction.kind(),
        }
    }

    /// The lanes' accesses as one, if they are known to leave no gap.
    pub fn as_one(&self, wave: &Wave) -> Option<Access> {
        let Addresses::Strided { stride, .. } = self.addresses else {
            return None;
        };
        let (first, count) = (self.lanes.trailing_zeros(), self.lanes.count_ones());
        let is_dense = stride == self.size.into() && self.lanes.ilog2() - first + 1 == count;
        (stride == 0 || is_dense).then(|| Access {
            size: self.size + stride as u32 * (count - 1),
            ..self.in_lane(wave, first as usize)
        })
    }
}
