//! Plain loads and stores.

use std::array::from_fn;
use std::marker::PhantomData;

use super::lanes::{Visitor, each_lane, regular_run, sweep};
#[cfg(target_arch = "x86_64")]
use super::transpose;
use crate::AccessKind;
use crate::gang::{BLOCK, Gang, Row, Shape};
use crate::step::{Flow, Group, Handler, Step};

/// What one lane transfers: a value in memory that fills `N` registers.
trait Element<const N: usize>: Copy {
    fn to_dwords(self) -> [u32; N];
    fn from_dwords(dwords: [u32; N]) -> Self;
}

impl<const N: usize> Element<N> for [u32; N] {
    #[inline(always)]
    fn to_dwords(self) -> Self {
        self
    }

    #[inline(always)]
    fn from_dwords(dwords: Self) -> Self {
        dwords
    }
}

macro_rules! narrow_elements {
    ($($ty:ty),*) => {$(
        impl Element<1> for $ty {
            #[inline(always)]
            fn to_dwords(self) -> [u32; 1] {
                [self as u32]
            }

            #[inline(always)]
            fn from_dwords([dword]: [u32; 1]) -> Self {
                dword as Self
            }
        }
    )*};
}

narrow_elements!(u8, i8, u16, i16);

/// The handlers that load and that store this many bytes.
pub fn handlers(bytes: u8, signed: bool) -> Option<(Handler, Handler)> {
    fn both<const N: usize, E: Element<N>>() -> (Handler, Handler) {
        (load::<N, E>, store::<N, E>)
    }
    Some(match (bytes, signed) {
        (1, false) => both::<1, u8>(),
        (1, true) => both::<1, i8>(),
        (2, false) => both::<1, u16>(),
        (2, true) => both::<1, i16>(),
        (4, _) => both::<1, [u32; 1]>(),
        (8, _) => both::<2, [u32; 2]>(),
        (12, _) => both::<3, [u32; 3]>(),
        (16, _) => both::<4, [u32; 4]>(),
        _ => return None,
    })
}

#[inline(always)]
fn rows<const N: usize>(gang: &mut Gang, first: usize) -> &mut [Row; N] {
    gang.rows[first..]
        .first_chunk_mut()
        .expect("there is slack after the last register")
}

/// Moves `E`s to the rows from this one.
struct Load<const N: usize, E>(usize, PhantomData<E>);

impl<const N: usize, E: Element<N>> Visitor for Load<N, E> {
    const SIZE: u32 = size_of::<E>() as u32;
    const KIND: AccessKind = AccessKind::Read;
    const RESULTS: usize = N;

    #[inline(always)]
    fn lane(&mut self, gang: &mut Gang, lane: usize, host: *mut u8) {
        // SAFETY: a visitor is given valid addresses.
        let dwords = unsafe { host.cast::<E>().read_unaligned() }.to_dwords();
        for (row, dword) in rows::<N>(gang, self.0).iter_mut().zip(dwords) {
            row.0[lane] = dword;
        }
    }

    #[inline(always)]
    fn repeat(&mut self, gang: &mut Gang, block: usize, host: *mut u8) {
        // SAFETY: a visitor is given valid addresses.
        let dwords = unsafe { host.cast::<E>().read_unaligned() }.to_dwords();
        for (row, dword) in rows::<N>(gang, self.0).iter_mut().zip(dwords) {
            *row.block_mut(block) = [dword; BLOCK];
        }
    }

    #[inline(always)]
    fn block(&mut self, gang: &mut Gang, block: usize, host: *mut u8) {
        let rows = rows::<N>(gang, self.0);
        #[cfg(target_arch = "x86_64")]
        if transpose::suits(size_of::<E>()) {
            // SAFETY: a visitor is given valid addresses.
            return unsafe { transpose::load(host, rows, block) };
        }
        // SAFETY: a visitor is given valid addresses.
        let values = unsafe { host.cast::<[E; BLOCK]>().read_unaligned() };
        for (dword, row) in rows.iter_mut().enumerate() {
            for (lane, value) in row.block_mut(block).iter_mut().zip(&values) {
                *lane = value.to_dwords()[dword];
            }
        }
    }
}

/// Moves `E`s from the rows from this one.
struct Store<const N: usize, E>(usize, PhantomData<E>);

impl<const N: usize, E: Element<N>> Visitor for Store<N, E> {
    const SIZE: u32 = size_of::<E>() as u32;
    const KIND: AccessKind = AccessKind::Write;
    const RESULTS: usize = 0;

    #[inline(always)]
    fn lane(&mut self, gang: &mut Gang, lane: usize, host: *mut u8) {
        let rows = rows::<N>(gang, self.0);
        let value = E::from_dwords(from_fn(|dword| rows[dword].0[lane]));
        // SAFETY: a visitor is given valid addresses.
        unsafe { host.cast::<E>().write_unaligned(value) };
    }

    #[inline(always)]
    fn block(&mut self, gang: &mut Gang, block: usize, host: *mut u8) {
        let rows = rows::<N>(gang, self.0);
        #[cfg(target_arch = "x86_64")]
        if transpose::suits(size_of::<E>()) {
            // SAFETY: a visitor is given valid addresses.
            return unsafe { transpose::store(host, rows, block) };
        }
        let value = |lane: usize| E::from_dwords(from_fn(|dword| rows[dword].block(block)[lane]));
        // SAFETY: a visitor is given valid addresses.
        unsafe { host.cast::<[E; BLOCK]>().write_unaligned(from_fn(value)) };
    }
}

fn load<const N: usize, E: Element<N>>(gang: &mut Gang, step: &Step, group: &mut Group) -> Flow {
    let dst = step.dst.index();
    let mut load = Load::<N, E>(dst, PhantomData);
    match regular_run::<Load<N, E>>(gang, step, group) {
        Some((host, 0)) => {
            // SAFETY: a run's addresses are valid.
            let dwords = unsafe { host.cast::<E>().read_unaligned() }.to_dwords();
            gang.shapes[dst..dst + N].copy_from_slice(&dwords.map(Shape::uniform));
        }
        Some(run) => {
            gang.shapes[dst..dst + N].fill(Shape::IN_ROW);
            sweep(gang, run, &mut load);
        }
        None => return each_lane(gang, step, group, &mut load),
    }
    Flow::Next
}

fn store<const N: usize, E: Element<N>>(gang: &mut Gang, step: &Step, group: &mut Group) -> Flow {
    let data = step.slots[3].index();
    let mut store = Store::<N, E>(data, PhantomData);
    (data..data + N).for_each(|row| gang.fill_row(row));
    match regular_run::<Store<N, E>>(gang, step, group) {
        Some(run) => sweep(gang, run, &mut store),
        None => return each_lane(gang, step, group, &mut store),
    }
    Flow::Next
}
