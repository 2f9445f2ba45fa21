/* Device code. Every kernel takes two words. */
#define VISIBLE __attribute__((visibility("protected")))
#define KERNEL VISIBLE __attribute__((amdgpu_kernel)) void
#define LDS __attribute__((address_space(3), loader_uninitialized))

VISIBLE int table[3] = {10, 20, 30};
VISIBLE int *last_entry = &table[2];
VISIBLE int zeroed[5000];

KERNEL store(int *to, long value) { *to = value; }

KERNEL store_constant(int *to, long unused) { *to = 0x5eed0000; }

KERNEL move(int *to, const int *from) { *to = *from + 1; }

KERNEL read_globals(int *to, long index) { *to = *last_entry + zeroed[index]; }

KERNEL number_threads(int *to, long group_size) {
  int id = __builtin_amdgcn_workgroup_id_x() * group_size + __builtin_amdgcn_workitem_id_x();
  to[id] = id;
}

KERNEL await_flag(int *flag, int *started) {
  __atomic_store_n(started, 1, __ATOMIC_SEQ_CST);
  while (!__atomic_load_n(flag, __ATOMIC_SEQ_CST)) __builtin_amdgcn_s_sleep(1);
}

KERNEL trap(int *unused, long wanted) {
  if (wanted) __builtin_trap();
}

KERNEL illegal_instruction(int *unused, long also_unused) { __asm__ volatile(".long 0xffffffff"); }

KERNEL call(void (*function)(void), long unused) { function(); }

static volatile LDS int team_array[16];

KERNEL write_lds(int *unused, long index) { team_array[index] = 1; }

KERNEL write_stack(int *unused, long index) {
  volatile int local[16];
  local[index] = 1;
}

KERNEL unreleased_barrier(int *unused, long also_unused) {
  if (__builtin_amdgcn_workitem_id_x() == 0) team_array[0] = 0;
  __builtin_amdgcn_s_barrier();
  if (__builtin_amdgcn_workitem_id_x() < 64) {
    __builtin_amdgcn_s_barrier();
    team_array[0] = 1;
  } else {
    while (!team_array[0]) __builtin_amdgcn_s_sleep(1);
  }
}
