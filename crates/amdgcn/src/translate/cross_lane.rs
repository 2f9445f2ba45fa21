//! Instructions that move values between lanes, or between registers chosen at run time.

use super::{Translator, destination, register};
use crate::isa::{CrossLane, Operand};
use crate::machine::{Row, Wave};
use crate::step::Step;
use crate::step::cross_lane::{Permutation, RelativeMove, gather};

impl Translator {
    pub(super) fn cross_lane(&mut self, operation: CrossLane) -> Option<()> {
        let step = match operation {
            CrossLane::ReadFirstLane { dst, src } => Step::ReadLane {
                dst: destination(dst),
                src: self.input(src),
                lane: None,
            },
            CrossLane::ReadLane { dst, src, lane } => Step::ReadLane {
                dst: destination(dst),
                src: self.input(src),
                lane: Some(self.input(lane)),
            },
            CrossLane::WriteLane { dst, src, lane } => Step::WriteLane {
                dst: destination(dst),
                src: self.input(src),
                lane: self.input(lane),
            },
            CrossLane::Gather {
                dst,
                src,
                address,
                offset,
                span,
            }
            | CrossLane::Scatter {
                dst,
                src,
                address,
                offset,
                span,
            } => {
                let (dst, src, address) = (destination(dst), register(src), register(address));
                let permutation = Permutation {
                    dst,
                    src,
                    address,
                    offset,
                    span,
                };
                match operation {
                    CrossLane::Gather { .. } => Step::Permute(permutation),
                    _ => Step::on_registers([dst, src, address], move |wave| {
                        permutation.scatter(wave)
                    }),
                }
            }
            CrossLane::Swizzle { dst, src, pattern } => {
                let (dst, src) = (destination(dst), register(src));
                Step::on_registers([dst, src], move |wave| {
                    gather(wave, dst, src, |lane| {
                        CrossLane::swizzle_lane(pattern, lane)
                    });
                })
            }
            CrossLane::PermuteRow {
                dst,
                src,
                selects,
                other_row,
                fetch_inactive,
                zero_invalid,
            } => {
                let selects = selects.map(|select| self.input(select));
                let column = move |wave: &Wave, lane: usize| {
                    selects[lane / 8 % 2].scalar(wave) >> (4 * (lane % 8))
                };
                permute_row(
                    [dst, src, Operand::None],
                    [other_row, fetch_inactive, zero_invalid],
                    column,
                )
            }
            CrossLane::PermuteRowByLane {
                dst,
                src,
                select,
                other_row,
                fetch_inactive,
                zero_invalid,
            } => {
                let column = move |wave: &Wave, lane: usize| wave.lane(register(select), lane);
                permute_row(
                    [dst, src, select],
                    [other_row, fetch_inactive, zero_invalid],
                    column,
                )
            }
            CrossLane::SwapRuns { dst, src, length } => {
                let (dst, src, length) = (destination(dst), destination(src), usize::from(length));
                Step::on_registers([dst, src], move |wave| {
                    let (first, second) = (wave.read(dst), wave.read(src));
                    wave.write(src, |lane| {
                        if lane & length == 0 {
                            first[lane + length]
                        } else {
                            second[lane]
                        }
                    });
                    let kept = wave.read(dst);
                    wave.write(dst, |lane| {
                        if lane & length == 0 {
                            kept[lane]
                        } else {
                            second[lane - length]
                        }
                    });
                })
            }
            CrossLane::SwapHalves { dst, src } => {
                let (dst, src) = (destination(dst), register(src));
                Step::on_registers([dst, src], move |wave| {
                    let row = wave.read(src);
                    wave.write(dst, |lane| row[lane ^ 32]);
                })
            }
            CrossLane::MoveRelative {
                dst,
                src,
                dst_relative,
                src_relative,
            } => {
                let is_relative = [
                    dst_relative,
                    src_relative && matches!(src, Operand::Vgpr(_)),
                ];
                Step::MoveRelative(RelativeMove {
                    dst: destination(dst),
                    src: self.input(src),
                    is_relative,
                    index_mask: u32::MAX,
                })
            }
        };
        self.push(step);
        Some(())
    }
}

/// Each lane reads the lane of a row that the low four bits of `column` name.
fn permute_row(
    operands: [Operand; 3],
    [other_row, fetch_inactive, zero_invalid]: [bool; 3],
    column: impl Fn(&Wave, usize) -> u32 + Send + Sync + 'static,
) -> Step {
    let touches @ [dst, src, _] = operands.map(register);
    Step::on_registers(
        touches.into_iter().filter(|reg| reg.is_vector()),
        move |wave| {
            let (exec, row, old) = (wave.exec(), wave.read(src), wave.read(dst));
            let result: Row = std::array::from_fn(|lane| {
                let from =
                    (lane & !15 ^ (16 * usize::from(other_row))) | column(wave, lane) as usize & 15;
                match fetch_inactive || exec >> from & 1 != 0 {
                    true => row[from],
                    false if zero_invalid => 0,
                    false => old[lane],
                }
            });
            wave.write(dst, |lane| result[lane]);
        },
    )
}
