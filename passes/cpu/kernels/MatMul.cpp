// A product of two activations. One task packs the right side, as weights are
// packed ahead of time, and another multiplies.
//
// sum((x - a) * (w - b)) = sum(x * w) - sum(x * b) - a * sum(w - b). The second
// term is the product with one more vector of weights, and the third is where
// the sums start. Where pairs of bytes could saturate, `w - b` is packed in 16
// bits instead, and there is no second term.

#include "passes/codegen/Views.h"
#include "passes/cpu/kernels/Amx.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Instructions.h"
#include "passes/cpu/kernels/Product.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt::cpu {
namespace {

class MatMulBuilder {
public:
  MatMulBuilder(TaskSet &tasks, const Isa &isa, kernel::MatMulOp op)
      : tasks(tasks), isa(isa), op(op),
        element(op.getLhs().getType().getElementType()),
        depth(kernel::getSizes(op.getLhs()).back()),
        stepDepth(getStepDepth(element)),
        inWords(isa.dot == Dot::Pairs && element.isInteger()) {
    Sizes shape = kernel::getSizes(op.getInit());
    Sizes lhs = findLayout(op.getLhs())->strides,
          result = findLayout(op.getInit())->strides;
    product.pixels.along = {shape[1], lhs[1], result[1]};
    product.groups = {shape[0], lhs[0], result[0]};
    product.columns = shape[2];
    piece = product.stepWidth = stepDepth;
    int64_t block = 0;
    if (depth.isFixed())
      block = listSteps(depth.get());
    else
      product.openSteps = depth / stepDepth * copies;
    product.extraVectors = op.getRhsZeroPoint() != 0 && !inWords ? 1 : 0;
    product.hasWordWeights = inWords;
    product.hasConstantWeights = false;
    product.blockSteps = block / stepDepth;
    block > 0 ? chooseAmxTile(isa, product) : product.chooseTile(isa);

    width = product.getPanelWidth(isa);
    panelSize = product.countSteps() * width * stepDepth;
    Size panels = shape[0] * product.countPanels(isa);
    ImplicitLocOpBuilder host(op.getLoc(), op);
    packed = kernel::buildBuffer(host, {panels, panelSize}, element);
    starts = kernel::buildBuffer(host, {panels, width},
                                 kernel::LayerOpInterface(op).getSumType());
  }

  void pack() {
    Kernel k(tasks, isa, op);
    k.implementation = "pack";
    k.work.bytes = 2 * kernel::getBytes(op.getRhs()).estimate();
    Address rhs = k.open(op.getRhs()), panels = k.open(packed);
    Address sums = k.open(starts);
    Size perGroup = product.countPanels(isa);
    int64_t columns = product.vectors * isa.lanes;
    k.runJobs(product.groups.extent * perGroup, [&](Int panel) {
      Address from = rhs + panel / perGroup * strides[0] +
                     panel % perGroup *
                         (columns * (op.getRhsTransposed() ? strides[1] : 1));
      k.withPart(panel % perGroup, product.columns, columns,
                 [&](int64_t count) {
                   packPanel(k, from, count, panels + panel * panelSize,
                             sums + panel * width);
                 });
    });
  }

  void multiply() {
    Kernel k(tasks, isa, op);
    k.implementation = "matmul";
    k.work = Work::of(op);
    Address lhs = k.open(op.getLhs()), weights = k.open(packed);
    Address first = k.open(starts);
    Epilogue epilogue(k, op);
    product.build(
        k, lhs, weights, epilogue.getOutput(),
        [&](Int panel, int64_t vector) {
          return vector < product.vectors
                     ? k.load(first + panel * width + vector * isa.lanes,
                              isa.lanes)
                     : k.splat(k.getI32Type(), 0);
        },
        [&](Int panel, Sums sums, Destination to) {
          if (product.extraVectors > 0)
            for (Values &row : sums)
              for (Value &sum : MutableArrayRef(row).drop_back())
                sum = arith::SubIOp::create(k, sum, row.back());
          epilogue.finish(sums,
                          panel % product.countPanels(isa) *
                              (product.vectors * isa.lanes),
                          to);
        });
  }

private:
  /// Gives the size of AMX's blocks, or 0.
  int64_t listSteps(int64_t count) {
    // With less depth, the time goes to storing the sums.
    constexpr int64_t kMinAmxDepth = 64;
    product.stepWidth = std::min(count, stepDepth);
    int64_t block =
        element.isF32() || count < kMinAmxDepth || !product.columns.isFixed()
            ? 0
            : chooseAmxBlock(isa, product.pixels, count, 1, count);
    piece = block > 0 ? block : product.stepWidth;
    for (int64_t first = 0; first < count; first += piece)
      for (int64_t i = 0; i < piece; i += stepDepth)
        product.steps.insert(product.steps.end(), copies,
                             std::min(first, count - piece) + i);
    return block;
  }

