//! What each operation computes, which gives nodes their samples and folds constants.

use super::{FloatOp, Graph, Lanes, Layout, Load, Node, Op, Rounding, Sample, Size, Value};
use crate::isa::Predicate;
use crate::machine::memory::host;
use crate::machine::{Bits, MAX_LANES};
use crate::step::alu::number::Float;

impl Graph {
    /// A lane of a value in the sample.
    #[inline]
    pub fn at(&self, value: Value, lane: usize) -> u64 {
        let sample = &self[value].sample;
        sample.get(lane).unwrap_or_else(|| {
            self.fill(value);
            sample.get(lane).expect("it has just been filled")
        })
    }

    #[cold]
    fn fill(&self, value: Value) {
        let is_empty = |&value: &Value| self[value].sample.get(0).is_none();
        let mut pending = vec![value];
        while let Some(&next) = pending.last() {
            let Node {
                op,
                size,
                ref args,
                ref sample,
                ..
            } = self[next];
            if let Some(arg) = args.iter().copied().find(is_empty) {
                pending.push(arg);
                continue;
            }
            match sample {
                Sample::Uniform(_) => {}
                Sample::Gathered(bits) => _ = bits.get_or_init(|| self.evaluate(op, size, args)),
                Sample::Varying(lanes) => {
                    _ = lanes.get_or_init(|| self.evaluate_lanes(op, size, args))
                }
            }
            pending.pop();
        }
    }

    /// The result of an operation that gives a scalar.
    pub(super) fn evaluate(&self, op: Op, size: Size, args: &[Value]) -> u64 {
        let at = |arg: usize, lane: usize| args.get(arg).map_or(0, |&arg| self.at(arg, lane));
        evaluate_lane(op, self[args[0]].size, at, 0) & size.ones()
    }

    pub(super) fn evaluate_lanes(&self, op: Op, size: Size, args: &[Value]) -> Box<Lanes> {
        let mut operands = [[0; MAX_LANES]; 3];
        for (&arg, operand) in args.iter().zip(&mut operands) {
            let first = self.at(arg, 0);
            *operand = match &self[arg].sample {
                Sample::Varying(lanes) => **lanes.get().expect("it has just been filled"),
                _ => [first; _],
            };
        }
        let (from, at) = (self[args[0]].size, |arg: usize, lane: usize| {
            operands[arg][lane % MAX_LANES]
        });
        let mut lanes = Box::new([0; _]);
        (0..self.lanes)
            .for_each(|lane| lanes[lane] = evaluate_lane(op, from, at, lane) & size.ones());
        lanes
    }

    /// # Safety
    ///
    /// As for [`Graph::load`].
    pub(super) unsafe fn sample_of_load(&self, load: Load, args: &[Value]) -> Sample {
        let read = |lane: usize| {
            let offset = match load.layout {
                Layout::Strided(stride) => (i64::from(stride) * lane as i64) as u64,
                Layout::Indexed(scale) => self.at(args[1], lane) * u64::from(scale),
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
        let mut lanes = [0; _];
        Bits(load.lanes).for_each(|lane| lanes[lane] = read(lane));
        Sample::of_lanes(lanes)
    }
}

/// `from` is the size of the first argument, and `at` gives a lane of any.
#[inline(always)]
fn evaluate_lane(op: Op, from: Size, at: impl Fn(usize, usize) -> u64, lane: usize) -> u64 {
    let operands = || [at(0, lane), at(1, lane), at(2, lane)];
    match op {
        Op::Ramp(stride) => at(0, 0).wrapping_add_signed(stride.wrapping_mul(lane as i64)),
        Op::Bits(lanes) => Bits(lanes).map(|lane| (at(0, lane) & 1) << lane).sum(),
        Op::Expand => (at(0, 0) >> lane & 1).wrapping_neg(),
        Op::Lane | Op::Permute => at(0, at(1, lane) as usize),
        Op::Float(op) if from == Size::Dword => float::<f32>(op, operands()),
        Op::Float(op) => float::<f64>(op, operands()),
        _ => integer(op, from, operands()),
    }
}

fn boolean(holds: bool) -> u64 {
    u64::from(holds).wrapping_neg()
}

/// `size` is that of the first argument.
#[inline(always)]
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
        Op::CountOnes => a.count_ones().into(),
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
        FloatOp::FromInteger { signed: true } => (bits[0] as i32).into(),
        FloatOp::FromInteger { signed: false } => (bits[0] as u32).into(),
        FloatOp::ToInteger { signed } => {
            let whole = if x.is_nan() { i64::MAX } else { x as i64 };
            return match signed {
                true => i32::try_from(whole).unwrap_or(i32::MIN) as u64,
                false => u32::try_from(whole).unwrap_or(u32::MAX).into(),
            };
        }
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
