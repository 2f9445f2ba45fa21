//! neg, abs, clamp, omod, op_sel, SDWA and packed operands.

use super::{Case, after_gfx9, case, check, double, gfx9, int, single};

const OLD: u64 = 0xaaaa_bbbb;

fn updating(code: &str, sources: &[u64], expected: u64) -> Case {
    Case::updating(code, OLD, sources, expected)
}

#[test]
#[rustfmt::skip]
fn sign_clamp_and_scale() {
    // omod works only with IEEE mode off and denormals flushed.
    let scaling = |case: Case| case.with_descriptor(".amdhsa_ieee_mode 0\n.amdhsa_float_denorm_mode_32 0\n.amdhsa_float_denorm_mode_16_64 0");
    check([
        case("v_add_f32 v0, -|v2|, |v4|", &[single(1.0), single(-4.0)], single(3.0)),
        case("v_add_f64 v[0:1], -|v[2:3]|, -v[4:5]", &[double(-1.0), double(4.0)], double(-5.0)),
        case("v_add_f16 v0, -v2, |v4|", &[0x3c00, 0xc400], 0x4200),
        case("v_mul_f32_e64 v0, neg(2.0), v2", &[single(3.0)], single(-6.0)),
        case("s_mov_bW MASK, -1; v_cndmask_b32 v0, v2, -|v4|, MASK", &[0, 5], 0x8000_0005),
        case("v_add_f32 v0, v2, v2 clamp", &[single(0.75)], single(1.0)),
        case("v_add_f32 v0, v2, v2 clamp", &[single(0.25)], single(0.5)),
        case("v_add_f32 v0, v2, v2 clamp", &[single(-0.75)], 0),
        case("v_max_f32 v0, v2, v2 clamp", &[single(f32::NAN)], 0),
        case("v_add_f64 v[0:1], v[2:3], v[2:3] clamp", &[double(7.0)], double(1.0)),
        case("v_add_f16 v0, v2, v2 clamp", &[0x4000], 0x3c00),
        case("v_cvt_f32_u32 v0, v2 clamp", &[7], single(1.0)),
        scaling(case("v_add_f32 v0, v2, v2 mul:2", &[single(1.5)], single(6.0))),
        scaling(case("v_add_f32 v0, v2, v2 div:2", &[single(1.5)], single(1.5))),
        scaling(case("v_add_f32 v0, v2, v2 clamp mul:4", &[single(0.25)], single(1.0))),
        scaling(case("v_add_f64 v[0:1], v[2:3], v[2:3] mul:4", &[double(1.5)], double(12.0))),
        scaling(case("v_add_f16 v0, v2, v2 mul:2", &[0x3c00], 0x4400)),
        case("v_add_f32 v0, v2, v2 mul:2", &[single(1.5)], single(3.0)),
    ]);
}

#[test]
#[rustfmt::skip]
fn halves() {
    check([
        updating("v_add_f16 v0, v2, v2", &[0x1234_3c00], 0x0000_4000).only(gfx9),
        updating("v_add_f16 v0, v2, v2", &[0x1234_3c00], 0xaaaa_4000).only(after_gfx9),
        updating("v_fma_legacy_f16 v0, v2, v2, v2", &[0x4000], 0x0000_4600),
        updating("v_fma_f16 v0, v2, v2, v2", &[0x4000], 0xaaaa_4600),
        updating("v_fma_f16 v0, v2, v2, v2 op_sel:[1,0,0,1]", &[0x4200_4000], 0x4800_bbbb),
        updating("v_fma_mix_f32 v0, v2, v4, v6 op_sel:[1,0,0] op_sel_hi:[1,0,1]", &[0x4200_0000, single(0.5), 0x3c00], single(2.5)),
        updating("v_fma_mix_f32 v0, -v2, |v2|, 1.0 op_sel_hi:[1,1,0]", &[0xc000], single(5.0)),
        updating("v_fma_mixlo_f16 v0, v2, v2, v2", &[single(2.0)], 0xaaaa_4600),
        updating("v_fma_mixhi_f16 v0, v2, v2, v2 clamp", &[single(2.0)], 0x3c00_bbbb),
    ]);
}