  /// Stores one step's vector, and adds its lanes to `sums`.
  Value storeStep(Kernel &k, Value vector, Address to, Value sums) {
    if (inWords) {
      for (Value words : splitIntoWords(k, vector, /*isSigned=*/true)) {
        auto splat = [&](int64_t value) {
          return k.splat(k.getI16Type(), static_cast<double>(value),
                         getWidth(words));
        };
        words = arith::SubIOp::create(k, words, splat(op.getRhsZeroPoint()));
        k.store(to, k.reinterpret(words, element));
        to = to + width * stepDepth;
        sums = multiplyAdd(k, sums, splat(1), words);
      }
      return sums;
    }
    k.store(to, vector);
    if (element.isF32())
      return sums;
    auto one = static_cast<int8_t>(1 + getInputShift(isa));
    return multiplyAdd(k, sums, k.splat(element, one, getWidth(vector)),
                       vector);
  }

  /// Of each lane, keeps the rows of a step from `begin` on.
  Value maskStep(Kernel &k, Value vector, int64_t begin) {
    int64_t size = getWidth(vector);
    if (begin == 0 && product.stepWidth == stepDepth)
      return vector;
    Value zeros = k.splat(element, inWords ? op.getRhsZeroPoint() : 0, size);
    return k.shuffle(vector, zeros, size, [&](int64_t i) {
      int64_t row = i % stepDepth;
      return row >= begin && row < product.stepWidth ? i : size + i;
    });
  }

  /// The step that starts at `row`, with a lane for each of `count` columns.
  Value loadStep(Kernel &k, Address from, Int row, int64_t count) {
    if (!op.getRhsTransposed())
      return gatherLanes(k,
                         llvm::map_to_vector(llvm::seq(product.stepWidth),
                                             [&](int64_t i) {
                                               return k.load(
                                                   from + row * strides[1] +
                                                       i * strides[1],
                                                   count, isa.lanes);
                                             }),
                         stepDepth);
    Value lanes = k.splat(k.getI32Type(), 0);
    for (int64_t column : llvm::seq(count)) {
      Value lane = k.load(from + row + column * strides[1], product.stepWidth,
                          stepDepth);
      lanes = vector::InsertOp::create(
          k,
          vector::ExtractOp::create(k, k.reinterpret(lane, k.getI32Type()), 0),
          lanes, column);
    }
    return k.reinterpret(lanes, element);
  }

  void packPanel(Kernel &k, Address from, int64_t count, Address to,
                 Address startsOfPanel) {
    int64_t lanes = isa.lanes, vectors = llvm::divideCeilSigned(count, lanes);
    Size vectorStride = lanes * (op.getRhsTransposed() ? strides[1] : 1);
    auto packStep = [&](Int step, Int row, int64_t begin, Values sums) {
      Address target = to + step * (copies * width * stepDepth);
      for (int64_t vector : llvm::seq(vectors)) {
        Value values =
            maskStep(k,
                     loadStep(k, from + vector * vectorStride, row,
                              std::min(lanes, count - vector * lanes)),
                     begin);
        sums[vector] = storeStep(k, values, target + vector * lanes * stepDepth,
                                 sums[vector]);
      }
      if (product.extraVectors > 0)
        storeStep(
            k,
            maskStep(k,
                     k.splat(element, op.getRhsZeroPoint(), lanes * stepDepth),
                     begin),
            target + product.vectors * lanes * stepDepth, sums.front());
      return sums;
    };

    Type type = getElementTypeOrSelf(starts);
    Values sums(vectors, k.splat(type, 0));
    auto packSteps = [&](const Size &first, const Size &end, int64_t begin) {
      if (first != end)
        sums = k.loop(end - first, sums, [&](Int i, Values carried) {
          return packStep(
              i + first,
              i * stepDepth +
                  (first == 0 ? 0 : product.steps[first.get() * copies]),
              begin, std::move(carried));
        });
    };
    // The last piece overlaps the one before, and has zeros for those rows.
    Size steps = product.countSteps() / copies;
    int64_t overlap = ((piece - depth % piece) % piece).get();
    Size last = overlap > 0 ? steps - piece / stepDepth : steps;
    Size partial = last + overlap / stepDepth;
    Size rest = last + llvm::divideCeilSigned(overlap, stepDepth);
    packSteps(0, last, 0);
    packSteps(last, partial, stepDepth);
    packSteps(partial, rest, overlap % stepDepth);
    packSteps(rest, steps, 0);
    for (auto [vector, sum] : llvm::enumerate(sums)) {
      if (element.isInteger()) {
        sum = arith::SubIOp::create(
            k, sum, k.repeat(inWords ? 0 : depth * op.getRhsZeroPoint()));
        sum = arith::MulIOp::create(
            k, sum, k.splat(type, getInputShift(isa) - op.getLhsZeroPoint()));
      }
      k.store(startsOfPanel + static_cast<int64_t>(vector) * lanes, sum);
    }
  }

  TaskSet &tasks;
  const Isa &isa;
  kernel::MatMulOp op;
  Type element;
  Size depth;
  int64_t stepDepth;
  bool inWords;
  /// Each step is there `copies` times.
  int64_t copies = inWords ? 2 : 1, width = 0;
  Size panelSize;
  /// The depth is cut into pieces of this size: steps, or AMX's blocks of them.
  int64_t piece = 0;
  Sizes strides = findLayout(op.getRhs())->strides;
  Product product = {};
  Value packed, starts;
};

} // namespace

void generateMatMul(TaskSet &tasks, const Isa &isa, kernel::MatMulOp op) {
  MatMulBuilder builder(tasks, isa, op);
  builder.pack();
  builder.multiply();
}

} // namespace qopt::cpu
