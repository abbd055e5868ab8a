// The functions of libcuda.so.1 that qopt calls, with the real ones' rules.
//
//   QOPT_MOCK_CAPABILITY  the GPU's, such as 90, or 0 for no GPU
//   QOPT_MOCK_DEVICES     how many such GPUs there are
//   QOPT_MOCK_VERSION     the driver's, such as 12030
//   QOPT_MOCK_MEMORY      their bytes
//   QOPT_MOCK_EDIT        /PATTERN/TEXT, to replace each match in the PTX
//   QOPT_MOCK_FAIL        the number of a call that fails, from 1
//   QOPT_MOCK_LOG         a file that gets a line for each call and kernel

#include "lib/runtime/cuda/DriverApi.h"
#include "test/emulator/Machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>
#include <regex>
#include <utility>

using namespace qopt::emulator;
using namespace qopt::runtime::cuda;

namespace {

constexpr Status kInvalidValue = 1, kInvalidContext = 201, kInvalidPtx = 218,
                 kInvalidHandle = 400, kNotFound = 500, kIllegalAddress = 700,
                 kUnsupportedInCapture = 900, kUnknown = 999;
/// What a kernel gets unasked.
constexpr unsigned kDefaultSharedBytes = 48 * 1024;
/// So few that blocks which loop over tiles get several.
constexpr int kNumMultiprocessors = 3;

int64_t readSetting(const char *name, int64_t otherwise) {
  const char *text = std::getenv(name);
  return text ? std::atoll(text) : otherwise;
}

using Work = std::vector<std::function<void()>>;

struct Stream {
  /// It is put off until someone waits for it.
  Work queued;
  bool isCapturing = false;
  Work captured;

  void finish() {
    for (const auto &work : std::exchange(queued, {}))
      work();
  }
};

struct Event {
  Handle stream = nullptr;
  int64_t time = 0;
};

struct Mock {
  Mock() {
    if (const char *path = std::getenv("QOPT_MOCK_LOG"))
      log.open(path);
  }
  ~Mock() {
    log << "bank conflicts: " << counters.bankConflicts
        << "\nleaked: " << objects.size() + pinned.size() << " objects, "
        << usedBytes << " bytes\n";
  }

  template <typename T>
  Handle create(T value) {
    auto object = std::make_shared<T>(std::move(value));
    objects[object.get()] = object;
    return object.get();
  }
  template <typename T>
  T &get(Handle handle) {
    require(objects.count(handle) > 0, kInvalidHandle);
    return *static_cast<T *>(handle);
  }
  Stream &getStream(Handle handle) {
    return handle ? get<Stream>(handle) : defaultStream;
  }
  void destroy(Handle handle) {
    require(objects.erase(handle) > 0, kInvalidHandle);
  }
  static void require(bool holds, Status status) {
    if (!holds)
      throw status; // NOLINT(misc-throw-by-value-catch-by-reference)
  }

