// ONNX operators that slide a window or multiply matrices.

#include "lib/onnx/Barriers.h"
#include "lib/onnx/ExportWeights.h"
#include "lib/onnx/Operators.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {
/// Null where all entries have their default.
struct WindowAttributes {
  DenseI64ArrayAttr strides, dilations, pads;
  /// Takes the place of `pads` if those depend on a dynamic size.
  Value computedPads;
};
} // namespace

static bool padsToSameSize(const NodeImporter &node) {
  StringRef mode = node.getString("auto_pad", "NOTSET");
  return mode == "SAME_UPPER" || mode == "SAME_LOWER";
}

/// The pads that give each spatial axis the size ceil(size / stride).
static Value createSamePads(NodeImporter &node, Value input,
                            ArrayRef<int64_t> window, ArrayRef<int64_t> strides,
                            ArrayRef<int64_t> dilations) {
  bool oddPadFirst = node.getString("auto_pad", "") == "SAME_LOWER";
  auto number = [&](int64_t value) { return node.createIntegers(value); };
  SmallVector<Value> pads(2 * window.size());
  for (auto [i, stride] : llvm::enumerate(strides)) {
    Value total = number((window[i] - 1) * dilations[i]);
    if (stride > 1) {
      Value last = node.create<qnn::SubOp>(
          node.createSize(input, static_cast<int64_t>(i) + 2), number(1));
      Value lastStart = node.create<qnn::MulOp>(
          node.create<qnn::DivOp>(last, number(stride)), number(stride));
      total = node.create<qnn::MaxOp>(
          node.create<qnn::SubOp>(node.create<qnn::AddOp>(lastStart, total),
                                  last),
          number(0));
    }
    pads[i] = node.create<qnn::DivOp>(
        node.create<qnn::AddOp>(total, number(oddPadFirst)), number(2));
    pads[i + window.size()] = node.create<qnn::SubOp>(total, pads[i]);
  }
  return node.createConcat(pads, 0);
}

Shape readWindowList(NodeImporter &node, StringRef name, const Shape &fallback,
                     int64_t least) {
  Shape values = node.getInts(name).value_or(fallback);
  if (values.size() != fallback.size())
    node.fail("has " + Twine(values.size()) + " values in '" + name +
              "', expected " + Twine(fallback.size()));
  for (int64_t value : values)
    if (value < least || value > INT32_MAX)
      node.fail("has the invalid value " + Twine(value) + " in '" + name + "'");
  return values;
}

static WindowAttributes readWindow(NodeImporter &node, Value input,
                                   ArrayRef<int64_t> window) {
  size_t rank = window.size();
  if (rank < 1 || getShape(input).size() != rank + 2)
    node.fail("has a " + Twine(rank) + "-D kernel for an input of shape " +
              qnn::formatShape(getShape(input)));
  Shape ones(rank, 1), zeros(2 * rank, 0);
  if (!window.equals(readWindowList(node, "kernel_shape", Shape(window), 1)))
    node.fail("has a 'kernel_shape' that differs from its weights' " +
              qnn::formatShape(window));
  Shape strides = readWindowList(node, "strides", ones, 1);
  Shape dilations = readWindowList(node, "dilations", ones, 1);
  if (node.hasFailed())
    return {};

  Shape pads = zeros;
  Value computed;
  StringRef mode = node.getString("auto_pad", "NOTSET");
  if (mode == "NOTSET")
    pads = readWindowList(node, "pads", zeros, 0);
  else if (padsToSameSize(node))
    computed = createSamePads(node, input, window, strides, dilations);
  else if (mode != "VALID")
    node.fail("has the unknown 'auto_pad' mode '" + mode + "'");
  if (computed && qnn::isKnown(computed))
    pads = *qnn::getKnownIntegers(std::exchange(computed, nullptr));
  auto unless = [&](const Shape &fallback, const Shape &values) {
    return values == fallback ? nullptr
                              : node.builder.getDenseI64ArrayAttr(values);
  };
  return {unless(ones, strides), unless(ones, dilations), unless(zeros, pads),
          computed};
}

