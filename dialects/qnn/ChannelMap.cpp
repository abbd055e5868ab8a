#include "dialects/qnn/ChannelMap.h"

#include "dialects/qnn/Elements.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace qopt::qnn {

static constexpr int64_t kMaxMapSize = 1 << 20;

/// A map of `shape`, whose entry at each position is `source`'s at `find` of
/// it.
static ChannelMap remap(const ChannelMap &source, ArrayRef<int64_t> shape,
                        function_ref<Shape(Shape)> find) {
  ChannelMap map{Shape(shape), {}};
  Shape strides = computeStrides(shape);
  for (int64_t i : llvm::seq(ShapedType::getNumElements(shape))) {
    int64_t offset = 0;
    Shape position = find(delinearize(i, strides));
    for (auto [index, size] : llvm::zip_equal(position, source.shape))
      offset = offset * size + (size > 1 ? index : 0);
    map.ids.push_back(source.ids[offset]);
  }
  return map;
}

static bool isMappable(ArrayRef<int64_t> shape) {
  return llvm::all_of(shape, [](int64_t size) { return size > 0; }) &&
         ShapedType::getNumElements(shape) <= kMaxMapSize;
}

/// Shrinks each axis along which nothing changes.
static ChannelMap compress(ChannelMap map) {
  Shape strides = computeStrides(map.shape), shape = map.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    auto repeats = [&](int64_t i) {
      return i / strides[axis] % shape[axis] == 0 ||
             map.ids[i] == map.ids[i - strides[axis]];
    };
    if (llvm::all_of(llvm::seq<int64_t>(map.ids.size()), repeats))
      shape[axis] = 1;
  }
  return remap(map, shape, [](Shape at) { return at; });
}

ChannelMap ChannelMap::alongLast(int64_t rank, std::vector<int> ids) {
  Shape shape(rank, 1);
  shape.back() = static_cast<int64_t>(ids.size());
  return {shape, std::move(ids)};
}

std::optional<ChannelMap>
ChannelMap::broadcast(ArrayRef<int64_t> target) const {
  if (!isMappable(target))
    return std::nullopt;
  return remap(*this, target, [&](const Shape &at) {
    return Shape(ArrayRef(at).take_back(shape.size()));
  });
}

ChannelMap ChannelMap::transpose(ArrayRef<int64_t> permutation) const {
  Shape inverse = invertPermutationVector(permutation);
  return remap(*this, applyPermutation(shape, permutation),
               [&](const Shape &at) { return applyPermutation(at, inverse); });
}

ChannelMap ChannelMap::slice(ArrayRef<Span> spans) const {
  Shape sliced = shape;
  for (auto [size, span] : llvm::zip(sliced, spans))
    size = size > 1 ? span.size : 1;
  return remap(*this, sliced, [&](Shape at) {
    for (auto [index, span] : llvm::zip(at, spans))
      index = span.start + index * span.step;
    return at;
  });
}

std::optional<ChannelMap> ChannelMap::reshape(ArrayRef<int64_t> from,
                                              ArrayRef<int64_t> to) const {
  auto isOne = [](int64_t size) { return size == 1; };
  ArrayRef<int64_t> kept = ArrayRef(shape).drop_while(isOne);
  // In row-major order, each number lasts `run` elements, and all of them come
  // again after `period`.
  int64_t run = 1;
  for (from = from.take_back(kept.size()); !kept.empty() && kept.back() == 1;
       kept = kept.drop_back(), from = from.drop_back()) {
    if (from.back() <= 0)
      return std::nullopt;
    run *= from.back();
  }
  std::optional<ChannelMap> cycle =
      ChannelMap{Shape(kept), ids}.broadcast(from);
  if (!cycle)
    return std::nullopt;
  int64_t period = run * static_cast<int64_t>(cycle->ids.size());

  ChannelMap map{Shape(to.size(), 1), {}};
  int64_t covered = 1, skipped = 1;
  for (size_t axis = to.size(); covered % period != 0;) {
    if (axis == 0 || to[--axis] <= 0)
      return std::nullopt;
    covered *= to[axis];
    if (run % covered == 0)
      skipped = covered;
    else
      map.shape[axis] = to[axis];
  }
  if (!isMappable(map.shape))
    return std::nullopt;
  for (int64_t i = 0; i < covered; i += skipped)
    map.ids.push_back(cycle->ids[i % period / run]);
  return compress(std::move(map));
}

std::optional<ChannelMap> ChannelMap::gather(GatherOp op) const {
  auto axis = static_cast<int64_t>(op.getAxis());
  Shape picked(op.getIndices().getType().getShape());
  std::optional<Shape> indices = Shape{0};
  if (varies(axis))
    indices = getConstantIntegers(op.getIndices());
  else
    llvm::fill(picked, 1);
  Shape gathered = shape;
  gathered.insert(gathered.erase(gathered.begin() + axis), picked.begin(),
                  picked.end());
  if (!indices || !isMappable(gathered) ||
      llvm::any_of(*indices, [&](int64_t index) {
        return index < -shape[axis] || index >= shape[axis];
      }))
    return std::nullopt;
  Shape strides = computeStrides(picked);
  return remap(*this, gathered, [&](Shape at) {
    int64_t index =
        (*indices)[linearize(ArrayRef(at).slice(axis, picked.size()), strides)];
    at.insert(at.erase(at.begin() + axis, at.begin() + axis + picked.size()),
              index < 0 ? index + shape[axis] : index);
    return at;
  });
}

ChannelMap ChannelMap::concat(ArrayRef<ChannelMap> parts, int64_t axis) {
  ChannelMap map{parts[0].shape, {}};
  map.shape[axis] = 0;
  for (const ChannelMap &part : parts)
    map.shape[axis] += part.shape[axis];
  int64_t rows =
      ShapedType::getNumElements(ArrayRef(map.shape).take_front(axis));
  for (int64_t row : llvm::seq(rows)) {
    for (const ChannelMap &part : parts) {
      size_t length = part.ids.size() / rows;
      llvm::append_range(map.ids,
                         ArrayRef(part.ids).slice(row * length, length));
    }
  }
  return map;
}

} // namespace qopt::qnn
