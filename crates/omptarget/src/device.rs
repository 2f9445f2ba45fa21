//! A device in use: its mapping table, and the libraries that are loaded on it.

use std::collections::hash_map::Entry as Slot;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use omprtl_amdgpu::Clauses;
use omprtl_amdgpu::sync::lock;
use rustc_hash::FxHashMap;

use crate::abi::{Entry, EntryKind};
use crate::backend::{Backend, Kernel, Module};
use crate::failure::{Result, fail, report};
use crate::info::Info;
use crate::library::Library;
use crate::mapping::{Mappings, Plan, Storage, Visit};
use crate::registry;
use crate::source::Name;

pub struct Device {
    pub number: u32,
    pub backend: Backend,
    /// The registry's epoch when its libraries were last all loaded.
    ready_epoch: AtomicU64,
    pub mappings: Mappings,
    /// Whether unmapped data is used where it lies.
    is_unified: AtomicBool,
    libraries: Mutex<Vec<Loaded>>,
}

struct Loaded {
    library: Arc<Library>,
    /// By host address. Boxed, as constructs keep references to them.
    kernels: FxHashMap<usize, Box<Kernel>>,
    /// `None` if the library is refused or has no entries.
    module: Option<Module>,
    /// The host addresses of the globals that this library put in the table.
    globals: Vec<usize>,
    is_refused: bool,
    is_finished: bool,
}

impl Device {
    pub fn new(number: u32, backend: Backend) -> Self {
        Self {
            number,
            backend,
            ready_epoch: AtomicU64::new(0),
            mappings: Mappings::default(),
            is_unified: AtomicBool::new(false),
            libraries: Mutex::default(),
        }
    }

    #[inline]
    pub fn is_ready_for(&self, epoch: u64) -> bool {
        self.ready_epoch.load(Ordering::Acquire) == epoch
    }

    #[inline(always)]
    pub fn visit<'a>(&'a self, plan: &'a mut Plan, info: Info) -> Visit<'a> {
        self.mappings.visit(
            self.backend,
            plan,
            info,
            self.is_unified.load(Ordering::Relaxed),
        )
    }

    /// Loads what has been registered since the last call, and unloads what has gone. If no library
    /// runs here, the answer is false and the host takes the device's place, so that data and
    /// kernels stay together.
    pub fn update_libraries(&self, device_count: u32) -> Result<bool> {
        let libraries = &mut *lock(&self.libraries);
        let epoch = registry::epoch();
        let is_unified = registry::is_unified() && self.backend.reaches_host_memory();
        self.is_unified.store(is_unified, Ordering::Relaxed);
        // The registry first: a library that has replaced another has marked it by then.
        let registered = registry::libraries();
        for gone in libraries.extract_if(.., |loaded| loaded.library.is_gone()) {
            self.forget(&gone);
        }
        for library in registered {
            if !libraries
                .iter()
                .any(|loaded| Arc::ptr_eq(&loaded.library, &library))
            {
                libraries.push(self.load(library, device_count)?);
            }
        }
        let is_usable = self.ready_epoch.load(Ordering::Relaxed) != 0
            || libraries.iter().any(|loaded| loaded.module.is_some())
            || !libraries.iter().any(|loaded| loaded.is_refused);
        // A closed library may go at any time, so each construct has to come back and look.
        if is_usable && !libraries.iter().any(|loaded| loaded.library.is_closed()) {
            self.ready_epoch.store(epoch, Ordering::Release);
        }
        Ok(is_usable)
    }

    fn load(&self, library: Arc<Library>, device_count: u32) -> Result<Loaded> {
        let mut loaded = Loaded {
            library,
            kernels: FxHashMap::default(),
            module: None,
            globals: Vec::new(),
            is_refused: false,
            is_finished: false,
        };
        if loaded.library.entries().next().is_none() {
            return Ok(loaded);
        }
        let refusal = match self
            .backend
            .load(self.number, &loaded.library, registry::is_unified())
        {
            Ok(module) => {
                loaded.module = Some(module);
                match self.start(&mut loaded, device_count) {
                    Ok(()) => return Ok(loaded),
                    Err(error) if error.is_incompatible() => error,
                    Err(error) => fail!(
                        "cannot start {} on device {}: {error}",
                        loaded.library.name(),
                        self.number
                    ),
                }
            }
            Err(error) => error,
        };
        loaded
            .library
            .announce_fallback(&format_args!("on device {}, {refusal}", self.number));
        (loaded.module, loaded.is_refused) = (None, true);
        Ok(loaded)
    }