static Value applyPads(NodeImporter &node, Value input, Value pads,
                       double fill) {
  if (!pads || node.hasFailed())
    return input;
  return node.create<qnn::ExtendOp>(input, pads, getAxes(2, getRank(input)),
                                    qnn::BorderMode::Constant, APFloat(fill));
}

Value createConv(NodeImporter &node, Value input, Value weights, Value bias,
                 int64_t groups) {
  if (node.hasFailed())
    return nullptr;
  if (getRank(weights) < 3 ||
      ShapedType::isDynamicShape(getShape(weights).drop_front(2)))
    return node.fail("needs weights with a fixed kernel size, not of shape " +
                     qnn::formatShape(getShape(weights)));
  auto [strides, dilations, pads, computed] =
      readWindow(node, input, getShape(weights).drop_front(2));
  return node.create<qnn::ConvOp>(
      applyPads(node, input, computed, 0), weights, bias, strides, dilations,
      pads, groups == 1 ? nullptr : node.builder.getI64IntegerAttr(groups),
      /*channels_first=*/true);
}

Value createPlaneOfOnes(NodeImporter &node, Value image) {
  Value extents = node.createSlice(node.createShapeOf(image), 0, 2, kToEnd);
  return node.create<qnn::BroadcastOp>(
      node.createScalar(1),
      node.createConcat({node.createIntegers({1, 1}), extents}, 0));
}

static Value importConv(NodeImporter &node) {
  return createConv(node, node.getInput(0), node.getInput(1), node.getInput(2),
                    node.getInt("group", 1));
}

/// Pads that depend on a dynamic size are made of `fill`.
template <typename Op, typename... Flags>
static Value createPool(NodeImporter &node, Value input, double fill,
                        Flags... flags) {
  Shape window = node.getInts("kernel_shape").value_or(Shape());
  auto [strides, dilations, pads, computed] = readWindow(node, input, window);
  bool ceilMode = node.getInt("ceil_mode", 0) && !padsToSameSize(node);
  return node.create<Op>(applyPads(node, input, computed, fill),
                         ArrayRef(window), strides, dilations, pads, ceilMode,
                         /*channels_first=*/true, flags...);
}

/// Where in the input the first largest element of each window lies.
static Value findLargest(NodeImporter &node, qnn::MaxPoolOp pool) {
  qnn::Window window = pool.getGeometry();
  Value input = node.getInput(0), places = node.createIntegers(0);
  if (pool.getInput() != input)
    return nullptr;
  int64_t rank = getRank(input);
  Shape order = getAxes(0, rank);
  if (node.getInt("storage_order", 0))
    std::reverse(order.begin() + 2, order.end());
  for (int64_t axis : order)
    places = node.create<qnn::AddOp>(
        node.create<qnn::MulOp>(places, node.createSize(input, axis)),
        node.createUnsqueeze(node.createIota(node.createSize(input, axis)),
                             getAxes(1, rank - axis)));
  auto [before, after] = window.getTensorPadding();
  for (auto [i, stride] : llvm::enumerate(window.strides))
    after[i + 2] += stride;
  // Nothing equals NaN, so padding is never taken.
  Value values =
      node.create<qnn::PadOp>(input, before, after, APFloat(double{NAN}));
  places = node.create<qnn::PadOp>(places, before, after, APFloat(0.0));
  Value found = node.createScalar(0, node.builder.getI64Type());
  Value strides = node.createIntegers(window.strides);
  Value span = node.create<qnn::MulOp>(
      node.createSlice(node.createShapeOf(pool), 0, 2, kToEnd), strides);
  for (int64_t tap = ShapedType::getNumElements(window.sizes); tap-- > 0;) {
    Value starts = node.createIntegers(computeElementwiseMul(
        delinearize(tap, computeStrides(window.sizes)), window.dilations));
    auto slide = [&](Value padded) {
      return node.create<qnn::DynamicSliceOp>(
          padded, starts, node.create<qnn::AddOp>(starts, span),
          getAxes(2, rank), node.builder.getDenseI64ArrayAttr(window.strides));
    };
    found = node.createWhere(node.compare<qnn::EqualOp>(slide(values), pool),
                             slide(places), found);
  }
  return found;
}

