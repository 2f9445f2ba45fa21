//! Finds code, kernel names and source lines, of which the driver is never told.
//!
//! ROCr loads a code object with its ELF header first, so the header is found a little below any
//! kernel descriptor. Debug sections are not loaded: they come from the file that ROCr names in its
//! list for debuggers. Code with no header is one of ROCr's blit kernels, which copy and fill memory.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{StringTable, pod};
use sim_gpu::kernel::{Code, Source};
use sim_gpu::memory::{Lease, PAGE, Span};
use sim_gpu::{Agent, FrontEnd, lock};

use crate::driver::Driver;

/// How far below a descriptor its header may be. Metadata, symbols and constants lie between them.
const LONGEST_SEARCH: u64 = 1 << 30;
/// How much code may follow a descriptor that is in no code object.
const LONGEST_BARE_KERNEL: u64 = 1 << 20;

#[derive(Default)]
pub struct CodeObjects {
    fetched: Mutex<Vec<Fetched>>,
    /// The address of ROCr's `r_debug`, or 0.
    pub debug_list: AtomicU64,
}

#[derive(Clone)]
pub struct Program {
    pub code: Code,
    pub is_blit: bool,
}

/// Code that a GPU has in its instruction cache.
struct Fetched {
    agent: usize,
    /// Where its kernel objects can be.
    extent: Range<u64>,
    /// Of the code's address and bytes.
    hash: u64,
    /// Set by an invalidation. Its translation is kept if the bytes turn out to be the same.
    is_stale: bool,
    program: Program,
}

/// A code object in a GPU's memory.
struct Image {
    buffer: Lease,
    base: u64,
    segments: Vec<ProgramHeader64<LE>>,
}

fn read(buffer: &Lease, range: Range<u64>) -> Option<Vec<u8>> {
    let size = range.end.checked_sub(range.start)?;
    // SAFETY: the span has that many bytes.
    Span::within(buffer.0, range.start, size).map(|span| unsafe { span.to_vec(size as usize) })
}

impl Image {
    fn around(driver: &Driver, address: u64) -> Option<Self> {
        let buffer = driver.mapping_at(address)?.lease();
        let lowest = buffer.0.start().max(address.saturating_sub(LONGEST_SEARCH));
        let mut pages = (lowest / PAGE..=address / PAGE)
            .rev()
            .map(|page| page * PAGE);
        pages.find_map(|base| {
            read(&buffer, base..base + 4).filter(|magic| *magic == elf::ELFMAG)?;
            let first_page = read(&buffer, base..base + PAGE)?;
            let header = FileHeader64::<LE>::parse(&*first_page).ok();
            let header = header.filter(|header| header.e_machine(LE) == elf::EM_AMDGPU)?;
            let image = Self {
                buffer: buffer.0.lease(),
                base,
                segments: header.program_headers(LE, &*first_page).ok()?.into(),
            };
            image.extent().contains(&address).then_some(image)
        })
    }

    fn place(&self, segment: &ProgramHeader64<LE>) -> Range<u64> {
        let start = self.base.saturating_add(segment.p_vaddr(LE));
        start..start.saturating_add(segment.p_memsz(LE))
    }

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        (self.segments.iter()).filter(move |segment| segment.p_type(LE) == kind)
    }

    fn extent(&self) -> Range<u64> {
        let ends = self
            .segments_of(elf::PT_LOAD)
            .map(|segment| self.place(segment).end);
        self.base..ends.max().unwrap_or(0)
    }

    fn text(&self) -> Option<Range<u64>> {
        let mut segments = self.segments_of(elf::PT_LOAD);
        Some(self.place(segments.find(|segment| segment.p_flags(LE) & elf::PF_X != 0)?))
    }

    fn kernel_name(&self, kernel_object: u64) -> Option<String> {
        let dynamic = read(
            &self.buffer,
            self.place(self.segments_of(elf::PT_DYNAMIC).next()?),
        )?;
        let entries: &[Dyn64<LE>] = pod::slice_from_all_bytes(&dynamic).ok()?;
        let value = |tag| {
            Some(
                entries
                    .iter()
                    .find(|entry| entry.tag32(LE) == Some(tag))?
                    .d_val(LE),
            )
        };
        let address = |tag| self.base.checked_add(value(tag)?);
        let names = address(elf::DT_STRTAB)?;
        let strings = read(
            &self.buffer,
            names..names.checked_add(value(elf::DT_STRSZ)?)?,
        )?;
        let strings = StringTable::new(&*strings, 0, strings.len() as u64);
        // The table has no recorded size, but linkers put the names after it.
        let table = read(&self.buffer, address(elf::DT_SYMTAB)?..names)?;
        let count = table.len() / size_of::<Sym64<LE>>();
        let (symbols, _) = pod::slice_from_bytes::<Sym64<LE>>(&table, count).ok()?;
        let mut here =
            (symbols.iter()).filter(|symbol| symbol.st_value(LE) == kernel_object - self.base);
        let name = here.find_map(|symbol| symbol.name(LE, strings).ok()?.strip_suffix(b".kd"))?;
        Some(name.escape_ascii().to_string())
    }
}

