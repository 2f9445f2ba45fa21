//! Terminal output: colour only on a terminal, and a closed pipe is no error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, ensure};
use clap::builder::styling::{AnsiColor, Style};

/// Styles for standard output, all plain unless it shows colour.
#[derive(Clone, Copy, Default)]
pub struct Palette {
    pub heading: Style,
    pub good: Style,
    pub warning: Style,
    pub bad: Style,
}

impl Palette {
    pub fn for_stdout() -> Self {
        if AutoStream::choice(&io::stdout()) == ColorChoice::Never {
            return Self::default();
        }
        Self {
            heading: Style::new().bold(),
            good: AnsiColor::Green.on_default(),
            warning: AnsiColor::Yellow.on_default(),
            bad: AnsiColor::Red.on_default().bold(),
        }
    }
}

pub type Stdout = BufWriter<io::StdoutLock<'static>>;

pub fn print(write: impl FnOnce(&mut Stdout) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Checks the name of a file that is written later, by when a program may have changed its directory.
pub fn writable_path(path: &Path, content: &str) -> Result<PathBuf> {
    let path = path::absolute(path).with_context(|| format!("the {content} needs a file name"))?;
    ensure!(
        !path.is_dir() && path.parent().is_some_and(Path::is_dir),
        "cannot write the {content} to {}; name a file in a directory that exists",
        path.display()
    );
    Ok(path)
}

/// Writes a message to standard error.
pub fn complain(message: impl Display) {
    let text = joined(message.to_string().lines().map(printable), "\n");
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "omprtl: {text}");
}

/// Escapes control characters, so that a name from a file cannot steer the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Such as "1 kernel" or "2 kernels".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}
