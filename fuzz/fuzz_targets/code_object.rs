#![no_main]

libfuzzer_sys::fuzz_target!(|image: &[u8]| omprtl_fuzz::read_code_object(image));
