use std::fmt;
use std::ops::Range;

use super::container::FileKind;
use super::{MAX_IMAGE_SIZE, MAX_KERNELS, MAX_METADATA_DEPTH};

/// Why an image cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The bytes are something else.
    WrongKind(FileKind),
    /// The ELF file was built for another operating system than AMDHSA.
    NotHsa { os_abi: u8 },
    /// The code object version is not 4, 5 or 6.
    UnsupportedVersion(u32),
    /// The offload container has a version that we do not know.
    UnsupportedContainerVersion(u32),
    /// The image is a relocatable object.
    NotLinked,
    /// The image calls the host through LLVM's GPU libc.
    NeedsRpcServer,
    /// `part` ends at byte `end` of only `size`.
    Truncated {
        part: &'static str,
        end: u64,
        size: usize,
    },
    /// The ELF structures contradict each other.
    Malformed(String),
    /// The metadata is wrong at byte `offset` of the image.
    Metadata { offset: usize, problem: String },
    /// The image defines no descriptor for this kernel.
    NoSuchKernel(String),
    /// The image is larger than [`MAX_IMAGE_SIZE`].
    TooLarge(u64),
    /// The image has more than [`MAX_KERNELS`] kernels.
    TooManyKernels,
    /// The metadata nests deeper than [`MAX_METADATA_DEPTH`].
    TooDeep,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongKind(kind) => write!(f, "not an AMDGPU code object: it is {kind}"),
            Self::NotHsa { os_abi } => write!(
                f,
                "the code object is not for HSA (ELF OS ABI {os_abi}); rebuild with --target=amdgcn-amd-amdhsa"
            ),
            Self::UnsupportedVersion(version) => write!(
                f,
                "code object version {version} is not supported, only 4, 5 and 6; rebuild with -mcode-object-version=5"
            ),
            Self::UnsupportedContainerVersion(version) => {
                write!(f, "offload container version {version} is not supported, only 1")
            }
            Self::NotLinked => {
                f.write_str("the code object is not linked; build it without -c, or link it with ld.lld -shared")
            }
            Self::NeedsRpcServer => f.write_str(
                "the image uses LLVM's GPU libc, whose calls to the host need LLVM's RPC server. \
                 Link without that libc, or run the program on LLVM's own runtime",
            ),
            Self::Truncated { part, end, size } => {
                write!(f, "truncated image: {part} ends at byte {end}, but there are only {size}")
            }
            Self::Malformed(problem) => write!(f, "malformed image: {problem}"),
            Self::Metadata { offset, problem } => {
                write!(f, "malformed kernel metadata at byte {offset}: {problem}")
            }
            Self::NoSuchKernel(name) => write!(f, "the code object has no kernel named '{name}'"),
            Self::TooLarge(size) => {
                write!(f, "the image has {size} bytes, over the limit of {} GiB", MAX_IMAGE_SIZE >> 30)
            }
            Self::TooManyKernels => write!(f, "the image has more kernels than the limit of {MAX_KERNELS}"),
            Self::TooDeep => {
                write!(f, "the kernel metadata nests deeper than the limit of {MAX_METADATA_DEPTH} levels")
            }
        }
    }
}

impl std::error::Error for Error {}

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
