//! Generates instruction words, knowing only where each encoding's fields lie.

use fastrand::Rng;
use omprtl_amdgcn::isa::Generation::{self, *};

use crate::Machine;

/// A field's lowest bit, counting through all dwords, its width and its kind.
type Field = (u32, u32, Kind);

#[derive(Clone, Copy)]
enum Kind {
    Bits,
    /// A register number, usually aligned.
    Register,
    /// A register or a constant.
    Source,
}
use Kind::*;

pub struct Encoding {
    generation: Generation,
    dwords: usize,
    base: u128,
    opcode_shift: u32,
    pub opcodes: u128,
    /// Operand bits, one of which suits any opcode.
    plain: &'static [u128],
    fields: Vec<Field>,
    /// Where the first source's code lies, if it can announce an SDWA or DPP word.
    extensible_at: Option<u32>,
}

const V0: u128 = 256;
const SCALAR: &[Field] = &[(0, 8, Source), (8, 8, Source), (16, 7, Register)];
const SHORT: &[Field] = &[(0, 9, Source), (9, 8, Register), (17, 8, Register)];
#[rustfmt::skip]
const LONG: &[Field] = &[
    (0, 8, Register), (32, 9, Source), (41, 9, Source), (50, 9, Source), (8, 2, Bits),
    (8, 7, Register), (11, 4, Bits), (11, 2, Bits), (15, 1, Bits), (59, 2, Bits), (61, 1, Bits),
    (61, 3, Bits),
];
#[rustfmt::skip]
const MEMORY: &[Field] = &[
    (0, 12, Bits), (12, 1, Bits), (13, 1, Bits), (32, 8, Register), (40, 8, Register),
    (48, 7, Register), (54, 2, Bits), (56, 8, Register),
];
#[rustfmt::skip]
const SMEM: &[Field] = &[
    (0, 6, Register), (6, 7, Register), (14, 1, Bits), (17, 1, Bits), (32, 7, Register),
    (32, 21, Bits), (57, 7, Register),
];
#[rustfmt::skip]
const GFX12_SMEM: &[Field] = &[
    (0, 6, Register), (6, 7, Register), (21, 4, Bits), (32, 24, Bits), (57, 7, Register),
];
#[rustfmt::skip]
const GFX12_FLAT: &[Field] = &[
    (0, 7, Register), (32, 8, Register), (49, 1, Bits), (50, 2, Bits), (52, 3, Bits),
    (55, 8, Register), (64, 8, Register), (72, 24, Bits),
];
#[rustfmt::skip]
const GFX12_BUFFER: &[Field] = &[
    (0, 7, Register), (32, 8, Register), (41, 7, Register), (50, 2, Bits), (52, 3, Bits),
    (62, 2, Bits), (64, 8, Register), (72, 23, Bits),
];
#[rustfmt::skip]
const DUAL: &[Field] = &[
    (0, 9, Source), (9, 8, Bits), (22, 4, Bits), (32, 9, Source), (41, 8, Bits), (49, 15, Bits),
];

pub fn encodings(machine: Machine) -> Vec<Encoding> {
    let generation = machine.generation();
    let by_generation = |values: [u128; 3]| values[generation.min(Gfx11) as usize];
    let new = |dwords, base, opcode_shift, opcodes, plain, fields: &[Field]| Encoding {
        generation,
        dwords,
        base,
        opcode_shift,
        opcodes,
        plain,
        fields: fields.to_vec(),
        extensible_at: None,
    };
    let short = |base, opcode_shift, opcodes, fields| Encoding {
        extensible_at: Some(0),
        ..new(1, base, opcode_shift, opcodes, &[V0, 0], fields)
    };
    let long = |base, opcodes, plain| Encoding {
        extensible_at: (generation >= Gfx11).then_some(32),
        ..new(2, base, 16, opcodes, plain, LONG)
    };
    let mut all = vec![
        new(1, 0x8000_0000, 23, 96, &[0], SCALAR),
        new(
            1,
            0xb000_0000,
            23,
            29,
            &[0],
            &[(0, 16, Bits), (16, 7, Register)],
        ),
        new(
            1,
            0xbe80_0000,
            8,
            256,
            &[0],
            &[(0, 8, Source), (16, 7, Register)],
        ),
        new(1, 0xbf00_0000, 16, 128, &[0], &SCALAR[..2]),
        new(1, 0xbf80_0000, 16, 128, &[0], &[(0, 16, Bits)]),
        match generation {
            Gfx9 => new(2, 0xc000_0000, 18, 256, &[0], SMEM),
            Gfx10 | Gfx11 => new(2, 0xf400_0000, 18, 256, &[0], SMEM),
            Gfx12 => new(2, 0xf400_0000, 13, 64, &[0, 124 << 57], GFX12_SMEM),
        },
        short(0, 25, 62, SHORT),
        short(0x7e00_0000, 9, 256, &[(0, 9, Source), (17, 8, Register)]),
        short(0x7c00_0000, 17, 256, &SHORT[..2]),
        long(
            by_generation([0xd000_0000, 0xd400_0000, 0xd400_0000]),
            by_generation([896, 1024, 1024]),
            &[
                V0 << 32,
                0,
                V0 << 32 | 126,
                (V0 | V0 << 9) << 32,
                (V0 | V0 << 9 | V0 << 18) << 32,
            ],
        ),
        long(
            by_generation([0xd380_0000, 0xcc00_0000, 0xcc00_0000]),
            128,
            &[
                (V0 | V0 << 9 | V0 << 18 | 3 << 27) << 32 | 1 << 14,
                (V0 | 3 << 27) << 32 | 1 << 14,
                (V0 | V0 << 9 | V0 << 18) << 32,
            ],
        ),
        // DS, with and without the bit for the global data share.
        match generation {
            Gfx9 => new(2, 0xd800_0000, 17, 256, &[0, 1 << 16], MEMORY).with_field((25, 1, Bits)),
            _ => new(2, 0xd800_0000, 18, 256, &[0, 1 << 17], MEMORY),
        },
        match generation {
            Gfx12 => new(
                3,
                0xc400_0000 | 1 << 55,
                14,
                256,
                &[0, 1 << 52],
                GFX12_BUFFER,
            ),
            _ => new(
                2,
                0xe000_0000,
                18,
                by_generation([128, 256, 256]),
                &[0, 1 << 14, 1 << 16],
                MEMORY,
            )
            .with_field((14, 1, Bits)),
        },
    ];
    for segment in 0..3 {
        let base = 0xdc00_0000 | segment << by_generation([14, 14, 16]);
        let base = base | by_generation([0, 0x7d, 0x7c]) << 48;
        all.push(match generation {
            Gfx12 => new(
                3,
                0xec00_007c | segment << 24,
                14,
                256,
                &[0, 1 << 52],
                GFX12_FLAT,
            ),
            Gfx11 => new(2, base, 18, 128, &[0, 1 << 14], MEMORY).with_field((14, 1, Bits)),
            _ => new(2, base, 18, 128, &[0, 1 << 16], MEMORY).with_field((16, 1, Bits)),
        });
    }
    if generation >= Gfx11 && machine.lanes() == 32 {
        all.push(new(
            2,
            0xc800_0000,
            17,
            32,
            &[
                V0 | (V0 + 1) << 32 | 1 << 41 | 3 << 22,
                V0 | V0 << 32 | 3 << 22,
            ],
            DUAL,
        ));
    }
    all
}

