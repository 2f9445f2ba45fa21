//! Spares the metadata reader the argument lists that it has just seen.
//!
//! The list is most of a kernel's record, as it names some twenty hidden arguments. Programs with
//! thousands of kernels have them from a few templates, and so have few different lists.

use std::ops::Range;
use std::sync::Arc;

use super::msgpack::Reader;
use super::{Argument, Error};

const PLACES: usize = 32;

#[derive(Clone, Debug)]
pub(super) struct List {
    pub arguments: Arc<[Argument]>,
    /// The offset past all of them.
    pub end: u64,
}

/// Where a list starts that has the same bytes as another, and may be that other itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Original(u32);

#[derive(Debug, Default)]
struct Seen {
    /// Where it lies in the image. Empty in an unused place.
    range: Range<usize>,
    decoded: Option<List>,
}

/// The latest list of each length, in one image.
#[derive(Debug, Default)]
pub(super) struct ArgumentLists([Seen; PLACES]);

impl ArgumentLists {
    /// Passes over the list that the reader is at, which lies inside `depth` maps and arrays.
    pub fn skip(
        &mut self,
        image: &[u8],
        reader: &mut Reader,
        depth: usize,
    ) -> Result<Original, Error> {
        let (seen, start) = (self.place(reader), reader.position());
        if !reader.skip_copy_of(&image[seen.range.clone()]) {
            reader.skip(depth)?;
            (seen.range, seen.decoded) = (start..reader.position(), None);
        }
        Ok(Original(seen.range.start as u32))
    }

    /// `original` is what [`skip`](Self::skip) gave for this list. It spares reading the list again.
    pub fn decode(
        &mut self,
        image: &[u8],
        reader: &mut Reader,
        original: Option<Original>,
        decode: impl FnOnce(&mut Reader) -> Result<Arc<[Argument]>, Error>,
    ) -> Result<List, Error> {
        let (seen, start) = (self.place(reader), reader.position());
        let original = original.map_or(start, |Original(start)| start as usize);
        if let Some(decoded) = &seen.decoded {
            if seen.range.start == original {
                reader.take(seen.range.len())?;
                return Ok(decoded.clone());
            } else if reader.skip_copy_of(&image[seen.range.clone()]) {
                return Ok(decoded.clone());
            }
        }
        let arguments = decode(reader)?;
        let end = arguments.iter().map(Argument::end).max().unwrap_or(0);
        seen.range = original..original + (reader.position() - start);
        Ok(seen.decoded.insert(List { arguments, end }).clone())
    }

    fn place(&mut self, reader: &Reader) -> &mut Seen {
        let length = reader.clone().array_len().unwrap_or(0);
        &mut self.0[length as usize % PLACES]
    }
}
