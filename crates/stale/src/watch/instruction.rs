//! What an x86-64 instruction does with memory.

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec, register_class};

use super::raw;

/// How far to look for what becomes of a loaded value.
const LOOKAHEAD_BYTES: usize = 128;

pub struct Access {
    /// `None` if it has several addresses, as string instructions and scatters do.
    pub size: Option<usize>,
    /// Whether, being a write, it computes with the old value.
    pub is_update: bool,
    /// Whether, being a read, its value is only stored somewhere else.
    pub is_copy: bool,
    /// Whether, being a read, its value goes into a selection. Compilers load such values ahead of
    /// the condition that the source puts first.
    pub is_speculative: bool,
    /// Whether it is `rep movsb`, which `memcpy` uses for a few kilobytes and more.
    pub is_block_move: bool,
}

pub fn access_at(pc: usize) -> Access {
    let mut code = [0; LOOKAHEAD_BYTES];
    let length = raw::read_memory(pc, &mut code);
    access_of(&code[..length])
}

/// The instructions up to the first call, return or jump.
fn decode(mut code: &[u8]) -> impl Iterator<Item = Instruction> {
    let mut is_over = false;
    std::iter::from_fn(move || {
        let instruction = InstDecoder::default()
            .decode_slice(code)
            .ok()
            .filter(|_| !is_over)?;
        code = &code[instruction.len().to_const() as usize..];
        is_over = matches!(
            instruction.opcode(),
            Opcode::CALL | Opcode::JMP | Opcode::RETURN
        );
        Some(instruction)
    })
}

fn access_of(code: &[u8]) -> Access {
    let is_block_move = code.starts_with(&[0xf3, 0xa4]);
    let mut instructions = decode(code);
    let first = instructions.next();
    let size = (first.filter(|first| !has_several_addresses(first)))
        .and_then(|first| Some(usize::from(first.mem_size()?.bytes_size()?)));
    let opcode = first.map(|first| first.opcode());
    Access {
        size,
        is_block_move,
        is_speculative: is_speculative(decode(code)),
        is_update: matches!(
            opcode,
            Some(Opcode::ADD | Opcode::SUB | Opcode::INC | Opcode::DEC)
        ),
        is_copy: first
            .zip(size)
            .is_none_or(|(first, size)| is_copy(&first, size, instructions)),
    }
}

fn operands(instruction: &Instruction) -> impl Iterator<Item = Operand> {
    (0..instruction.operand_count()).map(|index| instruction.operand(index))
}

fn has_several_addresses(instruction: &Instruction) -> bool {
    let has_vector_index = |operand| match operand {
        Operand::MemIndexScale { index, .. }
        | Operand::MemIndexScaleDisp { index, .. }
        | Operand::MemBaseIndexScale { index, .. }
        | Operand::MemBaseIndexScaleDisp { index, .. }
        | Operand::MemIndexScaleMasked { index, .. }
        | Operand::MemIndexScaleDispMasked { index, .. }
        | Operand::MemBaseIndexScaleMasked { index, .. }
        | Operand::MemBaseIndexScaleDispMasked { index, .. } => is_vector(index),
        _ => false,
    };
    instruction.prefixes.rep_any() && matches!(instruction.opcode(), Opcode::STOS)
        || matches!(instruction.opcode(), Opcode::MOVS | Opcode::CMPS)
        || operands(instruction).any(has_vector_index)
}

fn is_vector(register: RegSpec) -> bool {
    [register_class::X, register_class::Y, register_class::Z].contains(&register.class())
}

/// The same for every width of one register.
fn register_of(operand: Operand) -> Option<(bool, u8)> {
    match operand {
        Operand::Register { reg } => Some((is_vector(reg), reg.num())),
        _ => None,
    }
}

fn is_move(instruction: &Instruction) -> bool {
    use Opcode::*;
    matches!(
        instruction.opcode(),
        MOV | MOVZX
            | MOVD
            | MOVQ
            | MOVSS
            | MOVSD
            | MOVUPS
            | MOVUPD
            | MOVAPS
            | MOVAPD
            | MOVDQU
            | MOVDQA
            | VMOVD
            | VMOVQ
            | VMOVSS
            | VMOVSD
            | VMOVUPS
            | VMOVUPD
            | VMOVAPS
            | VMOVAPD
            | VMOVDQU
            | VMOVDQA
            | VMOVDQU32
            | VMOVDQU64
            | VMOVDQA32
            | VMOVDQA64
    )
}

