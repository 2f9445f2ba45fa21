//! Floating-point operations at their edges.

use super::{Case, before_gfx12, case, check, double, int, single};

const QUIET_NAN: u64 = 0x7fc0_0000;
const SIGNALLING_NAN: u64 = 0x7f80_0001;
const INFINITY: u64 = 0x7f80_0000;
const NEGATIVE_ZERO: u64 = 0x8000_0000;

fn singles(code: &str, sources: &[f32], expected: f32) -> Case {
    case(
        code,
        &sources.iter().copied().map(single).collect::<Vec<_>>(),
        single(expected),
    )
}

#[test]
#[rustfmt::skip]
fn arithmetic() {
    let tiny = f32::EPSILON;
    check([
        case("v_min_f32 v0, v2, v4", &[QUIET_NAN, single(3.0)], single(3.0)),
        case("v_max_f32 v0, v2, v4", &[single(3.0), QUIET_NAN], single(3.0)),
        case("v_max_f32 v0, v2, v4", &[single(3.0), SIGNALLING_NAN], 0x7fc0_0001).only(before_gfx12),
        case("v_min_f32 v0, v2, v4", &[0, NEGATIVE_ZERO], NEGATIVE_ZERO),
        case("v_max_f32 v0, v2, v4", &[NEGATIVE_ZERO, 0], 0),
        case("v_min_f64 v[0:1], v[2:3], v[4:5]", &[0, 1 << 63], 1 << 63),
        singles("v_med3_f32 v0, v2, v4, v6", &[5.0, -1.0, 2.0], 2.0),
        singles("v_med3_f32 v0, v2, v4, v6", &[f32::NAN, -1.0, 2.0], -1.0),
        singles("v_max3_f32 v0, v2, v4, v6", &[5.0, f32::NAN, 7.0], 7.0),
        singles("v_minmax_f32 v0, v2, v4, v6", &[5.0, 1.0, 2.0], 2.0),
        case("v_mul_legacy_f32 v0, v2, v4", &[0, INFINITY], 0),
        case("v_fma_legacy_f32 v0, v2, v4, 1.0", &[QUIET_NAN, 0], single(1.0)),
        // The first rounds once, the second twice.
        singles("v_fma_f32 v0, v2, v4, -1.0", &[1.0 + tiny, 1.0 - tiny], -tiny * tiny),
        singles("v_mad_f32 v0, v2, v4, -1.0", &[1.0 + tiny, 1.0 - tiny], 0.0),
        case("v_mad_f32 v0, v2, 1.0, 0", &[1], 0),
        singles("v_madmk_f32 v0, v2, 8.0, v4", &[2.0, 1.0], 17.0),
        singles("v_madak_f32 v0, v2, v4, 8.0", &[2.0, 3.0], 14.0),
        case("v_fmaak_f16 v0, v2, v4, 8.0", &[0x4000, 0x4200], 0x4b00),
        case("v_add_f64 v[0:1], v[2:3], 8.0", &[double(1.0)], double(9.0)),
        singles("v_fract_f32 v0, v2", &[-1e-20], 1.0 - tiny / 2.0),
        singles("v_rndne_f32 v0, v2", &[-0.5], -0.0),
        case("v_ldexp_f32 v0, v2, v4", &[single(1.5), int(-149)], 2),
        case("v_ldexp_f32 v0, v2, v4", &[1, 0x7fff_ffff], INFINITY),
        case("v_ldexp_f64 v[0:1], v[2:3], v4", &[1, 2074], 2023 << 52),
        case("v_frexp_exp_i32_f32 v0, v2", &[1], int(-148)),
        case("v_frexp_exp_i32_f32 v0, v2", &[INFINITY], 0),
        case("v_frexp_mant_f32 v0, v2", &[3], single(0.75)),
        case("v_frexp_mant_f16 v0, v2", &[0x0003], 0x3a00),
        case("v_dot2_f32_f16 v0, v2, v4, v6", &[0x4000_3c00, 0x4200_4400, single(0.5)], single(10.5)),
        case("v_dot2_f32_f16 v0, v2, v4, v6 neg_hi:[1,0,0]", &[0x4000_3c00, 0x4200_4400, 0], single(-2.0)),
        singles("v_rcp_f32 v0, v2", &[-0.0], f32::NEG_INFINITY),
        singles("v_rsq_f32 v0, v2", &[16.0], 0.25),
        singles("v_exp_f32 v0, v2", &[-3.0], 0.125),
        singles("v_log_f32 v0, v2", &[1024.0], 10.0),
        singles("v_log_f32 v0, v2", &[0.0], f32::NEG_INFINITY),
        singles("v_sin_f32 v0, v2", &[0.75], -1.0),
        singles("v_cos_f32 v0, v2", &[2.5], -1.0),
        case("v_exp_f16 v0, v2", &[0x4200], 0x4800),
        case("v_rsq_f64 v[0:1], v[2:3]", &[double(0.25)], double(2.0)),
        // The first 53 bits of 2/pi, cut off, and the next 53.
        case("v_trig_preop_f64 v[0:1], v[2:3], 0", &[double(1e3)], 0x3fe4_5f30_6dc9_c882),
        case("v_trig_preop_f64 v[0:1], v[2:3], 1", &[double(1e3)], 0x3c94_a7f0_9d5f_47d4),
    ]);
}

