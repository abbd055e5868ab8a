#include "dialects/qnn/Limits.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace qopt::qnn {
namespace {

/// Floats and signless integers in row-major order; null if unknown.
using Entries = SmallVector<Attribute>;

bool isSmall(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && !isQuantized(type) &&
         countElements(type.getShape()) <= 64;
}

ArrayRef<int64_t> getShape(Value value) {
  return getTensorType(value).getShape();
}

/// Folds the ops of `body` one by one, so that an elementwise op has no second
/// implementation.
Attribute foldScalars(Block &body, Value result, ArrayRef<Attribute> args) {
  DenseMap<Value, Attribute> known;
  for (auto [argument, value] : llvm::zip(body.getArguments(), args))
    known[argument] = value;
  for (Operation &op : body) {
    SmallVector<OpFoldResult> folded;
    Entries operands = llvm::map_to_vector(
        op.getOperands(), [&](Value value) { return known.lookup(value); });
    if (llvm::is_contained(operands, Attribute()) ||
        failed(op.fold(operands, folded)) || folded.empty())
      return nullptr;
    known[op.getResult(0)] = isa<Attribute>(folded[0])
                                 ? cast<Attribute>(folded[0])
                                 : known.lookup(cast<Value>(folded[0]));
  }
  return known.lookup(result);
}

/// Reads `source` at the position that each one of `result` maps to.
Entries rearrange(Value result, Value input, const Entries &source,
                  function_ref<void(Shape &)> toSource) {
  Entries entries(getTensorType(result).getNumElements());
  for (auto [i, entry] : llvm::enumerate(entries)) {
    Shape position =
        delinearize(static_cast<int64_t>(i), computeStrides(getShape(result)));
    toSource(position);
    entry = source[linearize(position, computeStrides(getShape(input)))];
  }
  return entries;
}

class Evaluator {
public:
  /// `value` must be small.
  Entries evaluate(Value value) {
    if (auto found = cache.find(value); found != cache.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    size_t count = getTensorType(value).getNumElements();
    Entries entries;
    if (op && count > 0 && stepsLeft-- > 0)
      entries = compute(op);
    if (entries.size() != count)
      entries.assign(count, nullptr);
    return cache[value] = entries;
  }

private:
  /// Empty if nothing is known.
  Entries compute(Operation *op) {
    if (auto shapeOf = dyn_cast<ShapeOfOp>(op))
      return llvm::map_to_vector(getShape(shapeOf.getInput()), [&](int64_t n) {
        return ShapedType::isDynamic(n)
                   ? Attribute()
                   : Builder(op->getContext()).getI64IntegerAttr(n);
      });
    if (!llvm::all_of(op->getOperands(), isSmall))
      return {};
    return llvm::TypeSwitch<Operation *, Entries>(op)
        .Case<ReshapeOp, DynamicReshapeOp>(
            [&](auto reshape) { return evaluate(reshape.getInput()); })
        .Case<SliceOp, DynamicSliceOp>([&](auto slice) {
          return visitSlice(slice, slice.getInput(), slice.getSpans());
        })
        .Case<ConstantOp, TransposeOp, BroadcastOp, GatherOp, ConcatOp,
              ElementwiseOpInterface>([&](auto known) { return visit(known); })
        .Default(Entries());
  }

  static Entries visit(ConstantOp op) {
    auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
    if (!dense)
      return {};
    return Entries(
        dense.bitcast(getStorageType(op.getType())).getValues<Attribute>());
  }

  Entries visit(TransposeOp op) {
    Shape inverse = invertPermutationVector(op.getPermutation());
    return rearrange(op, op.getInput(), evaluate(op.getInput()),
                     [&](Shape &at) { applyPermutationToVector(at, inverse); });
  }

  Entries visitSlice(Value result, Value input, ArrayRef<Span> spans) {
    if (llvm::any_of(
            spans, [](Span span) { return ShapedType::isDynamic(span.size); }))
      return {};
    return rearrange(result, input, evaluate(input), [&](Shape &at) {
      for (auto [index, span] : llvm::zip(at, spans))
        index = span.start + index * span.step;
    });
  }

  Entries broadcast(Value result, Value input) {
    return rearrange(result, input, evaluate(input), [&](Shape &at) {
      at.erase(at.begin(), at.end() - getShape(input).size());
      for (auto [index, size] : llvm::zip(at, getShape(input)))
        index %= size;
    });
  }

  Entries visit(BroadcastOp op) { return broadcast(op, op.getInput()); }

  Entries visit(GatherOp op) {
    if (getShape(op.getInput()).size() != 1)
      return {};
    Entries source = evaluate(op.getInput());
    auto size = static_cast<int64_t>(source.size());
    return llvm::map_to_vector(evaluate(op.getIndices()), [&](Attribute entry) {
      int64_t index = entry ? cast<IntegerAttr>(entry).getInt() : size;
      return index < -size || index >= size ? Attribute()
                                            : source[(index + size) % size];
    });
  }

  Entries visit(ConcatOp op) {
    Entries joined;
    if (op.getAxis() == 0)
      for (Value input : op.getInputs())
        joined.append(evaluate(input));
    return joined;
  }

  Entries visit(ElementwiseOpInterface op) {
    Block body;
    SmallVector<Entries> operands;
    for (Value operand : op->getOperands()) {
      operands.push_back(broadcast(op->getResult(0), operand));
      if (llvm::all_of(operands.back(), std::logical_not<>()))
        return {};
      body.addArgument(getStorageType(operand.getType()), op.getLoc());
    }
    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    b.setInsertionPointToEnd(&body);
    Value result = op.buildScalar(b, body.getArguments());
    return llvm::map_to_vector(llvm::seq(operands[0].size()), [&](size_t i) {
      return foldScalars(body, result,
                         llvm::map_to_vector(operands, [&](const Entries &all) {
                           return all[i];
                         }));
    });
  }

  DenseMap<Value, Entries> cache;
  /// Bounds the time and the stack that one question takes.
  int stepsLeft = 200;
};

Entries evaluate(Value value) {
  return isSmall(value) ? Evaluator().evaluate(value) : Entries();
}

} // namespace

SmallVector<double> getKnownNumbers(Value value) {
  return llvm::map_to_vector(evaluate(value), [&](Attribute entry) -> double {
    if (auto integer = dyn_cast_if_present<IntegerAttr>(entry))
      return integer.getValue().roundToDouble(!isUnsigned(value.getType()));
    return entry ? cast<FloatAttr>(entry).getValueAsDouble() : NAN;
  });
}

bool isKnown(Value value) {
  return isSmall(value) && !llvm::is_contained(evaluate(value), Attribute());
}

std::optional<Shape> getKnownIntegers(Value value) {
  if (std::optional<Shape> constant = getConstantIntegers(value))
    return constant;
  if (!getTensorType(value).getElementType().isSignlessInteger() ||
      !isKnown(value))
    return std::nullopt;
  return llvm::map_to_vector(evaluate(value), [](Attribute entry) {
    return cast<IntegerAttr>(entry).getInt();
  });
}

FailureOr<Shape> getRequestedShape(Operation *op) {
  Value vector = op->getOperands().back();
  int64_t rank = getTensorType(vector).getDimSize(0);
  if (ShapedType::isDynamic(rank) || rank > kMaxRank)
    return op->emitOpError()
           << "needs a shape of known length, at most " << kMaxRank;
  return llvm::map_to_vector(evaluate(vector), [](Attribute entry) {
    return entry ? cast<IntegerAttr>(entry).getInt() : ShapedType::kDynamic;
  });
}

bool dependsOnData(Value value) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || op->hasTrait<ControlsFlow>() || isa<SearchOpInterface>(op))
      return true;
    if (!isa<ShapeOfOp>(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

DenseSet<Value> findDataDependent(Block &block) {
  DenseSet<Value> data(block.args_begin(), block.args_end());
  auto isData = [&](Value operand) {
    return data.contains(operand) || operand.getParentBlock() != &block;
  };
  for (Operation &op : block)
    if (!isa<ShapeInferenceOpInterface>(op) || op.hasTrait<ControlsFlow>() ||
        isa<SearchOpInterface>(op) ||
        (!isa<ShapeOfOp>(op) && llvm::any_of(op.getOperands(), isData)))
      data.insert_range(op.getResults());
  return data;
}

DenseSet<Value> findUnforeseen(Block &block) {
  DenseSet<Value> unforeseen = findDataDependent(block), fromShapes;
  auto isVector = [](Value value) { return getShape(value).size() <= 1; };
  for (Operation &op : block) {
    auto reads = [&](const DenseSet<Value> &values) {
      return llvm::any_of(op.getOperands(), [&](Value operand) {
        return values.contains(operand);
      });
    };
    if (!isa<ShapeOfOp>(op) && !reads(fromShapes))
      continue;
    fromShapes.insert_range(op.getResults());
    bool isFollowed =
        isa<ReshapeOp, DynamicReshapeOp, SliceOp, DynamicSliceOp, TransposeOp,
            BroadcastOp, ElementwiseOpInterface>(op) ||
        (isa<GatherOp>(op) && isVector(op.getOperand(0))) ||
        (isa<ConcatOp>(op) && cast<ConcatOp>(op).getAxis() == 0);
    if (!isa<ShapeOfOp>(op) && (!isFollowed || reads(unforeseen)))
      unforeseen.insert_range(op.getResults());
  }
  return unforeseen;
}

OpFoldResult foldShapeArithmetic(Operation *op) {
  Value result = op->getResult(0);
  RankedTensorType type = getTensorType(result);
  if (!type.getElementType().isSignlessInteger() || !isSmall(result))
    return {};
  Entries entries = evaluate(result);
  if (llvm::is_contained(entries, Attribute()))
    return {};
  return DenseElementsAttr::get(type, entries);
}

} // namespace qopt::qnn
