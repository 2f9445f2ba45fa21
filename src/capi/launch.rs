//! Launches, with typed arguments.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::boundary::{array, enum_number, guard, omprtl_status, required};
use super::kernel::omprtl_argument_kind::{self, *};
use super::kernel::omprtl_kernel;
use super::stream::{omprtl_stream, with_stream};
use crate::image::abi::LaunchEnvironment;
use crate::{Clauses, ExecutionMode, Grid, Result, TargetKernel, error};

const VALUE: u32 = OMPRTL_ARGUMENT_VALUE as u32;
const POINTER: u32 = OMPRTL_ARGUMENT_POINTER as u32;
const LOCAL: u32 = OMPRTL_ARGUMENT_LOCAL as u32;

/// Sizes in three dimensions. Unused ones are 1.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct omprtl_dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

/// One argument of a launch. Make it with OMPRTL_VALUE, OMPRTL_POINTER or OMPRTL_LOCAL.
#[repr(C)]
pub struct omprtl_argument {
    pub kind: MaybeUninit<omprtl_argument_kind>,
    /// The size of the value, or the bytes of LDS.
    pub size: usize,
    /// Where the value is, or the pointer itself.
    pub data: *const c_void,
}

impl omprtl_argument {
    /// `None` if the argument is not well formed.
    #[inline]
    fn kind(&self) -> Option<omprtl_argument_kind> {
        match enum_number(self.kind) {
            VALUE if !self.data.is_null() && self.size <= u32::MAX as usize => {
                Some(OMPRTL_ARGUMENT_VALUE)
            }
            POINTER => Some(OMPRTL_ARGUMENT_POINTER),
            LOCAL if self.size <= u32::MAX as usize => Some(OMPRTL_ARGUMENT_LOCAL),
            _ => None,
        }
    }

    /// What the core takes for this argument.
    ///
    /// # Safety
    /// The argument is well formed, and a value's `data` points at `size` bytes.
    #[inline]
    unsafe fn bytes(&self) -> &[u8] {
        let (start, len) = match enum_number(self.kind) {
            VALUE => (self.data.cast(), self.size),
            POINTER => (ptr::from_ref(&self.data).cast(), size_of::<usize>()),
            // The low half of the size, on a little-endian host.
            _ => (ptr::from_ref(&self.size).cast(), size_of::<u32>()),
        };
        // SAFETY: the caller says that a value has its size, and the others lie in `self`.
        unsafe { slice::from_raw_parts(start, len) }
    }
}

#[inline]
fn launchable(kernel: Option<&omprtl_kernel>) -> Result<(&omprtl_kernel, &TargetKernel)> {
    let kernel = required(kernel, "kernel")?;
    match &kernel.loaded {
        Some(loaded) => Ok((kernel, loaded)),
        None => Err(refuse(
            kernel,
            "it is not loaded; get it from omprtl_module_find_kernel",
        )),
    }
}

#[cold]
fn refuse(kernel: &omprtl_kernel, problem: impl std::fmt::Display) -> crate::Error {
    error!(
        InvalidArgument,
        "cannot launch kernel {}: {problem}", kernel.info.name
    )
}

/// Checks the kinds of `arguments` against the kernel's from `first` on. The core checks their count.
#[inline]
fn check_kinds(kernel: &omprtl_kernel, first: usize, arguments: &[omprtl_argument]) -> Result {
    let is_exact =
        |(argument, &(kind, size)): (&omprtl_argument, &(omprtl_argument_kind, usize))| {
            let given = enum_number(argument.kind);
            given == kind as u32
                && argument.size == size
                && (given == POINTER || given == VALUE && !argument.data.is_null())
        };
    match kernel.parameters.get(first..) {
        Some(expected)
            if expected.len() == arguments.len()
                && arguments.iter().zip(expected).all(is_exact) =>
        {
            Ok(())
        }
        _ => check_unusual_kinds(kernel, first, arguments),
    }
}

#[inline(never)]
fn check_unusual_kinds(
    kernel: &omprtl_kernel,
    first: usize,
    arguments: &[omprtl_argument],
) -> Result {
    let expected = kernel
        .parameters
        .get(first..)
        .filter(|expected| expected.len() == arguments.len())
        .unwrap_or_default();
    for (index, argument) in arguments.iter().enumerate() {
        let wanted = match (argument.kind(), expected.get(index)) {
            (None, _) => "made with OMPRTL_VALUE, OMPRTL_POINTER or OMPRTL_LOCAL",
            (Some(given), Some(&(kind, _))) if given != kind => match kind {
                OMPRTL_ARGUMENT_VALUE => "an OMPRTL_VALUE",
                OMPRTL_ARGUMENT_POINTER => "an OMPRTL_POINTER",
                OMPRTL_ARGUMENT_LOCAL => "an OMPRTL_LOCAL",
                _ => continue,
            },
            (Some(OMPRTL_ARGUMENT_LOCAL), None) if kernel.info.metadata.is_none() => {
                "a value or pointer, as there is no metadata"
            }
            _ => continue,
        };
        return Err(refuse(
            kernel,
            format_args!("argument {index} must be {wanted}"),
        ));
    }
    Ok(())
}

