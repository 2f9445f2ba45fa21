//! Happens-before through releases and acquires, among the waves of a work-group or among work-groups.
//!
//! A vector clock with an entry for each thread would be far too large. These have an entry for each
//! *channel*, a class of the addresses through which threads synchronise. An access is ordered before
//! another if its maker has since released on a channel, of which the other's maker has heard since.
//! Whatever happens-before orders, this does too. It may order more, which only hides races.

use super::stamp::END_OF_TIME;
use crate::machine::Bits;

/// A prime, so that locks at any usual distance from each other differ.
const CHANNELS: usize = 31;
pub const ALL_CHANNELS: u32 = (1 << CHANNELS) - 1;

/// A set of channels.
#[inline(always)]
pub fn channel_of(address: u64) -> u32 {
    1 << (address / 4 % CHANNELS as u64)
}

/// Whether something that was done at `later` came after a stamp of `time`.
#[inline(always)]
pub fn is_after(later: u16, time: u16) -> bool {
    later > time || later == END_OF_TIME
}

pub fn tick(time: u16) -> u16 {
    END_OF_TIME.min(time + 1)
}

#[derive(Clone, Copy, Default)]
struct Times([u16; CHANNELS + 1]);

impl Times {
    #[inline(always)]
    fn join(&mut self, other: &Self) {
        // Times have 14 bits, and every x86-64 processor has a signed maximum.
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = (*own as i16).max(other as i16) as u16;
        }
    }
}

/// A wave or a work-group.
#[derive(Clone, Copy, Default)]
pub struct Party {
    /// When it last released on each channel.
    released: Times,
    /// The latest release on each channel that it has heard of.
    known: Times,
}

impl Party {
    /// Whether what it did at `time` is ordered before what `later` does now.
    pub fn precedes(&self, time: u16, later: &Self) -> bool {
        let mut channels = self.released.0.iter().zip(later.known.0);
        channels.any(|(&released, known)| is_after(released.min(known), time))
    }

    pub fn latest_known(&self) -> u16 {
        self.known.0.into_iter().fold(0, u16::max)
    }
}

/// What an acquire learns from each channel.
#[derive(Default)]
pub struct Channels([Times; CHANNELS]);

impl Channels {
    /// Publishes what `party` did before `time`, and what it knows.
    pub fn release(&mut self, party: &mut Party, channels: u32, time: u16) {
        let knows_any = party.known.0 != [0; _];
        for channel in Bits(channels.into()) {
            let (released, news) = (&mut party.released.0[channel], &mut self.0[channel]);
            *released = time.max(*released);
            if knows_any {
                news.join(&party.known);
            }
            news.0[channel] = time.max(news.0[channel]);
        }
    }

    pub fn acquire(&self, party: &mut Party, channels: u32) {
        Bits(channels.into()).for_each(|channel| party.known.join(&self.0[channel]));
    }
}
