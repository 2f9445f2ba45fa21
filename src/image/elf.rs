//! The ELF layer: where the symbols and the notes lie.

use std::ffi::CStr;
use std::ops::Range;

use goblin::elf64::header::{EI_ABIVERSION, EI_OSABI, ET_DYN, ET_REL, Header};
use goblin::elf64::program_header::ProgramHeader;
use goblin::elf64::section_header::{
    SHT_DYNSYM, SHT_GNU_HASH, SHT_NOBITS, SHT_NOTE, SHT_SYMTAB, SectionHeader,
};
use goblin::elf64::sym::Sym;
use plain::Plain;

use super::container::{FileKind, identify};
use super::error::locate;
use super::{Error, MAX_IMAGE_SIZE};

const OSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;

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

/// Element `index` of a table that may be unaligned.
pub(super) fn element<T: Plain + Default>(table: &[u8], index: usize) -> Option<T> {
    let mut value = T::default();
    plain::copy_from_bytes(&mut value, table.get(index.checked_mul(size_of::<T>())?..)?).ok()?;
    Some(value)
}

fn elements<T: Plain + Default>(table: &[u8]) -> impl Iterator<Item = T> {
    (0..).map_while(|index| element(table, index))
}

/// The structure at `offset`.
pub(super) fn field<T: Plain + Default>(
    bytes: &[u8],
    part: &'static str,
    offset: u64,
) -> Result<T, Error> {
    let range = locate(bytes, part, offset, size_of::<T>() as u64)?;
    Ok(element(&bytes[range], 0).unwrap_or_default())
}

fn table<T>(
    bytes: &[u8],
    part: &'static str,
    offset: u64,
    count: u16,
    stride: u16,
) -> Result<Range<usize>, Error> {
    if count != 0 && usize::from(stride) != size_of::<T>() {
        return Err(Error::Malformed(format!(
            "{part} has entries of {stride} bytes, not {}",
            size_of::<T>()
        )));
    }
    locate(bytes, part, offset, u64::from(count) * u64::from(stride))
}

fn contents(bytes: &[u8], section: &SectionHeader) -> Result<Range<usize>, Error> {
    if section.sh_type == SHT_NOBITS {
        return Ok(0..0);
    }
    locate(bytes, "a section", section.sh_offset, section.sh_size)
}

/// Checked positions in an image.
#[derive(Debug, Default)]
pub(super) struct Layout {
    pub version: u32,
    pub flags: u32,
    pub linked: bool,
    sections: Range<usize>,
    symbols: Range<usize>,
    names: Range<usize>,
    hash: Range<usize>,
}

impl Layout {
    pub fn read(bytes: &[u8]) -> Result<Self, Error> {
        let header = checked_header(bytes)?;
        let segments = table::<ProgramHeader>(
            bytes,
            "the program header table",
            header.e_phoff,
            header.e_phnum,
            header.e_phentsize,
        )?;
        // HSA's loader trusts these extents, so check them all.
        for segment in elements::<ProgramHeader>(&bytes[segments]) {
            locate(bytes, "a segment", segment.p_offset, segment.p_filesz)?;
        }
        let mut layout = Self {
            version: version(&header),
            flags: header.e_flags,
            linked: header.e_type == ET_DYN,
            sections: table::<SectionHeader>(
                bytes,
                "the section header table",
                header.e_shoff,
                header.e_shnum,
                header.e_shentsize,
            )?,
            ..Self::default()
        };
        let symbol_table_type = if layout.linked {
            SHT_DYNSYM
        } else {
            SHT_SYMTAB
        };
        let mut names = None;
        let sections = &bytes[layout.sections.clone()];
        for section in elements::<SectionHeader>(sections) {
            let range = contents(bytes, &section)?;
            if section.sh_type == symbol_table_type {
                layout.symbols = range;
                names = element::<SectionHeader>(sections, section.sh_link as usize);
            } else if section.sh_type == SHT_GNU_HASH {
                layout.hash = range;
            }
        }
        let names =
            names.ok_or_else(|| Error::Malformed("it has no symbol table with names".into()))?;
        layout.names = contents(bytes, &names)?;
        Ok(layout)
    }

