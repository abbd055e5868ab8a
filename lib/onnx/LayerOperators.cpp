// ONNX operators that combine many elements: contractions, pools and norms.

#include "lib/onnx/NodeImporter.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt::importer {

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {
/// Null where all entries have their default.
struct WindowAttributes {
  DenseI64ArrayAttr strides, dilations, pads;
};
} // namespace

static bool padsToSameSize(const NodeImporter &node) {
  StringRef mode = node.getString("auto_pad", "NOTSET");
  return mode == "SAME_UPPER" || mode == "SAME_LOWER";
}

/// The pads that give each spatial axis the size ceil(size / stride).
static Shape getSamePads(NodeImporter &node, ArrayRef<int64_t> window,
                         ArrayRef<int64_t> strides,
                         ArrayRef<int64_t> dilations) {
  bool oddPadFirst = node.getString("auto_pad", "") == "SAME_LOWER";
  Shape pads(2 * window.size());
  for (auto [i, stride] : llvm::enumerate(strides)) {
    int64_t size = getShape(node.getInput(0))[i + 2];
    if (ShapedType::isDynamic(size) && stride != 1) {
      node.fail("needs a fixed input size for 'auto_pad' with strides");
      break;
    }
    int64_t fromLastStart = stride == 1 ? 1 : (size - 1) % stride + 1;
    int64_t extent = (window[i] - 1) * dilations[i] + 1;
    int64_t total = std::max<int64_t>(0, extent - fromLastStart);
    pads[i] = (total + oddPadFirst) / 2;
    pads[i + window.size()] = total - pads[i];
  }
  return pads;
}

static WindowAttributes readWindow(NodeImporter &node,
                                   ArrayRef<int64_t> window) {
  size_t rank = window.size();
  if (rank < 1 || getShape(node.getInput(0)).size() != rank + 2)
    node.fail("has a " + Twine(rank) + "-D kernel for an input of shape " +
              qnn::formatShape(getShape(node.getInput(0))));
  auto read = [&](StringRef name, const Shape &fallback, int64_t least) {
    Shape values = node.getInts(name).value_or(fallback);
    if (values.size() != fallback.size())
      node.fail("has " + Twine(values.size()) + " values in '" + name +
                "', expected " + Twine(fallback.size()));
    for (int64_t value : values)
      if (value < least || value > INT32_MAX)
        node.fail("has the invalid value " + Twine(value) + " in '" + name +
                  "'");
    return values;
  };
  Shape ones(rank, 1), zeros(2 * rank, 0);
  if (!window.equals(read("kernel_shape", Shape(window), 1)))
    node.fail("has a 'kernel_shape' that differs from its weights' " +
              qnn::formatShape(window));
  Shape strides = read("strides", ones, 1);
  Shape dilations = read("dilations", ones, 1);
  if (node.hasFailed())
    return {};

  Shape pads = zeros;
  StringRef mode = node.getString("auto_pad", "NOTSET");
  if (mode == "NOTSET")
    pads = read("pads", zeros, 0);
  else if (padsToSameSize(node))
    pads = getSamePads(node, window, strides, dilations);
  else if (mode != "VALID")
    node.fail("has the unknown 'auto_pad' mode '" + mode + "'");
  auto unless = [&](const Shape &fallback, const Shape &values) {
    return values == fallback ? nullptr
                              : node.builder.getDenseI64ArrayAttr(values);
  };
  return {unless(ones, strides), unless(ones, dilations), unless(zeros, pads)};
}

static Value importConv(NodeImporter &node) {
  Value weights = node.getInput(1);
  if (getRank(weights) < 3 ||
      ShapedType::isDynamicShape(getShape(weights).drop_front(2)))
    return node.fail("needs weights with a fixed kernel size, not of shape " +
                     qnn::formatShape(getShape(weights)));
  auto [strides, dilations, pads] =
      readWindow(node, getShape(weights).drop_front(2));
  int64_t groups = node.getInt("group", 1);
  return node.create<qnn::ConvOp>(
      node.getInput(0), weights, node.getInput(2), strides, dilations, pads,
      groups == 1 ? nullptr : node.builder.getI64IntegerAttr(groups),
      /*channels_first=*/true);
}

template <typename Op, typename... Flags>
static Value createPool(NodeImporter &node, Flags... flags) {
  Shape window = node.getInts("kernel_shape").value_or(Shape());
  auto [strides, dilations, pads] = readWindow(node, window);
  bool ceilMode = node.getInt("ceil_mode", 0) && !padsToSameSize(node);
  return node.create<Op>(node.getInput(0), ArrayRef(window), strides, dilations,
                         pads, ceilMode, /*channels_first=*/true, flags...);
}

static Value importAveragePool(NodeImporter &node) {
  return createPool<qnn::AveragePoolOp>(
      node, node.getInt("count_include_pad", 0) != 0);
}

template <typename Op>
static Value importGlobalPool(NodeImporter &node) {
  return node.create<Op>(node.getInput(0), /*channels_first=*/true);
}

