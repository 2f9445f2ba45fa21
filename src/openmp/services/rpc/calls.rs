//! What each opcode does. The numbers are the same in LLVM 20, 21 and 22.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{iter, mem, ptr};

use super::allocations;
use super::port::{Packet, Port};
use super::streams::{self, File, Layout, text_of};
use crate::openmp::services::requests::stop;
use crate::{Device, events};

/// An opcode's highest byte names its library.
const LIBC: u32 = (b'c' as u32) << 24;
const OFFLOAD_HOST_CALL: u32 = (b'o' as u32) << 24;

const NO_OPERATION: u32 = LIBC;
const EXIT: u32 = LIBC | 1;
const WRITE_STDOUT: u32 = LIBC | 2;
const WRITE_STDERR: u32 = LIBC | 3;
const WRITE: u32 = LIBC | 4;
const PUTS: u32 = LIBC | 5;
const READ: u32 = LIBC | 6;
const FGETS: u32 = LIBC | 7;
const FOPEN: u32 = LIBC | 8;
const FCLOSE: u32 = LIBC | 9;
const MALLOC: u32 = LIBC | 10;
const FREE: u32 = LIBC | 11;
const HOST_CALL: u32 = LIBC | 12;
const ABORT: u32 = LIBC | 13;
const FEOF: u32 = LIBC | 14;
const FERROR: u32 = LIBC | 15;
const CLEARERR: u32 = LIBC | 16;
const FSEEK: u32 = LIBC | 17;
const FTELL: u32 = LIBC | 18;
const FFLUSH: u32 = LIBC | 19;
const UNGETC: u32 = LIBC | 20;
/// Each of these two is followed by the opcodes for `stderr` and for any stream.
const PRINTF_ALIGNED: u32 = LIBC | 21;
const PRINTF_PACKED: u32 = LIBC | 24;
const REMOVE: u32 = LIBC | 27;
const RENAME: u32 = LIBC | 28;
const SYSTEM: u32 = LIBC | 29;

unsafe extern "C" {
    static environ: *const *mut c_char;
    fn quick_exit(status: c_int) -> !;
}

/// Whether the wave is known to wait until the request is done.
pub(super) fn ends_with_reply(opcode: u32) -> bool {
    matches!(opcode, NO_OPERATION..=SYSTEM | OFFLOAD_HOST_CALL)
        && !matches!(opcode, NO_OPERATION | EXIT | FREE | ABORT)
}

pub(super) async fn answer(mut opened: Port, device: &'static Device) {
    let port = &mut opened;
    if !port.has_valid_lanes() {
        stop(
            "a kernel's request through __llvm_rpc_client has a layout that omprtl does not know; it serves LLVM 20 to 22",
        );
    }
    match port.opcode {
        NO_OPERATION => drop(port.receive().await),
        EXIT | ABORT => end_program(port).await,
        WRITE_STDOUT => streams::write(port, Some(File::STDOUT), b"").await,
        WRITE_STDERR => streams::write(port, Some(File::STDERR), b"").await,
        WRITE => streams::write(port, None, b"").await,
        PUTS => streams::write(port, Some(File::STDOUT), b"\n").await,
        READ => streams::read(port).await,
        FGETS => streams::read_line(port).await,
        opcode @ PRINTF_ALIGNED..REMOVE => {
            let (layout, first) = match opcode {
                ..PRINTF_PACKED => (Layout::Aligned, PRINTF_ALIGNED),
                _ => (Layout::Packed, PRINTF_PACKED),
            };
            let file = [Some(File::STDOUT), Some(File::STDERR), None][(opcode - first) as usize];
            streams::print(port, file, layout).await;
        }
        opcode @ (FCLOSE | FEOF..=UNGETC) => {
            let packets = port.receive().await;
            reply(port, packets, |packet| use_stream(opcode, packet)).await;
        }
        FOPEN => {
            let lanes = iter::zip(receive_texts(port).await, port.receive().await);
            reply(port, lanes, |(path, mode)| {
                let mode = c_string(mode.map(u64::to_le_bytes).as_flattened());
                // SAFETY: both are C strings.
                unsafe { libc::fopen(path.as_ptr(), mode.as_ptr()) as i64 }
            })
            .await;
        }
        REMOVE => {
            let paths = receive_texts(port).await;
            reply(port, paths, |path| {
                // SAFETY: the path is a C string.
                unsafe { libc::remove(path.as_ptr()) }.into()
            })
            .await;
        }
        RENAME => {
            let lanes = iter::zip(receive_texts(port).await, receive_texts(port).await);
            let rename = |(old, new): (CString, CString)| {
                // SAFETY: both are C strings.
                unsafe { libc::rename(old.as_ptr(), new.as_ptr()) }.into()
            };
            reply(port, lanes, rename).await;
        }
        SYSTEM => {
            let commands = receive_texts(port).await;
            reply(port, commands, |command| system(&command).into()).await;
        }
        MALLOC => {
            let packets = port.receive().await;
            let allocate =
                |[size, ..]: Packet| allocations::allocate(device, size).unwrap_or(0) as i64;
            reply(port, packets, allocate).await;
        }
        FREE => {
            for [address, ..] in port.receive().await {
                if !allocations::free(device, address) {
                    stop(format_args!(
                        "a kernel freed {address:#x} twice, or it is not memory that the kernel allocated"
                    ));
                }
            }
        }
        HOST_CALL | OFFLOAD_HOST_CALL => {
            let lanes = iter::zip(port.receive_bytes().await, port.receive().await);
            reply(port, lanes, |(argument, packet)| call(packet[0], &argument)).await;
        }
        unknown => stop(format_args!(
            "a kernel asks the host for opcode {unknown:#010x} of LLVM's RPC, which omprtl does not know. \
             It serves the libc and the host calls of LLVM 20 to 22; run the program on the runtime that it was built for"
        )),
    }
    opened.close();
}

