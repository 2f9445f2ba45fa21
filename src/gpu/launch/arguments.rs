//! Where a kernel's arguments go, explicit and implicit, for every code object version.

use std::sync::Arc;

use super::Grid;
use crate::image::{KernelMetadata, ValueKind};
use crate::{Result, error};

/// The implicit arguments that are not 0, with their size and their usual offset from version 5
/// on. [`implicit_values`] is in the same order.
const IMPLICIT: [(ValueKind, u32, u32); 8] = [
    (ValueKind::HiddenBlockCountX, 4, 0),
    (ValueKind::HiddenBlockCountY, 4, 4),
    (ValueKind::HiddenBlockCountZ, 4, 8),
    (ValueKind::HiddenGroupSizeX, 2, 12),
    (ValueKind::HiddenGroupSizeY, 2, 14),
    (ValueKind::HiddenGroupSizeZ, 2, 16),
    (ValueKind::HiddenGridDims, 2, 64),
    (ValueKind::HiddenDynamicLdsSize, 4, 120),
];

/// The position and size that [`IMPLICIT`] gives each kind.
static IMPLICIT_BY_KIND: [Option<(usize, u32)>; ValueKind::HiddenUnknown as usize + 1] = {
    let (mut table, mut index) = ([None; _], 0);
    while index < IMPLICIT.len() {
        table[IMPLICIT[index].0 as usize] = Some((index, IMPLICIT[index].1));
        index += 1;
    }
    table
};

/// The first six of them, which take 18 bytes.
const GRID_ARGUMENTS: usize = 6;

#[inline]
fn implicit_values(grid: &Grid) -> [u32; IMPLICIT.len()] {
    let ([count_x, count_y, count_z], [size_x, size_y, size_z]) = (grid.groups, grid.group_size);
    [
        count_x,
        count_y,
        count_z,
        size_x,
        size_y,
        size_z,
        grid.dimensions.into(),
        grid.dynamic_lds_bytes,
    ]
}

/// As in AMD's own plugin. It is a cache line of the newer GPUs.
const MIN_ALIGNMENT: usize = 128;

/// Marks an implicit argument that the kernel does not take.
const ABSENT: u32 = u32::MAX;

pub(crate) struct ArgumentLayout {
    pub explicit: Box<[Explicit]>,
    /// Whether the explicit arguments are 8-byte values in a row, as OpenMP's are.
    pub words_only: bool,
    implicit_offsets: [u32; IMPLICIT.len()],
    has_implicit: bool,
    /// Where the group counts and sizes start, if they lie together as version 5 has them.
    grid_offset: Option<usize>,
    pub size: usize,
    pub alignment: usize,
}

pub(crate) struct Explicit {
    pub offset: usize,
    pub size: usize,
    /// For a pointer to dynamic LDS, the alignment of what it points at.
    pub lds_alignment: Option<u32>,
}

/// Lets an image's kernels share a layout, as they share their argument list.
#[derive(Default)]
pub(crate) struct Layouts {
    /// The latest for each length of list.
    latest: Vec<(KernelMetadata, Arc<ArgumentLayout>)>,
}

impl Layouts {
    pub fn of(&mut self, metadata: &KernelMetadata) -> Arc<ArgumentLayout> {
        let segment = |of: &KernelMetadata| (of.kernarg_segment_size, of.kernarg_segment_align);
        let place = (self.latest.iter_mut())
            .find(|(other, _)| other.arguments.len() == metadata.arguments.len());
        if let Some((other, layout)) = &place
            && Arc::ptr_eq(&other.arguments, &metadata.arguments)
            && segment(other) == segment(metadata)
        {
            return Arc::clone(layout);
        }
        let layout = Arc::new(ArgumentLayout::from_metadata(metadata));
        let entry = (metadata.clone(), Arc::clone(&layout));
        match place {
            Some(place) => *place = entry,
            None => self.latest.push(entry),
        }
        layout
    }
}

