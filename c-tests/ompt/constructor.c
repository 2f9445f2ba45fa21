// A library without offload code, whose constructor calls back into the program.
void in_constructor(void);

__attribute__((constructor)) static void construct(void) { in_constructor(); }
