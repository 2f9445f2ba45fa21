//! The kernel of a `target` region, and its launch.

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Program;
use super::geometry::GridRules;
use super::services::Channel;
use super::settings::Settings;
use crate::events::{self, Event, GpuLaunch, Launch, Topics, volume};
use crate::image::abi::{Clauses, ExecutionMode, KernelEnvironment, LaunchEnvironment};
use crate::{Error, Grid, Kernel, MemoryKind, Result, Stream, error, kernel_name};

const REDUCTION_BUFFER_OFFSET: usize = 256;

pub struct TargetKernel {
    /// Before `channel`: unloading its module waits for the waves that may write to that.
    kernel: Kernel,
    channel: Option<Arc<Channel>>,
    device_number: u32,
    environment: KernelEnvironment,
    rules: GridRules,
}

impl TargetKernel {
    pub(super) fn new(program: &Program, name: &str) -> Result<Self> {
        let module = program.module();
        let kernel = module.kernel(name)?;
        let environment = KernelEnvironment::read(module.code_object(), name)?;
        let rules = GridRules::new(
            module.device().limits(),
            Settings::get(),
            environment.mode,
            kernel.info().wavefront_size(),
            environment.min_threads,
            kernel
                .max_group_size()
                .min(environment.max_threads.unwrap_or(u32::MAX)),
        );
        Ok(Self {
            kernel,
            channel: program.channel.clone(),
            device_number: program.device_number,
            environment,
            rules,
        })
    }

    pub fn execution_mode(&self) -> ExecutionMode {
        self.environment.mode
    }

    /// Which of the kernel's arguments the runtime supplies.
    pub fn launch_environment(&self) -> LaunchEnvironment {
        self.environment.launch_environment
    }

    /// The teams and threads that these clauses lead to.
    #[inline(always)]
    pub fn grid(&self, clauses: &Clauses) -> Grid {
        self.rules.grid(clauses)
    }

