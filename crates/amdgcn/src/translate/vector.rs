//! Vector ALU instructions. Modifiers become steps of their own, so the operation's has none.

use super::{Translator, destination, overlap, register};
use crate::isa::{
    Binary, Destination, Extension, Operand, OutputScale, Part, Rest, Source, Type, Unary, Vector,
    VectorOp,
};
use crate::machine::Reg;
use crate::step::alu::modifier::Side;
use crate::step::alu::{Computation, Semantics, modifier, scalar};
use crate::step::cross_lane::{self, RelativeMove};
use crate::step::{Input, Step};

fn dwords(ty: Type) -> usize {
    ty.dwords() as usize
}

impl Translator {
    pub(super) fn vector(&mut self, vector: Vector) -> Option<()> {
        match self.indexing {
            Some(mode) => self.indexed_move(vector, mode),
            None => self.unindexed(vector),
        }
    }

    pub(super) fn unindexed(&mut self, vector: Vector) -> Option<()> {
        let inputs = vector.src.map(|source| self.input(source.operand));
        self.vector_of(vector, inputs)
    }

    pub(super) fn pair(&mut self, [first, second]: [Vector; 2]) -> Option<()> {
        let written = (destination(first.dst.operand), dwords(first.dst.ty));
        let later_inputs = second.src.map(|source| {
            let input = self.input(source.operand);
            match overlap(written, (input.reg, dwords(source.ty))) {
                true => self.apply(modifier::copy(), &[input]),
                false => input,
            }
        });
        self.vector(first)?;
        self.vector_of(second, later_inputs)
    }

    fn indexed_move(&mut self, vector: Vector, mode: u8) -> Option<()> {
        let VectorOp::Unary(Unary::Move, Type::U32) = vector.op else {
            return None;
        };
        let source = vector.src[0].operand;
        let is_relative = [
            mode & 8 != 0,
            mode & 1 != 0 && matches!(source, Operand::Vgpr(_)),
        ];
        let (dst, src) = (destination(vector.dst.operand), self.input(source));
        self.push(Step::MoveRelative(RelativeMove {
            dst,
            src,
            is_relative,
            index_mask: 0xff,
        }));
        Some(())
    }

    pub(super) fn compute(&mut self, semantics: Semantics, dst: Reg, inputs: &[Input]) {
        self.push_computation(semantics.on(dst, inputs));
    }

    fn push_computation(&mut self, computation: Computation) {
        self.push(match self.is_uniform {
            true => Step::Scalar(computation),
            false => Step::Vector(computation),
        });
    }

    fn temporary(&mut self) -> Reg {
        match self.is_uniform {
            true => self.scalar_temporary(),
            false => self.vector_temporary(),
        }
    }

    /// Runs an operation into a temporary.
    pub(super) fn apply(&mut self, semantics: Semantics, inputs: &[Input]) -> Input {
        let result = self.temporary();
        self.compute(semantics, result, inputs);
        result.into()
    }

    fn vector_of(&mut self, vector: Vector, mut inputs: [Input; 3]) -> Option<()> {
        let signature = vector.op.signature();
        let semantics = Semantics::of(vector.op, vector.clamp)?;
        if let Some(dpp) = vector.dpp {
            let (source, moved) = (usize::from(dpp.source), self.vector_temporary());
            let dwords = dwords(vector.src[source].ty);
            self.push(cross_lane::dpp(dpp, moved, inputs[source], dwords));
            inputs[source] = moved.into();
        }
        let arity = signature.src.iter().flatten().count();
        for (index, input) in inputs[..arity].iter_mut().enumerate() {
            *input = self.modified(*input, vector.src[index], semantics.can_negate(index));
            let ty = vector.src[index].ty;
            // These two see denormals in every mode.
            let sees_denormals = matches!(vector.op, VectorOp::Class(_) | VectorOp::DivFmas(_));
            if self.variant.flushes && ty.is_float() && !sees_denormals {
                let (flush, keep) = modifier::flush(ty, Side::Source);
                *input = self.apply(flush, &[*input, keep]);
            }
        }

        let Destination {
            operand,
            ty,
            part,
            rest,
        } = vector.dst;
        let is_float = signature.dst.is_some_and(Type::is_float);
        let scales = is_float && vector.scale != OutputScale::One;
        let clamps = is_float && vector.clamp;
        let is_whole = part == Part::Whole
            || signature.dst.is_none()
            || (part, rest) == (Part::Word(0), Rest::Zero) && semantics.gives_word();
        let dst = destination(operand);
        self.computed.retain(|&reg| reg != dst);
        if let VectorOp::Binary(Binary::Add | Binary::Sub, _) | VectorOp::AddCarry = vector.op {
            self.computed.push(dst);
        }
        let result = if is_whole { dst } else { self.temporary() };

        let mask = match vector.mask_dst {
            Operand::Scc => Reg::SCC,
            _ if !vector.writes_exec => destination(vector.mask_dst),
            Operand::None if vector.dpp.is_none() => Reg::EXEC,
            Operand::None => self.scalar_temporary(),
            operand => destination(operand),
        };
        self.push_computation(Computation {
            flag: mask,
            ..semantics.on(result, &inputs[..arity])
        });

        if is_float && self.variant.flushes {
            let (flush, keep) = modifier::flush(ty, Side::Result);
            self.compute(flush, result, &[result.into(), keep]);
        }
        if scales {
            let exponent = Input::constant(modifier::scale_exponent(vector.scale) as u64);
            self.compute(modifier::scale(ty), result, &[result.into(), exponent]);
        }
        if clamps {
            self.compute(modifier::clamp(ty), result, &[result.into()]);
        }
        if !is_whole {
            self.insert(operand, part, rest, result.into());
        }
        if vector.dpp.is_some() {
            self.set_exec(Reg::SAVED_EXEC);
        }
        if vector.writes_exec && mask != Reg::EXEC {
            self.set_exec(mask);
        }
        Some(())
    }

    pub(super) fn insert(&mut self, dst: Operand, part: Part, rest: Rest, value: Input) {
        let old = if rest == Rest::Preserve {
            register(dst)
        } else {
            Reg::ZERO
        };
        let inputs = [
            value,
            old.into(),
            Input::constant(modifier::part_mask(part).into()),
        ];
        self.compute(modifier::insert(part, rest), destination(dst), &inputs);
    }

    fn set_exec(&mut self, mask: Reg) {
        self.push(scalar::copy(self.mask_dwords(), Reg::EXEC, mask.into()));
    }

    /// Applies a source's part, `abs` and `neg`.
    fn modified(&mut self, mut input: Input, source: Source, can_negate: bool) -> Input {
        let is_low_half = source.part == Part::Word(0) && source.ty.bits() == 16;
        if source.extension == Extension::Half || (source.part != Part::Whole && !is_low_half) {
            let (extract, inputs) = modifier::extract(input, source.part, source.extension);
            input = self.apply(extract, &inputs);
        }
        let sign = 1 << (source.ty.bits() - 1);
        let keep = if source.abs { !sign } else { u64::MAX };
        let flip = if source.neg { sign } else { 0 };

        if input.reg == Reg::ZERO || (!source.abs && (!source.neg || can_negate)) {
            input.constant = input.constant & keep ^ flip;
            return input;
        }
        let inputs = [input, Input::constant(keep), Input::constant(flip)];
        self.apply(modifier::change_sign(source.ty), &inputs)
    }
}
