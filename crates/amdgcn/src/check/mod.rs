//! The optional checks. Each is a step that checked code has before an instruction's own, so that
//! unchecked code pays nothing.

mod dataflow;
mod races;
mod unwritten;

use std::sync::Arc;

use races::{Races, Touch};
pub use unwritten::follow_values;
use unwritten::{Origin, Taints};

use crate::access::scalar;
use crate::access::{Addresses, Pointer, Space, Window};
use crate::gang::{BLOCK, Bits, Gang, Mask, Slot};
use crate::step::{Flow, Group, Step};
use crate::{Access, AccessKind, FaultKind, SHARED_APERTURE};

/// What the checks know of one work-group.
#[derive(Default)]
pub struct Checker {
    races: Races,
    taints: Taints,
}

impl Checker {
    pub fn start_group(&mut self) {
        self.races.start_group();
        self.taints.clear();
    }

    pub fn release_barrier(&mut self) {
        self.races.release_barrier();
    }
}

/// A vector memory instruction's access.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub pointer: Pointer,
    pub kind: AccessKind,
    pub size: u32,
    /// The data of a store, and otherwise the destination.
    pub registers: Slot,
    /// Whether the old contents of memory matter.
    pub reads: bool,
    /// Whether the registers hold the result of arithmetic, as far as is known.
    pub is_computed: bool,
    pub pc: u64,
}

/// The written-or-not marks of an access's bytes.
///
/// # Safety
///
/// The window has marks, and holds `size` bytes from `address`.
unsafe fn marks<'a>(window: &Window, address: u64, size: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise. Other threads only ever set marks to 1.
    unsafe {
        std::slice::from_raw_parts_mut(window.written.add((address - window.start) as usize), size)
    }
}

#[inline(always)]
fn all_written(marks: &[u8]) -> bool {
    match marks.len() {
        4 => marks == [1; 4],
        8 => marks == [1; 8],
        _ => marks.iter().fold(1, |all, mark| all & mark) != 0,
    }
}

pub fn is_wholly_written(window: &Window) -> bool {
    // SAFETY: a window with marks has them for all its bytes.
    window.written.is_null()
        || unsafe { marks(window, window.start, window.len as usize) }
            .chunks(4096)
            .all(all_written)
}

/// Whether each of a block's `lanes` addresses `SIZE` written bytes of a window that has marks.
fn are_written<const SIZE: usize>(
    gang: &Gang,
    window: &Window,
    addresses: Addresses,
    lanes: u32,
) -> bool {
    // SAFETY: the window has marks for all its bytes.
    let marks = unsafe { marks(window, window.start, window.len as usize) };
    let is_written = |offset: u64| {
        marks.get(offset as usize..).and_then(<[u8]>::first_chunk) == Some(&[1; SIZE])
    };
    match addresses
        .relative_to(gang, window.start)
        .filter(|_| lanes == u32::MAX)
    {
        Some(offsets) => (0..BLOCK).all(|lane| is_written(offsets.without_high(gang, lane))),
        None => {
            Bits(lanes).all(|lane| is_written(addresses.at(gang, lane).wrapping_sub(window.start)))
        }
    }
}

pub fn transfer(transfer: Transfer) -> Step {
    Step::routine(move |gang, group| {
        if transfer.kind == AccessKind::Atomic {
            let first = gang.first_workitem as usize / gang.wave_size();
            Bits(gang.waves.active.into())
                .for_each(|wave| group.checker.races.synchronize(first + wave));
        }
        if transfer.is_plain_run(gang, group) {
            return Flow::Next;
        }
        transfer.check_lanes(gang, group)
    })
}

impl Transfer {
    fn at(&self, address: u64) -> Access {
        let Self { size, kind, .. } = *self;
        Access {
            address,
            size,
            kind,
        }
    }

    /// Deals with the commonest case: all lanes at one place or side by side, and nothing to report.
    fn is_plain_run(&self, gang: &Gang, group: &mut Group) -> bool {
        let Some((address, stride)) = self.pointer.progression(gang).filter(|_| gang.is_full())
        else {
            return false;
        };
        let is_dense = stride == 0 || stride == self.size.into();
        is_dense
            && group.spaces.find(address).is_some_and(|window| {
                self.is_plain(&window, address, self.size + stride as u32 * gang.last_lane)
            })
    }

    /// Deals with a block of lanes, if they use one window and there is nothing to report.
    fn is_plain_block(
        &self,
        gang: &Gang,
        window: &Window,
        addresses: Addresses,
        lanes: u32,
    ) -> bool {
        if window.written.is_null()
            && window.space == Space::Global
            && let Some(offsets) = addresses.relative_to(gang, window.start)
            && offsets.are_below(gang, window.len)
        {
            return true;
        }
        if lanes == u32::MAX
            && let Some(addresses) = addresses.relative_to(gang, 0)
        {
            let first = addresses.without_high(gang, 0);
            if let Some(stride) = [self.size, 0]
                .into_iter()
                .find(|&stride| addresses.have_stride(gang, stride))
            {
                return self.is_plain(window, first, self.size + stride * (BLOCK as u32 - 1));
            }
        }
        let has_marks = !window.written.is_null() && self.kind != AccessKind::Write;
        match self.size {
            4 if has_marks && are_written::<4>(gang, window, addresses, lanes) => true,
            8 if has_marks && are_written::<8>(gang, window, addresses, lanes) => true,
            size => Bits(lanes).all(|lane| self.is_plain(window, addresses.at(gang, lane), size)),
        }
    }

