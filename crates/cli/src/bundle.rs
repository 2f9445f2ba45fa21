//! The bundles that clang puts HIP code in, plain or compressed.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;

pub const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &str = "CCOB";

/// The largest bundle that is decompressed, in bytes (16 GiB).
pub const MAX_DECOMPRESSED_SIZE: u64 = 16 << 30;
/// The most entries that one bundle may hold. It has one for each target.
pub const MAX_ENTRIES: u64 = 1024;

/// A bundle, decompressed if need be.
pub struct Bundle<'a> {
    bytes: Cow<'a, [u8]>,
    /// How many bytes of the input it took. Another bundle may follow.
    pub size: usize,
}

pub struct Entry<'a> {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub id: &'a str,
    pub image: &'a [u8],
}

impl<'a> Bundle<'a> {
    /// Reads the bundle at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        match bytes.strip_prefix(COMPRESSED_MAGIC.as_bytes()) {
            Some(mut rest) => {
                let plain = decompress(&mut rest)?;
                Ok(Self {
                    bytes: plain.into(),
                    size: bytes.len() - rest.len(),
                })
            }
            None => Ok(Self {
                bytes: bytes.into(),
                size: read_entries(bytes)?.1,
            }),
        }
    }

    pub fn entries(&self) -> Result<Vec<Entry<'_>>> {
        Ok(read_entries(&self.bytes)?.0)
    }
}

fn take<'a>(rest: &mut &'a [u8], len: u64) -> Result<&'a [u8]> {
    rest.split_off(..len as usize)
        .context("truncated bundle: it ends inside its header")
}

fn number(rest: &mut &[u8], width: u64) -> Result<u64> {
    Ok(take(rest, width)?
        .iter()
        .rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// The entries, and where the last of them ends.
fn read_entries(bytes: &[u8]) -> Result<(Vec<Entry<'_>>, usize)> {
    let rest = &mut bytes
        .strip_prefix(MAGIC.as_bytes())
        .context("not an offload bundle")?;
    let count = number(rest, 8)?;
    ensure!(
        count <= MAX_ENTRIES,
        "the bundle has {count} entries, over the limit of {MAX_ENTRIES}"
    );
    let (mut entries, mut size) = (Vec::new(), 0);
    for _ in 0..count {
        let (offset, len, id_len) = (number(rest, 8)?, number(rest, 8)?, number(rest, 8)?);
        let id = str::from_utf8(take(rest, id_len)?)
            .context("malformed bundle: an entry's name is not text")?;
        let end = offset.saturating_add(len) as usize;
        let image = bytes.get(offset as usize..end).with_context(|| {
            format!(
                "truncated bundle: {id} ends at byte {end}, but there are only {}",
                bytes.len()
            )
        })?;
        size = size.max(end);
        entries.push(Entry { id, image });
    }
    Ok((entries, size.max(bytes.len() - rest.len())))
}

/// Reads what follows the magic of a compressed bundle, and leaves `rest` after it.
fn decompress(rest: &mut &[u8]) -> Result<Vec<u8>> {
    const CORRUPT: &str = "the compressed bundle is truncated or corrupt";
    let (version, method) = (number(rest, 2)?, number(rest, 2)?);
    let (total_size_width, size_width) = match version {
        1 => (0, 4),
        2 => (4, 4),
        3 => (8, 8),
        _ => bail!("compressed bundle version {version} is not supported, only 1 to 3"),
    };
    take(rest, total_size_width)?;
    let size = number(rest, size_width)?;
    let _hash = take(rest, 8)?;
    ensure!(
        size <= MAX_DECOMPRESSED_SIZE,
        "the bundle decompresses to {size} bytes, over the limit of {} GiB",
        MAX_DECOMPRESSED_SIZE >> 30
    );
    let decoder: Box<dyn Read> = match method {
        0 => Box::new(ZlibDecoder::new(rest)),
        1 => {
            let window = size
                .next_power_of_two()
                .max(ruzstd::decoding::DEFAULT_MAX_WINDOW_SIZE);
            Box::new(StreamingDecoder::new_with_max_window_size(rest, window).context(CORRUPT)?)
        }
        _ => bail!("the bundle uses compression method {method}, which is neither zlib nor zstd"),
    };
    let mut plain = Vec::new();
    decoder
        .take(size + 1)
        .read_to_end(&mut plain)
        .context(CORRUPT)?;
    ensure!(
        plain.len() as u64 == size,
        "{CORRUPT}: it does not hold the {size} bytes that it states"
    );
    Ok(plain)
}
