//! Makes few copies out of many pieces, as each copy costs microseconds on a GPU.

use std::slice;

use crate::backend::Queue;
use crate::failure::Result;
use crate::info::Direction;
use crate::source::Name;

/// A larger piece is worth a copy of its own.
const LARGEST_MERGED_PIECE: usize = 32 << 10;
/// The most unwanted bytes that a copy carries in order to join two pieces.
const LARGEST_GAP: u64 = 4 << 10;
const LARGEST_MERGED_COPY: usize = 512 << 10;
const LARGEST_LANDING_AREA: usize = 4 << 20;
/// With fewer pieces than this, an upload does not write bytes that the program did not ask for.
const MANY_PIECES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Host(usize),
    /// The device value of an attached pointer.
    Pointer(u64),
}

/// A range of bytes to copy. Holding one is the promise that its host side is valid.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub device: u64,
    pub size: usize,
    pub source: Source,
    /// The same for pieces that lie in one device allocation.
    pub allocation: u64,
    /// How many device bytes before the piece may be overwritten, if no other piece is there.
    pub unused_before: usize,
    pub name: Name,
}

impl Piece {
    fn end(&self) -> u64 {
        self.device + self.size as u64
    }

    fn bytes(&self) -> &[u8] {
        match &self.source {
            // SAFETY: the piece's promise.
            Source::Host(address) => unsafe {
                slice::from_raw_parts(*address as *const u8, self.size)
            },
            // SAFETY: the bytes of the integer itself.
            Source::Pointer(value) => unsafe {
                slice::from_raw_parts(std::ptr::from_ref(value).cast(), 8)
            },
        }
    }

    /// Takes in a later piece that touches this one on both the host and the device.
    fn absorb(&mut self, next: &Piece) -> bool {
        let (Source::Host(own), Source::Host(other)) = (self.source, next.source) else {
            return false;
        };
        let touches = next.allocation == self.allocation
            && next.device <= self.end()
            && other.wrapping_sub(own) as u64 == next.device - self.device;
        if touches {
            self.size = (self.end().max(next.end()) - self.device) as usize;
        }
        touches
    }
}

/// How many of the sorted pieces at the front make one copy, and how many bytes that spans.
/// `bridges` says whether the copy may cross a gap of some size in front of a piece.
#[inline]
fn next_group(pieces: &[Piece], bridges: impl Fn(&Piece, u64) -> bool) -> (usize, usize) {
    let first = &pieces[0];
    let (mut count, mut end) = (1, first.end());
    for piece in pieces[1..]
        .iter()
        .take_while(|_| first.size <= LARGEST_MERGED_PIECE)
    {
        let gap = piece.device.saturating_sub(end);
        if piece.allocation != first.allocation
            || piece.size > LARGEST_MERGED_PIECE
            || piece.end() - first.device > LARGEST_MERGED_COPY as u64
            || (gap != 0 && (gap > LARGEST_GAP || !bridges(piece, gap)))
        {
            break;
        }
        (count, end) = (count + 1, end.max(piece.end()));
    }
    (count, (end - first.device) as usize)
}

/// How many of the sorted pieces at the front are of one size and evenly spaced, and how far apart.
fn next_rows(pieces: &[Piece]) -> Option<(usize, usize)> {
    let [first, second, ..] = pieces else {
        return None;
    };
    let pitch = second.device - first.device;
    if first.size > LARGEST_MERGED_PIECE || pitch <= first.size as u64 {
        return None;
    }
    let is_row = |(index, piece): &(u64, &Piece)| {
        (piece.allocation, piece.size, piece.device)
            == (first.allocation, first.size, first.device + index * pitch)
    };
    let count = (0..)
        .zip(pieces)
        .take(LARGEST_MERGED_COPY / first.size)
        .take_while(is_row)
        .count();
    (count > 1).then_some((count, pitch as usize))
}

/// A piece that has been read into the landing area, and is still to reach its place.
struct Delivery {
    offset: usize,
    host: usize,
    size: usize,
}

