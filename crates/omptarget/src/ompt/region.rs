//! The callbacks of the construct or routine that a thread is in.
//!
//! Tools pair a begin with the next end on the same thread, and read the data at the end of a copy.
//! So operations never overlap, and a copy waits here until events show that it has been made.

use std::collections::VecDeque;
use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use omprtl_amdgpu::events::{DataEvent, Direction, Directive, Event, MappedItem, Operation, Stage};

use super::abi::{Address, Data, DataOp, DataOpKind, Endpoint, Id, TargetKind, map_flag};
use super::devices::{self, ToolDevice};
use super::records::{Log, Origin, Request};
use super::{callbacks, caller};
use crate::registry;

/// It stays at one address, as the tool gets pointers to its words.
#[derive(Default)]
pub struct Region {
    /// `None` between regions, and in one that the tool must not hear of.
    device: Option<&'static ToolDevice>,
    /// `None` for a routine.
    construct: Option<(Directive, TargetKind)>,
    caller: Address,
    task_data: Option<&'static Data>,
    /// Stands in where libomp has no word for the task.
    spare_task_data: Data,
    target_task_data: Data,
    target_data: Data,
    operation_id: Data,
    /// The operation that has begun and not ended.
    open: Option<Request>,
    waiting_copies: VecDeque<(Direction, DataOp)>,
    private_copies: Vec<u64>,
    is_traced: bool,
    log: Log,
    /// IDs that this thread may give out, so that threads seldom meet at the counter.
    ids: Range<Id>,
}

impl Region {
    pub fn observe(&mut self, event: &Event<'_>) {
        match *event {
            Event::Progress {
                stage:
                    Stage::Begun {
                        device,
                        directive,
                        nowait,
                    },
                ..
            } => {
                self.begin(device, directive, nowait);
            }
            Event::Operation { device, operation } if operation.stands_alone() => {
                self.begin(device, None, false);
                if self.device.is_some() {
                    self.operate(operation);
                    self.end();
                }
            }
            _ if self.device.is_none() => {}
            Event::Progress {
                stage: Stage::KernelEnded,
                ..
            } => {
                while let Some(address) = self.private_copies.pop() {
                    self.report(self.deletion(address));
                }
            }
            Event::Progress {
                stage: Stage::Finished,
                ..
            } => self.end(),
            Event::Data { event, .. } => self.change_data(event),
            Event::Operation { operation, .. } => self.operate(operation),
            Event::Transfer {
                direction,
                ref addresses,
                is_done,
            } => self.transfer(direction, addresses, is_done),
            Event::MapList(items) => self.report_maps(items),
            Event::GpuWork {
                ref work, ref time, ..
            } if self.is_traced => self.log.add_gpu_work(work, time.clone()),
            _ => {}
        }
    }

    fn new_id(&mut self) -> Id {
        const BATCH: Id = 1 << 10;
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.ids.next().unwrap_or_else(|| {
            let first = NEXT.fetch_add(BATCH, Ordering::Relaxed);
            self.ids = first + 1..first + BATCH;
            first
        })
    }

    fn number(&self) -> c_int {
        self.device.map_or(-1, |device| device.number)
    }

    fn task_data(&self) -> &Data {
        self.task_data.unwrap_or(&self.spare_task_data)
    }

    fn begin(&mut self, device: u32, directive: Option<Directive>, nowait: bool) {
        self.device = devices::known_to_tool(device);
        let Some(device) = self.device else {
            return;
        };
        self.construct = directive.map(|directive| (directive, TargetKind::new(directive, nowait)));
        self.caller = caller::get();
        // The last region has left these behind if the tool lost interest in the middle of it.
        self.open = None;
        self.waiting_copies.clear();
        self.private_copies.clear();
        self.target_task_data.set(0);
        self.target_data.set(0);
        if directive.is_some() {
            // SAFETY: libomp gives null or a word of the current task, which outlasts the region.
            self.task_data = unsafe { callbacks::task_data().as_ref() };
            // With the EMI callback, the tool chooses the ID.
            if callbacks::target_emi().is_none() {
                let id = self.new_id();
                self.target_data.set(id);
            }
            self.report_target(Endpoint::Begin);
        }
        self.is_traced = device.trace.is_recording();
        if self.is_traced {
            self.log.begin();
        }
    }

