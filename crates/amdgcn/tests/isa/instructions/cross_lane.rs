//! DPP, and the other ways from one lane to another.

use super::{Case, Lane, after_gfx9, before_gfx12, check, gfx9};

const OLD: u64 = 7777;
const ODD_LANES: &str = "v_and_b32 v6, 1, v4; v_cmp_eq_u32 VCC, 1, v6; s_mov_bW EXEC, VCC";

/// `v0` starts as `OLD`, `v2` as 100 plus the lane's index, and `v4` as that index.
fn moving(code: &str, expected: impl Fn(u64, u64) -> u64 + 'static) -> Case {
    let input = |lane: Lane| vec![OLD, 100 + lane.index, lane.index];
    Case::new(code, input, move |lane| {
        vec![expected(lane.index, lane.count)]
    })
}

/// Each lane gets `v2` of the lane that `from` gives, or keeps its value.
fn reading(code: &str, from: impl Fn(u64) -> Option<u64> + 'static) -> Case {
    moving(code, move |lane, _| {
        from(lane).map_or(OLD, |from| 100 + from)
    })
}

fn dpp(control: &str, from: fn(u64) -> Option<u64>) -> Case {
    reading(&format!("v_mov_b32_dpp v0, v2 {control}"), from)
}

#[test]
#[rustfmt::skip]
fn data_parallel_primitives() {
    check([
        dpp("quad_perm:[3,0,0,2]", |lane| Some(lane / 4 * 4 + [3, 0, 0, 2][lane as usize % 4])),
        dpp("row_shl:3", |lane| (lane % 16 < 13).then_some(lane + 3)),
        dpp("row_shr:3", |lane| (lane % 16 >= 3).then(|| lane - 3)),
        dpp("row_ror:3", |lane| Some(lane / 16 * 16 + (lane + 13) % 16)),
        dpp("wave_shl:1", |lane| (lane < 63).then_some(lane + 1)),
        dpp("wave_shr:1", |lane| lane.checked_sub(1)),
        dpp("wave_rol:1", |lane| Some((lane + 1) % 64)),
        dpp("wave_ror:1", |lane| Some((lane + 63) % 64)),
        dpp("row_mirror", |lane| Some(lane / 16 * 16 + 15 - lane % 16)),
        dpp("row_half_mirror", |lane| Some(lane / 8 * 8 + 7 - lane % 8)),
        dpp("row_bcast:15 row_mask:0xa", |lane| (lane / 16 % 2 == 1).then(|| lane / 16 * 16 - 1)),
        dpp("row_bcast:31 row_mask:0xc", |lane| (lane >= 32).then_some(31)),
        dpp("row_share:5", |lane| Some(lane / 16 * 16 + 5)),
        dpp("row_newbcast:5", |lane| Some(lane / 16 * 16 + 5)),
        dpp("row_xmask:9", |lane| Some(lane ^ 9)),
        dpp("dpp8:[7,7,0,1,2,3,4,5]", |lane| Some(lane / 8 * 8 + [7, 7, 0, 1, 2, 3, 4, 5][lane as usize % 8])),
        dpp("quad_perm:[0,1,2,3] row_mask:0x2 bank_mask:0x9", |lane| matches!(lane, 16..20 | 28..32).then_some(lane)),
        moving("v_mov_b32_dpp v0, v2 row_shr:1 bound_ctrl:1", |lane, _| if lane % 16 == 0 { 0 } else { 99 + lane }),
        moving("v_sub_u32_dpp v0, v2, v4 row_mirror", |lane, _| 100 + (lane ^ 15) - lane),
        moving("v_add3_u32_e64_dpp v0, v2, v4, v4 row_xmask:1", |lane, _| 100 + (lane ^ 1) + 2 * lane),
        moving("v_mov_b32 v0, v2; v_add_u32_dpp v0, v0, v0 row_shr:1", |lane, _| if lane % 16 == 0 { 100 + lane } else { 199 + 2 * lane }),
        reading("v_mov_b64_dpp v[0:1], v[2:3] row_newbcast:2", |lane| Some(lane / 16 * 16 + 2)),
        // The source lanes are inactive.
        reading(&format!("{ODD_LANES}; v_mov_b32_dpp v0, v2 row_shr:1"), |_| None),
        reading(&format!("{ODD_LANES}; v_mov_b32_dpp v0, v2 row_shr:1 fi:1"), |lane| (lane % 2 == 1).then(|| lane - 1)),
        moving(&format!("{ODD_LANES}; v_mov_b32_dpp v0, v2 row_shr:1 bound_ctrl:1"), |lane, _| if lane % 2 == 1 { 0 } else { OLD }),
    ]);
}

