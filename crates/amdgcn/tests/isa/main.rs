//! The decoder against llvm-mc, and the executor against the host's processor.

mod c_kernels;
mod compilation;
mod containment;
mod device;
mod division;
mod encodings;
mod every_opcode;
mod instructions;
mod layers;
mod litmus;
mod llvm_mc;
mod profile;
mod progress;
mod random_words;
mod tools;

use omprtl_amdgcn::isa::{Generation, Target, WaveSize};

/// A target at one of its wave sizes.
#[derive(Clone, Copy, Debug)]
struct Machine {
    target: Target,
    wave_size: WaveSize,
}

impl Machine {
    const GFX906: Self = Self::usual(Target::Gfx906);
    const GFX908: Self = Self::usual(Target::Gfx908);
    const GFX90A: Self = Self::usual(Target::Gfx90a);
    const GFX942: Self = Self::usual(Target::Gfx942);
    const GFX1030: Self = Self::usual(Target::Gfx1030);
    const GFX1100: Self = Self::usual(Target::Gfx1100);
    const GFX1030_WAVE64: Self = Self::wave64(Target::Gfx1030);
    const GFX1100_WAVE64: Self = Self::wave64(Target::Gfx1100);
    const ALL: [Self; 8] = [
        Self::GFX906,
        Self::GFX908,
        Self::GFX90A,
        Self::GFX942,
        Self::GFX1030,
        Self::GFX1100,
        Self::GFX1030_WAVE64,
        Self::GFX1100_WAVE64,
    ];

    const fn usual(target: Target) -> Self {
        Self {
            target,
            wave_size: target.default_wave_size(),
        }
    }

    const fn wave64(target: Target) -> Self {
        Self {
            target,
            wave_size: WaveSize::Wave64,
        }
    }

    fn generation(self) -> Generation {
        self.target.generation()
    }

    fn lanes(self) -> usize {
        self.wave_size.lanes()
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-wave{}", self.target, self.lanes())
    }
}

/// Fails, showing the first of them, if there are any `failures`.
#[track_caller]
fn assert_none(failures: &[String]) {
    let shown = &failures[..failures.len().min(40)];
    assert!(
        failures.is_empty(),
        "{} failures:\n{}",
        failures.len(),
        shown.join("\n")
    );
}
