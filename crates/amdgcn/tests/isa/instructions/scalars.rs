//! Scalar operations, with the SCC that each leaves.

use super::{Case, check, int};

/// Tries `code` with SCC clear and set. `scc` is `None` if the code should leave it alone.
pub fn scalar(code: &str, sources: [u64; 2], expected: u64, scc: Option<bool>) -> [Case; 2] {
    [false, true].map(|before| with_scc(code, sources, before, expected, scc.unwrap_or(before)))
}

/// Runs `code` with `a` in `s[22:23]` and `b` in `s[24:25]`. The result's `s[20:21]` starts as 0.
fn with_scc(code: &str, [a, b]: [u64; 2], before: bool, expected: u64, after: bool) -> Case {
    let code = format!(
        "v_readfirstlane_b32 s22, v2; v_readfirstlane_b32 s23, v3; v_readfirstlane_b32 s24, v4; \
         v_readfirstlane_b32 s25, v5; s_mov_b64 s[20:21], 0; s_cmp_eq_u32 1, {}; {code}; \
         s_cselect_b32 s22, 1, 0; s_mov_bW EXEC, -1; v_mov_b32 v0, s20; v_mov_b32 v1, s21; \
         v_mov_b32 v2, s22; v_mov_b32 v3, 0",
        u8::from(before)
    );
    Case::new(
        &code,
        move |_| vec![0, a, b],
        move |_| vec![expected, after.into()],
    )
}

#[test]
#[rustfmt::skip]
fn results_and_condition_codes() {
    let (set, clear, kept) = (Some(true), Some(false), None);
    let cases = [
        scalar("s_add_u32 s20, s22, s24", [0xffff_ffff, 2], 1, set),
        scalar("s_add_i32 s20, s22, s24", [0xffff_ffff, 2], 1, clear),
        scalar("s_add_i32 s20, s22, s24", [0x7fff_ffff, 1], 0x8000_0000, set),
        scalar("s_sub_u32 s20, s22, s24", [1, 2], int(-1), set),
        scalar("s_sub_i32 s20, s22, s24", [0x8000_0000, 1], 0x7fff_ffff, set),
        scalar("s_min_i32 s20, s22, s24", [int(-1), 2], int(-1), set),
        scalar("s_max_u32 s20, s22, s24", [1, 2], 2, clear),
        scalar("s_absdiff_i32 s20, s22, s24", [int(-3), 4], 7, set),
        scalar("s_abs_i32 s20, s22", [0x8000_0000, 0], 0x8000_0000, set),
        scalar("s_mul_hi_i32 s20, s22, s24", [int(-1), 2], int(-1), kept),
        scalar("s_lshl2_add_u32 s20, s22, s24", [0x4000_0001, 1], 5, set),
        scalar("s_lshl_b64 s[20:21], s[22:23], s24", [3, 127], 1 << 63, set),
        scalar("s_ashr_i32 s20, s22, s24", [1, 33], 0, clear),
        scalar("s_nand_b64 s[20:21], s[22:23], s[24:25]", [u64::MAX, u64::MAX], 0, clear),
        scalar("s_orn2_b32 s20, s22, s24", [1, 0xffff_fff0], 15, set),
        scalar("s_bfm_b64 s[20:21], s22, s24", [4, 30], 0x3_c000_0000, kept),
        scalar("s_bfe_i32 s20, s22, s24", [0xf00, 0x4_0008], int(-1), set),
        scalar("s_bfe_u32 s20, s22, s24", [0x8000_0000, 0x20_0000], 0x8000_0000, set),
        scalar("s_bfe_i64 s[20:21], s[22:23], s24", [0x8000_0000, 0x20_0000], 0xffff_ffff_8000_0000, set),
        scalar("s_bfe_u64 s[20:21], s[22:23], s24", [u64::MAX, 4], 0, clear),
        scalar("s_pack_lh_b32_b16 s20, s22, s24", [0x1111_2222, 0x3333_4444], 0x3333_2222, kept),
        scalar("s_pack_hl_b32_b16 s20, s22, s24", [0x1111_2222, 0x3333_4444], 0x4444_1111, kept),
        scalar("s_brev_b64 s[20:21], s[22:23]", [3, 0], 3 << 62, kept),
        scalar("s_bcnt0_i32_b64 s20, s[22:23]", [7, 0], 61, set),
        scalar("s_ff0_i32_b32 s20, s22", [7, 0], 3, kept),
        scalar("s_ff1_i32_b64 s20, s[22:23]", [0, 0], int(-1), kept),
        scalar("s_flbit_i32_b64 s20, s[22:23]", [1 << 33, 0], 30, kept),
        scalar("s_flbit_i32_i64 s20, s[22:23]", [-4i64 as u64, 0], 62, kept),
        scalar("s_sext_i32_i8 s20, s22", [0x1280, 0], int(-128), kept),
        scalar("s_bitset1_b64 s[20:21], s22", [97, 0], 1 << 33, kept),
        scalar("s_wqm_b32 s20, s22", [0x0120, 0], 0x0ff0, set),
        scalar("s_quadmask_b64 s[20:21], s[22:23]", [1 << 63 | 0x20, 0], 0x8002, set),
        scalar("s_bitreplicate_b64_b32 s[20:21], s22", [0x8000_0002, 0], 0xc000_0000_0000_000c, kept),
        scalar("s_bitcmp1_b64 s[22:23], s24", [1 << 40, 40], 0, set),
        scalar("s_cmpk_lt_i32 s22, 0xffff", [int(-2), 0], 0, set),
        scalar("s_cmpk_gt_u32 s22, 0xffff", [0x1_0000, 0], 0, set),
        scalar("s_movk_i32 s20, 0x8000; s_mulk_i32 s20, 0xfffe", [0, 0], 0x1_0000, kept),
        scalar("s_mov_b64 s[20:21], 0x80000000", [0, 0], 0x8000_0000, kept),
        scalar("s_mov_b64 s[20:21], -2", [0, 0], u64::MAX - 1, kept),
        scalar("s_mov_b64 s[20:21], 1.0", [0, 0], 1f64.to_bits(), kept),
        scalar("s_mov_b32 m0, 2; s_nop 0; s_movrels_b32 s20, s22", [1, 2], 2, kept),
        scalar("s_mov_b32 m0, 2; s_nop 0; s_movreld_b64 s[18:19], s[22:23]", [1 << 40, 0], 1 << 40, kept),
        scalar("s_mov_bW EXEC, 12; s_andn2_saveexec_bW MASK, 10; s_mov_b32 s21, exec_lo", [0, 0], 2 << 32 | 12, set),
        scalar("s_mov_bW EXEC, 12; s_andn1_saveexec_bW MASK, 15; s_mov_b32 s21, exec_lo", [0, 0], 12, clear),
        scalar("s_mov_bW EXEC, 12; s_andn1_wrexec_bW MASK, 4; s_mov_b32 s21, exec_lo", [0, 0], 8 << 32 | 8, set),
        scalar("s_call_b64 s[26:27], 1; s_branch 2; s_mov_b32 s20, 5; s_setpc_b64 s[26:27]", [0, 0], 5, kept),
        [
            with_scc("s_addc_u32 s20, s22, s24", [0xffff_ffff, 0], true, 0, true),
            with_scc("s_subb_u32 s20, s22, s24", [5, 5], true, int(-1), true),
        ],
        [
            with_scc("s_cmov_b32 s20, s22", [5, 0], false, 0, false),
            with_scc("s_cmovk_i32 s20, 0xffff", [0, 0], true, int(-1), true),
        ],
    ];
    check(cases.into_iter().flatten());
}
