//! An ordered map from the first address of each mapping to its slot.
//!
//! It is a sorted list of sorted runs. Unlike a `BTreeMap`, one search gives both neighbours of an
//! address and the place to insert it, and the run used last is tried first.

const RUN_LIMIT: usize = 64;

#[derive(Clone, Copy)]
struct Key {
    begin: usize,
    slot: u32,
}

pub struct Index {
    /// Never empty. Only the first run may be.
    runs: Vec<Vec<Key>>,
    /// The lowest address that belongs to each run; 0 for the first.
    bounds: Vec<usize>,
    recent: usize,
}

/// Where an address falls: after every key that is not greater. Valid until the index changes.
#[derive(Clone, Copy)]
pub struct Place {
    run: usize,
    offset: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            runs: vec![Vec::new()],
            bounds: vec![0],
            recent: 0,
        }
    }
}

impl Index {
    #[inline]
    pub fn locate(&mut self, address: usize) -> Place {
        let is_recent = self.bounds[self.recent] <= address
            && self
                .bounds
                .get(self.recent + 1)
                .is_none_or(|&next| address < next);
        if !is_recent {
            self.recent = self.bounds.partition_point(|&bound| bound <= address) - 1;
        }
        let offset = self.runs[self.recent].partition_point(|key| key.begin <= address);
        Place {
            run: self.recent,
            offset,
        }
    }

    #[inline]
    pub fn before(&self, place: Place) -> Option<u32> {
        let key = match place.offset.checked_sub(1) {
            Some(offset) => &self.runs[place.run][offset],
            None => self.runs[place.run.checked_sub(1)?].last()?,
        };
        Some(key.slot)
    }

    #[inline]
    pub fn after(&self, place: Place) -> Option<u32> {
        let key = self.runs[place.run].get(place.offset);
        Some(key.or_else(|| self.runs.get(place.run + 1)?.first())?.slot)
    }

    #[inline]
    pub fn insert(&mut self, place: Place, begin: usize, slot: u32) {
        let run = &mut self.runs[place.run];
        run.insert(place.offset, Key { begin, slot });
        if run.len() == RUN_LIMIT {
            let upper = run.split_off(RUN_LIMIT / 2);
            self.bounds.insert(place.run + 1, upper[0].begin);
            self.runs.insert(place.run + 1, upper);
        }
    }

    /// Removes a key that is in the index.
    #[inline]
    pub fn remove(&mut self, begin: usize) {
        let Place { run, offset } = self.locate(begin);
        self.runs[run].remove(offset - 1);
        if run > 0 && self.runs[run].is_empty() {
            self.runs.remove(run);
            self.bounds.remove(run);
            self.recent = run - 1;
        }
    }

    /// The slots in order of address.
    pub fn slots(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().flatten().map(|key| key.slot)
    }
}