    /// Launches the kernel. `arguments` may leave out the launch environment, or hold a slot for it
    /// where the compiler lists one. Call [`flush_requests`](Self::flush_requests) once it has ended.
    ///
    /// # Safety
    /// The kernel is sound to run with these arguments, and what they point at stays valid until
    /// the stream has been waited for.
    #[inline(always)]
    pub unsafe fn launch(
        &self,
        stream: &mut Stream,
        arguments: &[u64],
        clauses: &Clauses,
    ) -> Result {
        // The same call twice, so that the usual one is compiled for a grid of one dimension.
        #[cold]
        unsafe fn any_grid(
            kernel: &TargetKernel,
            stream: &mut Stream,
            arguments: &[u64],
            clauses: &Clauses,
        ) -> Result {
            // SAFETY: the caller vouches for the kernel and its arguments.
            unsafe { kernel.launch_on_grid(stream, arguments, clauses) }
        }
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe {
            match self.rules.has_loop() {
                true => self.launch_on_grid(stream, arguments, clauses),
                false => any_grid(self, stream, arguments, clauses),
            }
        }
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    #[inline(always)]
    unsafe fn launch_on_grid(
        &self,
        stream: &mut Stream,
        arguments: &[u64],
        clauses: &Clauses,
    ) -> Result {
        let grid = self.grid(clauses);
        let position = self.environment.launch_environment;
        let is_used = position != LaunchEnvironment::Unused;
        let expected = self
            .argument_count()
            .unwrap_or(arguments.len() + usize::from(is_used));
        // Only the count tells whether a bare kernel has the launch environment as well.
        let (own, takes_environment) = match (expected.checked_sub(arguments.len()), arguments) {
            (Some(1), _) => (arguments, true),
            (Some(0), _) if !is_used => (arguments, false),
            (Some(0), [own @ .., _slot]) if position == LaunchEnvironment::Last => (own, true),
            _ => {
                return Err(self.wrong_count(
                    expected - usize::from(is_used && expected > 0),
                    arguments.len(),
                ));
            }
        };
        let environment = match takes_environment {
            true => Some(self.provide_environment(stream, &grid)?),
            false => None,
        };
        if events::wanted().has(Topics::LAUNCHES) {
            self.announce(own.len(), clauses, grid);
        }
        let mut joined = SmallVec::new();
        let (first, rest) = match environment {
            Some(last) if position == LaunchEnvironment::Last => {
                (None, join(&mut joined, own, last))
            }
            first => (first, own),
        };
        // SAFETY: the caller vouches for the kernel and its arguments, and the stream keeps the
        // launch environment.
        unsafe { stream.launch_words(self, first, rest, &grid) }?;
        self.expect_requests();
        Ok(())
    }

    /// Has the host serve this kernel. Whoever launches it without [`launch`](Self::launch) calls
    /// this afterwards.
    #[inline]
    pub fn expect_requests(&self) {
        if self.channel.is_some() {
            Channel::watch();
        }
    }

    /// Returns once the host has done all that the image's kernels have asked so far. Their output
    /// then comes before whatever the host prints next, a report of their fault included.
    #[inline]
    pub fn flush_requests(&self) {
        if let Some(channel) = &self.channel {
            channel.flush();
        }
    }

    #[inline(always)]
    fn provide_environment(&self, stream: &mut Stream, grid: &Grid) -> Result<u64> {
        let layout = self.environment.launch_environment;
        let buffer_bytes = self.environment.reduction_buffer_bytes(grid.groups[0]);
        let is_read = layout == LaunchEnvironment::Last && grid.dynamic_lds_bytes != 0;
        if buffer_bytes == 0 && !is_read {
            return Ok(LaunchEnvironment::NONE);
        }
        let kept: &mut KeptEnvironment = stream.local();
        let contents = layout.contents(kept.buffer(), grid.dynamic_lds_bytes);
        if kept.buffer_bytes >= buffer_bytes && kept.contents == Some(contents) {
            return Ok(kept.address);
        }
        KeptEnvironment::renew(stream, layout, buffer_bytes, grid.dynamic_lds_bytes)
            .map_err(|cause| self.cannot_launch(cause))
    }

    #[cold]
    fn wrong_count(&self, expected: usize, given: usize) -> Error {
        self.cannot_launch(error!(
            InvalidArgument,
            "it takes {expected} arguments, not {given}"
        ))
    }

    #[cold]
    fn cannot_launch(&self, cause: Error) -> Error {
        let name = kernel_name::readable(self.name());
        cause.context(format_args!("cannot launch kernel {name}"))
    }

    #[cold]
    fn announce(&self, argument_count: usize, clauses: &Clauses, grid: Grid) {
        // The compiler's -1, for no `teams` construct, is a request for one team.
        let asked = |[x, y, z]: [u32; 3], all_ones| {
            volume([if x == u32::MAX { all_ones } else { x }, y.max(1), z.max(1)])
        };
        events::emit(&Event::Launch(&Launch {
            device: self.device_number,
            symbol: self.name(),
            mode: self.environment.mode.name(),
            teams: volume(grid.groups),
            threads: volume(grid.group_size),
            gpu: Some(GpuLaunch {
                argument_count,
                teams_asked: asked(clauses.teams, 1),
                threads_asked: asked(clauses.thread_limit, 0),
                max_threads: self.max_group_size(),
                trip_count: clauses.trip_count,
                dynamic_lds_bytes: grid.dynamic_lds_bytes,
                resources: self.info().resources(self.module().device().target_id()),
                has_rpc: self.channel.as_deref().is_some_and(Channel::has_rpc),
            }),
        }));
    }
}

/// Fills `words` in place, since returning them would move all of their storage.
#[inline(never)]
fn join<'a>(words: &'a mut SmallVec<[u64; 64]>, own: &[u64], last: u64) -> &'a [u64] {
    words.extend_from_slice(own);
    words.push(last);
    words
}

impl Deref for TargetKernel {
    type Target = Kernel;

    #[inline]
    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

/// A stream's launch environment and the reduction buffer that it points at, in one device
/// allocation. Kernels leave its counters at 0, and a stream runs one at a time, so it serves them all.
#[derive(Default)]
struct KeptEnvironment {
    /// 0 until the first use.
    address: u64,
    buffer_bytes: usize,
    contents: Option<[u64; 4]>,
}

impl KeptEnvironment {
    fn buffer(&self) -> u64 {
        self.address + REDUCTION_BUFFER_OFFSET as u64
    }

    #[cold]
    fn renew(
        stream: &mut Stream,
        layout: LaunchEnvironment,
        buffer_bytes: usize,
        dynamic_lds_bytes: u32,
    ) -> Result<u64> {
        let (device, kept) = (stream.device(), stream.local::<Self>());
        if kept.address == 0 || kept.buffer_bytes < buffer_bytes {
            let outgrown = std::mem::take(kept);
            if outgrown.address != 0 {
                stream.synchronize()?;
                device.free(outgrown.address)?;
            }
            let address =
                device.allocate(REDUCTION_BUFFER_OFFSET + buffer_bytes, MemoryKind::Device)?;
            *stream.local() = Self {
                address,
                buffer_bytes,
                contents: None,
            };
        }
        let kept = stream.local::<Self>();
        let (address, contents) = (
            kept.address,
            layout.contents(kept.buffer(), dynamic_lds_bytes),
        );
        stream.label_copies(|| Some(events::SET_UP.to_owned()));
        // SAFETY: the allocation is longer than the environment, and stays with the stream.
        unsafe { stream.write(address, contents.map(u64::to_le_bytes).as_flattened()) }?;
        stream.local::<Self>().contents = Some(contents);
        Ok(address)
    }
}
