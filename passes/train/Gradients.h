// The rules of differentiation, one file per kind of op.

#ifndef QOPT_PASSES_TRAIN_GRADIENTS_H
#define QOPT_PASSES_TRAIN_GRADIENTS_H

#include "passes/train/Expr.h"

namespace qopt::train {

/// An op's operand, as the gradient arrives at a result. An op with several
/// results is asked once for each.
struct Pullback {
  Expr getOperand(unsigned position) const {
    return dy.lift(op->getOperand(position));
  }

  mlir::Operation *op;
  unsigned index;
  /// That operand, the result, and the result's gradient.
  Expr x, y, dy;
};

class GradientRules {
public:
  /// Gives the operand's gradient, which may still be broadcast, or nothing if
  /// it is zero.
  using Rule = std::function<std::optional<Expr>(const Pullback &)>;

  template <typename... Ops>
  void add(const Rule &rule) {
    (rules.try_emplace(mlir::TypeID::get<Ops>(), rule), ...);
  }
  /// For a rule that reads the op's attributes.
  template <typename Op>
  void add(Expr (*rule)(Op, const Pullback &)) {
    add<Op>([=](const Pullback &p) { return rule(llvm::cast<Op>(p.op), p); });
  }

  /// Null if there is none.
  const Rule *find(mlir::Operation *op) const;

private:
  llvm::DenseMap<mlir::TypeID, Rule> rules;
};

void addElementwiseGradients(GradientRules &rules);
void addLinearGradients(GradientRules &rules);

/// Replaces a layer, a pool or a norm by ops that have rules. Leaves any other
/// op.
void expandLayer(mlir::Operation *op);

} // namespace qopt::train

#endif // QOPT_PASSES_TRAIN_GRADIENTS_H
