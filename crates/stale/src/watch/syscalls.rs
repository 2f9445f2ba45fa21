//! Makes a system call that was trapped, with the key allowed.

use std::ffi::{c_int, c_long};
use std::sync::atomic::Ordering::Relaxed;

use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI};

use super::raw::{self, Trap};
use super::signals::{self, NEVER_BLOCKED, bit};
use super::threads::{NO_STACK, Thread};
use super::{Frame, Purpose, access, hand_over, pages};

const INVALID: isize = -libc::EINVAL as isize;
const SYS_IO_PGETEVENTS: c_long = 333;
const SYSCALL_LENGTH: usize = 2;

/// What an optional argument points at.
///
/// # Safety
/// The address is null or that of a `T`.
unsafe fn input<T>(address: usize) -> Option<T> {
    // SAFETY: the caller says that a `T` is there.
    (address != 0).then(|| unsafe { (address as *const T).read_unaligned() })
}

/// # Safety
/// The address is null or has room for a `T`.
unsafe fn output<T>(address: usize, value: T) {
    if address != 0 {
        // SAFETY: the caller says that there is room.
        unsafe { (address as *mut T).write_unaligned(value) };
    }
}

pub fn make(frame: &mut Frame<'_>) {
    let number = frame.get(REG_RAX) as c_long;
    let arguments =
        [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|name| frame.get(name));
    let [first, second, third, ..] = arguments;
    // SAFETY: the arguments are the program's own for this call, so each pointer is as Linux expects.
    let result = unsafe {
        match (number, frame.thread()) {
            (libc::SYS_rt_sigreturn, _) => return frame.set(REG_RIP, raw::signal_return()),
            (libc::SYS_clone, _) => return start_child(frame, first),
            (libc::SYS_clone3, _) => return start_child(frame, input(first).unwrap_or(0)),
            (libc::SYS_fork | libc::SYS_vfork, _) => return start_child(frame, 0),
            (libc::SYS_rt_sigaction, _) => signals::set_action(first as c_int, input(second))
                .map(|old| output(third, old))
                .err()
                .unwrap_or(0),
            (libc::SYS_rt_sigprocmask, Some(thread)) => set_mask(frame, thread, arguments),
            (libc::SYS_sigaltstack, Some(thread)) => set_stack(thread, first, second),
            _ => {
                before(frame, number, arguments);
                let hand_over = hand_over::expect(frame.get(REG_RIP)).filter(|_| frame.is_denied());
                let result = call_unblocked(number, arguments);
                hand_over.into_iter().for_each(hand_over::wait);
                after(number, arguments, result.max(0) as usize);
                result
            }
        }
    };
    frame.set(REG_RAX, result as usize);
}

/// A thread of the program is watched from its first instruction. Other children are not watched.
fn start_child(frame: &mut Frame<'_>, flags: usize) {
    let trap = match (frame.is_denied(), flags & libc::CLONE_THREAD as usize != 0) {
        (false, _) => Trap::Nobody,
        (true, false) => Trap::Parent,
        (true, true) => Trap::ParentAndChild,
    };
    let site = frame.get(REG_RIP);
    let next = raw::stub(site, trap).unwrap_or_else(|| {
        pages::give_up();
        raw::trap_system_calls(false);
        site - SYSCALL_LENGTH
    });
    frame.set(REG_RIP, next);
    frame.set_denied(false);
}

/// # Safety
/// The arguments are valid for `rt_sigprocmask`.
unsafe fn set_mask(
    frame: &mut Frame<'_>,
    thread: &Thread,
    [how, new, old, ..]: [usize; 6],
) -> isize {
    let before = frame.mask().load(Relaxed) | thread.hidden_mask.load(Relaxed);
    // SAFETY: the caller gives null or a set.
    let mask = match (unsafe { input::<u64>(new) }, how as c_int) {
        (None, _) => before,
        (Some(set), libc::SIG_BLOCK) => before | set,
        (Some(set), libc::SIG_UNBLOCK) => before & !set,
        (Some(set), libc::SIG_SETMASK) => set,
        _ => return INVALID,
    };
    // SAFETY: the caller gives null or room for a set.
    unsafe { output(old, before) };
    frame.mask().store(mask & !NEVER_BLOCKED, Relaxed);
    thread.hidden_mask.store(mask & NEVER_BLOCKED, Relaxed);
    // The runtime and the simulator start their threads with all but faults blocked.
    let is_runtimes = mask & NEVER_BLOCKED == bit(libc::SIGTRAP) | bit(libc::SIGSYS);
    if thread.is_new.swap(false, Relaxed) && is_runtimes {
        thread.stop_watching(frame);
    }
    0
}

