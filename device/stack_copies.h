// Clang leaves on the stack a variable that a clause of `teams` or `distribute` makes private, though
// an inner region shares it. If the optimiser then makes the kernel SPMD, each thread has a copy. So
// after a region, a thread that has changed its copy of a scalar gives the value to the others.
// A region that shares a larger variable of this kind runs on one thread.

// Each variable needs code of its own, and much more of it takes clang 16 minutes to link.
// So a scalar that comes after these is treated as a larger variable.
enum { FIRST_ARGUMENTS = 16 };
#define FOR_FIRST_ARGUMENTS(action) \
  action(0) action(1) action(2) action(3) action(4) action(5) action(6) action(7) \
  action(8) action(9) action(10) action(11) action(12) action(13) action(14) action(15)

__attribute__((const)) size_t __omprtl_object_size(void *variable);

// 0 for a variable that is elsewhere. The optimiser knows the size once this is inlined into the kernel.
INLINE static size_t size_on_stack(void *variable) {
  size_t size = __omprtl_object_size(variable);
  return size && is_on_stack(variable) ? size : 0;
}

INLINE static size_t size_of_scalar_on_stack(void *variable) {
  size_t size = size_on_stack(variable);
  return size == 1 || size == 2 || size == 4 || size == 8 ? size : 0;
}

INLINE static uint64_t value_of_copy(void *variable) {
  uint64_t value = 0;
  __builtin_memcpy(&value, variable, size_of_scalar_on_stack(variable));
  return value;
}

// The variable may have no value yet, and the optimiser would then take any other for the same.
INLINE static uint64_t remember_copy(void *variable) {
  uint64_t value = value_of_copy(variable);
  if (size_of_scalar_on_stack(variable) && __omprtl_is_constant(value))
    __asm__("" : "+s"(value));
  __builtin_memcpy(variable, &value, size_of_scalar_on_stack(variable));
  return value_of_copy(variable);
}

TEAM_VARIABLE uint64_t agreed_value;

// All the team's threads call this. It leaves no code if the region only reads the variable.
INLINE static void reconcile_copies(void *variable, uint64_t before) {
  uint64_t value = value_of_copy(variable);
  bool is_changed = value != before;
  if (__omprtl_is_constant(is_changed) && !is_changed)
    return;
  if (hardware_thread() == 0)
    STORE(&agreed_value, value, TEAM_SCOPE);
  hardware_barrier();
  if (is_changed)
    STORE(&agreed_value, value, TEAM_SCOPE);
  hardware_barrier();
  value = LOAD(&agreed_value, TEAM_SCOPE);
  __builtin_memcpy(variable, &value, size_of_scalar_on_stack(variable));
  hardware_barrier();
}
