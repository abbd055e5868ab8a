#include "dialects/qnn/Recipe.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cfloat>

using namespace mlir;

namespace qopt::qnn {
namespace {
using Kind = RecipeKey::Kind;
using KeyScope = RecipeKey::Scope;

std::optional<int> getCount(Attribute value, int min, int max) {
  auto integer = dyn_cast<IntegerAttr>(value);
  if (!integer || !integer.getType().isSignlessInteger(64) ||
      integer.getInt() < min || integer.getInt() > max)
    return std::nullopt;
  return integer.getInt();
}

/// NaN for anything but a number.
double getNumber(Attribute value) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return real.getValueAsDouble();
  auto integer = dyn_cast<IntegerAttr>(value);
  return integer && integer.getType().isSignlessInteger(64)
             ? static_cast<double>(integer.getInt())
             : NAN;
}

template <typename Field>
RecipeKey flagKey(KeyScope scope, StringRef name, Field field) {
  return {name, scope, "true or false",
          [=](Recipe &recipe, Attribute value) {
            auto flag = dyn_cast<BoolAttr>(value);
            recipe.*field = flag && flag.getValue();
            return flag != nullptr;
          },
          Kind::Flag};
}

template <typename Field>
RecipeKey countKey(KeyScope scope, StringRef name, Field field, int min,
                   int max) {
  return {name,
          scope,
          llvm::formatv("an integer from {0} to {1}", min, max),
          [=](Recipe &recipe, Attribute value) {
            std::optional<int> count = getCount(value, min, max);
            recipe.*field = count.value_or(min);
            return count.has_value();
          },
          Kind::Count,
          min,
          max};
}

template <typename Field>
RecipeKey numberKey(KeyScope scope, StringRef name, Field field, int above,
                    double max) {
  std::string expected = "a number above " + std::to_string(above);
  if (max < FLT_MAX)
    expected += llvm::formatv(", up to {0:F0}", max);
  return {name, scope, expected, [=](Recipe &recipe, Attribute value) {
            recipe.*field = getNumber(value);
            return getNumber(value) > above && getNumber(value) <= max;
          }};
}

/// `choices` are in the order of `Enum`.
template <typename Enum, typename Field>
RecipeKey choiceKey(KeyScope scope, StringRef name, Field field,
                    const std::vector<RecipeKey::Choice> &choices) {
  auto names = llvm::map_to_vector(
      choices, [](const RecipeKey::Choice &choice) { return choice.name; });
  RecipeKey key{name, scope, '"' + llvm::join(names, "\" or \"") + '"',
                [=](Recipe &recipe, Attribute value) {
                  auto text = dyn_cast<StringAttr>(value);
                  const auto *found =
                      llvm::find(names, text ? text.strref() : "");
                  recipe.*field = static_cast<Enum>(found - names.begin());
                  return found != names.end();
                },
                Kind::Choice};
  key.choices = choices;
  return key;
}

bool setProductBits(Recipe &recipe, Attribute value) {
  recipe.productBits = getCount(value, 32, 64).value_or(0);
  return recipe.productBits == 32 || recipe.productBits == 64;
}

bool setSliceStep(Recipe &recipe, Attribute value) {
  auto text = dyn_cast<StringAttr>(value);
  recipe.sliceStep =
      text && text == "auto" ? Recipe::kAutoStep : getCount(value, 0, INT_MAX);
  return recipe.sliceStep.has_value();
}

bool setBlockSize(Recipe &recipe, Attribute value) {
  recipe.blockSize = getCount(value, 0, INT_MAX);
  return llvm::is_contained({0, 32, 64, 128}, recipe.blockSize.value_or(-1));
}

bool setObserver(Recipe &recipe, Attribute value) {
  auto text = dyn_cast<StringAttr>(value);
  recipe.observer = text ? text.strref() : "";
  return text != nullptr;
}

bool setThreshold(Recipe &recipe, Attribute value) {
  recipe.threshold.reset();
  recipe.range.reset();
  auto ends = dyn_cast<ArrayAttr>(value);
  if (!ends) {
    recipe.threshold = getNumber(value);
    return recipe.threshold > 0 && recipe.threshold <= FLT_MAX;
  }
  if (ends.size() != 2)
    return false;
  double min = getNumber(ends[0]), max = getNumber(ends[1]);
  if (!(-FLT_MAX <= min && min < max && max <= FLT_MAX))
    return false;
  recipe.range = {static_cast<float>(min), static_cast<float>(max)};
  return true;
}

void applyKeys(Recipe &recipe, Attribute keys) {
  if (keys)
    for (NamedAttribute key : cast<DictionaryAttr>(keys))
      findRecipeKey(key.getName())->set(recipe, key.getValue());
}

DictionaryAttr mergeKeys(MLIRContext *context, Attribute old,
                         ArrayRef<NamedAttribute> keys) {
  NamedAttrList list(cast_if_present<DictionaryAttr>(old));
  for (NamedAttribute key : keys)
    list.set(key.getName(), key.getValue());
  return list.getDictionary(context);
}
} // namespace

