//! Runs the kernel of a dispatch packet. Only this module knows the `amdgcn` crate's interface.

mod descriptor;
mod diagnosis;
mod limits;
mod memory;
mod report;
mod review;
mod source;
mod statement;
mod wave_stacks;

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub use amdgcn::{Descriptor, MAX_WORKITEMS, PRIVATE_APERTURE, SHARED_APERTURE};
use amdgcn::{Dispatch, Executor, FaultKind, Options, Program};
pub use descriptor::descriptor_at;
pub use limits::Refusal;
pub(crate) use report::VariableNames;
pub(crate) use review::CheckState;
pub use source::{Image, Source};

use crate::aql::Packet;
use crate::config::Config;
use crate::scheduler::StopFlag;
use crate::stats::Counter;
use crate::{Agent, Failure, FrontEnd, QueueError, fences, thread};
use diagnosis::Diagnosis;
use memory::KernelMemory;

/// A packet that is starting.
pub struct Launch<'a> {
    pub agent: &'static Agent,
    pub packet: Packet,
    /// The packet's index in its queue.
    pub index: u64,
    /// The GPU address of the queue's record.
    pub queue_address: u64,
    pub stop: &'a StopFlag,
    /// Whether the kernel is one with which the program's runtime copies or fills memory.
    pub is_blit: bool,
}

/// Machine code, and whatever has been translated of it so far.
#[derive(Clone)]
pub struct Code(Arc<Program>);

impl Code {
    /// Copies `bytes`, which `agent` sees at `address`.
    pub fn new(agent: &Agent, address: u64, bytes: &[u8]) -> Result<Self, String> {
        let processor = agent.gpu.as_ref().map_or("", |gpu| gpu.model.target.name);
        let program = Program::new(processor, address, bytes).map_err(|cause| cause.to_string())?;
        Ok(Self(Arc::new(program)))
    }
}

/// The host threads that stand in for the compute units of all GPUs, started at the first dispatch.
#[derive(Default)]
pub(crate) struct ComputeUnits(OnceLock<Executor>);

impl ComputeUnits {
    fn executor(&self, config: &Config) -> &Executor {
        self.0.get_or_init(|| {
            config.vectors.limit();
            let threads = config
                .threads
                .or_else(|| std::thread::available_parallelism().ok());
            Executor::with_spawner(threads.unwrap_or(NonZeroUsize::MIN), |body| {
                thread::try_spawn(c"sim-kernel", body)
            })
        })
    }
}

/// Checks a dispatch packet, and reports why a GPU would refuse it.
pub fn admit(
    front: &impl FrontEnd,
    agent: &Agent,
    packet: &Packet,
) -> Result<(Code, Descriptor), Failure> {
    let code = front
        .code(agent, packet.kernel_object())
        .map_err(|reason| {
            front.report(format_args!("malformed packet on {agent}: {reason}"));
            Failure::Queue(QueueError::KernelObject)
        })?;
    let check = || {
        let descriptor = descriptor_at(front, packet.kernel_object()).ok_or_else(|| {
            let reason = "its kernel object is no descriptor".to_owned();
            (QueueError::KernelObject, reason)
        })?;
        limits::check(code.0.target(), &descriptor, packet)?;
        front.check_arguments(agent, packet, &descriptor)?;
        Ok((code, descriptor))
    };
    check().map_err(|(error, reason): Refusal| {
        let name = name_of(front, packet.kernel_object());
        front.report(format_args!("cannot launch {name} on {agent}: {reason}"));
        Failure::Queue(error)
    })
}

pub(crate) fn run(front: &'static impl FrontEnd, launch: &Launch<'_>) -> Result<(), Failure> {
    let (agent, packet, machine) = (launch.agent, &launch.packet, front.machine());
    let (code, descriptor) = admit(front, agent, packet)?;
    let config = &machine.config;
    let memory = Arc::new(KernelMemory::new(front, launch));
    let mut dispatch = Dispatch {
        program: code.0,
        memory: memory.clone(),
        kernel_object: packet.kernel_object(),
        grid_size: packet.grid_size(),
        workgroup_size: packet.workgroup_size(),
        group_segment_size: packet.group_segment_size(),
        private_segment_size: packet.private_segment_size(),
        kernarg_address: packet.kernarg_address(),
        packet_address: memory.packet_address(),
        queue_address: launch.queue_address,
        dispatch_id: launch.index,
        compute_units: agent.gpu.as_ref().map_or(1, |gpu| gpu.model.compute_units),
        options: Options {
            checks: review::checks_for(front, agent, *packet, &memory),
            schedule_seed: config.seed.map(|seed| seed.wrapping_add(launch.index)),
            compilation: config.compilation,
            cancel: Some(launch.stop.0.clone()),
            ..Options::default()
        },
    };
    let profiles = machine.profiles.as_ref().filter(|_| !launch.is_blit);
    dispatch.options.profile = profiles.and_then(|all| all.start(front, agent, &dispatch));
    let start = Instant::now();
    let diagnosis = Diagnosis {
        front,
        agent,
        packet,
    };
    let outcome = machine
        .compute_units
        .executor(config)
        .run(&dispatch, |wait| diagnosis.warn(wait));
    front.count(
        Counter::KernelNanoseconds,
        start.elapsed().as_nanos() as u64,
    );
    for lease in memory.finish() {
        fences::after_kernel(front, agent, packet, lease.0);
    }
    match outcome {
        Ok(statistics) => {
            if let Some(profiles) = profiles {
                profiles.finish(&dispatch, &descriptor, statistics);
            }
            front.count(Counter::WaveInstructions, statistics.wave_instructions);
            front.count(
                Counter::InterpretedInstructions,
                statistics.interpreted_instructions,
            );
            Ok(())
        }
        Err(fault) if fault.kind == FaultKind::Cancelled || launch.stop.is_set() => Ok(()),
        Err(fault) => {
            let (report, failure) = diagnosis.of(&fault);
            report.issue(front);
            Err(failure)
        }
    }
}

fn name_of(front: &impl FrontEnd, kernel_object: u64) -> String {
    let name = front.kernel_name(kernel_object);
    name.map_or("(unnamed)".to_owned(), |symbol| {
        kernel_name::readable(&symbol)
    })
}
