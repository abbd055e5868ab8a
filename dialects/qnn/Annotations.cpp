#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/OpenSizes.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/FormatVersion.h"
#include "dialects/qnn/Metadata.h"
#include "dialects/qnn/QnnInterfaces.h"
#include "dialects/qnn/Recipe.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace qopt::qnn {

static FunctionOpInterface getOwningFunction(BlockArgument argument) {
  Block *block = argument.getOwner();
  return block->isEntryBlock()
             ? dyn_cast<FunctionOpInterface>(block->getParentOp())
             : nullptr;
}

/// Null if a result after the first has no annotations.
static DictionaryAttr getFurtherAnnotations(OpResult result) {
  auto all = dyn_cast_if_present<ArrayAttr>(
      result.getOwner()->getDiscardableAttr(kFurtherResultsAttr));
  return all ? cast<DictionaryAttr>(all[result.getResultNumber() - 1])
             : nullptr;
}

static void setFurtherAnnotation(OpResult result, StringRef key,
                                 Attribute attribute) {
  Operation *op = result.getOwner();
  SmallVector<Attribute> all;
  bool hasAny = false;
  for (OpResult other : op->getResults().drop_front()) {
    NamedAttrList own(getFurtherAnnotations(other));
    if (other == result && attribute)
      own.set(key, attribute);
    else if (other == result)
      own.erase(key);
    hasAny |= !own.empty();
    all.push_back(own.getDictionary(op->getContext()));
  }
  if (hasAny)
    op->setDiscardableAttr(kFurtherResultsAttr,
                           ArrayAttr::get(op->getContext(), all));
  else
    op->removeDiscardableAttr(kFurtherResultsAttr);
}

Attribute getAnnotation(Value value, StringRef key) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    FunctionOpInterface function = getOwningFunction(argument);
    return function ? function.getArgAttr(argument.getArgNumber(), key)
                    : nullptr;
  }
  auto result = cast<OpResult>(value);
  if (result.getResultNumber() == 0)
    return result.getOwner()->getDiscardableAttr(key);
  DictionaryAttr own = getFurtherAnnotations(result);
  return own ? own.get(key) : nullptr;
}

void setAnnotation(Value value, StringRef key, Attribute attribute) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    FunctionOpInterface function = getOwningFunction(argument);
    if (function && attribute)
      function.setArgAttr(argument.getArgNumber(), key, attribute);
    else if (function)
      function.removeArgAttr(argument.getArgNumber(), key);
    return;
  }
  auto result = cast<OpResult>(value);
  if (result.getResultNumber() > 0)
    setFurtherAnnotation(result, key, attribute);
  else if (attribute)
    result.getOwner()->setDiscardableAttr(key, attribute);
  else
    result.getOwner()->removeDiscardableAttr(key);
}

StringAttr getTensorName(Value value) {
  return dyn_cast_if_present<StringAttr>(getAnnotation(value, kNameAttr));
}

void setTensorName(Value value, const Twine &name) {
  setAnnotation(value, kNameAttr, StringAttr::get(value.getContext(), name));
}

static std::optional<RealRange> getRange(Value value, StringRef key) {
  auto range =
      dyn_cast_if_present<DenseF32ArrayAttr>(getAnnotation(value, key));
  if (!range)
    return std::nullopt;
  return RealRange{range[0], range[1]};
}

static void setRange(Value value, StringRef key, RealRange range) {
  setAnnotation(
      value, key,
      DenseF32ArrayAttr::get(value.getContext(), {range.min, range.max}));
}

std::optional<RealRange> getCalibratedRange(Value value) {
  return getRange(value, kRangeAttr);
}

void setCalibratedRange(Value value, RealRange range) {
  setRange(value, kRangeAttr, range);
}

std::optional<RealRange> getChosenRange(Value value) {
  std::optional<RealRange> chosen = getRange(value, kChosenRangeAttr);
  return chosen ? chosen : getCalibratedRange(value);
}

void setChosenRange(Value value, RealRange range) {
  setRange(value, kChosenRangeAttr, range);
}

void ChannelLevels::scale(ArrayRef<float> factors) {
  for (std::vector<float> *row : {&peaks, &rms, &mins, &maxs, &means})
    for (auto [level, factor] : llvm::zip(*row, factors))
      level *= factor;
}

void setChannelLevels(Value value, const ChannelLevels &levels) {
  Builder b(value.getContext());
  SmallVector<Attribute> rows = {b.getDenseF32ArrayAttr(levels.peaks),
                                 b.getDenseF32ArrayAttr(levels.rms)};
  if (!levels.means.empty())
    rows.append({b.getDenseF32ArrayAttr(levels.mins),
                 b.getDenseF32ArrayAttr(levels.maxs),
                 b.getDenseF32ArrayAttr(levels.means)});
  setAnnotation(value, kChannelsAttr, b.getArrayAttr(rows));
}

std::optional<ChannelLevels> getChannelLevels(Value value) {
  auto rows =
      dyn_cast_if_present<ArrayAttr>(getAnnotation(value, kChannelsAttr));
  if (!rows)
    return std::nullopt;
  auto row = [&](unsigned index) {
    return index < rows.size()
               ? cast<DenseF32ArrayAttr>(rows[index]).asArrayRef()
               : ArrayRef<float>();
  };
  return ChannelLevels{row(0), row(1), row(2), row(3), row(4)};
}