template <typename GlobalPoolOp>
static Value importSpatialReduction(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t rank = getRank(input);
  Shape axes = node.resolveAxes(
      node.getConstantInput(1, "axes").value_or(Shape()), rank);
  if (axes.empty() && node.getInt("noop_with_empty_axes", 0))
    return input;
  llvm::sort(axes);
  if (rank < 3 || !llvm::equal(axes, llvm::seq<int64_t>(2, rank)))
    return node.fail("is supported only over the spatial axes, which are all "
                     "those after the first two");
  Value pooled = importGlobalPool<GlobalPoolOp>(node);
  return node.getInt("keepdims", 1) ? pooled : node.createSqueeze(pooled, axes);
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

static Value importGemm(NodeImporter &node) {
  Value a = node.getInput(0), b = node.getInput(1);
  if (getRank(a) != 2 || getRank(b) != 2)
    return node.fail("needs matrices, not " + qnn::formatShape(getShape(a)) +
                     " and " + qnn::formatShape(getShape(b)));
  auto transposeIf = [&](bool condition, Value matrix) {
    return condition ? node.create<qnn::TransposeOp>(matrix, Shape{1, 0})
                     : matrix;
  };
  auto scale = [&](Value value, StringRef attribute) {
    float factor = node.getFloat(attribute, 1);
    if (!value || factor == 1)
      return value;
    auto type = RankedTensorType::get({}, node.builder.getF32Type());
    return node.create<qnn::MulOp>(
        value, node.createConstant(DenseElementsAttr::get(type, factor)));
  };
  Value input = transposeIf(node.getInt("transA", 0), a);
  Value weights = scale(transposeIf(!node.getInt("transB", 0), b), "alpha");
  Value c =
      node.getFloat("beta", 1) == 0 ? nullptr : scale(node.getInput(2), "beta");
  if (node.hasFailed())
    return nullptr;
  if (!c)
    return node.create<qnn::DenseOp>(input, weights, Value());

  int64_t channels = getShape(weights)[0];
  if (!ShapedType::isDynamic(channels) &&
      (getShape(c).equals({channels}) || getShape(c).equals({1, channels})))
    return node.create<qnn::DenseOp>(input, weights,
                                     node.createReshape(c, channels));
  Value product = node.create<qnn::DenseOp>(input, weights, Value());
  Value sum = node.create<qnn::AddOp>(product, c);
  if (sum && failed(verifyCompatibleShape(getShape(sum), getShape(product))))
    return node.fail("cannot broadcast " + qnn::formatShape(getShape(c)) +
                     " to " + qnn::formatShape(getShape(product)));
  return sum;
}

/// A vector is a matrix of one row on the left, of one column on the right.
static Value importMatMul(NodeImporter &node) {
  Value lhs = node.getInput(0), rhs = node.getInput(1);
  int64_t rank = std::max({getRank(lhs), getRank(rhs), int64_t{2}});
  Shape added;
  if (getRank(lhs) == 1) {
    lhs = node.createUnsqueeze(lhs, 0);
    added.push_back(rank - 2);
  }
  if (getRank(rhs) == 1) {
    rhs = node.createUnsqueeze(rhs, 1);
    added.push_back(rank - 1);
  }
  Value product = node.create<qnn::MatMulOp>(lhs, rhs);
  return added.empty() ? product : node.createSqueeze(product, added);
}

//===----------------------------------------------------------------------===//
// Normalization
//===----------------------------------------------------------------------===//

static Value importBatchNormalization(NodeImporter &node) {
  // Before opset 14, asking for the statistics is what selects training.
  if (node.getInt("training_mode", 0) ||
      llvm::any_of(llvm::drop_begin(node.node.outputs),
                   [](StringRef name) { return !name.empty(); }))
    return node.fail("is in training mode; export the model for inference");
  return node.create<qnn::BatchNormOp>(
      node.getInput(0), node.getInput(1), node.getInput(2), node.getInput(3),
      node.getInput(4), /*axis=*/1, APFloat(node.getFloat("epsilon", 1e-5f)));
}

static Value importSoftmax(NodeImporter &node) {
  Value input = node.getInput(0);
  return node.create<qnn::SoftmaxOp>(
      input, node.resolveAxis(node.getInt("axis", -1), getRank(input)));
}

ArrayRef<Operator> getLayerOperators() {
  static constexpr Operator operators[] = {
      {"AveragePool", importAveragePool},
      {"BatchNormalization", importBatchNormalization},
      {"Conv", importConv},
      {"Gemm", importGemm},
      {"GlobalAveragePool", importGlobalPool<qnn::GlobalAveragePoolOp>},
      {"GlobalMaxPool", importGlobalPool<qnn::GlobalMaxPoolOp>},
      {"MatMul", importMatMul},
      {"MaxPool", createPool<qnn::MaxPoolOp>},
      {"ReduceMax", importSpatialReduction<qnn::GlobalMaxPoolOp>},
      {"ReduceMean", importSpatialReduction<qnn::GlobalAveragePoolOp>},
      {"Softmax", importSoftmax},
  };
  return operators;
}

} // namespace qopt::importer
