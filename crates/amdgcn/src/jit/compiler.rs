//! Decides which units to compile, and keeps them.

use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::context::Context;
use super::link::{Action, Link, Origin, Place, Resumption};
use super::record::{Attempt, Knowledge, Recorder};
use super::unit::{Claim, Ending, Unit};
use super::x86::{self, Exit, Exits, Machine};
use crate::access::{Purpose, Spaces};
use crate::program::Translation;
use crate::schedule::lock;
use crate::step::Stop;
use crate::wave::Wave;

/// Contexts for which an instruction is compiled before more of them are converted to those.
const USUAL_VERSIONS: usize = 6;
const MAX_VERSIONS: usize = 12;
/// Units for one place, after which its failing guards share a cautious one.
const USUAL_ALTERNATIVES: usize = 16;
/// After these, they share one for each further attempt too.
const MAX_ALTERNATIVES: usize = 64;
/// Bytes of host code for one translation of a program. What does not fit is interpreted.
const MAX_CODE: usize = 256 << 20;

/// The compiled code of one translation of a program.
#[derive(Default)]
pub struct Jit {
    /// By [`Origin`].
    compilers: [Mutex<Compiler>; 2],
    /// By entry point.
    heat: Mutex<FxHashMap<u64, Arc<AtomicI64>>>,
}

#[derive(Default)]
struct Compiler {
    origin: Origin,
    knowledge: Knowledge,
    places: FxHashMap<Arc<Place>, Units>,
    /// The places with code of their own, by address.
    versions: FxHashMap<u64, Vec<Arc<Place>>>,
    #[expect(clippy::vec_box, reason = "compiled code holds their addresses")]
    links: Vec<Box<Link>>,
    machines: Vec<Machine>,
    code_size: usize,
}

/// What a place has.
#[derive(Default)]
struct Units {
    link: Resumption,
    /// Those that several links lead to. `None` is code that could not be compiled.
    shared: Vec<(Attempt, Option<usize>)>,
    count: usize,
}

impl Jit {
    /// Where a kernel's dispatches keep count of what compiling it would have saved.
    pub fn heat(&self, entry: u64) -> Arc<AtomicI64> {
        Arc::clone(lock(&self.heat).entry(entry).or_default())
    }

