#include "passes/train/Expr.h"

#include "dialects/qnn/Annotations.h"

using namespace mlir;

namespace qopt::train {

Expr Expr::lift(Term term) const {
  if (const double *number = std::get_if<double>(&term.held))
    return filled({}, static_cast<float>(*number));
  return {*b, std::get<Value>(term.held)};
}

Expr Expr::filled(ArrayRef<int64_t> shape, float number) const {
  auto type = RankedTensorType::get(shape, b->getF32Type());
  return {*b, qnn::createConstant(*b, b->getLoc(),
                                  DenseElementsAttr::get(type, number))};
}

Expr Expr::select(Term ifTrue, Term ifFalse) const {
  Value first = lift(ifTrue).value, second = lift(ifFalse).value;
  return lift(qnn::createWithElementType<qnn::WhereOp>(
      *b, b->getLoc(), getElementTypeOrSelf(first), value, first, second));
}

Expr Expr::reshape(ArrayRef<int64_t> shape) const {
  return lift(qnn::createReshape(*b, b->getLoc(), value, shape));
}

Expr Expr::transpose(ArrayRef<int64_t> permutation) const {
  return lift(qnn::createTranspose(*b, b->getLoc(), value, permutation));
}

Expr Expr::swapAxes(int64_t first, int64_t second) const {
  auto permutation = llvm::to_vector(llvm::seq(getRank()));
  std::swap(permutation[first], permutation[second]);
  return transpose(permutation);
}

Expr Expr::slice(int64_t axis, qnn::Span span) const {
  if (span.step == 1 && span.size == getShape()[axis])
    return *this;
  // A negative end would count from the other side.
  int64_t end = span.start + span.size * span.step;
  if (end < 0)
    end = -getShape()[axis] - 1;
  return apply<qnn::SliceOp>(ArrayRef(axis), ArrayRef(span.start),
                             ArrayRef(end), b->getDenseI64ArrayAttr(span.step),
                             /*own_scale=*/false);
}

Expr Expr::pad(int64_t axis, int64_t before, int64_t after, double fill) const {
  if (before == 0 && after == 0)
    return *this;
  qnn::Shape low(getRank(), 0), high(getRank(), 0);
  low[axis] = before;
  high[axis] = after;
  return apply<qnn::PadOp>(low, high, APFloat(fill));
}

Expr Expr::broadcast(ArrayRef<int64_t> shape) const {
  if (getShape() == shape)
    return *this;
  return apply<qnn::BroadcastOp>(
      qnn::createConstant(*b, b->getLoc(), b->getI64TensorAttr(shape)));
}

Expr Expr::sum(ArrayRef<int64_t> axes) const {
  return axes.empty() ? *this : apply<qnn::ReduceSumOp>(axes);
}

Expr Expr::sumTo(ArrayRef<int64_t> shape) const {
  int64_t added = getRank() - static_cast<int64_t>(shape.size());
  qnn::Shape axes;
  for (int64_t axis : llvm::seq(getRank()))
    if (getShape()[axis] != (axis < added ? 1 : shape[axis - added]))
      axes.push_back(axis);
  return sum(axes).reshape(shape);
}

Expr Expr::times(Expr rhs) const {
  // Transposing a transpose moves nothing.
  auto countSaved = [](Expr operand) {
    int64_t size = ShapedType::getNumElements(operand.getShape());
    return operand.value.getDefiningOp<qnn::TransposeOp>() ? size : -size;
  };
  int64_t results = ShapedType::getNumElements(getShape().drop_back()) *
                    rhs.getShape().back();
  if (countSaved(*this) + countSaved(rhs) <= results)
    return apply<qnn::MatMulOp>(rhs.value);
  Value second = transposeMatrices().value;
  return rhs.transposeMatrices()
      .apply<qnn::MatMulOp>(second)
      .transposeMatrices();
}

static DictionaryAttr makePortName(MLIRContext *context, const Twine &name) {
  Builder b(context);
  return b.getDictionaryAttr(
      b.getNamedAttr(qnn::kNameAttr, b.getStringAttr(name)));
}

Value appendArgument(func::FuncOp function, Type type, const Twine &name) {
  // Only a function of another kind can refuse.
  std::ignore = function.insertArgument(
      function.getNumArguments(), type,
      makePortName(function.getContext(), name), function.getLoc());
  return function.getArguments().back();
}

void appendResult(func::FuncOp function, Value value, const Twine &name) {
  Operation *end = function.front().getTerminator();
  end->insertOperands(end->getNumOperands(), value);
  std::ignore =
      function.insertResult(function.getNumResults(), value.getType(),
                            makePortName(function.getContext(), name));
}

} // namespace qopt::train
