//! Follows values that were loaded from never-written memory, and reports those that get used.
//!
//! Loading such memory is no error: structures are copied with their padding, and bit-fields are
//! set by reading their neighbours. So the loaded register is tainted, and a report comes when the
//! value decides a comparison, forms an address, or is stored as a result.

use std::sync::Arc;

use super::dataflow::{Dataflow, Effect};
use super::marks::marks;
use crate::access::Window;
use crate::group::{Failure, Fallible};
use crate::slot::Slot;
use crate::wave::{Bits, MAX_LANES, Wave};
use crate::{Access, AccessKind, FaultKind};

/// Never-written bytes this close to written ones may be the unused part of a structure.
const PADDING_REACH: u64 = 256;

/// A load that met never-written memory.
pub struct Origin {
    pc: u64,
    size: u32,
    addresses: [u64; MAX_LANES],
    /// For each dword, the lanes in which none of its bytes was written.
    unwritten: [u64; 16],
    near_written: bool,
}

impl Origin {
    pub fn new(pc: u64, size: u32) -> Box<Self> {
        Box::new(Self {
            pc,
            size,
            addresses: [0; MAX_LANES],
            unwritten: [0; 16],
            near_written: false,
        })
    }

    /// Adds the `lanes` that read `address`, which the window holds and has marks for.
    pub fn note(&mut self, window: &Window, address: u64, lanes: u64) {
        let start = address.saturating_sub(PADDING_REACH).max(window.start);
        let end = (address + PADDING_REACH).min(window.start + window.len);
        // SAFETY: the range was clipped to the window.
        let around = unsafe { marks(window, start, (end - start) as usize) };
        self.near_written = self.near_written || around.contains(&1);
        let own = &around[(address - start) as usize..][..self.size as usize];
        for (dword, marks) in own.chunks(4).enumerate() {
            if !marks.contains(&1) {
                self.unwritten[dword] |= lanes;
            }
        }
        Bits(lanes).for_each(|lane| self.addresses[lane] = address);
    }
}

#[derive(Clone)]
struct Taint {
    slot: Slot,
    lanes: u64,
    /// Whether storing the value is only copying padding.
    may_be_stored: bool,
    origin: Arc<Origin>,
    dword: usize,
}

impl Taint {
    fn report(&self, lanes: u64) -> Box<Failure> {
        let lane = Bits(self.lanes & lanes).next().unwrap_or(0);
        let Origin {
            pc,
            size,
            addresses,
            unwritten,
            ..
        } = &*self.origin;
        // Name the run of never-written dwords from this one, not all that was loaded with it.
        let is_unwritten = |lanes: &&u64| *lanes >> lane & 1 != 0;
        let before = unwritten[..self.dword]
            .iter()
            .rev()
            .take_while(is_unwritten)
            .count();
        let after = unwritten[self.dword..]
            .iter()
            .take_while(is_unwritten)
            .count();
        let access = Access {
            address: addresses[lane] + 4 * (self.dword - before) as u64,
            size: (4 * (before + after) as u32).min(*size),
            kind: AccessKind::Read,
        };
        Failure::new(FaultKind::NeverWritten(access), lane).at(*pc)
    }
}

/// The tainted registers of each wave. Correct programs have few or none.
#[derive(Default)]
pub struct Taints(Vec<Vec<Taint>>);

impl Taints {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn any_in(&self, wave: &Wave) -> bool {
        self.0
            .get(wave.number())
            .is_some_and(|taints| !taints.is_empty())
    }

    pub fn follow(&mut self, flow: &Dataflow, wave: &Wave) -> Fallible {
        match self.any_in(wave) {
            true => flow.apply(wave, &mut self.0[wave.number()]),
            false => Ok(()),
        }
    }

    pub fn load(&mut self, wave: &Wave, dst: Slot, origin: &Arc<Origin>) {
        self.0
            .resize_with(self.0.len().max(wave.number() + 1), Vec::new);
        // Temporaries hold parts of registers, which are not followed.
        let is_followed =
            |&(_, &lanes): &(usize, &u64)| lanes != 0 && dst < Slot::VECTOR_TEMPORARIES;
        let dwords = origin.unwritten.iter().enumerate().filter(is_followed);
        self.0[wave.number()].extend(dwords.map(|(dword, &lanes)| Taint {
            slot: dst.plus(dword),
            lanes,
            may_be_stored: origin.near_written,
            origin: Arc::clone(origin),
            dword,
        }));
    }
}

impl Dataflow {
    fn apply(&self, wave: &Wave, taints: &mut Vec<Taint>) -> Fallible {
        let active = if self.is_scalar {
            wave.all_lanes
        } else {
            wave.exec()
        };
        let mut made = Vec::new();
        for taint in taints.iter().filter(|taint| taint.lanes & active != 0) {
            let is_result = !taint.may_be_stored && self.stored.contains(&taint.slot);
            if is_result || self.decisive.contains(&taint.slot) {
                return Err(taint.report(active));
            }
            for &(_, slot, effect, choice) in self.edges.iter().filter(|edge| edge.0 == taint.slot)
            {
                let chosen = choice.map_or(!0, |(mask, value)| {
                    let mask = match mask {
                        Slot::SCC => u64::from(wave.scalar(mask)).wrapping_neg(),
                        _ => wave.mask(mask),
                    };
                    if value { mask } else { !mask }
                });
                made.push(Taint {
                    slot,
                    lanes: taint.lanes & active & chosen,
                    may_be_stored: effect == Effect::Merges
                        || (effect == Effect::Copies && taint.may_be_stored),
                    ..taint.clone()
                });
            }
        }
        for taint in taints
            .iter_mut()
            .filter(|taint| self.written.contains(&taint.slot))
        {
            let is_scalar = taint.slot < Slot::V0;
            taint.lanes &= !if is_scalar { wave.all_lanes } else { active };
        }
        // One taint for each lane of a register keeps the list short.
        for mut taint in made {
            let known = taints.iter().filter(|known| known.slot == taint.slot);
            taint.lanes = known.fold(taint.lanes, |lanes, known| lanes & !known.lanes);
            taints.push(taint);
        }
        taints.retain(|taint| taint.lanes != 0);
        Ok(())
    }
}
