//! Random programs. Each runs from several states, so that its guards fail and other traces take over.

use super::generator::Generator;
use super::*;
use crate::isa::{Logic, Predicate, Scalar, ScalarBinary, ScalarOp, Unary};
use Operand::{Sgpr, Vgpr};

/// Mostly like an index.
fn small(random: &mut Rng) -> u32 {
    if random.u8(..8) == 0 {
        dword(random)
    } else {
        random.u32(..64) << random.u32(..7)
    }
}

/// Runs the program of a seed both ways. Returns the compiled runs.
fn compare(bench: &mut Bench, seed: u64, vectors: Vectors, prepare: impl Fn(&Code)) -> Vec<State> {
    println!("AMDGCN_TEST_SEED={seed}, with {vectors:?}");
    let mut random = Rng::with_seed(seed);
    let variant = variant(wave_size(&mut random));
    let program = Generator::program(random.fork(), variant.wave_size);
    let results = Reg::V0
        .run(VECTORS.into())
        .filter(|_| random.bool())
        .collect();
    let watch = [Watch::Checker, Watch::Log, Watch::Nobody, Watch::Nobody][seed as usize % 4];
    let code = Code {
        waves: random.usize(1..4),
        ..Code::new(&program, variant, results, vectors).watched_by(watch)
    };
    prepare(&code);
    let run = |round: u64| {
        let states = bench.run_both(&code, seed + round / 3, random.u64(..), small);
        if let Some(difference) = difference(&states) {
            let listing: Vec<_> = program
                .iter()
                .map(|operation| format!("{operation:x?}"))
                .collect();
            panic!("round {round}: {difference}\n{}", listing.join("\n"));
        }
        let [_, compiled] = states;
        compiled
    };
    (0..6).map(run).collect()
}

/// In hundredths.
fn interpreted_share(runs: &[State]) -> u64 {
    let sum = |count: fn(&State) -> u64| runs.iter().map(count).sum::<u64>();
    100 * sum(|run| run.interpreted) / sum(|run| run.instructions as u64)
}

/// Keeps only what is counted over all the runs.
fn summary(state: State) -> State {
    let State {
        fault,
        instructions,
        interpreted,
        mut events,
        ..
    } = state;
    events.truncate(1);
    State {
        fault,
        instructions,
        interpreted,
        events,
        ..State::default()
    }
}

#[test]
fn each_does_what_it_does_in_the_interpreter() {
    Vectors::supported().for_each(compare_many);
}

fn compare_many(vectors: Vectors) {
    let (first, count) = (
        setting("AMDGCN_TEST_SEED", 0),
        setting("AMDGCN_TEST_PROGRAMS", 600),
    );
    let mut bench = Bench::new();
    let runs: Vec<_> = (first..first + count)
        .flat_map(|seed| compare(&mut bench, seed, vectors, |_| {}))
        .map(summary)
        .collect();
    let ended = runs.iter().filter(|run| run.fault.is_none()).count();
    assert!(
        2 * ended >= runs.len(),
        "only {ended} runs ended without a fault"
    );
    assert!(
        interpreted_share(&runs) < 15,
        "{}% was interpreted",
        interpreted_share(&runs)
    );
    assert!(count < 4 || runs.iter().any(|run| !run.events.is_empty()));
}

/// This program loads quadwords for lanes that all lie in the second part of their chunk.
#[test]
fn halves_are_taken_of_a_load_that_fills_only_the_second_part() {
    for vectors in Vectors::supported() {
        compare(&mut Bench::new(), 203_064, vectors, |_| {});
    }
}

#[test]
fn the_interpreter_takes_over_when_the_compiler_fails() {
    let Some(vectors) = Vectors::of_host() else {
        return;
    };
    let mut bench = Bench::new();
    let run = |seed: u64| {
        compare(&mut bench, seed, vectors, |code| {
            code.cache.fail_at(seed as usize % 7)
        })
    };
    let runs: Vec<_> = (0..60).flat_map(run).map(summary).collect();
    assert!(interpreted_share(&runs) > 50);
}

/// The selection of instructions recurses through a trace's expressions.
#[test]
fn the_deepest_trace_fits_a_small_stack() {
    let count = vector(
        VectorOp::Unary(Unary::CountLeading, Type::U32),
        0,
        Operand::None,
        [Vgpr(0); 3],
    );
    let variant = variant(WaveSize::Wave64);
    let run = move |vectors| {
        let code = Code::new(
            &[Operation::Vector(count); 300],
            variant,
            vec![Reg::V0],
            vectors,
        );
        difference(&Bench::new().run_both(&code, 0, 0, dword))
    };
    for vectors in Vectors::supported() {
        let thread = std::thread::Builder::new()
            .stack_size(1 << 20)
            .spawn(move || run(vectors));
        assert_eq!(thread.unwrap().join().unwrap(), None);
    }
}

/// A mask that is used twice for each of the next would take exponential time to walk as a tree.
#[test]
fn shared_masks_are_expanded_once() {
    let logic = |logic, dst, a, b| {
        let op = ScalarOp::Binary(ScalarBinary::Logic(logic), Type::U32);
        Operation::Scalar(Scalar {
            op,
            dst: Sgpr(dst),
            src: [Sgpr(a), Sgpr(b)],
        })
    };
    let less = VectorOp::Compare(Predicate::Lt, Type::U32);
    let mut code = vec![Operation::Vector(vector(
        less,
        0,
        Sgpr(0),
        [Vgpr(0), Vgpr(1), Operand::None],
    ))];
    for _ in 0..70 {
        code.extend([
            logic(Logic::And, 1, 0, 4),
            logic(Logic::Xor, 2, 0, 5),
            logic(Logic::Or, 0, 1, 2),
        ]);
    }
    code.push(Operation::Vector(vector(
        VectorOp::Select(Type::U32),
        0,
        Operand::None,
        [Vgpr(0), Vgpr(1), Sgpr(0)],
    )));
    let variant = variant(WaveSize::Wave32);
    for vectors in Vectors::supported() {
        let code = Code::new(&code, variant, vec![Reg::V0], vectors);
        for shapes in 0..8 {
            let states = Bench::new().run_both(&code, shapes, 0, dword);
            assert_eq!(difference(&states), None);
        }
    }
}
