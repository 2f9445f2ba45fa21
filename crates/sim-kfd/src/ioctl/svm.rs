//! The call that sets and gets attributes of shared virtual memory.

use sim_gpu::Agent;
use sim_gpu::memory::{PAGE, is_mapped};

use super::List;
use crate::driver::Driver;
use crate::memory::Attributes;
use crate::stats::DriverCounter;
use crate::{BAD_ADDRESS, Errno, INVALID, Result, require};

/// `kfd_ioctl_svm_attr_type`.
const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

#[repr(C)]
struct Attribute {
    kind: u32,
    value: u32,
}

/// The attributes follow it in memory.
#[repr(C)]
pub struct Header {
    start: u64,
    size: u64,
    gets: u32,
    count: u32,
}

pub fn serve(driver: &Driver, header: &mut Header) -> Result {
    require(driver.settings.svm, Errno(libc::EPERM))?;
    let &mut Header {
        start,
        size,
        gets,
        count,
    } = header;
    let range = start..start.checked_add(size).ok_or(INVALID)?;
    require(
        size != 0 && (start | size).is_multiple_of(PAGE) && gets <= 1,
        INVALID,
    )?;
    require(is_mapped(start, size), BAD_ADDRESS)?;
    let mut list = List(std::ptr::with_exposed_provenance_mut::<Attribute>(
        std::ptr::from_mut(header).addr() + size_of::<Header>(),
    ));
    let attributes = list.get(count)?;
    for attribute in attributes.iter() {
        require(attribute.kind <= GRANULARITY, INVALID)?;
        if (ACCESS..=NO_ACCESS).contains(&attribute.kind) {
            driver.gpu(attribute.value)?;
        }
    }

    let with_xnack = driver
        .gpus()
        .iter()
        .filter(|gpu| gpu.reaches_pageable_memory());
    let initial = Attributes::initial(with_xnack.map(Agent::bit).sum());
    if gets == 1 {
        let parts = driver.shared_ranges.get(range, initial);
        attributes
            .iter_mut()
            .for_each(|attribute| attribute.answer(driver, &parts));
        return Ok(());
    }
    let ends_coherence = |attribute: &Attribute| {
        attribute.kind == CLEAR_FLAGS && attribute.value & Attributes::COHERENT != 0
    };
    if attributes.iter().any(ends_coherence) {
        driver.counters.add(DriverCounter::SvmCoarseGrainedCalls, 1);
    }
    driver.shared_ranges.update(range, initial, |part| {
        attributes
            .iter()
            .for_each(|attribute| attribute.apply(driver, part));
    });
    driver.poller.note_activity();
    Ok(())
}

impl Attribute {
    fn gpu_bit(&self, driver: &Driver) -> u64 {
        driver.gpu(self.value).map_or(0, Agent::bit)
    }

    fn apply(&self, driver: &Driver, part: &mut Attributes) {
        let bit = self.gpu_bit(driver);
        match self.kind {
            PREFERRED_LOCATION => part.preferred_location = self.value,
            PREFETCH_LOCATION => part.prefetch_location = self.value,
            ACCESS => (part.access, part.in_place) = (part.access | bit, part.in_place & !bit),
            ACCESS_IN_PLACE => {
                (part.access, part.in_place) = (part.access | bit, part.in_place | bit)
            }
            NO_ACCESS => (part.access, part.in_place) = (part.access & !bit, part.in_place & !bit),
            SET_FLAGS => part.flags |= self.value,
            CLEAR_FLAGS => part.flags &= !self.value,
            _ => part.granularity = self.value.min(63),
        }
    }

    /// Answers with what holds for all of `parts`.
    fn answer(&mut self, driver: &Driver, parts: &[Attributes]) {
        let bit = self.gpu_bit(driver);
        let location = |of: fn(&Attributes) -> u32| {
            let agree = |first, second| {
                if first == second {
                    first
                } else {
                    Attributes::NOWHERE
                }
            };
            parts
                .iter()
                .map(of)
                .reduce(agree)
                .unwrap_or(Attributes::NOWHERE)
        };
        let flags = parts.iter().map(|part| part.flags);
        match self.kind {
            PREFERRED_LOCATION => self.value = location(|part| part.preferred_location),
            PREFETCH_LOCATION => self.value = location(|part| part.prefetch_location),
            ACCESS..=NO_ACCESS if parts.iter().any(|part| part.access & bit == 0) => {
                self.kind = NO_ACCESS
            }
            ACCESS..=NO_ACCESS if parts.iter().any(|part| part.in_place & bit != 0) => {
                self.kind = ACCESS_IN_PLACE
            }
            ACCESS..=NO_ACCESS => self.kind = ACCESS,
            SET_FLAGS => self.value = flags.fold(!0, |all, flags| all & flags),
            CLEAR_FLAGS => self.value = flags.fold(!0, |none, flags| none & !flags),
            _ => self.value = parts.iter().map(|part| part.granularity).min().unwrap_or(0),
        }
    }
}
