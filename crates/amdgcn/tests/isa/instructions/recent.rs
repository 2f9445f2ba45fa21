//! What gfx950, gfx11.5 and gfx12 added.

use super::scalars::scalar;
use super::{Case, Lane, case, check, double, int, single};

const QUIET_NAN: u64 = 0x7fc0_0000;
const SIGNALLING_NAN: u64 = 0x7f80_0001;
const NEGATIVE_ZERO: u64 = 0x8000_0000;

#[test]
#[rustfmt::skip]
fn scalar_floats_and_quadwords() {
    let (set, clear, kept) = (Some(true), Some(false), None);
    let (two, three) = (single(2.0), single(3.0));
    let cases = [
        scalar("s_add_nc_u64 s[20:21], s[22:23], s[24:25]", [u64::MAX, 1 << 32 | 2], 1 << 32 | 1, kept),
        scalar("s_sub_nc_u64 s[20:21], s[22:23], s[24:25]", [1, 2], u64::MAX, kept),
        scalar("s_mul_u64 s[20:21], s[22:23], s[24:25]", [3 << 32 | 5, 1 << 31], 0x8000_0002_8000_0000, kept),
        scalar("s_mov_bW EXEC, 0; s_sub_f32 s20, s22, s24", [two, three], single(-1.0), kept),
        scalar("s_mov_b32 s20, 1.0; s_fmac_f32 s20, s22, s24", [two, three], single(7.0), kept),
        scalar("s_fmamk_f32 s20, s22, 0x41200000, s24", [two, three], single(23.0), kept),
        scalar("s_fmaak_f32 s20, s22, s24, 0x41200000", [two, three], single(16.0), kept),
        scalar("s_mov_bW EXEC, 0; s_min_f32 s20, s22, s24", [two, QUIET_NAN], two, kept),
        scalar("s_maximum_f32 s20, s22, s24", [two, QUIET_NAN], QUIET_NAN, kept),
        scalar("s_floor_f32 s20, s22", [single(-1.5), 0], single(-2.0), kept),
        scalar("s_cvt_i32_f32 s20, s22", [single(-3e9), 0], 0x8000_0000, kept),
        scalar("s_cvt_f32_u32 s20, s22", [int(-1), 0], 0x4f80_0000, kept),
        scalar("s_cvt_hi_f32_f16 s20, s22", [0x4200_3c00, 0], three, kept),
        scalar("s_mov_b32 s20, -1; s_mul_f16 s20, s22, 0.5", [0x1234_4200, 0], 0x3e00, kept),
        scalar("s_cmp_lt_f32 s22, s24", [two, three], 0, set),
        scalar("s_cmp_ge_f32 s22, s24", [two, QUIET_NAN], 0, clear),
        scalar("s_cmp_nlt_f16 s22, s24", [0x7e00, 0], 0, set),
        scalar("s_mov_bW EXEC, 0; v_s_rcp_f32 s20, -|s22|", [two, 0], single(-0.5), kept),
        scalar("v_s_exp_f32 s20, s22 clamp", [three, 0], single(1.0), kept),
        scalar("s_mov_b32 s20, -1; v_s_sqrt_f16 s20, s22", [0x4400, 0], 0x4000, kept),
    ];
    check(cases.into_iter().flatten());
}

#[test]
#[rustfmt::skip]
fn minima_that_take_both_kinds_of_nan_alike() {
    let one = single(1.0);
    check([
        case("v_min_num_f32 v0, v2, v4", &[SIGNALLING_NAN, one], one),
        case("v_max_num_f32 v0, v2, v4", &[NEGATIVE_ZERO, 0], 0),
        case("v_max_num_f32 v0, v2, v2", &[SIGNALLING_NAN], QUIET_NAN | 1),
        case("v_med3_num_f32 v0, v2, v4, v6", &[single(2.0), SIGNALLING_NAN, one], one),
        case("v_minimum_f32 v0, v2, v4", &[one, SIGNALLING_NAN], QUIET_NAN | 1),
        case("v_minimum_f64 v[0:1], v[2:3], v[4:5]", &[double(0.0), double(-0.0)], double(-0.0)),
        case("v_maximum3_f32 v0, v2, v4, v6", &[one, single(2.0), QUIET_NAN], QUIET_NAN),
        case("v_minimummaximum_f32 v0, v2, v4, v6", &[single(5.0), single(3.0), one], single(3.0)),
        case("v_pk_maximum_f16 v0, v2, v4", &[0x7e00_3c00, 0x3c00_4000], 0x7e00_4000),
    ]);
}

#[test]
#[rustfmt::skip]
fn bits_bytes_and_bfloats() {
    // With these sources, each bit of the low byte picks its own entry of the table.
    let table = |table: u64| case(&format!("v_bitop3_b32 v0, v2, v4, v6 bitop3:{table}"), &[0xf0, 0xcc, 0xaa], table | ((table & 1) * 0xffff_ff00));
    check([0x6c, 0xca, 0x97, 0x80].map(table).into_iter().chain([
        Case::updating("v_bitop3_b16 v0, v2, v4, v6 bitop3:0x96 op_sel:[1,0,0,1]", 0x1234, &[0x0100_0000, 0x20, 3], 0x0123_1234),
        case("v_ashr_pk_i8_i32 v0, v2, v4, 2", &[int(-1000), 21], 0x0580),
        case("v_ashr_pk_u8_i32 v0, v2, v4, 2", &[int(-1000), 2000], 0xff00),
        case("v_prng_b32 v0, v2", &[0x8000_0001], 199),
        case("v_cvt_f32_bf16 v0, v2", &[0x1234_c040], single(-3.0)),
        case("v_cvt_pk_bf16_f32 v0, v2, v4", &[0x3f80_8000, 0x3f81_8000], 0x3f82_3f80),
        case("v_cvt_pk_f16_f32 v0, v2, v4", &[single(1.9999), single(-1e9)], 0xfc00_4000),
        case("v_dot2_f32_bf16 v0, v2, v4, 1.0", &[0x4000_4040, 0xc080_3f00], single(-5.5)),
        case("v_dot2_bf16_bf16 v0, v2, v4, 1.0", &[0x4000_4040, 0xc080_3f00], 0xc0b0),
    ]));
}

