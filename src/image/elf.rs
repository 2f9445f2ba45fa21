//! The ELF layer: where the symbols, the notes and the code lie. goblin reads the structures.

use std::ffi::CStr;
use std::ops::Range;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::{EI_ABIVERSION, EI_OSABI, ET_DYN, ET_REL, header64};
use goblin::elf::note::NoteDataIterator;
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHF_STRINGS, SHT_DYNSYM, SHT_GNU_HASH, SHT_NOTE, SHT_SYMTAB};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader, Sym, Symtab};

use super::container::{FileKind, identify};
use super::error::locate;
use super::{Error, MAX_IMAGE_SIZE};

const OSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
const ELF64: Ctx = Ctx {
    container: Container::Big,
    le: Endian::Little,
};

/// A symbol that a code object defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// The address relative to where the image is loaded.
    pub address: u64,
    /// The size in bytes.
    pub size: u64,
    /// The initial contents before relocation, or `None` for a symbol in `.bss`.
    pub bytes: Option<&'a [u8]>,
}

/// The start of a symbol's name, with its GNU hash.
#[derive(Clone, Copy)]
pub(super) struct Stem<'a> {
    text: &'a [u8],
    hash: u32,
}

impl<'a> Stem<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let hash = extend_hash(5381, text);
        Self { text, hash }
    }
}

/// Each byte is added to 33 times the hash. Four at a time, those steps do not wait for each other.
fn extend_hash(hash: u32, text: &[u8]) -> u32 {
    let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
    let (fours, rest) = text.as_chunks::<4>();
    let hash = fours.iter().fold(hash, |hash, four| {
        (hash.wrapping_mul(33u32.pow(4))).wrapping_add(four.iter().fold(0, step))
    });
    rest.iter().fold(hash, step)
}

fn malformed(cause: goblin::error::Error) -> Error {
    Error::Malformed(cause.to_string())
}

/// goblin takes the size of an entry for granted, and does not say how much of a table is missing.
fn check_table(
    bytes: &[u8],
    part: &'static str,
    (offset, count, stride): (u64, u16, u16),
    expected: usize,
) -> Result<(), Error> {
    if count != 0 && usize::from(stride) != expected {
        return Err(Error::Malformed(format!(
            "{part} has entries of {stride} bytes, not {expected}"
        )));
    }
    locate(bytes, part, offset, u64::from(count) * u64::from(stride)).map(drop)
}

fn read_segments(bytes: &[u8], header: &Header) -> Result<Vec<ProgramHeader>, Error> {
    let table = (header.e_phoff, header.e_phnum, header.e_phentsize);
    check_table(
        bytes,
        "the program header table",
        table,
        ProgramHeader::size(ELF64),
    )?;
    ProgramHeader::parse(bytes, header.e_phoff as usize, header.e_phnum.into(), ELF64)
        .map_err(malformed)
}

fn read_sections(bytes: &[u8], header: &Header) -> Result<Vec<SectionHeader>, Error> {
    let table = (header.e_shoff, header.e_shnum, header.e_shentsize);
    check_table(
        bytes,
        "the section header table",
        table,
        SectionHeader::size(ELF64),
    )?;
    SectionHeader::parse(bytes, header.e_shoff as usize, header.e_shnum.into(), ELF64)
        .map_err(malformed)
}

fn contents(bytes: &[u8], section: &SectionHeader) -> Result<Range<usize>, Error> {
    match section.file_range() {
        Some(_) => locate(bytes, "a section", section.sh_offset, section.sh_size),
        None => Ok(0..0),
    }
}

/// Checked positions in an image. goblin's `Elf::parse` is not used, since it indexes every name:
/// opening an image must take no longer for having more kernels.
#[derive(Debug, Default)]
pub(super) struct Layout {
    pub version: u32,
    pub flags: u32,
    pub linked: bool,
    segments: Vec<ProgramHeader>,
    sections: Vec<SectionHeader>,
    symbols: Range<usize>,
    names: Range<usize>,
    hash: Range<usize>,
}

