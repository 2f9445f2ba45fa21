//! Source lines of machine code, from DWARF.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

/// An image's debug sections, by name. They are parsed only for a report.
pub struct Source(BTreeMap<Vec<u8>, Vec<u8>>);

struct Line {
    function: Option<String>,
    file: String,
    number: u32,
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
        let lines = self.lines(offset).unwrap_or_default();
        if lines.is_empty() {
            let reason = if self.0.contains_key(b".debug_line".as_slice()) {
                "in code built without -g, such as the device runtime"
            } else {
                "which needs -g to give the file and line"
            };
            return format!("offset {offset:#x} of the image, {reason}");
        }
        let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
        lines.join("\ninlined at ")
    }

    /// The line at this offset in the image, then the lines into which that was inlined.
    fn lines(&self, offset: u64) -> gimli::Result<Vec<Line>> {
        let dwarf = Dwarf::load(|id| {
            let section = self.0.get(id.name().as_bytes());
            gimli::Result::Ok(EndianSlice::new(
                section.map_or(&[], Vec::as_slice),
                gimli::LittleEndian,
            ))
        })?;
        let context = Context::from_dwarf(dwarf)?;
        let mut frames = context.find_frames(offset).skip_all_loads()?;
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
                    .and_then(|name| Some(name.demangle().ok()?.into_owned())),
                file: location.file.unwrap_or("?").to_owned(),
                number: location.line.unwrap_or(0),
            });
        }
        Ok(lines)
    }
}

impl Line {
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
