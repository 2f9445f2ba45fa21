//! Loads one code object into a GPU's memory.

use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable};
use sim_gpu::kernel::{self, Code, Descriptor, Source, descriptor_at};
use sim_gpu::memory::{Span, State};
use sim_gpu::model::TargetId;
use sim_gpu::{Agent, Gpu};

use super::symbols::{Symbol, Symbols};
use crate::memory::Slot;
use crate::report;
use crate::runtime::Runtime;
use crate::status::{Result, Status};
use crate::topology::isas;

pub type Header = FileHeader64<LE>;

pub struct Image {
    runtime: &'static Runtime,
    pub agent: &'static Agent,
    pub slot: &'static Slot,
    pub symbols: Symbols,
    source: Arc<Source>,
    pub frozen: AtomicBool,
    /// The code object version.
    pub version: u32,
    /// Offsets of the machine code.
    text: Range<u64>,
    /// Made at the first dispatch.
    code: OnceLock<std::result::Result<Code, String>>,
}

fn malformed(reason: impl Display) -> Status {
    report::refuse(
        Status::INVALID_CODE_OBJECT,
        format_args!("cannot load a code object: {reason}"),
    )
}

impl Image {
    pub fn load(runtime: &'static Runtime, agent: &'static Agent, file: &[u8]) -> Result<Self> {
        let header = Header::parse(file).map_err(malformed)?;
        check_target(
            header,
            agent.gpu.as_ref().ok_or(Status::INCOMPATIBLE_ARGUMENTS)?,
        )?;
        let sections = header.sections(LE, file).map_err(malformed)?;
        let symbols = Symbols::read(&sections, file).map_err(malformed)?;
        let segments = header.program_headers(LE, file).map_err(malformed)?;
        let segments = segments
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let extent = |segment: &ProgramHeader64<LE>| {
            segment.p_vaddr(LE)..segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE))
        };
        let size = segments.clone().map(|segment| extent(segment).end).max();
        let size = size
            .filter(|&size| size > 0)
            .ok_or_else(|| malformed("it has nothing to load"))?;
        let code = segments
            .clone()
            .find(|segment| segment.p_flags(LE) & elf::PF_X != 0);

        let topology = &runtime.topology;
        let slot =
            runtime
                .memory
                .allocate(topology, topology.coarse_pool(agent), size, State::Image);
        let image = Self {
            runtime,
            agent,
            slot: slot.map_err(|_| Status::OUT_OF_RESOURCES)?,
            symbols,
            source: Arc::new(Source::keep(file)),
            frozen: AtomicBool::new(false),
            version: version_of(header),
            text: code.map_or(0..0, extent),
            code: OnceLock::new(),
        };
        image.slot.clear();
        for section in sections
            .iter()
            .filter(|section| device_reads(section, runtime.is_instant()))
        {
            image.write(
                section.sh_addr(LE),
                section.data(LE, file).map_err(malformed)?,
            )?;
        }
        image.relocate(&sections, file)?;
        Ok(image)
    }

    fn relocate(&self, sections: &SectionTable<'_, Header>, file: &[u8]) -> Result {
        const ABS32_LO: u32 = 1;
        const ABS32_HI: u32 = 2;
        const ABS64: u32 = 3;
        const ABS32: u32 = 6;
        const RELATIVE64: u32 = 13;
        for section in sections
            .iter()
            .filter(|section| section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0)
        {
            let relocations = section.rela(LE, file).map_err(malformed)?;
            for relocation in relocations.map(|(entries, _)| entries).unwrap_or_default() {
                let kind = relocation.r_type(LE, false);
                let target = if kind == RELATIVE64 {
                    0
                } else {
                    self.defined(relocation.r_sym(LE, false))?
                };
                let value = self
                    .address(target)
                    .wrapping_add_signed(relocation.r_addend(LE))
                    .to_le_bytes();
                let bytes = match kind {
                    ABS64 | RELATIVE64 => &value[..],
                    ABS32 | ABS32_LO => &value[..4],
                    ABS32_HI => &value[4..],
                    _ => {
                        return Err(malformed(format_args!(
                            "it has a relocation of type {kind}"
                        )));
                    }
                };
                self.write(relocation.r_offset(LE), bytes)?;
            }
        }
        Ok(())
    }

    fn defined(&self, symbol: u32) -> Result<u64> {
        let (name, offset) = self
            .symbols
            .target(symbol)
            .ok_or_else(|| malformed("a relocation has no symbol"))?;
        offset.ok_or_else(|| {
            let message = format!(
                "cannot load a code object: symbol {} is undefined",
                name.escape_ascii()
            );
            report::refuse(Status::VARIABLE_UNDEFINED, message)
        })
    }

    pub fn address(&self, offset: u64) -> u64 {
        self.slot.start().wrapping_add(offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result {
        let span = Span::within(self.slot, self.address(offset), bytes.len() as u64);
        let span = span.ok_or_else(|| malformed("a section or relocation lies outside it"))?;
        // SAFETY: the span is this long, and only this thread knows of the image yet.
        unsafe { span.host.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// For the parts that kernels do not write.
    fn constant_bytes(&self, offset: u64, size: u64) -> Option<&[u8]> {
        let span = Span::within(self.slot, self.address(offset), size)?;
        // SAFETY: the span is this long, and lives as long as the image.
        Some(unsafe { std::slice::from_raw_parts(span.host, size as usize) })
    }

    pub fn descriptor(&self, offset: u64) -> Option<Descriptor> {
        descriptor_at(self.runtime, self.address(offset))
    }

    /// The symbol that covers a device address.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        let offset = address.wrapping_sub(self.slot.start());
        self.symbols
            .iter()
            .find(|symbol| offset.wrapping_sub(symbol.offset) < symbol.size)
    }

    pub fn kernel_name(&self, kernel_object: u64) -> Option<String> {
        let name = self.symbol_at(kernel_object)?.name.strip_suffix(b".kd")?;
        Some(name.escape_ascii().to_string())
    }

    pub fn with_source(&self) -> kernel::Image {
        kernel::Image {
            source: self.source.clone(),
            addresses: self.address(0)..self.address(self.slot.size()),
        }
    }

    pub fn source_line(&self, pc: u64) -> String {
        self.source.describe(self.with_source().addresses, pc)
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    pub fn code(&self) -> std::result::Result<Code, String> {
        let fetch = || {
            let Range { start, end } = self.text;
            let bytes = self.constant_bytes(start, end - start).unwrap_or_default();
            Code::new(self.agent, self.address(start), bytes)
        };
        self.code.get_or_init(fetch).clone()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.runtime
            .memory
            .free_image(&self.runtime.topology, self.slot);
    }
}

/// Metadata and the loader's tables are most of a large image, and no kernel reads them.
fn device_reads(section: &SectionHeader64<LE>, instant: bool) -> bool {
    let has = |flag: u32| section.sh_flags(LE) & u64::from(flag) != 0;
    let for_the_host = matches!(
        section.sh_type(LE),
        elf::SHT_NOTE | elf::SHT_DYNSYM | elf::SHT_STRTAB | elf::SHT_HASH | elf::SHT_GNU_HASH
    );
    has(elf::SHF_ALLOC) && !for_the_host && !(instant && has(elf::SHF_EXECINSTR))
}

fn version_of(header: &Header) -> u32 {
    u32::from(header.e_ident().abi_version) + 2
}

fn check_target(header: &Header, gpu: &Gpu) -> Result {
    const OS_ABI_HSA: u8 = 64;

    if header.e_machine(LE) != elf::EM_AMDGPU || header.e_ident().os_abi != OS_ABI_HSA {
        return Err(malformed("it is not for amdgcn-amd-amdhsa"));
    }
    if header.e_type(LE) != elf::ET_DYN {
        return Err(malformed("it has not been linked"));
    }
    let version = version_of(header);
    if !(4..=6).contains(&version) {
        return Err(malformed(format_args!(
            "its version is {version}, and only 4 to 6 are known"
        )));
    }
    let flags = header.e_flags(LE);
    let built_for = match TargetId::from_elf_flags(flags) {
        Some(target) if isas(gpu).any(|isa| target.runs_on(isa)) => return Ok(()),
        Some(target) => target.to_string(),
        None => format!("processor number {:#x}", flags as u8),
    };
    let message = format!(
        "cannot load a code object for {built_for} on {}; rebuild with --offload-arch={}, or change OMPRTL_SIM_DEVICES",
        gpu.target, gpu.target.processor
    );
    Err(report::refuse(Status::INCOMPATIBLE_ARGUMENTS, message))
}
