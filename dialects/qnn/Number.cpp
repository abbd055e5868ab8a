#include "dialects/qnn/Number.h"

using namespace mlir;
using namespace mlir::arith;

namespace qopt::qnn {

Number Number::lift(Term term) const {
  if (term.value)
    return {b, term.value};
  Type element = getElementTypeOrSelf(value);
  TypedAttr constant =
      isFloat()
          ? TypedAttr(b->getFloatAttr(element, term.constant))
          : b->getIntegerAttr(element, static_cast<int64_t>(term.constant));
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    constant = DenseElementsAttr::get(vector, constant);
  return {b, arith::ConstantOp::create(*b, constant)};
}

Number Number::operator+(Term other) const {
  return combine<AddFOp, AddIOp>(other);
}

Number Number::operator-(Term other) const {
  return combine<SubFOp, SubIOp>(other);
}

Number Number::operator*(Term other) const {
  return combine<MulFOp, MulIOp>(other);
}

Number Number::operator/(Term other) const {
  return combine<DivFOp, DivSIOp>(other);
}

Number Number::operator%(Term other) const {
  return combine<RemFOp, RemSIOp>(other);
}

Number Number::atLeast(Term other) const {
  return combine<MaximumFOp, MaxSIOp>(other);
}

Number Number::atMost(Term other) const {
  return combine<MinimumFOp, MinSIOp>(other);
}

Number Number::toFloat() const {
  Value integer = b->createOrFold<IndexCastOp>(b->getI64Type(), value);
  return {b, b->createOrFold<SIToFPOp>(b->getF32Type(), integer)};
}

Number Number::toIndex() const {
  Value integer = value;
  // A float that does not fit would give poison, and NaN becomes the lowest.
  if (isFloat())
    integer = FPToSIOp::create(
        *b, b->getI32Type(),
        combine<MaxNumFOp>(-0x1p30).combine<MinNumFOp>(0x1p30).value);
  return {b, IndexCastOp::create(*b, b->getIndexType(), integer)};
}

static Number compareNumbers(Number lhs, Number rhs, CmpFPredicate ifFloat,
                             CmpIPredicate ifInteger) {
  if (lhs.isFloat())
    return {lhs.b, CmpFOp::create(*lhs.b, ifFloat, lhs.value, rhs.value)};
  return {lhs.b, CmpIOp::create(*lhs.b, ifInteger, lhs.value, rhs.value)};
}

Number Number::operator<(Term other) const {
  return compareNumbers(*this, lift(other), CmpFPredicate::OLT,
                        CmpIPredicate::slt);
}

Number Number::operator<=(Term other) const {
  return compareNumbers(*this, lift(other), CmpFPredicate::OLE,
                        CmpIPredicate::sle);
}

Number Number::where(Number condition, Term otherwise) const {
  return {b,
          SelectOp::create(*b, condition.value, value, lift(otherwise).value)};
}

} // namespace qopt::qnn