/// Ours stays in force. A query that finds none of the program's is told of ours, since a fortified
/// `longjmp` asks in order to leave it.
///
/// # Safety
/// The arguments are valid for `sigaltstack`.
unsafe fn set_stack(thread: &Thread, new: usize, old: usize) -> isize {
    let own = thread.own_stack.each_ref().map(|field| field.load(Relaxed));
    // SAFETY: the caller gives null or a `stack_t` for each.
    unsafe {
        match input::<libc::stack_t>(new) {
            None if own[0] == 0 => return raw::call(libc::SYS_sigaltstack, [0, old]),
            None => {}
            Some(new) if new.ss_flags & libc::SS_DISABLE != 0 => thread.set_own_stack(NO_STACK),
            Some(new) => thread.set_own_stack([new.ss_sp as usize, 0, new.ss_size]),
        }
        output(old, own);
    }
    0
}

/// Makes the call. If it waits under a signal mask of its own, ours are left out of that.
///
/// # Safety
/// The arguments are valid for it.
unsafe fn call_unblocked(number: c_long, mut arguments: [usize; 6]) -> isize {
    let (mask, mut mask_and_size): (u64, [usize; 2]);
    // SAFETY: the caller gives null or a set, or for the last two calls a set's address and size.
    unsafe {
        let place = match number {
            libc::SYS_rt_sigsuspend => &mut arguments[0],
            libc::SYS_ppoll => &mut arguments[3],
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => &mut arguments[4],
            libc::SYS_pselect6 | SYS_IO_PGETEVENTS if arguments[5] != 0 => {
                mask_and_size = input(arguments[5]).unwrap_or_default();
                arguments[5] = (&raw const mask_and_size) as usize;
                &mut mask_and_size[0]
            }
            _ => &mut 0,
        };
        if let Some(asked) = input::<u64>(*place) {
            mask = asked & !NEVER_BLOCKED;
            *place = (&raw const mask) as usize;
        }
        raw::call(number, arguments)
    }
}

fn before(
    frame: &mut Frame<'_>,
    number: c_long,
    [first, second, third, fourth, fifth, _]: [usize; 6],
) {
    let span = |start: usize, size| start..start.saturating_add(size);
    match number {
        libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto if frame.is_denied() => {
            access::moved(frame, span(second, third), Purpose::Output);
        }
        libc::SYS_writev | libc::SYS_pwritev if frame.is_denied() => {
            for index in 0..third.min(libc::UIO_MAXIOV as usize) {
                // The call has yet to check the vectors.
                let mut vector = [0; 16];
                raw::read_memory(second.wrapping_add(16 * index), &mut vector);
                let vector = u128::from_le_bytes(vector);
                access::moved(
                    frame,
                    span(vector as usize, (vector >> 64) as usize),
                    Purpose::Output,
                );
            }
        }
        libc::SYS_munmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect | libc::SYS_madvise => {
            pages::forget(span(first, second));
        }
        libc::SYS_mmap if fourth & libc::MAP_FIXED as usize != 0 => {
            pages::forget(span(first, second))
        }
        libc::SYS_mremap => {
            pages::forget(span(first, second));
            if fourth & libc::MREMAP_FIXED as usize != 0 {
                pages::forget(span(fifth, third));
            }
        }
        libc::SYS_brk if first != 0 => {
            // SAFETY: with 0, the call only gives the end of the heap.
            pages::forget(first..unsafe { raw::call(number, [0]) } as usize)
        }
        _ => {}
    }
}

/// What Linux has written is the program's own data from now on.
///
/// # Safety
/// The arguments were valid for the call, which gave `size` or failed.
unsafe fn after(number: c_long, [_, buffer, count, ..]: [usize; 6], size: usize) {
    let (vectors, count) = match number {
        _ if size == 0 => return,
        libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom => {
            return pages::clear(buffer..buffer + size);
        }
        libc::SYS_readv | libc::SYS_preadv | libc::SYS_preadv2 | libc::SYS_process_vm_readv => {
            (buffer, count)
        }
        // SAFETY: the call has just used this header.
        libc::SYS_recvmsg => unsafe { input::<libc::msghdr>(buffer) }.map_or((0, 0), |header| {
            (header.msg_iov as usize, header.msg_iovlen)
        }),
        _ => return,
    };
    for index in 0..count {
        // SAFETY: the call has just used these vectors, each an address and a length.
        if let Some([start, length]) = unsafe { input::<[usize; 2]>(vectors + 16 * index) } {
            pages::clear(start..start + length);
        }
    }
}
