//! Puts the input into a sound code object as the body of its metadata note.
#![no_main]

use std::sync::LazyLock;

static TEMPLATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/template.co")).unwrap()
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut image = TEMPLATE.clone();
    let start = image.len();
    image.extend(
        [7, body.len() as u32, 32]
            .map(u32::to_le_bytes)
            .as_flattened(),
    );
    image.extend(b"AMDGPU\0\0");
    image.extend(body);
    // Point section 1, the note, at what was appended.
    let note_header = usize::from_le_bytes(image[40..48].try_into().unwrap()) + 64;
    assert_eq!(
        image[note_header + 4],
        7,
        "section 1 of the template is not its note"
    );
    let extent = [start, image.len() - start].map(usize::to_le_bytes);
    image[note_header + 24..][..16].copy_from_slice(extent.as_flattened());
    omprtl_fuzz::read_code_object(&image);
});
