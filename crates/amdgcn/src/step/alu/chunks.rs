//! Runs a vector operation a chunk at a time, in a form that the Rust compiler turns into vector code.
//!
//! The inactive lanes of a chunk are computed too, and their results dropped.

use super::lane::{LaneFn, Output, Width};
use super::prepared::{Prepared, Run};
use crate::machine::Wave;
use crate::step::simd::{Avx2, Avx512, Simd};

/// An operation's code for each width.
#[derive(Clone, Copy)]
pub struct InChunks {
    pub avx2: Run,
    pub avx512: Run,
}

impl InChunks {
    /// Runs `Quick` if `Usual` holds in every active lane, and otherwise `F`.
    pub const fn with_shortcut<A, F: LaneFn<A>, Usual: LaneFn<A>, Quick: LaneFn<A>>() -> Self {
        Self {
            avx2: shortcut_on_avx2::<A, F, Usual, Quick>,
            avx512: shortcut_on_avx512::<A, F, Usual, Quick>,
        }
    }

    pub const fn of<A, F: LaneFn<A>>() -> Self {
        Self {
            avx2: on_avx2::<A, F>,
            avx512: on_avx512::<A, F>,
        }
    }
}

macro_rules! entry_points {
    ($($simd:ident $plain:ident $shortcut:ident $features:literal;)*) => {$(
        #[inline(never)]
        #[target_feature(enable = $features)]
        fn $plain<A, F: LaneFn<A>>(prepared: &Prepared, wave: &mut Wave) {
            // Halves are converted one by one, so a wider copy of their code would gain nothing.
            if const { $simd::LANES > Avx2::LANES && takes_halves::<A, F>() } {
                on_avx2::<A, F>(prepared, wave)
            } else {
                run::<_, A, F>($simd::new(), prepared, wave)
            }
        }

        #[target_feature(enable = $features)]
        fn $shortcut<A, F: LaneFn<A>, Usual: LaneFn<A>, Quick: LaneFn<A>>(prepared: &Prepared, wave: &mut Wave) {
            if const { !takes_halves::<A, F>() } && compute::<_, A, Usual>($simd::new(), prepared, wave) == wave.exec() {
                run::<_, A, Quick>($simd::new(), prepared, wave)
            } else {
                on_avx2::<A, F>(prepared, wave)
            }
        }
    )*};
}

entry_points! {
    Avx2 on_avx2 shortcut_on_avx2 "avx2,fma,bmi1,bmi2,lzcnt,popcnt";
    Avx512 on_avx512 shortcut_on_avx512 "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt";
}

const fn takes_halves<A, F: LaneFn<A>>() -> bool {
    F::IS_FLOAT[0] && matches!(F::SOURCES[0], Width::Word)
}

macro_rules! for_each_source {
    ($source:ident => $value:expr) => {
        for_each_source!($source => $value; 0 1 2 3)
    };
    ($source:ident => $value:expr; $($index:literal)*) => {
        [$({ const $source: usize = $index; $value }),*]
    };
}

#[inline(always)]
fn run<S: Simd, A, F: LaneFn<A>>(simd: S, prepared: &Prepared, wave: &mut Wave) {
    let flags = compute::<S, A, F>(simd, prepared, wave);
    if F::Result::HAS_FLAG {
        // One store, for which a load of the pair need not wait.
        match wave.size() {
            32 => wave.set_scalar(prepared.flag, flags as u32),
            _ => wave.set_scalars(prepared.flag, 2, flags),
        }
    }
}

