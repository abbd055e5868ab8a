#include "passes/cpu/kernels/StartingSums.h"

#include "passes/cpu/kernels/Instructions.h"

using namespace mlir;

namespace qopt::cpu {

static int64_t sumBytes(ElementsAttr weights, int64_t first, int64_t count) {
  ArrayRef<char> bytes = qnn::getRawBytes(weights);
  if (bytes.size() == 1)
    return count * static_cast<int8_t>(bytes.front());
  int64_t sum = 0;
  for (char byte : bytes.slice(first, count))
    sum += static_cast<int8_t>(byte);
  return sum;
}

StartingSums::StartingSums(Kernel &k, kernel::ConvOp op, int64_t groups,
                           int64_t paddedFilters)
    : k(k), type(kernel::LayerOpInterface(op).getSumType()) {
  int64_t inputOffset = getInputShift(k.isa) - op.getInputZeroPoint();
  if (type.isF32() || inputOffset == 0)
    return;
  int64_t filters = op.getWeights().getShapedType().getDimSize(0);
  int64_t depth = op.getWeights().getNumElements() / filters;
  int64_t perGroup = filters / groups;
  std::vector<int32_t> entries(groups * paddedFilters);
  for (int64_t filter : llvm::seq(filters))
    entries[filter / perGroup * paddedFilters + filter % perGroup] =
        static_cast<int32_t>(inputOffset *
                             sumBytes(op.getWeights(), filter * depth, depth));
  table = k.addTable(entries);
}

Value StartingSums::load(Int lane, int64_t vector) {
  return table ? k.load(*table + lane + vector * k.isa.lanes, k.isa.lanes)
               : k.splat(type, 0);
}

} // namespace qopt::cpu
