//! The metadata note: a quick scan finds a kernel's record, and only that is decoded.

use std::ops::Range;
use std::sync::Arc;

use super::argument_lists::{ArgumentLists, Original};
use super::msgpack::Reader;
use super::{Argument, DESCRIPTOR_SUFFIX, Error, KernelMetadata, MAX_KERNELS, ValueKind};
use crate::hash_index::{Hash, HashIndex};

/// How many maps and arrays lie around a value of each kind of record.
const NOTE_DEPTH: usize = 1;
const KERNEL_DEPTH: usize = 3;
const ARGUMENT_DEPTH: usize = 5;

/// One kernel's metadata.
pub(super) struct Record<'a> {
    pub name: &'a [u8],
    place: Place,
}

/// Where a record lies in an image, which is at most 4 GiB long.
#[derive(Clone, Copy, Debug)]
struct Place {
    name_start: u32,
    name_length: u32,
    start: u32,
    length: u32,
    /// Of its argument list.
    original: Option<Original>,
}

/// A pass over the kernels' records that can be left and taken up again.
#[derive(Debug)]
pub(super) struct Scan {
    later_notes: std::vec::IntoIter<Range<usize>>,
    rest_of_note: Range<usize>,
    keys_left: u32,
    kernels_left: u32,
    kernels_announced: usize,
    /// The value of `amdhsa.target`, once the scan has passed it.
    target: Option<Range<usize>>,
    lists: Box<ArgumentLists>,
}

impl Scan {
    pub fn new(notes: Vec<Range<usize>>) -> Self {
        Self {
            later_notes: notes.into_iter(),
            rest_of_note: 0..0,
            keys_left: 0,
            kernels_left: 0,
            kernels_announced: 0,
            target: None,
            lists: Box::default(),
        }
    }

    /// After an error, the scan must not be used again.
    pub fn next<'a>(&mut self, image: &'a [u8]) -> Result<Option<Record<'a>>, Error> {
        let mut reader = Reader::new(image, self.rest_of_note.clone());
        while self.kernels_left == 0 {
            if self.keys_left > 0 {
                self.keys_left -= 1;
                self.read_top_level_key(&mut reader)?;
            } else if let Some(note) = self.later_notes.next() {
                self.rest_of_note = note.clone();
                reader = Reader::new(image, note);
                self.keys_left = reader.map_len()?;
            } else {
                return Ok(None);
            }
        }
        let (start, mut symbol, mut original) = (reader.position(), None, None);
        for _ in 0..reader.map_len()? {
            match reader.bytes()? {
                b".symbol" => symbol = Some((reader.bytes()?, reader.position())),
                b".args" => {
                    let this = self.lists.skip(image, &mut reader, KERNEL_DEPTH)?;
                    original.get_or_insert(this);
                }
                _ => reader.skip(KERNEL_DEPTH)?,
            }
        }
        let (symbol, symbol_end) = symbol.ok_or_else(|| reader.error("a kernel has no .symbol"))?;
        self.kernels_left -= 1;
        self.rest_of_note.start = reader.position();
        let name = symbol
            .strip_suffix(DESCRIPTOR_SUFFIX.as_bytes())
            .unwrap_or(symbol);
        Ok(Some(Record {
            name,
            place: Place {
                name_start: (symbol_end - symbol.len()) as u32,
                name_length: name.len() as u32,
                start: start as u32,
                length: (reader.position() - start) as u32,
                original,
            },
        }))
    }

    pub fn decode(&mut self, image: &[u8], record: &Record) -> Result<KernelMetadata, Error> {
        decode_kernel(image, record.place, &mut self.lists)
    }

    fn read_top_level_key(&mut self, reader: &mut Reader) -> Result<(), Error> {
        match reader.bytes()? {
            b"amdhsa.kernels" => {
                self.kernels_left = reader.array_len()?;
                self.kernels_announced += self.kernels_left as usize;
                if self.kernels_announced > MAX_KERNELS {
                    return Err(Error::TooManyKernels);
                }
            }
            b"amdhsa.target" => {
                let len = reader.bytes()?.len();
                self.target = Some(reader.position() - len..reader.position());
            }
            _ => reader.skip(NOTE_DEPTH)?,
        }
        Ok(())
    }

    /// The ISA name that the metadata states.
    pub fn target(mut self, image: &[u8]) -> Option<&str> {
        while self.next(image).ok()?.is_some() {}
        str::from_utf8(&image[self.target?]).ok()
    }
}

