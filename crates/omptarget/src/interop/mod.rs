//! Interop objects: a queue of a foreign runtime, and its order with OpenMP's tasks.
//!
//! Each `interop` construct is an empty task. It follows the tasks that it depends on and the work
//! that is in the queue, and later work in the queue follows it. docs/interop.md has the rules.

mod hip;

use std::sync::{Arc, Mutex, Once};

use omprtl_amdgpu::gpu::ForeignQueue;
use omprtl_amdgpu::source::Location;
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{Device, Result, settings};

use crate::backend::Backend;
use crate::construct::or_stop;
use crate::device::TargetDevice;
use crate::diagnostics::warn;
use crate::libomp::{self, Dependence};

/// What an `omp_interop_t` points at.
pub struct Interop {
    pub device_number: u32,
    /// `None` on the host device.
    pub foreign: Option<Foreign>,
    /// Made on first need, since compilers do not tell us reliably whether `targetsync` was asked for.
    queue: Mutex<Option<Queue>>,
}

/// A GPU, as a foreign runtime knows it.
pub enum Foreign {
    Hsa(&'static Device),
    Hip(hip::Device),
}

#[derive(Clone)]
enum Queue {
    Hsa(Arc<ForeignQueue>),
    Hip(Arc<hip::Stream>),
}

impl Foreign {
    /// No compiler passes `prefer_type` on. But only a program that has loaded HIP can use a HIP stream.
    fn choose(gpu: &'static Device) -> Result<Self> {
        let wants_hip = settings::parsed("OMPRTL_INTEROP", "hip or hsa", |name| match name {
            "hip" => Some(true),
            "hsa" => Some(false),
            _ => None,
        });
        match wants_hip {
            Some(true) => (hip::Device::of(gpu).map(Self::Hip))
                .map_err(|error| error.context("OMPRTL_INTEROP asks for HIP")),
            None if hip::is_loaded() => Ok(hip::Device::of(gpu).map_or_else(
                |error| {
                    static WARNED: Once = Once::new();
                    WARNED.call_once(|| {
                        warn(format_args!(
                            "an interop object is for HSA, not for HIP: {error}"
                        ))
                    });
                    Self::Hsa(gpu)
                },
                Self::Hip,
            )),
            _ => Ok(Self::Hsa(gpu)),
        }
    }
}

impl Interop {
    pub fn new(device: &TargetDevice) -> Result<Self> {
        Ok(Self {
            device_number: device.number,
            foreign: match device.backend {
                Backend::Gpu(gpu) => Some(Foreign::choose(gpu)?),
                Backend::Host => None,
            },
            queue: Mutex::new(None),
        })
    }

    fn queue(&self) -> Result<Option<Queue>> {
        let mut queue = lock(&self.queue);
        if queue.is_none() {
            *queue = match &self.foreign {
                Some(Foreign::Hsa(gpu)) => Some(Queue::Hsa(Arc::new(ForeignQueue::new(gpu)?))),
                Some(Foreign::Hip(device)) => Some(Queue::Hip(Arc::new(device.new_stream()?))),
                None => None,
            };
        }
        Ok(queue.clone())
    }

    /// The value of `targetsync`.
    pub fn queue_handle(&self) -> Result<Option<u64>> {
        Ok(self.queue()?.map(|queue| match queue {
            Queue::Hsa(queue) => queue.handle(),
            Queue::Hip(stream) => stream.handle(),
        }))
    }
}

/// Runs the task of an `interop` construct. The object, and so its queue, lasts until that has ended.
pub fn order(
    object: Option<Arc<Interop>>,
    mut dependences: Vec<Dependence>,
    nowait: bool,
) -> Result {
    let queue = match &object {
        // Work that the program adds later has to wait for the dependences.
        Some(object) if nowait && !dependences.is_empty() => object.queue()?,
        Some(object) => lock(&object.queue).clone(),
        None => None,
    };
    let named = dependences.clone();
    // An object's tasks run in turn. Else one could take up a thread while it waits for an earlier
    // one's barrier, and enough of them would leave no thread for that.
    if let (Some(object), Some(_)) = (&object, &queue) {
        dependences.push(Dependence::inout(Arc::as_ptr(object).addr()));
    }
    if !nowait {
        libomp::wait_for(dependences);
        return match queue {
            Some(Queue::Hsa(queue)) => queue.add_barrier()?.pass(),
            Some(Queue::Hip(stream)) => stream.mark()?.wait(),
            None => Ok(()),
        };
    }
    let wait: Box<dyn FnOnce() -> Result + Send> = match queue {
        Some(Queue::Hsa(queue)) => {
            let barrier = queue.add_barrier()?;
            // Later work then need not wait until some thread takes up the task.
            if named.is_empty() {
                barrier.open();
            }
            Box::new(|| barrier.pass())
        }
        // Holding a HIP stream back would hang any task before it that calls `hipFree`.
        Some(Queue::Hip(stream)) => {
            libomp::wait_for(named);
            let mark = stream.mark()?;
            Box::new(|| mark.wait())
        }
        None => Box::new(|| Ok(())),
    };
    libomp::spawn(dependences, move || {
        or_stop(Location::NONE, || {
            wait().map_err(|error| error.context("interop"))
        });
        drop(object);
    });
    Ok(())
}
