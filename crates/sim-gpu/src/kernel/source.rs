//! Source lines of machine code, from DWARF.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use super::statement::Statement;

/// An image's debug sections, by name. They are parsed only for a report.
pub struct Source(BTreeMap<Vec<u8>, Vec<u8>>);

/// A loaded code object.
#[derive(Clone)]
pub struct Image {
    pub source: Arc<Source>,
    pub addresses: Range<u64>,
}

type Debug<'a> = Context<EndianSlice<'a, gimli::LittleEndian>>;

struct Line {
    function: Option<String>,
    file: String,
    number: u32,
    column: u32,
}

impl Source {
    /// `file` is a code object. It has no source if it is malformed.
    pub fn keep(file: &[u8]) -> Self {
        let sections = FileHeader64::<LE>::parse(file).and_then(|header| header.sections(LE, file));
        let sections = sections.unwrap_or_default();
        let debug_sections = sections.iter().filter_map(|section| {
            let name = sections
                .section_name(LE, section)
                .ok()
                .filter(|name| name.starts_with(b".debug_"))?;
            Some((name.into(), section.data(LE, file).ok()?.into()))
        });
        Self(debug_sections.collect())
    }

    /// Says where the instruction at `pc` came from, in an image that is loaded at `image`.
    pub fn describe(&self, image: Range<u64>, pc: u64) -> String {
        if !image.contains(&pc) {
            return "unknown, as the thread has left the image".to_owned();
        }
        let offset = pc - image.start;
        let lines = self.parse().and_then(|debug| Self::lines(&debug, offset));
        let lines = lines.unwrap_or_default();
        if lines.is_empty() {
            let reason = if self.0.contains_key(b".debug_line".as_slice()) {
                "in code built without -g, such as the device runtime"
            } else {
                "which needs -g to give the file and line"
            };
            return format!("offset {offset:#x} of the image, {reason}");
        }
        // The user's own line comes first, then its callers, and last the library code that it called.
        let (inner, own) = lines.split_at(lines.iter().position(Line::is_the_users).unwrap_or(0));
        let own: Vec<_> = own.iter().map(ToString::to_string).collect();
        let called = inner
            .first()
            .filter(|line| line.number != 0)
            .map(|line| format!("\nwhich called {line}"));
        own.join("\ninlined at ") + &called.unwrap_or_default()
    }

    /// For each offset in the image, the innermost file and line that are the user's own.
    pub fn blame(&self, offsets: &[u64]) -> Vec<Option<(String, u32)>> {
        let debug = self.parse().ok();
        let blame = |&offset: &u64| {
            let lines = Self::lines(debug.as_ref()?, offset).ok()?;
            let line = lines.into_iter().find(Line::is_the_users)?;
            Some((line.file, line.number))
        };
        offsets.iter().map(blame).collect()
    }

    fn parse(&self) -> gimli::Result<Debug<'_>> {
        let dwarf = Dwarf::load(|id| {
            let section = self.0.get(id.name().as_bytes());
            gimli::Result::Ok(EndianSlice::new(
                section.map_or(&[], Vec::as_slice),
                gimli::LittleEndian,
            ))
        })?;
        Context::from_dwarf(dwarf)
    }

    /// The line at this offset in the image, then the lines into which that was inlined.
    fn lines(debug: &Debug, offset: u64) -> gimli::Result<Vec<Line>> {
        let mut frames = debug.find_frames(offset).skip_all_loads()?;
        let mut lines: Vec<Line> = Vec::new();
        // Past an outlined region come only clang's wrappers, all at the line of the directive.
        while let Some(frame) = frames
            .next()?
            .filter(|_| !lines.last().is_some_and(Line::is_in_outlined_region))
        {
            let Some(location) = frame.location else {
                continue;
            };
            lines.push(Line {
                function: frame
                    .function
                    .and_then(|name| Some(kernel_name::demangle(&name.raw_name().ok()?))),
                file: location.file.unwrap_or("?").to_owned(),
                number: location.line.unwrap_or(0),
                column: location.column.unwrap_or(0),
            });
        }
        Ok(lines)
    }
}

impl Image {
    /// The user's file and line, if there is one for this address.
    pub fn blame(&self, pc: u64) -> Option<(String, u32)> {
        let offset = self
            .addresses
            .contains(&pc)
            .then(|| pc - self.addresses.start)?;
        self.source.blame(&[offset]).pop()?
    }

    pub fn statement_at(&self, pc: u64) -> Statement {
        let offset = pc.wrapping_sub(self.addresses.start);
        let lines = self
            .source
            .parse()
            .and_then(|debug| Source::lines(&debug, offset))
            .unwrap_or_default();
        let Some(own) = lines.iter().position(Line::is_the_users) else {
            let has_lines = self.source.0.contains_key(b".debug_line".as_slice());
            return if has_lines {
                Statement::Runtime
            } else {
                Statement::Unknown
            };
        };
        let functions = lines[..=own]
            .iter()
            .filter(|line| !line.is_in_outlined_region())
            .flat_map(|line| &line.function);
        let Line {
            file,
            number,
            column,
            ..
        } = &lines[own];
        // The lines of a file that was edited after the build may have moved.
        let changed = |path: &str| {
            std::fs::metadata(path)
                .and_then(|file| file.modified())
                .ok()
        };
        if changed(file) > changed("/proc/self/exe") {
            return Statement::Unknown;
        }
        std::fs::read(file).map_or(Statement::Unknown, |text| {
            Statement::at(
                &String::from_utf8_lossy(&text),
                *number as usize,
                *column as usize,
                functions,
            )
        })
    }
}

impl Line {
    /// Whether it is in neither the device runtime nor a header of the compiler or the system.
    fn is_the_users(&self) -> bool {
        const OTHERS: [&str; 8] = [
            "/usr/include/",
            "/include/c++/",
            "/include/hip/",
            "/lib/clang/",
            "/share/omprtl/",
            "/DeviceRTL/",
            "/libgomp/",
            "/newlib/",
        ];
        self.number != 0 && !OTHERS.iter().any(|part| self.file.contains(part))
    }

    fn is_in_outlined_region(&self) -> bool {
        self.function
            .as_ref()
            .is_some_and(|name| name.starts_with("__omp_"))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        // Line 0 marks code that the compiler made or merged.
        if self.number != 0 {
            write!(f, ":{}", self.number)?;
        }
        // The names that clang gives to outlined regions tell the reader nothing.
        match self
            .function
            .as_ref()
            .filter(|_| !self.is_in_outlined_region())
        {
            Some(name) => write!(f, " in {name}"),
            None => Ok(()),
        }
    }
}
