// Writes formulas on float tensors of static shape as qnn ops.

#ifndef QOPT_PASSES_TRAIN_EXPR_H
#define QOPT_PASSES_TRAIN_EXPR_H

#include "dialects/qnn/Builders.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <variant>

namespace qopt::train {

class Expr {
public:
  /// A tensor, or a number.
  struct Term {
    Term(Expr expr) : held(expr.value) {}
    Term(mlir::Value value) : held(value) {}
    Term(double number) : held(number) {}

    std::variant<mlir::Value, double> held;
  };

  Expr(mlir::ImplicitLocOpBuilder &b, mlir::Value value)
      : value(value), b(&b) {}

  mlir::ImplicitLocOpBuilder &getBuilder() const { return *b; }
  llvm::ArrayRef<int64_t> getShape() const {
    return qnn::getTensorType(value).getShape();
  }
  int64_t getRank() const { return qnn::getTensorType(value).getRank(); }

  /// Another term, on the same builder.
  Expr lift(Term term) const;
  Expr filled(llvm::ArrayRef<int64_t> shape, float number) const;

  template <typename Op, typename... Args>
  Expr apply(Args &&...args) const {
    return lift(
        qnn::create<Op>(*b, b->getLoc(), value, std::forward<Args>(args)...));
  }
  template <typename Op>
  Expr combine(Term other) const {
    return apply<Op>(lift(other).value);
  }
  template <typename Op>
  Expr compare(Term other) const {
    return lift(qnn::createWithElementType<Op>(*b, b->getLoc(), b->getI1Type(),
                                               value, lift(other).value));
  }

  Expr operator+(Term other) const { return combine<qnn::AddOp>(other); }
  Expr operator-(Term other) const { return combine<qnn::SubOp>(other); }
  Expr operator*(Term other) const { return combine<qnn::MulOp>(other); }
  Expr operator/(Term other) const { return combine<qnn::DivOp>(other); }
  Expr operator-() const { return apply<qnn::NegOp>(); }
  Expr operator<(Term other) const { return compare<qnn::LessOp>(other); }
  Expr operator<=(Term other) const { return compare<qnn::LessEqualOp>(other); }
  /// For a tensor of booleans.
  Expr select(Term ifTrue, Term ifFalse) const;

  Expr reshape(llvm::ArrayRef<int64_t> shape) const;
  Expr transpose(llvm::ArrayRef<int64_t> permutation) const;
  Expr swapAxes(int64_t first, int64_t second) const;
  Expr transposeMatrices() const {
    return swapAxes(getRank() - 2, getRank() - 1);
  }
  Expr slice(int64_t axis, qnn::Span span) const;
  Expr pad(int64_t axis, int64_t before, int64_t after, double fill = 0) const;
  Expr broadcast(llvm::ArrayRef<int64_t> shape) const;

  /// The axes stay, with size 1.
  Expr sum(llvm::ArrayRef<int64_t> axes) const;
  /// Adds up the copies that a broadcast from `shape` would make.
  Expr sumTo(llvm::ArrayRef<int64_t> shape) const;
  /// A matrix product, in the form that transposes the fewest elements.
  Expr times(Expr rhs) const;

  mlir::Value value;

private:
  mlir::ImplicitLocOpBuilder *b;
};

mlir::Value appendArgument(mlir::func::FuncOp function, mlir::Type type,
                           const llvm::Twine &name);
void appendResult(mlir::func::FuncOp function, mlir::Value value,
                  const llvm::Twine &name);

} // namespace qopt::train

#endif // QOPT_PASSES_TRAIN_EXPR_H
