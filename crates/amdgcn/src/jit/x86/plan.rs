//! Decides which chunks of a trace share a loop, and which of them a wave may skip.

use std::ops::Range;

use crate::jit::graph::{Graph, Layout, Node, Op, Value};
use crate::jit::trace::{Claim, Ending, Store, Trace};
use crate::machine::memory::Space;

/// Chunks that the trace treats alike.
pub struct Span {
    pub chunks: Range<usize>,
    /// A mask of the first lanes of those that have work to do, unless all have.
    pub chosen: Option<Value>,
}

impl Span {
    pub fn is_loop(&self) -> bool {
        self.chunks.len() > 1
    }
}

pub struct Plan {
    pub spans: Vec<Span>,
    /// The masks of booleans that are needed as scalars.
    pub masks: Vec<Value>,
    pub scalar_loads: Vec<Value>,
    /// If the guards on vectors have loops of their own, the values that those leave for the later ones.
    pub handed_on: Option<Vec<Value>>,
    /// For each store, whether a chunk's part in it is made before the next chunk is computed.
    pub is_early: Vec<bool>,
}

pub fn branch_condition(trace: &Trace) -> Option<Value> {
    match trace.ending {
        Ending::Branch(condition, _) => Some(condition),
        _ => None,
    }
}

/// The values that the chunks are computed for.
fn vector_roots(trace: &Trace) -> impl Iterator<Item = Value> {
    let stores = (trace.stores.iter()).filter(|store| !store.is_scalar(&trace.graph));
    let guards = trace.guards.iter().filter(|guard| guard.lanes != 0);
    (trace.outputs.rows.iter().map(|row| row.1))
        .chain(guards.map(|guard| guard.condition))
        .chain(stores.flat_map(|store| store.operands().chain([store.host])))
}

/// The values that the trace computes, in order.
fn values_in_use(trace: &Trace) -> Vec<Value> {
    let (graph, mut is_used) = (&trace.graph, vec![false; trace.graph.len()]);
    let guards = trace.guards.iter().flat_map(|guard| match guard.claim {
        Claim::Window(_, address) => [guard.condition, address],
        _ => [guard.condition; 2],
    });
    let stores = trace.stores.iter().flat_map(Store::inputs);
    (vector_roots(trace).chain(guards).chain(stores))
        .chain(trace.outputs.fields.iter().map(|field| field.1))
        .chain(branch_condition(trace))
        .for_each(|root| is_used[root.index()] = true);
    for value in graph.values().rev() {
        if is_used[value.index()] {
            (graph[value].args.iter()).for_each(|arg| is_used[arg.index()] = true);
        }
    }
    graph
        .values()
        .filter(|value| is_used[value.index()])
        .collect()
}

/// The lane, for a scalar that is one lane of a value that takes computing.
fn computed_lane(graph: &Graph, value: Value) -> Option<Value> {
    let (vector, lane) = graph.as_binary(Op::Lane, value)?;
    (!matches!(graph[vector].op, Op::Row(_))).then_some(lane)
}

/// For each value, whether it comes from the mask of a boolean, to which every chunk adds.
fn gathered(graph: &Graph, used: &[Value]) -> Vec<bool> {
    let mut is_gathered = vec![false; graph.len()];
    for &value in used {
        let node = &graph[value];
        is_gathered[value.index()] =
            matches!(node.op, Op::Bits(_)) || node.args.iter().any(|arg| is_gathered[arg.index()]);
    }
    is_gathered
}

/// Whether one chunk needs what any other may compute, so that no loop can run them in turn.
fn chunks_depend_on_each_other(trace: &Trace, used: &[Value], is_gathered: &[bool]) -> bool {
    let graph = &trace.graph;
    let is_gathered = |value: Value| is_gathered[value.index()];
    let depends = |&value: &Value| match graph[value].op {
        Op::Permute => true,
        Op::Load(load) => std::iter::successors(load.guard, |&guard| trace.guards[guard].after)
            .any(|guard| is_gathered(trace.guards[guard].condition)),
        _ => computed_lane(graph, value).is_some_and(|lane| !graph[lane].is_constant()),
    };
    let is_gathered_vector = |&value: &Value| !graph[value].is_uniform() && is_gathered(value);
    used.iter()
        .any(|value| depends(value) || is_gathered_vector(value))
        || vector_roots(trace).any(is_gathered)
}

/// Whether a value is as cheap to compute again as to keep.
pub fn is_cheap(op: Op) -> bool {
    matches!(
        op,
        Op::Row(_) | Op::Table(_) | Op::Ramp(_) | Op::Expand | Op::Undefined
    )
}

