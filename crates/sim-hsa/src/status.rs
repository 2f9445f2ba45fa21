//! `hsa_status_t`.

use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

pub type Result<T = ()> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*

            pub fn text(self) -> Option<&'static CStr> {
                match self {
                    $(Self::$name => Some($text),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, c"HSA_STATUS_SUCCESS: The call succeeded.";
    INFO_BREAK = 1, c"HSA_STATUS_INFO_BREAK: A callback ended the iteration.";
    APERTURE_VIOLATION = 41, c"HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: A kernel went outside its address space.";
    INVALID_MEMORY_POOL = 40, c"HSA_STATUS_ERROR_INVALID_MEMORY_POOL: No such memory pool.";
    ILLEGAL_INSTRUCTION = 42, c"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: A kernel reached an instruction that the agent lacks.";
    MEMORY_FAULT = 43, c"HSA_STATUS_ERROR_MEMORY_FAULT: A kernel used an inaccessible address.";
    ERROR = 0x1000, c"HSA_STATUS_ERROR: The call failed.";
    INVALID_ARGUMENT = 0x1001, c"HSA_STATUS_ERROR_INVALID_ARGUMENT: An argument breaks the function's rules.";
    INVALID_QUEUE_CREATION = 0x1002, c"HSA_STATUS_ERROR_INVALID_QUEUE_CREATION: The agent has no such kind of queue.";
    INVALID_ALLOCATION = 0x1003, c"HSA_STATUS_ERROR_INVALID_ALLOCATION: The allocation is impossible or does not exist.";
    INVALID_AGENT = 0x1004, c"HSA_STATUS_ERROR_INVALID_AGENT: No such agent.";
    INVALID_REGION = 0x1005, c"HSA_STATUS_ERROR_INVALID_REGION: No such memory region.";
    INVALID_SIGNAL = 0x1006, c"HSA_STATUS_ERROR_INVALID_SIGNAL: No such signal.";
    INVALID_QUEUE = 0x1007, c"HSA_STATUS_ERROR_INVALID_QUEUE: No such queue.";
    OUT_OF_RESOURCES = 0x1008, c"HSA_STATUS_ERROR_OUT_OF_RESOURCES: Memory or another resource ran out.";
    INVALID_PACKET_FORMAT = 0x1009, c"HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: An AQL packet is malformed.";
    RESOURCE_FREE = 0x100A, c"HSA_STATUS_ERROR_RESOURCE_FREE: The resource could not be released.";
    NOT_INITIALIZED = 0x100B, c"HSA_STATUS_ERROR_NOT_INITIALIZED: hsa_init has not been called.";
    REFCOUNT_OVERFLOW = 0x100C, c"HSA_STATUS_ERROR_REFCOUNT_OVERFLOW: The object has too many references.";
    INCOMPATIBLE_ARGUMENTS = 0x100D, c"HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: The arguments do not fit each other.";
    INVALID_INDEX = 0x100E, c"HSA_STATUS_ERROR_INVALID_INDEX: No such index.";
    INVALID_ISA = 0x100F, c"HSA_STATUS_ERROR_INVALID_ISA: No such instruction set.";
    INVALID_CODE_OBJECT = 0x1010, c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT: The code object is malformed or unknown.";
    INVALID_EXECUTABLE = 0x1011, c"HSA_STATUS_ERROR_INVALID_EXECUTABLE: No such executable.";
    FROZEN_EXECUTABLE = 0x1012, c"HSA_STATUS_ERROR_FROZEN_EXECUTABLE: The executable is already frozen.";
    INVALID_SYMBOL_NAME = 0x1013, c"HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: No symbol has this name.";
    VARIABLE_ALREADY_DEFINED = 0x1014, c"HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED: The variable is defined twice.";
    VARIABLE_UNDEFINED = 0x1015, c"HSA_STATUS_ERROR_VARIABLE_UNDEFINED: The code object uses an undefined symbol.";
    EXCEPTION = 0x1016, c"HSA_STATUS_ERROR_EXCEPTION: A kernel raised a hardware exception.";
    INVALID_ISA_NAME = 0x1017, c"HSA_STATUS_ERROR_INVALID_ISA_NAME: No instruction set has this name.";
    INVALID_CODE_SYMBOL = 0x1018, c"HSA_STATUS_ERROR_INVALID_CODE_SYMBOL: No such code object symbol.";
    INVALID_EXECUTABLE_SYMBOL = 0x1019, c"HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL: No such executable symbol.";
    INVALID_FILE = 0x1020, c"HSA_STATUS_ERROR_INVALID_FILE: The file cannot be read.";
    INVALID_CODE_OBJECT_READER = 0x1021, c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER: No such code object reader.";
    INVALID_RUNTIME_STATE = 0x1025, c"HSA_STATUS_ERROR_INVALID_RUNTIME_STATE: The runtime cannot do this now.";
    FATAL = 0x1026, c"HSA_STATUS_ERROR_FATAL: The queue cannot go on.";
}

impl Status {
    pub fn of(result: Result) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }

    pub fn into_result(self) -> Result {
        require(self == Self::SUCCESS, self)
    }
}

pub fn require(condition: bool, otherwise: Status) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}
