//! What compilers emit beside their code, and all that differs between their releases.
//!
//! | | clang 16, 17 | 18 | 19 | 20 to 22 | 23 |
//! |---|---|---|---|---|---|
//! | An image comes | in a container | bare | bare | bare | bare |
//! | Bytes in an [`Entry`] | 32 | 32 | 32 | 56 | 56 |
//! | `requires` comes as | a call | a call | an entry | an entry | an entry |
//! | Constructors are | entries | `amdgcn.device.init` | likewise | likewise | likewise |
//! | A [`KernelEnvironment`] is in | `_exec_mode` | `_kernel_environment` | likewise | likewise | a shorter one |
//! | The launch environment is | absent | the first argument | likewise | likewise | the last |
//! | [`KernelArguments`] have version | 2 | 2 | 3 | 3 | 5 |
//! | A [`SectionFormat`] counts in | elements | elements | elements | elements | bytes |
//!
//! flang emits what the clang of its release does. Each difference is told from the data itself
//! where that can be done, so a process may mix releases.

mod entries;
mod kernel_arguments;
mod kernel_environment;

pub use entries::{
    BinaryDescriptor, Bounds, DeviceImage, ENTRY_SECTIONS, Entry, EntryKind, entries, requirements,
    requires, with_addresses,
};
pub use kernel_arguments::{Clauses, KernelArguments};
pub use kernel_environment::{ExecutionMode, KernelEnvironment, LaunchEnvironment};

use super::CodeObject;
use crate::{Result, error};

/// How a compiler describes an array section of `target update`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionFormat {
    /// Up to clang 21. As `Elements`, but a section that would be contiguous without its step is
    /// passed as if it were.
    ElementsDroppingSteps,
    /// clang 22. Starts are in elements, and the number of dimensions is not always given.
    Elements,
    /// From clang 23 on. Starts are in bytes.
    Bytes,
}

impl SectionFormat {
    /// That of the program which holds `image`, an ELF file for any machine. The descriptions alone
    /// do not tell, so this goes by the compiler's name in the image.
    pub fn of(image: &[u8]) -> Option<Self> {
        Some(match super::elf::newest_clang(image)? {
            ..=21 => Self::ElementsDroppingSteps,
            22 => Self::Elements,
            _ => Self::Bytes,
        })
    }
}

/// Refuses an image whose kernels would wait for ever on a host service that we lack.
pub fn check_host_services<B: AsRef<[u8]>>(image: &CodeObject<B>) -> Result {
    let defines = |names: &[&str]| names.iter().any(|name| image.symbol(name).is_some());
    if defines(&["__needs_host_services", "service_thread_buf"]) {
        return Err(error!(
            Incompatible,
            "the image calls the host through hostexec, which only the runtime of AMD's own compilers \
             serves. Run the program on that runtime, or build it with upstream clang or flang"
        ));
    }
    Ok(())
}

/// The variable through which an image of LLVM 20 or later calls the host.
pub const RPC_CLIENT: &str = "__llvm_rpc_client";
/// With that of the GPU libc of LLVM 17 to 19, whose protocol differs.
pub const RPC_CLIENTS: [&str; 2] = [RPC_CLIENT, "__llvm_libc_rpc_client"];
/// In LLVM 20 to 22: the number of ports, four addresses, and a lock bit for each of 4096 ports.
const RPC_CLIENT_BYTES: u64 = 5 * 8 + 4096 / 8;

/// Refuses a client of LLVM's RPC whose layout we do not know.
pub fn check_rpc_client<B: AsRef<[u8]>>(image: &CodeObject<B>) -> Result {
    for name in RPC_CLIENTS {
        if let Some(client) = image.symbol(name)
            && (name, client.size) != (RPC_CLIENT, RPC_CLIENT_BYTES)
        {
            return Err(error!(
                Incompatible,
                "the image calls the host through {name} of {} bytes, a layout of LLVM's RPC that omprtl does not \
                 know. It serves LLVM 20 to 22; build with one of those or with omprtl cc",
                client.size
            ));
        }
    }
    Ok(())
}