#[test]
fn lanes_change_places() {
    let numbered = |lane: Lane| vec![lane.index, 100 + lane.index, 15 - lane.index % 16];
    let swap = |length: u64| {
        Case::new(
            &format!("v_permlane{length}_swap_b32 v0, v2"),
            numbered,
            move |Lane { index, .. }| match index & length {
                0 => vec![index, index + length],
                _ => vec![100 + index - length, 100 + index],
            },
        )
    };
    check([
        swap(16),
        swap(32),
        Case::new("v_permlane16_var_b32 v0, v2, v4", numbered, |lane| {
            vec![100 + (lane.index ^ 15)]
        }),
        Case::new("v_permlanex16_var_b32 v0, v2, v4", numbered, |lane| {
            vec![100 + (lane.index ^ 31)]
        }),
    ]);
}

#[test]
#[rustfmt::skip]
fn narrow_scalar_loads_and_new_atomics() {
    const BYTES: u64 = 0x0807_0605_84f3_82f1;
    let written = |code: &str, expected| {
        let descriptor = "s_mov_b64 s[24:25], s[6:7]; s_movk_i32 s26, 4096; s_mov_b32 s27, 0x31027000; s_mov_b32 s28, 1";
        let writes = "global_store_b64 v[10:11], v[2:3], off; ds_store_b32 v12, v4; s_waitcnt 0";
        case(&format!("{descriptor}; {writes}; {code}"), &[BYTES, 10], expected)
    };
    let loaded = |load: &str, expected| written(&format!("{load}; s_waitcnt 0; v_mov_b32 v0, s20"), expected);
    check([
        loaded("s_load_u8 s20, s[6:7], 1", 0x82),
        loaded("s_load_i8 s20, s[6:7], s28 offset:2", 0xffff_ff84),
        loaded("s_load_i16 s20, s[6:7], 2", 0xffff_84f3),
        loaded("s_buffer_load_u16 s20, s[24:27], 6", 0x0807),
        loaded("s_load_b96 s[20:22], s[6:7], 28; s_waitcnt 0; s_mov_b32 s20, s22", BYTES >> 32),
        written("buffer_load_u16 v0, v12, s[24:27], s28 offen offset:1", 0x84f3),
        written("ds_cond_sub_u32 v12, v2; ds_cond_sub_rtn_u32 v0, v12, v4", 10),
        written("ds_sub_clamp_u32 v12, v2; ds_load_b32 v0, v12", 0),
        written("global_atomic_cond_sub_u32 v0, v[10:11], v4, off th:TH_ATOMIC_RETURN; global_load_b32 v0, v[10:11], off", 0x84f3_82e7),
    ]);
}

#[test]
#[rustfmt::skip]
fn matrix_modifiers() {
    // Every element of A is 2 or -3 by its parity, and every element of B is 1.
    let fill = |first: u32, value: &str| (first..first + 8).map(|reg| format!("v_mov_b32 v{reg}, {value}; ")).collect::<String>();
    let factors = fill(16, "0xc2004000") + &fill(24, "0x3c003c00") + &fill(32, "-4.0");
    let wmma = |operands: &str, modifiers: &str, expected: f32| {
        let code = format!("{factors} v_wmma_f32_16x16x16_f16 v[40:47], {operands} {modifiers}; v_mov_b32 v0, v47");
        case(&code, &[], single(expected))
    };
    let mut cases = vec![case(&format!("{factors} v_mfma_f32_16x16x16f16 a[0:3], v[16:17], v[24:25], 2.0; s_nop 15; v_accvgpr_read_b32 v0, a3"), &[], single(-6.0))];
    for factors in ["v[16:23], v[24:31]", "v[16:19], v[24:27]"] {
        cases.extend([
            wmma(&format!("{factors}, 1.0"), "", -7.0),
            wmma(&format!("{factors}, v[32:39]"), "neg_lo:[1,0,0] neg_hi:[0,0,1]", -36.0),
            wmma(&format!("{factors}, v[32:39]"), "neg_lo:[0,0,1] neg_hi:[0,1,0]", 44.0),
        ]);
    }
    // Sixteen or 32 products of 4-bit integers: 15 or -1 times 2, and a sum that saturates or wraps.
    let nibbles = fill(16, "-1") + &fill(24, "0x22222222") + &fill(32, "0x7fffffff");
    for (instruction, operands, expected) in [
        ("16x16x16_iu4 v[40:47], v[16:17], v[24:25]", "1 neg_lo:[1,0,0]", int(-31)),
        ("16x16x16_iu4 v[40:47], v16, v24", "1", 481),
        ("16x16x16_iu4 v[40:43], v16, v24", "1", 481),
        ("16x16x32_iu4 v[40:47], v[16:17], v[24:25]", "v[32:39] clamp", 0x7fff_ffff),
        ("16x16x32_iu4 v[40:43], v16, v24", "v[32:35]", 0x7fff_ffff + 960),
    ] {
        cases.push(case(&format!("{nibbles} v_wmma_i32_{instruction}, {operands}; v_mov_b32 v0, v43"), &[], expected));
    }
    check(cases);
}
