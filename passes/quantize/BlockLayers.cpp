#include "passes/quantize/BlockLayers.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/WeightOnly.h"

#include "mlir/IR/Threading.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_QUANTIZEBLOCKSPASS
#include "passes/quantize/Passes.h.inc"

bool canHaveBlocks(Operation *op) {
  auto gather = dyn_cast<qnn::GatherOp>(op);
  return gather ? isEmbedding(gather) && !qnn::getConstant(gather.getIndices())
                : isa<qnn::DenseOp>(op) && canBeWeightOnly(op);
}

bool asksForBlocks(Operation *op) {
  if (!isa<qnn::DenseOp, qnn::GatherOp>(op))
    return false;
  qnn::Recipe recipe = qnn::Recipe::of(op->getResult(0));
  return recipe.blockSize > 0 && !recipe.restore && !recipe.fallback &&
         canHaveBlocks(op);
}

std::vector<BlockLayer> findBlockLayers(Block &body) {
  std::vector<BlockLayer> layers;
  for (Operation &op : body) {
    if (!asksForBlocks(&op))
      continue;
    ElementsAttr weights =
        qnn::getConstant(op.getOperand(isa<qnn::GatherOp>(op) ? 0 : 1));
    qnn::Recipe recipe = qnn::Recipe::of(op.getResult(0));
    // Exporters often write tied weights twice.
    auto same = llvm::find_if(layers, [&](const BlockLayer &layer) {
      return layer.weights.getType() == weights.getType() &&
             qnn::getRawBytes(layer.weights) == qnn::getRawBytes(weights);
    });
    if (same == layers.end())
      same = layers.insert(
          same, {weights,
                 {},
                 {0, recipe.blockSize.value_or(0), recipe.isSymmetric()}});
    same->readers.push_back(&op);
    same->rule.bits = std::max(same->rule.bits, recipe.weightBits);
  }
  return layers;
}

std::vector<float> BlockLayer::readRow(int64_t row,
                                       ArrayRef<float> factors) const {
  qnn::ElementsView<float> view(weights);
  int64_t columns = getColumns();
  std::vector<float> values(columns);
  for (int64_t i = 0; i < columns; ++i)
    values[i] = view[row * columns + i] * (factors.empty() ? 1 : factors[i]);
  return values;
}

void BlockLayer::setRounded(const qnn::BlockMatrix *rounded,
                            ArrayRef<float> factors) const {
  Builder b(weights.getContext());
  NamedAttrList parts;
  if (rounded) {
    qnn::BlockWeights stored = rounded->store(b.getContext());
    parts.set("values", stored.values);
    parts.set("scales", stored.scales);
    if (stored.zeroPoints)
      parts.set("zero_points", stored.zeroPoints);
  }
  if (!factors.empty())
    parts.set("factors", b.getDenseF32ArrayAttr(factors));
  readers.front()->setDiscardableAttr(qnn::kBlocksAttr,
                                      parts.getDictionary(b.getContext()));
}

/// The weights of `layer`, and the factors that they have been multiplied by.
static std::pair<qnn::BlockWeights, ArrayRef<float>>
roundBlockLayer(const BlockLayer &layer) {
  qnn::BlockFormat format =
      layer.rule.getFormat(layer.getRows(), layer.getColumns());
  ArrayRef<float> factors;
  if (auto parts = layer.readers.front()->getAttrOfType<DictionaryAttr>(
          qnn::kBlocksAttr)) {
    qnn::BlockWeights kept{format, parts.getAs<ElementsAttr>("values"),
                           parts.getAs<ElementsAttr>("scales"),
                           parts.getAs<ElementsAttr>("zero_points")};
    if (auto given = parts.getAs<DenseF32ArrayAttr>("factors");
        given && given.size() == format.columns)
      factors = given.asArrayRef();
    // They do not fit a layer that has been given 8 bits since.
    if (kept.isConsistent())
      return {kept, factors};
  }
  qnn::BlockMatrix matrix(format);
  parallelFor(layer.weights.getContext(), 0, format.rows, [&](int64_t row) {
    std::vector<float> values = layer.readRow(row, factors);
    layer.rule.setRow(matrix, row, values, layer.rule.fitRow(values, {}));
  });
  return {matrix.store(layer.weights.getContext()), factors};
}

SmallVector<Value> BlockLayer::buildRounded() const {
  auto [rounded, factors] = roundBlockLayer(*this);
  std::vector<float> inverses;
  for (float factor : factors)
    inverses.push_back(1 / factor);
  OpBuilder b(weights.getContext());
  SmallVector<Value> results;
  for (Operation *reader : readers) {
    b.setInsertionPointAfter(reader);
    Location loc = reader->getLoc();
    auto divide = [&](Value rows) -> Value {
      if (inverses.empty())
        return rows;
      auto type = RankedTensorType::get(getColumns(), b.getF32Type());
      // Unlike a blob, this lets the layers on one input share the product.
      return qnn::create<qnn::MulOp>(
          b, loc, rows,
          qnn::createConstant(
              b, loc, DenseElementsAttr::get(type, ArrayRef(inverses))));
    };
    auto dense = dyn_cast<qnn::DenseOp>(reader);
    Value result =
        dense ? rounded.createDense(b, loc, divide(dense.getInput()))
              : divide(rounded.createGather(b, loc, reader->getOperand(1)));
    if (dense && dense.getBias())
      result = qnn::create<qnn::AddOp>(b, loc, result, dense.getBias());
    results.push_back(result);
  }
  return results;
}

namespace {
struct QuantizeBlocksPass final
    : impl::QuantizeBlocksPassBase<QuantizeBlocksPass> {
  static LogicalResult rewrite(func::FuncOp function) {
    std::vector<BlockLayer> layers = findBlockLayers(function.front());
    for (const BlockLayer &layer : layers) {
      for (auto [reader, result] :
           llvm::zip(layer.readers, layer.buildRounded())) {
        qnn::moveIdentity(reader->getResult(0), result);
        reader->replaceAllUsesWith(ValueRange(result));
      }
    }
    if (!layers.empty())
      qnn::eraseDeadOps(function.front());
    return success();
  }

  void runOnOperation() override {
    if (failed(qnn::forEachGraph(getOperation(), rewrite)))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
