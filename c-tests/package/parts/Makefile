# Device code in a program, a static library and a shared one. As in many makefiles, only the
# compilations name the GPU.
CFLAGS = -O2 -Wall -Werror -MD --offload-arch=gfx1100

main: main.o libstatic.a libshared.so
	$(CC) -Werror main.o -L. -lshared libstatic.a -Wl,-rpath,'$$ORIGIN' -o $@

libstatic.a: static.o
	$(AR) rcs $@ $^

shared.o: CFLAGS += -fPIC
libshared.so: shared.o
	echo -shared $^ -o $@ >arguments
	$(CC) @arguments

-include *.d
