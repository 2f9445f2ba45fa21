//! Where in its source the host made an access.

use std::ffi::{CStr, c_int, c_void};

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use omprtl_amdgpu::LoadedObject;

use crate::site::Line;

const MOST_FRAMES: usize = 64;
const MOST_LINES: usize = 4;

type Visitor = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visitor, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// An address in each call that led to an access, the access first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallStack(Vec<usize>);

/// A line, and the function that it is in.
pub type Call = (Line, Option<String>);

impl CallStack {
    /// Called in the handler of a signal that was raised at `pc`.
    pub fn capture(pc: usize) -> Self {
        extern "C" fn visit(frame: *mut c_void, frames: *mut c_void) -> c_int {
            // SAFETY: it is the vector that is passed below.
            let frames = unsafe { &mut *frames.cast::<Vec<usize>>() };
            // SAFETY: the unwinder passes a frame.
            frames.push(unsafe { _Unwind_GetIP(frame) });
            (frames.len() >= MOST_FRAMES).into()
        }
        let mut frames = Vec::<usize>::new();
        // SAFETY: `visit` gets the type that it expects, and does not unwind.
        unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
        let returns = frames
            .into_iter()
            .skip_while(|&address| address != pc)
            .skip(1);
        let callers = returns.filter_map(|address| address.checked_sub(1));
        Self(std::iter::once(pc).chain(callers).collect())
    }

    /// Whether one of the callers is a function of MPI.
    pub fn is_in_mpi(&self) -> bool {
        self.0.iter().any(|&address| {
            // SAFETY: zeros are a valid `Dl_info`, and the name that it gets is null or a C string.
            let name = unsafe {
                let mut found: libc::Dl_info = std::mem::zeroed();
                libc::dladdr(address as *const c_void, &mut found);
                (!found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname).to_bytes())
            };
            name.is_some_and(|name| name.starts_with(b"MPI_") || name.starts_with(b"PMPI_"))
        })
    }

    /// The innermost few lines, of code that was built with `-g`.
    pub fn lines(&self) -> Vec<Call> {
        let mut calls: Vec<Call> = Vec::new();
        let mut files = std::collections::BTreeMap::new();
        for &address in &self.0 {
            let Some(object) = LoadedObject::at(address).filter(|_| calls.len() < MOST_LINES)
            else {
                continue;
            };
            let file = files.entry(object.path.clone()).or_insert_with(|| {
                std::fs::read(if object.path.is_empty() {
                    "/proc/self/exe"
                } else {
                    &object.path
                })
                .unwrap_or_default()
            });
            let lines = lines_at(file, (address - object.bias) as u64).unwrap_or_default();
            // A header of the system is not the user's to change.
            let is_users = |(line, _): &Call| {
                !(line.file.starts_with("/usr/") && line.file.contains("/include/"))
            };
            calls.extend(lines.into_iter().filter(is_users));
        }
        calls.dedup_by(|a, b| a.0 == b.0);
        calls.truncate(MOST_LINES);
        calls
    }

    /// For code without lines.
    pub fn offset(&self) -> String {
        match LoadedObject::at(self.0[0]) {
            Some(object) => {
                let name = object
                    .path
                    .rsplit('/')
                    .next()
                    .filter(|name| !name.is_empty());
                format!(
                    "offset {:#x} of {}",
                    self.0[0] - object.bias,
                    name.unwrap_or("the program")
                )
            }
            None => format!("address {:#x}", self.0[0]),
        }
    }
}

/// The line at an address of an ELF file, then those into which it was inlined.
fn lines_at(file: &[u8], address: u64) -> Option<Vec<Call>> {
    let sections = FileHeader64::<LE>::parse(file)
        .ok()?
        .sections(LE, file)
        .ok()?;
    let dwarf = Dwarf::load(|id| {
        let section = sections.section_by_name(LE, id.name().as_bytes());
        let data = section.and_then(|(_, section)| section.data(LE, file).ok());
        gimli::Result::Ok(EndianSlice::new(
            data.unwrap_or_default(),
            gimli::LittleEndian,
        ))
    });
    let context = Context::from_dwarf(dwarf.ok()?).ok()?;
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let mut calls = Vec::new();
    while let Some(frame) = frames.next().ok()? {
        let function = frame
            .function
            .and_then(|name| Some(omprtl_amdgpu::kernel_name::demangle(&name.raw_name().ok()?)));
        if let Some((file, number)) = frame.location.and_then(|place| place.file.zip(place.line)) {
            let file = file.to_owned();
            // The names that clang gives to outlined regions tell the reader nothing.
            calls.push((
                Line { file, number },
                function.filter(|name| !name.contains("omp_outlined")),
            ));
        }
    }
    Some(calls)
}
