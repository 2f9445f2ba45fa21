//! `target enter data`, `target exit data` and `target update`.

use std::ffi::c_void;

use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{self, Directive};
use omprtl_amdgpu::image::abi::SectionFormat;
use omprtl_amdgpu::source::Location;

use super::Construct;
use crate::abi::MapList;
use crate::mapping::{self, Compiler, Scope};
use crate::registry;

/// Runs a construct other than `target`, unless it is for the host.
///
/// With `nowait`, compilers have put it in a task already. Entering and exiting hold up that task's
/// thread, because other threads may be waiting for their copies.
#[inline(always)]
pub fn run_data_construct(
    directive: Directive,
    location: Location,
    device: i64,
    list: &MapList,
    nowait: bool,
) {
    let Some(device) = registry::device_for_construct(device, location) else {
        return;
    };
    let _span = events::span(|| location.label(directive.name()));
    let mut construct = Construct::new(device, location);
    construct.announce(directive, list, nowait);
    let outcome = match directive {
        Directive::EnterData => construct.enter_data(list, Scope::Data),
        Directive::ExitData => construct.exit_data(list),
        Directive::Update | Directive::Target => construct.update(list),
    };
    construct.check(outcome);
    construct.end(nowait && directive == Directive::Update);
}

/// The first half of `target enter data`. [`finish_parked`](super::finish_parked) takes the result.
pub fn start_entering_data(location: Location, device: i64, list: &MapList) -> *mut c_void {
    let Some(device) = registry::device_for_construct(device, location) else {
        return std::ptr::null_mut();
    };
    let mut construct = Construct::new(device, location);
    construct.announce(Directive::EnterData, list, false);
    let outcome = construct.enter_data(list, Scope::DataWithoutWaiting);
    construct.check(outcome);
    if super::may_park() {
        return construct.park();
    }
    construct.finish();
    std::ptr::null_mut()
}

impl Construct {
    #[inline(always)]
    pub(super) fn enter_data(&mut self, list: &MapList, scope: Scope) -> Result {
        self.arguments.clear();
        let entering =
            self.device
                .data
                .enter(&mut self.plan, list, scope, &mut self.arguments.words)?;
        self.entered = Some(entering.upload(&mut self.copier)?);
        self.announce_map_list(list);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn exit_data(&mut self, list: &MapList) -> Result {
        self.announce_map_list(list);
        self.device
            .data
            .exit(&mut self.plan, list, &mut self.copier)
    }

    #[inline(always)]
    fn update(&mut self, list: &MapList) -> Result {
        let compiler = mapping::needs_compiler(list).then(|| compiler_of(list));
        if compiler.is_none() && self.device.data.update_one(list, &mut self.copier)? {
            return Ok(());
        }
        self.device
            .data
            .update(&mut self.plan, list, compiler, &mut self.copier)
    }
}

#[cold]
fn compiler_of(list: &MapList) -> Compiler {
    let address = list.address_in_library();
    let library = registry::library_at(address);
    let format = library
        .as_ref()
        .and_then(|library| library.section_format(address));
    Compiler {
        format: format.unwrap_or(SectionFormat::ElementsDroppingSteps),
        has_constant_sizes: library
            .is_some_and(|library| library.extent.contains(&list.address_of_sizes())),
    }
}
