//! MFMA and WMMA, which give VOP3P's modifier bits meanings of their own.

use super::operands::FIRST_VGPR;
use super::{Decoder, Result, Word};
use crate::isa::mnemonics::matrix::Product;
use crate::isa::{Accumulation, Element, Generation, Layout, Matrix, Operand, Operation, Type};

/// By `blgp`.
const B_ROWS: [[u8; 4]; 8] = [
    [0, 1, 2, 3],
    [0, 1, 0, 1],
    [2, 3, 2, 3],
    [1, 2, 3, 0],
    [0; 4],
    [1; 4],
    [2; 4],
    [3; 4],
];

impl Decoder<'_> {
    pub(super) fn matrix(
        &mut self,
        product: Product,
        word: Word,
        second: Word,
    ) -> Result<Operation> {
        let mut matrix = Matrix {
            shape: product.shape,
            factors: [product.factor; 2],
            sum: product.sum,
            layout: Layout::PackedWmma,
            wave_size: self.wave_size,
            dst: Operand::None,
            src: [Operand::None; 3],
            negate_factors: [[false; 2]; 2],
            abs_addend: false,
            negate_addend: false,
            clamp: false,
        };
        // Whether A, B, and C with D are in accumulation registers.
        let in_agprs = if self.generation == Generation::Gfx9 {
            self.mfma_modifiers(&mut matrix, word, second)?;
            let is_separate = self.set.accumulation == Accumulation::Separate;
            [second.bit(27), second.bit(28), word.bit(15) || is_separate]
        } else {
            self.wmma_modifiers(&mut matrix, word, second);
            [false; 3]
        };
        self.literal_allowed = false;
        let sizes = [
            matrix.factor_dwords(),
            matrix.factor_dwords(),
            matrix.sum_dwords(),
        ]
        .map(|dwords| dwords as u32);
        matrix.dst = self.vector_registers(word.bits(7, 0), sizes[2], in_agprs[2])?;
        for index in 0..3 {
            let code = second.0 >> (9 * index) & 0x1ff;
            matrix.src[index] = match code.checked_sub(FIRST_VGPR) {
                Some(number) => self.vector_registers(number, sizes[index], in_agprs[index])?,
                None => {
                    let ty = match matrix.sum {
                        Element::Float(ty) => ty,
                        Element::Integer { .. } => Type::I32,
                    };
                    let constant = self.source(code, ty)?;
                    self.require(index == 2 && matches!(constant, Operand::Constant(_)))?;
                    constant
                }
            };
        }
        Ok(Operation::Matrix(matrix))
    }

    fn mfma_modifiers(&self, matrix: &mut Matrix, word: Word, second: Word) -> Result<()> {
        let (mut shared_bits, mut shared_block) = (word.bits(10, 8) as u8, word.bits(14, 11) as u8);
        let mut pattern = second.bits(31, 29);
        if matrix.sum == Element::Float(Type::F64) {
            if self.set.negates_f64_matrices {
                matrix.negate_factors = [[second.bit(29); 2], [second.bit(30); 2]];
                matrix.negate_addend = second.bit(31);
            }
            (shared_bits, shared_block, pattern) = (0, 0, 0);
        }
        if shared_bits == 0 {
            shared_block = 0;
        }
        if 1 << shared_bits > matrix.shape.blocks || shared_block >> shared_bits != 0 {
            return Err(self.unsupported("cbsz and abid name a block that it does not have"));
        }
        matrix.layout = Layout::Mfma {
            shared_bits,
            shared_block,
            b_rows: B_ROWS[pattern as usize],
        };
        Ok(())
    }

    fn wmma_modifiers(&self, matrix: &mut Matrix, word: Word, second: Word) {
        if self.generation == Generation::Gfx11 {
            let high = matrix.sum.bits() == 16 && word.bit(13);
            matrix.layout = Layout::ReplicatedWmma { high };
        }
        let (neg_lo, neg_hi) = (
            |index: u32| second.bit(29 + index),
            |index: u32| word.bit(8 + index),
        );
        match matrix.factors[0] {
            // These borrow `neg_lo` to say which factors are signed.
            Element::Integer { bits, .. } => {
                matrix.factors = [0, 1]
                    .map(neg_lo)
                    .map(|signed| Element::Integer { bits, signed });
                matrix.clamp = word.bit(15);
            }
            Element::Float(_) => {
                matrix.negate_factors = [0, 1].map(|index| [neg_lo(index), neg_hi(index)]);
                (matrix.abs_addend, matrix.negate_addend) = (neg_hi(2), neg_lo(2));
            }
        }
    }
}