    fn start(&self, loaded: &mut Loaded, device_count: u32) -> Result {
        let Loaded {
            library,
            module: Some(module),
            globals,
            ..
        } = loaded
        else {
            return Ok(());
        };
        let mut queue = self.backend.queue();
        let (mut constructors, mut variables, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        for entry in library.entries() {
            match entry.kind {
                EntryKind::Constructor => constructors.push(entry),
                EntryKind::Global => {
                    variables.push((entry, module.global(entry.name(), entry.size)?))
                }
                EntryKind::IndirectFunction => {
                    functions.push((entry, module.global(entry.name(), entry.size)?, 0u64))
                }
                _ => {}
            }
        }
        for (entry, address) in variables.iter().filter(|_| registry::is_unified()) {
            // SAFETY: both sides are the variable, which here points at the host's data.
            unsafe { queue.upload(*address, entry.address, entry.size, Name::NONE) }?;
        }
        let started = functions.iter_mut().try_for_each(|(_, pointer, address)| {
            // SAFETY: the symbol holds the function's device address, and the wait follows.
            unsafe {
                queue.download(
                    std::ptr::from_mut(address) as usize,
                    *pointer,
                    size_of::<u64>(),
                    Name::NONE,
                )
            }
        });
        started.and(queue.synchronize())?;
        // Mapping a function's first byte translates the pointers to it that regions capture.
        variables.extend(functions.into_iter().map(|(mut entry, _, address)| {
            entry.size = 1;
            (entry, address)
        }));
        module.start(library, device_count)?;
        for (entry, address) in variables {
            // SAFETY: `forget` drops the name before a construct can find the library gone.
            let name = unsafe { Name::new(entry.name().as_ptr()) };
            let host = entry.address..entry.address + entry.size;
            // Several libraries may share one variable. The first one's copy is the mapped one.
            if self
                .mappings
                .add_permanent(host, address, name, Storage::Global)
                .is_ok()
            {
                globals.push(entry.address);
            }
        }
        constructors
            .into_iter()
            .try_for_each(|entry| self.run_once(module, entry))
    }

    /// Runs a constructor or destructor that clang 16 or 17 lists among the entries.
    fn run_once(&self, module: &Module, entry: Entry<'_>) -> Result {
        let (kernel, mut queue) = (module.kernel(entry.name())?, self.backend.queue());
        // SAFETY: such a kernel takes no arguments.
        unsafe { queue.launch(&kernel, &[], &Clauses::ONE_THREAD, Info::new(self.number)) }?;
        let outcome = queue.synchronize();
        omprtl_amdgpu::openmp::services::flush();
        outcome
    }

    /// Runs a library's device destructors, if it is loaded here.
    pub fn run_destructors(&self, library: &Arc<Library>) {
        let mut libraries = lock(&self.libraries);
        let Some(loaded) = libraries
            .iter_mut()
            .find(|loaded| Arc::ptr_eq(&loaded.library, library))
        else {
            return;
        };
        let Some(module) = loaded.module.as_ref().filter(|_| !loaded.is_finished) else {
            return;
        };
        loaded.is_finished = true;
        let destructors: Vec<_> = loaded
            .library
            .entries()
            .filter(|entry| entry.kind == EntryKind::Destructor)
            .collect();
        let outcome = destructors
            .into_iter()
            .rev()
            .try_for_each(|entry| self.run_once(module, entry));
        if let Err(error) = outcome.and_then(|()| module.finish()) {
            report(format_args!(
                "the destructors of {} failed on device {}: {error}",
                loaded.library.name(),
                self.number
            ));
        }
    }

    /// Takes out of the table all that points into a library which has gone.
    fn forget(&self, gone: &Loaded) {
        self.mappings.with_table(|table| {
            for &global in &gone.globals {
                if let Some(slot) = table.find(global, 1) {
                    table.remove(slot);
                }
            }
            table.forget_names(&gone.library.extent);
        });
    }

    /// The kernel for the host address `id`, or `None` if its library cannot run here.
    /// It lives until the program has closed that library.
    #[cold]
    pub fn kernel(&self, id: usize) -> Result<Option<&'static Kernel>> {
        let mut libraries = lock(&self.libraries);
        let mut is_known = false;
        for Loaded {
            library,
            kernels,
            module,
            ..
        } in libraries.iter_mut()
        {
            let Some(name) = library.kernel_name(id) else {
                continue;
            };
            is_known = true;
            if let Some(module) = module {
                let kernel: &Kernel = match kernels.entry(id) {
                    Slot::Occupied(known) => known.into_mut(),
                    Slot::Vacant(place) => place.insert(Box::new(module.kernel(name)?)),
                };
                // SAFETY: the box is dropped only after its library has gone from memory.
                return Ok(Some(unsafe { &*std::ptr::from_ref(kernel) }));
            }
        }
        if !is_known {
            fail!(
                "no registered library has the kernel for this region. Link with the compiler's offload \
                 options, such as --offload-arch, and do not offload from a library that has been unloaded"
            );
        }
        Ok(None)
    }
}