/// Writes the values, and gives the flags.
#[inline(always)]
fn compute<S: Simd, A, F: LaneFn<A>>(simd: S, prepared: &Prepared, wave: &mut Wave) -> u64 {
    let (sources, exec, zero) = (&prepared.sources, wave.exec(), simd.splat(0));
    let (dst, mut flags) = (prepared.dst.index(), 0);
    let shared = for_each_source!(N => [sources[N].shared(wave, 0), sources[N].shared(wave, 1)]);
    let rows = for_each_source!(N => sources[N].rows.index());
    for (chunk, mask) in simd.chunks(exec) {
        macro_rules! read {
            ($source:ident, $dword:literal) => {
                simd.xor(
                    simd.read(&wave.rows[rows[$source] + $dword], chunk),
                    simd.splat(shared[$source][$dword]),
                )
            };
        }
        let operands = for_each_source!(N => match const { F::SOURCES[N] } {
            Width::Absent => [zero; 2],
            _ if const { F::IS_PARAMETER[N] } => [simd.splat(shared[N][0]), zero],
            Width::Bit => {
                let bits = u64::from(shared[N][0]) | u64::from(shared[N][1]) << 32;
                [simd.spread(bits >> chunk), zero]
            }
            Width::Word | Width::Dword => [read!(N, 0), zero],
            Width::Pair => [read!(N, 0), read!(N, 1)],
        });
        let ([low, high], flag) = if const { has_pairs::<A, F>() } {
            on_quadwords::<S, A, F>(simd, operands)
        } else {
            on_dwords::<S, A, F>(simd, operands)
        };
        if const { F::Result::WIDTH.dwords() > 0 } {
            simd.write(&mut wave.rows[dst], chunk, mask, low);
        }
        if const { F::Result::WIDTH.dwords() > 1 } {
            simd.write(&mut wave.rows[dst + 1], chunk, mask, high);
        }
        if F::Result::HAS_FLAG {
            flags |= simd.signs(flag) << chunk;
        }
    }
    flags & exec
}

const fn has_pairs<A, F: LaneFn<A>>() -> bool {
    use Width::Pair;
    matches!(
        F::SOURCES,
        [Pair, ..] | [_, Pair, ..] | [.., Pair, _] | [.., Pair]
    ) || matches!(F::Result::WIDTH, Pair)
}

/// The low and high dwords of a chunk's values.
type Halves<S> = [<S as Simd>::Vector; 2];

/// Gives the results, and the flags as signs.
#[inline(always)]
fn on_dwords<S: Simd, A, F: LaneFn<A>>(
    simd: S,
    operands: [Halves<S>; 4],
) -> (Halves<S>, S::Vector) {
    let operands = for_each_source!(N => simd.dwords(operands[N][0]));
    let [mut values, mut flags] = [simd.dwords(simd.splat(0)); 2];
    for lane in 0..S::LANES {
        let outcome = F::apply(for_each_source!(N => operands[N].as_ref()[lane].into()));
        values.as_mut()[lane] = outcome.value as u32;
        flags.as_mut()[lane] = u32::from(outcome.flag).wrapping_neg();
    }
    ([simd.of_dwords(values); 2], simd.of_dwords(flags))
}

/// As [`on_dwords`].
#[inline(always)]
fn on_quadwords<S: Simd, A, F: LaneFn<A>>(
    simd: S,
    operands: [Halves<S>; 4],
) -> (Halves<S>, S::Vector) {
    let operands = for_each_source!(N => simd.join(operands[N]));
    let [mut values, mut flags] = [[simd.splat(0); 2]; 2];
    for half in 0..2 {
        let operands = for_each_source!(N => simd.quadwords(match const { F::SOURCES[N] } {
        Width::Pair => simd.opaque(operands[N][half]),
        _ => operands[N][half],
        }));
        let [mut value, mut flag] = [simd.quadwords(simd.splat(0)); 2];
        for lane in 0..S::LANES / 2 {
            let outcome = F::apply(for_each_source!(N => operands[N].as_ref()[lane]));
            value.as_mut()[lane] = outcome.value;
            flag.as_mut()[lane] = u64::from(outcome.flag).wrapping_neg();
        }
        (values[half], flags[half]) = (simd.of_quadwords(value), simd.of_quadwords(flag));
    }
    (simd.split(values), simd.split(flags)[0])
}
