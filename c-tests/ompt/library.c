// An offloading library, and with -DOPENER a program without offload code that opens it twice.
#ifdef OPENER
#include <dlfcn.h>
#include <omp.h>

int main(int argc, char **argv) {
  omp_get_max_threads(); // Keeps libomp loaded.
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    ((void (*)(void))dlsym(library, "launch"))();
    dlclose(library);
  }
}
#else
void launch(void) {
#pragma omp target
  ;
}
#endif