static Value importMaxPool(NodeImporter &node) {
  Value input = node.getInput(0);
  Type type = getElementTypeOrSelf(input);
  double lowest = qnn::getStorageLimits(type).first;
  if (!type.isInteger(8)) {
    Value pool = createPool<qnn::MaxPoolOp>(node, input, lowest);
    if (pool && node.node.outputs.size() > 1)
      node.furtherOutputs = {
          findLargest(node, pool.getDefiningOp<qnn::MaxPoolOp>())};
    return pool;
  }
  // Bytes are quantized values, and any scale gives the same maximum.
  auto params = qnn::QuantParams::perTensor(8, !type.isUnsignedInteger(), 1);
  input = node.createAs<qnn::ReinterpretOp>(params.toType(type.getContext()),
                                            input);
  return node.createStored(createPool<qnn::MaxPoolOp>(node, input, lowest));
}

static Value importAveragePool(NodeImporter &node) {
  bool countsPads = node.getInt("count_include_pad", 0) != 0;
  Value input = node.getInput(0);
  Value mean = createPool<qnn::AveragePoolOp>(node, input, 0, countsPads);
  if (!mean || countsPads || mean.getDefiningOp()->getOperand(0) == input)
    return mean;
  // Explicit pads were counted, so divide by the share of each window without
  // them.
  return node.create<qnn::DivOp>(
      mean, createPool<qnn::AveragePoolOp>(node, createPlaneOfOnes(node, input),
                                           0, countsPads));
}

/// `sum` adds up the powers.
static Value createNorm(NodeImporter &node, function_ref<Value(Value)> sum) {
  auto order = static_cast<double>(node.getInt("p", 2));
  if (order < 1)
    return node.fail("needs a positive 'p'");
  Value powers = importWith(
      node, "Pow",
      {node.create<qnn::AbsOp>(node.getInput(0)), node.createScalar(order)})[0];
  return node.create<qnn::PowOp>(sum(powers), node.createScalar(1 / order));
}

/// An average would not count the part of a window that ceil mode adds.
static Value importLpPool(NodeImporter &node) {
  return createNorm(node, [&](Value powers) -> Value {
    Shape window = node.getInts("kernel_shape").value_or(Shape());
    Value pool =
        createPool<qnn::AveragePoolOp>(node, powers, 0, /*count_pads=*/true);
    if (node.hasFailed())
      return nullptr;
    auto op = pool.getDefiningOp<qnn::AveragePoolOp>();
    qnn::Window geometry = op.getGeometry();
    if (geometry.ceilMode) {
      auto [before, after] = geometry.getTensorPadding();
      for (auto [i, stride] : llvm::enumerate(geometry.strides))
        after[i + 2] += stride - 1;
      pool = node.create<qnn::AveragePoolOp>(
          node.create<qnn::PadOp>(powers, before, after, APFloat(0.0)),
          ArrayRef(window), op.getStridesAttr(), op.getDilationsAttr(),
          DenseI64ArrayAttr(), false, true, true);
      pool = node.create<qnn::DynamicSliceOp>(
          pool, node.createIntegers(Shape(window.size() + 2, 0)),
          node.createShapeOf(op), getAxes(0, getRank(powers)),
          DenseI64ArrayAttr());
    }
    return node.create<qnn::MulOp>(
        pool, node.createScalar(
                  static_cast<double>(ShapedType::getNumElements(window))));
  });
}

static Value importGlobalLpPool(NodeImporter &node) {
  if (!node.hasRank(0, {3, 4, 5}))
    return nullptr;
  return createNorm(node, [&](Value powers) {
    return node.create<qnn::ReduceSumOp>(powers,
                                         getAxes(2, getRank(node.getInput(0))));
  });
}

