//! Plain loads and stores.

use super::{each_lane, regular_run};
use crate::step::{Flow, Group, Handler, Step};
use crate::wave::{Row, Shape, Wave};
use crate::{Access, AccessKind, FaultKind};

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
fn rows<const N: usize>(wave: &mut Wave, first: usize) -> &mut [Row; N] {
    wave.rows[first..]
        .first_chunk_mut()
        .expect("there is slack after the last register")
}

/// Calls `visit` with each lane and its address, in a loop that vectorises if they are adjacent.
#[inline(always)]
fn sweep<E>(lanes: usize, (first, stride): (*mut u8, isize), mut visit: impl FnMut(usize, *mut E)) {
    if stride == size_of::<E>() as isize {
        for half in [0, 32].into_iter().take(lanes / 32) {
            (half..half + 32).for_each(|lane| visit(lane, first.cast::<E>().wrapping_add(lane)));
        }
    } else {
        (0..lanes)
            .for_each(|lane| visit(lane, first.wrapping_offset(lane as isize * stride).cast()));
    }
}

fn load<const N: usize, E: Element<N>>(wave: &mut Wave, step: &Step, group: &mut Group) -> Flow {
    let (size, kind, dst) = (size_of::<E>() as u32, AccessKind::Read, step.dst.index());
    // SAFETY: both `regular_run` and `each_lane` give addresses that hold an `E`.
    let read = |host: *mut E| unsafe { host.read_unaligned() }.to_dwords();
    let fetch = |rows: &mut [Row; N], lane: usize, host: *mut E| {
        for (row, value) in rows.iter_mut().zip(read(host)) {
            row.0[lane] = value;
        }
    };
    match regular_run(wave, step, &mut group.spaces, size, kind) {
        Some((host, 0)) => {
            wave.shapes[dst..dst + N].copy_from_slice(&read(host.cast()).map(Shape::uniform));
        }
        Some(run) => {
            wave.shapes[dst..dst + N].fill(Shape::IRREGULAR);
            let (lanes, rows) = (wave.lanes(), rows(wave, dst));
            sweep(lanes, run, |lane, host| fetch(rows, lane, host));
        }
        None => {
            return each_lane(wave, step, group, (size, kind, N), |wave, lane, host| {
                fetch(rows(wave, dst), lane, host.cast());
            });
        }
    }
    Flow::Next
}

fn store<const N: usize, E: Element<N>>(wave: &mut Wave, step: &Step, group: &mut Group) -> Flow {
    let (size, kind, data) = (
        size_of::<E>() as u32,
        AccessKind::Write,
        step.slots[3].index(),
    );
    (data..data + N).for_each(|row| wave.fill_row(row));
    let put = |rows: &[Row; N], lane: usize, host: *mut E| {
        let value = E::from_dwords(std::array::from_fn(|dword| rows[dword].0[lane]));
        // SAFETY: both `regular_run` and `each_lane` give writable addresses that hold an `E`.
        unsafe { host.write_unaligned(value) };
    };
    match regular_run(wave, step, &mut group.spaces, size, kind) {
        Some(run) => {
            let (lanes, rows) = (wave.lanes(), rows(wave, data));
            sweep(lanes, run, |lane, host| put(rows, lane, host));
            Flow::Next
        }
        None => each_lane(wave, step, group, (size, kind, 0), |wave, lane, host| {
            put(rows(wave, data), lane, host.cast());
        }),
    }
}

/// The handler of `s_load`, whose sources are a base and an index.
pub fn scalar_load(dwords: u8) -> Option<Handler> {
    Some(match dwords {
        1 => load_scalars::<1>,
        2 => load_scalars::<2>,
        4 => load_scalars::<4>,
        8 => load_scalars::<8>,
        16 => load_scalars::<16>,
        _ => return None,
    })
}

#[inline(always)]
pub fn scalar_address(wave: &Wave, step: &Step) -> u64 {
    let index = u64::from(step.input(1).scalar(wave)).wrapping_add(step.immediate);
    step.input(0).scalar_pair(wave).wrapping_add(index) & !3
}

fn load_scalars<const N: usize>(wave: &mut Wave, step: &Step, group: &mut Group) -> Flow {
    let access = Access {
        address: scalar_address(wave, step),
        size: 4 * N as u32,
        kind: AccessKind::Read,
    };
    let dwords = match group.spaces.window(step.pc, access) {
        // SAFETY: the window holds the access.
        Ok(window) => unsafe {
            window
                .host(access.address, 0)
                .cast::<[u32; N]>()
                .read_unaligned()
        },
        Err(fault) => match read_widened(group, access) {
            Some(dwords) => dwords,
            None => return group.fail(*fault, wave.first_active_lane()),
        },
    };
    wave.shapes[step.dst.index()..][..N].copy_from_slice(&dwords.map(Shape::uniform));
    Flow::Next
}

/// Compilers widen an aligned scalar load to a size that exists, though it then runs past the end
/// of its object. The excess is never used, and reads as zero.
#[cold]
fn read_widened<const N: usize>(group: &mut Group, access: Access) -> Option<[u32; N]> {
    let Access { address, size, .. } = access;
    let window = group
        .spaces
        .find(address)
        .filter(|window| window.holds(address, 1))?;
    let present = (window.start + window.len - address) as usize;
    let is_widened = address.is_multiple_of(size.min(16).into()) && (N == 1 || 2 * present > 4 * N);
    let mut dwords = [0; N];
    // SAFETY: the window holds `present` bytes from the address, which are fewer than `4 * N`.
    unsafe {
        window
            .host(address, 0)
            .copy_to(dwords.as_mut_ptr().cast(), present)
    };
    is_widened.then_some(dwords)
}

/// Reads one dword for `s_buffer_load`.
pub fn read_dword(group: &mut Group, address: u64) -> Result<u32, Box<FaultKind>> {
    let (size, kind) = (4, AccessKind::Read);
    let window = group.spaces.window(
        0,
        Access {
            address,
            size,
            kind,
        },
    )?;
    // SAFETY: the window holds the access.
    Ok(unsafe { window.host(address, 0).cast::<u32>().read_unaligned() })
}
