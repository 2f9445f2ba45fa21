//! Instructions that move values between lanes, or between registers chosen at run time.

use std::array::from_fn;

use super::permute::{self, Pattern};
use super::{Block, destination, register};
use crate::gang::{Bits, Gang, MAX_LANES, MAX_WAVES, Mask, Slot};
use crate::isa::register::VECTOR_COUNT;
use crate::isa::{CrossLane, Dpp, Operand};
use crate::step::{Flow, Group, Input, Step};

fn read(gang: &mut Gang, input: Input, dword: usize) -> [u32; MAX_LANES] {
    let constant = (input.constant >> (32 * dword)) as u32;
    let lanes = gang.read(input.slot.plus(dword));
    from_fn(|lane| lanes[lane] ^ constant)
}

/// Moves `src` to `dst` as `dpp` says, saves EXEC, and narrows it to the lanes to be written.
pub fn dpp(dpp: Dpp, dst: Slot, src: Input, dwords: usize) -> Step {
    Step::on_registers(move |gang| {
        let (exec, size) = (gang.exec(), gang.wave_size());
        let source = |lane: usize| {
            let from =
                lane - lane % size + dpp.source_lane(lane % size).filter(|&from| from < size)?;
            (dpp.fetch_inactive || exec.has(from)).then_some(from)
        };
        for dword in 0..dwords {
            let row = read(gang, src, dword);
            gang.write(dst.plus(dword), &exec, |lane| {
                source(lane).map_or(0, |from| row[from])
            });
        }
        let mut written = Mask::NONE;
        for lane in exec.lanes().filter(|lane| dpp.enables(lane % size)) {
            written.insert_if(lane, dpp.zero_invalid || source(lane).is_some());
        }
        gang.set_mask(Slot::SAVED_EXEC, exec);
        gang.set_mask(Slot::EXEC, written);
        gang.refresh();
    })
}

/// A move that adds `M0 & index_mask` to its destination, its source, or both.
pub fn move_relative(dst: Slot, src: Input, relative: [bool; 2], index_mask: u32) -> Step {
    Step::on_each_wave(move |gang| {
        let index = gang.scalar(Slot::M0) & index_mask;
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
            read(gang, Input { slot, ..src }, 0),
        );
        gang.write(dst.unwrap_or(Slot::DISCARD), &gang.exec(), |lane| row[lane]);
    })
}

/// Sets the step's scalar destination from the lane of each wave that `lane` picks.
#[inline(always)]
fn read_lanes(gang: &mut Gang, step: &Step, lane: impl Fn(&Gang, usize) -> usize) -> Flow {
    let (source, constant) = (gang.shapes[step.slots[0].index()], step.constants[0] as u32);
    if source.is_uniform() {
        gang.set_scalar(step.dst, source.first ^ constant);
        return Flow::Next;
    }
    let (mut values, size) = ([0; MAX_WAVES], gang.wave_size());
    for wave in Bits(gang.waves.active.into()) {
        let lane = wave * size + (lane(gang, wave) & (size - 1));
        values[wave % MAX_WAVES] = gang.lane(step.slots[0], lane);
    }
    gang.set_scalars(step.dst, values);
    Flow::Next
}

fn read_first_lane(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    read_lanes(gang, step, |gang, wave| {
        let exec = Input::from(Slot::EXEC).pair_in(gang, wave);
        (exec & (u64::from(gang.upper_half) << 32 | 0xffff_ffff)).trailing_zeros() as usize
    })
}

fn read_lane(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    read_lanes(gang, step, |gang, wave| {
        step.input(1).scalar_in(gang, wave) as usize
    })
}

fn write_lane(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    let size = gang.wave_size();
    gang.make_whole();
    gang.open_row(step.dst.index());
    for wave in Bits(gang.waves.active.into()) {
        let lane = wave * size + (step.input(1).scalar_in(gang, wave) as usize & (size - 1));
        gang.rows[step.dst.index()].0[lane % MAX_LANES] = step.input(0).scalar_in(gang, wave);
    }
    Flow::Next
}

impl Block {
    pub(super) fn cross_lane(&mut self, operation: CrossLane) -> Option<()> {
        let mut plain = |run, dst, src, lane| {
            Step::new(run, destination(dst), &[self.input(src), self.input(lane)])
        };
        let step = match operation {
            CrossLane::ReadFirstLane { dst, src } => {
                plain(read_first_lane, dst, src, Operand::None)
            }
            CrossLane::ReadLane { dst, src, lane } => plain(read_lane, dst, src, lane),
            CrossLane::WriteLane { dst, src, lane } => plain(write_lane, dst, src, lane),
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
                let (registers, address) = ([destination(dst), register(src)], register(address));
                let mover = match operation {
                    CrossLane::Gather { .. } => permute::gather,
                    _ => permute::scatter,
                };
                Step::on_registers(move |gang| {
                    permute::by_address(gang, mover, registers, address, offset, span)
                })
            }
            CrossLane::Swizzle { dst, src, pattern } => {
                let pattern = Pattern::new(|lane| CrossLane::swizzle_lane(pattern, lane) as u32);
                let registers = [destination(dst), register(src)];
                Step::on_registers(move |gang| {
                    permute::by_pattern(gang, permute::gather, registers, &pattern)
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
                Step::on_each_wave(move |gang| {
                    let (exec, selects) = (gang.exec(), selects.map(|select| select.scalar(gang)));
                    let (row, old) = (gang.read(register(src)), gang.read(register(dst)));
                    gang.write(destination(dst), &exec, |lane| {
                        let column = selects[lane / 8 % 2] >> (4 * (lane % 8)) & 15;
                        let from = (lane & !15 ^ (16 * usize::from(other_row))) | column as usize;
                        match fetch_inactive || exec.has(from) {
                            true => row[from],
                            false if zero_invalid => 0,
                            false => old[lane],
                        }
                    });
                })
            }
            CrossLane::SwapHalves { dst, src } => Step::on_registers(move |gang| {
                let row = gang.read(register(src));
                gang.write(destination(dst), &gang.exec(), |lane| row[lane ^ 32]);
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
