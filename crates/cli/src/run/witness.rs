//! Staying on as the program's parent, to tell afterwards whether any kernel ran.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitCode, ExitStatus};
use std::ptr;

use anyhow::{Context, Result};

use crate::environment;

/// Names a file to which the simulator adds a byte when a process runs its first kernel.
const MARK: &str = "OMPRTL_SIM_KERNEL_MARK";

/// What users, schedulers and MPI launchers send to the process that they started.
const FORWARDED: [i32; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

pub struct Witness {
    /// In memory, so that nothing is left behind however this process ends.
    marks: File,
    /// Those of an `omprtl run` further out.
    outer_marks: Option<OsString>,
}

impl Witness {
    pub fn new() -> Result<Self> {
        // SAFETY: the name is a C string, and a descriptor that is returned is ours alone.
        let marks =
            match unsafe { libc::memfd_create(c"omprtl-kernels".as_ptr(), libc::MFD_CLOEXEC) } {
                -1 => return Err(io::Error::last_os_error()).context("cannot watch for kernels"),
                // SAFETY: as above.
                descriptor => unsafe { File::from_raw_fd(descriptor) },
            };
        let outer_marks = environment::get(MARK);
        environment::set(
            MARK,
            format!("/proc/{}/fd/{}", process::id(), marks.as_raw_fd()),
        );
        Ok(Self { marks, outer_marks })
    }

    pub fn saw_a_kernel(&self) -> bool {
        self.marks.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Runs the command, passes signals on to it, and says how it ended.
    pub fn run(&self, mut command: Command) -> io::Result<ExitStatus> {
        let awaited = signal_set(FORWARDED.into_iter().chain([libc::SIGCHLD]));
        let mut inherited = signal_set([]);
        // SAFETY: the sets are valid, and the closure makes only calls that may follow a fork.
        unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut inherited);
            // Were it ignored, the kernel would drop the exit status.
            let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::signal(libc::SIGCHLD, on_child);
                libc::sigprocmask(libc::SIG_SETMASK, &inherited, ptr::null_mut());
                // SIGKILL cannot be passed on.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let mut child = command.spawn()?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
            // SAFETY: `info` is a valid place, and the child is not reaped, so its ID is its own.
            unsafe {
                let signal = libc::sigwaitinfo(&awaited, info.as_mut_ptr());
                // The terminal's signals reach the child by themselves.
                if FORWARDED.contains(&signal) && info.assume_init().si_code != libc::SI_KERNEL {
                    libc::kill(child.id() as i32, signal);
                }
            }
        };
        if let Some(outer) = self.outer_marks.as_ref().filter(|_| self.saw_a_kernel()) {
            // That command may have ended already.
            let _ = File::options()
                .append(true)
                .open(outer)
                .and_then(|mut file| file.write_all(b"k"));
        }
        Ok(status)
    }
}

/// The command's exit status. If a signal ended it, the same signal ends this process.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let code = status.code().unwrap_or(1) as u8;
    status.signal().map_or(code, die_of).into()
}

fn signal_set(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Returns, with the status that a shell would give, only where a process cannot signal itself,
/// as the first in a container.
fn die_of(signal: i32) -> u8 {
    // SAFETY: none of these calls touches memory but the set.
    unsafe {
        // Our core file would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &signal_set([signal]), ptr::null_mut());
        libc::raise(signal);
    }
    128 + signal as u8
}
