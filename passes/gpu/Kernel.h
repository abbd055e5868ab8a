// Builds one gpu.func, and its launch.

#ifndef QOPT_PASSES_GPU_KERNEL_H
#define QOPT_PASSES_GPU_KERNEL_H

#include "passes/codegen/Int.h"
#include "passes/gpu/Tiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/MapVector.h"

namespace qopt::simt {

using Values = llvm::SmallVector<mlir::Value>;

/// A position that may lie beyond the end of its axis.
struct Bounded {
  /// `limit` is the number of positions that the grid covers.
  Bounded(Int position, int64_t size, int64_t limit);

  /// Safe to read at.
  Int clamped;
  /// Null if it always is.
  mlir::Value isInside;
};

/// The kernels and constants of a module.
class KernelSet {
public:
  KernelSet(mlir::ModuleOp module, const Architecture &architecture);

  /// Takes `function`, unless an equal one is there. Returns the one to launch.
  mlir::gpu::GPUFuncOp add(mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function);
  /// The name of a new `memref.global`.
  mlir::StringAttr addConstant(mlir::ElementsAttr elements);

  const Architecture &architecture;

private:
  mlir::SymbolTable symbols;
  mlir::gpu::GPUModuleOp gpuModule;
  llvm::StringMap<mlir::gpu::GPUFuncOp> kernelsByText;
  unsigned numConstants = 0;
};

/// Builds at the end of the kernel's body. Wherever a condition is taken, null
/// means true.
class Kernel : public mlir::ImplicitLocOpBuilder {
public:
  /// The launch will go before `anchor`.
  Kernel(KernelSet &set, mlir::Operation *anchor, const llvm::Twine &kind,
         int64_t blocks, int64_t threads);
  void launch();

  /// Of 32 bits, which a GPU computes in half the instructions of an `index`.
  Int number(int64_t value);
  mlir::Value real(float value);
  Int getThread();
  Int getBlockIndex();

  /// The flat, aligned buffer that the host's `view` looks into.
  mlir::Value getInput(mlir::Value view);
  mlir::Value getOutput(mlir::Value view);
  /// A new flat constant.
  template <typename T>
  mlir::Value addTable(llvm::ArrayRef<T> values) {
    return addTable(std::is_same_v<T, float> ? mlir::Type(getF32Type())
                                             : getIntegerType(8 * sizeof(T)),
                    {reinterpret_cast<const char *>(values.data()),
                     values.size() * sizeof(T)});
  }
  mlir::Value addTable(mlir::ElementsAttr elements);
  mlir::Value allocateShared(mlir::Type element, int64_t count);

  /// `offset` must be a multiple of `count`, a power of two.
  Values load(mlir::Value buffer, Int offset, int64_t count);
  void store(mlir::Value buffer, Int offset, mlir::ValueRange values);

  mlir::Value both(mlir::Value first, mlir::Value second);
  mlir::Value choose(mlir::Value condition, mlir::Value yes, mlir::Value no);
  Int choose(mlir::Value condition, Int yes, Int no);
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// Passes `carried` through `body` for each of `[begin, end)`. Up to
  /// `maxUnrolled` iterations are written out. With 0, no later compiler may
  /// unroll it either.
  Values loop(int64_t begin, int64_t end, int64_t maxUnrolled, Values carried,
              llvm::function_ref<Values(Int, Values)> body);

private:
  struct Argument {
    mlir::BlockArgument value;
    bool isWritten = false;
  };
  Argument &getArgument(mlir::Value view);
  mlir::Value addTable(mlir::Type element, llvm::ArrayRef<char> bytes);

  KernelSet &set;
  mlir::ImplicitLocOpBuilder host;
  mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function;
  llvm::MapVector<mlir::Value, Argument> arguments;
  int64_t blocks, threads, sharedBytes = 0;
};

/// The threads of a block whose threads work alone.
constexpr int64_t kPlainBlock = 128;

int64_t getElementBytes(mlir::Value buffer);
/// The most elements of `elementBytes`, within one access, that divide `size`.
int64_t chooseRun(int64_t size, int64_t elementBytes);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_KERNEL_H
