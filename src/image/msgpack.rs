//! A cursor over MessagePack that borrows its strings and can skip what is not wanted.

use std::ops::Range;

use rmp::{Marker, decode};

use super::{Error, MAX_METADATA_DEPTH};

#[derive(Clone)]
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    /// Where `rest` ends in the image.
    end: usize,
}

impl<'a> Reader<'a> {
    pub fn new(image: &'a [u8], range: Range<usize>) -> Self {
        Self {
            end: range.end,
            rest: &image[range],
        }
    }

    /// The offset in the image of the next value.
    pub fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    #[cold]
    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Metadata {
            offset: self.position(),
            problem: problem.into(),
        }
    }

    #[cold]
    fn ends_early(&self) -> Error {
        self.error("the note ends in the middle of a value")
    }

    #[inline]
    fn read<T, E>(
        &mut self,
        expected: &str,
        read: impl FnOnce(&mut &'a [u8]) -> Result<T, E>,
    ) -> Result<T, Error> {
        let mut rest = self.rest;
        match read(&mut rest) {
            Ok(value) => {
                self.rest = rest;
                Ok(value)
            }
            Err(_) if self.rest.is_empty() => Err(self.ends_early()),
            Err(_) => Err(self.error(format!("expected {expected}"))),
        }
    }

    pub fn map_len(&mut self) -> Result<u32, Error> {
        self.read("a map", decode::read_map_len)
    }

    pub fn array_len(&mut self) -> Result<u32, Error> {
        self.read("an array", decode::read_array_len)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u32, Error> {
        if let [number @ ..=0x7f, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok((*number).into());
        }
        self.large_number()
    }

    #[inline(never)]
    fn large_number(&mut self) -> Result<u32, Error> {
        self.read("an unsigned 32-bit number", decode::read_int)
    }

    pub fn boolean(&mut self) -> Result<bool, Error> {
        self.read("true or false", decode::read_bool)
    }

    /// A string, not checked to be UTF-8.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Error> {
        if let [marker @ 0xa0..=0xbf, rest @ ..] = self.rest
            && let Some((text, rest)) = rest.split_at_checked(usize::from(marker - 0xa0))
        {
            self.rest = rest;
            return Ok(text);
        }
        self.long_bytes()
    }

    #[inline(never)]
    fn long_bytes(&mut self) -> Result<&'a [u8], Error> {
        let len = self.read("a string", decode::read_str_len)?;
        self.take(len as usize)
    }

    pub fn string(&mut self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        self.rest.split_off(..len).ok_or_else(|| self.ends_early())
    }

    fn length(&mut self, width: usize) -> Result<usize, Error> {
        Ok(self
            .take(width)?
            .iter()
            .fold(0, |len, &byte| len << 8 | usize::from(byte)))
    }

    /// Passes over the next value if it is `value`, which is a whole value's bytes or empty.
    pub fn skip_copy_of(&mut self, value: &[u8]) -> bool {
        let rest = self.rest.strip_prefix(value).filter(|_| !value.is_empty());
        rest.map(|rest| self.rest = rest).is_some()
    }

    /// Passes over one value that lies inside `depth` maps and arrays.
    #[inline]
    pub fn skip(&mut self, depth: usize) -> Result<(), Error> {
        match flat_run(self.rest, 1) {
            (len, 1) => self.take(len).map(drop),
            _ => self.skip_values(1, depth),
        }
    }

    fn skip_values(&mut self, mut count: usize, depth: usize) -> Result<(), Error> {
        if depth > MAX_METADATA_DEPTH {
            return Err(Error::TooDeep);
        }
        loop {
            let (len, values) = flat_run(self.rest, count);
            self.take(len)?;
            count -= values;
            if count == 0 {
                return Ok(());
            }
            let marker = Marker::from_u8(self.take(1)?[0]);
            self.skip_body(marker, depth)?;
            count -= 1;
        }
    }

    #[inline]
    fn skip_body(&mut self, marker: Marker, depth: usize) -> Result<(), Error> {
        use Marker::*;
        let (bytes, values) = match marker {
            FixPos(_) | FixNeg(_) | Null | True | False => (0, None),
            FixStr(len) => (len.into(), None),
            U8 | I8 => (1, None),
            U16 | I16 | FixExt1 => (2, None),
            U32 | I32 | F32 => (4, None),
            U64 | I64 | F64 => (8, None),
            Str8 | Bin8 => (self.length(1)?, None),
            Str16 | Bin16 => (self.length(2)?, None),
            Str32 | Bin32 => (self.length(4)?, None),
            FixExt2 => (3, None),
            FixExt4 => (5, None),
            FixExt8 => (9, None),
            FixExt16 => (17, None),
            Ext8 => (self.length(1)? + 1, None),
            Ext16 => (self.length(2)? + 1, None),
            Ext32 => (self.length(4)? + 1, None),
            FixArray(len) => (0, Some(len.into())),
            Array16 => (0, Some(self.length(2)?)),
            Array32 => (0, Some(self.length(4)?)),
            FixMap(len) => (0, Some(2 * usize::from(len))),
            Map16 => (0, Some(2 * self.length(2)?)),
            Map32 => (0, Some(2 * self.length(4)?)),
            Reserved => return Err(self.error("the byte 0xc1 is not MessagePack")),
        };
        match values {
            Some(count) => self.skip_values(count, depth + 1),
            None => self.take(bytes).map(drop),
        }
    }
}

/// The bytes and the number of the short strings, small numbers and booleans, at most `limit`, that `bytes`
/// start with. Nearly all values are such, and the time to open a large image is spent here.
#[inline]
fn flat_run(bytes: &[u8], limit: usize) -> (usize, usize) {
    let mut len = 0;
    for count in 0..limit {
        len += match bytes.get(len) {
            Some(&marker @ 0xa0..=0xbf) => usize::from(marker) - 0x9f,
            Some(..=0x7f | 0xc2 | 0xc3) => 1,
            Some(0xcc) => 2,
            Some(0xcd) => 3,
            Some(0xd9) if len + 1 < bytes.len() => 2 + usize::from(bytes[len + 1]),
            _ => return (len, count),
        };
    }
    (len, limit)
}
