//! Makes few copies out of many pieces, as each copy costs microseconds on a GPU.

mod observed;
mod strided;

use std::slice;

use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{self, Topics};
use omprtl_amdgpu::source::Name;
pub use strided::{Dimension, Strided};

use crate::backend::{Backend, Stream};

/// A larger piece is worth a copy of its own.
const LARGEST_MERGED_PIECE: usize = 32 << 10;
/// The most unwanted bytes that a copy carries in order to join two pieces.
const LARGEST_GAP: u64 = 4 << 10;
const LARGEST_MERGED_COPY: usize = 512 << 10;
const LARGEST_BOUNCE_BUFFER: usize = 4 << 20;
/// With fewer pieces than this, an upload does not write bytes that the program did not ask for.
const MANY_PIECES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Host(usize),
    /// The device value of an attached pointer.
    Pointer(u64),
}

/// A range of bytes to copy. Whoever makes one keeps both sides valid until the copy has
/// been waited for.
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
            // SAFETY: a piece is only made of a valid host range.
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

/// Which way a copy between the host and one device goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Upload,
    Download,
}

/// A piece that has been read into the bounce buffer, and is still to reach its place.
struct Delivery {
    offset: usize,
    host: usize,
    size: usize,
}

/// Shows that a [`Copier`]'s stream has finished all its work, and its downloads are in place.
pub struct Idle(());

/// A stream, with the buffers for its merged copies.
pub struct Copier {
    pub stream: Stream,
    gathered: Vec<u8>,
    /// Where merged downloads arrive. Never reallocated while a copy into it is in flight.
    bounce: Vec<u8>,
    bounce_used: usize,
    deliveries: Vec<Delivery>,
}

impl Copier {
    pub fn new(backend: Backend) -> Self {
        Self {
            stream: Stream::new(backend),
            gathered: Vec::new(),
            bounce: Vec::new(),
            bounce_used: 0,
            deliveries: Vec::new(),
        }
    }

    /// Starts the copies, and empties the list.
    #[inline(always)]
    pub fn start(&mut self, way: Way, pieces: &mut Vec<Piece>) -> Result {
        if !pieces.is_empty() && events::wanted().has(Topics::TRANSFERS) {
            return self.start_observed(way, pieces);
        }
        self.start_unobserved(way, pieces)
    }

    #[inline(always)]
    fn start_unobserved(&mut self, way: Way, pieces: &mut Vec<Piece>) -> Result {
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
                // SAFETY: a piece's ranges are valid until the stream has been waited for.
                unsafe { self.start_one(way, host, device, size, name) }
            }
            _ => self.start_several(way, pieces),
        };
        pieces.clear();
        result
    }

    /// # Safety
    /// Both ranges are valid until the stream has been waited for.
    #[inline(always)]
    pub unsafe fn start_one(
        &mut self,
        way: Way,
        host: usize,
        device: u64,
        size: usize,
        name: Name,
    ) -> Result {
        // SAFETY: the caller keeps both ranges.
        unsafe {
            match way {
                Way::Upload => self.stream.upload(device, host, size, name),
                Way::Download => self.stream.download(host, device, size, name),
            }
        }
    }

    fn start_several(&mut self, way: Way, pieces: &mut Vec<Piece>) -> Result {
        if !pieces.is_sorted_by_key(|piece| piece.device) {
            pieces.sort_by_key(|piece| piece.device);
        }
        pieces.dedup_by(|next, kept| kept.absorb(next));
        match way {
            Way::Upload => self.upload(pieces),
            Way::Download => self.download(pieces),
        }
    }

    fn upload(&mut self, mut pieces: &[Piece]) -> Result {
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
                    self.stream.write_rows(
                        first.device,
                        pitch,
                        &self.gathered,
                        first.size,
                        first.name,
                    )
                }?;
                pieces = &pieces[count..];
                continue;
            }
            match (count, first.source) {
                // SAFETY: a piece's host range is valid until the stream has been waited for.
                (1, Source::Host(host)) => unsafe {
                    self.stream.upload(first.device, host, span, first.name)?
                },
                _ => {
                    self.gathered.clear();
                    self.gathered.resize(span, 0);
                    for piece in &pieces[..count] {
                        let offset = (piece.device - first.device) as usize;
                        self.gathered[offset..offset + piece.size].copy_from_slice(piece.bytes());
                    }
                    // SAFETY: the span lies in the pieces' allocation.
                    unsafe { self.stream.write(first.device, &self.gathered, first.name) }?;
                }
            }
            pieces = &pieces[count..];
        }
        Ok(())
    }

    fn download(&mut self, mut pieces: &[Piece]) -> Result {
        while let Some(first) = pieces.first() {
            let (count, span) = next_group(pieces, |_, _| true);
            let destination = match (count, first.source) {
                (1, Source::Host(host)) => host,
                _ => {
                    let start = self.reserve_bounce(span)?;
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
                    self.bounce.as_mut_ptr() as usize + start
                }
            };
            // SAFETY: the destination is a piece's host range, or the bounce buffer, which stays put until `wait`.
            unsafe {
                self.stream
                    .download(destination, first.device, span, first.name)?
            };
            pieces = &pieces[count..];
        }
        Ok(())
    }

    fn reserve_bounce(&mut self, size: usize) -> Result<usize> {
        let needed = self.bounce_used + size;
        if needed > self.bounce.len() {
            if self.bounce_used != 0 {
                self.wait()?;
            }
            let grown = (needed * 2).clamp(LARGEST_MERGED_PIECE, LARGEST_BOUNCE_BUFFER);
            self.bounce.resize(grown.max(self.bounce.len()), 0);
        }
        self.bounce_used += size;
        Ok(self.bounce_used - size)
    }

    /// Waits for the stream, and puts merged downloads in their places.
    #[inline(always)]
    pub fn wait(&mut self) -> Result<Idle> {
        let result = self.stream.synchronize();
        if self.bounce_used != 0 {
            self.deliver(result.is_ok());
        }
        result.map(Idle)
    }

    #[cold]
    fn deliver(&mut self, has_arrived: bool) {
        self.bounce_used = 0;
        for Delivery { offset, host, size } in self.deliveries.drain(..).filter(|_| has_arrived) {
            // SAFETY: this is a piece's host range, which is valid until this wait returns.
            unsafe { slice::from_raw_parts_mut(host as *mut u8, size) }
                .copy_from_slice(&self.bounce[offset..offset + size]);
        }
    }

    /// Starts the copies of a strided section. `pieces` is an empty list to work in.
    pub fn start_strided(&mut self, way: Way, runs: &Strided, pieces: &mut Vec<Piece>) -> Result {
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
                self.start(way, pieces)?;
            }
        }
        self.start(way, pieces)
    }
}