#[test]
#[rustfmt::skip]
fn conversions() {
    check([
        case("v_cvt_i32_f32 v0, v2", &[single(3e9)], 0x7fff_ffff),
        case("v_cvt_i32_f32 v0, v2", &[single(-3e9)], 0x8000_0000),
        case("v_cvt_i32_f32 v0, v2", &[QUIET_NAN], 0),
        case("v_cvt_u32_f32 v0, v2", &[single(-2.0)], 0),
        case("v_cvt_u32_f32 v0, v2", &[single(5e9)], 0xffff_ffff),
        case("v_cvt_u32_f32 v0, v2", &[QUIET_NAN], 0),
        case("v_cvt_u32_f64 v0, v[2:3]", &[double(1e20)], 0xffff_ffff),
        case("v_cvt_i32_f64 v0, v[2:3]", &[double(f64::NAN)], 0),
        case("v_cvt_f32_u32 v0, v2", &[0xffff_ff7f], 0x4f7f_ffff),
        case("v_cvt_i16_f16 v0, v2", &[0xfbff], 0x8000),
        case("v_cvt_f16_u16 v0, v2", &[0xffff], 0x7c00),
        case("v_cvt_f16_f32 v0, v2", &[single(65519.0)], 0x7bff),
        case("v_cvt_f16_f32 v0, v2", &[single(1.5 / 16_777_216.0)], 2),
        case("v_cvt_flr_i32_f32 v0, v2", &[single(-1.25)], int(-2)),
        case("v_cvt_rpi_i32_f32 v0, v2", &[single(-1.5)], int(-1)),
        case("v_cvt_f32_ubyte2 v0, v2", &[0x11c8_2233], single(200.0)),
        case("v_cvt_pkrtz_f16_f32 v0, v2, v4", &[single(1.9999), single(-1e9)], 0xfbff_3fff),
        case("v_cvt_pknorm_i16_f32 v0, v2, v4", &[single(0.25), single(-3.0)], 0x8001_2000),
        case("v_cvt_pknorm_u16_f32 v0, v2, v4", &[single(0.25), single(3.0)], 0xffff_4000),
        case("v_cvt_norm_i16_f16 v0, v2", &[0xc400], 0x8001),
        case("v_cvt_norm_u16_f16 v0, v2", &[0x3400], 0x4000),
        case("v_cvt_pk_i16_f32 v0, v2, v4", &[single(-7.9), single(1e6)], 0x7fff_fff9),
        case("v_cvt_pk_u16_f32 v0, v2, v4", &[single(-7.9), single(300.5)], 0x012c_0000),
        case("v_cvt_pk_u8_f32 v0, v2, 1, v4", &[single(300.0), 0x1122_3344], 0x1122_ff44),
        case("v_pack_b32_f16 v0, v2, -v4 op_sel:[1,0,0]", &[0x3c00_0000, 0x4000], 0xc000_3c00),
    ]);
}

/// The flags are those that RDNA cards give, where AMD's pseudocode has none.
#[test]
#[rustfmt::skip]
fn division_flags_and_lighting() {
    let flag = |numerator: f32, denominator: f32, expected: bool| {
        let code = "v_div_scale_f32 v0, VCC, v2, v4, v2; s_nop 4; v_cndmask_b32 v0, 0, 1, VCC";
        case(code, &[single(numerator), single(denominator)], expected.into())
    };
    check([
        flag(3.0, 0.0, true),
        flag(0.0, 3.0, true),
        flag(f32::MIN_POSITIVE, 1.0, true),
        flag(3.0, 7.0, false),
        case("v_mullit_f32 v0, v2, v4, v6", &[single(1.5), single(4.0), single(0.5)], single(6.0)),
        case("v_mullit_f32 v0, v2, v4, v6", &[single(1.5), single(4.0), single(-0.5)], single(f32::MIN)),
    ]);
}

#[test]
fn classes() {
    #[rustfmt::skip]
    let members = [
        SIGNALLING_NAN, QUIET_NAN, 0xff80_0000, single(-1.0), 0x8000_0001, NEGATIVE_ZERO, 0, 1,
        single(1.0), INFINITY,
    ];
    check((0..10).map(|class| {
        Case::new(
            "v_cmp_class_f32 VCC, v2, v4; v_cndmask_b32 v0, 0, 1, VCC",
            move |lane| vec![0, members[lane.index as usize % 10], 1 << class],
            move |lane| vec![(lane.index % 10 == class).into()],
        )
    }));
}

#[test]
#[rustfmt::skip]
fn denormal_modes() {
    let flushing = |case: Case| case.with_descriptor(".amdhsa_float_denorm_mode_32 0");
    let smallest_normal = single(f32::MIN_POSITIVE);
    check([
        case("v_add_f32 v0, v2, v2", &[1], 2),
        case("v_mul_f32 v0, 0.5, v2", &[smallest_normal], smallest_normal / 2),
        case("v_rcp_f32 v0, v2", &[smallest_normal / 2], INFINITY),
        case("v_exp_f32 v0, v2", &[single(-130.0)], 0),
        flushing(case("v_mul_f32 v0, 4.0, v2", &[smallest_normal / 2], 0)),
        flushing(case("v_mul_f32 v0, 0.5, -v2", &[smallest_normal], NEGATIVE_ZERO)),
        flushing(case("v_cmp_eq_f32 VCC, 0, v2; v_cndmask_b32 v0, 0, 1, VCC", &[1], 1)),
        flushing(case("v_cmp_class_f32 VCC, v2, v4; v_cndmask_b32 v0, 0, 1, VCC", &[1, 1 << 7], 1)),
        case("v_add_f16 v0, v2, v2", &[1], 0).with_descriptor(".amdhsa_float_denorm_mode_16_64 0"),
        flushing(case("v_add_f64 v[0:1], v[2:3], v[2:3]", &[1], 2)),
        flushing(case("s_denorm_mode 15; v_add_f32 v0, v2, v2", &[1], 2)),
        flushing(case("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3; v_add_f32 v0, v2, v2", &[1], 2)),
    ]);
}
