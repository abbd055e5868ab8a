#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace qopt::qnn {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

static Value compare(ImplicitLocOpBuilder &b, Type type, ValueRange args,
                     CmpFPredicate ifFloat, CmpIPredicate ifSigned,
                     CmpIPredicate ifUnsigned) {
  if (isa<FloatType>(args[0].getType()))
    return arith::CmpFOp::create(b, ifFloat, args[0], args[1]);
  return arith::CmpIOp::create(b, isUnsigned(type) ? ifUnsigned : ifSigned,
                               args[0], args[1]);
}

Value buildEqual(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  return compare(b, lhs.getType(), {lhs, rhs}, CmpFPredicate::OEQ,
                 CmpIPredicate::eq, CmpIPredicate::eq);
}

Value EqualOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return buildEqual(b, args[0], args[1]);
}

Value LessOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return compare(b, getLhs().getType(), args, CmpFPredicate::OLT,
                 CmpIPredicate::slt, CmpIPredicate::ult);
}

Value LessEqualOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return compare(b, getLhs().getType(), args, CmpFPredicate::OLE,
                 CmpIPredicate::sle, CmpIPredicate::ule);
}

Value AndOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return arith::AndIOp::create(b, args[0], args[1]);
}

Value OrOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return arith::OrIOp::create(b, args[0], args[1]);
}

Value NotOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return arith::XOrIOp::create(b, args[0],
                               buildStoredConstant(b, getType(), 1));
}

Value BitwiseOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  switch (getKind()) {
  case BitFunction::And:
    return arith::AndIOp::create(b, args[0], args[1]);
  case BitFunction::Or:
    return arith::OrIOp::create(b, args[0], args[1]);
  case BitFunction::Xor:
    return arith::XOrIOp::create(b, args[0], args[1]);
  default:
    break;
  }
  Type type = args[0].getType();
  Value shifted = getKind() == BitFunction::Left
                      ? Value(arith::ShLIOp::create(b, args[0], args[1]))
                      : arith::ShRUIOp::create(b, args[0], args[1]);
  Value keepsBits = arith::CmpIOp::create(
      b, CmpIPredicate::ult, args[1],
      buildStoredConstant(b, type, type.getIntOrFloatBitWidth()));
  return arith::SelectOp::create(b, keepsBits, shifted,
                                 buildStoredConstant(b, type, 0));
}

Value WhereOp::buildScalar(ImplicitLocOpBuilder &b, ValueRange args) {
  return arith::SelectOp::create(b, args[0], args[1], args[2]);
}

} // namespace qopt::qnn