/// The buffers for merged copies. Downloads are complete after [`Mover::settle`].
#[derive(Default)]
pub struct Mover {
    gathered: Vec<u8>,
    /// Never reallocated while a copy into it is in flight.
    landing: Vec<u8>,
    landed: usize,
    deliveries: Vec<Delivery>,
}

impl Mover {
    /// Starts the copies, and empties the list.
    #[inline(always)]
    pub fn start(
        &mut self,
        queue: &mut Queue,
        direction: Direction,
        pieces: &mut Vec<Piece>,
    ) -> Result {
        let result = match pieces[..] {
            [] => return Ok(()),
            [
                Piece {
                    device,
                    size,
                    source: Source::Host(host),
                    name,
                    ..
                },
            ] => {
                // SAFETY: the piece's promise, which holds until the construct ends.
                unsafe {
                    match direction {
                        Direction::ToDevice => queue.upload(device, host, size, name),
                        Direction::ToHost => queue.download(host, device, size, name),
                    }
                }
            }
            _ => self.start_several(queue, direction, pieces),
        };
        pieces.clear();
        result
    }

    fn start_several(
        &mut self,
        queue: &mut Queue,
        direction: Direction,
        pieces: &mut Vec<Piece>,
    ) -> Result {
        if !pieces.is_sorted_by_key(|piece| piece.device) {
            pieces.sort_by_key(|piece| piece.device);
        }
        pieces.dedup_by(|next, kept| kept.absorb(next));
        match direction {
            Direction::ToDevice => self.upload(queue, pieces),
            Direction::ToHost => self.download(queue, pieces),
        }
    }

    fn upload(&mut self, queue: &mut Queue, mut pieces: &[Piece]) -> Result {
        let many = pieces.len() >= MANY_PIECES;
        while let Some(first) = pieces.first() {
            let (count, span) = next_group(pieces, |piece, gap| {
                many && gap <= piece.unused_before as u64
            });
            if count == 1
                && let Some((count, pitch)) = next_rows(pieces)
            {
                self.gathered.clear();
                pieces[..count]
                    .iter()
                    .for_each(|piece| self.gathered.extend_from_slice(piece.bytes()));
                // SAFETY: the rows are the pieces.
                unsafe {
                    queue.write_rows(first.device, pitch, &self.gathered, first.size, first.name)
                }?;
                pieces = &pieces[count..];
                continue;
            }
            match (count, first.source) {
                // SAFETY: the piece's promise, which holds until the construct ends.
                (1, Source::Host(host)) => unsafe {
                    queue.upload(first.device, host, span, first.name)?
                },
                _ => {
                    self.gathered.clear();
                    self.gathered.resize(span, 0);
                    for piece in &pieces[..count] {
                        let offset = (piece.device - first.device) as usize;
                        self.gathered[offset..offset + piece.size].copy_from_slice(piece.bytes());
                    }
                    // SAFETY: the span lies in the pieces' allocation.
                    unsafe { queue.write(first.device, &self.gathered, first.name) }?;
                }
            }
            pieces = &pieces[count..];
        }
        Ok(())
    }

    fn download(&mut self, queue: &mut Queue, mut pieces: &[Piece]) -> Result {
        while let Some(first) = pieces.first() {
            let (count, span) = next_group(pieces, |_, _| true);
            let destination = match (count, first.source) {
                (1, Source::Host(host)) => host,
                _ => {
                    let start = self.reserve_landing(queue, span)?;
                    for piece in &pieces[..count] {
                        if let Source::Host(host) = piece.source {
                            let offset = start + (piece.device - first.device) as usize;
                            self.deliveries.push(Delivery {
                                offset,
                                host,
                                size: piece.size,
                            });
                        }
                    }
                    self.landing.as_mut_ptr() as usize + start
                }
            };
            // SAFETY: the piece's promise, or the landing area, which stays put until `settle`.
            unsafe { queue.download(destination, first.device, span, first.name)? };
            pieces = &pieces[count..];
        }
        Ok(())
    }

    fn reserve_landing(&mut self, queue: &mut Queue, size: usize) -> Result<usize> {
        let needed = self.landed + size;
        if needed > self.landing.len() {
            if self.landed != 0 {
                self.settle(queue)?;
            }
            let grown = (needed * 2).clamp(LARGEST_MERGED_PIECE, LARGEST_LANDING_AREA);
            self.landing.resize(grown.max(self.landing.len()), 0);
        }
        self.landed += size;
        Ok(self.landed - size)
    }