RecipeKey RecipeKey::withOption(StringRef optionHelp,
                                StringRef optionValue) const {
  RecipeKey key = *this;
  key.option = name.str();
  llvm::replace(key.option, '_', '-');
  key.help = optionHelp;
  key.valueName = optionValue;
  return key;
}

ArrayRef<RecipeKey> getRecipeKeys() {
  static const RecipeKey keys[] = {
      choiceKey<Effort>(
          KeyScope::Model, "effort", &Recipe::effort,
          {{"fast", "What is cheap and safe (default)"},
           {"thorough", "Ranges and rounding by measured error, in minutes"}})
          .withOption("How hard to work for accuracy"),
      choiceKey<Mode>(KeyScope::Model, "mode", &Recipe::mode,
                      {{"smart", "Layers, and the ops between them (default)"},
                       {"full", "Every op that has an int8 form"}})
          .withOption("Which ops run in int8"),
      choiceKey<Scheme>(
          KeyScope::Model, "scheme", &Recipe::scheme,
          {{"affine", "uint8 activations with a zero point (default)"},
           {"symmetric", "int8 activations with none, as TensorRT needs"},
           {"mxnet", "No zero point; uint8 for a range that is not negative"}})
          .withOption("How ranges become scales"),
      flagKey(KeyScope::Model, "full_range_weights", &Recipe::fullRangeWeights)
          .withOption("Finer weights, at half the speed on x86 processors "
                      "without VNNI"),
      countKey(KeyScope::Model, "hold_out", &Recipe::holdOut, 2, 100),
      flagKey(KeyScope::Model, "integer_only", &Recipe::integerOnly)
          .withOption(
              "Use no floating point, and give the same bits on every machine"),
      {"product_bits", KeyScope::Model, "32 or 64", setProductBits},
      // More would leave a multiplier that is off by over 0.1%.
      countKey(KeyScope::Model, "shift_bits", &Recipe::shiftBits, 0, 10),
      choiceKey<Ties>(KeyScope::Model, "ties", &Recipe::ties,
                      {{"upward"}, {"away"}}),
      // More would leave room to sum only short rows.
      numberKey(KeyScope::Model, "softmax_lambda", &Recipe::softmaxLambda, 0,
                14),
      countKey(KeyScope::Model, "input_bits", &Recipe::inputBits, 2, 16),
      countKey(KeyScope::Model, "output_bits", &Recipe::outputBits, 2, 32),
      flagKey(KeyScope::Model, "raw_inputs", &Recipe::rawInputs),
      flagKey(KeyScope::Model, "raw_outputs", &Recipe::rawOutputs),

      countKey(KeyScope::Layer, "weight_bits", &Recipe::weightBits, 2, 8)
          .withOption("Bits of each weight (default: 8)", "bits"),
      RecipeKey{"block_size", KeyScope::Layer, "0, 32, 64 or 128", setBlockSize,
                Kind::Count}
          .withOption("Give each run of this many weights its own scale "
                      "(default: 32 in a language model or with 4 bits; 0 for "
                      "none)",
                      "weights"),
      flagKey(KeyScope::Layer, "awq", &Recipe::awq),
      choiceKey<Granularity>(KeyScope::Layer, "granularity",
                             &Recipe::granularity,
                             {{"tensor"}, {"channel"}, {"group"}}),
      RecipeKey{"slice_step", KeyScope::Layer,
                R"(a number of channels, or "auto")", setSliceStep, Kind::Count}
          .withOption("Give each run of this many input channels its own scale",
                      "channels"),
      countKey(KeyScope::Layer, "table_bits", &Recipe::tableBits, 2, 16),
      flagKey(KeyScope::Layer, "restore", &Recipe::restore),
      flagKey(KeyScope::Layer, "fallback", &Recipe::fallback),
      flagKey(KeyScope::Layer, "int8_weights", &Recipe::int8Weights),
      choiceKey<InputForm>(
          KeyScope::Layer, "input_form", &Recipe::inputForm,
          {{"static"}, {"per-row"}, {"16-bit"}, {"16-bit-both"}}),
      flagKey(KeyScope::Layer, "correct_bias", &Recipe::correctBias),
      flagKey(KeyScope::Layer, "gptq", &Recipe::gptq),

      countKey(KeyScope::Tensor, "activation_bits", &Recipe::activationBits, 2,
               16)
          .withOption("Bits of each layer's input (default: 8)", "bits"),
      flagKey(KeyScope::Tensor, "symmetric", &Recipe::symmetric),
      choiceKey<Signedness>(KeyScope::Tensor, "signedness", &Recipe::signedness,
                            {{"int8"}, {"uint8"}, {"auto"}}),
      choiceKey<CalibrationMethod>(
          KeyScope::Tensor, "method", &Recipe::method,
          {{"minmax", "All that was seen (default, unless thorough)"},
           {"moving-average", "The moving average of each batch's extremes"},
           {"mean-sigma", "The mean and a number of standard deviations"},
           {"percentile", "All but the rarest values"},
           {"entropy", "What loses the least information"},
           {"mse", "What gives the least squared error"}})
          .withOption("Which part of each tensor's range to keep"),
      RecipeKey{"observer", KeyScope::Tensor, "a name", setObserver}.withOption(
          "Let a plugin's observer choose the ranges", "name"),
      flagKey(KeyScope::Tensor, "equalize", &Recipe::equalize),
      flagKey(KeyScope::Tensor, "trust_channels", &Recipe::trustChannels),
      flagKey(KeyScope::Tensor, "headroom", &Recipe::headroom),
      numberKey(KeyScope::Tensor, "sigmas", &Recipe::sigmas, 0, FLT_MAX),
      numberKey(KeyScope::Tensor, "percentile", &Recipe::percentile, 50, 100),
      {"threshold", KeyScope::Tensor, "a number above 0, or [min, max]",
       setThreshold},
  };
  return keys;
}

