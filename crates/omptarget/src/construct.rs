//! A construct from start to finish, and the three data constructs.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use omprtl_amdgpu::log::print_line;
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::trace;

use crate::abi::MapList;
use crate::backend::Queue;
use crate::device::Device;
use crate::failure::{Error, Result, fatal};
use crate::info::{self, Direction, Info};
use crate::mapping::Plan;
use crate::printf::Ring;
use crate::region::{Arguments, KernelCache};
use crate::source::Location;
use crate::transfer::Mover;
use crate::{fault, libomp, registry};

/// The buffers that a construct works in. Each thread keeps one set.
#[derive(Default)]
pub struct Scratch {
    pub plan: Plan,
    pub mover: Mover,
    pub arguments: Arguments,
    pub kernels: KernelCache,
}

thread_local! {
    static OWN_SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// For threads that have several `nowait` constructs going.
static SPARE_SCRATCH: Mutex<Vec<Box<Scratch>>> = Mutex::new(Vec::new());
const MAX_SPARE_SCRATCH: usize = 256;

impl Scratch {
    #[inline]
    fn take() -> Box<Self> {
        // A thread's own is gone by the time that its `atexit` handlers run.
        OWN_SCRATCH
            .try_with(Cell::take)
            .ok()
            .flatten()
            .unwrap_or_else(Self::take_spare)
    }

    #[cold]
    fn take_spare() -> Box<Self> {
        let spare = lock(&SPARE_SCRATCH).pop();
        spare.unwrap_or_default()
    }

    #[inline]
    fn put_back(self: Box<Self>) {
        if self.plan.is_bloated() {
            return;
        }
        if let Ok(Some(displaced)) = OWN_SCRATCH.try_with(|own| own.replace(Some(self))) {
            let mut spare = lock(&SPARE_SCRATCH);
            if spare.len() < MAX_SPARE_SCRATCH {
                spare.push(displaced);
            }
        }
    }
}

/// A construct that has started. A failure at any step stops the program.
pub struct Construct {
    pub device: &'static Device,
    pub location: Location,
    pub info: Info,
    pub queue: Queue,
    pub scratch: Box<Scratch>,
    /// Where its kernel prints.
    pub ring: Option<&'static Ring>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DataConstruct {
    Enter,
    Exit,
    Update,
}

impl DataConstruct {
    /// As LLVM spells them.
    fn heading(self, nowait: bool) -> String {
        let (action, function) = match self {
            Self::Enter => ("Entering OpenMP data region", "being"),
            Self::Exit => ("Exiting OpenMP data region", "end"),
            Self::Update => ("Updating data within the OpenMP data region", "update"),
        };
        format!(
            "{action} with {function}{}_mapper",
            if nowait { "_nowait" } else { "" }
        )
    }

    fn directive(self) -> &'static str {
        match self {
            Self::Enter => "target enter data",
            Self::Exit => "target exit data",
            Self::Update => "target update",
        }
    }

    /// Starts the construct, unless it is for the host.
    #[inline(always)]
    pub fn start(
        self,
        location: Location,
        device: i64,
        list: &MapList,
        nowait: bool,
    ) -> Option<Construct> {
        let mut construct =
            Construct::new(registry::device_for_construct(device, location)?, location);
        if construct.info.wants(info::ARGUMENTS) {
            construct
                .info
                .arguments(&self.heading(nowait), location, list);
        }
        construct.scratch.plan.components.expand(list);
        let outcome = construct
            .plan_data(self, list)
            .and_then(|()| construct.start_copies());
        construct.check(outcome);
        Some(construct)
    }

    /// Runs the construct. With `nowait`, compilers have put it in a task already. Entering and
    /// leaving hold up that task's thread, because other threads may be waiting for their copies.
    #[inline(always)]
    pub fn run(self, location: Location, device: i64, list: &MapList, nowait: bool) {
        let _span = trace::span(|| location.label(self.directive()));
        match self.start(location, device, list, nowait) {
            Some(construct) if nowait && self == Self::Update => construct.finish_later(),
            Some(construct) => construct.finish(),
            None => {}
        }
    }
}

impl Construct {
    #[inline]
    pub fn new(device: &'static Device, location: Location) -> Self {
        let (info, queue) = (Info::new(device.number), device.backend.queue());
        Self {
            device,
            location,
            info,
            queue,
            scratch: Scratch::take(),
            ring: None,
        }
    }

    #[inline(always)]
    fn plan_data(&mut self, kind: DataConstruct, list: &MapList) -> Result {
        let mut visit = self.device.visit(&mut self.scratch.plan, self.info);
        match kind {
            DataConstruct::Enter => {
                visit.enter(list)?;
                visit.plan_uploads();
                visit.plan.keep_mappings();
            }
            DataConstruct::Exit => {
                visit.collect(list)?;
                visit.release();
            }
            DataConstruct::Update => visit.update(list)?,
        }
        visit.finish();
        Ok(())
    }

