//! What `OMPRTL_SIM_PROFILE` asks for: a directory with a file for each process, from which
//! `omprtl run --profile` makes its report.

mod kernel;
mod places;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io};

use amdgcn::{Descriptor, Dispatch, Profile, Sampling, Statistics};

use crate::config::Config;
use crate::{Agent, FrontEnd, lock, report};
use kernel::KernelProfile;
use places::Places;

/// A kernel is interpreted for about as long as the first two steps anyway, before it is compiled. The
/// longest period is well above the ratio of the compiled code's speed to the interpreter's.
const SAMPLING: Sampling = Sampling {
    step: 25_000,
    longest_period: 512,
};

/// A process that is killed cannot write its file at its end. So that is also done after a launch,
/// once the program has run for this many times as long as it took last.
const RUN_BETWEEN_SAVES: u32 = 50;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Profiles {
    path: PathBuf,
    sampling: Sampling,
    state: Mutex<State>,
}

struct State {
    /// By the address of the program on the host.
    code_objects: HashMap<usize, CodeObject>,
    next_save: Instant,
    has_complained: bool,
}

struct CodeObject {
    places: Places,
    /// By kernel object.
    kernels: HashMap<u64, KernelProfile>,
}

fn key_of(dispatch: &Dispatch) -> usize {
    Arc::as_ptr(&dispatch.program).addr()
}

impl Profiles {
    pub fn new(config: &Config) -> Option<Self> {
        let name = format!("{}-{}.json", std::process::id(), crate::timestamp());
        Some(Self {
            path: config.profile.as_ref()?.join(name),
            sampling: match config.profile_exactly {
                true => Sampling::EVERYTHING,
                false => SAMPLING,
            },
            state: Mutex::new(State {
                code_objects: HashMap::new(),
                next_save: Instant::now(),
                has_complained: false,
            }),
        })
    }

    /// Where a dispatch that is about to run keeps its counts, if the kernel is the program's own.
    pub fn start(
        &self,
        front: &impl FrontEnd,
        agent: &Agent,
        dispatch: &Dispatch,
    ) -> Option<Arc<Profile>> {
        let (state, card) = (&mut *lock(&self.state), agent.gpu.as_ref()?.model);
        let code_object = match state.code_objects.entry(key_of(dispatch)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(CodeObject {
                places: Places::new(
                    dispatch.program.clone(),
                    front.image(dispatch.kernel_object)?,
                ),
                kernels: HashMap::new(),
            }),
        };
        let kernel = code_object.kernels.entry(dispatch.kernel_object);
        let kernel = kernel.or_insert_with_key(|&kernel_object| {
            let symbol = front.kernel_name(kernel_object).unwrap_or_default();
            KernelProfile::new(symbol, card, self.sampling)
        });
        Some(kernel.counts.clone())
    }

    /// Notes a dispatch that has run to its end.
    pub fn finish(&self, dispatch: &Dispatch, descriptor: &Descriptor, statistics: Statistics) {
        let state = &mut *lock(&self.state);
        let code_object = state.code_objects.get_mut(&key_of(dispatch));
        if let Some(kernel) = code_object.and_then(|it| it.kernels.get_mut(&dispatch.kernel_object))
        {
            kernel.note_launch(dispatch, descriptor, statistics.wave_instructions);
            if Instant::now() >= state.next_save {
                state.save(&self.path);
            }
        }
    }

    pub fn save(&self) {
        lock(&self.state).save(&self.path);
    }
}

impl State {
    fn save(&mut self, path: &Path) {
        let (start, mut records) = (Instant::now(), Vec::new());
        for CodeObject { places, kernels } in self.code_objects.values_mut() {
            let ended = kernels.values().filter(|kernel| kernel.has_ended());
            let estimates: Vec<_> = ended.map(|it| (it, it.counts.estimate())).collect();
            places.look_up(
                estimates
                    .iter()
                    .flat_map(|(_, it)| it.counts.keys().copied()),
            );
            records.extend(
                estimates
                    .iter()
                    .map(|(it, estimate)| it.record(estimate, places)),
            );
        }
        if !records.is_empty()
            && let Err(cause) = replace(path, &records)
            && !std::mem::replace(&mut self.has_complained, true)
        {
            report::print(format_args!(
                "OMPRTL_SIM_PROFILE: cannot write {}: {cause}",
                path.display()
            ));
        }
        self.next_save = start + SHORTEST_INTERVAL.max(RUN_BETWEEN_SAVES * start.elapsed());
    }
}

/// A reader sees the old records or the new, even if the process is killed meanwhile.
fn replace(path: &Path, records: &[serde_json::Value]) -> io::Result<()> {
    let partial = path.with_extension("partial");
    fs::write(&partial, serde_json::to_vec(records)?)?;
    fs::rename(partial, path)
}
