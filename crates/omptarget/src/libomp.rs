//! The few things that we ask of the host OpenMP runtime. They are looked up at run time, so that
//! one library serves every release of libomp, and a program that has none.

use std::ffi::{CStr, c_void};
use std::mem::transmute_copy;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use omprtl_amdgpu::source::Ident;

/// One entry of a `depend` clause, which is also what an `omp_depend_t` points at.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence([usize; 3]);

impl Dependence {
    /// `depend(inout: ...)` on the byte at an address.
    pub fn inout(address: usize) -> Self {
        const IN_AND_OUT: usize = 3;
        Self([address, 1, IN_AND_OUT])
    }
}

#[repr(C)]
struct Task {
    work: *mut Work,
    routine: TaskRoutine,
    part: i32,
}

type Work = Box<dyn FnOnce() + Send>;
type TaskRoutine = unsafe extern "C" fn(i32, *mut Task) -> i32;
type Loc = *const Ident;
type Dependences = *const Dependence;

struct Functions {
    default_device: unsafe extern "C" fn() -> i32,
    wall_time: unsafe extern "C" fn() -> f64,
    thread_number: unsafe extern "C" fn(Loc) -> i32,
    thread_count: unsafe extern "C" fn(Loc) -> i32,
    team_size: unsafe extern "C" fn() -> i32,
    number_in_team: unsafe extern "C" fn() -> i32,
    is_in_parallel: unsafe extern "C" fn() -> i32,
    task_wait: unsafe extern "C" fn(Loc, i32) -> i32,
    has_task_team: unsafe extern "C" fn(i32) -> bool,
    async_handle: unsafe extern "C" fn(i32) -> *mut *mut c_void,
    wait_for: unsafe extern "C" fn(Loc, i32, i32, Dependences, i32, Dependences),
    new_task: unsafe extern "C" fn(Loc, i32, i32, usize, usize, TaskRoutine, i64) -> *mut Task,
    queue_task:
        unsafe extern "C" fn(Loc, i32, *mut Task, i32, Dependences, i32, Dependences) -> i32,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// # Safety
/// `F` is the function pointer type of `name`.
pub unsafe fn find<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller gives the symbol's type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| transmute_copy(&address))
    }
}

/// Finds libomp. Called while a library registers: its libomp is loaded by then, and the
/// thread either holds the loader's lock already or holds none of ours.
pub fn connect() {
    if FUNCTIONS.get().is_some() {
        return;
    }
    // SAFETY: the types are those of libomp's kmp.h, the same from 16 to 22.
    let functions = || unsafe {
        Some(Functions {
            default_device: find(c"omp_get_default_device")?,
            wall_time: find(c"omp_get_wtime")?,
            thread_number: find(c"__kmpc_global_thread_num")?,
            thread_count: find(c"__kmpc_global_num_threads")?,
            team_size: find(c"omp_get_num_threads")?,
            number_in_team: find(c"omp_get_thread_num")?,
            is_in_parallel: find(c"omp_in_parallel")?,
            task_wait: find(c"__kmpc_omp_taskwait")?,
            has_task_team: find(c"__kmpc_omp_has_task_team")?,
            async_handle: find(c"__kmpc_omp_get_target_async_handle_ptr")?,
            wait_for: find(c"__kmpc_omp_wait_deps")?,
            new_task: find(c"__kmpc_omp_target_task_alloc")?,
            queue_task: find(c"__kmpc_omp_task_with_deps")?,
        })
    };
    if let Some(functions) = functions() {
        FUNCTIONS.get_or_init(|| functions);
        // libomp takes the loader's lock as it starts. Left to a thread's first construct, that
        // could deadlock with a library whose constructor offloads.
        default_device();
    }
}

#[inline]
pub fn default_device() -> i32 {
    // SAFETY: it takes no arguments.
    FUNCTIONS
        .get()
        .map_or(0, |libomp| unsafe { (libomp.default_device)() })
}

/// `omp_get_wtime`.
pub fn wall_time() -> f64 {
    // SAFETY: it takes no arguments.
    FUNCTIONS
        .get()
        .map_or(0.0, |libomp| unsafe { (libomp.wall_time)() })
}

/// The current task's slot for unfinished work, if libomp will come back to poll it.
pub fn async_slot() -> Option<*mut *mut c_void> {
    let libomp = FUNCTIONS.get()?;
    // SAFETY: the thread number is this thread's own.
    unsafe {
        let thread = (libomp.thread_number)(null());
        let slot = if (libomp.has_task_team)(thread) {
            (libomp.async_handle)(thread)
        } else {
            null_mut()
        };
        (!slot.is_null()).then_some(slot)
    }
}

/// On one of libomp's hidden helper threads, how many of them run tasks. On any other, 0.
pub fn helper_count() -> usize {
    // SAFETY: the first ignores its location, and the others take no arguments.
    FUNCTIONS.get().map_or(0, |libomp| unsafe {
        // Their team has the global numbers from 1, and its first thread only sleeps.
        let is_helper = (libomp.thread_number)(null()) == (libomp.number_in_team)() + 1;
        if is_helper {
            (libomp.team_size)() as usize - 1
        } else {
            0
        }
    })
}

/// Whether libomp has other threads, to which this one may have left tasks, and no parallel region
/// is waiting for them.
pub fn may_have_tasks() -> bool {
    // SAFETY: the first ignores its location, and the second takes no arguments.
    FUNCTIONS.get().is_some_and(|libomp| unsafe {
        (libomp.thread_count)(null()) > 1 && (libomp.is_in_parallel)() == 0
    })
}

/// Waits for this thread's tasks, as OpenMP does at the end of a program. libomp would too, but only
/// once it has stopped the threads that poll `nowait` constructs, and so for ever.
pub fn finish_tasks() {
    if let Some(libomp) = FUNCTIONS.get() {
        // SAFETY: the thread number is this thread's own.
        unsafe { (libomp.task_wait)(null(), (libomp.thread_number)(null())) };
    }
}

/// Waits for the sibling tasks that these dependences name, and runs other tasks meanwhile.
pub fn wait_for(mut dependences: Vec<Dependence>) {
    if let Some(libomp) = FUNCTIONS.get().filter(|_| !dependences.is_empty()) {
        let (count, list) = (dependences.len() as i32, dependences.as_mut_ptr());
        // SAFETY: the list has `count` dependences, and the number is this thread's own.
        unsafe {
            (libomp.wait_for)(
                null(),
                (libomp.thread_number)(null()),
                count,
                list,
                0,
                null(),
            )
        }
    }
}

/// Runs `work` as a target task with the given dependences.
pub fn spawn(mut dependences: Vec<Dependence>, work: impl FnOnce() + Send + 'static) {
    unsafe extern "C" fn run(_thread: i32, task: *mut Task) -> i32 {
        // SAFETY: `spawn` stored the box, and libomp runs a task once.
        let work = unsafe { Box::from_raw((*task).work) };
        work();
        0
    }
    let Some(libomp) = FUNCTIONS.get() else {
        return work();
    };
    // SAFETY: libomp returns a task of the size asked for, or stops the program. It merges
    // duplicates in the list, and has finished with it on return.
    unsafe {
        let thread = (libomp.thread_number)(null());
        let task = (libomp.new_task)(null(), thread, 0, size_of::<Task>(), 0, run, -1);
        (*task).work = Box::into_raw(Box::new(Box::new(work)));
        let count = dependences.len() as i32;
        (libomp.queue_task)(
            null(),
            thread,
            task,
            count,
            dependences.as_mut_ptr(),
            0,
            null(),
        );
    }
}