  int capability = static_cast<int>(readSetting("QOPT_MOCK_CAPABILITY", 90));
  size_t totalBytes = readSetting("QOPT_MOCK_MEMORY", INT64_MAX), usedBytes = 0;
  int64_t callsToFailure = readSetting("QOPT_MOCK_FAIL", 0);
  int version = static_cast<int>(readSetting("QOPT_MOCK_VERSION", 13000));
  /// A context is the address of its GPU's number.
  std::vector<int> devices =
      std::vector<int>(readSetting("QOPT_MOCK_DEVICES", 1));
  /// By their start: the end, and the GPU, or -1 for pinned memory.
  std::map<Address, std::pair<Address, int>> ranges;
  std::map<void *, std::vector<char>> pinned;
  Stream defaultStream;
  Counters counters;
  std::ofstream log;
  std::mutex mutex;
  std::map<Handle, std::shared_ptr<void>> objects;
  std::map<const Entry *, unsigned> sharedLimits;
  GlobalMemory memory;
} mock;

/// The GPUs whose contexts have been pushed.
thread_local std::vector<int> contexts;
thread_local bool isCapturing = false;

enum class Needs : uint8_t { Nothing, Context, NoCapture };

template <typename Body>
Status call(const char *name, Needs needs, Body body) {
  std::lock_guard lock(mock.mutex);
  mock.log << name << '\n';
  if (--mock.callsToFailure == 0)
    return kUnknown;
  if (needs != Needs::Nothing && contexts.empty())
    return kInvalidContext;
  if (needs == Needs::NoCapture && isCapturing)
    return kUnsupportedInCapture;
  try {
    body();
    return kSuccess;
  } catch (Status status) {
    return status;
  } catch (const Fault &fault) {
    std::fprintf(stderr, "fault: %s\n", fault.what());
    return kIllegalAddress;
  }
}

uint8_t *resolve(Address address, size_t bytes) {
  if (!GlobalMemory::contains(address))
    return reinterpret_cast<uint8_t *>(address); // NOLINT(*-int-to-ptr)
  auto [memory, offset] = mock.memory.find(address);
  Mock::require(offset + bytes <= memory.size(), kInvalidValue);
  return memory.data() + offset;
}

std::string editPtx(const char *ptx) {
  const char *edit = std::getenv("QOPT_MOCK_EDIT");
  if (!edit)
    return ptx;
  const char *middle = std::strrchr(edit, '/');
  return std::regex_replace(ptx, std::regex(edit + 1, middle), middle + 1);
}

void launch(const LaunchConfig &config, Handle function, void **arguments) {
  const auto *entry = static_cast<const Entry *>(function);
  auto [blocks, gridY, gridZ] = config.grid;
  auto [threads, blockY, blockZ] = config.block;
  Mock::require(blocks > 0 && blocks <= INT32_MAX && threads > 0 &&
                    threads <= entry->maxThreads &&
                    gridY * gridZ * blockY * blockZ == 1 &&
                    config.sharedBytes <= mock.sharedLimits[entry],
                kInvalidValue);
  bool overlaps = config.numAttributes > 0 &&
                  config.attributes->id == kProgrammaticSerialization;
  Grid grid{blocks, threads, config.sharedBytes, overlaps, {}};
  for (size_t i = 0; i < entry->numParameters; ++i)
    grid.arguments.push_back(*static_cast<Address *>(arguments[i]));
  auto map = std::make_shared<TensorLayout>();
  if (entry->mapParameter) {
    std::memcpy(map.get(), arguments[*entry->mapParameter],
                sizeof(TensorLayout));
    grid.arguments[*entry->mapParameter] =
        reinterpret_cast<uintptr_t>(map.get());
  }
  Stream &stream = mock.getStream(config.stream);
  (stream.isCapturing ? stream.captured : stream.queued)
      .emplace_back([entry, grid, map] {
        mock.log << "kernel " << entry->name << '\n';
        runGrid(*entry, grid, mock.memory, mock.counters);
      });
}

/// Checks what the two kinds of map have in common.
TensorLayout describeTensor(int type, uint32_t rank, Address address,
                            const uint64_t *sizes, const uint64_t *strides,
                            uint32_t boxElements, uint32_t boxRows,
                            int swizzle) {
  TensorLayout map = {};
  map.address = address;
  map.rank = rank;
  map.elementBytes = type == kTf32 ? 4 : 1;
  map.boxElements = boxElements;
  map.boxRows = boxRows;
  map.swizzleBytes = 16 << swizzle;
  std::copy_n(sizes, rank, map.sizes);
  std::copy_n(strides, rank - 1, map.strides);
  Mock::require(
      address % 16 == 0 && boxElements * map.elementBytes == map.swizzleBytes &&
          std::count(sizes, sizes + rank, 0) == 0 &&
          std::all_of(strides, strides + rank - 1,
                      [](uint64_t stride) { return stride % 16 == 0; }),
      kInvalidValue);
  return map;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
extern "C" {
#define QOPT_DECLARE(name, ...) Status name(__VA_ARGS__);
QOPT_FOR_EACH_DRIVER_FUNCTION(QOPT_DECLARE)
QOPT_FOR_EACH_NEWER_DRIVER_FUNCTION(QOPT_DECLARE)
#undef QOPT_DECLARE
}

Status cuGetErrorString(Status, const char **text) {
  *text = "from the mock";
  return kSuccess;
}

Status cuInit(unsigned) {
  return call(__func__, Needs::Nothing,
              [] { Mock::require(mock.capability > 0, kNoDevice); });
}

Status cuDeviceGet(int *device, int ordinal) {
  return call(__func__, Needs::Nothing, [&] {
    Mock::require(static_cast<size_t>(ordinal) < mock.devices.size(),
                  kInvalidDevice);
    *device = mock.devices[ordinal] = ordinal;
  });
}

Status cuDriverGetVersion(int *version) {
  return call(__func__, Needs::Nothing, [&] { *version = mock.version; });
}

Status cuDeviceGetName(char *name, int length, int) {
  return call(__func__, Needs::Nothing,
              [&] { std::snprintf(name, length, "Emulated GPU"); });
}

Status cuDeviceGetAttribute(int *value, int attribute, int) {
  return call(__func__, Needs::Nothing, [&] {
    const std::map<int, int> values = {{kCapabilityMajor, mock.capability / 10},
                                       {kCapabilityMinor, mock.capability % 10},
                                       {kMultiprocessors, kNumMultiprocessors},
                                       {kClockKhz, 1000},
                                       {kMemoryClockKhz, 1000},
                                       {kMemoryBusBits, 4096}};
    *value = values.at(attribute);
  });
}

Status cuDevicePrimaryCtxRetain(Handle *context, int device) {
  return call(__func__, Needs::Nothing, [&] {
    mock.log << "device " << device << '\n';
    *context = &mock.devices.at(device);
  });
}

Status cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, Needs::Nothing, [&] {
    Mock::require(context, kInvalidContext);
    contexts.push_back(*static_cast<int *>(context));
  });
}

