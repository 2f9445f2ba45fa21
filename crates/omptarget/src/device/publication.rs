//! Gets each library's image started once on a device, with no lock held while it is loaded.
//!
//! Loading may need the dynamic loader's lock. A thread that waits for another's load may be
//! holding that lock itself, in a constructor, and cannot know. So it waits only for a while, and
//! then loads a copy of its own. Whichever copy is loaded first is started and published, and any
//! other is dropped. Starting never calls the loader, so waiting for that is always safe.

use std::sync::{Arc, PoisonError};
#[cfg(not(test))]
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[cfg(test)]
use loom::sync::{Condvar, Mutex, MutexGuard};
use omprtl_amdgpu::Result;

/// A library, as far as this module needs to know it.
pub trait Closable {
    fn is_closed(&self) -> bool;
}

/// The state of each library `L`, whose started image is an `S`.
pub struct Publications<L, S> {
    /// In the order of loading. A library that is absent is still to be loaded.
    list: Mutex<List<L, S>>,
    changed: Condvar,
    /// After this long, one more of the waiting threads starts a load of its own.
    patience: Duration,
}

type List<L, S> = Vec<(Arc<L>, State<S>)>;

#[derive(Clone)]
pub enum State<S> {
    /// `since` is when the latest thread began.
    Loading {
        since: Instant,
    },
    Starting,
    Started(S),
    /// It has no entries.
    Empty,
    /// This device can never run it.
    Refused,
}

/// What a load found. After an error, the next caller tries again.
pub enum Loaded<I, R> {
    Image(I),
    Empty,
    Refused(R),
}

fn state_of<'a, L, S>(list: &'a List<L, S>, library: &Arc<L>) -> Option<&'a State<S>> {
    let (_, state) = list.iter().find(|(other, _)| Arc::ptr_eq(other, library))?;
    Some(state)
}

fn set<L, S>(list: &mut List<L, S>, library: &Arc<L>, state: Option<State<S>>) {
    list.retain(|(other, _)| !Arc::ptr_eq(other, library));
    list.extend(state.map(|state| (Arc::clone(library), state)));
}

impl<L: Closable, S: Clone> Publications<L, S> {
    pub fn new(patience: Duration) -> Self {
        Self {
            list: Mutex::new(Vec::new()),
            changed: Condvar::new(),
            patience,
        }
    }

    fn lock(&self) -> MutexGuard<'_, List<L, S>> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once the library is started, refused or closed. One caller gets a refusal's reason.
    pub fn publish<I, R>(
        &self,
        library: &Arc<L>,
        load: impl Fn() -> Result<Loaded<I, R>>,
        start: impl FnOnce(I) -> Result<S>,
    ) -> Result<Option<R>> {
        while self.take_turn_to_load(library) {
            let loaded = load();
            let next = loaded.as_ref().ok().map(|loaded| match loaded {
                Loaded::Image(_) => State::Starting,
                Loaded::Empty => State::Empty,
                Loaded::Refused(_) => State::Refused,
            });
            if !self.end_loading(library, next) {
                continue;
            }
            return match loaded? {
                Loaded::Image(image) => {
                    let started = start(image);
                    let state = started.as_ref().ok().cloned().map(State::Started);
                    set(&mut self.lock(), library, state);
                    self.changed.notify_all();
                    started.map(|_| None)
                }
                Loaded::Empty => Ok(None),
                Loaded::Refused(reason) => Ok(Some(reason)),
            };
        }
        Ok(None)
    }

