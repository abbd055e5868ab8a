// Writes formulas on scalars or vectors as arith and math ops.

#ifndef QOPT_DIALECTS_QNN_NUMBER_H
#define QOPT_DIALECTS_QNN_NUMBER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace qopt::qnn {

/// A float, a signed integer or an index, whose operators build ops.
struct Number {
  /// Another of the same type, or a constant.
  struct Term {
    Term(const Number &number) : value(number.value) {}
    Term(double constant) : constant(constant) {}

    mlir::Value value;
    double constant = 0;
  };

  bool isFloat() const { return mlir::getElementTypeOrSelf(value).isFloat(); }
  Number lift(Term term) const;
  template <typename Op>
  Number apply() const {
    return {b, Op::create(*b, value)};
  }
  template <typename FloatOp, typename IntegerOp = FloatOp>
  Number combine(Term other) const {
    mlir::Value second = lift(other).value;
    return {b, isFloat() ? b->createOrFold<FloatOp>(value, second)
                         : b->createOrFold<IntegerOp>(value, second)};
  }

  Number operator+(Term other) const;
  Number operator-(Term other) const;
  Number operator*(Term other) const;
  /// Integers are divided towards 0.
  Number operator/(Term other) const;
  Number operator%(Term other) const;
  Number operator-() const { return *this * -1; }
  /// These propagate NaN.
  Number atLeast(Term other) const;
  Number atMost(Term other) const;
  /// Between indices and floats, towards 0.
  Number toFloat() const;
  Number toIndex() const;

  /// These give booleans, which are false for NaN.
  Number operator<(Term other) const;
  Number operator<=(Term other) const;
  Number operator>(Term other) const { return lift(other) < *this; }
  Number operator>=(Term other) const { return lift(other) <= *this; }
  Number operator&(Number other) const {
    return combine<mlir::arith::AndIOp>(other);
  }
  /// This where `condition` holds.
  Number where(Number condition, Term otherwise) const;

  mlir::ImplicitLocOpBuilder *b;
  mlir::Value value;
};

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_NUMBER_H
