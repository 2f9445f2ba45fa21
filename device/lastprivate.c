// `lastprivate` on `distribute parallel for` in an SPMD kernel.
//
// Clang allocates the team's copy of such a variable with __kmpc_alloc_shared, but from every
// thread, so each has its own. Only the thread that ran the last iteration has the value. The inner
// loop knows which that is, so it sets the outer loop's `is_last`, which decides who copies it out.

// That `is_last`, in the team that has the last iteration. It is on the stack, at the same address
// in every lane. It stays null in a kernel without such a variable, so the code below folds away.
TEAM_VARIABLE __typeof__(int32_t *) outer_is_last[MAX_WAVES];
static uint32_t distributed_lastprivate;
#define NOT_YET_KNOWN ((int32_t *)sizeof(int32_t))

INLINE static void start_lastprivate(context_t context) {
  if (PROGRAM_USES(distributed_lastprivate) && mode(context) == SPMD)
    outer_is_last[wave_id()] = NULL;
}

INLINE static void note_team_variable(context_t context) {
  if ((context & (MODE_BITS | IN_PARALLEL)) == SPMD) {
    NOTE_USE(distributed_lastprivate);
    outer_is_last[wave_id()] = NOT_YET_KNOWN;
  }
}

INLINE static int32_t *awaited_is_last(context_t context) {
  return PROGRAM_USES(distributed_lastprivate) && mode(context) == SPMD ? outer_is_last[wave_id()] : NULL;
}

// `is_last` says whether the team has the last iteration.
INLINE static void start_outer_loop(context_t context, int32_t *is_last) {
  if (!awaited_is_last(context))
    return;
  outer_is_last[wave_id()] = *is_last ? is_last : NULL;
  *is_last &= hardware_thread() == 0;
}

// The team's last chunk is the last to get here.
INLINE static void note_inner_loop(context_t context, int32_t is_last) {
  int32_t *outer = in_outermost_region(context) ? awaited_is_last(context) : NULL;
  if (outer && outer != NOT_YET_KNOWN)
    *outer = is_last;
}
