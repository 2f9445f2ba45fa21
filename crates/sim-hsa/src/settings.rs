//! The settings that only this front end has. `hsa_init` reads them.

use std::ffi::OsString;
use std::num::NonZeroU64;

use sim_gpu::config::{number, rocr_switch, setting};

pub struct Settings {
    /// `ROCR_VISIBLE_DEVICES`.
    pub visible: Option<String>,
    /// `HSA_ENABLE_SDMA`. Without them there are no rectangular copies.
    pub copy_engines: bool,
    pub fail_call: Option<NonZeroU64>,
    variables: Vec<(OsString, OsString)>,
}

/// All that either this front end or the simulated GPU reads.
fn variables() -> Vec<(OsString, OsString)> {
    const PREFIXES: [&[u8]; 3] = [b"HSA_", b"ROCR_", b"OMPRTL_SIM_"];
    let is_read = |name: &OsString| {
        PREFIXES
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix))
    };
    std::env::vars_os()
        .filter(|(name, _)| is_read(name))
        .collect()
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        Ok(Self {
            visible: std::env::var("ROCR_VISIBLE_DEVICES").ok(),
            copy_engines: rocr_switch("HSA_ENABLE_SDMA")?.unwrap_or(true),
            fail_call: setting("OMPRTL_SIM_FAIL_CALL", "a number from 1", number)?,
            variables: variables(),
        })
    }

    /// Whether the environment still says the same.
    pub fn are_current(&self) -> bool {
        self.variables == variables()
    }
}
