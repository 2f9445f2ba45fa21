// An HSA library that lacks nearly everything.
int hsa_init(void) { return 0; }
