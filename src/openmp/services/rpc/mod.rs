//! The server of LLVM's RPC protocol, by which its GPU libc and its device runtime call the host.
//!
//! A request takes several exchanges with its wave. Each is a future that is polled when the wave
//! has answered, so the host serves all waves at once, and one that never answers holds up no other.

mod allocations;
mod calls;
mod port;
mod streams;

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};

use self::port::{Port, Ports};
use crate::image::abi::{self, RPC_CLIENT};
use crate::openmp::program::write_words;
use crate::sync::lock;
use crate::{Module, Result, Stream};

type Request = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(super) struct Server {
    ports: Arc<Ports>,
    /// For each port, the request that is under way.
    requests: Box<[Mutex<Option<Request>>]>,
}

impl Server {
    /// `None` if the module has no client.
    pub fn for_module(module: &Module) -> Result<Option<Self>> {
        let (image, device) = (module.code_object(), module.device());
        if !abi::RPC_CLIENTS
            .iter()
            .any(|name| image.symbol(name).is_some())
        {
            return Ok(None);
        }
        // The image's wave size, which need not be the GPU's default.
        let kernels = image.kernels()?;
        let lanes = kernels.first().map_or(64, |first| first.wavefront_size());
        let ports = Arc::new(Ports::new(device, lanes as usize)?);
        Ok(Some(Self {
            requests: (0..ports.count).map(|_| Mutex::default()).collect(),
            ports,
        }))
    }

    /// Points the module's client at the ports.
    pub fn connect(&self, module: &Module, stream: &mut Stream) -> Result {
        abi::check_rpc_client(module.code_object())?;
        write_words(module, stream, RPC_CLIENT, &self.ports.client_words())
    }

    /// Answers each wave that is waiting, and says whether there was any.
    pub fn serve(&self) -> bool {
        self.ports.waiting().map(|port| self.advance(port)).count() != 0
    }

    /// Finishes the requests that a wave may leave behind when it ends. The others have a wave that
    /// waits for them, and may block, so they are left to the thread of the host services.
    pub fn flush(&self) {
        for port in self.ports.waiting() {
            if !calls::ends_with_reply(self.ports.opcode(port)) {
                self.advance(port);
            }
        }
    }

    fn advance(&self, port: usize) {
        let mut slot = lock(&self.requests[port]);
        if !self.ports.is_waiting(port) {
            return;
        }
        let request = slot.get_or_insert_with(|| {
            let port = Port::open(self.ports.clone(), port);
            Box::pin(calls::answer(port, self.ports.device))
        });
        let context = &mut Context::from_waker(Waker::noop());
        if request.as_mut().poll(context).is_ready() {
            *slot = None;
        }
    }
}
