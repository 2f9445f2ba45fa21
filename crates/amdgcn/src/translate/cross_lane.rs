//! Instructions that move values between lanes, or between registers chosen at run time.

use super::{Translator, destination, register};
use crate::isa::{CrossLane, Operand};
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
                let (dst, src) = (destination(dst), register(src));
                let selects = selects.map(|select| self.input(select));
                Step::on_registers([dst, src], move |wave| {
                    let (exec, selects) = (wave.exec(), selects.map(|select| select.scalar(wave)));
                    let (row, old) = (wave.read(src), wave.read(dst));
                    wave.write(dst, |lane| {
                        let column = selects[lane / 8 % 2] >> (4 * (lane % 8)) & 15;
                        let from = (lane & !15 ^ (16 * usize::from(other_row))) | column as usize;
                        match fetch_inactive || exec >> from & 1 != 0 {
                            true => row[from],
                            false if zero_invalid => 0,
                            false => old[lane],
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
