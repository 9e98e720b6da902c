#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <set>

typedef std::vector<std::function<void()>> Work;
struct CUctx_st {};
struct CUstream_st { Work queued, captured; bool capturing; };
struct CUgraph_st { Work work; };
struct CUgraphExec_st { Work work; };
struct CUmod_st { std::string image; };

struct Block { size_t bytes, mapped; char* mapping; bool host; };

Settings settings;
static CUctx_st primary;
static thread_local CUcontext current;
static bool initialised, faulted;
static int retained;
static std::map<const char*, Block> blocks;
static std::set<CUstream> streams;
static std::string broken;

extern "C" long long* mockSetting(const char* name) {
#define SETTING(field) if (!strcmp(name, #field)) return &settings.field;
  SETTING(memoryLimit) SETTING(refuseFused) SETTING(refuseMatmul) SETTING(wrongFused) SETTING(faultInFused)
  SETTING(violations) SETTING(live) SETTING(graphLaunches) SETTING(deviceBytes)
  return nullptr;
}

extern "C" void mockBreak(const char* kernel) { broken = kernel; }

bool violated(const char* function, const char* rule) {
  fprintf(stderr, "mock: %s requires %s\n", function, rule);
  settings.violations++;
  return true;
}

static bool within(const void* start, size_t bytes, bool host) {
  auto next = blocks.upper_bound((const char*)start);
  if (next == blocks.begin()) return false;
  auto& [first, block] = *--next;
  return block.host == host && (const char*)start + bytes <= first + block.bytes;
}

bool idle() {
  for (auto s : streams) if (s->capturing || !s->queued.empty()) return false;
  return true;
}

bool inContext() { return retained > 0 && current == &primary; }
bool onDevice(const void* start, size_t bytes) { return within(start, bytes, false) && uintptr_t(start) % 16 == 0; }
bool isStream(CUstream s) { return inContext() && streams.count(s); }
void enqueue(CUstream s, std::function<void()> work) { (s->capturing ? s->captured : s->queued).push_back(work); }
void fault() { faulted = true; }

static const CUresult invalid = CUDA_ERROR_INVALID_VALUE;

// After a fault, any further work returns the same error.
#define SOUND if (faulted) return CUDA_ERROR_ILLEGAL_ADDRESS

static CUresult allocate(void** start, size_t bytes, bool host) {
  SOUND;
  REQUIRE(inContext() && bytes > 0, invalid);
  for (auto s : streams) REQUIRE(!s->capturing, invalid);
  if (!host && settings.memoryLimit && settings.deviceBytes + (long long)bytes > settings.memoryLimit) return CUDA_ERROR_OUT_OF_MEMORY;
  size_t page = getpagesize(), padded = (bytes + 31) / 32 * 32, usable = (padded + page - 1) / page * page;
  char* mapping = (char*)mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(mapping + page, usable, PROT_READ | PROT_WRITE);
  memset(mapping + page, 0xff, usable);
  *start = mapping + page + usable - padded;
  blocks[(char*)*start] = {bytes, usable + 2 * page, mapping, host};
  settings.live++;
  if (!host) settings.deviceBytes += bytes;
  return CUDA_SUCCESS;
}

static CUresult release(void* start, bool host) {
  auto found = blocks.find((char*)start);
  REQUIRE(inContext() && found != blocks.end() && found->second.host == host && idle(), invalid);
  munmap(found->second.mapping, found->second.mapped);
  settings.live--;
  if (!host) settings.deviceBytes -= found->second.bytes;
  blocks.erase(found);
  return CUDA_SUCCESS;
}