    /// Waits for the queue, and puts merged downloads in their places.
    #[inline(always)]
    pub fn settle(&mut self, queue: &mut Queue) -> Result {
        let result = queue.synchronize();
        if self.landed != 0 {
            self.deliver(result.is_ok());
        }
        result
    }

    fn deliver(&mut self, has_arrived: bool) {
        self.landed = 0;
        for Delivery { offset, host, size } in self.deliveries.drain(..).filter(|_| has_arrived) {
            // SAFETY: the promise of the piece that the delivery came from.
            unsafe { slice::from_raw_parts_mut(host as *mut u8, size) }
                .copy_from_slice(&self.landing[offset..offset + size]);
        }
    }

    /// Starts the copies of a strided section. `pieces` is an empty list to work in.
    pub fn start_strided(
        &mut self,
        queue: &mut Queue,
        direction: Direction,
        runs: &Strided,
        pieces: &mut Vec<Piece>,
    ) -> Result {
        const BATCH: usize = 1 << 15;
        let (size, name) = (runs.width, runs.name);
        let piece = |(host, device)| Piece {
            device,
            size,
            source: Source::Host(host),
            allocation: 0,
            unused_before: 0,
            name,
        };
        for start in runs.starts() {
            pieces.push(piece(start));
            if pieces.len() == BATCH {
                self.start(queue, direction, pieces)?;
            }
        }
        self.start(queue, direction, pieces)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub count: usize,
    pub host_stride: usize,
    pub device_stride: usize,
}

/// Runs of equal width at regular distances, within one device allocation.
#[derive(Clone, Debug)]
pub struct Strided {
    pub host: usize,
    pub device: u64,
    pub width: usize,
    /// Outermost first.
    pub dimensions: Vec<Dimension>,
    pub name: Name,
}

impl Strided {
    /// Makes the runs as wide as they can be. `None` means that there is nothing to copy.
    pub fn new(
        host: usize,
        device: u64,
        mut width: usize,
        all: impl Iterator<Item = Dimension>,
    ) -> Option<Self> {
        let mut dimensions: Vec<_> = all.filter(|dimension| dimension.count != 1).collect();
        if width == 0 || dimensions.iter().any(|dimension| dimension.count == 0) {
            return None;
        }
        while let Some(inner) =
            dimensions.pop_if(|inner| inner.host_stride == width && inner.device_stride == width)
        {
            width = width.saturating_mul(inner.count);
        }
        Some(Self {
            host,
            device,
            width,
            dimensions,
            name: Name::NONE,
        })
    }

    /// The same runs, with the two sides exchanged.
    pub fn reversed(mut self) -> Self {
        (self.host, self.device) = (self.device as usize, self.host as u64);
        for dimension in &mut self.dimensions {
            std::mem::swap(&mut dimension.host_stride, &mut dimension.device_stride);
        }
        self
    }

    /// The bytes from the start of the first run to the end of the last, on the host.
    pub fn host_extent(&self) -> usize {
        let reaches = self
            .dimensions
            .iter()
            .map(|d| (d.count - 1).saturating_mul(d.host_stride));
        reaches.fold(self.width, usize::saturating_add)
    }

    /// The host and device address of each run.
    pub fn starts(&self) -> impl Iterator<Item = (usize, u64)> {
        let mut indices = vec![0; self.dimensions.len()];
        std::iter::successors(
            Some((self.host, self.device)),
            move |&(mut host, mut device)| {
                for (index, dimension) in indices.iter_mut().zip(&self.dimensions).rev() {
                    *index += 1;
                    if *index < dimension.count {
                        return Some((
                            host + dimension.host_stride,
                            device + dimension.device_stride as u64,
                        ));
                    }
                    *index = 0;
                    host -= (dimension.count - 1) * dimension.host_stride;
                    device -= ((dimension.count - 1) * dimension.device_stride) as u64;
                }
                None
            },
        )
    }
}
