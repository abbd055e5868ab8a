// A whole network on the GPU, replayed as one CUDA graph.

#ifndef QOPT_LIB_RUNTIME_CUDA_GRAPH_H
#define QOPT_LIB_RUNTIME_CUDA_GRAPH_H

#include "lib/runtime/Kernel.h"
#include "lib/runtime/cuda/Device.h"

#include <vector>

namespace qopt::runtime::cuda {

/// What compiled code says of a kernel.graph. With open shapes, bytes, blocks
/// and offsets may be `-1 - p` for entry `p` of the list of sizes.
struct Plan {
  struct Buffer {
    DeviceRole role;
    int64_t bytes;
    const void *constant;
  };
  struct Launch {
    const char *kernel;
    int64_t blocks;
    unsigned threads, sharedBytes;
    std::vector<DeviceAddress> arguments;
  };
  struct Check {
    DeviceAddress flag;
    const char *message;
  };

  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<Check> checks;
};

using DeviceMemory = Owned<Address, &Driver::cuMemFree_v2>;

/// The code and the constants, which a model's contexts share.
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
  Graph(Plan plan, const char *ptx, int capability,
        std::shared_ptr<Residents> &residents);

  size_t getScratchBytes() const override { return 0; }
  void run(void *const *buffers, void *scratch) override;
  std::string getImplementation() const override { return "CUDA graph"; }
  std::string getSlowReason() const override { return ""; }

  /// Computes the last run again `count` times, with no copies, and waits.
  void replay(int count);

private:
  std::shared_ptr<Residents> load(const char *ptx);
  /// Gives whether the sizes differ from those of the last run.
  bool readSizes(void *const *buffers);
  int64_t evaluate(int64_t number) const {
    return number < 0 ? sizes[-1 - number] : number;
  }
  void reserveMemory();
  void launchAll();
  void capture();
  void enqueue(void *const *buffers, bool isNewShape);
  Address resolve(DeviceAddress address) const;

  const Driver &driver;
  Plan plan;
  std::shared_ptr<Residents> residents;
  /// For each buffer; null if it is a constant.
  std::vector<DeviceMemory> memory;
  std::vector<int64_t> capacities;
  /// The part of the list that `plan` refers to. Empty if shapes are fixed.
  std::vector<int64_t> sizes;
  bool hasMemory = false;
  std::vector<char> flags;
  Owned<Handle, &Driver::cuStreamDestroy_v2> stream;
  Owned<Handle, &Driver::cuGraphExecDestroy> executable;
};

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_GRAPH_H
