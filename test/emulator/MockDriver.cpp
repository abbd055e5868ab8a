// The functions of libcuda.so.1 that qopt calls, with the real ones' rules.
//
//   QOPT_MOCK_CAPABILITY  the GPU's, such as 90, or 0 for no GPU
//   QOPT_MOCK_MEMORY      its bytes
//   QOPT_MOCK_FAIL        the number of a call that fails, from 1
//   QOPT_MOCK_LOG         a file that gets a line for each call and kernel

#include "lib/runtime/cuda/DriverApi.h"
#include "test/emulator/Machine.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>
#include <utility>

using namespace qopt::emulator;
using namespace qopt::runtime::cuda;

namespace {

constexpr Status kInvalidValue = 1, kInvalidContext = 201, kInvalidPtx = 218,
                 kInvalidHandle = 400, kNotFound = 500, kIllegalAddress = 700,
                 kUnsupportedInCapture = 900, kUnknown = 999;
/// The least of any GPU that qopt supports, and what a kernel gets unasked.
constexpr unsigned kMaxSharedBytes = 99 * 1024, kDefaultSharedBytes = 48 * 1024;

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
};

struct Mock {
  Mock() {
    if (const char *path = std::getenv("QOPT_MOCK_LOG"))
      log.open(path);
  }
  ~Mock() {
    log << "bank conflicts: " << bankConflicts << "\nleaked: " << objects.size()
        << " objects, " << usedBytes << " bytes\n";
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
  void destroy(Handle handle) {
    require(objects.erase(handle) > 0, kInvalidHandle);
  }
  static void require(bool holds, Status status) {
    if (!holds)
      throw status; // NOLINT(misc-throw-by-value-catch-by-reference)
  }

  int capability = static_cast<int>(readSetting("QOPT_MOCK_CAPABILITY", 90));
  size_t totalBytes = readSetting("QOPT_MOCK_MEMORY", INT64_MAX), usedBytes = 0;
  int64_t callsToFailure = readSetting("QOPT_MOCK_FAIL", 0), bankConflicts = 0;
  std::ofstream log;
  std::mutex mutex;
  std::map<Handle, std::shared_ptr<void>> objects;
  std::map<const Entry *, unsigned> sharedLimits;
  GlobalMemory memory;
} mock;

thread_local int contextDepth = 0;
thread_local bool isCapturing = false;

enum class Needs : uint8_t { Nothing, Context, NoCapture };

template <typename Body>
Status call(const char *name, Needs needs, Body body) {
  std::lock_guard lock(mock.mutex);
  mock.log << name << '\n';
  if (--mock.callsToFailure == 0)
    return kUnknown;
  if (needs != Needs::Nothing && contextDepth == 0)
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

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
extern "C" {
#define QOPT_DECLARE(name, ...) Status name(__VA_ARGS__);
QOPT_FOR_EACH_DRIVER_FUNCTION(QOPT_DECLARE)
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
  return call(__func__, Needs::Nothing, [&] { *device = ordinal; });
}

Status cuDeviceGetName(char *name, int length, int) {
  return call(__func__, Needs::Nothing,
              [&] { std::snprintf(name, length, "Emulated GPU"); });
}

Status cuDeviceGetAttribute(int *value, int attribute, int) {
  return call(__func__, Needs::Nothing, [&] {
    *value = attribute == kCapabilityMajor ? mock.capability / 10
                                           : mock.capability % 10;
  });
}

Status cuDevicePrimaryCtxRetain(Handle *context, int) {
  return call(__func__, Needs::Nothing, [&] { *context = &mock; });
}

Status cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, Needs::Nothing, [&] {
    Mock::require(context == &mock, kInvalidContext);
    ++contextDepth;
  });
}

Status cuCtxPopCurrent_v2(Handle *) {
  return call(__func__, Needs::Context, [] { --contextDepth; });
}

Status cuModuleLoadDataEx(Handle *handle, const void *ptx, unsigned numOptions,
                          int *options, void **values) {
  return call(__func__, Needs::NoCapture, [&] {
    try {
      Module module = parsePtx(static_cast<const char *>(ptx));
      if (module.capability > mock.capability)
        throw Fault("the PTX is for a later GPU");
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
    Mock::require(attribute == kMaxDynamicSharedBytes &&
                      static_cast<unsigned>(value) <= kMaxSharedBytes,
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
  });
}

Status cuMemFree_v2(Address address) {
  return call(__func__, Needs::NoCapture,
              [&] { mock.usedBytes -= mock.memory.free(address); });
}

Status cuMemcpyAsync(Address to, Address from, size_t bytes, Handle stream) {
  return call(__func__, Needs::NoCapture, [&] {
    mock.get<Stream>(stream).queued.emplace_back(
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
  return call(__func__, Needs::NoCapture, [&] {
    for (const auto &work : std::exchange(mock.get<Stream>(stream).queued, {}))
      work();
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
    const auto *entry = static_cast<const Entry *>(function);
    Mock::require(blocks > 0 && blocks <= INT32_MAX && threads > 0 &&
                      threads <= entry->maxThreads &&
                      gridY * gridZ * blockY * blockZ == 1 &&
                      sharedBytes <= mock.sharedLimits[entry],
                  kInvalidValue);
    Grid grid{blocks, threads, sharedBytes, {}};
    for (size_t i = 0; i < entry->numParameters; ++i)
      grid.arguments.push_back(*static_cast<Address *>(arguments[i]));
    Stream &stream = mock.get<Stream>(handle);
    (stream.isCapturing ? stream.captured : stream.queued).emplace_back([=] {
      mock.log << "kernel " << entry->name << '\n';
      runGrid(*entry, grid, mock.memory, mock.bankConflicts);
    });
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
      mock.get<Stream>(stream).queued.push_back(work);
  });
}

Status cuGraphDestroy(Handle graph) {
  return call(__func__, Needs::Context, [&] { mock.destroy(graph); });
}

Status cuGraphExecDestroy(Handle executable) {
  return call(__func__, Needs::Context, [&] { mock.destroy(executable); });
}
// NOLINTEND(readability-identifier-naming)