/// The records by name, as far as lookups have had to scan.
#[derive(Debug)]
pub(super) struct Index {
    scan: Scan,
    /// What ended the scan.
    error: Option<Error>,
    /// The first record of each name: of duplicates, the linker keeps the first kernel.
    passed: HashIndex<Place>,
}

impl Index {
    pub fn new(scan: Result<Scan, Error>) -> Self {
        Self {
            error: scan.as_ref().err().cloned(),
            scan: scan.unwrap_or_else(|_| Scan::new(Vec::new())),
            passed: HashIndex::new(),
        }
    }

    pub fn decode(&mut self, image: &[u8], name: &[u8]) -> Result<Option<KernelMetadata>, Error> {
        let place = self.find(image, name)?;
        (place.map(|place| decode_kernel(image, place, &mut self.scan.lists))).transpose()
    }

    fn find(&mut self, image: &[u8], name: &[u8]) -> Result<Option<Place>, Error> {
        if let Some(place) = self.find_passed(image, name, Hash::of(name)) {
            return Ok(Some(place));
        }
        loop {
            self.error.clone().map_or(Ok(()), Err)?;
            match self.scan.next(image) {
                Ok(Some(record)) => {
                    let hash = Hash::of(record.name);
                    if self.find_passed(image, record.name, hash).is_none() {
                        self.passed.insert(hash, record.place);
                    }
                    if record.name == name {
                        return Ok(Some(record.place));
                    }
                }
                Ok(None) => return Ok(None),
                Err(error) => self.error = Some(error),
            }
        }
    }

    fn find_passed(&self, image: &[u8], name: &[u8], hash: Hash) -> Option<Place> {
        let has_name = |place: &Place| image[span(place.name_start, place.name_length)] == *name;
        self.passed.find(hash, has_name).copied()
    }
}

fn span(start: u32, length: u32) -> Range<usize> {
    start as usize..start as usize + length as usize
}

fn decode_kernel(
    image: &[u8],
    place: Place,
    lists: &mut ArgumentLists,
) -> Result<KernelMetadata, Error> {
    let reader = &mut Reader::new(image, span(place.start, place.length));
    let (mut original, mut arguments) = (place.original, None);
    let mut kernel = KernelMetadata::default();
    let (mut kernarg_size, mut kernarg_align, mut max_group, mut wavefront) =
        (None, None, None, None);
    for _ in 0..reader.map_len()? {
        match reader.bytes()? {
            b".args" => {
                arguments = Some(lists.decode(image, reader, original.take(), decode_arguments)?)
            }
            b".kernarg_segment_size" => kernarg_size = Some(reader.number()?),
            b".kernarg_segment_align" => kernarg_align = Some(reader.number()?),
            b".max_flat_workgroup_size" => max_group = Some(reader.number()?),
            b".wavefront_size" => wavefront = Some(reader.number()?),
            b".group_segment_fixed_size" => kernel.group_segment_size = reader.number()?,
            b".private_segment_fixed_size" => kernel.private_segment_size = reader.number()?,
            b".uses_dynamic_stack" => kernel.uses_dynamic_stack = reader.boolean()?,
            b".sgpr_count" => kernel.sgpr_count = reader.number()?,
            b".vgpr_count" => kernel.vgpr_count = reader.number()?,
            b".agpr_count" => kernel.agpr_count = reader.number()?,
            b".sgpr_spill_count" => kernel.sgpr_spill_count = reader.number()?,
            b".vgpr_spill_count" => kernel.vgpr_spill_count = reader.number()?,
            b".reqd_workgroup_size" => kernel.required_workgroup_size = decode_extent(reader)?,
            _ => reader.skip(KERNEL_DEPTH)?,
        }
    }
    let required = |value: Option<u32>, key| {
        value.ok_or_else(|| reader.error(format!("a kernel has no {key}")))
    };
    kernel.kernarg_segment_size = required(kernarg_size, ".kernarg_segment_size")?;
    kernel.kernarg_segment_align = required(kernarg_align, ".kernarg_segment_align")?;
    kernel.max_flat_workgroup_size = required(max_group, ".max_flat_workgroup_size")?;
    kernel.wavefront_size = required(wavefront, ".wavefront_size")?;
    // GCC's constructor kernels have no arguments, and state no alignment for them.
    if (kernel.kernarg_segment_size, kernel.kernarg_segment_align) == (0, 0) {
        kernel.kernarg_segment_align = 1;
    }
    let arguments_end = arguments.as_ref().map_or(0, |list| list.end);
    if let Some(list) = arguments {
        kernel.arguments = list.arguments;
    }
    check(&kernel, arguments_end).map_err(|problem| reader.error(problem))?;
    Ok(kernel)
}

