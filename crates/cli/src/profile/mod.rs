//! `omprtl run --profile`: gathers what the simulator counted in each process, and reports on it.

mod counts;
mod findings;
mod html;
mod kernel;
mod numbers;
mod record;
mod report;
mod text;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use omprtl_amdgpu::events::path_for_this_rank;
use tempfile::TempDir;

use crate::environment;
use crate::output::writable_path;
use record::Record;
use report::Report;

#[derive(Args)]
#[group(id = "profiling")]
pub struct Options {
    /// Count what decides each kernel's speed on a card, and list the slow spots (needs the simulator)
    #[arg(long)]
    profile: bool,
    /// Profile, and write a page with the annotated source and a roofline plot to FILE
    #[arg(long, value_name = "FILE")]
    profile_html: Option<PathBuf>,
    /// Profile, and write every count and finding to FILE
    #[arg(long, value_name = "FILE")]
    profile_json: Option<PathBuf>,
    /// Profile without sampling, which makes long kernels many times slower
    #[arg(long)]
    profile_exact: bool,
}

/// A profile that is being taken.
pub struct Profile {
    records: TempDir,
    html: Option<PathBuf>,
    json: Option<PathBuf>,
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        let writes = self.profile_html.is_some() || self.profile_json.is_some();
        self.profile || self.profile_exact || writes
    }

    /// Has the simulator count in every process that is started from now on, if that is wanted.
    pub fn start(&self) -> Result<Option<Profile>> {
        if !self.is_wanted() {
            return Ok(None);
        }
        let output = |path: &Option<PathBuf>| {
            let checked = path.as_ref().map(|path| writable_path(path, "profile"));
            checked
                .transpose()
                .map(|path| path.as_deref().map(path_for_this_rank))
        };
        let profile = Profile {
            html: output(&self.profile_html)?,
            json: output(&self.profile_json)?,
            records: TempDir::with_prefix("omprtl-profile-")
                .context("cannot make a directory for the profile; set TMPDIR to a writable one")?,
        };
        environment::set("OMPRTL_SIM_PROFILE", path::absolute(&profile.records)?);
        if self.profile_exact {
            environment::set("OMPRTL_SIM_PROFILE_EXACT", "1");
        }
        Ok(Some(profile))
    }
}

impl Profile {
    /// Reports on the `command`, which has ended.
    pub fn finish(self, command: &[OsString]) -> Result<()> {
        let records = Record::read_all(self.records.path()).context("cannot read the profile")?;
        let words = command.iter().map(|word| word.to_string_lossy().into());
        let report = Report::new(words.collect(), records);
        if !report.kernels.is_empty() {
            // There is nowhere left to report a failure of standard error.
            let _ = io::stderr().write_all(report.to_string().as_bytes());
        }
        let write = |path: PathBuf, text: String| {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        let json = self.json.map_or(Ok(()), |path| {
            write(path, serde_json::to_string_pretty(&report)? + "\n")
        });
        let html = self
            .html
            .map_or(Ok(()), |path| write(path, html::page(&report)));
        json.and(html)
    }
}
