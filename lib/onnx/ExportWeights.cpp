#include "lib/onnx/ExportWeights.h"

#include "dialects/qnn/Nibbles.h"
#include "dialects/qnn/Recipe.h"
#include "lib/onnx/Barriers.h"

using namespace mlir;

namespace qopt::onnxio {

using qnn::QuantParams;

/// What runtimes add to int8 values to make them uint8.
static constexpr int64_t kSignOffset = 128;

/// Whether x86 without VNNI may saturate as it adds two products in 16 bits.
/// OpenVINO pairs the channels of a tap. ONNX Runtime lays the taps end to end
/// first, which gives other pairs if the channels are odd.
static bool maySaturate(qnn::ContractionOpInterface layer,
                        ElementsAttr weights) {
  ArrayRef<int64_t> shape = weights.getShapedType().getShape();
  int64_t axis = layer.getAxes().weightsInput, channels = shape[axis];
  int64_t stride = ShapedType::getNumElements(shape.drop_front(axis + 1));
  bool isConv = isa<qnn::ConvOp>(layer);
  // Depthwise kernels widen each product.
  if (isConv && channels == 1 && shape[0] == layer.getNumGroups())
    return false;
  QuantParams input = QuantParams::of(layer.getInput());
  int64_t largest = input.max + (input.isSigned ? kSignOffset : 0);
  qnn::ElementsView<int8_t> stored(weights);
  auto overflows = [&](int64_t first, int64_t second) {
    return !llvm::isInt<16>(largest * (stored[first] + stored[second]));
  };
  bool pairsAcrossTaps = isConv && channels % 2 == 1;
  for (int64_t start = 0, end = weights.getNumElements(); start < end;
       start += channels * stride) {
    auto locate = [&](int64_t i) {
      return start + i % channels * stride + i / channels;
    };
    for (int64_t tap : llvm::seq(stride))
      for (int64_t i = 0; i + 1 < channels; i += 2)
        if (int64_t first = start + i * stride + tap;
            overflows(first, first + stride))
          return true;
    for (int64_t i = 0; pairsAcrossTaps && i + 1 < channels * stride; i += 2)
      if (overflows(locate(i), locate(i + 1)))
        return true;
  }
  return false;
}

/// The same real values from uint8, for which runtimes have exact kernels.
static GraphBuilder::Name
addUnsignedWeights(GraphBuilder &g, ElementsAttr weights, QuantParams params) {
  qnn::ElementsView<int8_t> stored(weights);
  std::vector<uint8_t> shifted;
  shifted.reserve(weights.getNumElements());
  for (int64_t i : llvm::seq(weights.getNumElements()))
    shifted.push_back(static_cast<uint8_t>(stored[i] + kSignOffset));
  params.isSigned = false;
  params.min += kSignOffset;
  params.max += kSignOffset;
  for (int64_t &point : params.zeroPoints)
    point += kSignOffset;
  auto type = RankedTensorType::get(weights.getShapedType().getShape(),
                                    g.attrs.getIntegerType(8, false));
  return g.dequantize(
      g.addConstant(qnn::makeElements(type, shifted), "_weights"), params);
}

/// The int8 constant behind the weights of a weight-only dense layer, or null.
static Value findStoredMatrix(qnn::ContractionOpInterface layer) {
  auto dequantize = layer.getWeights().getDefiningOp<qnn::DequantizeOp>();
  if (!isa<qnn::DenseOp>(layer) || !dequantize || !qnn::isWeightOnly(layer) ||
      !qnn::getConstant(dequantize.getInput()))
    return nullptr;
  QuantParams params = QuantParams::of(dequantize.getInput());
  return params.isSymmetric() && params.axis.value_or(0) == 0
             ? dequantize.getInput()
             : nullptr;
}

/// OpenVINO rounds the input of a dense layer at run time if it sees 8-bit
/// weights, so a barrier hides them. ONNX Runtime would compute that in each
/// run after a DequantizeLinear, but folds it at load after a Cast and a Mul.
static GraphBuilder::Name addHiddenMatrix(GraphBuilder &g, Value stored) {
  // TensorRT, which symmetric models are for, refuses the Cast.
  if (g.traits.isSymmetric)
    return addBarrier(g, g.getReal(stored));
  QuantParams params = QuantParams::of(stored);
  std::vector<float> scales(params.scales.begin(), params.scales.end());
  GraphBuilder::Name steps =
      g.addCast(g.getStored(stored), g.attrs.getF32Type());
  GraphBuilder::Name factors =
      g.addChannelValues(scales, params.axis, /*rank=*/2);
  return addBarrier(g, g.addNode("Mul", {steps, factors}));
}

GraphBuilder::Name exportWeights(GraphBuilder &g,
                                 qnn::ContractionOpInterface layer) {
  if (Value stored = findStoredMatrix(layer))
    return addHiddenMatrix(g, stored);
  Value value = layer.getWeights();
  ElementsAttr weights = qnn::getConstant(value);
  if (!weights || !qnn::isQuantized(value.getType()))
    return g.getReal(value);
  QuantParams params = QuantParams::of(value);
  if (!params.isSigned || params.width != 8 ||
      qnn::fitsNibbles(weights, value.getType()))
    return g.getReal(value);

  // A barrier keeps a matmul from saturating.
  if (g.traits.isCalibrated && !isa<qnn::MatMulOp>(layer) &&
      maySaturate(layer, weights)) {
    if (!g.traits.isSymmetric)
      return addUnsignedWeights(g, weights, params);
    if (!std::exchange(g.hasWarnedOfSaturation, true))
      emitWarning(layer.getLoc(),
                  "has weights that ONNX Runtime may saturate on without VNNI, "
                  "unless session.x64quantprecision is set");
  }
  // That setting rewrites the weights and zero points of each layer, and fails
  // if another has done so. Only large weights are worth sharing all the same.
  GraphBuilder::Name stored = g.getStored(value);
  if (isa<DenseElementsAttr>(weights))
    stored = g.addOwnConstant(g.graph.constants.lookup(stored), "_weights");
  return g.dequantize(stored, params);
}

} // namespace qopt::onnxio