    #[inline]
    pub fn start_planned(&mut self, direction: Direction) -> Result {
        let Scratch { plan, mover, .. } = &mut *self.scratch;
        let pieces = if direction == Direction::ToDevice {
            &mut plan.uploads
        } else {
            &mut plan.downloads
        };
        mover.start(&mut self.queue, direction, pieces)
    }

    #[inline]
    fn start_copies(&mut self) -> Result {
        self.start_planned(Direction::ToDevice)?;
        self.start_planned(Direction::ToHost)?;
        let Scratch { plan, mover, .. } = &mut *self.scratch;
        while let Some((direction, runs)) = plan.strided.pop() {
            mover.start_strided(&mut self.queue, direction, &runs, &mut plan.uploads)?;
        }
        Ok(())
    }

    #[inline]
    pub fn check<T>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| self.stop(&error))
    }

    #[cold]
    fn stop(&self, error: &Error) -> ! {
        self.print_tables();
        let Some(address) = error.fault_address() else {
            fatal(self.location, error);
        };
        let unmapped = self.scratch.arguments.unmapped_pointers();
        let explanation = self
            .device
            .mappings
            .with_table(|table| fault::explain(address, table, unmapped));
        fatal(self.location, format_args!("{error}\n  {explanation}"))
    }

    #[inline]
    fn print_tables(&self) {
        #[cold]
        fn print(location: Location) {
            for device in registry::started_devices() {
                print_line(
                    device
                        .mappings
                        .with_table(|table| Info::new(device.number).table(table, location)),
                );
            }
        }
        if self.info.wants(info::TABLE) {
            print(self.location);
        }
    }

    /// Waits for everything that has been started.
    #[inline]
    pub fn wait(&mut self) -> Result {
        if let Some(ring) = self.ring {
            ring.print_until_done(&mut self.queue)?;
        }
        self.scratch.mover.settle(&mut self.queue)
    }

    /// Waits for the construct's work, then leaves the mappings that it holds.
    #[inline(always)]
    pub fn finish(mut self) {
        let outcome = self.wait().and_then(|()| self.leave_mappings());
        self.check(outcome);
        self.scratch.arguments.free_private_copies();
        self.print_tables();
        self.scratch.put_back();
    }

    #[inline]
    fn leave_mappings(&mut self) -> Result {
        if self.scratch.plan.holds_mappings() {
            let mut visit = self.device.visit(&mut self.scratch.plan, self.info);
            visit.release();
            visit.finish();
            if !self.scratch.plan.downloads.is_empty() {
                self.start_planned(Direction::ToHost)?;
                self.wait()?;
            }
        }
        self.land();
        self.scratch.plan.garbage.clear();
        Ok(())
    }

    /// Tells other threads that the copies are done, and removes the mappings that they drained.
    #[inline]
    pub fn land(&mut self) {
        if let Some(ticket) = self.scratch.plan.in_flight {
            self.device
                .visit(&mut self.scratch.plan, self.info)
                .remove_drained(ticket);
        }
    }

    fn is_done(&mut self) -> bool {
        let outcome = self.queue.poll();
        if let Some(ring) = self.ring {
            ring.drain();
        }
        self.check(outcome)
    }

    /// Leaves the construct with its task, which libomp keeps unfinished until [`poll`] ends it.
    pub fn finish_later(mut self) {
        match (!self.is_done()).then(libomp::async_slot).flatten() {
            // SAFETY: the slot is the current task's.
            Some(slot) => unsafe { *slot = self.park() },
            None => self.finish(),
        }
    }

    pub fn park(self) -> *mut c_void {
        Box::into_raw(Box::new(Parked {
            construct: self,
            since: Instant::now(),
        }))
        .cast()
    }
}

struct Parked {
    construct: Construct,
    since: Instant,
}

/// Finishes a parked construct, if there is one, and clears the slot.
///
/// # Safety
/// The slot is null or holds the result of [`Construct::park`].
pub unsafe fn finish_parked(slot: &mut *mut c_void) {
    if !slot.is_null() {
        // SAFETY: the caller's promise.
        unsafe { Box::from_raw(std::mem::take(slot).cast::<Parked>()) }
            .construct
            .finish();
    }
}

/// Finishes a parked construct if its work is done. It never waits for the device, since the
/// thread may have other tasks to start, and the kernel may even depend on them.
///
/// # Safety
/// As for [`finish_parked`].
pub unsafe fn poll(slot: &mut *mut c_void) {
    const BUSY_POLLING: Duration = Duration::from_micros(500);
    const LONGEST_NAP: Duration = Duration::from_micros(200);
    // SAFETY: the caller's promise.
    let Some(parked) = (unsafe { slot.cast::<Parked>().as_mut() }) else {
        return;
    };
    if parked.construct.is_done() {
        // SAFETY: the caller's promise.
        return unsafe { finish_parked(slot) };
    }
    // libomp polls in a tight loop, which would keep a core busy for the whole of a long kernel.
    match parked.since.elapsed() {
        age if age < BUSY_POLLING => std::thread::yield_now(),
        age => std::thread::sleep((age / 32).min(LONGEST_NAP)),
    }
}
