/* The operations that are timed, once for each library. Any failure ends the program. */
#include <stddef.h>

enum { COPY_BYTES = 64 };

void set_up(const char *image, size_t size);
void launch(void);
void copy_to_device(const void *source);
void copy_to_host(void *destination);
void synchronize(void);
