use omprtl_amdgpu::image::container::Container;
use omprtl_amdgpu::image::{
    CodeObject, Error, MAX_IMAGE_SIZE, MAX_KERNELS, MAX_METADATA_DEPTH, ValueKind,
};
use rmp::encode::{write_array_len, write_map_len, write_str, write_uint};

use crate::against_llvm::package;
use crate::{GFX90A, assemble};

fn read_all(image: &[u8]) -> Result<(), Error> {
    let object = CodeObject::parse(image)?;
    let target = object.target_id();
    object
        .undefined_symbols()
        .for_each(|name| assert!(!name.is_empty()));
    for kernel in object.kernels()? {
        let _ = object.kernel(&kernel.name);
        if let Some(occupancy) = kernel.occupancy(&target, None, 0) {
            assert!(occupancy.waves_per_simd <= occupancy.max_waves_per_simd);
        }
        for metadata in kernel.metadata.iter() {
            assert!(
                metadata.arguments.iter().all(
                    |argument| argument.offset + argument.size <= metadata.kernarg_segment_size
                )
            );
        }
    }
    Ok(())
}

fn mutate(bytes: &[u8], random: &mut fastrand::Rng, span: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..5) {
        // The headers at both ends steer everything else, so they get most of the damage.
        let at = match random.u8(..3) {
            0 => random.usize(..span),
            1 => bytes.len() - 1 - random.usize(..span),
            _ => random.usize(..bytes.len()),
        };
        let run = at..bytes.len().min(at + [1, 1, 4, 8][random.usize(..4)]);
        bytes[run].fill([0, 0xff, random.u8(..)][random.usize(..3)]);
    }
    bytes
}

#[test]
fn damaged_code_objects_are_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let refused = (0..1500)
        .filter(|_| read_all(&mutate(&GFX90A, &mut random, 1000)).is_err())
        .count();
    assert!((300..1400).contains(&refused), "{refused}");
}

#[test]
fn damaged_containers_are_read_or_refused() {
    let (bytes, mut random) = (package(19), fastrand::Rng::with_seed(2));
    let refused = (0..5000)
        .filter(|_| Container::parse(&mutate(&bytes, &mut random, 160)).is_err())
        .count();
    assert!((500..4500).contains(&refused), "{refused}");
}

#[test]
fn every_truncation_is_called_one() {
    for len in 4..GFX90A.len() {
        assert!(
            matches!(CodeObject::parse(&GFX90A[..len]), Err(Error::Truncated { size, .. }) if size == len),
            "{len}"
        );
    }
    let container = package(19);
    for len in 4..container.len() {
        assert!(
            matches!(
                Container::parse(&container[..len]),
                Err(Error::Truncated { .. })
            ),
            "{len}"
        );
    }
}