impl Layout {
    pub fn read(bytes: &[u8]) -> Result<Self, Error> {
        let header = checked_header(bytes)?;
        let segments = read_segments(bytes, &header)?;
        // HSA's loader trusts these extents, so check them all.
        for segment in &segments {
            locate(bytes, "a segment", segment.p_offset, segment.p_filesz)?;
        }
        let sections = read_sections(bytes, &header)?;
        let linked = header.e_type == ET_DYN;
        let symbol_table_type = if linked { SHT_DYNSYM } else { SHT_SYMTAB };
        let (mut symbols, mut names, mut hash) = (0..0, None, 0..0);
        for section in &sections {
            let range = contents(bytes, section)?;
            if section.sh_type == symbol_table_type {
                (symbols, names) = (range, sections.get(section.sh_link as usize));
            } else if section.sh_type == SHT_GNU_HASH {
                hash = range;
            }
        }
        let names =
            names.ok_or_else(|| Error::Malformed("it has no symbol table with names".into()))?;
        Ok(Self {
            version: version(&header),
            flags: header.e_flags,
            linked,
            names: contents(bytes, names)?,
            segments,
            sections,
            symbols,
            hash,
        })
    }

    /// The bodies of the metadata notes. An image linked from several objects has one for each.
    pub fn metadata_notes(&self, bytes: &[u8]) -> Result<Vec<Range<usize>>, Error> {
        let (mut bodies, mut read_up_to) = (Vec::new(), 0);
        for section in &self.sections {
            if section.sh_type != SHT_NOTE || section.sh_size == 0 {
                continue;
            }
            let Range { start, end } = contents(bytes, section)?;
            if start < read_up_to {
                return Err(Error::Malformed(
                    "its note sections overlap or are out of order".into(),
                ));
            }
            read_up_to = end;
            let notes = NoteDataIterator {
                data: &bytes[..end],
                size: end,
                offset: start,
                ctx: (if section.sh_addralign == 8 { 8 } else { 4 }, ELF64),
            };
            for note in notes {
                let note = note.map_err(|cause| Error::Malformed(format!("in a note, {cause}")))?;
                if (note.name, note.n_type) == ("AMDGPU", NT_AMDGPU_METADATA) {
                    let start = note.desc.as_ptr().addr() - bytes.as_ptr().addr();
                    bodies.push(start..start + note.desc.len());
                }
            }
        }
        Ok(bodies)
    }

    /// The address and the bytes of each executable segment.
    pub fn code<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (u64, &'a [u8])> {
        self.segments
            .iter()
            .filter(|segment| segment.p_type == PT_LOAD && segment.is_executable())
            .map(|segment| (segment.p_vaddr, &bytes[segment.file_range()]))
    }

