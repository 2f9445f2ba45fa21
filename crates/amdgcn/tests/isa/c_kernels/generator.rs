//! Writes a random kernel whose results do not depend on the order in which threads run.
//!
//! In a template, `@` is the type's name, `$T` an expression of that type, `$I` one of any integer
//! type, `$F` one of any float type, `$C` a condition and `$N` a small number. `$O` is like `$T`,
//! but the compiler knows none of its bits. That keeps clear of faults in clang 19, which crashes
//! on a narrow atomic that changes nothing, divides a sign-extended `u64` in 32 bits, and folds
//! some bit reversals to zero.

use std::fmt::Write;

use fastrand::Rng;

use super::types::{TYPES, Type};

/// The rows before this one hold the results of atomics.
pub const FIRST_TRACE: usize = 3;
const RELAXED: &str = "__ATOMIC_RELAXED";
const TRACES_PER_PHASE: usize = 10;
pub const ROWS: usize = FIRST_TRACE + 2 * TRACES_PER_PHASE;

#[rustfmt::skip]
const ANY_TYPE: &[&str] = &[
    "$T + $T", "$T - $T", "$T * $T", "-$T", "$C ? $T : $T", "$I", "min_@($T, $T)", "max_@($T, $T)",
    "min_@(min_@($T, $T), $T)", "max_@(min_@($T, $T), $T)", "(@)($T * $T) + $T",
    "fold_@((@x2){$T, $T} + (@x2){$T, $T})", "fold_@(((@x2){$T, $T}).yx * (@x2)$T)",
];
#[rustfmt::skip]
const INTEGER: &[&str] = &[
    "$T & $T", "$T | $T", "$T ^ $T", "~$T", "$T & ~$T", "~($T ^ $T)", "($T & $T) | $T",
    "$O / divisor_@($T)", "$O % divisor_@($T)", "$O / ($N + 3)", "$O % ($N + 3)",
    "(u64)$T << count_@($I)", "$T >> count_@($I)", "((u64)$T << count_@($N)) + $T",
    "$T >> count_@($N) & ((1ul << $N) - 1)", "(i32)((u32)$T << $N) >> $N", "$T + ($C)", "$T - ($C)",
    "(u64)(u32)$I * (u32)$I + $T", "(i64)(i32)$I * (i32)$I >> 32", "((i32)$I >> 8) * ((i32)$I >> 8)",
    "(unsigned __int128)(u64)$T * (u64)$T >> 64", "__builtin_popcountl($T)",
    "__builtin_clzg((u32)$T, 32)", "__builtin_ctzg((u64)$T, 64)", "__builtin_clrsb($T)",
    "__builtin_bswap32($T)", "__builtin_bitreverse64($O)", "__builtin_rotateleft32($T, $I)",
    "__builtin_abs((i16)$T)", "add_saturating_@($T, $T)", "sub_saturating_@($T, $T)",
    "overflow_@($T, $T)", "fold_@((@x2){$T, $T} >> (@x2){$N % 8, $N % 8})",
    "fold_@(__builtin_elementwise_max((@x2){$T, $T}, (@x2){$T, $T}))",
    "(i32)within_f32($F, -2e9, 2e9)", "(u32)within_f64($F, 0, 4e9)", "(i64)within_f64($F, -9e18, 9e18)",
    "(u64)within_f32($F, 0, 1e19)", "(i16)within_f16($F, -3e4, 3e4)", "bits_f16($F)", "bits_f32($F)",
    "bits_f64($F)", "recurse($T, $N % 3)", "indirect($T, $C)",
];
#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "$T / $T", "$T / $T", "sqrt_@(abs_@($T))", "sqrt_@($T)", "fma_@($T, $T, $T)",
    "fma_@(-$T, abs_@($T), $T)", "abs_@($T)", "floor_@($T)", "ceil_@($T)", "trunc_@($T)",
    "rint_@($T)", "round_@($T)", "ldexp_@($T, $I)", "frexp_@($T)", "copysign_@($T, $T)", "$F", "$F",
    "fma_f32((f16)$F, (f16)$F, $T)",
];
#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "$T < $T", "$T <= $T", "$T > $T", "$T >= $T", "$T == $T", "$T != $T", "!($T < $T)",
    "!($T >= $T)", "$I & 1", "$T < $T && $I & 2", "$T > $T || $I & 4",
];
#[rustfmt::skip]
const FLOAT_CONDITIONS: &[&str] = &[
    "__builtin_isunordered($T, $T)", "__builtin_islessgreater($T, $T)", "__builtin_isnormal($T)",
    "__builtin_isfpclass($T, 4 * ($N * 7 + 1))",
];

