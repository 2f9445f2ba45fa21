//! Multiplies the matrices that a wave holds in its registers.
//!
//! Elements are worked on as f64, which holds each of them, and each integer sum, exactly.

use half::{bf16, f16};

use super::alu::number::{Float, Integer, round_to_bfloat};
use super::{Input, Step};
use crate::isa::{Element, Layout, Matrix, Place, Type};
use crate::machine::{Reg, Wave};

/// The places of all elements, worked out once.
struct Multiplication {
    matrix: Matrix,
    dst: Reg,
    src: [Input; 3],
    /// Those of A, row by row, and those of B, column by column.
    factors: [Vec<Place>; 2],
    sums: Vec<Sum>,
}

/// An element of C and D, and where its row and its column start among the factors.
struct Sum {
    place: Place,
    lines: [usize; 2],
}

pub fn step(matrix: Matrix, dst: Reg, src: [Input; 3]) -> Step {
    let [blocks, size, depth] = matrix.shape.extents();
    let (copies, lanes_per_copy) = match matrix.layout {
        Layout::ReplicatedWmma { .. } => (matrix.wave_size.lanes() / 16, 16),
        Layout::Mfma { .. } | Layout::PackedWmma => (1, matrix.wave_size.lanes()),
    };
    let factors = [false, true].map(|is_b| {
        let place = |index: usize| {
            let (line, k) = (index / depth, index % depth);
            let (copy, block) = (line / size / blocks, line / size % blocks);
            matrix.factor_place(is_b, block, line % size, k, copy * lanes_per_copy)
        };
        (0..copies * blocks * size * depth).map(place).collect()
    });
    let sum = |index: usize| {
        let (block, row, column) = (index / size / size, index / size % size, index % size);
        let place = matrix.sum_place(block, row, column);
        let first_line = (place.lane / lanes_per_copy * blocks + block) * size;
        let lines = [row, column].map(|line| (first_line + line) * depth);
        Sum { place, lines }
    };
    let sums = (0..blocks * size * size).map(sum).collect();
    let runs = [
        src[0].reg.run(matrix.factor_dwords()),
        src[1].reg.run(matrix.factor_dwords()),
        src[2].reg.run(matrix.sum_dwords()),
        dst.run(matrix.sum_dwords()),
    ];
    let touches = runs.into_iter().flatten().filter(|reg| reg.is_vector());
    let multiplication = Multiplication {
        matrix,
        dst,
        src,
        factors,
        sums,
    };
    Step::on_registers(touches, move |wave| multiplication.run(wave))
}

impl Multiplication {
    fn run(&self, wave: &mut Wave) {
        let (matrix, depth) = (&self.matrix, usize::from(self.matrix.shape.depth));
        let [a, b] = [0, 1].map(|index| {
            let element = |(k, &place): (usize, &Place)| {
                let value = read(wave, self.src[index], place, matrix.factors[index]);
                if matrix.negate_factors[index][k % 2] {
                    -value
                } else {
                    value
                }
            };
            self.factors[index]
                .iter()
                .enumerate()
                .map(element)
                .collect::<Vec<_>>()
        });
        let result = |sum: &Sum| {
            let addend = read(wave, self.src[2], sum.place, matrix.sum);
            let addend = if matrix.abs_addend {
                addend.abs()
            } else {
                addend
            };
            let addend = if matrix.negate_addend {
                -addend
            } else {
                addend
            };
            let terms = a[sum.lines[0]..][..depth].iter().zip(&b[sum.lines[1]..]);
            match matrix.factors[0] {
                Element::Float(Type::F64) => terms.fold(addend, |sum, (a, &b)| a.mul_add(b, sum)),
                Element::Float(Type::F32) => terms
                    .fold(addend as f32, |sum, (&a, &b)| {
                        (a as f32).mul_add(b as f32, sum)
                    })
                    .into(),
                _ => terms.fold(addend, |sum, (a, b)| sum + a * b),
            }
        };
        // D may share registers with any source, so nothing is written until all is read.
        let results: Vec<_> = self.sums.iter().map(result).collect();
        for (sum, value) in self.sums.iter().zip(results) {
            self.write(wave, sum.place, value);
        }
    }

    fn write(&self, wave: &mut Wave, Place { lane, bit }: Place, value: f64) {
        let (reg, element) = (self.dst.plus(bit / 32), self.matrix.sum);
        let mut bits: u64 = match element {
            Element::Float(Type::F16) => f16::round(value).to_bits().into(),
            Element::Float(Type::Bf16) => round_to_bfloat(value).into(),
            Element::Float(Type::F32) => (value as f32).to_bits().into(),
            Element::Float(_) => value.to_bits(),
            Element::Integer { .. } if self.matrix.clamp => value as i32 as u64,
            Element::Integer { .. } => value as i64 as u64,
        };
        if element.bits() == 16 {
            bits = bits << (bit % 32) | u64::from(wave.lane(reg, lane) & !(0xffff << (bit % 32)));
        }
        wave.set_lane(reg, element.bits().div_ceil(32), lane, bits);
    }
}

#[inline(always)]
fn read(wave: &Wave, source: Input, Place { lane, bit }: Place, element: Element) -> f64 {
    let bits = match source.reg.plus(bit / 32) {
        _ if !source.reg.is_vector() => source.constant,
        reg if element.bits() == 64 => wave.lane_pair(reg, lane),
        reg => (wave.lane(reg, lane) >> (bit % 32)).into(),
    };
    match element {
        Element::Float(Type::F16) => f16::from_bits(bits as u16).wide(),
        Element::Float(Type::Bf16) => bf16::from_bits(bits as u16).to_f32().into(),
        Element::Float(Type::F32) => f32::from_bits(bits as u32).into(),
        Element::Float(_) => f64::from_bits(bits),
        Element::Integer {
            bits: width,
            signed: true,
        } => (bits as i32).extend(width.into()).into(),
        Element::Integer { bits: width, .. } => (bits as u32).extend(width.into()).into(),
    }
}
