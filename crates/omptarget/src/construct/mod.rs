//! A construct from start to finish.

mod arguments;
mod data;
mod fault;
#[cfg(test)]
mod interleavings;
mod kernel_cache;
mod observed;
mod spare_helper;
mod target;

use std::ffi::c_void;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use arguments::Arguments;
pub use data::{run_data_construct, start_entering_data};
use kernel_cache::KernelCache;
use omprtl_amdgpu::events::{self, Directive, Event, Stage, Topics};
use omprtl_amdgpu::source::Location;
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{Error, ErrorKind, Result, ThreadSlot, catch_panic};
use spare_helper::SpareHelper;
pub use target::TargetConstruct;

use crate::abi::{Item, MapList};
use crate::backend::{Kernel, Stream};
use crate::copy::{Copier, Idle, Strided, Way};
use crate::device::TargetDevice;
use crate::diagnostics::fatal;
use crate::mapping::{Entered, Plan};
use crate::{libomp, registry};

/// A construct that has started. A failure at any step stops the program.
///
/// Each thread reuses one, with its buffers and its stream, so a warm construct allocates nothing.
pub struct Construct {
    device: &'static TargetDevice,
    location: Location,
    copier: Copier,
    plan: Plan,
    entered: Option<Entered>,
    launched: Option<&'static Kernel>,
    arguments: Arguments,
    kernels: KernelCache,
    /// When it was left for libomp to poll.
    parked_at: Option<Instant>,
}

thread_local! {
    static OWN: ThreadSlot<Box<Construct>> = const { ThreadSlot::new() };
}

/// For threads that have several `nowait` constructs going.
static SPARE: Mutex<Vec<Box<Construct>>> = Mutex::new(Vec::new());
const MAX_SPARE: usize = 256;

/// Runs the body of a construct's entry point, which has no way to return a failure.
#[inline(always)]
pub fn or_stop<T>(location: Location, body: impl FnOnce() -> Result<T>) -> T {
    catch_panic(body).unwrap_or_else(|error| fatal(location, error))
}

impl Construct {
    #[inline(always)]
    fn new(device: &'static TargetDevice, location: Location) -> Box<Self> {
        let mut construct = match ThreadSlot::take(&OWN) {
            Some(own) if std::ptr::eq(own.device, device) => own,
            other => Self::adapt(other, device),
        };
        construct.location = location;
        construct
    }

    #[cold]
    fn adapt(own: Option<Box<Self>>, device: &'static TargetDevice) -> Box<Self> {
        let Some(mut construct) = own.or_else(|| lock(&SPARE).pop()) else {
            return Self::fresh(device);
        };
        (construct.device, construct.copier.stream) = (device, Stream::new(device.backend));
        construct
    }

    fn fresh(device: &'static TargetDevice) -> Box<Self> {
        Box::new(Self {
            device,
            location: Location::NONE,
            copier: Copier::new(device.backend),
            plan: Plan::default(),
            entered: None,
            launched: None,
            arguments: Arguments::default(),
            kernels: KernelCache::default(),
            parked_at: None,
        })
    }

    #[inline(always)]
    fn put_back(self: Box<Self>) {
        #[cold]
        fn keep_spare(mut construct: Box<Construct>) {
            construct.copier.stream = Stream::new(construct.copier.stream.backend());
            let mut spare = lock(&SPARE);
            if spare.len() < MAX_SPARE {
                spare.push(construct);
            }
        }
        if self.plan.is_bloated() {
            std::hint::cold_path();
        } else if let Some(displaced) = ThreadSlot::replace(&OWN, self) {
            keep_spare(displaced);
        }
    }

    #[inline(always)]
    fn reach(&self, stage: Stage) {
        #[cold]
        fn emit(construct: &Construct, stage: Stage) {
            events::emit(&Event::Progress {
                construct: std::ptr::from_ref(construct).addr(),
                location: construct.location,
                stage,
            });
        }
        if events::wanted().has(Topics::PROGRESS) {
            emit(self, stage);
        }
    }

