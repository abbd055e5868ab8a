// The operators that ONNX Runtime's optimizer fuses others into. Each is taken
// apart again.

#include "lib/onnx/Operators.h"

using namespace mlir;

namespace qopt::onnxio {

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

static Value normalizeLast(NodeImporter &node, StringRef opType,
                           ArrayRef<Value> inputs) {
  return importWith(
      node, opType, inputs,
      NamedAttribute("epsilon", node.builder.getF32FloatAttr(
                                    node.getFloat("epsilon", 1e-12f))))[0];
}

static Value importOldLayerNorm(NodeImporter &node) {
  return node.hasInputs({0, 1})
             ? importAs(node, "LayerNormalization", node.inputs)
             : nullptr;
}

static Value importSimplifiedNorm(NodeImporter &node) {
  return node.hasInputs({0, 1})
             ? importAs(node, "RMSNormalization", node.inputs)
             : nullptr;
}

template <bool IsSimplified>
static Value importSkipNorm(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2}))
    return nullptr;
  // In this order, the bias joins the layer before.
  Value sum = node.create<qnn::AddOp>(
      node.addIfAny(node.getInput(0), node.getInput(IsSimplified ? 3 : 4)),
      node.getInput(1));
  node.furtherOutputs = {nullptr, nullptr, sum};
  return IsSimplified
             ? normalizeLast(node, "RMSNormalization", {sum, node.getInput(2)})
             : normalizeLast(node, "LayerNormalization",
                             {sum, node.getInput(2), node.getInput(3)});
}

static Value importEmbedNorm(NodeImporter &node) {
  if (!node.hasInputs({0, 2, 3, 5, 6}) || !node.hasRank(0, 2) ||
      !node.hasRank(7, 2))
    return nullptr;
  Value tokens = node.getInput(0), positions = node.getInput(8);
  auto embed = [&](size_t table, Value indices, StringRef name) {
    return node.namePart(
        node.create<qnn::GatherOp>(node.getInput(table), indices, 0), name);
  };
  Value sum = node.create<qnn::AddOp>(
      embed(2, tokens, "words"),
      embed(3,
            positions ? positions : node.createIota(node.createSize(tokens, 1)),
            "positions"));
  if (node.getInput(1) && node.hasInputs(4))
    sum = node.create<qnn::AddOp>(sum, embed(4, node.getInput(1), "segments"));
  Type i32 = node.builder.getI32Type();
  Value lengths =
      node.getInput(7)
          ? node.createSqueeze(
                node.create<qnn::ReduceSumOp>(
                    node.createCast(node.getInput(7), i32), Shape{1}),
                1)
          : node.createCast(node.createZeros(node.createSize(tokens, 0)), i32);
  node.furtherOutputs = {lengths, sum};
  return normalizeLast(node, "LayerNormalization",
                       {sum, node.getInput(5), node.getInput(6)});
}

//===----------------------------------------------------------------------===//
// Activations and layers
//===----------------------------------------------------------------------===//

template <bool IsApproximate>
static Value importBiasGelu(NodeImporter &node) {
  if (!node.hasInputs(0))
    return nullptr;
  return node.create<qnn::GeluOp>(
      node.addIfAny(node.getInput(0), node.getInput(1)), IsApproximate);
}

static Value importQuickGelu(NodeImporter &node) {
  if (!node.hasInputs(0))
    return nullptr;
  Value x = node.getInput(0), scaled = x;
  if (float alpha = node.getFloat("alpha", 1.702f); alpha != 1)
    scaled = node.create<qnn::MulOp>(x, node.createScalar(alpha));
  return node.create<qnn::MulOp>(x, node.create<qnn::SigmoidOp>(scaled));
}

static Value applyActivation(NodeImporter &node, Value x,
                             ArrayRef<float> parameters) {
  StringRef name = node.getString("activation", "Identity");
  if (name == "Clip" && parameters.size() == 2)
    return node.create<qnn::ClipOp>(x, APFloat(double{parameters[0]}),
                                    APFloat(double{parameters[1]}));
  if (!llvm::is_contained({"Elu", "HardSigmoid", "HardSwish", "Identity",
                           "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Tanh"},
                          name))
    return node.fail("has the unsupported activation '" + name + "'");
  SmallVector<NamedAttribute> attributes;
  for (auto [key, value] : llvm::zip(std::array{"alpha", "beta"}, parameters))
    attributes.emplace_back(key, node.builder.getF32FloatAttr(value));
  return importWith(node, name, x, attributes)[0];
}

static Value importFusedConv(NodeImporter &node) {
  if (!node.hasInputs({0, 1}))
    return nullptr;
  auto parameters = dyn_cast_if_present<DenseF32ArrayAttr>(
      node.getAttribute("activation_params"));
  Value sums = node.namePart(importAs(node, "Conv", node.inputs), "conv");
  return applyActivation(node, node.addIfAny(sums, node.getInput(3)),
                         parameters ? parameters.asArrayRef()
                                    : ArrayRef<float>());
}

