//! A hash table that only grows, for entries whose keys lie elsewhere.
//!
//! The standard table keeps only a pointer into the middle of its allocation, so Valgrind calls one
//! that lasts until exit "possibly lost". A `BTreeMap` takes several times as long to search.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

const END: u32 = u32::MAX;

#[derive(Debug)]
pub struct HashIndex<T> {
    /// The latest entry of each chain. There are none, or a power of two.
    buckets: Vec<u32>,
    entries: Vec<Entry<T>>,
}

#[derive(Debug)]
struct Entry<T> {
    hash: Hash,
    earlier: u32,
    value: T,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hash(u32);

impl Hash {
    pub fn of(key: &[u8]) -> Self {
        Self(FxBuildHasher.hash_one(key) as u32)
    }
}

impl<T> HashIndex<T> {
    pub const fn new() -> Self {
        Self {
            buckets: Vec::new(),
            entries: Vec::new(),
        }
    }

    /// The latest value with this hash for which `has_key` holds.
    pub fn find(&self, hash: Hash, has_key: impl Fn(&T) -> bool) -> Option<&T> {
        let mut position = *self.buckets.get(self.bucket_of(hash))?;
        loop {
            let entry = self.entries.get(position as usize)?;
            if entry.hash == hash && has_key(&entry.value) {
                return Some(&entry.value);
            }
            position = entry.earlier;
        }
    }

    pub fn insert(&mut self, hash: Hash, value: T) {
        if self.entries.len() == self.buckets.len() / 2 {
            self.buckets = vec![END; (4 * self.buckets.len()).max(16)];
            (0..self.entries.len()).for_each(|position| self.link(position));
        }
        self.entries.push(Entry {
            hash,
            earlier: END,
            value,
        });
        self.link(self.entries.len() - 1);
    }

    fn bucket_of(&self, Hash(hash): Hash) -> usize {
        hash as usize & self.buckets.len().wrapping_sub(1)
    }

    fn link(&mut self, position: usize) {
        let bucket = self.bucket_of(self.entries[position].hash);
        self.entries[position].earlier =
            std::mem::replace(&mut self.buckets[bucket], position as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_after_growth_and_among_equal_hashes() {
        let hash_of = |number: u32| Hash::of(&(number / 3).to_le_bytes());
        let mut index = HashIndex::new();
        for number in 0..1000 {
            assert_eq!(index.find(hash_of(number), |&one| one == number), None);
            index.insert(hash_of(number), number);
        }
        for number in 0..1000 {
            let found = index.find(hash_of(number), |&one| one == number);
            assert_eq!(found, Some(&number));
        }
    }
}
