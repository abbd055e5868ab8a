#include "passes/cpu/kernels/StartingSums.h"

#include "passes/cpu/kernels/Instructions.h"

using namespace mlir;

namespace qopt::cpu {

template <typename T>
static int64_t sumWeights(ElementsAttr weights, int64_t first, int64_t count) {
  qnn::ElementsView<T> stored(weights);
  int64_t sum = 0;
  for (int64_t i : llvm::seq(first, first + count))
    sum += stored[i];
  return sum;
}

StartingSums::StartingSums(Kernel &k, kernel::ConvOp op, int64_t groups,
                           int64_t paddedFilters)
    : k(k), type(kernel::LayerOpInterface(op).getSumType()) {
  int64_t inputOffset =
      (op.hasWords() ? 0 : getInputShift(k.isa)) - op.getInputZeroPoint();
  if (type.isF32() || inputOffset == 0)
    return;
  int64_t filters = op.getWeights().getShapedType().getDimSize(0);
  int64_t depth = op.getWeights().getNumElements() / filters;
  int64_t perGroup = filters / groups;
  auto sum = op.hasWords() ? sumWeights<int16_t> : sumWeights<int8_t>;
  std::vector<int32_t> entries(groups * paddedFilters);
  for (int64_t filter : llvm::seq(filters))
    entries[filter / perGroup * paddedFilters + filter % perGroup] =
        static_cast<int32_t>(inputOffset *
                             sum(op.getWeights(), filter * depth, depth));
  table = k.addTable(entries);
}

Value StartingSums::load(Int lane, int64_t vector) {
  return table ? k.load(*table + lane + vector * k.isa.lanes, k.isa.lanes)
               : k.splat(type, 0);
}

} // namespace qopt::cpu
