// Machine code for a model, from the JIT or from a library.

#ifndef QOPT_LIB_EXECUTION_EXECUTABLE_H
#define QOPT_LIB_EXECUTION_EXECUTABLE_H

#include "lib/execution/StagedCode.h"
#include "lib/runtime/OpenSizes.h"

namespace qopt {

struct CompiledCode;

/// Any number of threads may run it at once.
class Executable {
public:
  /// These fail with a diagnostic, and warn of slow kernels. With 0 `threads`
  /// they take the calling thread's current number.
  ///
  /// The weights of `model` must outlive the result.
  static std::unique_ptr<Executable>
  compile(mlir::ModuleOp model, llvm::ArrayRef<TensorSpec> inputs,
          Machine machine, int threads = 0,
          const std::optional<OpenShapes> &open = std::nullopt);
  /// `path` is a library that qopt-compile wrote.
  static std::unique_ptr<Executable> load(mlir::MLIRContext *context,
                                          llvm::StringRef path, int threads = 0,
                                          int device = 0);

  llvm::ArrayRef<TensorSpec> getInputSpecs() const { return inputs; }
  llvm::ArrayRef<TensorSpec> getOutputSpecs() const { return outputs; }
  /// Empty unless it was compiled for a profile.
  llvm::ArrayRef<ModelStep> getSteps() const { return steps; }

  /// What follows from the shapes of the inputs.
  struct Plan {
    /// A model in stages has only the first, and any other only the second.
    std::vector<Shape> inputShapes, outputShapes;
    runtime::OpenSizes sizes;
  };
  /// Fails if this code cannot take them.
  llvm::Expected<Plan> plan(llvm::ArrayRef<Shape> inputShapes) const;

  /// `buffers` holds the inputs, then the outputs. Open shapes need a `plan`.
  llvm::Error run(llvm::ArrayRef<const void *> buffers,
                  const runtime::Observer &observer = nullptr,
                  const Plan *plan = nullptr);

  /// Whether only a run tells the shapes of its outputs. Then `run` cannot be
  /// used.
  bool hasStages() const { return staged != nullptr; }
  /// As `run`, into new tensors. `buffers` holds only the inputs.
  llvm::Expected<std::vector<Tensor>>
  compute(llvm::ArrayRef<const void *> buffers, const Plan &plan,
          const runtime::Observer &observer = nullptr);

  /// Null unless it runs on a GPU, in one piece.
  const runtime::cuda::Device *getDevice() const { return gpu; }
  /// For a GPU, with `buffers` in its memory. The work is queued on `stream`.
  llvm::Error runOnStream(llvm::ArrayRef<const void *> buffers,
                          const Plan &plan, void *stream);
  /// For a GPU: lends the graph of the last run.
  llvm::Error withGraph(llvm::function_ref<void(runtime::cuda::Graph &)> use) {
    return withContext(
        [&](runtime::Context &context) { use(*context.getGraph()); });
  }

private:
  explicit Executable(int threads);
  /// The result has no context yet.
  static std::unique_ptr<Executable>
  link(mlir::MLIRContext *context, const CompiledCode &compiled, int threads);
  static std::unique_ptr<Executable>
  compileThroughCache(mlir::ModuleOp model, llvm::ArrayRef<TensorSpec> inputs,
                      Machine machine, int threads,
                      const std::optional<OpenShapes> &open);
  static std::unique_ptr<Executable> compileInStages(mlir::ModuleOp model,
                                                     Machine machine,
                                                     int threads, bool isOpen);
  mlir::LogicalResult prepareFirstContext(mlir::MLIRContext *context);
  std::unique_ptr<runtime::Context> takeContext();
  llvm::Error withContext(llvm::function_ref<void(runtime::Context &)> use);

  std::vector<TensorSpec> inputs, outputs;
  std::vector<ModelStep> steps;
  std::shared_ptr<void> constants;
  std::shared_ptr<runtime::Model> model;
  std::unique_ptr<StagedCode> staged;
  int threads, device = 0;
  const runtime::cuda::Device *gpu = nullptr;
  std::mutex mutex;
  /// There are as many contexts as there have been runs at once.
  std::vector<std::unique_ptr<runtime::Context>> idleContexts;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_EXECUTABLE_H
