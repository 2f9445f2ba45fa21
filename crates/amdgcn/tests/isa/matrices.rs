//! Kernels multiply matrices through clang's builtins, and the host checks the products.
//!
//! Each lane works out which elements it holds, by the equations of AMD's Matrix Instruction
//! Calculator. The executor goes the other way, from an element to its lane.

use crate::device::{Image, Launch, TIERS};
use crate::{Machine, assert_none};

const PRELUDE: &str = "
#define VECTOR(element, count) element __attribute__((ext_vector_type(count)))
#define PLAIN(value) (value)
#define TO_BFLOAT(value) (short)(__builtin_bit_cast(unsigned, (float)(value)) >> 16)
#define FROM_BFLOAT(bits) __builtin_bit_cast(float, (unsigned)(bits) << 16)
";

/// A C type, and the macros that convert to it and from it.
type Number = (&'static str, &'static str, &'static str);
const F64: Number = ("double", "PLAIN", "PLAIN");
const F32: Number = ("float", "PLAIN", "PLAIN");
const F16: Number = ("_Float16", "(float)", "(float)");
const BF16: Number = ("short", "TO_BFLOAT", "FROM_BFLOAT");
const I32: Number = ("int", "PLAIN", "PLAIN");
const I8: Number = ("signed char", "(int)", "PLAIN");

#[derive(Clone)]
struct Product {
    /// With `A`, `B` and `C` for the operands.
    call: String,
    /// The blocks, the rows and columns, and the depth.
    shape: [usize; 3],
    /// The element, how many of them a lane holds, and the builtin's type for them all.
    factor: (Number, usize, String),
    sum: (Number, usize, String),
    /// The block and the `k` of element `e` of a factor in `lane`.
    factor_place: String,
    /// Which element of C is the `e`th that counts, and its block and row.
    sum_place: String,
    /// The blocks from which a block takes its A and its B.
    blocks_read: fn(usize) -> [usize; 2],
    /// The value that an element of A has for the instruction.
    a_as_read: fn(f64) -> f64,
}

fn packed(number: Number, count: usize) -> (Number, usize, String) {
    let ty = match (number.0, count) {
        ("signed char", 4) => "int".to_owned(),
        ("signed char", _) => format!("VECTOR(int, {})", count / 4),
        (element, 1) => element.to_owned(),
        (element, _) => format!("VECTOR({element}, {count})"),
    };
    (number, count, ty)
}

fn mfma(
    name: &str,
    shape @ [blocks, size, depth]: [usize; 3],
    factor: Number,
    sum: Number,
) -> Product {
    let count = blocks * size * depth / 64;
    let mut factor = packed(factor, count);
    match (factor.0, count) {
        (I8, 8) => factor.2 = "long".into(),
        (BF16, 8) => factor.2 = "VECTOR(__bf16, 8)".into(),
        _ => {}
    }
    let (block, row) = match (sum, size) {
        (F64, 16) => ("0", "4 * e + lane / 16"),
        (F64, _) => ("lane / 4 % 4", "lane / 16"),
        (_, 32) => ("e / 16", "8 * (e / 4) % 32 + 4 * (lane / 32) + e % 4"),
        (_, 16) => ("e / 4", "4 * (lane / 16) + e % 4"),
        _ => ("lane / 4", "e"),
    };
    Product {
        call: format!("mfma_{name}(A, B, C, 0, 0, 0)"),
        shape,
        factor,
        sum: packed(sum, blocks * size * size / 64),
        factor_place: format!(
            "block = lane / {size} % {blocks}, k = lane / {} * {count} + e",
            size * blocks
        ),
        sum_place: format!("slot = e, block = {block}, row = {row}"),
        blocks_read: |block| [block; 2],
        a_as_read: |value| value,
    }
}

fn mfma_products(machine: Machine) -> Vec<Product> {
    let two_blocks = mfma("f32_32x32x1f32", [2, 32, 1], F32, F32);
    let four_blocks = mfma("f32_16x16x4f16", [4, 16, 4], F16, F32);
    let modified = |product: &Product, modifiers, blocks_read| Product {
        call: product.call.replace("0, 0, 0", modifiers),
        blocks_read,
        ..product.clone()
    };
    let mut all = vec![
        modified(&two_blocks, "1, 1, 1", |_| [1, 0]),
        modified(&two_blocks, "0, 0, 2", |block| [block, 1]),
        modified(&four_blocks, "1, 1, 3", |block| {
            [block | 1, (block + 1) % 4]
        }),
        modified(&four_blocks, "2, 2, 5", |_| [2, 1]),
        two_blocks,
        four_blocks,
        mfma("f32_16x16x1f32", [4, 16, 1], F32, F32),
        mfma("f32_4x4x1f32", [16, 4, 1], F32, F32),
        mfma("f32_32x32x2f32", [1, 32, 2], F32, F32),
        mfma("f32_16x16x4f32", [1, 16, 4], F32, F32),
        mfma("f32_32x32x4f16", [2, 32, 4], F16, F32),
        mfma("f32_4x4x4f16", [16, 4, 4], F16, F32),
        mfma("f32_32x32x8f16", [1, 32, 8], F16, F32),
        mfma("f32_16x16x16f16", [1, 16, 16], F16, F32),
        mfma("i32_32x32x4i8", [2, 32, 4], I8, I32),
        mfma("i32_16x16x4i8", [4, 16, 4], I8, I32),
        mfma("i32_4x4x4i8", [16, 4, 4], I8, I32),
    ];
    let name = machine.target.name;
    if let "gfx908" | "gfx90a" = name {
        all.extend([
            mfma("i32_32x32x8i8", [1, 32, 8], I8, I32),
            mfma("i32_16x16x16i8", [1, 16, 16], I8, I32),
            mfma("f32_32x32x2bf16", [2, 32, 2], BF16, F32),
            mfma("f32_16x16x2bf16", [4, 16, 2], BF16, F32),
            mfma("f32_4x4x2bf16", [16, 4, 2], BF16, F32),
            mfma("f32_32x32x4bf16", [1, 32, 4], BF16, F32),
            mfma("f32_16x16x8bf16", [1, 16, 8], BF16, F32),
        ]);
    } else {
        all.extend([
            mfma("i32_32x32x16_i8", [1, 32, 16], I8, I32),
            mfma("i32_16x16x32_i8", [1, 16, 32], I8, I32),
            Product {
                call: "mfma_f64_16x16x4f64(A, B, C, 0, 0, 1)".into(),
                a_as_read: |value| -value,
                ..mfma("", [1, 16, 4], F64, F64)
            },
        ]);
    }
    if name != "gfx908" {
        all.extend([
            mfma("f64_16x16x4f64", [1, 16, 4], F64, F64),
            mfma("f64_4x4x4f64", [4, 4, 4], F64, F64),
            mfma("f32_32x32x4bf16_1k", [2, 32, 4], BF16, F32),
            mfma("f32_16x16x4bf16_1k", [4, 16, 4], BF16, F32),
            mfma("f32_4x4x4bf16_1k", [16, 4, 4], BF16, F32),
            mfma("f32_32x32x8bf16_1k", [1, 32, 8], BF16, F32),
            mfma("f32_16x16x16bf16_1k", [1, 16, 16], BF16, F32),
        ]);
    }
    if name == "gfx950" {
        all.extend([
            mfma("f32_16x16x32_f16", [1, 16, 32], F16, F32),
            mfma("f32_32x32x16_f16", [1, 32, 16], F16, F32),
            mfma("f32_16x16x32_bf16", [1, 16, 32], BF16, F32),
            mfma("f32_32x32x16_bf16", [1, 32, 16], BF16, F32),
            mfma("i32_16x16x64_i8", [1, 16, 64], I8, I32),
            mfma("i32_32x32x32_i8", [1, 32, 32], I8, I32),
        ]);
    }
    all
}

fn wmma_products(machine: Machine) -> Vec<Product> {
    let (lanes, is_gfx12) = (machine.lanes(), machine.target == Machine::GFX1201.target);
    let wmma = |name: &str, arguments: &str, factor: Number, sum: Number| {
        let (suffix, count) = if is_gfx12 {
            ("_gfx12", 256 / lanes)
        } else {
            ("", 16)
        };
        let k = match (is_gfx12, factor, lanes) {
            (false, ..) => "e",
            (_, I8, 32) => "8 * (lane / 16) + e",
            (_, I8, _) => "8 * (lane / 16 % 2) + 4 * (lane / 32) + e",
            _ => "8 * (e / 4) + 4 * (lane / 16) + e % 4",
        };
        // gfx11 gives a 16-bit sum a whole register, and takes the half as an argument.
        let is_spread = !is_gfx12 && sum != F32 && sum != I32;
        let (slot, half) = if is_spread {
            ("2 * e + 1", ", 1")
        } else {
            ("e", "")
        };
        let row = match is_gfx12 {
            true => "8 * (lane / 16 % 2) + 4 * (lane / 32) + e".to_owned(),
            false => format!("{} * e + lane / 16", lanes / 16),
        };
        Product {
            call: format!("wmma_{name}_w{lanes}{suffix}({arguments}{half})"),
            factor: packed(factor, count),
            sum: packed(sum, (256 / lanes) << u8::from(is_spread)),
            factor_place: format!("block = 0, k = {k}"),
            sum_place: format!("slot = {slot}, block = 0, row = {row}"),
            ..mfma("", [1, 16, 16], F32, F32)
        }
    };
    vec![
        wmma("f32_16x16x16_f16", "A, B, C", F16, F32),
        wmma("f32_16x16x16_bf16", "A, B, C", BF16, F32),
        wmma("f16_16x16x16_f16", "A, B, C", F16, F16),
        wmma("bf16_16x16x16_bf16", "A, B, C", BF16, BF16),
        wmma("i32_16x16x16_iu8", "1, A, 1, B, C, 0", I8, I32),
        Product {
            a_as_read: |value| (value as i8 as u8).into(),
            ..wmma("i32_16x16x16_iu8", "0, A, 1, B, C, 1", I8, I32)
        },
    ]
}

fn kernel(index: usize, product: &Product, lanes: usize) -> String {
    let Product {
        call,
        shape: [blocks, size, depth],
        factor: ((factor, to_factor, _), factors, factor_operand),
        sum: ((sum, to_sum, from_sum), slots, sum_operand),
        factor_place,
        sum_place,
        ..
    } = product;
    let sums = blocks * size * size / lanes;
    format!(
        "KERNEL product{index}(const double *a, const double *b, double *c) {{
           unsigned lane = THREAD, line = lane % {size};
           typedef {factor_operand} Factors;
           typedef {sum_operand} Sums;
           union {{ Factors all; {factor} each[{factors}]; }} x, y;
           union {{ Sums all; {sum} each[{slots}]; }} z = {{}};
           for (unsigned e = 0; e < {factors}; e++) {{
             unsigned {factor_place};
             x.each[e] = {to_factor}(a[(block * {size} + line) * {depth} + k]);
             y.each[e] = {to_factor}(b[(block * {depth} + k) * {size} + line]);
           }}
           for (unsigned e = 0; e < {sums}; e++) {{
             unsigned {sum_place};
             z.each[slot] = {to_sum}(c[(block * {size} + row) * {size} + line]);
           }}
           Factors A = x.all, B = y.all;
           Sums C = z.all;
           z.all = __builtin_amdgcn_{call};
           for (unsigned e = 0; e < {sums}; e++) {{
             unsigned {sum_place};
             c[(block * {size} + row) * {size} + line] = {from_sum}(z.each[slot]);
           }}
         }}\n"
    )
}

