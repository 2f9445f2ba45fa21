//! Every atomic operation, in each address space that has it.

use super::{Case, Lane, check, double, single};

/// The new value from the old one and the operands, all sign-extended to 64 bits.
type Update = fn(u64, u64, u64) -> u64;

/// Names for vector memory, if it has the operation, and for LDS, with the letter of its type.
#[rustfmt::skip]
const INTEGER_ATOMICS: [(&str, &str, char, Update); 16] = [
    ("swap", "wrxchg", 'b', |_, x, _| x),
    ("add", "add", 'u', |old, x, _| old.wrapping_add(x)),
    ("sub", "sub", 'u', |old, x, _| old.wrapping_sub(x)),
    ("", "rsub", 'u', |old, x, _| x.wrapping_sub(old)),
    ("smin", "min", 'i', |old, x, _| (old as i64).min(x as i64) as u64),
    ("smax", "max", 'i', |old, x, _| (old as i64).max(x as i64) as u64),
    ("umin", "min", 'u', |old, x, _| old.min(x)),
    ("umax", "max", 'u', |old, x, _| old.max(x)),
    ("and", "and", 'b', |old, x, _| old & x),
    ("or", "or", 'b', |old, x, _| old | x),
    ("xor", "xor", 'b', |old, x, _| old ^ x),
    ("inc", "inc", 'u', |old, x, _| if old >= x { 0 } else { old + 1 }),
    ("dec", "dec", 'u', |old, x, _| if old == 0 || old > x { x } else { old - 1 }),
    ("", "mskor", 'b', |old, x, y| (old & !x) | y),
    ("", "cmpst", 'b', |old, x, y| if old == x { y } else { old }),
    ("", "cmpstore", 'b', |old, x, y| if old == y { x } else { old }),
];

fn operands(lane: Lane) -> [u64; 3] {
    let values = [0, 5, -3, -0x1234_5678, 6i64].map(|value| value as u64);
    [lane.index, lane.index / 5, lane.index / 3].map(|index| values[index as usize % 5])
}

/// `atomic` works on the lane's own memory, which starts as `v[2:3]`; it returns to `v[0:1]`.
/// Both what it returns and what it leaves are checked.
fn own_cell(atomic: &str, values: impl Fn(Lane) -> ([u64; 3], u64) + Copy + 'static) -> Case {
    let (write, read) = match atomic.contains("ds_") {
        true => ("ds_write_b64 v12, v[2:3]", "ds_read_b64 v[2:3], v12"),
        false => (
            "flat_store_dwordx2 v[10:11], v[2:3]",
            "flat_load_dwordx2 v[2:3], v[10:11]",
        ),
    };
    let code = format!("{write}; s_waitcnt 0; {atomic}; s_waitcnt 0; {read}");
    let input = move |lane| [&[0][..], &values(lane).0].concat();
    Case::new(&code, input, move |lane| {
        vec![values(lane).0[0], values(lane).1]
    })
}

fn integer(atomic: &str, bits: u32, update: Update) -> Case {
    let narrow = move |value: u64| value & (u64::MAX >> (64 - bits));
    own_cell(atomic, move |lane| {
        let [old, x, y] = operands(lane);
        ([old, x, y].map(narrow), narrow(update(old, x, y)))
    })
}

/// The spellings of the bit that makes an atomic return.
fn returning(atomic: &str) -> [String; 3] {
    ["glc", "sc0", "th:TH_ATOMIC_RETURN"].map(|flag| format!("{atomic} {flag}"))
}

