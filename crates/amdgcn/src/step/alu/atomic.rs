//! What an atomic operation stores, given the old value and its two operands.

use half::{bf16, f16};

use super::LaneOp;
use super::float::{max, min};
use super::number::{Float, Integer};
use super::packed::{halves, pack};
use crate::isa::{AtomicOp, Type};

pub fn update(op: AtomicOp, ty: Type) -> Option<&'static LaneOp> {
    match ty {
        Type::U32 => integer::<u32>(op),
        Type::I32 => integer::<i32>(op),
        Type::U64 => integer::<u64>(op),
        Type::I64 => integer::<i64>(op),
        Type::F32 => float::<f32>(op),
        Type::F64 => float::<f64>(op),
        _ => None,
    }
}

fn integer<N: Integer>(op: AtomicOp) -> Option<&'static LaneOp> {
    macro_rules! exactly {
        (|$old:ident, $x:ident, $y:pat_param| $new:expr) => {
            LaneOp::atomic(|old: N, x: N, y: N| {
                let ($old, $x, $y) = (old.exact(), x.exact(), y.exact());
                N::wrap($new)
            })
        };
    }
    Some(match op {
        AtomicOp::Swap => exactly!(|_old, x, _| x),
        AtomicOp::CompareSwap => exactly!(|old, x, y| if old == y { x } else { old }),
        AtomicOp::Add => exactly!(|old, x, _| old + x),
        AtomicOp::Sub => exactly!(|old, x, _| old - x),
        AtomicOp::ReverseSub => exactly!(|old, x, _| x - old),
        AtomicOp::SaturatingSub => exactly!(|old, x, _| (old - x).max(0)),
        AtomicOp::ConditionalSub => exactly!(|old, x, _| if old >= x { old - x } else { old }),
        AtomicOp::Min => exactly!(|old, x, _| old.min(x)),
        AtomicOp::Max => exactly!(|old, x, _| old.max(x)),
        AtomicOp::And => exactly!(|old, x, _| old & x),
        AtomicOp::Or => exactly!(|old, x, _| old | x),
        AtomicOp::Xor => exactly!(|old, x, _| old ^ x),
        AtomicOp::MaskOr => exactly!(|old, x, y| (old & !x) | y),
        AtomicOp::Increment => exactly!(|old, x, _| if old >= x { 0 } else { old + 1 }),
        AtomicOp::Decrement => exactly!(|old, x, _| if old == 0 || old > x { x } else { old - 1 }),
        AtomicOp::Wrap => exactly!(|old, x, y| if old >= x { old - x } else { old + y }),
        AtomicOp::AddHalves => LaneOp::atomic(|old: u32, x: u32| {
            let sum = |half: usize| f16::round(halves(old)[half].wide() + halves(x)[half].wide());
            pack(sum(0), sum(1))
        }),
        AtomicOp::AddBfloats => LaneOp::atomic(|old: u32, x: u32| {
            let half = |dword: u32, at: u32| bf16::from_bits((dword >> at) as u16);
            let sum = |at| (half(old, at) + half(x, at)).to_bits();
            pack(sum(0), sum(16))
        }),
    })
}

fn float<F: Float>(op: AtomicOp) -> Option<&'static LaneOp> {
    Some(match op {
        AtomicOp::CompareSwap => {
            LaneOp::atomic(|old: F, x: F, y: F| if old.wide() == y.wide() { x } else { old })
        }
        AtomicOp::Add => LaneOp::atomic(|old: F, x: F| F::round(old.wide() + x.wide())),
        AtomicOp::Min => LaneOp::atomic(min::<F>),
        AtomicOp::Max => LaneOp::atomic(max::<F>),
        _ => return None,
    })
}
