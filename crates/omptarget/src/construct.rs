//! A construct from start to finish, and the three data constructs.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use omprtl_amdgpu::events;
use omprtl_amdgpu::log::print_line;
use omprtl_amdgpu::sync::lock;

use crate::abi::MapList;
use crate::backend::Queue;
use crate::device::Device;
use crate::failure::{Error, Result, fatal};
use crate::info::{self, Direction, Info};
use crate::mapping::Plan;
use crate::region::{Arguments, KernelCache};
use crate::source::Location;
use crate::transfer::{Mover, Strided};
use crate::{fault, libomp, registry};

/// A construct that has started. A failure at any step stops the program.
///
/// Each thread reuses one, with its buffers and its stream, so a warm construct allocates nothing.
pub struct Construct {
    pub device: &'static Device,
    pub location: Location,
    pub info: Info,
    pub queue: Queue,
    pub plan: Plan,
    pub mover: Mover,
    pub arguments: Arguments,
    pub kernels: KernelCache,
    /// When it was left for libomp to poll.
    parked_at: Option<Instant>,
}

thread_local! {
    static OWN: Cell<Option<Box<Construct>>> = const { Cell::new(None) };
}

/// For threads that have several `nowait` constructs going.
static SPARE: Mutex<Vec<Box<Construct>>> = Mutex::new(Vec::new());
const MAX_SPARE: usize = 256;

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
    ) -> Option<Box<Construct>> {
        let device = registry::device_for_construct(device, location)?;
        Some(self.start_on(device, location, list, nowait))
    }

    #[inline(always)]
    pub fn start_on(
        self,
        device: &'static Device,
        location: Location,
        list: &MapList,
        nowait: bool,
    ) -> Box<Construct> {
        let mut construct = Construct::new(device, location);
        if construct.info.wants(info::ARGUMENTS) {
            construct
                .info
                .arguments(&self.heading(nowait), location, list);
        }
        construct.plan.components.expand(list);
        let planned = construct.plan_data(self, list);
        construct.check(planned);
        let started = construct.start_copies(self);
        construct.check(started);
        construct
    }

    /// Runs the construct. With `nowait`, compilers have put it in a task already. Entering and
    /// leaving hold up that task's thread, because other threads may be waiting for their copies.
    #[inline(always)]
    pub fn run(self, location: Location, device: i64, list: &MapList, nowait: bool) {
        let _span = events::span(|| location.label(self.directive()));
        match self.start(location, device, list, nowait) {
            Some(construct) if nowait && self == Self::Update => construct.finish_later(),
            Some(construct) => construct.finish(),
            None => {}
        }
    }
}

impl Construct {
    #[inline(always)]
    pub fn new(device: &'static Device, location: Location) -> Box<Self> {
        // A thread's own is gone by the time that its `atexit` handlers run.
        let mut construct = match OWN.try_with(Cell::take) {
            Ok(Some(own)) if std::ptr::eq(own.device, device) => own,
            other => Self::adapt(other.ok().flatten(), device),
        };
        (construct.location, construct.info) = (location, Info::new(device.number));
        construct
    }

    #[cold]
    fn adapt(own: Option<Box<Self>>, device: &'static Device) -> Box<Self> {
        let queue = device.backend.queue();
        let used = own.or_else(|| lock(&SPARE).pop());
        let Some(mut construct) = used else {
            return Box::new(Self {
                device,
                location: Location::NONE,
                info: Info::new(device.number),
                queue,
                plan: Plan::default(),
                mover: Mover::default(),
                arguments: Arguments::default(),
                kernels: KernelCache::default(),
                parked_at: None,
            });
        };
        (construct.device, construct.queue) = (device, queue);
        construct
    }

    #[inline(always)]
    pub fn put_back(self: Box<Self>) {
        #[cold]
        fn keep_spare(mut construct: Box<Construct>) {
            construct.queue = construct.device.backend.queue();
            let mut spare = lock(&SPARE);
            if spare.len() < MAX_SPARE {
                spare.push(construct);
            }
        }
        if !self.plan.is_bloated()
            && let Ok(Some(displaced)) = OWN.try_with(|own| own.replace(Some(self)))
        {
            keep_spare(displaced);
        }
    }

