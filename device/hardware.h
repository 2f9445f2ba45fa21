// The GPU: where a thread is, and how threads see each other's memory.

// Clang 20 and 21 deprecate the macro that tells the wave size, and streams are plain pointers here.
#pragma clang diagnostic ignored "-Wdeprecated-pragma"
#pragma clang diagnostic ignored "-Wbuiltin-requires-header"

#include <omprtl_grid_values.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE __attribute__((always_inline))
#define COLD __attribute__((noinline, cold))
// For functions that a program may define itself.
#define REPLACEABLE __attribute__((weak))
#define ANY_MEMORY __attribute__((address_space(0)))
#define TEAM_MEMORY __attribute__((address_space(3)))
#define CONSTANT_MEMORY __attribute__((address_space(4)))
// One for each team, in LDS. It starts with arbitrary contents.
#define TEAM_VARIABLE static TEAM_MEMORY __attribute__((loader_uninitialized))

#define WAVE_SIZE ((uint32_t)OMPRTL_GV(WARP_SIZE))
// An array's size needs a constant, which OMPRTL_GV is not in every release.
#ifdef __GFX9__
#define MAX_WAVES OMPRTL_GV_AMDGPU_WAVE64_MAX_WARP_NUMBER
#else
#define MAX_WAVES OMPRTL_GV_AMDGPU_WAVE32_MAX_WARP_NUMBER
#endif
#define MAX_THREADS OMPRTL_GV_AMDGPU_WAVE32_MAX_WG_SIZE

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(value, power_of_two) (((value) + (power_of_two) - 1) & -(__typeof__(value))(power_of_two))

// Atomics are relaxed, and FENCE orders them. These built-ins are the ones with a scope that every
// release has.
enum { TEAM_SCOPE = 3, DEVICE_SCOPE = 4 };
#define LOAD(place, scope) __hip_atomic_load(place, __ATOMIC_RELAXED, scope)
#define STORE(place, value, scope) __hip_atomic_store(place, value, __ATOMIC_RELAXED, scope)
#define FETCH_ADD(place, value, scope) __hip_atomic_fetch_add(place, value, __ATOMIC_RELAXED, scope)
#define COMPARE_EXCHANGE(place, expected, value) \
  __hip_atomic_compare_exchange_strong(place, expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, DEVICE_SCOPE)
#define FENCE(order, scope) __builtin_amdgcn_fence(__ATOMIC_##order, scope)

