// Whether the optimiser knows the value once the whole program is linked. This file is compiled
// without optimisation, which would answer the question too early.
__attribute__((always_inline, const)) _Bool __omprtl_is_constant(unsigned value) {
  return __builtin_constant_p(value);
}