/// Launches `groups` work-groups of `group_size` work-items each. The arguments have been read
/// when this returns. A wrong count, kind or size of them fails with OMPRTL_ERROR_INVALID_ARGUMENT,
/// and too large a work-group, grid or LDS with OMPRTL_ERROR_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_launch(
    stream: Option<&omprtl_stream>,
    kernel: Option<&omprtl_kernel>,
    groups: omprtl_dim3,
    group_size: omprtl_dim3,
    dynamic_lds_bytes: u32,
    arguments: *const omprtl_argument,
    argument_count: usize,
) -> omprtl_status {
    guard(|| {
        let (kernel, loaded) = launchable(kernel)?;
        // SAFETY: `arguments` has `argument_count` entries, as the header requires.
        let arguments = unsafe { array(arguments, argument_count, "arguments") }?;
        check_kinds(kernel, 0, arguments)?;
        let [groups, group_size] = [groups, group_size].map(|omprtl_dim3 { x, y, z }| [x, y, z]);
        let is_used = |axis: usize| groups[axis] != 1 || group_size[axis] != 1;
        let dimensions = if is_used(2) {
            3
        } else {
            1 + u16::from(is_used(1))
        };
        let grid = Grid {
            dimensions,
            groups,
            group_size,
            dynamic_lds_bytes,
        };
        // SAFETY: the arguments are well formed, and the caller says that each value has its size.
        let arguments = arguments.iter().map(|argument| unsafe { argument.bytes() });
        with_stream(stream, |stream| {
            // SAFETY: the caller says that the kernel is sound to run with these arguments.
            unsafe { stream.launch(loaded, arguments, &grid) }?;
            loaded.expect_requests();
            Ok(())
        })
    })
}

/// Launches as OpenMP launches a `target teams` region: 0 leaves `num_teams` or `thread_limit` to
/// the library, which goes by the loop's `trip_count` unless that is 0 too. Arguments are pointers
/// and values of up to 8 bytes. Leave out the launch environment that clang 18 and later add.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_launch_teams(
    stream: Option<&omprtl_stream>,
    kernel: Option<&omprtl_kernel>,
    num_teams: u32,
    thread_limit: u32,
    trip_count: u64,
    dynamic_lds_bytes: u32,
    arguments: *const omprtl_argument,
    argument_count: usize,
) -> omprtl_status {
    guard(|| {
        let (kernel, loaded) = launchable(kernel)?;
        // SAFETY: `arguments` has `argument_count` entries, as the header requires.
        let arguments = unsafe { array(arguments, argument_count, "arguments") }?;
        let position = loaded.launch_environment();
        let first = usize::from(position == LaunchEnvironment::First);
        let last = usize::from(position == LaunchEnvironment::Last);
        let own = first..kernel.parameters.len().saturating_sub(last);
        let expected = kernel.parameters.get(own).unwrap_or_default();
        if kernel.info.metadata.is_some() && expected.len() != arguments.len() {
            return Err(refuse(
                kernel,
                format_args!(
                    "it takes {} arguments, not {}",
                    expected.len(),
                    arguments.len()
                ),
            ));
        }
        check_kinds(kernel, first, arguments)?;

        let (mut few, mut many) = ([0; 32], Vec::new());
        let words = few.get_mut(..arguments.len()).unwrap_or_else(|| {
            many.resize(arguments.len(), 0);
            &mut many
        });
        // Clang widens an OpenMP kernel's scalars to 8 bytes.
        let is_widened = loaded.execution_mode() != ExecutionMode::Bare;
        for (index, (word, argument)) in words.iter_mut().zip(arguments).enumerate() {
            // SAFETY: the argument is well formed, and the caller says that a value has its size.
            let bytes = unsafe { argument.bytes() };
            let size = expected.get(index).map_or(8, |&(_, size)| size);
            if bytes.len() > size || (bytes.len() < size && !is_widened) {
                return Err(refuse(
                    kernel,
                    format_args!(
                        "argument {index} has {} bytes, but the kernel takes {size}",
                        bytes.len()
                    ),
                ));
            }
            *word = bytes
                .iter()
                .rfold(0, |word, &byte| word << 8 | u64::from(byte));
        }
        // All ones would mean that there is no `teams` construct.
        let teams = [num_teams.min(u32::MAX - 1), 0, 0];
        let clauses = Clauses {
            teams,
            thread_limit: [thread_limit, 0, 0],
            trip_count,
            dynamic_lds_bytes,
        };
        with_stream(stream, |stream| {
            // SAFETY: the caller says that the kernel is sound to run with these arguments.
            unsafe { loaded.launch(stream, words, &clauses) }
        })
    })
}
