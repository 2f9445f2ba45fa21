/* Comes before each program here. Built with FIXED as 1, the program is its corrected twin. */
#if FIXED
#define IF_FIXED(...) __VA_ARGS__
#else
#define IF_FIXED(...)
#endif
/* The checks read the source, and would take the word "atomic" at its face. */
#define GUARDED_IF_FIXED IF_FIXED(_Pragma("omp atomic"))