template <typename Op>
static Value importGlobalPool(NodeImporter &node) {
  return node.create<Op>(node.getInput(0), /*channels_first=*/true);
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
    return node.create<qnn::MulOp>(value, node.createScalar(factor));
  };
  Value input = transposeIf(node.getInt("transA", 0), a);
  Value weights = transposeIf(!node.getInt("transB", 0), b);
  // Scaling quantized weights would turn them into floats.
  bool scalesProduct =
      node.getFloat("alpha", 1) != 1 && b.getDefiningOp<qnn::DequantizeOp>();
  if (!scalesProduct)
    weights = scale(weights, "alpha");
  Value c =
      node.getFloat("beta", 1) == 0 ? nullptr : scale(node.getInput(2), "beta");
  if (node.hasFailed())
    return nullptr;

  int64_t channels = getShape(weights)[0];
  if (c && !scalesProduct && !ShapedType::isDynamic(channels) &&
      (getShape(c).equals({channels}) || getShape(c).equals({1, channels})))
    return node.create<qnn::DenseOp>(input, weights,
                                     node.createReshape(c, channels));
  Value product = node.create<qnn::DenseOp>(input, weights, Value());
  if (scalesProduct)
    product = scale(product, "alpha");
  if (!c)
    return product;
  Value sum = node.create<qnn::AddOp>(product, c);
  if (sum && failed(verifyCompatibleShape(getShape(sum), getShape(product))))
    return node.fail("cannot broadcast " + qnn::formatShape(getShape(c)) +
                     " to " + qnn::formatShape(getShape(product)));
  return sum;
}

