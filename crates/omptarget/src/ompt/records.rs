//! Makes a region's trace records, by matching what the program asked for with what the GPU ran.
//!
//! The two differ: one copy may reach the GPU in several parts, and many small ones as one.

use std::ffi::c_int;
use std::ops::Range;

use omprtl_amdgpu::events::{self, Direction, Work, volume};

use super::abi::{
    Address, DataOp, DataOpKind, DataOpRecord, Details, DeviceTime, Endpoint, Id, KernelRecord,
    Record, TargetKind, TargetRecord, event,
};
use super::trace::Trace;

/// What all the records of a region have in common.
pub struct Origin {
    /// `None` for a routine.
    pub kind: Option<TargetKind>,
    pub device: c_int,
    pub task_id: Id,
    pub target_id: Id,
    pub caller: Address,
}

#[derive(Clone, Copy)]
pub enum Request {
    Data(DataOp),
    Kernel { teams: u32 },
}

struct GpuCopy {
    direction: Direction,
    addresses: Range<u64>,
    time: Range<f64>,
}

/// What has happened in one region.
#[derive(Default)]
pub struct Log {
    begun: f64,
    /// Each with its ID, and the time at which the host reported it.
    requests: Vec<(Request, Id, f64)>,
    copies: Vec<GpuCopy>,
    /// Its number of teams, and when it ran.
    kernel: Option<(u32, Range<f64>)>,
}

impl Log {
    pub fn begin(&mut self) {
        self.requests.clear();
        self.copies.clear();
        (self.begun, self.kernel) = (events::now(), None);
    }

    pub fn add_request(&mut self, request: Request, id: Id) {
        self.requests.push((request, id, events::now()));
    }

    pub fn add_gpu_work(&mut self, work: &Work<'_>, time: Range<f64>) {
        match *work {
            Work::Kernel { groups, .. } => {
                self.kernel = Some((volume(groups).try_into().unwrap_or(u32::MAX), time));
            }
            Work::Copy {
                direction,
                addresses: (start, end),
                ..
            } => self.copies.push(GpuCopy {
                direction,
                addresses: start..end,
                time,
            }),
        }
    }

    /// The GPU's copies that moved any of these bytes. The list is sorted.
    fn copies_of(
        &self,
        direction: Direction,
        address: Address,
        bytes: usize,
    ) -> impl Iterator<Item = &GpuCopy> {
        let (start, end) = (address as u64, (address + bytes) as u64);
        let is_before = |copy: &GpuCopy| (copy.direction, copy.addresses.end) <= (direction, start);
        self.copies[self.copies.partition_point(is_before)..]
            .iter()
            .take_while(move |copy| copy.direction == direction && copy.addresses.start < end)
    }

    /// `None` if the GPU took no part in it.
    fn gpu_time(&self, operation: &DataOp) -> Option<Range<f64>> {
        if !matches!(
            operation.kind,
            DataOpKind::ToDevice | DataOpKind::FromDevice
        ) {
            return None;
        }
        // Between GPUs that are not peers, a copy leaves the one and then enters the other.
        let parts = [
            (Direction::ToDevice, operation.destination),
            (Direction::ToHost, operation.source),
            (Direction::BetweenDevices, operation.source),
        ];
        (parts.into_iter())
            .flat_map(|(direction, address)| self.copies_of(direction, address, operation.bytes))
            .map(|copy| copy.time.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    pub fn write(&mut self, origin: &Origin, trace: &Trace) {
        (self.copies).sort_unstable_by_key(|copy| (copy.direction, copy.addresses.end));
        let ended = events::now();
        // The GPU's clock is matched with the host's only to a microsecond or so.
        let time = |time: f64| time.clamp(self.begun, ended) as DeviceTime;
        // SAFETY: it takes no arguments.
        let thread_id = unsafe { libc::gettid() } as Id;
        let record = |(plain, emi), start, details| {
            Some(Record {
                event: trace.selected_type(plain, emi)?,
                time: time(start),
                thread_id,
                target_id: origin.target_id,
                details,
            })
        };
        let target = |endpoint, moment| {
            let target = TargetRecord {
                kind: origin.kind?,
                endpoint,
                device: origin.device,
                task_id: origin.task_id,
                target_id: origin.target_id,
                caller: origin.caller,
            };
            record(
                (event::TARGET, event::TARGET_EMI),
                moment,
                Details { target },
            )
        };
        let requests = self
            .requests
            .iter()
            .filter_map(|&(request, id, reported)| match request {
                Request::Data(operation) => {
                    let ran = self.gpu_time(&operation).unwrap_or(reported..reported);
                    let data_op = DataOpRecord {
                        id,
                        operation,
                        end_time: time(ran.end),
                        caller: origin.caller,
                    };
                    record(
                        (event::DATA_OP, event::DATA_OP_EMI),
                        ran.start,
                        Details { data_op },
                    )
                }
                Request::Kernel { teams } => {
                    let (granted_teams, ran) = self.kernel.clone()?;
                    let kernel = KernelRecord {
                        id,
                        requested_teams: teams,
                        granted_teams,
                        end_time: time(ran.end),
                    };
                    record(
                        (event::SUBMIT, event::SUBMIT_EMI),
                        ran.start,
                        Details { kernel },
                    )
                }
            });
        let (first, last) = (
            target(Endpoint::Begin, self.begun),
            target(Endpoint::End, ended),
        );
        trace.write(first.into_iter().chain(requests).chain(last));
    }
}