const RecipeKey *findRecipeKey(StringRef name) {
  const RecipeKey *found = llvm::find_if(
      getRecipeKeys(), [&](const RecipeKey &key) { return key.name == name; });
  return found == getRecipeKeys().end() ? nullptr : found;
}

Recipe Recipe::ofModel(Operation *op) {
  if (!isa<FunctionOpInterface>(op))
    op = op->getParentOfType<FunctionOpInterface>();
  Recipe recipe;
  applyKeys(recipe, op ? op->getDiscardableAttr(kRecipeAttr) : nullptr);
  return recipe;
}

Recipe Recipe::of(Value value) {
  Recipe recipe = ofModel(value.getParentBlock()->getParentOp());
  applyKeys(recipe, getAnnotation(value, kRecipeAttr));
  return recipe;
}

RealRange Recipe::getRange(RealRange calibrated) const {
  if (!threshold)
    return range.value_or(calibrated);
  auto end = static_cast<float>(*threshold);
  return {calibrated.min < 0 ? -end : 0, end};
}

NamedAttrList parseRecipeOptions(MLIRContext *context,
                                 const RecipeOptions &options) {
  Builder b(context);
  NamedAttrList keys;
  for (const auto &[name, text] : options) {
    if (text.empty())
      continue;
    const RecipeKey *key = findRecipeKey(name);
    Kind kind = key ? key->kind : Kind::Text;
    if (int64_t count = 0;
        kind == Kind::Count && llvm::to_integer(text, count, 10))
      keys.set(name, b.getI64IntegerAttr(count));
    else if (kind == Kind::Flag && text == "true")
      keys.set(name, b.getBoolAttr(true));
    else
      keys.set(name, b.getStringAttr(text));
  }
  return keys;
}

