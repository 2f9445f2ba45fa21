//! Tells from the source what machine code cannot: an atomic load or store may look just like a plain
//! one, and the device runtime's code bears the line into which it was inlined.

/// A directive and a statement that spans some lines. Comments do not count.
const LINES_BACK: usize = 4;
/// How the constructs and calls begin that the device runtime serves.
const SERVED: [&str; 9] = [
    "for ", "for(", "do ", "omp_", "ompx_", "malloc", "free", "printf", "assert",
];

/// What made an access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    /// There is no debug information, the file cannot be read, or the place is a macro.
    Unknown,
    /// The device runtime, or the compiler on behalf of a directive.
    Runtime,
    Atomic,
    Plain,
}

fn is_directive(line: &str) -> bool {
    ["#", "!$", "_Pragma"]
        .iter()
        .any(|start| line.starts_with(start))
}

/// Blanks out comments, so that lines and columns keep their numbers.
fn without_comments(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let comment = match () {
            () if rest.starts_with("/*") => rest.find("*/").map(|end| end + 2),
            () if rest.starts_with("//") || rest.starts_with("! ") => rest.find('\n'),
            () => Some(0),
        };
        let length = comment.unwrap_or(rest.len());
        if length == 0 {
            code.push(first);
        }
        code.extend(
            rest[..length]
                .bytes()
                .map(|byte| if byte == b'\n' { '\n' } else { ' ' }),
        );
        rest = &rest[length.max(first.len_utf8())..];
    }
    code
}

fn mentions_atomic(text: &str) -> bool {
    text.to_lowercase().contains("atomic")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// A macro may hide anything, directives included. By custom, its name is in capitals.
fn starts_with_macro(text: &str) -> bool {
    let name = words(text).next().unwrap_or_default();
    name.len() > 2 && name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase)
}

impl Statement {
    /// Both numbers count from 1. `functions` are those that were inlined there, and the one that holds it.
    pub fn at<'a>(
        text: &str,
        line: usize,
        column: usize,
        mut functions: impl Iterator<Item = &'a String>,
    ) -> Self {
        let text = without_comments(text);
        let lines: Vec<_> = text.lines().take(line).collect();
        let Some((own, before)) = lines.split_last().filter(|_| lines.len() == line) else {
            return Self::Unknown;
        };
        // The directive that governs a statement comes after the end of the one before.
        let before = before.iter().rev().map(|line| line.trim());
        let mut governing = before
            .filter(|line| !line.is_empty())
            .take(LINES_BACK)
            .take_while(|line| !line.ends_with([';', '}']));
        let from_column = own.get(column.saturating_sub(1)..).unwrap_or_default();
        if mentions_atomic(own)
            || governing
                .clone()
                .flat_map(words)
                .any(|word| word.eq_ignore_ascii_case("atomic"))
            || functions.any(|name| mentions_atomic(name))
        {
            Self::Atomic
        } else if is_directive(own.trim())
            || SERVED.iter().any(|start| from_column.starts_with(start))
        {
            Self::Runtime
        } else if starts_with_macro(from_column) || governing.next().is_some_and(starts_with_macro)
        {
            Self::Unknown
        } else {
            Self::Plain
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Statement::{self, *};

    #[test]
    fn directives_are_seen_past_comments_and_in_macros() {
        let last = |text: &str| Statement::at(text, text.lines().count(), 1, [].iter());
        let texts = [
            "#pragma omp atomic write\n/* a;\nb\nc\nd\n*/\nx = 1;",
            "omp(atomic write)\nx = 1;",
            "SAFELY\nx = 1;",
            "/* atomic */\nx = 1;",
        ];
        assert_eq!(texts.map(last), [Atomic, Atomic, Unknown, Plain]);
    }

    #[test]
    fn statements_are_told_apart() {
        let text = "#pragma omp parallel for\r\n  for (i = 0; i < n; i++) a[i]++; // not atomic\n\
            #pragma omp atomic write\n// why\n  x =\n 1;\n y = 2;\n !$OMP ATOMIC\n z = 3\n }\n FOR_EACH(i) y = 2;";
        let places = [
            (1, 1),
            (2, 3),
            (2, 31),
            (5, 5),
            (6, 2),
            (7, 4),
            (9, 4),
            (11, 2),
            (99, 1),
        ];
        assert_eq!(
            places.map(|(line, column)| Statement::at(text, line, column, [].iter())),
            [
                Runtime, Runtime, Plain, Atomic, Atomic, Plain, Atomic, Unknown, Unknown
            ]
        );
    }
}