#[test]
#[rustfmt::skip]
fn integers() {
    let mut cases = Vec::new();
    for (bits, suffix, [dst, x, y], swap) in [
        (32, "", ["v0", "v4", "v6"], "v_mov_b32 v5, v6; flat_atomic_cmpswap v0, v[10:11], v[4:5]"),
        (64, "_x2", ["v[0:1]", "v[4:5]", "v[6:7]"], "flat_atomic_cmpswap_x2 v[0:1], v[10:11], v[4:7]"),
    ] {
        for (name, lds_name, letter, update) in INTEGER_ATOMICS {
            let has_y = lds_name.starts_with("cmp") || lds_name == "mskor";
            let data = if has_y { &format!("{x}, {y}") } else { x };
            let mut atomics = vec![format!("ds_{lds_name}_rtn_{letter}{bits} {dst}, v12, {data}")];
            if !name.is_empty() {
                atomics.extend(returning(&format!("global_atomic_{name}{suffix} {dst}, v12, {x}, s[6:7]")));
                atomics.push(format!("flat_atomic_{name}{suffix} {dst}, v[10:11], {x} glc"));
            }
            cases.extend(atomics.iter().map(|atomic| integer(atomic, bits, update)));
        }
        cases.extend(returning(swap).map(|atomic| integer(&atomic, bits, |old, x, y| if old == y { x } else { old })));
    }
    cases.extend([
        integer("global_atomic_csub v0, v12, v4, s[6:7] glc", 32, |old, x, _| old.saturating_sub(x)),
        integer("ds_wrap_rtn_b32 v0, v12, v4, v6", 32, |old, x, y| if old >= x { old - x } else { old.wrapping_add(y) }),
    ]);
    check(cases);
}

#[test]
#[rustfmt::skip]
fn floats() {
    let fixed = |atomic, values, new| own_cell(atomic, move |_| (values, new));
    let singles = [single(-1.5), single(-4.0), single(-1.5)];
    let doubles = [double(-1.5), double(-4.0), double(-1.5)];
    check([
        fixed("ds_add_rtn_f32 v0, v12, v4", singles, single(-5.5)),
        fixed("ds_min_rtn_f32 v0, v12, v4", singles, single(-4.0)),
        fixed("ds_max_rtn_f64 v[0:1], v12, v[4:5]", doubles, double(-1.5)),
        fixed("ds_add_rtn_f64 v[0:1], v12, v[4:5]", doubles, double(-5.5)),
        fixed("ds_cmpst_rtn_f32 v0, v12, v4, v6", [single(-0.0), 0, single(2.0)], single(2.0)),
        fixed("ds_pk_add_rtn_f16 v0, v12, v4", [0x3c00_4000, 0x3c00_3c00, 0], 0x4000_4200),
        fixed("ds_pk_add_rtn_bf16 v0, v12, v4", [0x3f80_4000, 0x3f80_3f80, 0], 0x4000_4040),
        fixed("global_atomic_add_f32 v0, v12, v4, s[6:7] glc", singles, single(-5.5)),
        fixed("flat_atomic_add_f32 v0, v[10:11], v4 sc0", singles, single(-5.5)),
        fixed("v_mov_b32 v0, v2; global_atomic_add_f32 v12, v4, s[6:7]", singles, single(-5.5)),
        fixed("global_atomic_add_f64 v[0:1], v12, v[4:5], s[6:7] glc", doubles, double(-5.5)),
        fixed("flat_atomic_min_f64 v[0:1], v[10:11], v[4:5] glc", doubles, double(-4.0)),
        fixed("global_atomic_fmax v0, v12, v4, s[6:7] glc", singles, single(-1.5)),
        fixed("global_atomic_fmin_x2 v[0:1], v12, v[4:5], s[6:7] glc", doubles, double(-4.0)),
        fixed("global_atomic_fcmpswap_x2 v[0:1], v12, v[4:7], s[6:7] glc", doubles, double(-4.0)),
        fixed("global_atomic_pk_add_f16 v0, v12, v4, s[6:7] glc", [0x3c00_4000, 0x3c00_3c00, 0], 0x4000_4200),
    ]);
}

#[test]
#[rustfmt::skip]
fn all_lanes_on_one_cell() {
    let total = |code| Case::new(code, |lane| vec![0, lane.index], |lane| vec![(0..lane.count).sum()]);
    check([
        total("global_atomic_add v1, v2, s[6:7]; s_waitcnt 0; global_load_dword v0, v1, s[6:7]"),
        total("ds_write_b32 v1, v1; ds_add_u32 v1, v2; ds_read_b32 v0, v1"),
        // Exactly one lane finds the zero that it compares with.
        Case::new(
            "ds_write_b32 v1, v1; ds_cmpst_rtn_b32 v0, v1, v1, v2; s_waitcnt 0; \
             v_cmp_eq_u32 VCC, 0, v0; s_bcnt1_i32_bW s20, VCC; v_mov_b32 v0, s20",
            |lane| vec![0, 1 + lane.index],
            |_| vec![1],
        ),
    ]);
}
