// Builds fake quantizers, with the variables that their method needs.

#ifndef QOPT_PASSES_TRAIN_QUANTIZERS_H
#define QOPT_PASSES_TRAIN_QUANTIZERS_H

#include "passes/train/Expr.h"
#include "passes/train/Passes.h"

#include "llvm/ADT/StringSet.h"

namespace qopt::train {

/// Each quantizer starts out rounding as its `params` do.
class Quantizers {
public:
  explicit Quantizers(InsertFakeQuantPassOptions options)
      : options(std::move(options)) {}

  /// `stem`, or a variation that no earlier call has given.
  std::string claimName(const llvm::Twine &stem);

  Expr roundActivation(Expr x, const qnn::QuantParams &params, bool isSymmetric,
                       llvm::StringRef name) const;
  /// An observer shrinks no scale to less than its entry in `leastShares`.
  Expr roundWeights(Expr weights, const qnn::QuantParams &params, bool areFixed,
                    llvm::ArrayRef<double> leastShares,
                    llvm::StringRef name) const;

private:
  InsertFakeQuantPassOptions options;
  llvm::StringSet<> names;
};

/// `bias` in whole steps of the accumulator that these quantizers' products go
/// to.
Expr roundBias(Expr bias, qnn::FakeQuantOp ofInput, qnn::FakeQuantOp ofWeights);

mlir::ElementsAttr makeFloats(mlir::Builder &b, llvm::ArrayRef<int64_t> shape,
                              const std::vector<float> &values);
/// The shape in which the scales of `params` broadcast to a tensor of `rank`.
qnn::Shape getScalesShape(const qnn::QuantParams &params, int64_t rank);
Expr createLearned(mlir::ImplicitLocOpBuilder &b, const llvm::Twine &key,
                   mlir::ElementsAttr value, mlir::ElementsAttr unit);

} // namespace qopt::train

#endif // QOPT_PASSES_TRAIN_QUANTIZERS_H
