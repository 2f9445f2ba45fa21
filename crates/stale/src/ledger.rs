//! Follows all mappings through the constructs that use them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Instant;

use omprtl_amdgpu::events::{DataEvent, Direction, MappingState, Stage};
use omprtl_amdgpu::source::Location;

use crate::allowance::Allowance;
use crate::block::{self, BLOCK};
use crate::call_stack::CallStack;
use crate::findings;
use crate::heap;
use crate::history::{Cause, History, HostReader};
use crate::report::Reporter;
use crate::simulator::{STALE, View};
use crate::site::Site;
use crate::watch::{self, Purpose, Read, Verdict};

/// How many ended mappings stay watched, and how many bytes they may have beside the latest.
const MOST_ENDED: usize = 64;
const MOST_ENDED_BYTES: usize = 256 << 20;
/// Programs find out whether memory is shared by changing a scalar that is only sent.
const LARGEST_SCALAR: usize = 8;
/// A shorter run of stale bytes is taken for a member, which may be copied along with its structure.
const SHORTEST_ARRAY: usize = 128;
const MOST_EARLY_READS: usize = 64;

pub struct Mapping {
    pub name: Option<String>,
    pub device_number: u32,
    /// `None` for a `declare target` variable.
    pub mapped: Option<Site>,
    pub unmapped: Option<Site>,
    pub history: History,
}

struct Live {
    mapping: Mapping,
    view: View,
    /// The view's uses when kernels' changes were last looked for.
    uses_seen: u64,
    /// The ledger's `kernels_skipped` at that time.
    skips_seen: u64,
    /// Set while the `nowait` region that made the mapping runs.
    is_pending: bool,
    /// What the host has read meanwhile.
    early_reads: Vec<(Range<usize>, CallStack)>,
}

impl Live {
    fn host_address(&self, start: u64, device: u64) -> usize {
        self.mapping.history.host.start + (device - start) as usize
    }

    /// `skips` is the ledger's `kernels_skipped`.
    fn find_device_changes(
        &mut self,
        kernel: &Kernel,
        skips: u64,
        is_idle: bool,
        reader: &mut HostReader,
    ) {
        let (uses, is_recent) = (self.view.uses(), self.skips_seen == skips);
        // Until it has been copied, each side may be using its own `declare target` variable.
        let is_shared = self.mapping.mapped.is_some() || self.mapping.history.was_copied;
        if uses != self.uses_seen && is_shared {
            (self.mapping.history).find_device_changes(
                &self.view,
                is_recent.then_some(&kernel.site),
                kernel.is_overlapped,
                reader,
            );
        }
        self.skips_seen = skips;
        // A kernel that is running has been counted already, and may write more.
        if is_idle {
            self.uses_seen = uses;
        }
    }
}

#[derive(Default)]
struct Kernel {
    site: Site,
    /// Whether its construct was `nowait`.
    is_overlapped: bool,
}

/// A construct, or a routine that copies, that has begun.
#[derive(Default)]
struct Construct {
    site: Site,
    nowait: bool,
    has_launched: bool,
    /// The device addresses of the mappings that it made, if it is `nowait`.
    created: Vec<u64>,
    /// Each with its mapping's device address, and its host range.
    copies: Vec<(Direction, u64, Range<usize>)>,
}