    /// Whether `size` bytes can be accessed without a report. If so, and they are stored, marks them.
    #[inline(always)]
    fn is_plain(&self, window: &Window, address: u64, size: u32) -> bool {
        if !window.allows(Access {
            size,
            ..self.at(address)
        }) || window.space == Space::Lds
        {
            return false;
        }
        if window.written.is_null() {
            return true;
        }
        // SAFETY: checked just above.
        let marks = unsafe { marks(window, address, size as usize) };
        if all_written(marks) {
            return true;
        }
        if !self.reads {
            marks.fill(1);
        }
        !self.reads
    }

    fn check_lanes(&self, gang: &mut Gang, group: &mut Group) -> Flow {
        let rows = self.pointer.fill_rows(gang);
        let mut origin = None;
        group.checker.races.tick();
        for (block, bits) in gang.exec().blocks() {
            let (addresses, mut previous) = (rows.addresses(gang, block), None);
            let window = group
                .spaces
                .find(addresses.at(gang, bits.trailing_zeros() as usize));
            if window.is_some_and(|window| self.is_plain_block(gang, &window, addresses, bits)) {
                continue;
            }
            for lane in Bits(bits) {
                let (access, lane) = (self.at(addresses.at(gang, lane)), block * BLOCK + lane);
                // The instruction itself reports a bad address.
                let Ok(window) = group.spaces.window(self.pc, access) else {
                    return Flow::Next;
                };
                let checked = match window.space {
                    Space::Lds if self.kind != AccessKind::Write && previous == Some(access) => {
                        Ok(())
                    }
                    Space::Lds => self.check_order(gang, group, access, lane),
                    _ => self.check_marks(window, access, lane, &mut origin),
                };
                if let Err(fault) = checked {
                    return group.fail(*fault, lane);
                }
                previous = Some(access);
            }
        }
        if let Some(origin) = origin {
            group
                .checker
                .taints
                .load(gang, self.registers, &Arc::from(origin));
        }
        Flow::Next
    }

    fn check_order(
        &self,
        gang: &Gang,
        group: &mut Group,
        access: Access,
        lane: usize,
    ) -> Result<(), Box<FaultKind>> {
        let (address, workitem) = (
            access.address - SHARED_APERTURE,
            gang.first_workitem as usize + lane,
        );
        let touch = Touch {
            access: Access { address, ..access },
            pc: self.pc,
            wave: workitem >> gang.wave_size().trailing_zeros(),
            workitem,
            is_computed: self.is_computed,
        };
        let data = |dword: usize| gang.lane(self.registers.plus(dword), lane);
        let recorded = group.checker.races.record(touch, data);
        recorded.map_err(|earlier| {
            Box::new(FaultKind::LdsRace {
                access: touch.access,
                earlier: earlier.access,
                earlier_site: group.site(earlier.pc, earlier.workitem),
            })
        })
    }

    #[inline(always)]
    fn check_marks(
        &self,
        window: &Window,
        access: Access,
        lane: usize,
        origin: &mut Option<Box<Origin>>,
    ) -> Result<(), Box<FaultKind>> {
        if window.written.is_null() {
            return Ok(());
        }
        // SAFETY: the window allows the access.
        let marks = unsafe { marks(window, access.address, self.size as usize) };
        match self.kind {
            _ if all_written(marks) => {}
            AccessKind::Read => {
                let mut lanes = Mask::NONE;
                lanes.insert_if(lane, true);
                origin
                    .get_or_insert_with(|| Origin::new(self.pc, self.size))
                    .note(window, access.address, lanes);
            }
            AccessKind::Atomic if self.reads && !marks.contains(&1) => {
                return Err(Box::new(FaultKind::NeverWritten(access)));
            }
            _ => marks.fill(1),
        }
        Ok(())
    }
}

/// The check that precedes the scalar `load`.
pub fn scalar_load(load: Step, dwords: u32, pc: u64) -> Step {
    let (size, kind) = (4 * dwords, AccessKind::Read);
    Step::routine(move |gang, group| {
        let (mut origin, mut written) = (None, None);
        for wave in Bits(gang.waves.active.into()) {
            let address = scalar::address(gang, &load, wave);
            if written != Some(address)
&& let Ok(window) = group.spaces.window(pc, Access { address, size, kind })
&& !window.written.is_null()
// SAFETY: the window allows the access.
&& !all_written(unsafe { marks(window, address, size as usize) })
            {
                origin.get_or_insert_with(|| Origin::new(pc, size)).note(
                    window,
                    address,
                    gang.lanes_of(1 << wave),
                );
            } else {
                written = Some(address);
            }
        }
        if let Some(origin) = origin {
            group
                .checker
                .taints
                .load(gang, load.dst, &Arc::from(origin));
        }
        Flow::Next
    })
}
