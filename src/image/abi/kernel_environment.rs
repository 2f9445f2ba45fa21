//! What the compiler records beside each kernel, and what the kernel expects at its launch.

use crate::image::CodeObject;
use crate::{Result, error, kernel_name};

/// Up to clang 22, whose structure has the reduction buffer's length at offset 24.
const LONG_ENVIRONMENT_SIZE: usize = 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExecutionMode {
    /// One thread runs the region, and wakes the others for each `parallel`.
    Generic,
    Spmd,
    /// Written as generic, and turned into SPMD by the optimiser.
    GenericSpmd,
    /// SPMD in which each thread runs one iteration, so the grid must cover the whole loop.
    NoLoop,
    /// No OpenMP runtime on the device: the clauses are the grid.
    #[default]
    Bare,
}

impl ExecutionMode {
    /// As in LLVM's launch info, which calls a bare kernel SPMD.
    pub fn name(self) -> &'static str {
        match self {
            Self::Generic => "Generic",
            Self::Spmd | Self::Bare => "SPMD",
            Self::GenericSpmd => "Generic-SPMD",
            Self::NoLoop => "SPMD-No-Loop",
        }
    }

    /// `is_amds` says whether one of AMD's own compilers made the kernel. Their extra modes have
    /// rules for the grid that only their runtime knows.
    fn decode(code: Option<u8>, is_amds: bool, kernel: &str) -> Result<Self> {
        let amds_mode = match code {
            Some(1) => return Ok(Self::Generic),
            Some(2) => return Ok(Self::Spmd),
            Some(3) => return Ok(Self::GenericSpmd),
            Some(6) if !is_amds => return Ok(Self::NoLoop),
            Some(4 | 6) => "no-loop",
            Some(5 | 7) => "big-jump-loop",
            Some(8) => "cross-team reduction",
            _ => {
                return Err(error!(
                    InvalidImage,
                    "kernel {} has an unknown execution mode, {}",
                    kernel_name::readable(kernel),
                    code.map_or_else(|| "none".to_owned(), |code| code.to_string())
                ));
            }
        };
        Err(error!(
            Incompatible,
            "kernel {} is a {amds_mode} kernel of AMD's own compilers, which only their runtime can launch. \
             Run the program on that runtime, or build it with upstream clang or flang",
            kernel_name::readable(kernel)
        ))
    }
}

/// Where a kernel takes the pointer to its launch environment, which also decides the layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LaunchEnvironment {
    /// Before clang 18, and in bare kernels.
    #[default]
    Unused,
    First,
    Last,
}

impl LaunchEnvironment {
    /// The pointer that a kernel gets if it has no use for one.
    pub const NONE: u64 = u64::MAX;

    /// The structure, with its counters at 0.
    pub fn contents(self, reduction_buffer: u64, dynamic_lds_bytes: u32) -> [u64; 4] {
        match self {
            Self::Unused | Self::First => [0, reduction_buffer, 0, 0],
            Self::Last => [reduction_buffer, 0, u64::from(dynamic_lds_bytes) << 32, 0],
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct KernelEnvironment {
    pub mode: ExecutionMode,
    pub launch_environment: LaunchEnvironment,
    pub min_threads: Option<u32>,
    pub max_threads: Option<u32>,
    /// What one team contributes to a reduction across teams.
    reduction_bytes: u32,
    /// How many teams the reduction buffer holds. `None` is all of them.
    reduction_slots: Option<u32>,
}

impl KernelEnvironment {
    pub fn read<B: AsRef<[u8]>>(image: &CodeObject<B>, kernel: &str) -> Result<Self> {
        let symbol = image.symbols_after(kernel.as_bytes());
        let is_amds = symbol("_wg_size").is_some();
        let mode = |code: Option<&u8>| ExecutionMode::decode(code.copied(), is_amds, kernel);
        // AMD's compilers state their extra modes only here, so it is checked even if unused.
        let older_mode = symbol("_exec_mode")
            .and_then(|symbol| symbol.bytes)
            .map(|bytes| mode(bytes.first()));
        let Some(bytes) = symbol("_kernel_environment").and_then(|symbol| symbol.bytes) else {
            return Ok(Self {
                mode: older_mode.transpose()?.unwrap_or_default(),
                ..Self::default()
            });
        };
        if is_amds {
            older_mode.transpose()?;
        }
        // A field is unset when it is 0 or negative.
        let field = |offset: usize| {
            let value = i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?);
            u32::try_from(value).ok().filter(|&value| value > 0)
        };
        let (launch_environment, reduction_slots) = match bytes.len() {
            40 => (LaunchEnvironment::Last, None),
            LONG_ENVIRONMENT_SIZE.. => (LaunchEnvironment::First, field(24).or(Some(0))),
            _ => (LaunchEnvironment::First, Some(0)),
        };
        Ok(Self {
            mode: mode(bytes.get(2))?,
            launch_environment,
            min_threads: field(4),
            max_threads: field(8),
            reduction_bytes: field(20).unwrap_or(0),
            reduction_slots,
        })
    }

    #[inline]
    pub fn reduction_buffer_bytes(&self, teams: u32) -> usize {
        self.reduction_bytes as usize * self.reduction_slots.unwrap_or(teams) as usize
    }
}
