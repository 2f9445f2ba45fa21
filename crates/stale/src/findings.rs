//! What each report says.

use std::collections::BTreeMap;

use omprtl_amdgpu::events::Direction;
use omprtl_amdgpu::source::subscripts;

use crate::call_stack::CallStack;
use crate::history::Cause;
use crate::ledger::Mapping;
use crate::report::{Level, Report};
use crate::site::Site;

const MOST_LEAKS: usize = 20;

impl Mapping {
    fn quoted(&self) -> String {
        (self.name.as_ref()).map_or_else(
            || "a variable (build with -g for its name)".to_owned(),
            |name| format!("'{name}'"),
        )
    }

    /// As a clause would list it.
    fn item(&self) -> &str {
        self.name.as_deref().unwrap_or("...")
    }

    /// The index at an offset, if the name is a section of one dimension with literal bounds.
    fn element(&self, offset: usize) -> Option<usize> {
        let literal = |text: &[u8]| str::from_utf8(text).ok()?.trim().parse::<usize>().ok();
        let mut written = subscripts(self.name.as_ref()?.as_bytes());
        let (last, None) = (written.next()?, written.next()) else {
            return None;
        };
        let start = if last.start.is_empty() {
            0
        } else {
            literal(last.start)?
        };
        let size = self
            .history
            .host
            .len()
            .checked_div(literal(last.length?)?)?;
        Some(start + offset.checked_div(size)?)
    }

    /// Which part of the variable a host address is.
    fn place(&self, address: usize) -> String {
        let (offset, size) = (address - self.history.host.start, self.history.host.len());
        let element = self
            .element(offset)
            .map_or(String::new(), |index| format!("element {index} of "));
        format!(
            "{element}{}, at offset {offset} of {size} bytes",
            self.quoted()
        )
    }

    /// For the simulator's reports.
    pub fn describe(&self, address: usize, is_stale: bool) -> String {
        let mut text = match &self.mapped {
            Some(site) => format!("{}, mapped at {site}", self.place(address)),
            None => format!("{}, a 'declare target' variable", self.place(address)),
        };
        if is_stale {
            let sites = self.history.sites(address);
            let (copied, site) = match sites.was_downloaded_last {
                true => ("copied back", &sites.download),
                false => ("sent", &sites.upload),
            };
            let site = site.clone().unwrap_or_default();
            text += &format!(
                "\nThe host has changed it since it was {copied} at {site}. Add 'target update to({})' after that change.",
                self.item()
            );
        }
        text
    }

    fn with_lifetime(&self, mut report: Report) -> Report {
        if let Some(site) = &self.mapped {
            report = report.row_at("mapped", "", site);
        }
        match &self.unmapped {
            Some(site) if self.mapped.as_ref() != Some(site) => report.row_at("unmapped", "", site),
            _ => report,
        }
    }

    pub fn stale_read(&self, address: usize, cause: Cause, stack: &CallStack) -> Report {
        let (rule, title) = match cause {
            Cause::NotSentBack => (
                "stale-host-data",
                "the host reads data that the device has changed and not sent back",
            ),
            Cause::NeverWritten => (
                "never-written-copied-back",
                "the host reads data that was overwritten with bytes that the device never wrote",
            ),
            Cause::Undone => (
                "copy-overwrites-host-data",
                "the host reads data whose newer value a copy has overwritten",
            ),
        };
        let report = Report::new(Level::Error, rule, title)
            .row("variable", self.place(address))
            .read_at(stack);
        let (sites, item) = (self.history.sites(address), self.item());
        let [kernel, upload, download] = [&sites.kernel, &sites.upload, &sites.download]
            .map(|site| site.clone().unwrap_or_default());
        let (report, remedy) = match cause {
            Cause::NotSentBack => (
                report.row_at(
                    "changed",
                    format_args!("on device {} by the kernel", self.device_number),
                    &kernel,
                ),
                match self.unmapped {
                    Some(_) => format!(
                        "copy it back where its mapping ends, with map(from: {item}) or map(tofrom: {item})"
                    ),
                    None => format!("add 'target update from({item})' before the read"),
                },
            ),
            Cause::NeverWritten => (
                report.row_at(
                    "copied",
                    format_args!("back from device {}", self.device_number),
                    &download,
                ),
                format!(
                    "send it first, with map(tofrom: {item}), or copy back only the part that is written"
                ),
            ),
            Cause::Undone => {
                let report = report.row_at(
                    "copied",
                    format_args!("back from device {}", self.device_number),
                    &download,
                );
                (
                    if sites.upload.is_some() {
                        report.row_at("sent", "with its older value", &upload)
                    } else {
                        report
                    },
                    format!(
                        "add 'target update to({item})' after the host's change, or do not copy it back"
                    ),
                )
            }
        };
        let report = self.with_lifetime(report).row("remedy", remedy);
        match (cause, &self.unmapped) {
            (Cause::NotSentBack, Some(_)) => report.row(
                "",
                "if the host means to read its original, keep a copy: on the host or an APU, the kernel overwrites it",
            ),
            _ => report,
        }
    }