#[test]
#[rustfmt::skip]
fn packed() {
    let singles = |low, high| single(high) << 32 | single(low);
    check([
        updating("v_pk_add_u16 v0, v2, v4", &[0x0001_ffff, 0x0002_0002], 0x0003_0001),
        updating("v_pk_add_u16 v0, v0, v0 op_sel:[1,1] op_sel_hi:[0,0]", &[], 0x7776_5554),
        updating("v_pk_sub_i16 v0, v2, v4 clamp", &[0x8001_7fff, 0x0002_ffff], 0x8000_7fff),
        updating("v_pk_lshlrev_b16 v0, v2, v4", &[0x0004_0001, 0x0001_8001], 0x0010_0002),
        updating("v_pk_add_u16 v0, v2, 5", &[0x0001_0001], 0x0001_0006),
        updating("v_pk_add_u16 v0, v2, -1", &[0x0005_0005], 0x0004_0004),
        updating("v_pk_add_f16 v0, v2, 1.0 op_sel_hi:[1,0]", &[0x4000_3c00], 0x4200_4000),
        updating("v_pk_mul_f16 v0, v2, v4 neg_lo:[1,0] neg_hi:[1,1]", &[0x4000_3c00, 0x4200_4200], 0x4600_c200),
        Case::updating("v_pk_fmac_f16 v0, v2, v4", 0x3c00_4000, &[0x4000_3c00, 0x4200_4200], 0x4700_4500),
        case("v_pk_add_f32 v[0:1], v[2:3], v[4:5] op_sel:[1,0] op_sel_hi:[0,1] neg_hi:[0,1]", &[singles(1.0, 2.0), singles(4.0, 8.0)], singles(6.0, -7.0)),
        case("v_pk_fma_f32 v[0:1], v[2:3], 2.0, v[4:5] op_sel_hi:[1,0,1]", &[singles(1.0, 2.0), singles(4.0, 8.0)], singles(6.0, 12.0)),
        Case::updating("v_pk_mov_b32 v[0:1], v[0:1], v[0:1] op_sel:[1,0]", 0x1_0000_0002, &[], 0x2_0000_0001),
    ]);
}

#[test]
#[rustfmt::skip]
fn sub_dword_addressing() {
    const BYTES: u64 = 0x8403_f201;
    check([
        updating("v_mov_b32_sdwa v0, v2 src0_sel:BYTE_1", &[BYTES], 0xf2),
        updating("v_mov_b32_sdwa v0, sext(v2) src0_sel:BYTE_1", &[BYTES], int(-14)),
        updating("v_mov_b32_sdwa v0, sext(v2) src0_sel:WORD_1", &[BYTES], 0xffff_8403),
        updating("v_mov_b32_sdwa v0, v2 dst_sel:BYTE_2 dst_unused:UNUSED_PAD", &[BYTES], 0x0001_0000),
        updating("v_mov_b32_sdwa v0, v2 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE", &[BYTES], 0xaa01_bbbb),
        updating("v_mov_b32_sdwa v0, v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3", &[BYTES], 0xffff_8400),
        updating("v_subrev_u32_sdwa v0, v2, v2 src0_sel:BYTE_0 src1_sel:BYTE_2", &[BYTES], 2),
        updating("v_lshlrev_b32_sdwa v0, 4, v2 src1_sel:BYTE_3", &[BYTES], 0x840),
        updating("s_mov_b32 s20, 0x500; v_add_u32_sdwa v0, v2, s20 src0_sel:BYTE_0 src1_sel:BYTE_1", &[BYTES], 6),
        updating("v_cvt_f32_i32_sdwa v0, sext(v2) src0_sel:BYTE_1", &[BYTES], single(-14.0)),
        updating("v_cvt_f32_f16_sdwa v0, -v2 src0_sel:WORD_1", &[0x4000_0000], single(-2.0)),
        updating("v_add_f16_sdwa v0, v2, v2 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1", &[0x4000_3c00], 0x4200_bbbb),
        updating("v_cmp_lt_i32_sdwa MASK, sext(v2), v2 src0_sel:BYTE_3 src1_sel:BYTE_0; v_cndmask_b32 v0, 0, 1, MASK", &[BYTES], 1),
    ]);
}