void removeChannelLevels(Value value) {
  setAnnotation(value, kChannelsAttr, nullptr);
}

static constexpr StringLiteral kIdentityAttrs[] = {
    kNameAttr, kRangeAttr, kChosenRangeAttr, kChannelsAttr, kRecipeAttr};

void moveIdentity(Value from, Value to) {
  for (StringRef key : kIdentityAttrs) {
    Attribute attribute = getAnnotation(from, key);
    setAnnotation(from, key, nullptr);
    setAnnotation(to, key, attribute);
  }
}

void forEachValue(Operation *function, function_ref<void(Value)> visit) {
  for (Block &block : function->getRegion(0)) {
    llvm::for_each(block.getArguments(), visit);
    for (Operation &op : block)
      llvm::for_each(op.getResults(), visit);
  }
}

static bool isRoundingOf(Operation *op, Attribute attribute) {
  auto layer = dyn_cast<ContractionOpInterface>(op);
  auto parts = dyn_cast<ArrayAttr>(attribute);
  if (!layer || op->getNumOperands() < 2 || !parts || parts.size() != 2)
    return false;
  auto weights = dyn_cast<RankedTensorType>(layer.getWeights().getType());
  auto stored = dyn_cast<ElementsAttr>(parts[0]);
  return weights && isa<DenseF32ArrayAttr>(parts[1]) &&
         isa<DenseIntElementsAttr, DenseResourceElementsAttr>(parts[0]) &&
         stored.getElementType().isSignlessInteger(8) &&
         stored.getShapedType().getShape() == weights.getShape() &&
         (isa<DenseIntElementsAttr>(stored) ||
          getRawBytes(stored).size() == getByteSize(stored.getShapedType()));
}

static LogicalResult verifyFurtherResults(Operation *op, Attribute attribute) {
  auto all = dyn_cast<ArrayAttr>(attribute);
  if (!all || all.size() + 1 != op->getNumResults() ||
      !llvm::all_of(all, llvm::IsaPred<DictionaryAttr>))
    return op->emitError()
           << "'" << kFurtherResultsAttr
           << "' must have a dictionary for each result after the first";
  for (auto own : all.getAsRange<DictionaryAttr>()) {
    for (NamedAttribute entry : own) {
      if (!llvm::is_contained(kIdentityAttrs, entry.getName().strref()))
        return op->emitError() << "'" << entry.getName().strref()
                               << "' is no attribute of a result";
      if (failed(verifyAnnotation(op, entry)))
        return failure();
    }
  }
  return success();
}

LogicalResult verifyAnnotation(Operation *op, NamedAttribute attribute) {
  StringRef key = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, StringRef expected) -> LogicalResult {
    if (holds)
      return success();
    return op->emitError() << "'" << key << "' must be " << expected;
  };
  if (key == kNameAttr || key == kFloatReasonAttr)
    return expect(isa<StringAttr>(value), "a string");
  if (key == kFormatVersionAttr)
    return expect(isa<ModuleOp>(op) && isa<VersionAttr>(value),
                  "a module's #qnn.version");
  if (key == kFurtherResultsAttr)
    return verifyFurtherResults(op, value);
  if (key == kRecipeAttr)
    return verifyRecipe(op, value);
  if (key == kRangeAttr || key == kChosenRangeAttr) {
    auto range = dyn_cast<DenseF32ArrayAttr>(value);
    return expect(range && range.size() == 2 && range[0] <= range[1],
                  "array<f32: min, max>");
  }
  if (key == kChannelsAttr) {
    auto rows = dyn_cast<ArrayAttr>(value);
    return expect(rows && (rows.size() == 2 || rows.size() == 5) &&
                      llvm::all_of(rows, llvm::IsaPred<DenseF32ArrayAttr>),
                  "[array<f32: peaks>, array<f32: rms>], or those with "
                  "mins, maxs and means");
  }
  if (key == kWeightsInPlaceAttr)
    return expect(isa<UnitAttr>(value), "without a value");
  if (key == kBlocksAttr)
    return expect(isa<DictionaryAttr>(value), "a dictionary");
  if (key == kRoundedAttr)
    return expect(isRoundingOf(op, value),
                  "a layer's [i8 weights, array<f32: scales>]");
  if (llvm::is_contained({kSizesAttr, kAmountsAttr, kInputSizesAttr,
                          kResultSizesAttr, kConditionsAttr},
                         key))
    return expect(readSizes(value).has_value(), "a list of formulas");
  if (key == kDimsAttr || key == kRefusalsAttr) {
    auto names = dyn_cast<ArrayAttr>(value);
    return expect(names && llvm::all_of(names, llvm::IsaPred<StringAttr>),
                  "a list of strings");
  }
  if (key == kAliasesAttr) {
    auto names = dyn_cast<DictionaryAttr>(value);
    return expect(names &&
                      llvm::all_of(names,
                                   [](NamedAttribute entry) {
                                     return isa<StringAttr>(entry.getValue());
                                   }),
                  "a dictionary of strings");
  }
  if (key == kSliceStepAttr) {
    auto step = dyn_cast<IntegerAttr>(value);
    return expect(step && step.getType().isSignlessInteger(64) &&
                      step.getInt() > 0,
                  "a positive i64");
  }
  return op->emitError() << "unknown attribute '" << key << "'";
}

} // namespace qopt::qnn
