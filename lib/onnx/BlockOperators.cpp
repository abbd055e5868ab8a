// The operators that hold weights in blocks.

#include "lib/onnx/BlockOperators.h"

#include "dialects/qnn/Annotations.h"
#include "lib/onnx/Operators.h"

using namespace mlir;

namespace qopt::onnxio {

//===----------------------------------------------------------------------===//
// Import
//===----------------------------------------------------------------------===//

/// The data of a constant with `count` elements, whatever its shape, or null.
static ElementsAttr findTable(Value value, int64_t count) {
  while (value &&
         isa_and_present<qnn::ReshapeOp, qnn::DynamicReshapeOp, qnn::CastOp>(
             value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  ElementsAttr elements = value ? qnn::getConstant(value) : nullptr;
  return elements && elements.size() == count ? elements : nullptr;
}

static bool holdsBytes(ElementsAttr table) {
  return table && table.getElementType().isInteger(8);
}

/// `locate` gives the place in `table` of each block. False unless they are
/// finite floats.
static bool readBlockScales(qnn::BlockMatrix &matrix, Value scales,
                            function_ref<int64_t(int64_t)> locate) {
  ElementsAttr table =
      findTable(scales, static_cast<int64_t>(matrix.scales.size()));
  if (!table || !table.getElementType().isF32())
    return false;
  qnn::ElementsView<float> view(table);
  for (auto [i, scale] : llvm::enumerate(matrix.scales))
    scale = view[locate(static_cast<int64_t>(i))];
  return llvm::all_of(matrix.scales, [](float x) { return std::isfinite(x); });
}

/// From ONNX Runtime's form: unsigned, with 8 / `bits` values in a byte. A row
/// has `rowBytes`.
static std::optional<qnn::BlockWeights>
readPackedBlocks(qnn::BlockFormat format, int64_t rowBytes, Value values,
                 Value scales, Value zeroPoints) {
  int64_t bits = format.bits;
  format.bits = bits == 2 ? 4 : bits;
  ElementsAttr levels = format.isValid() && format.rows <= INT32_MAX
                            ? findTable(values, format.rows * rowBytes)
                            : nullptr;
  if (!holdsBytes(levels))
    return std::nullopt;
  int64_t blocks = format.countBlocks(),
          pointBytes = llvm::divideCeilSigned(blocks * bits, 8);
  ElementsAttr points = findTable(zeroPoints, format.rows * pointBytes);
  qnn::BlockMatrix matrix(format);
  if ((zeroPoints && !holdsBytes(points)) ||
      !readBlockScales(matrix, scales, [](int64_t i) { return i; }))
    return std::nullopt;
  auto read = [&](const qnn::ElementsView<uint8_t> &bytes, int64_t first,
                  int64_t i) -> uint8_t {
    return bytes[first + i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1);
  };
  qnn::ElementsView<uint8_t> stored(levels),
      storedPoints(points ? points : levels);
  for (int64_t row : llvm::seq(format.rows)) {
    for (int64_t column : llvm::seq(format.columns))
      matrix.setLevel(row, column, read(stored, row * rowBytes, column));
    for (int64_t block : llvm::seq(blocks))
      matrix.zeroPoints[row * blocks + block] =
          points ? read(storedPoints, row * pointBytes, block)
                 : 1 << (bits - 1);
  }
  return matrix.store(values.getContext());
}

/// From a matrix with a byte for each value, and its blocks along `axis`.
static std::optional<qnn::BlockWeights>
readPlainBlocks(int64_t bits, int64_t blockSize, int64_t axis, Value values,
                Value scales, Value zeroPoints) {
  ElementsAttr levels = qnn::getConstant(values);
  if (!holdsBytes(levels) || getRank(values) != 2)
    return std::nullopt;
  qnn::BlockFormat format{getShape(values)[1 - axis], getShape(values)[axis],
                          bits, blockSize};
  if (!format.isValid())
    return std::nullopt;
  int64_t blocks = format.countBlocks();
  auto locate = [&](int64_t row, int64_t i, int64_t width) {
    return axis == 1 ? row * width + i : i * format.rows + row;
  };
  auto locateBlock = [&](int64_t i) {
    return locate(i / blocks, i % blocks, blocks);
  };
  ElementsAttr points = findTable(zeroPoints, format.rows * blocks);
  qnn::BlockMatrix matrix(format);
  if ((zeroPoints && !holdsBytes(points)) ||
      !readBlockScales(matrix, scales, locateBlock))
    return std::nullopt;
  int shift =
      levels.getElementType().isUnsignedInteger() ? 0 : format.getMiddle();
  qnn::ElementsView<uint8_t> stored(levels),
      storedPoints(points ? points : levels);
  for (int64_t row : llvm::seq(format.rows))
    for (int64_t column : llvm::seq(format.columns))
      matrix.setLevel(row, column,
                      stored[locate(row, column, format.columns)] + shift);
  for (int64_t i : llvm::seq(format.rows * blocks))
    matrix.zeroPoints[i] = (points ? storedPoints[locateBlock(i)] : 0) + shift;
  return matrix.store(values.getContext());
}

/// A tied embedding and head get the same constants.
static qnn::BlockWeights shareBlocks(GraphImporter &graph,
                                     const qnn::BlockWeights &weights) {
  auto isSame = [](ElementsAttr a, ElementsAttr b) {
    return a == b || (a && b && a.getType() == b.getType() &&
                      qnn::getRawBytes(a) == qnn::getRawBytes(b));
  };
  qnn::BlockWeights shared = weights;
  for (ElementsAttr *part :
       {&shared.values, &shared.scales, &shared.zeroPoints}) {
    std::vector<ElementsAttr> &known = graph.getBlocks().tables;
    auto same = llvm::find_if(
        known, [&](ElementsAttr other) { return isSame(*part, other); });
    *part = same == known.end() ? known.emplace_back(*part) : *same;
  }
  return shared;
}

static constexpr StringLiteral kBlockNeeds =
    "needs constant values, finite scales and integer zero points that fit its "
    "attributes, in blocks of 16 to 256";

static Value importMatMulNBits(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2}))
    return nullptr;
  if (node.getInput(4))
    return node.fail("has the unsupported input 'g_idx'");
  qnn::BlockFormat format{node.getInt("N", 0), node.getInt("K", 0),
                          node.getInt("bits", 4), node.getInt("block_size", 0)};
  std::optional<qnn::BlockWeights> weights =
      readPackedBlocks(format, format.blockSize > 0 ? format.getRowBytes() : 0,
                       node.getInput(1), node.getInput(2), node.getInput(3));
  if (!weights || !getElementTypeOrSelf(node.getInput(0)).isF32())
    return node.fail(kBlockNeeds);
  Value product =
      shareBlocks(node.graph, *weights)
          .createDense(node.builder, node.getLoc(), node.getInput(0));
  return node.addIfAny(product, node.getInput(5));
}

