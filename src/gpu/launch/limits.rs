//! What a kernel and its device allow of a grid.

use super::Grid;
use crate::gpu::device::Limits;
use crate::image::KernelInfo;
use crate::{Error, Result, error};

pub(crate) struct GroupLimits {
    pub max_size: u32,
    max_dimensions: [u32; 3],
    required_size: Option<[u32; 3]>,
    /// ROCm 7 limits the work-groups. Before it, only the 32 bits of a packet limited work-items.
    max_groups: [u32; 3],
    fixed_lds_bytes: u32,
    max_lds_bytes: u32,
}

impl GroupLimits {
    pub fn new(device: &Limits, kernel: &KernelInfo) -> Self {
        let metadata = kernel.metadata.as_ref();
        Self {
            max_size: device
                .max_group_size
                .min(metadata.map_or(u32::MAX, |m| m.max_flat_workgroup_size)),
            max_dimensions: device.max_group_dimensions,
            required_size: metadata
                .and_then(|m| m.required_workgroup_size)
                .filter(|size| !size.contains(&0)),
            max_groups: device.max_grid_dimensions,
            fixed_lds_bytes: kernel.group_segment_size,
            max_lds_bytes: device.lds_bytes,
        }
    }

    /// Gives the grid's size in work-items.
    #[inline(always)]
    pub fn check(&self, grid: &Grid) -> Result<[u32; 3]> {
        // Most launches have one dimension, and fit.
        if let (1, [groups, 1, 1], [size, 1, 1], None) = (
            grid.dimensions,
            grid.groups,
            grid.group_size,
            self.required_size,
        ) && let Some(work_items @ 1..) = groups.checked_mul(size)
            && groups <= self.max_groups[0]
            && size <= self.max_size.min(self.max_dimensions[0])
        {
            return Ok([work_items, 1, 1]);
        }
        self.check_each_axis(*grid)
    }

    #[cold]
    fn check_each_axis(&self, grid: Grid) -> Result<[u32; 3]> {
        let grid = &grid;
        let mut work_items = [0; 3];
        for (axis, work_items) in work_items.iter_mut().enumerate() {
            let size = grid.group_size[axis];
            let count = u64::from(grid.groups[axis]) * u64::from(size);
            let fits = if axis < grid.dimensions.into() {
                grid.groups[axis] <= self.max_groups[axis] && count <= u32::MAX.into()
            } else {
                count == 1
            };
            if count == 0 || !fits || size > self.max_dimensions[axis] {
                return Err(self.refuse_axis(grid, axis));
            }
            *work_items = count as u32;
        }
        let size: u64 = grid
            .group_size
            .iter()
            .map(|&size| u64::from(size))
            .product();
        if size > self.max_size.into()
            || grid.dimensions.wrapping_sub(1) > 2
            || self
                .required_size
                .is_some_and(|size| size != grid.group_size)
        {
            return Err(self.refuse_group(grid, size));
        }
        Ok(work_items)
    }

    /// Gives the LDS of a work-group, fixed and dynamic together.
    #[inline(always)]
    pub fn check_lds(&self, dynamic_bytes: u64) -> Result<u32> {
        let total = u64::from(self.fixed_lds_bytes) + dynamic_bytes;
        if total > self.max_lds_bytes.into() {
            return Err(self.refuse_lds(dynamic_bytes));
        }
        Ok(total as u32)
    }

    #[cold]
    fn refuse_lds(&self, dynamic_bytes: u64) -> Error {
        let (fixed, limit) = (self.fixed_lds_bytes, self.max_lds_bytes);
        error!(
            Limit,
            "{fixed} bytes of fixed and {dynamic_bytes} of dynamic LDS exceed the device's limit of {limit} for a work-group"
        )
    }

    #[cold]
    fn refuse_axis(&self, grid: &Grid, axis: usize) -> Error {
        let (name, groups, size) = (
            ["x", "y", "z"][axis],
            grid.groups[axis],
            grid.group_size[axis],
        );
        if groups == 0 || size == 0 {
            error!(
                InvalidArgument,
                "the grid is empty: {groups} groups of {size} threads in {name}"
            )
        } else if axis >= grid.dimensions.into() {
            error!(
                InvalidArgument,
                "a grid of {} dimensions must have size 1 in {name}", grid.dimensions
            )
        } else if size > self.max_dimensions[axis] {
            error!(
                Limit,
                "{size} threads in {name} exceed the device's limit of {} for a work-group",
                self.max_dimensions[axis]
            )
        } else if groups > self.max_groups[axis] {
            error!(
                Limit,
                "{groups} groups in {name} exceed the device's limit of {}", self.max_groups[axis]
            )
        } else {
            error!(
                Limit,
                "{groups} groups of {size} threads in {name} exceed the device's limit of {} threads for a grid",
                u32::MAX
            )
        }
    }

    #[cold]
    fn refuse_group(&self, grid: &Grid, size: u64) -> Error {
        match self.required_size {
            _ if !(1..=3).contains(&grid.dimensions) => error!(
                InvalidArgument,
                "a grid has 1 to 3 dimensions, not {}", grid.dimensions
            ),
            Some(required) => error!(
                Limit,
                "the kernel was compiled for work-groups of exactly {required:?}, not {:?}",
                grid.group_size
            ),
            None => error!(
                Limit,
                "{size} threads exceed the kernel's limit of {} for a work-group", self.max_size
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grid_limits_of_rocm_7_count_work_groups() {
        let limits = GroupLimits {
            max_size: 1024,
            max_dimensions: [1024; 3],
            required_size: None,
            max_groups: [i32::MAX as u32, 65_535, 65_535],
            fixed_lds_bytes: 0,
            max_lds_bytes: 0,
        };
        let check = |groups| {
            let grid = Grid {
                dimensions: 3,
                groups,
                group_size: [4, 16, 16],
                dynamic_lds_bytes: 0,
            };
            limits.check(&grid).map_err(|error| error.to_string())
        };
        assert_eq!(check([1, 65_535, 5000]), Ok([4, 1_048_560, 80_000]));
        assert!(
            check([1, 65_536, 1])
                .unwrap_err()
                .contains("65536 groups in y")
        );
        assert!(
            check([1 << 30, 1, 1])
                .unwrap_err()
                .contains("4294967295 threads")
        );
    }
}
