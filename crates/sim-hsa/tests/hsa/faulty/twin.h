/* Comes before each program here. Built with FIXED as 1, the program is its corrected twin. */
#if FIXED
#define IF_FIXED(...) __VA_ARGS__
#else
#define IF_FIXED(...)
#endif
