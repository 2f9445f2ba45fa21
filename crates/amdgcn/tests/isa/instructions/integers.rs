//! Vector integer operations, lane masks and dual issue.

use super::{Case, after_gfx9, before_gfx11, case, check, gfx9, int, single};

const BYTES: [u64; 2] = [0x8877_6655, 0x4433_a211];

#[test]
#[rustfmt::skip]
fn arithmetic() {
    let [a, b] = BYTES;
    check([
        case("v_subrev_u32 v0, v2, v4", &[3, 10], 7),
        case("v_mul_i32_i24 v0, v2, v4", &[0x12ff_fffe, 0x3400_0003], int(-6)),
        case("v_mul_hi_i32_i24 v0, v2, v4", &[0x80_0000, 0x7f_ffff], int(-0x4000)),
        case("v_mul_hi_u32_u24 v0, v2, v4", &[0xffff_ffff, 0xff_ffff], 0xffff),
        case("v_mad_i32_i24 v0, v2, v4, v6", &[0xff_ffff, 5, 2], int(-3)),
        case("v_mad_u32_u16 v0, v2, v4, v6", &[0x1_ffff, 0x5_0002, 3], 0x2_0001),
        case("v_mad_i32_i16 v0, v2, v4, v6 op_sel:[1,0,0,0]", &[0xfffe_0001, 7, 1], int(-13)),
        case("v_mad_u16 v0, v2, v4, v6", &[0x100, 0x101, 5], 0x105),
        case("v_mad_i64_i32 v[0:1], MASK, v2, v4, v[6:7]", &[int(-2), 3, 1], -5i64 as u64),
        case("v_mad_u64_u32 v[8:9], MASK, v2, v4, v[6:7]; v_cndmask_b32 v0, 0, 1, MASK", &[2, 3, u64::MAX], 1),
        case("v_subrev_co_u32 v0, VCC, v2, v4; v_cndmask_b32 v1, 0, 1, VCC", &[2, 1], 0x1_ffff_ffff),
        case("v_lshl_add_u64 v[0:1], v[2:3], 4, v[4:5]", &[0x1_f000_0001, 1], 0x1f_0000_0011),
        case("v_med3_i32 v0, v2, v4, v6", &[int(-5), 9, 2], 2),
        case("v_med3_u32 v0, v2, v4, v6", &[int(-5), 9, 2], 9),
        case("v_med3_i16 v0, v2, v4, v6", &[0xfffb, 0xfff0, 2], 0xfffb),
        case("v_min3_u16 v0, v2, v4, v6", &[0xfffb, 0x1_0009, 10], 9),
        case("v_minmax_i32 v0, v2, v4, v6", &[int(-5), 9, 2], 2),
        case("v_maxmin_u32 v0, v2, v4, v6", &[5, 9, 7], 7),
        case("v_sad_u8 v0, v2, v4, v6", &[0x0110_ff00, 0x0201_0000, 1], 1 + 15 + 255 + 1),
        case("v_sad_hi_u8 v0, v2, v4, v6", &[0x0105, 0x0201, 1], 0x5_0001),
        case("v_msad_u8 v0, v2, v4, v6", &[0x0110_ff00, 0x0201_0000, 1], 1 + 15 + 1),
        case("v_sad_u16 v0, v2, v4, v6", &[0x0001_ffff, 0x0003_0000, 1], 0x1_0002),
        case("v_sad_u32 v0, v2, v4, v6", &[3, 10, 1], 8),
        case("v_lerp_u8 v0, v2, v4, v6", &[0xff01_0100, 0xff02_0200, 0x0001_0000], 0xff02_0100),
        case("v_dot4_i32_i8 v0, v2, v4, v6", &[0xff02_0304, 0x0201_01ff, 10], 9).only(before_gfx11),
        case("v_dot4_u32_u8 v0, v2, v4, v6", &[0xff02_0304, 0x0201_0100, 10], 525),
        case("v_dot4_i32_iu8 v0, v2, v4, v6 neg_lo:[1,0,0]", &[0xff, 0xff, 0], int(-255)),
        case("v_dot8_i32_i4 v0, v2, v4, v6", &[0xf000_0027, 0x3000_0012, 1], 14).only(before_gfx11),
        case("v_dot2_i32_i16 v0, v2, v4, v6", &[0xffff_0002, 0x0005_0003, 1], 2),
        case("v_dot2_u32_u16 v0, v2, v4, v6 clamp", &[0xffff_ffff, 0xffff_ffff, 0], 0xffff_ffff),
        Case::updating("v_dot4c_i32_i8 v0, v2, v4", 100, &[0xff02, 0x0304], 105),
        case("v_perm_b32 v0, v2, v4, v6", &[a, b, 0x0007_0401], 0x1188_55a2),
        case("v_perm_b32 v0, v2, v4, v6", &[a, b, 0x0b0a_0908], 0xff00_00ff),
        case("v_perm_b32 v0, v2, v4, v6", &[a, b, 0x0c0d_ff0c], 0x00ff_ff00),
        case("v_alignbyte_b32 v0, v2, v4, 1", &BYTES, 0x5544_33a2),
        case("v_alignbit_b32 v0, v2, v4, 36", &BYTES, 0x5443_3a21),
        case("v_bfe_i32 v0, v2, 8, 8", &[b], int(-0x5e)),
        case("v_bfe_i32 v0, v2, 28, 8", &[a], int(-8)),
        case("v_bfe_u32 v0, v2, 4, 32", &[a], 0),
        case("v_bfm_b32 v0, 35, 4", &[], 0x70),
        case("v_bcnt_u32_b32 v0, v2, 5", &[0xf1], 10),
        case("v_ffbh_i32 v0, v2", &[int(-16)], 28),
        case("v_ffbh_i32 v0, v2", &[int(-1)], int(-1)),
        case("v_ffbh_u32 v0, v2", &[0], int(-1)),
        case("v_ffbl_b32 v0, v2", &[0], int(-1)),
        case("v_xad_u32 v0, v2, v4, v6", &[6, 3, 1], 6),
        case("v_add_lshl_u32 v0, v2, v4, 33", &[6, 3], 18),
        case("v_xor3_b32 v0, v2, v4, v6", &[6, 3, 8], 13),
        case("v_lshlrev_b16 v0, 17, v2", &[0x1_8001], 2),
        case("v_ashrrev_i16 v0, 4, v2", &[0x8000], 0xf800),
        case("v_ashrrev_i64 v[0:1], 63, v[2:3]", &[1 << 63], u64::MAX),
        case("v_cvt_pk_u16_u32 v0, v2, v4", &[0x1_0000, 5], 0x0005_ffff),
        case("v_cvt_pk_i16_i32 v0, v2, v4", &[int(-40_000), int(-2)], 0xfffe_8000),
        case("v_sat_pk_u8_i16 v0, v2", &[0xfffe_0123], 0x00ff),
        case("v_cvt_i32_i16 v0, v2", &[0x1234_fffe], int(-2)),
        Case::new("v_swap_b32 v0, v2", |_| vec![1, 2], |_| vec![2, 1]),
        case("v_accvgpr_write_b32 a3, v2; s_nop 2; v_accvgpr_read_b32 v0, a3", &[9], 9),
        case("v_accvgpr_write_b32 a3, v2; v_accvgpr_mov_b32 a5, a3; v_accvgpr_read_b32 v0, a5", &[9], 9),
        case("v_add_u32 v0, v2, v4 clamp", &[0xffff_fff0, 0x20], 0xffff_ffff),
        case("v_sub_u32 v0, v2, v4 clamp", &[1, 2], 0),
        case("v_add_i32 v0, v2, v4 clamp", &[0x7fff_fff0, 0x20], 0x7fff_ffff),
        case("v_sub_nc_i32 v0, v2, v4 clamp", &[0x8000_0001, 2], 0x8000_0000),
        case("v_add_co_u32 v0, MASK, v2, v4 clamp", &[0xffff_fff0, 0x20], 0xffff_ffff),
        case("v_add_u16 v0, v2, v4 clamp", &[0xfff0, 0x20], 0xffff),
        case("v_mad_i16 v0, v2, v4, v6 clamp", &[0x100, 0xff00, 0], 0x8000),
        case("v_mad_u32_u24 v0, v2, v4, v6 clamp", &[0xff_ffff, 0xff_ffff, 0], 0xffff_ffff),
    ]);
}

