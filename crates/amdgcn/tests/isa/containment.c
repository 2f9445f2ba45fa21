// Kernels that reach to the edges of their memory, and past them. in[0] says where.

// The same instruction stores to the stack many times, and then through a wild pointer.
__attribute__((noinline)) static void set(volatile int *cell) { *cell = -1; }

KERNEL wild_pointer(long *in) {
  int local[1000];
#pragma nounroll
  for (int round = 0; round < 200; round++) set(round == 100 ? (int *)in[0] : &local[round & 1]);
}

KERNEL store_in_lds(long *in) {
  SHARED volatile char bytes[5];
  bytes[in[0]] = 1;
}

// Compilers widen both of these to a load and a compare-and-swap of a dword.
KERNEL add_to_a_byte(long *in) {
  SHARED char byte;
  if (THREAD == 0) byte = 0;
  barrier();
  ADD(&byte, 2);
  barrier();
  if (THREAD == 0) ADD((char *)&in[1], byte);
}

KERNEL meet_with_large_stacks(long *in) {
  if (THREAD != 0) return;
  ADD(&in[1], 1);
  while (LOAD(&in[1]) != in[0]) {}
}