// Defines a variable for the host to fill in, from inside the function that reads it. The variable
// is thus dropped with the function, and the host provides only what the program can use.
#define DEFINE_FOR_HOST(name, bytes)                                                             \
  __asm__ volatile(".ifndef " #name "\n.pushsection .data\n.weak " #name "\n.protected " #name   \
                   "\n.type " #name ",@object\n.size " #name "," #bytes "\n.p2align 3\n" #name   \
                   ": .zero " #bytes "\n.popsection\n.endif")
#define SET_BY_HOST __attribute__((visibility("protected")))

// A rarely used feature calls NOTE_USE, and the code that supports it elsewhere asks PROGRAM_USES.
// In a program without the feature nothing writes the flag, and that code is optimised away.
__attribute__((const)) bool __omprtl_is_constant(unsigned value);
#define NOTE_USE(flag) STORE(&flag, 1, DEVICE_SCOPE)
#define PROGRAM_USES(flag) (!__omprtl_is_constant(flag) || flag)

// Hides a value from the optimiser.
INLINE static uint32_t opaque(uint32_t value) {
  __asm__("" : "+v"(value));
  return value;
}

INLINE static bool is_in_lds(const void *pointer) { return __builtin_amdgcn_is_shared((ANY_MEMORY const void *)pointer); }
INLINE static bool is_on_stack(const void *pointer) { return __builtin_amdgcn_is_private((ANY_MEMORY const void *)pointer); }

struct dispatch_packet {
  uint16_t header, setup, group_size[3], reserved;
  uint32_t grid_size[3], private_bytes, lds_bytes;
};

INLINE static CONSTANT_MEMORY const struct dispatch_packet *dispatch_packet(void) {
  return (CONSTANT_MEMORY const struct dispatch_packet *)__builtin_amdgcn_dispatch_ptr();
}

#if OMPRTL_CODE_OBJECT_VERSION >= 5
struct implicit_arguments {
  uint32_t group_count[3];
  uint16_t group_size[3];
};
#define IMPLICIT_ARGUMENTS ((CONSTANT_MEMORY const struct implicit_arguments *)__builtin_amdgcn_implicitarg_ptr())

INLINE static uint32_t group_size(int axis) { return IMPLICIT_ARGUMENTS->group_size[axis]; }
INLINE static uint32_t group_count(int axis) { return IMPLICIT_ARGUMENTS->group_count[axis]; }
#else
INLINE static uint32_t group_size(int axis) { return dispatch_packet()->group_size[axis]; }
INLINE static uint32_t group_count(int axis) { return dispatch_packet()->grid_size[axis] / group_size(axis); }
#endif

INLINE static uint32_t team_id(void) { return __builtin_amdgcn_workgroup_id_x(); }
INLINE static uint32_t team_count(void) { return group_count(0); }

INLINE static uint32_t hardware_threads(void) {
  uint32_t threads = group_size(0);
  __builtin_assume(threads - 1 < MAX_THREADS);
  return threads;
}

INLINE static uint32_t hardware_thread(void) { return __builtin_amdgcn_workitem_id_x(); }
INLINE static uint32_t wave_id(void) { return hardware_thread() / WAVE_SIZE; }

INLINE static uint32_t lane_id(void) {
  uint32_t low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
  return WAVE_SIZE == 32 ? low : __builtin_amdgcn_mbcnt_hi(~0u, low);
}

// A bit for each active lane in which the condition holds.
INLINE static uint64_t lanes_where(bool condition) {
  enum { NOT_EQUAL = 33 };
  return __builtin_amdgcn_uicmp(condition, 0, NOT_EQUAL);
}

// The compiler can branch straight on a ballot, but each wave size has its own.
INLINE static bool any_lane(bool condition) {
#ifdef __GFX9__
  return __builtin_amdgcn_ballot_w64(condition);
#else
  return __builtin_amdgcn_ballot_w32(condition);
#endif
}

INLINE static bool is_first_active_lane(void) { return lane_id() == (uint32_t)__builtin_ctzll(lanes_where(true)); }

// Runs a statement for the active lanes one after another. Lanes run in lockstep, so one that
// waited for its neighbour would wait for ever.
#define ONE_LANE_AT_A_TIME                                                        \
  for (uint64_t waiting = lanes_where(true); waiting; waiting &= waiting - 1)     \
    if (lane_id() == (uint32_t)__builtin_ctzll(waiting))

// Waits for every wave of the team that has not ended.
INLINE static void hardware_barrier(void) {
  FENCE(RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  FENCE(ACQUIRE, "workgroup");
}

// A lock among all teams, for one lane of a wave at a time. `volatile` and the empty statements
// keep the optimiser, which may believe that one thread runs alone, from removing it.
INLINE static void acquire_spin_lock(volatile uint32_t *lock) {
  // Waiters only read, which leaves the cache line to the owner.
  for (uint32_t unlocked = 0; LOAD(lock, DEVICE_SCOPE) || !COMPARE_EXCHANGE(lock, &unlocked, 1); unlocked = 0)
    __builtin_amdgcn_s_sleep(4);
  FENCE(ACQUIRE, "agent");
  __asm__ volatile("" ::: "memory");
}

INLINE static void release_spin_lock(volatile uint32_t *lock) {
  __asm__ volatile("" ::: "memory");
  FENCE(RELEASE, "agent");
  STORE(lock, 0, DEVICE_SCOPE);
}

// Differs among all threads that run at one time, in 48 bits. Kernels that overlap differ in
// their packets.
INLINE static uint64_t unique_thread_id(void) {
  uint64_t kernel = (uintptr_t)dispatch_packet() >> 6;
  kernel = ((kernel ^ kernel >> 15 ^ kernel >> 30) & 0x7fff) | 0x8000;
  return kernel << 32 | (team_id() * MAX_THREADS + hardware_thread());
}

// On some gfx11 cards `s_trap` may do nothing, so the wave then asks the driver to abort its queue, and
// halts. LLVM 22 emits that itself, but leaves the rest of the function unfinished, and the link fails.
INLINE _Noreturn static void trap(void) {
#if defined __GFX11__ && __clang_major__ >= 22
  uint32_t request;
  __asm__ volatile("s_trap 2\n"
                   "s_sendmsg_rtn_b32 %0, sendmsg(MSG_RTN_GET_DOORBELL)\n"
                   "s_waitcnt lgkmcnt(0)\n"
                   "s_and_b32 %0, %0, 0x3ff\n" // The queue's doorbell.
                   "s_or_b32 m0, %0, 0x400\n"  // The code for an aborted wave.
                   "s_sendmsg sendmsg(MSG_INTERRUPT)\n"
                   "s_sethalt 5\n"
                   "s_branch -2"
                   : "=&s"(request)::"memory");
  __builtin_unreachable();
#else
  __builtin_trap();
#endif
}
