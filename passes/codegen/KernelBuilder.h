// What the CPU's and the GPU's kernel builders share.

#ifndef QOPT_PASSES_CODEGEN_KERNELBUILDER_H
#define QOPT_PASSES_CODEGEN_KERNELBUILDER_H

#include "dialects/qnn/Elements.h"
#include "passes/codegen/Int.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace qopt {

using Values = llvm::SmallVector<mlir::Value>;

/// Builds control flow in a kernel. A condition that is null is true.
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit KernelBuilder(mlir::Location loc)
      : ImplicitLocOpBuilder(loc, loc.getContext()) {}

  mlir::Value both(mlir::Value first, mlir::Value second);
  mlir::Value choose(mlir::Value condition, mlir::Value yes, mlir::Value no);
  Int choose(mlir::Value condition, Int yes, Int no);
  void when(mlir::Value condition, llvm::function_ref<void()> body);

protected:
  /// Passes `carried` through `body` for each step of `[begin, end)`.
  Values buildLoop(Int begin, Int end, Int step, bool mayUnroll,
                   const Values &carried,
                   llvm::function_ref<Values(Int, Values)> body);

  /// A flat constant of floats or integers.
  template <typename T>
  mlir::ElementsAttr makeTable(llvm::ArrayRef<T> values) {
    mlir::Type element = std::is_same_v<T, float>
                             ? mlir::Type(getF32Type())
                             : getIntegerType(8 * sizeof(T));
    return qnn::makeElements(
        mlir::RankedTensorType::get(values.size(), element),
        {reinterpret_cast<const char *>(values.data()),
         values.size() * sizeof(T)});
  }
};

/// The kernels and constants that are added to a module.
class KernelModule {
public:
  explicit KernelModule(mlir::ModuleOp module) : symbols(module) {}

  /// Adds a `memref.global`, and gets it with `host`.
  mlir::Value addConstant(mlir::ImplicitLocOpBuilder &host,
                          mlir::ElementsAttr elements);

protected:
  /// Keeps `kernel`, unless an equal one was kept before, and returns the one
  /// to run. A new one gets a number after its name, and is added to `parent`.
  mlir::Operation *keepOnce(mlir::OwningOpRef<mlir::Operation *> kernel,
                            mlir::SymbolTable &parent);

  mlir::SymbolTable symbols;

private:
  llvm::StringMap<mlir::Operation *> kernelsByText;
  unsigned numConstants = 0;
};

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_KERNELBUILDER_H
