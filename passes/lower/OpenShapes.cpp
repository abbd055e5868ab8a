#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Sizes.h"
#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Conditions.h"
#include "dialects/qnn/OpenSizes.h"
#include "passes/lower/InferSizes.h"
#include "passes/lower/LinalgBuilders.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_OPENSHAPESPASS
#include "passes/lower/Passes.h.inc"

namespace {
using namespace lower;

std::string describeSource(Location loc) {
  auto node = loc->findInstanceOf<NameLoc>();
  return node ? "node '" + node.getName().str() + "'" : "an op";
}

Value buildEntries(Builder &b, const Sizes &entries) {
  auto count = static_cast<int64_t>(entries.size());
  return buildElementwise(
      b, {Size(count)}, b.getI64Type(), {}, [&](Builder &inner, ValueRange) {
        Value chosen = buildIndex(inner, entries.front());
        for (int64_t i : llvm::seq(int64_t{1}, count)) {
          Value position = buildPosition(inner, 1).front();
          Value isHere = arith::CmpIOp::create(inner, arith::CmpIPredicate::eq,
                                               position, buildIndex(inner, i));
          chosen = arith::SelectOp::create(
              inner, isHere, buildIndex(inner, entries[i]), chosen);
        }
        return arith::IndexCastOp::create(inner, inner.getI64Type(), chosen);
      });
}

class Opener {
public:
  /// Both have all dimensions of all inputs. `least` may be empty.
  Opener(func::FuncOp function, ArrayRef<int64_t> example,
         ArrayRef<int64_t> least)
      : function(function), example(example), least(least),
        assume({}, example, function.getLoc()) {
    for (BlockArgument input : function.getArguments()) {
      StringAttr name = qnn::getTensorName(input);
      for (auto [axis, size] :
           llvm::enumerate(qnn::getTensorType(input).getShape())) {
        if (function.getArgAttr(input.getArgNumber(), qnn::kFoundAttr))
          assume.foundDims.insert(own.size());
        own.push_back(Size::dimension(own.size(), axis == 0));
        assume.dims.push_back(ShapedType::isDynamic(size) ? own.back() : size);
        names.push_back(llvm::formatv(
            "axis {0} of input '{1}'", axis,
            name ? name.str() : std::to_string(input.getArgNumber())));
      }
    }
  }

  LogicalResult run(bool annotates) {
    InferredSizes found = inferSizes(function.front(), assume);
    while (assume.isStale()) {
      if (failed(applyFixedDims()))
        return failure();
      found = inferSizes(function.front(), assume);
    }
    if (failed(checkRanges()))
      return failure();
    if (assume.dims.areFixed()) {
      function->removeAttr(qnn::kConditionsAttr);
      function->removeAttr(qnn::kRefusalsAttr);
      return success();
    }
    saveConditions();
    replaceShapeArithmetic(found, annotates);
    if (annotates)
      annotate(found);
    qnn::eraseDeadOps(function.front());
    function.setType(FunctionType::get(
        function.getContext(), function.front().getArgumentTypes(),
        function.front().getTerminator()->getOperandTypes()));
    return success();
  }

private:
  LogicalResult applyFixedDims() {
    SmallVector<SmallVector<int64_t>> shapes;
    ArrayRef<Size> dims = assume.dims;
    bool isNew = false;
    for (Value input : function.getArguments()) {
      ArrayRef<int64_t> old = qnn::getTensorType(input).getShape();
      isNew |= !old.equals(
          shapes.emplace_back(Sizes(dims.take_front(old.size())).toShape()));
      dims = dims.drop_front(old.size());
    }
    return isNew ? specializeShapes(function, shapes) : success();
  }

  LogicalResult checkRanges() {
    if (least.empty())
      return success();
    for (auto [index, dim] : llvm::enumerate(assume.dims))
      if (dim.isFixed() && least[index] != example[index]) {
        LocationAttr fixer = assume.fixers.lookup(index);
        return emitError(UnknownLoc::get(function.getContext()))
               << names[index] << " cannot have a range, as "
               << describeSource(fixer ? Location(fixer) : function.getLoc())
               << " needs one size for it";
      }
    for (const Assumptions::Condition &condition : assume.conditions)
      if (condition.isChoice && evaluateSize(condition.size, least) < 0)
        return emitError(UnknownLoc::get(function.getContext()))
               << describeSource(condition.source)
               << " needs other code at the lower ends of the ranges than at "
                  "the upper; narrow them";
    return success();
  }

  void saveConditions() {
    qnn::ConditionList list(function);
    for (auto [dim, name, low, high] : llvm::zip(own, names, least, example)) {
      std::string refusal =
          low == high
              ? llvm::formatv("{0} must be {1}", name, low).str()
              : llvm::formatv("{0} must be from {1} to {2}", name, low, high)
                    .str();
      list.add(dim - low, refusal);
      list.add(high - dim, refusal);
    }
    for (auto [dim, name, size] : llvm::zip(own, names, assume.dims)) {
      std::optional<unsigned> other = size.getDimension();
      std::string refusal =
          name + (size.isFixed() ? " must be " + size.str()
                  : other        ? " must equal " + names[*other]
                                 : " does not go with the other inputs");
      list.add(dim - size, refusal);
      list.add(size - dim, refusal);
    }
    for (const Assumptions::Condition &condition : assume.conditions)
      list.add(condition.size,
               describeSource(condition.source) + " cannot take them");
    list.save();
  }

