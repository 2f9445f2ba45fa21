//! The images on one device: loading and unloading them, and finding their kernels.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use omprtl_amdgpu::{Error, ErrorKind, Result};

use super::publication::{Closable, Loaded, Publications, State};
use super::{Registered, TargetDevice};
use crate::backend::{ChosenImage, Kernel, LoadedImage};
use crate::diagnostics::{fail, report};
use crate::library::Library;
use crate::mapping::{DataEnvironment, ImageVariables};

pub struct Images(Publications<Library, Arc<Started>>);

struct Started {
    /// By position in the library.
    kernels: OnceLock<Box<[OnceLock<Kernel>]>>,
    image: LoadedImage,
    variables: ImageVariables,
    is_finished: AtomicBool,
}

impl Started {
    /// `None` if the library does not list it.
    fn kernel(&self, library: &Library, id: usize) -> Result<Option<&'static Kernel>> {
        let listed = library.kernels(id);
        let Some((position, listed)) = listed.and_then(|all| Some((all.position(id)?, all))) else {
            return Ok(None);
        };
        let empty = || (0..listed.count()).map(|_| OnceLock::new()).collect();
        let place = &self.kernels.get_or_init(empty)[position];
        let kernel = match place.get() {
            Some(kernel) => kernel,
            None => {
                let kernel = self.image.kernel(&listed.into_name(position))?;
                place.get_or_init(|| kernel)
            }
        };
        // SAFETY: it is dropped only after its library has gone from memory, when no construct can
        // name its kernels.
        Ok(Some(unsafe { &*std::ptr::from_ref(kernel) }))
    }
}

#[derive(Default)]
pub struct Census {
    pub any_started: bool,
    pub any_refused: bool,
    pub any_closed: bool,
}

impl Closable for Library {
    fn is_closed(&self) -> bool {
        Library::is_closed(self)
    }
}

impl Default for Images {
    fn default() -> Self {
        Self(Publications::new(Duration::from_millis(500)))
    }
}

/// Whether loading would fail again, whatever else changes. Any other error, such as a lack of
/// memory, must not send the library to the host for the rest of the run.
fn is_lasting(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Incompatible | ErrorKind::InvalidImage
    )
}

impl Images {
    /// Returns once the library is started, refused or closed.
    pub fn load(&self, device: &TargetDevice, library: &Arc<Library>, all: &Registered) -> Result {
        let number = device.number;
        let context = |verb| format!("cannot {verb} {} on device {number}", library.name());
        let load = || {
            let chosen = ChosenImage::of(library, device.backend, all.is_unified);
            match chosen.and_then(|image| image.map(|image| image.load(number)).transpose()) {
                Ok(image) => Ok(image.map_or(Loaded::Empty, Loaded::Image)),
                Err(error) if is_lasting(&error) => Ok(Loaded::Refused(error)),
                Err(error) => Err(error.context(context("load"))),
            }
        };
        let start = |image: LoadedImage| {
            let counterparts =
                (image.start(all.device_count)).map_err(|error| error.context(context("start")))?;
            Ok(Arc::new(Started {
                kernels: OnceLock::new(),
                variables: device.data.add_image_variables(counterparts),
                image,
                is_finished: AtomicBool::new(false),
            }))
        };
        if let Some(reason) = self.0.publish(library, load, start)? {
            library.announce_fallback(&format_args!("on device {number}, {reason}"));
        }
        Ok(())
    }

    pub fn census(&self) -> Census {
        self.0.with_all(|list| {
            let any = |test: fn(&State<_>) -> bool| list.iter().any(|(_, state)| test(state));
            Census {
                any_started: any(|state| matches!(state, State::Started(_))),
                any_refused: any(|state| matches!(state, State::Refused)),
                any_closed: list.iter().any(|(library, _)| library.is_closed()),
            }
        })
    }

    pub fn unload_gone(&self, data: &DataEnvironment) {
        let all = self.0.with_all(<[_]>::to_vec);
        for (library, _) in all.iter().filter(|(library, _)| library.is_gone()) {
            // Before any thread finds it absent, as the next library may have the same addresses.
            self.0.remove(library, |state| {
                let variables = match state {
                    State::Started(started) => Some(&started.variables),
                    _ => None,
                };
                data.forget_library(variables, &library.extent);
            });
        }
    }

    pub fn finish(&self, device_number: u32, library: &Arc<Library>) {
        if let Some(started) = self.0.started(library)
            && !started.is_finished.swap(true, Ordering::Relaxed)
            && let Err(error) = started.image.finish()
        {
            let name = library.name();
            report(format_args!(
                "the destructors of {name} failed on device {device_number}: {error}"
            ));
        }
    }

    pub fn kernel(&self, id: usize) -> Result<Option<&'static Kernel>> {
        // Several libraries may list one template's kernel. The one that holds `id` is in use.
        let holder = self.0.with_all(|list| {
            let holds = |(library, _): &&(Arc<Library>, _)| library.extent.contains(&id);
            list.iter().find(holds).cloned()
        });
        let others = std::iter::once_with(|| self.0.with_all(<[_]>::to_vec)).flatten();
        let mut is_known = false;
        for (library, state) in holder.into_iter().chain(others) {
            let State::Started(started) = state else {
                is_known |= (library.kernels(id)).is_some_and(|all| all.position(id).is_some());
                continue;
            };
            if let Some(kernel) = started.kernel(&library, id)? {
                return Ok(Some(kernel));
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
