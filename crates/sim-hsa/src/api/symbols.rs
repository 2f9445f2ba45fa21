//! The symbols of executables.

use super::arguments::{Answer, Out, Text};
use crate::loader::{Image, Symbol};
use crate::runtime::Runtime;
use crate::status::{Result, Status};
use crate::topology::agent_handle;

/// `hsa_executable_symbol_info_t`.
mod info {
    pub const TYPE: u32 = 0;
    pub const NAME_LENGTH: u32 = 1;
    pub const NAME: u32 = 2;
    pub const MODULE_NAME_LENGTH: u32 = 3;
    pub const MODULE_NAME: u32 = 4;
    pub const LINKAGE: u32 = 5;
    pub const VARIABLE_ALLOCATION: u32 = 6;
    pub const VARIABLE_SIZE: u32 = 9;
    pub const KERNARG_SEGMENT_SIZE: u32 = 11;
    pub const KERNARG_SEGMENT_ALIGNMENT: u32 = 12;
    pub const GROUP_SEGMENT_SIZE: u32 = 13;
    pub const PRIVATE_SEGMENT_SIZE: u32 = 14;
    pub const DYNAMIC_CALLSTACK: u32 = 15;
    pub const IS_DEFINITION: u32 = 17;
    pub const CALL_CONVENTION: u32 = 18;
    pub const AGENT: u32 = 20;
    pub const VARIABLE_ADDRESS: u32 = 21;
    pub const KERNEL_OBJECT: u32 = 22;
}

fn symbol_info(image: &Image, symbol: Symbol<'_>, attribute: u32, value: Answer) -> Result {
    let kernel = || {
        image
            .descriptor(symbol.offset)
            .filter(|_| symbol.is_kernel())
            .ok_or(Status::INVALID_ARGUMENT)
    };
    match attribute {
        info::TYPE => value.set(u32::from(symbol.is_kernel())),
        info::NAME_LENGTH => value.set(symbol.name.len() as u32),
        info::NAME => value.set_bytes(symbol.name),
        info::MODULE_NAME_LENGTH | info::CALL_CONVENTION | info::VARIABLE_ALLOCATION => {
            value.set(0u32)
        }
        info::MODULE_NAME => value.set_bytes(&[]),
        info::LINKAGE => value.set(1u32),
        info::IS_DEFINITION => value.set(true),
        info::AGENT => value.set(agent_handle(image.agent)),
        // The header promises an address only once the executable is frozen.
        info::VARIABLE_ADDRESS | info::KERNEL_OBJECT => value.set(if image.is_frozen() {
            image.address(symbol.offset)
        } else {
            0
        }),
        info::VARIABLE_SIZE if !symbol.is_kernel() => value.set(symbol.size as u32),
        info::KERNARG_SEGMENT_SIZE => value.set(kernel()?.kernarg_size()),
        info::KERNARG_SEGMENT_ALIGNMENT => kernel().and_then(|_| value.set(16u32)),
        info::GROUP_SEGMENT_SIZE => value.set(kernel()?.group_segment_size()),
        info::PRIVATE_SEGMENT_SIZE => value.set(kernel()?.private_segment_size()),
        info::DYNAMIC_CALLSTACK => value.set(kernel()?.uses_dynamic_stack()),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

/// Visits the symbols of one agent, or of all.
fn each_symbol(
    runtime: &Runtime,
    executable: u64,
    agent: Option<u64>,
    visitor: impl Fn(u64) -> Status,
) -> Result {
    for (handle, image) in runtime.loader.images_of(executable)? {
        if agent.is_none_or(|agent| agent == agent_handle(image.agent)) {
            image
                .symbols
                .iter()
                .try_for_each(|symbol| visitor(handle + u64::from(symbol.index)).into_result())?;
        }
    }
    Ok(())
}

fallible!(
    fn hsa_executable_get_symbol_by_name(
        runtime: &Runtime,
        executable: u64,
        name: Text,
        agent: Option<&u64>,
        symbol: Out<u64>,
    ) -> Result {
        let name = name.get()?;
        // Every symbol belongs to an agent, so none is found without one.
        let is_agents = |image: &Image| agent == Some(&agent_handle(image.agent));
        symbol.fill(|| runtime.loader.find_symbol(executable, name, is_agents))
    }

    fn hsa_executable_symbol_get_info(
        runtime: &Runtime,
        symbol: u64,
        attribute: u32,
        value: Answer,
    ) -> Result {
        runtime.loader.with_symbol(symbol, |image, symbol| {
            symbol_info(image, symbol, attribute, value)
        })
    }

    fn hsa_executable_iterate_symbols(
        runtime: &Runtime,
        executable: u64,
        visitor: Option<extern "C" fn(u64, u64, usize) -> Status>,
        data: usize,
    ) -> Result {
        let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
        each_symbol(runtime, executable, None, |symbol| {
            visitor(executable, symbol, data)
        })
    }

    fn hsa_executable_iterate_agent_symbols(
        runtime: &Runtime,
        executable: u64,
        agent: u64,
        visitor: Option<extern "C" fn(u64, u64, u64, usize) -> Status>,
        data: usize,
    ) -> Result {
        let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
        runtime.topology.agent(agent)?;
        each_symbol(runtime, executable, Some(agent), |symbol| {
            visitor(executable, agent, symbol, data)
        })
    }
);