  /// Known integers become constants. In the end the others do without their
  /// `qnn.shape_of` too, as that would keep its tensor from being fused.
  void replaceShapeArithmetic(InferredSizes &found, bool replacesOpen) {
    SizeEntries entries(found.shapes, nullptr);
    SmallVector<std::pair<Value, Sizes>> known;
    for (Operation &op : function.front())
      if (op.getNumResults() == 1 && !isa<qnn::ConstantOp>(op) &&
          getElementTypeOrSelf(op.getResult(0)).isSignlessInteger(64))
        if (std::optional<Sizes> all = entries.find(op.getResult(0));
            all && (replacesOpen || all->areFixed()) &&
            llvm::all_of(*all, [](const Size &size) {
              return !size.isFixed() ||
                     std::abs(size.get()) < kLargestSize * kLargestSize;
            }))
          known.emplace_back(op.getResult(0), *all);
    for (auto &[value, shape] : found.shapes)
      Value(value).setType(qnn::getTensorType(value).clone(shape.toShape()));
    for (auto &[value, all] : known) {
      ImplicitLocOpBuilder b(value.getLoc(), value.getDefiningOp());
      RankedTensorType type = qnn::getTensorType(value);
      if (all.areFixed()) {
        value.replaceAllUsesWith(qnn::createConstant(
            b, b.getLoc(),
            DenseElementsAttr::get(type, ArrayRef(all.toShape()))));
        continue;
      }
      value.replaceAllUsesWith(
          buildReshape(b, buildEntries(b, all), type.getShape()));
    }
  }

  void annotate(const InferredSizes &found) {
    MLIRContext *context = function.getContext();
    for (const auto &[value, shape] : found.shapes)
      qnn::noteSizes(value, shape);
    for (const auto &[op, amounts] : found.amounts)
      op->setDiscardableAttr(qnn::kAmountsAttr,
                             qnn::writeSizes(context, amounts));
    IRRewriter rewriter(context);
    for (Operation &op : llvm::make_early_inc_range(function.front())) {
      rewriter.setInsertionPoint(&op);
      if (auto target = found.targets.find(&op); target != found.targets.end())
        op.setOperand(
            1, qnn::createConstant(rewriter, op.getLoc(),
                                   rewriter.getI64TensorAttr(target->second)));
      if (!isa<qnn::DynamicReshapeOp>(op))
        continue;
      auto reshape = qnn::ReshapeOp::create(
          rewriter, op.getLoc(), op.getResult(0).getType(), op.getOperand(0));
      reshape->setDiscardableAttrs(op.getDiscardableAttrDictionary());
      op.replaceAllUsesWith(reshape);
    }
    Sizes results;
    for (Value result : function.front().getTerminator()->getOperands())
      results.append(kernel::getSizes(result));
    function->setAttr(qnn::kInputSizesAttr,
                      qnn::writeSizes(context, assume.dims));
    function->setAttr(qnn::kResultSizesAttr, qnn::writeSizes(context, results));
  }

  func::FuncOp function;
  ArrayRef<int64_t> example, least;
  Assumptions assume;
  /// Each dimension as the caller gives it, and what errors call it.
  Sizes own;
  SmallVector<std::string> names;
};

struct OpenShapesPass final : impl::OpenShapesPassBase<OpenShapesPass> {
  using Base::Base;

  /// Gives all their dimensions, once `function` is known to take `texts`.
  static FailureOr<qnn::Shape>
  parseAll(func::FuncOp function, ArrayRef<std::string> texts, bool mustRun) {
    SmallVector<SmallVector<int64_t>> parsed;
    qnn::Shape dims;
    for (const std::string &text : texts) {
      std::optional<SmallVector<int64_t>> shape = parseShape(text);
      if (!shape || ShapedType::isDynamicShape(*shape))
        return emitError(function.getLoc())
               << "'" << text << "' is not a shape such as 1x3x224x224";
      dims.append(parsed.emplace_back(*shape));
    }
    OwningOpRef<func::FuncOp> copy = mustRun ? function.clone() : nullptr;
    if (copy && failed(specializeShapes(*copy, parsed)))
      return failure();
    return dims;
  }

  LogicalResult open(func::FuncOp function) {
    FailureOr<qnn::Shape> example =
        parseAll(function, shapes, /*mustRun=*/true);
    FailureOr<qnn::Shape> lowest = parseAll(function, least, /*mustRun=*/false);
    if (failed(example) || failed(lowest))
      return failure();
    if (!least.empty() && lowest->size() != example->size())
      return emitError(function.getLoc(),
                       "'least' and 'shapes' differ in rank");
    return Opener(function, *example, *lowest).run(annotate);
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic() && failed(open(function)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