LogicalResult addModelKeys(ModuleOp module, const NamedAttrList &keys) {
  for (Operation *function : module.getOps<FunctionOpInterface>()) {
    if (failed(verifyRecipe(function, keys.getDictionary(module.getContext()))))
      return failure();
    addRecipeKeys(function, keys);
  }
  return success();
}

LogicalResult addSchemeKeys(ModuleOp module, StringRef scheme,
                            bool fullRangeWeights) {
  RecipeOptions options = {{"scheme", scheme.str()}};
  if (fullRangeWeights)
    options["full_range_weights"] = "true";
  return addModelKeys(module, parseRecipeOptions(module.getContext(), options));
}

bool hasOwnKey(Value value, StringRef name) {
  auto keys =
      cast_if_present<DictionaryAttr>(getAnnotation(value, kRecipeAttr));
  return keys && keys.contains(name);
}

void addRecipeKeys(Value value, ArrayRef<NamedAttribute> keys) {
  if (!keys.empty())
    setAnnotation(
        value, kRecipeAttr,
        mergeKeys(value.getContext(), getAnnotation(value, kRecipeAttr), keys));
}

void addRecipeKeys(Operation *op, ArrayRef<NamedAttribute> keys) {
  if (!keys.empty())
    op->setDiscardableAttr(
        kRecipeAttr,
        mergeKeys(op->getContext(), op->getDiscardableAttr(kRecipeAttr), keys));
}

void copyTensorKeys(Value from, Value to) {
  NamedAttrList keys(
      cast_if_present<DictionaryAttr>(getAnnotation(from, kRecipeAttr)));
  addRecipeKeys(to, llvm::filter_to_vector(keys, [](NamedAttribute key) {
                  return findRecipeKey(key.getName())->scope ==
                         KeyScope::Tensor;
                }));
}

bool isRestored(Operation *op) {
  return llvm::any_of(op->getResults(),
                      [](Value result) { return Recipe::of(result).restore; });
}

bool isWeightOnly(Operation *layer) {
  return layer->hasAttr(kFloatReasonAttr) &&
         Recipe::of(layer->getResult(0)).int8Weights.value_or(false);
}

LogicalResult verifyRecipe(Operation *op, Attribute recipe) {
  auto keys = dyn_cast<DictionaryAttr>(recipe);
  if (!keys)
    return op->emitError() << "'" << kRecipeAttr << "' must be a dictionary";
  Recipe scratch;
  for (NamedAttribute entry : keys) {
    StringRef name = entry.getName();
    const RecipeKey *key = findRecipeKey(name);
    if (!key)
      return op->emitError() << "a recipe has no key '" << name << "'";
    if (key->scope == KeyScope::Model && !isa<FunctionOpInterface>(op))
      return op->emitError() << "'" << name << "' is for a whole function";
    if (!key->set(scratch, entry.getValue()))
      return op->emitError() << "'" << name << "' must be " << key->expected;
  }
  return success();
}

} // namespace qopt::qnn
