// Stands in front of the C library's header for clang 16 to 18, whose device code can call no
// variadic function but printf.
#include_next <stdio.h>

#if defined(__AMDGCN__) && !defined(fprintf)
#pragma omp begin declare target
#ifdef __cplusplus
extern "C"
#endif
const char *__omprtl_format_for_stream(void *stream, const char *format) __attribute__((format_arg(2)));
#pragma omp end declare target

#define fprintf(stream, format, ...) printf(__omprtl_format_for_stream(stream, format), ##__VA_ARGS__)
#endif
