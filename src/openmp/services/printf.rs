//! Formats the record of a device `printf`.
//!
//! It holds the format, then a word for each argument. A string is its length, or all ones for
//! null, followed by its bytes, padded to whole words.

use std::ffi::{CString, c_int};

/// The unread part of a record.
struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = match self.word()? {
            u64::MAX => return Some(b"(null)"),
            length => (length as usize).min(self.0.len()),
        };
        let string = &self.0[..length];
        self.0 = self.0.get(length.next_multiple_of(8)..).unwrap_or_default();
        Some(string)
    }
}

/// A record that the host puts together.
pub(super) struct Record(Vec<u8>);

impl Record {
    pub fn new(format: &[u8]) -> Self {
        let mut record = Self(Vec::new());
        record.push_string(Some(format));
        record
    }

    pub fn push_word(&mut self, word: u64) {
        self.0.extend(word.to_le_bytes());
    }

    pub fn push_string(&mut self, string: Option<&[u8]>) {
        self.push_word(string.map_or(u64::MAX, |bytes| bytes.len() as u64));
        self.0.extend(string.unwrap_or_default());
        self.0.resize(self.0.len().next_multiple_of(8), 0);
    }

    /// Appends what `printf` would print. A conversion that is unknown or has no argument stays as text.
    pub fn format(&self, text: &mut Vec<u8>) {
        let record = &mut Unread(&self.0);
        let mut rest = record.string().unwrap_or_default();
        while let Some((plain, specification)) = next_conversion(&mut rest) {
            text.extend(plain);
            if convert(specification, record, text).is_none() {
                text.extend(specification);
            }
        }
        text.extend(rest);
    }
}

/// As [`Record::format`], for a record that the device wrote.
pub(super) fn format(words: &[u64], text: &mut Vec<u8>) {
    Record(words.iter().flat_map(|word| word.to_le_bytes()).collect()).format(text);
}

/// Takes from a format the plain text before its next conversion, and that conversion.
fn next_conversion<'a>(format: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (plain, rest) = format.split_at(format.iter().position(|&byte| byte == b'%')?);
    let is_modifier = |byte: &&u8| b"-+ #'0123456789.*hlLjzt".contains(byte);
    let length = rest[1..].iter().take_while(is_modifier).count() + 2;
    let (specification, after) = rest.split_at(length.min(rest.len()));
    *format = after;
    Some((plain, specification))
}

const INTEGER_CONVERSIONS: &[u8] = b"bBdiouxX";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Argument {
    Int,
    /// Anything else of 8 bytes, which on a GPU includes `long double`.
    Word,
    String,
}

/// What a format consumes.
pub(super) fn arguments(mut format: &[u8]) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some((_, specification)) = next_conversion(&mut format) {
        let Some((conversion, modifiers)) = specification[1..].split_last() else {
            break;
        };
        let stars = modifiers.iter().filter(|&&byte| byte == b'*');
        arguments.extend(stars.map(|_| Argument::Int));
        let is_long = modifiers.iter().any(|byte| b"lLjzt".contains(byte));
        let is_integer = INTEGER_CONVERSIONS.contains(conversion);
        arguments.extend(match conversion {
            b's' => Some(Argument::String),
            _ if *conversion == b'c' || (is_integer && !is_long) => Some(Argument::Int),
            _ if is_integer || b"aAeEfFgGpn".contains(conversion) => Some(Argument::Word),
            _ => None,
        });
    }
    arguments
}

