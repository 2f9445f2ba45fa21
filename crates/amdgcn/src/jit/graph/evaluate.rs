//! What each operation computes, which gives nodes their samples and folds constants.

use super::{FloatOp, Graph, Layout, Load, Op, Rounding, Sample, Size, Value};
use crate::isa::Predicate;
use crate::machine::Bits;
use crate::machine::memory::host;
use crate::step::alu::number::Float;

impl Graph {
    pub(super) fn evaluate(&self, op: Op, size: Size, args: &[Value]) -> Sample {
        let sample = |arg: usize| &self[args[arg.min(args.len() - 1)]].sample;
        let (a, b, c, from) = (sample(0), sample(1), sample(2), self[args[0]].size);
        let at = |lane: usize| {
            let bits = match op {
                Op::Ramp(stride) => a
                    .at(0)
                    .wrapping_add_signed(stride.wrapping_mul(lane as i64)),
                Op::Bits(lanes) => Bits(lanes).map(|lane| (a.at(lane) & 1) << lane).sum(),
                Op::Expand => (a.at(0) >> lane & 1).wrapping_neg(),
                Op::Lane | Op::Permute => a.at(b.at(lane) as usize),
                Op::Float(op) if from == Size::Dword => {
                    float::<f32>(op, [a, b, c].map(|x| x.at(lane)))
                }
                Op::Float(op) => float::<f64>(op, [a, b, c].map(|x| x.at(lane))),
                _ => integer(op, from, [a.at(lane), b.at(lane), c.at(lane)]),
            };
            bits & size.ones()
        };
        let is_uniform = match op {
            Op::Ramp(_) | Op::Expand => false,
            Op::Bits(_) | Op::Lane => true,
            _ => args.iter().all(|&arg| self[arg].is_uniform()),
        };
        if is_uniform {
            return Sample::Uniform(at(0));
        }
        let mut lanes = Box::new([0; _]);
        (0..self.lanes).for_each(|lane| lanes[lane] = at(lane));
        Sample::Varying(lanes)
    }

    /// # Safety
    ///
    /// As for [`Graph::load`].
    pub(super) unsafe fn sample_of_load(&self, load: Load, args: &[Value]) -> Sample {
        let read = |lane: usize| {
            let offset = match load.layout {
                Layout::Strided(stride) => (i64::from(stride) * lane as i64) as u64,
                Layout::Indexed(scale) => self[args[1]].sample.at(lane) * u64::from(scale),
            };
            let address = self.sample(args[0]).wrapping_add(offset) as usize;
            let (at, unused) = (
                std::ptr::with_exposed_provenance(address),
                64 - 8 * load.bytes,
            );
            // SAFETY: the lane's address is valid in the sample, as the caller promises.
            let bits = unsafe { host::load(at, load.bytes.into()) };
            match load.signed {
                true => ((bits as i64) << unused >> unused) as u32 as u64,
                false => bits,
            }
        };
        if load.layout == Layout::Strided(0) {
            return Sample::Uniform(read(0));
        }
        let mut lanes = Box::new([0; _]);
        Bits(load.lanes).for_each(|lane| lanes[lane] = read(lane));
        Sample::Varying(lanes)
    }
}

fn boolean(holds: bool) -> u64 {
    u64::from(holds).wrapping_neg()
}

/// `size` is that of the first argument.
#[inline]
fn integer(op: Op, size: Size, [a, b, c]: [u64; 3]) -> u64 {
    let exact = |bits: u64, signed: bool| match signed {
        true => i128::from(size.signed(bits)),
        false => i128::from(bits),
    };
    match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::MulWide { signed } => (exact(a, signed) * exact(b, signed)) as u64,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::ShiftLeft => a << b,
        Op::ShiftRight { signed } => (exact(a, signed) >> b) as u64,
        Op::Min { signed } => exact(a, signed).min(exact(b, signed)) as u64,
        Op::Max { signed } => exact(a, signed).max(exact(b, signed)) as u64,
        Op::Equal => boolean(a == b),
        Op::Less { signed } => boolean(exact(a, signed) < exact(b, signed)),
        Op::Select | Op::Merge(_) => a & b | !a & c,
        Op::Low => a,
        Op::High => a >> 32,
        Op::Join => a | b << 32,
        Op::Extend { signed } => exact(a, signed) as u64,
        _ => unreachable!("{op:?} is not integer arithmetic"),
    }
}

#[inline]
fn float<F: Float>(op: FloatOp, bits: [u64; 3]) -> u64 {
    let [a, b, c] = bits.map(F::from_bits);
    let (x, y) = (a.wide(), b.wide());
    let result = match op {
        FloatOp::Add => x + y,
        FloatOp::Sub => x - y,
        FloatOp::Mul => x * y,
        FloatOp::Div => x / y,
        FloatOp::Sqrt => x.sqrt(),
        FloatOp::Round(Rounding::Nearest) => x.round_ties_even(),
        FloatOp::Round(Rounding::Down) => x.floor(),
        FloatOp::Round(Rounding::Up) => x.ceil(),
        FloatOp::Round(Rounding::TowardZero) => x.trunc(),
        FloatOp::FromInteger => (bits[0] as i32).into(),
        FloatOp::Fma => return a.fma(b, c).bits(),
        FloatOp::Lesser => {
            return bits[usize::from(x.partial_cmp(&y).is_none_or(|order| order.is_ge()))];
        }
        FloatOp::Greater => {
            return bits[usize::from(x.partial_cmp(&y).is_none_or(|order| order.is_le()))];
        }
        FloatOp::Compare(wanted) => {
            return boolean(wanted as u8 & Predicate::outcome(x.partial_cmp(&y)) != 0);
        }
        FloatOp::Convert if size_of::<F>() == 4 => return x.to_bits(),
        FloatOp::Convert => return (x as f32).to_bits().into(),
    };
    F::round(result).bits()
}