    /// `directive` is `None` for a routine.
    #[inline(always)]
    fn begin(&mut self, directive: Option<Directive>, nowait: bool) {
        #[cold]
        fn emit(construct: &mut Construct, directive: Option<Directive>, nowait: bool) {
            let device = construct.device.number;
            construct.reach(Stage::Begun {
                device,
                directive,
                nowait,
            });
            let outcome = construct.copier.stream.time_if_wanted();
            construct.check(outcome);
        }
        if events::wanted().has(Topics::PROGRESS) {
            emit(self, directive, nowait);
        }
    }

    #[inline(always)]
    fn announce(&mut self, directive: Directive, list: &MapList, nowait: bool) {
        #[cold]
        fn emit(construct: &Construct, directive: Directive, list: &MapList, nowait: bool) {
            events::emit(&Event::Construct {
                device: construct.device.number,
                directive,
                nowait,
                location: construct.location,
                items: &list.items().map(Item::describe).collect::<Vec<_>>(),
            });
        }
        if !events::wanted().has(Topics::PROGRESS | Topics::CONSTRUCTS) {
            return;
        }
        self.begin(Some(directive), nowait);
        if events::wanted().has(Topics::CONSTRUCTS) {
            emit(self, directive, list, nowait);
        }
    }

    #[inline(always)]
    fn announce_tables(&self) {
        #[cold]
        fn emit(location: Location) {
            for device in registry::updated_devices() {
                events::emit(&Event::Table {
                    device: device.number,
                    location,
                    mappings: &device.data.mappings(),
                });
            }
        }
        if events::wanted().has(Topics::TABLES) {
            emit(self.location);
        }
    }

    #[inline(always)]
    fn check<T>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| self.stop(&error))
    }

    #[cold]
    fn stop(&self, error: &Error) -> ! {
        // A failed assertion's text may be another thread's, and says more than the trap.
        omprtl_amdgpu::openmp::services::flush();
        self.announce_tables();
        let ErrorKind::Fault {
            address: Some(address),
        } = error.kind()
        else {
            fatal(self.location, error);
        };
        let (unmapped, position) = (self.arguments.unmapped_pointers(), self.location.position());
        let explain =
            |table: &mut _| fault::explain(address, table, unmapped, position.is_in_fortran());
        let explanation = self.device.data.with_table(explain);
        fatal(self.location, format_args!("{error}\n  {explanation}"))
    }

    /// Waits for the construct's work, and then leaves the mappings that it holds.
    #[inline(always)]
    fn complete(&mut self) -> Result {
        let Some(entered) = self.entered.take() else {
            return self.wait().map(drop);
        };
        // SAFETY: the program keeps a construct's data until the construct has ended.
        let _for_downloads = unsafe { self.copier.stream.keep_pins() };
        let idle = self.wait()?;
        (self.device.data).leave(entered, idle, &mut self.plan, &mut self.copier)
    }

    #[inline(always)]
    fn wait(&mut self) -> Result<Idle> {
        let idle = self.copier.wait()?;
        if let Some(kernel) = self.launched.take() {
            self.reach(Stage::KernelEnded);
            kernel.flush_requests();
            self.arguments.free_private_copies();
        }
        Ok(idle)
    }

    #[inline(always)]
    fn finish(mut self: Box<Self>) {
        let outcome = self.complete();
        self.check(outcome);
        if events::wanted().has(Topics::TABLES | Topics::PROGRESS) {
            self.announce_tables();
            self.reach(Stage::Finished);
        }
        self.put_back();
    }

    #[inline(always)]
    fn is_done(&mut self) -> bool {
        let outcome = self.copier.stream.poll();
        self.check(outcome)
    }

    /// Finishes the construct, unless it is `nowait` and still at work.
    #[inline(always)]
    fn end(mut self: Box<Self>, nowait: bool) {
        if nowait && may_park() && !self.is_done() {
            self.finish_later()
        } else {
            self.finish()
        }
    }

    /// Finishes the construct on a spare helper thread. Or leaves it with its task, which libomp
    /// keeps unfinished until [`poll`] ends it.
    #[inline(never)]
    fn finish_later(self: Box<Self>) {
        let helper = SpareHelper::take();
        match helper.is_none().then(libomp::async_slot).flatten() {
            // SAFETY: the slot is the current task's, which libomp keeps until it is cleared.
            Some(slot) => unsafe { *slot = self.park() },
            None => self.finish(),
        }
    }

    fn park(mut self: Box<Self>) -> *mut c_void {
        self.parked_at = Some(Instant::now());
        self.reach(Stage::Parked);
        Box::into_raw(self).cast()
    }
}

