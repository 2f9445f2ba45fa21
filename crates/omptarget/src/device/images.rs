//! Loads each library's image once for a device, with no lock held while it does.
//!
//! Loading may need the dynamic loader's lock. A thread that waits for another's load may be
//! holding that lock itself, in a constructor, and cannot know. So it waits only for a while, and
//! then loads a copy of its own. Whichever copy is loaded first is started and published, and any
//! other is dropped. Starting never calls the loader, so waiting for that is always safe.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::{Registered, TargetDevice};
use crate::backend::{ChosenImage, Kernel, LoadedImage};
use crate::diagnostics::{fail, report};
use crate::library::Library;
use crate::mapping::{DataEnvironment, ImageVariables};

/// After this long, one more of the waiting threads starts a load of its own.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Images {
    list: Mutex<List>,
    changed: Condvar,
}

/// In the order of loading. A library that is absent is still to be loaded.
#[derive(Default)]
struct List(Vec<(Arc<Library>, State)>);

#[derive(Clone)]
enum State {
    /// `since` is when the latest thread began.
    Loading {
        since: Instant,
    },
    Starting,
    Started(Arc<Started>),
    /// It has no entries.
    Empty,
    /// This device can never run it.
    Refused,
}

struct Started {
    /// By host address. Boxed, as constructs keep references to them.
    kernels: Mutex<FxHashMap<usize, Box<Kernel>>>,
    image: LoadedImage,
    variables: ImageVariables,
    is_finished: AtomicBool,
}

#[derive(Default)]
pub struct Census {
    pub any_started: bool,
    pub any_refused: bool,
    pub any_closed: bool,
}

impl List {
    fn state(&self, library: &Arc<Library>) -> Option<&State> {
        let (_, state) = self
            .0
            .iter()
            .find(|(other, _)| Arc::ptr_eq(other, library))?;
        Some(state)
    }

    fn set(&mut self, library: &Arc<Library>, state: Option<State>) {
        self.0.retain(|(other, _)| !Arc::ptr_eq(other, library));
        self.0
            .extend(state.map(|state| (Arc::clone(library), state)));
    }
}

/// Whether loading would fail again, whatever else changes. Any other error, such as a lack of
/// memory, must not send the library to the host for the rest of the run.
fn is_lasting(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Incompatible | ErrorKind::InvalidImage
    )
}

impl Images {
    /// Returns once the library is started, refused or closed.
    pub fn load(&self, device: &TargetDevice, library: &Arc<Library>, all: &Registered) -> Result {
        let number = device.number;
        while self.take_turn_to_load(library) {
            let chosen = ChosenImage::of(library, device.backend, all.is_unified);
            let loaded = chosen.and_then(|image| image.map(|image| image.load(number)).transpose());
            let next = match &loaded {
                _ if library.is_closed() => None,
                Ok(Some(_)) => Some(State::Starting),
                Ok(None) => Some(State::Empty),
                Err(error) => is_lasting(error).then_some(State::Refused),
            };
            if !self.end_loading(library, next) {
                continue;
            }
            let context = |verb| format!("cannot {verb} {} on device {number}", library.name());
            match loaded {
                Ok(Some(image)) => {
                    return (self.start(device, library, image, all.device_count))
                        .map_err(|error| error.context(context("start")));
                }
                Ok(None) => {}
                Err(error) if is_lasting(&error) => {
                    library.announce_fallback(&format_args!("on device {number}, {error}"));
                }
                Err(error) => return Err(error.context(context("load"))),
            }
        }
        Ok(())
    }

    /// Waits while another thread is at work on the library, and says whether this one is to load it.
    fn take_turn_to_load(&self, library: &Arc<Library>) -> bool {
        let mut list = lock(&self.list);
        loop {
            let patience = match list.state(library) {
                Some(State::Started(_) | State::Empty | State::Refused) => return false,
                Some(State::Starting) => PATIENCE,
                _ if library.is_closed() => return false,
                Some(State::Loading { since }) if since.elapsed() < PATIENCE => {
                    PATIENCE.saturating_sub(since.elapsed())
                }
                Some(State::Loading { .. }) | None => {
                    list.set(
                        library,
                        Some(State::Loading {
                            since: Instant::now(),
                        }),
                    );
                    return true;
                }
            };
            list = self.wait(list, patience);
        }
    }