#define OK return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult code, const char** name) {
  *name = code == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
        : code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_INVALID_VALUE";
  OK;
}
CUresult cuInit(unsigned flags) { REQUIRE(flags == 0, invalid); initialised = true; OK; }
CUresult cuDriverGetVersion(int* version) { *version = CUDA_VERSION; OK; }
CUresult cuDeviceGetCount(int* count) { REQUIRE(initialised, invalid); *count = 1; OK; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { REQUIRE(ordinal == 0, invalid); *device = 0; OK; }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { snprintf(name, size, "mock GPU"); OK; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; OK;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 1; OK;  // so that small tensors make the kernels loop
    default: return invalid;
  }
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { retained++; settings.live++; *context = &primary; OK; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  REQUIRE(retained > 0, invalid);
  settings.live--;
  if (--retained == 0) faulted = false;
  OK;
}
CUresult cuCtxSetCurrent(CUcontext context) { REQUIRE(context == &primary && retained > 0, invalid); current = context; OK; }

CUresult cuStreamCreate(CUstream* s, unsigned) { REQUIRE(inContext(), invalid); streams.insert(*s = make<CUstream_st>()); OK; }
CUresult cuStreamDestroy(CUstream s) { REQUIRE(isStream(s), invalid); streams.erase(s); unmake(s); OK; }
CUresult cuStreamSynchronize(CUstream s) {
  REQUIRE(isStream(s) && !s->capturing, invalid);
  for (auto& work : std::exchange(s->queued, {})) if (!faulted) work();
  return faulted ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return allocate((void**)address, bytes, false); }
CUresult cuMemFree(CUdeviceptr address) { return release((void*)address, false); }
CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned) { return allocate(start, bytes, true); }
CUresult cuMemFreeHost(void* start) { return release(start, true); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream s) {
  REQUIRE(isStream(s) && onDevice((void*)to, bytes), invalid);
  enqueue(s, [=] { memset((void*)to, value, bytes); });
  OK;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream s) {
  REQUIRE(isStream(s) && onDevice((void*)to, bytes) && within(from, bytes, true), invalid);
  enqueue(s, [=] { memcpy((void*)to, from, bytes); });
  OK;
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream s) {
  REQUIRE(isStream(s) && onDevice((void*)from, bytes) && within(to, bytes, true), invalid);
  enqueue(s, [=] { memcpy(to, (void*)from, bytes); });
  OK;
}

// The image is real machine code. Only its symbols are used, to tell which kernels it holds.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  auto header = (const Elf64_Ehdr*)image;
  REQUIRE(inContext() && !memcmp(image, ELFMAG, SELFMAG) && header->e_machine == EM_CUDA, invalid);
  (*module = make<CUmod_st>())->image.assign((const char*)image, header->e_shoff);
  OK;
}
CUresult cuModuleUnload(CUmodule module) { REQUIRE(inContext(), invalid); unmake(module); OK; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  auto has = [&](std::string kernel) { return module->image.find(".text." + kernel + '\0') != std::string::npos; };
  auto& table = has("partialSums") ? floats::table : halves::table;
  REQUIRE(inContext() && has(name) && table.count(name), invalid);
  *function = &table[name];
  OK;
}
CUresult cuLaunchKernel(CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream s, void** arguments, void** extra) {
  REQUIRE(isStream(s) && gridX > 0 && gridY * gridZ * blockY * blockZ == 1 && blockX > 0 && blockX <= 256 && !sharedBytes && !extra, invalid);
  std::vector<uint64_t> words;
  for (; *arguments; arguments++) words.push_back(*(uint64_t*)*arguments);
  REQUIRE(words.size() == f->arity, invalid);
  for (auto w : words) REQUIRE(w >> 32 == 0 || within((void*)w, 1, true) || within((void*)w, 1, false), invalid);
  for (auto table : {&halves::table, &floats::table}) if (table->count(broken) && f == &table->at(broken)) OK;
  enqueue(s, [=] {
    gridDim.x = gridX, blockDim.x = blockX;
    // Backwards, since a GPU promises no order.
    for (blockIdx.x = gridX; blockIdx.x-- > 0;) for (threadIdx.x = blockX; threadIdx.x-- > 0;) f->run(words.data());
  });
  OK;
}

CUresult cuStreamBeginCapture(CUstream s, CUstreamCaptureMode) { SOUND; REQUIRE(isStream(s) && !s->capturing, invalid); s->capturing = true; OK; }
CUresult cuStreamEndCapture(CUstream s, CUgraph* graph) {
  REQUIRE(isStream(s) && s->capturing, invalid);
  s->capturing = false;
  (*graph = make<CUgraph_st>())->work = std::exchange(s->captured, {});
  OK;
}
CUresult cuGraphDestroy(CUgraph graph) { unmake(graph); OK; }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long flags) {
  REQUIRE(inContext() && flags == 0, invalid);
  (*exec = make<CUgraphExec_st>())->work = graph->work;
  OK;
}
CUresult cuGraphLaunch(CUgraphExec exec, CUstream s) {
  SOUND;
  REQUIRE(isStream(s) && !s->capturing, invalid);
  s->queued.insert(s->queued.end(), exec->work.begin(), exec->work.end());
  settings.graphLaunches++;
  OK;
}
CUresult cuGraphExecDestroy(CUgraphExec exec) { REQUIRE(inContext(), invalid); unmake(exec); OK; }

#undef OK
