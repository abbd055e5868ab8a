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

/// The default `mask_filter_value`.
static constexpr float kHiddenScore = -10000;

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
      node.createScalar(node.getFloat("mask_filter_value", kHiddenScore)));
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
  if (float cap = node.getFloat("softcap", 0); cap > 0)
    scores = node.create<qnn::MulOp>(
        node.create<qnn::TanhOp>(
            node.create<qnn::DivOp>(scores, node.createScalar(cap))),
        node.createScalar(cap));
  for (Value bias : biases)
    scores = node.addIfAny(scores, bias);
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
/// packed weights, which are input 1, plus their bias, which may be null.
static Value
createPackedAttention(NodeImporter &node,
                      function_ref<Value(int64_t, int64_t, Value)> project,
                      Value mask, Value past, Value scoreBias) {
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
    Value bias = node.getInput(2);
    part = project(begin, end,
                   bias ? node.createSlice(bias, 0, begin, end) : bias);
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
  // OpenVINO gets both wrong, unless the mask's value is low enough to hide.
  node.staysApart =
      node.getFloat("scale", 0) != 0 ||
      node.getFloat("mask_filter_value", kHiddenScore) > kHiddenScore;
  auto project = [&](int64_t begin, int64_t end, Value bias) {
    Value columns = node.createSlice(node.getInput(1), 1, begin, end);
    return node.create<qnn::DenseOp>(
        node.getInput(0), node.createTranspose(columns, {1, 0}), bias);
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
  auto project = [&](int64_t begin, int64_t end, Value bias) {
    return node.addIfAny(node.createSlice(all, 2, begin, end), bias);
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

/// Turns pairs in the first part of each head. `places` is `B x S`, or
/// broadcasts to that.
static Value rotateHeads(NodeImporter &node, Value heads, Value places,
                         Value cosines, Value sines, bool isInterleaved) {
  if (node.hasFailed())
    return nullptr;
  if (!cosines || !sines || getRank(cosines) != 2 || getShape(cosines)[1] < 1 ||
      2 * getShape(cosines)[1] > getShape(heads)[3])
    return node.fail("needs tables of cosines and sines that fit its heads");
  int64_t half = getShape(cosines)[1];
  auto pick = [&](Value table) {
    return node.createUnsqueeze(node.create<qnn::GatherOp>(table, places, 0),
                                1);
  };
  auto take = [&](int64_t side) {
    return isInterleaved
               ? node.createSlice(heads, 3, side, 2 * half,
                                  node.builder.getDenseI64ArrayAttr(2))
               : node.createSlice(heads, 3, side * half, (side + 1) * half);
  };
  Value cosine = pick(cosines), sine = pick(sines), x = take(0), y = take(1);
  auto multiply = [&](Value a, Value b) {
    return node.create<qnn::MulOp>(a, b);
  };
  Value xCosine = multiply(x, cosine), xSine = multiply(x, sine);
  SmallVector<Value> parts = {
      node.create<qnn::SubOp>(xCosine, multiply(y, sine)),
      node.create<qnn::AddOp>(xSine, multiply(y, cosine))};
  if (isInterleaved)
    parts = {node.createRegrouped(
        node.createConcat({node.createUnsqueeze(parts[0], 4),
                           node.createUnsqueeze(parts[1], 4)},
                          4),
        {{0}, {1}, {2}, {3, 4}})};
  if (2 * half < getShape(heads)[3])
    parts.push_back(node.createSlice(heads, 3, 2 * half, kToEnd));
  return node.createConcat(parts, 3);
}

static Value importFusedRotary(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2, 3}) || !node.hasRank(0, {3, 4}) ||
      !node.hasRank(1, {0, 1, 2}) || !node.hasRank(2, 2) ||
      !lacksOptions(node, {"is_packed_batching"}))
    return nullptr;
  Value heads = node.getInput(0), places = node.getInput(1);
  bool isJoined = getRank(heads) == 3;
  int64_t count = node.getInt("num_heads", 0);
  if (isJoined && count == 0)
    count = getShape(heads)[2] /
            std::max<int64_t>(2 * getShape(node.getInput(2))[1], 1);
  if (isJoined)
    heads = splitHeads(node, heads, count);
  // A single position is that of the first token.
  if (getRank(places) < 2)
    places = node.createUnsqueeze(
        node.create<qnn::AddOp>(node.createIota(node.createSize(heads, 2)),
                                places),
        0);
  heads = rotateHeads(node, heads, places, node.getInput(2), node.getInput(3),
                      node.getInt("interleaved", 0));
  return isJoined
             ? node.createRegrouped(node.createTranspose(heads, {0, 2, 1, 3}),
                                    {{0}, {1}, {2, 3}})
             : heads;
}

/// Gives each head `times` times in a row.
static Value repeatHeads(NodeImporter &node, Value heads, int64_t times) {
  if (times == 1)
    return heads;
  return node.createRegrouped(
      node.create<qnn::BroadcastOp>(node.createUnsqueeze(heads, 2),
                                    node.createIntegers({times, 1, 1})),
      {{0}, {1, 2}, {3}, {4}});
}

/// The query, the key and the value, with their heads split.
static std::array<Value, 3> splitGroupedHeads(NodeImporter &node, int64_t heads,
                                              int64_t groups) {
  if (node.getInput(1))
    return {splitHeads(node, node.getInput(0), heads),
            splitHeads(node, node.getInput(1), groups),
            splitHeads(node, node.getInput(2), groups)};
  Value all = splitHeads(node, node.getInput(0), heads + 2 * groups);
  return {node.createSlice(all, 1, 0, heads),
          node.createSlice(all, 1, heads, heads + groups),
          node.createSlice(all, 1, heads + groups, kToEnd)};
}

