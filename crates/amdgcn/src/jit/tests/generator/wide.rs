//! Arithmetic on quadwords as compilers write it, in halves. Now and then an operand is the wrong one.

use super::*;

impl Generator {
    pub(super) fn wide_arithmetic(&mut self) {
        let [dst, a, b] = [(); 3].map(|()| self.register());
        let b = match self.random.u8(..4) {
            0 => [(); 2].map(|()| Constant(dword(&mut self.random).into())),
            _ => [Vgpr(b), Vgpr(b + 1)],
        };
        let mut operands = [[Vgpr(a), Vgpr(a + 1)], b];
        if self.random.bool() {
            let shift = Constant(self.random.u64(..40));
            self.vector(
                VectorOp::Binary(B::ShiftLeft, Type::U64),
                a,
                &[Vgpr(a), shift],
            );
        }
        match self.random.u8(..4) {
            0 | 1 => self.wide_sum(dst, operands),
            2 => self.wide_product(dst, operands),
            _ => {
                let logic = self
                    .random
                    .choice([Logic::And, Logic::Or, Logic::Xor])
                    .unwrap();
                for half in [0, 1] {
                    let sources = operands.map(|operand| operand[usize::from(half)]);
                    self.vector(
                        VectorOp::Binary(B::Logic(logic), Type::U32),
                        dst + half,
                        &sources,
                    );
                    if self.random.bool() {
                        operands.reverse();
                    }
                }
            }
        }
    }

    fn wide_sum(&mut self, dst: u16, [a, b]: [[Operand; 2]; 2]) {
        let op = self
            .random
            .choice([VectorOp::AddCarry, VectorOp::SubBorrow])
            .unwrap();
        self.vector(op, dst, &[a[0], b[0]]);
        self.vector(op, dst + 1, &[a[1], b[1], Operand::VCC]);
        for _ in 0..self.random.u8(..3) {
            let [dst, a] = [(); 2].map(|()| self.register());
            self.vector(op, dst, &[Vgpr(a), b[1], Operand::VCC]);
        }
    }

    fn wide_product(&mut self, dst: u16, [a, b]: [[Operand; 2]; 2]) {
        let ([low, high, term], u32) = ([0, 1, 2].map(|at| ADDRESS + at), Type::U32);
        let addend = self
            .random
            .choice([Constant(0), Constant(7), Vgpr(dst)])
            .unwrap();
        if self.random.bool() {
            self.vector(VectorOp::MulAddWide(Type::U64), low, &[a[0], b[0], addend]);
        } else {
            self.vector(VectorOp::Binary(B::Mul, u32), low, &[a[0], b[0]]);
            self.vector(VectorOp::Binary(B::MulHigh, u32), high, &[a[0], b[0]]);
        }
        for mut factors in [[a[0], b[1]], [a[1], b[0]]] {
            match self.random.u8(..10) {
                0 => factors[0] = Vgpr(self.register()),
                1 => continue,
                _ => {}
            }
            if self.random.bool() {
                self.vector(
                    VectorOp::MulAddWide(Type::U64),
                    high,
                    &[factors[0], factors[1], Vgpr(high)],
                );
            } else {
                self.vector(VectorOp::Binary(B::Mul, u32), term, &factors);
                self.vector(
                    VectorOp::Binary(B::Add, u32),
                    high,
                    &[Vgpr(high), Vgpr(term)],
                );
            }
        }
        for half in [0, 1] {
            self.vector(
                VectorOp::Unary(Unary::Move, u32),
                dst + half,
                &[Vgpr(low + half)],
            );
        }
    }
}
