// ONNX operators on quantized tensors. Each becomes its float operator between
// dequantize and quantize ops, from which qopt-fuse-qdq makes integer ops.

#include "lib/onnx/BlockOperators.h"
#include "lib/onnx/Operators.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/ScopedPrinter.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

using qnn::QuantParams;

//===----------------------------------------------------------------------===//
// Scales and zero points
//===----------------------------------------------------------------------===//

namespace {
/// How a node says that a tensor is quantized. `zeroPoint` may be null.
struct Encoding {
  Value scale, zeroPoint;
  int64_t axis = 0, blockSize = 0;
};
} // namespace

/// NaN for each that is unknown; empty if their number is, too.
static SmallVector<double> getNumbers(Value value) {
  ElementsAttr elements = qnn::getConstant(value);
  if (auto integers = qnn::getConstantIntegers(value))
    return llvm::to_vector_of<double>(*integers);
  if (!elements || !elements.getElementType().isF32())
    return qnn::getKnownNumbers(value);
  qnn::ElementsView<float> view(elements);
  return llvm::map_to_vector(llvm::seq(elements.getNumElements()),
                             [&](int64_t i) -> double { return view[i]; });
}

static bool isValidScale(double scale) {
  return scale > 0 && std::isfinite(scale);
}

/// Nothing if no quantized type can say the same.
static std::optional<QuantParams> findParams(NodeImporter &node,
                                             const Encoding &encoding,
                                             Type storage,
                                             ArrayRef<int64_t> shape) {
  if (encoding.blockSize != 0 || storage.isUnsignedInteger(32))
    return std::nullopt;
  QuantParams params = QuantParams::perTensor(storage.getIntOrFloatBitWidth(),
                                              !storage.isUnsignedInteger(), 1);
  params.scales = getNumbers(encoding.scale);
  SmallVector<double> points = encoding.zeroPoint
                                   ? getNumbers(encoding.zeroPoint)
                                   : SmallVector<double>{0};
  if (params.scales.empty() || points.empty() ||
      !llvm::all_of(params.scales, isValidScale) ||
      llvm::any_of(points, [](double x) { return std::isnan(x); }))
    return std::nullopt;
  size_t count = std::max(params.scales.size(), points.size());
  if (params.scales.size() == 1)
    params.scales.resize(count, params.getScale());
  params.zeroPoints.assign(points.begin(), points.end());
  if (points.size() == 1)
    params.zeroPoints.resize(count, params.getZeroPoint());
  if (count == 1)
    return params;
  params.axis =
      node.resolveAxis(encoding.axis, static_cast<int64_t>(shape.size()));
  if (node.hasFailed() || getRank(encoding.scale) > 1 ||
      !llvm::all_equal({params.scales.size(), params.zeroPoints.size(),
                        static_cast<size_t>(shape[*params.axis])}))
    return std::nullopt;
  return params;
}

/// A scale or zero point as floats that broadcast over `tensor`.
static Value spread(NodeImporter &node, Value parameter,
                    const Encoding &encoding, Value tensor) {
  parameter = parameter ? node.createCast(parameter, node.builder.getF32Type())
                        : node.createScalar(0);
  if (node.hasFailed() || getRank(parameter) == 0)
    return parameter;
  if (getShape(parameter).equals({1}))
    return node.createReshape(parameter, {});
  int64_t rank = getRank(tensor), axis = node.resolveAxis(encoding.axis, rank);
  if (node.hasFailed())
    return nullptr;
  if (encoding.blockSize == 0)
    return getRank(parameter) > 1
               ? parameter
               : node.createUnsqueeze(parameter, getAxes(1, rank - axis));
  Value positions = node.createIota(node.createSize(tensor, axis));
  return node.create<qnn::GatherOp>(
      parameter,
      node.create<qnn::DivOp>(positions,
                              node.createIntegers(encoding.blockSize)),
      axis);
}

/// Refuses a scale that the file gives, unless it is positive and finite.
/// Those of blocks need only be finite: they are applied in float, and ONNX
/// Runtime's quantizer gives them either sign.
static void checkStoredScale(NodeImporter &node, Value scale,
                             bool isOfBlocks = false) {
  const Value *input = llvm::find(node.inputs, scale);
  if (input == node.inputs.end() ||
      !(qnn::getConstant(scale) || qnn::isKnown(scale)))
    return;
  SmallVector<double> numbers = getNumbers(scale);
  const double *bad = llvm::find_if_not(numbers, [&](double number) {
    return isOfBlocks ? std::isfinite(number) : isValidScale(number);
  });
  if (bad == numbers.end())
    return;
  std::string place = numbers.size() > 1
                          ? " at index " + std::to_string(bad - numbers.begin())
                          : "";
  node.fail("has the scale " + llvm::to_string(llvm::format("%g", *bad)) +
            place + " in tensor '" +
            node.node.inputs[input - node.inputs.begin()] +
            "', but a scale must be " +
            (isOfBlocks ? "finite" : "positive and finite"));
}