Status cuCtxPopCurrent_v2(Handle *) {
  return call(__func__, Needs::Context, [] { contexts.pop_back(); });
}

Status cuModuleLoadDataEx(Handle *handle, const void *ptx, unsigned numOptions,
                          int *options, void **values) {
  return call(__func__, Needs::NoCapture, [&] {
    try {
      Module module = parsePtx(editPtx(static_cast<const char *>(ptx)).c_str());
      if (module.capability > mock.capability ||
          (module.isSpecific && module.capability != mock.capability))
        throw Fault("the PTX is for another GPU");
      *handle = mock.create(std::move(module));
    } catch (const std::exception &error) {
      std::map<int, void *> given;
      for (unsigned i = 0; i < numOptions; ++i)
        given[options[i]] = values[i];
      std::snprintf(static_cast<char *>(given[kJitErrorLog]),
                    reinterpret_cast<size_t>(given[kJitErrorLogBytes]), "%s",
                    error.what());
      Mock::require(false, kInvalidPtx);
    }
  });
}

Status cuModuleUnload(Handle module) {
  return call(__func__, Needs::NoCapture, [&] { mock.destroy(module); });
}

Status cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  return call(__func__, Needs::NoCapture, [&] {
    auto &entries = mock.get<Module>(module).entries;
    Mock::require(entries.count(name) > 0, kNotFound);
    *function = &entries[name];
    mock.sharedLimits.try_emplace(&entries[name], kDefaultSharedBytes);
  });
}

Status cuFuncSetAttribute(Handle function, int attribute, int value) {
  return call(__func__, Needs::Context, [&] {
    int mostKib = mock.capability == 90 ? 227 : 99;
    Mock::require(attribute == kMaxDynamicSharedBytes &&
                      value <= mostKib * 1024,
                  kInvalidValue);
    mock.sharedLimits[static_cast<Entry *>(function)] = value;
  });
}

