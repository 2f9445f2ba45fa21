//! Our signal handler, and the actions that the program believes it has.

use std::arch::naked_asm;
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Frame, access, key, raw, syscalls, threads};

const OURS: [c_int; 3] = [libc::SIGSEGV, libc::SIGTRAP, libc::SIGSYS];
/// Linux kills a thread that causes one of these while it blocks it.
pub const NEVER_BLOCKED: u64 = bit(OURS[0]) | bit(OURS[1]) | bit(OURS[2]);

const SEGV_PKUERR: c_int = 4;
const SYS_USER_DISPATCH: c_int = 2;
const SA_RESTORER: usize = 0x0400_0000;
/// Where `siginfo_t` has `si_pkey`.
const KEY_AT: usize = 32;

/// Linux's own `struct sigaction`: the handler, flags, restorer and mask.
pub type Action = [usize; 4];

static PROGRAM_ACTIONS: [[AtomicUsize; 4]; OURS.len()] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

fn program_action(signal: c_int) -> Option<&'static [AtomicUsize; 4]> {
    Some(&PROGRAM_ACTIONS[OURS.iter().position(|&ours| ours == signal)?])
}

fn exchange(signal: c_int, new: Option<Action>) -> Result<Action, isize> {
    let mut old = Action::default();
    let new = new.as_ref().map_or(0, |action| action.as_ptr() as usize);
    let arguments = [signal as usize, new, old.as_mut_ptr() as usize, 8];
    // SAFETY: both are laid out as Linux expects, and a new handler is ours or the program's.
    match unsafe { raw::call(libc::SYS_rt_sigaction, arguments) } {
        0 => Ok(old),
        error => Err(error),
    }
}

/// `rt_sigaction`, as the program is to see it. Gives the old action, or a negated error number.
pub fn set_action(signal: c_int, new: Option<Action>) -> Result<Action, isize> {
    let Some(kept) = program_action(signal) else {
        // Linux cannot put a frame on a stack that has the key.
        let adapted = new.map(|[handler, flags, restorer, mask]| {
            let flags = flags | libc::SA_ONSTACK as usize;
            [handler, flags, restorer, mask & !NEVER_BLOCKED as usize]
        });
        return exchange(signal, adapted);
    };
    Ok(std::array::from_fn(|field| match new {
        Some(new) => kept[field].swap(new[field], Relaxed),
        None => kept[field].load(Relaxed),
    }))
}

pub fn take_over() {
    let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER) as usize | SA_RESTORER;
    let ours = [enter as *const () as usize, flags, raw::signal_return(), 0];
    for signal in 1..=64 {
        let old = exchange(signal, OURS.contains(&signal).then_some(ours));
        if let Ok(old @ [handler, ..]) = old
            && (handler > libc::SIG_IGN || OURS.contains(&signal))
        {
            _ = set_action(signal, Some(old));
        }
    }
    let mask = NEVER_BLOCKED;
    let arguments = [libc::SIG_UNBLOCK as usize, (&raw const mask).addr(), 0, 8];
    // SAFETY: the set is a word, as Linux expects.
    unsafe { raw::call(libc::SYS_rt_sigprocmask, arguments) };
}

/// A handler starts with every key denied. This allows them before it touches the stack.
#[unsafe(naked)]
extern "C" fn enter() {
    naked_asm!(
        "mov r8, rdx",
        "xor eax, eax",
        "xor ecx, ecx",
        "xor edx, edx",
        "wrpkru",
        "mov rdx, r8",
        "jmp {}",
        sym handle
    )
}

/// A cancelled thread, or an exception from the program's handler, unwinds through this.
extern "C-unwind" fn handle(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let frame = &mut Frame(context);
    // SAFETY: these are plain bytes of `info`.
    let (address, key) = unsafe {
        let key = std::ptr::from_ref(info).byte_add(KEY_AT).cast::<u32>();
        (info.si_addr() as usize, *key as usize)
    };
    match (signal, info.si_code) {
        (libc::SIGSEGV, SEGV_PKUERR) if Some(key) == key::number() => access::fault(frame, address),
        (libc::SIGSYS, SYS_USER_DISPATCH) => syscalls::make(frame),
        (libc::SIGTRAP, libc::TRAP_TRACE) => access::end_step(frame),
        (libc::SIGTRAP, libc::SI_KERNEL) if raw::stubs().contains(&frame.get(libc::REG_RIP)) => {
            if frame.thread().is_none() {
                threads::watch_new(frame);
            }
            frame.set_denied(true);
        }
        _ => pass_on(signal, info, frame),
    }
}

/// Does what the program asked to be done with a signal that we did not cause.
fn pass_on(signal: c_int, info: &libc::siginfo_t, frame: &mut Frame<'_>) {
    let [handler, flags, ..] = set_action(signal, None).unwrap_or_default();
    let was_sent = info.si_code <= 0;
    if handler == libc::SIG_IGN && was_sent {
        return;
    }
    if handler <= libc::SIG_IGN {
        _ = exchange(signal, Some(Action::default()));
        // A faulty access is repeated on return, which leaves a better core dump.
        if was_sent || signal != libc::SIGSEGV {
            // SAFETY: the calls use no memory.
            unsafe {
                let [process, thread] =
                    [libc::SYS_getpid, libc::SYS_gettid].map(|id| raw::call(id, []));
                raw::call(
                    libc::SYS_tgkill,
                    [process as usize, thread as usize, signal as usize],
                );
            }
        }
        return;
    }
    if flags & libc::SA_RESETHAND as u32 as usize != 0 {
        _ = set_action(signal, Some(Action::default()));
    }
    type Handler = extern "C-unwind" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t);
    // SAFETY: the program registered it as a handler. One that takes only the signal ignores the rest.
    let handler = unsafe { std::mem::transmute::<usize, Handler>(handler) };
    // It may leave by `siglongjmp`, and the thread would then keep the handler's rights.
    if frame.is_denied() {
        key::deny();
    }
    handler(signal, info, frame.0);
    key::allow();
}
