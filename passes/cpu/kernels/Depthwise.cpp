// A depthwise convolution. Each lane is a channel, and holds that channel of
// several rows of the window, so that one dot product covers a column of it.
// Neighbouring pixels share such columns.

#include "passes/cpu/kernels/Epilogue.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Instructions.h"
#include "passes/cpu/kernels/Pixels.h"
#include "passes/cpu/kernels/StartingSums.h"

#include <map>

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {
namespace {

class DepthwiseBuilder {
public:
  DepthwiseBuilder(Kernel &k, kernel::ConvOp op)
      : k(k), op(op), pixels(Pixels::of(op, /*mergesLines=*/false)),
        taps(findTapOffsets(op)), channels(op.getGroupsAttr().getInt()),
        columns(op.getStrides().empty()
                    ? 1
                    : op.getWeights().getShapedType().getShape().end()[-2]),
        rows(static_cast<int64_t>(taps.size()) / columns),
        vectors(divideCeilSigned(channels, k.isa.lanes)),
        starts(k, op, 1, vectors * k.isa.lanes), epilogue(k, op) {
    if (op.getWeights().getElementType().isF32())
      weights = k.addTable(pack<float, float>());
    else if (op.hasWords())
      weights = k.addTable(pack<int16_t, int16_t>());
    else if (k.isa.dot == Dot::Vnni || k.isa.dot == Dot::Signed)
      weights = k.addTable(pack<int8_t, int8_t>());
    else
      weights = k.addTable(pack<int8_t, int16_t>());
  }

  void build() {
    Size length = pixels.along.extent;
    int64_t lanes = k.isa.lanes;
    auto most = std::min<int64_t>(k.isa.registers / 2, 10);
    int64_t size = length.isFixed()
                       ? divideUp(length, divideUp(length, most)).get()
                       : static_cast<int64_t>(llvm::bit_floor<uint64_t>(most));
    Size tiles = divideUp(length, size);
    Address input = k.open(op.getInput()), output = epilogue.getOutput();
    k.runJobs(pixels.countLines() * tiles, [&](Int job) {
      k.coverPart(job % tiles, length, size, [&](Int skipped, int64_t count) {
        auto offsets = pixels.locate(job / tiles, job % tiles * size + skipped);
        auto buildVector = [&](Int vector, int64_t used) {
          Int first = vector * lanes;
          epilogue.finish(accumulate(input + offsets.first + first, vector,
                                     count, used, starts.load(first)),
                          first,
                          {output + offsets.second + first,
                           pixels.along.outputStride, used});
        };
        if (channels >= lanes)
          k.loop(channels / lanes,
                 [&](Int vector) { buildVector(vector, lanes); });
        if (channels % lanes != 0)
          buildVector(k.number(channels / lanes), channels % lanes);
      });
    });
  }

private:
  int64_t countBands() const { return divideCeilSigned(rows, rowsPerLane); }

  /// By vector, band of rows, column, lane and row.
  template <typename Stored, typename Packed>
  std::vector<Packed> pack() {
    rowsPerLane = 4 / sizeof(Packed);
    int64_t lanes = k.isa.lanes;
    qnn::ElementsView<Stored> stored(op.getWeights());
    std::vector<Packed> packed(vectors * countBands() * columns * lanes *
                               rowsPerLane);
    for (int64_t channel : llvm::seq(channels))
      for (int64_t row : llvm::seq(rows))
        for (int64_t column : llvm::seq(columns)) {
          int64_t band = channel / lanes * countBands() + row / rowsPerLane;
          int64_t lane = (band * columns + column) * lanes + channel % lanes;
          packed[lane * rowsPerLane + row % rowsPerLane] =
              stored[(channel * rows + row) * columns + column];
        }
    return packed;
  }

  Value gatherColumn(Address top, int64_t band, int64_t used) {
    Values parts;
    for (int64_t row = band * rowsPerLane;
         row < std::min(rows, (band + 1) * rowsPerLane); ++row)
      parts.push_back(k.load(top + taps[row * columns], used, k.isa.lanes));
    if (rowsPerLane != 2 || op.hasWords())
      return gatherLanes(k, parts, rowsPerLane);
    // A lone row widens to whole lanes at once.
    auto count = static_cast<int64_t>(parts.size());
    Value column = gatherLanes(k, parts, count);
    auto wide = VectorType::get(getWidth(column), k.getIntegerType(32 / count));
    return k.reinterpret(arith::ExtUIOp::create(k, wide, column),
                         k.getI16Type());
  }

  Sums accumulate(Address input, Int vector, int64_t count, int64_t used,
                  Value start) {
    Sums sums(count, {start});
    int64_t size = k.isa.lanes * rowsPerLane;
    // The pixels and the taps that read each column of the input.
    std::map<int64_t, SmallVector<std::pair<int64_t, int64_t>>> readers;
    int64_t stride = op.getStrides().empty() ? 1 : op.getStrides().back();
    int64_t dilation = op.getStrides().empty() ? 1 : op.getDilations().back();
    for (int64_t pixel : llvm::seq(count))
      for (int64_t column : llvm::seq(columns))
        readers[pixel * stride + column * dilation].emplace_back(pixel, column);

    Address own = weights + vector * (countBands() * columns * size);
    for (int64_t band : llvm::seq(countBands())) {
      Values factors =
          llvm::map_to_vector(llvm::seq(columns), [&](int64_t column) {
            return k.load(own + (band * columns + column) * size, size);
          });
      for (const auto &uses : llvm::make_second_range(readers)) {
        Size offset = pixels.along.inputStride * uses.front().first +
                      taps[uses.front().second];
        Value gathered = gatherColumn(input + offset, band, used);
        for (auto [pixel, column] : uses)
          sums[pixel][0] =
              multiplyAdd(k, sums[pixel][0], gathered, factors[column]);
      }
    }
    return sums;
  }

  Kernel &k;
  kernel::ConvOp op;
  Pixels pixels;
  Sizes taps;
  /// The window's columns lie along a line of pixels.
  int64_t channels, columns, rows, vectors, rowsPerLane = 0;
  StartingSums starts;
  Epilogue epilogue;
  Address weights;
};

} // namespace

void generateDepthwise(TaskSet &tasks, const Isa &isa, kernel::ConvOp op) {
  Kernel k(tasks, isa, op);
  k.implementation = "depthwise";
  k.work = Work::of(op);
  DepthwiseBuilder(k, op).build();
}

} // namespace qopt::cpu
