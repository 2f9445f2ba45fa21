//! What a program declares for its image, copied out so that starting the image never reads a
//! library that another thread is closing.

use std::ffi::CString;

use super::services::FortranStatement;
use crate::image::abi::{self, Entry, EntryKind};

/// A program's entries, but for its kernels. The default is an image that stands alone.
#[derive(Default)]
pub struct Declarations {
    pub variables: Vec<Declared>,
    pub indirect_functions: Vec<Declared>,
    /// Kernels that clang 16 and 17 leave to libomptarget to run, in the order of the table.
    pub constructors: Vec<Declared>,
    pub destructors: Vec<Declared>,
    pub fortran_statement: Option<FortranStatement>,
}

pub struct Declared {
    pub entry: Entry,
    pub name: CString,
    /// Under unified shared memory a variable is a pointer to the host's, which the device's copy
    /// has to start with.
    pub initial_value: Option<Box<[u8]>>,
}

impl Declarations {
    /// # Safety
    /// `table` is the entry table of a program or library that stays loaded during the call.
    pub unsafe fn read(table: &[u8], is_unified: bool) -> Self {
        let mut all = Self::default();
        for entry in abi::entries(table) {
            let list = match entry.kind {
                EntryKind::Variable => &mut all.variables,
                EntryKind::IndirectFunction => &mut all.indirect_functions,
                EntryKind::Constructor => &mut all.constructors,
                EntryKind::Destructor => &mut all.destructors,
                EntryKind::Kernel | EntryKind::VirtualTable | EntryKind::Requires(_) => continue,
            };
            // SAFETY: the entry gives a variable's address and size, and the caller keeps its library.
            let value =
                || unsafe { std::slice::from_raw_parts(entry.address as *const u8, entry.size) };
            list.push(Declared {
                entry,
                // SAFETY: the caller keeps the library while the name is copied.
                name: unsafe { entry.name() }.to_owned(),
                initial_value: (is_unified && entry.kind == EntryKind::Variable)
                    .then(|| value().into()),
            });
        }
        all
    }
}
