#include "passes/quantize/ChannelFlow.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Recipe.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;

namespace qopt {

using qnn::getTensorType;
using MaybeMap = std::optional<ChannelMap>;

/// A channel may be quiet only because no sample had what it looks for. So each
/// may get as far from its mean, for its potential, as the most excited one was
/// seen to, and half as far again. That is too high a guess for most channels,
/// and their own peak too low a one. So a trusted channel gets the geometric
/// mean of the two, unless it all but slept.
static std::vector<qnn::RealRange>
estimateReaches(const qnn::ChannelLevels &levels, ArrayRef<float> potentials,
                bool isTrusted) {
  constexpr float kStray = 1.5, kLeastAwake = 1.0F / 16;
  auto findStrays = [&](ArrayRef<float> ends) {
    std::vector<float> strays;
    float excitation = 0, largest = 0;
    for (auto [end, mean, potential] :
         llvm::zip(ends, levels.means, potentials)) {
      largest = std::max(largest, strays.emplace_back(std::abs(end - mean)));
      if (potential > 0)
        excitation = std::max(excitation, strays.back() / potential);
    }
    for (auto [stray, potential] : llvm::zip(strays, potentials)) {
      float most =
          potential > 0 ? std::min(excitation * potential, largest) : largest;
      stray = isTrusted && stray >= kLeastAwake * most
                  ? std::sqrt(stray) * std::sqrt(most)
                  : kStray * most;
    }
    return strays;
  };
  std::vector<qnn::RealRange> reaches;
  for (auto [mean, below, above] : llvm::zip(
           levels.means, findStrays(levels.mins), findStrays(levels.maxs)))
    reaches.push_back({mean - below, mean + above});
  return reaches;
}

/// Padding reads as 0, so even a constant channel varies.
static float getSpan(qnn::RealRange reach) {
  return std::max(reach.max, 0.0F) - std::min(reach.min, 0.0F);
}

/// For each filter, the norm of its weights times their inputs' potentials.
static std::vector<float>
findFilterPotentials(qnn::ContractionOpInterface layer,
                     std::vector<float> inputs) {
  RankedTensorType type = getTensorType(layer.getWeights());
  qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
  int64_t filters = type.getDimSize(0), width = type.getShape().back();
  int64_t size = type.getNumElements() / filters;
  inputs.resize(width * layer.getNumGroups());
  float largest = *llvm::max_element(inputs);
  llvm::replace(inputs, 0.0F, largest > 0 ? largest : 1.0F);
  std::vector<float> potentials;
  for (int64_t filter : llvm::seq(filters)) {
    const float *own =
        &inputs[filter / (filters / layer.getNumGroups()) * width];
    double power = 0;
    for (int64_t tap = filter * size; tap < (filter + 1) * size; tap += width)
      for (int64_t i = 0; i < width; ++i)
        power += std::pow(double{weights[tap + i]} * own[i], 2);
    potentials.push_back(
        std::max(static_cast<float>(std::sqrt(power)), FLT_MIN));
  }
  return potentials;
}

ChannelFlow::ChannelFlow(Block &body, const QuantizationPlan &plan)
    : trustsChannels(qnn::Recipe::ofModel(body.getParentOp())
                         .trustChannels.value_or(false)),
      channels(1), plan(plan), classes(1) {
  for (Operation &op : body)
    visit(&op);
  for (const auto &[value, map] : maps) {
    qnn::Recipe recipe = qnn::Recipe::of(value);
    bool isFixed = !recipe.equalize || recipe.threshold || recipe.range;
    bool hasRange = qnn::getCalibratedRange(value).has_value();
    for (int id : map.ids)
      if (isFixed || (hasRange && !channels[id].reach.isFinite()))
        classes.join(id, kPinned);
  }
  classes.compress();
}

const ChannelMap *ChannelFlow::find(Value value) const {
  const auto *found = maps.find(value);
  return found == maps.end() ? nullptr : &found->second;
}

void ChannelFlow::pin(Value value) {
  if (const ChannelMap *map = find(value))
    for (int id : map->ids)
      classes.join(id, kPinned);
}

std::vector<float> ChannelFlow::getPotentials(const ChannelMap &map) const {
  std::vector<float> potentials;
  for (int id : map.ids)
    potentials.push_back(channels[id].potential);
  return potentials;
}

ChannelMap ChannelFlow::derive(ChannelMap map, Value result,
                               ArrayRef<float> potentials) {
  std::vector<float> own =
      potentials.empty() ? getPotentials(map) : potentials.vec();
  std::optional<qnn::ChannelLevels> levels = qnn::getChannelLevels(result);
  std::vector<qnn::RealRange> reaches;
  if (levels && map.variesOnlyLast() && levels->isComplete(map.ids.size()))
    reaches = estimateReaches(
        *levels, own, qnn::Recipe::of(result).trustChannels.value_or(false));
  classes.grow(channels.size() + map.ids.size());
  for (auto [i, id] : llvm::enumerate(map.ids)) {
    if (id >= 0)
      classes.join(id, channels.size());
    id = static_cast<int>(channels.size());
    Channel &channel = channels.emplace_back();
    channel.potential = own[i];
    if (reaches.empty() || !reaches[i].isFinite())
      continue;
    channel.reach = reaches[i];
    channel.potential = getSpan(reaches[i]);
    channel.rms = levels->rms[i];
  }
  return map;
}

void ChannelFlow::start(Value value, ArrayRef<float> potentials) {
  maps[value] =
      derive(ChannelMap::alongLast(getTensorType(value).getRank(),
                                   std::vector<int>(potentials.size(), -1)),
             value, potentials);
}

/// Such ops are activations, which rise no faster than their operands.
void ChannelFlow::startAtFloatOp(Operation *op) {
  Value result = op->getResult(0);
  std::vector<float> potentials(getTensorType(result).getShape().back());
  for (Value operand : op->getOperands())
    if (const ChannelMap *map = find(operand);
        map && map->variesOnlyLast() && map->ids.size() == potentials.size())
      for (auto [potential, id] : llvm::zip(potentials, map->ids))
        potential = std::max(potential, channels[id].potential);
  start(result, potentials);
  multiplied.push_back(result);
}

void ChannelFlow::visit(Operation *op) {
  if (isa<qnn::ShapeOfOp>(op))
    return;
  if (auto layer = dyn_cast<qnn::ContractionOpInterface>(op))
    return visitLayer(layer);
  bool isFloat =
      op->getNumResults() == 1 && qnn::isFloatTensor(op->getResult(0));
  if (isFloat &&
      llvm::any_of(op->getOperands(), [&](Value value) { return find(value); }))
    if (MaybeMap map = follow(op); map && !map->ids.empty()) {
      maps[op->getResult(0)] = std::move(*map);
      return;
    }
  for (Value operand : op->getOperands())
    pin(operand);
  if (isFloat && startsWithMultiply(op))
    startAtFloatOp(op);
}

/// Dense layers are for qopt-smooth-channels.
bool ChannelFlow::startsWithMultiply(Operation *op) const {
  Value result = op->getResult(0);
  return isa<qnn::ElementwiseOpInterface>(op) &&
         qnn::getQuantizationRule(op) == qnn::QuantizationRule::StaysFloat &&
         !qnn::Recipe::ofModel(op).integerOnly &&
         plan.getDemand(result).wantsInt8 && qnn::getCalibratedRange(result) &&
         getTensorType(result).getRank() > 0 &&
         getTensorType(result).getShape().back() > 0 &&
         llvm::none_of(result.getUsers(), llvm::IsaPred<qnn::DenseOp>);
}

void ChannelFlow::visitLayer(qnn::ContractionOpInterface layer) {
  RankedTensorType weights = getTensorType(layer.getWeights());
  qnn::ContractionAxes axes = layer.getAxes();
  bool isPlain =
      qnn::isFloatTensor(layer.getResult()) && qnn::hasFilters(layer) &&
      weights.getNumElements() > 0 && axes.weightsOutput == 0 &&
      axes.weightsInput == weights.getRank() - 1 &&
      axes.result == getTensorType(layer.getResult()).getRank() - 1 &&
      llvm::all_of(layer->getOperands().drop_front(), isFiniteConstant);
  const ChannelMap *input = find(layer.getInput());
  std::vector<float> potentials;
  if (isPlain && input && input->variesOnlyLast() &&
      input->shape.back() == weights.getShape().back() * layer.getNumGroups()) {
    readers.push_back(layer);
    potentials = getPotentials(*input);
  } else {
    llvm::for_each(layer->getOperands(), [&](Value operand) { pin(operand); });
  }
  if (!isPlain)
    return;
  start(layer.getResult(), findFilterPotentials(layer, potentials));
  writers.push_back(layer);
  if (layer.getBias())
    addends.push_back(&layer->getOpOperand(2));
}

MaybeMap ChannelFlow::follow(Operation *op) {
  if (isa<qnn::AddOp, qnn::SubOp>(op))
    return followSum(op);
  if (auto product = dyn_cast<qnn::MulOp>(op))
    return followProduct(product);
  if (auto concat = dyn_cast<qnn::ConcatOp>(op))
    return followConcat(concat);
  const ChannelMap *input = find(op->getOperand(0));
  if (!input || llvm::any_of(op->getOperands().drop_front(),
                             [&](Value other) { return find(other); }))
    return std::nullopt;
  ArrayRef<int64_t> from = getTensorType(op->getOperand(0)).getShape(),
                    to = getTensorType(op->getResult(0)).getShape();
  return llvm::TypeSwitch<Operation *, MaybeMap>(op)
      .Case([&](qnn::ReluOp) { return followClip(op, 0, INFINITY); })
      .Case([&](qnn::ClipOp clip) {
        return followClip(op,
                          static_cast<float>(clip.getMin().convertToDouble()),
                          static_cast<float>(clip.getMax().convertToDouble()));
      })
      .Case<qnn::LeakyReluOp, qnn::PReluOp>([&](auto) {
        return from == to ? followAlong(op, {}, /*computes=*/true) : MaybeMap();
      })
      .Case([&](qnn::WindowOpInterface pool) {
        qnn::Window window = pool.getGeometry();
        qnn::Shape axes;
        for (int64_t i : llvm::seq(window.getRank()))
          axes.push_back(window.getSpatialAxis(i));
        return followAlong(op, axes, /*computes=*/false);
      })
      .Case([&](qnn::ReduceMeanOp mean) {
        return followAlong(op, mean.getAxes(), /*computes=*/false);
      })
      .Case([&](qnn::ResizeOp resize) {
        // Axes that it lists but leaves alone are common.
        auto axes = llvm::filter_to_vector(resize.getAxes(), [&](int64_t axis) {
          return from[axis] != to[axis] || from[axis] < 0;
        });
        return resize.getRegion() ? MaybeMap()
                                  : followAlong(op, axes, /*computes=*/false);
      })
      .Case([&](qnn::PadOp pad) {
        auto axes = llvm::filter_to_vector(
            llvm::seq<int64_t>(from.size()), [&](int64_t axis) {
              return pad.getLow()[axis] != 0 || pad.getHigh()[axis] != 0;
            });
        return pad.getFill().isFiniteNonZero()
                   ? MaybeMap()
                   : followAlong(op, axes, /*computes=*/false);
      })
      .Case([&](qnn::TransposeOp transpose) {
        return input->transpose(transpose.getPermutation());
      })
      .Case([&](qnn::SliceOp slice) { return input->slice(slice.getSpans()); })
      .Case([&](qnn::GatherOp gather) { return input->gather(gather); })
      .Case<qnn::ReshapeOp, qnn::DynamicReshapeOp>(
          [&](auto) { return input->reshape(from, to); })
      .Default([](Operation *) { return std::nullopt; });
}

/// For an op that commutes with a positive factor, if that is the same along
/// `mixedAxes`.
MaybeMap ChannelFlow::followAlong(Operation *op, ArrayRef<int64_t> mixedAxes,
                                  bool computes) {
  ChannelMap input = *find(op->getOperand(0));
  if (llvm::any_of(mixedAxes, [&](int64_t axis) { return input.varies(axis); }))
    return std::nullopt;
  if (!computes && !qnn::getChannelLevels(op->getResult(0)))
    return input;
  ChannelMap result = derive(input, op->getResult(0));
  if (computes)
    return result;
  // It selects or averages, so it keeps within its input's reach.
  for (auto [from, to] : llvm::zip(input.ids, result.ids)) {
    qnn::RealRange outer = channels[from].reach, &own = channels[to].reach;
    own = qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale
              ? outer
              : qnn::RealRange{std::max(own.min, outer.min),
                               std::min(own.max, outer.max)};
    if (own.isFinite())
      channels[to].potential = getSpan(own);
  }
  return result;
}

/// The reach comes from before the clip, where a channel that seldom fires
/// still shows how widely it varies.
MaybeMap ChannelFlow::followClip(Operation *op, float min, float max) {
  if (min > 0 || max < 0)
    return std::nullopt;
  ChannelMap input = *find(op->getOperand(0));
  ChannelMap result = derive(input, op->getResult(0));
  for (auto [from, to] : llvm::zip(input.ids, result.ids)) {
    Channel &channel = channels[to];
    if (channels[from].reach.isFinite())
      channel.reach = channels[from].reach;
    if (!channel.reach.isFinite())
      continue;
    channel.reach = {std::clamp(channel.reach.min, min, max),
                     std::clamp(channel.reach.max, min, max)};
    channel.potential = getSpan(channel.reach);
    if (max > 0 && channel.reach.max > 0)
      channel.cap = max / channel.reach.max;
    if (min < 0 && channel.reach.min < 0)
      channel.cap = std::min(channel.cap, min / channel.reach.min);
  }
  return result;
}

/// The operands' maps, all of one shape but for `joinedAxis`, along which they
/// have the operands' own sizes.
std::optional<std::vector<ChannelMap>>
ChannelFlow::alignOperands(Operation *op, std::optional<int64_t> joinedAxis) {
  qnn::Shape shape(getTensorType(op->getResult(0)).getRank(), 1);
  for (Value operand : op->getOperands())
    if (const ChannelMap *map = find(operand))
      for (auto [size, own] :
           llvm::zip(llvm::reverse(shape), llvm::reverse(map->shape)))
        size = std::max(size, own);
  std::vector<ChannelMap> aligned;
  ChannelMap pinned{{}, {kPinned}};
  for (Value operand : op->getOperands()) {
    if (joinedAxis)
      shape[*joinedAxis] = getTensorType(operand).getDimSize(*joinedAxis);
    MaybeMap map = (find(operand) ? *find(operand) : pinned).broadcast(shape);
    if (!map)
      return std::nullopt;
    aligned.push_back(std::move(*map));
  }
  return aligned;
}

MaybeMap ChannelFlow::followSum(Operation *op) {
  Value result = op->getResult(0);
  for (OpOperand &addend : op->getOpOperands()) {
    Value other = op->getOperand(1 - addend.getOperandNumber());
    const ChannelMap *map = find(other);
    if (map && map->variesOnlyLast() && other.getType() == result.getType() &&
        map->shape.back() == getTensorType(result).getShape().back() &&
        isFiniteConstant(addend.get()) &&
        qnn::isChannelwise(addend.get(), other,
                           getTensorType(other).getRank() - 1)) {
      addends.push_back(&addend);
      return derive(*map, result);
    }
  }
  auto operands = alignOperands(op, std::nullopt);
  if (!operands)
    return std::nullopt;
  std::vector<float> potentials;
  for (auto [lhs, rhs] : llvm::zip((*operands)[0].ids, (*operands)[1].ids)) {
    classes.join(lhs, rhs);
    potentials.push_back(
        std::hypot(channels[lhs].potential, channels[rhs].potential));
  }
  return derive((*operands)[0], result, potentials);
}

/// A tensor's factors pass through a multiply by a constant or by a gate that
/// is broadcast over it, as in squeeze-and-excitation.
MaybeMap ChannelFlow::followProduct(qnn::MulOp op) {
  for (auto [tensor, gate] : {std::pair<Value, Value>(op.getLhs(), op.getRhs()),
                              {op.getRhs(), op.getLhs()}}) {
    if (find(tensor) && tensor.getType() == op.getType() &&
        gate.getType() != op.getType()) {
      pin(gate);
      return derive(*find(tensor), op);
    }
  }
  return std::nullopt;
}

MaybeMap ChannelFlow::followConcat(qnn::ConcatOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  bool joinsChannels = axis == op.getType().getRank() - 1 ||
                       llvm::any_of(op.getInputs(), [&](Value input) {
                         return find(input) && find(input)->varies(axis);
                       });
  auto parts =
      alignOperands(op, joinsChannels ? std::optional(axis) : std::nullopt);
  if (!parts)
    return std::nullopt;
  if (joinsChannels)
    return ChannelMap::concat(*parts, axis);
  for (const ChannelMap &part : *parts)
    for (auto [first, own] : llvm::zip(parts->front().ids, part.ids))
      classes.join(first, own);
  return derive(parts->front(), op);
}

} // namespace qopt