impl CodeObjects {
    /// The code that a kernel object belongs to.
    pub fn program(&self, driver: &Driver, agent: &Agent, object: u64) -> Result<Program, String> {
        let mut fetched = lock(&self.fetched);
        let is_here = |code: &Fetched| code.agent == agent.index && code.extent.contains(&object);
        if let Some(code) = fetched.iter().find(|code| is_here(code) && !code.is_stale) {
            return Ok(code.program.clone());
        }
        let buffer = driver
            .mapping_at(object)
            .filter(|buffer| buffer.admits(agent));
        let buffer = buffer
            .ok_or("its kernel object is in no memory of this GPU")?
            .lease();
        let image = Image::around(driver, object);
        let end = (buffer.0.start() + buffer.0.size()).min(object + LONGEST_BARE_KERNEL);
        let (extent, text) = match &image {
            Some(image) => (image.extent(), image.text().unwrap_or_default()),
            None => (object..object + 1, object..end),
        };
        let bytes = read(&buffer, text.clone()).ok_or("its kernel object has no code")?;
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(text.start);
        hasher.write(&bytes);
        let hash = hasher.finish();

        let stale = fetched
            .iter()
            .position(is_here)
            .map(|position| fetched.swap_remove(position));
        let program = match stale.filter(|stale| stale.hash == hash) {
            Some(same) => same.program,
            None => Program {
                code: Code::new(agent, text.start, &bytes)?,
                is_blit: image.is_none(),
            },
        };
        fetched.push(Fetched {
            agent: agent.index,
            extent,
            hash,
            is_stale: false,
            program: program.clone(),
        });
        Ok(program)
    }

    /// A GPU's instruction cache has been invalidated.
    pub fn invalidate(&self, agent: &Agent) {
        for code in lock(&self.fetched).iter_mut() {
            code.is_stale |= code.agent == agent.index;
        }
    }

    /// A buffer has been freed.
    pub fn forget(&self, addresses: Range<u64>) {
        lock(&self.fetched).retain(|code| !addresses.contains(&code.extent.start));
    }

    pub fn kernel_name(&self, driver: &Driver, kernel_object: u64) -> Option<String> {
        match Image::around(driver, kernel_object) {
            Some(image) => image.kernel_name(kernel_object),
            None => Some("a blit kernel of ROCr's, which copies or fills memory".to_owned()),
        }
    }

    pub fn source_line(&self, driver: &Driver, kernel_object: u64, pc: u64) -> String {
        let Some(image) = Image::around(driver, kernel_object) else {
            return "none".to_owned();
        };
        let header = read(&image.buffer, image.base..image.base + 64).unwrap_or_default();
        // The program may have reused the memory from which it loaded the code object.
        match self
            .file_of(image.base)
            .filter(|file| file.starts_with(&header))
        {
            Some(file) => Source::keep(&file).describe(image.extent(), pc),
            None => format!(
                "offset {:#x} of the image, whose file ROCr does not name or the program has released",
                pc.wrapping_sub(image.base)
            ),
        }
    }

    /// The file of the code object that was loaded at `base`.
    fn file_of(&self, base: u64) -> Option<Vec<u8>> {
        /// ROCr may change its list meanwhile, so the walk must end whatever it reads.
        const LONGEST_LIST: usize = 1 << 16;
        // Unlike a load, a read of this file cannot crash.
        let memory = File::open("/proc/self/mem").ok()?;
        let word = |address: u64, index: u64| {
            let mut bytes = [0; 8];
            memory
                .read_exact_at(&mut bytes, address.checked_add(8 * index)?)
                .ok()?;
            Some(u64::from_ne_bytes(bytes))
        };
        // `r_debug` has the first `link_map` in word 1. That has its base, name and successor in 0, 1 and 3.
        let first = word(self.debug_list.load(Relaxed), 1);
        let mut list = std::iter::successors(first, |&entry| word(entry, 3)).take(LONGEST_LIST);
        let entry = list.find(|&entry| word(entry, 0) == Some(base))?;
        let mut name = vec![0; 4 * libc::PATH_MAX as usize];
        memory.read_at(&mut name, word(entry, 1)?).ok()?;
        let uri = std::ffi::CStr::from_bytes_until_nul(&name).ok()?;
        read_uri(uri.to_str().ok()?, memory)
    }
}

/// Reads `file://PATH#offset=N&size=N` or `memory://PID#offset=0xN&size=N`, the forms that LLVM's
/// AMDGPUUsage gives.
fn read_uri(uri: &str, memory: File) -> Option<Vec<u8>> {
    const LARGEST: usize = 4 << 30;
    let (place, part) = uri.split_once('#').unwrap_or((uri, ""));
    let file = match place.split_once("://")? {
        ("file", path) => {
            let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
            File::open(std::ffi::OsStr::from_bytes(&path)).ok()?
        }
        ("memory", _) => memory,
        _ => return None,
    };
    let number = |key| {
        let text: &str = part.split('&').find_map(|field| field.strip_prefix(key))?;
        match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        }
    };
    let size = number("size=").or_else(|| Some(file.metadata().ok()?.len()))?;
    let mut bytes = vec![0; (size as usize).min(LARGEST)];
    file.read_exact_at(&mut bytes, number("offset=").unwrap_or(0))
        .ok()?;
    Some(bytes)
}