    fn symbol_table<'a>(&self, bytes: &'a [u8]) -> Symtab<'a> {
        let count = self.symbols.len() / Sym::size(ELF64.container);
        Symtab::parse(bytes, self.symbols.start, count, ELF64).unwrap_or_default()
    }

    /// goblin's reader of the hash table needs aligned bytes and trusts them, so this walks it.
    pub fn find_symbol<'a>(
        &self,
        bytes: &'a [u8],
        stem: Stem,
        suffix: &[u8],
    ) -> Option<Symbol<'a>> {
        let names = &bytes[self.names.clone()];
        let matching = |symbol: Sym| {
            let rest = names.get(symbol.st_name..)?.strip_prefix(stem.text)?;
            let rest = rest.strip_prefix(suffix)?;
            (rest.first() == Some(&0)).then(|| self.definition(bytes, &symbol))?
        };
        if self.hash.is_empty() {
            return self.symbol_table(bytes).iter().find_map(matching);
        }
        let words = bytes[self.hash.clone()].as_chunks().0;
        let word = |index: usize| Some(u32::from_le_bytes(*words.get(index)?) as usize);
        let (bucket_count, first_hashed, bloom_words) = (word(0)?, word(1)?, word(2)?);
        let buckets = 4 + 2 * bloom_words;
        let hash = extend_hash(stem.hash, suffix) as usize;
        // The Bloom filter turns away most absent names, and a kernel has several such.
        let filter = 4 + 2 * ((hash / 64) & bloom_words.checked_sub(1)?);
        if word(filter + hash % 64 / 32)? >> (hash % 32) & 1 == 0 {
            return None;
        }
        let mut index = word(buckets + hash.checked_rem(bucket_count)?)?;
        loop {
            let link = word(buckets + bucket_count + index.checked_sub(first_hashed)?)?;
            if link | 1 == hash | 1
                && let Some(symbol) = matching(self.symbol_table(bytes).get(index)?)
            {
                return Some(symbol);
            }
            if link & 1 != 0 {
                return None;
            }
            index += 1;
        }
    }

    pub fn defined_symbols<'a>(
        &'a self,
        bytes: &'a [u8],
    ) -> impl Iterator<Item = (&'a str, Symbol<'a>)> {
        self.symbol_table(bytes).iter().filter_map(|symbol| {
            Some((self.name(bytes, &symbol)?, self.definition(bytes, &symbol)?))
        })
    }

    pub fn undefined_symbols<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = &'a str> {
        self.symbol_table(bytes)
            .iter()
            .filter(|symbol| symbol.st_shndx == 0)
            .filter_map(|symbol| self.name(bytes, &symbol))
    }

    fn name<'a>(&self, bytes: &'a [u8], symbol: &Sym) -> Option<&'a str> {
        let tail = bytes[self.names.clone()].get(symbol.st_name..)?;
        CStr::from_bytes_until_nul(tail)
            .ok()?
            .to_str()
            .ok()
            .filter(|name| !name.is_empty())
    }

    fn definition<'a>(&self, bytes: &'a [u8], symbol: &Sym) -> Option<Symbol<'a>> {
        let initial_bytes = || {
            let section = self.sections.get(symbol.st_shndx)?;
            let start = symbol.st_value.checked_sub(section.sh_addr)? as usize;
            bytes[contents(bytes, section).ok()?]
                .get(start..)?
                .get(..symbol.st_size as usize)
        };
        (symbol.st_shndx != 0).then(|| Symbol {
            address: symbol.st_value,
            size: symbol.st_size,
            bytes: initial_bytes(),
        })
    }
}

/// The newest release of clang that the `.comment` of a 64-bit ELF file names. Older ones are
/// those that built its libraries.
pub(super) fn newest_clang(bytes: &[u8]) -> Option<u32> {
    const PREFIX: &str = "clang version ";
    let sections = read_sections(bytes, &Elf::parse_header(bytes).ok()?).ok()?;
    let is_text = |section: &&SectionHeader| {
        section.sh_flags & u64::from(SHF_STRINGS) != 0 && !section.is_alloc()
    };
    // The section is the first of its kind but for the debug strings, which name clang as well.
    let texts = sections.iter().filter(is_text).take(4);
    texts
        .filter_map(|section| Some(&bytes[contents(bytes, section).ok()?]))
        .flat_map(|text| text.split(|&byte| byte == 0))
        .filter_map(|line| str::from_utf8(line).ok()?.split_once(PREFIX))
        .filter_map(|(_, version)| version.split('.').next()?.parse().ok())
        .max()
}

fn version(header: &Header) -> u32 {
    u32::from(header.e_ident[EI_ABIVERSION]) + 2
}

fn checked_header(bytes: &[u8]) -> Result<Header, Error> {
    if bytes.len() as u64 > MAX_IMAGE_SIZE {
        return Err(Error::TooLarge(bytes.len() as u64));
    }
    match identify(bytes) {
        FileKind::CodeObject | FileKind::TruncatedElf => {}
        kind => return Err(Error::WrongKind(kind)),
    }
    locate(bytes, "the ELF header", 0, header64::SIZEOF_EHDR as u64)?;
    let header = Elf::parse_header(bytes).map_err(malformed)?;
    match (header.e_ident[EI_OSABI], version(&header), header.e_type) {
        (OSABI_AMDGPU_HSA, 4..=6, ET_DYN | ET_REL) => Ok(header),
        (OSABI_AMDGPU_HSA, 4..=6, other) => Err(Error::Malformed(format!(
            "its ELF type is {other}, not a shared object"
        ))),
        (OSABI_AMDGPU_HSA, version, _) => Err(Error::UnsupportedVersion(version)),
        (os_abi, ..) => Err(Error::NotHsa { os_abi }),
    }
}
