//! One work-group's place in happens-before: its clock, its barriers, and what it has released and acquired.

use super::order::{Channels, Party, is_after, tick};
use super::stamp::Stamp;
use super::tracker::RaceTracker;
use crate::lock::lock;
use crate::machine::MAX_WAVES;

#[derive(Default)]
struct AmongWaves {
    waves: [Party; MAX_WAVES],
    channels: Channels,
}

/// Towards other work-groups, all the waves count as one party.
#[derive(Default)]
pub struct Clock {
    pub serial: u32,
    pub time: u16,
    pub barrier_time: u16,
    pub has_met_a_barrier: bool,
    /// When each wave last synchronised, which orders its lanes.
    wave_times: [u16; MAX_WAVES],
    among_waves: Option<Box<AmongWaves>>,
    /// Whether anything bears the current time.
    is_used: bool,
    /// The channels to which the work-group has told all that it has done and knows.
    told: u32,
    /// The channels that it has read since it last acquired, and those that it acquired then.
    heard: u32,
    pub last_acquired: u32,
    /// Set once it has acquired from someone who cannot be named.
    pub knows_all: bool,
}

impl Clock {
    #[inline(always)]
    pub fn start(&mut self, serial: u32) {
        *self = Self {
            serial,
            told: u32::MAX,
            ..Self::default()
        };
    }

    /// Notes an access that is not atomic.
    #[inline(always)]
    pub fn note_access(&mut self) {
        (self.is_used, self.told) = (true, 0);
    }

    fn advance(&mut self) -> u16 {
        if std::mem::take(&mut self.is_used) {
            self.time = tick(self.time);
        }
        self.time
    }

    pub fn pass_barrier(&mut self, has_global_stamps: bool) {
        self.has_met_a_barrier = true;
        // LDS has no need of the clock for this, and it must last.
        if has_global_stamps {
            self.is_used = true;
            self.barrier_time = self.advance();
        }
    }

    /// Notes an atomic operation, or a store to a location that others use atomically.
    pub fn release(&mut self, tracker: &RaceTracker, wave: usize, channels: u32, is_global: bool) {
        let time = self.advance();
        self.wave_times[wave] = time;
        if time != 0 {
            let AmongWaves {
                waves,
                channels: local,
            } = &mut **self.among_waves.get_or_insert_default();
            local.release(&mut waves[wave], channels, time);
        }
        if is_global && channels & !self.told != 0 {
            let order = &mut *lock(&tracker.order);
            order
                .channels
                .release(order.groups.entry(self.serial).or_default(), channels, time);
            self.told |= channels;
        }
    }

    /// Notes that a store, whose stamp an atomic read has found, was a release.
    pub fn release_for(
        &mut self,
        tracker: &RaceTracker,
        store: Stamp,
        writer: Option<usize>,
        channel: u32,
    ) {
        let time = tick(store.time());
        if let Some(wave) = writer {
            let AmongWaves { waves, channels } = &mut **self.among_waves.get_or_insert_default();
            return channels.release(&mut waves[wave], channel, time);
        }
        let order = &mut *lock(&tracker.order);
        order.channels.release(
            order.groups.entry(store.serial()).or_default(),
            channel,
            time,
        );
    }

    /// Notes an atomic read. Within a work-group, an acquire needs no instruction, so each may be one.
    pub fn hear(&mut self, wave: usize, channels: u32, is_global: bool) {
        self.wave_times[wave] = self.advance();
        if let Some(among) = &mut self.among_waves {
            among.channels.acquire(&mut among.waves[wave], channels);
        }
        self.heard |= if is_global { channels } else { 0 };
    }

    /// Notes a cache invalidation, which makes acquires of the atomic reads before it.
    pub fn acquire(&mut self, tracker: &RaceTracker, wave: usize) {
        self.wave_times[wave] = self.advance();
        if self.heard != 0 {
            self.last_acquired = std::mem::take(&mut self.heard);
            self.acquire_again(tracker);
        }
    }

    pub fn acquire_again(&mut self, tracker: &RaceTracker) {
        let order = &mut *lock(&tracker.order);
        let own = order.groups.entry(self.serial).or_default();
        order.channels.acquire(own, self.last_acquired);
        (self.time, self.told) = (self.time.max(own.latest_known()), 0);
    }

    /// Whether anything has come between a lane's access at `time` and its wave's present.
    pub fn orders_lanes(&self, wave: usize, time: u16) -> bool {
        is_after(self.wave_times[wave], time)
    }

    pub fn orders_waves(&self, earlier: usize, time: u16, later: usize) -> bool {
        self.among_waves
            .as_ref()
            .is_some_and(|among| among.waves[earlier].precedes(time, &among.waves[later]))
    }

    /// Whether what a work-group did at `time` is ordered before this one's present, by way of global memory.
    pub fn orders_groups(&self, tracker: &RaceTracker, earlier: u32, time: u16) -> bool {
        self.knows_all
            || self.last_acquired != 0 && {
                let groups = &lock(&tracker.order).groups;
                groups
                    .get(&earlier)
                    .zip(groups.get(&self.serial))
                    .is_some_and(|(earlier, own)| earlier.precedes(time, own))
            }
    }
}