/// Formats one conversion with the C library. Its lengths are rewritten to suit the word passed.
fn convert(specification: &[u8], record: &mut Unread<'_>, text: &mut Vec<u8>) -> Option<()> {
    let (&conversion, modifiers) = specification[1..].split_last()?;
    let (mut rewritten, mut halves, mut is_long) = (vec![b'%'], 0, false);
    for &modifier in modifiers {
        match modifier {
            b'*' => match record.word()? as i32 {
                // A negative precision counts as none.
                ..0 if rewritten.pop_if(|last| *last == b'.').is_some() => {}
                number => rewritten.extend(number.to_string().bytes()),
            },
            b'h' => halves += 1,
            b'l' | b'L' | b'j' | b'z' | b't' => is_long = true,
            _ => rewritten.push(modifier),
        }
    }
    let is_integer = INTEGER_CONVERSIONS.contains(&conversion);
    if is_integer {
        rewritten.extend(if is_long {
            &b"ll"[..]
        } else {
            &b"hh"[..halves.min(2)]
        });
    }
    rewritten.push(conversion);
    let rewritten = CString::new(rewritten).ok()?;
    let pattern = rewritten.as_ptr();
    // SAFETY: each pattern is one conversion without `*`, and gets an argument of its type. An
    // `int` is read from the low half of its register.
    unsafe {
        match conversion {
            b'%' => text.push(b'%'),
            b'n' => drop(record.word()?),
            _ if is_integer || b"cp".contains(&conversion) => {
                let value = record.word()?;
                append(text, |buffer, size| {
                    libc::snprintf(buffer, size, pattern, value)
                })?;
            }
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                let value = f64::from_bits(record.word()?);
                append(text, |buffer, size| {
                    libc::snprintf(buffer, size, pattern, value)
                })?;
            }
            b's' => {
                let value = CString::new(record.string()?).ok()?;
                append(text, |buffer, size| {
                    libc::snprintf(buffer, size, pattern, value.as_ptr())
                })?;
            }
            _ => return None,
        }
    }
    Some(())
}

/// Calls a function like `snprintf` until its output fits.
fn append(text: &mut Vec<u8>, print: impl Fn(*mut libc::c_char, usize) -> c_int) -> Option<()> {
    let (start, mut room) = (text.len(), 64);
    loop {
        text.resize(start + room, 0);
        let length = usize::try_from(print(text[start..].as_mut_ptr().cast(), room)).ok();
        match length {
            Some(length) if length >= room => room = length + 1,
            _ => {
                text.truncate(start + length.unwrap_or(0));
                return length.map(drop);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn string(text: &str) -> Vec<u8> {
        let mut bytes = [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes
    }

    fn word(value: i64) -> Vec<u8> {
        value.to_le_bytes().to_vec()
    }

    fn printed(pattern: &str, arguments: &[Vec<u8>]) -> String {
        let mut text = Vec::new();
        let bytes = [string(pattern), arguments.concat()].concat();
        let words: Vec<_> = bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_le_bytes)
            .collect();
        format(&words, &mut text);
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn formats_like_the_c_library() {
        let arguments = [
            word(0xffff_ffff),
            word(-1),
            word(1 << 40),
            word(0x1ff),
            word(65),
        ];
        assert_eq!(
            printed("%d %u %ld %hhx %c 100%%", &arguments),
            "-1 4294967295 1099511627776 ff A 100%"
        );
        let half = word(0.5f64.to_bits() as i64);
        assert_eq!(
            printed(
                "%*.*f|%.*lf",
                &[word(-6), word(2), half.clone(), word(-1), half]
            ),
            "0.50  |0.500000"
        );
        assert_eq!(
            printed(
                "%5s|%.2s|%s",
                &[string("ab"), string("abcdefghi"), word(-1)]
            ),
            "   ab|ab|(null)"
        );
        assert_eq!(printed("%100d", &[word(7)]).len(), 100);
    }

    #[test]
    fn lists_the_arguments_of_a_format() {
        use Argument::{Int, String, Word};
        assert_eq!(
            arguments(b"%hhd %zu 100%% %*.*s %q %lc %Lf %"),
            [Int, Word, Int, Int, String, Int, Word]
        );
    }

    #[test]
    fn keeps_what_it_cannot_convert() {
        assert_eq!(printed("%q %n%d %d %", &[word(0), word(1)]), "%q 1 %d %");
    }
}
