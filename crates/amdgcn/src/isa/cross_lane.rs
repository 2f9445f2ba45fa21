//! Moves between lanes, and between registers chosen at run time. All move 32 bits.

use super::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrossLane {
    /// The SGPR `dst` = `src` in the lowest active lane, or in lane 0 if there is none.
    ReadFirstLane { dst: Operand, src: Operand },
    /// The SGPR `dst` = `src` in lane `lane % lanes`, whatever EXEC is.
    ReadLane {
        dst: Operand,
        src: Operand,
        lane: Operand,
    },
    /// `dst` in lane `lane % lanes` = the scalar `src`, whatever EXEC is.
    WriteLane {
        dst: Operand,
        src: Operand,
        lane: Operand,
    },
    /// `ds_bpermute_b32`: each active lane reads `src` of lane `(address + offset) / 4 % span`
    /// in its own group of `span` lanes, or 0 if that lane is inactive.
    Gather {
        dst: Operand,
        src: Operand,
        address: Operand,
        offset: u16,
        span: u8,
    },
    /// `ds_permute_b32`: each active lane sends `src` to that lane. The highest sender wins, and
    /// an active lane that is sent nothing gets 0.
    Scatter {
        dst: Operand,
        src: Operand,
        address: Operand,
        offset: u16,
        span: u8,
    },
    /// `ds_swizzle_b32`: each active lane reads `src` of [`CrossLane::swizzle_lane`], or 0 if that
    /// lane is inactive.
    Swizzle {
        dst: Operand,
        src: Operand,
        pattern: u16,
    },
    /// `v_permlane16_b32`, or `v_permlanex16_b32` if `other_row`: lane `i` of a row of 16 reads the
    /// lane that nibble `i` of the scalars `selects` names, in its own row or in row `row ^ 1`.
    /// If that lane is inactive and not `fetch_inactive`, it gets 0 if `zero_invalid`, else keeps
    /// `dst`.
    PermuteRow {
        dst: Operand,
        src: Operand,
        selects: [Operand; 2],
        other_row: bool,
        fetch_inactive: bool,
        zero_invalid: bool,
    },
    /// `v_permlane16_var_b32` and `v_permlanex16_var_b32`: as `PermuteRow`, but the low four bits of
    /// each lane's own `select` name the lane that it reads.
    PermuteRowByLane {
        dst: Operand,
        src: Operand,
        select: Operand,
        other_row: bool,
        fetch_inactive: bool,
        zero_invalid: bool,
    },
    /// `v_permlane16_swap_b32` and `v_permlane32_swap_b32`: of each two neighbouring runs of `length`
    /// lanes, the second run of `dst` changes places with the first of `src`. Only active lanes are
    /// written.
    SwapRuns {
        dst: Operand,
        src: Operand,
        length: u8,
    },
    /// `v_permlane64_b32` in wave64: each active lane reads lane `lane ^ 32`, active or not.
    SwapHalves { dst: Operand, src: Operand },
    /// `v_movrel*_b32`: a move in each active lane, with M0 added to the VGPR numbers so marked.
    MoveRelative {
        dst: Operand,
        src: Operand,
        dst_relative: bool,
        src_relative: bool,
    },
}

impl CrossLane {
    /// The lane that `lane` reads under a swizzle pattern.
    pub const fn swizzle_lane(pattern: u16, lane: usize) -> usize {
        let pattern = pattern as usize;
        if pattern & 0x8000 != 0 {
            return quad_lane(pattern, lane);
        }
        let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
        (lane & 32) | (((lane & and) | or) ^ xor)
    }
}

/// Data-parallel primitives: one source is read from another lane. A row is 16 lanes.
///
/// An active lane is written only if [`Dpp::enables`] it. Its source is invalid if
/// [`Dpp::source_lane`] is `None`, or is inactive without `fetch_inactive`; then it reads 0 if
/// `zero_invalid`, and is otherwise not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dpp {
    /// The index of the source that is moved.
    pub source: u8,
    pub pattern: DppPattern,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// `bound_ctrl`
    pub zero_invalid: bool,
    pub fetch_inactive: bool,
}

/// "Left" reads from a higher lane, "right" from a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DppPattern {
    /// Two bits for each lane of a group of four.
    Quad(u8),
    /// DPP8: three bits for each lane of a group of eight.
    Octet(u32),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    /// Each row reads the last lane of the row before.
    Broadcast15,
    /// The upper 32 lanes read lane 31.
    Broadcast31,
    /// `row_share` and `row_newbcast`: a row reads this lane of its own.
    RowShare(u8),
    RowXor(u8),
}

impl Dpp {
    /// Whether the row and bank masks let `lane` be written.
    pub const fn enables(&self, lane: usize) -> bool {
        (self.row_mask >> (lane / 16 % 4)) & (self.bank_mask >> (lane / 4 % 4)) & 1 != 0
    }

    /// The lane that `lane` reads, unless that is out of range.
    pub fn source_lane(&self, lane: usize) -> Option<usize> {
        let (row, column) = (lane & !15, lane & 15);
        match self.pattern {
            DppPattern::Quad(selects) => Some(quad_lane(selects.into(), lane)),
            DppPattern::Octet(selects) => {
                Some((lane & !7) | (selects as usize >> (3 * (lane & 7)) & 7))
            }
            DppPattern::RowShiftLeft(by) => {
                (column + usize::from(by) < 16).then(|| lane + usize::from(by))
            }
            DppPattern::RowShiftRight(by) => column.checked_sub(by.into()).map(|from| row | from),
            DppPattern::RowRotateRight(by) => Some(row | (column.wrapping_sub(by.into()) & 15)),
            DppPattern::WaveShiftLeft => (lane < 63).then_some(lane + 1),
            DppPattern::WaveRotateLeft => Some((lane + 1) % 64),
            DppPattern::WaveShiftRight => lane.checked_sub(1),
            DppPattern::WaveRotateRight => Some((lane + 63) % 64),
            DppPattern::RowMirror => Some(lane ^ 15),
            DppPattern::RowHalfMirror => Some(lane ^ 7),
            DppPattern::Broadcast15 => row.checked_sub(1),
            DppPattern::Broadcast31 => (lane >= 32).then_some(31),
            DppPattern::RowShare(from) => Some(row | usize::from(from)),
            DppPattern::RowXor(mask) => Some(lane ^ usize::from(mask)),
        }
    }
}

const fn quad_lane(selects: usize, lane: usize) -> usize {
    (lane & !3) | (selects >> (2 * (lane & 3)) & 3)
}
