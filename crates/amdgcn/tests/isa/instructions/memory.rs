//! Partial and paired accesses, and buffer descriptors.

use super::{Case, case, check};

const BYTES: u64 = 0x0807_0605_84f3_82f1;

/// Runs `code` after writing `BYTES` to the lane's global memory and LDS.
fn after_writing(code: &str, expected: u64) -> Case {
    let writes = "global_store_dwordx2 v[10:11], v[2:3], off; ds_write_b64 v12, v[2:3]";
    let code = format!("{writes}; s_waitcnt 0; {code}");
    Case::updating(&code, 0xaaaa_bbbb, &[BYTES, 0x1122_3344], expected)
}

#[test]
#[rustfmt::skip]
fn parts_and_pairs() {
    check([
        after_writing("global_load_sbyte_d16 v0, v[10:11], off", 0xaaaa_fff1),
        after_writing("flat_load_ubyte_d16_hi v0, v[10:11] offset:1", 0x0082_bbbb),
        after_writing("global_load_short_d16_hi v0, v12, s[6:7] offset:2", 0x84f3_bbbb),
        after_writing("global_load_dword v0, v[10:11], off offset:1", 0x0584_f382),
        after_writing("v_add_u32 v4, 8, v12; global_load_sshort v0, v4, s[6:7] offset:-8", 0xffff_82f1),
        after_writing("global_store_byte_d16_hi v[10:11], v4, off; global_load_dword v0, v[10:11], off", 0x84f3_8222),
        after_writing("ds_read_i8_d16_hi v0, v12 offset:1", 0xff82_bbbb),
        after_writing("ds_read_u16_d16 v0, v12 offset:2", 0xaaaa_84f3),
        after_writing("ds_write_b16_d16_hi v12, v4; ds_read_b32 v0, v12", 0x84f3_1122),
        after_writing("ds_read2_b32 v[0:1], v12 offset0:1 offset1:0", BYTES.rotate_left(32)),
        after_writing("ds_write2st64_b32 v12, v2, v4 offset0:0 offset1:8; ds_read_b32 v0, v12 offset:2048", 0x1122_3344),
        after_writing("ds_wrxchg2_rtn_b32 v[0:1], v12, v4, v4 offset0:1 offset1:0", BYTES.rotate_left(32)),
        after_writing("s_mov_b64 s[20:21], src_shared_base; v_mov_b32 v13, s21; flat_load_dwordx2 v[0:1], v[12:13]", BYTES),
        after_writing("s_mov_b32 s20, 4; s_load_dword s20, s[6:7], s20 offset:32; s_waitcnt 0; v_mov_b32 v0, s20", BYTES >> 32),
        case("global_store_dword v[10:11], v2, off; global_load_dword a1, v[10:11], off; s_waitcnt 0; v_accvgpr_read_b32 v0, a1", &[9], 9),
    ]);
}

#[test]
#[rustfmt::skip]
fn buffers() {
    // The lanes' memory as a raw buffer that ends after four of them.
    let through_buffer = |code: &str, expected: fn(u64) -> u64| {
        let descriptor = "s_mov_b64 s[20:21], s[6:7]; s_movk_i32 s22, 128; s_mov_b32 s23, 0x31027000";
        let code = format!("global_store_dword v[10:11], v2, off; {descriptor}; s_waitcnt 0; {code}");
        Case::new(&code, |lane| vec![7, 100 + lane.index], move |lane| vec![expected(lane.index)])
    };
    check([
        through_buffer("buffer_load_dword v0, off, s[20:23], 32 offset:32", |_| 102),
        through_buffer("buffer_load_dword v0, v12, s[20:23], 0 offen", |lane| if lane < 4 { 100 + lane } else { 0 }),
        through_buffer("buffer_store_dword v0, v12, s[20:23], 0 offen; global_load_dword v0, v[10:11], off", |lane| if lane < 4 { 7 } else { 100 + lane }),
        through_buffer("s_buffer_load_dword s20, s[20:23], 32; s_waitcnt 0; v_mov_b32 v0, s20", |_| 101),
    ]);
}
