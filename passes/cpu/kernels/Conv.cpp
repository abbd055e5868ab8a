// A convolution or dense layer as a product with weights that are packed here.

#include "passes/cpu/kernels/Amx.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Pairing.h"
#include "passes/cpu/kernels/Product.h"
#include "passes/cpu/kernels/StartingSums.h"

using namespace mlir;

namespace qopt::cpu {
namespace {

/// All of each weight, or one of two halves that add up to it.
enum class Portion : uint8_t { Whole, Half, Rest };

struct Step {
  /// Of its first element, in a pixel's input and in a filter.
  int64_t offset, weight;
  /// The elements that count. Other steps cover the rest.
  int64_t begin, end;
  Portion portion = Portion::Whole;
};

class Filters {
public:
  Filters(kernel::ConvOp op, const Isa &isa, const Pixels &pixels,
          const WindowCode &code)
      : weights(op.getWeights()), count(weights.getShapedType().getDimSize(0)),
        depth(weights.getNumElements() / count) {
    // Neighbouring taps are often one run of memory.
    int64_t channels = weights.getShapedType().getShape().back();
    ArrayRef<int64_t> taps = code.taps;
    int64_t together = op.getStrides().empty()
                           ? 1
                           : weights.getShapedType().getShape().end()[-2];
    if (together > 1 && taps[1] != channels)
      together = 1;
    int64_t run = together * channels;
    int64_t extent = taps.back() + channels;
    if (elementBytes == 1)
      block = chooseAmxBlock(isa, pixels, run, depth / run, extent);
    // A block must not reach from one field of the code into another.
    if (block > 0 && !code.isPlain() && run % block != 0)
      block = 0;
    if (block > 0) {
      for (int64_t first = 0; first < depth; first += run)
        cutIntoBlocks(taps[first / channels], first, run, extent);
      return;
    }
    width = std::min(run, stepDepth);
    // A last step overlaps the one before, rather than read beyond the run.
    auto cutIntoSteps = [&](int64_t piece) {
      steps.clear();
      for (int64_t first = 0; first < depth; first += run)
        for (int64_t end = piece; end <= run; end += piece)
          for (int64_t i = end - piece; i < end; i += width) {
            int64_t at = std::min(i, run - width);
            steps.push_back({taps[first / channels] + at, first + at, i - at,
                             std::min(width, end - at)});
          }
    };
    cutIntoSteps(run);
    if (isa.dot != Dot::Pairs || elementBytes > 1)
      return;
    size_t whole = steps.size();
    halveWherePairsSaturate();
    // The quantizer bounds no pair that spans two taps.
    if (channels % 2 != 0 && steps.size() > whole) {
      std::vector<Step> halved = steps;
      cutIntoSteps(channels);
      halveWherePairsSaturate();
      if (steps.size() >= halved.size())
        steps = halved;
    }
    constexpr int64_t kFewChannels = 8;
    if (steps.size() > whole * 3 / 2 && channels >= kFewChannels)
      emitWarning(op.getLoc(), "a layer is slow: it runs twice, as its weights "
                               "would saturate without VNNI");
  }

  ElementsAttr pack(Product &product, const Isa &isa, bool inPairs) const {
    int64_t panelWidth = product.getPanelWidth(isa);
    int64_t panels = product.countPanels(isa).get();
    int64_t groups = product.groups.extent.get(),
            columns = product.columns.get();
    auto type = RankedTensorType::get(groups * panels *
                                          static_cast<int64_t>(steps.size()) *
                                          panelWidth * stepDepth,
                                      weights.getElementType());
    AsmResourceBlob blob = qnn::allocateBlob(type);
    auto *next = reinterpret_cast<Lane *>(blob.getMutableData().data());
    for (int64_t group : llvm::seq(groups))
      for (int64_t first = 0; first < columns; first += panelWidth)
        for (const Step &step : steps)
          for (int64_t column : llvm::seq(first, first + panelWidth))
            *next++ = column < columns
                          ? readLane(group * columns + column, step)
                          : Lane();
    if (inPairs)
      product.orders = pairSteps(blob.getMutableData(), product.steps,
                                 panelWidth * sizeof(Lane));
    return qnn::makeElements(type, std::move(blob));
  }

  std::vector<Step> steps;
  /// The elements in a step, and with AMX in a block of steps.
  int64_t width = 4, block = 0;

private:
  using Lane = std::array<int8_t, 4>;

