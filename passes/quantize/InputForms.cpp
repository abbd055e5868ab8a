#include "passes/quantize/InputForms.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Elements.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/WeightOnly.h"

using namespace mlir;

namespace qopt {

using qnn::InputForm;

/// Whether each row of the result comes from the same row of the input alone.
static bool keepsRows(qnn::ContractionOpInterface layer) {
  RankedTensorType input = qnn::getTensorType(layer.getInput());
  if (layer.getAxes().input != input.getRank() - 1 ||
      layer.getReductionSize() != input.getShape().back())
    return false;
  auto conv = dyn_cast<qnn::ConvOp>(*layer);
  auto isAll = [](std::optional<ArrayRef<int64_t>> list, int64_t value) {
    return !list || llvm::all_of(*list, [&](int64_t x) { return x == value; });
  };
  return !conv || (conv.getNumGroups() == 1 && isAll(conv.getStrides(), 1) &&
                   isAll(conv.getPads(), 0));
}

/// 16 bits can spare one for values beyond the calibrated range.
static std::optional<qnn::RealRange> findWideRange(Value operand) {
  // The product of its scale and a weight's must be finite.
  constexpr double kLargest = 0x1p60;
  std::optional<qnn::RealRange> range = findRange(qnn::skipPad(operand));
  if (!range || !range->isFinite() || range->getMagnitude() > kLargest)
    return std::nullopt;
  return qnn::RealRange{2 * range->min, 2 * range->max};
}

/// The largest magnitude that both operands may store, so that their sums fit
/// 32 bits. It is 0 if that would leave them little more than a byte.
static int64_t findLargestWord(qnn::MatMulOp product) {
  constexpr int64_t kMaxDepth = 2048;
  int64_t depth = product.getLhs().getType().getShape().back();
  if (depth < 1 || depth > kMaxDepth)
    return 0;
  return std::min<int64_t>(INT16_MAX,
                           static_cast<int64_t>(std::sqrt(INT32_MAX / depth)));
}

/// The largest magnitude that a layer's input stores, if its weights have 16
/// bits too. Its range holds outliers and headroom, so it gets 16 times the
/// mean magnitude of the weights, and their sums just fit 32 bits.
static int64_t findLargestInput(qnn::ContractionOpInterface layer) {
  constexpr double kShare = 16;
  auto depth = static_cast<double>(layer.getReductionSize());
  return std::min<int64_t>(
      INT16_MAX, static_cast<int64_t>(std::sqrt(kShare * INT32_MAX / depth)));
}

bool suitsInputForm(Operation *op, InputForm form) {
  if (auto product = dyn_cast<qnn::MatMulOp>(op))
    return form == InputForm::TwoBytes && qnn::isFloatTensor(product) &&
           !qnn::Recipe::ofModel(op).integerOnly &&
           findLargestWord(product) > 0 && findWideRange(product.getLhs()) &&
           findWideRange(product.getRhs());
  if (form == InputForm::Static || !canBeWeightOnly(op))
    return false;
  auto layer = cast<qnn::ContractionOpInterface>(op);
  if (form == InputForm::PerRow)
    return keepsRows(layer);
  // With fewer steps, words are little finer than bytes.
  constexpr int64_t kLeastSteps = 1024;
  return findWideRange(layer.getInput()) &&
         (form != InputForm::Words || findLargestInput(layer) >= kLeastSteps);
}

InputForm getInputForm(Operation *op) {
  if (!isa<qnn::ContractionOpInterface>(op))
    return InputForm::Static;
  qnn::Recipe recipe = qnn::Recipe::of(op->getResult(0));
  InputForm asked = recipe.inputForm.value_or(InputForm::Static);
  return !recipe.restore && !recipe.fallback && suitsInputForm(op, asked)
             ? asked
             : InputForm::Static;
}

StringRef getName(InputForm form) {
  return qnn::findRecipeKey("input_form")
      ->choices[llvm::to_underlying(form)]
      .name;
}

/// A byte for `range`, of the kind that the recipe of `layer` asks for.
static qnn::QuantParams chooseByte(qnn::ContractionOpInterface layer,
                                   qnn::RealRange range) {
  qnn::Recipe recipe = qnn::Recipe::of(layer.getResult());
  recipe.activationBits = 8;
  return chooseActivationParams(range, recipe);
}

static qnn::QuantParams chooseWord(Value operand, int64_t largest) {
  double magnitude =
      findWideRange(operand).value_or(qnn::RealRange{0, 0}).getMagnitude();
  qnn::QuantParams params = getSymmetricParams(
      magnitude * INT16_MAX / static_cast<double>(largest), 16);
  params.min = -largest;
  params.max = largest;
  return params;
}

qnn::QuantParams chooseWordInput(qnn::ContractionOpInterface layer) {
  return chooseWord(layer.getInput(), findLargestInput(layer));
}

/// Each filter gets the finest scale on which its sums cannot overflow.
static QuantizedWeights roundToWords(qnn::ContractionOpInterface layer,
                                     int64_t largestInput) {
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  qnn::ElementsView<float> reals(qnn::getConstant(layer.getWeights()));
  int64_t count = countFilters(layer), depth = layer.getReductionSize();
  // Rounding adds less than 1 to each magnitude.
  int64_t budget = INT32_MAX / largestInput - depth;
  qnn::QuantParams params = getSymmetricParams(1, 16);
  params.axis = 0;
  params.scales.clear();
  params.zeroPoints.resize(count);
  std::vector<int16_t> stored;
  for (int64_t filter : llvm::seq(count)) {
    auto own = llvm::seq(filter * depth, (filter + 1) * depth);
    double peak = 0, sum = 0;
    for (int64_t i : own) {
      peak = std::max<double>(peak, std::abs(reals[i]));
      sum += std::abs(reals[i]);
    }
    double magnitude =
        std::max(peak, sum * INT16_MAX / static_cast<double>(budget));
    params.scales.push_back(
        static_cast<float>(getSymmetricParams(magnitude, 16).getScale()));
    for (int64_t i : own)
      stored.push_back(static_cast<int16_t>(params.quantize(reals[i], filter)));
  }
  return {params,
          qnn::makeElements(type.clone(IntegerType::get(type.getContext(), 16)),
                            stored),
          {}};
}

void InputFormRewriter::prepare(qnn::ContractionOpInterface layer,
                                ArrayRef<float> inputMeans) {
  if (auto product = dyn_cast<qnn::MatMulOp>(*layer)) {
    int64_t largest = findLargestWord(product);
    return products.push_back({product,
                               {chooseWord(product.getLhs(), largest),
                                chooseWord(product.getRhs(), largest)}});
  }
  InputForm form = getInputForm(layer);
  if (form == InputForm::Words) {
    qnn::QuantParams input = chooseWordInput(layer);
    return layers.push_back(
        {layer, form, roundToWords(layer, input.max), input});
  }
  qnn::QuantParams input = chooseByte(
      layer,
      form == InputForm::PerRow
          ? qnn::RealRange{0, UINT8_MAX}
          : findWideRange(layer.getInput()).value_or(qnn::RealRange{0, 0}));
  // The bias stays float, so it needs no room.
  std::vector<float> noBias(countFilters(layer));
  QuantizedWeights weights =
      quantizeWeights(layer, noBias, input.getScale(), inputMeans);
  correctBias(layer, weights.meanErrors);
  layers.push_back({layer, form, std::move(weights), input});
}

/// The real result of `layer` on other operands, which are quantized.
static Value buildProduct(OpBuilder &b, qnn::ContractionOpInterface layer,
                          Value input, Value weights) {
  auto product = cast<qnn::ContractionOpInterface>(b.clone(*layer));
  product->setOperands({input, weights});
  product->setDiscardableAttrs(b.getDictionaryAttr({}));
  Value sums = product.getResult();
  sums.setType(qnn::getTensorType(sums).clone(
      qnn::getAccumulatorParams(product).toType(b.getContext())));
  return qnn::convertElements(b, layer.getLoc(), sums, b.getF32Type());
}

/// The same, on the stored form of the input before its pad, if it has one. A
/// kernel absorbs a pad only if no rounding comes in between.
static Value buildPaddedProduct(OpBuilder &b, qnn::ContractionOpInterface layer,
                                Value input, Value weights) {
  if (qnn::skipPad(layer.getInput()) != layer.getInput()) {
    Operation *pad = b.clone(*layer.getInput().getDefiningOp());
    pad->setOperand(0, input);
    pad->setDiscardableAttrs(b.getDictionaryAttr({}));
    cast<qnn::RealAttributesOpInterface>(pad).quantizeAttributes(
        qnn::QuantParams::of(input));
    pad->getResult(0).setType(qnn::getTensorType(layer.getInput())
                                  .clone(getElementTypeOrSelf(input)));
    input = pad->getResult(0);
  }
  return buildProduct(b, layer, input, weights);
}

/// The real sum of each filter's rounded weights.
static ElementsAttr sumFilters(const QuantizedWeights &weights) {
  ShapedType type = weights.values.getShapedType();
  qnn::ElementsView<int8_t> stored(weights.values);
  int64_t count = type.getDimSize(0), size = type.getNumElements() / count;
  std::vector<float> sums;
  for (int64_t filter : llvm::seq(count)) {
    int64_t sum = 0;
    for (int64_t i : llvm::seq(size))
      sum += stored[filter * size + i];
    sums.push_back(static_cast<float>(static_cast<double>(sum) *
                                      weights.params.getScale(filter)));
  }
  return qnn::makeElements(
      RankedTensorType::get(count, Float32Type::get(type.getContext())), sums);
}

template <typename Op>
static Value combineTensors(OpBuilder &b, Value lhs, Value rhs) {
  return qnn::create<Op>(b, lhs.getLoc(), lhs, rhs);
}

Value InputFormRewriter::buildPerRow(const Prepared &prepared, Value weights) {
  // A row of equal values still needs a step with a finite reciprocal.
  constexpr float kLeastStep = 0x1p-100F;
  qnn::ContractionOpInterface layer = prepared.layer;
  Value x = layer.getInput();
  Location loc = layer.getLoc();
  OpBuilder b(layer.getContext());
  Rows &own = rows[x];
  if (!own.stored) {
    // Next to the op that writes `x`, these join its kernel.
    b.setInsertionPointAfterValue(x);
    qnn::Shape axes = {qnn::getTensorType(x).getRank() - 1};
    auto number = [&](float value) { return qnn::createScalar(b, loc, value); };
    own.minimum = qnn::create<qnn::ReduceMinOp>(b, loc, x, axes);
    Value maximum = qnn::create<qnn::ReduceMaxOp>(b, loc, x, axes);
    Value step = combineTensors<qnn::SubOp>(b, maximum, own.minimum);
    step = combineTensors<qnn::DivOp>(b, step, number(UINT8_MAX));
    own.step = combineTensors<qnn::MaxOp>(b, step, number(kLeastStep));
    Value factor = combineTensors<qnn::DivOp>(b, number(1), own.step);
    Value shifted = qnn::SubOp::create(b, loc, x.getType(), x, own.minimum);
    own.stored = qnn::convertElements(
        b, loc, qnn::MulOp::create(b, loc, x.getType(), shifted, factor),
        prepared.input.toType(b.getContext()));
  }
  b.setInsertionPoint(layer);
  Type type = layer.getResult().getType();
  Value offsets = combineTensors<qnn::MulOp>(
      b, own.minimum,
      qnn::createConstant(b, loc, sumFilters(prepared.weights)));
  Value scaled = qnn::MulOp::create(
      b, loc, type, buildProduct(b, layer, own.stored, weights), own.step);
  return qnn::AddOp::create(b, loc, type, scaled, offsets);
}

Value InputFormRewriter::buildTwoBytes(const Prepared &prepared,
                                       Value weights) {
  qnn::ContractionOpInterface layer = prepared.layer;
  Value x = qnn::skipPad(layer.getInput());
  Location loc = layer.getLoc();
  OpBuilder b(layer.getContext());
  std::array<Value, 2> &own = bytes[x];
  if (!own[0]) {
    b.setInsertionPointAfterValue(x);
    own[0] =
        qnn::convertElements(b, loc, x, prepared.input.toType(b.getContext()));
    Value rest = qnn::SubOp::create(
        b, loc, x.getType(), x,
        qnn::convertElements(b, loc, own[0], b.getF32Type()));
    auto half = static_cast<float>(prepared.input.getScale() / 2);
    own[1] = qnn::convertElements(
        b, loc, rest, chooseByte(layer, {-half, half}).toType(b.getContext()));
  }
  b.setInsertionPoint(layer);
  Value high = buildPaddedProduct(b, layer, own[0], weights);
  return qnn::AddOp::create(b, loc, high.getType(), high,
                            buildPaddedProduct(b, layer, own[1], weights));
}

Value InputFormRewriter::buildWords(const Prepared &prepared, Value weights) {
  qnn::ContractionOpInterface layer = prepared.layer;
  Value x = qnn::skipPad(layer.getInput());
  OpBuilder b(layer.getContext());
  Type element = prepared.input.toType(b.getContext());
  Value &own = words[{x, element}];
  if (!own) {
    b.setInsertionPointAfterValue(x);
    own = qnn::convertElements(b, layer.getLoc(), x, element);
  }
  b.setInsertionPoint(layer);
  return buildPaddedProduct(b, layer, own, weights);
}

void InputFormRewriter::rewrite() {
  for (auto &[product, forms] : products) {
    OpBuilder b(product);
    product->removeDiscardableAttr(qnn::kFloatReasonAttr);
    for (auto [operand, params] : llvm::zip(product->getOpOperands(), forms)) {
      Value stored = qnn::convertElements(b, product.getLoc(), operand.get(),
                                          params.toType(b.getContext()));
      operand.set(
          qnn::convertElements(b, product.getLoc(), stored, b.getF32Type()));
    }
  }
  for (Prepared &prepared : layers) {
    qnn::ContractionOpInterface layer = prepared.layer;
    OpBuilder b(layer);
    if (layer.getBias())
      qnn::detachBias(b, cast<qnn::BiasOpInterface>(*layer));
    // The bias is a part of the layer, and no float op to report.
    if (qnn::AddOp add = qnn::findBiasAdd(layer))
      add->removeDiscardableAttr(qnn::kFloatReasonAttr);
    b.setInsertionPoint(layer);
    Value weights = qnn::ConstantOp::create(
        b, layer.getLoc(),
        qnn::getTensorType(layer.getWeights())
            .clone(prepared.weights.params.toType(b.getContext())),
        prepared.weights.values);
    Value result =
        prepared.form == InputForm::PerRow  ? buildPerRow(prepared, weights)
        : prepared.form == InputForm::Words ? buildWords(prepared, weights)
                                            : buildTwoBytes(prepared, weights);
    qnn::moveIdentity(layer.getResult(), result);
    layer.getResult().replaceAllUsesWith(result);
  }
}

} // namespace qopt
