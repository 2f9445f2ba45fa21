//! Decides when a kernel is worth compiling.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::dispatch::Compilation;
use crate::jit;
use crate::translate::Translation;

/// Compiling an instruction takes about as long as interpreting it this many times.
const COST_PER_INSTRUCTION: i64 = 100;
/// The same for setting the compiler up.
const FIXED_COST: i64 = 10_000;
/// In a dispatch with this many, whatever the waves run is run often enough to repay compiling it.
const MANY_WAVES: u64 = 2 * COST_PER_INSTRUCTION as u64;

/// One thread's view of how much a kernel has been interpreted, over all its dispatches.
pub struct Heat {
    /// Absent if the decision has been made.
    balance: Option<Arc<AtomicI64>>,
    is_hot: bool,
    translated: u64,
}

impl Heat {
    pub fn new(
        code: Translation,
        compilation: Compilation,
        waves: u64,
        balance: impl FnOnce() -> Arc<AtomicI64>,
    ) -> Self {
        let compilation = if jit::is_supported() {
            compilation
        } else {
            Compilation::Never
        };
        let compilation = match compilation {
            Compilation::WhenHot if waves >= MANY_WAVES => Compilation::Always,
            _ => compilation,
        };
        let mut heat = Self {
            balance: (compilation == Compilation::WhenHot).then(balance),
            is_hot: compilation == Compilation::Always,
            translated: code.size(),
        };
        heat.note(code, 0);
        heat
    }

    #[inline(always)]
    pub fn is_hot(&self) -> bool {
        self.is_hot
    }

    /// Notes that some instructions have been interpreted. Those that were new count against that.
    pub fn note(&mut self, code: Translation, interpreted: u64) {
        let Some(balance) = &self.balance else {
            return;
        };
        let size = code.size();
        let new = size - std::mem::replace(&mut self.translated, size);
        let gain = interpreted as i64 - COST_PER_INSTRUCTION * new as i64;
        let warmer = |balance: i64| (balance < FIXED_COST).then_some(balance + gain);
        if balance.fetch_update(Relaxed, Relaxed, warmer).is_err() {
            (self.balance, self.is_hot) = (None, true);
        }
    }
}