impl Encoding {
    fn with_field(mut self, field: Field) -> Self {
        self.fields.push(field);
        self
    }

    fn words(&self, bits: u128) -> Vec<u32> {
        [0, 32, 64].map(|low| (bits >> low) as u32)[..self.dwords].to_vec()
    }

    pub fn plain_forms(&self, opcode: u128) -> impl Iterator<Item = Vec<u32>> {
        self.plain
            .iter()
            .map(move |plain| self.words(self.base | opcode << self.opcode_shift | plain))
    }

    /// `words` with some fields drawn at random, and sometimes an SDWA or DPP word.
    pub fn vary(&self, words: &[u32], rng: &mut Rng) -> Vec<u32> {
        let mut bits = words
            .iter()
            .rev()
            .fold(0, |bits, &word| bits << 32 | u128::from(word));
        let mut set = |low: u32, width: u32, value: u64| {
            let mask = ((1 << width) - 1) << low;
            bits = (bits & !mask) | (u128::from(value) << low & mask);
        };
        for _ in 0..rng.u32(2..6) {
            let (low, width, kind) = self.fields[rng.usize(..self.fields.len())];
            set(low, width, random_value(kind, rng));
        }
        let extension = self.extensible_at.filter(|_| rng.bool()).map(|low| {
            let (code, word) = self.extension(rng);
            set(low, 9, code);
            word
        });
        self.words(bits).into_iter().chain(extension).collect()
    }

    /// A source code and the word that it announces.
    fn extension(&self, rng: &mut Rng) -> (u64, u32) {
        let sometimes = |rng: &mut Rng, mask: u32| rng.u32(..) & rng.u32(..) & mask;
        match (rng.u32(..4), self.generation) {
            (0 | 1, Gfx9 | Gfx10) => {
                let second = if rng.bool() { rng.u32(..7) << 24 } else { 0 };
                let selections = rng.u32(..7) << 8 | rng.u32(..3) << 11 | rng.u32(..7) << 16;
                (
                    249,
                    rng.u32(..100) | selections | second | sometimes(rng, 0xb8b8_e000),
                )
            }
            (2, Gfx10 | Gfx11 | Gfx12) => (rng.u64(233..=234), rng.u32(..)),
            _ => {
                let control = if rng.bool() {
                    rng.u32(0x100..0x170)
                } else {
                    rng.u32(..0x144)
                };
                (
                    250,
                    rng.u32(..) & 0xff08_007f | control << 8 | sometimes(rng, 0x00f4_0000),
                )
            }
        }
    }
}

fn random_value(kind: Kind, rng: &mut Rng) -> u64 {
    match (kind, rng.u32(..8)) {
        (Bits, _) => rng.u64(..),
        (Register | Source, 0) => [106, 107, 124, 125, 126, 127][rng.usize(..6)],
        (Register, 1) => rng.u64(..256),
        (Source, 1) => rng.u64(128..=208),
        (Source, 2) => rng.u64(240..=248),
        (Source, 3) => [235, 236, 237, 238, 251, 252, 253, 255, 255, 255][rng.usize(..10)],
        (Source, 4..7) => V0 as u64 + 2 * rng.u64(..60),
        _ => 4 * rng.u64(..24),
    }
}
