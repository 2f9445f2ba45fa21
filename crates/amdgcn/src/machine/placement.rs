//! Where a work-group lies in the grid.

use super::{Fault, LaneFault, Reg, Site, Wave};

#[derive(Clone, Copy)]
pub struct Grid {
    /// In work-items.
    size: [u32; 3],
    workgroup_size: [u32; 3],
    /// In each dimension.
    groups: [u32; 3],
}

impl Grid {
    /// No size may be 0.
    pub fn new(size: [u32; 3], workgroup_size: [u16; 3]) -> Self {
        let workgroup_size = workgroup_size.map(u32::from);
        Self {
            size,
            workgroup_size,
            groups: [0, 1, 2].map(|d| size[d].div_ceil(workgroup_size[d])),
        }
    }

    pub fn groups(&self) -> u64 {
        self.groups
            .map(u64::from)
            .into_iter()
            .fold(1, u64::saturating_mul)
    }

    /// Of the work-group that comes `number`th, x varying fastest.
    #[inline(always)]
    pub fn placement(&self, number: u64) -> Placement {
        let [x, y, _] = self.groups.map(u64::from);
        let id = match number < x {
            true => [number as u32, 0, 0],
            false => [number % x, number / x % y, number / x / y].map(|id| id as u32),
        };
        let size = [0, 1, 2]
            .map(|d| self.workgroup_size[d].min(self.size[d] - id[d] * self.workgroup_size[d]));
        Placement { number, id, size }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub number: u64,
    pub id: [u32; 3],
    /// Less than the dispatch's work-group size at the grid's far edges.
    pub size: [u32; 3],
}

impl Placement {
    pub fn workitems(&self) -> usize {
        self.size.iter().product::<u32>() as usize
    }

    /// The ID of the work-item that comes `number`th.
    #[inline(always)]
    pub fn workitem(&self, number: usize) -> [u32; 3] {
        let (number, [x, y, _]) = (number as u32, self.size);
        match number < x {
            true => [number, 0, 0],
            false => [number % x, number / x % y, number / x / y],
        }
    }

    pub fn site(&self, pc: u64, workitem: usize) -> Site {
        Site {
            pc,
            workgroup: self.id,
            workitem: self.workitem(workitem),
        }
    }

    #[cold]
    pub fn fault(&self, wave: &Wave, LaneFault { kind, lane, pc }: LaneFault) -> Fault {
        let site = self.site(pc.unwrap_or(wave.pc), wave.first_workitem as usize + lane);
        let return_address = wave.scalar_pair(Reg::RETURN_ADDRESS);
        Fault {
            kind,
            site,
            return_address,
        }
    }
}
