//! An image's dynamic symbols, found through the ELF file's own hash table.

use object::elf::{self, Sym64};
use object::read::elf::{SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, StringTable};

use super::image::Header;

pub struct Symbols {
    entries: Box<[Sym64<LE>]>,
    names: Box<[u8]>,
    /// The words of `.gnu.hash`, if there is one.
    hash_table: Vec<u32>,
}

/// A kernel descriptor or a variable.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub index: u32,
    pub name: &'a [u8],
    /// From the start of the image.
    pub offset: u64,
    pub size: u64,
}

impl Symbol<'_> {
    pub fn is_kernel(&self) -> bool {
        self.name.ends_with(b".kd")
    }
}

impl Symbols {
    pub fn read(sections: &SectionTable<'_, Header>, file: &[u8]) -> object::Result<Self> {
        let table = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
        let names = if table.is_empty() {
            &[]
        } else {
            sections.section(table.string_section())?.data(LE, file)?
        };
        let hashes = sections
            .iter()
            .find(|section| section.sh_type(LE) == elf::SHT_GNU_HASH);
        let hashes = hashes
            .map(|section| section.data(LE, file))
            .transpose()?
            .unwrap_or_default();
        Ok(Self {
            entries: table.symbols().into(),
            names: names.into(),
            hash_table: hashes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_le_bytes)
                .collect(),
        })
    }

    /// The name and offset of any symbol, for relocations. An undefined one has no offset.
    pub fn target(&self, index: u32) -> Option<(&[u8], Option<u64>)> {
        let entry = self.entries.get(index as usize)?;
        let name = entry
            .name(
                LE,
                StringTable::new(&*self.names, 0, self.names.len() as u64),
            )
            .ok()?;
        Some((name, (!entry.is_undefined(LE)).then(|| entry.st_value(LE))))
    }

    /// Like ROCr, this passes over functions and local symbols.
    pub fn get(&self, index: u32) -> Option<Symbol<'_>> {
        let entry = self.entries.get(index as usize)?;
        let (name, offset) = self.target(index)?;
        let visible = entry.st_type() == elf::STT_OBJECT && !entry.is_local();
        visible.then_some(Symbol {
            index,
            name,
            offset: offset?,
            size: entry.st_size(LE),
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.entries.len() as u32).filter_map(|index| self.get(index))
    }

    pub fn find(&self, name: &[u8]) -> Option<Symbol<'_>> {
        let [
            bucket_count @ 1..=u32::MAX,
            first_hashed,
            bloom_count,
            _,
            ref rest @ ..,
        ] = self.hash_table[..]
        else {
            return self.iter().find(|symbol| symbol.name == name);
        };
        let (buckets, hashes) = rest
            .get(2 * bloom_count as usize..)?
            .split_at_checked(bucket_count as usize)?;
        let hash = elf::gnu_hash(name);
        let first = buckets[(hash % bucket_count) as usize];
        let chain = hashes.get(first.checked_sub(first_hashed)? as usize..)?;
        let length = chain.iter().position(|hash| hash & 1 == 1)? + 1;
        (first..)
            .zip(&chain[..length])
            .filter(|&(_, &other)| other | 1 == hash | 1)
            .find_map(|(index, _)| self.get(index).filter(|symbol| symbol.name == name))
    }
}
