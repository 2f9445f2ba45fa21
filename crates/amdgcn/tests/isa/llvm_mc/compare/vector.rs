//! Vector ALU operands and modifiers.

use omprtl_amdgcn::isa::*;

use super::{Check, Expected::*, Outcome, same};

fn sdwa_name(part: Part) -> String {
    match part {
        Part::Whole => "DWORD".into(),
        Part::Byte(index) => format!("BYTE_{index}"),
        Part::Word(index) => format!("WORD_{index}"),
    }
}

fn dpp_modifier(pattern: DppPattern) -> String {
    let list = |selects: u32, count: u32, bits: u32| {
        let selects = (0..count).map(|index| selects >> (bits * index) & ((1 << bits) - 1));
        selects
            .map(|lane| lane.to_string())
            .collect::<Vec<_>>()
            .join(",")
    };
    match pattern {
        DppPattern::Quad(selects) => format!("quad_perm:[{}]", list(selects.into(), 4, 2)),
        DppPattern::Octet(selects) => format!("dpp8:[{}]", list(selects, 8, 3)),
        DppPattern::RowShiftLeft(by) => format!("row_shl:{by}"),
        DppPattern::RowShiftRight(by) => format!("row_shr:{by}"),
        DppPattern::RowRotateRight(by) => format!("row_ror:{by}"),
        DppPattern::WaveShiftLeft => "wave_shl:1".into(),
        DppPattern::WaveRotateLeft => "wave_rol:1".into(),
        DppPattern::WaveShiftRight => "wave_shr:1".into(),
        DppPattern::WaveRotateRight => "wave_ror:1".into(),
        DppPattern::RowMirror => "row_mirror".into(),
        DppPattern::RowHalfMirror => "row_half_mirror".into(),
        DppPattern::Broadcast15 => "row_bcast:15".into(),
        DppPattern::Broadcast31 => "row_bcast:31".into(),
        DppPattern::RowShare(lane) => format!("row_share:{lane}"),
        DppPattern::RowXor(mask) => format!("row_xmask:{mask}"),
    }
}

