//! Expressions over a whole wave, each built once and simplified as it is built.
//!
//! Every node also holds its *sample*: its value in the wave for which the code is being compiled.
//! A *boolean* is all zeros or all ones. A *mask* is a scalar with a bit for each lane.

mod algebra;
mod evaluate;
mod halves;
mod masks;
mod products;

use std::cell::OnceCell;
use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::ops::Index;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::isa::Predicate;
use crate::machine::{MAX_LANES, Reg, Vectors};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Dword,
    Quad,
}

impl Size {
    pub const fn bytes(self) -> usize {
        4 << self as usize
    }

    pub const fn bits(self) -> u64 {
        32 << self as u64
    }

    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub const fn signed(self, bits: u64) -> i64 {
        ((bits << (64 - self.bits())) as i64) >> (64 - self.bits())
    }

    pub const fn holding(bytes: usize) -> Self {
        if bytes > 4 { Self::Quad } else { Self::Dword }
    }
}

/// A structure that compiled code has the address of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Record {
    Wave,
    Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    TowardZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Sqrt,
    /// `if a < b { a } else { b }`
    Lesser,
    /// `if a > b { a } else { b }`
    Greater,
    Round(Rounding),
    Compare(Predicate),
    /// To the node's size, from the other.
    Convert,
    /// From a dword to an f32. Only AVX-512 has it unsigned.
    FromInteger {
        signed: bool,
    },
    /// The reverse, toward zero. What is out of range gives the least signed number, or the greatest unsigned.
    ToInteger {
        signed: bool,
    },
}

/// Where each lane's bytes are, from a host address that is the first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Strided(i32),
    /// By the second argument, unsigned, times this.
    Indexed(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub layout: Layout,
    pub bytes: u8,
    pub signed: bool,
    /// No others may be read.
    pub lanes: u64,
    /// The guard that makes the addresses valid.
    pub guard: Option<usize>,
    /// Whether no other wave can change the memory, so that it may be read twice.
    pub is_private: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(u64),
    /// A constant whose lanes differ, by serial number.
    Table(usize),
    /// Lanes that nothing will read.
    Undefined,
    /// The scalar at this offset, as the code starts.
    Field(Record, usize),
    /// A vector register's row as the code starts, or two rows of quadwords.
    Row(Reg),
    /// The argument plus this much for each lane, wrapping.
    Ramp(i64),
    Load(Load),
    Add,
    Sub,
    Mul,
    /// The quadword product of dwords.
    MulWide {
        signed: bool,
    },
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    /// Of a scalar.
    CountOnes,
    Equal,
    Less {
        signed: bool,
    },
    /// By a boolean, the second argument or else the third.
    Select,
    /// As `Select`, where the boolean stands for this mask.
    Merge(Value),
    Low,
    High,
    Join,
    Extend {
        signed: bool,
    },
    /// The mask of a boolean in these lanes.
    Bits(u64),
    /// The boolean of a mask.
    Expand,
    /// The first argument in the lane that the scalar second one names.
    Lane,
    /// The first argument in the lanes that the second names.
    Permute,
    Float(FloatOp),
}

const USUAL_NODES: usize = 448;

pub type Lanes = [u64; MAX_LANES];
type Arguments = SmallVec<[Value; 3]>;

/// What a node is made of. Its hash leaves out what seldom tells nodes apart.
#[derive(PartialEq, Eq)]
struct Key(Op, Size, [Value; 3]);

impl Key {
    #[inline]
    fn new(op: Op, size: Size, args: &[Value]) -> Self {
        let arg = |at: usize| args.get(at).copied().unwrap_or(Value(u32::MAX));
        Self(op, size, std::array::from_fn(arg))
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let detail = match self.0 {
            Op::Table(number) | Op::Field(_, number) => number as u64,
            Op::Row(reg) => reg.index() as u64,
            _ => 0,
        };
        let [a, b, c] = self.2.map(|arg| u64::from(arg.0));
        discriminant(&self.0).hash(state);
        state.write_u64(detail ^ a ^ b << 20 ^ c << 40);
    }
}

pub enum Sample {
    /// The value is known to be the same in all lanes.
    Uniform(u64),
    /// So is this, but it comes from all the lanes of another. It is filled when it is first wanted.
    Gathered(OnceCell<u64>),
    /// Filled likewise, which for most nodes is never. That of a leaf or a load is filled at once.
    Varying(OnceCell<Box<Lanes>>),
}

impl Sample {
    pub fn of_lanes(lanes: Lanes) -> Self {
        Self::Varying(Box::new(lanes).into())
    }

    /// A lane, unless it has yet to be filled.
    #[inline]
    fn get(&self, lane: usize) -> Option<u64> {
        match self {
            Self::Uniform(bits) => Some(*bits),
            Self::Gathered(bits) => bits.get().copied(),
            Self::Varying(lanes) => Some(lanes.get()?[lane % MAX_LANES]),
        }
    }
}

