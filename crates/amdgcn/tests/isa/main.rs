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
mod matrices;
mod profile;
mod progress;
mod random_words;
mod targets;
mod tools;

use omprtl_amdgcn::isa::{Generation, Target, WaveSize};

/// A target at one of its wave sizes.
#[derive(Clone, Copy, Debug)]
struct Machine {
    target: Target,
    wave_size: WaveSize,
}

impl Machine {
    const GFX906: Self = Self::usual("gfx906");
    const GFX908: Self = Self::usual("gfx908");
    const GFX90A: Self = Self::usual("gfx90a");
    const GFX942: Self = Self::usual("gfx942");
    const GFX950: Self = Self::usual("gfx950");
    const GFX1030: Self = Self::usual("gfx1030");
    const GFX1100: Self = Self::usual("gfx1100");
    const GFX1151: Self = Self::usual("gfx1151");
    const GFX1201: Self = Self::usual("gfx1201");
    /// One target of each instruction set, and one of each later generation in wave64.
    const ALL: [Self; 12] = [
        Self::GFX906,
        Self::GFX908,
        Self::GFX90A,
        Self::GFX942,
        Self::GFX1030,
        Self::GFX1100,
        Self::GFX1030.in_wave64(),
        Self::GFX1100.in_wave64(),
        Self::GFX950,
        Self::GFX1151,
        Self::GFX1201,
        Self::GFX1201.in_wave64(),
    ];

    /// Those that differ in how they reach memory and wait for each other.
    const WITH_OWN_MEMORY_MODEL: [Self; 9] = [
        Self::GFX906,
        Self::GFX908,
        Self::GFX90A,
        Self::GFX942,
        Self::GFX1030,
        Self::GFX1100,
        Self::GFX1030.in_wave64(),
        Self::GFX1100.in_wave64(),
        Self::GFX1201,
    ];

    const fn usual(name: &str) -> Self {
        let target = Target::named(name);
        let wave_size = target.set.default_wave_size();
        Self { target, wave_size }
    }

    const fn in_wave64(self) -> Self {
        let wave_size = WaveSize::Wave64;
        Self { wave_size, ..self }
    }

    fn generation(self) -> Generation {
        self.target.set.generation
    }

    /// The release of clang that builds for it, unless a later one is asked for.
    fn clang_release(self) -> u64 {
        let is_recent = [Self::GFX950, Self::GFX1151, Self::GFX1201]
            .iter()
            .any(|recent| recent.target == self.target);
        if is_recent { 22 } else { 19 }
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