pub struct Ledger {
    /// By device address, which tells the GPUs apart too.
    live: BTreeMap<u64, Live>,
    /// Those that left marks on the host, the latest last.
    ended: VecDeque<Mapping>,
    constructs: BTreeMap<usize, Construct>,
    running_kernels: u32,
    last_kernel: Kernel,
    /// The kernels after which there was no time to look for changes.
    kernels_skipped: u64,
    any_stale_on_device: bool,
    allowance: Allowance,
    reader: HostReader,
    reporter: Reporter,
    /// Where reads have been reported already.
    reported: BTreeSet<CallStack>,
    has_mpi: bool,
    /// Why the host is not watched, until that has been said.
    unwatched: Option<&'static str>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Ledger {
    pub fn new(unwatched: Option<&'static str>) -> Self {
        Self {
            live: BTreeMap::new(),
            ended: VecDeque::new(),
            constructs: BTreeMap::new(),
            running_kernels: 0,
            last_kernel: Kernel::default(),
            kernels_skipped: 0,
            any_stale_on_device: false,
            allowance: Allowance::default(),
            reader: HostReader::default(),
            reporter: Reporter::from_environment(),
            reported: BTreeSet::new(),
            // SAFETY: the name is a C string.
            has_mpi: !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"MPI_Send".as_ptr()) }.is_null(),
            unwatched,
        }
    }

    pub fn progress(&mut self, id: usize, location: Location, stage: Stage) {
        match stage {
            Stage::Begun { nowait, .. } => {
                let site = Site::new(location);
                self.constructs.insert(
                    id,
                    Construct {
                        site,
                        nowait,
                        ..Construct::default()
                    },
                );
            }
            Stage::Launching => self.before_kernel(id),
            Stage::KernelEnded => self.kernel_ended(id),
            Stage::Finished => self.finish(id),
            Stage::Parked | Stage::Resumed => {}
        }
    }

    fn before_kernel(&mut self, id: usize) {
        let start = Instant::now();
        if self.running_kernels == 0 && self.allowance.is_left() {
            for Live { mapping, view, .. } in self.live.values_mut() {
                mapping.history.find_host_changes(view, &mut self.reader);
                self.any_stale_on_device |= mapping.history.has_stale_device_bytes;
            }
        } else if std::mem::take(&mut self.any_stale_on_device) {
            (self.live.values_mut())
                .for_each(|live| live.mapping.history.forget_host_changes(&live.view));
        }
        self.allowance.spend_since(start);
        self.running_kernels += 1;

        let construct = self.constructs.entry(id).or_default();
        construct.has_launched = true;
        for device in &construct.created {
            if let Some(live) = self.live.get_mut(device) {
                let host = live.mapping.history.host.clone();
                block::covering(host.clone())
                    .for_each(|(block, bytes)| watch::mark(block, bytes, bytes));
                watch::arm(host);
                live.is_pending = true;
            }
        }
    }

    fn kernel_ended(&mut self, id: usize) {
        self.running_kernels -= 1;
        let construct = self.constructs.entry(id).or_default();
        self.last_kernel = Kernel {
            site: construct.site.clone(),
            is_overlapped: construct.nowait,
        };
        for device in &construct.created {
            if let Some(live) = self.live.get_mut(device).filter(|live| live.is_pending) {
                watch::clear(live.mapping.history.host.clone());
                live.is_pending = false;
            }
        }
    }

    fn finish(&mut self, id: usize) {
        let construct = self.constructs.remove(&id).unwrap_or_default();
        for (direction, device, range) in construct.copies {
            let is_same = |live: &&mut Live| {
                let host = &live.mapping.history.host;
                host.start <= range.start && range.end <= host.end
            };
            match self.live.get_mut(&device).filter(is_same) {
                Some(live) if direction == Direction::ToHost => {
                    live.mapping.history.downloaded(range, &mut self.reader)
                }
                Some(live) if !construct.has_launched => {
                    live.mapping.history.uploaded(range, &live.view)
                }
                _ => {}
            }
        }
        for device in construct.created {
            self.live
                .entry(device)
                .and_modify(|live| live.early_reads.clear());
        }
        watch::grant_steps();
        if !construct.has_launched {
            return;
        }
        if !self.allowance.is_left() {
            self.kernels_skipped += 1;
            return;
        }
        let (start, is_idle) = (Instant::now(), self.running_kernels == 0);
        for live in self.live.values_mut().filter(|live| !live.is_pending) {
            live.find_device_changes(
                &self.last_kernel,
                self.kernels_skipped,
                is_idle,
                &mut self.reader,
            );
        }
        self.allowance.spend_since(start);
    }

    /// `id` is the construct that the calling thread is working on.
    pub fn data(&mut self, id: usize, device_number: u32, event: &DataEvent) {
        match event {
            DataEvent::Created(state) => self.create(id, device_number, state),
            DataEvent::Removed(state) => self.remove(id, state),
            DataEvent::Copy {
                direction,
                host,
                device,
                ..
            } => self.copy(id, *direction, host.clone(), *device),
            _ => {}
        }
    }

    fn add(
        &mut self,
        device_number: u32,
        state: &MappingState,
        mapped: Option<Site>,
    ) -> Option<&mut Live> {
        // SAFETY: the runtime tells of a mapping's removal before it frees the memory.
        let view = unsafe { View::new(state.host.start, state.device, state.host.len()) }?;
        if let Some(reason) = self.unwatched.take() {
            self.reporter.submit(findings::unwatched(reason));
        }
        self.ended.retain(|old| {
            let is_replaced = overlap(&old.history.host, &state.host);
            if is_replaced {
                watch::clear(old.history.host.clone());
            }
            !is_replaced
        });
        let live = Live {
            mapping: Mapping {
                name: state.name.known(),
                device_number,
                mapped,
                unmapped: None,
                history: History::new(state.host.clone()),
            },
            uses_seen: view.uses(),
            view,
            skips_seen: self.kernels_skipped,
            is_pending: false,
            early_reads: Vec::new(),
        };
        self.live.insert(state.device, live);
        self.live.get_mut(&state.device)
    }

    pub fn variables(&mut self, device_number: u32, variables: &[MappingState], is_loaded: bool) {
        for state in variables {
            if is_loaded {
                self.add(device_number, state, None);
            } else if self.live.remove(&state.device).is_some() {
                watch::clear(state.host.clone());
            }
        }
    }

    fn create(&mut self, id: usize, device_number: u32, state: &MappingState) {
        let construct = self.constructs.entry(id).or_default();
        if construct.nowait {
            construct.created.push(state.device);
        }
        let site = construct.site.clone();
        self.add(device_number, state, Some(site));
    }

    fn remove(&mut self, id: usize, state: &MappingState) {
        let Some(mut live) = self.live.remove(&state.device) else {
            return;
        };
        live.find_device_changes(
            &self.last_kernel,
            self.kernels_skipped,
            true,
            &mut self.reader,
        );
        let mut mapping = live.mapping;
        if mapping.history.marked_at == 0 || state.host.len() <= LARGEST_SCALAR {
            return watch::clear(state.host.clone());
        }
        mapping.unmapped = Some(self.constructs.entry(id).or_default().site.clone());
        let bytes = |ended: &VecDeque<Mapping>| {
            ended
                .iter()
                .map(|old| old.history.host.len())
                .sum::<usize>()
        };
        while (self.ended.len() >= MOST_ENDED || bytes(&self.ended) > MOST_ENDED_BYTES)
            && let Some(oldest) = self.ended.pop_front()
        {
            watch::clear(oldest.history.host);
        }
        self.ended.push_back(mapping);
    }

    fn copy(&mut self, id: usize, direction: Direction, host: Range<usize>, device: u64) {
        let construct = self.constructs.entry(id).or_default();
        if direction == Direction::ToHost {
            watch::clear(host.clone());
        }
        let Some((&start, live)) = self.live.range_mut(..=device).next_back() else {
            return;
        };
        let own = live.host_address(start, device);
        let own = own..own
            .saturating_add(host.len())
            .min(live.mapping.history.host.end);
        if own.is_empty() {
            return;
        }
        let Live {
            mapping,
            view,
            early_reads,
            ..
        } = live;
        let mut block = None;
        if own == host && self.allowance.is_left() {
            let begun = Instant::now();
            block = heap::overrun_block(&host, &mut self.reader);
            self.allowance.spend_since(begun);
        }
        if block.is_some() || !watch::is_mapped(&host) {
            let report = mapping.copy_past_the_end(direction, &construct.site, block);
            self.reporter.submit_last(report);
        }
        match direction {
            Direction::ToDevice if own == host => {
                if let Some(address) =
                    mapping
                        .history
                        .upload(own, &construct.site, &mut self.reader)
                {
                    self.reporter
                        .submit(mapping.overwriting_upload(address, &construct.site));
                }
                watch::clear(host.clone());
                construct.copies.push((direction, start, host));
            }
            Direction::ToHost if own == host => {
                let is_raced = |bytes: &Range<usize>| {
                    overlap(bytes, &own) && construct.created.contains(&start)
                };
                for (bytes, stack) in early_reads.iter().filter(|(bytes, _)| is_raced(bytes)) {
                    if mapping
                        .history
                        .is_changed_on_device(bytes.clone(), view, &mut self.reader)
                    {
                        self.reporter.submit(mapping.early_read(
                            bytes.start,
                            stack,
                            &construct.site,
                        ));
                    }
                }
                mapping
                    .history
                    .download(own, view, &construct.site, &mut self.reader);
                construct.copies.push((direction, start, host));
            }
            // A routine is copying between the mapping's device side and some other memory.
            Direction::ToHost => {}
            _ => {
                mapping.history.disagree(own.clone());
                watch::clear(own);
            }
        }
    }

    pub fn judge(&mut self, read: &Read) -> Verdict {
        let address = read.bytes.start;
        let holds = |mapping: &Mapping| mapping.history.host.contains(&address);
        if let Some(live) = self
            .live
            .values_mut()
            .find(|live| live.is_pending && holds(&live.mapping))
        {
            if live.early_reads.len() < MOST_EARLY_READS
                && read.bytes.end <= live.mapping.history.host.end
            {
                live.early_reads
                    .push((read.bytes.clone(), CallStack::capture(read.pc)));
            }
            return Verdict::Done;
        }
        let mappings = self
            .live
            .values()
            .map(|live| &live.mapping)
            .chain(&self.ended);
        let Some(mapping) = mappings
            .filter(|one| holds(one))
            .max_by_key(|one| one.history.marked_at)
        else {
            return Verdict::Done;
        };
        let history = &mapping.history;
        let Some(cause) = history.cause(read.bytes.clone(), &mut self.reader) else {
            return Verdict::Done;
        };
        // Structures are copied whole, with their unused parts.
        // So are vectors that only served as the device's scratch memory, when they grow.
        let was_scratch = mapping.unmapped.is_some() && !history.was_copied;
        let Range { start, end } = history.host;
        let around =
            start.max(address.saturating_sub(SHORTEST_ARRAY))..end.min(address + SHORTEST_ARRAY);
        let is_member = watch::covered_run(address, around) < SHORTEST_ARRAY.min(end - start);
        let is_unused = cause == Cause::NeverWritten || was_scratch;
        let is_sent = || self.has_mpi && CallStack::capture(read.pc).is_in_mpi();
        match read.purpose {
            Purpose::Copy if is_unused || is_member && !is_sent() => return Verdict::Harmless,
            Purpose::Output if is_unused => return Verdict::Harmless,
            _ => {}
        }
        // The memory may hold another variable by now.
        let touches = watch::touches(history.host.clone());
        let written_at = if mapping.unmapped.is_some() {
            touches.written_at
        } else {
            0
        };
        if touches.released_at.max(written_at) < history.marked_at {
            let stack = CallStack::capture(read.pc);
            if self.reported.insert(stack.clone()) {
                self.reporter
                    .submit(mapping.stale_read(address, cause, &stack));
            }
        }
        watch::clear(history.host.clone());
        Verdict::Harmless
    }

    pub fn describe(&self, device: u64) -> Option<String> {
        let (&start, live) = self.live.range(..=device).next_back()?;
        let address = live.host_address(start, device);
        let host = &live.mapping.history.host;
        // The report gives where an access starts, and only its later bytes may have changed.
        let is_stale =
            |(block, bytes)| block::holding(&live.view.shadow(block), STALE) & bytes != 0;
        host.contains(&address).then(|| {
            let is_stale = block::covering(address..address + BLOCK).any(is_stale);
            live.mapping.describe(address, is_stale)
        })
    }

    pub fn at_exit(&mut self) {
        if let Some(report) = findings::leaks(self.live.values().map(|live| &live.mapping)) {
            self.reporter.submit(report);
        }
    }
}
