//! Instructions that move values between lanes, or between registers chosen at run time.

use super::{Block, destination, register};
use crate::isa::{CrossLane, Dpp, Operand, register::VECTOR_COUNT};
use crate::step::{Flow, Handler, Input, Step};
use crate::wave::{Lanes, MAX_LANES, Row, Slot, Wave};

fn is_set(mask: u64, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

fn read(wave: &mut Wave, input: Input, dword: usize) -> Row {
    let constant = (input.constant >> (32 * dword)) as u32;
    Row(wave
        .read(input.slot.plus(dword))
        .0
        .map(|lane| lane ^ constant))
}

/// Moves `src` to `dst` as `dpp` says, saves EXEC, and narrows it to the lanes to be written.
pub fn dpp(dpp: Dpp, dst: Slot, src: Input, dwords: usize) -> Step {
    Step::on_registers(move |wave| {
        let exec = wave.exec();
        let readable = if dpp.fetch_inactive {
            wave.all_lanes
        } else {
            exec
        };
        let source = |lane| dpp.source_lane(lane).filter(|&from| is_set(readable, from));
        for dword in 0..dwords {
            let row = read(wave, src, dword);
            wave.write(dst.plus(dword), exec, |lane| {
                source(lane).map_or(0, |from| row.0[from])
            });
        }
        let is_written =
            |&lane: &usize| dpp.enables(lane) && (dpp.zero_invalid || source(lane).is_some());
        let written: u64 = Lanes(exec).filter(is_written).map(|lane| 1 << lane).sum();
        let old = wave.scalar_pair(Slot::EXEC);
        wave.set_scalar_pair(Slot::SAVED_EXEC, old);
        wave.set_scalar_pair(Slot::EXEC, written | old & !wave.all_lanes);
    })
}

/// A move that adds `M0 & index_mask` to its destination, its source, or both.
pub fn move_relative(dst: Slot, src: Input, relative: [bool; 2], index_mask: u32) -> Step {
    Step::on_registers(move |wave| {
        let index = wave.scalar(Slot::M0) & index_mask;
        let shift = |slot: Slot, relative: bool| {
            if !relative {
                return Some(slot);
            }
            let number = ((slot.index() - Slot::V0.index()) as u32).wrapping_add(index);
            (number < VECTOR_COUNT as u32).then(|| Slot::vector(number as u16))
        };
        // Out of range, hardware reads v0 and writes nothing.
        let slot = shift(src.slot, relative[1]).unwrap_or(Slot::V0);
        let (dst, row) = (
            shift(dst, relative[0]),
            read(wave, Input { slot, ..src }, 0),
        );
        wave.write(dst.unwrap_or(Slot::DISCARD), wave.exec(), |lane| {
            row.0[lane]
        });
    })
}

/// Gives each active lane the `src` of the lane that `source` names, or 0 if that is inactive.
fn permute(wave: &mut Wave, dst: Slot, src: Slot, source: impl Fn(usize) -> usize) {
    let (exec, row) = (wave.exec(), wave.read(src));
    wave.write(dst, exec, |lane| {
        let from = source(lane) % MAX_LANES;
        if is_set(exec, from) { row.0[from] } else { 0 }
    });
}

/// The lane that each lane's byte address names, within its own group of `span`.
fn addressed(
    wave: &mut Wave,
    address: Operand,
    offset: u16,
    span: u8,
) -> impl Fn(usize) -> usize + use<> {
    let (row, within) = (wave.read(register(address)), usize::from(span) - 1);
    move |lane| lane & !within | (row.0[lane].wrapping_add(offset.into()) / 4) as usize & within
}

fn selected_lane(wave: &Wave, step: &Step) -> usize {
    (step.input(1).scalar(wave) & wave.last_lane) as usize % MAX_LANES
}

const READ_FIRST_LANE: Handler = |wave, step, _| {
    let value = wave.lane(step.slots[0], wave.first_active_lane());
    wave.set_scalar(step.dst, value ^ step.constants[0] as u32);
    Flow::Next
};

const READ_LANE: Handler = |wave, step, _| {
    wave.set_scalar(
        step.dst,
        wave.lane(step.slots[0], selected_lane(wave, step)),
    );
    Flow::Next
};

const WRITE_LANE: Handler = |wave, step, _| {
    let value = step.input(0).scalar(wave);
    wave.write(step.dst, 1 << selected_lane(wave, step), |_| value);
    Flow::Next
};

impl Block {
    pub(super) fn cross_lane(&mut self, operation: CrossLane) -> Option<()> {
        let mut plain = |run, dst, src, lane| {
            Step::new(run, destination(dst), &[self.input(src), self.input(lane)])
        };
        let step = match operation {
            CrossLane::ReadFirstLane { dst, src } => {
                plain(READ_FIRST_LANE, dst, src, Operand::None)
            }
            CrossLane::ReadLane { dst, src, lane } => plain(READ_LANE, dst, src, lane),
            CrossLane::WriteLane { dst, src, lane } => plain(WRITE_LANE, dst, src, lane),
            CrossLane::Gather {
                dst,
                src,
                address,
                offset,
                span,
            } => Step::on_registers(move |wave| {
                let source = addressed(wave, address, offset, span);
                permute(wave, destination(dst), register(src), source);
            }),
            CrossLane::Scatter {
                dst,
                src,
                address,
                offset,
                span,
            } => Step::on_registers(move |wave| {
                let (receiver, row) = (
                    addressed(wave, address, offset, span),
                    wave.read(register(src)),
                );
                let mut received = [0; MAX_LANES];
                Lanes(wave.exec()).for_each(|lane| received[receiver(lane)] = row.0[lane]);
                wave.write(destination(dst), wave.exec(), |lane| received[lane]);
            }),
            CrossLane::Swizzle { dst, src, pattern } => Step::on_registers(move |wave| {
                let source = |lane| CrossLane::swizzle_lane(pattern, lane);
                permute(wave, destination(dst), register(src), source);
            }),
            CrossLane::PermuteRow {
                dst,
                src,
                selects,
                other_row,
                fetch_inactive,
                zero_invalid,
            } => {
                let selects = selects.map(|select| self.input(select));
                Step::on_registers(move |wave| {
                    let (exec, selects) = (wave.exec(), selects.map(|select| select.scalar(wave)));
                    let (row, old) = (wave.read(register(src)), wave.read(register(dst)));
                    wave.write(destination(dst), exec, |lane| {
                        let column = selects[lane / 8 % 2] >> (4 * (lane % 8)) & 15;
                        let from = (lane & !15 ^ (16 * usize::from(other_row))) | column as usize;
                        match fetch_inactive || is_set(exec, from) {
                            true => row.0[from],
                            false if zero_invalid => 0,
                            false => old.0[lane],
                        }
                    });
                })
            }
            CrossLane::SwapHalves { dst, src } => Step::on_registers(move |wave| {
                let row = wave.read(register(src));
                wave.write(destination(dst), wave.exec(), |lane| row.0[lane ^ 32]);
            }),
            CrossLane::MoveRelative {
                dst,
                src,
                dst_relative,
                src_relative,
            } => {
                let relative = [
                    dst_relative,
                    src_relative && matches!(src, Operand::Vgpr(_)),
                ];
                move_relative(destination(dst), self.input(src), relative, u32::MAX)
            }
        };
        self.push(step);
        Some(())
    }
}
