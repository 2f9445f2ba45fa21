//! The metadata note: one quick scan finds each kernel's record, which is decoded on demand.

use std::ops::Range;

use super::msgpack::Reader;
use super::{Argument, DESCRIPTOR_SUFFIX, Error, KernelMetadata, MAX_KERNELS, ValueKind};

/// How many maps and arrays lie around a value of each kind of record.
const NOTE_DEPTH: usize = 1;
const KERNEL_DEPTH: usize = 3;
const ARGUMENT_DEPTH: usize = 5;

#[derive(Debug)]
struct Entry {
    name: Range<usize>,
    record: Range<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    entries: Vec<Entry>,
    /// Positions in `entries`, sorted by name.
    by_name: Vec<u32>,
    target: Option<Range<usize>>,
}

impl Index {
    pub fn scan(image: &[u8], notes: Vec<Range<usize>>) -> Result<Self, Error> {
        let mut index = Self::default();
        for note in notes {
            let mut reader = Reader::new(image, note);
            for _ in 0..reader.map_len()? {
                match reader.bytes()? {
                    b"amdhsa.kernels" => index.scan_kernels(&mut reader)?,
                    b"amdhsa.target" => {
                        let len = reader.bytes()?.len();
                        index.target = Some(reader.position() - len..reader.position());
                    }
                    _ => reader.skip(NOTE_DEPTH)?,
                }
            }
        }
        let mut by_name: Vec<u32> = (0..index.entries.len() as u32).collect();
        by_name.sort_by_key(|&position| index.name(image, position));
        Ok(Self { by_name, ..index })
    }

    fn scan_kernels(&mut self, reader: &mut Reader) -> Result<(), Error> {
        let count = reader.array_len()? as usize;
        if self.entries.len() + count > MAX_KERNELS {
            return Err(Error::TooManyKernels);
        }
        for _ in 0..count {
            let start = reader.position();
            let mut name = None;
            for _ in 0..reader.map_len()? {
                if reader.bytes()? == b".symbol" {
                    let symbol = reader.bytes()?;
                    let stem = symbol
                        .strip_suffix(DESCRIPTOR_SUFFIX.as_bytes())
                        .unwrap_or(symbol);
                    let start = reader.position() - symbol.len();
                    name = Some(start..start + stem.len());
                } else {
                    reader.skip(KERNEL_DEPTH)?;
                }
            }
            let name = name.ok_or_else(|| reader.error("a kernel has no .symbol"))?;
            self.entries.push(Entry {
                name,
                record: start..reader.position(),
            });
        }
        Ok(())
    }

    fn name<'a>(&self, image: &'a [u8], position: u32) -> &'a [u8] {
        &image[self.entries[position as usize].name.clone()]
    }

    pub fn target<'a>(&self, image: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(&image[self.target.clone()?]).ok()
    }

    /// The first record for `name`: of duplicates, the linker keeps the first kernel.
    pub fn find(&self, image: &[u8], name: &str) -> Result<Option<KernelMetadata>, Error> {
        let first = self
            .by_name
            .partition_point(|&position| self.name(image, position) < name.as_bytes());
        self.by_name
            .get(first)
            .filter(|&&position| self.name(image, position) == name.as_bytes())
            .map(|&position| {
                decode_kernel(&mut Reader::new(
                    image,
                    self.entries[position as usize].record.clone(),
                ))
            })
            .transpose()
    }

    pub fn decode_all<'a>(
        &'a self,
        image: &'a [u8],
    ) -> impl Iterator<Item = Result<(&'a str, KernelMetadata), Error>> {
        self.entries.iter().map(move |entry| {
            let mut reader = Reader::new(image, entry.record.clone());
            let name = str::from_utf8(&image[entry.name.clone()])
                .map_err(|_| reader.error("a kernel's name is not UTF-8"))?;
            Ok((name, decode_kernel(&mut reader)?))
        })
    }
}

fn decode_kernel(reader: &mut Reader) -> Result<KernelMetadata, Error> {
    let mut kernel = KernelMetadata::default();
    let (mut kernarg_size, mut kernarg_align, mut max_group, mut wavefront) =
        (None, None, None, None);
    for _ in 0..reader.map_len()? {
        match reader.bytes()? {
            b".args" => {
                let count = reader.array_len()?;
                kernel.arguments = Vec::with_capacity(count.min(64) as usize);
                for _ in 0..count {
                    kernel.arguments.push(decode_argument(reader)?);
                }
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
    check(&kernel).map_err(|problem| reader.error(problem))?;
    Ok(kernel)
}

/// Refuses what a launch could not follow safely.
fn check(kernel: &KernelMetadata) -> Result<(), String> {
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
    match kernel.arguments.iter().find(|argument| {
        argument
            .offset
            .checked_add(argument.size)
            .is_none_or(|end| end > segment)
    }) {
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