/// Tools expect a construct to end on the thread that began it, with no other construct between.
fn may_park() -> bool {
    !events::wanted().has(Topics::OPERATIONS)
}

/// Copies from one device to another for a routine. The "host" side of the runs is the source.
///
/// # Safety
/// Both sides of every run are valid.
pub unsafe fn copy_between(
    from: &'static TargetDevice,
    to: &TargetDevice,
    runs: &Strided,
) -> Result {
    let mut construct = Construct::new(from, Location::NONE);
    construct.begin(None, false);
    if events::wanted().has(Topics::OPERATIONS) {
        observed::announce_peer_copies(from.number, to.number, runs);
    }
    let stream = &mut construct.copier.stream;
    // SAFETY: the caller keeps both sides, and the wait follows.
    let started = runs.starts().try_for_each(|(source, destination)| unsafe {
        stream.copy_to(to.backend, destination, source as u64, runs.width)
    });
    let outcome = started.and(stream.synchronize());
    construct.reach(Stage::Finished);
    construct.put_back();
    outcome
}

/// Copies between the host and a device for a routine, on the thread's own stream.
///
/// # Safety
/// Both sides of every run are valid.
#[inline]
pub unsafe fn copy_now(device: &'static TargetDevice, way: Way, runs: &Strided) -> Result {
    let mut construct = Construct::new(device, Location::NONE);
    construct.begin(None, false);
    if events::wanted().has(Topics::COPIES) {
        for (host, address) in runs.starts() {
            let event = &events::DataEvent::Copy {
                direction: way.into(),
                host: host..host + runs.width,
                device: address,
                name: runs.name,
            };
            events::emit(&Event::Data {
                device: device.number,
                event,
            });
        }
    }
    let Construct { copier, plan, .. } = &mut *construct;
    let started = copier.start_strided(way, runs, plan.spare_pieces());
    // Even after a failure, as earlier copies may still be on their way.
    let outcome = started.and(copier.wait().map(drop));
    construct.reach(Stage::Finished);
    construct.put_back();
    outcome
}

/// Finishes a parked construct, if there is one, and clears the slot.
///
/// # Safety
/// The slot is null, or holds a construct that was parked in it.
pub unsafe fn finish_parked(slot: &mut *mut c_void) {
    if !slot.is_null() {
        // SAFETY: the slot holds the box that `park` gave up, and is cleared here.
        let construct = unsafe { Box::from_raw(std::mem::take(slot).cast::<Construct>()) };
        construct.reach(Stage::Resumed);
        construct.finish();
    }
}

/// Finishes a parked construct if its work is done. Only a spare helper waits for a kernel, since
/// another thread may have tasks to start, and the kernel may even depend on them.
///
/// # Safety
/// The slot is null, or holds a construct that was parked in it.
pub unsafe fn poll(slot: &mut *mut c_void) {
    const BUSY_POLLING: Duration = Duration::from_micros(500);
    const LONGEST_NAP: Duration = Duration::from_micros(200);
    // SAFETY: the slot is null or holds a parked construct, which only its task uses.
    let Some(parked) = (unsafe { slot.cast::<Construct>().as_mut() }) else {
        return;
    };
    parked.reach(Stage::Resumed);
    let helper = SpareHelper::take();
    if helper.is_some() || parked.is_done() {
        // SAFETY: the slot still holds the parked construct.
        return unsafe { finish_parked(slot) };
    }
    parked.reach(Stage::Parked);
    // libomp polls in a tight loop, which would keep a core busy for the whole of a long kernel.
    match parked
        .parked_at
        .map_or(Duration::ZERO, |time| time.elapsed())
    {
        age if age < BUSY_POLLING => std::thread::yield_now(),
        age => std::thread::sleep((age / 32).min(LONGEST_NAP)),
    }
}
