//! Reads flang's HLFIR, which has an operation on each line, and nests them by indentation.

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

/// Splits `%result:2 = name rest`.
pub fn operation(line: &str) -> (&str, &str, &str) {
    let line = line.trim_start();
    let (result, line) = match line.split_once(" = ") {
        Some((result, rest)) if line.starts_with('%') => (value(result), rest),
        _ => ("", line),
    };
    let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
    (result, name, rest)
}

/// The name of the value with which `text` starts.
pub fn value(text: &str) -> &str {
    let end = text.find([' ', '#', ':', '(', ')', ',']);
    &text[..end.unwrap_or(text.len())]
}

/// The lines inside the operation that `lines` start with, and the line that closes it.
pub fn body_of<'a, 'b>(lines: &'a [&'b str]) -> (&'a [&'b str], &'b str) {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let closes = |line: &str| depth(line) <= depth(lines[0]) && line.trim_start().starts_with('}');
    match lines.iter().position(|line| closes(line)) {
        Some(end) if lines[0].ends_with('{') => (&lines[1..end], lines[end]),
        _ => (&[], lines[0]),
    }
}

pub fn location(line: &str) -> Option<Location> {
    let (file, rest) = line.split_once("loc(")?.1.split_once("\":")?;
    Some(Location {
        file: file.rsplit_once('"')?.1.to_owned(),
        line: value(rest).parse().ok()?,
    })
}