    #[inline(always)]
    fn plan_data(&mut self, kind: DataConstruct, list: &MapList) -> Result {
        let mut visit = self.device.visit(&mut self.plan, self.info);
        match kind {
            DataConstruct::Enter => {
                self.arguments.clear();
                visit.enter_and_keep(list, &mut self.arguments.words)?;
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

    #[inline(always)]
    pub fn start_planned(&mut self, direction: Direction) -> Result {
        let pieces = match direction {
            Direction::ToDevice => &mut self.plan.uploads,
            Direction::ToHost => &mut self.plan.downloads,
        };
        self.mover.start(&mut self.queue, direction, pieces)
    }

    #[inline(always)]
    fn start_copies(&mut self, kind: DataConstruct) -> Result {
        if kind != DataConstruct::Exit {
            self.start_planned(Direction::ToDevice)?;
        }
        if kind != DataConstruct::Enter {
            self.start_planned(Direction::ToHost)?;
        }
        while kind == DataConstruct::Update
            && let Some((direction, runs)) = self.plan.strided.pop()
        {
            self.start_strided(direction, &runs)?;
        }
        Ok(())
    }

    #[inline]
    pub fn start_strided(&mut self, direction: Direction, runs: &Strided) -> Result {
        self.mover
            .start_strided(&mut self.queue, direction, runs, &mut self.plan.uploads)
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
        let unmapped = self.arguments.unmapped_pointers();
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
            for device in registry::updated_devices() {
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
    #[inline(always)]
    pub fn wait(&mut self) -> Result {
        let outcome = self.mover.settle(&mut self.queue);
        omprtl_amdgpu::openmp::services::flush();
        outcome
    }

    /// Waits for the construct's work, then leaves the mappings that it holds.
    #[inline(always)]
    pub fn finish(mut self: Box<Self>) {
        let waited = self.wait();
        self.check(waited);
        if self.plan.holds_mappings() {
            let left = self.leave_mappings();
            self.check(left);
        }
        self.land();
        if !self.plan.garbage.is_empty() {
            self.plan.garbage.clear();
        }
        self.arguments.free_private_copies();
        self.print_tables();
        self.put_back();
    }

    fn leave_mappings(&mut self) -> Result {
        let mut visit = self.device.visit(&mut self.plan, self.info);
        visit.release();
        visit.finish();
        if self.plan.downloads.is_empty() {
            return Ok(());
        }
        self.start_planned(Direction::ToHost)?;
        self.wait()
    }

    /// Tells other threads that the copies are done, and removes the mappings that they drained.
    #[inline(always)]
    pub fn land(&mut self) {
        if let Some(ticket) = self.plan.in_flight {
            let mut visit = self.device.visit(&mut self.plan, self.info);
            if visit.plan.is_draining() {
                visit.remove_drained(ticket);
            }
        }
    }

    fn is_done(&mut self) -> bool {
        let outcome = self.queue.poll();
        self.check(outcome)
    }

    /// Leaves the construct with its task, which libomp keeps unfinished until [`poll`] ends it.
    pub fn finish_later(mut self: Box<Self>) {
        match (!self.is_done()).then(libomp::async_slot).flatten() {
            // SAFETY: the slot is the current task's.
            Some(slot) => unsafe { *slot = self.park() },
            None => self.finish(),
        }
    }

    pub fn park(mut self: Box<Self>) -> *mut c_void {
        self.parked_at = Some(Instant::now());
        Box::into_raw(self).cast()
    }
}

/// Finishes a parked construct, if there is one, and clears the slot.
///
/// # Safety
/// The slot is null or holds the result of [`Construct::park`].
pub unsafe fn finish_parked(slot: &mut *mut c_void) {
    if !slot.is_null() {
        // SAFETY: the caller's promise.
        unsafe { Box::from_raw(std::mem::take(slot).cast::<Construct>()) }.finish();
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
    let Some(parked) = (unsafe { slot.cast::<Construct>().as_mut() }) else {
        return;
    };
    if parked.is_done() {
        // SAFETY: the caller's promise.
        return unsafe { finish_parked(slot) };
    }
    // libomp polls in a tight loop, which would keep a core busy for the whole of a long kernel.
    match parked
        .parked_at
        .map_or(Duration::ZERO, |time| time.elapsed())
    {
        age if age < BUSY_POLLING => std::thread::yield_now(),
        age => std::thread::sleep((age / 32).min(LONGEST_NAP)),
    }
}
