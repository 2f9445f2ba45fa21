#![no_main]

use omprtl_amdgpu::image::TargetId;

libfuzzer_sys::fuzz_target!(|list: &str| {
    let targets: Vec<TargetId> = list
        .split(',')
        .filter_map(|text| text.parse().ok())
        .collect();
    let Some((image, device)) = targets.split_first() else {
        return;
    };
    assert_eq!(image.to_string().parse().as_ref(), Ok(image));
    assert_eq!(image.fits(&targets), Ok(()));
    if let Err(mismatch) = image.fits(device) {
        assert!(mismatch.to_string().contains(image.processor()));
    }
});
