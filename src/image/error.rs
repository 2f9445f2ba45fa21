//! Why bytes cannot be read as an image. Callers above this layer see it as a [`crate::Error`].

use std::ops::Range;

use super::container::FileKind;
use super::{MAX_IMAGE_SIZE, MAX_KERNELS, MAX_METADATA_DEPTH};
use crate::ErrorKind;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not an AMDGPU code object: it is {0}")]
    WrongKind(FileKind),
    #[error(
        "the code object is not for HSA (ELF OS ABI {os_abi}); rebuild with --target=amdgcn-amd-amdhsa"
    )]
    NotHsa { os_abi: u8 },
    #[error(
        "code object version {0} is not supported, only 4, 5 and 6; rebuild with -mcode-object-version=5"
    )]
    UnsupportedVersion(u32),
    #[error("offload container version {0} is not supported, only 1")]
    UnsupportedContainerVersion(u32),
    #[error("the code object is not linked; build it without -c, or link it with ld.lld -shared")]
    NotLinked,
    #[error("truncated image: {part} ends at byte {end}, but there are only {size}")]
    Truncated {
        part: &'static str,
        end: u64,
        size: usize,
    },
    #[error("malformed image: {0}")]
    Malformed(String),
    #[error("malformed kernel metadata at byte {offset}: {problem}")]
    Metadata { offset: usize, problem: String },
    #[error("the code object has no kernel named '{0}'")]
    NoSuchKernel(String),
    #[error("the image has {0} bytes, over the limit of {limit} GiB", limit = MAX_IMAGE_SIZE >> 30)]
    TooLarge(u64),
    #[error("the image has more kernels than the limit of {MAX_KERNELS}")]
    TooManyKernels,
    #[error("the kernel metadata nests deeper than the limit of {MAX_METADATA_DEPTH} levels")]
    TooDeep,
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::NoSuchKernel(_) => Self::new(ErrorKind::NotFound, error),
            _ => Self::new(ErrorKind::InvalidImage, error),
        }
    }
}

/// The `N` bytes of `part` at `offset`.
pub(super) fn field<const N: usize>(
    bytes: &[u8],
    part: &'static str,
    offset: u64,
) -> Result<[u8; N], Error> {
    let range = locate(bytes, part, offset, N as u64)?;
    Ok(bytes[range].try_into().expect("N bytes"))
}

/// The range of `part` in `bytes`, or the error that says it is cut short.
pub(super) fn locate(
    bytes: &[u8],
    part: &'static str,
    offset: u64,
    size: u64,
) -> Result<Range<usize>, Error> {
    let end = offset.saturating_add(size);
    if end > bytes.len() as u64 {
        return Err(Error::Truncated {
            part,
            end,
            size: bytes.len(),
        });
    }
    Ok(offset as usize..end as usize)
}
