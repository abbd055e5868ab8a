// Builds one gpu.func, and its launch.

#ifndef QOPT_PASSES_GPU_KERNEL_H
#define QOPT_PASSES_GPU_KERNEL_H

#include "passes/codegen/KernelBuilder.h"
#include "passes/gpu/TileChoices.h"
#include "passes/gpu/Tiles.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace qopt::simt {

/// On a launch: its entry in the `details` of kernel.graph, where an open size
/// is `-1 - i` for the launch's operand `i`.
constexpr llvm::StringLiteral kDetailsAttr = "qopt.details";
/// On a kernel: the number of the parameter that is a tensor map.
constexpr llvm::StringLiteral kTensorMapAttr = "qopt.tensor_map";

/// As `runtime::TensorMapDescriptor`.
struct TensorMap {
  int64_t elementBytes, boxBytes, boxRows;
  Sizes sizes, strides;
  llvm::SmallVector<int64_t, 3> steps, lower, upper;
};

/// A position that may lie beyond the end of its axis.
struct Bounded {
  /// `limit` is the number of positions that the grid covers.
  Bounded(Int position, const Size &size, const Size &limit);

  /// Safe to read at.
  Int clamped;
  /// Null if it always is.
  mlir::Value isInside;
};

class KernelSet : public KernelModule {
public:
  KernelSet(mlir::ModuleOp module, const Architecture &architecture,
            TileChoices &choices);

  /// Takes `function`, unless an equal one is there. Returns the one to launch.
  mlir::gpu::GPUFuncOp add(mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function);

  template <typename T>
  T chooseTile(llvm::StringRef problem, const llvm::SmallVector<T> &ranked) {
    return ranked[choices.choose(
        problem, llvm::map_to_vector(ranked, std::mem_fn(&T::getName)))];
  }

  const Architecture &architecture;
  /// The buffers whose last writer went from their end to their start.
  llvm::DenseSet<mlir::Value> writtenBackwards;

private:
  TileChoices &choices;
  mlir::SymbolTable kernels;
};

/// Builds at the end of the kernel's body.
class Kernel : public KernelBuilder {
public:
  /// The launch will go before `anchor`.
  Kernel(KernelSet &set, mlir::Operation *anchor, const llvm::Twine &kind,
         const Size &blocks, int64_t threads);
  /// The open sizes that the kernel uses become its last parameters.
  void launch();

  /// These add to the launch's details.
  void describeTile(llvm::StringRef problem, llvm::StringRef tile);
  void describeWork(const Size &multiplyAdds);
  /// Says that it touches no more than `count` elements of any buffer.
  void limitAccesses(const Size &count) { maxAccesses = count; }
  /// Says that any multiple of `team` blocks can do the work.
  void describeTeam(int64_t team);

  /// Where launches overlap, each thread must pass here before it touches any
  /// buffer but a constant. Without a call, that is at the kernel's start.
  void awaitEarlierKernels();
  /// Lets the threads trade registers, as no other block shares them.
  void takeAllRegisters();

  /// Of 32 bits, which a GPU computes in half the instructions of an `index`.
  Int number(const Size &value);
  mlir::Value real(float value);
  Int getThread();
  Int getBlockIndex();
  Int getNumBlocks();

  /// The flat, aligned buffer that the host's `view` looks into.
  mlir::Value getInput(mlir::Value view);
  mlir::Value getOutput(mlir::Value view);
  /// A new flat constant.
  template <typename T>
  mlir::Value addTable(llvm::ArrayRef<T> values) {
    return addTable(makeTable(values));
  }
  mlir::Value addTable(mlir::ElementsAttr elements);
  /// A pointer to the tensor map of `view`. A kernel has at most one.
  mlir::Value addTensorMap(mlir::Value view, const TensorMap &map);
  /// The first is aligned for any swizzle.
  mlir::Value allocateShared(mlir::Type element, int64_t count);
  /// The LLVM pointer to the start of a flat buffer.
  mlir::Value getPointer(mlir::Value buffer);

  /// `offset` must be a multiple of `count`, a power of two.
  /// Unless `exists` holds, each element is `fill`, and `offset` is ignored.
  Values load(mlir::Value buffer, Int offset, int64_t count,
              mlir::Value exists = nullptr, mlir::Value fill = nullptr);
  void store(mlir::Value buffer, Int offset, mlir::ValueRange values);
  /// The same for elements that fill whole 32-bit words, which stay packed.
  Values loadWords(mlir::Value buffer, Int offset, int64_t count);
  void storeWords(mlir::Value buffer, Int offset, mlir::ValueRange words);
  /// Element `index` of type `element` in such words.
  mlir::Value unpack(mlir::ValueRange words, mlir::Type element, int64_t index);

  /// Passes `carried` through `body` for each of `[begin, end)`. Up to
  /// `maxUnrolled` iterations are written out. With 0, no later compiler may
  /// unroll it either.
  Values loop(const Size &begin, const Size &end, int64_t maxUnrolled,
              Values carried, llvm::function_ref<Values(Int, Values)> body);
  Values loop(Int count, const Values &carried,
              llvm::function_ref<Values(Int, Values)> body) {
    return buildLoop(number(0), count, number(1), /*mayUnroll=*/false, carried,
                     body);
  }

private:
  struct Argument {
    /// The host's.
    mlir::Value root;
    mlir::BlockArgument value;
    bool isRead = false, isWritten = false, isMapped = false;
  };
  Argument &addArgument(mlir::Value root);
  Argument &getArgument(mlir::Value view);
  /// Gives what the host passes for them.
  Values addSizeParameters();
  void describeTensorMap(Values &operands);
  void describeNumber(llvm::StringRef key, const Size &number);

  KernelSet &set;
  mlir::ImplicitLocOpBuilder host;
  mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function;
  llvm::SmallVector<Argument> arguments;
  std::optional<TensorMap> tensorMap;
  mlir::NamedAttrList details;
  std::optional<Size> maxAccesses;
  Size blocks;
  int64_t threads, sharedBytes = 0;
  bool awaits = false;
};

/// The threads of a block whose threads work alone.
constexpr int64_t kPlainBlock = 128;

int64_t getElementBytes(mlir::Value buffer);
bool isConstantBuffer(mlir::Value view);
/// The most elements of `elementBytes`, within one access, that divide `size`.
int64_t chooseRun(const Size &size, int64_t elementBytes);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_KERNEL_H