pub struct Node {
    pub op: Op,
    pub size: Size,
    pub args: Arguments,
    sample: Sample,
    /// The bits that can be set.
    pub possible: u64,
    pub is_boolean: bool,
    /// Whether computing it takes work in each lane, even if the result is a scalar.
    pub needs_lanes: bool,
    /// The most operations on any way to it from a leaf.
    depth: u16,
}

impl Node {
    pub fn is_uniform(&self) -> bool {
        !matches!(self.sample, Sample::Varying(_))
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.op, Op::Constant(_) | Op::Table(_))
    }

    /// A lane of a constant.
    #[inline]
    pub fn constant_at(&self, lane: usize) -> u64 {
        self.sample.get(lane).expect("a constant is a leaf")
    }
}

pub struct Graph {
    /// Of the wave.
    pub lanes: usize,
    /// Of the host, which decide what is cheap.
    pub vectors: Vectors,
    nodes: Vec<Node>,
    built: FxHashMap<Key, Value>,
    /// By their bits, for each size. They are looked up far more often than other nodes.
    constants: [FxHashMap<u64, Value>; 2],
    tables: FxHashMap<Box<Lanes>, usize>,
    /// Booleans, by their masks and the lanes that matter.
    expansions: FxHashMap<(Value, Value), Value>,
    /// By their low and high halves.
    wholes: FxHashMap<(Value, Value), Option<Value>>,
    /// Each [`Op::Bits`], with a mask within which it is used.
    pub tests: Vec<(Value, Value)>,
    covers: FxHashMap<Value, Value>,
    /// Of the deepest node.
    pub depth: u16,
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Graph {
    pub fn new(lanes: usize, vectors: Vectors) -> Self {
        Self {
            lanes,
            vectors,
            nodes: Vec::with_capacity(USUAL_NODES),
            built: FxHashMap::with_capacity_and_hasher(USUAL_NODES, Default::default()),
            constants: Default::default(),
            tables: FxHashMap::default(),
            expansions: FxHashMap::default(),
            wholes: FxHashMap::default(),
            tests: Vec::new(),
            covers: FxHashMap::default(),
            depth: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Each comes after its arguments.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.nodes.len() as u32).map(Value)
    }

    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (MAX_LANES - self.lanes)
    }

    pub fn constant(&mut self, size: Size, bits: u64) -> Value {
        let bits = bits & size.ones();
        if let Some(&known) = self.constants[size as usize].get(&bits) {
            return known;
        }
        let value = self.insert(
            Op::Constant(bits),
            size,
            Arguments::new(),
            Sample::Uniform(bits),
        );
        self.constants[size as usize].insert(bits, value);
        value
    }

    /// A constant of another value's size.
    pub fn like(&mut self, other: Value, bits: u64) -> Value {
        self.constant(self[other].size, bits)
    }

    pub fn table(&mut self, size: Size, lane: impl Fn(usize) -> u64) -> Value {
        let lanes: Lanes =
            std::array::from_fn(|index| lane(index & (self.lanes - 1)) & size.ones());
        if lanes.iter().all(|&bits| bits == lanes[0]) {
            return self.constant(size, lanes[0]);
        }
        let count = self.tables.len();
        let serial = *self.tables.entry(Box::new(lanes)).or_insert(count);
        self.leaf(Op::Table(serial), size, || Sample::of_lanes(lanes))
    }

    /// The constant that a value is in the sample.
    pub fn sampled(&mut self, value: Value) -> Value {
        if self[value].is_uniform() {
            return self.like(value, self.sample(value));
        }
        let lanes: Lanes = std::array::from_fn(|lane| self.at(value, lane));
        self.table(self[value].size, |lane| lanes[lane])
    }

    pub fn undefined(&mut self, size: Size) -> Value {
        self.leaf(Op::Undefined, size, || Sample::of_lanes([0; _]))
    }

    pub fn field(&mut self, record: Record, offset: usize, size: Size, sample: u64) -> Value {
        self.leaf(Op::Field(record, offset), size, || {
            Sample::Uniform(sample & size.ones())
        })
    }

    pub fn leaf(&mut self, op: Op, size: Size, sample: impl FnOnce() -> Sample) -> Value {
        match self.built.get(&Key::new(op, size, &[])) {
            Some(&known) => known,
            None => self.insert(op, size, Arguments::new(), sample()),
        }
    }

    /// A node that is not simplified, unless it is constant.
    pub fn node(&mut self, op: Op, size: Size, args: &[Value]) -> Value {
        if let Some(&known) = self.built.get(&Key::new(op, size, args)) {
            return known;
        }
        if self.possible(op, size, args) == 0 {
            return self.constant(size, 0);
        }
        let is_uniform = match op {
            Op::Ramp(_) | Op::Expand => false,
            Op::Bits(_) | Op::Lane => true,
            _ => args.iter().all(|&arg| self[arg].is_uniform()),
        };
        if args.iter().all(|&arg| self[arg].is_constant()) {
            if is_uniform {
                return self.constant(size, self.evaluate(op, size, args));
            }
            let lanes = self.evaluate_lanes(op, size, args);
            return self.table(size, |lane| lanes[lane]);
        }
        let sample = match is_uniform {
            false => Sample::Varying(OnceCell::new()),
            true if args.iter().any(|&arg| self[arg].needs_lanes) => {
                Sample::Gathered(OnceCell::new())
            }
            true => Sample::Uniform(self.evaluate(op, size, args)),
        };
        self.insert(op, size, Arguments::from_slice(args), sample)
    }

