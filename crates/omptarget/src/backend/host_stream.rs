//! The host device does its work at once. Tests put `host_stream_model.rs` in this file's place.

#[derive(Default)]
pub struct HostStream {}

#[derive(Clone)]
pub struct HostCompletion {}

impl HostStream {
    #[inline]
    pub fn run(&mut self, work: impl FnOnce() + Send + 'static) {
        work();
    }

    pub fn completion(&self) -> HostCompletion {
        HostCompletion {}
    }

    #[inline]
    pub fn synchronize(&mut self) {}
}

impl HostCompletion {
    pub fn wait(&self) {}
}