    /// The bodies of the metadata notes. An image linked from several objects has one for each.
    pub fn metadata_notes(&self, bytes: &[u8]) -> Result<Vec<Range<usize>>, Error> {
        let mut notes = Vec::new();
        let mut read_up_to = 0;
        for section in elements::<SectionHeader>(&bytes[self.sections.clone()]) {
            if section.sh_type != SHT_NOTE || section.sh_size == 0 {
                continue;
            }
            let Range { start, end } = contents(bytes, &section)?;
            if start < read_up_to {
                return Err(Error::Malformed(
                    "its note sections overlap or are out of order".into(),
                ));
            }
            read_up_to = end;
            let (within, align) = (&bytes[..end], if section.sh_addralign == 8 { 8 } else { 4 });
            let mut at = start as u64;
            while at < end as u64 {
                let word = |index: u64| field::<u32>(within, "a note header", at + 4 * index);
                let owner = locate(within, "a note's owner", at + 12, word(0)?.into())?;
                let body = locate(
                    within,
                    "a note",
                    (owner.end as u64).next_multiple_of(align),
                    word(1)?.into(),
                )?;
                if word(2)? == NT_AMDGPU_METADATA && &bytes[owner] == b"AMDGPU\0" {
                    notes.push(body.clone());
                }
                at = (body.end as u64).next_multiple_of(align);
            }
        }
        Ok(notes)
    }

    pub fn find_symbol<'a>(&self, bytes: &'a [u8], name: &[u8]) -> Option<Symbol<'a>> {
        let symbols = &bytes[self.symbols.clone()];
        let names = &bytes[self.names.clone()];
        let matching = |symbol: Sym| {
            let rest = names.get(symbol.st_name as usize..)?.strip_prefix(name)?;
            (rest.first() == Some(&0)).then(|| self.definition(bytes, &symbol))?
        };
        if self.hash.is_empty() {
            return elements(symbols).find_map(matching);
        }
        let word =
            |index| element::<u32>(&bytes[self.hash.clone()], index).map(|word| word as usize);
        let (bucket_count, first_hashed, bloom_words) = (word(0)?, word(1)?, word(2)?);
        let buckets = 4 + 2 * bloom_words;
        let hash = name.iter().fold(5381u32, |hash, &byte| {
            hash.wrapping_mul(33).wrapping_add(byte.into())
        }) as usize;
        let mut index = word(buckets + hash.checked_rem(bucket_count)?)?;
        loop {
            let link = word(buckets + bucket_count + index.checked_sub(first_hashed)?)?;
            if link | 1 == hash | 1
                && let Some(symbol) = matching(element(symbols, index)?)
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
        self.named_symbols(bytes)
            .filter_map(|(name, symbol)| Some((name, self.definition(bytes, &symbol)?)))
    }

    pub fn undefined_symbols<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = &'a str> {
        elements::<Sym>(&bytes[self.symbols.clone()])
            .filter(|symbol| symbol.st_shndx == 0)
            .filter_map(|symbol| self.name(bytes, &symbol))
    }

    fn named_symbols<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (&'a str, Sym)> {
        elements::<Sym>(&bytes[self.symbols.clone()])
            .filter_map(|symbol| Some((self.name(bytes, &symbol)?, symbol)))
    }

    fn name<'a>(&self, bytes: &'a [u8], symbol: &Sym) -> Option<&'a str> {
        let tail = bytes[self.names.clone()].get(symbol.st_name as usize..)?;
        CStr::from_bytes_until_nul(tail)
            .ok()?
            .to_str()
            .ok()
            .filter(|name| !name.is_empty())
    }

    fn definition<'a>(&self, bytes: &'a [u8], symbol: &Sym) -> Option<Symbol<'a>> {
        let initial_bytes = || {
            let section: SectionHeader =
                element(&bytes[self.sections.clone()], symbol.st_shndx.into())?;
            let start = symbol.st_value.checked_sub(section.sh_addr)? as usize;
            bytes[contents(bytes, &section).ok()?]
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
    let header: Header = field(bytes, "the ELF header", 0)?;
    match (header.e_ident[EI_OSABI], version(&header), header.e_type) {
        (OSABI_AMDGPU_HSA, 4..=6, ET_DYN | ET_REL) => Ok(header),
        (OSABI_AMDGPU_HSA, 4..=6, other) => Err(Error::Malformed(format!(
            "its ELF type is {other}, not a shared object"
        ))),
        (OSABI_AMDGPU_HSA, version, _) => Err(Error::UnsupportedVersion(version)),
        (os_abi, ..) => Err(Error::NotHsa { os_abi }),
    }
}
