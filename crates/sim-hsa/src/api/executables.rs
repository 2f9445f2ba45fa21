//! Code objects, their readers, and executables.

use std::fs::File;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

use super::arguments::{Answer, List, Out, Text};
use crate::loader::{Executable, Reader};
use crate::report;
use crate::runtime::Runtime;
use crate::stats::{self, Live};
use crate::status::{Result, Status, require};

const PROFILE_FULL: u32 = 1;
const STATE_FROZEN: u32 = 1;
const ROUNDING_DEFAULT: u32 = 0;
const ROUNDING_NEAREST: u32 = 2;

fn create(runtime: &Runtime, profile: u32, rounding_mode: u32, state: u32) -> Result<u64> {
    let valid =
        profile <= PROFILE_FULL && rounding_mode <= ROUNDING_NEAREST && state <= STATE_FROZEN;
    require(valid, Status::INVALID_ARGUMENT)?;
    stats::created(Live::Executables);
    Ok(runtime.loader.executables.insert(Executable::new(
        profile,
        rounding_mode,
        state == STATE_FROZEN,
    )))
}

fn read_whole(descriptor: RawFd) -> std::io::Result<Vec<u8>> {
    // SAFETY: the descriptor is not -1, and is only duplicated, which fails if it is not open.
    let file = File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// Loading has refused whatever validation would.
fn validate(runtime: &Runtime, executable: u64, result: Out<u32>) -> Result {
    result.fill(|| runtime.loader.executables.get(executable).and(Ok(0)))
}

fallible!(
    fn hsa_code_object_deserialize(
        runtime: &Runtime,
        bytes: List<u8>,
        size: usize,
        _options: Text,
        code_object: Out<u64>,
    ) -> Result {
        require(size != 0, Status::INVALID_ARGUMENT)?;
        code_object.fill(|| {
            let copy = bytes.get(size)?.to_vec();
            // In ROCr the handle is the copy's address, and LLVM 16's older plugin reads through it.
            Ok(runtime
                .loader
                .code_objects
                .insert_as(copy.as_ptr() as u64, copy))
        })
    }

    fn hsa_code_object_destroy(runtime: &Runtime, code_object: u64) -> Result {
        runtime.loader.code_objects.remove(code_object)
    }

    fn hsa_code_object_reader_create_from_memory(
        runtime: &Runtime,
        bytes: List<u8>,
        size: usize,
        reader: Out<u64>,
    ) -> Result {
        require(size != 0, Status::INVALID_ARGUMENT)?;
        reader.fill(|| {
            Ok(runtime
                .loader
                .readers
                .insert(Reader::Memory(bytes.get(size)?)))
        })
    }

    fn hsa_code_object_reader_create_from_file(
        runtime: &Runtime,
        file: RawFd,
        reader: Out<u64>,
    ) -> Result {
        require(file >= 0, Status::INVALID_FILE)?;
        reader.fill(|| {
            let bytes = read_whole(file).map_err(|_| Status::INVALID_FILE)?;
            Ok(runtime.loader.readers.insert(Reader::File(bytes)))
        })
    }

    fn hsa_code_object_reader_destroy(runtime: &Runtime, reader: u64) -> Result {
        runtime.loader.readers.remove(reader)
    }

    fn hsa_executable_create(
        runtime: &Runtime,
        profile: u32,
        state: u32,
        _options: Text,
        executable: Out<u64>,
    ) -> Result {
        executable.fill(|| create(runtime, profile, ROUNDING_DEFAULT, state))
    }

    fn hsa_executable_create_alt(
        runtime: &Runtime,
        profile: u32,
        rounding_mode: u32,
        _options: Text,
        executable: Out<u64>,
    ) -> Result {
        if rounding_mode == ROUNDING_DEFAULT {
            let message = "hsa_executable_create_alt: the header allows only the rounding modes near and zero";
            return Err(report::refuse(Status::INVALID_ARGUMENT, message));
        }
        executable.fill(|| create(runtime, profile, rounding_mode, 0))
    }

    fn hsa_executable_destroy(runtime: &Runtime, executable: u64) -> Result {
        runtime.loader.destroy(executable)?;
        stats::destroyed(Live::Executables);
        Ok(())
    }

    fn hsa_executable_load_code_object(
        runtime: &'static Runtime,
        executable: u64,
        agent: u64,
        code_object: u64,
        _options: Text,
    ) -> Result {
        let (agent, bytes) = (
            runtime.topology.agent(agent)?,
            runtime.loader.code_objects.get(code_object)?,
        );
        runtime
            .loader
            .load(runtime, executable, agent, &bytes)
            .map(drop)
    }

    fn hsa_executable_load_agent_code_object(
        runtime: &'static Runtime,
        executable: u64,
        agent: u64,
        reader: u64,
        _options: Text,
        loaded: Out<u64>,
    ) -> Result {
        let (agent, reader) = (
            runtime.topology.agent(agent)?,
            runtime.loader.readers.get(reader)?,
        );
        let image = runtime
            .loader
            .load(runtime, executable, agent, reader.bytes())?;
        if loaded.is_null() {
            Ok(())
        } else {
            loaded.set(image)
        }
    }

    fn hsa_executable_freeze(runtime: &Runtime, executable: u64, _options: Text) -> Result {
        runtime.loader.freeze(executable)
    }

    fn hsa_executable_validate(runtime: &Runtime, executable: u64, result: Out<u32>) -> Result {
        validate(runtime, executable, result)
    }

    fn hsa_executable_validate_alt(
        runtime: &Runtime,
        executable: u64,
        _options: Text,
        result: Out<u32>,
    ) -> Result {
        validate(runtime, executable, result)
    }

    fn hsa_executable_get_info(
        runtime: &Runtime,
        executable: u64,
        attribute: u32,
        value: Answer,
    ) -> Result {
        const PROFILE: u32 = 1;
        const STATE: u32 = 2;
        const ROUNDING_MODE: u32 = 3;
        let executable = runtime.loader.executables.get(executable)?;
        match attribute {
            PROFILE => value.set(executable.profile),
            STATE => value.set(u32::from(executable.frozen.load(Relaxed))),
            ROUNDING_MODE => value.set(executable.rounding_mode),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
);
