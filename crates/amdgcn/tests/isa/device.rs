//! Builds code objects, and runs their kernels through the crate's public interface.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use goblin::elf::{Elf, program_header::PT_LOAD};
use omprtl_amdgcn::{
    Checks, Compilation, DeviceMemory, Dispatch, Executor, Fault, FaultKind, LongWait, Options,
    Program, RaceTracker, Region, Reviewer, Statistics, Verdict,
};

use crate::Machine;
use crate::tools::{bytes_of, clang, output_of, run, words_of};

const LOAD_ADDRESS: u64 = 0x7000_0000_0000;
/// Each buffer lies just under a multiple of this, so that address sums carry into the high dword.
const BUFFER_SPACING: u64 = 1 << 32;
/// From the start of the kernel arguments.
const PACKET_OFFSET: u64 = 512;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
/// Room for what a kernel's descriptor cannot count: recursion and indirect calls.
const DYNAMIC_STACK: u32 = 2048;

/// The interpreter, and the compiler.
pub const TIERS: [Compilation; 2] = [Compilation::Never, Compilation::Always];

/// A loaded code object.
pub struct Image {
    bytes: Vec<u8>,
    symbols: HashMap<String, u64>,
    program: Arc<Program>,
}

#[derive(Clone)]
pub struct Launch {
    pub groups: u32,
    pub group_size: u16,
    pub options: Options,
    pub threads: usize,
    pub compute_units: u32,
    /// Bytes of stack beyond those that the kernel declares.
    pub dynamic_stack: u32,
    /// Whether the buffers are memory that the host could change.
    pub is_fine_grained: bool,
    /// Bytes that are cut from the end of each buffer.
    pub trimmed_bytes: u64,
    /// Whether the first buffer counts as never written.
    pub first_is_unwritten: bool,
    /// One more argument after the buffers, which others may use while the kernel runs.
    pub shared: Option<Arc<AtomicU64>>,
}

impl Launch {
    pub fn new(groups: u32, group_size: u16, compilation: Compilation) -> Self {
        Self {
            groups,
            group_size,
            threads: 2,
            compute_units: 60,
            dynamic_stack: DYNAMIC_STACK,
            is_fine_grained: false,
            trimmed_bytes: 0,
            first_is_unwritten: false,
            shared: None,
            options: Options {
                compilation,
                ..Options::default()
            },
        }
    }

    pub fn checked(mut self, check: bool) -> Self {
        self.options.checks = check.then(|| checks(Arc::default()));
        self
    }
}

/// Stops at every finding but those of which machine code cannot be sure.
struct WithoutSource;

impl Reviewer for WithoutSource {
    fn review(&self, finding: &Fault) -> Verdict {
        match &finding.kind {
            FaultKind::Race(race) if race.is_doubtful => Verdict::Dismiss,
            _ => Verdict::Stop,
        }
    }
}

pub fn checks(tracker: Arc<RaceTracker>) -> Checks {
    Checks {
        tracker,
        reviewer: Arc::new(WithoutSource),
        lanes_are_threads: true,
        finds_nan: false,
        linger: Duration::ZERO,
    }
}

struct Regions(Vec<Region>);

// SAFETY: the regions point into buffers that `Image::run` keeps, and leaves alone, until the
// dispatch has ended.
unsafe impl Send for Regions {}
// SAFETY: as above.
unsafe impl Sync for Regions {}
// SAFETY: as above.
unsafe impl DeviceMemory for Regions {
    fn resolve(&self, address: u64) -> Option<Region> {
        self.0
            .iter()
            .find(|region| address.wrapping_sub(region.start) < region.len)
            .cloned()
    }
}

fn region(start: u64, words: &mut [u64]) -> Region {
    Region {
        start,
        len: size_of_val(words) as u64,
        host: words.as_mut_ptr().cast(),
        writable: true,
        coarse_grained: true,
        shadow: std::ptr::null_mut(),
        is_all_valid: true,
        owner: None,
    }
}