    fn compiler(&self, origin: Origin) -> MutexGuard<'_, Compiler> {
        let mut compiler = lock(&self.compilers[origin as usize]);
        compiler.origin = origin;
        compiler
    }

    /// The way for a wave to start at a kernel's entry point, with its registers in these forms.
    pub fn start(&self, code: Translation, entry: u64, context: &Context) -> Resumption {
        self.compiler(Origin::Start)
            .resumption(code, entry, context)
    }

    /// The way to go on at `pc`, after a jump from a place.
    pub(super) fn jump(&self, code: Translation, pc: u64, from: &Place) -> Resumption {
        self.compiler(from.origin)
            .resumption(code, pc, &from.context)
    }

    /// The way for a wave that has been interpreted to go on.
    pub(super) fn adopt(&self, code: Translation, wave: &mut Wave) -> Resumption {
        let mut compiler = self.compiler(Origin::Interpreter);
        let live = compiler.knowledge.liveness.at(code, wave.pc);
        let context = Context::recognise(wave, &live);
        compiler.resumption(code, wave.pc, &context)
    }

    /// The code to which a link leads, compiled for this wave if there is none yet.
    #[cold]
    pub(super) fn resolve(
        &self,
        code: Translation,
        link: &Link,
        wave: &Wave,
        spaces: &mut Spaces,
    ) -> Option<usize> {
        let mut compiler = self.compiler(link.place.origin);
        link.code().or_else(|| {
            compiler
                .resolve(code, link, wave, spaces)
                .inspect(|&code| link.lead_to(code))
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
        let entry = self.places.entry(Arc::new(Place {
            pc,
            context,
            origin: self.origin,
        }));
        let place = Arc::clone(entry.key());
        entry.or_default();
        place
    }

    fn units(&mut self, place: &Arc<Place>) -> &mut Units {
        self.places.entry(Arc::clone(place)).or_default()
    }

    fn resumption(&mut self, code: Translation, pc: u64, context: &Context) -> Resumption {
        let place = self.place(code, pc, context);
        if !self.units(&place).link.is_compiled() {
            self.units(&place).link = self.keep(Link::new(Arc::clone(&place), Action::None));
        }
        self.units(&place).link
    }

    fn resolve(
        &mut self,
        code: Translation,
        link: &Link,
        wave: &Wave,
        spaces: &mut Spaces,
    ) -> Option<usize> {
        let (place, mut attempt) = (&link.place, link.attempt);
        self.knowledge.forks.extend(link.fork);
        let units = self.units(place);
        let is_crowded =
            !attempt.is_first() && attempt.speculates() && units.count >= USUAL_ALTERNATIVES;
        if is_crowded {
            attempt = Attempt::CAUTIOUS;
        }
        let is_shared = attempt.is_first() || is_crowded || units.count >= MAX_ALTERNATIVES;
        if let Some(&(_, known)) = units
            .shared
            .iter()
            .find(|known| is_shared && known.0 == attempt)
        {
            return known;
        }
        let compiled = self.compile(code, place, attempt, wave, spaces);
        let units = self.units(place);
        units.count += 1;
        units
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
        spaces: &mut Spaces,
    ) -> Option<usize> {
        code.instruction(place.pc)
            .filter(|_| self.code_size < MAX_CODE)?;
        let general = attempt.is_first().then(|| self.generalise(place)).flatten();
        if general.is_none() && attempt.is_first() {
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
            spaces,
            attempt,
        );
        let unit = match general {
            Some(context) => recorder.adapt(place.pc, &context),
            None => recorder.record(place.pc),
        };
        let first_link = self.links.len();
        let exits = self.exits(code, &unit, place, attempt);
        let Some(machine) = x86::compile(&unit, &exits) else {
            // A failure uses up part of the limit, so that compiling stops after 64 of them.
            self.code_size += MAX_CODE / 64;
            return None;
        };
        let entry = machine.entry();
        for link in &self.links[first_link..] {
            if let Action::Fill { unit, .. } = &link.action {
                unit.store(entry, Release);
            }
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
        unit: &Unit,
        place: &Arc<Place>,
        attempt: Attempt,
    ) -> Exits {
        let mut guard_exit = |claim: Claim| {
            let (place, mut attempt) = (Arc::clone(place), attempt.next());
            let (action, fork) = match claim {
                Claim::Values => (Action::None, None),
                Claim::Path(pc) => (Action::None, Some(pc)),
                Claim::Window(shortcut, _) => {
                    attempt.adds_directly |= matches!(shortcut.purpose, Purpose::Sum { .. });
                    (
                        Action::Fill {
                            shortcut,
                            unit: AtomicUsize::new(0),
                        },
                        None,
                    )
                }
            };
            let exit = if matches!(action, Action::None) {
                Exit::Follow
            } else {
                Exit::Return
            };
            exit(self.keep(Link::alternative(place, action, attempt, fork)).0)
        };
        let guards = unit
            .guards
            .iter()
            .map(|guard| guard_exit(guard.claim))
            .collect();
        let context = &unit.outputs.context;
        let mut go = |pc: u64| {
            if !unit.checks.is_empty() {
                let link = Link::new(
                    self.place(code, pc, context),
                    Action::Check(unit.checks.clone(), None),
                );
                return Exit::Return(self.keep(link).0);
            }
            let link = self.resumption(code, pc, context);
            let repeats = attempt.is_first() && link == self.units(place).link;
            if repeats {
                Exit::Repeat(link.0)
            } else {
                Exit::Follow(link.0)
            }
        };
        let stopping = |stop: Stop| match unit.checks.is_empty() {
            true => Action::Stop(stop),
            false => Action::Check(unit.checks.clone(), Some(stop)),
        };
        let (place, action) = match unit.ending {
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
                let next = code
                    .instruction(pc)
                    .map(|instruction| self.resumption(code, instruction.next, context));
                (
                    Arc::new(Place {
                        pc,
                        context: context.clone(),
                        origin: self.origin,
                    }),
                    Action::Interpret { next },
                )
            }
            Ending::Jump => (
                Arc::new(Place {
                    pc: place.pc,
                    context: context.clone(),
                    origin: self.origin,
                }),
                Action::Jump,
            ),
        };
        let ends = vec![Exit::Return(self.keep(Link::new(place, action)).0)];
        Exits { guards, ends }
    }
}