static bool checkEncoding(NodeImporter &node, const Encoding &encoding,
                          Type storage) {
  if (!encoding.scale || !getElementTypeOrSelf(encoding.scale).isF32())
    node.fail("needs a float scale");
  else if (!storage.isInteger(8) && !storage.isInteger(16) &&
           !storage.isInteger(32))
    node.fail("needs quantized values of 8, 16 or 32 bits");
  else if (encoding.zeroPoint &&
           getElementTypeOrSelf(encoding.zeroPoint) != storage)
    node.fail("has a zero point of another type than its values");
  else if (encoding.blockSize < 0)
    node.fail("has a negative 'block_size'");
  else
    checkStoredScale(node, encoding.scale, encoding.blockSize > 0);
  return !node.hasFailed();
}

/// A constant gets a 4-bit type, so that it is saved and exported as one.
static Value dequantizeNibbles(NodeImporter &node, Value bytes,
                               const QuantParams &wide) {
  ElementsAttr stored = qnn::getConstant(bytes);
  QuantParams params = QuantParams::perTensor(4, wide.isSigned, 1);
  params.scales = wide.scales;
  params.zeroPoints = wide.zeroPoints;
  params.axis = wide.axis;
  auto type = RankedTensorType::get(stored.getShapedType().getShape(),
                                    params.toType(stored.getContext()));
  Value constant = qnn::ConstantOp::create(
      node.builder, bytes.getLoc(), type,
      qnn::retypeElements(stored, type.clone(node.builder.getI8Type())));
  return node.createAs<qnn::DequantizeOp>(node.builder.getF32Type(), constant);
}

static Value dequantize(NodeImporter &node, Value stored,
                        const Encoding &encoding) {
  if (!stored)
    return node.fail("lacks an input");
  Type storage = getElementTypeOrSelf(stored);
  if (!checkEncoding(node, encoding, storage))
    return nullptr;
  if (auto params = findParams(node, encoding, storage, getShape(stored))) {
    if (node.node.hasNibbles && storage.isInteger(8) &&
        qnn::getConstant(stored))
      return dequantizeNibbles(node, stored, *params);
    return node.createDequantize(stored, *params);
  }
  Value centred = node.create<qnn::SubOp>(
      node.createCast(stored, node.builder.getF32Type()),
      spread(node, encoding.zeroPoint, encoding, stored));
  Value real = node.create<qnn::MulOp>(
      centred, spread(node, encoding.scale, encoding, stored));
  if (encoding.blockSize > 0 && noteDequantizedBlocks(node, real))
    return real;
  node.warn("is read in float, as int8 kernels need positive constant scales, "
            "per tensor or per axis");
  return real;
}

static Value quantize(NodeImporter &node, Value real, const Encoding &encoding,
                      Type storage) {
  if (!checkEncoding(node, encoding, storage))
    return nullptr;
  real = node.createCast(real, node.builder.getF32Type());
  if (auto params = findParams(node, encoding, storage, getShape(real)))
    return node.createStored(node.createAs<qnn::QuantizeOp>(
        params->toType(node.builder.getContext()), real));
  Value steps = node.create<qnn::RoundOp>(node.create<qnn::DivOp>(
      real, spread(node, encoding.scale, encoding, real)));
  Value shifted = node.create<qnn::AddOp>(
      steps, spread(node, encoding.zeroPoint, encoding, real));
  auto [min, max] = qnn::getStorageLimits(storage);
  return node.createCast(
      node.create<qnn::ClipOp>(shifted, APFloat(min), APFloat(max)), storage);
}

/// The input at `first`, by the scale and zero point that follow it.
static Value readOperand(NodeImporter &node, size_t first, int64_t axis = 0) {
  return dequantize(node, node.getInput(first),
                    {node.getInput(first + 1), node.getInput(first + 2), axis});
}

/// Quantizes by the scale at `first` and the zero point that follows it.
/// Without a zero point, the result is stored like the input at `like`.
static Value writeResult(NodeImporter &node, Value real, size_t first,
                         size_t like = 0) {
  if (node.hasFailed())
    return nullptr;
  Value zeroPoint = node.getInput(first + 1);
  return quantize(
      node, real, {node.getInput(first), zeroPoint},
      getElementTypeOrSelf(zeroPoint ? zeroPoint : node.getInput(like)));
}

