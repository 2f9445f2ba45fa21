//! Division and square root, as clang expands them, are correctly rounded at every extreme.

use crate::device::{Image, Launch, TIERS};
use crate::tools::setting;
use crate::{Machine, assert_none};

const SOURCE: &str = "
#define KERNEL(T, SQRT) \\
  __attribute__((amdgpu_kernel, visibility(\"protected\"))) void divide_##T(unsigned long (*pairs)[2]) { \\
    unsigned long *pair = pairs[__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x()]; \\
    T *a = (T *)&pair[0], *b = (T *)&pair[1]; \\
    *a /= *b; \\
    *b = SQRT(*b); \\
  }
KERNEL(float, __builtin_sqrtf)
KERNEL(double, __builtin_sqrt)
";

struct Format {
    name: &'static str,
    exponent_bits: u32,
    fraction_bits: u32,
    /// The quotient of two values, and the root of the second.
    on_host: fn(u64, u64) -> [u64; 2],
}

const FORMATS: [Format; 2] = [
    Format {
        name: "float",
        exponent_bits: 8,
        fraction_bits: 23,
        on_host: |a, b| {
            let [a, b] = [a, b].map(|bits| f32::from_bits(bits as u32));
            [a / b, b.sqrt()].map(|value| value.to_bits().into())
        },
    },
    Format {
        name: "double",
        exponent_bits: 11,
        fraction_bits: 52,
        on_host: |a, b| {
            let [a, b] = [a, b].map(f64::from_bits);
            [a / b, b.sqrt()].map(f64::to_bits)
        },
    },
];

impl Format {
    /// A value whose exponent is near an end of the range, near zero, or anywhere. Compiled code has its
    /// own way to divide those near zero, but only if a whole wave has no others.
    fn random(&self, rng: &mut fastrand::Rng, is_near_zero: bool) -> u64 {
        let (top, near) = (
            (1 << self.exponent_bits) - 1,
            u64::from(self.fraction_bits) + 4,
        );
        let exponent = match if is_near_zero { 4 } else { rng.u32(..8) } {
            0 => rng.u64(..3),
            1 => rng.u64(..near),
            2 => top - rng.u64(..4),
            3 => top - rng.u64(..near),
            4 => top / 2 - near + rng.u64(..2 * near),
            5 => top / 2 - 2 + rng.u64(..4),
            _ => rng.u64(..top),
        };
        let ones = (1 << self.fraction_bits) - 1;
        let fraction = match rng.u32(..6) {
            0 => 0,
            1 => ones - rng.u64(..3),
            2 => rng.u64(..=ones) >> rng.u32(..self.fraction_bits),
            _ => rng.u64(..=ones),
        };
        (u64::from(rng.bool()) << self.exponent_bits | exponent) << self.fraction_bits | fraction
    }

    fn is_nan(&self, bits: u64) -> bool {
        let magnitude = bits & ((1 << (self.exponent_bits + self.fraction_bits)) - 1);
        magnitude > ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }
}

/// With f32 denormals flushed, the division sequence turns them on and off around its middle.
#[test]
fn flushing_denormals() {
    let flags = ["-O2", "-fno-math-errno", "-fdenormal-fp-math=preserve-sign"];
    let pairs = [
        (1.0, 3.0),
        (1e-37, 7.0),
        (1e-37, 1e3),
        (1e-40, 1e-3),
        (1e30, 3e38f32),
    ];
    let flushed = |value: f32| if value.is_subnormal() { 0.0 } else { value };
    for (machine, tier) in [Machine::GFX90A, Machine::GFX1100]
        .into_iter()
        .flat_map(|machine| TIERS.map(|tier| (machine, tier)))
    {
        let image = Image::compile(machine, SOURCE, &flags).unwrap();
        let mut cells: Vec<u64> = pairs
            .iter()
            .flat_map(|&(a, b): &(f32, f32)| [a, b])
            .map(|x| x.to_bits().into())
            .collect();
        image
            .run(
                "divide_float",
                Launch::new(1, pairs.len() as u16, tier),
                &mut [&mut cells],
            )
            .unwrap();
        let quotients: Vec<_> = cells
            .chunks(2)
            .map(|cell| f32::from_bits(cell[0] as u32))
            .collect();
        assert_eq!(
            quotients,
            pairs.map(|(a, b)| flushed(flushed(a) / b)),
            "{machine}"
        );
    }
}

#[test]
fn correctly_rounded() {
    let mut rng = fastrand::Rng::with_seed(setting("AMDGCN_TEST_SEED", 0));
    let groups = setting("AMDGCN_TEST_DIVISIONS", 8192).div_ceil(64);
    let mut failures = Vec::new();
    for machine in Machine::ALL {
        let image = Image::compile(machine, SOURCE, &["-O2", "-fno-math-errno"]).unwrap();
        for (format, tier) in FORMATS
            .iter()
            .flat_map(|format| TIERS.map(|tier| (format, tier)))
        {
            let operands: Vec<_> = (0..128 * groups)
                .map(|at| format.random(&mut rng, at < 32 * groups))
                .collect();
            let mut results = operands.clone();
            let launch = Launch::new(groups as u32, 64, tier);
            image
                .run(
                    &format!("divide_{}", format.name),
                    launch,
                    &mut [&mut results],
                )
                .unwrap();
            for (pair, results) in operands.chunks(2).zip(results.chunks(2)) {
                let expected = (format.on_host)(pair[0], pair[1]);
                let same = |(&a, b)| a == b || (format.is_nan(a) && format.is_nan(b));
                if !results.iter().zip(expected).all(same) {
                    failures.push(format!(
                        "{machine}: {pair:x?} gave {results:x?}, not {expected:x?}"
                    ));
                }
            }
        }
    }
    assert_none(&failures);
}
