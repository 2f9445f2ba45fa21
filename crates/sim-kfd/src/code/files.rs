//! Finds the file from which a code object was loaded, for its debug sections.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;
use sim_gpu::memory::loaded_files;

/// The file that starts with the bytes `start`, of the code object that was loaded at `base`.
pub fn find(debug_list: u64, base: u64, start: &[u8]) -> Option<Vec<u8>> {
    // Unlike a load, a read of this file cannot crash.
    let memory = File::open("/proc/self/mem").ok()?;
    // The program may since have reused the memory that ROCr names, and ROCm 5 names none for some calls.
    let named = named_by_rocr(&memory, debug_list, base).filter(|file| file.starts_with(start));
    named.or_else(|| embedded(&memory, start))
}

/// The code object in the program or one of its libraries, where compilers put them.
fn embedded(memory: &File, start: &[u8]) -> Option<Vec<u8>> {
    let header = FileHeader64::<LE>::parse(start).ok()?;
    let table_bytes = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    // Linkers end a file with its table of sections.
    let size = header.e_shoff(LE).checked_add(table_bytes)?;
    loaded_files().into_iter().find_map(|range| {
        let bytes = read(memory, range.start, range.end - range.start)?;
        let offset = memchr::memmem::find(&bytes, start)?;
        read(memory, range.start + offset as u64, size)
    })
}

fn read(file: &File, offset: u64, size: u64) -> Option<Vec<u8>> {
    const LARGEST: u64 = 4 << 30;
    let mut bytes = (size <= LARGEST).then(|| vec![0; size as usize])?;
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

/// The file that ROCr's list for debuggers names for the code object that it loaded at `base`.
fn named_by_rocr(memory: &File, debug_list: u64, base: u64) -> Option<Vec<u8>> {
    /// ROCr may change its list meanwhile, so the walk must end whatever it reads.
    const LONGEST_LIST: usize = 1 << 16;
    let word = |address: u64, index: u64| {
        let mut bytes = [0; 8];
        memory
            .read_exact_at(&mut bytes, address.checked_add(8 * index)?)
            .ok()?;
        Some(u64::from_ne_bytes(bytes))
    };
    // `r_debug` has the first `link_map` in word 1. That has its base, name and successor in 0, 1 and 3.
    let first = word(debug_list, 1);
    let mut list = std::iter::successors(first, |&entry| word(entry, 3)).take(LONGEST_LIST);
    let entry = list.find(|&entry| word(entry, 0) == Some(base))?;
    let mut name = vec![0; 4 * libc::PATH_MAX as usize];
    memory.read_at(&mut name, word(entry, 1)?).ok()?;
    let uri = std::ffi::CStr::from_bytes_until_nul(&name).ok()?;
    read_uri(uri.to_str().ok()?, memory)
}

/// Reads `file://PATH#offset=N&size=N` or `memory://PID#offset=0xN&size=N`, the forms that LLVM's
/// AMDGPUUsage gives.
fn read_uri(uri: &str, memory: &File) -> Option<Vec<u8>> {
    let (place, part) = uri.split_once('#').unwrap_or((uri, ""));
    let file = match place.split_once("://")? {
        ("file", path) => {
            let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
            File::open(std::ffi::OsStr::from_bytes(&path)).ok()?
        }
        ("memory", _) => memory.try_clone().ok()?,
        _ => return None,
    };
    let number = |key| {
        let text: &str = part.split('&').find_map(|field| field.strip_prefix(key))?;
        match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        }
    };
    let size = number("size=").or_else(|| Some(file.metadata().ok()?.len()))?;
    read(&file, number("offset=").unwrap_or(0), size)
}
