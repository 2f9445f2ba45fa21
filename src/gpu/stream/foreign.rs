//! A hardware queue for another library's packets, and barriers that order ours with them.

use std::sync::Mutex;

use super::progress::{failure, sleep, spin};
use crate::gpu::hsa::{Queue, Signal};
use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;
use crate::{Device, Result};

/// Generous, since a closed barrier keeps its place and those of all the packets behind it.
const PACKETS: u32 = 1 << 14;

/// None of our streams uses it, so a barrier there holds up nothing of ours.
pub struct ForeignQueue {
    device: &'static Device,
    hardware: Queue,
}

/// Keeps the queue's later packets from starting until it is opened, and the earlier ones have ended.
#[must_use]
pub struct Barrier {
    device: &'static Device,
    gate: &'static Signal,
    completion: &'static Signal,
}

/// A device's list of sleeping threads may keep a reference to a signal, so none is freed.
static SPARE_SIGNALS: Mutex<Vec<&'static Signal>> = Mutex::new(Vec::new());

impl ForeignQueue {
    pub fn new(device: &'static Device) -> Result<Self> {
        check_not_forked()?;
        let hardware = device.new_queue(PACKETS, false)?;
        Ok(Self { device, hardware })
    }

    /// The address of its `hsa_queue_t`, which any number of threads may fill.
    pub fn handle(&self) -> u64 {
        self.hardware.handle()
    }

    /// The queue has to outlast the barrier.
    pub fn add_barrier(&self) -> Result<Barrier> {
        check_not_forked()?;
        let device = self.device;
        let (gate, completion) = (self.armed_signal()?, self.armed_signal()?);
        // SAFETY: the signals are used again only once `completion` shows that the packet has run.
        unsafe {
            (self.hardware).send_barrier(
                [Some(gate), None],
                true,
                Some(completion),
                &device.health.broken,
            )
        };
        Ok(Barrier {
            device,
            gate,
            completion,
        })
    }

    fn armed_signal(&self) -> Result<&'static Signal> {
        let spare = lock(&SPARE_SIGNALS).pop();
        let signal = match spare {
            Some(signal) => signal,
            None => {
                let signal = Signal::not_yet_created(self.device.platform.hsa);
                signal.create()?;
                Box::leak(Box::new(signal))
            }
        };
        signal.arm();
        Ok(signal)
    }
}

impl Barrier {
    /// Lets later packets follow the earlier ones.
    pub fn open(&self) {
        self.gate.complete();
    }

    /// Opens it, and waits for the earlier packets to end.
    pub fn pass(self) -> Result {
        self.open();
        let Self {
            device,
            gate,
            completion,
        } = self;
        if !spin(device, completion).unwrap_or_else(|| sleep(device, completion)) {
            return Err(failure(device, None));
        }
        lock(&SPARE_SIGNALS).extend([gate, completion]);
        Ok(())
    }
}
