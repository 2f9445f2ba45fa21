//! What LLVM's device runtime expects to be done after an image is loaded, and before it goes.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use goblin::elf64::header::Header;
use goblin::elf64::program_header::{PF_X, PT_LOAD, ProgramHeader};
use plain::Plain;

use super::TargetKernel;
use crate::settings::Settings;
use crate::{Clauses, Module, Result, Stream, error, trace};

const ENVIRONMENT: &str = "__omp_rtl_device_environment";
const HEAP: &str = "__omp_rtl_device_memory_pool";
const HEAP_TRACKER: &str = "__omp_rtl_device_memory_pool_tracker";

/// What device code can learn of the program around it.
#[derive(Clone, Copy, Default)]
pub struct OpenMpEnvironment<'a> {
    pub device_number: u32,
    pub device_count: u32,
    /// The host address of each `indirect` function, and the name of its entry.
    pub indirect_functions: &'a [(u64, &'a str)],
}

fn bytes_of(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// A module that an OpenMP compiler may have made.
#[derive(Clone)]
pub struct Program {
    module: Module,
    /// The device's number in launch info.
    device_number: Arc<AtomicU32>,
}

impl From<Module> for Program {
    fn from(module: Module) -> Self {
        let device_number = Arc::new(AtomicU32::new(module.device().index() as u32));
        Self {
            module,
            device_number,
        }
    }
}

impl Deref for Program {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.module
    }
}

impl Program {
    pub fn target_kernel(&self, name: &str) -> Result<TargetKernel> {
        TargetKernel::new(self, name, self.device_number.load(Ordering::Relaxed))
    }

    /// Writes the device environment, provides the heap if the code uses one, and runs the
    /// image's constructors. Each step is skipped for an image that has no use for it.
    pub fn start_openmp(&self, environment: &OpenMpEnvironment<'_>) -> Result<()> {
        self.code_object()
            .check_needs_no_rpc()
            .map_err(|why| error!(Incompatible, "{why}"))?;
        self.device_number
            .store(environment.device_number, Ordering::Relaxed);
        let mut stream = self.device().stream()?;
        stream.label_copies(|| Some(trace::SET_UP.to_owned()));
        self.write_environment(&mut stream, environment)?;
        self.provide_heap(&mut stream)?;
        self.run_if_defined(&mut stream, "amdgcn.device.init")
    }

    /// Runs the image's destructors.
    pub fn finish_openmp(&self) -> Result<()> {
        self.run_if_defined(&mut *self.device().stream()?, "amdgcn.device.fini")
    }

    /// The device address of a `declare target` variable that has `size` bytes on the host.
    pub fn openmp_variable(&self, name: &str, size: usize) -> Result<u64> {
        let global = self.global(name)?;
        if global.size != size {
            return Err(error!(
                Incompatible,
                "the variable {name} has {size} bytes on the host and {} on the device. Give it the same type on both",
                global.size
            ));
        }
        Ok(global.address)
    }

    fn defines(&self, name: &str) -> bool {
        self.code_object().symbol(name).is_some()
    }

    /// Older runtimes have shorter structures, which get the fields that they have.
    fn write_if_defined(&self, stream: &mut Stream, name: &str, bytes: &[u8]) -> Result<()> {
        if !self.defines(name) {
            return Ok(());
        }
        let global = self.global(name)?;
        // SAFETY: the write stays inside the variable.
        unsafe { stream.write(global.address, &bytes[..bytes.len().min(global.size)]) }
    }

    fn run_if_defined(&self, stream: &mut Stream, name: &str) -> Result<()> {
        if self.defines(&format!("{name}.kd")) {
            // SAFETY: the compiler made this kernel to be run so, without arguments.
            unsafe {
                self.target_kernel(name)?
                    .launch(stream, &[], &Clauses::ONE_THREAD)
            }?;
        }
        stream.synchronize()
    }