Status cuMemAlloc_v2(Address *address, size_t bytes) {
  return call(__func__, Needs::NoCapture, [&] {
    Mock::require(bytes > 0, kInvalidValue);
    Mock::require(bytes <= mock.totalBytes - mock.usedBytes, kOutOfMemory);
    mock.usedBytes += bytes;
    *address = mock.memory.allocate(bytes);
    mock.ranges[*address] = {*address + bytes, contexts.back()};
  });
}

Status cuMemFree_v2(Address address) {
  return call(__func__, Needs::NoCapture, [&] {
    mock.usedBytes -= mock.memory.free(address);
    mock.ranges.erase(address);
  });
}

Status cuMemAllocHost_v2(void **pointer, size_t bytes) {
  return call(__func__, Needs::NoCapture, [&] {
    std::vector<char> memory(bytes);
    *pointer = memory.data();
    auto address = reinterpret_cast<uintptr_t>(*pointer);
    mock.ranges[address] = {address + bytes, -1};
    mock.pinned[*pointer] = std::move(memory);
  });
}

Status cuMemFreeHost(void *pointer) {
  return call(__func__, Needs::NoCapture, [&] {
    Mock::require(mock.pinned.erase(pointer) > 0, kInvalidValue);
    mock.ranges.erase(reinterpret_cast<uintptr_t>(pointer));
  });
}

Status cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                              Address address) {
  return call(__func__, Needs::Nothing, [&] {
    auto range = mock.ranges.upper_bound(address);
    bool isKnown =
        range != mock.ranges.begin() && address < (--range)->second.first;
    int device = isKnown ? range->second.second : -1;
    int type =
        !isKnown ? 0
                 : static_cast<int>(device < 0 ? kPinnedMemory : kDeviceMemory);
    for (unsigned i = 0; i < count; ++i)
      *static_cast<int *>(values[i]) =
          attributes[i] == kMemoryType ? type : device;
  });
}

Status cuMemcpyAsync(Address to, Address from, size_t bytes, Handle stream) {
  return call(__func__, Needs::NoCapture, [&] {
    mock.getStream(stream).queued.emplace_back(
        [=] { std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes); });
  });
}

Status cuStreamCreate(Handle *stream, unsigned) {
  return call(__func__, Needs::Context,
              [&] { *stream = mock.create(Stream()); });
}

Status cuStreamDestroy_v2(Handle stream) {
  return call(__func__, Needs::Context, [&] { mock.destroy(stream); });
}

Status cuStreamSynchronize(Handle stream) {
  return call(__func__, Needs::NoCapture,
              [&] { mock.getStream(stream).finish(); });
}

Status cuEventCreate(Handle *event, unsigned) {
  return call(__func__, Needs::Context, [&] { *event = mock.create(Event()); });
}

Status cuEventDestroy_v2(Handle event) {
  return call(__func__, Needs::Context, [&] { mock.destroy(event); });
}

Status cuEventRecord(Handle event, Handle stream) {
  return call(__func__, Needs::NoCapture, [&] {
    mock.get<Event>(event).stream = stream;
    mock.getStream(stream).queued.emplace_back([kept = mock.objects[event]] {
      static_cast<Event *>(kept.get())->time = mock.counters.instructions;
    });
  });
}

Status cuEventSynchronize(Handle event) {
  return call(__func__, Needs::NoCapture,
              [&] { mock.getStream(mock.get<Event>(event).stream).finish(); });
}

/// An instruction of one thread counts as a nanosecond.
Status cuEventElapsedTime(float *milliseconds, Handle begin, Handle end) {
  return call(__func__, Needs::Context, [&] {
    *milliseconds = 1e-6F * static_cast<float>(mock.get<Event>(end).time -
                                               mock.get<Event>(begin).time);
  });
}

Status cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  return call(__func__, Needs::NoCapture, [&] {
    mock.getStream(stream).queued.emplace_back(
        [other = mock.get<Event>(event).stream] {
          mock.getStream(other).finish();
        });
  });
}