#[test]
#[rustfmt::skip]
fn permutations() {
    const REVERSED: &str = "s_mov_b32 s20, 0x89abcdef; s_mov_b32 s21, 0x01234567";
    check([
        reading("v_lshlrev_b32 v4, 2, v4; ds_bpermute_b32 v0, v4, v2 offset:12", |lane| Some((lane + 3) % 64)).only(gfx9),
        reading("v_lshlrev_b32 v4, 2, v4; ds_bpermute_b32 v0, v4, v2 offset:12", |lane| Some(lane / 32 * 32 + (lane + 3) % 32)).only(|machine| after_gfx9(machine) && before_gfx12(machine)),
        moving("v_lshlrev_b32 v4, 2, v4; ds_bpermute_b32 v0, v4, v2 offset:12", |lane, count| 100 + (lane + 3) % count).only(|machine| !before_gfx12(machine)),
        reading("v_lshlrev_b32 v4, 2, v4; ds_permute_b32 v0, v4, v2 offset:12", |lane| Some((lane + 61) % 64)).only(gfx9),
        moving("v_mov_b32 v4, 8; ds_permute_b32 v0, v4, v2", |lane, _| if lane == 2 { 163 } else { 0 }).only(gfx9),
        moving(&format!("{ODD_LANES}; v_mov_b32 v4, 0; ds_bpermute_b32 v0, v4, v2"), |lane, _| if lane % 2 == 1 { 0 } else { OLD }),
        reading("ds_swizzle_b32 v0, v2 offset:swizzle(QUAD_PERM,1,1,3,0)", |lane| Some(lane / 4 * 4 + [1, 1, 3, 0][lane as usize % 4])),
        reading("ds_swizzle_b32 v0, v2 offset:swizzle(SWAP,16)", |lane| Some(lane ^ 16)),
        reading("ds_swizzle_b32 v0, v2 offset:swizzle(BROADCAST,8,3)", |lane| Some(lane / 8 * 8 + 3)),
        reading(&format!("{REVERSED}; v_permlane16_b32 v0, v2, s20, s21"), |lane| Some(lane ^ 15)),
        reading(&format!("{REVERSED}; v_permlanex16_b32 v0, v2, s20, s21"), |lane| Some(lane ^ 31)),
        reading(&format!("{REVERSED}; {ODD_LANES}; v_permlane16_b32 v0, v2, s20, s21"), |_| None),
        reading(&format!("{REVERSED}; {ODD_LANES}; v_permlane16_b32 v0, v2, s20, s21 op_sel:[1,0]"), |lane| (lane % 2 == 1).then_some(lane ^ 15)),
        moving("v_permlane64_b32 v0, v2", |lane, count| if count == 64 { 100 + (lane ^ 32) } else { OLD }),
    ]);
}

#[test]
#[rustfmt::skip]
fn single_lanes_and_indexed_registers() {
    check([
        reading("s_mov_bW EXEC, 24; v_readfirstlane_b32 s20, v2; s_mov_bW EXEC, -1; v_mov_b32 v0, s20", |_| Some(3)),
        reading("s_mov_bW EXEC, 0; v_readfirstlane_b32 s20, v2; s_mov_bW EXEC, -1; v_mov_b32 v0, s20", |_| Some(0)),
        moving("s_mov_bW EXEC, 0; v_readlane_b32 s20, v2, 37; s_mov_bW EXEC, -1; v_mov_b32 v0, s20", |_, count| 100 + 37 % count),
        moving("s_mov_bW EXEC, 0; s_mov_b32 m0, 9; v_writelane_b32 v0, 5, m0", |lane, _| if lane == 9 { 5 } else { OLD }),
        moving("s_mov_b32 m0, 2; v_movrels_b32 v0, v2", |lane, _| lane),
        moving("s_mov_b32 m0, 2; v_movreld_b32 v4, v2; v_mov_b32 v0, v6", |lane, _| 100 + lane),
        moving("s_mov_b32 m0, 2; v_movrelsd_b32 v4, v2; v_mov_b32 v0, v6", |lane, _| lane),
        moving("s_set_gpr_idx_on 2, gpr_idx(SRC0); v_mov_b32 v0, v2; s_set_gpr_idx_off", |lane, _| lane),
        moving("s_set_gpr_idx_on 2, gpr_idx(DST); v_mov_b32 v4, v2; s_set_gpr_idx_off; v_mov_b32 v0, v6", |lane, _| 100 + lane),
    ]);
}
