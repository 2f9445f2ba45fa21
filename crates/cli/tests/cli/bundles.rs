//! The readers of host files, on input that clang would not write.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use omprtl_cli::bundle::{MAGIC, MAX_DECOMPRESSED_SIZE, MAX_ENTRIES};
use omprtl_cli::images;

use crate::{WORK, transcript};

fn labels(bytes: &[u8]) -> anyhow::Result<Vec<String>> {
    let mut labels = Vec::new();
    images::for_each(bytes, &mut |image| {
        labels.push(image.label.to_owned());
        Ok(())
    })?;
    Ok(labels)
}

/// A zlib bundle whose header ends with `sizes` and a hash.
fn compressed(version: u8, sizes: &[u8], contents: &[u8]) -> Vec<u8> {
    let header = [b"CCOB", &[version, 0, 0, 0], sizes, &[0; 8]].concat();
    let mut encoder = ZlibEncoder::new(header, Compression::fast());
    encoder.write_all(contents).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn version_1_bundles_with_zlib_follow_one_another() {
    let plain = fs::read(WORK.join("plain.hipfb")).unwrap();
    let bundle = compressed(1, &(plain.len() as u32).to_le_bytes(), &plain);
    assert_eq!(
        labels(&[&bundle[..], &[0; 9], &bundle, &plain].concat()).unwrap(),
        ["gfx90a:xnack+"; 3]
    );
}

#[test]
fn damaged_files_are_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(4);
    for name in [
        "plain.hipfb",
        "compressed-19.o",
        "compressed-22.o",
        "regions.o",
    ] {
        let mut bytes = fs::read(WORK.join(name)).unwrap();
        let used: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
        let mut refused = 0;
        for round in 0..300 {
            let at = used[random.usize(..if round % 2 == 0 { 40 } else { used.len() })];
            let original = std::mem::replace(&mut bytes[at], random.u8(..));
            refused += usize::from(labels(&bytes).is_err());
            bytes[at] = original;
        }
        assert!((1..300).contains(&refused), "{name}: {refused}");
    }
}

#[test]
fn limits_are_refused_in_little_memory_and_time() {
    let sizes = |size: u64| [0, size].map(u64::to_le_bytes).concat();
    let image = fs::read(WORK.join("kernels.co")).unwrap();
    let with_metadata = |metadata: &[u8]| {
        let start = memchr::memmem::find(&image, b"AMDGPU\0\0").unwrap() + 8;
        [&image[..start], metadata, &image[start + metadata.len()..]].concat()
    };
    for (name, bytes) in [
        (
            "over-size",
            compressed(3, &sizes(MAX_DECOMPRESSED_SIZE + 1), &[]),
        ),
        (
            "overstated",
            compressed(3, &sizes(MAX_DECOMPRESSED_SIZE), MAGIC.as_bytes()),
        ),
        ("understated", compressed(3, &sizes(100), &[0; 1 << 20])),
        (
            "many-entries",
            [MAGIC.as_bytes(), &(MAX_ENTRIES + 1).to_le_bytes()].concat(),
        ),
        (
            "many-kernels",
            with_metadata(b"\x81\xaeamdhsa.kernels\xdd\xff\xff\xff\xff"),
        ),
        (
            "deep",
            with_metadata(&[&b"\x81\xa1x"[..], &[0x91; 2000]].concat()),
        ),
    ] {
        fs::write(WORK.join(name), bytes).unwrap();
    }
    insta::assert_snapshot!(transcript(&[
        "cp kernels.co huge; truncate -s 5G huge; (ulimit -d 32000 -t 2; omprtl inspect huge); rm huge",
        "ulimit -v 64000 -t 2; omprtl inspect over-size overstated understated many-entries many-kernels deep",
    ]));
}
