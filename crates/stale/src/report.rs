//! Prints reports, and ends or fails the run.

use std::collections::BTreeSet;
use std::fmt::{Display, Write as _};
use std::io::Write as _;
use std::path::PathBuf;

use omprtl_amdgpu::{events, log, settings};
use serde_json::json;

use crate::call_stack::CallStack;
use crate::simulator;
use crate::site::{Line, Site};

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Error,
    /// It does not fail the run.
    Note,
}

pub struct Report {
    level: Level,
    rule: &'static str,
    title: String,
    body: String,
    /// The first is where the fault shows.
    locations: Vec<(Line, String)>,
}

impl Report {
    pub fn new(level: Level, rule: &'static str, title: impl Into<String>) -> Self {
        Self {
            level,
            rule,
            title: title.into(),
            body: String::new(),
            locations: Vec::new(),
        }
    }

    pub fn row(mut self, label: &str, text: impl Display) -> Self {
        let label = if label.is_empty() {
            String::new()
        } else {
            format!("{label}:")
        };
        let text = text.to_string().replace(char::is_control, " ");
        _ = write!(self.body, "\n  {label:<9} {text}");
        self
    }

    /// A row that ends with where a construct stands.
    pub fn row_at(mut self, label: &str, text: impl Display, site: &Site) -> Self {
        if let Some(line) = site.line() {
            self.locations
                .push((line.clone(), format!("{label} {text}").trim().to_owned()));
        }
        self.row(label, format!("{text} at {site}").trim_start())
    }

    pub fn read_at(mut self, stack: &CallStack) -> Self {
        let lines = stack.lines();
        let Some((first, _)) = lines.first() else {
            return self.row(
                "read",
                format_args!("at {}, which needs -g to give the line", stack.offset()),
            );
        };
        self.locations
            .push((first.clone(), "read on the host".to_owned()));
        for (depth, (line, function)) in lines.iter().enumerate() {
            let (label, preposition) = if depth == 0 {
                ("read", "at")
            } else {
                ("", "from")
            };
            let function = function
                .as_ref()
                .map_or(String::new(), |name| format!(" in {name}"));
            self = self.row(label, format_args!("{preposition} {line}{function}"));
        }
        self
    }
}

pub struct Reporter {
    keeps_going: bool,
    /// Where each report is appended as a line of JSON.
    file: Option<PathBuf>,
    /// By rule and lines.
    printed: BTreeSet<(&'static str, Vec<Line>)>,
}

impl Reporter {
    pub fn from_environment() -> Self {
        Self {
            keeps_going: settings::flag("OMPRTL_CHECK_KEEP_GOING").unwrap_or(false),
            file: std::env::var_os("OMPRTL_CHECK_REPORTS")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from),
            printed: BTreeSet::new(),
        }
    }

    /// For an error after which the program would crash.
    pub fn submit_last(&mut self, report: Report) {
        self.keeps_going = false;
        self.submit(report);
    }

    /// Does not return from an error, unless the run is to go on.
    pub fn submit(&mut self, report: Report) {
        let lines: Vec<_> = report
            .locations
            .iter()
            .map(|(line, _)| line.clone())
            .collect();
        if !self.printed.insert((report.rule, lines.clone())) && !lines.is_empty() {
            return;
        }
        let stops = report.level == Level::Error && !self.keeps_going;
        if stops {
            // SAFETY: a null stream means all of them. What the program printed so far is kept.
            unsafe { libc::fflush(std::ptr::null_mut()) };
        }
        let level = match report.level {
            Level::Error => "error",
            Level::Note => "note",
        };
        let text = format!("omprtl: {level}: {}{}", report.title, report.body);
        log::print_line(&text);
        if let Some(path) = &self.file {
            let locations = (report.locations.iter())
                .map(|(line, message)| json!({"file": line.file, "line": line.number, "message": message}));
            let record = json!({
                "rule": report.rule,
                "level": level,
                "title": report.title,
                "text": text,
                "locations": locations.collect::<Vec<_>>(),
            });
            let file = std::fs::File::options()
                .append(true)
                .create(true)
                .open(path);
            if let Err(error) =
                file.and_then(|mut file| file.write_all(format!("{record}\n").as_bytes()))
            {
                log::warn(format_args!(
                    "cannot add the report to {}: {error}",
                    path.display()
                ));
            }
        }
        if report.level == Level::Error {
            simulator::count_error();
        }
        if stops {
            events::finish();
            // SAFETY: it ends the process, without exit handlers that could meet the same bytes.
            unsafe { libc::_exit(1) };
        }
    }
}
