//! The forms in which compiled code keeps vector registers between traces.
//!
//! Most values in a kernel are the same in every lane, or rise evenly from lane to lane: indices
//! and addresses. A trace is compiled for one [`Context`], so it knows which those are.

use std::mem::offset_of;
use std::sync::Arc;

use super::graph::Size;
use super::liveness::Live;
use crate::machine::Reg;
use crate::machine::{Bits, MAX_LANES, Row, Vectors, Wave};

/// A register that is not simply in its row. Lanes outside `lanes` still are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// From the value in [`Wave::scalars`], at the register's own reg.
    Ramp { stride: i32, lanes: u64 },
    /// Known when the code was compiled, as is what comes from the lane number.
    Table { values: Arc<Row>, lanes: u64 },
    /// With the next register, quadwords laid out as [`Vectors::position`] says.
    Wide,
}

impl Vectors {
    /// How many lanes in a row have their quadwords in one register. For AVX2, that is how it interleaves
    /// low dwords with high ones. AVX-512 has each half of a chunk in one, to suit its masks.
    pub const fn wide_run(self) -> usize {
        match self {
            Self::Avx2 => 2,
            Self::Avx512 => 8,
        }
    }

    /// The row, of two for quadwords, and the dword in it where a lane starts.
    pub const fn position(self, size: Size, lane: usize) -> (usize, usize) {
        let run = self.wide_run();
        match size {
            Size::Dword => (0, lane),
            Size::Quad => (lane / run % 2, lane - lane % (2 * run) + lane % run * 2),
        }
    }
}

/// Where in a [`Wave`] a reg's scalar is.
pub const fn scalar_offset(reg: Reg) -> usize {
    offset_of!(Wave, scalars) + 4 * reg.index()
}

pub const fn row_offset(reg: Reg) -> usize {
    offset_of!(Wave, rows) + size_of::<Row>() * reg.index()
}

pub fn wide_lane(wave: &Wave, vectors: Vectors, reg: Reg, lane: usize) -> u64 {
    let (row, dword) = vectors.position(Size::Quad, lane);
    let row = &wave.rows[reg.index() + row];
    u64::from(row[dword]) | u64::from(row[dword + 1]) << 32
}

/// The stride of values that rise evenly through the first `count` lanes.
fn stride_of(row: &Row, count: usize) -> Option<i32> {
    let stride = if count > 1 {
        row[1].wrapping_sub(row[0])
    } else {
        0
    };
    let is_even = row[..count]
        .windows(2)
        .all(|pair| pair[1].wrapping_sub(pair[0]) == stride);
    is_even.then_some(stride as i32)
}

/// In ascending order of registers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context(pub Vec<(Reg, Form)>);

impl Context {
    pub fn form(&self, reg: Reg) -> Option<&Form> {
        let found = self.0.binary_search_by_key(&reg, |&(reg, _)| reg);
        Some(&self.0[found.ok()?].1)
    }

    /// Leaves out the registers that do not matter.
    pub fn only(&self, live: &Live) -> Self {
        let matters = |(reg, form): &&(Reg, Form)| {
            live.in_any_lane(*reg) || *form == Form::Wide && live.in_any_lane(reg.plus(1))
        };
        Self(self.0.iter().filter(matters).cloned().collect())
    }

    /// Finds the ramps among the registers of a wave that has been interpreted, and stores them.
    pub fn recognise(wave: &mut Wave, live: &Live) -> Self {
        let mut counts = vec![wave.size()];
        counts.extend((wave.exec() & 1 != 0).then(|| wave.exec().trailing_ones() as usize));
        let ramp = |reg: Reg| {
            let row = &wave.rows[reg.index()];
            let (stride, count) = counts
                .iter()
                .find_map(|&count| Some((stride_of(row, count)?, count)))?;
            wave.scalars[reg.index()] = row[0];
            let lanes = u64::MAX >> (MAX_LANES - count);
            Some((reg, Form::Ramp { stride, lanes }))
        };
        Self(live.vectors().filter_map(ramp).collect())
    }

    /// Puts every register in its row, for the interpreter.
    pub fn write_out(&self, wave: &mut Wave, vectors: Vectors) {
        for &(reg, ref form) in &self.0 {
            let (first, row) = (wave.scalar(reg), &mut wave.rows[reg.index()]);
            match *form {
                Form::Ramp { stride, lanes } => Bits(lanes).for_each(|lane| {
                    row[lane] = first.wrapping_add_signed(stride.wrapping_mul(lane as i32))
                }),
                Form::Table { ref values, lanes } => {
                    Bits(lanes).for_each(|lane| row[lane] = values[lane])
                }
                Form::Wide => {
                    let values: [u64; MAX_LANES] =
                        std::array::from_fn(|lane| wide_lane(wave, vectors, reg, lane));
                    (0..MAX_LANES).for_each(|lane| wave.set_lane(reg, 2, lane, values[lane]));
                }
            }
        }
    }

    /// What this context and another have in common.
    pub fn meet(&self, other: &Self) -> Self {
        let shared = |(reg, form): &(Reg, Form)| {
            let theirs = other.form(*reg)?;
            let common = match form == theirs {
                true => form.clone(),
                false => form
                    .as_ramp()
                    .filter(|ramp| theirs.as_ramp().as_ref() == Some(ramp))?,
            };
            Some((*reg, common))
        };
        Self(self.0.iter().filter_map(shared).collect())
    }

    /// Forgets the tables that are different in another context, as a loop's counter would be.
    pub fn without_changed_tables(&self, other: &Self) -> Self {
        let steady = |(reg, form): &(Reg, Form)| match (form, other.form(*reg)) {
            (Form::Table { values, .. }, Some(Form::Table { values: theirs, .. }))
                if values != theirs =>
            {
                Some((*reg, form.as_ramp()?))
            }
            _ => Some((*reg, form.clone())),
        };
        Self(self.0.iter().filter_map(steady).collect())
    }
}

impl Form {
    /// Those that are not in the register's row.
    pub fn lanes(&self) -> Option<u64> {
        match *self {
            Self::Ramp { lanes, .. } | Self::Table { lanes, .. } => Some(lanes),
            Self::Wide => None,
        }
    }

    fn as_ramp(&self) -> Option<Self> {
        match *self {
            Self::Ramp { .. } => Some(self.clone()),
            Self::Table { ref values, lanes } => {
                let stride = stride_of(values, MAX_LANES - lanes.leading_zeros() as usize)?;
                Some(Self::Ramp { stride, lanes })
            }
            Self::Wide => None,
        }
    }
}
