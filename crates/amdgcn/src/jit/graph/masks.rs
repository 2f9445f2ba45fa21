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
        let bits = match self.as_not(boolean) {
            _ if self[boolean].is_uniform() => self.resize(boolean, size, true),
            Some(opposite) => {
                let bits = self.node(Op::Bits(self[active].possible), size, &[opposite]);
                self.not(bits)
            }
            None => self.node(Op::Bits(self[active].possible), size, &[boolean]),
        };
        self.and(bits, active)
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

    /// The scalar in one lane of a value.
    pub fn lane(&mut self, value: Value, lane: usize) -> Value {
        if let Some((first, stride)) = self.as_ramp(value) {
            return self.with(Self::add, first, stride.wrapping_mul(lane as i64) as u64);
        }
        match self[value].op {
            Op::Undefined => self.like(value, 0),
            _ => {
                let lane = self.constant(Size::Dword, lane as u64);
                self.apply(Op::Lane, &[value, lane])
            }
        }
    }
}
