//! The settings that the host runtime reads for itself.

use std::sync::LazyLock;

use omprtl_amdgpu::settings::{parsed, text};

/// `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Disabled,
    Default,
    Mandatory,
}

pub fn policy() -> Policy {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| {
        let parse = |value: &str| match value {
            "disabled" => Some(Policy::Disabled),
            "default" => Some(Policy::Default),
            "mandatory" => Some(Policy::Mandatory),
            _ => None,
        };
        parsed(
            "OMP_TARGET_OFFLOAD",
            "mandatory, disabled or default",
            parse,
        )
        .unwrap_or(Policy::Default)
    });
    *POLICY
}

/// Turning off the allocation cache, as `omprtl run --check` does, gives each object its own block.
pub fn may_share_blocks() -> bool {
    static MAY: LazyLock<bool> = LazyLock::new(|| {
        text("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD").is_none_or(|size| size != "0")
    });
    *MAY
}