    fn write_environment(
        &self,
        stream: &mut Stream,
        environment: &OpenMpEnvironment<'_>,
    ) -> Result<()> {
        let device = self.device();
        let settings = Settings::get();
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [
            pair(settings.device_debug_kind, environment.device_count),
            pair(environment.device_number, settings.dynamic_lds_bytes),
            device.clock_ticks_per_second(),
            self.upload_indirect_table(stream, environment.indirect_functions)?,
            environment.indirect_functions.len() as u64,
            device.max_waves()?,
        ];
        self.write_if_defined(stream, ENVIRONMENT, &bytes_of(words))
    }

    /// Pairs of host and device address, sorted for the device's binary search.
    fn upload_indirect_table(&self, stream: &mut Stream, functions: &[(u64, &str)]) -> Result<u64> {
        if functions.is_empty() {
            return Ok(0);
        }
        let mut functions = functions.to_vec();
        functions.sort_unstable();
        let table = self.allocate(functions.len() * 16)?;
        let hosts = bytes_of(functions.iter().flat_map(|&(host, _)| [host, 0]));
        // SAFETY: the table has 16 bytes for each function, whose entry is a pointer to it.
        unsafe {
            stream.write(table, &hosts)?;
            for (place, (_, name)) in (table + 8..).step_by(16).zip(functions) {
                stream.copy_between(place, self.device(), self.global(name)?.address, 8)?;
            }
        }
        Ok(table)
    }

    fn provide_heap(&self, stream: &mut Stream) -> Result<()> {
        let image = self.code_object();
        let in_use = image
            .symbol(HEAP)
            .is_some_and(|heap| code_refers_to(image.bytes(), heap.address));
        let device = self.device();
        let default_size = (device.limits().memory_bytes / 8).min(512 << 20) as usize;
        let size = Settings::get().heap_bytes.unwrap_or(default_size);
        if !in_use || size == 0 {
            return Ok(());
        }
        let start = self.allocate(size).map_err(|cause| {
            cause.context("no room for the device heap, whose size LIBOMPTARGET_HEAP_SIZE sets")
        })?;
        // The device adds the size to the address of this variable, not to the heap's start.
        let size_as_used = (start + size as u64).wrapping_sub(self.global(HEAP)?.address);
        self.write_if_defined(stream, HEAP, &bytes_of([start, size_as_used]))?;
        self.write_if_defined(stream, HEAP_TRACKER, &bytes_of([0, 0, u32::MAX.into(), 0]))
    }
}

/// Whether any code may use the 16 bytes at `address`. Every image defines the heap's variable,
/// but few use it, and the heap is large.
///
/// Code reaches a protected symbol by adding a literal to the address of the instruction that
/// holds the literal, give or take a word. Chance matches only cost a needless heap.
fn code_refers_to(image: &[u8], address: u64) -> bool {
    fn read<T: Plain + Default>(image: &[u8], offset: u64) -> Option<T> {
        let mut value = T::default();
        value
            .copy_from_bytes(image.get(offset as usize..)?)
            .ok()
            .map(|()| value)
    }
    let Some(header) = read::<Header>(image, 0) else {
        return true;
    };
    (0..u64::from(header.e_phnum))
        .filter_map(|index| {
            read::<ProgramHeader>(
                image,
                header
                    .e_phoff
                    .saturating_add(index * u64::from(header.e_phentsize)),
            )
        })
        .filter(|segment| segment.p_type == PT_LOAD && segment.p_flags & PF_X != 0)
        .any(|segment| {
            let code = image.get(segment.p_offset as usize..).unwrap_or_default();
            let words = code[..code.len().min(segment.p_filesz as usize)]
                .as_chunks()
                .0;
            let mut distance = address.wrapping_sub(segment.p_vaddr).wrapping_sub(8) as u32;
            // No early exit, so that the loop is vectorised.
            words.iter().fold(false, |found, &word| {
                let near = u32::from_le_bytes(word).wrapping_sub(distance) < 40;
                distance = distance.wrapping_sub(4);
                found | near
            })
        })
}
