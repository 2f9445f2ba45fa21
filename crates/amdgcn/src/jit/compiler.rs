//! Decides which traces to compile, and keeps them.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, Once};

use rustc_hash::FxHashMap;

use super::context::Context;
use super::link::{Action, Entry, Link, Place, Resumption};
use super::record::{Attempt, Knowledge, Recorder};
use super::trace::{Claim, Ending, Trace};
use super::x86::{self, Exit, Exits, Machine};
use crate::lock::lock;
use crate::machine::memory::{AddressSpace, Purpose};
use crate::machine::{Vectors, Wave};
use crate::observe::Interest;
use crate::step::{Stop, Translated};
use crate::translate::Translation;

/// Contexts for which an instruction is compiled before more of them are converted to those.
const USUAL_VERSIONS: usize = 6;
const MAX_VERSIONS: usize = 12;
/// Traces for one place, after which its failing guards share a cautious one.
const USUAL_ALTERNATIVES: usize = 16;
/// After these, they share one for each further attempt too.
const MAX_ALTERNATIVES: usize = 64;
/// Bytes of host code for one translation of a program. What does not fit is interpreted.
const MAX_CODE: usize = 256 << 20;

/// The compiled code of one translation of a program.
pub struct CodeCache {
    pub(super) vectors: Vectors,
    /// By [`Entry`].
    compilers: [Mutex<Compiler>; 2],
}

#[derive(Default)]
struct Compiler {
    entry: Entry,
    interest: Interest,
    vectors: Vectors,
    /// Set once the compiler has panicked. Its code stays right, but its tables may not be.
    has_failed: bool,
    knowledge: Knowledge,
    places: FxHashMap<Arc<Place>, Traces>,
    /// The places with code of their own, by address.
    versions: FxHashMap<u64, Vec<Arc<Place>>>,
    #[expect(clippy::vec_box, reason = "compiled code holds their addresses")]
    links: Vec<Box<Link>>,
    machines: Vec<Machine>,
    code_size: usize,
    /// The number of the trace at which to panic.
    #[cfg(test)]
    fails_at: Option<usize>,
}

/// What a place has.
#[derive(Default)]
struct Traces {
    link: Resumption,
    /// Those that several links lead to. `None` is code that could not be compiled.
    shared: Vec<(Attempt, Option<usize>)>,
    count: usize,
    /// The links that have been led to them.
    entrances: Vec<Resumption>,
}

/// glibc grows a thread's heap by one page for each system call, unless it is asked for more at once. It
/// maps blocks of 128 KiB or more apart.
fn grow_heap() {
    black_box([(); 10].map(|()| Vec::<u8>::with_capacity(120 << 10)));
}

impl CodeCache {
    /// For code that reports these events, on vectors that the host has.
    pub fn new(interest: Interest, vectors: Vectors) -> Self {
        static ONCE: Once = Once::new();
        ONCE.call_once(grow_heap);
        let compiler = |entry| {
            Mutex::new(Compiler {
                entry,
                interest,
                vectors,
                ..Compiler::default()
            })
        };
        Self {
            vectors,
            compilers: [Entry::Start, Entry::Interpreter].map(compiler),
        }
    }

    #[cfg(test)]
    pub fn fail_at(&self, trace: usize) {
        lock(&self.compilers[Entry::Interpreter as usize]).fails_at = Some(trace);
    }

    /// Gives the default, which leaves a wave to the interpreter, if the compiler fails or has failed.
    fn with_compiler<T: Default>(&self, entry: Entry, work: impl FnOnce(&mut Compiler) -> T) -> T {
        let mut compiler = lock(&self.compilers[entry as usize]);
        if compiler.has_failed || compiler.code_size >= MAX_CODE {
            return T::default();
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut compiler)));
        compiler.has_failed = outcome.is_err();
        #[cfg(test)]
        assert!(
            !compiler.has_failed || compiler.fails_at.is_some(),
            "the compiler panicked"
        );
        outcome.unwrap_or_default()
    }

    /// The way for a wave to start at a kernel's entry point, with its registers in these forms.
    pub(super) fn start(&self, code: Translation, pc: u64, context: &Context) -> Resumption {
        self.with_compiler(Entry::Start, |compiler| {
            compiler.resumption(code, pc, context)
        })
    }

    /// The way to go on at `pc`, after a jump from a place.
    pub(super) fn jump(&self, code: Translation, pc: u64, from: &Place) -> Resumption {
        self.with_compiler(from.entry, |compiler| {
            compiler.resumption(code, pc, &from.context)
        })
    }

    /// The way for a wave that has been interpreted to go on.
    pub(super) fn adopt(&self, code: Translation, wave: &mut Wave) -> Resumption {
        self.with_compiler(Entry::Interpreter, |compiler| {
            let live = compiler.knowledge.liveness.at(code, wave.pc);
            let context = Context::recognise(wave, &live);
            compiler.resumption(code, wave.pc, &context)
        })
    }

    /// The code to which a link leads, compiled for this wave if there is none yet.
    #[cold]
    pub(super) fn resolve(
        &self,
        code: Translation,
        link: &Link,
        wave: &Wave,
        memory: &mut AddressSpace,
    ) -> Option<usize> {
        self.with_compiler(link.place.entry, |compiler| {
            let compile = || {
                let trace = compiler.resolve(code, link, wave, memory)?;
                compiler.connect(link, trace);
                Some(trace)
            };
            link.code().or_else(compile)
        })
    }
}

