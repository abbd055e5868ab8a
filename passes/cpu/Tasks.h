// Tasks: functions of buffers and of a range, which threads can share.

#ifndef QOPT_PASSES_CPU_TASKS_H
#define QOPT_PASSES_CPU_TASKS_H

#include "passes/codegen/KernelBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace qopt {

/// On a call or launch: what its task is, and the multiply-adds and the bytes
/// that it is there for.
constexpr llvm::StringLiteral kImplementationAttr = "kernel.implementation",
                              kWorkAttr = "kernel.work";

/// The int8 multiply-adds of a layer, and the bytes of its operands. With open
/// shapes they are estimates.
struct Work {
  /// Of a kernel or a linalg op on buffers.
  static Work of(mlir::Operation *op);
  /// Of ops that run as one, and keep `locals` out of memory.
  static Work of(llvm::ArrayRef<mlir::Operation *> ops,
                 llvm::ArrayRef<mlir::Value> locals);

  /// About a microsecond's work.
  static constexpr int64_t kMinSharedBytes = 1 << 14,
                           kMinSharedProducts = 1 << 18;

  int64_t multiplyAdds = 0, bytes = 0;
};

void turnCopiesIntoLinalg(mlir::ModuleOp module);

/// Builds in the body of a task that is in no module yet.
class TaskBuilder : public KernelBuilder {
public:
  explicit TaskBuilder(mlir::Location loc);

  /// The task's argument for `root`, which aliases no other. If its shape is
  /// open, that is a bare pointer: a buffer of no elements.
  mlir::Value capture(mlir::Value root);
  llvm::ArrayRef<mlir::Value> getCaptured() const {
    return buffers.getArrayRef();
  }
  /// A buffer that comes after the captured ones, from the runtime.
  mlir::Value addParameter(mlir::MemRefType type);
  mlir::Value getBegin() { return function->getArguments().end()[-2]; }
  mlir::Value getEnd() { return function->getArguments().back(); }
  mlir::func::FuncOp getFunction() { return *function; }

  /// The size of the whole range.
  Size extent = 1;
  /// Whether it is long enough to wake other threads for.
  bool isShared = false;
  std::string implementation;
  Work work;

private:
  friend class TaskSet;
  mlir::Value insertBuffer(size_t index, mlir::Type type);

  mlir::OwningOpRef<mlir::func::FuncOp> function;
  llvm::SetVector<mlir::Value> buffers;
};

/// The tasks of a module. Equal ones are kept once.
class TaskSet : public KernelModule {
public:
  TaskSet(mlir::ModuleOp module, llvm::StringRef prefix)
      : KernelModule(module), prefix(prefix) {}

  /// Takes the task's function, and returns it or an equal one.
  mlir::func::FuncOp add(TaskBuilder &task);
  /// Adds the task, and runs it just before `anchor`.
  void run(TaskBuilder &task, mlir::Operation *anchor);

private:
  llvm::StringRef prefix;
};

} // namespace qopt

#endif // QOPT_PASSES_CPU_TASKS_H