    pub fn early_read(&self, address: usize, stack: &CallStack, region: &Site) -> Report {
        Report::new(
            Level::Error,
            "read-during-nowait",
            "the host reads data that a 'nowait' region has yet to send back",
        )
        .row("variable", self.place(address))
        .read_at(stack)
        .row_at(
            "changed",
            format_args!("on device {} by the region", self.device_number),
            region,
        )
        .row(
            "remedy",
            "add 'taskwait' before the read, or order the two with 'depend'",
        )
    }

    /// `block` is the length of the block from `malloc` that holds the variable, if that is known.
    pub fn copy_past_the_end(
        &self,
        direction: Direction,
        copy: &Site,
        block: Option<usize>,
    ) -> Report {
        let way = match direction {
            Direction::ToHost => "back from",
            _ => "to",
        };
        let size = self.history.host.len();
        let room = block.map_or(String::new(), |len| {
            format!(", but its block from malloc has {len}")
        });
        let report = Report::new(
            Level::Error,
            "copy-outside-host-memory",
            "a copy runs past the end of the host's array",
        )
        .row(
            "variable",
            format_args!("{}, {size} bytes{room}", self.quoted()),
        )
        .row_at(
            "copied",
            format_args!("{way} device {}", self.device_number),
            copy,
        );
        self.with_lifetime(report).row(
            "remedy",
            "give the section the array's length, in elements, and free the array only after its last copy",
        )
    }

    pub fn overwriting_upload(&self, address: usize, upload: &Site) -> Report {
        let kernel = self
            .history
            .sites(address)
            .kernel
            .clone()
            .unwrap_or_default();
        Report::new(Level::Note, "copy-overwrites-device-data", "a copy overwrites newer data on the device")
            .row("variable", self.place(address))
            .row_at("sent", "with the host's older value", upload)
            .row_at("changed", format_args!("on device {} by the kernel", self.device_number), &kernel)
            .row("remedy", format_args!(
                "unless this is meant, add 'target update from({})' before the host changes it, or send only the part that it changes",
                self.item()
            ))
    }
}

/// The mappings that were never ended, by origin, the largest first.
pub fn leaks<'a>(mappings: impl Iterator<Item = &'a Mapping>) -> Option<Report> {
    let mut origins = BTreeMap::<_, (usize, usize)>::new();
    for mapping in mappings {
        if let Some(site) = &mapping.mapped {
            let (bytes, count) = origins.entry((site, mapping.quoted())).or_default();
            (*bytes, *count) = (*bytes + mapping.history.host.len(), *count + 1);
        }
    }
    let (bytes, count) = origins
        .values()
        .copied()
        .reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    let title = match count {
        1 => format!("a mapping of {bytes} bytes is still live at exit"),
        _ => format!("{count} mappings of {bytes} bytes in all are still live at exit"),
    };
    let mut origins: Vec<_> = origins.into_iter().collect();
    origins.sort_by_key(|(_, (bytes, _))| std::cmp::Reverse(*bytes));
    let mut report = Report::new(Level::Note, "mapping-live-at-exit", title);
    for ((site, name), (bytes, count)) in origins.iter().take(MOST_LEAKS) {
        let times = if *count == 1 {
            String::new()
        } else {
            format!(" in {count} mappings")
        };
        report = report.row_at(
            "mapped",
            format_args!("{name}, {bytes} bytes{times},"),
            site,
        );
    }
    if origins.len() > MOST_LEAKS {
        report = report.row(
            "",
            format_args!("and {} smaller ones", origins.len() - MOST_LEAKS),
        );
    }
    Some(report.row(
        "remedy",
        "end each with 'target exit data', once for each time that it was entered",
    ))
}

pub fn unwatched(reason: &str) -> Report {
    Report::new(
        Level::Note,
        "host-not-watched",
        format!("the host's reads of stale data are not checked, since {reason}"),
    )
}
