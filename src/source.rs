//! Variable names and source locations. They stay raw pointers until something prints them.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::fmt;

/// How a compiler says where a construct stands.
#[repr(C)]
pub struct Ident {
    pub reserved: [i32; 4],
    /// `;file;function;line;column;;`
    pub source: *const c_char,
}

/// The address of `;expression;file;line;column;;`, of a bare name, or null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Name(usize);

impl Name {
    pub const NONE: Self = Self(0);

    /// # Safety
    /// `text` is null or a C string that lives for as long as the name is used.
    pub unsafe fn new(text: *const c_char) -> Self {
        Self(text as usize)
    }

    pub fn address(self) -> usize {
        self.0
    }

    fn text<'a>(self) -> Cow<'a, str> {
        if self.0 == 0 {
            return "".into();
        }
        // SAFETY: it is a live C string, as promised to `new` or by the compiler's map list.
        unsafe { CStr::from_ptr(self.0 as *const c_char) }.to_string_lossy()
    }

    /// Whether it is the text that compilers write for an item without a name.
    #[inline]
    pub fn is_placeholder(self) -> bool {
        // SAFETY: both are C strings.
        self.0 != 0
            && !unsafe { libc::strstr(self.0 as *const c_char, c";unknown;".as_ptr()) }.is_null()
    }

    /// A quick test that rules out most names: a section with a step has two colons.
    #[inline]
    pub fn may_have_step(self) -> bool {
        let colon = |text: *const c_char| {
            // SAFETY: the text is a live C string, or the rest of one after a colon.
            Some(unsafe { libc::strchr(text, b':'.into()) }).filter(|found| !found.is_null())
        };
        self.0 != 0
            && colon(self.0 as *const c_char)
                .is_some_and(|first| colon(first.wrapping_add(1)).is_some())
    }

    /// The expression as clang writes it, without allocating. Empty if there is none.
    #[inline]
    pub fn expression(&self) -> &[u8] {
        if self.0 == 0 {
            return &[];
        }
        // SAFETY: it is a live C string, as promised to `new` or by the compiler's map list.
        let text = unsafe { CStr::from_ptr(self.0 as *const c_char) }.to_bytes();
        text.split(|&byte| byte == b';').nth(1).unwrap_or_default()
    }

    /// The expression and where it is declared.
    pub fn parse(self) -> (String, Position) {
        let text = self.text();
        match split(&text) {
            // flang puts the file first.
            Some((file, name, position)) if is_fortran_file(file) => {
                (name.to_owned(), position.in_file(file))
            }
            Some((name, file, position)) => (name.to_owned(), position.in_file(file)),
            None if text.is_empty() => (UNKNOWN.to_owned(), Position::unknown()),
            None => (text.into_owned(), Position::unknown()),
        }
    }

    /// The expression, if the program was built with `-g`.
    #[cold]
    pub fn known(self) -> Option<String> {
        Some(self.parse().0).filter(|name| name != UNKNOWN)
    }

    /// The expression in quotes, or a stand-in that says how to get it.
    pub fn quoted(self) -> String {
        self.known().map_or_else(
            || "a variable (build with -g for its name)".to_owned(),
            |name| format!("'{name}'"),
        )
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parse().0)
    }
}

const UNKNOWN: &str = "unknown";

fn is_fortran_file(field: &str) -> bool {
    const SUFFIXES: [&str; 6] = ["f90", "f95", "f03", "f08", "f18", "for"];
    let suffix = field.rsplit_once('.').map_or("", |(_, suffix)| suffix);
    SUFFIXES
        .iter()
        .any(|known| suffix.eq_ignore_ascii_case(known))
}

/// Splits `;first;second;line;column;;`.
fn split(text: &str) -> Option<(&str, &str, Position)> {
    let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(3, ';');
    let column = fields.next()?.parse().ok()?;
    let line = fields.next()?.parse().ok()?;
    let (first, second) = fields.next()?.split_once(';')?;
    Some((
        first,
        second,
        Position {
            file: String::new(),
            line,
            column,
        },
    ))
}

/// One pair of brackets in an expression. Each part is the source's text, and may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscript<'a> {
    pub start: &'a [u8],
    /// `None` unless it is an array section.
    pub length: Option<&'a [u8]>,
    pub step: Option<&'a [u8]>,
}

