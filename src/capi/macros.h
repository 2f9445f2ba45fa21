
/* Initialisers for omprtl_argument:
 *   omprtl_argument arguments[] = {OMPRTL_VALUE(count), OMPRTL_POINTER(data), OMPRTL_LOCAL(1024)};
 */
#define OMPRTL_VALUE(variable) {OMPRTL_ARGUMENT_VALUE, sizeof(variable), &(variable)}
#define OMPRTL_POINTER(address) {OMPRTL_ARGUMENT_POINTER, sizeof(void *), (address)}
#define OMPRTL_LOCAL(bytes) {OMPRTL_ARGUMENT_LOCAL, (size_t)(bytes), NULL}