impl Check<'_> {
    fn is_reversed(&self) -> bool {
        self.named(&["rev_"]) && !self.named(&["bfrev"])
    }

    /// The sources that assembly shows, in its order.
    fn written_sources(&self, vector: &Vector) -> Vec<Source> {
        let arity = vector.op.signature().src.iter().flatten().count();
        let mut sources = vector.src[..arity].to_vec();
        if self.is_reversed() {
            sources.swap(0, 1);
        }
        let takes_no_carry = self.named(&["add_co_u32", "sub_co_u32", "subrev_co_u32"]);
        let is_dual_select = self.named(&["dual_cndmask"]);
        if self.named(&["mac_", "2c_", "4c_", "8c_", "2acc"]) || takes_no_carry || is_dual_select {
            sources.pop();
        }
        sources
    }

    pub(super) fn vector(&self, vector: &Vector) -> Outcome {
        let (listing, signature) = (self.listing, vector.op.signature());
        let sources = self.written_sources(vector);
        let shows_mask = signature.writes_mask
            && vector.mask_dst != Operand::Scc
            && (!vector.writes_exec || self.machine.generation() == Generation::Gfx9);
        let mut operands: Vec<_> = (signature
            .dst
            .map(|ty| Typed(vector.dst.operand, ty))
            .into_iter())
        .chain(shows_mask.then_some(Typed(vector.mask_dst, Type::Mask)))
        .collect();
        let first_source = operands.len();
        for (index, source) in sources.iter().enumerate() {
            let ty = match vector.op {
                VectorOp::DotHalves { halves, .. } if index < 2 => halves,
                _ if source.extension == Extension::Half => Type::F16,
                _ => source.ty,
            };
            operands.push(Typed(source.operand, ty));
        }
        self.operands(&operands)?;
        for (index, source) in sources.iter().enumerate() {
            self.source_modifiers(source, index, first_source + index)?;
        }
        if let VectorOp::Ternary(Ternary::TruthTable(table), _) = vector.op {
            same("the table", table.into(), listing.number("bitop3"))?;
        }
        same("cmpx", vector.writes_exec, self.named(&["cmpx"]))?;
        if let Some(ty) = signature.dst {
            same("clamp", vector.clamp, listing.has("clamp"))?;
            self.destination_part(vector.dst, sources.len())?;
            let scales = [OutputScale::Two, OutputScale::Four, OutputScale::Half];
            let theirs = ["mul:2", "mul:4", "div:2"].map(|name| ty.is_float() && listing.has(name));
            same("omod", scales.map(|scale| vector.scale == scale), theirs)?;
        }
        self.dpp(vector.dpp)
    }

    fn source_modifiers(&self, source: &Source, index: usize, position: usize) -> Outcome {
        let (listing, argument) = (self.listing, self.listing.arguments[position]);
        // Dot products show negation as lists, and `sext` outside SDWA is the `neg` bit.
        if !self.named(&["_dot"]) {
            same("neg", source.neg, argument.neg)?;
            same("abs", source.abs, argument.abs)?;
        }
        if let Some(selection) = listing.value(&format!("src{index}_sel")) {
            same("sext", source.extension == Extension::Sign, argument.sext)?;
            return same("a source's part", &*sdwa_name(source.part), selection);
        }
        let mut high =
            argument.high || listing.flag("op_sel", index) == Some(true) || self.named(&["cvt_hi"]);
        if self.named(&["_mix"]) {
            let is_half = listing.flag("op_sel_hi", index) == Some(true);
            same("op_sel_hi", source.extension == Extension::Half, is_half)?;
            high &= is_half;
        } else if source.ty.bits() != 16 {
            return Ok(());
        }
        same("op_sel", source.part == Part::Word(1), high)
    }

    fn destination_part(&self, dst: Destination, source_count: usize) -> Outcome {
        let listing = self.listing;
        match (listing.value("dst_sel"), listing.value("dst_unused")) {
            (Some("DWORD"), _) if dst.ty.bits() == 16 => same("dst_sel", dst.part, Part::Word(0)),
            (Some("DWORD"), _) => same("dst_sel", dst.part, Part::Whole),
            (Some(selection), Some(unused)) => {
                let rest = match dst.rest {
                    Rest::Zero => "UNUSED_PAD",
                    Rest::SignExtend => "UNUSED_SEXT",
                    Rest::Preserve => "UNUSED_PRESERVE",
                };
                same(
                    "dst_sel",
                    (&*sdwa_name(dst.part), rest),
                    (selection, unused),
                )
            }
            _ if dst.ty.bits() == 16 => {
                let high = match self.named(&["_mix"]) {
                    true => self.named(&["mixhi"]),
                    false => {
                        let index = source_count + usize::from(self.named(&["mac_"]));
                        listing.arguments[0].high || listing.flag("op_sel", index) == Some(true)
                    }
                };
                same("the destination's half", dst.part, Part::Word(high.into()))
            }
            _ => same("the destination's part", dst.part, Part::Whole),
        }
    }

    fn dpp(&self, dpp: Option<Dpp>) -> Outcome {
        let listing = self.listing;
        same(
            "DPP",
            dpp.is_some(),
            listing
                .value("row_mask")
                .or(listing.value("dpp8"))
                .is_some(),
        )?;
        let Some(dpp) = dpp else { return Ok(()) };
        let modifier = dpp_modifier(dpp.pattern);
        let present = listing.has(&modifier) || listing.has(&modifier.replace("share", "newbcast"));
        same(&modifier, true, present)?;
        same("the moved source", dpp.source, self.is_reversed().into())?;
        same("fi", dpp.fetch_inactive, listing.has("fi:1"))?;
        if matches!(dpp.pattern, DppPattern::Octet(_)) {
            return Ok(());
        }
        same(
            "the masks and bound_ctrl",
            [dpp.row_mask, dpp.bank_mask, dpp.zero_invalid.into()].map(i64::from),
            ["row_mask", "bank_mask", "bound_ctrl"].map(|name| listing.number(name)),
        )
    }

    /// One half of a packed instruction.
    pub(super) fn half(&self, vector: &Vector, half: usize) -> Outcome {
        let listing = self.listing;
        let is_move = self.named(&["pk_mov"]);
        let wide = vector.dst.ty.bits() == 32;
        // A wide half names its own register; the listing names the pair.
        let whole = |operand, ty, high: bool| match (operand, wide) {
            (Operand::Vgpr(number), true) => Dwords(Operand::Vgpr(number - u16::from(high)), 2),
            (Operand::Sgpr(number), true) => Dwords(Operand::Sgpr(number - u8::from(high)), 2),
            _ => Typed(operand, ty),
        };
        let dst = whole(vector.dst.operand, vector.dst.ty, half == 1);
        same(
            "the destination",
            true,
            self.matches(dst, listing.arguments[0].value),
        )?;
        same(
            "its half",
            vector.dst.part,
            if wide {
                Part::Whole
            } else {
                Part::Word(half as u8)
            },
        )?;
        same("clamp", vector.clamp, listing.has("clamp"))?;
        for (index, source) in self.written_sources(vector).iter().enumerate() {
            let (index, half) = if is_move { (half, 0) } else { (index, half) };
            let high = listing
                .flag(["op_sel", "op_sel_hi"][half], index)
                .unwrap_or(half == 1);
            let is_register = matches!(source.operand, Operand::Sgpr(_) | Operand::Vgpr(_));
            if is_register || !(wide && high) {
                let ours = whole(source.operand, source.ty, high);
                same(
                    "a source",
                    true,
                    self.matches(ours, listing.arguments[1 + index].value),
                )?;
            }
            same("op_sel", source.part == Part::Word(1), high && !wide)?;
            let neg = listing.flag(["neg_lo", "neg_hi"][half], index) == Some(true);
            same("neg", source.neg, neg || listing.arguments[1 + index].neg)?;
        }
        Ok(())
    }
}