/// The subscripts and array sections that an expression ends with, the last one first.
pub fn subscripts(mut expression: &[u8]) -> impl Iterator<Item = Subscript<'_>> {
    std::iter::from_fn(move || {
        let inside = expression.strip_suffix(b"]")?;
        let mut depth = 0i32;
        let open = inside.iter().rposition(|&byte| {
            depth += i32::from(byte == b']') - i32::from(byte == b'[');
            depth < 0
        })?;
        expression = &inside[..open];
        let (start, rest) = split_at_colon(&inside[open + 1..]);
        let (length, step) = rest.map(split_at_colon).unzip();
        Some(Subscript {
            start,
            length,
            step: step.flatten(),
        })
    })
}

/// Splits at the first colon that is not in brackets, nor part of `?:` or of C++'s `::`.
fn split_at_colon(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let (mut depth, mut conditions, mut index) = (0i32, 0, 0);
    while index < text.len() {
        match text[index..] {
            [b'(' | b'[' | b'{', ..] => depth += 1,
            [b')' | b']' | b'}', ..] => depth -= 1,
            [b':', b':', next, ..] if next.is_ascii_alphabetic() || next == b'_' => index += 1,
            [b'?', ..] if depth == 0 => conditions += 1,
            [b':', ..] if depth == 0 && conditions > 0 => conditions -= 1,
            [b':', ..] if depth == 0 => return (&text[..index], Some(&text[index + 1..])),
            _ => {}
        }
        index += 1;
    }
    (text, None)
}

/// Prints as `file:line:column`, without the directory.
pub struct Position {
    file: String,
    line: u32,
    column: u32,
}

impl Position {
    fn unknown() -> Self {
        Self {
            file: UNKNOWN.to_owned(),
            line: 0,
            column: 0,
        }
    }

    fn in_file(self, path: &str) -> Self {
        let file = path.rsplit('/').next().unwrap_or(path).to_owned();
        Self { file, ..self }
    }

    pub fn is_in_fortran(&self) -> bool {
        is_fortran_file(&self.file)
    }

    pub fn is_known(&self) -> bool {
        self.line != 0
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Where a construct stands.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location(Name);

impl Location {
    pub const NONE: Self = Self(Name::NONE);

    /// # Safety
    /// `ident` is null or a compiler's, and its text outlives the location.
    pub unsafe fn new(ident: *const Ident) -> Self {
        // SAFETY: the caller passes null or a compiler's structure, whose text is a C string.
        unsafe {
            ident
                .as_ref()
                .map_or(Self::NONE, |ident| Self(Name::new(ident.source)))
        }
    }

    pub fn from_text(text: &'static CStr) -> Self {
        Self(Name(text.as_ptr() as usize))
    }

    /// Names a construct on a trace's timeline.
    #[cold]
    pub fn label(self, directive: &str) -> String {
        match self.position() {
            position if position.is_known() => format!("{directive} at {position}"),
            _ => directive.to_owned(),
        }
    }

    /// The file as the compiler was given it, and the line, if the program was built with `-g`.
    pub fn path_and_line(self) -> Option<(String, u32)> {
        let text = self.0.text();
        let (path, _, position) = split(&text)?;
        position
            .is_known()
            .then(|| (path.to_owned(), position.line))
    }

    pub fn position(self) -> Position {
        match split(&self.0.text()) {
            Some((file, _, position)) => position.in_file(file),
            None => Position::unknown(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &'static CStr) -> String {
        let (name, position) = Name(text.as_ptr() as usize).parse();
        format!("{name} at {position}")
    }

    #[test]
    fn finds_the_parts_of_sections() {
        let parts = |text: &str| -> Vec<String> {
            let show = |part: Option<&[u8]>| {
                part.map_or("-".into(), |part| {
                    String::from_utf8_lossy(part).into_owned()
                })
            };
            subscripts(text.as_bytes())
                .map(|one| [Some(one.start), one.length, one.step].map(show).join("|"))
                .collect()
        };
        assert_eq!(parts("s[i].m[1:2:2][k]"), ["k|-|-", "1|2|2"]);
        assert_eq!(
            parts("ns::v[at[0:1]:big ? n : ns::m]"),
            ["at[0:1]|big ? n : ns::m|-"]
        );
        assert_eq!(parts("v[::3]"), ["||3"]);
        assert!(parts("v").is_empty() && parts("v]").is_empty());
    }

    #[test]
    fn reads_the_names_of_each_compiler() {
        assert_eq!(parse(c";a[0:n];/src/x.c;3;7;;"), "a[0:n] at x.c:3:7");
        assert_eq!(parse(c";s.f;x.c;3;7;;"), "s.f at x.c:3:7");
        assert_eq!(parse(c";/src/x.F90;grid;4;1;;"), "grid at x.F90:4:1");
        assert_eq!(parse(c"table"), "table at unknown:0:0");
        assert_eq!(parse(c""), "unknown at unknown:0:0");
    }
}
