//! A loaded code object, with all that has been made of its machine code.

use std::fmt;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use crate::isa::Target;
use crate::jit::{CodeCache, Jit};
use crate::lock::lock;
use crate::machine::Vectors;
use crate::observe::Interest;
use crate::observe::check::Checker;
use crate::translate::{Code, Variant};

pub struct Program {
    code: Code,
    /// By [`Variant::index`], and whether the code is checked.
    compiled: [[OnceLock<Box<Compiled>>; 2]; Variant::COUNT],
}

struct Compiled {
    cache: CodeCache,
    /// By entry point.
    heat: Mutex<FxHashMap<u64, Arc<AtomicI64>>>,
}

/// A processor whose instruction set is not implemented.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsupportedProcessor(pub String);

impl Program {
    /// Copies `code`, which the device sees at `load_address`: the executable segment, or any part
    /// of the image that holds it. `processor` is a name such as `gfx90a`, without features.
    pub fn new(
        processor: &str,
        load_address: u64,
        code: &[u8],
    ) -> Result<Self, UnsupportedProcessor> {
        let target =
            Target::from_name(processor).ok_or_else(|| UnsupportedProcessor(processor.into()))?;
        Ok(Self {
            code: Code::new(target, load_address, code),
            compiled: Default::default(),
        })
    }

    pub fn target(&self) -> Target {
        self.code.target()
    }

    /// Whether `address` lies in this program's code.
    pub fn contains(&self, address: u64) -> bool {
        self.code.contains(address)
    }

    fn compiled(&self, variant: Variant, check: bool) -> &Compiled {
        self.compiled[variant.index()][usize::from(check)].get_or_init(|| {
            let interest = if check {
                Checker::INTEREST
            } else {
                Interest::default()
            };
            Box::new(Compiled {
                cache: CodeCache::new(interest, Vectors::of_host().unwrap_or_default()),
                heat: Mutex::default(),
            })
        })
    }

    pub(crate) fn jit(&self, variant: Variant, check: bool) -> Jit<'_> {
        Jit {
            code: self.code.translation(variant),
            cache: &self.compiled(variant, check).cache,
        }
    }

    /// Where a kernel's dispatches keep count of what compiling it would have saved.
    pub(crate) fn heat(&self, variant: Variant, check: bool, entry: u64) -> Arc<AtomicI64> {
        Arc::clone(
            lock(&self.compiled(variant, check).heat)
                .entry(entry)
                .or_default(),
        )
    }
}

impl fmt::Display for UnsupportedProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot execute code for {}", self.0)
    }
}

impl std::error::Error for UnsupportedProcessor {}
