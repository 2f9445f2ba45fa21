//! Bundles, plain and compressed, alone or in the host objects and archives that carry them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = omprtl_cli::images::for_each(bytes, &mut |image| {
        let _ = image.target_id();
        Ok(())
    });
});