#[test]
#[rustfmt::skip]
fn lane_masks() {
    let by_lane = |code, expected: fn(u64) -> u64| {
        Case::new(code, |lane| vec![0, lane.index], move |lane| vec![expected(lane.index)])
    };
    check([
        by_lane("v_cmpx_gt_u32_e32 vcc, 5, v2; v_mov_b32 v0, 1", |lane| (lane < 5).into()),
        by_lane("v_cmpx_gt_u32_e32 5, v2; v_mov_b32 v0, 1", |lane| (lane < 5).into()),
        by_lane("v_cmpx_gt_u32_e64 v2, 20; v_cmpx_ne_u32_e64 v2, 22; v_mov_b32 v0, 1", |lane| (lane > 20 && lane != 22).into()),
        // gfx9 writes the mask to a destination as well; later targets leave VCC alone.
        by_lane("v_cmpx_gt_u32_e64 MASK, 2, v2; s_mov_bW EXEC, -1; v_mov_b32 v0, s20", |_| 3).only(gfx9),
        by_lane("s_mov_bW VCC, 9; v_cmpx_gt_u32_e32 64, v2; v_mov_b32 v0, vcc_lo", |_| 9).only(after_gfx9),
        // Inactive lanes give zeros.
        by_lane("s_mov_bW EXEC, 6; v_cmp_eq_u32 VCC, v2, v2; s_mov_bW EXEC, -1; v_mov_b32 v0, vcc_lo", |_| 6),
        by_lane("s_mov_bW EXEC, 6; v_add_co_u32 v4, VCC, -1, v2; s_mov_bW EXEC, -1; v_mov_b32 v0, vcc_lo", |_| 6),
        by_lane("v_mbcnt_lo_u32_b32 v0, -1, 0; v_mbcnt_hi_u32_b32 v0, -1, v0", |lane| lane),
        by_lane("v_mbcnt_lo_u32_b32 v0, 5, 7", |lane| 7 + u64::from(lane > 0) + u64::from(lane > 2)),
    ]);
}