#[test]
fn wrong_headers_say_what_to_do() {
    for (at, value, message) in [
        (7, 65, "--target=amdgcn-amd-amdhsa"),
        (8, 1, "code object version 3 is not supported"),
        (8, 5, "code object version 7 is not supported"),
        (18, 190, "it is an NVIDIA CUDA binary"),
        (
            58,
            40,
            "the section header table has entries of 40 bytes, not 64",
        ),
    ] {
        let mut image = GFX90A.clone();
        image[at] = value;
        let error = read_all(&image).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

/// Metadata for the kernel `k` with one argument, and `extra` as the value of an unknown key.
fn metadata(argument_offset: u64, kind: &str, extra: &[u8]) -> Vec<u8> {
    let mut out = b"\x81\xaeamdhsa.kernels\x91\x87\xa7.symbol\xa4k.kd\xa4.new".to_vec();
    out.extend(extra);
    let numbers = |out: &mut Vec<u8>, pairs: &[(&str, u64)]| {
        for (key, value) in pairs {
            write_str(out, key).unwrap();
            write_uint(out, *value).unwrap();
        }
    };
    numbers(
        &mut out,
        &[
            (".kernarg_segment_size", 16),
            (".kernarg_segment_align", 8),
            (".max_flat_workgroup_size", 256),
            (".wavefront_size", 64),
        ],
    );
    write_str(&mut out, ".args").unwrap();
    write_array_len(&mut out, 1).unwrap();
    write_map_len(&mut out, 3).unwrap();
    numbers(&mut out, &[(".offset", argument_offset), (".size", 8)]);
    write_str(&mut out, ".value_kind").unwrap();
    write_str(&mut out, kind).unwrap();
    out
}

#[test]
fn unknown_keys_and_kinds_are_tolerated() {
    let odd_values = b"\x96\xcb12345678\xc4\x01x\xd5\x01ab\xc7\x01\x02x\xde\x00\x01\xc0\xff\xd1ab";
    let object =
        CodeObject::parse(assemble(Some(&metadata(8, "hidden_novelty", odd_values)))).unwrap();
    let kernel = object.kernel("k").unwrap().metadata.unwrap();
    assert_eq!(
        (
            kernel.arguments[0].kind,
            kernel.explicit_arguments().count()
        ),
        (ValueKind::HiddenUnknown, 0)
    );
}

#[test]
fn bad_metadata_says_what_is_wrong() {
    for (note, message) in [
        (
            &metadata(12, "by_value", b"\0")[..],
            "8 bytes at offset 12 lies outside the kernarg segment of 16 bytes",
        ),
        (
            &metadata(1 << 32, "by_value", b"\0"),
            "expected an unsigned 32-bit number",
        ),
        (
            &metadata(0, "by_value", b"\0")[..50],
            "the note ends in the middle of a value",
        ),
        (
            b"\x81\xaeamdhsa.kernels\x91\x81\xa7.symbol\xa4k.kd",
            "a kernel has no .kernarg_segment_size",
        ),
        (b"---\namdhsa.kernels:", "expected a map"),
    ] {
        let error = read_all(&assemble(Some(note))).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn limits_are_enforced() {
    let nested = |levels| {
        assemble(Some(&metadata(
            0,
            "by_value",
            &[vec![0x91; levels], vec![0]].concat(),
        )))
    };
    assert_eq!(read_all(&nested(MAX_METADATA_DEPTH - 3)), Ok(()));
    assert_eq!(
        read_all(&nested(MAX_METADATA_DEPTH - 2)),
        Err(Error::TooDeep)
    );

    let mut crowded = b"\x81\xaeamdhsa.kernels".to_vec();
    write_array_len(&mut crowded, MAX_KERNELS as u32 + 1).unwrap();
    assert_eq!(
        read_all(&assemble(Some(&crowded))),
        Err(Error::TooManyKernels)
    );

    // Zeroed memory is not committed until it is touched.
    let huge = vec![0; MAX_IMAGE_SIZE as usize + 1];
    assert_eq!(read_all(&huge), Err(Error::TooLarge(MAX_IMAGE_SIZE + 1)));
}

#[test]
fn lookups_in_any_order_read_only_as_far_as_they_must() {
    let kernels = CodeObject::parse(&*GFX90A).unwrap().kernels().unwrap();
    let mut image = GFX90A.clone();
    let last_key = image
        .windows(8)
        .rposition(|key| key == b"\xa7.symbol")
        .unwrap();
    image[last_key] = 0xc1;
    let object = CodeObject::parse(image).unwrap();
    for index in [3, 0, 7, 6, 7, 3] {
        match object.kernel(&kernels[index].name) {
            Err(Error::Metadata { offset, .. }) => assert_eq!((index, offset), (7, last_key)),
            found => assert_eq!(found.as_ref(), Ok(&kernels[index])),
        }
    }
}

#[test]
fn lists_of_one_length_are_told_apart_in_any_order() {
    let types = [
        ("int", 4),
        ("int", 4),
        ("long", 8),
        ("int", 4),
        ("long", 8),
        ("long", 8),
    ];
    let define = |(index, (name, _)): (usize, &(&str, u32))| {
        format!("kernel void k{index}({name} x) {{}}\n")
    };
    let source: String = types.iter().enumerate().map(define).collect();
    let image = crate::compile_with(19, &source, "-mcpu=gfx90a");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let object = CodeObject::parse(&*image).unwrap();
        for _ in 0..12 {
            let index = random.usize(..types.len());
            let kernel = object.kernel(&format!("k{index}")).unwrap();
            assert_eq!(kernel.metadata.unwrap().arguments[0].size, types[index].1);
        }
    }
}
