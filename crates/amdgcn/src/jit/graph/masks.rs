//! Lane masks, and the values that are written under them.

use super::{Graph, Op, Size, Value};

impl Graph {
    pub fn mask_size(&self) -> Size {
        Size::holding(self.lanes / 8)
    }

    pub fn mask(&mut self, lanes: u64) -> Value {
        self.constant(self.mask_size(), lanes)
    }

    /// The mask of the `active` lanes in which a boolean holds.
    pub fn bits(&mut self, boolean: Value, active: Value) -> Value {
        let size = self.mask_size();
        let bits = if self[boolean].is_uniform() {
            self.resize(boolean, size, true)
        } else {
            let opposite = self.as_not(boolean);
            let op = Op::Bits(self[active].possible);
            let bits = self.node(op, size, &[opposite.unwrap_or(boolean)]);
            self.tests.push((bits, active));
            opposite.map_or(bits, |_| self.not(bits))
        };
        self.and(bits, active)
    }

    /// A mask that has all the lanes of this one, and takes no work in each lane.
    pub fn cover(&mut self, mask: Value) -> Value {
        if !self[mask].needs_lanes {
            return mask;
        }
        if let Some(&known) = self.covers.get(&mask) {
            return known;
        }
        let cover = match self[mask].op {
            op @ (Op::And | Op::Or | Op::Xor) => {
                let [a, b] = [0, 1].map(|arg| self.cover(self[mask].args[arg]));
                let combine = if op == Op::And { Self::and } else { Self::or };
                combine(self, a, b)
            }
            _ => self.mask(self[mask].possible),
        };
        self.covers.insert(mask, cover);
        cover
    }

    /// A mask of the lanes in which a value is defined, and may differ from the `original`.
    pub fn changes(&mut self, mut value: Value, original: Value) -> Value {
        let mut changes = self.mask(0);
        while let Op::Merge(mask) = self[value].op {
            let cover = self.cover(mask);
            (changes, value) = (self.or(changes, cover), self[value].args[2]);
        }
        match value == original || self[value].op == Op::Undefined {
            true => changes,
            false => self.mask(u64::MAX),
        }
    }

    /// All the lanes of the chunks, which are stored whole, that a mask can have a lane in.
    pub fn whole_chunks(&self, mask: Value) -> u64 {
        let (lanes, size) = (self[mask].possible, self.vectors.lanes());
        let chunks = (0..self.lanes).step_by(size);
        (chunks.map(|first| ((1 << size) - 1) << first))
            .filter(|chunk| chunk & lanes != 0)
            .sum()
    }

    /// The lanes and their scalars, if a value is the `original` but for those.
    pub fn lanes_replaced(&self, mut value: Value, original: Value) -> Option<Vec<(usize, Value)>> {
        let (mut replaced, mut seen) = (Vec::new(), 0);
        while value != original {
            let Op::Merge(mask) = self[value].op else {
                return None;
            };
            let [new, old] = [1, 2].map(|arm| self[value].args[arm]);
            let is_scalar = |lane: &u64| lane.is_power_of_two() && self[new].is_uniform();
            let lane = self.as_constant(mask).filter(is_scalar)?;
            replaced.extend((seen & lane == 0).then_some((lane.ilog2() as usize, new)));
            (seen, value) = (seen | lane, old);
        }
        Some(replaced)
    }

    /// The dword boolean that a mask stands for.
    pub fn expand(&mut self, mask: Value) -> Value {
        let all = self.mask(u64::MAX);
        self.expand_within(mask, all)
    }

    /// As [`expand`](Self::expand), but right only in the `active` lanes.
    pub fn expand_within(&mut self, mask: Value, active: Value) -> Value {
        if let Some(&known) = self.expansions.get(&(mask, active)) {
            return known;
        }
        let boolean = self.find_expansion(mask, active);
        self.expansions.insert((mask, active), boolean);
        boolean
    }

    fn find_expansion(&mut self, mask: Value, active: Value) -> Value {
        let (op, args) = (self[mask].op, self[mask].args.clone());
        if self.is_subset(active, mask) {
            return self.constant(Size::Dword, u64::MAX);
        }
        if self[mask].is_boolean {
            return self.resize(mask, Size::Dword, true);
        }
        // Where a comparison's lanes are at hand, combining them beats a trip through the mask.
        let has_lanes = |&arg: &Value| {
            self[arg].needs_lanes || self[arg].is_boolean && !self[arg].is_constant()
        };
        match op {
            Op::Bits(lanes) => {
                let (boolean, lanes) = (self.resize(args[0], Size::Dword, true), self.mask(lanes));
                let lanes = self.expand_within(lanes, active);
                self.and(boolean, lanes)
            }
            Op::And | Op::Or | Op::Xor if args.iter().any(has_lanes) => {
                let [a, b] = [0, 1].map(|arg| self.expand_within(args[arg], active));
                match op {
                    Op::And => self.and(a, b),
                    Op::Or => self.or(a, b),
                    _ => self.xor(a, b),
                }
            }
            _ => self.node(Op::Expand, Size::Dword, &[mask]),
        }
    }

    /// The dword `new` in the lanes of `mask`, and `old` in the others.
    pub fn merge(&mut self, mask: Value, new: Value, mut old: Value) -> Value {
        while let Op::Merge(earlier) = self[old].op
            && self.is_subset(earlier, mask)
        {
            old = self[old].args[2];
        }
        match self.as_constant(mask) {
            Some(0) => old,
            _ if new == old => new,
            Some(lanes) if lanes == self.all_lanes() => new,
            _ => {
                let condition = self.expand(mask);
                self.node(Op::Merge(mask), Size::Dword, &[condition, new, old])
            }
        }
    }

    /// The simplest value that agrees with this one in the `active` lanes.
    pub fn within(&self, mut value: Value, active: Value) -> Value {
        while let Op::Merge(mask) = self[value].op {
            let [new, old] = [1, 2].map(|arm| self[value].args[arm]);
            if self[old].op == Op::Undefined || self.is_subset(active, mask) {
                value = new;
            } else if self[active].possible & self[mask].possible == 0 {
                value = old;
            } else {
                break;
            }
        }
        value
    }
}