fn check(machine: Machine, products: &[Product]) {
    let kernels = products.iter().enumerate();
    let source: String = kernels
        .map(|(index, product)| kernel(index, product, machine.lanes()))
        .collect();
    let image = Image::of_kernels(machine, &[PRELUDE, &source].concat(), &[]);
    let (mut rng, mut failures) = (fastrand::Rng::with_seed(0), Vec::new());
    for (index, product) in products.iter().enumerate() {
        let [blocks, size, depth] = product.shape;
        // Whole numbers so small that even bfloat16 holds every sum exactly.
        let [a, b, c]: [Vec<f64>; 3] = [depth, depth, size].map(|width| {
            (0..blocks * size * width)
                .map(|_| rng.i8(-3..=3).into())
                .collect()
        });
        let element = |at: usize| {
            let (row, column) = (at / size % size, at % size);
            let [a_block, b_block] = (product.blocks_read)(at / size / size);
            let term = |k| {
                (product.a_as_read)(a[(a_block * size + row) * depth + k])
                    * b[(b_block * depth + k) * size + column]
            };
            c[at] + (0..depth).map(term).sum::<f64>()
        };
        let expected: Vec<_> = (0..c.len()).map(element).collect();
        for (tier, is_checked) in TIERS.into_iter().zip([true, false]) {
            let [mut a, mut b, mut d] = [&a, &b, &c].map(|values| {
                values
                    .iter()
                    .map(|value| value.to_bits())
                    .collect::<Vec<_>>()
            });
            let launch = Launch::new(1, machine.lanes() as u16, tier).checked(is_checked);
            let outcome = image.run(
                &format!("product{index}"),
                launch,
                &mut [&mut a, &mut b, &mut d],
            );
            if outcome.is_err()
                || d.into_iter()
                    .map(f64::from_bits)
                    .ne(expected.iter().copied())
            {
                failures.push(format!(
                    "{machine} {tier:?} {}: {:?}",
                    product.call,
                    outcome.err()
                ));
            }
        }
    }
    assert_none(&failures);
}

#[test]
fn mfma_multiplies() {
    for machine in [Machine::GFX908, Machine::GFX90A, Machine::GFX950] {
        check(machine, &mfma_products(machine));
    }
}

#[test]
fn wmma_multiplies() {
    for machine in [Machine::GFX1100, Machine::GFX1201] {
        for machine in [machine, machine.in_wave64()] {
            check(machine, &wmma_products(machine));
        }
    }
}
