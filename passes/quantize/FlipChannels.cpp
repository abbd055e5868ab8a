#include "passes/quantize/FlipChannels.h"

#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Rescale.h"

using namespace mlir;

namespace qopt {
namespace {
/// A layer's result on its way to the next layers.
struct LinearPath {
  /// The bias is added to the first, and the others are padded copies.
  SmallVector<Value> values;
  OpOperand *bias = nullptr;
  SmallVector<qnn::ContractionOpInterface> readers;
};

std::optional<LinearPath> findLinearPath(qnn::ContractionOpInterface writer,
                                         const ChannelFlow &flow) {
  LinearPath path;
  Value start = writer.getResult();
  for (OpOperand *addend : flow.addends) {
    Operation *owner = addend->getOwner();
    if (owner == writer || (!path.bias && isa<qnn::AddOp>(owner) &&
                            start.hasOneUse() && *start.user_begin() == owner))
      path.bias = addend;
  }
  path.values = {path.bias ? path.bias->getOwner()->getResult(0) : start};
  for (size_t next = 0; next < path.values.size(); ++next) {
    for (Operation *user : path.values[next].getUsers()) {
      auto layer = dyn_cast<qnn::ContractionOpInterface>(user);
      auto pad = dyn_cast<qnn::PadOp>(user);
      if (layer && llvm::is_contained(flow.readers, layer))
        path.readers.push_back(layer);
      else if (pad && pad.getFill().isZero() && flow.find(pad))
        path.values.push_back(pad);
      else
        return std::nullopt;
    }
  }
  bool isPinned = llvm::any_of(flow.find(start)->ids, [&](int id) {
    return flow.getClass(id) == ChannelFlow::kPinned;
  });
  return isPinned ? std::nullopt : std::optional(path);
}

qnn::RealRange findHull(const qnn::ChannelLevels &levels) {
  return {std::min(*llvm::min_element(levels.mins), 0.0F),
          std::max(*llvm::max_element(levels.maxs), 0.0F)};
}

qnn::ChannelLevels flip(qnn::ChannelLevels levels, ArrayRef<float> signs) {
  for (auto [sign, min, max, mean] :
       llvm::zip(signs, levels.mins, levels.maxs, levels.means))
    if (sign < 0)
      std::tie(min, max, mean) = std::tuple(-max, -min, -mean);
  return levels;
}

qnn::ChannelLevels clampLevels(qnn::ChannelLevels levels,
                               qnn::RealRange range) {
  for (float &end : llvm::concat<float>(levels.mins, levels.maxs))
    end = std::clamp(end, range.min, range.max);
  return levels;
}

/// The new range clips no more than the old one, and keeps its spare room.
qnn::RealRange flipRange(qnn::RealRange range, const qnn::ChannelLevels &levels,
                         ArrayRef<float> signs) {
  qnn::ChannelLevels kept = clampLevels(levels, range);
  qnn::RealRange from = findHull(kept), to = findHull(flip(kept, signs));
  double width = std::max(range.max, 0.0F) - std::min(range.min, 0.0F);
  auto room =
      static_cast<float>(from.getWidth() > 0 ? width / from.getWidth() : 1);
  return {to.min * room, to.max * room};
}

void flipPath(qnn::ContractionOpInterface writer, const LinearPath &path) {
  Value first = path.values.front();
  size_t count = qnn::getTensorType(first).getShape().back();
  std::optional<qnn::ChannelLevels> levels = qnn::getChannelLevels(first);
  std::optional<qnn::RealRange> chosen = qnn::getChosenRange(first);
  auto gains = [](Value value) {
    qnn::Recipe recipe = qnn::Recipe::of(value);
    return recipe.trustChannels.value_or(false) && !recipe.isSymmetric();
  };
  if (!levels || !levels->isComplete(count) || !chosen || !chosen->isFinite() ||
      !llvm::all_of(path.values, gains))
    return;
  qnn::ChannelLevels kept = clampLevels(*levels, *chosen);
  std::vector<float> signs;
  for (auto [min, max] : llvm::zip(kept.mins, kept.maxs))
    signs.push_back(-min > max ? -1 : 1);
  if (llvm::all_equal(signs))
    return;

  scaleWeights(writer, {}, signs);
  if (path.bias)
    scaleConstant(*path.bias, signs);
  for (qnn::ContractionOpInterface reader : path.readers)
    scaleWeights(reader, signs, {});
  for (Value value : path.values) {
    if (qnn::getAnnotation(value, qnn::kChosenRangeAttr))
      qnn::setChosenRange(
          value, flipRange(*qnn::getChosenRange(value), *levels, signs));
    if (std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(value))
      qnn::setCalibratedRange(value, flipRange(*seen, *levels, signs));
  }
  SmallVector<Value> all = path.values;
  if (Value sums = writer.getResult(); sums != first) {
    all.push_back(sums);
    if (std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(sums)) {
      auto peak = static_cast<float>(seen->getMagnitude());
      qnn::setCalibratedRange(sums, {-peak, peak});
    }
  }
  for (Value value : all)
    if (std::optional<qnn::ChannelLevels> own = qnn::getChannelLevels(value))
      qnn::setChannelLevels(value, flip(*own, signs));
}
} // namespace

void flipChannels(const ChannelFlow &flow) {
  for (qnn::ContractionOpInterface writer : flow.writers)
    if (std::optional<LinearPath> path = findLinearPath(writer, flow))
      flipPath(writer, *path);
}

} // namespace qopt
