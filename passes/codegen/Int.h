// Index arithmetic for generated kernels.

#ifndef QOPT_PASSES_CODEGEN_INT_H
#define QOPT_PASSES_CODEGEN_INT_H

#include "dialects/kernel/Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace qopt {

/// An unsigned integer or index, whose operators build ops.
struct Int {
  /// `size` in this one's type, or in 32 bits if it is null.
  Int lift(const Size &size) const {
    mlir::Type type = value ? value.getType() : b->getI32Type();
    if (!size.isFixed()) {
      mlir::Value index = kernel::buildSize(*b, size);
      return {b, type.isIndex()
                     ? index
                     : mlir::arith::IndexCastOp::create(*b, type, index)};
    }
    int64_t number = size.get();
    return {b,
            mlir::arith::ConstantOp::create(
                *b, b->getIntegerAttr(
                        type, type.isIndex() ? number
                                             : static_cast<int32_t>(number)))};
  }
  template <typename Op>
  Int apply(Int other) const {
    return {b, b->createOrFold<Op>(value, other.value)};
  }

  Int operator+(Int other) const { return apply<mlir::arith::AddIOp>(other); }
  Int operator-(Int other) const { return apply<mlir::arith::SubIOp>(other); }
  Int operator^(Int other) const { return apply<mlir::arith::XOrIOp>(other); }
  Int operator+(const Size &n) const { return *this + lift(n); }
  Int operator^(const Size &n) const { return *this ^ lift(n); }
  Int operator*(const Size &n) const {
    return apply<mlir::arith::MulIOp>(lift(n));
  }
  Int operator/(const Size &n) const {
    return apply<mlir::arith::DivUIOp>(lift(n));
  }
  Int operator%(const Size &n) const {
    return apply<mlir::arith::RemUIOp>(lift(n));
  }
  mlir::Value operator<(const Size &n) const {
    return b->createOrFold<mlir::arith::CmpIOp>(mlir::arith::CmpIPredicate::ult,
                                                value, lift(n).value);
  }
  Int atMost(const Size &n) const {
    return apply<mlir::arith::MinUIOp>(lift(n));
  }
  Int atMost(Int other) const { return apply<mlir::arith::MinUIOp>(other); }
  Int atLeast(Int other) const { return apply<mlir::arith::MaxUIOp>(other); }
  /// This plus `offset` as an `index`. The offset becomes an immediate.
  mlir::Value toIndex(int64_t offset = 0) const {
    mlir::Value index = value;
    if (!index.getType().isIndex())
      index =
          b->createOrFold<mlir::arith::IndexCastUIOp>(b->getIndexType(), value);
    return (Int{b, index} + offset).value;
  }

  mlir::ImplicitLocOpBuilder *b;
  mlir::Value value;
};

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_INT_H