    fn wait<'a>(&self, list: MutexGuard<'a, List>, longest: Duration) -> MutexGuard<'a, List> {
        let waited = self.changed.wait_timeout(list, longest);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Says whether this thread's load counts: no other has ended first, and the library is open.
    fn end_loading(&self, library: &Arc<Library>, next: Option<State>) -> bool {
        let mut list = lock(&self.list);
        if !matches!(list.state(library), None | Some(State::Loading { .. })) {
            return false;
        }
        // Under the lock, so that `finish` either finds the library starting or it never starts.
        let is_open = !library.is_closed();
        list.set(library, next.filter(|_| is_open));
        self.changed.notify_all();
        is_open
    }

    fn start(
        &self,
        device: &TargetDevice,
        library: &Arc<Library>,
        image: LoadedImage,
        device_count: u32,
    ) -> Result {
        let (state, outcome) = match image.start(device_count) {
            Ok(counterparts) => {
                let started = Started {
                    kernels: Mutex::default(),
                    variables: device.data.add_image_variables(counterparts),
                    image,
                    is_finished: AtomicBool::new(false),
                };
                (Some(State::Started(Arc::new(started))), Ok(()))
            }
            Err(error) => (None, Err(error)),
        };
        lock(&self.list).set(library, state);
        self.changed.notify_all();
        outcome
    }

    fn snapshot(&self) -> Vec<(Arc<Library>, State)> {
        lock(&self.list).0.clone()
    }

    pub fn census(&self) -> Census {
        let list = lock(&self.list);
        let any = |test: fn(&State) -> bool| list.0.iter().any(|(_, state)| test(state));
        Census {
            any_started: any(|state| matches!(state, State::Started(_))),
            any_refused: any(|state| matches!(state, State::Refused)),
            any_closed: list.0.iter().any(|(library, _)| library.is_closed()),
        }
    }

    pub fn unload_gone(&self, data: &DataEnvironment) {
        // The snapshot keeps each image, so that it is unloaded with no lock held.
        for (library, _) in self
            .snapshot()
            .iter()
            .filter(|(library, _)| library.is_gone())
        {
            let mut list = lock(&self.list);
            let state = list.state(library).cloned();
            // Before the lock is released, as the next library may have the same addresses.
            let variables = match &state {
                Some(State::Started(started)) => Some(&started.variables),
                _ => None,
            };
            if state.is_some() {
                data.forget_library(variables, &library.extent);
                list.set(library, None);
            }
            drop(list);
        }
    }

    pub fn finish(&self, device_number: u32, library: &Arc<Library>) {
        let mut list = lock(&self.list);
        while matches!(list.state(library), Some(State::Starting)) {
            list = self.wait(list, PATIENCE);
        }
        let Some(State::Started(started)) = list.state(library).cloned() else {
            return;
        };
        drop(list);
        if !started.is_finished.swap(true, Ordering::Relaxed)
            && let Err(error) = started.image.finish()
        {
            let name = library.name();
            report(format_args!(
                "the destructors of {name} failed on device {device_number}: {error}"
            ));
        }
    }

    pub fn kernel(&self, id: usize) -> Result<Option<&'static Kernel>> {
        let mut is_known = false;
        let mut list = self.snapshot();
        // Several libraries may list one template's kernel. The one that holds `id` is in use.
        list.sort_by_key(|(library, _)| !library.extent.contains(&id));
        for (library, state) in &list {
            let Some(name) = library.kernel_name(id) else {
                continue;
            };
            is_known = true;
            let State::Started(started) = state else {
                continue;
            };
            let keep = |kernel: &Kernel| {
                // SAFETY: the box is dropped only after its library has gone from memory, when no
                // construct can name its kernels.
                Ok(Some(unsafe { &*std::ptr::from_ref(kernel) }))
            };
            if let Some(kernel) = lock(&started.kernels).get(&id) {
                return keep(kernel);
            }
            let kernel = Box::new(started.image.kernel(&name)?);
            return keep(lock(&started.kernels).entry(id).or_insert(kernel));
        }
        if !is_known {
            fail!(
                "no registered library has the kernel for this region. Link with the compiler's offload \
                 options, such as --offload-arch, and do not offload from a library that has been unloaded"
            );
        }
        Ok(None)
    }
}
