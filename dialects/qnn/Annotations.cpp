#include "dialects/qnn/Annotations.h"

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

Attribute getAnnotation(Value value, StringRef key) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return value.getDefiningOp()->getDiscardableAttr(key);
  FunctionOpInterface function = getOwningFunction(argument);
  return function ? function.getArgAttr(argument.getArgNumber(), key) : nullptr;
}

void setAnnotation(Value value, StringRef key, Attribute attribute) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    value.getDefiningOp()->setDiscardableAttr(key, attribute);
  else if (FunctionOpInterface function = getOwningFunction(argument))
    function.setArgAttr(argument.getArgNumber(), key, attribute);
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
  if (auto argument = dyn_cast<BlockArgument>(value))
    getOwningFunction(argument).removeArgAttr(argument.getArgNumber(),
                                              kChannelsAttr);
  else
    value.getDefiningOp()->removeDiscardableAttr(kChannelsAttr);
}

void moveIdentity(Value from, Value to) {
  for (StringRef key :
       {kNameAttr, kRangeAttr, kChosenRangeAttr, kChannelsAttr, kRecipeAttr}) {
    if (Attribute attribute = from.getDefiningOp()->removeDiscardableAttr(key))
      to.getDefiningOp()->setDiscardableAttr(key, attribute);
    else
      to.getDefiningOp()->removeDiscardableAttr(key);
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
  if (key == kRoundedAttr)
    return expect(isRoundingOf(op, value),
                  "a layer's [i8 weights, array<f32: scales>]");
  if (key == kDimsAttr) {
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