    /// Waits while another thread is at work on the library, and says whether this one is to load it.
    fn take_turn_to_load(&self, library: &Arc<L>) -> bool {
        let mut list = self.lock();
        loop {
            let patience = match state_of(&list, library) {
                Some(State::Started(_) | State::Empty | State::Refused) => return false,
                Some(State::Starting) => self.patience,
                _ if library.is_closed() => return false,
                Some(State::Loading { since }) if since.elapsed() < self.patience => {
                    self.patience.saturating_sub(since.elapsed())
                }
                Some(State::Loading { .. }) | None => {
                    let since = Instant::now();
                    set(&mut list, library, Some(State::Loading { since }));
                    return true;
                }
            };
            let waited = self.changed.wait_timeout(list, patience);
            list = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Says whether this thread's load counts: no other has ended first, and the library is open.
    fn end_loading(&self, library: &Arc<L>, next: Option<State<S>>) -> bool {
        let mut list = self.lock();
        if !matches!(state_of(&list, library), None | Some(State::Loading { .. })) {
            return false;
        }
        // Under the lock, so that `started` either finds the library starting or it never starts.
        let is_open = !library.is_closed();
        set(&mut list, library, next.filter(|_| is_open));
        self.changed.notify_all();
        is_open
    }

    /// Waits for a start that is under way. For a closed library, no other can follow.
    pub fn started(&self, library: &Arc<L>) -> Option<S> {
        let mut list = self.lock();
        loop {
            match state_of(&list, library)? {
                State::Starting => {}
                State::Started(started) => return Some(started.clone()),
                _ => return None,
            }
            list = (self.changed.wait(list)).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// `look` runs under the lock.
    pub fn with_all<T>(&self, look: impl FnOnce(&[(Arc<L>, State<S>)]) -> T) -> T {
        look(&self.lock())
    }

    /// Takes a library out, if it is there, once `forget` has run under the lock.
    pub fn remove(&self, library: &Arc<L>, forget: impl FnOnce(&State<S>)) {
        let mut list = self.lock();
        let Some(state) = state_of(&list, library).cloned() else {
            return;
        };
        forget(&state);
        set(&mut list, library, None);
        self.changed.notify_all();
        // First, so that the image is unloaded with no lock held.
        drop(list);
    }
}

/// Under loom a timed wait never times out. So a model has either no patience, or no end of it.
#[cfg(test)]
mod tests {
    use loom::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
    use omprtl_amdgpu::error;

    use super::*;

    const ENDLESS: Duration = Duration::from_secs(3600);

    #[derive(Default)]
    struct Library {
        is_closed: AtomicBool,
        loads: AtomicU32,
        starts: AtomicU32,
    }

    impl Closable for Library {
        fn is_closed(&self) -> bool {
            self.is_closed.load(SeqCst)
        }
    }

    struct World {
        all: Publications<Library, u32>,
        library: Arc<Library>,
        loader_lock: Mutex<()>,
    }

    impl World {
        /// Each load makes a copy with the next number, unless `fails` refuses that number.
        fn publish(&self, needs_loader: bool, fails: fn(u32) -> bool) -> Result<Option<u32>> {
            let load = || {
                let _held = needs_loader.then(|| self.loader_lock.lock());
                match self.library.loads.fetch_add(1, SeqCst) {
                    copy if fails(copy) => Err(error!(OutOfMemory, "no memory")),
                    copy => Ok(Loaded::<_, ()>::Image(copy)),
                }
            };
            let start = |copy| {
                assert_eq!(self.library.starts.fetch_add(1, SeqCst), 0);
                Ok(copy)
            };
            self.all.publish(&self.library, load, start)?;
            Ok(self.all.with_all(|list| match list {
                [(_, State::Started(copy))] => Some(*copy),
                _ => None,
            }))
        }
    }

    type Body = fn(&World) -> Option<u32>;

    /// Runs each body on a thread, and gives `judge` the copies that they saw.
    fn check(patience: Duration, bodies: &'static [Body], judge: fn(&Library, &[Option<u32>])) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(2);
        model.check(move || {
            let world = Arc::new(World {
                all: Publications::new(patience),
                library: Arc::default(),
                loader_lock: Mutex::new(()),
            });
            let spawn = |&body: &Body| {
                let (world, thread) = (Arc::clone(&world), loom::thread::Builder::new());
                let spawned = thread.stack_size(1 << 16).spawn(move || body(&world));
                spawned.unwrap()
            };
            let threads: Vec<_> = bodies.iter().map(spawn).collect();
            let seen: Vec<_> = threads.into_iter().map(|one| one.join().unwrap()).collect();
            judge(&world.library, &seen);
        });
    }

    fn user(world: &World) -> Option<u32> {
        world.publish(true, |_| false).unwrap()
    }

    fn all_see_one_copy(_: &Library, seen: &[Option<u32>]) {
        assert!(seen[0].is_some() && seen.iter().all(|copy| *copy == seen[0]));
    }

    #[test]
    fn patient_threads_share_one_load() {
        check(ENDLESS, &[user, user, user], |library, seen| {
            assert_eq!((library.loads.load(SeqCst), seen), (1, &[Some(0); 3][..]));
        });
    }

    #[test]
    fn a_constructor_overtakes_a_load_that_waits_for_it() {
        fn constructor(world: &World) -> Option<u32> {
            let _held = world.loader_lock.lock();
            world.publish(false, |_| false).unwrap()
        }
        check(Duration::ZERO, &[user, constructor], all_see_one_copy);
    }

    #[test]
    fn a_failed_load_is_tried_again() {
        fn retrying(world: &World) -> Option<u32> {
            let attempt = || world.publish(true, |copy| copy == 0);
            attempt().or_else(|_| attempt()).unwrap()
        }
        for patience in [ENDLESS, Duration::ZERO] {
            check(patience, &[retrying, retrying], all_see_one_copy);
        }
    }

    /// Otherwise its constructors would run, and its destructors not.
    #[test]
    fn whoever_closes_a_library_sees_any_start() {
        fn closing(world: &World) -> Option<u32> {
            world.library.is_closed.store(true, SeqCst);
            world.all.started(&world.library)
        }
        check(ENDLESS, &[closing, user, user], |library, seen| {
            assert_eq!(library.starts.load(SeqCst), u32::from(seen[0].is_some()));
        });
    }
}
