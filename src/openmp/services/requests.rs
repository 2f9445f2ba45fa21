//! What each kind of request does.

use std::ffi::{CStr, CString, c_void};
use std::fmt::Display;
use std::sync::Once;

use super::printf;
use super::ring::Record;
use crate::{events, log};

/// A `printf` to the standard output.
const PRINT: u32 = 0;
/// The same to the standard error.
const PRINT_ERROR: u32 = 1;
/// The same, after which the wave traps.
const PRINT_LAST_WORDS: u32 = 2;
/// A Fortran `print`, `write` or `stop`.
const FORTRAN_STATEMENT: u32 = 3;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn flockfile(stream: *mut libc::FILE);
    fn funlockfile(stream: *mut libc::FILE);
}

/// The addresses of C's `stdout` and `stderr`.
pub(super) fn standard_streams() -> [u64; 2] {
    // SAFETY: the C library sets both variables before any code of the program runs.
    unsafe { [stdout as u64, stderr as u64] }
}

/// The function that `omprtl cc` links into a Fortran program. It replays a statement on the
/// program's own Fortran runtime, so that formats and the order of output are right.
#[derive(Clone, Copy)]
pub struct FortranStatement(unsafe extern "C" fn(words: *const u64, count: u64));

impl FortranStatement {
    /// The function of the library at `path`, or of the executable if that is empty. It takes the
    /// dynamic loader's lock.
    ///
    /// # Safety
    /// The library stays loaded for as long as its kernels run.
    pub unsafe fn find(path: &str) -> Option<Self> {
        const NAME: &CStr = c"__omprtl_fortran_statement";
        let path = CString::new(path).ok()?;
        // SAFETY: nothing new is loaded, the names are C strings, and a symbol of that name is the
        // function. Reading the message keeps a failure from the program's own `dlerror`.
        unsafe {
            let mut address = std::ptr::null_mut();
            if !path.is_empty() {
                let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                if !library.is_null() {
                    address = libc::dlsym(library, NAME.as_ptr());
                    libc::dlclose(library);
                }
            }
            if address.is_null() {
                address = libc::dlsym(libc::RTLD_DEFAULT, NAME.as_ptr());
            }
            libc::dlerror();
            std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(_, _)>>(address)
                .map(Self)
        }
    }
}

/// The lock of C's `stdout`, which a thread may take again.
pub(super) struct StdoutLock(*mut libc::FILE);

impl StdoutLock {
    pub fn take() -> Self {
        // SAFETY: C's `stdout` is always a stream.
        unsafe {
            let stream = stdout;
            flockfile(stream);
            Self(stream)
        }
    }
}

impl Drop for StdoutLock {
    fn drop(&mut self) {
        // SAFETY: this thread locked the stream, as the guard cannot be sent to another.
        unsafe { funlockfile(self.0) }
    }
}

#[derive(Default)]
pub(super) struct Handler {
    pub fortran: Option<FortranStatement>,
    /// Formatted, and still to be written.
    text: Vec<u8>,
}

impl Handler {
    /// Output goes through C's streams, which keeps it in order with the host's.
    pub fn handle(&mut self, records: &[Record]) {
        for Record { kind, words } in records {
            if *kind == PRINT {
                printf::format(words, &mut self.text);
                continue;
            }
            self.write_to_stdout();
            // SAFETY: C's `stdout` is always a stream. What comes next may go to the same file.
            unsafe { libc::fflush(stdout) };
            match *kind {
                PRINT_ERROR | PRINT_LAST_WORDS => {
                    printf::format(words, &mut self.text);
                    // SAFETY: C's `stderr` is always a stream.
                    unsafe { self.write_to(stderr) };
                }
                FORTRAN_STATEMENT => self.run_fortran(words),
                unknown => stop(format_args!(
                    "a kernel asks the host for service {unknown}, which this release does not know. \
                     Run the program on the omprtl that built it"
                )),
            }
        }
        self.write_to_stdout();
    }

    fn write_to_stdout(&mut self) {
        // SAFETY: C's `stdout` is always a stream.
        unsafe { self.write_to(stdout) }
    }

    /// # Safety
    /// `stream` is one of C's.
    unsafe fn write_to(&mut self, stream: *mut libc::FILE) {
        // SAFETY: the text has that many bytes, and the caller vouches for the stream.
        unsafe { libc::fwrite(self.text.as_ptr().cast(), 1, self.text.len(), stream) };
        self.text.clear();
    }

    fn run_fortran(&self, words: &[u64]) {
        static WARNED: Once = Once::new();
        match self.fortran {
            // SAFETY: the words are the record that the function's own device side wrote, and
            // `FortranStatement::find` was promised that its library is still loaded.
            Some(FortranStatement(run)) => unsafe { run(words.as_ptr(), words.len() as u64) },
            None => WARNED.call_once(|| {
                log::warn(
                    "a kernel's Fortran output is lost, as the program lacks its host side. \
                     Link it with omprtl cc, and run it on omprtl's libomptarget",
                )
            }),
        }
    }
}

/// Ends the program over a request that cannot be met. The kernel may depend on it, so going on
/// could hang or give a wrong result.
#[cold]
pub(super) fn stop(reason: impl Display) -> ! {
    // SAFETY: C's `stdout` is always a stream. What the kernel has printed comes first.
    unsafe { libc::fflush(stdout) };
    log::print_line(format_args!("omprtl error: {reason}"));
    events::finish();
    std::process::abort()
}