static Value importBlockGather(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2}) || !node.hasRank(0, 2))
    return nullptr;
  if (node.resolveAxis(node.getInt("gather_axis", 0), 2) != 0 ||
      node.resolveAxis(node.getInt("quantize_axis", 1), 2) != 1)
    return node.fail("must pick rows, and have its blocks along them");
  ArrayRef<int64_t> shape = getShape(node.getInput(0));
  int64_t bits = node.getInt("bits", 4), size = node.getInt("block_size", 128);
  Type index = getElementTypeOrSelf(node.getInput(1));
  std::optional<qnn::BlockWeights> weights;
  if (node.node.hasNibbles)
    weights = readPlainBlocks(4, size, 1, node.getInput(0), node.getInput(2),
                              node.getInput(3));
  else if (bits > 0 && shape[1] > 0)
    weights =
        readPackedBlocks({shape[0], shape[1] * 8 / bits, bits, size}, shape[1],
                         node.getInput(0), node.getInput(2), node.getInput(3));
  if (!weights || !(index.isSignlessInteger(32) || index.isSignlessInteger(64)))
    return node.fail(kBlockNeeds);
  return shareBlocks(node.graph, *weights)
      .createGather(node.builder, node.getLoc(), node.getInput(1));
}

bool noteDequantizedBlocks(NodeImporter &node, Value real) {
  if (!real || getRank(real) != 2)
    return false;
  int64_t axis = node.resolveAxis(node.getInt("axis", 1), 2);
  std::optional<qnn::BlockWeights> weights = readPlainBlocks(
      node.node.hasNibbles ? 4 : 8, node.getInt("block_size", 0), axis,
      node.getInput(0), node.getInput(1), node.getInput(2));
  if (weights)
    node.graph.getBlocks().dequantized[real] = {
        shareBlocks(node.graph, *weights), axis == 0};
  return weights.has_value();
}

