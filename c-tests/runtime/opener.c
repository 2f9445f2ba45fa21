// Like an interpreter: a program without OpenMP that opens and closes an offloading library.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  alarm(60); // Ends a hang.
  for (int round = 0; round < 3; round++) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    if (!library || ((int (*)(void))dlsym(library, "opened_count"))() != 102)
      return 1;
    dlclose(library);
  }
  puts("PASS");
}