fn is_copy(
    load: &Instruction,
    size: usize,
    mut following: impl Iterator<Item = Instruction>,
) -> bool {
    if load.opcode() == Opcode::PUSH {
        return true;
    }
    let Some(loaded) = register_of(load.operand(0)).filter(|_| is_move(load)) else {
        return false;
    };
    let is_user = |next: &Instruction| operands(next).any(|one| register_of(one) == Some(loaded));
    match following.find(is_user) {
        Some(user) => {
            user.opcode() == Opcode::PUSH || is_move(&user) && user.operand(0).is_memory()
        }
        // A scalar is then an argument, a result or an index.
        None => size > 8,
    }
}

/// Follows the first instruction's value through registers, until it is selected or compared.
fn is_speculative(instructions: impl Iterator<Item = Instruction>) -> bool {
    use Opcode::*;
    let bit = |operand| {
        register_of(operand).map_or(0u64, |(is_vector, number)| {
            1 << (32 * u8::from(is_vector) + number % 32)
        })
    };
    let mut holders = 0;
    for (position, instruction) in instructions.enumerate() {
        let result = operands(&instruction).next().map_or(0, bit);
        let mut inputs = operands(&instruction).skip(is_move(&instruction).into());
        if position != 0 && !inputs.any(|input| bit(input) & holders != 0) {
            holders &= !result;
            continue;
        }
        match instruction.opcode() {
            PAND | PANDN | VPAND | VPANDN | ANDNPS | ANDNPD | VANDNPS | VANDNPD | BLENDVPS
            | BLENDVPD | VBLENDVPS | VBLENDVPD | PBLENDVB | VPBLENDVB | VMASKMOVPS | VMASKMOVPD
            | VPMASKMOVD | VPMASKMOVQ | CMOVZ | CMOVNZ | CMOVA | CMOVNA | CMOVB | CMOVNB
            | CMOVG | CMOVGE | CMOVL | CMOVLE | CMOVS | CMOVNS => return true,
            CMP | TEST | UCOMISS | UCOMISD | VUCOMISS | VUCOMISD | CMPSS | CMPSD | CMPPS
            | CMPPD | VCMPSS | VCMPSD | VCMPPS | VCMPPD | PCMPEQB | PCMPEQW | PCMPEQD | PCMPEQQ
            | PCMPGTD | PCMPGTQ | VPCMPEQD | VPCMPEQQ | VPCMPGTD | VPCMPGTQ => return false,
            _ if operands(&instruction)
                .any(|one| matches!(one, Operand::RegisterMaskMerge { .. })) =>
            {
                return true;
            }
            _ => holders |= result,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(code: &[u8]) -> (Option<usize>, bool, bool) {
        let access = access_of(code);
        (access.size, access.is_update, access.is_copy)
    }

    #[test]
    fn tells_a_use_from_a_copy() {
        // movups xmm0, [rsi]; movups xmm1, [rsi+16]; movups [rdi], xmm0
        let copy = [0x0f, 0x10, 0x06, 0x0f, 0x10, 0x4e, 0x10, 0x0f, 0x11, 0x07];
        assert_eq!(summary(&copy), (Some(16), false, true));
        // movsd xmm0, [rsi]; addsd xmm1, xmm0
        let sum = [0xf2, 0x0f, 0x10, 0x06, 0xf2, 0x0f, 0x58, 0xc8];
        assert_eq!(summary(&sum), (Some(8), false, false));
        // mov edi, [rsi]; call rax; mov [rbx], edi
        assert_eq!(
            summary(&[0x8b, 0x3e, 0xff, 0xd0, 0x89, 0x3b]),
            (Some(4), false, false)
        );
        // add dword [rsi], 2
        assert_eq!(summary(&[0x83, 0x06, 0x02]), (Some(4), true, false));
    }

    #[test]
    fn gives_no_size_to_what_has_several_addresses() {
        // rep movsb; rep stosb; vpgatherdd ymm0, [rsi + 4 * ymm1], ymm2; half an instruction
        let codes: [&[u8]; 4] = [
            &[0xf3, 0xa4],
            &[0xf3, 0xaa],
            &[0xc4, 0xe2, 0x6d, 0x90, 0x04, 0x8e],
            &[0x0f],
        ];
        assert_eq!(codes.map(|code| access_of(code).size), [None; 4]);
    }
}