    /// A node of its first argument's size.
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Value {
        self.node(op, self[args[0]].size, args)
    }

    pub fn float(&mut self, op: FloatOp, args: &[Value]) -> Value {
        let mut args = Arguments::from_slice(args);
        // So that a product is one node, whichever way round it is written.
        if let FloatOp::Mul | FloatOp::Fma = op {
            args[..2].sort_by_key(|&factor| (self[factor].is_uniform(), factor));
        }
        self.apply(Op::Float(op), &args)
    }

    /// # Safety
    ///
    /// In the sample, the lanes' addresses are valid.
    pub unsafe fn load(&mut self, load: Load, args: &[Value]) -> Value {
        let (op, size) = (Op::Load(load), Size::holding(load.bytes.into()));
        match self.built.get(&Key::new(op, size, args)) {
            Some(&known) => known,
            // SAFETY: the caller's promise.
            None => self.insert(op, size, args.into(), unsafe {
                self.sample_of_load(load, args)
            }),
        }
    }

    fn insert(&mut self, op: Op, size: Size, args: Arguments, sample: Sample) -> Value {
        let value = Value(self.nodes.len() as u32);
        let table = match (op, &sample) {
            (Op::Table(_), Sample::Varying(lanes)) => {
                lanes.get().map_or(&[][..], |lanes| &lanes[..])
            }
            _ => &[],
        };
        let are_boolean = |args: &[Value]| args.iter().all(|&arg| self[arg].is_boolean);
        let is_boolean = match op {
            Op::Constant(bits) => bits == 0 || bits == size.ones(),
            Op::Table(_) => table.iter().all(|&bits| bits == 0 || bits == size.ones()),
            Op::Equal | Op::Less { .. } | Op::Expand | Op::Float(FloatOp::Compare(_)) => true,
            Op::And
            | Op::Or
            | Op::Xor
            | Op::Select
            | Op::Low
            | Op::High
            | Op::Extend { signed: true } => are_boolean(&args),
            _ => false,
        };
        let possible = match op {
            Op::Table(_) => table.iter().fold(0, |any, bits| any | bits),
            _ => self.possible(op, size, &args),
        };
        let needs_lanes =
            matches!(sample, Sample::Varying(_)) || args.iter().any(|&arg| self[arg].needs_lanes);
        if !matches!(op, Op::Constant(_)) {
            self.built.insert(Key::new(op, size, &args), value);
        }
        let depth = (args.iter()).fold(0, |depth, &arg| depth.max(self[arg].depth + 1));
        self.depth = self.depth.max(depth);
        self.nodes.push(Node {
            op,
            size,
            args,
            sample,
            possible,
            is_boolean,
            needs_lanes,
            depth,
        });
        value
    }

    fn possible(&self, op: Op, size: Size, args: &[Value]) -> u64 {
        let of = |arg: usize| self[args[arg]].possible;
        let up_to = |most: Option<u64>| {
            most.map_or(u64::MAX, |most| u64::MAX >> (most | 1).leading_zeros())
        };
        let amount = || self.as_constant(args[1]);
        size.ones()
            & match op {
                Op::Constant(bits) | Op::Bits(bits) => bits,
                Op::Load(Load {
                    bytes,
                    signed: false,
                    ..
                }) => u64::MAX >> (64 - 8 * bytes),
                Op::Add => up_to(of(0).checked_add(of(1))),
                Op::CountOnes => 2 * size.bits() - 1,
                Op::And => of(0) & of(1),
                Op::Or | Op::Xor => of(0) | of(1),
                Op::ShiftLeft => amount().map_or(u64::MAX, |by| of(0) << by),
                Op::ShiftRight { signed: false } => amount().map_or(u64::MAX, |by| of(0) >> by),
                Op::Select => of(1) | of(2),
                Op::Low | Op::Extend { signed: false } | Op::Lane | Op::Permute => of(0),
                Op::High => of(0) >> 32,
                Op::Join => of(0) | of(1) << 32,
                _ => u64::MAX,
            }
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// A node's first two arguments, if it is this operation.
    pub fn as_binary(&self, op: Op, value: Value) -> Option<(Value, Value)> {
        let node = &self[value];
        (node.op == op).then(|| (node.args[0], node.args[1]))
    }

    pub fn as_unary(&self, op: Op, value: Value) -> Option<Value> {
        (self[value].op == op).then(|| self[value].args[0])
    }

    /// The value of a scalar in the sample.
    pub fn sample(&self, value: Value) -> u64 {
        self.at(value, 0)
    }
}