static Value importGroupedAttention(NodeImporter &node) {
  constexpr size_t kSink = 11;
  int64_t heads = node.getInt("num_heads", 0),
          groups = node.getInt("kv_num_heads", 0);
  if (!node.hasInputs({0, 5}) || (node.getInput(1) && !node.hasInputs(2)) ||
      !node.hasRank(3, 4) || !node.hasRank(4, 4) || !node.hasRank(9, 2) ||
      !lacksOptions(node, {"qk_output"}))
    return nullptr;
  if (groups < 1 || heads % groups != 0)
    return node.fail("needs 'kv_num_heads' to divide 'num_heads'");
  if (node.getInt("smooth_softmax", 0) > 0 ||
      llvm::any_of(node.inputs.drop_front(std::min(kSink, node.inputs.size())),
                   [](Value input) { return input != nullptr; }))
    return node.fail("has a sink or a quantized cache, which are unsupported");
  auto [query, key, value] = splitGroupedHeads(node, heads, groups);
  if (node.hasFailed())
    return nullptr;
  Type i64 = node.builder.getI64Type();
  Value zero = node.createIntegers(0);
  Value past = node.getInput(3) ? node.createSize(node.getInput(3), 2) : zero;
  Value places =
      node.create<qnn::AddOp>(node.createIota(node.createSize(query, 2)), past);
  if (node.getInt("do_rotary", 0))
    for (Value *part : {&query, &key})
      *part = rotateHeads(node, *part,
                          node.getInput(9) ? node.getInput(9)
                                           : node.createUnsqueeze(places, 0),
                          node.getInput(7), node.getInput(8),
                          node.getInt("rotary_interleaved", 0));
  if (node.getInput(3) && node.getInput(4)) {
    key = node.createConcat({node.getInput(3), key}, 2);
    value = node.createConcat({node.getInput(4), value}, 2);
  }
  node.furtherOutputs = {key, value};

  // ONNX Runtime would write the new entries of a shorter sequence elsewhere.
  Value total = node.createSize(key, 2);
  Value lasts = node.createReshape(node.createCast(node.getInput(5), i64),
                                   {ShapedType::kDynamic, 1, 1, 1});
  Value shortest = node.create<qnn::AddOp>(
      node.createReshape(node.create<qnn::ReduceMinOp>(lasts, Shape{0}), {1}),
      node.createIntegers(1));
  Value isAppended = node.compare<qnn::EqualOp>(
      node.create<qnn::MulOp>(past, node.create<qnn::SubOp>(total, shortest)),
      zero);
  lasts = node.createRequire(lasts, node.createReshape(isAppended, {}),
                             "needs all sequences to fill their past");
  Value keys = node.createIota(total), rows = node.createUnsqueeze(places, 1);
  Value isSeen = node.compare<qnn::LessEqualOp>(keys, rows);
  isSeen = node.create<qnn::AndOp>(isSeen,
                                   node.compare<qnn::LessEqualOp>(keys, lasts));
  if (int64_t window = node.getInt("local_window_size", -1); window > 0)
    isSeen = node.create<qnn::AndOp>(
        isSeen,
        node.compare<qnn::LessOp>(
            node.create<qnn::SubOp>(rows, node.createIntegers(window)), keys));
  Value zeroScore = node.createScalar(0);
  Value mask = node.createWhere(isSeen, zeroScore, node.createScalar(-FLT_MAX));
  key = repeatHeads(node, key, heads / groups);
  return createAttention(node, query, key,
                         repeatHeads(node, value, heads / groups),
                         {node.getInput(10), mask}, /*isCausal=*/false);
}

/// As in ONNX Runtime, a query whose keys are all hidden does not give NaN,
/// which would spread from padding to the other tokens.
static Value importStandardAttention(NodeImporter &node) {
  Value zero = node.createScalar(0);
  Block &body = *node.builder.getBlock();
  Operation *before = &body.back();
  Value result = importFunctionBody(node);
  if (!result || !node.getInput(3))
    return result;
  OpBuilder::InsertionGuard guard(node.builder);
  for (Operation *op = before->getNextNode(); op; op = op->getNextNode()) {
    auto weights = dyn_cast<qnn::SoftmaxOp>(op);
    if (!weights)
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
    node.builder.setInsertionPointAfter(op);
    Value guarded = node.createWhere(
        node.create<qnn::NotOp>(node.compare<qnn::EqualOp>(weights, weights)),
        zero, weights);
    for (OpOperand *use : uses)
      use->set(guarded);
  }
  return result;
}

ArrayRef<Operator> getAttentionOperators() {
  static const Operator operators[] = {
      Operator{
          "Attention", importStandardAttention, Rule::Accumulates,
          "From its ONNX function body. A query with no keys left gives zeros"}
          .restorable(),
      Operator{"com.microsoft.Attention", importPackedAttention,
               Rule::Accumulates,
               "No rotary embedding, and no shared buffer for the past"}
          .restorableProduct(),
      {"com.microsoft.GroupQueryAttention", importGroupedAttention,
       Rule::Accumulates,
       "The present is the past and the new entries. No sink, and no padding "
       "once there is a past"},
      Operator{"com.microsoft.MultiHeadAttention", importMultiHeadAttention,
               Rule::Accumulates, "A separate query, key and value"}
          .restorable(),
      Operator{"com.microsoft.QAttention", importQuantizedAttention,
               Rule::Converts, "As Attention"}
          .restorableProduct(),
      Operator{"com.microsoft.RotaryEmbedding", importFusedRotary}.restorable(),
      expanded("RotaryEmbedding"),
  };
  return operators;
}

} // namespace qopt::onnxio
