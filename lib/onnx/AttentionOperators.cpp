// Attention as one ONNX operator. Each becomes the ops that exporters write for
// it, which qopt-fuse-attention finds again.

#include "lib/onnx/Operators.h"

#include <cfloat>
#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

/// From `B x S x (N * H)` to `B x N x S x H`.
static Value splitHeads(NodeImporter &node, Value rows, int64_t heads) {
  if (node.hasFailed())
    return nullptr;
  if (heads < 1 || getRank(rows) != 3 || getShape(rows)[2] < 1 ||
      getShape(rows)[2] % heads != 0)
    return node.fail("cannot split " + qnn::formatShape(getShape(rows)) +
                     " into " + Twine(heads) + " heads");
  return node.createTranspose(
      node.createSplitAxis(rows, 2, {heads, getShape(rows)[2] / heads}),
      {0, 2, 1, 3});
}

/// Whether each key lies at or before each query, which are the last of the
/// keys.
static Value createCausalMask(NodeImporter &node, Value query, Value key) {
  Value queries = node.createSize(query, 2), keys = node.createSize(key, 2);
  Value places = node.create<qnn::AddOp>(
      node.createIota(queries), node.create<qnn::SubOp>(keys, queries));
  return node.compare<qnn::LessEqualOp>(node.createIota(keys),
                                        node.createUnsqueeze(places, 1));
}

/// What to add to the scores, for ONNX Runtime's lengths or flags of the keys.
static Value createPaddingBias(NodeImporter &node, Value mask, Value key) {
  if (!mask || node.hasFailed())
    return nullptr;
  Value isKept;
  if (getRank(mask) == 1) {
    Value batch = node.createSize(key, 0),
          places = node.createIota(node.createSize(key, 2));
    auto compareWith = [&](Value bounds) {
      return node.compare<qnn::LessOp>(
          places, node.createUnsqueeze(
                      node.createCast(bounds, node.builder.getI64Type()), 1));
    };
    // A second half holds where each sequence starts.
    int64_t count = getShape(key)[0];
    bool hasStarts = count > 0 && getShape(mask)[0] == 2 * count;
    isKept = compareWith(hasStarts ? node.createSlice(mask, 0, 0, count)
                                   : node.createReshapeTo(mask, batch));
    if (hasStarts)
      isKept = node.create<qnn::AndOp>(
          isKept, node.create<qnn::NotOp>(
                      compareWith(node.createSlice(mask, 0, count, kToEnd))));
  } else {
    isKept = node.compare<qnn::LessOp>(
        node.createScalar(0, getElementTypeOrSelf(mask)), mask);
  }
  Value bias = node.createWhere(
      isKept, node.createScalar(0),
      node.createScalar(node.getFloat("mask_filter_value", -10000)));
  return node.createUnsqueeze(bias,
                              getRank(mask) == 3 ? Shape{1} : Shape{1, 2});
}

/// The heads are split in the operands, and joined in the result. Each of
/// `biases` may be null.
static Value createAttention(NodeImporter &node, Value query, Value key,
                             Value value, ArrayRef<Value> biases,
                             bool isCausal) {
  if (node.hasFailed())
    return nullptr;
  double scale = node.getFloat("scale", 0);
  if (scale == 0)
    scale = 1 / std::sqrt(static_cast<double>(getShape(query)[3]));
  Value scores =
      node.namePart(node.create<qnn::MatMulOp>(
                        query, node.createTranspose(key, {0, 1, 3, 2})),
                    "scores");
  scores = node.create<qnn::MulOp>(scores, node.createScalar(scale));
  for (Value bias : biases)
    if (bias)
      scores = node.create<qnn::AddOp>(scores, bias);
  if (isCausal)
    scores = node.createWhere(createCausalMask(node, query, key), scores,
                              node.createScalar(-FLT_MAX));
  Value mixed = node.namePart(
      node.create<qnn::MatMulOp>(node.create<qnn::SoftmaxOp>(scores, 3), value),
      "mixed");
  return node.createRegrouped(node.createTranspose(mixed, {0, 2, 1, 3}),
                              {{0}, {1}, {2, 3}});
}

static bool lacksOptions(NodeImporter &node, ArrayRef<StringRef> names) {
  for (StringRef name : names)
    if (node.getInt(name, 0))
      node.fail("has the unsupported attribute '" + name + "'");
  return !node.hasFailed();
}

