//! Follows values that were loaded from never-written memory, and reports those that get used.
//!
//! Loading such memory is no error: structures are copied with their padding, and bit-fields are
//! set by reading their neighbours. So the loaded register is tainted, and a report comes when the
//! value decides a comparison, forms an address, or is stored as a result.

use std::sync::Arc;

use super::dataflow::{self, Effect};
use super::shadow::Shadow;
use crate::machine::memory::Window;
use crate::machine::{
    Access, AccessKind, Bits, Fallible, FaultKind, LaneFault, MAX_LANES, Reg, Wave,
};
use crate::step::{Step, Usage};

/// Never-written bytes this close to written ones may be the unused part of a structure.
const PADDING_REACH: u64 = 256;

/// A load that met never-written memory.
pub struct UnwrittenLoad {
    pc: u64,
    size: u32,
    addresses: [u64; MAX_LANES],
    /// For each dword, the lanes in which none of its bytes was written.
    unwritten: [u64; 16],
    near_written: bool,
}

impl UnwrittenLoad {
    pub fn new(pc: u64, size: u32) -> Box<Self> {
        Box::new(Self {
            pc,
            size,
            addresses: [0; MAX_LANES],
            unwritten: [0; 16],
            near_written: false,
        })
    }

    /// Adds a lane that read `address`, in a window that has a shadow.
    pub fn note(&mut self, window: &Window, address: u64, lane: usize) {
        let any_written = |start: u64, end: u64| {
            Shadow::of(window, start, (end - start) as u32).is_some_and(Shadow::is_any_written)
        };
        let (before, after) = (
            address.saturating_sub(PADDING_REACH),
            address + PADDING_REACH,
        );
        self.near_written = self.near_written
            || any_written(
                before.max(window.start),
                after.min(window.start + window.len),
            );
        let end = address + u64::from(self.size);
        for (lanes, start) in self.unwritten.iter_mut().zip((address..end).step_by(4)) {
            *lanes |= u64::from(!any_written(start, end.min(start + 4))) << lane;
        }
        self.addresses[lane] = address;
    }
}

#[derive(Clone)]
struct Taint {
    reg: Reg,
    lanes: u64,
    /// Whether storing the value is only copying padding.
    may_be_stored: bool,
    load: Arc<UnwrittenLoad>,
    dword: usize,
}

impl Taint {
    fn report(&self, lanes: u64) -> Box<LaneFault> {
        let lane = Bits(self.lanes & lanes).next().unwrap_or(0);
        let UnwrittenLoad {
            pc,
            size,
            addresses,
            unwritten,
            ..
        } = &*self.load;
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
        LaneFault::new(FaultKind::NeverWritten(access), lane).at(*pc)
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

    pub fn follow(&mut self, step: &Step, ends_instruction: bool, wave: &Wave) -> Fallible {
        let Some(taints) = self.0.get_mut(wave.number()) else {
            return Ok(());
        };
        follow(step, wave, taints)?;
        taints.retain(|taint| taint.lanes != 0 && (taint.reg.is_lasting() || !ends_instruction));
        Ok(())
    }

    pub fn load(&mut self, wave: &Wave, dst: Reg, load: &Arc<UnwrittenLoad>) {
        self.0
            .resize_with(self.0.len().max(wave.number() + 1), Vec::new);
        // Temporaries hold parts of registers, which are not followed.
        let is_followed =
            |&(_, &lanes): &(usize, &u64)| lanes != 0 && dst < Reg::VECTOR_TEMPORARIES;
        let dwords = load.unwritten.iter().enumerate().filter(is_followed);
        self.0[wave.number()].extend(dwords.map(|(dword, &lanes)| Taint {
            reg: dst.plus(dword),
            lanes,
            may_be_stored: load.near_written,
            load: Arc::clone(load),
            dword,
        }));
    }
}

fn follow(step: &Step, wave: &Wave, taints: &mut Vec<Taint>) -> Fallible {
    let usage = Usage::of(step, wave.size() / 32);
    let active = match step {
        Step::Vector(_) | Step::VectorAccess(_) | Step::BufferAddress(_) => wave.exec(),
        _ => wave.all_lanes,
    };
    let mut made = Vec::new();
    for taint in taints.iter().filter(|taint| taint.lanes & active != 0) {
        let is_result = !taint.may_be_stored && usage.stored.contains(&taint.reg);
        if is_result || usage.addresses.contains(&taint.reg) {
            return Err(taint.report(active));
        }
        for edge in dataflow::edges(step, &usage, taint.reg, wave) {
            let may_be_stored = match edge.effect {
                Effect::Decides => return Err(taint.report(active)),
                Effect::Copies => taint.may_be_stored,
                Effect::Merges => true,
                Effect::Computes => false,
            };
            let (reg, lanes) = (edge.to, taint.lanes & active & edge.lanes);
            made.push(Taint {
                reg,
                lanes,
                may_be_stored,
                ..taint.clone()
            });
        }
    }
    for taint in taints.iter_mut() {
        // Values are not followed between lanes or through routines, so whatever those may write is cleared.
        let may_be_written = match (step, taint.reg.is_vector()) {
            (Step::Routine(_), false) | (Step::MoveRelative(_), true) => true,
            (Step::Routine(routine), true) => routine.touches.contains(&taint.reg),
            _ => usage.alters.contains(&taint.reg),
        };
        if may_be_written || usage.writes().any(|reg| reg == taint.reg) {
            taint.lanes &= !if taint.reg.is_vector() {
                active
            } else {
                wave.all_lanes
            };
        }
    }
    // One taint for each lane of a register keeps the list short.
    for mut taint in made {
        let known = taints.iter().filter(|known| known.reg == taint.reg);
        taint.lanes = known.fold(taint.lanes, |lanes, known| lanes & !known.lanes);
        taints.push(taint);
    }
    Ok(())
}
