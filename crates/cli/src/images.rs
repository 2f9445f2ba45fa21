//! Finds the GPU images in a code object, container, bundle, host ELF file or archive.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use memmap2::Mmap;
use object::elf::FileHeader64;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::{Endianness, pod};
use omprtl_amdgpu::image::container::{self, Container, FileKind, identify};
use omprtl_amdgpu::image::{self, CodeObject, TargetId};

use crate::bundle::{self, Bundle};

type ElfHeader = FileHeader64<Endianness>;

const MALFORMED_ELF: &str = "the ELF file is truncated or malformed";

/// One device image, for any vendor.
pub struct Image<'a> {
    /// The archive member that it came from.
    pub member: Option<&'a str>,
    /// The target as its wrapper names it, such as `gfx90a` or `sm_80`. May be empty.
    pub label: &'a str,
    pub bytes: &'a [u8],
}

impl Image<'_> {
    pub fn kind(&self) -> FileKind {
        identify(self.bytes)
    }

    /// The AMD GPU that the image is for, if any.
    pub fn target_id(&self) -> Option<TargetId> {
        match CodeObject::parse_linked_or_not(self.bytes) {
            Ok(object) => Some(object.target_id()),
            // GCC's default target gets such an image. The low byte of the flags is the processor.
            Err(image::Error::UnsupportedVersion(3)) => {
                let header = ElfHeader::parse(self.bytes).ok()?;
                TargetId::from_elf_flags(header.e_flags(Endianness::Little) & 0xff)
            }
            Err(_) => self.label.parse().ok(),
        }
    }
}

/// Maps a file, so that only the pages that are looked at get read.
pub fn map(path: &Path) -> Result<Mmap> {
    let metadata = fs::metadata(path)?;
    ensure!(
        !metadata.is_dir(),
        "it is a directory; name the files in it"
    );
    ensure!(
        metadata.is_file(),
        "it is not a regular file; save its contents to one"
    );
    // SAFETY: the mapping is only read. Like a linker, we rely on nobody changing the file meanwhile.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

pub(crate) fn sections(bytes: &[u8]) -> object::Result<(SectionTable<'_, ElfHeader>, Endianness)> {
    let header = ElfHeader::parse(bytes)?;
    let endian = header.endian()?;
    Ok((header.sections(endian, bytes)?, endian))
}

pub(crate) fn elf_type(bytes: &[u8]) -> Option<u16> {
    let header = ElfHeader::parse(bytes).ok()?;
    Some(header.e_type(header.endian().ok()?))
}

/// Calls `visit` for each image, in file order. One bundle is decompressed at a time.
pub fn for_each(bytes: &[u8], visit: &mut dyn FnMut(Image) -> Result<()>) -> Result<()> {
    if identify(bytes) != FileKind::Archive {
        return Search {
            member: None,
            visit,
        }
        .file(bytes);
    }
    const MALFORMED: &str = "the archive is truncated or malformed";
    let archive = ArchiveFile::parse(bytes).context(MALFORMED)?;
    ensure!(
        !archive.is_thin(),
        "it is a thin archive, which holds no code; name its members, which `ar t` lists"
    );
    for member in archive.members() {
        let member = member.context(MALFORMED)?;
        let name = String::from_utf8_lossy(member.name());
        let mut search = Search {
            member: Some(&name),
            visit,
        };
        search
            .file(member.data(bytes).context(MALFORMED)?)
            .with_context(|| format!("member {name}"))?;
    }
    Ok(())
}

struct Search<'a> {
    member: Option<&'a str>,
    visit: &'a mut dyn FnMut(Image) -> Result<()>,
}