  /// A block may read beyond its run, but not beyond the window's `extent`.
  void cutIntoBlocks(int64_t offset, int64_t weight, int64_t run,
                     int64_t extent) {
    for (int64_t begin = 0; begin < run; begin += block) {
      int64_t first = std::min(begin, extent - offset - block);
      for (int64_t at = first; at < first + block; at += width)
        steps.push_back({offset + at, weight + at,
                         std::clamp<int64_t>(begin - at, 0, width),
                         std::clamp<int64_t>(run - at, 0, width)});
    }
  }

  /// No pair of halves can saturate.
  void halveWherePairsSaturate() {
    std::vector<bool> saturates(steps.size());
    for (int64_t filter : llvm::seq(count))
      for (auto [index, step] : llvm::enumerate(steps)) {
        Lane lane = readLane(filter, step);
        if (std::abs(lane[0] + lane[1]) > kMaxWeightSum ||
            std::abs(lane[2] + lane[3]) > kMaxWeightSum)
          saturates[index] = true;
      }
    std::vector<Step> whole = std::exchange(steps, {});
    for (auto [index, step] : llvm::enumerate(whole)) {
      steps.push_back(step);
      if (!saturates[index])
        continue;
      steps.back().portion = Portion::Half;
      steps.emplace_back(step).portion = Portion::Rest;
    }
  }

  Lane readLane(int64_t filter, const Step &step) const {
    int64_t first = filter * depth + step.weight;
    Lane lane = {};
    if (step.end - step.begin == stepDepth && step.portion == Portion::Whole &&
        !isSplat) {
      std::memcpy(lane.data(), &bytes[first * elementBytes], sizeof(lane));
      return lane;
    }
    for (int64_t i :
         llvm::seq(step.begin * elementBytes, step.end * elementBytes)) {
      auto whole = static_cast<int8_t>(
          bytes[isSplat ? i % elementBytes : first * elementBytes + i]);
      lane[i] = static_cast<int8_t>(step.portion == Portion::Whole ? whole
                                    : step.portion == Portion::Half
                                        ? whole / 2
                                        : whole - whole / 2);
    }
    return lane;
  }

  ElementsAttr weights;
  int64_t count, depth;
  int64_t stepDepth = getStepDepth(weights.getElementType()),
          elementBytes = 4 / stepDepth;
  ArrayRef<char> bytes = qnn::getRawBytes(weights);
  bool isSplat = static_cast<int64_t>(bytes.size()) == elementBytes;
};

/// Wider vectors hold too many filters for two steps to fit. Few rows wait for
/// their weights instead, and few steps for their results.
bool gainsFromPairing(const Product &product, const Isa &isa) {
  constexpr int64_t kMaxLanes = 8, kMinRows = 3, kMinSteps = 8;
  return isa.dot == Dot::Pairs && isa.lanes <= kMaxLanes &&
         (!product.pixels.along.extent.isFixed() ||
          product.pixels.along.extent.get() >= kMinRows) &&
         product.steps.size() >= kMinSteps &&
         llvm::all_of(product.steps, llvm::isInt<32>);
}

} // namespace

void generateConv(TaskSet &tasks, const Isa &isa, kernel::ConvOp op) {
  Kernel k(tasks, isa, op);
  k.implementation = "conv";
  k.work = Work::of(op);
  stackRows(tasks, isa, op);

  Pixels pixels = Pixels::of(op, /*mergesLines=*/true);
  WindowCode code(op);
  Filters filters(op, isa, pixels, code);
  int64_t groups = op.getGroupsAttr().getInt();
  int64_t columns = op.getWeights().getShapedType().getDimSize(0) / groups;
  Product product{
      pixels,
      {groups, op.getWeights().getShapedType().getShape().back(), columns},
      columns,
      {},
      filters.width,
      code};
  for (const Step &step : filters.steps)
    product.steps.push_back(step.offset);
  bool inPairs = op.getWeights().getElementType().isInteger(8) &&
                 gainsFromPairing(product, isa);
  product.blockSteps = filters.block / filters.width;
  if (product.blockSteps > 0)
    chooseAmxTile(isa, product);
  else
    inPairs ? product.choosePairedTile(isa) : product.chooseTile(isa);

  int64_t width = product.getPanelWidth(isa);
  int64_t panels = product.countPanels(isa).get();
  Address input = k.open(op.getInput());
  Address weights = k.addTable(filters.pack(product, isa, inPairs));
  StartingSums starts(k, op, groups, panels * width);
  Epilogue epilogue(k, op);
  product.build(
      k, input, weights, epilogue.getOutput(),
      [&](Int panel, int64_t vector) {
        return starts.load(panel * width, vector);
      },
      [&](Int panel, const Sums &sums, Destination to) {
        epilogue.finish(sums,
                        groups == 1
                            ? panel * width
                            : panel / panels * columns + panel % panels * width,
                        to);
      });
}

} // namespace qopt::cpu
