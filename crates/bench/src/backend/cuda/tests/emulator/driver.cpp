// Stands in for libcuda, with three small GPUs. It refuses what the driver's manual says is an
// error, and its clock advances by one millisecond for each kernel. Each host thread has its own.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "threads.hpp"

namespace {

enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  INVALID_HANDLE = 400,
  CAPTURE_UNSUPPORTED = 900,
};

struct Gpu {
  const char* name;
  int capability, shared_bytes;
};
const Gpu GPUS[] = {{"Emulated Hopper", 90, 227 << 10},
                    {"Emulated Ampere", 86, 99 << 10},
                    {"Emulated Turing", 75, 64 << 10}};
constexpr std::size_t MEMORY_BYTES = 64 << 20;
constexpr char NO_CLUSTER[] = "#ifndef CLUSTER\n#define CLUSTER 1\n#endif\n";

using Graph = std::vector<std::function<void()>>;

struct Stream {
  const Gpu* context;
  Graph* capture;
};

struct Config {
  unsigned grid[3], block[3], shared_bytes;
  Stream* stream;
  const void* attributes;
  unsigned attribute_count;
};

// Also its one function.
struct Module {
  const Gpu* context;
  std::string source;
  void* library = nullptr;
  const emulator::Entry* entry = nullptr;
  unsigned shared_bytes = 48 << 10;
};

thread_local const Gpu* current;
thread_local std::map<char*, std::size_t> allocations;
thread_local float clock_ms;
thread_local int version = 13000, start_status;

Status enqueue(Stream* stream, std::function<void()> work) {
  if (stream->context != current) return INVALID_CONTEXT;
  stream->capture ? stream->capture->push_back(work) : work();
  return SUCCESS;
}

std::size_t free_bytes() {
  std::size_t free = MEMORY_BYTES;
  for (const auto& allocation : allocations) free -= allocation.second;
  return free;
}

// A buffer ends within 16 bytes of a page that faults, and has another before it.
struct Pages {
  const std::size_t page = sysconf(_SC_PAGESIZE), padded,
                    usable = (padded + page - 1) / page * page;
  const std::size_t total = usable + 2 * page, offset = page + usable - padded;
  explicit Pages(std::size_t bytes) : padded((bytes + 15) / 16 * 16) {}
};

void* compile(const std::string& source) {
  char path[] = P_tmpdir "/tokenroof-kernel-XXXXXX";
  close(mkstemp(path));
  // KERNEL_COMPILER comes from the build, and traps on misalignment, overflow and bad subscripts.
  std::FILE* const compiler = popen((std::string(KERNEL_COMPILER " -o ") + path).c_str(), "we");
  std::fputs(source.c_str(), compiler);
  void* const library = pclose(compiler) == 0 ? dlopen(path, RTLD_NOW) : nullptr;
  unlink(path);
  return library;
}

}  // namespace

extern "C" {

// For tests.
void emulate_driver(int cuda_version, int status) { version = cuda_version, start_status = status; }
unsigned long long emulated_multiply_adds() { return emulator::multiply_adds; }
unsigned long long emulated_allocations() { return allocations.size(); }

int cuInit(unsigned) { return start_status; }
Status cuDriverGetVersion(int* number) { return *number = version, SUCCESS; }
Status cuDeviceGetCount(int* count) { return *count = std::size(GPUS), SUCCESS; }
Status cuDeviceGet(int* device, int number) { return *device = number, SUCCESS; }
Status cuDeviceGetName(char* name, int len, int device) {
  return std::snprintf(name, len, "%s", GPUS[device].name), SUCCESS;
}

Status cuDeviceGetUuid(char* uuid, int device) { return std::memset(uuid, device, 16), SUCCESS; }
Status cuDeviceGetUuid_v2(char* uuid, int device) { return cuDeviceGetUuid(uuid, device); }
Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum {
    CLOCK_KHZ = 13,
    MULTIPROCESSORS = 16,
    L2_BYTES = 38,
    MAJOR = 75,
    MINOR = 76,
    MOST_SHARED = 97
  };
  const Gpu& gpu = GPUS[device];
  const std::map<int, int> values = {{CLOCK_KHZ, 1000},
                                     {MULTIPROCESSORS, 2},
                                     {L2_BYTES, 1024},
                                     {MAJOR, gpu.capability / 10},
                                     {MINOR, gpu.capability % 10},
                                     {MOST_SHARED, gpu.shared_bytes}};
  return values.count(attribute) ? (*value = values.at(attribute), SUCCESS) : INVALID_VALUE;
}

Status cuDevicePrimaryCtxRetain(const Gpu** context, int device) {
  return *context = &GPUS[device], SUCCESS;
}
Status cuDevicePrimaryCtxRelease_v2(int) { return current = nullptr, SUCCESS; }
Status cuCtxSetCurrent(const Gpu* context) { return current = context, SUCCESS; }

Status cuStreamCreate(Stream** stream, unsigned) {
  return *stream = new Stream{current, nullptr}, SUCCESS;
}
Status cuStreamSynchronize(Stream* stream) {
  return stream->capture ? CAPTURE_UNSUPPORTED : SUCCESS;
}
Status cuStreamDestroy_v2(Stream* stream) { return delete stream, SUCCESS; }

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return *free = free_bytes(), *total = MEMORY_BYTES, SUCCESS;
}