/// Outputs must wait for every guard, so either they pass through scratch space or the guards go first.
/// Gives the values that the guards would then hand on, if those are fewer.
fn handed_on(trace: &Trace, used: &[Value]) -> Option<Vec<Value>> {
    let graph = &trace.graph;
    let (mut is_tested, mut is_needed) = (vec![false; graph.len()], vec![false; graph.len()]);
    for guard in trace.guards.iter().filter(|guard| guard.lanes != 0) {
        is_tested[guard.condition.index()] = true;
    }
    is_tested.contains(&true).then_some(())?;
    let rows = trace.outputs.rows.iter();
    let stored = trace.stores.iter().flat_map(Store::operands);
    (rows.clone().map(|row| row.1).chain(stored)).for_each(|root| is_needed[root.index()] = true);
    let mut handed_on = Vec::new();
    for &value in used.iter().rev() {
        let (node, is_tested_here) = (&graph[value], is_tested[value.index()]);
        // The selection of instructions looks through these to their operands, which must then be at hand.
        let is_transparent = matches!(node.op, Op::Low | Op::High | Op::Extend { .. })
            || node.op == Op::Xor && graph[node.args[1]].is_constant();
        let mut needs_operands = is_needed[value.index()] || node.is_uniform();
        if needs_operands
            && is_tested_here
            && !(node.is_uniform() || is_transparent || is_cheap(node.op))
        {
            handed_on.push(value);
            needs_operands = false;
        }
        for arg in &node.args {
            is_tested[arg.index()] |= is_tested_here && !node.is_uniform();
            is_needed[arg.index()] |= needs_operands;
        }
    }
    let vectors = |value: Value| graph[value].size.bytes() / 4;
    let held = rows
        .filter(|row| !trace.outputs.spare.contains(&row.0))
        .map(|row| row.1);
    let stored = trace
        .stores
        .iter()
        .filter(|store| store.space == Space::Private)
        .map(|store| store.data);
    let waiting: usize = held.chain(stored).map(vectors).sum();
    // A gather's indices are in scratch space anyway.
    let is_index = |value: &Value| {
        (used.iter()).any(|&load| {
            matches!(graph[load].op, Op::Load(_)) && graph[load].args.get(1) == Some(value)
        })
    };
    let kept: usize = handed_on
        .iter()
        .filter(|value| !is_index(value))
        .copied()
        .map(vectors)
        .sum();
    (kept < waiting).then_some(handed_on)
}

/// Gives the chunks in runs, with a bit of `ends` for the last of each.
fn runs(ends: u8, chunks: usize) -> impl Iterator<Item = Range<usize>> {
    let ends = (0..chunks).filter(move |chunk| ends >> chunk & 1 != 0 || chunk + 1 == chunks);
    ends.scan(0, |start, end| {
        Some(std::mem::replace(start, end + 1)..end + 1)
    })
}

/// A bit for each chunk that the next cannot share a loop with.
fn differences(trace: &Trace, used: &[Value]) -> u8 {
    let (graph, vectors, mut ends) = (&trace.graph, trace.graph.vectors, 0);
    let mut part_by = |kind: &dyn Fn(usize) -> u64| {
        for chunk in 0..graph.lanes / vectors.lanes() - 1 {
            ends |= u8::from(kind(chunk) != kind(chunk + 1)) << chunk;
        }
    };
    for &value in used {
        if let (Op::Load(load), false) = (graph[value].op, graph[value].is_uniform()) {
            part_by(&|chunk| vectors.chunk_lanes(load.lanes, chunk));
        } else if let Some(lane) = computed_lane(graph, value) {
            part_by(&|chunk| (graph.sample(lane) as usize / vectors.lanes() == chunk).into());
        }
    }
    for store in trace.stores.iter().filter(|store| !store.is_scalar(graph)) {
        part_by(&|chunk| vectors.chunk_lanes(store.lanes, chunk));
    }
    let rows = trace.outputs.rows.iter().map(|row| row.2);
    for lanes in rows.chain(trace.guards.iter().map(|guard| guard.lanes)) {
        part_by(&|chunk| vectors.has_chunk(lanes, chunk).into());
    }
    ends
}

/// A mask with every lane in which the trace has anything to do.
fn busy_lanes(trace: &mut Trace, masks: &[Value]) -> Value {
    let graph = &mut trace.graph;
    let stores = trace.stores.iter().filter(|store| !store.is_scalar(graph));
    let guards = trace.guards.iter().filter(|guard| guard.lanes != 0);
    let tests = graph.tests.iter().filter(|test| masks.contains(&test.0));
    let parts: Vec<_> = (trace.outputs.changes.iter().copied())
        .chain(stores.map(|store| store.active))
        .chain(guards.map(|guard| guard.active))
        .chain(tests.map(|test| test.1))
        .collect();
    let (mut busy, mut seen) = (graph.mask(0), Vec::new());
    for part in parts {
        let cover = graph.cover(part);
        if !seen.contains(&cover) {
            seen.push(cover);
            busy = graph.or(busy, cover);
        }
    }
    busy
}