static Value importFusedGemm(NodeImporter &node) {
  if (!node.hasInputs({0, 1}))
    return nullptr;
  // OpenVINO gets the other activations wrong.
  node.staysApart = !node.getString("activation", "").ends_with("Relu");
  SmallVector<float> parameters;
  for (StringRef name : {"activation_alpha", "activation_beta"})
    if (node.getAttribute(name))
      parameters.push_back(node.getFloat(name, 0));
  return applyActivation(
      node, node.namePart(importAs(node, "Gemm", node.inputs), "gemm"),
      parameters);
}

static Value importFusedMatMul(NodeImporter &node) {
  if (!node.hasInputs({0, 1}))
    return nullptr;
  // OpenVINO gets these wrong.
  node.staysApart =
      node.getInt("transBatchA", 0) || node.getInt("transBatchB", 0);
  auto read = [&](size_t index, const std::string &side) {
    Value operand = node.getInput(index);
    Shape order = getAxes(0, getRank(operand));
    if (order.size() > 2 && node.getInt("transBatch" + side, 0))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (order.size() > 1 && node.getInt("trans" + side, 0))
      std::swap(order.end()[-2], order.back());
    return node.createTranspose(operand, order);
  };
  Value product = importAs(node, "MatMul", {read(0, "A"), read(1, "B")});
  float alpha = node.getFloat("alpha", 1);
  return alpha == 1
             ? product
             : node.create<qnn::MulOp>(product, node.createScalar(alpha));
}

Value createScaledProduct(NodeImporter &node, std::array<Value, 3> lhs,
                          std::array<Value, 3> rhs) {
  Value sums =
      importWith(node, "MatMulInteger", {lhs[0], rhs[0], lhs[2], rhs[2]})[0];
  return node.create<qnn::MulOp>(
      node.createCast(sums, node.builder.getF32Type()),
      node.create<qnn::MulOp>(lhs[1], rhs[1]));
}

static Value importMatMulIntegerToFloat(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2, 3}))
    return nullptr;
  return node.addIfAny(
      createScaledProduct(
          node, {node.getInput(0), node.getInput(2), node.getInput(4)},
          {node.getInput(1), node.getInput(3), node.getInput(5)}),
      node.getInput(6));
}

static Value importDynamicQuantizeMatMul(NodeImporter &node) {
  if (!node.hasInputs({0, 1, 2}))
    return nullptr;
  SmallVector<Value> lhs =
      importWith(node, "DynamicQuantizeLinear", node.getInput(0), {}, 3);
  return node.addIfAny(createScaledProduct(node, {lhs[0], lhs[1], lhs[2]},
                                           {node.getInput(1), node.getInput(2),
                                            node.getInput(3)}),
                       node.getInput(4));
}

ArrayRef<Operator> getFusedOperators() {
  static const Operator operators[] = {
      Operator{"com.microsoft.BiasGelu", importBiasGelu<false>}.restorable(),
      Operator{"com.microsoft.DynamicQuantizeMatMul",
               importDynamicQuantizeMatMul, Rule::Converts}
          .restorableProduct(),
      Operator{"com.microsoft.EmbedLayerNormalization", importEmbedNorm,
               Rule::StaysFloat, "Its tables become int8"}
          .restorable(),
      Operator{"com.microsoft.FastGelu", importBiasGelu<true>}.restorable(),
      Operator{"com.microsoft.FusedConv", importFusedConv, Rule::Accumulates}
          .restorable(),
      Operator{"com.microsoft.FusedGemm", importFusedGemm, Rule::Accumulates}
          .restorableProduct(),
      Operator{"com.microsoft.FusedMatMul", importFusedMatMul,
               Rule::Accumulates}
          .restorableProduct(),
      Operator{"com.microsoft.Gelu", importBiasGelu<false>}.restorable(),
      {"com.microsoft.LayerNormalization", importOldLayerNorm, Rule::StaysFloat,
       "Also in the standard domain, before opset 17"},
      Operator{"com.microsoft.MatMulIntegerToFloat", importMatMulIntegerToFloat,
               Rule::Converts}
          .restorableProduct(),
      Operator{"com.microsoft.QuickGelu", importQuickGelu}.restorable(),
      Operator{"com.microsoft.SimplifiedLayerNormalization",
               importSimplifiedNorm, Rule::StaysFloat,
               "Read and written in the standard domain"}
          .restorable(),
      Operator{"com.microsoft.SkipLayerNormalization", importSkipNorm<false>,
               Rule::StaysFloat, "No outputs of statistics"}
          .restorable(),
      Operator{"com.microsoft.SkipSimplifiedLayerNormalization",
               importSkipNorm<true>, Rule::StaysFloat,
               "No outputs of statistics"}
          .restorable(),
  };
  return operators;
}

} // namespace qopt::onnxio