/// `matrix` holds `weights`, or their transpose.
static void fuseBlockReaders(Value matrix, const qnn::BlockWeights &weights,
                             bool isTransposed) {
  for (OpOperand &use : matrix.getUses()) {
    Operation *op = use.getOwner();
    OpBuilder b(op);
    Value fused;
    auto dense = dyn_cast<qnn::DenseOp>(op);
    auto gather = dyn_cast<qnn::GatherOp>(op);
    if (auto transpose = dyn_cast<qnn::TransposeOp>(op))
      fuseBlockReaders(transpose, weights,
                       isTransposed != (transpose.getPermutation()[0] == 1));
    else if (use.getOperandNumber() == 1 &&
             (isTransposed ? isa<qnn::MatMulOp>(op) : dense != nullptr))
      fused = weights.createDense(b, op->getLoc(), op->getOperand(0));
    else if (gather && gather.getAxis() == 0 && !isTransposed)
      fused = weights.createGather(b, op->getLoc(), gather.getIndices());
    if (!fused)
      continue;
    if (dense && dense.getBias())
      fused = qnn::create<qnn::AddOp>(b, op->getLoc(), fused, dense.getBias());
    qnn::moveIdentity(op->getResult(0), fused);
    op->replaceAllUsesWith(ValueRange(fused));
  }
}

