// A whole network on the GPU, replayed as one CUDA graph.

#ifndef QOPT_LIB_RUNTIME_CUDA_GRAPH_H
#define QOPT_LIB_RUNTIME_CUDA_GRAPH_H

#include "lib/runtime/Kernel.h"
#include "lib/runtime/cuda/Staging.h"
#include "lib/runtime/cuda/Tuning.h"

#include <functional>
#include <list>

namespace qopt::runtime::cuda {

/// What compiled code says of a kernel.graph. With open shapes, bytes and
/// offsets may refer to the list of sizes, as in a launch.
struct Plan {
  struct Buffer {
    DeviceRole role;
    int64_t bytes;
    const void *constant;
  };
  struct Check {
    DeviceAddress flag;
    const char *message;
  };

  /// The inputs and outputs come first.
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<Check> checks;
};

/// The code and the constants, which a model's contexts on one GPU share.
struct Residents {
  Owned<Handle, &Driver::cuModuleUnload> module;
  /// For each launch.
  std::vector<Handle> functions;
  /// For each buffer; null unless it is a constant.
  std::vector<DeviceMemory> constants;
};

/// Its buffers are the inputs, the outputs, and with open shapes the list of
/// sizes.
class Graph final : public Kernel {
public:
  /// Sets `residents`, unless an earlier graph of the same model has.
  Graph(Plan plan, const char *ptx, int capability, const Device &device,
        std::shared_ptr<Residents> &residents);
  ~Graph() override;

  size_t getScratchBytes() const override { return 0; }
  /// For buffers of the host.
  void run(void *const *buffers, void *scratch) override;
  std::string getImplementation() const override { return "CUDA graph"; }
  std::string getSlowReason() const override { return ""; }

  /// For inputs and outputs on the device. It waits only if there are checks.
  void runOnStream(const void *const *buffers, Handle callersStream);
  const Device &getDevice() const { return device; }

  /// These compute the last run again `count` times, with no copies, and time
  /// it.
  double replay(int count);
  /// Each launch is repeated by itself, so the results mean nothing.
  std::vector<LaunchTime> timeLaunches(int count);

private:
  using Executable = Owned<Handle, &Driver::cuGraphExecDestroy>;

  std::shared_ptr<Residents> load(const char *ptx);
  void readSizes(const void *const *buffers);
  int64_t countBytes(size_t buffer) const {
    return bindings.evaluate(plan.buffers[buffer].bytes);
  }
  void bindOwnMemory(size_t buffer);
  void capture(Executable &executable, const std::function<void()> &work);
  void launchAll(Handle target);
  void compute(Handle target);
  void startChecks(Handle target);
  void reportChecks() const;
  void follow(Handle target);
  /// The seconds of `work`, divided by `count`.
  double time(int count, const std::function<void()> &work);

  const Driver &driver;
  const Device &device;
  Plan plan;
  size_t numPorts;
  std::shared_ptr<Residents> residents;
  /// For each input and output, and for the arena.
  std::vector<DeviceMemory> memory;
  std::vector<int64_t> capacities;
  std::vector<Staging> stagings;
  Bindings bindings;
  std::vector<char> flags;
  Owned<Handle, &Driver::cuStreamDestroy_v2> stream;
  /// The end of the last run on a caller's stream, which may yet use the arena.
  Event lastEnd;

  struct Recent {
    Bindings bindings;
    /// Null until they come a second time.
    Executable executable;
  };
  /// The latest is first.
  std::list<Recent> recents;
};

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_GRAPH_H
