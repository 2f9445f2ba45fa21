//! Devices as a tool knows them: from its initialize callback to its finalize callback.
//!
//! A device's changes wait in a backlog, and one thread at a time reports them while it holds nothing
//! that loading needs. The tool may then call the runtime or the dynamic loader from its callbacks.

use std::collections::VecDeque;
use std::ffi::{CString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::ptr::{self, null};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use omprtl_amdgpu::events::{self, DeviceChange};
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{LoadedObject, Runtime};

use super::abi::ADDRESS_NONE;
use super::trace::Trace;
use super::{callbacks, lookup};
use crate::loader;
use crate::registry::MAX_DEVICES;

/// How long a thread that holds the loader's lock waits for another's callback, which may need that lock.
const PATIENCE: Duration = Duration::from_secs(1);

/// What an `ompt_device_t *` points at. It is never freed, as tools use it until they end.
pub struct ToolDevice {
    pub number: c_int,
    /// `None` for the host device.
    pub gpu: Option<&'static omprtl_amdgpu::Device>,
    pub trace: Trace,
    kind: CString,
    /// Whether it is initialized, and the tool has been told of every change.
    is_known: AtomicBool,
    backlog: Mutex<Backlog>,
    backlog_reported: Condvar,
}

#[derive(Default)]
struct Backlog {
    changes: VecDeque<Change>,
    /// As it will be once the changes have been reported.
    is_initialized: bool,
    /// When the thread that is reporting began.
    reporting_since: Option<Instant>,
}

#[derive(PartialEq)]
enum Change {
    Initialize,
    Load(Range<usize>),
    Unload(Range<usize>),
    Finalize,
}

static DEVICES: [OnceLock<Box<ToolDevice>>; MAX_DEVICES] = [const { OnceLock::new() }; _];

fn all() -> impl Iterator<Item = &'static ToolDevice> {
    DEVICES.iter().filter_map(|place| Some(&**place.get()?))
}

/// `None` if the tool must not hear of what happens on it.
#[inline]
pub fn known_to_tool(number: u32) -> Option<&'static ToolDevice> {
    let device = DEVICES[number as usize].get()?;
    let is_known = || device.is_known.load(Ordering::Acquire);
    if !is_known() {
        device.report_backlog(loader::is_under_dlopen);
    }
    is_known().then_some(device)
}

/// `None` if it is no pointer that we gave the tool.
pub fn from_handle(handle: *const c_void) -> Option<&'static ToolDevice> {
    all().find(|&device| ptr::addr_eq(device, handle))
}

pub fn any_traced() -> bool {
    all().any(|device| device.trace.is_started())
}

pub fn flush_traces() {
    all().for_each(|device| _ = device.trace.flush());
}

/// Never waits for the tool.
pub fn take_note(number: u32, change: &DeviceChange) {
    let place = &DEVICES[number as usize];
    if let DeviceChange::Started { gpu } = change {
        place.get_or_init(|| Box::new(ToolDevice::new(number, *gpu)));
    }
    let Some(device) = place.get() else {
        return;
    };
    let mut backlog = lock(&device.backlog);
    let change = match (change, backlog.is_initialized) {
        (DeviceChange::Started { .. }, false) => Change::Initialize,
        (DeviceChange::ImageLoaded(image), true) => Change::Load(image.clone()),
        (DeviceChange::ImageFinished(image), true) => {
            // If the tool has yet to hear of the image, it never will: the memory is about to go.
            let load = Change::Load(image.clone());
            match backlog.changes.iter().position(|change| *change == load) {
                Some(position) => {
                    backlog.changes.remove(position);
                    return;
                }
                None => Change::Unload(image.clone()),
            }
        }
        (DeviceChange::Finished, true) => Change::Finalize,
        _ => return,
    };
    backlog.is_initialized = change != Change::Finalize;
    backlog.changes.push_back(change);
    device.is_known.store(false, Ordering::Release);
}

