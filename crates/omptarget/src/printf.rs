//! The host side of the device library's `printf`.
//!
//! Device threads append records to a ring in shared memory, and wait if it is full. A record is a
//! row of 64-bit words: its size in bytes, which is stored last, then the format, then a word for
//! each argument. A string is its length, or all ones for null, followed by its padded bytes.

use std::ffi::{CString, c_int};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{Device, MemoryKind, Module};

use crate::backend::Queue;
use crate::failure::Result;

/// The device variable that points at the ring.
pub const RING_SYMBOL: &str = "__omprtl_printf_ring";

/// Positions in the ring's header, in words. Word 0 counts the bytes that the device has reserved.
const CONSUMED: usize = 8;
const CAPACITY: usize = 9;
const HEADER_WORDS: usize = 16;
const RING_WORDS: usize = (2 << 20) / 8;
const LARGEST_RECORD: u64 = 16384;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

pub struct Ring {
    device: &'static Device,
    address: u64,
    /// Held by the one thread that reads.
    record: Mutex<Vec<u8>>,
}

impl Ring {
    /// Makes a ring, and points the module's variable at it.
    pub fn attach(module: &Module) -> Result<Self> {
        let (device, size) = (module.device(), (HEADER_WORDS + RING_WORDS) * 8);
        let ring = Self {
            device,
            address: device.allocate(size, MemoryKind::Shared)?,
            record: Mutex::default(),
        };
        // SAFETY: the memory is new, and the host can write it.
        unsafe { ptr::write_bytes(ring.address as *mut u8, 0, size) };
        ring.words()[CAPACITY].store(RING_WORDS as u64 * 8, Ordering::Release);
        let (variable, mut stream) = (module.global(RING_SYMBOL)?, device.stream()?);
        // SAFETY: the write stays inside the variable.
        unsafe {
            stream.write(
                variable.address,
                &ring.address.to_le_bytes()[..variable.size.min(8)],
            )
        }?;
        stream.synchronize()?;
        Ok(ring)
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the ring owns these words, which the device also accesses atomically or in turn.
        unsafe {
            slice::from_raw_parts(self.address as *const AtomicU64, HEADER_WORDS + RING_WORDS)
        }
    }

    /// Prints the complete records, and says whether there were any.
    pub fn drain(&self) -> bool {
        let (header, ring) = self.words().split_at(HEADER_WORDS);
        let word = |position: u64| &ring[(position / 8) as usize % RING_WORDS];
        let mut record = lock(&self.record);
        let first = header[CONSUMED].load(Ordering::Relaxed);
        let (mut position, mut text) = (first, Vec::new());
        while position - first < RING_WORDS as u64 * 8 {
            let size = word(position)
                .load(Ordering::Acquire)
                .min(LARGEST_RECORD)
                .next_multiple_of(8);
            if size == 0 {
                break;
            }
            record.clear();
            for at in (position..position + size).step_by(8) {
                record.extend(word(at).load(Ordering::Relaxed).to_le_bytes());
                word(at).store(0, Ordering::Relaxed);
            }
            position += size;
            header[CONSUMED].store(position, Ordering::Release);
            format(&mut Record(&record[8..]), &mut text);
        }
        if !text.is_empty() {
            // SAFETY: the text is that long. C's stream keeps it in order with the host's output.
            unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
        }
        position != first
    }

    /// Waits for the queue, printing meanwhile, since a kernel stops when the ring is full.
    pub fn print_until_done(&self, queue: &mut Queue) -> Result {
        let mut quiet_since = Instant::now();
        loop {
            let done = queue.poll();
            // Another kernel's unfinished record may stand in front of this one's.
            let reserved = self.words()[0].load(Ordering::Acquire);
            let printed = self.drain();
            let is_behind = self.words()[CONSUMED].load(Ordering::Relaxed) < reserved;
            if done? && !is_behind {
                return Ok(());
            }
            if printed {
                quiet_since = Instant::now();
            }
            match quiet_since.elapsed() {
                quiet if quiet < Duration::from_millis(1) => thread::yield_now(),
                quiet => thread::sleep((quiet / 32).min(Duration::from_millis(1))),
            }
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // This fails only after a fork, when the memory is the parent's.
        let _ = self.device.free(self.address);
    }
}

/// The unread part of a record.
struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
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

/// Appends what `printf` would print. A conversion that is unknown or has no argument stays as text.
fn format(record: &mut Record<'_>, text: &mut Vec<u8>) {
    let mut rest = record.string().unwrap_or_default();
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        let modifiers = rest[percent + 1..]
            .iter()
            .take_while(|byte| b"-+ #'0123456789.*hlLjzt".contains(byte))
            .count();
        let (specification, after) =
            rest[percent..].split_at((modifiers + 2).min(rest.len() - percent));
        if convert(specification, record, text).is_none() {
            text.extend(specification);
        }
        rest = after;
    }
    text.extend(rest);
}

/// Formats one conversion with the C library. Its lengths are rewritten to suit the word passed.
fn convert(specification: &[u8], record: &mut Record<'_>, text: &mut Vec<u8>) -> Option<()> {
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
    if b"diouxX".contains(&conversion) {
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
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' | b'p' => {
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
        format(
            &mut Record(&[string(pattern), arguments.concat()].concat()),
            &mut text,
        );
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
    fn keeps_what_it_cannot_convert() {
        assert_eq!(printed("%q %n%d %d %", &[word(0), word(1)]), "%q 1 %d %");
    }
}
