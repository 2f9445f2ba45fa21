//! The settings that only this front end has. The first `hsa_init` reads them.

use std::num::NonZeroU64;

use sim_gpu::config::{number, rocr_switch, setting};

pub struct Settings {
    /// `ROCR_VISIBLE_DEVICES`.
    pub visible: Option<String>,
    /// `HSA_ENABLE_SDMA`. Without them there are no rectangular copies.
    pub copy_engines: bool,
    pub fail_call: Option<NonZeroU64>,
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        Ok(Self {
            visible: std::env::var("ROCR_VISIBLE_DEVICES").ok(),
            copy_engines: rocr_switch("HSA_ENABLE_SDMA")?.unwrap_or(true),
            fail_call: setting("OMPRTL_SIM_FAIL_CALL", "a number from 1", number)?,
        })
    }
}