/// Both halves read before either writes.
#[test]
#[rustfmt::skip]
fn dual_issue() {
    let pair = |low: u64, high: u64| high << 32 | low;
    let (one, two, three) = (single(1.0), single(2.0), single(3.0));
    check([
        Case::updating("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0", pair(1, 2), &[], pair(2, 1)),
        Case::updating("v_dual_mov_b32 v0, 9 :: v_dual_add_nc_u32 v1, v0, v1", pair(1, 2), &[], pair(9, 3)),
        Case::updating("v_dual_fmac_f32 v0, v2, v4 :: v_dual_lshlrev_b32 v1, 4, v1", pair(one, 1), &[two, three], pair(single(7.0), 16)),
        case("v_dual_fmaak_f32 v0, v2, v4, 8.0 :: v_dual_fmamk_f32 v1, v3, 8.0, v5", &[pair(two, two), pair(three, one)], pair(single(14.0), single(17.0))),
        case("v_dual_subrev_f32 v1, v2, v4 :: v_dual_and_b32 v0, 6, v5", &[one, pair(three, 3)], pair(2, two)),
        case("s_mov_b32 vcc_lo, -1; v_dual_cndmask_b32 v0, v2, v4 :: v_dual_max_f32 v1, v3, v5", &[pair(1, two), pair(5, one)], pair(5, two)),
    ]);
}
