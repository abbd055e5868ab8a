// Takes steps of gradient descent on one block.

#ifndef QOPT_LIB_FINETUNE_LEARNER_H
#define QOPT_LIB_FINETUNE_LEARNER_H

#include "lib/finetune/Adam.h"
#include "lib/finetune/Checkpoint.h"
#include "lib/finetune/Frontier.h"

namespace qopt {

class Learner {
public:
  /// The loss is the squared error of each result of `block`, over its entry in
  /// `energies`.
  static mlir::FailureOr<Learner> create(ModelPart block,
                                         llvm::ArrayRef<double> energies);

  llvm::ArrayRef<mlir::Value> getInputs() const { return block.inputs; }
  mlir::LogicalResult step(llvm::ArrayRef<Tensor> inputs,
                           llvm::ArrayRef<Tensor> targets, float rate);
  VariableValues getValues() const;
  /// The steps that changed nothing, as a gradient was not finite.
  int64_t getNumSkipped() const { return numSkipped; }

private:
  struct Variable {
    std::string key;
    Tensor value;
    /// Its gradient or, for an observer, its next value.
    Tensor change;
    /// None for an observer.
    std::optional<Adam> optimizer;
  };

  ModelPart block;
  std::unique_ptr<Executable> code;
  std::vector<Variable> variables;
  int64_t numSkipped = 0;
};

} // namespace qopt

#endif // QOPT_LIB_FINETUNE_LEARNER_H