impl ArgumentLayout {
    fn from_metadata(metadata: &KernelMetadata) -> Self {
        let explicit = metadata.explicit_arguments().map(|argument| Explicit {
            offset: argument.offset as usize,
            size: argument.size as usize,
            lds_alignment: (argument.kind == ValueKind::DynamicSharedPointer)
                .then(|| argument.pointee_align.unwrap_or(16).max(1)),
        });
        let mut implicit_offsets = [ABSENT; IMPLICIT.len()];
        for argument in metadata.arguments.iter().rev() {
            if let Some(&(index, size)) = IMPLICIT_BY_KIND[argument.kind as usize].as_ref()
                && argument.size >= size
            {
                implicit_offsets[index] = argument.offset;
            }
        }
        Self::new(
            explicit.collect(),
            implicit_offsets,
            metadata.kernarg_segment_size,
            metadata.kernarg_segment_align,
        )
    }

    /// The layout that the ABI gives arguments of these sizes, for a kernel without metadata.
    /// It is refused unless the descriptor's `stated_size` bears it out, or is 0 for "not stated".
    pub fn infer(
        sizes: impl Iterator<Item = usize>,
        version: u32,
        stated_size: u32,
    ) -> Result<Self> {
        let (mut explicit, mut end) = (Vec::new(), 0usize);
        for size in sizes {
            if !matches!(size, 1 | 2 | 4 | 8) {
                return Err(error!(
                    InvalidArgument,
                    "without metadata, the place of an argument of {size} bytes is unknown"
                ));
            }
            let offset = end.next_multiple_of(size);
            explicit.push(Explicit {
                offset,
                size,
                lds_alignment: None,
            });
            end = offset + size;
        }
        let implicit_start = end.next_multiple_of(8) as u32;
        let full_size = implicit_start + if version >= 5 { 256 } else { 56 };
        if stated_size != 0
            && stated_size != full_size
            && !(end as u32..=implicit_start).contains(&stated_size)
        {
            return Err(error!(
                InvalidArgument,
                "it has no metadata, and {end} bytes of arguments do not fit the {stated_size} that its descriptor states"
            ));
        }
        let implicit_offsets = IMPLICIT.map(|(_, _, offset)| {
            if version >= 5 {
                implicit_start + offset
            } else {
                ABSENT
            }
        });
        Ok(Self::new(explicit.into(), implicit_offsets, full_size, 16))
    }

    fn new(
        explicit: Box<[Explicit]>,
        implicit_offsets: [u32; IMPLICIT.len()],
        size: u32,
        alignment: u32,
    ) -> Self {
        let start = implicit_offsets[0];
        let is_usual =
            |index: usize| implicit_offsets[index].checked_sub(start) == Some(IMPLICIT[index].2);
        Self {
            has_implicit: implicit_offsets != [ABSENT; _],
            grid_offset: (0..GRID_ARGUMENTS).all(is_usual).then_some(start as usize),
            words_only: explicit
                .iter()
                .enumerate()
                .all(|(index, argument)| (argument.offset, argument.size) == (8 * index, 8)),
            explicit,
            implicit_offsets,
            size: (size as usize).next_multiple_of(16),
            alignment: (alignment as usize).max(MIN_ALIGNMENT),
        }
    }

    /// Writes the implicit arguments into a zeroed block.
    #[inline(always)]
    pub fn write_implicit(&self, block: &mut [u8], grid: &Grid) {
        if !self.has_implicit {
            return;
        }
        let values = implicit_values(grid);
        let write = |block: &mut [u8], index: usize, offset: u32| {
            let (offset, size) = (offset as usize, IMPLICIT[index].1 as usize);
            if let Some(place) = block.get_mut(offset..offset + size) {
                place.copy_from_slice(&values[index].to_le_bytes()[..size]);
            }
        };
        // With constant offsets, the compiler checks the bounds once.
        if let Some(grid) = self
            .grid_offset
            .and_then(|start| block.get_mut(start..start + 18))
        {
            for (index, &(_, _, offset)) in IMPLICIT[..GRID_ARGUMENTS].iter().enumerate() {
                write(grid, index, offset);
            }
        } else {
            for index in 0..GRID_ARGUMENTS {
                write(block, index, self.implicit_offsets[index]);
            }
        }
        for index in GRID_ARGUMENTS..IMPLICIT.len() {
            write(block, index, self.implicit_offsets[index]);
        }
    }
}
