//! Products of quadwords, which the GPU makes of three products of dwords and AVX-512 has an instruction for.

use smallvec::{SmallVec, smallvec};

use super::{Graph, Op, Size, Value};

impl Graph {
    /// The terms of a dword sum, unless it has more than a product's high half does.
    fn terms(&mut self, sum: Value) -> Option<SmallVec<[Value; 4]>> {
        let (mut terms, mut pending): (_, SmallVec<[_; 4]>) = (SmallVec::new(), smallvec![sum]);
        while let Some(next) = pending.pop() {
            let wide = self.as_unary(Op::Low, next);
            match self.as_binary(Op::Add, wide.unwrap_or(next)) {
                _ if terms.len() + pending.len() >= 3 => return None,
                Some((a, b)) => {
                    pending.extend([a, b].map(|term| self.resize(term, Size::Dword, false)))
                }
                None => terms.push(next),
            }
        }
        Some(terms)
    }

    fn factors(&self, dword: Value) -> Option<(Value, Value)> {
        match self.as_unary(Op::Low, dword) {
            Some(wide) => self.as_binary(Op::MulWide { signed: false }, wide),
            None => self.as_binary(Op::Mul, dword),
        }
    }

    /// The product, perhaps with something added, of which these are the halves.
    pub(super) fn as_product(&mut self, low: Value, high: Value) -> Option<Value> {
        let mut terms = self.terms(high)?;
        let carried = terms.iter().position(|&term| self[term].op == Op::High)?;
        let first = self[terms.swap_remove(carried)].args[0];
        let sum = self.as_binary(Op::Add, first);
        let (a, b) = self.as_binary(
            Op::MulWide { signed: false },
            sum.map_or(first, |sum| sum.0),
        )?;
        let is_low = self.as_unary(Op::Low, low) == Some(first)
            || sum.is_none() && self.factors(low) == Some((a, b));
        (is_low && !terms.is_empty()).then_some(())?;
        // Each other term is one factor's low half times the other's high half.
        let mut highs = [None; 2];
        for term in terms {
            match self.factors(term)? {
                (own, other) | (other, own) if own == b && highs[0].is_none() => {
                    highs[0] = Some(other)
                }
                (own, other) | (other, own) if own == a && highs[1].is_none() => {
                    highs[1] = Some(other)
                }
                _ => return None,
            }
        }
        let zero = self.like(low, 0);
        let factors =
            [(a, highs[0]), (b, highs[1])].map(|(low, high)| self.join(low, high.unwrap_or(zero)));
        let product = self.apply(Op::Mul, &factors);
        Some(sum.map_or(product, |(_, addend)| self.add(product, addend)))
    }
}
