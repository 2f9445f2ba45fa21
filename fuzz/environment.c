// A kernel with the symbols that an OpenMP compiler puts beside one.
#define EXPORTED __attribute__((visibility("protected"), used))
EXPORTED __attribute__((amdgpu_kernel)) void saxpy(void *environment) {}
EXPORTED const int saxpy_kernel_environment[12] = {2 << 16, 1, 256, 0, 0, 8, 1024};
EXPORTED const char saxpy_exec_mode = 2;
