// Works around a fault of releases 17 to 19, which unoptimised programs meet.
//
// There, a call of a parallel region counts as a call through a pointer. For such calls the compiler
// gives a kernel only the LDS variables that a function whose address is taken names itself, and
// turns a use in the functions below it into a trap. So one such function names them all.

#if __clang_major__ >= 17 && __clang_major__ <= 19
#define NAME(variable) __asm__ volatile("" ::"v"(&variable))
#define NAME_IF_USED(feature, variable) \
  if (PROGRAM_USES(feature))            \
  NAME(variable)

static void name_team_variables(void) {
  NAME(wave_contexts);
  NAME(barriers_in_region);
  NAME(shared_stack);
  NAME(shared_stack_used);
  NAME(team_allocation);
  NAME(work);
  NAME(work_size);
  NAME(work_arguments);
  NAME(few_arguments);
  NAME(more_arguments);
  NAME(most_arguments);
  NAME(dispatched);
  NAME(group_values);
  NAME(broadcast_list);
  NAME(tests_in_vain);
  NAME_IF_USED(nested_regions, nested_levels);
  NAME_IF_USED(chosen_default_allocator, default_allocator);
  NAME_IF_USED(changed_controls, thread_controls);
  NAME_IF_USED(distributed_lastprivate, outer_is_last);
  NAME_IF_USED(doacross_loops, waves_in_doacross);
  NAME_IF_USED(explicit_tasks, task_flags);
}

// Where a kernel is optimised, its mode is a constant.
INLINE static void keep_deep_variables(context_t context) {
  if (!__omprtl_is_constant(mode(context)))
    __asm__ volatile("" ::"v"(name_team_variables));
}
#else
INLINE static void keep_deep_variables(context_t) {}
#endif
