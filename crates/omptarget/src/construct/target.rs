//! The `target` construct.

use omprtl_amdgpu::events::{self, Directive, Topics};
use omprtl_amdgpu::settings::{Policy, policy};
use omprtl_amdgpu::source::Location;
use omprtl_amdgpu::{Clauses, Result};

use super::Construct;
use crate::abi::{Item, MapList, MapType};
use crate::backend::Kernel;
use crate::device::TargetDevice;
use crate::diagnostics::fail;
use crate::mapping::Scope;
use crate::registry;

/// The operands of a `target` construct.
pub struct TargetConstruct {
    pub location: Location,
    pub device: i64,
    /// The host address that stands for the kernel.
    pub id: usize,
    pub list: MapList,
    pub clauses: Clauses,
    pub nowait: bool,
    /// Whether the list ends with a slot for the launch environment.
    pub lists_environment: bool,
}

impl TargetConstruct {
    /// Runs the region, or answers false if the program is to run its host version.
    #[inline(always)]
    pub fn run(&self) -> bool {
        let Some(device) = registry::device_for_construct(self.device, self.location) else {
            return false;
        };
        let _span = events::span(|| self.location.label(Directive::Target.name()));
        let mut construct = Construct::new(device, self.location);
        let kernel = construct.kernels.find(device, self.id);
        let Some(kernel) = construct.check(kernel) else {
            construct.check(self.allow_host_version(device));
            return false;
        };
        let outcome = self.launch(&mut construct, kernel);
        construct.check(outcome);
        construct.end(self.nowait);
        true
    }

    /// For a region whose library the device cannot run, though it runs others.
    #[cold]
    fn allow_host_version(&self, device: &TargetDevice) -> Result {
        let has_own_copy = |item: &Item| {
            let copy = device.data.translate(item.begin);
            !item.kind.any(MapType::LITERAL) && copy.is_some_and(|copy| copy != item.begin as u64)
        };
        let number = device.number;
        if policy() == Policy::Mandatory {
            fail!("device {number} cannot run this region's library");
        }
        match self.list.items().find(has_own_copy) {
            Some(item) => fail!(
                "device {number} cannot run this region's library, and the host version would not see the \
                 device's copy of {}. Rebuild the library for this device",
                item.name.quoted()
            ),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn launch(&self, construct: &mut Construct, kernel: &'static Kernel) -> Result {
        construct.announce(Directive::Target, &self.list, self.nowait);
        let Construct {
            device,
            plan,
            arguments,
            copier,
            ..
        } = construct;
        arguments.clear();
        // The pointers in a private lambda or descriptor are translated too.
        let needs_table = |item: Item| {
            !item.kind.any(MapType::LITERAL | MapType::PRIVATE)
                || item.kind.any(MapType::ATTACH | MapType::POINTER_AND_OBJECT)
        };
        if self.list.items().any(needs_table) {
            let mut entering =
                device
                    .data
                    .enter(plan, &self.list, Scope::Region, &mut arguments.words)?;
            if entering.unresolved(0).is_some() {
                arguments.resolve(&self.list, &mut entering)?;
            }
            construct.entered = Some(entering.upload(copier)?);
        } else {
            for index in 0..self.list.len() {
                arguments.add_unmapped(self.list.item(index));
            }
        }
        if arguments.has_privates() {
            let observed =
                (events::wanted().has(Topics::OPERATIONS)).then(|| arguments.privates().to_vec());
            arguments
                .make_private_copies(&mut copier.stream, kernel.has_tiny_grid(&self.clauses))?;
            observed.inspect(|privates| construct.announce_private_copies(privates));
        }
        construct.launched = Some(kernel);
        if events::wanted().has(Topics::PROGRESS) {
            return construct.observe_launch(&self.list, &self.clauses, |construct| {
                self.send(construct, kernel)
            });
        }
        self.send(construct, kernel)
    }

    #[inline(always)]
    fn send(&self, construct: &mut Construct, kernel: &'static Kernel) -> Result {
        // SAFETY: the arguments are the compiler's, translated, and the construct holds their
        // mappings and private copies until it has waited for the stream.
        unsafe {
            construct.copier.stream.launch(
                kernel,
                &construct.arguments.words,
                &self.clauses,
                self.lists_environment,
            )
        }
    }
}
