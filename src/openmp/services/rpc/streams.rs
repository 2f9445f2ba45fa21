//! The calls that move text or bytes through C's streams.

use std::iter;

use super::port::Port;
use crate::openmp::services::printf::{self, Argument};
use crate::openmp::services::requests::{standard_streams, stop};

unsafe extern "C" {
    static stdin: *mut libc::FILE;
}

/// One of the host's streams, as a kernel names it: by the address that `fopen` gave, or by a
/// number in the lowest two bits.
#[derive(Clone, Copy)]
pub(super) struct File(pub u64);

impl File {
    pub const STDOUT: Self = Self(2);
    pub const STDERR: Self = Self(3);

    pub fn stream(self) -> *mut libc::FILE {
        match self.0 % 4 {
            _ if self.0 == 0 => stop("a kernel passed a null stream to a function of <stdio.h>"),
            0 => self.0 as _,
            // SAFETY: the C library sets the variable before any code of the program runs.
            1 => unsafe { stdin },
            number => standard_streams()[number as usize - 2] as _,
        }
    }

    fn write(self, bytes: &[u8]) -> usize {
        // SAFETY: the buffer has that many bytes, and the kernel answers for its stream.
        unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.stream()) }
    }
}

/// Each lane's stream, which it sends unless the opcode implies one.
async fn files(port: &mut Port, implied: Option<File>) -> impl Iterator<Item = File> + use<> {
    let sent = match implied {
        Some(_) => Vec::new(),
        None => port.receive().await,
    };
    let sent = sent.into_iter().map(|packet| File(packet[0]));
    sent.chain(iter::repeat(implied).map_while(|file| file))
}

pub(super) async fn write(port: &mut Port, file: Option<File>, ending: &[u8]) {
    let files = files(port, file).await;
    let mut counts = Vec::new();
    for (file, mut bytes) in files.zip(port.receive_bytes().await) {
        bytes.extend(ending);
        counts.push([file.write(&bytes) as u64]);
    }
    port.send(&counts).await;
}

/// Room for what a lane asks to read.
fn buffer(size: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if bytes.try_reserve_exact(size as usize).is_err() {
        stop(format_args!(
            "a kernel asks to read {size} bytes, for which the host has no room"
        ));
    }
    bytes
}

pub(super) async fn read(port: &mut Port) {
    let mut lanes = Vec::new();
    for [size, file, ..] in port.receive().await {
        let mut bytes = buffer(size);
        // SAFETY: the buffer has room for `size` bytes, of which `fread` sets as many as it says.
        // The kernel answers for its stream.
        unsafe {
            let start = bytes.as_mut_ptr().cast();
            bytes.set_len(libc::fread(start, 1, size as usize, File(file).stream()));
        }
        lanes.push(bytes);
    }
    port.send_bytes(&lanes).await;
    let counts: Vec<_> = lanes.iter().map(|bytes| [bytes.len() as u64]).collect();
    port.send(&counts).await;
}

/// Sends each line with its terminating zero, and nothing at the end of the file.
pub(super) async fn read_line(port: &mut Port) {
    let mut lanes = Vec::new();
    for [size, file, ..] in port.receive().await {
        let size = (size as i32).max(0);
        let mut line = buffer(size as u64);
        // SAFETY: the buffer has room for `size` bytes, and holds a C string if `fgets` succeeds.
        // The kernel answers for its stream.
        unsafe {
            let start = line.as_mut_ptr().cast();
            if !libc::fgets(start, size, File(file).stream()).is_null() {
                line.set_len(libc::strlen(start) + 1);
            }
        }
        lanes.push(line);
    }
    port.send_bytes(&lanes).await;
}

/// How a `va_list` lays out its arguments.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Packed,
    Aligned,
}

/// Each argument of the format, with its place in the `va_list`.
fn places(format: &[u8], layout: Layout) -> Vec<(Argument, std::ops::Range<usize>)> {
    let mut end = 0usize;
    let place = |argument| {
        let size = if argument == Argument::Int { 4 } else { 8 };
        let start = match layout {
            Layout::Packed => end,
            Layout::Aligned => end.next_multiple_of(size),
        };
        end = start + size;
        (argument, start..end)
    };
    printf::arguments(format).into_iter().map(place).collect()
}

/// The wave sends its formats and learns how many bytes of arguments they take. It sends those, and
/// then each string whose address the host sends back, until every address is null.
pub(super) async fn print(port: &mut Port, file: Option<File>, layout: Layout) {
    let files = files(port, file).await;
    let formats = port.receive_bytes().await;
    let formats: Vec<_> = formats.iter().map(|format| text_of(format)).collect();
    let places: Vec<_> = formats.iter().map(|text| places(text, layout)).collect();
    let ends = places.iter().map(|lane| lane.last().map(|last| last.1.end));
    let sizes: Vec<_> = ends.map(|end| [end.unwrap_or(0) as u64]).collect();
    port.send(&sizes).await;

    let (mut values, mut addresses) = (Vec::new(), Vec::new());
    for (list, places) in iter::zip(port.receive_bytes().await, places) {
        let lane = places.into_iter().map(|(argument, place)| {
            let bytes = list.get(place).unwrap_or_default().iter().rev();
            (
                argument,
                bytes.fold(0, |word, &byte| word << 8 | byte as u64),
            )
        });
        let lane: Vec<_> = lane.collect();
        let strings = lane
            .iter()
            .filter(|&&(kind, address)| kind == Argument::String && address != 0);
        addresses.push(strings.map(|string| string.1).collect::<Vec<_>>());
        values.push(lane);
    }

    let mut rounds = Vec::new();
    for round in 0..addresses.iter().map(Vec::len).max().unwrap_or_default() {
        let next = |lane: &Vec<u64>| [0, lane.get(round).copied().unwrap_or_default()];
        let packets: Vec<_> = addresses.iter().map(next).collect();
        port.send(&packets).await;
        rounds.push(port.receive_bytes().await);
    }

    let (mut results, mut text) = (Vec::new(), Vec::new());
    for (lane, (file, values)) in files.zip(values).enumerate() {
        let mut record = printf::Record::new(formats[lane]);
        let mut strings = rounds.iter().map(|round| text_of(&round[lane]));
        for value in values {
            match value {
                (Argument::String, 0) => record.push_string(None),
                (Argument::String, _) => record.push_string(strings.next()),
                (_, word) => record.push_word(word),
            }
        }
        text.clear();
        record.format(&mut text);
        let is_written = file.write(&text) == text.len();
        results.push([
            if is_written {
                text.len() as u64
            } else {
                u64::MAX
            },
            0,
        ]);
    }
    port.send(&results).await;
}

/// A C string without its terminating zero.
pub(super) fn text_of(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
