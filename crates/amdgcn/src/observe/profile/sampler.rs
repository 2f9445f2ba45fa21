//! Chooses the parts of a run that are observed.
//!
//! A wave's run is cut into stretches. Of each `period` stretches in a row, one is drawn, and its
//! events count `period` times. So no pattern among the waves can bias the estimate.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::profiler::WaveId;
use super::{Profile, Profiler};
use crate::lock::lock;
use crate::observe::Observers;

/// In instructions. A stretch ends at the next jump, or with its wave.
const STRETCH: i64 = 1024;

/// The default is one that has ended.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    /// In instructions.
    pub left: i64,
    /// Zero if it is not observed.
    pub weight: u64,
}

/// What a thread has counted, and how far it is in the period. The next launch takes it up.
pub struct Sample {
    /// Absent while it is among the observers.
    pub profiler: Option<Box<Profiler>>,
    /// Instructions, whether observed or not.
    pub executed: u64,
    /// Those of them that the profile has been told of.
    announced: u64,
    random: Rng,
    period: u64,
    /// The period's stretches are numbered downwards.
    remaining: u64,
    drawn: u64,
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            profiler: None,
            executed: 0,
            announced: 0,
            random: Rng::with_seed(0),
            period: 1,
            remaining: 0,
            drawn: 0,
        }
    }
}

/// One thread's part in the profile of a dispatch.
pub struct Sampler<'a> {
    profile: &'a Profile,
    sample: Sample,
}

impl<'a> Sampler<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let sample = lock(&profile.samples).pop().unwrap_or_default();
        Self { profile, sample }
    }

    /// Starts the wave's next stretch, if the last has ended.
    #[inline(always)]
    pub fn renew(&mut self, stretch: &mut Stretch) {
        if stretch.left > 0 {
            return;
        }
        if self.sample.remaining == 0 {
            self.start_period();
        }
        let sample = &mut self.sample;
        sample.remaining -= 1;
        *stretch = Stretch {
            left: STRETCH,
            weight: sample.period * u64::from(sample.remaining == sample.drawn),
        };
    }

    #[cold]
    fn start_period(&mut self) {
        let sample = &mut self.sample;
        let news = sample.executed - std::mem::replace(&mut sample.announced, sample.executed);
        let executed = self.profile.executed.fetch_add(news, Relaxed) + news;
        sample.period = self.profile.sampling.period_after(executed);
        sample.remaining = sample.period;
        sample.drawn = sample.random.u64(..sample.period);
    }

    #[inline(always)]
    pub fn advance(&mut self, stretch: &mut Stretch, instructions: i64) {
        stretch.left -= instructions;
        self.sample.executed += instructions as u64;
    }

    /// Makes the profiler the last of the observers, until [`take_back`](Self::take_back).
    pub fn lend(&mut self, observers: &mut Observers, wave: WaveId, stretch: Stretch) {
        let mut profiler = self.sample.profiler.take().unwrap_or_default();
        (profiler.wave, profiler.weight) = (wave, stretch.weight);
        profiler.segment_bytes = self.profile.segment_bytes;
        observers.0.push(profiler);
    }

    pub fn take_back(&mut self, observers: &mut Observers) {
        let last = observers.0.pop().map(|last| last as Box<dyn Any>);
        self.sample.profiler = last.and_then(|last| last.downcast().ok());
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        lock(&self.profile.samples).push(std::mem::take(&mut self.sample));
    }
}
