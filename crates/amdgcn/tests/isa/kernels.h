// What the test kernels share. The tests put this before each of their sources.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define LOAD(cell) __atomic_load_n(cell, __ATOMIC_ACQUIRE)
#define STORE(cell, value) __atomic_store_n(cell, value, __ATOMIC_RELEASE)
#define ADD(cell, value) __atomic_fetch_add(cell, value, __ATOMIC_RELAXED)

static inline void barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