/// Kernels take only floats and bytes.
static Value multiplyIntegers(NodeImporter &node, Value lhs, Value rhs) {
  if (getRank(lhs) < 2 || getRank(rhs) < 2 ||
      !qnn::mergeDims(getShape(lhs).back(), getShape(rhs).end()[-2]))
    return node.fail("cannot multiply " + qnn::formatShape(getShape(lhs)) +
                     " by " + qnn::formatShape(getShape(rhs)));
  Shape depth = {std::max(getRank(lhs), getRank(rhs)) - 1};
  Value terms =
      node.create<qnn::MulOp>(node.createUnsqueeze(lhs, getRank(lhs)),
                              node.createUnsqueeze(rhs, getRank(rhs) - 2));
  return node.createSqueeze(node.create<qnn::ReduceSumOp>(terms, depth), depth);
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
  if (node.hasFailed())
    return nullptr;
  Value product = getElementTypeOrSelf(lhs).isInteger()
                      ? multiplyIntegers(node, lhs, rhs)
                      : node.create<qnn::MatMulOp>(lhs, rhs);
  return added.empty() ? product : node.createSqueeze(product, added);
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

static OpExporter &setWindow(OpExporter &e) {
  qnn::Window window = cast<qnn::WindowOpInterface>(e.op).getGeometry();
  window.padsBefore.append(window.padsAfter);
  e.set("kernel_shape", window.sizes)
      .set("strides", window.strides)
      .set("pads", window.padsBefore);
  if (!llvm::all_of(window.dilations, [](int64_t step) { return step == 1; }))
    e.set("dilations", window.dilations);
  return window.ceilMode ? e.set("ceil_mode", 1) : e;
}

/// TensorRT dequantizes only 8-bit tensors, so its symmetric layers get floats.
static Name addLayerBias(OpExporter &e, qnn::ContractionOpInterface layer) {
  Value bias = layer.getBias();
  if (!bias)
    return "";
  ElementsAttr stored = qnn::getConstant(bias);
  if (!stored || !qnn::isQuantized(bias.getType()) ||
      !qnn::QuantParams::of(layer.getInput()).isSymmetric())
    return e.g.getReal(bias);
  qnn::QuantParams params = qnn::QuantParams::of(bias);
  qnn::IntegerView steps(stored, !params.isSigned);
  std::vector<float> values;
  for (int64_t i : llvm::seq(stored.getNumElements()))
    values.push_back(static_cast<float>(
        static_cast<double>(steps[i] - params.getZeroPoint(i)) *
        params.getScale(i)));
  return e.g.addConstant(
      qnn::makeElements(qnn::getTensorType(bias).clone(e.g.attrs.getF32Type()),
                        values),
      "_bias");
}

static Name exportConv(OpExporter &e, qnn::ConvOp op) {
  SmallVector<Name> inputs = {e.getInput(), exportWeights(e.g, op),
                              addLayerBias(e, op)};
  return setWindow(e).set("group", op.getNumGroups()).add("Conv", inputs);
}

/// A MatMul and an Add would be shorter, but ONNX Runtime rewrites those into a
/// Gemm that it then runs in float.
static Name exportDense(OpExporter &e, qnn::DenseOp op) {
  RankedTensorType type = op.getInput().getType();
  Name rows = e.getInput();
  if (type.getRank() != 2) {
    bool movesBytes = hasReadableBytes(op.getInput());
    rows =
        e.set("axis", type.getRank() - 1)
            .add("Flatten", movesBytes ? e.g.getStored(op.getInput()) : rows);
    if (qnn::isQuantized(type)) {
      qnn::QuantParams params = qnn::QuantParams::of(type);
      rows = e.g.dequantize(movesBytes ? rows : e.g.quantize(rows, params),
                            params);
    }
  }
  SmallVector<Name> inputs = {rows, exportWeights(e.g, op),
                              addLayerBias(e, op)};
  Name product = e.set("transB", 1).add("Gemm", inputs);
  if (type.getRank() == 2)
    return product;

  Name shape;
  if (op.getType().hasStaticShape()) {
    shape = e.g.addIntegers(op.getType().getShape());
  } else {
    Name outer = e.set("end", -1).add("Shape", e.g.getEither(op.getInput()));
    Name inner = ShapedType::isDynamic(op.getType().getShape().back())
                     ? e.set("start", 1).add("Shape", product)
                     : e.g.addIntegers(op.getType().getShape().back());
    shape = e.set("axis", 0).add("Concat", {outer, inner});
    // Past a computed shape, the scales can land on another axis of that size.
    if (isScaledLast(op))
      product = addBarrier(e.g, product);
  }
  return e.set("allowzero", 1).add("Reshape", {product, shape});
}

static Name exportMatMul(OpExporter &e, qnn::MatMulOp op) {
  return e.add("MatMul", {e.getInput(), exportWeights(e.g, op)});
}

static Name exportMaxPool(OpExporter &e, qnn::MaxPoolOp) {
  return setWindow(e).add("MaxPool");
}

static Name exportAveragePool(OpExporter &e, qnn::AveragePoolOp op) {
  return setWindow(e)
      .set("count_include_pad", op.getCountPads())
      .add("AveragePool");
}

ArrayRef<Operator> getLayerOperators() {
  static const Operator operators[] = {
      Operator{"AveragePool", importAveragePool, Rule::Rescales,
               "Pads smaller than the window"}
          .exporting(exportAveragePool),
      Operator{"Conv", importConv, Rule::Accumulates, "1 to 3 spatial axes"}
          .exporting(exportConv),
      Operator{"Gemm", importGemm, Rule::Accumulates, "Floats only"}.exporting(
          exportDense),
      Operator{"GlobalAveragePool", importGlobalPool<qnn::GlobalAveragePoolOp>,
               Rule::Rescales}
          .exporting(exportTwin<qnn::GlobalAveragePoolOp>),
      Operator{"GlobalLpPool", importGlobalLpPool}.restorable(),
      Operator{"GlobalMaxPool", importGlobalPool<qnn::GlobalMaxPoolOp>,
               Rule::KeepsScale}
          .exporting(exportTwin<qnn::GlobalMaxPoolOp>),
      Operator{"LpPool", importLpPool, Rule::StaysFloat,
               "Pads smaller than the window"}
          .restorable(),
      Operator{"MatMul", importMatMul, Rule::Accumulates}.exporting(
          exportMatMul),
      Operator{"MaxPool", importMaxPool, Rule::KeepsScale,
               "Pads smaller than the window. `Indices` only of floats"}
          .exporting(exportMaxPool),
  };
  return operators;
}

} // namespace qopt::onnxio