Status cuStreamBeginCapture_v2(Handle stream, int) {
  return call(__func__, Needs::NoCapture, [&] {
    isCapturing = mock.get<Stream>(stream).isCapturing = true;
  });
}

Status cuStreamEndCapture(Handle handle, Handle *graph) {
  // Even a failure ends it.
  isCapturing = false;
  return call(__func__, Needs::Context, [&] {
    Stream &stream = mock.get<Stream>(handle);
    Mock::require(std::exchange(stream.isCapturing, false), kInvalidValue);
    *graph = mock.create(std::exchange(stream.captured, {}));
  });
}

Status cuLaunchKernel(Handle function, unsigned blocks, unsigned gridY,
                      unsigned gridZ, unsigned threads, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes, Handle handle,
                      void **arguments, void **) {
  return call(__func__, Needs::Context, [&] {
    launch({{blocks, gridY, gridZ},
            {threads, blockY, blockZ},
            sharedBytes,
            handle,
            nullptr,
            0},
           function, arguments);
  });
}

Status cuLaunchKernelEx(const LaunchConfig *config, Handle function,
                        void **arguments, void **) {
  return call(__func__, Needs::Context,
              [&] { launch(*config, function, arguments); });
}

Status cuTensorMapEncodeTiled(TensorMap *result, int type, uint32_t rank,
                              Address address, const uint64_t *sizes,
                              const uint64_t *strides, const uint32_t *box,
                              const uint32_t *, int, int swizzle, int, int) {
  return call(__func__, Needs::Context, [&] {
    Mock::require(rank == 2 && box[1] <= 256, kInvalidValue);
    TensorLayout map = describeTensor(type, rank, address, sizes, strides,
                                      box[0], box[1], swizzle);
    static_assert(sizeof map <= sizeof *result);
    std::memcpy(result, &map, sizeof map);
  });
}

Status cuTensorMapEncodeIm2col(TensorMap *result, int type, uint32_t rank,
                               Address address, const uint64_t *sizes,
                               const uint64_t *strides, const int *lower,
                               const int *upper, uint32_t channels,
                               uint32_t pixels, const uint32_t *steps, int,
                               int swizzle, int, int) {
  return call(__func__, Needs::Context, [&] {
    Mock::require(rank >= 3 && rank <= 5 && pixels <= 1024, kInvalidValue);
    TensorLayout map = describeTensor(type, rank, address, sizes, strides,
                                      channels, pixels, swizzle);
    map.isWindows = true;
    int limit = 1 << (16 / (rank - 2) - 1);
    for (uint32_t i = 0; i < rank - 2; ++i) {
      Mock::require(
          std::min(lower[i], upper[i]) >= -limit &&
              std::max(lower[i], upper[i]) < limit && steps[i + 1] <= 8 &&
              static_cast<int64_t>(sizes[i + 1]) + upper[i] > lower[i],
          kInvalidValue);
      map.steps[i] = static_cast<int16_t>(steps[i + 1]);
      map.lower[i] = static_cast<int16_t>(lower[i]);
      map.upper[i] = static_cast<int16_t>(upper[i]);
    }
    std::memcpy(result, &map, sizeof map);
  });
}

Status cuGraphInstantiateWithFlags(Handle *executable, Handle graph,
                                   unsigned long long) {
  return call(__func__, Needs::NoCapture,
              [&] { *executable = mock.create(mock.get<Work>(graph)); });
}

Status cuGraphLaunch(Handle executable, Handle stream) {
  return call(__func__, Needs::NoCapture, [&] {
    for (const auto &work : mock.get<Work>(executable))
      mock.getStream(stream).queued.push_back(work);
  });
}

Status cuGraphDestroy(Handle graph) {
  return call(__func__, Needs::Context, [&] { mock.destroy(graph); });
}

Status cuGraphExecDestroy(Handle executable) {
  return call(__func__, Needs::Context, [&] { mock.destroy(executable); });
}
// NOLINTEND(readability-identifier-naming)