    fn end(&mut self) {
        self.report_waiting_copies();
        // Before the callback, so that a tool which flushes the trace there gets the whole region.
        if let Some(device) = self.device.filter(|_| self.is_traced) {
            let origin = Origin {
                kind: self.construct.map(|(_, kind)| kind),
                device: device.number,
                task_id: self.construct.map_or(0, |_| self.task_data().get()),
                target_id: match self.target_data.get() {
                    0 if self.construct.is_some() => self.new_id(),
                    id => id,
                },
                caller: self.caller,
            };
            self.log.write(&origin, &device.trace);
        }
        self.report_target(Endpoint::End);
        (self.device, self.task_data) = (None, None);
    }

    fn report_target(&self, endpoint: Endpoint) {
        let Some((_, kind)) = self.construct else {
            return;
        };
        let (device, task, target) = (self.number(), self.task_data(), &self.target_data);
        if let Some(callback) = callbacks::target_emi() {
            callback(
                kind,
                endpoint,
                device,
                task,
                &self.target_task_data,
                target,
                self.caller,
            );
        } else if let Some(callback) = callbacks::target() {
            callback(kind, endpoint, device, task, target.get(), self.caller);
        }
    }

    fn report_maps(&mut self, items: &[MappedItem]) {
        self.report_waiting_copies();
        let is_exit = matches!(self.construct, Some((Directive::ExitData, _)));
        let flags_of = |item: &MappedItem| {
            let moves_nothing = !(item.is_to || item.is_from || item.is_deleted);
            let flags = [
                (item.is_to, map_flag::TO),
                (item.is_from, map_flag::FROM),
                (item.is_deleted, map_flag::DELETE),
                (item.is_implicit, map_flag::IMPLICIT),
                (moves_nothing && is_exit, map_flag::RELEASE),
                (moves_nothing && !is_exit, map_flag::ALLOC),
            ];
            flags
                .into_iter()
                .filter_map(|(is_set, flag)| is_set.then_some(flag))
                .sum::<c_uint>()
        };
        let (mut host, mut device, mut bytes, mut flags): (Vec<_>, Vec<_>, Vec<_>, Vec<c_uint>) =
            (items.iter())
                .map(|item| {
                    (
                        item.host.start,
                        item.device as Address,
                        item.host.len(),
                        flags_of(item),
                    )
                })
                .collect();
        let (host, device) = (host.as_mut_ptr(), device.as_mut_ptr());
        let (bytes, flags, count) = (
            bytes.as_mut_ptr(),
            flags.as_mut_ptr(),
            items.len() as c_uint,
        );
        if let Some(callback) = callbacks::map_emi() {
            callback(
                &self.target_data,
                count,
                host,
                device,
                bytes,
                flags,
                self.caller,
            );
        } else if let Some(callback) = callbacks::map() {
            callback(
                self.target_data.get(),
                count,
                host,
                device,
                bytes,
                flags,
                self.caller,
            );
        }
    }

    fn change_data(&mut self, event: &DataEvent) {
        match event {
            DataEvent::Created(mapping) => {
                self.report(self.inbound(DataOpKind::Alloc, &mapping.host, mapping.device));
            }
            DataEvent::Removed(mapping) => {
                self.report_waiting_copies();
                self.report(self.deletion(mapping.device));
            }
            DataEvent::Copy {
                direction,
                host,
                device,
                ..
            } => {
                let upload = self.inbound(DataOpKind::ToDevice, host, *device);
                let download = DataOp {
                    kind: DataOpKind::FromDevice,
                    source: upload.destination,
                    source_device: upload.destination_device,
                    destination: upload.source,
                    destination_device: upload.source_device,
                    ..upload
                };
                let is_upload = *direction == Direction::ToDevice;
                self.expect_copy(*direction, if is_upload { upload } else { download });
            }
            _ => {}
        }
    }

    fn operate(&mut self, operation: &Operation) {
        match *operation {
            Operation::Allocated { address, size } => {
                self.report(self.inbound(DataOpKind::Alloc, &(0..size), address));
            }
            Operation::Freeing { address } => self.report(self.deletion(address)),
            Operation::Associated { ref host, address } => {
                self.report(self.inbound(DataOpKind::Associate, host, address));
            }
            Operation::Disassociated { host } => {
                self.report(self.inbound(DataOpKind::Disassociate, &(host..host), 0));
            }
            Operation::PrivateCopy {
                ref host,
                address,
                is_initialized,
            } => {
                self.report_waiting_copies();
                self.private_copies.push(address);
                self.report(self.inbound(DataOpKind::Alloc, host, address));
                if is_initialized {
                    self.report(self.inbound(DataOpKind::ToDevice, host, address));
                }
            }
            // OpenMP 5.2 has no kind for these. LLVM uses this one too.
            Operation::PeerCopy {
                from,
                to,
                to_device,
                size,
            } => {
                let copy = DataOp {
                    kind: DataOpKind::FromDevice,
                    source: from as Address,
                    source_device: self.number(),
                    destination: to as Address,
                    destination_device: to_device as c_int,
                    bytes: size,
                };
                self.expect_copy(Direction::BetweenDevices, copy);
            }
            Operation::Submitting { teams } => {
                self.report_waiting_copies();
                self.open(Request::Kernel { teams });
            }
            Operation::Submitted => self.close(),
        }
    }

