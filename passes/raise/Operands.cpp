// Brings linalg's operands into the shapes that qnn's ops take.

#include "dialects/qnn/Limits.h"
#include "passes/raise/Raising.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::raising {

using qnn::getTensorType;

bool isRaisableElement(Type type) {
  return type.isF32() || (type.isSignlessInteger() &&
                          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                                             type.getIntOrFloatBitWidth()));
}

StringRef findTypeObstacle(TypeRange types) {
  for (Type type : types) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || tensor.getEncoding())
      return "it is not on plain tensors";
    if (!tensor.hasStaticShape())
      return "it has a dynamic shape";
    if (!isRaisableElement(tensor.getElementType()))
      return "its elements are neither f32 nor signless integers";
    if (!qnn::describeExcess(tensor.getShape()).empty() ||
        tensor.getNumElements() == 0)
      return "a tensor is empty or too large";
  }
  return "";
}

TypedAttr getSplat(Value value) {
  while (isa_and_present<linalg::FillOp, qnn::BroadcastOp, qnn::ReshapeOp,
                         qnn::TransposeOp>(value.getDefiningOp())) {
    Value source = value.getDefiningOp()->getOperand(0);
    // A fill may convert its value.
    if (getElementTypeOrSelf(source) != getElementTypeOrSelf(value))
      return nullptr;
    value = source;
  }
  TypedAttr constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return nullptr;
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    return splat.getSplatValue<TypedAttr>();
  return isa<FloatAttr, IntegerAttr>(constant) ? constant : nullptr;
}

std::optional<float> getFloatSplat(Value value) {
  auto splat = dyn_cast_if_present<FloatAttr>(getSplat(value));
  if (!splat || !splat.getType().isF32())
    return std::nullopt;
  return splat.getValue().convertToFloat();
}

Value stripBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<qnn::BroadcastOp>();
  return broadcast && broadcast.getInput().getType().getRank() ==
                          broadcast.getType().getRank()
             ? broadcast.getInput()
             : value;
}

Value narrow(Builder &b, Value value) {
  TypedAttr splat = getSplat(value);
  if (!splat)
    return stripBroadcast(value);
  return qnn::createConstant(
      b, b.getLoc(),
      DenseElementsAttr::get(RankedTensorType::get({}, splat.getType()),
                             splat));
}

Value broadcastTo(Builder &b, Value value, ArrayRef<int64_t> shape) {
  RankedTensorType type = getTensorType(value);
  if (type.getNumElements() == ShapedType::getNumElements(shape))
    return qnn::createReshape(b, b.getLoc(), value, shape);
  return qnn::BroadcastOp::create(
      b, type.clone(shape), value,
      qnn::createConstant(b, b.getLoc(), b.getI64TensorAttr(shape)));
}

std::optional<Loops> getAxisLoops(linalg::LinalgOp op, OpOperand &operand) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  Loops loops;
  for (auto [index, size] :
       llvm::zip(map.getResults(), op.getShape(&operand))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!loop && size != 1)
      return std::nullopt;
    loops.push_back(loop ? int64_t{loop.getPosition()} : kNoLoop);
  }
  return loops;
}

SmallVector<Loops> ungrouped(ArrayRef<int64_t> loops) {
  return llvm::map_to_vector(loops, [](int64_t loop) {
    return loop == kNoLoop ? Loops() : Loops{loop};
  });
}

Value regroup(Builder &b, Value value, ArrayRef<int64_t> loops,
              ArrayRef<Loops> groups) {
  ArrayRef<int64_t> sizes = getTensorType(value).getShape();
  if (sizes.empty())
    return value;
  qnn::Shape permutation, shape;
  for (const Loops &group : groups) {
    shape.push_back(1);
    for (int64_t loop : group) {
      if (const int64_t *found = llvm::find(loops, loop);
          found != loops.end()) {
        permutation.push_back(found - loops.begin());
        shape.back() *= sizes[permutation.back()];
      }
    }
  }
  // Moving an axis of size 1 moves no element, but between two windows only a
  // transpose cancels.
  bool isTranspose =
      permutation.size() == sizes.size() && shape.size() == sizes.size();
  if (isTranspose ||
      !llvm::is_sorted(llvm::filter_to_vector(
          permutation, [&](int64_t axis) { return sizes[axis] > 1; }))) {
    for (int64_t axis : llvm::seq<int64_t>(sizes.size()))
      if (!llvm::is_contained(permutation, axis))
        permutation.push_back(axis);
    value = qnn::createTranspose(b, b.getLoc(), value, permutation);
  }
  return qnn::createReshape(b, b.getLoc(), value, shape);
}

} // namespace qopt::raising
