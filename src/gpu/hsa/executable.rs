//! A code object loaded on one agent.

use std::ffi::CStr;
use std::ptr;

use super::bindings::*;
use super::{Agent, call, query};
use crate::{Result, error};

pub(crate) struct Executable {
    agent: Agent,
    handle: hsa_executable_t,
    /// Dropped after the executable, as HSA demands.
    _reader: Reader,
}

struct Reader(Agent, hsa_code_object_reader_t);

impl Executable {
    /// # Safety
    /// `image` must stay where it is until the executable is dropped.
    pub unsafe fn load(agent: Agent, image: &[u8]) -> Result<Self> {
        let hsa = agent.hsa;
        let profile = hsa_profile_t(agent.attributes().profile()?);
        let rounding = hsa_default_float_rounding_mode_t::HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR;
        let (mut reader, mut handle) = Default::default();
        // SAFETY: the caller keeps the image, each handle is used only after it was made, and
        // the options and the loaded code object are optional.
        unsafe {
            call!(
                hsa,
                hsa_code_object_reader_create_from_memory(
                    image.as_ptr().cast(),
                    image.len(),
                    &mut reader
                )
            )?;
            let _reader = Reader(agent, reader);
            call!(
                hsa,
                hsa_executable_create_alt(profile, rounding, ptr::null(), &mut handle)
            )?;
            let executable = Self {
                agent,
                handle,
                _reader,
            };
            call!(
                hsa,
                hsa_executable_load_agent_code_object(
                    handle,
                    agent.handle,
                    reader,
                    ptr::null(),
                    ptr::null_mut()
                )
            )?;
            call!(hsa, hsa_executable_freeze(handle, ptr::null()))?;
            Ok(executable)
        }
    }

    fn address(
        &self,
        name: &str,
        suffix: &str,
        attribute: hsa_executable_symbol_info_t,
    ) -> Result<u64> {
        let Agent { hsa, handle: agent } = self.agent;
        let whole = [name, suffix, "\0"].concat();
        let name = CStr::from_bytes_with_nul(whole.as_bytes())
            .map_err(|_| error!(NotFound, "{name:?} holds a NUL"))?;
        let mut symbol = Default::default();
        // SAFETY: the handles are live, and both attributes that reach here are 64-bit.
        unsafe {
            call!(
                hsa,
                hsa_executable_get_symbol_by_name(self.handle, name.as_ptr(), &agent, &mut symbol)
            )?;
            query(|value| {
                call!(
                    hsa,
                    hsa_executable_symbol_get_info(symbol, attribute, value)
                )
            })
        }
    }

    pub fn kernel_object(&self, name: &str) -> Result<u64> {
        let attribute = hsa_executable_symbol_info_t::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT;
        self.address(name, ".kd", attribute)
    }

    pub fn variable_address(&self, name: &str) -> Result<u64> {
        self.address(
            name,
            "",
            hsa_executable_symbol_info_t::HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS,
        )
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { self.agent.hsa.0.hsa_executable_destroy(self.handle) };
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { self.0.hsa.0.hsa_code_object_reader_destroy(self.1) };
    }
}