/// The bias at input `index`, on the product of the scales at inputs 1 and 4.
static Value readBias(NodeImporter &node, size_t index) {
  if (!node.getInput(index) || node.hasFailed())
    return nullptr;
  SmallVector<double> input = getNumbers(node.getInput(1));
  auto weights = llvm::to_vector_of<float>(getNumbers(node.getInput(4)));
  Value scale;
  if (input.size() == 1 && !weights.empty() &&
      !std::isnan(input[0] + weights[0])) {
    for (float &each : weights)
      each *= static_cast<float>(input[0]);
    scale = node.createConstant(DenseElementsAttr::get(
        RankedTensorType::get(static_cast<int64_t>(weights.size()),
                              node.builder.getF32Type()),
        ArrayRef(weights)));
  } else {
    scale = node.create<qnn::MulOp>(node.getInput(1), node.getInput(4));
  }
  return dequantize(node, node.getInput(index), {scale, nullptr, -1});
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

static Encoding readEncoding(NodeImporter &node) {
  return {node.getInput(1), node.getInput(2), node.getInt("axis", 1),
          node.getInt("block_size", 0)};
}

static Value importDequantize(NodeImporter &node) {
  return dequantize(node, node.getInput(0), readEncoding(node));
}

static Value importQuantize(NodeImporter &node) {
  Type storage = node.builder.getIntegerType(8, /*isSigned=*/false);
  if (node.getInput(2))
    storage = getElementTypeOrSelf(node.getInput(2));
  else if (int64_t dataType = node.getInt("output_dtype", 0))
    storage = (node.node.hasNibbles ? getNibbleHolder : getElementType)(
        dataType, node.builder.getContext());
  if (!storage || !node.getInput(0))
    return node.fail("needs an input, and quantized values of 8 or 16 bits");
  Value stored = quantize(node, node.getInput(0), readEncoding(node), storage);
  if (!node.node.hasNibbles)
    return stored;
  QuantParams range =
      QuantParams::perTensor(4, !storage.isUnsignedInteger(), 1);
  auto bound = [&](int64_t value) {
    return node.createScalar(static_cast<double>(value), storage);
  };
  return node.create<qnn::MinOp>(
      node.create<qnn::MaxOp>(stored, bound(range.min)), bound(range.max));
}

static Value importDynamicQuantize(NodeImporter &node) {
  Value input = node.getInput(0), zero = node.createScalar(0);
  Shape axes = getAxes(0, getRank(input));
  Value min = node.create<qnn::MinOp>(
      node.createReshape(node.create<qnn::ReduceMinOp>(input, axes), {}), zero);
  Value max = node.create<qnn::MaxOp>(
      node.createReshape(node.create<qnn::ReduceMaxOp>(input, axes), {}), zero);
  Value step = node.create<qnn::DivOp>(node.create<qnn::SubOp>(max, min),
                                       node.createScalar(255));
  Value scale = node.createWhere(node.compare<qnn::EqualOp>(min, max),
                                 node.createScalar(1), step);
  Type storage = node.builder.getIntegerType(8, /*isSigned=*/false);
  Value zeroPoint =
      quantize(node, node.create<qnn::NegOp>(min), {scale, nullptr}, storage);
  node.furtherOutputs = {scale, zeroPoint};
  return quantize(node, input, {scale, zeroPoint}, storage);
}

//===----------------------------------------------------------------------===//
// Products of integers
//===----------------------------------------------------------------------===//

/// Input `index` as floats. Its zero point, two inputs on, is subtracted if a
/// kernel can take it; otherwise it is left in `pending`.
static Value readIntegers(NodeImporter &node, size_t index,
                          std::optional<int64_t> axis, Value &pending) {
  Value stored = node.getInput(index);
  Encoding encoding{node.createScalar(1), node.getInput(index + 2),
                    axis.value_or(0)};
  Type storage = getElementTypeOrSelf(stored);
  if (!checkEncoding(node, encoding, storage))
    return nullptr;
  std::optional<QuantParams> params =
      findParams(node, encoding, storage, getShape(stored));
  if (params && llvm::all_equal(params->zeroPoints))
    params = QuantParams::perTensor(params->width, params->isSigned, 1,
                                    params->getZeroPoint());
  if (params && (!params->axis || (axis && getRank(encoding.zeroPoint) == 1)))
    return node.createDequantize(stored, *params);
  pending = node.createCast(std::exchange(encoding.zeroPoint, nullptr),
                            node.builder.getI32Type());
  return dequantize(node, stored, encoding);
}

static Value toInt32(NodeImporter &node, Value real) {
  return quantize(node, real, {node.createScalar(1), nullptr},
                  node.builder.getI32Type());
}

/// `(a - za) x (b - zb) = a x b - za * sum(b) - zb * sum(a - za)`.
static Value importMatMulInteger(NodeImporter &node) {
  if (getRank(node.getInput(0)) < 2 || getRank(node.getInput(1)) < 2)
    return node.fail("needs matrices");
  Value za, zb;
  Value a = readIntegers(node, 0, std::nullopt, za),
        b = readIntegers(node, 1, -1, zb);
  Value result = toInt32(node, importAs(node, "MatMul", {a, b}));
  auto subtract = [&](Value zeroPoint, Value other, int64_t fromEnd) {
    if (other)
      result = node.create<qnn::SubOp>(
          result, node.create<qnn::MulOp>(
                      zeroPoint, node.create<qnn::ReduceSumOp>(
                                     other, Shape{getRank(other) - fromEnd})));
  };
  Type i32 = node.builder.getI32Type();
  if (za) {
    za = getRank(za) == 1 ? node.createUnsqueeze(za, 1) : za;
    Value centred = node.createCast(node.getInput(1), i32);
    if (node.getInput(3) && !zb)
      centred = node.create<qnn::SubOp>(centred,
                                        node.createCast(node.getInput(3), i32));
    subtract(za, centred, 2);
  }
  if (zb)
    subtract(zb,
             za ? node.create<qnn::SubOp>(node.createCast(a, i32), za)
                : node.createCast(a, i32),
             1);
  return result;
}

/// A zero point that is computed is multiplied by the sum of the weights that
/// lie over the image at each position.
static Value importConvInteger(NodeImporter &node) {
  Value zx, zw;
  Value x = readIntegers(node, 0, std::nullopt, zx),
        w = readIntegers(node, 1, 0, zw);
  if (zw)
    return node.fail("needs constant zero points for its weights");
  Value result = toInt32(node, importAs(node, "Conv", {x, w}));
  if (!zx || node.hasFailed())
    return result;
  Value sums =
      createConv(node, createPlaneOfOnes(node, x),
                 node.create<qnn::ReduceSumOp>(w, Shape{1}), nullptr, 1);
  return node.create<qnn::SubOp>(
      result,
      node.create<qnn::MulOp>(node.createCast(sums, node.builder.getI32Type()),
                              node.createReshape(zx, {})));
}

//===----------------------------------------------------------------------===//
// Operators with scales of their own
//===----------------------------------------------------------------------===//

static Value importQLinearConv(NodeImporter &node) {
  Value result =
      importAs(node, "Conv",
               {readOperand(node, 0), readOperand(node, 3), readBias(node, 8)});
  return writeResult(node, result, 6);
}

static Value importQLinearMatMul(NodeImporter &node) {
  Value result = importAs(node, "MatMul",
                          {readOperand(node, 0, -2), readOperand(node, 3, -1)});
  return writeResult(node, result, 6);
}

static Value importQGemm(NodeImporter &node) {
  Value a = readOperand(node, 0),
        b = readOperand(node, 3, !node.getInt("transB", 0));
  Value c = readBias(node, 6);
  if (float alpha = node.getFloat("alpha", 1); c && alpha != 1)
    c = node.create<qnn::MulOp>(c, node.createScalar(alpha));
  Value result = importAs(node, "Gemm", {a, b, c});
  return node.getInput(7) ? writeResult(node, result, 7) : result;
}

static StringRef getFloatOperator(const NodeImporter &node) {
  return StringRef(node.node.opType).split("QLinear").second;
}

static Value importQLinearUnary(NodeImporter &node) {
  return writeResult(
      node, importAs(node, getFloatOperator(node), readOperand(node, 0)), 3);
}

static Value importQLinearBinary(NodeImporter &node) {
  return writeResult(node,
                     importAs(node, getFloatOperator(node),
                              {readOperand(node, 0), readOperand(node, 3)}),
                     6);
}

static Value importQLinearPool(NodeImporter &node) {
  Value input = readOperand(node, 0);
  if (!node.getInt("channels_last", 0) || node.hasFailed() ||
      getRank(input) < 3)
    return writeResult(node, importAs(node, getFloatOperator(node), input), 3);
  Shape toLast = qnn::getChannelsLastPermutation(getRank(input));
  input = node.createTranspose(input, invertPermutationVector(toLast));
  Value result =
      writeResult(node, importAs(node, getFloatOperator(node), input), 3);
  return node.createTranspose(result, toLast);
}

static Value importQLinearSoftmax(NodeImporter &node) {
  if (node.getInt("opset", 13) >= 13)
    return importQLinearUnary(node);
  // It used to cover all axes from its own on.
  Value input = readOperand(node, 0);
  int64_t axis =
      input ? node.resolveAxis(node.getInt("axis", -1), getRank(input)) : 0;
  if (node.hasFailed())
    return nullptr;
  Value rows = node.createRegrouped(
      input, {getAxes(0, axis), getAxes(axis, getRank(input))});
  return writeResult(node,
                     node.createReshapeTo(node.create<qnn::SoftmaxOp>(rows, 1),
                                          node.createShapeOf(input)),
                     3);
}

static Value importQLinearConcat(NodeImporter &node) {
  SmallVector<Value> parts = {readOperand(node, 2)};
  for (size_t first = 5; first < node.inputs.size(); first += 3)
    parts.push_back(readOperand(node, first));
  return writeResult(node, importAs(node, "Concat", parts), 0, 2);
}

static Value importQLinearWhere(NodeImporter &node) {
  Value result =
      importAs(node, "Where",
               {node.getInput(0), readOperand(node, 1), readOperand(node, 4)});
  return writeResult(node, result, 7, 1);
}

/// Inputs 2 to 6 are its tables, its scale and its bias. Their own scales start
/// at input 8, and their zero points at 13.
static Value importQEmbedNorm(NodeImporter &node) {
  SmallVector<Value> inputs;
  for (size_t i : llvm::seq(8)) {
    Value input = node.getInput(i);
    inputs.push_back(
        input && i >= 2 && i <= 6
            ? dequantize(node, input,
                         {node.getInput(i + 6), node.getInput(i + 11)})
            : input);
  }
  return importAs(node, "com.microsoft.EmbedLayerNormalization", inputs);
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

/// The builder converts between the views of a value as they are needed.
template <typename Op>
static Name exportConversion(OpExporter &e, Op) {
  return e.getInput();
}

ArrayRef<Operator> getQuantizedOperators() {
  constexpr StringLiteral kLinear =
      "4, 8, 16 or 32 bits. Blocks and computed scales give float layers";
  static const Operator operators[] = {
      Operator{"ConvInteger", importConvInteger, Rule::Converts,
               "Constant zero points for the weights"}
          .restorableProduct(),
      Operator{"DequantizeLinear", importDequantize, Rule::Converts, kLinear}
          .exporting(exportConversion<qnn::DequantizeOp>),
      Operator{"DynamicQuantizeLinear", importDynamicQuantize, Rule::Converts}
          .restorable(),
      Operator{"MatMulInteger", importMatMulInteger, Rule::Converts,
               "Rank 2 or more"}
          .restorableProduct(),
      {"QLinearConv", importQLinearConv, Rule::Converts},
      {"QLinearMatMul", importQLinearMatMul, Rule::Converts},
      Operator{"QuantizeLinear", importQuantize, Rule::Converts, kLinear}
          .exporting(exportConversion<qnn::QuantizeOp>,
                     exportConversion<qnn::RequantizeOp>),
      {"com.microsoft.DequantizeLinear", importDequantize, Rule::Converts,
       kLinear},
      {"com.microsoft.QEmbedLayerNormalization", importQEmbedNorm,
       Rule::Converts},
      {"com.microsoft.QGemm", importQGemm, Rule::Converts},
      {"com.microsoft.QLinearAdd", importQLinearBinary, Rule::Converts},
      {"com.microsoft.QLinearAveragePool", importQLinearPool, Rule::Converts},
      {"com.microsoft.QLinearConcat", importQLinearConcat, Rule::Converts},
      {"com.microsoft.QLinearGlobalAveragePool", importQLinearPool,
       Rule::Converts},
      {"com.microsoft.QLinearLeakyRelu", importQLinearUnary, Rule::Converts},
      {"com.microsoft.QLinearMul", importQLinearBinary, Rule::Converts},
      {"com.microsoft.QLinearSigmoid", importQLinearUnary, Rule::Converts},
      {"com.microsoft.QLinearSoftmax", importQLinearSoftmax, Rule::Converts},
      {"com.microsoft.QLinearWhere", importQLinearWhere, Rule::Converts},
      {"com.microsoft.QuantizeLinear", importQuantize, Rule::Converts, kLinear},
  };
  return operators;
}

} // namespace qopt::onnxio