impl Compiler {
    fn keep(&mut self, link: Link) -> Resumption {
        self.links.push(Box::new(link));
        Resumption(std::ptr::from_ref(&*self.links[self.links.len() - 1]).expose_provenance())
    }

    fn place(&mut self, code: Translation, pc: u64, context: &Context) -> Arc<Place> {
        let context = context.only(&self.knowledge.liveness.at(code, pc));
        let known = self.places.entry(Arc::new(Place {
            pc,
            context,
            entry: self.entry,
        }));
        let place = Arc::clone(known.key());
        known.or_default();
        place
    }

    fn traces(&mut self, place: &Arc<Place>) -> &mut Traces {
        self.places.entry(Arc::clone(place)).or_default()
    }

    fn resumption(&mut self, code: Translation, pc: u64, context: &Context) -> Resumption {
        let place = self.place(code, pc, context);
        if !self.traces(&place).link.is_compiled() {
            self.traces(&place).link = self.keep(Link::new(Arc::clone(&place), Action::None));
        }
        self.traces(&place).link
    }

    /// Leads a link to a trace, and with it those that lead to a trace that this one corrects.
    fn connect(&mut self, link: &Link, trace: usize) {
        let traces = self.traces(&link.place);
        if let Action::Correct = link.action {
            let wrong = Some(link.trace.load(Acquire));
            // SAFETY: the compiler keeps its links.
            let entrances = traces.entrances.iter().map(|link| unsafe { link.link() });
            entrances
                .filter(|link| link.code() == wrong)
                .for_each(|link| link.lead_to(trace));
            let shared = traces.shared.iter_mut().filter(|known| known.1 == wrong);
            shared.for_each(|known| known.1 = Some(trace));
        }
        link.lead_to(trace);
        traces
            .entrances
            .push(Resumption(std::ptr::from_ref(link).expose_provenance()));
    }

    fn resolve(
        &mut self,
        code: Translation,
        link: &Link,
        wave: &Wave,
        memory: &mut AddressSpace,
    ) -> Option<usize> {
        let (place, mut attempt) = (&link.place, link.attempt);
        self.knowledge.forks.extend(link.fork);
        let traces = self.traces(place);
        let is_crowded =
            !attempt.is_first() && attempt.speculates() && traces.count >= USUAL_ALTERNATIVES;
        if is_crowded {
            attempt = Attempt::CAUTIOUS;
        }
        let is_shared = attempt.is_first() || is_crowded || traces.count >= MAX_ALTERNATIVES;
        if let Some(&(_, known)) = traces
            .shared
            .iter()
            .find(|known| is_shared && known.0 == attempt)
        {
            return known;
        }
        let compiled = self.compile(code, place, attempt, wave, memory);
        let traces = self.traces(place);
        traces.count += 1;
        traces
            .shared
            .extend(is_shared.then_some((attempt, compiled)));
        compiled
    }

    fn compile(
        &mut self,
        code: Translation,
        place: &Arc<Place>,
        attempt: Attempt,
        wave: &Wave,
        memory: &mut AddressSpace,
    ) -> Option<usize> {
        code.instruction(place.pc)?;
        let is_new = attempt.is_first() && !attempt.is_correction();
        let general = is_new.then(|| self.generalise(place)).flatten();
        if general.is_none() && is_new {
            self.versions
                .entry(place.pc)
                .or_default()
                .push(Arc::clone(place));
            self.knowledge.starts.insert(place.pc);
        }
        let recorder = Recorder::new(
            code,
            &mut self.knowledge,
            (wave, &place.context),
            memory,
            (attempt, self.interest, self.vectors),
        );
        let mut trace = match general {
            Some(context) => recorder.adapt(place.pc, &context),
            None => recorder.record(place.pc),
        };
        #[cfg(test)]
        assert_ne!(
            self.fails_at,
            Some(self.machines.len()),
            "as the test asked"
        );
        let first_link = self.links.len();
        let exits = self.exits(code, &trace, place, attempt);
        let Some(machine) = x86::compile(&mut trace, &exits) else {
            // A failure uses up part of the limit, so that compiling stops after 64 of them.
            self.code_size += MAX_CODE / 64;
            return None;
        };
        let entry = machine.entry();
        for link in &self.links[first_link..] {
            link.trace.store(entry, Release);
        }
        self.code_size += machine.size();
        self.machines.push(machine);
        Some(entry)
    }

