//! Tells kinds of file apart, and opens the container that clang wraps an offload image in.

use std::ffi::CStr;
use std::fmt;

use goblin::elf::header::{EI_CLASS, ELFCLASS64, EM_AARCH64, EM_AMDGPU, EM_CUDA, EM_X86_64};

use super::Error;
use super::error::{field, locate};

/// The first bytes of an offload container.
pub const MAGIC: &[u8; 4] = b"\x10\xff\x10\xad";

/// What some bytes are, judged by how they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    CodeObject,
    Container,
    Bundle,
    CompressedBundle,
    Bitcode,
    SpirV,
    Archive,
    NvidiaElf,
    NvidiaFatBinary,
    X86_64Elf,
    Aarch64Elf,
    OtherElf { machine: u16 },
    TruncatedElf,
    Text,
    Empty,
    Unknown,
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CodeObject => "an AMDGPU code object",
            Self::Container => "an offload container",
            Self::Bundle => "a HIP offload bundle",
            Self::CompressedBundle => "a compressed HIP offload bundle",
            Self::Bitcode => "LLVM bitcode",
            Self::SpirV => "a SPIR-V module",
            Self::Archive => "an archive",
            Self::NvidiaElf => "an NVIDIA CUDA binary",
            Self::NvidiaFatBinary => "an NVIDIA fat binary",
            Self::X86_64Elf => "an x86-64 ELF file",
            Self::Aarch64Elf => "an AArch64 ELF file",
            Self::OtherElf { machine } => return write!(f, "an ELF file for machine {machine}"),
            Self::TruncatedElf => "a truncated ELF file",
            Self::Text => "text",
            Self::Empty => "empty",
            Self::Unknown => "data of an unknown format",
        })
    }
}

/// Says what `bytes` are.
pub fn identify(bytes: &[u8]) -> FileKind {
    const SIGNATURES: [(&[u8], FileKind); 9] = [
        (MAGIC, FileKind::Container),
        (b"__CLANG_OFFLOAD_BUNDLE__", FileKind::Bundle),
        (b"CCOB", FileKind::CompressedBundle),
        (b"BC\xc0\xde", FileKind::Bitcode),
        (b"\xde\xc0\x17\x0b", FileKind::Bitcode),
        (b"\x03\x02\x23\x07", FileKind::SpirV),
        (b"!<arch>\n", FileKind::Archive),
        (b"!<thin>\n", FileKind::Archive),
        (b"\x50\xed\x55\xba", FileKind::NvidiaFatBinary),
    ];
    if bytes.starts_with(b"\x7fELF") {
        return match field(bytes, "the ELF header", 18).map(u16::from_le_bytes) {
            Ok(EM_AMDGPU) if bytes[EI_CLASS] == ELFCLASS64 => FileKind::CodeObject,
            Ok(EM_CUDA) => FileKind::NvidiaElf,
            Ok(EM_X86_64) => FileKind::X86_64Elf,
            Ok(EM_AARCH64) => FileKind::Aarch64Elf,
            Ok(machine) => FileKind::OtherElf { machine },
            Err(_) => FileKind::TruncatedElf,
        };
    }
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    match SIGNATURES
        .iter()
        .find(|(signature, _)| bytes.starts_with(signature))
    {
        Some((_, kind)) => *kind,
        None if bytes.is_empty() => FileKind::Empty,
        None if bytes.iter().take(256).all(is_text) => FileKind::Text,
        None => FileKind::Unknown,
    }
}

/// One image with its description, as clang embeds it in a host file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container<'a> {
    /// A code object, bitcode or another vendor's image; [`identify`] tells which.
    pub image: &'a [u8],
    /// Such as `amdgcn-amd-amdhsa`, or empty.
    pub triple: &'a str,
    /// Such as `gfx90a:xnack+`, or empty.
    pub arch: &'a str,
    /// The size of the whole container. Another may follow it.
    pub size: usize,
}

impl<'a> Container<'a> {
    /// Reads the container at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        const HEADER: &str = "the offload container's header";
        const ENTRY: &str = "the offload container's entry";
        if !bytes.starts_with(MAGIC) {
            return Err(Error::WrongKind(identify(bytes)));
        }
        match u32::from_le_bytes(field(bytes, HEADER, 4)?) {
            1 => {}
            version => return Err(Error::UnsupportedContainerVersion(version)),
        }
        let header = |offset| field(bytes, HEADER, offset).map(u64::from_le_bytes);
        let bytes = &bytes[locate(bytes, "the offload container", 0, header(8)?)?];
        let entry = &bytes[locate(bytes, ENTRY, header(16)?, 40)?];
        let word = |offset| field(entry, ENTRY, offset).map(u64::from_le_bytes);
        let image = &bytes[locate(bytes, "the offload container's image", word(24)?, word(32)?)?];
        let strings = locate(
            bytes,
            "the offload container's strings",
            word(8)?,
            word(16)?.saturating_mul(16),
        )?;
        let text_at = |offset: &[u8]| bytes.get(usize::from_le_bytes(*offset.first_chunk()?)..);
        let value = |key: &[u8]| {
            let mut pairs = bytes[strings.clone()].chunks_exact(16);
            let pair =
                pairs.find(|pair| text_at(pair).is_some_and(|text| text.starts_with(key)))?;
            CStr::from_bytes_until_nul(text_at(&pair[8..])?)
                .ok()?
                .to_str()
                .ok()
        };
        Ok(Self {
            image,
            triple: value(b"triple\0").unwrap_or_default(),
            arch: value(b"arch\0").unwrap_or_default(),
            size: bytes.len(),
        })
    }
}

/// The image inside `bytes` if they are a container, and otherwise `bytes` themselves.
pub fn unwrap(bytes: &[u8]) -> Result<&[u8], Error> {
    if bytes.starts_with(MAGIC) {
        Ok(Container::parse(bytes)?.image)
    } else {
        Ok(bytes)
    }
}
