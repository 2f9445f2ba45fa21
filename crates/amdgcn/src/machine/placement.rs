//! Where a work-group lies in the grid.

use super::{Fault, LaneFault, Site, Wave};

#[derive(Clone, Copy, Default)]
pub struct Placement {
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
        Fault { kind, site }
    }
}