    /// A context that claims less than the place's, if it should not have code of its own.
    fn generalise(&self, place: &Place) -> Option<Context> {
        let (own, versions) = (&place.context, self.versions.get(&place.pc)?);
        let others = versions.iter().map(|version| &version.context);
        let general = match versions.len() {
            ..USUAL_VERSIONS => others.fold(own.clone(), |context, other| {
                context.without_changed_tables(other)
            }),
            USUAL_VERSIONS..MAX_VERSIONS => others
                .map(|other| own.meet(other))
                .max_by_key(|common| common.0.len())?,
            _ => {
                let usable = others.filter(|other| own.meet(other) == **other);
                usable
                    .max_by_key(|other| other.0.len())
                    .cloned()
                    .unwrap_or_default()
            }
        };
        (general != *own).then_some(general)
    }

    fn exits(
        &mut self,
        code: Translation,
        trace: &Trace,
        place: &Arc<Place>,
        attempt: Attempt,
    ) -> Exits {
        let mut guard_exit = |claim: Claim| {
            let (place, mut next) = (Arc::clone(place), attempt.next());
            let (action, fork) = match claim {
                Claim::Values => (Action::None, None),
                Claim::Path(pc) => (Action::None, Some(pc)),
                Claim::Guess => {
                    next = attempt.corrected();
                    (Action::Correct, None)
                }
                Claim::Window(cache, _) => {
                    next.adds_directly |= matches!(cache.purpose, Purpose::Combine { .. });
                    (Action::Fill(cache), None)
                }
            };
            let exit = match action {
                Action::Fill(_) => Exit::Return,
                _ => Exit::Follow,
            };
            exit(self.keep(Link::alternative(place, action, next, fork)).0)
        };
        let guards = trace
            .guards
            .iter()
            .map(|guard| guard_exit(guard.claim))
            .collect();
        let context = &trace.outputs.context;
        let mut go = |pc: u64| {
            if !trace.events.is_empty() {
                let link = Link::new(
                    self.place(code, pc, context),
                    Action::Report(trace.events.clone(), None),
                );
                return Exit::Return(self.keep(link).0);
            }
            let link = self.resumption(code, pc, context);
            let repeats = attempt.is_first() && link == self.traces(place).link;
            if repeats {
                Exit::Repeat(link.0)
            } else {
                Exit::Follow(link.0)
            }
        };
        let stopping = |stop: Stop| match trace.events.is_empty() {
            true => Action::Stop(stop),
            false => Action::Report(trace.events.clone(), Some(stop)),
        };
        let (place, action) = match trace.ending {
            Ending::Go(pc) => {
                return Exits {
                    guards,
                    ends: vec![go(pc)],
                };
            }
            Ending::Branch(_, targets) => {
                return Exits {
                    guards,
                    ends: targets.map(go).into(),
                };
            }
            Ending::Stop(Stop::End, _) => (Arc::clone(place), stopping(Stop::End)),
            Ending::Stop(stop, pc) => (self.place(code, pc, context), stopping(stop)),
            Ending::Interpret(pc) => {
                let synchronises = code.instruction(pc).is_some_and(Translated::synchronises);
                let before = synchronises.then(|| self.resumption(code, pc, context));
                let next = code
                    .instruction(pc)
                    .map(|instruction| self.resumption(code, instruction.next, context));
                (
                    Arc::new(Place {
                        pc,
                        context: context.clone(),
                        entry: self.entry,
                    }),
                    Action::Interpret {
                        before,
                        next,
                        retry: trace.retry.clone(),
                    },
                )
            }
            Ending::Jump => (
                Arc::new(Place {
                    pc: place.pc,
                    context: context.clone(),
                    entry: self.entry,
                }),
                Action::Jump,
            ),
        };
        let ends = vec![Exit::Return(self.keep(Link::new(place, action)).0)];
        Exits { guards, ends }
    }
}
