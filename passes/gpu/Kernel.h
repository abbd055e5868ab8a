// Builds one gpu.func, and its launch.

#ifndef QOPT_PASSES_GPU_KERNEL_H
#define QOPT_PASSES_GPU_KERNEL_H

#include "passes/codegen/KernelBuilder.h"
#include "passes/gpu/Tiles.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/MapVector.h"

namespace qopt::simt {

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
  KernelSet(mlir::ModuleOp module, const Architecture &architecture);

  /// Takes `function`, unless an equal one is there. Returns the one to launch.
  mlir::gpu::GPUFuncOp add(mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function);

  const Architecture &architecture;

private:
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

  /// Of 32 bits, which a GPU computes in half the instructions of an `index`.
  Int number(const Size &value);
  mlir::Value real(float value);
  Int getThread();
  Int getBlockIndex();

  /// The flat, aligned buffer that the host's `view` looks into.
  mlir::Value getInput(mlir::Value view);
  mlir::Value getOutput(mlir::Value view);
  /// A new flat constant.
  template <typename T>
  mlir::Value addTable(llvm::ArrayRef<T> values) {
    return addTable(makeTable(values));
  }
  mlir::Value addTable(mlir::ElementsAttr elements);
  mlir::Value allocateShared(mlir::Type element, int64_t count);

  /// `offset` must be a multiple of `count`, a power of two.
  Values load(mlir::Value buffer, Int offset, int64_t count);
  void store(mlir::Value buffer, Int offset, mlir::ValueRange values);

  /// Passes `carried` through `body` for each of `[begin, end)`. Up to
  /// `maxUnrolled` iterations are written out. With 0, no later compiler may
  /// unroll it either.
  Values loop(const Size &begin, const Size &end, int64_t maxUnrolled,
              Values carried, llvm::function_ref<Values(Int, Values)> body);

private:
  struct Argument {
    mlir::BlockArgument value;
    bool isWritten = false;
  };
  Argument &getArgument(mlir::Value view);
  /// Gives what the host passes for them.
  Values addSizeParameters();

  KernelSet &set;
  mlir::ImplicitLocOpBuilder host;
  mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function;
  llvm::MapVector<mlir::Value, Argument> arguments;
  Size blocks;
  int64_t threads, sharedBytes = 0;
};

/// The threads of a block whose threads work alone.
constexpr int64_t kPlainBlock = 128;

int64_t getElementBytes(mlir::Value buffer);
/// The most elements of `elementBytes`, within one access, that divide `size`.
int64_t chooseRun(const Size &size, int64_t elementBytes);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_KERNEL_H
