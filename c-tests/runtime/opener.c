// Like an interpreter: a program without OpenMP that opens and closes an offloading library. Further
// arguments are settings, which it makes only once the library is open.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  alarm(60); // Ends a hang.
  for (int round = 0; round < 3; round++) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    for (int i = 2; i < argc; i++)
      putenv(argv[i]);
    if (!library || ((int (*)(void))dlsym(library, "opened_count"))() <= 100)
      return 1;
    dlclose(library);
  }
  puts("PASS");
}