/// Refuses what a launch could not follow safely.
fn check(kernel: &KernelMetadata, arguments_end: u64) -> Result<(), String> {
    let segment = kernel.kernarg_segment_size;
    if !kernel.kernarg_segment_align.is_power_of_two() {
        return Err(format!(
            ".kernarg_segment_align is {}, not a power of two",
            kernel.kernarg_segment_align
        ));
    }
    if !matches!(kernel.wavefront_size, 32 | 64) {
        return Err(format!(
            ".wavefront_size is {}, not 32 or 64",
            kernel.wavefront_size
        ));
    }
    if kernel.max_flat_workgroup_size == 0 {
        return Err(".max_flat_workgroup_size is 0".into());
    }
    if arguments_end <= segment.into() {
        return Ok(());
    }
    match (kernel.arguments.iter()).find(|argument| argument.end() > segment.into()) {
        Some(Argument { offset, size, .. }) => Err(format!(
            "an argument of {size} bytes at offset {offset} lies outside the kernarg segment of {segment} bytes"
        )),
        None => Ok(()),
    }
}

/// Three sizes, of which all zero means that there is no demand.
fn decode_extent(reader: &mut Reader) -> Result<Option<[u32; 3]>, Error> {
    if reader.array_len()? != 3 {
        return Err(reader.error(".reqd_workgroup_size does not have three sizes"));
    }
    Ok(Some([reader.number()?, reader.number()?, reader.number()?])
        .filter(|sizes| *sizes != [0; 3]))
}

fn decode_arguments(reader: &mut Reader) -> Result<Arc<[Argument]>, Error> {
    (0..reader.array_len()?)
        .map(|_| decode_argument(reader))
        .collect()
}

fn decode_argument(reader: &mut Reader) -> Result<Argument, Error> {
    let (mut offset, mut size, mut kind) = (None, None, None);
    let (mut name, mut type_name, mut pointee_align) = (None, None, None);
    for _ in 0..reader.map_len()? {
        match reader.bytes()? {
            b".offset" => offset = Some(reader.number()?),
            b".size" => size = Some(reader.number()?),
            b".value_kind" => kind = Some(ValueKind::from_name(reader.bytes()?)),
            b".name" => name = Some(reader.string()?),
            b".type_name" => type_name = Some(reader.string()?),
            b".pointee_align" => pointee_align = Some(reader.number()?),
            _ => reader.skip(ARGUMENT_DEPTH)?,
        }
    }
    match (offset, size, kind) {
        (Some(offset), Some(size), Some(kind)) => Ok(Argument {
            offset,
            size,
            kind,
            name,
            type_name,
            pointee_align,
        }),
        _ => Err(reader.error("an argument lacks .offset, .size or .value_kind")),
    }
}
