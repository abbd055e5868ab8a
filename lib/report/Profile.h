// Where the time of an inference goes.

#ifndef QOPT_LIB_REPORT_PROFILE_H
#define QOPT_LIB_REPORT_PROFILE_H

#include "lib/execution/Runner.h"

#include "llvm/Support/JSON.h"

namespace qopt {

struct Profile {
  /// Compiles `model` again, with a mark between its steps.
  static mlir::FailureOr<Profile> measure(mlir::ModuleOp model, Machine machine,
                                          llvm::ArrayRef<Tensor> inputs,
                                          unsigned runs);
  /// Repeats each launch by itself. The peaks follow from the GPU's clocks.
  static mlir::FailureOr<Profile>
  measureOnGpu(Runner &runner, llvm::ArrayRef<Tensor> inputs, unsigned runs);

  void print(llvm::raw_ostream &os) const;
  llvm::json::Value toJson() const;

  struct Row {
    ModelStep step;
    /// The median.
    double seconds;
    /// Of the measured rates of int8 multiply-adds, and of copying.
    double int8Share, memoryShare;
  };
  std::vector<Row> rows;
  double seconds = 0, multiplyAddRate = 0, int8Share = 0;
  /// On a GPU: those of all launches in their order, with no copies.
  std::optional<double> deviceSeconds;
};

/// Times the best estimated tiles of each layer on the GPU, and gives the text
/// of a file with the fastest.
mlir::FailureOr<std::string> tuneTiles(mlir::ModuleOp model, Machine machine,
                                       llvm::ArrayRef<Tensor> inputs,
                                       unsigned runs);

} // namespace qopt

#endif // QOPT_LIB_REPORT_PROFILE_H
