//! An instruction's access to memory, as observers see it.

use crate::isa::Scope;
use crate::machine::{Access, MAX_LANES, Reg, Wave};
use crate::step::access::{Direction, Pointer, ScalarLoad, VectorAccess};
use crate::step::ordering;

#[derive(Clone, Copy)]
pub struct AccessEvent {
    pub pc: u64,
    /// Of its registers, only those of a store whose addresses are not strided by its size are sure to
    /// hold their values.
    pub direction: Direction,
    /// In each lane.
    pub size: u32,
    /// A scalar load counts as one by every lane.
    pub lanes: u64,
    pub addresses: Addresses,
    /// As [`ordering::synchronises`].
    pub synchronises: bool,
    /// Set by compiled code, which has also made sure that what the lanes read is valid.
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

/// How the addresses of the active lanes lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// All the same, as they are if there is one lane.
    Uniform,
    /// Each lane's bytes follow those that the lane before has or would have.
    Dense,
    Scattered,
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
            bytes: load.bytes as u8,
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

    /// Those of inactive lanes mean nothing.
    #[inline(always)]
    pub fn all_addresses(&self, wave: &Wave) -> [u64; MAX_LANES] {
        match self.addresses {
            Addresses::InRegisters(pointer) => pointer.all_addresses(wave),
            Addresses::Strided { first, stride } => {
                let (mut addresses, mut next) = ([0; MAX_LANES], first);
                for address in &mut addresses {
                    (*address, next) = (next, next.wrapping_add_signed(stride));
                }
                addresses
            }
        }
    }

    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    #[inline(always)]
    pub fn shape(&self, wave: &Wave) -> Shape {
        let has_stride = |wanted: u32| match self.addresses {
            Addresses::Strided { stride, .. } => stride == wanted.into(),
            Addresses::InRegisters(pointer) => pointer.has_stride(wave, self.lanes, wanted),
        };
        match () {
            () if self.lanes.is_power_of_two() || has_stride(0) => Shape::Uniform,
            () if has_stride(self.size) => Shape::Dense,
            () => Shape::Scattered,
        }
    }

    /// The lanes' accesses as one, if they leave no gap.
    #[inline(always)]
    pub fn as_one(&self, shape: Shape, wave: &Wave) -> Option<Access> {
        let first = self.first_lane();
        let count = match shape {
            Shape::Uniform => 1,
            Shape::Dense => Some((self.lanes >> first).trailing_ones())
                .filter(|&count| count == self.lanes.count_ones())?,
            Shape::Scattered => return None,
        };
        Some(Access {
            size: self.size * count,
            ..self.in_lane(wave, first)
        })
    }

    /// Whether two lanes of a store have the same data. It must not be both [dense](Shape::Dense) and computed.
    #[inline(always)]
    pub fn stores_alike(&self, wave: &Wave, a: usize, b: usize) -> bool {
        let bits = u32::MAX >> (32 - 8 * self.size.min(4));
        let mut data = self.direction.data()[0]
            .into_iter()
            .flat_map(|first| first.run(self.size.div_ceil(4) as usize));
        a == b || data.all(|reg| (wave.lane(reg, a) ^ wave.lane(reg, b)) & bits == 0)
    }
}
