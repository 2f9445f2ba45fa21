//! An ordered map from the host range of each mapping to its slot.
//!
//! It is a sorted list of sorted runs. Unlike a `BTreeMap`, one search gives both neighbours of an
//! address and the place to insert it, and the place used last is tried first.

const RUN_LIMIT: usize = 64;

#[derive(Clone, Copy)]
pub struct Key {
    pub begin: usize,
    pub end: usize,
    pub slot: u32,
}

pub struct Index {
    /// Never empty. Only the first run may be.
    runs: Vec<Vec<Key>>,
    /// The lowest address that belongs to each run; 0 for the first.
    bounds: Vec<usize>,
    /// Its run exists, but its offset may be stale.
    recent: Place,
}

/// Where an address falls: after every key that is not greater. Valid until the index changes.
#[derive(Clone, Copy, Default)]
pub struct Place {
    run: usize,
    offset: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            runs: vec![Vec::new()],
            bounds: vec![0],
            recent: Place::default(),
        }
    }
}

impl Index {
    #[inline(always)]
    pub fn locate(&mut self, address: usize) -> Place {
        let mut run = self.recent.run;
        if address < self.bounds[run]
            || self
                .bounds
                .get(run + 1)
                .is_some_and(|&next| address >= next)
        {
            run = self.bounds.partition_point(|&bound| bound <= address) - 1;
        }
        self.recent = Place {
            run,
            offset: self.runs[run].partition_point(|key| key.begin <= address),
        };
        self.recent
    }

    #[inline]
    pub fn before(&self, place: Place) -> Option<&Key> {
        match place.offset.checked_sub(1) {
            Some(offset) => self.runs[place.run].get(offset),
            None => self.runs[place.run.checked_sub(1)?].last(),
        }
    }

    #[inline]
    pub fn after(&self, place: Place) -> Option<&Key> {
        self.runs[place.run]
            .get(place.offset)
            .or_else(|| self.runs.get(place.run + 1)?.first())
    }

    #[inline(always)]
    pub fn insert(&mut self, place: Place, key: Key) {
        let run = &mut self.runs[place.run];
        run.insert(place.offset, key);
        if run.len() == RUN_LIMIT {
            self.split(place.run);
        }
    }

    #[cold]
    fn split(&mut self, run: usize) {
        let upper = self.runs[run].split_off(RUN_LIMIT / 2);
        self.bounds.insert(run + 1, upper[0].begin);
        self.runs.insert(run + 1, upper);
    }

    /// Removes a key that is in the index.
    #[inline(always)]
    pub fn remove(&mut self, begin: usize) {
        let Place {
            mut run,
            mut offset,
        } = self.recent;
        if self.runs[run]
            .get(offset)
            .is_none_or(|key| key.begin != begin)
        {
            Place { run, offset } = self.locate(begin);
            offset -= 1;
        }
        let keys = &mut self.runs[run];
        // A variable on the stack is often the last, and then nothing has to move.
        if offset + 1 == keys.len() {
            keys.pop();
        } else {
            keys.remove(offset);
        }
        if run > 0 && self.runs[run].is_empty() {
            self.runs.remove(run);
            self.bounds.remove(run);
            self.recent.run = run - 1;
        }
    }

    /// The slots in order of address.
    pub fn slots(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().flatten().map(|key| key.slot)
    }
}
