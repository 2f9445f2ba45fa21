//! Spares the metadata reader the argument lists that it has just seen.
//!
//! The list is most of a kernel's record, as it names some twenty hidden arguments. Programs with
//! thousands of kernels have them from a few templates, and so have few different lists.

use std::ops::Range;
use std::sync::Arc;

use super::msgpack::Reader;
use super::{Argument, Error};

const PLACES: usize = 32;

#[derive(Debug, Default)]
struct Seen {
    /// Where it lies in the image. Empty in an unused place.
    range: Range<usize>,
    decoded: Option<Arc<[Argument]>>,
}

/// The latest list of each length, in one image.
#[derive(Debug, Default)]
pub(super) struct ArgumentLists([Seen; PLACES]);

impl ArgumentLists {
    /// Passes over the list that the reader is at, which lies inside `depth` maps and arrays.
    pub fn skip(&mut self, image: &[u8], reader: &mut Reader, depth: usize) -> Result<(), Error> {
        let (seen, start) = (self.place(reader), reader.position());
        if !reader.skip_copy_of(&image[seen.range.clone()]) {
            reader.skip(depth)?;
            (seen.range, seen.decoded) = (start..reader.position(), None);
        }
        Ok(())
    }

    pub fn decode(
        &mut self,
        image: &[u8],
        reader: &mut Reader,
        decode: impl FnOnce(&mut Reader) -> Result<Arc<[Argument]>, Error>,
    ) -> Result<Arc<[Argument]>, Error> {
        let (seen, start) = (self.place(reader), reader.position());
        if let Some(decoded) = &seen.decoded
            && reader.skip_copy_of(&image[seen.range.clone()])
        {
            return Ok(Arc::clone(decoded));
        }
        let decoded = decode(reader)?;
        seen.range = start..reader.position();
        Ok(Arc::clone(seen.decoded.insert(decoded)))
    }

    fn place(&mut self, reader: &Reader) -> &mut Seen {
        let length = reader.clone().array_len().unwrap_or(0);
        &mut self.0[length as usize % PLACES]
    }
}