/// The first lanes of the chunks that have any of a mask's.
fn first_lanes(graph: &mut Graph, mask: Value) -> Value {
    let (whole, last_lane) = (graph.vectors.whole_chunk(), graph.vectors.lanes() - 1);
    let firsts = u64::MAX / whole;
    let lower = graph.with(Graph::and, mask, whole / 2 * firsts);
    let carried = graph.with(Graph::add, lower, whole / 2 * firsts);
    let last = graph.or(carried, mask);
    let moved = graph.shift_right_by(last, last_lane as u64, false);
    graph.with(Graph::and, moved, firsts)
}

/// Stores to the stack need not wait for the last chunk, if no guard does. Others must: one lane's store may
/// tell another wave that all the lanes have made their loads.
fn early_stores(trace: &Trace, used: &[Value], guards_go_first: bool) -> Vec<bool> {
    let graph = &trace.graph;
    let waits = |&value: &Value| match graph[value].op {
        Op::Load(_) => graph[value].is_uniform() && graph[value].needs_lanes,
        op => op == Op::Permute || computed_lane(graph, value).is_some(),
    };
    let is_possible = !used.iter().any(waits)
        && (trace.guards.iter())
            .all(|guard| !graph[guard.condition].needs_lanes || guards_go_first);
    let mut has_waited = !is_possible;
    let is_early = |store: &Store| {
        let is_private = store.space == Space::Private;
        has_waited |= is_private && (store.is_scalar(graph) || store.goes_by_lane());
        is_private && !has_waited
    };
    trace.stores.iter().map(is_early).collect()
}

/// Whether a trace is so short that writing out each chunk beats a loop, and skipping those without work.
fn is_short(trace: &Trace, used: &[Value], busy: Value) -> bool {
    const MAX_INSTRUCTIONS: usize = 200;
    let graph = &trace.graph;
    let is_dense = |layout: Layout, bytes: u8| layout == Layout::Strided(bytes.into());
    let cost = |&value: &Value| match &graph[value] {
        node if node.is_uniform() || node.is_constant() => 0,
        Node {
            op: Op::Load(load), ..
        } if !is_dense(load.layout, load.bytes) => 3 * graph.vectors.lanes(),
        node => node.size.bytes() / 4,
    };
    let in_a_chunk: usize = used.iter().map(cost).sum();
    let chunks = graph.whole_chunks(busy).count_ones() as usize / graph.vectors.lanes();
    in_a_chunk * chunks <= MAX_INSTRUCTIONS
        && (trace.stores.iter())
            .all(|store| store.goes_by_lane() || is_dense(store.layout, store.bytes))
}

impl Plan {
    pub fn of(trace: &mut Trace) -> Self {
        let (used, graph) = (values_in_use(trace), &trace.graph);
        let those = |wanted: &dyn Fn(Op) -> bool| -> Vec<_> {
            let is_wanted = |&value: &Value| graph[value].is_uniform() && wanted(graph[value].op);
            used.iter().copied().filter(is_wanted).collect()
        };
        let masks = those(&|op| matches!(op, Op::Bits(_)));
        let scalar_loads = those(&|op| matches!(op, Op::Load(_)));
        let is_gathered = gathered(graph, &used);
        let busy = busy_lanes(trace, &masks);
        let (mut ends, mut is_early, mut handed) = (u8::MAX, vec![false; trace.stores.len()], None);
        if !is_short(trace, &used, busy) && !chunks_depend_on_each_other(trace, &used, &is_gathered)
        {
            let can_go_first =
                !(trace.guards.iter()).any(|guard| is_gathered[guard.condition.index()]);
            handed = can_go_first.then(|| handed_on(trace, &used)).flatten();
            (ends, is_early) = (
                differences(trace, &used),
                early_stores(trace, &used, handed.is_some()),
            );
        }
        let (vectors, graph) = (trace.graph.vectors, &mut trace.graph);
        let (firsts, mut spans) = (first_lanes(graph, busy), Vec::new());
        for chunks in runs(ends, graph.lanes / vectors.lanes()) {
            let (lanes, known) = (vectors.lanes_of(&chunks), graph.as_constant(busy));
            let is_full = known
                .is_some_and(|busy| chunks.clone().all(|chunk| vectors.has_chunk(busy, chunk)));
            let chosen = (!is_full).then(|| graph.with(Graph::and, firsts, lanes));
            if graph[busy].possible & lanes != 0 {
                spans.push(Span { chunks, chosen });
            }
        }
        Self {
            spans,
            masks,
            scalar_loads,
            handed_on: handed,
            is_early,
        }
    }
}
