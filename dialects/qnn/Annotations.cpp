#include "dialects/qnn/Annotations.h"

#include "dialects/qnn/FormatVersion.h"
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

void setChannelLevels(Value value, const ChannelLevels &levels) {
  Builder b(value.getContext());
  setAnnotation(value, kChannelsAttr,
                b.getArrayAttr({b.getDenseF32ArrayAttr(levels.peaks),
                                b.getDenseF32ArrayAttr(levels.rms)}));
}

std::optional<ChannelLevels> getChannelLevels(Value value) {
  auto rows =
      dyn_cast_if_present<ArrayAttr>(getAnnotation(value, kChannelsAttr));
  if (!rows)
    return std::nullopt;
  return ChannelLevels{cast<DenseF32ArrayAttr>(rows[0]).asArrayRef(),
                       cast<DenseF32ArrayAttr>(rows[1]).asArrayRef()};
}

std::optional<ChannelLevels> takeChannelLevels(Value value) {
  std::optional<ChannelLevels> levels = getChannelLevels(value);
  if (!levels)
    return std::nullopt;
  if (auto argument = dyn_cast<BlockArgument>(value))
    getOwningFunction(argument).removeArgAttr(argument.getArgNumber(),
                                              kChannelsAttr);
  else
    value.getDefiningOp()->removeDiscardableAttr(kChannelsAttr);
  return levels;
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
    return expect(rows && rows.size() == 2 &&
                      llvm::all_of(rows, llvm::IsaPred<DenseF32ArrayAttr>),
                  "[array<f32: peaks>, array<f32: rms>]");
  }
  if (key == kDimsAttr) {
    auto names = dyn_cast<ArrayAttr>(value);
    return expect(names && llvm::all_of(names, llvm::IsaPred<StringAttr>),
                  "a list of strings");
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
