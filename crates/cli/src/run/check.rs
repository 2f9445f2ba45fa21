//! The options that go with `--check`, and its reports as SARIF.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::environment;
use crate::output::writable_path;

#[derive(clap::Args)]
#[group(id = "check-options")]
pub struct Options {
    /// With --check, go on after a report, and list each distinct one once
    #[arg(long, requires = "check")]
    keep_going: bool,
    /// With --check, also report the first NaN or infinity that a kernel makes (slow)
    #[arg(long, requires = "check")]
    nan: bool,
    /// With --check, write the reports to FILE as SARIF
    #[arg(long, requires = "check", value_name = "FILE")]
    sarif: Option<PathBuf>,
}

/// Collects the reports of a command's processes.
pub struct Sarif {
    lines: NamedTempFile,
    path: PathBuf,
}

/// A line of `OMPRTL_CHECK_REPORTS`.
#[derive(Deserialize)]
struct Report {
    rule: String,
    level: String,
    title: String,
    text: String,
    locations: Vec<Location>,
}

#[derive(Deserialize)]
struct Location {
    file: PathBuf,
    line: u32,
    message: String,
}

impl Options {
    /// Sets the variables for the command.
    pub fn start(&self) -> Result<Option<Sarif>> {
        for (is_given, name) in [
            (self.keep_going, "OMPRTL_CHECK_KEEP_GOING"),
            (self.nan, "OMPRTL_SIM_CHECK_NAN"),
        ] {
            if is_given {
                environment::set(name, "1");
            }
        }
        let Some(path) = &self.sarif else {
            return Ok(None);
        };
        let path = writable_path(path, "reports")?;
        let lines = NamedTempFile::new().context("cannot make a temporary file for the reports")?;
        environment::set("OMPRTL_CHECK_REPORTS", lines.path());
        Ok(Some(Sarif { lines, path }))
    }
}

impl Sarif {
    /// Writes the file, which after a clean run has no results.
    pub fn finish(self) -> Result<()> {
        let lines = fs::read(self.lines.path())?;
        let reports = serde_json::Deserializer::from_slice(&lines)
            .into_iter()
            .collect::<Result<Vec<Report>, _>>();
        let log = log(
            &reports.context("a process left half a report")?,
            &std::env::current_dir()?,
        );
        fs::write(&self.path, format!("{log:#}\n"))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Files under `root` are named from there, as CI services expect of a checkout.
fn location(place: &Location, root: &Path) -> Value {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'_')
        .remove(b'-');
    let path = place.file.strip_prefix(root).unwrap_or(&place.file);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let uri = format!(
        "{scheme}{}",
        percent_encode(path.as_os_str().as_bytes(), ESCAPED)
    );
    json!({
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line.max(1)}},
        "message": {"text": place.message},
    })
}

fn log(reports: &[Report], root: &Path) -> Value {
    let titles: BTreeMap<_, _> = reports
        .iter()
        .map(|report| (&report.rule, &report.title))
        .collect();
    let rules = titles
        .iter()
        .map(|(rule, title)| json!({"id": rule, "shortDescription": {"text": title}}));
    let result = |report: &Report| {
        let places: Vec<_> = report
            .locations
            .iter()
            .map(|place| location(place, root))
            .collect();
        let (blamed, related) = places.split_at(places.len().min(1));
        json!({"ruleId": report.rule, "level": report.level, "message": {"text": report.text}, "locations": blamed, "relatedLocations": related})
    };
    let driver = json!({"name": "omprtl", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)});
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": Vec::from_iter(reports.iter().map(result))}]})
}