/// A kernel's source, and for each row from [`FIRST_TRACE`] on, the statement that fills it.
pub struct Kernel {
    pub seed: u64,
    pub name: String,
    pub source: String,
    pub traces: Vec<String>,
}

pub fn generate(seed: u64) -> Kernel {
    let name = format!("kernel{seed}");
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        kernel: Kernel {
            seed,
            name: name.clone(),
            source: String::new(),
            traces: Vec::new(),
        },
        phase: 0,
        array: TYPES[0],
        loops: 0,
        uniform: false,
    };
    (0..2).for_each(|phase| generator.phase(phase));
    generator.line(&format!("KERNEL({name})"));
    generator.kernel
}

struct Generator {
    rng: Rng,
    kernel: Kernel,
    phase: usize,
    /// The element type of the phase's private array.
    array: Type,
    /// The number of enclosing loops, whose counters are `i0`, `i1` and so on.
    loops: u32,
    /// Whether to use only values that a whole wave shares, which makes scalar code.
    uniform: bool,
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    fn line(&mut self, text: &str) {
        writeln!(self.kernel.source, "{text}").unwrap();
    }

    fn fill(&mut self, template: &str, ty: Type, depth: u32) -> String {
        let template = template.replace('@', &ty.to_string());
        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (integer, float) = (
                Type::any_integer(&mut self.rng),
                Type::any_float(&mut self.rng),
            );
            text += &match &piece[..1] {
                "T" => self.expression(ty, depth),
                "I" => self.expression(integer, depth),
                "O" => self.fill("((@)($T ^ UNIFORM(@, $N)))", ty, depth),
                // Fusing an f32 product with its conversion to f16, clang loses the sign of zero.
                "F" => self.fill("canonical_@($T)", float, depth),
                "C" => self.condition(depth),
                _ => self.rng.u32(..32).to_string(),
            };
            text += &piece[1..];
        }
        text
    }

    fn expression(&mut self, ty: Type, depth: u32) -> String {
        let text = if depth == 0 || self.rng.u32(..5) == 0 {
            self.leaf(ty)
        } else {
            let special = if ty.is_float() { FLOAT } else { INTEGER };
            let templates = if self.rng.u32(..5) < 2 {
                ANY_TYPE
            } else {
                special
            };
            let template = self.pick(templates);
            self.fill(template, ty, depth - 1)
        };
        format!("(({ty})({text}))")
    }

    fn condition(&mut self, depth: u32) -> String {
        let ty = Type::any(&mut self.rng);
        let special = ty.is_float() && self.rng.u32(..3) == 0;
        let template = self.pick(if special {
            FLOAT_CONDITIONS
        } else {
            CONDITIONS
        });
        format!("({})", self.fill(template, ty, depth))
    }

    fn leaf(&mut self, ty: Type) -> String {
        let number = self.rng.u32(..64);
        let counter = self
            .loops
            .checked_sub(1)
            .map_or("group".into(), |depth| format!("i{depth}"));
        match self.rng.u32(..if self.uniform { 6 } else { 16 }) {
            0 | 1 => ty.random_literal(&mut self.rng),
            2 => format!("UNIFORM({ty}, {number} + {counter})"),
            3..6 if self.uniform => format!("UNIFORM({ty}, {number})"),
            3..8 => format!("VARYING({ty}, {number})"),
            8 => format!(
                "lds->halves[{}].{ty}s[(tid * 3 + {number}) % (2 * GROUP_SIZE)]",
                1 - self.phase
            ),
            9 | 10 if ty == self.array => "array[v_u8 % LENGTH(array)]".into(),
            _ => format!("v_{ty}"),
        }
    }

    fn phase(&mut self, phase: usize) {
        (self.phase, self.array) = (phase, Type::any(&mut self.rng));
        self.line(&format!("PHASE({}_{phase}) {{", self.kernel.name));
        for ty in TYPES {
            let text = self.fill("@ v_@ = VARYING(@, $N);", ty, 0);
            self.line(&text);
        }
        let (ty, length) = (self.array, self.pick(&["4", "7", "16", "40"]));
        self.line(&format!("{ty} array[{length}];"));
        self.line(&format!(
            "for (u32 i = 0; i < {length}; i++) array[i] = VARYING({ty}, i);"
        ));
        while self.has_rows_left() {
            self.statement(2);
        }
        self.line("}");
    }

    fn has_rows_left(&self) -> bool {
        self.kernel.traces.len() < (self.phase + 1) * TRACES_PER_PHASE
    }

    fn emit(&mut self, template: &str, ty: Type, depth: u32) {
        let text = self.fill(template, ty, depth);
        self.line(&text);
    }

    fn block(&mut self, nesting: u32) {
        for _ in 0..self.rng.u32(1..4) {
            self.statement(nesting);
        }
    }

    fn statement(&mut self, nesting: u32) {
        let ty = Type::any(&mut self.rng);
        self.uniform = self.rng.u32(..4) == 0;
        match self.rng.u32(..if nesting == 0 { 15 } else { 20 }) {
            0..9 => self.traced("$T", ty, 3),
            9 => {
                self.emit("array[(u32)$I % LENGTH(array)] = $T;", self.array, 1);
                self.traced("array[(u32)$I % LENGTH(array)]", self.array, 0);
            }
            10 => {
                let slot = format!("lds->halves[{}].@s[2 * tid + $N % 2] = $T;", self.phase);
                self.emit(&slot, ty, 1);
            }
            11 => {
                let own_slot = format!("&lds->halves[{}].@s[2 * tid]", self.phase);
                let cell = self.pick(&["&array[$N % 4]", &own_slot, "CELL(@, 2)"]);
                // A float read from a cell of another type's bits could be a signalling NaN.
                let cell = if self.array.is_float() {
                    cell.replace("CELL(@, 2)", &own_slot)
                } else {
                    cell.into()
                };
                self.emit("{ @ value = $T;", self.array, 1);
                self.traced(&format!("exchange_@({cell}, value)"), self.array, 0);
                self.line("}");
            }
            12 => self.private_atomic(),
            13 => self.shared_atomic(),
            14 if self.loops > 0 => {
                let template = self.pick(&["if $C break;", "if $C continue;"]);
                self.emit(template, ty, 0);
            }
            14 => {}
            _ => self.compound(nesting - 1),
        }
    }

    fn compound(&mut self, nesting: u32) {
        let ty = Type::any_integer(&mut self.rng);
        match self.rng.u32(..5) {
            0 | 1 => {
                self.emit("if $C {", ty, 1);
                self.block(nesting);
                self.line("} else {");
                self.block(nesting);
            }
            2 | 3 => {
                let header = "for (u32 i# = 0, n = (u32)$T % 5; i# < n; i#++) {";
                self.emit(&header.replace('#', &self.loops.to_string()), ty, 0);
                self.loops += 1;
                self.block(nesting);
                self.loops -= 1;
            }
            _ => {
                self.emit("switch ($T & 7) {", ty, 0);
                for label in ["case 1: case 4:;", "case 2:;", "break; default:;"] {
                    self.line(label);
                    self.statement(nesting);
                }
            }
        }
        self.line("}");
    }

    /// Assigns to a variable, and records the value in a row of its own.
    fn traced(&mut self, template: &str, ty: Type, depth: u32) {
        let text = self.fill(&format!("v_@ = {template};"), ty, depth);
        self.line(&text);
        if self.has_rows_left() {
            self.line(&format!(
                "TRACE({ty}, {}, v_{ty});",
                FIRST_TRACE + self.kernel.traces.len()
            ));
            self.kernel.traces.push(text);
        }
    }

    /// Any atomic, on a cell that no other thread touches.
    fn private_atomic(&mut self) {
        let cell = self.pick(&["CELL(@, 2)", "(@ *)&lds->cells[tid]"]);
        let order = self.pick(&[RELAXED, "__ATOMIC_SEQ_CST"]);
        let operations = [
            "add", "sub", "and", "or", "xor", "nand", "min", "max", "swap", "swap_if",
        ];
        let template = match self.pick(&operations) {
            "swap" => format!("__atomic_exchange_n({cell}, $T, {order})"),
            "swap_if" => format!("swap_if_@({cell}, $C ? *{cell} : $T, $T)"),
            operation => {
                format!("__atomic_fetch_{operation}({cell}, $O, {order})")
            }
        };
        let ty = Type::any_integer(&mut self.rng);
        self.traced(&template, ty, 1);
    }

    /// An atomic on a cell that all threads share, and that always gets the same operation.
    fn shared_atomic(&mut self) {
        #[rustfmt::skip]
        const CELLS: [(&str, usize); 12] = [
            ("add", 4), ("add", 7), ("sub", 5), ("xor", 7), ("or", 5), ("and", 5), ("min", 4),
            ("max", 5), ("min", 7), ("max", 6), ("add", 3), ("xor", 1),
        ];
        let index = self.rng.usize(..CELLS.len());
        let (operation, ty) = CELLS[index];
        let sums = self.pick(&["out[0]", "lds->sums"]);
        let template = format!("__atomic_fetch_{operation}((@ *)&{sums}[{index}], $O, {RELAXED});");
        self.emit(&template, TYPES[ty], 1);
    }
}
