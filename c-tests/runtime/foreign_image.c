// Registers the start of an NVIDIA image by hand, as no CUDA toolchain is needed for that.
#include <stdint.h>
#include <stdio.h>

struct image {
  const void *start, *end, *entries_begin, *entries_end;
};
struct descriptor {
  int32_t count;
  struct image *images;
  const void *entries_begin, *entries_end;
};
void __tgt_register_lib(struct descriptor *);
int __tgt_get_num_devices(void);

int main(void) {
  enum { EM_CUDA = 190 };
  static const unsigned char header[64] = {0x7f, 'E', 'L', 'F', 2, 1, 1, [18] = EM_CUDA};
  static struct image image = {header, header + sizeof header};
  static struct descriptor descriptor = {1, &image};
  __tgt_register_lib(&descriptor);
  printf("%d devices\n", __tgt_get_num_devices());
}
