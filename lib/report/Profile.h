// Where the time of an inference goes.

#ifndef QOPT_LIB_REPORT_PROFILE_H
#define QOPT_LIB_REPORT_PROFILE_H

#include "lib/execution/Lowered.h"

#include "llvm/Support/JSON.h"

namespace qopt {

struct Profile {
  /// Compiles `model` again, with a mark between its steps.
  static mlir::FailureOr<Profile> measure(mlir::ModuleOp model, Machine machine,
                                          llvm::ArrayRef<Tensor> inputs,
                                          unsigned runs);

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
};

} // namespace qopt

#endif // QOPT_LIB_REPORT_PROFILE_H
