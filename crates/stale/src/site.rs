//! Places in the program's source.

use std::fmt;
use std::sync::Arc;

use omprtl_amdgpu::source::Location;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub file: String,
    pub number: u32,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        write!(f, "{name}:{}", self.number)
    }
}

/// Where a construct or routine stands. It outlives the library that it is in.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(Option<Arc<Line>>);

impl Site {
    pub fn new(location: Location) -> Self {
        let line = location.path_and_line();
        Self(line.map(|(file, number)| Arc::new(Line { file, number })))
    }

    pub fn line(&self) -> Option<&Line> {
        self.0.as_deref()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Some(line) => line.fmt(f),
            None => f.write_str("an unknown line"),
        }
    }
}
