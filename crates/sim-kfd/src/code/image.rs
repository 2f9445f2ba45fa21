//! Reads a code object where ROCr has loaded it.
//!
//! It is loaded with its ELF header first, so the header is found a little below any descriptor.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{StringTable, pod};
use sim_gpu::FrontEnd;
use sim_gpu::memory::{Lease, PAGE, Span};

use crate::driver::Driver;

/// How far below a descriptor its header may be. Metadata, symbols and constants lie between them.
const LONGEST_SEARCH: u64 = 1 << 30;

/// A code object in a GPU's memory.
pub struct Image {
    buffer: Lease,
    pub base: u64,
    segments: Vec<ProgramHeader64<LE>>,
}

pub fn read(buffer: &Lease, range: Range<u64>) -> Option<Vec<u8>> {
    let size = range.end.checked_sub(range.start)?;
    // SAFETY: the span has that many bytes.
    Span::within(buffer.0, range.start, size).map(|span| unsafe { span.to_vec(size as usize) })
}

impl Image {
    pub fn around(driver: &Driver, address: u64) -> Option<Self> {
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

    pub fn extent(&self) -> Range<u64> {
        let ends = self
            .segments_of(elf::PT_LOAD)
            .map(|segment| self.place(segment).end);
        self.base..ends.max().unwrap_or(0)
    }

    pub fn text(&self) -> Option<Range<u64>> {
        let mut segments = self.segments_of(elf::PT_LOAD);
        Some(self.place(segments.find(|segment| segment.p_flags(LE) & elf::PF_X != 0)?))
    }

    /// The headers and metadata, which tell its file from that of any other code object.
    pub fn first_bytes(&self) -> Option<Vec<u8>> {
        let notes = self.segments_of(elf::PT_NOTE).next()?;
        read(&self.buffer, self.base..self.place(notes).end)
    }

    pub fn kernel_name(&self, kernel_object: u64) -> Option<String> {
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
