// Functions that the optimiser must not see through until the whole program is linked. This file
// is compiled without optimisation.

// Whether the optimiser knows the value by then.
__attribute__((always_inline, const)) _Bool __omprtl_is_constant(unsigned value) {
  return __builtin_constant_p(value);
}

#pragma clang diagnostic ignored "-Wtautological-compare"
// Returns its argument, which the optimiser learns only when it inlines this.
__attribute__((always_inline, const)) void *__omprtl_hide_until_inlined(void *pointer) {
  return __builtin_align_down(pointer, 1);
}

// The size of the variable at an address, or 0 if that is not known.
__attribute__((always_inline)) __SIZE_TYPE__ __omprtl_object_size(void *variable) { return __builtin_object_size(variable, 2); }