    /// An operation whose source is on the host.
    fn inbound(&self, kind: DataOpKind, host: &Range<usize>, address: u64) -> DataOp {
        DataOp {
            kind,
            source: host.start,
            source_device: registry::device_count() as c_int,
            destination: address as Address,
            destination_device: self.number(),
            bytes: host.len(),
        }
    }

    /// In LLVM's form, which tools rely on.
    fn deletion(&self, address: u64) -> DataOp {
        DataOp {
            kind: DataOpKind::Delete,
            source: address as Address,
            source_device: self.number(),
            destination: 0,
            destination_device: -1,
            bytes: 0,
        }
    }

    /// The plain callback comes before a copy, and has no end to wait for.
    fn expect_copy(&mut self, direction: Direction, copy: DataOp) {
        match callbacks::data_op_emi() {
            Some(_) => self.waiting_copies.push_back((direction, copy)),
            None => self.report(copy),
        }
    }

    /// The first of a transfer's copies spans it, and the others take no time.
    fn transfer(&mut self, direction: Direction, addresses: &Range<u64>, is_done: bool) {
        let is_part = |&(way, copy): &(Direction, DataOp)| {
            let is_upload = way == Direction::ToDevice;
            let start = if is_upload {
                copy.destination
            } else {
                copy.source
            } as u64;
            way == direction
                && addresses.start <= start
                && start + copy.bytes as u64 <= addresses.end
        };
        if is_done {
            self.close();
            let mut copies = std::mem::take(&mut self.waiting_copies);
            copies.retain(|waiting| {
                let is_made = is_part(waiting);
                if is_made {
                    self.report(waiting.1);
                }
                !is_made
            });
            self.waiting_copies = copies;
        } else if let Some((_, copy)) = (self.waiting_copies.iter().position(is_part))
            .and_then(|first| self.waiting_copies.remove(first))
        {
            self.open(Request::Data(copy));
        }
    }

    fn report_waiting_copies(&mut self) {
        self.close();
        while let Some((_, copy)) = self.waiting_copies.pop_front() {
            self.report(copy);
        }
    }

    fn report(&mut self, operation: DataOp) {
        self.open(Request::Data(operation));
        self.close();
    }

    fn open(&mut self, request: Request) {
        let id = self.new_id();
        self.operation_id.set(id);
        self.open = Some(request);
        self.call(request, Endpoint::Begin);
    }

    fn close(&mut self) {
        if let Some(request) = self.open.take() {
            if self.is_traced {
                self.log.add_request(request, self.operation_id.get());
            }
            self.call(request, Endpoint::End);
        }
    }

    fn call(&self, request: Request, endpoint: Endpoint) {
        let (target, id) = (&self.target_data, &self.operation_id);
        let is_begin = endpoint == Endpoint::Begin;
        match request {
            Request::Kernel { teams } => {
                if let Some(callback) = callbacks::submit_emi() {
                    callback(endpoint, target, id, teams);
                } else if let Some(callback) = callbacks::submit().filter(|_| is_begin) {
                    callback(target.get(), id.get(), teams);
                }
            }
            Request::Data(operation) => {
                let DataOp {
                    kind,
                    source,
                    source_device: from,
                    destination,
                    destination_device: to,
                    bytes,
                } = operation;
                if let Some(callback) = callbacks::data_op_emi() {
                    let task = &self.target_task_data;
                    callback(
                        endpoint,
                        task,
                        target,
                        id,
                        kind,
                        source,
                        from,
                        destination,
                        to,
                        bytes,
                        self.caller,
                    );
                } else if let Some(callback) = callbacks::data_op().filter(|_| is_begin) {
                    callback(
                        target.get(),
                        id.get(),
                        kind,
                        source,
                        from,
                        destination,
                        to,
                        bytes,
                        self.caller,
                    );
                }
            }
        }
    }
}