/// Calls the tool, if this is a change after which that is safe.
pub fn report(number: u32, change: &DeviceChange) {
    match (change, DEVICES[number as usize].get()) {
        (DeviceChange::Ready, _) => _ = known_to_tool(number),
        (DeviceChange::ImageFinished(_) | DeviceChange::Finished, Some(device)) => {
            device.report_backlog(|| true)
        }
        _ => {}
    }
}

impl ToolDevice {
    fn new(number: u32, gpu: Option<usize>) -> Self {
        let gpu = gpu.and_then(|index| Runtime::get().ok()?.devices().get(index));
        // LLVM's names for them.
        let kind = match gpu {
            Some(gpu) => gpu.info().name.unwrap_or_default(),
            None => "generic-64bit".to_owned(),
        };
        Self {
            number: number as c_int,
            gpu,
            trace: Trace::new(number as c_int),
            kind: CString::new(kind).unwrap_or_default(),
            is_known: AtomicBool::new(false),
            backlog: Mutex::default(),
            backlog_reported: Condvar::new(),
        }
    }

    /// Returns once the backlog is empty, unless this thread may hold the loader's lock and has waited long.
    #[cold]
    fn report_backlog(&'static self, may_hold_loader_lock: impl Fn() -> bool) {
        let mut backlog = lock(&self.backlog);
        while let Some(since) = backlog.reporting_since {
            if since.elapsed() >= PATIENCE && may_hold_loader_lock() {
                return;
            }
            let waited = self.backlog_reported.wait_timeout(backlog, PATIENCE / 4);
            backlog = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        backlog.reporting_since = Some(Instant::now());
        while let Some(change) = backlog.changes.pop_front() {
            drop(backlog);
            match change {
                Change::Initialize => self.initialize(),
                Change::Load(image) => self.load(&image),
                Change::Unload(image) => self.unload(&image),
                Change::Finalize => self.finalize(),
            }
            backlog = lock(&self.backlog);
        }
        backlog.reporting_since = None;
        self.is_known
            .store(backlog.is_initialized, Ordering::Release);
        self.backlog_reported.notify_all();
    }

    fn initialize(&'static self) {
        if let Some(initialize) = callbacks::device_initialize() {
            let (lookup, documentation) = lookup::for_device(self.gpu.is_some());
            let handle = ptr::from_ref(self).cast();
            initialize(
                self.number,
                self.kind.as_ptr(),
                handle,
                lookup,
                documentation.as_ptr(),
            );
        }
        // The tool may have waited for a device before it registered its other callbacks.
        events::update_wanted();
    }

    fn finalize(&self) {
        self.trace.flush();
        if let Some(finalize) = callbacks::device_finalize() {
            finalize(self.number);
        }
        self.trace.stop();
    }

    fn unload(&self, image: &Range<usize>) {
        // Records of its kernels should reach the tool while that still knows the image.
        self.trace.flush();
        if let Some(unload) = callbacks::device_unload() {
            unload(self.number, image.start as u64);
        }
    }

    /// An image's address in its library identifies it for as long as it is loaded.
    fn load(&self, image: &Range<usize>) {
        let Some(load) = callbacks::device_load() else {
            return;
        };
        let (path, offset, address_in_file) = match place_in_file(image.start) {
            Some((path, offset, address)) => (Some(path), offset as i64, address),
            None => (None, -1, ADDRESS_NONE),
        };
        load(
            self.number,
            path.as_deref().map_or(null(), |path| path.as_ptr()),
            offset,
            address_in_file,
            image.len(),
            image.start,
            ADDRESS_NONE,
            image.start as u64,
        );
    }
}

/// The file that an address was loaded from, with its offset there and its address as linked.
fn place_in_file(address: usize) -> Option<(CString, u64, usize)> {
    let object = LoadedObject::at(address)?;
    let offset = object.file_offset(address)?;
    let path = match object.path.as_str() {
        "" => std::env::current_exe().ok()?.into_os_string().into_vec(),
        path => path.into(),
    };
    Some((CString::new(path).ok()?, offset, address - object.bias))
}
