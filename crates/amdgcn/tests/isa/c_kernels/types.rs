//! The C types of generated kernels, and values of them that are likely to find faults.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    /// `i`, `u` or `f`.
    pub class: char,
    pub bits: u32,
}

const fn ty(class: char, bits: u32) -> Type {
    Type { class, bits }
}

/// In the order of the prelude's `TYPES`.
#[rustfmt::skip]
pub const TYPES: [Type; 11] = [
    ty('i', 8), ty('u', 8), ty('i', 16), ty('u', 16), ty('i', 32), ty('u', 32), ty('i', 64),
    ty('u', 64), ty('f', 16), ty('f', 32), ty('f', 64),
];

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.class, self.bits)
    }
}

impl Type {
    pub fn any(rng: &mut Rng) -> Self {
        if rng.u32(..5) < 2 {
            Self::any_float(rng)
        } else {
            Self::any_integer(rng)
        }
    }

    pub fn any_integer(rng: &mut Rng) -> Self {
        TYPES[rng.usize(..8)]
    }

    pub fn any_float(rng: &mut Rng) -> Self {
        TYPES[rng.usize(8..11)]
    }

    pub fn is_float(self) -> bool {
        self.class == 'f'
    }

    /// The bits of a value, in the low end. A NaN is quiet.
    pub fn random_bits(self, rng: &mut Rng) -> u64 {
        if !self.is_float() {
            return match rng.u32(..6) {
                0 => rng.i64(-17..66) as u64,
                1 => (1u64 << rng.u32(..self.bits)).wrapping_add_signed(rng.i64(-1..=1)),
                2 => (rng.i64(..) >> rng.u32(64 - self.bits..64)) as u64,
                _ => rng.u64(..),
            };
        }
        let fraction_bits = [10, 23, 52][self.bits.ilog2() as usize - 4];
        let top = (1u64 << (self.bits - 1 - fraction_bits)) - 1;
        let fraction = rng.u64(..1 << fraction_bits);
        let (exponent, fraction) = match rng.u32(..32) {
            0 => (0, 0),
            1 | 2 => (0, fraction),
            3 => (top, u64::from(rng.bool()) << (fraction_bits - 1)),
            4..9 => (rng.u64(..top), fraction),
            9..14 => (
                top / 2 - 1 + rng.u64(..5),
                fraction >> (fraction_bits - 3) << (fraction_bits - 3),
            ),
            _ => (top / 2 - 4 + rng.u64(..12), fraction),
        };
        u64::from(rng.bool()) << (self.bits - 1) | exponent << fraction_bits | fraction
    }

    pub fn random_literal(self, rng: &mut Rng) -> String {
        // No +0, as clang 19 turns `0.0 - x` into `-x`.
        const FLOATS: [&str; 10] = [
            "-0.0",
            "0.5",
            "1.0",
            "-1.0",
            "2.0",
            "-4.0",
            "0.15915494309189532",
            "0.1",
            "-37.25",
            "1e4",
        ];
        match self.is_float() {
            true => FLOATS[rng.usize(..FLOATS.len())].to_owned(),
            false => format!("{:#x}ul", self.random_bits(rng)),
        }
    }
}

/// The bytes of the prelude's `Input`.
pub fn random_input(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    for ty in TYPES.into_iter().flat_map(|ty| [ty; 64]) {
        bytes.extend(&ty.random_bits(rng).to_le_bytes()[..ty.bits as usize / 8]);
    }
    bytes
}