/// `project` gives the columns from `begin` to `end` of the product with the
/// packed weights, which are input 1. Input 2 is the bias.
static Value
createPackedAttention(NodeImporter &node,
                      function_ref<Value(int64_t, int64_t)> project, Value mask,
                      Value past, Value scoreBias) {
  if (!node.hasRank(0, 3) || !node.hasRank(1, 2) ||
      !lacksOptions(node, {"do_rotary", "past_present_share_buffer"}))
    return nullptr;
  if ((mask && (getRank(mask) < 1 || getRank(mask) > 3)) ||
      (past && getRank(past) != 5))
    return node.fail("has a mask or a past of an unsupported shape");
  Shape widths = node.getInts("qkv_hidden_sizes")
                     .value_or(Shape(3, getShape(node.getInput(1))[1] / 3));
  if (widths.size() != 3)
    return node.fail("needs three 'qkv_hidden_sizes'");
  std::array<Value, 3> parts;
  int64_t begin = 0;
  for (auto [index, part, name] :
       llvm::enumerate(parts, std::array{"query", "key", "value"})) {
    int64_t end = begin + widths[index];
    part = project(begin, end);
    if (node.getInput(2))
      part = node.create<qnn::AddOp>(
          part, node.createSlice(node.getInput(2), 0, begin, end));
    part = splitHeads(node, node.namePart(part, name),
                      node.getInt("num_heads", 0));
    if (auto i = static_cast<int64_t>(index); past && i > 0)
      part = node.createConcat(
          {node.createSqueeze(node.createSlice(past, 0, i - 1, i), 0), part},
          2);
    begin = end;
  }
  if (node.node.outputs.size() > 1)
    node.furtherOutputs = {node.createConcat(
        {node.createUnsqueeze(parts[1], 0), node.createUnsqueeze(parts[2], 0)},
        0)};
  return createAttention(node, parts[0], parts[1], parts[2],
                         {createPaddingBias(node, mask, parts[1]), scoreBias},
                         node.getInt("unidirectional", 0));
}

static Value importPackedAttention(NodeImporter &node) {
  if (!node.hasInputs({0, 1}))
    return nullptr;
  auto project = [&](int64_t begin, int64_t end) {
    return node.create<qnn::MatMulOp>(
        node.getInput(0), node.createSlice(node.getInput(1), 1, begin, end));
  };
  return createPackedAttention(node, project, node.getInput(3),
                               node.getInput(4), node.getInput(5));
}

static Value importQuantizedAttention(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 3, 4}))
    return nullptr;
  Value all = createScaledProduct(
      node, {node.getInput(0), node.getInput(3), node.getInput(6)},
      {node.getInput(1), node.getInput(4), node.getInput(7)});
  auto project = [&](int64_t begin, int64_t end) {
    return node.createSlice(all, 2, begin, end);
  };
  return createPackedAttention(node, project, node.getInput(5),
                               node.getInput(8), nullptr);
}

static Value importMultiHeadAttention(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2}) || !node.hasRank(0, 3) ||
      !node.hasRank(1, {3, 4}) || !node.hasRank(2, getRank(node.getInput(1))) ||
      !node.hasRank(4, {1, 2, 3}))
    return nullptr;
  if (node.getInput(8) || node.getInput(9))
    return node.fail("cannot share the buffer of its past");
  std::array<Value, 3> parts;
  int64_t begin = 0;
  for (auto [index, part] : llvm::enumerate(parts)) {
    part = node.getInput(index);
    if (getRank(part) == 4)
      continue;
    int64_t end = begin + std::max<int64_t>(getShape(part)[2], 0);
    if (node.getInput(3))
      part = node.create<qnn::AddOp>(
          part, node.createSlice(node.getInput(3), 0, begin, end));
    part = splitHeads(node, part, node.getInt("num_heads", 0));
    if (Value past = index > 0 ? node.getInput(5 + index) : nullptr)
      part = node.createConcat({past, part}, 2);
    begin = end;
  }
  node.furtherOutputs = {parts[1], parts[2]};
  return createAttention(
      node, parts[0], parts[1], parts[2],
      {createPaddingBias(node, node.getInput(4), parts[1]), node.getInput(5)},
      node.getInt("unidirectional", 0));
}

ArrayRef<Operator> getAttentionOperators() {
  static const Operator operators[] = {
      expanded("Attention", Rule::Accumulates),
      expanded("RotaryEmbedding"),
      {"com.microsoft.Attention", importPackedAttention, Rule::Accumulates,
       "No rotary embedding, and no shared buffer for the past"},
      {"com.microsoft.MultiHeadAttention", importMultiHeadAttention,
       Rule::Accumulates, "A separate query, key and value"},
      {"com.microsoft.QAttention", importQuantizedAttention, Rule::Converts,
       "As Attention"},
  };
  return operators;
}

} // namespace qopt::onnxio