/// Sends each lane one word.
async fn reply<T>(port: &mut Port, lanes: impl IntoIterator<Item = T>, result: impl Fn(T) -> i64) {
    let packets: Vec<_> = lanes
        .into_iter()
        .map(|lane| [result(lane) as u64])
        .collect();
    port.send(&packets).await;
}

fn c_string(bytes: &[u8]) -> CString {
    CString::new(text_of(bytes)).unwrap_or_default()
}

async fn receive_texts(port: &mut Port) -> Vec<CString> {
    let lanes = port.receive_bytes().await;
    lanes.iter().map(|bytes| c_string(bytes)).collect()
}

fn use_stream(opcode: u32, [first, second, third, ..]: Packet) -> i64 {
    let stream = || File(first).stream();
    // SAFETY: the kernel answers for its stream, as a caller on the host would.
    unsafe {
        match opcode {
            FCLOSE => libc::fclose(stream()).into(),
            FEOF => libc::feof(stream()).into(),
            FERROR => libc::ferror(stream()).into(),
            CLEARERR => {
                libc::clearerr(stream());
                0
            }
            FSEEK => libc::fseek(stream(), second as i64, third as c_int).into(),
            FTELL => libc::ftell(stream()),
            FFLUSH if first == 0 => libc::fflush(ptr::null_mut()).into(),
            FFLUSH => libc::fflush(stream()).into(),
            _ => libc::ungetc(first as c_int, File(second).stream()).into(),
        }
    }
}

/// As C's `system`, whose command would inherit this thread's blocked signals.
fn system(command: &CStr) -> c_int {
    let shell = c"/bin/sh".as_ptr();
    let words = [shell, c"-c".as_ptr(), command.as_ptr(), ptr::null()];
    let (mut child, mut status) = (0, -1);
    // SAFETY: both structures are initialised before use, and `words` is a list of C strings.
    unsafe {
        let (mut attributes, mut none) = (mem::zeroed(), mem::zeroed());
        libc::sigemptyset(&mut none);
        libc::posix_spawnattr_init(&mut attributes);
        libc::posix_spawnattr_setsigmask(&mut attributes, &none);
        libc::posix_spawnattr_setflags(&mut attributes, libc::POSIX_SPAWN_SETSIGMASK as _);
        let words = words.as_ptr().cast();
        if libc::posix_spawn(&mut child, shell, ptr::null(), &attributes, words, environ) == 0 {
            libc::waitpid(child, &mut status, 0);
        }
        libc::posix_spawnattr_destroy(&mut attributes);
    }
    status
}

/// Calls a function of the host with a copy of the kernel's bytes.
fn call(function: u64, bytes: &[u8]) -> i64 {
    type Function = Option<unsafe extern "C" fn(*mut c_void) -> i64>;
    // Aligned for any type, as memory from `malloc` is.
    let mut copy = vec![0u128; bytes.len() / 16 + 1];
    // SAFETY: the copy has room. The kernel answers for the address being a function of this type.
    unsafe {
        ptr::copy_nonoverlapping(bytes.as_ptr(), copy.as_mut_ptr().cast(), bytes.len());
        match mem::transmute::<u64, Function>(function) {
            Some(function) => function(copy.as_mut_ptr().cast()),
            None => stop("a kernel asks the host to call a null function"),
        }
    }
}

/// The wave first makes sure that the host is listening, and then sends its status.
async fn end_program(port: &mut Port) {
    port.receive().await;
    port.send::<0>(&[]).await;
    let status = port.receive().await[0][0] as c_int;
    if port.opcode == ABORT {
        stop("device code called abort");
    }
    events::finish();
    // SAFETY: both may be called at any time. `exit` would not do, as its handlers would wait for
    // the kernel, whose other waves may be waiting for this thread.
    unsafe {
        libc::fflush(ptr::null_mut());
        quick_exit(status)
    }
}
