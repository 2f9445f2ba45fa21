//! The one interface through which checks and profiles see a work-group run.
//!
//! The interpreter reports each event just before it happens. Compiled code reports the same events
//! in the same order, but [a little later](Deferred), and only those of an [`Interest`]. So an
//! observer draws its conclusions from the event, and never from device memory or other registers.

mod access;
pub mod check;
mod deferred;
pub mod profile;

use std::any::Any;

pub use access::{AccessEvent, Addresses, Shape};
pub use deferred::Deferred;

use crate::isa::Fence;
use crate::machine::memory::AddressSpace;
use crate::machine::{Fallible, Placement, Wave};
use crate::step::Step;
use crate::translate::Translation;

/// The events that compiled code must report.
#[derive(Clone, Copy, Default)]
pub struct Interest {
    /// Accesses to anything but the stack.
    pub shared_accesses: bool,
    /// Accesses to the stack, branches, and the fences that need nothing of the host.
    pub the_rest: bool,
}

/// What an observer may look at beside an event.
pub struct Scene<'a> {
    pub code: Translation<'a>,
    pub wave: &'a Wave,
    pub memory: &'a mut AddressSpace,
}

/// Watches one work-group at a time. An error stops the dispatch.
pub trait Observer: Any + Send {
    fn start_group(&mut self, _placement: Placement) {}

    /// Only the interpreter reports this. It comes before the instruction's other events.
    fn instruction(&mut self, _pc: u64, _scene: &mut Scene) {}

    fn access(&mut self, _event: &AccessEvent, _scene: &mut Scene) -> Fallible {
        Ok(())
    }

    /// All the work-group's live waves have reached a barrier.
    fn barrier(&mut self) {}

    fn fence(&mut self, _pc: u64, _fence: Fence, _scene: &mut Scene) -> Fallible {
        Ok(())
    }

    fn branch(&mut self, _pc: u64, _is_taken: bool, _scene: &mut Scene) {}

    /// Whether the observer must see each step of this wave, which is then interpreted. Only an
    /// interpreted event may make this true.
    fn is_stepping(&self, _wave: &Wave) -> bool {
        false
    }

    /// Comes before the step's other events.
    fn step(
        &mut self,
        _pc: u64,
        _step: &Step,
        _ends_instruction: bool,
        _scene: &mut Scene,
    ) -> Fallible {
        Ok(())
    }
}

/// The observers of a work-group.
#[derive(Default)]
pub struct Observers(pub Vec<Box<dyn Observer>>);

impl Observers {
    #[inline(always)]
    pub fn is_stepping(&self, wave: &Wave) -> bool {
        self.0.iter().any(|observer| observer.is_stepping(wave))
    }

    #[inline(always)]
    pub fn tell(&mut self, mut event: impl FnMut(&mut dyn Observer)) {
        self.0
            .iter_mut()
            .for_each(|observer| event(&mut **observer));
    }

    #[inline(always)]
    pub fn access(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        if event.lanes == 0 {
            return Ok(());
        }
        let mut observers = self.0.iter_mut();
        observers
            .try_for_each(|observer| observer.access(event, scene))
            .map_err(|fault| fault.at(event.pc))
    }

    pub fn fence(&mut self, pc: u64, fence: Fence, scene: &mut Scene) -> Fallible {
        self.0
            .iter_mut()
            .try_for_each(|observer| observer.fence(pc, fence, scene))
    }

    /// Removes the observer of this type, if there is one.
    pub fn take<T: Observer>(&mut self) -> Option<Box<T>> {
        let position = self
            .0
            .iter()
            .position(|observer| (&**observer as &dyn Any).is::<T>())?;
        (self.0.remove(position) as Box<dyn Any>).downcast().ok()
    }

    /// The observer of this type, if there is one.
    pub fn find<T: Observer>(&mut self) -> Option<&mut T> {
        self.0
            .iter_mut()
            .find_map(|observer| (&mut **observer as &mut dyn Any).downcast_mut())
    }
}