impl Image {
    /// Compiles freestanding C, or gives clang's first error.
    pub fn compile(machine: Machine, source: &str, flags: &[&str]) -> Result<Self, String> {
        let mut clang = clang(machine.clang_release());
        clang.args([
            "--target=amdgcn-amd-amdhsa",
            &format!("-mcpu={}", machine.target),
        ]);
        clang.args((machine.lanes() == 64).then_some("-mwavefrontsize64"));
        clang
            .args([
                "-nogpulib",
                "-fvisibility=hidden",
                "-xc",
                "-",
                "-c",
                "-o",
                "-",
            ])
            .args(flags);
        let output = run(&mut clang, source.as_bytes());
        let errors = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(Self::link(machine, &output.stdout)),
            false => Err(errors
                .lines()
                .find(|line| line.contains("error"))
                .unwrap_or(&errors)
                .into()),
        }
    }

    /// Compiles optimised C that uses `kernels.h`.
    pub fn of_kernels(machine: Machine, source: &str, flags: &[&str]) -> Self {
        let source = [include_str!("kernels.h"), source].concat();
        Self::compile(
            machine,
            &source,
            &[&["-O2", "-fconvergent-functions"], flags].concat(),
        )
        .unwrap()
    }

    /// The bytes from a function's start.
    pub fn code(&self, function: &str) -> &[u8] {
        &self.bytes[self.symbols[function] as usize..]
    }

    pub fn link(machine: Machine, object: &[u8]) -> Self {
        let linked = output_of(
            Command::new("ld.lld-19")
                .args(["-shared", "--threads=1", "-o", "-"])
                .arg("/dev/stdin"),
            object,
        );
        let elf = Elf::parse(&linked).unwrap();
        let mut bytes = Vec::new();
        for segment in elf
            .program_headers
            .iter()
            .filter(|header| header.p_type == PT_LOAD)
        {
            bytes.resize(segment.vm_range().end.next_multiple_of(8), 0);
            let contents = &linked[segment.file_range()];
            bytes[segment.vm_range()][..contents.len()].copy_from_slice(contents);
        }
        for relocation in &elf.dynrelas {
            assert!(matches!(
                relocation.r_type,
                R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64
            ));
            let symbol = elf
                .dynsyms
                .get(relocation.r_sym)
                .map_or(0, |symbol| symbol.st_value);
            let address = (LOAD_ADDRESS + symbol).wrapping_add_signed(relocation.r_addend.unwrap());
            bytes[relocation.r_offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        let symbols = (elf.syms.iter())
            .map(|symbol| (elf.strtab[symbol.st_name].to_owned(), symbol.st_value))
            .collect();
        Self::load(machine, bytes, symbols)
    }

    /// Machine code as a kernel named `raw`, with some LDS and its argument pointer in `s[0:1]`.
    pub fn raw(machine: Machine, code: &[u32]) -> Self {
        let mut descriptor = [0; 64];
        descriptor[0] = 1024;
        descriptor[4] = size_of_val(&descriptor) as u32;
        descriptor[14] = 1 << 3 | u32::from(machine.lanes() == 32) << 10;
        let bytes = bytes_of(&[&descriptor, code].concat());
        Self::load(machine, bytes, [("raw.kd".into(), 0)].into())
    }

    fn load(machine: Machine, bytes: Vec<u8>, symbols: HashMap<String, u64>) -> Self {
        let program = Arc::new(Program::new(machine.target.name, LOAD_ADDRESS, &bytes).unwrap());
        Self {
            bytes,
            symbols,
            program,
        }
    }

    /// Runs a kernel whose arguments are pointers to `buffers`.
    pub fn run(
        &self,
        kernel: &str,
        launch: Launch,
        buffers: &mut [&mut [u64]],
    ) -> Result<Statistics, Fault> {
        let executor = Executor::new(NonZeroUsize::new(launch.threads).unwrap());
        self.run_on(&executor, kernel, launch, buffers, |wait| {
            panic!("{kernel}: {wait:?}")
        })
    }

    /// As [`run`](Self::run). A warning of a long wait is passed on, and cancels the kernel.
    pub fn run_on(
        &self,
        executor: &Executor,
        kernel: &str,
        launch: Launch,
        buffers: &mut [&mut [u64]],
        mut warn: impl FnMut(&LongWait),
    ) -> Result<Statistics, Fault> {
        let descriptor = self.symbols[&format!("{kernel}.kd")];
        let mut image = words_of(&self.bytes);
        let segment_sizes = image[descriptor as usize / 8];
        let address = |index: usize| (index as u64 + 1) * BUFFER_SPACING - 256;
        let count = buffers.len() + usize::from(launch.shared.is_some());
        let mut arguments: Vec<_> = (1..=count).map(address).collect();
        arguments.resize(128, 0);
        // Of the hidden arguments and the packet, these kernels read only the group's size, which
        // starts at byte 12 of the one and byte 4 of the other.
        let group_size = u64::from(launch.group_size) | 1 << 16 | 1 << 32;
        for start in [count + 1, PACKET_OFFSET as usize / 8] {
            arguments[start..][..2].copy_from_slice(&[group_size << 32, group_size >> 32]);
        }
        let mut regions = vec![
            region(LOAD_ADDRESS, &mut image),
            region(address(0), &mut arguments),
        ];
        let spans = buffers
            .iter_mut()
            .map(|buffer| (buffer.as_mut_ptr(), buffer.len()));
        let spans = spans.chain(launch.shared.iter().map(|word| (word.as_ptr(), 1)));
        regions.extend((1..).zip(spans).map(|(index, (host, words))| Region {
            host: host.cast(),
            len: 8 * words as u64 - launch.trimmed_bytes,
            coarse_grained: !launch.is_fine_grained,
            ..region(address(index), &mut [])
        }));
        let mut shadow = Vec::new();
        if launch.first_is_unwritten {
            let first = &mut regions[2];
            shadow.resize(first.len as usize, 0);
            (first.shadow, first.is_all_valid) = (shadow.as_mut_ptr(), false);
        }
        let cancel = Arc::new(AtomicBool::new(false));
        let dispatch = Dispatch {
            program: self.program.clone(),
            memory: Arc::new(Regions(regions)),
            kernel_object: LOAD_ADDRESS + descriptor,
            grid_size: [launch.groups * u32::from(launch.group_size), 1, 1],
            workgroup_size: [launch.group_size, 1, 1],
            group_segment_size: segment_sizes as u32,
            private_segment_size: (segment_sizes >> 32) as u32 + launch.dynamic_stack,
            kernarg_address: address(0),
            packet_address: address(0) + PACKET_OFFSET,
            queue_address: address(0) + PACKET_OFFSET + 64,
            dispatch_id: 0,
            compute_units: launch.compute_units,
            options: Options {
                cancel: Some(cancel.clone()),
                ..launch.options
            },
        };
        // A kernel that never ends fails its test, in place of hanging the run.
        let (running, ended) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            let _ = ended.recv_timeout(Duration::from_secs(120));
            cancel.store(true, Ordering::Relaxed);
        });
        executor.run(&dispatch, |wait| {
            warn(wait);
            running.send(()).unwrap();
        })
    }
}
