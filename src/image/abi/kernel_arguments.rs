//! What a `target` construct passes to the runtime.

use std::ffi::{c_char, c_void};

use crate::{Result, error};

const NEWEST_VERSION: u32 = 5;
const FLAG_NOWAIT: u64 = 1;

/// The operands of a `target` construct. Version 1 ends after `trip_count`, so it is read through
/// a raw pointer.
#[repr(C)]
pub struct KernelArguments {
    pub version: u32,
    pub count: u32,
    pub bases: *mut *mut c_void,
    pub begins: *const *mut c_void,
    pub sizes: *const i64,
    pub types: *const i64,
    pub names: *const *const c_char,
    pub mappers: *const *const c_void,
    pub trip_count: u64,
    pub flags: u64,
    pub teams: [u32; 3],
    pub thread_limit: [u32; 3],
    pub dynamic_lds_bytes: u32,
}

/// What a `target` construct asks for, as the compiler passes it. 0 leaves a value to the runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clauses {
    /// All ones in the first means that there is no `teams` construct. Only bare kernels use
    /// the other two.
    pub teams: [u32; 3],
    pub thread_limit: [u32; 3],
    pub trip_count: u64,
    pub dynamic_lds_bytes: u32,
}

impl Clauses {
    /// How constructors and destructors are run.
    pub const ONE_THREAD: Self = Self::new(1, 1);

    /// Clauses in one dimension. -1 teams means that there is no `teams` construct.
    pub const fn new(teams: i32, threads: i32) -> Self {
        Self {
            teams: [teams as u32, 0, 0],
            thread_limit: [threads as u32, 0, 0],
            trip_count: 0,
            dynamic_lds_bytes: 0,
        }
    }
}

impl KernelArguments {
    /// The clauses, and whether `nowait` is among them. `teams` and `threads` come with the call.
    ///
    /// # Safety
    /// `this` points at a structure of the version that it states.
    #[inline]
    pub unsafe fn clauses(this: *const Self, teams: i32, threads: i32) -> Result<(Clauses, bool)> {
        let mut clauses = Clauses::new(teams, threads);
        // SAFETY: each field is read only if the stated version has it.
        unsafe {
            clauses.trip_count = (*this).trip_count;
            match (*this).version {
                ..2 => Ok((clauses, false)),
                2..=NEWEST_VERSION => {
                    clauses.thread_limit = (*this).thread_limit;
                    clauses.dynamic_lds_bytes = (*this).dynamic_lds_bytes;
                    if teams != -1 {
                        clauses.teams = (*this).teams;
                    }
                    Ok((clauses, (*this).flags & FLAG_NOWAIT != 0))
                }
                version => Err(error!(
                    Incompatible,
                    "the compiler passes kernel arguments of version {version}, and this runtime knows those \
                     up to {NEWEST_VERSION}. Build with clang 16 to 23, or use the compiler's own libomptarget"
                )),
            }
        }
    }

    /// Whether arguments of this version end with a slot for the launch environment.
    #[inline]
    pub fn lists_launch_environment(version: u32) -> bool {
        version >= 4
    }
}
