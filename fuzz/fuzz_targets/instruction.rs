#![no_main]

use amdgcn::isa::{DecodeError, Target, WaveSize, decode};

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    for &target in Target::ALL {
        for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
            match decode(target, wave_size, code) {
                Ok(instruction) => {
                    // An instruction depends on all of its own bytes, and on no others.
                    let own = &code[..instruction.length.into()];
                    assert_eq!(decode(target, wave_size, own), Ok(instruction));
                    assert_eq!(
                        decode(target, wave_size, &own[..own.len() - 1]),
                        Err(DecodeError::Truncated)
                    );
                }
                Err(error) => assert!(!error.to_string().is_empty()),
            }
        }
    }
});
