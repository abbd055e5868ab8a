// A product of two activations. One task packs the right side, as weights are
// packed ahead of time, and another multiplies.
//
// sum((x - a) * (w - b)) = sum(x * w) - sum(x * b) - a * sum(w - b). The second
// term is the product with one more vector of weights, and the third is where
// the sums start.

#include "passes/cpu/Views.h"
#include "passes/simd/Generators.h"
#include "passes/simd/Instructions.h"
#include "passes/simd/Product.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace qopt::simd {
namespace {

class MatMulBuilder {
public:
  MatMulBuilder(TaskSet &tasks, const Isa &isa, kernel::MatMulOp op)
      : tasks(tasks), isa(isa), op(op),
        element(op.getLhs().getType().getElementType()),
        depth(op.getLhs().getType().getDimSize(2)),
        stepDepth(getStepDepth(element)),
        copies(isa.dot == Dot::Pairs && element.isInteger() ? 2 : 1) {
    ArrayRef<int64_t> shape = op.getInit().getType().getShape();
    SmallVector<int64_t> lhs = getStaticLayout(op.getLhs())->strides;
    SmallVector<int64_t> result = getStaticLayout(op.getInit())->strides;
    product.pixels.along = {shape[1], lhs[1], result[1]};
    product.groups = {shape[0], lhs[0], result[0]};
    product.columns = shape[2];
    product.stepWidth = std::min(depth, stepDepth);
    for (int64_t i = 0; i < depth; i += stepDepth)
      product.steps.insert(product.steps.end(), copies,
                           std::min(i, depth - product.stepWidth));
    product.extraVectors = op.getRhsZeroPoint() != 0 ? 1 : 0;
    product.hasConstantWeights = false;
    product.chooseTile(isa);

    width = product.getPanelWidth(isa);
    panelSize = static_cast<int64_t>(product.steps.size()) * width * stepDepth;
    int64_t panels = shape[0] * product.countPanels(isa);
    ImplicitLocOpBuilder host(op.getLoc(), op);
    packed = memref::AllocOp::create(
        host, MemRefType::get({panels, panelSize}, element));
    starts = memref::AllocOp::create(
        host, MemRefType::get({panels, width},
                              op.getInit().getType().getElementType()));
  }

  void pack() {
    Kernel k(tasks, isa, op);
    k.implementation = "pack";
    k.work.bytes =
        2 * static_cast<int64_t>(qnn::getByteSize(op.getRhs().getType()));
    SmallVector<int64_t> strides = getStaticLayout(op.getRhs())->strides;
    Address rhs = k.open(op.getRhs()), panels = k.open(packed);
    Address sums = k.open(starts);
    int64_t perGroup = product.countPanels(isa);
    int64_t columns = product.vectors * isa.lanes;
    k.runJobs(product.groups.extent * perGroup, [&](Int panel) {
      Address from =
          rhs + panel / perGroup * strides[0] + panel % perGroup * columns;
      k.withPart(panel % perGroup, product.columns, columns,
                 [&](int64_t count) {
                   packPanel(k, from, strides[1], count,
                             panels + panel * panelSize, sums + panel * width);
                 });
    });
  }

  void multiply() {
    Kernel k(tasks, isa, op);
    k.implementation = "matmul";
    k.work = Work::of(op);
    Address lhs = k.open(op.getLhs()), weights = k.open(packed);
    Address result = k.open(op.getInit()), first = k.open(starts);
    product.build(
        k, lhs, weights, result,
        [&](Int panel, int64_t vector) {
          return vector < product.vectors
                     ? k.load(first + panel * width + vector * isa.lanes,
                              isa.lanes)
                     : k.splat(k.getI32Type(), 0);
        },
        [&](Int, Sums sums, Destination to) {
          if (product.extraVectors > 0)
            for (Values &row : sums)
              for (Value &sum : MutableArrayRef(row).drop_back())
                sum = arith::SubIOp::create(k, sum, row.back());
          storeSums(k, sums, to);
        });
  }

private:
  /// Stores one step's vector, and adds its lanes to `sums`. The data cannot be
  /// bounded, so where pairs saturate it is always split in halves.
  Value storeStep(Kernel &k, Value vector, Address to, Value sums) {
    Values parts = {vector};
    if (copies == 2) {
      parts[0] = arith::ShRSIOp::create(k, vector,
                                        k.splat(element, 1, getWidth(vector)));
      parts.push_back(arith::SubIOp::create(k, vector, parts[0]));
    }
    for (auto [index, part] : llvm::enumerate(parts))
      k.store(to + static_cast<int64_t>(index) * width * stepDepth, part);
    if (element.isF32())
      return sums;
    auto one = static_cast<int8_t>(1 + getInputShift(isa));
    return multiplyAdd(k, sums, k.splat(element, one, getWidth(vector)),
                       vector);
  }

  void packPanel(Kernel &k, Address from, int64_t rowStride, int64_t count,
                 Address to, Address startsOfPanel) {
    int64_t lanes = isa.lanes, vectors = llvm::divideCeilSigned(count, lanes);
    // Only the rows from `begin` to `end` of the step that starts at `row`
    // count.
    auto packStep = [&](Int step, Int row, int64_t begin, int64_t end,
                        Values sums) {
      Address target = to + step * (copies * width * stepDepth);
      auto gather = [&](function_ref<Value(int64_t)> getRow) {
        Values rows(stepDepth, k.splat(element, 0));
        for (int64_t i : llvm::seq(begin, end))
          rows[i] = getRow(i);
        return gatherLanes(k, rows, stepDepth);
      };
      for (int64_t vector : llvm::seq(vectors)) {
        Value values = gather([&](int64_t i) {
          return k.load(from + row * rowStride +
                            (i * rowStride + vector * lanes),
                        std::min(lanes, count - vector * lanes), lanes);
        });
        sums[vector] = storeStep(k, values, target + vector * lanes * stepDepth,
                                 sums[vector]);
      }
      if (product.extraVectors > 0)
        storeStep(k, gather([&](int64_t) {
                    return k.splat(element, op.getRhsZeroPoint());
                  }),
                  target + product.vectors * lanes * stepDepth, sums.front());
      return sums;
    };

    Type type = getElementTypeOrSelf(starts);
    Values sums(vectors, k.splat(type, 0));
    int64_t whole = depth / stepDepth, left = depth % stepDepth;
    sums = k.loop(whole, sums, [&](Int step, Values carried) {
      return packStep(step, step * stepDepth, 0, stepDepth, std::move(carried));
    });
    if (left > 0)
      sums = packStep(k.number(whole), k.number(depth - product.stepWidth),
                      product.stepWidth - left, product.stepWidth, sums);
    for (auto [vector, sum] : llvm::enumerate(sums)) {
      if (element.isInteger()) {
        auto zeroPoints = static_cast<int32_t>(depth * op.getRhsZeroPoint());
        sum = arith::SubIOp::create(k, sum, k.splat(type, zeroPoints));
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
  /// Each step is there `copies` times.
  int64_t depth, stepDepth, copies, width = 0, panelSize = 0;
  Product product = {};
  Value packed, starts;
};

} // namespace

void generateMatMul(TaskSet &tasks, const Isa &isa, kernel::MatMulOp op) {
  MatMulBuilder builder(tasks, isa, op);
  builder.pack();
  builder.multiply();
}

} // namespace qopt::simd