impl Search<'_> {
    fn found(&mut self, label: &str, bytes: &[u8]) -> Result<()> {
        (self.visit)(Image {
            member: self.member,
            label,
            bytes,
        })
    }

    fn file(&mut self, bytes: &[u8]) -> Result<()> {
        match identify(bytes) {
            FileKind::CodeObject => self.found("", bytes),
            FileKind::Container | FileKind::Bundle | FileKind::CompressedBundle => {
                self.sequence(bytes)
            }
            FileKind::X86_64Elf | FileKind::Aarch64Elf | FileKind::OtherElf { .. } => {
                self.host_file(bytes)
            }
            _ => Ok(()),
        }
    }

    fn host_file(&mut self, bytes: &[u8]) -> Result<()> {
        // A 32-bit file cannot offload.
        if bytes[4] != object::elf::ELFCLASS64 {
            return Ok(());
        }
        let (sections, endian) = sections(bytes).context(MALFORMED_ELF)?;
        let mut has_offload_section = false;
        for section in sections.iter() {
            let name = String::from_utf8_lossy(
                sections
                    .section_name(endian, section)
                    .context(MALFORMED_ELF)?,
            );
            let data = || section.data(endian, bytes).context(MALFORMED_ELF);
            if let Some(id) = name.strip_prefix(bundle::MAGIC) {
                self.bundle_entry(id, data()?)?;
            } else if name == ".hip_fatbin" || name.starts_with(".llvm.offloading") {
                self.sequence(data()?)
                    .with_context(|| format!("section {name}"))?;
            } else {
                continue;
            }
            has_offload_section = true;
        }
        if has_offload_section {
            Ok(())
        } else {
            self.unmarked(bytes)
        }
    }

    /// Containers or bundles, one after another with padding between.
    fn sequence(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start..];
            let item = Item::parse(bytes)?;
            bytes = &bytes[self.open(&item)?..];
        }
        Ok(())
    }

    /// Images that no section marks: embedded as data, or in a file without section headers.
    fn unmarked(&mut self, bytes: &[u8]) -> Result<()> {
        const HSA_ELF: &[u8] = b"\x7fELF\x02\x01\x01\x40";
        let magics = [
            container::MAGIC,
            bundle::MAGIC.as_bytes(),
            bundle::COMPRESSED_MAGIC.as_bytes(),
            HSA_ELF,
        ];
        let mut starts: Vec<usize> = magics
            .iter()
            .flat_map(|magic| memmem::find_iter(bytes, magic))
            .collect();
        starts.sort_unstable();
        let mut end = 0;
        for start in starts {
            // A magic number may also occur by chance, or in code that reads such files.
            if start >= end
                && let Ok(item) = Item::parse(&bytes[start..])
            {
                end = start + self.open(&item)?;
            }
        }
        Ok(())
    }

    /// Visits the item's images and returns its size.
    fn open(&mut self, item: &Item) -> Result<usize> {
        match item {
            Item::CodeObject(bytes) => self.found("", bytes).map(|()| bytes.len()),
            Item::Container(container) => {
                let label = if container.arch.is_empty() {
                    container.triple
                } else {
                    container.arch
                };
                self.found(label, container.image).map(|()| container.size)
            }
            Item::Bundle(bundle) => {
                bundle
                    .entries()?
                    .iter()
                    .try_for_each(|entry| self.bundle_entry(entry.id, entry.image))?;
                Ok(bundle.size)
            }
        }
    }

    fn bundle_entry(&mut self, id: &str, image: &[u8]) -> Result<()> {
        if id.starts_with("host-") {
            return Ok(());
        }
        self.found(id.find("-gfx").map_or(id, |dash| &id[dash + 1..]), image)
    }
}

enum Item<'a> {
    CodeObject(&'a [u8]),
    Container(Container<'a>),
    Bundle(Bundle<'a>),
}

impl<'a> Item<'a> {
    /// Reads what starts at `bytes`, which may run on past its end.
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(match identify(bytes) {
            FileKind::Container => Self::Container(Container::parse(bytes)?),
            FileKind::Bundle | FileKind::CompressedBundle => Self::Bundle(Bundle::parse(bytes)?),
            FileKind::CodeObject => {
                // The linker puts the section headers last.
                let (header, _) = pod::from_bytes::<ElfHeader>(bytes)
                    .ok()
                    .context(MALFORMED_ELF)?;
                let endian = Endianness::Little;
                let table_size =
                    u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
                let image = bytes
                    .get(..header.e_shoff(endian).saturating_add(table_size) as usize)
                    .context(MALFORMED_ELF)?;
                match CodeObject::parse_linked_or_not(image) {
                    Ok(_) | Err(image::Error::UnsupportedVersion(3)) => Self::CodeObject(image),
                    Err(cause) => return Err(cause.into()),
                }
            }
            kind => bail!("expected an offload container or bundle, but found {kind}"),
        })
    }
}
