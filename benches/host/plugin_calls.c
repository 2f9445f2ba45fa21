// A plugin's own time: the calls that libomptarget 16 makes for a construct, without libomptarget's
// work between them. Usage: plugin-calls CODE_OBJECT CASE
#include "measure.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
  void *address;
  const char *name;
  size_t size;
  int32_t flags, data;
};
struct image {
  char *start, *end;
  struct entry *first, *last;
};
struct kernel_arguments {
  uint32_t version, count;
  void *mappings[6];
  uint64_t trip_count, flags;
  uint32_t teams[3], thread_limit[3], dynamic_lds;
};

static int (*init_device)(int);
static struct entry **(*load_binary)(int, struct image *);
static void *(*data_alloc)(int, int64_t, void *, int);
static int (*data_delete)(int, void *, int);
static int (*data_submit_async)(int, void *, void *, int64_t, void **);
static int (*data_retrieve_async)(int, void *, void *, int64_t, void **);
static int (*launch_kernel)(int, void *, void **, intptr_t *, struct kernel_arguments *, void **);
static int (*synchronize)(int, void **);
// The old plugin has no events.
static int (*create_event)(int, void **), (*destroy_event)(int, void *);
static int (*record_event)(int, void *, void **), (*wait_event)(int, void *, void **);

#define TRY(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))
#define IF_PRESENT(function, ...) TRY(function ? function(__VA_ARGS__) : 0)
enum { DEFAULT_KIND = 3 };

static void *kernel, *mapped, *queue;
static double value;

static void launch(void) {
  struct kernel_arguments arguments = {.version = 2, .teams = {1}};
  TRY(launch_kernel(0, kernel, NULL, NULL, &arguments, &queue));
}

static void finish(void) {
  if (queue)
    TRY(synchronize(0, &queue));
}

static void empty(long count) {
  for (; count--; finish())
    launch();
}

static void map_tofrom(long count) {
  while (count--) {
    void *event = NULL, *device = data_alloc(0, sizeof value, &value, DEFAULT_KIND);
    TRY(data_submit_async(0, device, &value, sizeof value, &queue));
    IF_PRESENT(create_event, 0, &event);
    IF_PRESENT(record_event, 0, event, &queue);
    launch();
    IF_PRESENT(wait_event, 0, event, &queue);
    TRY(data_retrieve_async(0, &value, device, sizeof value, &queue));
    IF_PRESENT(record_event, 0, event, &queue);
    finish();
    IF_PRESENT(destroy_event, 0, event);
    TRY(data_delete(0, device, DEFAULT_KIND));
  }
}

static void update_to(long count) {
  for (; count--; finish())
    TRY(data_submit_async(0, mapped, &value, sizeof value, &queue));
}

static void update_from(long count) {
  for (; count--; finish())
    TRY(data_retrieve_async(0, &value, mapped, sizeof value, &queue));
}

static void alloc_free(long count) {
  while (count--)
    TRY(data_delete(0, data_alloc(0, 4096, NULL, DEFAULT_KIND), DEFAULT_KIND));
}

// libomptarget opens and starts the plugin that it would use for a program.
static void set_up(const char *path) {
  TRY(!dlopen("libomp.so.5", RTLD_NOW | RTLD_GLOBAL));
  TRY(!dlopen("libomptarget.so.16", RTLD_NOW | RTLD_GLOBAL));
  void *plugin = dlopen("libomptarget.rtl.amdgpu.nextgen.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!plugin)
    plugin = dlopen("libomptarget.rtl.amdgpu.so", RTLD_LAZY | RTLD_NOLOAD);
  TRY(!plugin);
#define FIND(function) function = dlsym(plugin, "__tgt_rtl_" #function)
  FIND(init_device), FIND(load_binary), FIND(data_alloc), FIND(data_delete), FIND(data_submit_async);
  FIND(data_retrieve_async), FIND(launch_kernel), FIND(synchronize);
  FIND(create_event), FIND(destroy_event), FIND(record_event), FIND(wait_event);

  static struct entry entry = {&entry, "nothing"};
  static struct image image = {.first = &entry, .last = &entry + 1};
  int file = open(path, O_RDONLY);
  size_t length = lseek(file, 0, SEEK_END);
  image.start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  image.end = image.start + length;
  TRY(init_device(0));
  struct entry **table = load_binary(0, &image);
  TRY(!table);
  kernel = table[0]->address;
  mapped = data_alloc(0, sizeof value, &value, DEFAULT_KIND);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  set_up(argv[1]);
  if (!measure_basic(argv[2], (struct basic_operations){empty, map_tofrom, update_to, update_from}))
    measure(alloc_free, 0, 0);
  return 0;
}