void fuseDequantizedBlocks(GraphImporter &graph, Block &body) {
  const auto &dequantized = graph.getBlocks().dequantized;
  if (dequantized.empty())
    return;
  for (const auto &[real, source] : dequantized)
    fuseBlockReaders(real, source.first, source.second);
  qnn::eraseDeadOps(body);
  for (Operation &op : body)
    if (op.getNumResults() == 1 && dequantized.contains(op.getResult(0)))
      emitWarning(op.getLoc(), "is read in float, as only dense layers and "
                               "embeddings have kernels for blocks");
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

/// Equal tables become one initializer.
template <typename T>
static ElementsAttr makeBlockTable(OpExporter &e, ArrayRef<int64_t> shape,
                                   const std::vector<T> &values) {
  Type element = std::is_same_v<T, float> ? Type(e.g.attrs.getF32Type())
                 : std::is_signed_v<T>
                     ? e.g.attrs.getI8Type()
                     : e.g.attrs.getIntegerType(8, /*isSigned=*/false);
  return DenseElementsAttr::get(RankedTensorType::get(shape, element),
                                ArrayRef(values));
}

/// The values, in three axes, the scales and the zero points.
static std::array<Name, 3> addPackedBlocks(OpExporter &e,
                                           const qnn::BlockWeights &weights) {
  qnn::BlockMatrix matrix(weights);
  int64_t rows = matrix.rows, blocks = matrix.countBlocks();
  int64_t pointBytes = llvm::divideCeilSigned(blocks * matrix.bits, 8);
  std::vector<uint8_t> points(rows * pointBytes);
  for (int64_t i : llvm::seq(rows * blocks)) {
    int64_t bit = i % blocks * matrix.bits;
    points[i / blocks * pointBytes + bit / 8] |= matrix.zeroPoints[i]
                                                 << bit % 8;
  }
  auto type = cast<RankedTensorType>(weights.values.getType());
  return {e.g.addConstant(
              qnn::retypeElements(
                  weights.values,
                  type.clone({rows, blocks, matrix.getRowBytes() / blocks})),
              "_values"),
          e.g.addConstant(makeBlockTable(e, {rows, blocks}, matrix.scales),
                          "_scales"),
          weights.zeroPoints
              ? e.g.addConstant(makeBlockTable(e, {rows, pointBytes}, points),
                                "_zero_points")
              : ""};
}

/// With an element for each value, and their blocks along `axis`. They are
/// signed if they have no zero points.
static std::array<Name, 3>
addPlainBlocks(OpExporter &e, const qnn::BlockWeights &weights, int64_t axis) {
  qnn::BlockMatrix matrix(weights);
  int64_t blocks = matrix.countBlocks();
  auto add = [&](StringRef suffix, int64_t width, auto read) {
    std::vector<decltype(read(0, 0))> values(matrix.rows * width);
    for (int64_t row : llvm::seq(matrix.rows))
      for (int64_t i : llvm::seq(width))
        values[axis == 1 ? row * width + i : i * matrix.rows + row] =
            read(row, i);
    ElementsAttr table = makeBlockTable(
        e, axis == 1 ? Shape{matrix.rows, width} : Shape{width, matrix.rows},
        values);
    Name name = e.g.addOwnConstant(table, suffix);
    if (matrix.bits == 4 && table.getElementType().isInteger())
      e.g.graph.nibbles.insert(name);
    return name;
  };
  auto readLevel = [&](int64_t row, int64_t i) {
    return matrix.getLevel(row, i);
  };
  auto readCentred = [&](int64_t row, int64_t i) {
    return static_cast<int8_t>(readLevel(row, i) - matrix.getMiddle());
  };
  Name scales = add("_scales", blocks, [&](int64_t row, int64_t i) {
    return matrix.scales[row * blocks + i];
  });
  if (!weights.zeroPoints)
    return {add("_values", matrix.columns, readCentred), scales, ""};
  return {add("_values", matrix.columns, readLevel), scales,
          add("_zero_points", blocks, [&](int64_t row, int64_t i) {
            return matrix.zeroPoints[row * blocks + i];
          })};
}

/// The symmetric scheme keeps to standard operators.
static Name addDequantizedBlocks(OpExporter &e,
                                 const qnn::BlockWeights &weights,
                                 int64_t axis) {
  std::array<Name, 3> parts = addPlainBlocks(e, weights, axis);
  return e.set("axis", axis)
      .set("block_size", weights.blockSize)
      .add("DequantizeLinear", parts);
}

static Name exportBlockDense(OpExporter &e, qnn::BlockDenseOp op) {
  // The level at which ONNX Runtime rounds the input to 8 bits too.
  constexpr int64_t kInt8Accuracy = 4;
  qnn::BlockWeights weights = *qnn::BlockWeights::of(op);
  Name input = e.getInput();
  if (e.g.traits.isSymmetric && !weights.zeroPoints)
    return e.add("MatMul", {input, addDequantizedBlocks(e, weights, 0)});
  auto [values, scales, zeroPoints] = addPackedBlocks(e, weights);
  return e.set("K", weights.columns)
      .set("N", weights.rows)
      .set("bits", weights.bits)
      .set("block_size", weights.blockSize)
      .set("accuracy_level", kInt8Accuracy)
      .add("com.microsoft.MatMulNBits", {input, values, scales, zeroPoints});
}

static Name exportBlockGather(OpExporter &e, qnn::BlockGatherOp op) {
  qnn::BlockWeights weights = *qnn::BlockWeights::of(op);
  Name indices = e.getInput();
  if (e.g.traits.isSymmetric && !weights.zeroPoints)
    return e.add("Gather", {addDequantizedBlocks(e, weights, 1), indices});
  // ONNX Runtime misreads packed zero points that leave half a byte in a row.
  bool isPacked = weights.bits == 8 || !weights.zeroPoints ||
                  weights.countBlocks() % 2 == 0;
  auto [rows, scales, zeroPoints] =
      isPacked ? addPackedBlocks(e, weights) : addPlainBlocks(e, weights, 1);
  if (isPacked)
    rows =
        e.add("Reshape",
              {rows, e.g.addIntegers({weights.rows, weights.getRowBytes()})});
  Name picked = e.set("bits", weights.bits)
                    .set("block_size", weights.blockSize)
                    .add("com.microsoft.GatherBlockQuantized",
                         {rows, indices, scales, zeroPoints});
  if (!isPacked || weights.columns % weights.blockSize == 0)
    return picked;
  return e.add("Slice",
               {picked, e.g.addIntegers(0), e.g.addIntegers(weights.columns),
                e.g.addIntegers(-1)});
}

ArrayRef<Operator> getBlockOperators() {
  static const Operator operators[] = {
      Operator{"com.microsoft.GatherBlockQuantized", importBlockGather,
               Rule::Converts, "Rows of a constant matrix"}
          .exporting(exportBlockGather),
      Operator{"com.microsoft.MatMulNBits", importMatMulNBits, Rule::Converts,
               "2, 4 or 8 bits. No `g_idx`, and no float zero points"}
          .exporting(exportBlockDense),
  };
  return operators;
}

} // namespace qopt::onnxio