Status cuMemAlloc_v2(char** address, std::size_t bytes) {
  if (!current) return INVALID_CONTEXT;
  if (bytes == 0) return INVALID_VALUE;
  if (bytes > free_bytes()) return OUT_OF_MEMORY;
  const Pages pages(bytes);
  char* const start =
      static_cast<char*>(mmap(nullptr, pages.total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + pages.page, pages.usable, PROT_READ | PROT_WRITE);
  std::memset(start + pages.page, emulator::POISON, pages.usable);
  allocations[*address = start + pages.offset] = bytes;
  return SUCCESS;
}

Status cuMemFree_v2(char* address) {
  const std::size_t bytes = allocations.at(address);
  const Pages pages(bytes);
  for (std::size_t at = bytes; at < pages.padded; ++at)
    if (address[at] != char(emulator::POISON)) emulator::fail("a kernel wrote past a buffer's end");
  munmap(address - pages.offset, pages.total);
  return allocations.erase(address), SUCCESS;
}

Status cuMemsetD8Async(char* to, unsigned char byte, std::size_t len, Stream* stream) {
  return enqueue(stream, [=] { std::memset(to, byte, len); });
}
Status cuMemcpyHtoDAsync_v2(char* to, const void* from, std::size_t len, Stream* stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, len); });
}
Status cuMemcpyDtoHAsync_v2(char* to, const void* from, std::size_t len, Stream* stream) {
  return cuMemcpyHtoDAsync_v2(to, from, len, stream);
}

// Only a matrix of bytes, in boxes that are a swizzle wide.
Status cuTensorMapEncodeTiled(TensorMap::Matrix** map, int type, unsigned rank, const char* bytes,
                              const unsigned long long* sizes, const unsigned long long* strides,
                              const unsigned* box, const unsigned* steps, int interleave,
                              int swizzle, int, int fill) {
  constexpr int SWIZZLE_128 = 3;
  thread_local std::deque<TensorMap::Matrix> matrices;
  if (std::size_t(map) % 64 || std::size_t(bytes) % 16 || type || rank != 2 || strides[0] % 16 ||
      box[0] != 128 || box[1] > 256 || steps[0] * steps[1] != 1 || interleave ||
      swizzle != SWIZZLE_128 || fill)
    return INVALID_VALUE;
  matrices.push_back({bytes, sizes[0], sizes[1], strides[0], box[1]});
  return *map = &matrices.back(), SUCCESS;
}

Status cuModuleLoadData(Module** module, const char* image) {
  return *module = new Module{current, image}, SUCCESS;
}

Status cuModuleGetFunction(Module** function, Module* module, const char* name) {
  module->library = compile(module->source + NO_CLUSTER + "EXPORT_KERNEL(" + name + ")\n");
  if (!module->library) return INVALID_IMAGE;
  module->entry = static_cast<const emulator::Entry*>(dlsym(module->library, "entry"));
  return *function = module, SUCCESS;
}

Status cuModuleUnload(Module* module) {
  if (module->library) dlclose(module->library);
  return delete module, SUCCESS;
}

Status cuFuncSetAttribute(Module* function, int attribute, int value) {
  constexpr int MOST_DYNAMIC_SHARED = 8;
  if (attribute != MOST_DYNAMIC_SHARED || value > function->context->shared_bytes)
    return INVALID_VALUE;
  return function->shared_bytes = value, SUCCESS;
}

// The one attribute in use lets a kernel start early, which here none does.
Status cuLaunchKernelEx(const Config* config, Module* function, void** arguments, void**) {
  const unsigned blocks = config->grid[0], threads = config->block[0];
  const unsigned shared_bytes = config->shared_bytes;
  if (config->attribute_count && function->context->capability < 90) return INVALID_VALUE;
  const emulator::Entry& entry = *function->entry;
  if (function->context != current) return INVALID_HANDLE;
  if (blocks == 0 || blocks >> 31 || blocks % entry.cluster_blocks ||
      config->grid[1] * config->grid[2] * config->block[1] * config->block[2] != 1 ||
      threads != entry.threads || threads > 1024 || threads % 32 ||
      shared_bytes > function->shared_bytes)
    return INVALID_VALUE;
  std::vector<void*> buffers;
  for (unsigned at = 0; at < entry.arguments; ++at)
    buffers.push_back(*static_cast<void**>(arguments[at]));
  return enqueue(config->stream, [=]() mutable {
    emulator::run_grid(entry, blocks, shared_bytes, buffers.data());
    clock_ms += 1;
  });
}

// An event is its time, negative until it has one.
Status cuEventCreate(float** event, unsigned) { return *event = new float(-1), SUCCESS; }
Status cuEventDestroy_v2(float* event) { return delete event, SUCCESS; }

Status cuEventRecordWithFlags(float* event, Stream* stream, unsigned external) {
  if (stream->capture && !external) return SUCCESS;
  return enqueue(stream, [=] { *event = clock_ms; });
}

Status cuEventElapsedTime(float* milliseconds, float* start, float* end) {
  return *start < 0 || *end < 0 ? INVALID_HANDLE : (*milliseconds = *end - *start, SUCCESS);
}

Status cuStreamBeginCapture_v2(Stream* stream, int) { return stream->capture = new Graph, SUCCESS; }
Status cuStreamEndCapture(Stream* stream, Graph** graph) {
  return *graph = stream->capture, stream->capture = nullptr, SUCCESS;
}
Status cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long) {
  return *instance = new Graph(*graph), SUCCESS;
}
Status cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
Status cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

Status cuGraphLaunch(Graph* graph, Stream* stream) {
  return enqueue(stream, [=] {
    for (const auto& node : *graph) node();
  });
}
}
